"""What a strategy yields. A malformed intent raises where it is written, so the error names that line."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import ClassVar, SupportsFloat, TypeAlias

import attrs

from pm_engine.engine.amounts import Number, parse_micros
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.orders import ENTRY, STOP, OrderType, Role, Side
from pm_engine.engine.records.stops import SLIPPAGE
from pm_engine.engine.strategy.views import OrderView, Outcome

MAX_TAG_CHARACTERS = 100
MAX_TEXT_CHARACTERS = 500

Figure: TypeAlias = float | str | None

_ORDER_TYPES = dict(OrderType.__members__)
_BUY_ROLES = [role for role in Role if role.urgency == ENTRY]
_SELL_ROLES = [role for role in Role if role.urgency != ENTRY]


# Intents mark each field `kw_only`: before attrs 25.4, marking the class would make `outcome` keyword-only too.
@attrs.frozen
class Placement:
    """The terms that `Buy` and `Sell` share."""

    outcome: Outcome
    price: Number = attrs.field(kw_only=True)
    shares: Number | None = attrs.field(kw_only=True, default=None)
    order_type: OrderType | str | None = attrs.field(kw_only=True, default=None)
    post_only: bool = attrs.field(kw_only=True, default=False)
    expires: datetime | timedelta | float | None = attrs.field(kw_only=True, default=None)
    reason: str = attrs.field(kw_only=True, default="", converter=str)
    tag: str = attrs.field(kw_only=True, default="", converter=str)

    @property
    def kind(self) -> OrderType:
        """The order type, with its default filled in: GTD if `expires` is given, and otherwise GTC."""
        if self.order_type is None:
            return OrderType.GTC if self.expires is None else OrderType.GTD
        if (kind := _ORDER_TYPES.get(str(self.order_type).upper())) is None:
            raise ValueError(f"order_type must be one of {', '.join(OrderType)}, not {self.order_type!r}")
        return kind

    def _validate(self, role: str, roles: list[Role], **numbers: Number | None) -> None:
        if not isinstance(self.outcome, Outcome):
            raise TypeError(f"the first argument must be an outcome of ctx, not {self.outcome!r}")
        if self.price is None:
            raise ValueError("price is None: bid and ask are None while a side is empty or untrusted")
        for name, value in {"price": self.price, "shares": self.shares, **numbers}.items():
            try:
                if value is not None:
                    parse_micros(value)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        if role not in roles:
            raise ValueError(f"role must be one of {', '.join(roles)}, not {role!r}")
        if (self.kind is OrderType.GTD) != (self.expires is not None):
            raise ValueError("a GTD order needs expires=, and no other order takes it")
        if self.post_only and not self.kind.rests:
            raise ValueError("post_only needs a GTC or GTD order")
        if isinstance(self.expires, datetime) and self.expires.tzinfo is None:
            raise ValueError("expires needs a time zone; ctx.now + timedelta(...) has one")
        if not isinstance(self.expires, datetime | timedelta | int | float | None):
            raise TypeError(f"expires must be a time, a timedelta or seconds, not {self.expires!r}")
        if len(self.tag) > MAX_TAG_CHARACTERS:
            raise ValueError(f"a tag may have at most {MAX_TAG_CHARACTERS} characters")


@attrs.frozen
class Buy(Placement):
    """Buy `shares` of an outcome, or as many as `cash` dollars pay for, at `price` or lower.

        yield Buy(outcome, price=0.40, cash=10, order_type="FAK")

    The price is in dollars a share, and is rounded down to the tick.

    - `order_type`: "GTC", the default, rests until it fills or is cancelled. "FAK" takes what it can at once, and "FOK"
      all or nothing. The venue sizes those two in cash, so they bring more or fewer shares if the price moves.
    - `expires`: seconds, a timedelta or a time, from 2 minutes to a year ahead. It makes the order "GTD".
    - `post_only`: have the order rejected if it would take liquidity.
    - `role`: "initial_entry", or "dca" for adding to a position.
    - `tag`: a second order of the same kind on one outcome is refused as a duplicate, unless it has another tag.
    - `reason`: shown in the log and by `pm-engine explain`.

    The intent may be refused, as by a risk limit. `on_order` and `outcome.refusal` then say why.
    """

    cash: Number | None = attrs.field(kw_only=True, default=None)
    role: Role | str = attrs.field(kw_only=True, default=Role.INITIAL_ENTRY)

    def __attrs_post_init__(self) -> None:
        self._validate(self.role, _BUY_ROLES, cash=self.cash)
        if (self.shares is None) == (self.cash is None):
            raise ValueError("give a Buy either shares= or cash=")


@attrs.frozen
class Sell(Placement):
    """Sell `shares` of an outcome, by default all that are sellable, at `price` or higher.

        yield Sell(outcome, price=0.99, reason="the target")

    The price is in dollars a share, and is rounded up to the tick. `role` is "target_exit", "rank_exit" or "stop_exit".
    `order_type`, `expires`, `post_only`, `tag` and `reason` are as for `Buy`.
    """

    role: Role | str = attrs.field(kw_only=True, default=Role.TARGET_EXIT)

    def __attrs_post_init__(self) -> None:
        self._validate(self.role, _SELL_ROLES)


@attrs.frozen
class Cancel:
    """Cancel one of `outcome.orders`. The order stays there, and may still fill, until the venue confirms that."""

    order: OrderView = attrs.field(validator=attrs.validators.instance_of(OrderView))
    reason: str = attrs.field(kw_only=True, default="", converter=str)


@attrs.frozen
class Replace:
    """Cancel a resting order and, once that is confirmed, place it again with another `price` or `shares`.

    The order goes on resting until the rate limit has room for the new one, unless it outbids all that is now wanted.
    By default the price stays, and the size is what the order has left. Whatever fills in between is taken off the new
    size. Only a GTC or GTD order can be replaced, and a GTD order gets its whole lifetime again. If you replace it
    again while it waits, the first `Replace` is counted as `superseded`, and is not stored.
    """

    order: OrderView = attrs.field(validator=attrs.validators.instance_of(OrderView))
    price: Number | None = attrs.field(kw_only=True, default=None)
    shares: Number | None = attrs.field(kw_only=True, default=None)
    reason: str = attrs.field(kw_only=True, default="")

    def __attrs_post_init__(self) -> None:
        if not self.order.order_type.rests:
            raise ValueError("only a GTC or GTD order can be replaced")
        self.successor()  # so that bad terms raise here, at the strategy's line

    def successor(self) -> Buy | Sell:
        """The intent for the order that takes the old one's place."""
        order = self.order
        intent_class = Buy if order.side is Side.BUY else Sell
        return intent_class(
            order.outcome,
            price=order.price if self.price is None else self.price,
            shares=order.remaining if self.shares is None else self.shares,
            role=order.role,
            tag=order.tag,
            post_only=order.post_only,
            expires=order.lifetime,
            reason=self.reason,
        )


