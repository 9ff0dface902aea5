"""What a strategy reads, and the engine's state behind it.

The views are read-only, and give dollars and shares as floats. An `Outcome` always shows the latest state, while an
`OrderView` or a `Trade` is fixed when it is made.
"""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import attrs

from pm_engine.engine.amounts import MICRO, Number, micros, parse_micros
from pm_engine.engine.market_data.book import Book
from pm_engine.engine.market_data.rewards import MakerOrders, PricedShares, RewardBook, complement_price
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.markets import Event, Listing, Market
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.orders import STOP, Order, OrderType, Role, Side, Signal
from pm_engine.engine.records.refusals import Refusal
from pm_engine.engine.records.stops import OFFER_TAG, StopRule
from pm_engine.engine.strategy.account import AccountState
from pm_engine.engine.util.structs import Struct


@attrs.define
class ShardState:
    """What all of a shard's strategies share."""

    now: float
    account: AccountState = attrs.Factory(AccountState)
    on_paper: bool = True  # so the books do not show our orders


@attrs.define
class EventState:
    """What all of an event's strategies share."""

    shard_state: ShardState
    listing: Listing
    ranks: Mapping[str, int] = attrs.Factory(dict)  # by market
    revision: int = 0  # rises whenever the listing or a book changes; each signal records it


@attrs.define
class OutcomeState:
    """One strategy's position, orders and stop in one outcome. Its `Outcome` reads them from here."""

    strategy: str
    may_buy: bool = True  # False once the strategy is in the event only for what it has there
    released: bool = False  # the strategy has left the market, so this is no longer kept up
    position: Position | None = None
    orders: dict[str, "OrderView"] = attrs.Factory(dict)  # the unfinished ones, by signal id
    operations: dict[str, Operation] = attrs.Factory(dict)  # the unfinished ones that take or bring it, by id
    refusal: Refusal | None = None  # of its latest intent
    refused_quotes: set[tuple[Side, int, int]] = attrs.Factory(set)  # since the last tick: side, price and shares
    selling: bool = False  # a sale has yet to settle, so its shares may come back
    stop: StopRule | None = None
    skipped: str = ""  # the reason of the last `Skip` that was stored
    skipped_at: float = 0


class Level(NamedTuple):
    """One level of a book."""

    price: float  # dollars a share
    size: float  # the shares that are bid or offered at that price


class Depth(NamedTuple):
    """A whole order book. Each side has its best level first."""

    bids: list[Level]  # from the highest price down
    asks: list[Level]  # from the lowest price up


