"""Reads the parts of Gamma's rows that no order depends on: rewards, volume, series, games and the raw row.

Nothing here raises. An odd value reads as if it were missing, so that it cannot cost a tradable market.
"""

import json
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import attrs
import msgspec

from pm_engine.engine.records.markets import Game, Rewards

LARGEST_FIGURE = 1e15
LARGEST_RAW_BYTES = 2**17  # a real row has 2 to 5 kB
LONGEST_TEXT_CHARS = 200
DAY_SECONDS = 86_400

_WIDE = re.compile(r"[^\x00-\xff]+")
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class RowDetails:
    """A row's fields, each decoded only when it is asked for."""

    def __init__(self, raw: msgspec.Raw | bytes) -> None:
        try:
            self._fields = _decode_fields(raw)
        except (ValueError, RecursionError):
            self._fields = {}

    def get(self, key: str) -> Any:
        try:
            return msgspec.json.decode(self._fields[key]) if key in self._fields else None
        except (ValueError, RecursionError):
            return None

    def json_without(self, key: str) -> str:
        encoded = msgspec.json.encode({name: value for name, value in self._fields.items() if name != key})
        text = encoded.decode(errors="replace") if len(encoded) <= LARGEST_RAW_BYTES else "{}"
        try:
            text.encode("latin-1")
        except UnicodeEncodeError:  # one wide character makes Python store the whole text at two or four bytes each
            return _WIDE.sub(lambda match: json.dumps(match[0])[1:-1], text)
        return text

    def figure(self, *keys: str) -> float:
        """The first of these fields that holds a number above zero."""
        return next(filter(None, (_figure(self.get(key)) for key in keys)), 0)

    def rewards(self, now: float | None) -> Rewards:
        """The terms, and the pools that are in force at `now`. With no time, every pool that is listed counts."""
        pools = [pool for pool in _objects(self.get("clobRewards")) if now is None or _in_force(pool, now)]
        return Rewards(
            daily_rate=sum(_figure(pool.get("rewardsDailyRate")) for pool in pools),
            min_size=self.figure("rewardsMinSize"),
            max_spread=round(self.figure("rewardsMaxSpread") / 100, 8),  # Gamma gives cents
        )

    def twap_seconds(self) -> int | None:
        config = self.get("cryptoMarketConfig")
        if not isinstance(config, dict) or config.get("twapEnabled") is False:
            return None
        return int(_figure(config.get("twapLookbackSeconds"))) or None

    def is_crypto_window(self, outcome_names: tuple[str, str]) -> bool:
        """Whether it is an up/down market on a coin. Rows from before the TWAP show that only by their fee type."""
        if outcome_names != ("Up", "Down"):
            return False
        return bool(self.get("cryptoMarketConfig")) or short_text(self.get("feeType")).startswith("crypto")

    def series(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The slugs and the ids of an event's series."""
        listed = _objects(self.get("series"))
        slugs = [*(series.get("slug") for series in listed), self.get("seriesSlug")]
        return _distinct_texts(slugs), _distinct_texts([series.get("id") for series in listed])

    def game(self) -> Game | None:
        """An event's game. One that has no `gameId`, as in cricket, has an id in its metadata."""
        metadata = self.get("eventMetadata")
        game_id = self.get("gameId") or (metadata.get("gameId") if isinstance(metadata, dict) else None)
        if not short_text(game_id):
            return None
        teams = _objects(self.get("teams"))
        names = {short_text(team.get("ordering")): short_text(team.get("name")) for team in teams}
        leagues = [sport.get("sport") for sport in _objects([self.get("sport")])]
        leagues += [team.get("league") for team in teams]
        return attrs.evolve(
            game_state(short_text(game_id), self.get),
            league=next(filter(None, map(short_text, leagues)), ""),
            home=names.get("home") or short_text(self.get("homeTeamName")),
            away=names.get("away") or short_text(self.get("awayTeamName")),
            starts_at=time_or_none(self.get("startTime")),
            status=short_text(self.get("gameStatus")),
        )


def game_state(game_id: str, get: Callable[[str], object]) -> Game:
    """A game with the fields that Gamma and the sports socket name alike."""
    return Game(
        id=game_id,
        live=get("live") is True,
        ended=get("ended") is True,
        score=short_text(get("score")),
        period=short_text(get("period")),
        elapsed=short_text(get("elapsed")),
    )


def short_text(value: object) -> str:
    """A string or a whole number as text of a bounded length. Anything else is empty."""
    return str(value)[:LONGEST_TEXT_CHARS] if type(value) in (str, int) else ""


def read_time(text: str | None) -> datetime | None:
    """One of Gamma's times, in UTC. A bad one raises ValueError."""
    if not text:
        return None
    time = datetime.fromisoformat(text)
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError(f"the time {text} is out of range") from None


def time_or_none(value: object) -> datetime | None:
    try:
        return read_time(short_text(value))
    except ValueError:
        return None


def _figure(value: Any) -> float:
    try:
        number = float(value) if type(value) in (str, int, float) else 0
    except (ValueError, OverflowError):
        return 0
    return number if 0 < number <= LARGEST_FIGURE else 0


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _distinct_texts(values: list[Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(short_text, values))))


def _in_force(pool: dict[str, Any], now: float) -> bool:
    """Its dates are whole UTC days, and both count."""
    start = time_or_none(pool.get("startDate"))
    end = time_or_none(pool.get("endDate"))
    return (start.timestamp() if start else -math.inf) <= now < (end.timestamp() + DAY_SECONDS if end else math.inf)
