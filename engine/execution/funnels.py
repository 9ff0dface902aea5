"""Counts what becomes of each strategy's intents."""

from collections import Counter, defaultdict

from pm_engine.engine.records.refusals import Reason


class Funnels:
    def __init__(self) -> None:
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by strategy and line
        # By strategy, the latest detail of each reason for which it was refused under the present settings.
        self.details: defaultdict[str, dict[Reason, str]] = defaultdict(dict)

    def refused(self, strategy: str, reason: Reason, detail: str) -> None:
        self.counts[strategy][str(reason)] += 1
        self.details[strategy][reason] = detail
