"""What happens once a second: stops and `on_tick` are served, positions are marked, and limits are checked."""

import math

from pm_engine.engine.amounts import micros
from pm_engine.engine.records.measures import Count, RunCounters
from pm_engine.engine.records.orders import STOP
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.stops import StopConditions
from pm_engine.engine.records.stored import Prune
from pm_engine.engine.risk.gate import TAKING_SELL
from pm_engine.engine.shard_messages import Tick
from pm_engine.engine.trading.account import show_account
from pm_engine.engine.trading.health import run_counters
from pm_engine.engine.trading.routing import take_shard_output
from pm_engine.engine.trading.state import TradingState

TICK_SECONDS = 1
SAVE_COUNTERS_SECONDS = PRUNE_SECONDS = 5


class Ticker:
    def __init__(self, state: TradingState, now: float) -> None:
        self.ticked_at, self.due = now, now + TICK_SECONDS
        self._state = state
        self._saved_counters: RunCounters | None = None
        self._saved_at = self._prune_at = -math.inf

    def tick(self, now: float) -> None:
        """A tick that was missed is skipped, and never made up in a burst."""
        state = self._state
        missed = int((now - self.due) // TICK_SECONDS)
        state.timings.tick_delay.add(now - self.due)
        state.deepest_queues |= state.queue_depths()
        self.ticked_at = now
        self.due += (missed + 1) * TICK_SECONDS
        if state.phase is Phase.RUNNING:
            self._tick_while_running(now)
        if missed:
            state.counts[Count.TICKS_SKIPPED] += missed
        state.order_manager.tick(shown_marks(state), now)
        state.operations.tick(now)
        show_account(state, now)
        state.pnl_sampler.tick(now)
        if now - self._saved_at >= SAVE_COUNTERS_SECONDS:
            self.save_counters(now)

    def save_counters(self, now: float) -> None:
        if (counters := run_counters(self._state)) != self._saved_counters:
            self._saved_counters, self._saved_at = counters, now
            self._state.journal.save(counters)

    def _tick_while_running(self, now: float) -> None:
        state, retention = self._state, self._state.config.retention_seconds
        blocked = state.gate.check(TAKING_SELL, now)
        refused = state.order_manager.admission.backoff.refused_stops()
        state.shard.receive(Tick(StopConditions(blocked, refused, state.clock_offset)), now)
        take_shard_output(state, now)  # a stop's sale waits for no hook
        if state.following.select_due and state.listings_read:
            state.following.select(state.holds.names, now)
        state.wallet_fills.tick(now, warm=state.warm)
        self._cancel_for_held_strategies(now)
        if not state.config.live:
            state.payouts.pay_out_on_paper(now)
            state.rewards.watch_day(now)
        if retention and now >= self._prune_at:
            self._prune_at = now + PRUNE_SECONDS
            state.journal.save(Prune(now - retention))

    def _cancel_for_held_strategies(self, now: float) -> None:
        """Nothing would move their orders as the market moves, so only those of their stops may stay."""
        state = self._state
        if held := state.holds.names:
            state.holds.remind(now)
            state.order_manager.cancel_where(
                lambda spec: spec.strategy in held and spec.role.urgency != STOP, "its strategy is held back", now
            )
            for operation in list(state.ledger.operations.values()):
                if operation.strategy in held and operation.kind == "split":
                    state.operations.withdraw(operation.id, "its strategy is held back", now)


def shown_marks(state: TradingState) -> dict[str, int]:
    """The price that is shown for each held share: its payout, or its best bid.

    With no trusted book, or a cleared one, the last stays. A closed market shows its last sound mark.
    """
    marks, sound = {}, state.order_manager.losses.marks.sound
    for token_id, position in state.ledger.positions.items():
        market = state.universe.market(position.event_id, position.market_id)
        if market.payouts:
            marks[token_id] = micros(market.payouts[market.token_ids.index(token_id)])
        elif any(quote := state.shard.quote(token_id)):
            marks[token_id] = micros(quote[0] or 0)
        elif market.closed and token_id in sound:
            marks[token_id] = sound[token_id]
    return marks
