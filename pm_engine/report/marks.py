"""Puts what was done in a market in terms of one of its outcomes, and into words.

The two outcomes share one book: to buy No at 0.60 is to sell Yes at 0.40. So a picture has one price, and what was done
in the other outcome is drawn where it stands in that book. The words always name what was really traded.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import attrs

from pm_engine.adapters.store.activity import Activity, FillPoint, NotePoint, OrderSpan, Transfer
from pm_engine.engine.amounts import MICRO, dollars, micros, plain
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.stops import StopRule
from pm_engine.formatting.display import noted_figures

Kind: TypeAlias = Literal[
    "bought", "sold", "buy-order", "sell-order", "stop", "stop-fired", "note", "transfer"
]  # each is also a class in pictures.css


class Mark(NamedTuple):
    at: float
    until: float  # the same as `at`, unless it lasted
    kind: Kind
    price: int | None  # None puts it at the foot of the chart
    words: Callable[[], str]  # few marks are ever put into words


def main_token(activity: Activity) -> str:
    """The outcome with the most shares filled, or else ordered, or else with the most notes, or else the first."""
    for amounts in (
        ((fill.token_id, fill.shares) for fill in activity.fills),
        ((order.token_id, order.shares) for order in activity.orders),
        ((note.token_id, 1) for note in activity.notes if note.token_id),
    ):
        totals = Counter[str]()
        for token_id, amount in amounts:
            totals[token_id] += amount
        if totals:
            return max(activity.token_ids, key=totals.__getitem__)
    return activity.token_ids[0]


@attrs.frozen
class Marker:
    activity: Activity
    token_id: str  # the outcome that is shown

    def price(self, token_id: str, price: int) -> int:
        return price if token_id == self.token_id else MICRO - price

    def marks(self) -> Iterator[Mark]:
        activity = self.activity
        for order in activity.orders:
            if order.order_type.rests or not order.filled:  # an immediate one that filled is shown by its fill
                kind: Kind = "buy-order" if self._buys(order.token_id, order.side) else "sell-order"
                until = order.until if order.order_type.rests else order.at
                price = self.price(order.token_id, order.price)
                yield Mark(order.at, until, kind, price, partial(self._order_words, order))
        for note in activity.notes:
            yield Mark(note.at, note.at, "note", None, partial(self._note_words, note))
        yield from self._stops()
        for fill in activity.fills:
            kind = "bought" if self._buys(fill.token_id, fill.side) else "sold"
            yield Mark(fill.at, fill.at, kind, self.price(fill.token_id, fill.price), partial(self._fill_words, fill))
        for transfer in activity.transfers:
            yield Mark(transfer.at, transfer.at, "transfer", None, partial(self._transfer_words, transfer))

    def _stops(self) -> Iterator[Mark]:
        for token_id in self.activity.token_ids:
            changes = [(at, rule) for at, rule in self.activity.stops if rule.token_id == token_id]
            ends = [*(at for at, _ in changes[1:]), math.inf]
            for (at, rule), until in zip(changes, ends, strict=False):
                price = self.price(token_id, micros(rule.below)) if rule.below else None
                if rule.active and rule.latched:
                    yield Mark(at, at, "stop-fired", price, partial(self._stop_words, rule))
                elif rule.active:
                    yield Mark(at, until, "stop", price, partial(self._stop_words, rule))

    def _buys(self, token_id: str, side: Side) -> bool:
        return (side is Side.BUY) == (token_id == self.token_id)

    def _shares(self, shares: int, token_id: str) -> str:
        return f"{abs(shares) / MICRO:,.2f}".removesuffix(".00") + f" {self._name(token_id)}"

    def _name(self, token_id: str) -> str:
        return self.activity.names.get(token_id, "shares")

    def _order_words(self, order: OrderSpan) -> str:
        terms = f"{order.side.lower()} {self._shares(order.shares, order.token_id)} at {plain(order.price)}"
        if order.filled:
            return f"{order.order_type} order to {terms}, {min(order.filled / order.shares, 1):.0%} filled"
        return f"{order.order_type} order to {terms}, not filled"

    def _fill_words(self, fill: FillPoint) -> str:
        verb = "Bought" if fill.side is Side.BUY else "Sold"
        role = "maker" if fill.maker else "taker"
        shares = self._shares(fill.shares, fill.token_id)
        return f"{verb} {shares} at {plain(fill.price)}, as {role}, for {fill.strategy}"

    def _stop_words(self, rule: StopRule) -> str:
        name = self._name(rule.token_id)
        if not rule.latched:
            return f"Stop on {name} set at {rule.below:g}"
        return f"Stop on {name} fired: {rule.latched}" if rule.below else f"Exit from {name}: {rule.latched}"

    def _note_words(self, note: NotePoint) -> str:
        about = f" on {self._name(note.token_id)}" if note.token_id else ""
        return f"{note.strategy} noted{about}: {noted_figures(note.figures)}"

    def _transfer_words(self, transfer: Transfer) -> str:
        moved = f"{self._shares(transfer.shares, transfer.token_id)} {'came' if transfer.shares > 0 else 'left'}"
        return f"{moved} for {dollars(abs(transfer.cash))}: {transfer.cause}"
