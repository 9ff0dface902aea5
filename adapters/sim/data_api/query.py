"""What all the Data API's routes share: parameter names, errors, pages and the cache in front of them."""

import base64
import re
from bisect import bisect_right
from collections.abc import Callable
from operator import itemgetter

import attrs

from pm_engine.adapters.sim.chain.evm import is_address
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.rest import RefusalError, Request
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import Json, digest

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
MOST_CONDITIONS = 20
MOST_EVENTS = 20
MAX_EVENT_ID = 2**31 - 1

Handler = Callable[[Request], Json]
SortKey = tuple[int, ...]


def canonical_name(parameter: str) -> str:
    """A parameter may be spelt in camel case too, and `condition` is `condition_id`."""
    name = re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), parameter)
    return "condition_id" if name == "condition" else name


def invalid(text: str, parameter: str) -> RefusalError:
    return RefusalError(text, code="invalid_request", parameter=parameter, retryable=False, trace_id=digest(text)[:32])


class Cache:
    """Answers a repeated URL with its earlier reply, as the CDN in front of the Data API does."""

    def __init__(self, timeline: Timeline, faults: Faults) -> None:
        self._timeline = timeline
        self._faults = faults
        self._replies: dict[str, tuple[float, Json]] = {}  # by URL, with the time at which each expires

    def in_front_of(self, handler: Handler, seconds: float) -> Handler:
        def answer(request: Request) -> Json:
            now = self._timeline.now
            url = f"{request.path}?{request.query}"
            self._replies = {key: entry for key, entry in self._replies.items() if now < entry[0]}
            if url not in self._replies or not self._faults.data_api_caches:
                query = {canonical_name(name): values for name, values in request.query.items()}
                self._replies[url] = now + seconds, handler(attrs.evolve(request, query=query))
            return self._replies[url][1]

        return answer


def user_of(request: Request) -> str:
    if not (wallet := request.parameter("user")):
        raise invalid("required query param 'user' not provided", "user")
    if not is_address(wallet):
        raise invalid(f"invalid user: {wallet}", "user")
    return wallet.lower()


def conditions_of(request: Request) -> list[str]:
    wanted = [each for each in request.parameter("condition_id").lower().split(",") if each]
    for condition_id in wanted:
        if not re.fullmatch("0x[0-9a-f]{64}", condition_id):  # so Gamma's short form of a v2 id is refused
            raise invalid(f"invalid condition id: {condition_id}", "condition")
    if len(set(wanted)) > MOST_CONDITIONS:
        raise invalid(f"at most {MOST_CONDITIONS} condition ids", "condition")
    return wanted


def choice_of(request: Request, name: str, *choices: str) -> str:
    """One of a parameter's few values. The first is its default."""
    if (value := request.parameter(name, choices[0]).upper()) not in choices:
        raise invalid(f"{name} must be one of {', '.join(choices)}", name)
    return value


def event_ids_of(request: Request) -> list[str]:
    wanted = [each for each in request.parameter("event_id").split(",") if each]
    if not all(re.fullmatch("[0-9]{1,10}", each) and 0 < int(each) <= MAX_EVENT_ID for each in wanted):
        raise invalid("event_id must hold positive 32-bit integers", "event_id")
    if len(set(wanted)) > MOST_EVENTS:
        raise invalid(f"at most {MOST_EVENTS} event ids", "event_id")
    return wanted


def page_of(request: Request, rows: list[Json]) -> Json:
    """A page whose cursor counts rows."""
    return page_after(request, [((index,), row) for index, row in enumerate(rows)])


def page_after(
    request: Request,
    rows: list[tuple[SortKey, Json]],
    default_limit: int = DEFAULT_LIMIT,
    max_limit: int = MAX_LIMIT,
    most_rows: int | None = None,
) -> Json:
    """A page of `rows`, which are sorted by their keys.

    A cursor is opaque to clients. It holds the key of the last row served, and a page size that wins over `limit`. It
    holds no filter, so a client that leaves one out on a later page gets other rows, and no error.
    """
    if "offset" in request.query:
        raise invalid("offset is not supported; use cursor", "offset")
    start = 0
    limit = request.number("limit", default_limit)
    if cursor := request.parameter("cursor"):
        try:
            limit, *after = map(int, base64.urlsafe_b64decode(cursor).split(b":"))
        except ValueError as error:
            raise invalid("invalid cursor", "cursor") from error
        start = bisect_right(rows, tuple(after), key=itemgetter(0))
    if not 1 <= limit <= max_limit:
        raise invalid(f"limit must be from 1 to {max_limit}", "limit")
    limit = min(limit, most_rows or limit)
    end = start + limit
    following = None
    if end < len(rows):
        following = base64.urlsafe_b64encode(":".join(map(str, (limit, *rows[end - 1][0]))).encode()).decode()
    pagination = {"limit": limit, "offset": start, "has_more": following is not None, "next_cursor": following}
    return {"data": [row for _, row in rows[start:end]], "pagination": pagination}
