"""Matches paper orders in one market. A rejection has the venue's own text where that is known.

Prices, shares and cash are in millionths.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import attrs

from pm_engine.engine.amounts import MICRO, micros, plain, worth
from pm_engine.engine.market_data.book import Book
from pm_engine.engine.market_data.rewards import MakerOrders
from pm_engine.engine.paper.liquidity import Liquidity, bid_in, is_fresh, real_shares
from pm_engine.engine.paper.queue import PRINT_LAG_SECONDS, QueuePlace
from pm_engine.engine.records.feed import Print
from pm_engine.engine.records.order_states import Ending
from pm_engine.engine.records.orders import Order, OrderType, Side
from pm_engine.engine.records.quotes import Bid
from pm_engine.engine.records.reports import OrderMoved, OrderTraded, Rejection
from pm_engine.engine.records.terms import MIN_MARKETABLE_BUY

NEAR_PRICE_MICROS = 100_000  # a side with no real order this close to ours counts as emptied


@attrs.define
class _WorkingOrder:
    order: Order
    book: Book
    bid: Bid
    left: int  # shares
    arrived_at: float
    place: QueuePlace | None = None  # a coarse book shows no queue
    waiting: bool = False  # it crosses a coarse book, and is matched when that is next fresh
    fills: int = 0  # how many so far, which numbers its trades


class _Match(NamedTuple):
    """What an order would do as a taker."""

    takes: list[tuple[Bid, int]]  # the shares at each level
    complete: bool
    meets_own: bool  # whether it would go on to trade with one of our own orders


class PaperMarket:
    """One market's resting paper orders, and the real liquidity that paper orders have taken from it."""

    def __init__(self, report: Callable[[OrderMoved | OrderTraded, float], None], queue: float) -> None:
        self._queue = queue
        self.liquidity = Liquidity()
        self.resting: dict[str, _WorkingOrder] = {}  # and those that wait for a fresh book
        self._report = report

    @property
    def idle(self) -> bool:
        """Whether it has nothing to remember, and so can be dropped."""
        return not self.resting and self.liquidity.untouched

    def maker_orders(self) -> tuple[Book, MakerOrders]:
        """The first outcome's book, and the resting orders in terms of it. There must be some."""
        bids = []
        asks = []
        for working in self.resting.values():
            if working.bid.outcome == 0:
                bids.append((working.bid.price / MICRO, working.left / MICRO))
            else:
                asks.append((working.bid.counterpart.price / MICRO, working.left / MICRO))
        book = next(iter(self.resting.values())).book
        return book if book.token_id == book.market.token_ids[0] else book.twin, MakerOrders(bids, asks)

    def place(self, order: Order, book: Book, now: float) -> None:
        """Reject the order, or take what it crosses and then rest or cancel the remainder."""
        self.expire(now)
        self.liquidity.follow(book, now)
        working = _WorkingOrder(order, book, bid_in(book, order.side, order.price), order.shares, now)
        self._take_in(working, now)

    def end_waiting(self, now: float) -> None:
        """Cancel the orders that wait for a fresh book."""
        for working in list(self.resting.values()):
            if working.waiting:
                self.end(working.order.id, "cancelled", "the history has no later price", now)

    def end(self, order_id: str, ending: Ending, detail: str, now: float) -> None:
        if self.resting.pop(order_id, None):
            self._report(OrderMoved(order_id, ending, detail), now)

    def expire(self, now: float) -> None:
        for working in list(self.resting.values()):
            order = working.order
            clears_at = working.book.market.clears_at
            if order.expires_at and order.expires_at <= now:
                self.end(order.id, "expired", "its time ran out", now)
            elif clears_at and working.arrived_at < clears_at.timestamp() <= now:
                self.end(order.id, "cancelled", "the venue cleared the book at the start of the game", now)

    def expiry_due(self) -> float:
        """When `expire` next ends an order."""
        times = [math.inf]
        for working in self.resting.values():
            clears_at = working.book.market.clears_at
            if working.order.expires_at:
                times.append(working.order.expires_at)
            if clears_at and working.arrived_at < clears_at.timestamp():
                times.append(clears_at.timestamp())
        return min(times)

    def book_moved(self, book: Book, now: float) -> None:
        """Update each resting order's place in the queue, and fill it from any real order that now crosses it.

        Such an order would have met ours first. A best price that only reaches ours, on our own side, fills nothing.
        """
        self.liquidity.follow(book, now)
        if not self.resting:
            return
        for working in self._by_priority(now):
            if working.book is not book:
                continue
            _keep_place(working, self._queue, now)
            if not is_fresh(book, working.bid, now):
                continue
            if working.waiting:
                self._match_waiting(working, now)
                continue
            for level, available in self.liquidity.against(book, _sure_bid(working)):
                if shares := min(available, working.left):
                    self.liquidity.take(book, level, shares, now)
                    self._fill(working, working.order.price, shares, now, maker=True)

    def printed(self, trade: Print, book: Book, now: float) -> None:
        """Share a real trade among the resting orders at or above its price, each after the real orders ahead of it."""
        hit = bid_in(book, trade.side, micros(trade.price)).counterpart  # the maker's side of the trade
        volume = micros(trade.size)  # less what our orders have had of it
        price = 0  # of the level being filled
        taken_above = 0  # by real orders at better prices than that
        taken_so_far = 0  # by those, and by the real queue at that level
        for working in self._by_priority(now):
            if 0 < trade.at < working.arrived_at and now - working.arrived_at <= PRINT_LAG_SECONDS:
                continue  # a late print of a trade from before the order arrived
            if working.bid.outcome != hit.outcome or working.waiting or not working.book.trusted:
                continue
            swept = _swept_above(working, micros(trade.size), now)
            if _sure_bid(working).price < hit.price:
                continue
            if working.bid.price != price:
                price = working.bid.price
                taken_above = taken_so_far
            reaching = max(volume - max(taken_above, swept), 0)
            if working.place:
                reaching = working.place.shares_past_queue(reaching, now)
            taken_so_far = max(taken_so_far, volume - reaching)
            if shares := min(reaching, working.left):
                volume -= shares
                self._fill(working, working.order.price, shares, now, maker=True)

    def _take_in(self, working: _WorkingOrder, now: float) -> None:
        """A FAK or FOK that must wait gets no answer yet: to its strategy it is still on its way."""
        order = working.order
        match = self._match(working)
        if rejection := _rejection(order, working.book, match):
            self._report(OrderMoved(order.id, "rejected", *rejection), now)
            return
        working.waiting = bool(match.takes) and not is_fresh(working.book, working.bid, now)
        if order.order_type.rests or not working.waiting:
            self._report(OrderMoved(order.id, "accepted"), now)
        if working.waiting:
            self.resting[order.id] = working
        else:
            self._carry_out(working, match, now)

    def _match(self, working: _WorkingOrder) -> _Match:
        levels = self.liquidity.against(working.book, working.bid)
        own = self._own_order_met_by(working.bid)
        if own:  # it may take only the levels that come before our own order
            levels = [(level, shares) for level, shares in levels if level.price >= own.price]
        return _Match(*_walk_book(working.order, levels), meets_own=own is not None)

    def _carry_out(self, working: _WorkingOrder, match: _Match, now: float) -> None:
        """Fill an accepted order as a taker, and then rest or cancel the remainder."""
        order = working.order
        for level, shares in match.takes:
            self.liquidity.take(working.book, level, shares, now)
            self._fill(working, _price_for(order, level), shares, now, maker=False)
        if match.complete:
            self._report(OrderMoved(order.id, "filled"), now)
        elif match.meets_own:
            self._report(OrderMoved(order.id, "cancelled", "the rest would have traded with our own order"), now)
        elif order.order_type.rests:
            _keep_place(working, self._queue, now)
            self.resting[order.id] = working
        else:
            self._report(OrderMoved(order.id, "cancelled", "nothing more was on offer at that price"), now)

    def _match_waiting(self, working: _WorkingOrder, now: float) -> None:
        del self.resting[working.order.id]
        working.waiting = False
        if working.order.order_type.rests:
            self._carry_out(working, self._match(working), now)
        else:
            self._take_in(working, now)

    def _by_priority(self, now: float) -> list[_WorkingOrder]:
        """The resting orders that have not expired: best price first, then oldest first."""
        self.expire(now)
        return sorted(self.resting.values(), key=lambda working: -working.bid.price)

    def _own_order_met_by(self, bid: Bid) -> Bid | None:
        """The best of our resting orders that this bid would trade with."""
        outcome, lowest_price = bid.counterpart
        ours = (working.bid for working in self.resting.values() if not working.waiting)
        return max((own for own in ours if own.outcome == outcome and own.price >= lowest_price), default=None)

    def _fill(self, working: _WorkingOrder, price: int, shares: int, now: float, *, maker: bool) -> None:
        working.left -= shares
        working.fills += 1
        if working.left <= 0:
            self.resting.pop(working.order.id, None)
        trade_id = f"paper-{working.fills}"
        self._report(
            OrderTraded(order_id=working.order.id, trade_id=trade_id, legs=[(price, shares)], maker=maker), now
        )


