"""What each path answers. It is worked out on request, so an engine that nobody scrapes pays nothing."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest
from prometheus_client.core import Metric

from pm_engine.adapters.metrics.families import NAMESPACE, families
from pm_engine.engine.records.health import Feed, HealthSnapshot
from pm_engine.engine.records.phases import Phase


class HttpResponse(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


class Pages:
    def __init__(self, health: Callable[[], HealthSnapshot], mode: str) -> None:
        self._health = health
        self._mode = mode
        self._process = ProcessCollector(NAMESPACE, registry=None)

    def get(self, path: str) -> HttpResponse:
        match path:
            case "/metrics":
                return HttpResponse(200, generate_latest(self), CONTENT_TYPE_PLAIN_0_0_4)
            case "/healthz":  # the loop that answers is the one that trades
                return HttpResponse(200, b"ok\n")
            case "/readyz":
                reasons = "".join(f"{reason}\n" for reason in _reasons_not_ready(self._health()))
                return HttpResponse(503, reasons.encode()) if reasons else HttpResponse(200, b"ready\n")
        return HttpResponse(404, b"There are /metrics, /healthz and /readyz.\n")

    def collect(self) -> Iterator[Metric]:
        yield from families(self._health(), self._mode)
        yield from self._process.collect()


def _reasons_not_ready(health: HealthSnapshot) -> Iterator[str]:
    """Why the engine is not ready. A halt is no reason, or a deployment would wait for ever on a drained engine."""
    if health.phase is not Phase.RUNNING:
        yield f"the phase is {health.phase}"
    elif not health.warm:
        yield f"warming up: {health.trusted_books} of {health.books} books are trusted"
    if Feed.MARKET in health.feeds_down:
        yield "the market feed is down"
    if not health.account_known:
        yield "our orders and fills have not lately been read from the venue"
