"""A sweep from a script and from the command line, and its page."""

import json
import os
import re
import subprocess
import sys

import attrs
import pytest

from pm_engine import sweep
from tests.kit.bets import Band
from tests.kit.process import run

SCRIPT = """
import dataclasses, os, sys
import pm_engine
from pm_engine import Buy, Strategy

@dataclasses.dataclass
class Mine(Strategy):
    limit: float = 1

    def on_market(self, ctx):
        assert sys._getframe().f_code.co_filename.endswith("script.py")
        assert (os.getpid() == parent) == bool(os.environ.get("POLYMARKET_PRIVATE_KEY"))
        if not ctx.state:
            ctx.state["seen"] = True
            print("from a hook")
            yield Buy(ctx.outcomes[0], price=self.limit, shares=10, order_type="FAK")

parent = os.getpid()
for jobs in (2, 1):
    result = pm_engine.sweep(Mine(), "history", {"limit": "0.1..0.9"}, tries=10, jobs=jobs)
    print(result.trials.to_json(orient="records"))
"""


def test_a_script_needs_no_guard_and_its_workers_get_no_secret_and_change_no_try(history):
    (script := history.parent / "script.py").write_text(SCRIPT)
    options = {"cwd": history.parent, "env": os.environ | {"POLYMARKET_PRIVATE_KEY": "0x1"}, "text": True}
    done = subprocess.run([sys.executable, script], capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    in_workers, here = map(json.loads, done.stdout.splitlines())
    assert in_workers == here
    assert ({row["remarks"] for row in here}, len(here)) == ({""}, 10)
    assert len({row["fitted_profit"] for row in here}) > 2


def test_the_command_needs_no_settings_and_writes_its_page(history):
    options = ("--strategy", "dip", "-p", "limit=0.3,0.7", "--walk-forward", 2, "--rank", "sharpe", "--jobs", 1)
    result = json.loads(run("sweep", *options, "--report", "sweep.html", "--json", cwd=history.parent).stdout)
    assert [step["events"]["held_out"] for step in result["steps"]] == [["bet-4", "bet-5"], ["bet-6", "bet-7"]]
    assert result["trials"][0] == result["steps"][-1]["trials"][0]
    assert result["trials"][0]["held_out"]["start"] == "2030-01-01T12:00:24Z"
    assert result["verdict"] in (history.parent / "sweep.html").read_text()


@attrs.define
class Worded(Band):
    word: str = ""


@pytest.fixture
def result(history):
    return sweep(Worded(), history, {"shares": [10, 20], "word": ["<script>"]}, jobs=1)


def test_the_frames_hold_floats_and_printing_gives_the_ranking_and_verdict(result):
    figures = result.trials.filter(regex="^(fitted|held_out)_")
    assert set(map(str, figures.dtypes)) == {"float64"}
    assert result.steps.held_out_profit.tolist() == figures.held_out_profit.tolist()[:1]
    lines = str(result).splitlines()
    assert lines[1] == "Held out 2 events from 2030-01-01T12:00:24Z to 2030-01-01T12:00:31Z"
    assert " ".join(lines[-2:]) == result.verdict


def test_the_page_draws_each_try_in_both_parts_and_keeps_text_as_text(result, tmp_path):
    result.write_report(page := tmp_path / "sweep.html")
    assert ("<script>" in page.read_text(), "&lt;script&gt;" in page.read_text()) == (False, True)
    chart = re.search(r"<figcaption>shares<.*?</figure>", page.read_text(), re.DOTALL)[0]
    zero = float(re.search(r'"zero" d="M0 ([\d.]+)', chart)[1])
    heights = [zero - float(y) for path in re.findall(r'"dots" d="(.*?)"', chart) for y in re.findall(r" (.*?)h", path)]
    per_event = [*result.trials.fitted_profit / 6, *result.trials.held_out_profit / 2]
    assert heights == pytest.approx([profit * heights[-1] / per_event[-1] for profit in per_event], abs=0.5)
    assert "Too few events" in result._repr_html_()