def _keep_place(working: _WorkingOrder, queue: float, now: float) -> None:
    """Follow the real queue at the order's price. It joins that when it first meets a real book."""
    if working.book.coarse:
        working.place = None
        return
    if working.place is None:
        working.place = QueuePlace.joining(real_shares(working.book, working.bid), queue)
    else:
        working.place.level_changed(real_shares(working.book, working.bid), now, side_emptied=_side_emptied(working))
    working.place.better.changed(*_better_and_others(working), now)


def _swept_above(working: _WorkingOrder, traded: int, now: float) -> int:
    """How much of a print on the order's side was traded at better prices than the order's."""
    if working.place is None:
        return 0
    working.place.better.changed(*_better_and_others(working), now)  # the same read may have brought the sweep
    return working.place.better.taken_by(traded, now)


def _better_and_others(working: _WorkingOrder) -> tuple[int, int]:
    """The real shares on the order's side of the book: at better prices, and at its own or worse."""
    price = working.order.price / MICRO
    if working.order.side is Side.BUY:
        levels = working.book.bids
        better = sum(shares for level, shares in levels.items() if level > price)
    else:
        levels = working.book.asks
        better = sum(shares for level, shares in levels.items() if level < price)
    return micros(better), micros(sum(levels.values()) - better)


def _sure_bid(working: _WorkingOrder) -> Bid:
    """What the market must reach to fill a resting order. With no queue known, it must go a tick past its price."""
    if working.book.coarse is None:
        return working.bid
    return Bid(working.bid.outcome, working.bid.price - micros(working.book.tick))


