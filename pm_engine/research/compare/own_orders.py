"""Takes a live run's own orders out of its recording, so that their twins in a backtest do not meet them.

The market channel does not say whose an order is, so the store is matched to it by price, size and time:

- A resting order is taken off its level from the change that added its size, until the changes that removed it. If no
  such change is found, the store's own time decides. Left in, it would stand ahead of its twin in the queue.
- What an order took is kept in the book until its twin is due. Otherwise a twin that came a moment later would miss.

Prints stay as they are, since a trade that filled our order would have met its twin.
Prices and shares are in millionths.
"""

import heapq
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Self

import attrs

from pm_engine.adapters.history.codec import ReadFrames
from pm_engine.adapters.history.stretches import TapeGroup
from pm_engine.adapters.polymarket.frames import LevelChange
from pm_engine.adapters.store.run_log import OrderLife
from pm_engine.engine.amounts import CENT, MICRO, micros
from pm_engine.engine.events import SocketRead, TimedEvent
from pm_engine.engine.records.coarse import DEFAULT_RULES, CoarseRules
from pm_engine.engine.records.feed import BookSnapshot, Bulletin, Change, Fact
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import Side

SKEW_SECONDS = 0.5  # the most by which the market channel is taken to lead or trail the account's news
HOLD_SLACK_SECONDS = 0.005  # after a twin is due
LEVEL_STEP = 1000  # an average price within `ROUNDING` of a multiple of this is taken for that of one level
ROUNDING = 2

BookSide = Literal["BUY", "SELL"]


@attrs.define
class StretchWithoutOwnOrders(TapeGroup):
    orders: Sequence[OrderLife] = ()
    markets: Mapping[str, Market] = attrs.Factory(dict)
    latency: float = 0  # the backtest's

    @classmethod
    def of(cls, stretch: TapeGroup, orders: Sequence[OrderLife], markets: Mapping[str, Market], latency: float) -> Self:
        there = [life for life in orders if life.order.created_at <= stretch.end and life.ended_at >= stretch.start]
        return cls(**attrs.asdict(stretch, recurse=False), orders=there, markets=markets, latency=latency)

    def entries(
        self, read_frames: ReadFrames, since: float = -math.inf, rules: CoarseRules = DEFAULT_RULES
    ) -> Iterator[TimedEvent]:
        return BookCleaner(self.orders, self.markets, self.latency).clean(super().entries(read_frames, since, rules))


class _Move(NamedTuple):
    """A change that one of our orders made to its level, at some time from `earliest` to `latest`."""

    earliest: float
    latest: float
    shares: int  # negative if they left
    exact: bool  # or else other people's shares may have gone with them, in one trade


@attrs.define
class _Take:
    """Shares that one of our orders took from a side, at prices up to `limit`."""

    earliest: float
    latest: float
    limit: int
    price: int | None  # where it took them all at one
    shares: int  # those not yet found
    held_until: float


@attrs.define
class _Level:
    """Our resting orders at one price. Each is the moves that it has yet to make."""

    coming: deque[deque[_Move]] = attrs.Factory(deque)
    present: list[deque[_Move]] = attrs.Factory(list)
    shares: int = 0  # of ours that the recorded level holds

    def follow(self, before: int, after: int, now: float) -> None:
        while self.coming and self.coming[0][0].earliest <= now:
            self.present.append(self.coming.popleft())
        unexplained = after - before
        for moves in self.present:
            while moves and moves[0].earliest <= now:
                move = moves[0]
                fits = abs(unexplained - move.shares) < CENT or (not move.exact and unexplained < move.shares)
                must_have_left = move.shares < 0 and after < self.shares
                if not (fits or must_have_left or now >= move.latest):
                    break
                if fits:
                    unexplained -= move.shares
                self.shares += moves.popleft().shares
        self.present = [moves for moves in self.present if moves]


