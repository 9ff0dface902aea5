"""Pairs each order of a run with its twin in a backtest, and finds how and when the two first differ."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from itertools import accumulate
from operator import attrgetter

import attrs

from pm_engine.adapters.store.run_log import OrderLife
from pm_engine.engine.amounts import CENT, FINEST_TICK, MICRO
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import Order

SAME_TIME_SECONDS = 2  # two orders, fills or cancels that are no further apart count as the same


class Difference(StrEnum):
    NONE = auto()
    ONLY_RUN = auto()
    ONLY_BACKTEST = auto()
    TERMS = auto()  # price, size or type
    CANCEL = auto()  # one was cancelled while the other was left
    REJECTION = auto()
    FILL = auto()  # how much, or when
    FILL_PRICE = auto()

    @property
    def is_of_decision(self) -> bool:
        """Whether the engine did something else, and not the venue."""
        return self in (Difference.ONLY_RUN, Difference.ONLY_BACKTEST, Difference.TERMS, Difference.CANCEL)


@attrs.frozen(eq=False)
class Pair:
    run: OrderLife | None
    backtest: OrderLife | None
    difference: Difference
    at: float  # when they parted. If they did not, when the order was made

    @property
    def order(self) -> Order:
        life = self.run or self.backtest
        assert life
        return life.order

    @property
    def differs(self) -> bool:
        return self.difference is not Difference.NONE

    @property
    def has_same_terms(self) -> bool:
        return self.difference not in (Difference.ONLY_RUN, Difference.ONLY_BACKTEST, Difference.TERMS)


def pair_orders(run: Sequence[OrderLife], backtest: Sequence[OrderLife]) -> list[Pair]:
    """Every order of both, by `Pair.at`. Twins share a strategy, outcome and side, and nearly a time."""
    twins: dict[OrderLife, OrderLife] = {}
    taken: set[OrderLife] = set()
    for ours, theirs in _candidates(run, backtest):
        if ours not in twins and theirs not in taken:
            twins[ours] = theirs
            taken.add(theirs)
    pairs = [
        _compared(life, twins[life]) if life in twins else Pair(life, None, Difference.ONLY_RUN, life.order.created_at)
        for life in run
    ]
    pairs += [Pair(None, life, Difference.ONLY_BACKTEST, _made_at(life)) for life in backtest if life not in taken]
    return sorted(pairs, key=lambda pair: (pair.at, pair.difference.is_of_decision))  # a fill before what it led to


def filled(life: OrderLife | None) -> int:
    return sum(fill.shares for fill in life.fills) if life else 0


def average_price(life: OrderLife | None) -> int | None:
    return round(sum(fill.cash for fill in life.fills) * MICRO / filled(life)) if life and life.fills else None


def was_rejected(life: OrderLife) -> bool:
    return life.order.state is State.REJECTED and life.ended_at < math.inf


def _made_at(life: OrderLife) -> float:
    return life.order.created_at


def _slot(life: OrderLife) -> tuple[str, str, str]:
    return life.order.strategy, life.order.token_id, life.order.side


def _candidates(run: Sequence[OrderLife], backtest: Sequence[OrderLife]) -> Iterator[tuple[OrderLife, OrderLife]]:
    """Orders that could be twins: those at the same price first, and then the nearest in time."""
    by_slot = defaultdict(list)
    for life in sorted(backtest, key=_made_at):
        by_slot[_slot(life)].append(life)
    found = []
    for ours in run:
        others = by_slot[_slot(ours)]
        first = bisect_left(others, _made_at(ours) - SAME_TIME_SECONDS, key=_made_at)
        last = bisect_right(others, _made_at(ours) + SAME_TIME_SECONDS, key=_made_at)
        for theirs in others[first:last]:
            distance = ours.order.price != theirs.order.price, abs(_made_at(ours) - _made_at(theirs))
            found.append((distance, ours, theirs))
    return ((ours, theirs) for _, ours, theirs in sorted(found, key=lambda each: each[0]))


def _compared(run: OrderLife, backtest: OrderLife) -> Pair:
    ours, theirs = run.order, backtest.order
    made_at = min(ours.created_at, theirs.created_at)
    if (ours.price, ours.order_type) != (theirs.price, theirs.order_type) or abs(ours.shares - theirs.shares) >= CENT:
        return Pair(run, backtest, Difference.TERMS, made_at)
    fills_part_at = min(_fills_lead_at(run, backtest), _fills_lead_at(backtest, run))
    if was_rejected(run) != was_rejected(backtest):
        return Pair(run, backtest, Difference.REJECTION, min(run.ended_at, backtest.ended_at, fills_part_at))
    cancels_part_at = min(_cancel_leads_at(run, backtest), _cancel_leads_at(backtest, run))
    if fills_part_at < math.inf and fills_part_at <= cancels_part_at + SAME_TIME_SECONDS:
        return Pair(run, backtest, Difference.FILL, fills_part_at)
    if cancels_part_at < math.inf:
        return Pair(run, backtest, Difference.CANCEL, cancels_part_at)
    if abs((average_price(run) or 0) - (average_price(backtest) or 0)) >= FINEST_TICK:
        return Pair(run, backtest, Difference.FILL_PRICE, min(run.fills[0].at, backtest.fills[0].at))
    return Pair(run, backtest, Difference.NONE, made_at)


def _fills_lead_at(life: OrderLife, other: OrderLife) -> float:
    """When the first has filled shares that the other does not match in good time.

    An immediate buy is counted in cash, since a better price brings it more shares.
    """
    amount = attrgetter("cash" if life.order.sized_in_cash else "shares")
    for fill, so_far in zip(life.fills, accumulate(map(amount, life.fills)), strict=True):
        matched = sum(amount(each) for each in other.fills if each.at <= fill.at + SAME_TIME_SECONDS)
        if so_far - matched >= CENT:
            return fill.at
    return math.inf


def _cancel_leads_at(life: OrderLife, other: OrderLife) -> float:
    """When the first was asked to be cancelled, if the other then stayed on."""
    stayed_until = min(other.cancel_asked_at, other.ended_at)
    return life.cancel_asked_at if stayed_until > life.cancel_asked_at + SAME_TIME_SECONDS else math.inf
