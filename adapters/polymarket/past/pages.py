"""Follows the cursors of a Data API route."""

from collections.abc import AsyncGenerator
from typing import Any, TypeVar

from pm_engine.adapters.polymarket.data_api import DataApi, IndexPage
from pm_engine.engine.errors import VenueError

T = TypeVar("T")
REQUESTS_A_WINDOW = 150  # of the 300 for trades that the Data API allows an address, on which an engine may be trading


async def pages(
    api: DataApi, path: str, shape: type[IndexPage[T]], query: dict[str, Any]
) -> AsyncGenerator[list[T], None]:
    """The filters go with every page, since a cursor does not carry them. A walk that cannot end raises."""
    cursors = set()
    params = query
    while True:
        page = await api.http.json("GET", api.url + path, shape, params=params)
        yield page.data or []
        cursor = page.pagination.next_cursor
        if not cursor and page.pagination.has_more is not True:
            return
        if not cursor or cursor in cursors or not page.data:
            raise VenueError(f"GET {path}: an empty page before the last, or an empty or repeated cursor")
        cursors.add(cursor)
        params = {**query, "cursor": cursor}
