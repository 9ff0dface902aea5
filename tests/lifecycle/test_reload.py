import pytest
import trio

from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import read_settings
from tests.kit.settings import settings_control

COUNTER = """
import attrs
from pm_engine import Buy, Strategy

@attrs.frozen
class Band:
    width: float = 0.1

    def __attrs_post_init__(self):
        assert self.width > 0, "it has no width"

@attrs.define
class Counter(Strategy):
    limit: float = 0.30
    band: Band = Band()

    def __attrs_post_init__(self):
        if self.limit > 1:
            raise SystemExit("no price is that high")

    def on_market(self, ctx):
        ctx.state.setdefault("limits", []).append(self.limit) if self.limit not in ctx.state.get("limits", ()) else None
        for outcome in ctx.changed:
            if outcome.ask and outcome.ask <= self.limit and not outcome.held and not outcome.orders:
                yield Buy(outcome, price=outcome.ask, shares=10)
"""


@pytest.fixture
def running(rig):
    def write(top="", params="", use="counter.py"):
        venue = "\n".join(f'{key} = "{url}"' for key, url in rig.settings["venue"].items())
        path.write_text(f'{top}\n[venue]\n{venue}\n[[strategy]]\nuse = "{use}"\n{params}\n')

    async def reload(**changes):
        write(**changes)
        rig.reloader = getattr(rig, "reloader", None) or settings_control(rig, file)
        await rig.reloader.reload("ada")
        await trio.sleep(5)
        return rig.query("select result from acts")[-1]

    path = rig.folder / "pm-engine.toml"
    (rig.folder / "counter.py").write_text(COUNTER)
    write()
    file, rig.reload = read_settings(path), reload
    return rig.engine(specs=load_strategies(file))


async def test_new_parameters_and_limits_apply_at_once_and_state_is_kept(rig, running, autojump_clock):
    async with running:
        await trio.sleep(3)
        (rig.folder / "counter.py").write_text("half of an edit")
        told = await rig.reload(top="[risk]\nmax_order = 1", params="params = { limit = 0.5 }")
        assert told == "Reloaded the limits and counter's parameters."
        assert (rig.states(), rig.status()["funnel"]["max_order"] > 0) == ([], True)
        assert await rig.reload(params="params = { limit = 0.5 }") == "Reloaded the limits."
        assert rig.states() == ["FILLED"]
        assert rig.query("select json from strategy_states") == ['{"limits": [0.3, 0.5]}']


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"top": "[risk"}, "not valid TOML"),
        ({"top": "[risk]\nmax_order = -1", "params": "params = { limit = 0.5 }"}, "risk.max_order"),
        ({"top": "[risk]\nmax_order = 1", "params": "params = { limt = 0.5 }"}, "Did you mean limit?"),
        ({"top": 'mode = "live"', "params": "params = { limit = 0.5 }"}, "mode cannot change"),
        ({"params": "params = { limit = 50 }"}, "no price is that high"),
        ({"params": "params = { band = { width = 0 } }"}, "it has no width"),
        ({"use": "dip"}, "strategy cannot change"),
    ],
)
async def test_a_bad_file_is_reported_and_changes_nothing(rig, running, autojump_clock, changes, cause):
    async with running:
        await trio.sleep(3)
        limits = rig.controls.health().limits
        assert cause in await rig.reload(**changes)
        assert (rig.alerts(), rig.states(), rig.controls.health().limits) == (["reload_failed"], [], limits)


async def test_a_change_that_needs_a_restart_is_named_and_holds_no_limit_back(rig, running, autojump_clock):
    async with running:
        await trio.sleep(3)
        told = await rig.reload(top="[risk]\nmax_total = 7\n[paper]\nlatency_ms = 5")
        assert told == "Reloaded the limits. The changes to paper wait for a restart."
        assert rig.controls.health().limits.max_total == 7_000_000


def test_a_worker_starts_although_the_first_parameters_no_longer_make_a_strategy(tmp_path):
    (path := tmp_path / "pm-engine.toml").write_text('[[strategy]]\nuse = "counter.py"\nparams = { limit = 50 }')
    (spec,) = load_strategies(read_settings(path), [COUNTER.encode()], tried=True)
    assert spec.with_params({"limit": 0.5}).make().limit == 0.5
