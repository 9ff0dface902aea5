"""Says why a run and its backtest differ in an order, as far as their stores show."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from pm_engine.adapters.store.run_log import OrderLife, RunLog
from pm_engine.engine.amounts import plain
from pm_engine.engine.records.orders import Signal
from pm_engine.formatting.display import spoken
from pm_engine.formatting.times import text_of
from pm_engine.research.compare.pairing import SAME_TIME_SECONDS, Difference, Pair, was_rejected

TOGETHER_SECONDS = 1
# A store keeps only the text of a rejection. These are the venue's words, and paper's, for a book that had moved.
RACE_TEXT = re.compile("crosses book|no orders found to match|fully filled or killed")


class Cause(StrEnum):
    LATENCY = auto()
    QUEUE = auto()
    VENUE = auto()  # it did what paper does not model
    REFUSAL = auto()  # by admission
    OTHER_PRICES = auto()
    EARLIER_DIFFERENCE = auto()
    OPERATOR = auto()
    UNRECORDED_PAST = auto()
    OWN_ORDERS = auto()
    UNEXPLAINED = auto()


class Why(NamedTuple):
    cause: Cause
    text: str


def explain(pairs: Sequence[Pair], run: RunLog, backtest: RunLog, *, covers_all: bool) -> dict[Pair, Why]:
    """For each pair that differs. `covers_all` says whether the backtest saw all that the run did."""
    explainer = _Explainer(pairs, run, backtest, covers_all)
    return {pair: explainer.explain(pair) for pair in pairs if pair.differs}


class _Explainer:
    """Takes the pairs in order of time."""

    def __init__(self, pairs: Iterable[Pair], run: RunLog, backtest: RunLog, covers_all: bool) -> None:
        self._run = run
        self._covers_all = covers_all
        self._refused = {"run": _by_outcome(run.refused), "backtest": _by_outcome(backtest.refused)}
        self._parted_at: dict[str, float] = {}  # by market, from its first difference
        self._first_order_at: defaultdict[str, float] = defaultdict(lambda: math.inf)  # by market
        for pair in pairs:
            market_id = pair.order.market_id
            self._first_order_at[market_id] = min(self._first_order_at[market_id], pair.order.created_at)

    def explain(self, pair: Pair) -> Why:
        if pair.run and pair.backtest and not pair.difference.is_of_decision:
            why = _of_venue(pair.difference, pair.run, pair.backtest, pair.at)
            if why.cause is Cause.LATENCY and not _only_delays_differ(pair.run, pair.backtest):
                why = self._from_before(pair) or why._replace(cause=Cause.VENUE)
        else:
            why = self._of_decision(pair)
        self._parted_at.setdefault(pair.order.market_id, pair.at)
        return why

    def _of_decision(self, pair: Pair) -> Why:
        if refusal := self._refusal(pair):
            return refusal
        run, backtest = pair.run, pair.backtest
        parted = pair.order.market_id in self._parted_at
        if run and backtest and pair.difference is Difference.TERMS and run.seen != backtest.seen and not parted:
            return Why(Cause.OTHER_PRICES, f"the run saw {_quote(run)}, and the backtest {_quote(backtest)}")
        if from_before := self._from_before(pair):
            return from_before
        if self._run.mode == "live" and self._first_order_at[pair.order.market_id] < pair.at:
            return Why(Cause.OWN_ORDERS, "live, the book showed its own orders, and news of them came at other times")
        if self._parted_at:
            first = next(iter(self._parted_at.values()))
            return Why(Cause.EARLIER_DIFFERENCE, f"they had parted in another market at {text_of(first)}")
        return Why(Cause.UNEXPLAINED, "nothing had differed before, so the strategy or its settings may have changed")

    def _from_before(self, pair: Pair) -> Why | None:
        """What had already set the two apart in the pair's market."""
        market_id = pair.order.market_id
        if parted_at := self._parted_at.get(market_id):
            return Why(Cause.EARLIER_DIFFERENCE, f"they had parted in this market at {text_of(parted_at)}")
        for operation in self._run.failed:
            if market_id in operation.market_ids and operation.updated_at <= pair.at:
                return Why(Cause.VENUE, f"the run's {operation.kind} had failed: {operation.detail}")
        if act := next((act for act in reversed(self._run.acts) if act.at <= pair.at), None):
            return Why(Cause.OPERATOR, f"a backtest leaves out the operator's {act.what} at {text_of(act.at)}")
        if not self._covers_all:
            return Why(Cause.UNRECORDED_PAST, "the backtest lacks what the run held or had seen outside its time")
        return None

    def _refusal(self, pair: Pair) -> Why | None:
        """The side that lacks the order may have asked for it too, and been refused."""
        if pair.run and pair.backtest:
            return None
        order = pair.order
        who = "backtest" if pair.run else "run"
        signals = self._refused[who][order.strategy, order.token_id, order.side]
        place = bisect_left(signals, order.created_at - SAME_TIME_SECONDS, key=lambda signal: signal.created_at)
        if place == len(signals) or signals[place].created_at > order.created_at + SAME_TIME_SECONDS:
            return None
        signal = signals[place]
        return Why(Cause.REFUSAL, f"the {who} refused it: {signal.detail or spoken(str(signal.refusal))}")


