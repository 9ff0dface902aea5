"""One stop: it watches the market until it fires, and then works out the prices for its seller."""

import math
from collections import deque
from collections.abc import Callable, Mapping

import attrs

from pm_engine.engine.market_data.book import Book
from pm_engine.engine.records.feed import BookSnapshot, Print
from pm_engine.engine.records.orders import STOP, Side
from pm_engine.engine.records.stops import LOOKBACK_SECONDS, StopRule
from pm_engine.engine.stops.evidence import SeenTrade, TradeSource, confirmation
from pm_engine.engine.stops.market_price import TRADE_WINDOW_SECONDS, MarketPrice
from pm_engine.engine.stops.pricing import prices
from pm_engine.engine.stops.seller import MIN_SALE_SHARES, MarketView, StopSeller, best_bid, left_to_sell
from pm_engine.engine.strategy.instance import OutcomeBinding
from pm_engine.engine.strategy.views import is_stop_offer
from pm_engine.engine.util.timed import NEVER, NEXT_TICK

MAX_PRINTS = 500
REST_BOOK_MAX_AGE_SECONDS = 10
OWN_ORDER_LINGERS_SECONDS = 3  # for which the socket's book may still show an order of ours that has ended


@attrs.define
class OwnSell:
    """A sell of ours that the book shows, or may still show."""

    shares: float = 0
    seen_at: float = 0  # when the order was last among the unfinished ones
    cancelled: bool = False
    others: float = 0  # other people's shares at its price, as last seen before we cancelled it


