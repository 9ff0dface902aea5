"""Reads the frames of PolyBolt, the venue's price socket. A price counts only under the source that its frame names."""

from collections.abc import Sequence
from typing import Any, get_args

import msgspec

from pm_engine.engine.events import PricesRead
from pm_engine.engine.ports import PriceNews, PriceRefused, ValuesDropped
from pm_engine.engine.records.feed import Payload
from pm_engine.engine.records.feeds import TWAP_SECONDS, PricePoint, PriceSeries, PriceSource

SPOT_CHANNEL = "price.crypto"
TWAP_CHANNEL = "price.crypto.twap"
FUTURE_SECONDS = 5  # a point stamped further ahead would make the true ones after it look old
HIGHEST_PRICE = 1e12
VALUE_TOLERANCE = 0.01  # between a point's exact value and its rounded one
MOST_POINTS = 5000  # in a snapshot, which has about 120
MOST_MISSED = 2**31

# What each error code means. No text of the server's is repeated, since it has been sent secrets.
ERRORS = {
    "auth_invalid": "the API key was refused. Correct the POLYMARKET_API_ variables, or unset them",
    "auth_expired": "the API key has expired",
    "auth_required": "the API key was not accepted",
    "auth_unavailable": "the venue cannot check API keys at present",
    "auth_attempts": "there were too many tries to sign in",
    "chainlink_key_required": (
        "the venue wants a Chainlink key for it. Check CHAINLINK_API_KEY, or, if the source is pyth, "
        'which lacks some coins, use source="binance"'
    ),
    "provider_required": "the venue did not take its source. Upgrade pm-engine",
    "bad_filter": "the venue does not know its coin or its source. Check the symbol",
    "bad_channel": "the venue no longer has its channel. Upgrade pm-engine",
    "bad_op": "the venue did not understand the request. Upgrade pm-engine",
    "sub_limit": "the socket has too many subscriptions. Declare fewer prices",
    "rate_limited": "the venue saw too many requests",
}


class _Point(msgspec.Struct):
    timestamp: Any = None  # in milliseconds
    value: Any = None
    full_accuracy_value: Any = None


class _Payload(_Point):
    symbol: str = ""
    source: str = ""
    window_seconds: int = TWAP_SECONDS
    data: list[_Point] | None = None  # of a snapshot


class PriceFrame(msgspec.Struct):
    """An answer to a request, which has an `op`, or prices, which have a `payload`."""

    op: str = ""
    code: str = ""
    channel: str = ""
    provider: str = ""
    dropped: int = 0
    payload: _Payload | None = None

    @property
    def problem(self) -> str:
        return ERRORS.get(self.code, "the venue answered with an error that this release does not know")


_decode = msgspec.json.Decoder(PriceFrame, strict=False).decode


def read_price_frame(payload: Payload) -> PriceFrame | None:
    try:
        return _decode(payload)
    except (ValueError, RecursionError):
        return None


def subscription(series: PriceSeries) -> dict[str, Any]:
    channel, symbol = _route(series)
    window = {"window_seconds": TWAP_SECONDS} if series.twap else {}
    return {"channel": channel, "filter": {"symbol": symbol, **window, "provider": series.source}}


class PriceReader:
    """Reads the frames of one connection, on which these series were asked for in one request."""

    def __init__(self, asked: Sequence[PriceSeries]) -> None:
        self._served = {(*_route(series), str(series.source)): series for series in asked}
        self._unanswered = list(asked)
        self._explained: set[tuple[str, str]] = set()  # the routes whose frames of another source were told of

    def read(self, payload: Payload, now: float) -> list[PriceNews]:
        frame = read_price_frame(payload)
        if frame and frame.payload:
            return self._read_prices(frame, frame.payload, now)
        if frame and frame.op in ("subscribed", "error"):
            return self._read_answer(frame)
        return [] if frame and frame.op else [ValuesDropped(1)]

    def _read_prices(self, frame: PriceFrame, payload: _Payload, now: float) -> list[PriceNews]:
        route = frame.channel, payload.symbol.lower()
        series = self._served.get((*route, payload.source.lower()))
        if series is None or (series.twap and payload.window_seconds != TWAP_SECONDS):
            return [ValuesDropped(1), *self._wrong_source(route, payload)]
        given = [payload] if payload.data is None else payload.data
        points = sorted(filter(None, (_read_point(point, now) for point in given[-MOST_POINTS:])))
        news: list[PriceNews] = []
        if points:
            news.append(PricesRead(series, points, min(max(frame.dropped, 0), MOST_MISSED)))
        if len(points) < len(given):
            news.append(ValuesDropped(len(given) - len(points)))
        return news

    def _wrong_source(self, route: tuple[str, str], payload: _Payload) -> list[PriceNews]:
        """Tell, once a connection, the series for which a frame may have been meant."""
        meant = [series for series in self._served.values() if _route(series) == route]
        if not meant or route in self._explained:
            return []
        self._explained.add(route)
        problem = _served_by(payload.source)
        if payload.window_seconds != TWAP_SECONDS:
            problem = f"the venue sends an average over another time than {TWAP_SECONDS} s. Its values are dropped"
        return [PriceRefused(series, problem) for series in meant]

    def _read_answer(self, frame: PriceFrame) -> list[PriceNews]:
        """An answer names only its channel. Those of one channel come in the order of the request."""
        if frame.op == "error" and not frame.channel:
            answered = list(self._unanswered)
        else:
            answered = [series for series in self._unanswered if _route(series)[0] == frame.channel][:1]
        news: list[PriceNews] = []
        for series in answered:
            self._unanswered.remove(series)
            if frame.op == "error" or frame.provider.lower() not in ("", series.source):
                del self._served[(*_route(series), series.source)]
                self._explained.add(_route(series))
                news.append(PriceRefused(series, frame.problem if frame.op == "error" else _served_by(frame.provider)))
        return news


def _route(series: PriceSeries) -> tuple[str, str]:
    """Its channel, and its symbol as the venue spells it."""
    return TWAP_CHANNEL if series.twap else SPOT_CHANNEL, series.symbol.replace("/", "")


def _served_by(source: str) -> str:
    name = source.lower() if source.lower() in get_args(PriceSource) else "another source"
    return f"the venue serves {name} in its place, and those values are dropped. Name a source that has this coin"


def _read_point(point: _Point, now: float) -> PricePoint | None:
    """None for garbage. The rounded value checks the exact one, which the older price topics scaled by 10^18."""
    try:
        at = point.timestamp / 1000
        price = float(point.full_accuracy_value)
        rounded = price if point.value is None else float(point.value)
    except (TypeError, ValueError, OverflowError):
        return None
    sound = 0 < price < HIGHEST_PRICE and abs(rounded - price) <= VALUE_TOLERANCE * price
    return PricePoint(at, price) if sound and 1e9 < at <= now + FUTURE_SECONDS else None