def _of_venue(difference: Difference, run: OrderLife, backtest: OrderLife, at: float) -> Why:
    """Why the same order met another fate."""
    arrivals = f"the run's answer took {_answer(run)}, and the backtest's {_answer(backtest)}"
    if difference is Difference.REJECTION:
        who, life = ("run", run) if was_rejected(run) else ("backtest", backtest)
        text = f"the {who}'s was rejected: {life.order.detail}"
        if RACE_TEXT.search(life.order.detail):
            return Why(Cause.LATENCY, f"{text.rstrip('.')}; {arrivals}")
        return Why(Cause.VENUE, text)
    if difference is Difference.FILL_PRICE or any(
        not fill.maker for fill in (*run.fills, *backtest.fills) if fill.at == at
    ):
        return Why(Cause.LATENCY, f"it met another book: {arrivals}")
    who, behind = ("backtest", backtest) if any(fill.at == at for fill in run.fills) else ("run", run)
    if at < behind.answered_at < math.inf:
        return Why(Cause.LATENCY, f"the {who}'s had not yet arrived: {arrivals}")
    if behind.cancel_asked_at <= behind.ended_at <= at:
        return Why(Cause.LATENCY, f"only the {who}'s was cancelled in time")
    if behind.ended_at <= at:
        return Why(Cause.VENUE, f"the {who}'s had ended: {behind.order.detail}")
    return Why(Cause.QUEUE, f"a trade reached the other first, so the {who}'s stood further back in the queue")


def _only_delays_differ(run: OrderLife, backtest: OrderLife) -> bool:
    """Whether the twins were asked for together, and so any gap between their arrivals is one of latency."""
    if abs(run.order.created_at - backtest.order.created_at) > TOGETHER_SECONDS:
        return False
    cancelled = run.cancel_asked_at < math.inf and backtest.cancel_asked_at < math.inf
    return cancelled or not math.isclose(run.answered_at, backtest.answered_at, rel_tol=0, abs_tol=0.001)


def _answer(life: OrderLife) -> str:
    return f"{(life.answered_at - life.order.created_at) * 1000:,.0f} ms" if life.answered_at < math.inf else "no reply"


def _quote(life: OrderLife) -> str:
    return " / ".join("none" if price is None else plain(price) for price in life.seen)


def _by_outcome(signals: Iterable[Signal]) -> defaultdict[tuple[str, str, str], list[Signal]]:
    found: defaultdict[tuple[str, str, str], list[Signal]] = defaultdict(list)
    for signal in sorted(signals, key=lambda signal: signal.created_at):
        found[signal.strategy, signal.token_id, signal.side].append(signal)
    return found
