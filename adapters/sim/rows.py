"""The parts that Gamma rows of every kind share: ids, tags, series, trading figures and reward terms."""

import json
from datetime import UTC, datetime
from typing import Literal

import attrs

from pm_engine.adapters.sim.chain.ids import BINARY_MODULE, event_of, id_text
from pm_engine.adapters.sim.wire import Json, digest

Version = Literal["v1", "v2"]

REWARD_TOKEN = "0x2791Bca1f2de4661ED88A30C99A7a9449Aa84174"
SERIES_IDS = {"btc-up-or-down-5m": "10684", "hype-up-or-down-5m": "11327"}
TAGS = {
    "weather": ("84", "Weather"),
    "daily-temperature": ("103040", "Daily Temperature"),
    "highest-temperature": ("104596", "Highest temperature"),
    "up-or-down": ("102127", "Up or Down"),
    "crypto-prices": ("1312", "Crypto Prices"),
    "recurring": ("101757", "Recurring"),
    "hide-from-new": ("102169", "Hide From New"),
    "crypto": ("21", "Crypto"),
    "5M": ("102892", "5M"),
}


@attrs.frozen
class Rewards:
    """A market's liquidity reward terms. As on the venue, the size and spread can be set with no pool."""

    min_size: float = 20  # the fewest shares that an order needs, to earn
    max_spread: float = 4.5  # the furthest from the midpoint that an order earns, in cents
    daily_rate: float = 0  # the pool, in dollars a day

    def fields(self, condition_id: str, now: float) -> Json:
        """Internal. The fields of a market's Gamma row that give these terms."""
        terms: Json = {"rewardsMinSize": self.min_size, "rewardsMaxSpread": self.max_spread}
        if self.daily_rate:
            pool = {
                "id": made_up_id("rewards", condition_id),
                "conditionId": condition_id,
                "assetAddress": REWARD_TOKEN,
                "rewardsAmount": 0,
                "rewardsDailyRate": self.daily_rate,
                "startDate": iso(now)[:10],
                "endDate": "2500-12-31",
            }
            terms["clobRewards"] = [pool]
        return terms


def iso(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def made_up_id(*parts: object) -> str:
    return str(int(digest(*parts)[:6], 16))


def tag_row(slug: str) -> Json:
    tag_id, label = TAGS.get(slug) or (made_up_id(slug), slug.replace("-", " ").capitalize())
    return {"id": tag_id, "label": label, "slug": slug}


def series_fields(slug: str, recurrence: str = "daily") -> Json:
    """What puts an event in a series."""
    series = {
        "id": SERIES_IDS.get(slug) or made_up_id("series", slug),
        "ticker": slug,
        "slug": slug,
        "title": slug.replace("-", " ").title(),
        "seriesType": "single",
        "recurrence": recurrence,
        "active": True,
        "closed": False,
        "archived": False,
    }
    return {"series": [series], "seriesSlug": slug}


def start_times(moment: datetime) -> Json:
    return {"gameStartTime": f"{moment:%Y-%m-%d %H:%M:%S}+00", "eventStartTime": f"{moment:%Y-%m-%dT%H:%M:%SZ}"}


def set_figures(event: Json, volume: float, volume_24h: float, liquidity: float) -> None:
    """Give each market of an event these dollar figures, and the event their sums.

    A market has its volume and liquidity both as text and as a number. Gamma leaves out a figure that is zero.
    """
    for name, dollars in ("volume", volume), ("volume24hr", volume_24h), ("liquidity", liquidity):
        if dollars:
            event[name] = dollars * len(event["markets"])
            for market in event["markets"]:
                market |= {name: dollars} if name == "volume24hr" else {name: str(dollars), f"{name}Num": dollars}


def fee_fields(fee_type: str, rate: float, rebate_rate: float = 0.25) -> Json:
    schedule = {"exponent": 1, "rate": rate, "takerOnly": True, "rebateRate": rebate_rate}
    return {"feesEnabled": rate > 0, "feeType": fee_type, "feeSchedule": schedule}


def position_ids(yes: int) -> Json:
    """The ids of a v2 market, from the position id of its first outcome."""
    return {
        "conditionId": f"0x{yes >> 8:062x}",
        "positionIds": [str(yes), str(yes | 1)],
        "onchainEventId": id_text(event_of(yes)),
        "resolutionStatus": "active",
    }


@attrs.frozen(kw_only=True)
class BinaryEvent:
    """An event with one market. Its ids depend on the seed and the slug alone."""

    seed: int
    slug: str
    title: str
    description: str
    outcomes: tuple[str, str] = ("Yes", "No")
    tags: list[Json]
    version: Version
    listed_at: float
    ends_at: float
    rewards: Rewards = attrs.Factory(Rewards)

    def row(self, event_fields: Json, market_fields: Json) -> Json:
        key = digest(self.seed, self.slug)
        event_id = str(int(key[-10:], 16))
        ids: Json = {"clobTokenIds": json.dumps([str(int(digest(key, name), 16)) for name in ("yes", "no")])}
        if self.version == "v1":
            ids |= {"conditionId": f"0x{key}", "questionID": "0x" + digest(f"0x{key}")}
        else:
            ids |= position_ids(BINARY_MODULE << 248 | int(key[:32], 16) << 120)
        shared = {
            "slug": self.slug,
            "version": self.version,
            "description": self.description,
            "startDate": iso(self.listed_at),
            "endDate": iso(self.ends_at),
            "active": True,
            "closed": False,
            "archived": False,
            "enableOrderBook": True,
            "negRisk": False,
        }
        market = {
            "id": f"{event_id}00",
            "question": self.title,
            **shared,
            **ids,
            "outcomes": json.dumps(self.outcomes),
            "outcomePrices": '["0.5", "0.5"]',
            "acceptingOrders": True,
            "clearBookOnStart": False,
            "negRiskOther": False,
            "orderMinSize": 5,
            "orderPriceMinTickSize": 0.01,
            **self.rewards.fields(ids["conditionId"], self.listed_at),
            **market_fields,
        }
        return {
            "id": event_id,
            "ticker": self.slug,
            "title": self.title,
            **shared,
            "enableNegRisk": False,
            "negRiskAugmented": False,
            "tags": self.tags,
            "markets": [market],
            **event_fields,
        }
