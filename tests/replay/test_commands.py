import json
import os
import re
import signal
import subprocess

import pytest
from distributed import LocalCluster

from pm_engine.adapters.history.tape import tapes_in
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.engine.events import PricesRead
from tests.kit.process import COMMAND, run, simulator, started, until
from tests.kit.tapes import books, listed, random_walk, write_tape

DIP = '[[strategy]]\nuse = "dip"\n'
PRICED = """
from pm_engine import Input, Strategy, feeds

class Priced(Strategy):
    inputs = {"btc": feeds.price("btc/usd"), "own": Input(lambda: 21, every=60)}

    def on_tick(self, ctx):
        pass
"""
UP_OR_DOWN = '[universe]\ntags = ["up-or-down"]\n'
SHAKY = """
from pm_engine import Input, Strategy

class Shaky(Strategy):
    inputs = {"high": Input(lambda: 21, every=60)}

    def on_tick(self, ctx):
        raise ValueError("<b>")
"""
GRID = ("--param", "limit=0.3,0.5", "--param", "gain=0.01,0.04")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "pm-engine.toml").write_text(DIP)
    write_tape(tmp_path, [(0, listed(3)), *random_walk(3, 0, 200)])
    return tmp_path


def answer(*arguments, cwd, **options):
    result = run(*arguments, "--json", cwd=cwd, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_real_paper_run_replays_to_its_digest_under_any_hash_seed(tmp_path):
    with simulator("--events", 6, cwd=tmp_path) as venue:
        tables = '[history]\nrecord = true\n[operator]\nlisten = "127.0.0.1:0"\n[[strategy]]\nuse = "quoter"\n'
        (tmp_path / "pm-engine.toml").write_text(venue + tables + DIP)
        digest = re.search(r"Digest (\w+)", run("run", "--for", 6, cwd=tmp_path).stdout)[1]
    before, real = (tmp_path / "data/pm-engine.db").read_bytes(), answer("status", cwd=tmp_path)
    for seed in ("1", "2", "random"):
        result = answer("backtest", cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed})
        assert (result["digest"], result["orders"]) == (digest, real["orders"])
    assert real["orders"]
    assert (tmp_path / "data/pm-engine.db").read_bytes() == before


def test_record_and_the_demo_each_leave_a_history_and_no_store(tmp_path):
    with simulator(cwd=tmp_path) as venue:
        (tmp_path / "pm-engine.toml").write_text('mode = "live"\n' + venue + DIP)
        assert run("record", "--for", 2, cwd=tmp_path).returncode == 0
    assert run("demo", "--for", 2, "--history", "shown", cwd=tmp_path).returncode == 0
    for history in ("history", "shown"):
        assert answer("backtest", "--history", history, cwd=tmp_path)["frames"] > 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["history", "pm-engine.toml", "shown"]


def test_record_takes_the_feeds_that_the_strategies_declare_and_runs_none_of_their_code(tmp_path):
    def holds_a_price():
        entries = (entry for tape in tapes_in(tmp_path / "history") for _, entry in tape.entries(read_frames))
        return any(isinstance(entry, PricesRead) for entry in entries)

    (tmp_path / "priced.py").write_text(PRICED)
    with simulator("--world", "updown", cwd=tmp_path) as venue:
        (tmp_path / "pm-engine.toml").write_text(f'{venue}{UP_OR_DOWN}[[strategy]]\nuse = "priced.py"')
        with started("record", cwd=tmp_path) as recorder:
            recorder.shows("phase running")
            until(holds_a_price)
        (tmp_path / "priced.py").write_text(PRICED.replace('"btc/usd"', '"btc/usd", twap=True'))
        refused = run("record", cwd=tmp_path, env=os.environ | {"CHAINLINK_API_KEY": ""})
        assert (refused.returncode, "CHAINLINK_API_KEY" in refused.stderr) == (78, True)
    (tmp_path / "priced.py").write_text(PRICED)
    (note,) = answer("backtest", cwd=tmp_path)["notes"]
    assert note.startswith("The history lacks the input own of priced")


def test_a_recorder_does_not_pass_for_the_engine_and_names_a_missing_secret(tmp_path):
    with simulator(cwd=tmp_path) as venue:
        (settings := tmp_path / "pm-engine.toml").write_text(venue + DIP)
        assert re.search(r"Metrics are at \S+:(\d+)", run("record", "--for", 1, cwd=tmp_path).stderr)[1] != "31340"
        settings.write_text(f"{venue}{DIP}[alerts]\nwebhook = true")
        refused = run("record", cwd=tmp_path)
        assert (refused.returncode, "ALERT_WEBHOOK_URL is not set" in refused.stderr) == (78, True)
        assert run("redeem", cwd=tmp_path).returncode == 0  # it has someone watching, so it needs no alerts


def test_a_killed_recorder_leaves_nothing_outside_the_history_and_the_next_clears_up(tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(scratch)}}
    with simulator(cwd=tmp_path) as venue:
        (tmp_path / "pm-engine.toml").write_text(venue + DIP)
        with started("record", **options) as first:
            first.shows("Recording to")
            assert "another engine" in run("record", **options).stderr
        assert not list(scratch.iterdir())
        assert run("record", "--for", 1, **options).returncode == 0
    assert tapes_in(tmp_path / "history")[-1].label.packed
    assert not [path for path in (tmp_path / "history").iterdir() if path.is_dir()]


