"""Whatever the source can raise or count has its rule and its metric, and the runbook names only what exists."""

import re
from pathlib import Path

from pm_engine.adapters.alerts.codes import severity_of
from pm_engine.adapters.metrics.families import COUNTS, FAILURES
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.measures import Count
from pm_engine.engine.records.trouble_kinds import LASTING, PAST
from pm_engine.engine.records.troubles import StateCode
from pm_engine.engine.trading.troubles import raised, read

ROOT = Path(__file__).parents[2]


def rows(*headings):
    sections = (ROOT / "docs/runbook.md").read_text().split("\n## ")
    text = "".join(section for section in sections if section.startswith(headings))
    return {name: cells.split(" | ") for name, cells in re.findall(r"(?m)^\| `(\w+)` \| (.*) \|$", text)}


def test_every_code_is_either_a_past_event_or_a_lasting_trouble_with_a_rule_for_when_it_holds():
    assert sorted([*LASTING, *PAST]) == sorted([*AlertCode, *StateCode])
    assert {*raised.RULES, *(code for codes in read.READERS.values() for code in codes)} == LASTING.keys()


def test_troubles_are_listed_by_severity():
    severities = [severity_of(code) for code in LASTING]
    assert severities == sorted(severities, reverse=True)


def test_the_runbook_explains_only_codes_that_exist():
    explained = (ROOT / "docs/runbook.md").read_text().partition("## Alerts")[2].partition("## Prometheus rules")[0]
    codes = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\| ([^|]*)", explained))))
    assert "exit_blocked" in codes
    assert codes <= set(AlertCode)


def test_the_reference_lists_every_code():
    listed = re.findall(r"(?m)^\| `(\w+)` \|", (ROOT / "docs/reference/alerts.md").read_text())
    assert sorted(listed) == sorted([*AlertCode, *StateCode])


def test_the_runbook_gives_each_halt_and_each_prometheus_rule():
    rules = re.findall(r"(?s)alert: (\w+).*?severity: (\w+)", (ROOT / "ops/prometheus/rules.yml").read_text())
    assert {name: cells[0] for name, cells in rows("Prometheus").items()} == dict(rules)
    assert rows("Halts").keys() == set(HaltKind)


def test_every_count_has_a_metric_and_words_on_the_dashboard():
    assert {*COUNTS, *FAILURES.values()} == set(Count)
    worded = re.findall(r"(?m)^  (\w+):", (ROOT / "adapters/operator/page/panels/counts.js").read_text())
    assert set(Count) - set(worded) == {Count.FRAMES}  # which is shown as a rate
