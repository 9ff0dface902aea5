"""Matches wallets' orders, in the books that they share with the synthetic traders.

An accepted order is DELAYED while a market's delay holds it, and is then checked again. It is LIVE once it reaches the
book. It ends as MATCHED if it filled, or filled in part and could not rest; otherwise as CANCELED or INVALID.
`_report` makes each change of status, so the history, the unfinished orders and the user channel always agree.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import attrs

from pm_engine.adapters.sim import matching
from pm_engine.adapters.sim.clob.funds import Funds
from pm_engine.adapters.sim.clob.listing import Asset, Listing
from pm_engine.adapters.sim.clob.records import OUTSIDER, Account, Fill, Order, OrderType
from pm_engine.adapters.sim.clob.settlement import Settlement
from pm_engine.adapters.sim.clob.user_channel import UserFeed
from pm_engine.adapters.sim.market import Token
from pm_engine.adapters.sim.rest import RefusalError
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import CENT, ONE, Frame, Side, digest, made_up_uuid, to_text

DUST_MICROS = CENT  # an order with less than this left counts as filled
EARLY_EXPIRY_SECONDS = 60  # a GTD order ends this long before its expiration


@attrs.define
class MatchPreview:
    """What an order would match if it met the book now."""

    shares: int = 0
    fee: int = 0
    complete: bool = False
    meets_own_order: bool = False

    @property
    def crosses(self) -> bool:
        return bool(self.shares) or self.meets_own_order


class Exchange:
    def __init__(
        self,
        accounts: defaultdict[str, Account],
        funds: Funds,
        settlement: Settlement,
        feed: UserFeed,
        timeline: Timeline,
    ) -> None:
        self.accounts = accounts
        self.listings: dict[str, Listing] = {}
        self.assets: dict[str, Asset] = {}
        self.orders: dict[str, Order] = {}
        self.on_rest: Callable[[Order], None] = lambda _: None
        self._funds = funds
        self._settlement = settlement
        self._feed = feed
        self._timeline = timeline
        self._book_orders: dict[Order, matching.Order] = {}  # what stands for each order in its book, and the reverse
        self._in_book: dict[matching.Order, Order] = {}
        self._unsigned = itertools.count()

    def open(self, listing: Listing) -> None:
        self.listings[listing.condition_id] = listing
        self.assets |= {asset.id: asset for asset in listing.assets}
        listing.market.on_trade = partial(self._traded, listing)
        if listing.clears_at and listing.clears_at > self._timeline.now:
            self._timeline.at(listing.clears_at, partial(self.clear, listing))

    def clear(self, listing: Listing, order_status: str = "CANCELED") -> None:
        """Cancel every resting order, the synthetic traders' too."""
        for book_order in listing.market.book.orders():
            if book_order in self._in_book:
                self.cancel(self._in_book[book_order], order_status)
        self._timeline.publish(listing.market.clear(self._timeline.now))

    def close(self, listing: Listing, order_status: str) -> None:
        self.clear(listing, order_status)
        listing.market.closed = True

    def unsigned_order(self, wallet: str, asset: Asset, side: Side, price: int, size: int, kind: OrderType) -> Order:
        """An order that came some other way than the API, under a key that no client holds."""
        order_id = "0x" + digest("unsigned", next(self._unsigned))
        return Order(order_id, made_up_uuid("by hand", wallet), wallet, asset, side, price, size, kind)

    def place(self, order: Order, taker_delay: float = 0) -> None:
        """Accept an order or refuse it. Its status then tells what came of it."""
        order.asset.listing.note_interest()
        preview = self._check(order)
        order.asset.listing.used_by_wallet = True
        order.created_at = int(self._timeline.clock)
        self.orders[order.id] = order
        self.accounts[order.wallet].orders.append(order)
        self.accounts[order.wallet].unfinished[order.id] = order
        if taker_delay and (order.immediate or preview.crosses):
            self._timeline.after(taker_delay, partial(self._resume, order))
        else:
            self._execute(order, preview)
        self.accounts[order.wallet].tell(order)

    def cross(self, taker: Order, makers: list[Order]) -> None:
        """Match orders of one token and price with each other, apart from the book."""
        listing = taker.asset.listing
        for order in taker, *makers:
            order.created_at = int(self._timeline.clock)
            order.filled = order.size
            order.status = "MATCHED"
        printed = listing.market.print_trade(taker.asset.token, taker.side, taker.price, taker.size, self._timeline.now)
        self._timeline.publish([printed])
        taker_fills = [Fill(taker, maker.price, maker.size, listing.fee(maker.price, maker.size)) for maker in makers]
        maker_fills = [Fill(maker, maker.price, maker.size) for maker in makers]
        self._settlement.begin(taker_fills, maker_fills, listing.market.last_trade_hash)

    def cancel(self, order: Order, status: str = "CANCELED") -> bool:
        """Take an order off its book. False if it is not on it."""
        if order not in self._book_orders:
            return False
        self._timeline.publish(self._pull(order))
        self._report(order, "CANCELLATION", status)
        return True

    def forget_unfilled(self, before: float) -> None:
        """Forget the arrivals before a time, and the orders that had ended by then with no fill."""

        def is_kept(order: Order) -> bool:
            return bool(order.filled) or order.status in ("LIVE", "DELAYED") or order.history[-1][0] >= before

        self.orders = {order.id: order for order in self.orders.values() if is_kept(order)}
        for account in self.accounts.values():
            account.orders = list(filter(is_kept, account.orders))
            account.arrivals = [arrival for arrival in account.arrivals if arrival.at >= before]

    def book_order(self, order: Order) -> matching.Order | None:
        """What stands for an order in its book, while it rests."""
        return self._book_orders.get(order)

    def resting(self, listing: Listing) -> list[tuple[matching.Order, Order | None]]:
        """Everything in a book, each with its order, or with None if it is a synthetic trader's."""
        return [(each, self._in_book.get(each)) for each in listing.market.book.orders()]

    def _check(self, order: Order) -> MatchPreview:
        if order.asset.listing.closed:
            raise RefusalError("No orderbook exists for the requested token id", 404)
        preview = self._preview(order)
        if order.post_only and preview.crosses:
            raise RefusalError("invalid post-only order: order crosses book")
        takes = order.immediate or preview.crosses
        if takes and order.side == "BUY" and order.reserve < ONE and order.wallet != OUTSIDER:
            raise RefusalError(f"invalid amount for a marketable BUY order (${to_text(order.reserve)}), min size: $1")
        self._funds.check(order, max(preview.fee, order.asset.listing.fee(order.price, order.size)) if takes else 0)
        return preview

    def _preview(self, order: Order) -> MatchPreview:
        listing = order.asset.listing
        token = order.asset.token
        preview = MatchPreview()
        cash = order.budget
        for book_order in listing.market.book.within_reach(token.side(order.side), token.price(order.limit)):
            if (maker := self._in_book.get(book_order)) and maker.wallet == order.wallet != OUTSIDER:
                preview.meets_own_order = True
                break
            price = token.price(book_order.price)
            wanted = order.size - preview.shares if cash is None else cash * ONE // price
            shares = min(wanted, book_order.size)
            preview.shares += shares
            preview.fee += listing.fee(price, shares)
            if shares == wanted:
                preview.complete = True
                break
            if cash is not None:
                cash -= shares * price // ONE
        return preview

    def _resume(self, order: Order) -> None:
        try:
            preview = self._check(order)
        except RefusalError as refusal:
            order.refusal = refusal
            self._report(order, "CANCELLATION", "INVALID")
        else:
            self._execute(order, preview)

    def _execute(self, order: Order, preview: MatchPreview) -> None:
        self._report(order, "PLACEMENT", "LIVE")
        rests = not (
            order.immediate or preview.meets_own_order or (preview.shares and order.size - preview.shares < DUST_MICROS)
        )
        if not rests and (not preview.shares or (order.order_type == "FOK" and not preview.complete)):
            self._report(order, "CANCELLATION", "CANCELED")
            return
        market = order.asset.listing.market
        token = order.asset.token
        book_order = matching.Order(
            token.side(order.side), token.price(order.limit), order.size if rests else preview.shares
        )
        self._book_orders[order], self._in_book[book_order] = book_order, order
        self._timeline.publish(market.place(token, book_order, self._timeline.now, rest=rests))
        if not rests:
            self._forget(order)
            self._report(order, "UPDATE" if preview.complete else "CANCELLATION", "MATCHED")
            return
        self.on_rest(order)
        if order.filled:
            self._report(order, "UPDATE", "LIVE")
        if order.expiration:
            life = order.expiration - EARLY_EXPIRY_SECONDS - self._timeline.clock
            self._timeline.after(life, partial(self.cancel, order))

    def _traded(
        self, listing: Listing, token: Token, book_order: matching.Order, fills: list[matching.Fill]
    ) -> list[Frame]:
        """Record a match, whoever the taker was. Returns the frames for cancelling the dust that it left."""
        taker = self._order_behind(book_order, self.assets[token.id])
        taker_fills = []
        maker_fills = []
        for fill in fills:
            maker = self._order_behind(fill.maker, listing.assets[0])
            price = token.price(fill.maker.price)
            taker_fills.append(Fill(taker, price, fill.size, listing.fee(price, fill.size)))
            maker_fills.append(Fill(maker, maker.price, fill.size))
            taker.filled += fill.size
            maker.filled += fill.size
        self._settlement.begin(taker_fills, maker_fills, listing.market.last_trade_hash)

        frames: list[Frame] = []
        for maker in (fill.order for fill in maker_fills if fill.order in self._book_orders):
            done = maker.size - maker.filled < DUST_MICROS
            if done:
                frames += self._pull(maker)
            self._report(maker, "UPDATE", "MATCHED" if done else "LIVE")
        return frames

    def _order_behind(self, book_order: matching.Order, asset: Asset) -> Order:
        """The order that a book order stands for. A synthetic trader has none, so one on `asset` is made up."""
        side = asset.token.side(book_order.side)
        price = asset.token.price(book_order.price)
        return self._in_book.get(book_order) or self.unsigned_order(
            OUTSIDER, asset, side, price, book_order.size, "GTC"
        )

    def _pull(self, order: Order) -> list[Frame]:
        book_order = self._forget(order)
        return order.asset.listing.market.cancel(book_order, self._timeline.now) if book_order.size else []

    def _forget(self, order: Order) -> matching.Order:
        book_order = self._book_orders.pop(order)
        del self._in_book[book_order]
        return book_order

    def _report(self, order: Order, kind: str, status: str) -> None:
        order.status = status
        order.history.append((self._timeline.now, status, order.filled))
        if kind == "CANCELLATION" or status != "LIVE":
            del self.accounts[order.wallet].unfinished[order.id]
        self._feed.order_changed(order, kind)
