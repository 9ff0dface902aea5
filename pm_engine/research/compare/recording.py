"""Finds the part of a history that a store's runs recorded, and reads the prices at which it ends."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import attrs

from pm_engine.adapters.history.stretches import TapeGroup, stretches
from pm_engine.adapters.history.tape import Tape, tapes_in
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.adapters.store.run_log import OrderLife, RunLog, RunSpan
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.events import EventListed, SocketRead
from pm_engine.engine.records.feed import BookSnapshot, Bulletin, Fact, Resolution
from pm_engine.engine.records.markets import Market
from pm_engine.formatting.times import text_of
from pm_engine.research.plan import Plan

SAME_START_SECONDS = 0.1  # between the start of a run and that of its first tape
HOW_TO_RECORD = "A run records itself with `record = true` under [history]."


def own_plan(log: RunLog, store: Path, history: Path, start: float, end: float) -> Plan:
    """The plan that plays what these runs recorded, and nothing else of the history."""
    if not (tapes := [tape for tape in tapes_in(history.absolute()) if tape.label.kind == "recorded"]):
        raise RefusedError(f"{history} holds no recording, and an import or a download will not do. {HOW_TO_RECORD}")
    if not (own := stretches(_written_by(log.runs, tapes))):
        raise RefusedError(_why_not_its_own(log.runs, tapes, store, history))
    if not (plan := Plan(own, start, end)).played:
        recorded = _period(own[0].start, own[-1].end)
        raise RefusedError(f"the run recorded nothing in the time that was asked for. It recorded {recorded}.")
    return plan


def covers_all(plan: Plan, runs: Sequence[RunSpan]) -> bool:
    """Whether the backtest begins as the store did, and meets each of its runs from start to end."""
    spans = plan.spans
    return len(spans) == len(runs) and all(
        abs(start - run.start) <= SAME_START_SECONDS and (run is runs[-1] or abs(end - run.end) <= SAME_START_SECONDS)
        for (start, end), run in zip(spans, runs, strict=True)
    )


def within(plan: Plan, orders: Iterable[OrderLife]) -> list[OrderLife]:
    """The orders that were made while the plan plays, each as it stood when that ends."""
    spans = plan.spans
    last = min(plan.end, spans[-1][1])

    def by_then(at: float) -> float:
        return at if at <= last else math.inf

    return [
        attrs.evolve(
            life,
            fills=[fill for fill in life.fills if fill.at <= last],
            # A backtest cancels what rests at its end, where a run that goes on does not.
            cancel_asked_at=life.cancel_asked_at if life.cancel_asked_at < last else math.inf,
            answered_at=by_then(life.answered_at),
            ended_at=by_then(life.ended_at),
        )
        for life in orders
        if life.order.created_at < plan.end and any(start <= life.order.created_at <= end for start, end in spans)
    ]


def _written_by(runs: Sequence[RunSpan], tapes: Sequence[Tape]) -> list[Tape]:
    """A run's first tape starts with it. A later one follows another of its own, unless that one has been deleted."""
    names = {tape.name for tape in tapes}
    own: dict[str, Tape] = {}
    for tape in tapes:
        label = tape.label
        if label.continues in names:
            is_own = label.continues in own
        elif label.continues or label.after_gap:
            is_own = any(run.start <= label.start <= run.end for run in runs)
        else:
            start_unknown = runs[0].start == -math.inf and label.start <= runs[0].end
            is_own = start_unknown or any(abs(label.start - run.start) <= SAME_START_SECONDS for run in runs)
        if is_own:
            own[tape.name] = tape
    return list(own.values())


def _why_not_its_own(runs: Sequence[RunSpan], tapes: Sequence[Tape], store: Path, history: Path) -> str:
    if any(run.start < tape.end and tape.label.start < run.end < math.inf for run in runs for tape in tapes):
        return f"{history} was recorded while {store} ran, but by another process. {HOW_TO_RECORD}"
    recorded = _period(tapes[0].label.start, max(tape.end for tape in tapes))
    return (
        f"{store} and {history} do not belong together: the store's runs are {_period(runs[0].start, runs[-1].end)}, "
        f"and none of them began the recordings, which are {recorded}. Give the run's own with --history or --store."
    )


def _period(start: float, end: float) -> str:
    since = f"from {text_of(start)}" if start > -math.inf else "from before what is kept"
    return f"{since} to {text_of(end)}" if end < math.inf else f"{since} on"


class ClosingPrices:
    """What a share of each outcome was worth when a recording ended: its payout, or else its last midpoint."""

    def __init__(self, played: Iterable[TapeGroup], end: float) -> None:
        self.markets: dict[str, Market] = {}  # all that it lists
        self._midpoints: dict[str, float] = {}
        self._payouts: dict[str, float] = {}
        for stretch in played:
            for at, entry in stretch.entries(read_frames):
                if at >= end:
                    break
                if isinstance(entry, SocketRead):
                    self._read(entry.facts)
                elif isinstance(entry, EventListed):
                    self._list(entry.event.markets)

    def of(self, token_id: str) -> float | None:
        return self._payouts.get(token_id, self._midpoints.get(token_id))

    def _list(self, markets: Iterable[Market]) -> None:
        for market in markets:
            self.markets[market.id] = market
            if market.payouts:
                self._payouts.update(zip(market.token_ids, market.payouts, strict=True))

    def _read(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            if not isinstance(fact, Bulletin):
                self._quote(fact.token_id, fact.best_bid, fact.best_ask)
            elif isinstance(fact, BookSnapshot):
                self._quote(fact.token_id, max(fact.bids, default=None), min(fact.asks, default=None))
            elif isinstance(fact, Resolution) and fact.winner:
                self._payouts |= {token_id: float(token_id == fact.winner) for token_id in fact.token_ids}

    def _quote(self, token_id: str, bid: float | None, ask: float | None) -> None:
        """A book with an empty side, such as one that is being cleared, leaves the midpoint as it was."""
        if bid and ask and bid < ask < 1:
            self._midpoints[token_id] = (bid + ask) / 2