@attrs.frozen(eq=False, repr=False)
class Outcome:
    """One outcome of a market, such as its Yes: the book, and this strategy's position and orders in it.

    It always shows the latest state. Prices are dollars a share, from 0 to 1. A price or size is None while that side
    of the book is empty or the book cannot be trusted, so check it before you use it.
    """

    token_id: str  # the venue's id of its shares
    name: str  # such as "Yes", "No" or "Up"
    _book: Book
    _state: OutcomeState
    _event_state: EventState
    _siblings: Mapping[str, "Outcome"]

    def __repr__(self) -> str:
        return f"<Outcome {self.market.label(self.token_id)}: {self.bid} / {self.ask}>"

    @property
    def market(self) -> Market:
        """The market that this is an outcome of."""
        return self._book.market

    @property
    def event(self) -> Event:
        """The event that its market belongs to."""
        return self._event_state.listing.event

    @property
    def complement(self) -> "Outcome":
        """The market's other outcome: No for Yes, and Yes for No."""
        first, second = self.market.token_ids
        return self._siblings[second if self.token_id == first else first]

    @property
    def tick(self) -> float:
        """The current step between prices, such as 0.01."""
        return self._book.tick

    @property
    def bid(self) -> float | None:
        """The best bid, or None if there is none or the book cannot be trusted."""
        return self._book.quote[0]

    @property
    def ask(self) -> float | None:
        """The best ask, or None if there is none or the book cannot be trusted."""
        return self._book.quote[1]

    @property
    def bid_size(self) -> float | None:
        """The shares at the best bid, or None whenever `bid` is."""
        return self._book.quote[2]

    @property
    def ask_size(self) -> float | None:
        """The shares at the best ask, or None whenever `ask` is."""
        return self._book.quote[3]

    @property
    def midpoint(self) -> float | None:
        """Halfway between `bid` and `ask`, or None if either is."""
        bid, ask, _, _ = self._book.quote
        return None if bid is None or ask is None else round((bid + ask) / 2, 7)

    @property
    def spread(self) -> float | None:
        """`ask` less `bid`, or None if either is."""
        bid, ask, _, _ = self._book.quote
        return None if bid is None or ask is None else round(ask - bid, 6)

    @property
    def book(self) -> Depth | None:
        """A copy of every level of the book, or None if it cannot be trusted."""
        if not self._book.trusted:
            return None
        bids = sorted(self._book.bids.items(), reverse=True)
        asks = sorted(self._book.asks.items())
        return Depth([Level(*level) for level in bids], [Level(*level) for level in asks])

    @property
    def rank(self) -> int | None:
        """Its market's place in a neg-risk event by listed price, where 1 is the favourite.

        If it is None, `why_unranked` says why.
        """
        fresh = self._event_state.shard_state.now <= self._event_state.listing.fresh_until
        return self._event_state.ranks.get(self.market.id) if fresh else None

    @property
    def why_unranked(self) -> str | None:
        """Why `rank` is None, or None if it has a rank."""
        if self.rank is not None:
            return None
        if self._event_state.shard_state.now > self._event_state.listing.fresh_until:
            return "the event's listing is out of date"
        return self._event_state.listing.event.why_unranked() or "the market is a placeholder"

    @property
    def held(self) -> float:
        """The shares that this strategy holds. It is 0 if fewer are left than the 0.01 that the venue will sell."""
        return self._state.position.shares / MICRO if self._state.position else 0.0

    @property
    def sellable(self) -> float:
        """The held shares whose purchase has settled, which takes a few seconds.

        It includes those in open sells, but not those that a merge or a convert is taking.
        """
        state = self._state
        if state.position is None:
            return 0.0
        shares = state.position.sellable
        for operation in state.operations.values():
            shares -= operation.reserved_shares.get(self.token_id, 0)
        return max(shares, 0) / MICRO

    @property
    def cost(self) -> float:
        """The dollars that all the held shares cost, fees included."""
        return self._state.position.cost / MICRO if self._state.position else 0.0

    @property
    def room(self) -> float:
        """The most dollars that one more buy of it could spend, within the risk limits, the budget and the cash.

        It allows for the fee, and for the buys that have just been yielded, but does not look at halts. Where the
        strategy may only sell, it is 0.
        """
        if not self._state.may_buy:
            return 0.0
        account = self._event_state.shard_state.account
        return account.room(self._state.strategy, self.market, micros(self.tick)) / MICRO

    @property
    def orders(self) -> tuple["OrderView", ...]:
        """This strategy's unfinished orders in this outcome, each from the moment that its intent is yielded."""
        return tuple(self._state.orders.values())

    @property
    def operations(self) -> tuple["OperationView", ...]:
        """This strategy's unfinished splits, merges and converts that take or bring it, from when each is yielded."""
        return tuple(view_operation(operation, self.event) for operation in self._state.operations.values())

    @property
    def refusal(self) -> Refusal | None:
        """Why the latest intent for this outcome was refused, if it was."""
        return self._state.refusal

    @property
    def stop(self) -> float | None:
        """The price of its stop, or None if it has none or the stop has fired."""
        return self._state.stop.below if self._state.stop and not self._state.stop.latched else None

    @property
    def leaving(self) -> bool:
        """Whether the engine is selling the position, because a stop has fired or an exit was asked for."""
        return bool(self._state.stop and self._state.stop.latched)

    def fee(self, price: Number, shares: Number) -> float:
        """The fee, in dollars, for taking this many shares at this price."""
        return self.market.fees.charge(parse_micros(price), parse_micros(shares)) / MICRO

    @property
    def reward_midpoint(self) -> float | None:
        """The midpoint that the venue scores orders from, which passes over levels under the reward's minimum size.

        It counts this strategy's own orders, on paper too. It is None if the market has no reward pool, the book cannot
        be trusted, or a side has no such level.
        """
        book = self._reward_book(with_own=True)
        return book.midpoint if book else None

    @property
    def reward_band(self) -> tuple[float, float] | None:
        """The lowest and the highest price at which an order scores for rewards, or None if there is none."""
        book = self._reward_book(with_own=True)
        return book.band(self.tick) if book else None

    @property
    def reward_depth(self) -> float:
        """The shares that others bid inside the reward band, as it would lie without this strategy's orders.

        For the shares that they offer, read the complement's.
        """
        book = self._reward_book(with_own=False)
        band = book.band(self.tick) if book else None
        return round(sum(shares for price, shares in book.bids.items() if price >= band[0]), 6) if book and band else 0

    def earns(self, price: Number, shares: Number) -> bool:
        """Whether a resting order at this price and of this size is inside the reward terms.

        With the midpoint under 0.10 or over 0.90, it is paid only together with such an order on the other side.
        """
        book = self._reward_book(with_own=True)
        if book is None or (midpoint := book.midpoint) is None:
            return False
        return book.order_score(*_priced_shares(price, shares), midpoint) > 0

    def estimate_reward(
        self,
        bids: Iterable[tuple[Number, Number]] = (),
        asks: Iterable[tuple[Number, Number]] = (),
        *,
        complement_bids: Iterable[tuple[Number, Number]] = (),
    ) -> float:
        """The dollars a day that these orders, each a price and its shares, would earn against the present book.

        They take the place of this strategy's orders in the market. `complement_bids` are for the other outcome.
        """
        if (book := self._reward_book(with_own=False)) is None:
            return 0.0
        offers = [_priced_shares(*order) for order in asks]
        for price, shares in (_priced_shares(*order) for order in complement_bids):
            offers.append((complement_price(price), shares))
        return book.daily_reward(MakerOrders([_priced_shares(*order) for order in bids], offers))

    def _reward_book(self, *, with_own: bool) -> RewardBook | None:
        """The book with this strategy's resting orders or without them, the same on paper as live."""
        if not self.market.rewards or not self._book.trusted:
            return None
        shown = RewardBook(self.market.rewards, self._book.bids, self._book.asks)
        if self._event_state.shard_state.on_paper:
            return shown.plus(self._resting_orders()) if with_own else shown
        return shown if with_own else shown.less(self._resting_orders())

    def _resting_orders(self) -> MakerOrders:
        """This strategy's resting orders in both outcomes, in terms of this one."""
        sides: dict[Side, list[PricedShares]] = {Side.BUY: [], Side.SELL: []}
        for order in self.orders:
            if order.resting:
                sides[order.side].append((order.price, order.remaining))
        for order in self.complement.orders:
            if order.resting:
                side = Side.SELL if order.side is Side.BUY else Side.BUY
                sides[side].append((complement_price(order.price), order.remaining))
        return MakerOrders(sides[Side.BUY], sides[Side.SELL])

    def _is_scoring(self) -> bool:
        """Whether this strategy's resting orders in the market score together, under the rule for one side."""
        book = self._reward_book(with_own=True)
        if book is None or (midpoint := book.midpoint) is None:
            return False
        return book.maker_score(self._resting_orders(), midpoint) > 0