class _Side:
    """The bids or the asks of one book: as they were recorded, and as they are to be shown."""

    def __init__(self, token_id: str, side: BookSide) -> None:
        self.token_id = token_id
        self.side = side
        self.levels: defaultdict[int, _Level] = defaultdict(_Level)
        self.takes: deque[_Take] = deque()
        self.recorded: dict[int, int] = {}
        self.held: Counter[int] = Counter()  # taken by us, and still shown
        self._ours: dict[int, int] = {}  # only the levels that hold some

    @property
    def altered(self) -> bool:
        return bool(self._ours or self.held)

    def shown(self, price: int) -> int:
        others = self.recorded.get(price, 0) - self._ours.get(price, 0)
        return (others if others >= CENT or price not in self._ours else 0) + self.held[price]

    def shown_levels(self) -> dict[float, float]:
        return {price / MICRO: size / MICRO for price in {*self.recorded, *self.held} if (size := self.shown(price))}

    def best(self, stated: float | None) -> float | None:
        """The best price to state. One that the venue stated, but has not yet sent a level for, is stated still."""
        if not self.altered:
            return stated
        prices = [*self.shown_levels()]
        if stated and stated < 1 and micros(stated) not in self.recorded:
            prices.append(stated)
        return max(prices, default=0.0) if self.side == "BUY" else min(prices, default=1.0)

    def is_better(self, price: int, than: int) -> bool:
        return price > than if self.side == "BUY" else price < than

    def record(self, price: int, size: int, now: float) -> Iterator[tuple[float, int]]:
        """Follow a recorded change. Yields until when, and how many of, the shares that left are held in the book."""
        before = self.recorded.pop(price, 0)
        if size:
            self.recorded[price] = size
        if level := self.levels.get(price):
            level.follow(before, size, now)
            self._ours[price] = level.shares
            if not level.shares:
                del self._ours[price]
        while self.takes and self.takes[0].latest < now:
            self.takes.popleft()
        gone = before - size
        for take in self.takes:
            if take.earliest > now or gone <= 0:
                break
            reached = price == take.price if take.price else not self.is_better(take.limit, price)
            if reached and now <= take.latest and (shares := min(gone, take.shares)):
                take.shares -= shares
                gone -= shares
                self.held[price] += shares
                yield take.held_until, shares


