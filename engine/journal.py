"""Collects what must be stored. Nothing in a batch takes effect outside the core until it is on disk."""

from pm_engine.engine.effects import Batch
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.stored import OutboxEvent, StoredRecord
from pm_engine.engine.records.trouble_kinds import LASTING
from pm_engine.engine.records.troubles import RaisedAlert
from pm_engine.engine.util.throttle import Throttle

BACKLOG_SECONDS = 2
REPEAT_ALERTS_SECONDS = 300


class Journal:
    def __init__(self) -> None:
        self.pending = Batch()
        self.commits = 0
        self.raised: dict[tuple[AlertCode, str], RaisedAlert] = {}  # by code and subject, until their cause has gone
        self._writing_since: float | None = None
        self._alerts = Throttle(REPEAT_ALERTS_SECONDS)

    @property
    def idle(self) -> bool:
        return self._writing_since is None and not self.pending.rows

    @property
    def commits_needed(self) -> int:
        """The count of commits at which everything so far is stored."""
        return self.commits + (self._writing_since is not None) + bool(self.pending.rows)

    def commit_seconds(self, now: float) -> float:
        """How long the commit under way has taken so far, or 0."""
        return 0 if self._writing_since is None else now - self._writing_since

    def backlogged(self, now: float) -> bool:
        return self.commit_seconds(now) > BACKLOG_SECONDS

    def save(self, row: StoredRecord) -> None:
        self.pending.rows.append(row)

    def publish(self, record: OutboxEvent) -> None:
        self.pending.rows.append(record)
        self.pending.published.append(record)

    def alert(self, alert: Alert) -> None:
        key = alert.code, alert.subject
        if raised := self.raised.get(key):
            raised.latest = alert
            raised.times += 1
        elif alert.code in LASTING:
            self.raised[key] = RaisedAlert(alert, since=alert.at)
        if self._alerts.allows(key, alert.at):
            self.publish(alert)

    def clear(self, *codes: AlertCode, subject: str | None = None) -> None:
        """The cause of the alerts with these codes has gone: of all of them, or of those with this subject."""
        for key in [key for key in self.raised if key[0] in codes and subject in (None, key[1])]:
            del self.raised[key]

    def repeat_due(self, now: float) -> float:
        """When an alert that is raised at every tick would next be published."""
        return self._alerts.next_lapse(now)

    def take(self, now: float) -> Batch:
        batch, self.pending, self._writing_since = self.pending, Batch(), now
        batch.at = now
        return batch

    def written(self) -> None:
        self.commits += 1
        self._writing_since = None
