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
    """The range of values that a market stands for. `21 in bucket` tells whether it holds a value."""

    low: float | None  # the lowest value in it, or None if it has no lower end
    high: float | None  # the highest value in it, or None if it has no upper end
    unit: str  # "C" or "F"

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
    min_size: float = 0  # the fewest shares that an order needs, to earn
    max_spread: float = 0  # the furthest from the midpoint that an order earns, in dollars a share

    def __bool__(self) -> bool:
        return self.daily_rate > 0


@attrs.frozen(kw_only=True)
class Game:
    """A game's state. The venue words `status`, `score` and `period` differently for each sport."""

    id: str  # the venue's id of the game
    league: str = ""  # such as "nhl"
    home: str = ""  # the home team
    away: str = ""  # the visiting team
    starts_at: datetime | None = None  # the listed start. Only `event.game` has it, and not a value of the feed
    status: str = ""  # such as "InProgress" or "Final"
    live: bool = False  # whether it is being played
    ended: bool = False  # whether it is over
    score: str = ""  # such as "2-1"
    period: str = ""  # such as "Q1" or "FT"
    elapsed: str = ""  # the game's clock


@attrs.frozen(kw_only=True)
class Market:
    """One question with two outcomes."""

    id: str  # the condition id, of 64 hex digits
    question: str  # its full question
    slug: str = ""  # its name in links and in commands
    title: str = ""  # its short name among its siblings, such as "20°C"
    rules: str = attrs.field(default="", repr=False)  # the venue's text on how it resolves
    token_ids: tuple[str, str]  # the tokens of its two outcomes
    outcome_names: tuple[str, str] = ("Yes", "No")  # their names, in the same order
    version: str = "v1"  # the protocol that it trades on: "v1" or "v2"
    neg_risk: bool = False  # whether it is part of a neg-risk event
    question_index: int | None = attrs.field(default=None, repr=False)
    """Internal. Its place in a neg-risk event, on the chain."""

    tick: float = 0.01  # the step between prices, as listed. An outcome's `tick` is the current one
    min_size: float = 5  # the fewest shares in an order that rests
    fees: FeeSchedule = attrs.Factory(FeeSchedule)  # what a fill costs
    delay: float = 0  # seconds for which the venue holds an order that would take liquidity
    starts_at: datetime | None = None  # when the game, the window or the observed day begins, if that is listed
    clears_at: datetime | None = None  # when the venue cancels every resting order, as it does at a game's start
    ends_at: datetime | None = None  # the listed end. Trading may go on after it, until `closed`
    bucket: Bucket | None = None  # the range of values that it stands for, if its title is one, as for weather
    no_price: float | None = None  # the listed price of its No, which decides its rank
    active: bool = True  # whether it is a real market, and not a placeholder
    accepting_orders: bool = True  # whether the venue takes orders in it now
    closed: bool = False  # whether trading in it has ended
    verdict: Verdict = ""  # whether a result has been proposed or disputed, short of a final one
    payouts: tuple[float, float] | None = None  # dollars a share of each outcome, once it is resolved
    twap_seconds: int | None = None  # for an up/down market, the length of the average price that decides it
    rewards: Rewards = Rewards()  # its liquidity rewards
    volume_24h: float = 0  # the dollars traded in it in the last 24 hours
    liquidity: float = 0  # the dollars on offer in it, as Gamma counts them
    raw_json: str = attrs.field(default=NO_ROW, repr=False)  # Internal. Its Gamma row, less the text of `rules`

    @property
    def raw(self) -> dict[str, Any]:
        """Its row in Gamma's listing, as a new dict. It is empty in a history that does not hold the rows."""
        row: dict[str, Any] = json.loads(self.raw_json)
        return row and {"description": self.rules, **row}

    @property
    def state(self) -> str:
        """One of "inactive", "paused", "open", "closed", "proposed", "disputed" and "resolved"."""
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
        """Whether it is active, open and accepting orders."""
        return self.active and self.accepting_orders and not self.closed

    @property
    def yes_token(self) -> str:
        """The token of its Yes, or of its first outcome if they have other names."""
        return self.token_ids[self.outcome_names[0] == "No"]

    @property
    def no_token(self) -> str:
        """The token of its No, or of its second outcome if they have other names."""
        return self.token_ids[self.outcome_names[0] != "No"]

    def resolved(self, payouts: tuple[float, float]) -> "Market":
        """Internal. The market as it is listed once it has this result."""
        return attrs.evolve(self, closed=True, accepting_orders=False, payouts=payouts)

    def label(self, token_id: str) -> str:
        """The name of one of its outcomes with the market's question, for a person."""
        return f"{self.outcome_names[self.token_ids.index(token_id)]} · {self.question}"


