"""Gives quotes and replacements their turns under the rate limit.

A maker may want more changes than the rate limit or a slow disk lets out. Each waits here as a signal, neither signed
nor stored, and a later one for the same slot takes over its place. The order that it replaces goes on resting.

    waits ──(its turn)──► the old order is cancelled ──(confirmed; `HeldSignals`)──► admitted, stored and sent

A *turn* is room for one order in the rate limit, and is kept for it during the cancel. So a quote is down for about two
round trips, however long the queue is. Only an order that has become dangerous is cancelled without waiting for a turn.

Markets take turns one order at a time, in rotation within each `Need`.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

import attrs

from pm_engine.engine.execution.order_queue import OrderQueue
from pm_engine.engine.journal import Journal
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.orders import ENTRY, TARGET, Order, Side, Signal, Slot
from pm_engine.engine.records.quotes import bid_of

SLOW_COMMIT_SECONDS = 0.02  # no turn waits for a quicker commit, as its order can be signed meanwhile
OVERDUE_SECONDS = 5
TURN_KEPT_SECONDS = 2  # after that, a cancel that goes unconfirmed no longer keeps room from the others


class Need(IntEnum):
    """Why a market wants a turn, most pressing first."""

    EXIT = auto()  # a `Replace` has taken down a sell
    UNQUOTED = auto()  # a side of it has no order of ours
    OVERDUE = auto()  # it has had no turn for `OVERDUE_SECONDS`
    GAP = auto()  # one of its quotes is not resting
    MOVE = auto()  # all rest, and some at an earlier price


class Waiting(NamedTuple):
    signal: Signal
    since: float  # when its slot began to wait, which a later signal does not change


class _Rank(NamedTuple):
    """A market's place in the queue, and the slot that it would use its turn for."""

    need: Need
    served_at: float
    turn_number: int
    market_id: str
    slot: Slot


@attrs.define
class _MarketQueue:
    market: Market
    served_at: float  # when it last had a turn, or else began to wait
    turn_number: int = 0  # orders the turns of one instant
    waiting: dict[Slot, Waiting] = attrs.Factory(dict)
    rank: _Rank | None = None  # None when it must be worked out again


