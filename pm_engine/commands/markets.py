"""Lists the events and markets that the settings select."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import trio

from pm_engine.app.wiring import open_network, read_universe
from pm_engine.config.settings_file import SettingsFile, read_settings
from pm_engine.engine.errors import VenueError
from pm_engine.engine.ports import CatalogReading
from pm_engine.engine.records.markets import Event
from pm_engine.formatting.display import counted, printable, table


def list_markets(config: Path, as_json: bool) -> None:
    found = trio.run(_discover, read_settings(config))
    if as_json:
        print(msgspec.json.encode([_as_json(event) for event in found.events]).decode())
    else:
        for event in found.events:
            print(*_describe(event), "", sep="\n")
        markets = sum(market.tradable for event in found.events for market in event.markets)
        selected = f"{counted(len(found.events), 'event')} with {counted(markets, 'open market')}"
        print(f"{selected}; {counted(found.filtered_out, 'event')} filtered out")
    for problem in found.unreadable:
        print(f"Skipped {printable(problem)}", file=sys.stderr)


async def _discover(file: SettingsFile) -> CatalogReading:
    async with open_network() as network:
        try:
            return await read_universe(file, network)
        except VenueError as error:
            raise VenueError(f"the listings are incomplete ({error})") from None


def _as_json(event: Event) -> dict[str, Any]:
    """Its fields, with each raw row as an object and not as text."""
    fields: dict[str, Any] = msgspec.to_builtins(event)
    for each in (fields, *fields["markets"]):
        each["raw"] = msgspec.Raw(each.pop("raw_json"))
    return {**fields, "ranks": event.ranks()}


def _describe(event: Event) -> Iterator[str]:
    ranks = event.ranks()
    yield printable(f"{event.title}  ({event.slug})")
    yield from table(
        ("rank", "price", "tick", "fee rate", "24 h volume", "state", "market"),
        (
            (
                ranks.get(market.id, "-"),
                "-" if market.no_price is None else f"{1 - market.no_price:.4g}",
                market.tick,
                market.fees.rate,
                f"{market.volume_24h:,.0f}",
                market.state,
                market.title or market.question,
            )
            for market in event.markets
        ),
    )
