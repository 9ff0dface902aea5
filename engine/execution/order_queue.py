"""The queue to the venue, within its rate limits.

Requests leave in three lanes, most urgent first. Each lane has connections of its own, so slow replies in one hold up
no other, and part of each rate limit is kept back for the more urgent.

1. `stop`: a stop's sale, and the cancels that it waits for.
2. `cancel`: all other cancels.
3. `order`: other exits, and then entries. Post-only orders leave in rounds of one for each market.
"""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeAlias

import attrs

from pm_engine.engine.effects import CancelRequest, Lane, SubmitRequest, VenueRequest
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import ENTRY, STOP, TARGET, Order
from pm_engine.engine.records.rates import RateTier
from pm_engine.engine.records.reports import RateLeft, RateLimited

MayLeave: TypeAlias = Callable[[tuple[Order, ...], float], bool]

CANCEL_AGAIN_AFTER_SECONDS = 2
ORDERS_PER_REQUEST = 15
CANCELS_PER_REQUEST = 100
# The tokens of the rate budget that an order of each urgency, or a cancel in each lane, must leave unspent.
ORDERS_KEPT = {STOP: 0, TARGET: 5, ENTRY: 10}
CANCELS_KEPT: dict[Lane, int] = {"stop": 0, "cancel": 10}
# The budgets stay a little under the tier, as requests bunch up on their way.
RATE_USED = 0.95
BURST_USED = 5 / 6
BATCH_SECONDS = 0.1  # of the order rate, gathered into one request while quotes wait


@attrs.define
class RateBudget:
    """A token bucket, kept as the time at which it was last empty."""

    rate: float = 1  # tokens a second
    burst: int = 1
    _empty_at: float = -math.inf
    _held_until: float = -math.inf

    def ready_at(self, keep: int = 0) -> float:
        """When one token can be spent with `keep` left over."""
        return max(self._empty_at + (1 + keep) / self.rate, self._held_until)

    def spend(self, now: float) -> None:
        self._empty_at = max(self._empty_at, now - self.burst / self.rate) + 1 / self.rate

    def hold(self, until: float) -> None:
        self._held_until = max(self._held_until, until)

    def cap(self, tokens: float, now: float) -> None:
        """Have no more than these tokens now. A debt counts for one burst at most, so no figure stops all orders."""
        self._empty_at = max(self._empty_at, now - max(tokens, -self.burst) / self.rate)

    def fit(self, rate: float, burst: int, now: float) -> None:
        """Follow a limit of the venue's from now on, with the tokens that are left."""
        tokens = (now - self._empty_at) * self.rate
        self.rate = rate * RATE_USED
        self.burst = int(burst * BURST_USED)
        self._empty_at = now - tokens / self.rate


