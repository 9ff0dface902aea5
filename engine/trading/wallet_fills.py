"""Tells each strategy, once, of the fills of the wallets that it follows, and follows their markets on demand.

    queued ──► with its shard ──► told         the shard waits for a trusted book, and then calls `on_input`
       └────────────┴───────────► passed over  with the reason, which is stored and logged

A fill leaves the queue once its market is listed and the strategy follows it. For that it gets a *lease* on the market,
which lasts LEASE_SECONDS after the latest fill. Outside the universe, the markets that have a lease or hold these
strategies' money may number `on_demand` at most, as a leader could lure a copier into any thin market. A fill in a
market that the strategy holds is never passed over.

What must hold:

- That a fill was told is stored in the commit that holds the orders and the state of that call. So a kill
  either keeps all three, or loses all three and the fill is told again.
- A market's fills are told in the order in which they came.
- `since` never passes a fill that has not been told, so that reading from there after a restart misses none.
"""

import math
from collections import Counter, deque
from collections.abc import Iterable

import attrs

from pm_engine.engine.events import WalletsRead
from pm_engine.engine.records.feeds import FillsToldUpTo, FillTold, PassedOver, WalletFill
from pm_engine.engine.records.markets import Listing
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.shard_output import FillHandled
from pm_engine.engine.records.strategies import Skipped
from pm_engine.engine.shard_messages import TellFill
from pm_engine.engine.trading.following import Following
from pm_engine.engine.util.throttle import Throttle

LEASE_SECONDS = 600
IDLE_LEASE_SECONDS = 60  # after which one with no money in its market gives way to a newer fill
LOOKUP_WAIT_SECONDS = 30  # for a market to be listed
HELD_WAIT_SECONDS = 5  # for a newer listing of a held market, or for the warm-up
LISTING_MARGIN_SECONDS = 120  # for which a listing must still allow entries, or it is looked up again
OVERLAP_SECONDS = 300  # by which the Data API may lag
LONGEST_GAP_SECONDS = 86_400  # fills from further back are not read after downtime
MOVE_SINCE_SECONDS = 10  # the least step, as each is a commit
REPORT_EVERY_SECONDS = 60  # for each market and reason; the funnel counts them all

NO_ROOM = "it is outside the universe, and universe.on_demand allows no more markets"
NOT_LISTED = "its market is not listed as open"
FILTERED_OUT = "the strategy's filters do not take its event"


@attrs.define(eq=False)
class _Delivery:
    strategy: str
    name: str  # of the input
    fill: WalletFill
    old_at: float
    made_at: float
    came_at: float


@attrs.define
class _Lease:
    event_id: str
    used_at: float  # when its latest fill that was not old came
    ends_at: float
    outside: bool


@attrs.define
class _Told:
    """What one strategy has been told."""

    up_to: float = -math.inf
    times: dict[str, float] = attrs.Factory(dict)  # of the fills from then on, by id


