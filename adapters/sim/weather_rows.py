"""Gamma rows for a "highest temperature" event: one city, one day, a market for each bucket."""

import json
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

import attrs

from pm_engine.adapters.sim.chain.ids import BINARY_MODULE, NEG_RISK_MODULE, condition_at, id_text
from pm_engine.adapters.sim.rows import (
    Rewards,
    fee_fields,
    iso,
    made_up_id,
    position_ids,
    series_fields,
    start_times,
    tag_row,
)
from pm_engine.adapters.sim.wire import Json, digest

BUCKETS = 11
TAGS = ("weather", "daily-temperature", "highest-temperature")


@attrs.frozen
class City:
    name: str
    unit: Literal["C", "F"]
    utc_offset: int  # hours, in standard time
    january_high: int
    july_high: int

    @property
    def slug(self) -> str:
        return self.name.lower().replace(" ", "-")

    @property
    def bucket_width(self) -> int:
        return 2 if self.unit == "F" else 1


@attrs.frozen
class WeatherEvent:
    seed: int
    city: City
    day: date
    middle: int  # the lowest temperature of the middle bucket
    version: Literal["v1", "v2"]
    buckets: int = BUCKETS
    neg_risk: bool = True
    rewards: Rewards = attrs.Factory(Rewards)
    id: str | None = None  # or else one is made up

    def row(self, now: float) -> Json:
        shared = {
            "version": self.version,
            "description": (
                f"Resolves to the bucket that holds the highest temperature in {self.city.name} on "
                f"{self.day}, in whole °{self.city.unit}. This market is simulated."
            ),
            "startDate": iso(now),
            "endDate": f"{self.day}T12:00:00Z",  # as on the venue: noon UTC, not the end of the day
            "active": True,
            "closed": False,
            "archived": False,
            "enableOrderBook": True,
            "negRisk": self.neg_risk,
        }
        if self.neg_risk:
            shared["negRiskMarketID"] = id_text(self._neg_risk_id)
        city_tag = {"id": made_up_id(self.city.name), "label": self.city.name}
        return {
            "id": self._id,
            "ticker": self._slug,
            "slug": self._slug,
            "title": f"Highest temperature in {self.city.name} on {self._day_name}?",
            **shared,
            "enableNegRisk": self.neg_risk,
            "negRiskAugmented": False,
            "eventDate": str(self.day),
            "startTime": iso(now),  # as on the venue: its listing, not the start of the day
            **series_fields(f"{self.city.slug}-daily-weather"),
            "tags": [*map(tag_row, TAGS), city_tag | {"slug": self.city.slug}],
            "markets": [self._market_row(bucket, now) | shared for bucket in range(self.buckets)],
        }

    def _market_row(self, bucket: int, now: float) -> Json:
        ids = self._ids(bucket)
        title = self._bucket_title(bucket)
        is_range = self.city.bucket_width > 1 and 0 < bucket < self.buckets - 1
        wording = f"between {title}" if is_range else title
        midnight = datetime.combine(self.day, time(), UTC) - timedelta(hours=self.city.utc_offset)
        return {
            "id": f"{self._id}{bucket:02d}",
            "question": f"Will the highest temperature in {self.city.name} be {wording} on {self._day_name}?",
            "slug": f"{self._slug}-{title.lower().replace('°', '').replace(' ', '')}",
            **ids,
            "outcomes": json.dumps(["Yes", "No"]),
            "groupItemTitle": title,
            "groupItemThreshold": str(bucket),
            **start_times(midnight),
            "clearBookOnStart": False,
            "acceptingOrders": True,
            "negRiskOther": False,
            "orderMinSize": 5,
            "secondsDelay": 0,
            **fee_fields("weather_fees", 0.01),
            **self.rewards.fields(ids["conditionId"], now),
        }

    def _ids(self, bucket: int) -> Json:
        ctf_ids = json.dumps([str(int(self._digest(bucket, outcome), 16)) for outcome in ("yes", "no")])
        if self.version == "v1":
            condition_id = f"0x{self._digest(bucket)}"
            question_id = id_text(self._neg_risk_id | bucket) if self.neg_risk else "0x" + digest(condition_id)
            return {"conditionId": condition_id, "questionID": question_id, "clobTokenIds": ctf_ids}
        if self.neg_risk:
            yes = condition_at(self._neg_risk_id, bucket)
        else:
            yes = BINARY_MODULE << 248 | int(self._digest(bucket)[:32], 16) << 120
        # The CTF ids have no books, which catches a client that ignores `version`.
        return position_ids(yes) | {"clobTokenIds": ctf_ids}

    def _bucket_title(self, bucket: int) -> str:
        low = self.middle + (bucket - self.buckets // 2) * self.city.bucket_width
        high = low + self.city.bucket_width - 1
        unit = f"°{self.city.unit}"
        if bucket == 0:
            return f"{high}{unit} or below"
        if bucket == self.buckets - 1:
            return f"{low}{unit} or higher"
        return f"{low}{unit}" if low == high else f"{low}-{high}{unit}"

    def _digest(self, *parts: object) -> str:
        return digest(self.seed, self._slug, *parts)

    @property
    def _neg_risk_id(self) -> int:
        if self.version == "v1":
            return int(self._digest("group")[:62], 16) << 8
        return NEG_RISK_MODULE << 248 | int(self._digest()[:32], 16) << 120 | self.buckets << 104

    @property
    def _id(self) -> str:
        return self.id or str(int(self._digest("id")[:10], 16))

    @property
    def _day_name(self) -> str:
        return f"{self.day:%B} {self.day.day}"

    @property
    def _slug(self) -> str:
        day = self._day_name.lower().replace(" ", "-")
        return f"highest-temperature-in-{self.city.slug}-on-{day}-{self.day.year}"