def _side_emptied(working: _WorkingOrder) -> bool:
    """Whether its side of the book has no real order near it. A cleared book may show a stray 0.01 / 0.99 at once."""
    order = working.order
    bid, ask, _, _ = working.book.quote
    if order.side is Side.BUY:
        return bid is None or micros(bid) < order.price - NEAR_PRICE_MICROS
    return ask is None or micros(ask) > order.price + NEAR_PRICE_MICROS


def _price_for(order: Order, level: Bid) -> int:
    """The price at which the order trades with this level, in terms of the order's own outcome."""
    return MICRO - level.price if order.side is Side.BUY else level.price


def _walk_book(order: Order, levels: list[tuple[Bid, int]]) -> tuple[list[tuple[Bid, int]], bool]:
    """The shares to take at each level, and whether they complete the order."""
    takes = []
    left = order.cash if order.sized_in_cash else order.shares
    for level, available in levels:
        price = _price_for(order, level)
        wanted = left * MICRO // price if order.sized_in_cash else left
        takes.append((level, min(wanted, available)))
        if wanted <= available:
            return takes, True
        left -= worth(available, price) if order.sized_in_cash else available
    return takes, False


def _rejection(order: Order, book: Book, match: _Match) -> tuple[str, Rejection] | None:
    """The text and kind of the venue's rejection of this order, if it would reject it."""
    crosses = bool(match.takes) or match.meets_own
    if order.price % micros(book.tick):
        return f"price {plain(order.price)} breaks minimum tick size rule: {book.tick}", Rejection.OTHER
    if order.order_type.rests and order.shares < micros(book.market.min_size):
        return f"size {plain(order.shares)} lower than the minimum: {book.market.min_size:g}", Rejection.TOO_SMALL
    if crosses and order.post_only:
        return "invalid post-only order: order crosses book", Rejection.LOST_RACE
    if crosses and order.side is Side.BUY and order.cash < MIN_MARKETABLE_BUY:
        return f"invalid amount for a marketable BUY order (${plain(order.cash)}), min size: $1", Rejection.OTHER
    if order.order_type is OrderType.FOK and not match.complete:
        return "order couldn't be fully filled, and FOK orders are fully filled or killed", Rejection.LOST_RACE
    if order.order_type is OrderType.FAK and not match.takes:
        return "no orders found to match with FAK order", Rejection.LOST_RACE
    return None
