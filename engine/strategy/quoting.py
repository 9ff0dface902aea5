"""Works out the fewest changes that turn a strategy's quotes in one market into those that a `Quotes` asks for.

Each quote has a slot of its own, by a tag that is given here. A slot holds an order, a pending signal that is to take
that order's place, or both. For each outcome and side:

1. An order at a wanted price, of about the wanted size, stays, and so keeps its place in the venue's queue.
2. A pending signal on wanted terms stays, and so keeps its place in ours (`execution/requote_queue.py`).
3. Each other wanted quote takes over a slot that is left, as a `Replace` would, or else opens a new one.
4. What is in the slots that are still left is pulled. New quotes on that side of the market *follow* those orders:
   they wait for them to end, and give up whatever they filled meanwhile. A quote that adds shares also follows each
   order or signal that is larger than its slot is now to be, since it may have been given those shares.

Nothing is kept from one call to the next but the orders themselves, so whatever cancels them also ends the wish.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from pm_engine.engine.amounts import CENT, MICRO, floor_to, micros
from pm_engine.engine.records.orders import Side, is_quote_tag, quote_tag
from pm_engine.engine.records.quotes import Bid
from pm_engine.engine.records.terms import onto_tick
from pm_engine.engine.strategy.intents import Buy, Quotes, Sell
from pm_engine.engine.strategy.signals import raw_terms_of
from pm_engine.engine.strategy.views import OrderView, Outcome
from pm_engine.engine.util.structs import replace


class Wanted(NamedTuple):
    """One quote of a `Quotes`, on the tick and in millionths."""

    intent: Buy | Sell
    side: Side
    price: int
    shares: int
    bid: Bid


class NewQuote(NamedTuple):
    wanted: Wanted
    tag: str
    replaces: tuple[str, int]  # as `OrderView.replace_target`
    follows: tuple[tuple[str, int], ...] = ()  # the signal of each order that it follows, and the fill that was seen
    crossed: bool = False  # it would trade with another of the wanted quotes


@attrs.define
class Changes:
    place: list[NewQuote] = attrs.Factory(list)
    cancel: list[OrderView] = attrs.Factory(list)


@attrs.define(eq=False)
class _Slot:
    outcome: Outcome
    side: Side
    tag: str
    views: list[OrderView] = attrs.Factory(list)  # oldest first
    wanted_shares: int = 0  # of the quote that it is given

    @property
    def order(self) -> OrderView | None:
        """The one that was admitted, unless it is being cancelled."""
        return next((view for view in self.views if view.id and not view.cancelling), None)

    @property
    def pending(self) -> OrderView | None:
        """The latest signal, if it has yet to be admitted. Earlier ones are superseded, though they may still show."""
        latest = self.views[-1]
        return None if latest.id or latest.cancelling else latest

    @property
    def excess(self) -> list[OrderView]:
        """Those with more shares than it is to have. Any may be live: a signal may have been placed by now."""
        return [view for view in self.views if floor_to(micros(view.remaining), CENT) > self.wanted_shares]

    @property
    def grows(self) -> bool:
        """Whether it is to have more shares than it surely has now."""
        return not self.order or any(micros(view.remaining) < self.wanted_shares for view in self.views)

    @property
    def bid(self) -> Bid:
        """That of its order. With none resting it counts as the highest, as that slot is the first to be refilled."""
        bid = Bid.of(self.outcome.market, self.outcome.token_id, self.side, micros((self.order or self.views[0]).price))
        return bid if self.order else bid._replace(price=MICRO)

    @property
    def replace_target(self) -> tuple[str, int]:
        """That of the latest signal, with the fill as it is now seen if the order that it names is still in view."""
        target = self.views[-1].replace_target
        return next((view.replace_target for view in self.views if view.signal_id == target[0]), target)


def changes_for(quotes: Quotes, outcomes: Sequence[Outcome]) -> Changes:
    """`outcomes` are the market's two."""
    wanted = sorted(map(_wanted, quotes.orders), key=lambda each: -each.bid.price)
    slots = [slot for outcome in outcomes for slot in _slots_of(outcome)]
    best = {each.bid.outcome: each.bid for each in reversed(wanted)}
    changes = Changes()
    missing = []
    free = slots.copy()
    for each in wanted:
        slot = next((slot for slot in free if _serves(slot.order, each, quotes.min_left)), None)
        if slot is None:
            missing.append(each)
            continue
        free.remove(slot)
        slot.wanted_shares = each.shares
        if slot.pending:  # the price has come back
            changes.cancel.append(slot.pending)
    if not (missing or free):
        return changes
    for index in range(2):
        on_side = [each for each in missing if each.bid.outcome == index]
        its_slots = [slot for slot in slots if slot.bid.outcome == index]
        _change_side(on_side, [slot for slot in its_slots if slot in free], its_slots, changes)
    for index, new in enumerate(changes.place):
        if any(new.wanted.bid.meets(bid) for bid in best.values()):
            changes.place[index] = new._replace(crossed=True)
    return changes


