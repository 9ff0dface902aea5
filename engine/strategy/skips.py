"""Counts the reasons for which strategies pass outcomes over, and stores the latest of each outcome at a bounded rate.

A new reason is stored at once, unless the outcome's last was stored within STORE_SKIP_SECONDS. Any other skip waits for
its turn, for the end of its binding, or for the end of the run.
"""

from collections import Counter
from itertools import islice

from pm_engine.engine.records.shard_output import ShardOutput
from pm_engine.engine.records.strategies import Skipped
from pm_engine.engine.strategy.intents import storable
from pm_engine.engine.strategy.proposer import Binding

MAX_SKIP_REASONS = 100  # of one strategy; further ones are counted together
STORE_SKIP_SECONDS = 5
ROWS_A_TURN = 200


class SkipLog:
    def __init__(self, output: list[ShardOutput]) -> None:
        self._output = output
        self._unstored: dict[Binding, tuple[str, float]] = {}  # the latest reason and time, longest waiting first

    def skip(self, binding: Binding, reason: str, skips: Counter[str], now: float) -> None:
        """`skips` are its strategy's counts, by reason."""
        if reason in skips or len(skips) < MAX_SKIP_REASONS:
            skips[reason] += 1
        else:
            skips["other reasons"] += 1
        self._unstored[binding] = reason, now
        state = binding.state
        if reason != state.skipped and now - state.skipped_at >= STORE_SKIP_SECONDS:
            state.skipped_at = now
            self.store(binding)

    def store(self, binding: Binding) -> None:
        """Store its latest skip, if that has not been."""
        if binding in self._unstored:
            reason, at = self._unstored.pop(binding)
            state, market, token_id = binding.state, binding.book.market, binding.book.token_id
            state.skipped = reason
            self._output.append(
                Skipped(state.strategy, market.id, token_id, market.label(token_id), storable(reason), at)
            )

    def store_oldest(self) -> None:
        for binding in list(islice(self._unstored, ROWS_A_TURN)):
            self.store(binding)

    def store_all(self) -> None:
        for binding in list(self._unstored):
            self.store(binding)
