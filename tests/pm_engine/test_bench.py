"""The comparison in ops/bench still drives pm-engine, and finds its orders right."""

import subprocess
import sys
from pathlib import Path

import pytest

VERSUS = Path(__file__).parents[2] / "ops/bench/versus.py"


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")
def test_the_comparison_gives_a_table_for_pm_engine_alone(tmp_path):
    options = ["--jobs", "latency", "flood", "trading", "--shapes=4x5-busy", "--runs=1", "--frames=500", "--orders=2"]

    result = subprocess.run([sys.executable, VERSUS, *options], cwd=tmp_path, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    titles, _, *rows = (line.strip("| ").split(" | ") for line in result.stdout.splitlines())
    assert titles == ["Markets, and levels a side", "4 and 5, busy"]
    figures = {title: float(cell.replace(",", "")) for title, cell in rows}
    assert {title.split(",")[0] for title in figures} == {
        "Trigger to cancel",
        "Trigger to order",
        "One disk flush",
        "Flood on one core",
        "Backtest with a fill every 50 frames",
    }