class BookCleaner:
    """Rewrites the market channel's facts as if these orders had not been in the books."""

    def __init__(self, orders: Iterable[OrderLife], markets: Mapping[str, Market], latency: float) -> None:
        self._books: dict[str, dict[str, _Side]] = {}  # by token and side; only those that we had orders in
        self._releases: list[tuple[float, str, BookSide, int, int]] = []  # when, the level, and the shares
        takes = []
        for life in orders:
            if (market := markets.get(life.order.market_id)) is None:  # its event no longer lists it
                continue
            for resting, price, opposite in self._places_of(life, market):
                if moves := _moves_of(life):
                    resting.levels[price].coming.append(moves)
                mirrored = resting.token_id != life.order.token_id
                takes += [(opposite, take) for take in _takes_of(life, price, mirrored, latency + market.delay)]
        for side, take in sorted(takes, key=lambda pair: pair[1].earliest):
            side.takes.append(take)

    def clean(self, entries: Iterable[TimedEvent]) -> Iterator[TimedEvent]:
        for at, entry in entries:
            while self._releases and self._releases[0][0] <= at:
                yield self._release()
            if isinstance(entry, SocketRead):
                entry = SocketRead(entry.frames, [self._cleaned(fact, at) for fact in entry.facts])
            yield at, entry

    def _places_of(self, life: OrderLife, market: Market) -> Iterator[tuple[_Side, int, _Side]]:
        """In each of the market's books: the side where the order rests, its price, and the side it takes from."""
        order = life.order
        for token_id in market.token_ids:
            if token_id not in self._books:
                self._books[token_id] = {"BUY": _Side(token_id, "BUY"), "SELL": _Side(token_id, "SELL")}
            bids, asks = self._books[token_id].values()
            mirrored = token_id != order.token_id
            price = MICRO - order.price if mirrored else order.price
            yield (bids, price, asks) if (order.side is Side.BUY) != mirrored else (asks, price, bids)

    def _cleaned(self, fact: Fact, now: float) -> Fact:
        if not isinstance(fact, Bulletin):
            return self._change(fact, now) if fact.token_id in self._books else fact
        if isinstance(fact, BookSnapshot) and fact.token_id in self._books:
            bids, asks = self._books[fact.token_id].values()
            for side, levels in (bids, fact.bids), (asks, fact.asks):
                sizes = {micros(price): micros(size) for price, size in levels.items()}
                for price in sorted({*sizes, *side.recorded, *side.levels}, reverse=side is bids):
                    self._record(side, price, sizes.get(price, 0), now)
            return attrs.evolve(fact, bids=bids.shown_levels(), asks=asks.shown_levels())
        return fact

    def _change(self, change: Change, now: float) -> Change:
        sides = self._books[change.token_id]
        bids, asks = sides.values()
        side = sides[change.side]
        self._record(side, micros(change.price), micros(change.size), now)
        # A trade can empty a level with no change sent. It then lies beyond the best price that the venue states.
        for each, stated in (bids, change.best_bid), (asks, change.best_ask or None):
            if stated is not None:
                for price in [price for price in each.recorded if each.is_better(price, micros(stated))]:
                    self._record(each, price, 0, now)
        if not (bids.altered or asks.altered):
            return change
        size = side.shown(micros(change.price)) / MICRO
        best = bids.best(change.best_bid), asks.best(change.best_ask)
        return LevelChange(change.token_id, change.price, size, side.side, *best, change.epoch, change.seq)

    def _record(self, side: _Side, price: int, size: int, now: float) -> None:
        for until, shares in side.record(price, size, now):
            heapq.heappush(self._releases, (until, side.token_id, side.side, price, shares))

    def _release(self) -> TimedEvent:
        at, token_id, name, price, shares = heapq.heappop(self._releases)
        side = self._books[token_id][name]
        side.held -= Counter({price: shares})
        return at, SocketRead(0, [LevelChange(token_id, price / MICRO, side.shown(price) / MICRO, name)])


def _moves_of(life: OrderLife) -> deque[_Move]:
    order = life.order
    left = order.shares - sum(fill.shares for fill in life.fills if not fill.maker)
    never_arrived = order.state is State.REJECTED or life.ended_at <= order.created_at
    if not order.order_type.rests or never_arrived or left < CENT:
        return deque()
    arrived_by = min(life.answered_at, life.ended_at, *(fill.at for fill in life.fills))
    moves = deque([_Move(order.created_at, arrived_by + SKEW_SECONDS, left, exact=True)])
    for fill in life.fills:
        if fill.maker:
            moves.append(_Move(fill.at - SKEW_SECONDS, fill.at + SKEW_SECONDS, -fill.shares, exact=False))
            left -= fill.shares
    if left:
        earliest = min(life.cancel_asked_at, life.ended_at - SKEW_SECONDS)
        moves.append(_Move(earliest, life.ended_at + SKEW_SECONDS, -left, exact=True))
    return moves


def _takes_of(life: OrderLife, limit: int, mirrored: bool, twin_delay: float) -> Iterator[_Take]:
    until = life.order.created_at + twin_delay + HOLD_SLACK_SECONDS
    for fill in life.fills:
        if not fill.maker:
            earliest = max(life.order.created_at, fill.at - SKEW_SECONDS)
            average = MICRO - fill.price if mirrored else fill.price
            price = round(average / LEVEL_STEP) * LEVEL_STEP
            on_level = price if abs(price - average) <= ROUNDING else None
            yield _Take(earliest, min(fill.at + SKEW_SECONDS, until), limit, on_level, fill.shares, until)
