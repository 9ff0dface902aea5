"""Times as users give and read them. A time with no zone is refused, since it is ambiguous."""

import re
from datetime import UTC, date, datetime

from pm_engine.engine.errors import RefusedError


def seconds_of(time: date | str, name: str) -> float:
    """The time in seconds since 1970. A bare date is midnight UTC. `name` is what an error calls the value."""
    example = "Write it as 2026-07-03 or 2026-07-03T14:30Z."
    if not isinstance(time, datetime):
        text = re.sub(r" ?(UTC|GMT)$", "Z", str(time).strip().upper())
        try:
            day = len(text) <= len("2026-07-03") and date.fromisoformat(text)
            time = datetime(day.year, day.month, day.day, tzinfo=UTC) if day else datetime.fromisoformat(text)
        except ValueError:
            raise RefusedError(f"{name} is not a time: {time!r}. {example}") from None
    if time.tzinfo is None:
        raise RefusedError(f"{name} has no time zone. {example}")
    return time.timestamp()


def text_of(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
