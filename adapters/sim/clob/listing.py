"""A market that takes orders: its matching book, and the terms in its Gamma row."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from fractions import Fraction
from typing import Literal

import attrs

from pm_engine.adapters.sim.chain.contracts import NEG_RISK_ADAPTER, NEG_RISK_EXCHANGE, exchange_of, ledger_of
from pm_engine.adapters.sim.chain.ids import event_of, index_of
from pm_engine.adapters.sim.gamma import outcomes_of
from pm_engine.adapters.sim.market import Market, Token
from pm_engine.adapters.sim.wire import ONE, Json, to_millionths

FEE_STEP_MICROS = 10  # fees have five decimals


DisputeStatus = Literal["challenged", "disputed", "arbitration"]
ResolutionStatus = Literal["proposed", "resolved"] | DisputeStatus


@attrs.frozen
class ResolutionStep:
    status: ResolutionStatus
    at: float


class Listing:
    """A market of the simulator. `yes` and `no` are its tokens, and `condition_id` is its id."""

    def __init__(self, event: Json, row: Json, market: Market, listed_at: float) -> None:
        self.event = event
        self.row = row
        self.market = market
        self.condition_id = market.condition_id
        self.listed_at = listed_at
        self.is_v2 = row.get("version") == "v2"
        self.neg_risk = bool(row.get("negRisk"))
        self.neg_risk_id, self.question_index = self._place_in_event()
        self.min_size = to_millionths(row.get("orderMinSize") or 5)
        self.seconds_delay: float = row.get("secondsDelay") or 0
        self.fee_schedule: Json = row.get("feeSchedule") or {"rate": 0, "exponent": 1}
        names = outcomes_of(row)
        self.assets = [Asset(self, token, name) for token, name in zip(market.tokens, names, strict=True)]
        self.yes, self.no = (token.id for token in market.tokens)
        self.resolution_steps: list[ResolutionStep] = []
        self.payouts: tuple[int, ...] = ()  # what a share of each outcome pays, once resolved
        self.price_is_pinned = False  # whether Gamma gives the row's prices, whatever the book says
        self.taker_hold = 0.0  # the seconds for which a taker and its request wait, where `itode` is set
        self.used_by_wallet = False  # whether any wallet has had an order or shares here
        self.on_interest: Callable[[], None] | None = None  # told before a client reads the book or trades in it

    def _place_in_event(self) -> tuple[int | None, int | None]:
        """The on-chain id of its neg-risk event, and its index there."""
        if self.neg_risk and self.is_v2:
            condition = int(self.condition_id, 16)
            return event_of(condition), index_of(condition)
        if self.neg_risk and re.fullmatch("0x[0-9a-fA-F]{64}", question_id := str(self.row.get("questionID"))):
            question = int(question_id, 16)
            return question >> 8 << 8, question & 0xFF
        return None, None

    def note_interest(self) -> None:
        if self.on_interest:
            self.on_interest()

    @property
    def closed(self) -> bool:
        return self.market.closed

    @property
    def clears_at(self) -> float | None:
        """When every resting order is cancelled. Weather rows have a `gameStartTime` too, but not the flag."""
        start = self.row.get("gameStartTime")
        return datetime.fromisoformat(start).timestamp() if start and self.row.get("clearBookOnStart") else None

    def fee(self, price: int, shares: int) -> int:
        """What a taker pays for one fill, rounded down."""
        rate, exponent = (Fraction(str(self.fee_schedule.get(key, 0))) for key in ("rate", "exponent"))
        exact = shares * rate * Fraction(price * (ONE - price), ONE * ONE) ** exponent
        return int(exact // FEE_STEP_MICROS) * FEE_STEP_MICROS


@attrs.frozen
class Asset:
    listing: Listing = attrs.field(repr=False)
    token: Token
    outcome: str

    @property
    def id(self) -> str:
        return self.token.id

    @property
    def index(self) -> int:
        return int(self.token.mirrored)

    @property
    def payout(self) -> int | None:
        return self.listing.payouts[self.index] if self.listing.payouts else None

    def payout_for(self, shares: int) -> int:
        return shares * (self.payout or 0) // ONE

    @property
    def price(self) -> int:
        """The book's midpoint while there is trading, and afterwards the price that Gamma lists."""
        if self.listing.closed and (listed := self.listing.row.get("outcomePrices")):
            return to_millionths(json.loads(listed)[self.index])
        return self.token.price(self.listing.market.book.midpoint)

    @property
    def ledger(self) -> str:
        return ledger_of(int(self.id))

    @property
    def exchange(self) -> str:
        return exchange_of(int(self.id), self.listing.neg_risk)

    @property
    def spenders(self) -> tuple[str, ...]:
        """The contracts whose allowance an order needs."""
        return (self.exchange, NEG_RISK_ADAPTER) if self.exchange == NEG_RISK_EXCHANGE else (self.exchange,)