def _priced_shares(price: Number, shares: Number) -> PricedShares:
    return parse_micros(price) / MICRO, parse_micros(shares) / MICRO


class OrderView(Struct, frozen=True, kw_only=True):
    """One of the strategy's orders, as it stood at one moment. Read `outcome.orders` again for the latest.

    `price` is in dollars a share, and `shares` and `filled` are shares. `state` is one of these:

    - "PENDING": yielded, and not yet admitted.
    - "NEW": admitted, and on its way to the venue.
    - "PLACED", "PARTIAL": at the venue, with no fill or with some.
    - "AMBIGUOUS_SUBMIT", "AMBIGUOUS_CANCEL": the venue's answer was lost or unclear, and the engine is finding out.
    - "FILLED", "CANCELLED", "EXPIRED": ended.
    - "REFUSED", "REJECTED": turned down by the engine, or by the venue. `reason` says why.
    """

    signal_id: str  # the engine's id, which it has from the moment that it is yielded
    id: str | None  # the venue's id, or None until it is admitted
    outcome: Outcome  # what it buys or sells
    side: Side  # whether it buys or sells
    role: Role  # what it is for, as the intent gave it
    tag: str  # as the intent gave it
    order_type: OrderType  # whether it rests, or trades at once
    price: float  # its limit, in dollars a share
    shares: float  # its whole size
    filled: float  # the shares that have traded so far
    state: str  # one of those listed above
    done: bool  # whether it has ended, or was turned down
    cancelling: bool  # whether a cancel was asked for and is not yet confirmed, so that it may still fill
    reason: str  # why it was refused, rejected or cancelled. It is not the `reason` that the intent gave
    created_at: datetime  # when it was made
    post_only: bool  # whether the venue must reject it rather than let it take liquidity
    lifetime: float | None  # the seconds for which a GTD order may rest, and None for other types
    replace_target: tuple[str, int]
    """Internal. The signal whose order a Replace of this one must cancel, and that order's fill in millionths. It is
    this order's own, unless this is itself a replacement that is still pending.
    """

    def __repr__(self) -> str:
        shown = (name for name in self.__struct_fields__ if name not in ("signal_id", "replace_target"))
        return f"OrderView({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def remaining(self) -> float:
        """The shares that have not filled."""
        return max(round(self.shares - self.filled, 6), 0.0)

    @property
    def resting(self) -> bool:
        """Whether it is known to be in the venue's book."""
        return self.order_type.rests and self.state in ("PLACED", "PARTIAL")

    @property
    def earns(self) -> bool:
        """Whether it is earning rewards: it rests inside the terms, with the other side quoted where that is needed."""
        return self.resting and self.outcome.earns(self.price, self.remaining) and self.outcome._is_scoring()


