"""Serves the archive's files under their real paths, for the hours that the real archive covers."""

import hashlib
import math
import re
from datetime import UTC, datetime
from functools import lru_cache

import attrs

from pm_engine.adapters.sim.archive.messages import HOUR, messages_in_hour
from pm_engine.adapters.sim.past.markets import Past
from pm_engine.adapters.sim.rest import RefusalError, Reply, Request, Routes
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import Json, encode

PUBLISHED_AFTER_SECONDS = 1800  # from the end of an hour
CACHED_FILES = 16

PMXT_PATH = re.compile(r"/archive/pmxt/v2/polymarket_orderbook_(\d{4}-\d\d-\d\d)T(\d\d)\.parquet")
V3_PATH = re.compile(r"/archive/v3/(\d{4}-\d\d-\d\d)/(\d\d)/(?:\1T\2\.parquet|manifest\.json)")
V31_PATH = re.compile(r"/archive/v3\.1/(\d{4}-\d\d-\d\d)/(\d\d)/\1T\2\.(?:weather\.parquet|manifest\.json)")

# The starts of each layout's first and last hours.
PMXT_HOURS = datetime(2026, 4, 13, 19, tzinfo=UTC).timestamp(), datetime(2026, 8, 9, 23, tzinfo=UTC).timestamp()
V3_HOURS = datetime(2026, 8, 18, 6, tzinfo=UTC).timestamp(), math.inf
V31_HOURS = datetime(2026, 10, 27, tzinfo=UTC).timestamp(), math.inf


class Archive:
    def __init__(self, past: Past, timeline: Timeline) -> None:
        self._past = past
        self._timeline = timeline
        # A client reads one file in many ranges.
        self._pmxt = lru_cache(CACHED_FILES)(self._write_pmxt)
        self._v3 = lru_cache(CACHED_FILES)(self._write_v3)
        self._v31 = lru_cache(CACHED_FILES)(self._write_v31)
        self.routes: Routes = {
            "GET /archive/**": self._get,
            "HEAD /archive/**": lambda request: attrs.evolve(self._get(request), body=b""),
        }

    def _get(self, request: Request) -> Reply:
        try:
            data = self._file(request.path)
        except ImportError as error:
            raise RefusalError("the simulator's archive needs pyarrow: pip install '.[parquet]'", 501) from error
        kind = "application/json" if request.path.endswith(".json") else "application/octet-stream"
        headers = {"content-type": kind, "accept-ranges": "bytes", "etag": f'"{hashlib.sha256(data).hexdigest()[:32]}"'}
        status = 200
        if request.headers.get("if-range", headers["etag"]) == headers["etag"] and (span := _range(request, len(data))):
            start, end = span
            headers["content-range"] = f"bytes {start}-{end - 1}/{len(data)}"
            status = 206
            data = data[start:end]
        return Reply(status, data, headers | {"content-length": str(len(data))})

    def _file(self, path: str) -> bytes:
        if hour := self._published_hour(PMXT_PATH.fullmatch(path), *PMXT_HOURS):
            return self._pmxt(hour)
        if hour := self._published_hour(V3_PATH.fullmatch(path), *V3_HOURS):
            data, products = self._v3(hour)
            return _manifest(hour, data, products) if path.endswith(".json") else data
        if hour := self._published_hour(V31_PATH.fullmatch(path), *V31_HOURS):
            return _list_of_files(hour) if path.endswith(".json") else self._v31(hour)
        raise RefusalError("not found", 404)

    def _published_hour(self, match: re.Match[str] | None, first: float, last: float) -> int | None:
        """The start of the hour that a path names, if the archive has it."""
        if not match:
            return None
        try:
            hour = int(datetime.fromisoformat(f"{match[1]}T{match[2]}:00Z").timestamp())
        except ValueError:
            return None
        last = min(last, self._timeline.now - HOUR - PUBLISHED_AFTER_SECONDS)
        return hour if first <= hour <= last and hour not in self._past.missing_hours else None

    def _write_pmxt(self, hour: int) -> bytes:
        from pm_engine.adapters.sim.archive.parquet import pmxt_file

        return pmxt_file(messages_in_hour(self._past, hour))

    def _write_v3(self, hour: int) -> tuple[bytes, Json]:
        from pm_engine.adapters.sim.archive.parquet import v3_file

        return v3_file(messages_in_hour(self._past, hour), hour)

    def _write_v31(self, hour: int) -> bytes:
        from pm_engine.adapters.sim.archive.parquet import v31_file

        return v31_file(messages_in_hour(self._past, hour))


def _list_of_files(hour: int) -> bytes:
    """The manifest of `v3.1`, which has a file for each category of market."""
    name = f"{datetime.fromtimestamp(hour, UTC):%Y-%m-%dT%H}.weather.parquet"
    return encode({"files": [{"file": name, "category": "weather", "role": "lean"}]}).encode()


def _manifest(hour: int, data: bytes, products: Json) -> bytes:
    start = datetime.fromtimestamp(hour, UTC)
    manifest = {
        "hour": f"{start:%Y-%m-%d/%H}",
        "hour_utc": start.isoformat(),
        "file": f"{start:%Y-%m-%dT%H}.parquet",
        "bytes": len(data),
        "sha256": hashlib.sha256(data).hexdigest(),
        "row_count": sum(product["row_count"] for product in products.values()),
        "layout": "union-event-sorted-v1",
        "served_verbatim": True,
        "products": products,
    }
    return encode(manifest).encode()


def _range(request: Request, size: int) -> tuple[int, int] | None:
    """The start and end of the one range that is asked for. Any other `Range` is ignored, as HTTP allows."""
    match = re.fullmatch(r"bytes=(\d{0,18})-(\d{0,18})", request.headers.get("range", ""))
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if first:
        start, end = int(first), min(int(last or size) + 1, size)
    else:
        start, end = max(size - int(last), 0), size
    if start >= end:
        raise RefusalError("range not satisfiable", 416).with_headers({"content-range": f"bytes */{size}"})
    return start, end
