"""Takes a paper order through the venue's steps, each at its time.

1. The order arrives, `latency` after it was made. One that would take liquidity also waits out the market's delay.
2. It is matched against the real book of that moment (`market.py`). If the book is untrusted it waits a few seconds,
   and is then rejected. The shares that it takes cannot be taken again (`liquidity.py`).
3. The remainder of a GTC or GTD order rests in the real queue at its price (`queue.py`). It fills from real
   trades that get past that queue, and from real orders that cross it, until it expires or a cancel arrives.
4. Each fill is reported as matched, and `settlement` later as confirmed.

A book that a replay made from coarse data (`market_data/coarse.py`) shows only where the market last was. So there:

- An order takes only from a side that is fresh. Otherwise it waits, and is matched against the next fresh one.
- A resting order has no queue. It fills only when a trade, or a fresh side, goes a tick past its price.
- Shares that were taken come back after an hour, and no rewards are earned.

The reports are of the same types as the live venue's. Nothing here reads a clock: steps wait in a heap of timers, which
`advance` runs in order of time.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from pm_engine.engine.amounts import MICRO
from pm_engine.engine.market_data.book import Book
from pm_engine.engine.market_data.books import Books
from pm_engine.engine.paper.liquidity import bid_in
from pm_engine.engine.paper.market import PaperMarket
from pm_engine.engine.paper.rewards import next_sample_after, reward_for_a_minute
from pm_engine.engine.records.feed import Print
from pm_engine.engine.records.ledger import Fill
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.orders import Order, Side
from pm_engine.engine.records.paper import PaperRules
from pm_engine.engine.records.reports import OrderMoved, OrderTraded, Rejection, TradeStatus
from pm_engine.engine.records.shard_output import PaperReport
from pm_engine.engine.util.structs import replace

BOOK_WAIT_SECONDS = 5  # for which an order waits for a trusted book
BOOK_POLL_SECONDS = 0.05  # between two looks at the book meanwhile


class Matcher:
    def __init__(self, rules: PaperRules, books: Books, report: Callable[[PaperReport], None]) -> None:
        self.due = math.inf  # when `advance` next has something to do
        self._markets: dict[str, PaperMarket] = {}  # by market id; only those with something to remember
        self._watched_whole: set[str] = set()  # the markets whose books report a change at any level
        self._draining = False
        self._rules = rules
        self._books = books
        self._on_report = report
        self._timers: list[tuple[float, int, Callable[[float], None]]] = []
        self._timer_numbers = itertools.count()  # timers that are due together run in the order that they were set
        self._sample_at = math.inf  # when rewards are next sampled, from the first tick on

    def receive(self, order: Order, cancel: bool, now: float) -> None:
        """Take an order, or with `cancel` a request to cancel it."""
        if cancel:
            self._schedule(now + self._rules.latency, partial(self._cancel, order))
        else:
            self._schedule(max(order.created_at + self._rules.latency, now), partial(self._arrive, order))

    def remember(self, fills: Iterable[Fill]) -> None:
        """Mark what an earlier run's fills took as taken, for as long as the book still shows it."""
        for fill in fills:
            if book := self._books.by_token.get(fill.token_id):
                level = bid_in(book, fill.side, fill.price).counterpart
                self._paper_market(book.market).liquidity.mark_taken(level, fill.shares)
                self._watch(book.market)

    def bids_left(self, book: Book) -> Mapping[float, float]:
        """The book's bids, less what paper orders have taken of them."""
        if (paper_market := self._markets.get(book.market.id)) is None:
            return book.bids
        levels = paper_market.liquidity.against(book, bid_in(book, Side.SELL, 0))
        return {level.price / MICRO: shares / MICRO for level, shares in levels}

    def advance(self, now: float) -> None:
        """Run the timers that are due. Call it before the books move, so that an order meets the book of its time."""
        while self._timers and self._timers[0][0] <= now:
            at, _, action = heapq.heappop(self._timers)
            action(at)
        self.due = self._timers[0][0] if self._timers else math.inf

    def expire(self, now: float) -> None:
        for paper_market in self._markets.values():
            if paper_market.resting:
                paper_market.expire(now)

    def drain(self, now: float) -> None:
        """The run is ending, so no order can wait for a fresh book any more."""
        self._draining = True
        for paper_market in self._markets.values():
            paper_market.end_waiting(now)

    def expiry_due(self, ticked_at: float) -> float:
        return min((each.expiry_due() for each in self._markets.values() if each.resting), default=math.inf)

    def rewards_due(self, ticked_at: float) -> float:
        """The next sample, if an order rests in a market that pays rewards."""
        books = (working.book for each in self._markets.values() for working in each.resting.values())
        return self._sample_at if any(book.market.rewards for book in books) else math.inf

    def skip_sample(self, at: float) -> None:
        """No order earned anything up to that time, so a later one is not scored for it."""
        if at >= self._sample_at:
            self._sample_at = next_sample_after(at)

    def sample_rewards(self, now: float) -> int:
        """What the resting orders earn in a minute, once in each. At any other tick, 0."""
        due = now >= self._sample_at
        self._sample_at = next_sample_after(now)
        if not due:
            return 0
        return sum(reward_for_a_minute(*each.maker_orders()) for each in self._markets.values() if each.resting)

    def book_moved(self, book: Book, now: float) -> None:
        if book.trusted and (paper_market := self._markets.get(book.market.id)):
            if book.market.id not in self._watched_whole and paper_market.liquidity.still_shown_by(book):
                return
            paper_market.book_moved(book, now)
            if paper_market.idle:
                self.drop(book.market, now)
            elif not paper_market.resting:
                self._watch(book.market)

    def printed(self, trade: Print, book: Book, now: float) -> None:
        if paper_market := self._markets.get(book.market.id):
            paper_market.printed(trade, book, now)

    def drop(self, market: Market, now: float) -> None:
        """Forget a market, and cancel what rests in it."""
        if paper_market := self._markets.pop(market.id, None):
            for order_id in list(paper_market.resting):
                paper_market.end(order_id, "cancelled", "the market closed", now)
            self._watch(market)

    def _watch(self, market: Market) -> None:
        """Have the market's books report the changes that matter here.

        A resting order needs all of them. Shares that were taken need only those at their own prices.
        """
        paper_market = self._markets.get(market.id)
        whole = paper_market is not None and (bool(paper_market.resting) or paper_market.liquidity.refilling)
        for book in self._books.pair(market):
            book.watchers += whole - (market.id in self._watched_whole)
            book.watched_prices = paper_market.liquidity.taken_prices(book) if paper_market else ()
        if whole:
            self._watched_whole.add(market.id)
        else:
            self._watched_whole.discard(market.id)

    def _arrive(self, order: Order, now: float) -> None:
        book = self._books.by_token[order.token_id]
        delayed = book.market.delay and not order.post_only and self._may_take(order, book)
        delay = book.market.delay if delayed else 0
        self._schedule(now + delay, partial(self._match, order, now + delay + BOOK_WAIT_SECONDS))

    def _may_take(self, order: Order, book: Book) -> bool:
        bid = bid_in(book, order.side, order.price)
        return not book.trusted or bool(self._paper_market(book.market).liquidity.against(book, bid))

    def _match(self, order: Order, give_up_at: float, now: float) -> None:
        book = self._books.by_token[order.token_id]
        if book.market.closed or not book.market.accepting_orders:
            self._report(OrderMoved(order.id, "rejected", "the market is not accepting orders"), now)
        elif book.trusted:
            self._paper_market(book.market).place(order, book, now)
            if self._markets[book.market.id].idle:
                self.drop(book.market, now)
            else:
                self._watch(book.market)
            if self._draining:
                self.drain(now)
        elif now < give_up_at:
            self._schedule(now + BOOK_POLL_SECONDS, partial(self._match, order, give_up_at))
        else:
            self._report(
                OrderMoved(order.id, "rejected", "paper cannot match without a trusted book", Rejection.UNAVAILABLE),
                now,
            )

    def _cancel(self, order: Order, now: float) -> None:
        if paper_market := self._markets.get(order.market_id):
            paper_market.end(order.id, "cancelled", order.cancel_reason, now)

    def _report(self, report: PaperReport, now: float) -> None:
        self._on_report(report)
        if isinstance(report, OrderTraded) and report.settlement is TradeStatus.MATCHED:
            confirmed = replace(report, settlement=TradeStatus.CONFIRMED)
            self._schedule(now + self._rules.settlement, partial(self._report, confirmed))

    def _paper_market(self, market: Market) -> PaperMarket:
        if market.id not in self._markets:
            self._markets[market.id] = PaperMarket(self._report, self._rules.queue)
        return self._markets[market.id]

    def _schedule(self, when: float, action: Callable[[float], None]) -> None:
        heapq.heappush(self._timers, (when, next(self._timer_numbers), action))
        self.due = self._timers[0][0]