def is_stop_offer(order: OrderView) -> bool:
    """Whether it is the offer that a fired stop rests. That belongs to the engine, not to the strategy."""
    return order.outcome.leaving and order.role.urgency == STOP and order.tag == OFFER_TAG and order.order_type.rests


def hinders_stop(order: Signal | OrderView) -> bool:
    """Whether an order of the strategy's would hinder a fired stop: a sell ties up shares, and a buy adds to them."""
    return order.role.urgency != STOP or order.order_type.rests


def view_order(order_spec: Signal | Order, outcome: Outcome) -> OrderView:
    """The strategy's view of an order, or of a signal that is pending or was refused."""
    if isinstance(order_spec, Order):
        order = order_spec
        refusal = None
        state = str(order.state)
        replace_target = order.signal_id, order.filled
    else:
        order = None
        refusal = order_spec.refusal
        state = "REFUSED" if refusal else "PENDING"
        replace_target = order_spec.replaces or order_spec.signal_id, order_spec.seen_filled
    return OrderView(
        signal_id=order_spec.signal_id,
        id=order.id if order else None,
        outcome=outcome,
        side=order_spec.side,
        role=order_spec.role,
        tag=order_spec.tag,
        order_type=order_spec.order_type,
        price=order_spec.price / MICRO,
        shares=order_spec.shares / MICRO,
        filled=order.filled / MICRO if order else 0.0,
        state=state,
        done=not order.open if order else bool(refusal),
        cancelling=bool(order and order.open and order.cancel_reason),
        reason=f"{refusal}: {order_spec.detail}" if refusal else order_spec.detail,
        created_at=datetime.fromtimestamp(order_spec.created_at, UTC),
        post_only=order_spec.post_only,
        lifetime=order_spec.expires_at and round(order_spec.expires_at - order_spec.created_at, 3),
        replace_target=replace_target,
    )


@attrs.frozen(kw_only=True)
class OperationView:
    """A split, merge or convert, as it stood at one moment. Amounts are shares and dollars. `state` is one of these:

    - "PENDING": yielded, and not yet admitted.
    - "QUEUED": admitted, and waiting for the wallet's next transaction.
    - "SIGNED": on its way to the chain, and past calling back.
    - "DONE": booked.
    - "REFUSED", "CANCELLED", "FAILED": turned down, withdrawn before it was signed, or not run by the chain.
    """

    id: str  # the engine's id, which `pm-engine explain` takes
    kind: str  # "split", "merge" or "convert"
    markets: tuple[Market, ...]  # one, but for a convert all those whose No it takes
    shares: float  # of each outcome that it takes or, for a split, brings
    state: str  # one of those listed above
    done: bool  # whether it has ended, in whatever way
    reason: str  # why it waits, or was refused, cancelled or failed
    cash: float  # the dollars that it has brought so far; negative for a split
    realized: float  # the profit that it has realized, in dollars


def view_operation(operation: Operation, event: Event) -> OperationView:
    return OperationView(
        id=operation.id,
        kind=operation.kind,
        markets=tuple(market for market in event.markets if market.id in operation.market_ids),
        shares=operation.shares / MICRO,
        state=operation.state.value,
        done=not operation.open,
        reason=f"{operation.refusal}: {operation.detail}" if operation.refusal else operation.detail,
        cash=operation.cash / MICRO,
        realized=operation.realized / MICRO,
    )


@attrs.frozen
class Trade:
    """A trade on the venue, by anyone. `on_trade` is given it."""

    outcome: Outcome  # what was traded
    side: Side  # the taker's side
    price: float  # dollars a share
    shares: float  # how many were traded


@attrs.frozen(kw_only=True)
class WalletTrade:
    """A trade of a wallet that `feeds.wallets` follows. `on_input` is given it."""

    id: str  # identifies the trade, and is the same after a restart
    wallet: str  # the wallet's address, in lower case
    outcome: Outcome  # what it bought or sold
    side: Side  # the wallet's own side, whether it was the maker or the taker
    price: float  # dollars a share
    shares: float  # how many it traded
    cash: float  # the dollars that they came to, before any fee
    at: datetime  # when the trade was made
    age: float  # the seconds from `at` until the strategy was told
    old: bool  # whether `age` is above the feed's `old_after`, as for a trade that was made during downtime