@attrs.frozen(init=False)
class Together:
    """Up to 15 buys and sells that are admitted all or none, and sent as one batch.

        yield Together(Buy(yes, price=0.48, shares=10), Buy(no, price=0.48, shares=10))

    A portfolio strategy's legs may be in different events. The venue still fills each alone, so one leg may fill
    while another does not.
    """

    MOST: ClassVar[int] = 15  # Internal. The most orders that the venue takes in one batch
    legs: tuple[Buy | Sell, ...]

    def __init__(self, *legs: Buy | Sell) -> None:
        if not 0 < len(legs) <= self.MOST or not all(isinstance(leg, Buy | Sell) for leg in legs):
            raise ValueError(f"Together takes from 1 to {self.MOST} Buy or Sell intents, each as its own argument")
        object.__setattr__(self, "legs", legs)


@attrs.frozen(init=False)
class Quotes:
    """All the quotes that the strategy wants in one market. The engine makes the fewest changes to get there.

        yield Quotes(market, Buy(yes, price=0.48, shares=20), Buy(no, price=0.48, shares=20))
        yield Quotes(market)  # pulls them

    Yield it as often as you like. Quotes are post-only, and are matched to those that rest by outcome, side and price,
    so one that has not changed keeps its place in the queue. It stays while it has at least `min_left` of the wanted
    shares, and no more than those. Orders from a plain `Buy` or `Sell` are left alone.

    Each quote is placed once: after a fill, yield again. Whatever fills unseen is taken off the quotes that follow.
    """

    market: Market
    orders: tuple[Buy | Sell, ...]
    min_left: float
    reason: str  # given for the cancels

    def __init__(self, market: Market, /, *orders: Buy | Sell, min_left: float = 0.75, reason: str = "") -> None:
        _validate_market(market)
        if not 0 <= min_left <= 1:
            raise ValueError(f"min_left must be from 0 to 1, not {min_left!r}")
        for order in orders:
            if not isinstance(order, Buy | Sell):
                raise TypeError(f"Quotes takes Buy and Sell intents, each as its own argument, not {order!r}")
            if order.outcome.token_id not in market.token_ids:
                raise ValueError(f"{order.outcome!r} is not an outcome of this market")
            if not order.kind.rests or order.tag or Role(order.role).urgency == STOP:
                raise ValueError("a quote must be GTC or GTD, with no tag and not in a stop's role")
        object.__setattr__(self, "market", market)
        object.__setattr__(self, "orders", orders)
        object.__setattr__(self, "min_left", min_left)
        object.__setattr__(self, "reason", str(reason))


