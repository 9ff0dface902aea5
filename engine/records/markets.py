"""Events and markets as the venue lists them. Strategies read these directly."""

import json
import math
import re
from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import attrs

from pm_engine.engine.records.fees import FeeSchedule

Exchange: TypeAlias = Literal["v1", "v1 neg-risk", "v2"]  # the three contracts that match orders
Verdict: TypeAlias = Literal["", "proposed", "disputed"]  # how far the oracle has come, short of a result

NO_ROW = "{}"  # in place of a Gamma row

_SHORT_CONDITION_ID = re.compile(r"0x[0-9a-fA-F]{62}")


def full_condition_id(text: str) -> str:
    """A condition id in the one form that the engine holds: 64 hex digits. Any other text comes back unchanged.

    A protocol v2 id is 31 bytes long. Gamma may list it so, while every other service pads it with a zero byte.
    """
    return text + "00" if _SHORT_CONDITION_ID.fullmatch(text) else text


@attrs.frozen
class Bucket:
    """The range that a market stands for. Both bounds are inclusive, and None is an open end."""

    low: float | None
    high: float | None
    unit: str

    def __contains__(self, value: float) -> bool:
        return (self.low is None or self.low <= value) and (self.high is None or value <= self.high)


def covers_every_value(buckets: Sequence[Bucket]) -> bool:
    """Whether every whole number is in exactly one bucket. The venue resolves such markets on whole degrees."""
    if len({bucket.unit for bucket in buckets}) != 1:
        return False
    ordered = sorted(buckets, key=lambda bucket: (bucket.low is not None, bucket.low))
    if ordered[0].low is not None or ordered[-1].high is not None:
        return False
    for lower, upper in pairwise(ordered):
        if lower.high is None or lower.high % 1 or upper.low != lower.high + 1:
            return False
    return True


@attrs.frozen
class Rewards:
    """What the venue pays for quoting a market. It is false if there is no pool, though the terms may still be set."""

    daily_rate: float = 0  # dollars a day, shared among the makers
    min_size: float = 0  # shares in an order
    max_spread: float = 0  # dollars a share, from the midpoint

    def __bool__(self) -> bool:
        return self.daily_rate > 0


@attrs.frozen(kw_only=True)
class Game:
    """A game's state. The venue words `status`, `score` and `period` differently for each sport."""

    id: str
    league: str = ""
    home: str = ""
    away: str = ""
    starts_at: datetime | None = None  # only a listing gives it
    status: str = ""
    live: bool = False
    ended: bool = False
    score: str = ""
    period: str = ""
    elapsed: str = ""


@attrs.frozen(kw_only=True)
class Market:
    """One question with two outcomes."""

    id: str  # the condition id, of 64 hex digits
    question: str
    slug: str = ""
    title: str = ""  # its short name among its siblings, such as "20°C"
    rules: str = attrs.field(default="", repr=False)
    token_ids: tuple[str, str]
    outcome_names: tuple[str, str] = ("Yes", "No")
    version: str = "v1"
    neg_risk: bool = False
    question_index: int | None = attrs.field(default=None, repr=False)  # its place in a neg-risk event, on the chain
    tick: float = 0.01  # as listed; an outcome's `tick` is the current one
    min_size: float = 5
    fees: FeeSchedule = attrs.Factory(FeeSchedule)
    delay: float = 0  # seconds for which the venue holds an order that would take liquidity
    starts_at: datetime | None = None
    clears_at: datetime | None = None  # when the venue cancels every resting order, as it does at a game's start
    ends_at: datetime | None = None  # nominal: trading goes on until `closed`
    bucket: Bucket | None = None
    no_price: float | None = None  # as listed; it decides rank
    active: bool = True  # False for a placeholder
    accepting_orders: bool = True
    closed: bool = False
    verdict: Verdict = ""
    payouts: tuple[float, float] | None = None  # dollars a share of each outcome, once it is resolved
    twap_seconds: int | None = None  # of the average price by which an up/down market is settled
    rewards: Rewards = Rewards()
    volume_24h: float = 0  # dollars
    liquidity: float = 0  # dollars, as Gamma counts it
    raw_json: str = attrs.field(default=NO_ROW, repr=False)  # its Gamma row, less the description that `rules` holds

    @property
    def raw(self) -> dict[str, Any]:
        """Its Gamma row, as a new dict. It is empty in a history that does not hold the rows."""
        row: dict[str, Any] = json.loads(self.raw_json)
        return row and {"description": self.rules, **row}

    @property
    def state(self) -> str:
        """One of inactive, paused, open, closed, proposed, disputed and resolved."""
        if self.payouts:
            return "resolved"
        if self.verdict:
            return self.verdict
        if self.closed:
            return "closed"
        if not self.active:
            return "inactive"
        return "open" if self.accepting_orders else "paused"

    @property
    def tradable(self) -> bool:
        return self.active and self.accepting_orders and not self.closed

    @property
    def yes_token(self) -> str:
        """The token of its Yes, or of its first outcome if they have other names."""
        return self.token_ids[self.outcome_names[0] == "No"]

    @property
    def no_token(self) -> str:
        return self.token_ids[self.outcome_names[0] != "No"]

    def resolved(self, payouts: tuple[float, float]) -> "Market":
        """The market as it is listed once it has this result."""
        return attrs.evolve(self, closed=True, accepting_orders=False, payouts=payouts)

    def label(self, token_id: str) -> str:
        return f"{self.outcome_names[self.token_ids.index(token_id)]} · {self.question}"


def exchange_for(market: Market) -> Exchange:
    if market.version == "v2":
        return "v2"
    return "v1 neg-risk" if market.neg_risk else "v1"


