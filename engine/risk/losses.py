"""Measures losses against `max_loss`, `max_drawdown` and `max_daily_loss`, and says when they call for a halt.

*Equity* here is realized profit and income, plus the profit of open positions at their marks (see `marks` and
`valuation`), so deposits and withdrawals do not move it. Each limit counts its fall from a *baseline* of its own:

    max_loss          zero                                            sets PnlKillSwitch
    max_drawdown      the highest equity that has lasted 30 seconds   sets Drain
    max_daily_loss    the equity at midnight UTC                      sets Drain, until the next midnight

A *breach* is a loss that has reached its limit. One that booked losses bring about calls for the halt at once. One that
rests on quotes only pauses buying, since thin books often lose their bids for a moment. It calls for the halt once it
has added up to 30 seconds. That count is stored, and falls only slowly while there is no breach, so neither flicker nor
a restart resets it.

Lifting a halt moves its limit's baseline to the present equity, or the same loss would set it again. If quotes are
wrongly low just then, the limit would be loosened, so the baseline rises again as they recover (see `Baseline`).

What adopted shares had gained or lost before their first quote here moves the baselines along with equity, so it
neither trips a limit nor loosens one.

Income is paid in a lump after midnight, for the day before. So it moves the day's baseline along with equity, or it
would hide as much of the new day's loss.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

import attrs

from pm_engine.engine.amounts import dollars
from pm_engine.engine.journal import Journal
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.halts import Cause
from pm_engine.engine.records.risk import Baseline, Limits, RiskState
from pm_engine.engine.risk.marks import Marks
from pm_engine.engine.risk.valuation import Valuer
from pm_engine.engine.util.timed import NEVER, NEXT_TICK

BREACH_SECONDS = 30
RUN_BACK_RATE = 0.1  # seconds taken off a breach's count, for each second without one
FORGET_AFTER_SECONDS = 60  # without a breach, after which the count is zero
LONGEST_STEP_SECONDS = 3  # the most that one check adds: while the engine stood still, it saw no quotes
SAVE_MARKS_EVERY_SECONDS = 5
DAY_SECONDS = 86_400
WORDING = {
    Cause.MAX_LOSS: "a loss of {}, open positions counted, reached max_loss",
    Cause.MAX_DRAWDOWN: "equity fell {} from its peak, reaching max_drawdown",
    Cause.MAX_DAILY_LOSS: "today's loss of {} reached max_daily_loss, which lifts at midnight UTC",
}


class LossMonitor:
    def __init__(
        self, journal: Journal, ledger: Ledger, universe: Universe, marks: Marks, state: RiskState, now: float
    ) -> None:
        self.marks = marks
        self.state = state
        self.pause: str | None = None  # why buying is paused, if it is
        self.checked_profit = ledger.account.booked_profit + ledger.unrealized  # in all, as the last check counted it
        self._journal = journal
        self._ledger = ledger
        self._valuer = Valuer(universe)
        self._lasting_valuer = Valuer(universe)  # each remembers the last marks that it was given
        self._marks_within_limits: Mapping[str, int] = {}  # as of the last check that found no limit passed
        self._checked_at = now
        self._state_before_check = state
        self._marks_saved_at = now
        self._saved_marks = marks.to_store

    def losses(self) -> dict[Cause, int]:
        """The loss as each limit counts it now."""
        return self._losses(self._equity(self.marks.current))

    def open_profit(self) -> int:
        """The profit of the open positions, as the limits count it now."""
        return self._valuer.open_profit(self._ledger.positions.values(), self.marks.current)

    def day_has_ended(self, now: float) -> bool:
        return now // DAY_SECONDS > self.state.day

    def day_due(self, ticked_at: float) -> float:
        return (self.state.day + 1) * DAY_SECONDS

    def start_day(self, now: float) -> None:
        before_fall = self.marks.at_most_proven(self._marks_before_fall())  # the end of a brief high is no fall
        day_start = self._afresh(Baseline(), before_fall)
        self._keep(attrs.evolve(self.state, day=int(now // DAY_SECONDS), day_start=day_start))

    def income_booked(self, cash: int) -> None:
        self.checked_profit += cash
        self._keep(attrs.evolve(self.state, day_start=self.state.day_start.moved(cash, doubted=())))

    def forgive(self, causes: Collection[Cause]) -> None:
        """Count afresh for the limits that set a halt which is being lifted, or the same loss would set it again."""
        state, before_fall = self.state, self._marks_before_fall()
        if Cause.MAX_LOSS in causes:
            state = attrs.evolve(state, start=self._afresh(state.start, before_fall))
        if Cause.MAX_LOSS in causes or Cause.MAX_DRAWDOWN in causes:
            state = attrs.evolve(state, peak=self._afresh(state.peak, before_fall))
        if Cause.MAX_DAILY_LOSS in causes:
            state = attrs.evolve(state, day_start=self._afresh(state.day_start, before_fall))
        self._keep(state)

    def check(self, limits: Limits, in_force: Collection[Cause], now: float) -> dict[Cause, str]:
        """Mark the positions anew. Returns the causes for which a halt is due, beyond those `in_force`, with texts."""
        self._state_before_check = self.state
        passed = self._passed(limits, self._update_marks(now))
        if not passed:
            self._marks_within_limits = self.marks.current
        if Cause.MAX_LOSS in passed or Cause.MAX_LOSS in in_force:  # lifting the kill switch starts a new peak too
            passed.pop(Cause.MAX_DRAWDOWN, None)
        breaches = {
            cause: WORDING[cause].format(dollars(loss)) for cause, loss in passed.items() if cause not in in_force
        }
        self._count_breach_time(bool(breaches), now)
        if self.state.breach_seconds >= BREACH_SECONDS:
            self._keep(attrs.evolve(self.state, breach_seconds=0))
            due = breaches
        else:
            due = self._booked(breaches, limits)
        self.pause = next((text for cause, text in breaches.items() if cause not in due), None)
        return due

    def check_due(self, ticked_at: float) -> float:
        """When a check could next find anything new, if no book, position or limit changes."""
        if self.pause or self.state.breach_seconds or self.state is not self._state_before_check:
            return NEXT_TICK
        unsaved = self.marks.to_store != self._saved_marks
        return min(self.marks.due, self._marks_saved_at + SAVE_MARKS_EVERY_SECONDS if unsaved else NEVER)

    def skip_check(self, at: float) -> None:
        """A check at that time would have found no breach, so a later one does not count from before it."""
        self._checked_at = at

    @contextmanager
    def adopting(self, token_ids: Collection[str], now: float) -> Iterator[None]:
        """Wrap an adoption of these tokens' shares, so that no limit counts the change in equity that it makes."""
        before = self._update_marks(now)
        held = set(self._ledger.positions)
        yield
        self._move_baselines(self._equity(self.marks.current) - before, doubted=())
        stand_ins = {
            token_id: self.marks.current.get(token_id, self._ledger.positions[token_id].mark)
            for token_id in token_ids
            if token_id not in held or self.marks.is_quoted(token_id)  # or the old shares' next move would be excused
        }
        self._keep(attrs.evolve(self.state, adopted_marks={**self.state.adopted_marks, **stand_ins}))
        self._update_marks(now)

    def save_marks(self, now: float) -> None:
        if (marks := self.marks.to_store) != self._saved_marks:
            self._saved_marks = marks
            self._marks_saved_at = now
            self._journal.save(marks)

    def _update_marks(self, now: float) -> int:
        """Update the marks, and with them the baselines. Returns the equity."""
        old_marks = self.marks.current
        self.marks.update(self._ledger.positions.values(), now)
        if self.state.adopted_marks:
            old_marks = {**old_marks, **self._take_first_quotes()}
        if now - self._marks_saved_at >= SAVE_MARKS_EVERY_SECONDS:
            self.save_marks(now)
        equity = self.checked_profit = self._equity(self.marks.current)
        state = self.state
        if state.start.doubt or state.peak.doubt or state.day_start.doubt:
            state = _with_each_baseline(state, lambda baseline: self._after_recovery(baseline, old_marks, equity))
        if equity > state.peak.level:
            lasting = self._lasting_equity()
            if lasting > state.peak.level:
                state = attrs.evolve(state, peak=attrs.evolve(state.peak, level=lasting))
        self._keep(state)
        return equity

    def _lasting_equity(self) -> int:
        """The equity that may count as a peak: at the lasting marks, less the profit of sales that may yet fail."""
        reversible = sum(max(fill.realized, 0) for fill in self._ledger.unsettled)
        profit = self._lasting_valuer.open_profit(self._ledger.positions.values(), self.marks.lasting)
        return self._ledger.account.booked_profit + profit - reversible

    def _booked(self, breaches: Mapping[Cause, str], limits: Limits) -> dict[Cause, str]:
        """Those of the breaches that would stand even if no quote had fallen."""
        if not breaches:
            return {}
        passed = self._passed(limits, self._equity(self._marks_before_fall()))
        return {cause: text for cause, text in breaches.items() if cause in passed}

    def _after_recovery(self, baseline: Baseline, old_marks: Mapping[str, int], equity: int) -> Baseline:
        """The baseline, raised by what its doubted marks have regained since they were `old_marks`."""
        if not baseline.doubt:
            return baseline
        held = tuple(token_id for token_id in baseline.doubted if token_id in self._ledger.positions)
        before = {**self.marks.current, **{token_id: old_marks[token_id] for token_id in held if token_id in old_marks}}
        regained = equity - self._equity(before)
        baseline = attrs.evolve(baseline, doubted=held).after(regained, equity)
        if not held:  # no mark is left that could prove wrong, so the doubt ends
            return Baseline(baseline.level)
        return baseline

    def _take_first_quotes(self) -> dict[str, int]:
        """Keep the step from an adopted position's stand-in mark to its first real one out of the losses.

        A step down is doubted, as the book may be thin for a moment. Returns those real marks.
        """
        marks = self.marks
        held = {token_id: mark for token_id, mark in self.state.adopted_marks.items() if token_id in marks.current}
        stand_ins = {token_id: mark for token_id, mark in held.items() if marks.is_quoted(token_id)}
        waiting = {token_id: mark for token_id, mark in held.items() if token_id not in stand_ins}
        if stand_ins:
            step = self._equity(marks.current) - self._equity({**marks.current, **stand_ins})
            self._move_baselines(step, doubted=stand_ins)
        self._keep(attrs.evolve(self.state, adopted_marks=waiting))
        return {token_id: marks.current[token_id] for token_id in stand_ins}

    def _move_baselines(self, change: int, doubted: Collection[str]) -> None:
        self._keep(_with_each_baseline(self.state, lambda baseline: baseline.moved(change, doubted)))

    def _count_breach_time(self, in_breach: bool, now: float) -> None:
        """Add the time since the last check to the breach's, or take a little off if there is no breach."""
        state = self.state
        step = min(max(now - self._checked_at, 0), LONGEST_STEP_SECONDS)
        self._checked_at = now
        if in_breach:
            self._keep(attrs.evolve(state, breach_seconds=state.breach_seconds + step, clear_seconds=0))
        elif state.breach_seconds:
            clear = state.clear_seconds + step
            left = 0 if clear >= FORGET_AFTER_SECONDS else max(state.breach_seconds - RUN_BACK_RATE * step, 0)
            self._keep(attrs.evolve(state, breach_seconds=left, clear_seconds=clear))

    def _passed(self, limits: Limits, equity: int) -> dict[Cause, int]:
        """The limits that the loss at this equity reaches, each with that loss. A limit of None or 0 is off."""
        allowed = {
            Cause.MAX_LOSS: limits.max_loss,
            Cause.MAX_DRAWDOWN: limits.max_drawdown,
            Cause.MAX_DAILY_LOSS: limits.max_daily_loss,
        }
        passed = {}
        for cause, loss in self._losses(equity).items():
            limit = allowed[cause] or 0
            if limit > 0 and loss >= limit:
                passed[cause] = loss
        return passed

    def _losses(self, equity: int) -> dict[Cause, int]:
        return {
            Cause.MAX_LOSS: self.state.start.level - equity,
            Cause.MAX_DRAWDOWN: self.state.peak.level - equity,
            Cause.MAX_DAILY_LOSS: self.state.day_start.level - equity,
        }

    def _afresh(self, old: Baseline, before_fall: Mapping[str, int]) -> Baseline:
        """A baseline at the present equity. A high that has not lasted is left out, and a fall is in doubt."""
        current = self.marks.current
        fallen = {token_id: mark for token_id, mark in before_fall.items() if mark > current.get(token_id, mark)}
        doubt = max(self._equity({**current, **fallen}) - self._equity(current), old.doubt)
        doubted = tuple(sorted({*fallen, *old.doubted})) if doubt else ()
        return Baseline(self._equity(self.marks.at_most_proven(current)), doubt, doubted=doubted)

    def _marks_before_fall(self) -> dict[str, int]:
        """The marks, had no quote fallen since the last check that found no limit passed.

        A limit that is passed even at these was passed by a booked loss. A position newer than that check is at cost.
        """
        marks = self.marks
        before_fall = {}
        for token_id, position in self._ledger.positions.items():
            mark = marks.current.get(token_id, position.mark)
            if token_id not in marks.certain:
                within_limits = self._marks_within_limits.get(token_id, position.average_cost)
                mark = max(mark, within_limits, marks.sound.get(token_id, 0))
            before_fall[token_id] = mark
        return before_fall

    def _equity(self, marks: Mapping[str, int]) -> int:
        return self._ledger.account.booked_profit + self._valuer.open_profit(self._ledger.positions.values(), marks)

    def _keep(self, state: RiskState) -> None:
        if state != self.state:
            self.state = state
            self._journal.save(state)


def _with_each_baseline(state: RiskState, change: Callable[[Baseline], Baseline]) -> RiskState:
    return attrs.evolve(state, start=change(state.start), peak=change(state.peak), day_start=change(state.day_start))