@attrs.frozen
class Split:
    """Turn `shares` dollars into that many shares of each of a market's two outcomes, with no fee.

        yield Split(outcome.market, shares=50)

    It is an entry, and must pass all that a buy of that much cash must. It shows in `outcome.operations` until it ends,
    and `on_operation` hears how it did. A second one for the market is refused meanwhile.
    """

    market: Market
    shares: Number = attrs.field(kw_only=True)
    reason: str = attrs.field(kw_only=True, default="", converter=str)

    def __attrs_post_init__(self) -> None:
        _validate_market(self.market)
        _validate_shares(self.shares)


@attrs.frozen
class Merge:
    """Turn `shares` of each of a market's two outcomes into that many dollars, with no fee.

        yield Merge(outcome.market)

    By default it takes every free pair: settled, and held by no sell or other operation. With none it does nothing, so
    it is safe to yield on every call. It is refused while a stop on its shares is armed. It shows in
    `outcome.operations` until it ends, and `on_operation` hears how it did.
    """

    market: Market
    shares: Number | None = attrs.field(kw_only=True, default=None)
    reason: str = attrs.field(kw_only=True, default="", converter=str)

    def __attrs_post_init__(self) -> None:
        _validate_market(self.market)
        if self.shares is not None:
            _validate_shares(self.shares)


@attrs.frozen(init=False)
class Convert:
    """Turn `shares` of the No of k markets of a neg-risk event into $(k - 1) each, and every other Yes.

        yield Convert(*nos, shares=100)

    The event's `convert_fee` comes off both. It cannot be undone. By default it takes as many as all of them have free,
    and does nothing if that is none. Otherwise it is as `Merge`.
    """

    outcomes: tuple[Outcome, ...]
    shares: Number | None
    reason: str

    def __init__(self, *outcomes: Outcome, shares: Number | None = None, reason: str = "") -> None:
        if not outcomes or not all(isinstance(outcome, Outcome) for outcome in outcomes):
            raise TypeError("Convert takes outcomes of ctx, each as its own argument")
        if any(outcome.token_id != outcome.market.no_token for outcome in outcomes):
            raise ValueError("only a market's No can be converted")
        if len(set(outcomes)) < len(outcomes) or len({outcome.event.id for outcome in outcomes}) > 1:
            raise ValueError("the outcomes of a Convert must be of different markets of one event")
        if shares is not None:
            _validate_shares(shares)
        object.__setattr__(self, "outcomes", outcomes)
        object.__setattr__(self, "shares", shares)
        object.__setattr__(self, "reason", str(reason))