@attrs.frozen(kw_only=True)
class Event:
    """A group of sibling markets. In a neg-risk event at most one of them resolves Yes."""

    id: str
    slug: str = ""
    title: str = ""
    neg_risk: bool = False
    tags: tuple[str, ...] = ()
    tag_ids: tuple[str, ...] = attrs.field(default=(), repr=False)
    markets: tuple[Market, ...]
    complete: bool = True  # False when one of its rows could not be read
    # Whether it has outcomes beyond `markets`: it is augmented, or a row has no tokens yet. None if that is not known.
    open_ended: bool | None = None
    series: tuple[str, ...] = ()  # slugs, such as "btc-up-or-down-5m"
    series_ids: tuple[str, ...] = attrs.field(default=(), repr=False)
    game: Game | None = None  # as of the listing
    # What the chain calls a neg-risk event. It is empty unless all its markets name the same one, each with an index.
    neg_risk_id: str = attrs.field(default="", repr=False)
    convert_fee: int = attrs.field(default=0, repr=False)  # millionths of the cash and shares that a convert gives
    other_token_id: str = attrs.field(default="", repr=False)  # the Yes of a protocol v2 event's unlisted Other
    raw_json: str = attrs.field(default=NO_ROW, repr=False)  # its Gamma row, less its markets

    @property
    def raw(self) -> dict[str, Any]:
        """Its Gamma row without the markets, as a new dict. It is empty in a history that does not hold the rows."""
        row: dict[str, Any] = json.loads(self.raw_json)
        return row

    @property
    def volume_24h(self) -> float:
        """The dollars traded in its markets in the last 24 hours."""
        return sum(market.volume_24h for market in self.markets)

    @property
    def liquidity(self) -> float:
        """The dollars on offer in its markets, as Gamma counts them."""
        return sum(market.liquidity for market in self.markets)

    @property
    def tradable(self) -> bool:
        """Whether any of its markets is."""
        return any(market.tradable for market in self.markets)

    @property
    def exhaustive(self) -> bool:
        """Whether exactly one of `markets` is sure to resolve Yes, so that one Yes of each must pay a dollar."""
        return self.why_not_exhaustive() is None

    def why_not_exhaustive(self) -> str | None:
        if not self.neg_risk:
            return "the event is not neg-risk"
        if not self.complete or not self.markets:
            return "a market of the event could not be read"
        buckets = [market.bucket for market in self.markets if market.bucket]
        if len(buckets) == len(self.markets) and covers_every_value(buckets):
            return None
        if self.open_ended or not all(market.active for market in self.markets):
            return "a placeholder or an outcome that is not listed could win"
        if any(market.version == "v2" for market in self.markets):
            return "every listed market could lose, as a protocol v2 event has an unlisted Other"
        if self.open_ended is None:
            return "the listing does not say whether an outcome that is not listed could win"
        return None

    def why_not_convertible(self) -> str | None:
        """None if a No of its markets can be converted. That gives a Yes of every other outcome, listed or not."""
        if not self.neg_risk:
            return "the event is not neg-risk"
        if not self.complete:
            return "a market of the event could not be read"
        if not self.neg_risk_id:
            return "the listing does not give the ids that a convert needs"
        return None

    @property
    def cohort(self) -> list[Market]:
        """The markets that are ranked: all but the placeholders that have no price."""
        return [market for market in self.markets if market.active or market.no_price is not None]

    def why_unranked(self) -> str | None:
        if not self.neg_risk:
            return "the event is not neg-risk"
        if not self.complete:
            return "a market of the event could not be read"
        if any(market.no_price is None for market in self.cohort):
            return "a market of the event has no listed price"
        return None

    @property
    def yes_tokens(self) -> list[str]:
        """The Yes of each of its markets, and that of protocol v2's unlisted Other."""
        listed = [market.yes_token for market in self.markets]
        return [*listed, self.other_token_id] if self.other_token_id else listed

    def market_of(self, token_id: str) -> Market | None:
        for market in self.markets:
            if token_id in market.token_ids:
                return market
        return None

    def ranks(self) -> dict[str, int]:
        """Rank 1 is the favourite, whose No is cheapest. Ties keep the listed order."""
        if self.why_unranked():
            return {}
        ordered = sorted(self.cohort, key=lambda market: market.no_price or 0)
        return {market.id: rank for rank, market in enumerate(ordered, 1)}


@attrs.frozen
class SeenMarket:
    """A market that discovery has seen, and where it stands."""

    id: str
    event_id: str
    slug: str
    question: str
    yes_token: str
    no_token: str
    state: str
    shown_to: str  # the strategies whose filters take its event
    at: float
    payout: float | None = None  # dollars a share of `yes_token`, its first outcome, once it is resolved
    yes_name: str = ""  # that outcome's name
    no_name: str = ""


@attrs.frozen
class Listing:
    """An event, and for how long what was read of it may be relied on."""

    event: Event
    fresh_until: float = -math.inf  # ranks are withheld after this
    entries_until: float = -math.inf  # buys are refused after this; a lookup by id does not extend it


def matches(event: Event, tags: Collection[str], slug_parts: Collection[str]) -> bool:
    """Whether an event passes the filters. An empty one passes all.

    Events are kept or dropped whole, so that a filter never changes a rank.
    """
    slugs = [event.slug, *(market.slug for market in event.markets)]
    tagged = not tags or any(tag in event.tags or tag in event.tag_ids for tag in tags)
    return tagged and (not slug_parts or any(part in slug for part in slug_parts for slug in slugs))
