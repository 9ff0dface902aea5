"""What the user asked to download, read from the options and the settings."""

import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import attrs
import msgspec

from pm_engine.config.settings import PRODUCTION, Settings, VenueTable
from pm_engine.config.settings_file import SettingsFile
from pm_engine.download.selection import Selection
from pm_engine.download.spans import Span
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.universe import UniverseFilter
from pm_engine.formatting.times import seconds_of, text_of

# The venue's replies can be five minutes old, so a later time could be stored as complete when it is not.
SETTLED_AFTER_SECONDS = 360
VENUE_OPENED = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
URL_KEYS = ("gamma_url", "data_url", "archive_url")


@attrs.frozen(kw_only=True)
class Request:
    selection: Selection
    period: Span
    history: Path
    gamma_url: str
    data_url: str
    archive_url: str | None
    books: bool | None = None  # None leaves it to their size
    non_commercial: bool = False
    yes: bool = False
    dry_run: bool = False


def request_of(file: SettingsFile | None, history: Path, now: float, **options: Any) -> Request:
    """`options` are the command's."""
    gamma_url, data_url, archive_url = urls_of(file, options)
    return Request(
        selection=selection_of(file, options["tag"], options["slug"], options["series"]),
        period=period_of(options["start"], options["end"], options["days"], now),
        history=history,
        gamma_url=gamma_url,
        data_url=data_url,
        archive_url=archive_url,
        **{name: options[name] for name in ("books", "non_commercial", "yes", "dry_run")},
    )


def period_of(start: str | None, end: str | None, days: float | None, now: float) -> Span:
    settled = now - SETTLED_AFTER_SECONDS
    last = seconds_of(end, "--end") if end else settled
    if days is not None and not days > 0:
        raise RefusedError("--days must be a number above zero.")
    if start and not days:
        first = seconds_of(start, "--start")
    elif days and not start:
        first = min(last, settled) - days * 86_400
    else:
        raise RefusedError("Give either --start or --days.")
    if not first < settled:
        raise RefusedError(
            f"--start must be before {text_of(settled)}, as the venue's history is complete only to then."
        )
    period = int(max(first, VENUE_OPENED)), int(min(last, settled))
    if period[0] >= period[1]:
        raise RefusedError("--start must be before --end, and --end after 2019. The end itself is not included.")
    return period


def selection_of(
    file: SettingsFile | None, tags: Sequence[str], slugs: Sequence[str], series: Sequence[str]
) -> Selection:
    """The options replace all of the settings' `[universe]`."""
    tags, slugs, series = _names("--tag", tags), _names("--slug", slugs), _names("--series", series)
    if tags or series:
        return Selection(UniverseFilter(tags=tags, slug_parts=slugs, series=series))
    if slugs:
        return Selection(UniverseFilter(), slugs)
    if not file:
        raise RefusedError("There is no settings file to say what to download. Give --tag, --slug or --series.")
    universe = file.settings.universe.filter
    if universe.min_volume_24h or universe.min_liquidity:
        print(
            "The venue keeps no past volume or liquidity, so this download ignores universe.min_volume_24h and "
            "min_liquidity. A backtest of it needs them set to 0.",
            file=sys.stderr,
        )
    return Selection(UniverseFilter(tags=universe.tags, slug_parts=universe.slug_parts, series=universe.series))


def urls_of(file: SettingsFile | None, options: Mapping[str, str | None]) -> tuple[str, str, str | None]:
    """Those of `URL_KEYS`. Once one of the venue's is not Polymarket's, none has a default, so that a history never
    mixes a test's data with real data.
    """
    file = file or SettingsFile(Path(), Settings())
    urls = {}
    for key in URL_KEYS:
        if given := options[key]:
            urls[key] = _checked_option(key, given)
        elif getattr(file.settings.venue, key):
            urls[key] = file.url(key)
    venue_keys = [key for key in ("gamma_url", "data_url") if urls.get(key, PRODUCTION[key]) != PRODUCTION[key]]
    if not venue_keys and file.settings.venue.url("clob_url") == PRODUCTION["clob_url"]:
        urls = PRODUCTION | urls
    for key in ("gamma_url", "data_url"):
        if key not in urls:
            raise RefusedError(
                f"Another venue is named, so no URL falls back to Polymarket. Give {_option(key)}, or set venue.{key}."
            )
    return urls["gamma_url"], urls["data_url"], urls.get("archive_url")


def _checked_option(key: str, url: str) -> str:
    try:
        venue = msgspec.convert({key: url.strip()}, VenueTable)
        return SettingsFile(Path(), Settings(venue=venue)).url(key)
    except (ValueError, RefusedError):
        raise RefusedError(f"{_option(key)} is not a usable URL. Write it as https://example.com/path.") from None


def _option(key: str) -> str:
    return "--" + key.replace("_", "-")


def _names(option: str, given: Sequence[str]) -> tuple[str, ...]:
    """In any letter case, several to an option, and with a page's address for its slug."""
    names = [name.strip().lower() for each in given for name in each.split(",")]
    try:
        names = [urlsplit(name).path.rstrip("/").rpartition("/")[2] if "/" in name else name for name in names]
    except ValueError:
        names = [""]
    if not all(len(name.split()) == 1 for name in names):
        raise RefusedError(f"{option} takes slugs, such as highest-temperature: one is empty or has a space in it.")
    return tuple(dict.fromkeys(names))
