"""Counts the reasons for which strategies pass outcomes over, and now and then stores one."""

from collections import Counter

from pm_engine.engine.records.shard_output import ShardOutput
from pm_engine.engine.records.strategies import Skipped
from pm_engine.engine.strategy.intents import storable
from pm_engine.engine.strategy.proposer import Binding

MAX_SKIP_REASONS = 100  # further ones are counted together
STORE_SKIP_SECONDS = 5  # an outcome's skip is stored at most this often, and only if its reason has changed


class SkipLog:
    def __init__(self, output: list[ShardOutput]) -> None:
        self.counts: Counter[str] = Counter()  # by reason
        self._output = output

    def skip(self, binding: Binding, reason: str, now: float) -> None:
        skips = self.counts
        if reason in skips or len(skips) < MAX_SKIP_REASONS:
            skips[reason] += 1
        else:
            skips["other reasons"] += 1
        state = binding.state
        if reason != state.skipped and now - state.skipped_at >= STORE_SKIP_SECONDS:
            state.skipped = reason
            state.skipped_at = now
            market = binding.book.market
            token_id = binding.book.token_id
            self._output.append(
                Skipped(state.strategy, market.id, token_id, market.label(token_id), storable(reason), now)
            )