def exchange_for(market: Market) -> Exchange:
    if market.version == "v2":
        return "v2"
    return "v1 neg-risk" if market.neg_risk else "v1"


@attrs.frozen(kw_only=True)
class Event:
    """A group of sibling markets. In a neg-risk event at most one of them resolves Yes."""

    id: str  # Gamma's id
    slug: str = ""  # its name in links and in commands
    title: str = ""  # its name for a person
    neg_risk: bool = False  # whether at most one of its markets can resolve Yes
    tags: tuple[str, ...] = ()  # the slugs of its tags, such as "politics"
    tag_ids: tuple[str, ...] = attrs.field(default=(), repr=False)  # Internal. Gamma's ids of those tags
    markets: tuple[Market, ...]  # in the listed order
    complete: bool = True  # whether all of its markets could be read
    open_ended: bool | None = None  # whether it has outcomes beyond `markets`, or None if that is not known
    series: tuple[str, ...] = ()  # the slugs of the series that it is in, such as "btc-up-or-down-5m"
    series_ids: tuple[str, ...] = attrs.field(default=(), repr=False)  # Internal. Gamma's ids of those series
    game: Game | None = None  # its game as of the last listing, if it is about one
    neg_risk_id: str = attrs.field(default="", repr=False)
    """Internal. What the chain calls a neg-risk event. It is empty unless all its markets name the same one, each with
    an index.
    """

    convert_fee: int = attrs.field(default=0, repr=False)
    """What a convert keeps back of the cash and shares that it gives, in millionths of them."""

    other_token_id: str = attrs.field(default="", repr=False)  # Internal. The Yes of a v2 event's unlisted Other
    raw_json: str = attrs.field(default=NO_ROW, repr=False)  # Internal. Its Gamma row, less its markets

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
        """Whether any of its markets can be traded."""
        return any(market.tradable for market in self.markets)

    @property
    def exhaustive(self) -> bool:
        """Whether exactly one of `markets` is sure to resolve Yes, so that one Yes of each must pay a dollar.

        That is so if its buckets cover every value. Otherwise it is not so of an event with placeholders or an Other,
        and every protocol v2 event has an unlisted Other.
        """
        return self.why_not_exhaustive() is None

    def why_not_exhaustive(self) -> str | None:
        """Why `exhaustive` is false, or None if it is true."""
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
        """Why the No of its markets cannot be converted, or None if it can."""
        if not self.neg_risk:
            return "the event is not neg-risk"
        if not self.complete:
            return "a market of the event could not be read"
        if not self.neg_risk_id:
            return "the listing does not give the ids that a convert needs"
        return None

    @property
    def cohort(self) -> list[Market]:
        """Internal. The markets that are ranked: all but the placeholders that have no price."""
        return [market for market in self.markets if market.active or market.no_price is not None]

    def why_unranked(self) -> str | None:
        """Why its markets have no ranks, or None if they have."""
        if not self.neg_risk:
            return "the event is not neg-risk"
        if not self.complete:
            return "a market of the event could not be read"
        if any(market.no_price is None for market in self.cohort):
            return "a market of the event has no listed price"
        return None

    @property
    def yes_tokens(self) -> list[str]:
        """Internal. The Yes of each of its markets, and that of protocol v2's unlisted Other."""
        listed = [market.yes_token for market in self.markets]
        return [*listed, self.other_token_id] if self.other_token_id else listed

    def market_of(self, token_id: str) -> Market | None:
        """The market that has this token, or None if none of its markets has."""
        for market in self.markets:
            if token_id in market.token_ids:
                return market
        return None

    def ranks(self) -> dict[str, int]:
        """Each market's rank, by its id. Rank 1 is the favourite, whose No is cheapest. Ties keep the listed order."""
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