def test_a_report_begins_with_what_makes_its_figures_doubtful(project):
    run("backtest", "--report", "sound.html", cwd=project)
    assert 'id="cautions"' not in (project / "sound.html").read_text()

    (project / "shaky.py").write_text(SHAKY)
    (project / "pm-engine.toml").write_text(f'{DIP}[[strategy]]\nuse = "shaky.py"\n[risk]\nmax_loss = 0.01')
    run("backtest", "--save", "kept", cwd=project)
    run("report", "--store", "kept", cwd=project)
    cautions = re.search(r'id="cautions".*?</section>', (project / "report.html").read_text(), re.DOTALL)[0]
    for words in ("ValueError: &lt;b&gt;", "max_drawdown", "The history lacks the input high"):
        assert words in cautions


def test_results_are_saved_only_into_a_new_folder(project):
    assert "Digest " in run("backtest", "--save", "kept", "--report", "report.html", cwd=project).stdout
    assert "<svg" in (project / "report.html").read_text()
    for taken in ("kept", "data"):
        result = run("backtest", "--save", taken, cwd=project)
        assert (result.returncode, "new folder" in result.stderr) == (78, True)


def test_results_are_saved_even_if_nobody_reads_the_summary(tmp_path):
    (tmp_path / "pm-engine.toml").write_text('[[strategy]]\nuse = "dip"')
    write_tape(tmp_path, [(0, listed()), (0, books(0.2, 0.3))])
    command, unbuffered = [*COMMAND, "backtest", "--save", "kept"], {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, env=unbuffered) as backtest:
        backtest.stdout.close()
    assert (tmp_path / "kept/pm-engine.db").exists()


def test_a_strategy_that_raises_fails_the_backtest_and_its_prints_stay_out_of_the_json(tmp_path):
    source = "from pm_engine import Strategy\nclass S(Strategy):\n  def on_market(self, ctx):\n    print(1); 1 / 0"
    (tmp_path / "s.py").write_text(source)
    (tmp_path / "pm-engine.toml").write_text('[[strategy]]\nuse = "s.py"')
    write_tape(tmp_path, [(0, listed()), (0, books(0.2, 0.3))])
    result = run("backtest", "--json", cwd=tmp_path)
    assert (result.returncode, "line 4" in json.loads(result.stdout)["failure"]) == (1, True)


def test_a_sweep_ranks_on_the_earlier_period_and_agrees_with_backtests_and_a_cluster(project):
    local = answer("sweep", *GRID, "--jobs", 2, cwd=project)
    profits = [float(trial["fitted"]["profit"]) for trial in local["trials"]]
    assert (len(set(profits)), sorted(profits, reverse=True)) == (4, profits)

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert answer("sweep", *GRID, "--dask", cluster.scheduler_address, cwd=project) == local

    [whole] = answer("sweep", "--param", "limit=0.5", "--holdout", 0, cwd=project)["trials"]
    (project / "pm-engine.toml").write_text(DIP + "params = { limit = 0.5 }")
    assert (whole["fitted"]["digest"], "held_out" in whole) == (answer("backtest", cwd=project)["digest"], False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("sweep", "-p", "limt=1"), "Did you mean limit?"),
        (("sweep", "-p", "limit=0.1,high"), "params.limit has a wrong value"),
        (("sweep", "-p", "limit"), "as in --param cash=5,10"),
        (("sweep", "-p", "limit=1", "--strategy", "dipp"), "Did you mean dip?"),
        (("backtest", "--start", "2030-01-01 12:00"), "no time zone"),
        (("backtest", "--history", "nowhere"), "holds no history"),
    ],
)
def test_a_wrong_option_names_its_fix(project, arguments, message):
    result = run(*arguments, cwd=project)
    assert (result.returncode, message in result.stderr) == (78, True), result.stderr


STUCK = """
import os, sys, time, attrs
from pm_engine import Strategy

@attrs.define
class Stuck(Strategy):
    seconds: float = 600

    def on_market(self, ctx):
        print("stuck in", os.getpid(), file=sys.stderr, flush=True)
        time.sleep(self.seconds)
"""


@pytest.mark.parametrize("command", [("backtest", "--save", "kept"), ("sweep", "-p", "seconds=600", "--jobs", 1)])
def test_an_interrupted_run_leaves_nothing_behind(project, command):
    (project / "stuck.py").write_text(STUCK)
    (project / "pm-engine.toml").write_text('[[strategy]]\nuse = "stuck.py"')
    (scratch := project / "tmp").mkdir()
    with started(*command, cwd=project, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        process.shows("stuck in")
        process.signal(signal.SIGTERM)
        assert process.exit_code() == 130  # which waits for every child to close its output
    assert (list(scratch.iterdir()), (project / "kept").exists()) == ([], False)


def test_a_trial_that_raised_is_ranked_last(project):
    (project / "stuck.py").write_text(STUCK)
    (project / "pm-engine.toml").write_text('[[strategy]]\nuse = "stuck.py"')
    result = run("sweep", "-p", "seconds=-1,0", "--holdout", 0, "--jobs", 1, "--json", cwd=project)
    assert (result.returncode, [t["params"]["seconds"] for t in json.loads(result.stdout)["trials"]]) == (1, [0, -1])