@attrs.define
class ActiveStop:
    binding: OutcomeBinding
    rule: StopRule
    bids_of: Callable[[Book], Mapping[float, float]]  # a book's bids, less what paper orders have taken
    seller: StopSeller | None = None  # once it has fired
    set_aside: "ActiveStop | None" = None  # the strategy's own, which watches on while an exit sells only a part
    _market_price: MarketPrice | None = None  # while it is armed or has fired
    _prints: deque[SeenTrade] = attrs.Factory(lambda: deque(maxlen=MAX_PRINTS))
    _armed_at: float | None = None  # since when the best bid has been at or below the stop, or absent
    _ask_through_at: float | None = None  # since when the best ask has been at or below the stop
    _rest_book: BookSnapshot | None = None  # read over REST, for use while the socket's book is untrusted
    _rest_read_at: float = -math.inf
    _own_sells: dict[float, OwnSell] = attrs.Factory(dict)  # by price

    @property
    def armed(self) -> bool:
        return self._armed_at is not None

    @property
    def has_sold_its_size(self) -> bool:
        """Whether only the shares to keep are left, and no sale of the others is open or could still fail."""
        outcome = self.binding.outcome
        selling = self.binding.state.selling or any(order.role.urgency == STOP for order in outcome.orders)
        return not selling and left_to_sell(self.rule, outcome) < MIN_SALE_SHARES

    def record_trade(self, trade: Print, source: TradeSource, happened_at: float, now: float) -> None:
        """Keep a public trade. A sale of the other outcome at p is a purchase of this one at 1 - p."""
        own = trade.token_id == self.rule.token_id
        price = trade.price if own else round(1 - trade.price, 6)
        buying = (trade.side == Side.BUY) == own
        self._prints.append(SeenTrade(happened_at, now, source, price, trade.size, buying))
        if self.set_aside:
            self.set_aside.record_trade(trade, source, happened_at, now)

    def read_over_rest(self, book: BookSnapshot, now: float) -> None:
        self._rest_book = book
        self._rest_read_at = now
        if self.set_aside:
            self.set_aside.read_over_rest(book, now)

    def why_fire(self, coverage: Mapping[TradeSource, tuple[float, float]], now: float) -> str | None:
        """Arm or disarm the stop by the quote, and return why it fires now, if it does.

        With no quote from the socket or from REST, it stays armed or unarmed as it was.
        """
        below = self.rule.below
        ask_through = False
        if quote := self._quote(now):
            bid, ask = quote
            if not self.rule.is_armed_by(bid):
                self._armed_at = None
            elif self._armed_at is None:
                self._armed_at = now
            ask_through = ask is not None and ask <= below
        if not ask_through:
            self._ask_through_at = None
        elif self._ask_through_at is None:
            self._ask_through_at = now
        if self._armed_at is None:
            self._market_price = None
            while self._prints and now - self._prints[0].at > LOOKBACK_SECONDS:
                self._prints.popleft()
            return None
        # Follow the market's price already, so that a fall which has lasted is believed as soon as the stop fires.
        self.view_market(None, now)
        if self._ask_through_at is not None and now - self._ask_through_at >= self.rule.patience:
            return f"it has been on offer at or below {below:g} for {self.rule.patience:g} s"
        min_size = self.binding.book.market.min_size
        return confirmation(
            self._prints, coverage, below=below, armed_at=self._armed_at, min_shares=min_size, ask_agrees=ask_through
        )

    def view_market(self, other: "ActiveStop | None", now: float) -> MarketView | None:
        """Update the market's price from other people's orders, and return what the seller needs.

        None if there is no book or nothing is held. `other` is the stop of the market's other outcome, if it has one.
        """
        book = self.binding.book
        outcome = self.binding.outcome
        self._note_own_sells(now)
        if outcome.held < MIN_SALE_SHARES:
            return None
        asks: Mapping[float, float]
        if book.trusted:
            bids = self.bids_of(book)
            asks = book.asks
        elif rest := self._fresh_rest_book(now):
            bids = rest.bids
            asks = rest.asks
        else:
            return None
        own_bids = other.offer_as_bid() if other else {}
        bids = _without(bids, own_bids)
        asks = self._others_asks(asks)
        if self._market_price is None:
            self._market_price = MarketPrice(self.rule.below or None)
        market = self._market_price
        cost = outcome.cost / outcome.held
        top = max(bids, default=None)
        market.update(top, asks, self._prints, held=outcome.held, cost=cost, min_size=book.market.min_size, now=now)
        bid = best_bid(bids, self.rule, outcome.sellable)
        stop_prices = prices(self.rule, market, bid=bid, ask=min(asks, default=None), cost=cost, tick=book.tick)
        return MarketView(bid, stop_prices, market.in_doubt, own_bid=max(own_bids, default=0))

    def due(self, ticked_at: float) -> float:
        """When time alone could next fire it, move its prices, or make it forget a trade."""
        if self.rule.keep or self._fresh_rest_book(ticked_at):
            return NEXT_TICK
        if not self._follows_market:
            forgets_trades = self._prints and self.binding.state.position
            return self._prints[0].at + LOOKBACK_SECONDS if forgets_trades else NEVER
        recent_trade = any(ticked_at - seen.heard_at <= TRADE_WINDOW_SECONDS for seen in self._prints)
        ended_sell = any(own.seen_at < ticked_at for own in self._own_sells.values())
        has_book = self.binding.book.trusted
        if recent_trade or (has_book and (ended_sell or (self._market_price and self._market_price.settling))):
            return NEXT_TICK
        if self.seller:
            return self.seller.due(ticked_at)
        return NEVER if self._ask_through_at is None else self._ask_through_at + self.rule.patience

    def skip_tick(self, at: float) -> None:
        if self._follows_market:
            self._note_own_sells(at)
        if self.seller:
            self.seller.skip_tick(at)

    @property
    def _follows_market(self) -> bool:
        return bool(self.seller or (self.armed and self.binding.state.position))

    def forget_market_price(self) -> None:
        """Start the estimate afresh, because the stop has moved or there was no book for a while."""
        self._market_price = None

    def offer_as_bid(self) -> dict[float, float]:
        """Its resting offer, as the other outcome's book shows it."""
        offers = filter(is_stop_offer, self.binding.outcome.orders)
        return {round(1 - offer.price, 6): offer.remaining for offer in offers}

    def _note_own_sells(self, now: float) -> None:
        """Remember our resting sells, to take them out of the asks.

        A stop that took its own offer for the market's price would keep undercutting itself.
        """
        book_time = now if self.binding.book.trusted else self._rest_read_at
        forgotten_before = book_time - OWN_ORDER_LINGERS_SECONDS
        self._own_sells = {price: own for price, own in self._own_sells.items() if own.seen_at >= forgotten_before}
        for order in self.binding.outcome.orders:
            if order.side is Side.SELL and order.order_type.rests:
                own = self._own_sells.setdefault(order.price, OwnSell())
                own.shares = order.shares
                own.seen_at = now
                own.cancelled = order.cancelling

    def _others_asks(self, asks: Mapping[float, float]) -> Mapping[float, float]:
        """The asks, less our own sells.

        A cancelled sell may have left the book already, so the shares that others had at its price stay counted.
        Otherwise the cancel itself would raise the market's price, and the stop would offer and cancel without end.
        """
        ours = {}
        for price, own in self._own_sells.items():
            shown = asks.get(price, 0)
            if not own.cancelled:
                own.others = max(shown - own.shares, 0)
            ours[price] = min(own.shares, max(shown - own.others, 0))
        return _without(asks, ours)

    def _fresh_rest_book(self, now: float) -> BookSnapshot | None:
        return self._rest_book if now - self._rest_read_at <= REST_BOOK_MAX_AGE_SECONDS else None

    def _quote(self, now: float) -> tuple[float | None, float | None] | None:
        """The best bid and ask, from the socket's book or else from REST. None if neither can be used."""
        if self.binding.book.trusted:
            return self.binding.book.quote[:2]
        if rest := self._fresh_rest_book(now):
            return max(rest.bids, default=None), min(rest.asks, default=None)
        return None


def _without(levels: Mapping[float, float], own: Mapping[float, float]) -> Mapping[float, float]:
    """The levels, less our own shares in them."""
    if not own:
        return levels
    left = {price: shares - own.get(price, 0) for price, shares in levels.items()}
    return {price: shares for price, shares in left.items() if shares >= MIN_SALE_SHARES}
