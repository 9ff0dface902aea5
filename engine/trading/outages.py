"""Keeps since when each feed has been down, for the health snapshot, and alerts of one that stays down.

The core sees the outages of its own feeds (`own_feeds.py`). Those of declared feeds are reported by their tasks.
"""

from collections import Counter
from collections.abc import Sequence

from pm_engine.engine.journal import Journal
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.health import Feed, Outage, feed_of

FEED_ALERT_SECONDS = 60  # one that comes back sooner raises no alert


class FeedOutages:
    """An outage's name is its feed, followed by the part of it if it has parts."""

    def __init__(self, journal: Journal) -> None:
        self.since: dict[str, float] = {}  # by name, of those that last
        self.counts: Counter[str] = Counter()  # by name, of this run
        self._journal = journal
        self._texts: dict[str, str] = {}

    def note(self, feed: Feed, outages: Sequence[Outage], now: float) -> None:
        """These are all of the feed's outages. One that is already known keeps its start."""
        by_name = {f"{feed} {outage.part}".rstrip(): outage for outage in outages}
        for name in [name for name in self.since if feed_of(name) is feed and name not in by_name]:
            del self.since[name]
        for name, outage in by_name.items():
            if name not in self.since:
                self.since[name] = now - outage.seconds
                self.counts[name] += 1
            self._texts[name] = outage.text
            if outage.text and now - self.since[name] >= FEED_ALERT_SECONDS:
                self._journal.alert(Alert(AlertCode.FEED_DOWN, self.describe(name, now), now, subject=name))

    def names_of(self, feed: Feed) -> tuple[str, ...]:
        """Those of all its outages in this run."""
        return tuple(name for name in self.counts if feed_of(name) is feed)

    def describe(self, name: str, now: float) -> str:
        """The words for an outage that lasts. They are empty if another alert has given its cause."""
        seconds = now - self.since[name]
        return self._texts[name].replace("{}", f"{seconds // 60:.0f} min" if seconds >= 60 else f"{seconds:.0f} s", 1)