class OrderQueue:
    def __init__(self, tier: RateTier, now: float) -> None:
        self.budgets = {"orders": RateBudget(), "cancels": RateBudget()}
        self.due = math.inf  # when `pop` next has something
        self._unsent: dict[str, tuple[Order, ...]] = {}  # each with the legs that it leaves with
        self._unsent_by_urgency: Counter[int] = Counter()
        # Heaps, by urgency, round and arrival.
        self._submits: dict[Lane, list[tuple[int, int, int, tuple[Order, ...]]]] = {"stop": [], "order": []}
        self._rounds: Counter[str] = Counter()  # by market, the round of its next post-only order
        self._round = 0  # of the latest order to leave
        self._arrivals = itertools.count()
        self._cancels: dict[Lane, dict[str, Order]] = {"stop": {}, "cancel": {}}
        self._cancelled_at: dict[str, float] = {}  # by order, when its latest cancel left
        self._in_a_stops_way: set[str] = set()
        self._full: set[Lane] = set()
        self.set_tier(tier, now)

    def set_tier(self, tier: RateTier, now: float) -> None:
        self.tier = tier
        self.batch_size = min(math.ceil(tier.order_rate * BATCH_SECONDS), ORDERS_PER_REQUEST)
        self.budgets["orders"].fit(tier.order_rate, tier.order_burst, now)
        self.budgets["cancels"].fit(tier.cancel_rate, tier.cancel_burst, now)
        self._update_due()

    def slow_down(self, report: RateLimited | RateLeft, now: float) -> None:
        """Believe the venue where it has less room than we count, as when the wallet is also traded from elsewhere."""
        budget = self.budgets[report.what]
        if isinstance(report, RateLimited):
            budget.hold(now + report.seconds)
            budget.cap(0, now)
        else:
            budget.cap(report.tokens, now)
        self._update_due()

    @property
    def waiting(self) -> int:
        return len(self._unsent) + sum(map(len, self._cancels.values()))

    def set_full(self, lane: Lane, full: bool) -> None:
        """A lane is full while each of its connections waits for a reply."""
        if full == (lane in self._full):
            return
        if full:
            self._full.add(lane)
        else:
            self._full.remove(lane)
        self._update_due()

    def room_at(self, urgency: int, going_first: int) -> float:
        """When one more order could leave, after the unsent that are as urgent and `going_first` others."""
        unsent = sum(count for each, count in self._unsent_by_urgency.items() if each <= urgency)
        budget = self.budgets["orders"]
        keep = unsent + going_first + ORDERS_KEPT[urgency]
        if "order" in self._full or keep >= budget.burst:
            return math.inf
        return budget.ready_at(keep)

    def expect(self, legs: tuple[Order, ...]) -> None:
        """Note orders that were just admitted. They are queued only when `stored` reports their commit."""
        for order in legs:
            self._unsent[order.id] = legs
            self._unsent_by_urgency[order.role.urgency] += 1

    def dequeue(self, order: Order) -> tuple[Order, ...]:
        """Take back an order that has never left. Its other legs come back with it."""
        legs = self._unsent.get(order.id, ())
        for leg in legs:
            self._forget_unsent(leg)
        return legs

    def stored(self, order: Order, now: float) -> None:
        """Act on a committed state of an order: queue its submit or its cancel, or forget it if it has closed."""
        if not order.open:
            for cancels in self._cancels.values():
                cancels.pop(order.id, None)
            self._cancelled_at.pop(order.id, None)
            self._in_a_stops_way.discard(order.id)
        elif legs := self._unsent.get(order.id):
            if order.id == legs[-1].id:  # legs are stored in one commit
                self.submit(*legs)
        else:
            self.retry_cancel(order, now)

    def submit(self, *legs: Order) -> None:
        urgency = min(order.role.urgency for order in legs)
        entry = urgency, self._round_of(legs[0]), next(self._arrivals), legs
        heapq.heappush(self._submits["stop" if urgency == STOP else "order"], entry)
        self._update_due()

    def queue_cancel(self, order: Order) -> None:
        """Queue a cancel of the order."""
        urgent = order.id in self._in_a_stops_way or order.role.urgency == STOP
        self._cancels["stop" if urgent else "cancel"][order.id] = order
        self._update_due()

    def hurry(self, orders: Iterable[Order]) -> None:
        """Send any cancel of these open orders in the `stop` lane, because a stop waits for it."""
        for order in orders:
            self._in_a_stops_way.add(order.id)
            if queued := self._cancels["cancel"].pop(order.id, None):
                self.queue_cancel(queued)

    def retry_cancel(self, order: Order, now: float) -> None:
        """Queue the cancel of an order that is to be cancelled, if one is due.

        It first waits for the submit's outcome, and then repeats until the venue says that the order has ended.
        """
        due = now - self._cancelled_at.get(order.id, -math.inf) >= CANCEL_AGAIN_AFTER_SECONDS
        if order.cancel_reason and not order.ending and order.state is not State.NEW and due:
            self.queue_cancel(order)

    def pop(self, now: float, may_leave: MayLeave) -> VenueRequest | None:
        """The most urgent request that may leave now. Orders that `may_leave` turns down are dropped."""
        if self.due == math.inf:
            return None
        request = (
            self._pop_cancels("stop", now)
            or self._pop_submits("stop", now, may_leave)
            or self._pop_cancels("cancel", now)
            or self._pop_submits("order", now, may_leave)
        )
        self._update_due()
        return request

    def _pop_cancels(self, lane: Lane, now: float) -> CancelRequest | None:
        queue = self._cancels[lane]
        orders: list[Order] = []
        while self._cancel_due(lane) <= now and len(orders) < CANCELS_PER_REQUEST:
            order = queue.pop(next(iter(queue)))  # the oldest
            orders.append(order)
            self.budgets["cancels"].spend(now)
            if order.open:
                self._cancelled_at[order.id] = now
        return CancelRequest(tuple(orders), lane) if orders else None

    def _pop_submits(self, lane: Lane, now: float, may_leave: MayLeave) -> SubmitRequest | None:
        queue = self._submits[lane]
        orders: list[Order] = []
        while self._submit_due(lane) <= now:
            _, its_round, _, legs = queue[0]
            if len(orders) + len(legs) > ORDERS_PER_REQUEST:
                break
            heapq.heappop(queue)
            self._round = max(self._round, its_round)
            leaving = may_leave(legs, now)
            for order in legs:
                self._forget_unsent(order)
                if leaving:
                    orders.append(order)
                    self.budgets["orders"].spend(now)
        return SubmitRequest(tuple(orders), lane) if orders else None

    def _round_of(self, order: Order) -> int:
        """A market's next post-only order goes in the round after its last. Any other goes in the round under way."""
        if not self._submits["order"]:
            self._rounds.clear()
        if not order.post_only:
            return self._round
        its_round = max(self._rounds[order.market_id], self._round)
        self._rounds[order.market_id] = its_round + 1
        return its_round

    def _forget_unsent(self, order: Order) -> None:
        if self._unsent.pop(order.id, None):
            self._unsent_by_urgency[order.role.urgency] -= 1

    def _cancel_due(self, lane: Lane) -> float:
        if not self._cancels[lane] or lane in self._full:
            return math.inf
        return self.budgets["cancels"].ready_at(keep=CANCELS_KEPT[lane])

    def _submit_due(self, lane: Lane) -> float:
        if not self._submits[lane] or lane in self._full:
            return math.inf
        urgency, _, _, legs = self._submits[lane][0]
        return self.budgets["orders"].ready_at(keep=len(legs) - 1 + ORDERS_KEPT[urgency])

    def _update_due(self) -> None:
        self.due = min(
            self._cancel_due("stop"), self._submit_due("stop"), self._cancel_due("cancel"), self._submit_due("order")
        )
