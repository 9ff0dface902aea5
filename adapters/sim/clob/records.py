"""What the exchange remembers. Prices, shares and cash are millionths."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

import attrs

from pm_engine.adapters.sim.clob.listing import Asset
from pm_engine.adapters.sim.rest import RefusalError
from pm_engine.adapters.sim.wire import ONE, Side, digest

OrderType = Literal["GTC", "GTD", "FAK", "FOK"]
TradeStatus = Literal["MATCHED", "CONFIRMED", "FAILED"]

OUTSIDER = "0x" + digest("outsider")[:40]  # the wallet of everyone else: it never runs out, and may trade with itself


@attrs.define(eq=False)
class Order:
    id: str
    owner: str  # the API key that placed it
    wallet: str
    asset: Asset
    side: Side
    price: int
    size: int
    order_type: OrderType
    budget: int | None = None  # the cash that an immediate buy spends, however many shares that brings
    expiration: int = 0
    post_only: bool = False
    created_at: int = 0  # by the venue's clock
    status: str = "DELAYED"
    filled: int = 0
    refusal: RefusalError | None = None  # why it failed its check after a delay
    trades: list["Trade"] = attrs.field(factory=list, repr=False)
    history: list[tuple[float, str, int]] = attrs.field(factory=list, repr=False)  # time, status, filled

    @property
    def token_id(self) -> str:
        return self.asset.id

    @property
    def immediate(self) -> bool:
        return self.order_type in ("FAK", "FOK")

    @property
    def limit(self) -> int:
        """The worst price it takes. The venue reads an immediate buy's from its two amounts."""
        return self.price if self.budget is None else self.budget * ONE // self.size

    @property
    def reserve(self) -> int:
        """The cash of a buy, or the shares of a sell, that it may still part with."""
        left = self.size - self.filled
        if self.side == "SELL":
            return left
        return -(-left * self.price // ONE) if self.budget is None else self.budget

    def as_of(self, time: float) -> "Order":
        """The order as a lagging listing has it. Before it reached the book, it reads as delayed."""
        status, filled = next((each[1:] for each in reversed(self.history) if each[0] <= time), ("DELAYED", 0))
        return attrs.evolve(self, status=status, filled=filled)


@attrs.frozen
class Fill:
    """One side of one match, in the terms of that side's own token."""

    order: Order
    price: int
    shares: int
    fee: int = 0

    @property
    def cash(self) -> int:
        return self.shares * self.price // ONE

    @property
    def cash_change(self) -> int:
        return (-self.cash if self.order.side == "BUY" else self.cash) - self.fee

    @property
    def share_change(self) -> int:
        return self.shares if self.order.side == "BUY" else -self.shares


@attrs.frozen
class ChainFill:
    """All that one order got in one trade, which is what the chain records."""

    order: Order
    fills: list[Fill]

    @property
    def shares(self) -> int:
        return sum(fill.shares for fill in self.fills)

    @property
    def price(self) -> float:
        """The average, in dollars."""
        return sum(fill.price * fill.shares for fill in self.fills) / (self.shares * ONE)

    @property
    def fee(self) -> int:
        return sum(fill.fee for fill in self.fills)

    @property
    def cash_change(self) -> int:
        return sum(fill.cash_change for fill in self.fills)


@attrs.frozen
class Stage:
    status: TradeStatus
    at: float
    stamp: int  # by the venue's clock
    transaction_hash: str = ""


@attrs.define(eq=False)
class Trade:
    """All that one incoming order matched. The two lists of fills pair up."""

    id: str
    taker_fills: list[Fill]
    maker_fills: list[Fill]
    print_hash: str  # the transaction that the market channel named at the match
    stages: list[Stage] = attrs.Factory(list)

    @property
    def taker(self) -> Order:
        return self.taker_fills[0].order

    @property
    def status(self) -> TradeStatus:
        return self.stages[-1].status

    @property
    def fills(self) -> list[Fill]:
        return self.taker_fills + self.maker_fills

    @property
    def chain_fills(self) -> list[ChainFill]:
        return [ChainFill(self.taker, self.taker_fills), *(ChainFill(fill.order, [fill]) for fill in self.maker_fills)]

    @property
    def wallets(self) -> list[str]:
        return [wallet for wallet in dict.fromkeys(fill.order.wallet for fill in self.fills) if wallet != OUTSIDER]

    def fills_of(self, wallet: str) -> list[Fill]:
        return [fill for fill in self.fills if fill.order.wallet == wallet]

    def stage_at(self, time: float) -> Stage | None:
        return next((stage for stage in reversed(self.stages) if stage.at <= time), None)


@attrs.define
class Arrival:
    """One copy of a signed order that reached the venue, whatever came of it."""

    order_id: str
    token_id: str
    side: Side
    maker_amount: int
    taker_amount: int
    order_type: OrderType
    at: float
    refusal: str | None = None


@attrs.define
class Account:
    """The exchange's records of one wallet."""

    arrivals: list[Arrival] = attrs.Factory(list)
    orders: list[Order] = attrs.Factory(list)
    unfinished: dict[str, Order] = attrs.Factory(dict)
    trades: list[Trade] = attrs.Factory(list)
    unsettled: dict[str, Trade] = attrs.Factory(dict)
    close_only: bool = False
    banned: bool = False
    held_back: int = 0  # cash that the venue deems matched, for no reason
    cached_shares: Counter[str] = attrs.Factory(Counter)  # what the venue believes, while `stale_for` lasts
    stale_for: float = 0  # refreshes
    watchers: list[Callable[[Arrival | Order | Trade], None]] = attrs.Factory(list)

    def tell(self, record: Arrival | Order | Trade) -> None:
        for watcher in self.watchers:
            watcher(record)
