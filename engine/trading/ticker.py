"""What happens once a second: stops and `on_tick` are served, positions are marked, and limits are checked.

A backtest skips the ticks that could change nothing. The first tick after any change runs whole. From then on, each
part says when it is next due (`util/timed.py`), and until the earliest of those times a tick at most calls `on_tick`.
"""

import math

from pm_engine.engine.amounts import micros
from pm_engine.engine.records.measures import Count, RunCounters
from pm_engine.engine.records.orders import STOP
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.stops import StopConditions
from pm_engine.engine.records.stored import Prune
from pm_engine.engine.risk.gate import TAKING_SELL
from pm_engine.engine.shard_messages import StoreSkips, Tick
from pm_engine.engine.trading.account import show_account
from pm_engine.engine.trading.health import run_counters
from pm_engine.engine.trading.listings import next_lapse
from pm_engine.engine.trading.routing import take_shard_output
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.trading.strategy_status import funnels
from pm_engine.engine.trading.troubles.raised import forget_ended
from pm_engine.engine.util.timed import NEVER, NEXT_TICK, TimedPart, TimedParts, after_changes

TICK_SECONDS = 1
SAVE_COUNTERS_SECONDS = PRUNE_SECONDS = 5


class Ticker:
    def __init__(self, state: TradingState, now: float) -> None:
        self.ticked_at, self.due = now, now + TICK_SECONDS
        self._state = state
        self._saved_counters: RunCounters | None = None
        self._saved_at = self._prune_at = -math.inf
        self._conditions_shown = StopConditions()
        self._changes_seen = -1  # the state's count of changes as the last whole tick began
        self._parts_due: float | None = None  # worked out at most once after each whole tick
        self._while_running = TimedParts(
            TimedPart(self._tick_shards, self._conditions_due),
            TimedPart(self._select, after_changes),
            TimedPart(lambda now: state.wallet_fills.tick(now, warm=state.warm), state.wallet_fills.due),
            TimedPart(self._cancel_for_held_strategies, after_changes),
            *self._paper_parts(),
            TimedPart(self._prune, lambda _: self._prune_at if state.config.retention_seconds else NEVER),
        )
        self._parts = TimedParts(
            TimedPart(self._tick_if_running, self._while_running.due, self._while_running.skip),
            TimedPart(lambda _: state.ledger.mark(shown_marks(state)), after_changes),
            state.order_manager.timed.as_part,
            TimedPart(state.operations.tick, state.operations.tick_due),
            TimedPart(lambda now: show_account(state, now), after_changes),
            TimedPart(state.pnl_sampler.tick, state.pnl_sampler.due),
        )

    def tick(self, now: float) -> None:
        """A tick that was missed is skipped, and never made up in a burst."""
        state = self._state
        missed = int((now - self.due) // TICK_SECONDS)
        self._changes_seen = state.changes
        self._parts_due = None
        self.ticked_at = now
        if missed:
            state.counts[Count.TICKS_SKIPPED] += missed
        if not state.replaying:
            state.timings.tick_delay.add(now - self.due)
        state.note_queue_depths()
        self.due += (missed + 1) * TICK_SECONDS
        self._parts.run(now)
        if not state.replaying:
            forget_ended(state, now)
            if now >= state.funnel_window.due:
                state.funnel_window.note(funnels(state, state.shard.status().counters.tallies), now)
            if now - self._saved_at >= SAVE_COUNTERS_SECONDS:
                self.save_counters(now)
            state.shard.receive(StoreSkips(), now)

    def idle_until(self) -> float:
        """The time before which a tick would at most call `on_tick`, if nothing happens meanwhile."""
        state = self._state
        on_paper = not state.config.live
        if state.changes != self._changes_seen or not (on_paper and state.warm and state.phase is Phase.RUNNING):
            return NEXT_TICK
        if self._parts_due is None:
            at = self.ticked_at
            self._parts_due = min(self._parts.due(at), state.journal.repeat_due(at), next_lapse(state, at))
        if self._parts_due <= self.due:
            return self._parts_due
        return min(self._parts_due, state.shard.tick_due(self.ticked_at))  # a hook can change that and output nothing

    def skip_idle(self, before: float) -> float | None:
        """Skip the ticks before that time which would change nothing.

        It stops at one that has only `on_tick` to call, queues those calls, and returns that tick's time.
        """
        before = min(before, self.idle_until())
        if before <= self.due:
            return None
        shard = self._state.shard
        calls_at = self._first_tick_from(shard.on_tick_due)
        at = min(calls_at, self._first_tick_from(before) - TICK_SECONDS)
        self.ticked_at, self.due = at, at + TICK_SECONDS
        self._parts.skip(at)
        shard.skip_tick(at)
        return at if at == calls_at else None

    def save_counters(self, now: float) -> None:
        if (counters := run_counters(self._state, now)) != self._saved_counters:
            self._saved_counters, self._saved_at = counters, now
            self._state.journal.save(counters)

    def _first_tick_from(self, time: float) -> float:
        if time <= self.due:
            return self.due
        return NEVER if time == NEVER else self.due + math.ceil((time - self.due) / TICK_SECONDS) * TICK_SECONDS

    def _paper_parts(self) -> list[TimedPart]:
        state = self._state
        if state.config.live:
            return []
        return [
            TimedPart(state.payouts.pay_out_on_paper, state.payouts.due_on_paper),
            TimedPart(state.rewards.watch_day, state.rewards.day_due),
        ]

    def _tick_if_running(self, now: float) -> None:
        if self._state.phase is Phase.RUNNING:
            self._while_running.run(now)

    def _tick_shards(self, now: float) -> None:
        self._conditions_shown = self._stop_conditions(now)
        self._state.shard.receive(Tick(self._conditions_shown), now)
        take_shard_output(self._state, now)  # a stop's sale waits for no hook

    def _stop_conditions(self, now: float) -> StopConditions:
        state = self._state
        refused = state.order_manager.admission.backoff.refused_stops()
        return StopConditions(state.gate.check(TAKING_SELL, now), refused, state.clock_offset)

    def _conditions_due(self, ticked_at: float) -> float:
        """A later part of the tick may have changed them, and what blocks a sale may lapse."""
        conditions = self._stop_conditions(ticked_at)
        return NEXT_TICK if conditions.blocked or conditions != self._conditions_shown else NEVER

    def _select(self, now: float) -> None:
        state = self._state
        if state.following.select_due and state.listings_read:
            state.following.select(state.holds.names, now)

    def _prune(self, now: float) -> None:
        if (retention := self._state.config.retention_seconds) and now >= self._prune_at:
            self._prune_at = now + PRUNE_SECONDS
            self._state.journal.save(Prune(now - retention))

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