class RequoteQueue:
    def __init__(self, journal: Journal, ledger: Ledger, universe: Universe, order_queue: OrderQueue) -> None:
        self._journal = journal
        self._ledger = ledger
        self._universe = universe
        self._order_queue = order_queue
        self._markets: dict[str, _MarketQueue] = {}
        self._by_id: dict[str, Signal] = {}
        self._exits: set[Slot] = set()  # of the signals that wait
        self._turns: dict[Slot, tuple[Signal, float]] = {}  # those whose turn has come, each with when it did
        self._room_kept: set[Slot] = set()  # the recent ones of those
        self._changed: dict[str, None] = {}  # the markets in which an order may have become dangerous
        self._turn_numbers = itertools.count(1)
        self._slow_commit: int | None = None  # the number of the latest commit that was found to be slow

    @property
    def due(self) -> float:
        """When turns can next be given. Room is left to gather for a few, so that they leave as one batch."""
        if not self._by_id or self._slow_commit == self._journal.commits:
            return math.inf
        if self._exits:
            return self._order_queue.room_at(TARGET, len(self._room_kept))
        batch = min(len(self._by_id), self._order_queue.batch_size)
        return self._order_queue.room_at(ENTRY, len(self._room_kept) + batch - 1)

    @property
    def waiting(self) -> list[Waiting]:
        return [each for queue in self._markets.values() for each in queue.waiting.values()]

    def in_market(self, market_id: str) -> list[Signal]:
        queue = self._markets.get(market_id)
        return [each.signal for each in queue.waiting.values()] if queue else []

    def turn_at(self, slot: Slot) -> float | None:
        """When the slot's turn came, if it has one."""
        turn = self._turns.get(slot)
        return turn[1] if turn else None

    def join(self, signal: Signal, now: float) -> Signal | None:
        """Have the signal wait for a turn. Returns the one whose place it takes."""
        queue = self._markets.get(signal.market_id)
        if queue is None:
            queue = _MarketQueue(self._universe.market(signal.event_id, signal.market_id), now)
            self._markets[signal.market_id] = queue
        earlier = queue.waiting.get(signal.slot)
        if earlier:
            del self._by_id[earlier.signal.signal_id]
        queue.waiting[signal.slot] = Waiting(signal, earlier.since if earlier else now)
        self._by_id[signal.signal_id] = signal
        if signal.side is Side.SELL and not signal.is_quote:
            self._exits.add(signal.slot)
        self.note_change(signal.market_id)
        return earlier.signal if earlier else None

    def drop(self, signal_id: str) -> Signal | None:
        if (signal := self._by_id.pop(signal_id, None)) is None:
            return None
        queue = self._markets[signal.market_id]
        del queue.waiting[signal.slot]
        self._exits.discard(signal.slot)
        if not queue.waiting:
            del self._markets[signal.market_id]
        self.note_change(signal.market_id)
        return signal

    def drop_earlier(self, signal: Signal) -> Signal | None:
        """Drop the one that waits for this signal's slot."""
        queue = self._markets.get(signal.market_id)
        earlier = queue.waiting.get(signal.slot) if queue else None
        return self.drop(earlier.signal.signal_id) if earlier else None

    def note_change(self, market_id: str) -> None:
        """What is wanted in the market has changed, or what rests there."""
        if queue := self._markets.get(market_id):
            queue.rank = None
            self._changed[market_id] = None

    def tick(self, now: float) -> None:
        self._room_kept = {slot for slot in self._room_kept if now - self._turns[slot][1] < TURN_KEPT_SECONDS}
        for market_id in self._markets:
            self.note_change(market_id)

    def take_dangerous(self) -> list[Order]:
        """The orders that must not rest while their replacements wait."""
        if not self._changed:
            return []
        queues = [self._markets[market_id] for market_id in sorted(self._changed) if market_id in self._markets]
        self._changed.clear()
        return [order for queue in queues for order in self._dangerous_in(queue)]

    def take_turns(self, now: float) -> list[Signal]:
        """The signals whose turn has come. Each keeps its room in the rate limit until `end_turn`."""
        if self._journal.commit_seconds(now) > SLOW_COMMIT_SECONDS:
            self._slow_commit = self._journal.commits
        if self.due > now:
            return []
        ranks = [queue.rank or self._rank(queue, now) for queue in self._markets.values()]
        heapq.heapify(ranks)
        signals = []
        while ranks and self._order_queue.room_at(TARGET if self._exits else ENTRY, len(self._room_kept)) <= now:
            rank = heapq.heappop(ranks)
            queue = self._markets[rank.market_id]
            signal = queue.waiting[rank.slot].signal
            self.drop(signal.signal_id)
            self._turns[rank.slot] = signal, now
            self._room_kept.add(rank.slot)
            signals.append(signal)
            queue.served_at = now
            queue.turn_number = next(self._turn_numbers)
            if queue.waiting:
                heapq.heappush(ranks, self._rank(queue, now))
        return signals

    def end_turn(self, slot: Slot) -> None:
        if turn := self._turns.pop(slot, None):
            self._room_kept.discard(slot)
            self.note_change(turn[0].market_id)

    def _rank(self, queue: _MarketQueue, now: float) -> _Rank:
        """Within a market, gaps are filled first, oldest first. Then the order that has rested longest is moved."""
        market = queue.market
        resting = self._resting_in(market)
        coming = (signal for signal, _ in self._turns.values() if signal.market_id == market.id)
        quoted = {bid_of(each, market).outcome for each in (*resting.values(), *coming)}

        def priority(waiting: Waiting) -> tuple[Need, float, int, Slot]:
            slot = waiting.signal.slot
            bid = bid_of(waiting.signal, market)
            if slot in resting:
                return Need.MOVE, resting[slot].created_at, -bid.price, slot
            if slot in self._exits:
                return Need.EXIT, waiting.since, -bid.price, slot
            return Need.GAP if bid.outcome in quoted else Need.UNQUOTED, waiting.since, -bid.price, slot

        need, _, _, slot = min(map(priority, queue.waiting.values()))
        if now - queue.served_at >= OVERDUE_SECONDS:
            need = min(need, Need.OVERDUE)
        queue.rank = _Rank(need, queue.served_at, queue.turn_number, market.id, slot)
        return queue.rank

    def _dangerous_in(self, queue: _MarketQueue) -> Iterator[Order]:
        """Those that outbid all that is now wanted on their side, that the market has reached, or twice too large."""
        market = queue.market
        resting = self._resting_in(market)
        coming = {slot: signal for slot, (signal, _) in self._turns.items() if signal.market_id == market.id}
        wanted = {**resting, **coming, **{slot: each.signal for slot, each in queue.waiting.items()}}
        best: dict[tuple[str, int], int] = {}  # by strategy and side of the market
        for each in wanted.values():
            side, price = bid_of(each, market)
            best[each.strategy, side] = max(best.get((each.strategy, side), 0), price)
        for slot, (signal, _) in queue.waiting.items():
            if order := resting.get(slot):
                side, price = bid_of(order, market)
                too_high = price > best[order.strategy, side]
                if too_high or _is_reached(order, signal) or order.remaining > 2 * signal.shares:
                    yield order

    def _resting_in(self, market: Market) -> dict[Slot, Order]:
        """Our orders that are on its book or on their way there, and meant to stay."""
        orders = (order for token_id in market.token_ids for order in self._ledger.orders_on(token_id))
        return {order.slot: order for order in orders if order.order_type.rests and order.stays}


def _is_reached(order: Order, replacement: Signal) -> bool:
    """Whether the other side of the book that the replacement saw is at the order's price, or past it."""
    if order.side is Side.BUY:
        return replacement.seen_ask is not None and replacement.seen_ask <= order.price
    return replacement.seen_bid is not None and replacement.seen_bid >= order.price
