"""Tells each strategy, once, of the fills of the wallets that it follows.

    queued ──► with its shard ──► told         the shard waits for a trusted book, and then calls `on_input`
       └────────────┴───────────► passed over  with the reason, which is stored and logged

A fill leaves the queue once its market is listed and the strategy has a lease on it (`leases.py`). One in a market that
the strategy holds is never passed over.

What must hold:

- That a fill was told is stored in the commit that holds the orders and the state of that call. So a kill
  either keeps all three, or loses all three and the fill is told again.
- A market's fills are told in the order in which they came.
- `since` never passes a fill that has not been told, so that reading from there after a restart misses none. The time
  for which a strategy is held back counts as its downtime.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

import attrs

from pm_engine.engine.events import WalletsRead
from pm_engine.engine.records.feeds import FillsToldUpTo, FillTold, PassedOver, WalletFill
from pm_engine.engine.records.markets import Listing
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.shard_output import UNFOLLOWED, FillHandled
from pm_engine.engine.records.strategies import Skipped
from pm_engine.engine.records.strategy_status import SKIPPED
from pm_engine.engine.shard_messages import TellFill
from pm_engine.engine.trading.following import Following
from pm_engine.engine.trading.holds import HeldStrategies
from pm_engine.engine.trading.leases import LEASE_SECONDS, NOT_LISTED, Leases
from pm_engine.engine.util.throttle import Throttle
from pm_engine.engine.util.timed import NEXT_TICK

LOOKUP_WAIT_SECONDS = 30  # for a market to be listed
HELD_WAIT_SECONDS = 5  # for a newer listing of a held market, or for the warm-up
OVERLAP_SECONDS = 300  # by which the Data API may lag
LONGEST_GAP_SECONDS = 86_400  # fills from further back are not read after downtime
MOVE_SINCE_SECONDS = 10  # the least step, as each is a commit
REPORT_EVERY_SECONDS = 60  # for each market and reason; the funnel counts them all


@attrs.define(eq=False)
class _Delivery:
    strategy: str
    name: str  # of the input
    fill: WalletFill
    old_at: float
    made_at: float
    came_at: float


@attrs.define
class _Told:
    """What one strategy has been told."""

    up_to: float = -math.inf
    times: dict[str, float] = attrs.Factory(dict)  # of the fills from then on, by id


class WalletFills:
    def __init__(
        self,
        following: Following,
        leases: Leases,
        holds: HeldStrategies,
        stored: Iterable[FillTold | FillsToldUpTo],
        now: float,
    ) -> None:
        self.funnels: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by strategy
        self.heard_at: dict[tuple[str, str], float] = {}  # when the last new fill came, by strategy and input
        self._unlisted: dict[str, None] = {}  # the markets whose queued fills wait for a listing
        self._following = following
        self._leases = leases
        self._holds = holds
        self._queues: dict[str, deque[_Delivery]] = {}  # by market
        self._unfinished: dict[tuple[str, str], _Delivery] = {}  # queued or with a shard, by strategy and fill
        self._with_shards: dict[str, dict[_Delivery, TellFill]] = {}  # by market
        self._told_lately: dict[str, list[FillTold]] = {}  # in the last run, by the markets that have no lease yet
        self._reports = Throttle(REPORT_EVERY_SECONDS)
        self._told = {spec.name: _Told() for spec in following.specs}
        self._started_at = now
        for record in stored:
            told = self._told.get(record.strategy, _Told())
            if isinstance(record, FillTold):
                told.times[record.fill_id] = record.at
                follows = record.strategy in following.inputs.wallet_followers
                if follows and record.market_id and now - record.at < LEASE_SECONDS:
                    self._told_lately.setdefault(record.market_id, []).append(record)
            else:
                told.up_to = record.at
        if self.since < now:  # the downtime will be read for some, and is none of a new strategy's
            for strategy in sorted(following.inputs.wallet_followers):
                if self._told[strategy] == _Told():
                    self._told[strategy].up_to = now
                    following.journal.save(FillsToldUpTo(strategy, now))

    @property
    def since(self) -> float:
        """The time from which some strategy may have missed fills. For a first run, that is its start."""
        times = (self._told[strategy].up_to for strategy in self._following.inputs.wallet_followers)
        earliest = min((at if at > -math.inf else self._started_at for at in times), default=self._started_at)
        return max(earliest, self._started_at - LONGEST_GAP_SECONDS)

    @property
    def to_look_up(self) -> list[str]:
        return [*self._unlisted, *self._told_lately]

    def take(self, read: WalletsRead, clock_offset: float, now: float, *, warm: bool) -> None:
        markets: dict[str, None] = {}
        held_back = self._holds.names
        for fill in read.fills:
            for strategy, name, feed in self._following.inputs.wallet_feeds:
                told = self._told[strategy]
                known = fill.at < told.up_to or fill.id in told.times or (strategy, fill.id) in self._unfinished
                if fill.wallet in feed.addresses and not known and strategy not in held_back:
                    self.heard_at[strategy, name] = now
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
        for market_id in market_ids:
            if market_id in self._told_lately:
                self._lease_again(market_id, now)
            queue = self._queues.get(market_id)
            while queue and self._move_on(queue[0], now, warm=warm):
                queue.popleft()
            if not queue:
                self._queues.pop(market_id, None)
                self._unlisted.pop(market_id, None)

    def serve_all(self, now: float, *, warm: bool) -> None:
        self.serve([*self._told_lately, *self._queues], now, warm=warm)

    def tick(self, now: float, *, warm: bool) -> None:
        self.serve_all(now, warm=warm)
        self._leases.tick(now)
        # With no Data API, nothing says how far the fills are complete, and their ids would pile up.
        if self._following.inputs.wallet_feeds and now - self.since > LONGEST_GAP_SECONDS + OVERLAP_SECONDS:
            self._move_since(now - LONGEST_GAP_SECONDS)

    def due(self, ticked_at: float) -> float:
        if self._queues or self._told_lately:
            return NEXT_TICK
        if not self._following.inputs.wallet_feeds:
            return self._leases.due
        return min(self._leases.due, self.since + LONGEST_GAP_SECONDS + OVERLAP_SECONDS)

    def handled(self, answer: FillHandled, now: float) -> None:
        if delivery := self._unfinished.get((answer.strategy, answer.fill_id)):
            with_shard = self._with_shards[delivery.fill.market_id]
            del with_shard[delivery]
            if not with_shard:
                del self._with_shards[delivery.fill.market_id]
            self._finish(delivery, answer.passed_over, now)

    def tell_again(self, event_ids: set[str], now: float) -> None:
        """The worker with these events has died, and with it the fills that it had not told."""
        for message in [each for messages in self._with_shards.values() for each in messages.values()]:
            if message.event_id in event_ids:
                self._following.shard.receive(message, now)
            elif message.event_id not in self._following.followed:  # it may have been that worker's
                self.handled(FillHandled(message.strategy, message.fill.id, UNFOLLOWED), now)

    def forget_unfinished(self) -> None:
        """Those that came before a replay's start are not to be told."""
        self._queues.clear()
        self._unfinished.clear()
        self._with_shards.clear()

    def _lease_again(self, market_id: str, now: float) -> None:
        """A strategy may still be acting on a fill that it was told of just before the restart."""
        for told in self._told_lately.pop(market_id):
            obstacle = self._leases.grant(told.strategy, told.token_id, now, old=True, busy=self._with_shards)
            if obstacle == NOT_LISTED and now < self._started_at + LOOKUP_WAIT_SECONDS:
                self._told_lately.setdefault(market_id, []).append(told)

    def _move_on(self, delivery: _Delivery, now: float, *, warm: bool) -> bool:
        """Send a fill to its shard, or pass it over. False if it must wait."""
        following = self._following
        fill = delivery.fill
        waited = now - delivery.came_at
        listing = following.universe.listing_of(fill.token_id)
        held = listing is not None and self._has_stake(delivery.strategy, listing, fill.token_id)
        may_wait = waited < (HELD_WAIT_SECONDS if held else LOOKUP_WAIT_SECONDS)
        leaving = held and fill.side is Side.SELL  # a sale waits for nothing that only an entry needs
        if not warm and may_wait and not leaving:
            return False
        old = now > delivery.old_at
        obstacle = self._leases.grant(delivery.strategy, fill.token_id, now, old=old, busy=self._with_shards)
        if obstacle == NOT_LISTED and may_wait and not leaving:
            self._unlisted[fill.market_id] = None
            return False
        if obstacle and not held:
            self._finish(delivery, obstacle, now)
            return True
        assert listing
        message = TellFill(delivery.strategy, delivery.name, listing.event.id, fill, delivery.old_at, delivery.made_at)
        self._with_shards.setdefault(fill.market_id, {})[delivery] = message
        following.shard.receive(message, now)
        return True

    def _has_stake(self, strategy: str, listing: Listing, token_id: str) -> bool:
        """Whether the strategy has shares or an order in either outcome of this token's market."""
        market = listing.event.market_of(token_id)
        return market is not None and any(stake.strategy == strategy for stake in self._following.held_in(market))

    def _finish(self, delivery: _Delivery, passed_over: str, now: float) -> None:
        journal = self._following.journal
        strategy = delivery.strategy
        fill = delivery.fill
        del self._unfinished[strategy, fill.id]
        self._told[strategy].times[fill.id] = fill.at
        if not passed_over:
            journal.save(FillTold(strategy, fill.id, fill.at, fill.market_id, fill.token_id))
            return
        journal.save(FillTold(strategy, fill.id, fill.at))
        reason = f"a wallet's trade was passed over: {passed_over}"
        self.funnels[strategy][SKIPPED + reason] += 1
        if self._reports.allows((strategy, fill.market_id, passed_over), now):
            listing = self._following.universe.listing_of(fill.token_id)
            market = listing and listing.event.market_of(fill.token_id)
            label = market.label(fill.token_id) if market else fill.label or f"market {fill.market_id}"
            journal.publish(PassedOver(strategy, fill.wallet, fill.market_id, label, passed_over, now))
            journal.save(Skipped(strategy, fill.market_id, fill.token_id, label, reason, now))

    def _move_since(self, to: float) -> None:
        for strategy in sorted(self._following.inputs.wallet_followers - self._holds.names):
            told = self._told[strategy]
            up_to = min([to, *(each.fill.at for each in self._unfinished.values() if each.strategy == strategy)])
            if up_to >= told.up_to + MOVE_SINCE_SECONDS:
                told.up_to = up_to
                told.times = {fill_id: at for fill_id, at in told.times.items() if at >= up_to}
                self._following.journal.save(FillsToldUpTo(strategy, up_to))