def _change_side(missing: list[Wanted], free: list[_Slot], slots: list[_Slot], changes: Changes) -> None:
    """Fill the slots of one side of the market, which are those of buying one outcome and of selling the other."""
    free.sort(key=lambda slot: -slot.bid.price)
    pairs, left = _pair(missing, free, keep_pending=True)
    if any(slot.order or slot.pending for slot in left):  # a pending signal must follow what is pulled now, too
        pairs, left = _pair(missing, free, keep_pending=False)
    changes.cancel += (view for slot in left for view in slot.views)
    used = {(slot.outcome, slot.side, slot.tag) for slot in slots}
    for each, slot in pairs:
        followed = left if slot and not slot.grows else slots
        views = (view for other in followed if other is not slot for view in other.excess)
        follows = tuple((view.signal_id, micros(view.filled)) for view in views)
        if slot:
            changes.place.append(NewQuote(each, slot.tag, slot.replace_target, follows))
        else:
            kind = each.intent.outcome, each.side
            tag = next(tag for tag in map(quote_tag, itertools.count(1)) if (*kind, tag) not in used)
            used.add((*kind, tag))
            changes.place.append(NewQuote(each, tag, ("", 0), follows))


def _pair(
    missing: list[Wanted], free: list[_Slot], *, keep_pending: bool
) -> tuple[list[tuple[Wanted, _Slot | None]], list[_Slot]]:
    """Each quote that needs a signal, with the slot that it takes over, and then the slots that are left.

    Both lists have the highest bid first. They are paired from the lowest, so that it is the highest that are pulled.
    """
    left = free.copy()
    for unpaired in left:
        unpaired.wanted_shares = 0
    unplaced = []
    for each in missing:
        if keep_pending and (slot := next((slot for slot in left if _serves(slot.pending, each, 1)), None)):
            left.remove(slot)
            slot.wanted_shares = each.shares
        else:
            unplaced.append(each)
    pairs: list[tuple[Wanted, _Slot | None]] = []
    for each in reversed(unplaced):
        alike = (slot for slot in reversed(left) if slot.outcome is each.intent.outcome and slot.side is each.side)
        if slot := next(alike, None):
            left.remove(slot)
            slot.wanted_shares = each.shares
        pairs.append((each, slot))
    return pairs[::-1], left


def _serves(view: OrderView | None, wanted: Wanted, min_left: float) -> bool:
    """Whether the order is the wanted quote. It may have somewhat fewer shares left, but never more."""
    if view is None or micros(view.price) != wanted.price:
        return False
    intent = wanted.intent
    if view.outcome is not intent.outcome or view.side is not wanted.side or view.order_type is not intent.kind:
        return False
    return round(min_left * wanted.shares) <= floor_to(micros(view.remaining), CENT) <= wanted.shares


def _wanted(intent: Buy | Sell) -> Wanted:
    outcome = intent.outcome
    raw_terms = raw_terms_of(intent)
    price = onto_tick(raw_terms.price, micros(outcome.tick), raw_terms.side)
    shares = raw_terms.shares
    if shares is None:
        shares = replace(raw_terms, price=price).as_asked().shares
    bid = Bid.of(outcome.market, outcome.token_id, raw_terms.side, price)
    return Wanted(intent, raw_terms.side, price, floor_to(shares, CENT), bid)


def _slots_of(outcome: Outcome) -> Iterator[_Slot]:
    slots: dict[tuple[Side, str], _Slot] = {}
    for view in outcome.orders:
        if is_quote_tag(view.tag):
            if (view.side, view.tag) not in slots:
                slots[view.side, view.tag] = _Slot(outcome, view.side, view.tag)
            slots[view.side, view.tag].views.append(view)
    return iter(slots.values())
