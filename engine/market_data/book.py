"""One outcome's order book, and whether it can be trusted.

A book is built from a snapshot and kept up by changes. It is in one of three states:

    State          trouble       trusted   Left by
    broken         a BookFault   False     a fresh snapshot. It has no levels, and ignores changes
    inconsistent   None          False     a change or snapshot after which it is consistent
    trusted        None          True      a change that leaves it inconsistent, or any fault

A book is consistent if it is not crossed, and its best prices are those that the venue stated with the last change. A
moment's inconsistency is normal, and the next change usually mends it.

A book breaks when its socket drops, a sequence number is skipped, a frame cannot be read, or REST contradicts it.
`health.py` decides when to ask for a new snapshot. A book that is not followed is broken too, and ignores snapshots.

What must hold: `quote` is empty unless the book is trusted, so nothing trades on a price that may be stale.
"""

from collections.abc import Container

from pm_engine.engine.records.coarse import CoarseBook
from pm_engine.engine.records.feed import NO_QUOTE, BookFault, BookSnapshot, Change, CoarseSnapshot
from pm_engine.engine.records.markets import Market


class Book:
    """The shares at each price. A float is a safe key, because equal decimals always parse to the same float."""

    __slots__ = (
        "_ask", "_bid", "asks", "bids", "coarse", "epoch", "heard", "market", "mended", "quote", "restored_at", "seq",
        "sequenced", "shown", "tick", "token_id", "trouble", "trusted", "twin", "watched_prices", "watchers",
    )  # fmt: skip

    def __init__(self, token_id: str, market: Market) -> None:
        self.token_id = token_id
        self.market = market
        self.twin = self  # the other outcome's, once both are listed
        self.tick = market.tick
        self.bids: dict[float, float] = {}
        self.asks: dict[float, float] = {}
        self.trouble: BookFault | None = BookFault.UNFOLLOWED
        self.restored_at = 0.0  # when a snapshot last repaired it; no change has been missed since
        self.trusted = False
        self.coarse: CoarseBook | None = None  # set only in a replay, while the book is made from coarse data
        self.quote = NO_QUOTE  # empty unless trusted
        self.shown = NO_QUOTE  # the quote that strategies were last told of
        self.watchers = 0  # how many stops, paper markets and strategies need to hear of levels behind the best
        self.watched_prices: Container[float] = ()  # the levels from which paper orders took shares
        self.heard = False  # whether a change came since the last audit
        self.mended = 0  # how often levels past the stated best had to be dropped
        self.sequenced = True  # whether a skipped sequence number counts as a missed change
        self.epoch = ""  # sequence numbers can be compared only within one epoch
        self.seq = 0
        self._bid = 0.0  # the best prices as the venue states them: 0 and 1 for an empty side
        self._ask = 1.0

    def replace(self, snapshot: BookSnapshot) -> None:
        """Take a snapshot, unless the book is not followed, or is trusted and already newer."""
        overtaken = self.sequenced and snapshot.epoch == self.epoch != "" and 0 < snapshot.seq < self.seq
        if self.trouble is BookFault.UNFOLLOWED or (overtaken and self.trusted):
            return
        self.bids = snapshot.bids
        self.asks = snapshot.asks
        self.epoch = snapshot.epoch
        self.seq = snapshot.seq
        self.tick = snapshot.tick or self.tick
        self.coarse = snapshot.coarse if isinstance(snapshot, CoarseSnapshot) else None
        self.trouble = None
        self._find_top(None, None)

    def change(self, change: Change) -> bool:
        """Apply a change, and return whether anyone needs to hear of it.

        This runs for every change on the feed, so the usual cases return early and make no call.
        """
        if self.trouble:
            return False
        if change.epoch and self.sequenced:
            step = change.seq - self.seq
            if step != 1 or change.epoch != self.epoch:
                if self.epoch and (step > 1 or change.epoch != self.epoch):
                    self.distrust(BookFault.GAP)
                    return True
                if self.epoch and step < 0:  # the snapshot already holds it
                    return False
                self.epoch = change.epoch
            self.seq = change.seq
        self.heard = True
        price = change.price
        size = change.size
        bid = self._bid
        ask = self._ask
        behind = False  # whether it lies behind the best price. If not, it moves or changes the best level
        if change.side == "BUY":
            levels = self.bids
            if price < bid:
                behind = True
            else:
                bid = price
        else:
            levels = self.asks
            if price > ask:
                behind = True
            else:
                ask = price
        if size:
            levels[price] = size
        else:
            levels.pop(price, None)
            if not behind and levels is self.bids:
                bid = max(levels, default=0.0)
            elif not behind:
                ask = min(levels, default=1.0)
        if change.best_bid == bid and change.best_ask == ask and self.trusted:
            # The venue states the same best prices, so there is no need to search the whole book for them.
            if behind:
                return self.watchers > 0 or price in self.watched_prices
            if bid < ask:
                self._bid = bid
                self._ask = ask
                self._update_quote()
                return True
        self._find_top(change.best_bid, change.best_ask)
        return True

    def snapshot(self) -> BookSnapshot:
        if self.coarse:
            return CoarseSnapshot(self.token_id, dict(self.bids), dict(self.asks), self.tick, coarse=self.coarse)
        return BookSnapshot(self.token_id, dict(self.bids), dict(self.asks), self.tick, self.epoch, self.seq)

    def distrust(self, trouble: BookFault) -> None:
        """Empty the book until a fresh snapshot comes."""
        self.trouble = trouble
        self.trusted = False
        self.quote = NO_QUOTE
        self.bids = {}
        self.asks = {}

    def _find_top(self, stated_bid: float | None, stated_ask: float | None) -> None:
        """Find the best prices, and trust the book if they are uncrossed and are those that the venue stated.

        A trade can empty a level with no change sent, so levels better than the stated best are dropped first.
        """
        if stated_ask == 0:  # another way to say that there is no ask
            stated_ask = 1.0
        bid = max(self.bids, default=0.0)
        ask = min(self.asks, default=1.0)
        if stated_bid is not None and bid > stated_bid:
            self.bids = {price: size for price, size in self.bids.items() if price <= stated_bid}
            bid = max(self.bids, default=0.0)
            self.mended += 1
        if stated_ask is not None and ask < stated_ask:
            self.asks = {price: size for price, size in self.asks.items() if price >= stated_ask}
            ask = min(self.asks, default=1.0)
            self.mended += 1
        self._bid = bid
        self._ask = ask
        self.trusted = bid < ask and stated_bid in (None, bid) and stated_ask in (None, ask)
        if self.trusted:
            self._update_quote()
        else:  # usually mended by the next change, a millisecond later
            self.quote = NO_QUOTE

    def _update_quote(self) -> None:
        bid_size = self.bids.get(self._bid)
        ask_size = self.asks.get(self._ask)
        # An empty side has no size, so its price is None too.
        self.quote = (bid_size and self._bid, ask_size and self._ask, bid_size, ask_size)
