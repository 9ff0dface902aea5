import json
import resource
import signal

import pytest

from tests.kit.process import run, simulator, started, until

TAKER = """
from pm_engine import Buy, Strategy

class Taker(Strategy):
    def on_market(self, ctx):
        for outcome in ctx.changed:
            if outcome.ask and 0.3 < outcome.ask < 0.95 and not outcome.held and not outcome.orders:
                yield Buy(outcome, price=outcome.ask, shares=10)
"""


@pytest.fixture(scope="module")
def venue(tmp_path_factory):
    with simulator("--events", 1, cwd=tmp_path_factory.mktemp("sim")) as settings:
        yield settings


def project(folder, venue, strategy=TAKER, more=""):
    (folder / "mine.py").write_text(strategy)
    (folder / "pm-engine.toml").write_text(
        f'{venue}\n{more}\n[operator]\nlisten = "127.0.0.1:0"\n[[strategy]]\nuse = "mine.py"\n'
    )
    return folder


def status(folder):
    return json.loads(run("status", "--json", cwd=folder).stdout)


def test_the_demo_fills_and_ctrl_c_drains_to_a_summary(tmp_path):
    with started("demo", cwd=tmp_path) as demo:
        demo.shows(" fill ")
        demo.signal(signal.SIGINT)
        assert demo.exit_code() == 0
    assert "phase draining" in demo.output
    assert "\nDemo on a simulated venue, stopped\n" in demo.output
    assert "\nPositions\n" in demo.output
    assert "Live trading" not in demo.output
    assert " live as " not in demo.output
    assert list(tmp_path.iterdir()) == []


def test_a_timed_demo_exits_0_and_can_log_json(tmp_path):
    result = run("demo", "--for", 1, "--json-logs", cwd=tmp_path)
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert (result.returncode, result.stdout) == (0, "")
    assert [line["record"]["phase"] for line in lines if line.get("kind") == "phasechange"][-1] == "stopped"


def test_a_run_obeys_signals_keeps_its_store_to_itself_and_survives_a_kill(tmp_path, venue):
    project(tmp_path, venue)
    with started("run", cwd=tmp_path) as engine:
        engine.shows(" fill ")
        second = run("run", cwd=tmp_path)
        assert (second.returncode, f"process {engine.process.pid}" in second.stderr) == (78, True)
        engine.signal(signal.SIGHUP)
        engine.signal(signal.SIGUSR1)
        engine.shows("halt Drain set")
        assert run("status", cwd=tmp_path).stdout.startswith(
            f"Paper trading, running as process {engine.process.pid}\n"
        )
        assert run("halt", cwd=tmp_path).stdout == "LifecycleHalt is set.\n"
        assert run("resume", "lifecyclehalt", cwd=tmp_path).stdout.endswith("Halts in force: Drain.\n")

    killed = status(tmp_path)
    assert (killed["phase"], killed["halts"], killed["mode"]) == ("stopped", ["Drain"], "paper")
    assert "did not shut down cleanly" in run("status", cwd=tmp_path).stdout
    with started("run", cwd=tmp_path) as engine:
        engine.shows("phase running")
        held = {
            position["token_id"]: (position["sellable"], position["cost"]) for position in status(tmp_path)["positions"]
        }
        assert held == {
            position["token_id"]: (position["shares"], position["cost"]) for position in killed["positions"]
        }
        engine.signal(signal.SIGUSR2)
        engine.shows("halt Drain lifted")
        engine.signal(signal.SIGTERM)
        assert engine.exit_code() == 0
    assert (status(tmp_path)["reserved"], status(tmp_path)["died"]) == ("0", False)


def test_a_second_signal_exits_at_once(tmp_path, venue):
    project(tmp_path, venue, more="[paper]\nsettlement_seconds = 600\n[deadlines]\ndrain_seconds = 600")
    with started("run", cwd=tmp_path) as engine:
        engine.shows(" fill ")
        engine.signal(signal.SIGTERM)
        engine.shows("phase draining")
        engine.signal(signal.SIGINT)
        assert engine.exit_code() == 1


def test_a_tripped_kill_switch_is_lifted_only_by_name(tmp_path, venue):
    project(tmp_path, venue, more="[risk]\nmax_loss = 0.01")
    with started("run", cwd=tmp_path) as engine:
        engine.shows("halt PnlKillSwitch set")

    bare = run("resume", cwd=tmp_path)
    assert (bare.returncode, bare.stdout.endswith("pm-engine resume PnlKillSwitch\n")) == (1, True)
    assert "`pm-engine resume PnlKillSwitch` lifts it" in run("status", cwd=tmp_path).stdout
    named = run("resume", "pnlkillswitch", cwd=tmp_path)
    assert (named.returncode, "Losses count afresh" in named.stdout) == (0, True)
    assert status(tmp_path)["halts"] == []


def test_a_start_on_a_full_disk_exits_1_with_the_true_cause(tmp_path, venue):
    assert run("drain", cwd=project(tmp_path, venue)).returncode == 0  # which makes a sound store

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    full = run("run", cwd=tmp_path, preexec_fn=no_room)
    assert (full.returncode, "the disk is full" in full.stderr, "backup" in full.stderr) == (1, True, False)


def test_markets_previews_the_universe_and_says_when_it_cannot(tmp_path, venue):
    project(tmp_path, venue)
    assert "1 event with 11 open markets" in run("markets", cwd=tmp_path).stdout
    (event,) = json.loads(run("markets", "--json", cwd=tmp_path).stdout)
    assert sorted(event["ranks"].values()) == list(range(1, 12))

    result = run("markets", cwd=project(tmp_path, venue.replace("/gamma", "/nowhere")))
    assert (result.returncode, result.stderr.count("\n"), "HTTP 404" in result.stderr) == (1, 1, True)
    assert not (tmp_path / "data").exists()


def test_a_wrong_file_exits_78_with_one_line_and_creates_nothing(tmp_path, venue):
    result = run("run", cwd=project(tmp_path, venue, more="[risk]\nmax_ordr = 5"))
    assert result.returncode == 78
    assert result.stderr == "pm-engine: pm-engine.toml: risk.max_ordr is not a setting. Did you mean max_order?\n"
    assert not (tmp_path / "data").exists()


def test_it_trades_real_weather_events_and_real_frames(tmp_path, captures):
    files = [*(captures / "gamma").glob("weather-*"), *(captures / "gamma").glob("market-[fw]*")]
    files += [
        captures / "market-ws" / name
        for name in ("worldcup-top-scorer-2026-06-29.jsonl", "fed-decision-2026-07-20.json")
    ]
    with (
        simulator(*files, "--speed", 20, cwd=tmp_path) as settings,
        started("run", cwd=project(tmp_path, settings, more='[universe]\ntags = ["captured"]')) as engine,
    ):
        for name in ("highest temperature", "Messi", "Fed"):
            until(lambda name=name: any(" fill " in line and name in line for line in engine.output.splitlines()))
        engine.signal(signal.SIGTERM)
        assert engine.exit_code() == 0

    assert (status(tmp_path)["alerts"], status(tmp_path)["counts"]["frames"] > 20) == ([], True)