class WalletFills:
    def __init__(
        self, following: Following, on_demand: int, stored: Iterable[FillTold | FillsToldUpTo], now: float
    ) -> None:
        self.funnel: Counter[str] = Counter()
        self.to_look_up: dict[str, None] = {}  # markets
        self._following = following
        self._on_demand = on_demand
        self._queues: dict[str, deque[_Delivery]] = {}  # by market
        self._unfinished: dict[tuple[str, str], _Delivery] = {}  # queued or with a shard, by strategy and fill
        self._with_shards: dict[_Delivery, TellFill] = {}
        self._leases: dict[str, _Lease] = {}  # by market
        self._reports = Throttle(REPORT_EVERY_SECONDS)
        self._specs = {spec.name: spec for spec in following.specs}
        self._told = {name: _Told() for name in self._specs}
        self._started_at = now
        for record in stored:
            told = self._told.get(record.strategy, _Told())
            if isinstance(record, FillTold):
                told.times[record.fill_id] = record.at
            else:
                told.up_to = record.at

    @property
    def since(self) -> float:
        """The time from which some strategy may have missed fills. For a first run, that is its start."""
        times = (self._told[strategy].up_to for strategy in self._following.inputs.wallet_followers)
        earliest = min((at if at > -math.inf else self._started_at for at in times), default=self._started_at)
        return max(earliest, self._started_at - LONGEST_GAP_SECONDS)

    def take(self, read: WalletsRead, clock_offset: float, now: float, *, warm: bool) -> None:
        markets: dict[str, None] = {}
        for fill in read.fills:
            for strategy, name, feed in self._following.inputs.wallet_feeds:
                told = self._told[strategy]
                known = fill.at < told.up_to or fill.id in told.times or (strategy, fill.id) in self._unfinished
                if fill.wallet in feed.addresses and not known:
                    made_at = fill.at - clock_offset
                    delivery = _Delivery(strategy, name, fill, made_at + feed.old_after, made_at, now)
                    self._unfinished[strategy, fill.id] = delivery
                    self._queues.setdefault(fill.market_id, deque()).append(delivery)
                    markets[fill.market_id] = None
        self.serve(markets, now, warm=warm)
        if read.complete_to is not None:
            self._move_since(max(read.complete_to - OVERLAP_SECONDS, self.since))

    def serve(self, market_ids: Iterable[str], now: float, *, warm: bool) -> None:
        """Move on the queued fills of these markets. `warm` is whether the warm-up is over."""
        for market_id in [each for each in market_ids if each in self._queues]:
            queue = self._queues[market_id]
            while queue and self._move_on(queue[0], now, warm=warm):
                queue.popleft()
            if not queue:
                del self._queues[market_id]
                self.to_look_up.pop(market_id, None)

    def serve_all(self, now: float, *, warm: bool) -> None:
        self.serve(self._queues, now, warm=warm)

    def tick(self, now: float, *, warm: bool) -> None:
        if not (self._following.inputs.wallet_feeds or self._leases):
            return
        self.serve_all(now, warm=warm)
        for market_id in [market_id for market_id, lease in self._leases.items() if now >= lease.ends_at]:
            self._end_lease(market_id, now)
        if now - LONGEST_GAP_SECONDS - OVERLAP_SECONDS > self.since:  # nothing says how far the fills are complete
            self._move_since(now - LONGEST_GAP_SECONDS)

    def handled(self, answer: FillHandled, now: float) -> None:
        if delivery := self._unfinished.get((answer.strategy, answer.fill_id)):
            self._with_shards.pop(delivery, None)
            self._finish(delivery, answer.passed_over, now)

    def tell_again(self, event_ids: set[str], now: float) -> None:
        """The worker with these events has died, and with it the fills that it had not told."""
        for message in self._with_shards.values():
            if message.event_id in event_ids:
                self._following.shard.receive(message, now)

    def forget_unfinished(self) -> None:
        """Those that came before a replay's start are not to be told."""
        self._queues.clear()
        self._unfinished.clear()
        self._with_shards.clear()

    def left_universe(self, event_id: str, now: float) -> None:
        """Its leases end, unless they were counted as being outside."""
        for market_id in list(self._following.leases.get(event_id, ())):
            if not self._leases[market_id].outside:
                self._end_lease(market_id, now)

    def _move_on(self, delivery: _Delivery, now: float, *, warm: bool) -> bool:
        """Send a fill to its shard, or pass it over. False if it must wait."""
        following = self._following
        fill = delivery.fill
        waited = now - delivery.came_at
        listing = following.universe.listing_of(fill.token_id)
        held = listing is not None and self._holds(delivery.strategy, listing, fill.token_id)
        may_wait = waited < (HELD_WAIT_SECONDS if held else LOOKUP_WAIT_SECONDS)
        leaving = held and fill.side is Side.SELL  # a sale waits for nothing that only an entry needs
        if not warm and may_wait and not leaving:
            return False
        obstacle = self._obstacle(delivery, listing, now)
        if obstacle == NOT_LISTED and may_wait and not leaving:
            self.to_look_up[fill.market_id] = None
            return False
        if obstacle and not held:
            self._finish(delivery, obstacle, now)
            return True
        assert listing
        if not obstacle:
            self._lease(delivery, listing, now)
        message = TellFill(delivery.strategy, delivery.name, listing.event.id, fill, delivery.old_at, delivery.made_at)
        self._with_shards[delivery] = message
        following.shard.receive(message, now)
        return True

    def _obstacle(self, delivery: _Delivery, listing: Listing | None, now: float) -> str:
        """Why the strategy cannot have a lease on the fill's market. If room is all that it lacks, this makes some."""
        if listing is None or not (market := listing.event.market_of(delivery.fill.token_id)):
            return NOT_LISTED
        if market.closed:
            return "its market has closed"
        if not self._specs[delivery.strategy].wants(listing.event):
            return FILTERED_OUT
        if not self._following.in_universe(listing.event, now):
            if not self._make_room(market.id, now):
                return NO_ROOM
            if listing.entries_until < now + LISTING_MARGIN_SECONDS:
                return NOT_LISTED
        return ""

    def _holds(self, strategy: str, listing: Listing, token_id: str) -> bool:
        """Whether the strategy has shares or an order in either outcome of this token's market."""
        ledger = self._following.ledger
        market = listing.event.market_of(token_id)
        for each in market.token_ids if market else ():
            if any(
                stake and stake.strategy == strategy for stake in (ledger.positions.get(each), *ledger.orders_on(each))
            ):
                return True
        return False

    def _make_room(self, market_id: str, now: float) -> bool:
        """Whether this market outside the universe may be followed, after ending an idle lease if need be."""
        staked = self._staked_outside(now)
        leased = {each: lease for each, lease in self._leases.items() if lease.outside}
        others = len((staked | leased.keys()) - {market_id})
        if market_id in leased or others < self._on_demand:
            return True
        busy = staked | {delivery.fill.market_id for delivery in self._with_shards}
        idle = [
            each for each, lease in leased.items() if each not in busy and now - lease.used_at >= IDLE_LEASE_SECONDS
        ]
        if not idle or others > self._on_demand:
            return False
        self._end_lease(min(idle, key=lambda each: leased[each].used_at), now)
        return True

    def _staked_outside(self, now: float) -> set[str]:
        """The open markets outside the universe in which a strategy that follows wallets has money."""
        following = self._following
        markets = set()
        for stake in following.ledger.stakes():
            if stake.strategy in following.inputs.wallet_followers and not getattr(stake, "dust", False):
                event = following.universe.listings[stake.event_id].event
                market = event.market_of(stake.token_id)
                if market and not market.closed and not following.in_universe(event, now):
                    markets.add(market.id)
        return markets

    def _lease(self, delivery: _Delivery, listing: Listing, now: float) -> None:
        following = self._following
        event = listing.event
        market = event.market_of(delivery.fill.token_id)
        assert market
        lease = self._leases.setdefault(market.id, _Lease(event.id, -math.inf, now, outside=False))
        lease.outside = not following.in_universe(event, now)
        lease.ends_at = now + LEASE_SECONDS
        if now <= delivery.old_at:  # so that old fills, read after downtime, keep no newer one out
            lease.used_at = now
        strategies = following.leases.setdefault(event.id, {}).setdefault(market.id, set())
        if delivery.strategy not in strategies:
            strategies.add(delivery.strategy)
            following.update(event.id, now)

    def _end_lease(self, market_id: str, now: float) -> None:
        following = self._following
        event_id = self._leases.pop(market_id).event_id
        del following.leases[event_id][market_id]
        if not following.leases[event_id]:
            del following.leases[event_id]
        following.update(event_id, now)

    def _finish(self, delivery: _Delivery, passed_over: str, now: float) -> None:
        journal = self._following.journal
        strategy = delivery.strategy
        fill = delivery.fill
        del self._unfinished[strategy, fill.id]
        self._told[strategy].times[fill.id] = fill.at
        journal.save(FillTold(strategy, fill.id, fill.at))
        if not passed_over:
            return
        reason = f"a wallet's trade was passed over: {passed_over}"
        self.funnel[f"skipped: {reason}"] += 1
        if self._reports.allows((strategy, fill.market_id, passed_over), now):
            listing = self._following.universe.listing_of(fill.token_id)
            market = listing and listing.event.market_of(fill.token_id)
            label = market.label(fill.token_id) if market else fill.label or f"market {fill.market_id}"
            journal.publish(PassedOver(strategy, fill.wallet, fill.market_id, label, passed_over, now))
            journal.save(Skipped(strategy, fill.market_id, fill.token_id, label, reason, now))

    def _move_since(self, to: float) -> None:
        for strategy in sorted(self._following.inputs.wallet_followers):
            told = self._told[strategy]
            up_to = min([to, *(each.fill.at for each in self._unfinished.values() if each.strategy == strategy)])
            if up_to >= told.up_to + MOVE_SINCE_SECONDS:
                told.up_to = up_to
                told.times = {fill_id: at for fill_id, at in told.times.items() if at >= up_to}
                self._following.journal.save(FillsToldUpTo(strategy, up_to))