def _validate_market(market: object) -> None:
    if not isinstance(market, Market):
        raise TypeError(f"the first argument must be a market, such as outcome.market, not {market!r}")


def _validate_shares(shares: Number) -> None:
    try:
        parse_micros(shares)
    except ValueError as error:
        raise ValueError(f"shares: {error}") from None


_FRACTION = [attrs.validators.ge(0.0), attrs.validators.le(1.0)]


@attrs.frozen
class ExitTerms:
    """The terms that `Stop` and `Exit` share."""

    outcome: Outcome = attrs.field(validator=attrs.validators.instance_of(Outcome))
    order_type: str = attrs.field(kw_only=True, default="FAK", validator=attrs.validators.in_(("FAK", "FOK")))
    slippage: float = attrs.field(kw_only=True, default=SLIPPAGE, converter=float, validator=_FRACTION)
    floor: float | None = attrs.field(kw_only=True, default=None, validator=attrs.validators.optional(_FRACTION))
    max_fee: float | None = attrs.field(kw_only=True, default=None, validator=attrs.validators.optional(_FRACTION))
    min_price: float | None = attrs.field(
        kw_only=True,
        default=None,
        converter=attrs.converters.optional(float),
        validator=attrs.validators.optional([attrs.validators.ge(0.0), attrs.validators.lt(1.0)]),
    )


@attrs.frozen
class Stop(ExitTerms):
    """Have the engine sell the position once the outcome trades at or `below` this price.

        yield Stop(outcome, below=0.70)

    A low bid only arms the stop. It fires when trades confirm the fall, or when the ask too has been that low for
    `patience` seconds. It then cancels the strategy's orders on the outcome, and sells until the position is gone. A
    stop does not bound the loss: if the market jumps past it, it sells at the new price.

    It needs shares or an order in the outcome, so yield it in the same call as the `Buy`, or later. It survives a
    restart. Until it fires, yield it again to move it, or with `below=None` to lift it.

    - `slippage`: how far under the market it sells, in dollars a share, and the size of each later step down.
    - `min_price`: the least to take, whatever the market does.
    - `floor`: the least to take when there is no book. By default, half of `below`.
    - `order_type`: "FAK" or "FOK".
    - `max_fee`: wait while the fee is above this fraction of the proceeds.
    """

    below: float | None = attrs.field(
        kw_only=True, converter=attrs.converters.optional(float), validator=attrs.validators.optional(_FRACTION)
    )
    patience: float = attrs.field(kw_only=True, default=30.0, converter=float, validator=attrs.validators.ge(0.0))


@attrs.frozen
class Exit(ExitTerms):
    """Have the engine sell the position now, as a stop that has fired does. It cannot be called off.

        yield Exit(outcome, reason="the forecast changed")

    `role` is "stop_exit" or "rank_exit". `slippage`, `min_price`, `floor`, `order_type` and `max_fee` are as for
    `Stop`, but `floor` is by default half of what a share is worth.
    """

    role: str = attrs.field(
        kw_only=True, default="stop_exit", validator=attrs.validators.in_(("stop_exit", "rank_exit"))
    )
    reason: str = attrs.field(kw_only=True, default="", converter=str)


@attrs.frozen
class Skip:
    """Say why the strategy passed over an outcome, for `pm-engine status` and `explain`. It places no order.

    Skips are counted by `reason`, so use a few fixed texts, with no figures in them. The time of a repeat is stored
    within 5 s, for 200 outcomes at a time, and for all at a shutdown.
    """

    outcome: Outcome
    reason: str


@attrs.frozen(kw_only=True)
class Wake:
    """Have `on_timer(ctx, tag)` called `after` so many seconds, or `at` a time.

        yield Wake(after=0.25, tag="look again")

    Each `Wake` is one call, which is given its `tag`. It comes at least a millisecond later, even if its time has
    passed. Up to 10,000 may wait. Timers do not survive a restart or a reload.
    """

    after: float | timedelta | None = None
    at: datetime | None = None
    tag: object = ""

    def __attrs_post_init__(self) -> None:
        if (self.after is None) == (self.at is None):
            raise ValueError("give a Wake either after= or at=")
        if self.at is not None and not (isinstance(self.at, datetime) and self.at.tzinfo):
            raise ValueError(f"at must be a time with a time zone, as ctx.now is, not {self.at!r}")
        if not isinstance(self.after, timedelta | Real | Decimal | None) or not math.isfinite(self.time(0)):
            raise ValueError(f"after must be seconds or a timedelta, not {self.after!r}")

    def time(self, now: float) -> float:
        """Internal. When it is due, in seconds since 1970."""
        if self.at:
            return self.at.timestamp()
        return now + (self.after.total_seconds() if isinstance(self.after, timedelta) else float(self.after or 0))


@attrs.frozen(kw_only=True)
class Idle:
    """Say from `on_tick` that more calls would do nothing new until something changes, or `until` a time.

        yield Idle(until=window_opens)

    A change is a new book, trade, listing, input, order, position or account figure, or a call of another hook. A
    backtest leaves out the calls between, which makes a long one fast. Paper and live trading make them all the same.
    """

    until: datetime | None = None

    def __attrs_post_init__(self) -> None:
        if self.until is not None and not (isinstance(self.until, datetime) and self.until.tzinfo):
            raise ValueError(f"until must be a time with a time zone, as ctx.now is, not {self.until!r}")


@attrs.frozen(init=False)
class Note:
    """Keep the strategy's own figures, for `pm-engine explain`, charts and the export. It places no order.

        yield Note(outcome, fair=0.62, edge=0.03)

    Without an outcome, they are about the instance. There may be 50 names, and a figure is a number, a short text, a
    bool or None. It is safe to note on every call: what has changed is stored with each order, and otherwise every 5 s
    at most, for 20 outcomes a second.

    On an outcome, `fair` is the probability that it wins. The report scores that against the market's price.
    """

    outcome: Outcome | None
    figures: Mapping[str, Figure]

    def __init__(self, outcome: Outcome | None = None, /, **figures: Figure | Decimal) -> None:
        if not isinstance(outcome, Outcome | None):
            raise TypeError(f"give a Note its figures by name, after an outcome if any, not {type(outcome).__name__}")
        object.__setattr__(self, "outcome", outcome)
        object.__setattr__(self, "figures", {name: _figure(name, value) for name, value in figures.items()})


def _figure(name: str, value: object) -> Figure:
    """The value as JSON can hold it. NaN and infinity become None."""
    if len(name) > MAX_TAG_CHARACTERS:
        raise ValueError(f"a figure's name may have at most {MAX_TAG_CHARACTERS} characters")
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, Integral) and abs(int(value)) < 2**63:
        return int(value)
    if isinstance(value, SupportsFloat):  # as numpy's numbers and its bool are
        number = float(value)
        return number if math.isfinite(number) else None
    raise TypeError(f"the figure {name} must be a number, a text, a bool or None, not {value!r}")


def storable(text: str) -> str:
    """A strategy's text, cut short and without lone surrogates, which would make a commit fail."""
    return text[:MAX_TEXT_CHARACTERS].encode(errors="replace").decode()


Intent: TypeAlias = (
    Buy
    | Sell
    | Cancel
    | Replace
    | Together
    | Quotes
    | Split
    | Merge
    | Convert
    | Stop
    | Exit
    | Skip
    | Wake
    | Idle
    | Note
)
"""Anything that a hook may yield. Use it to annotate a hook, as `Iterator[Intent]`."""

Intents: TypeAlias = Iterable[Intent] | Intent | None
