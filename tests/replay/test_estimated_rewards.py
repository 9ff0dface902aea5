"""The estimate of rewards in recordings, backtests and sweeps."""

import json
from types import SimpleNamespace

import attrs
import trio

from pm_engine import Rewards, sim
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import SettingsFile, parse_settings
from tests.kit.process import run
from tests.kit.rig import Rig, wall
from tests.kit.tapes import backtest, books, listed, write_tape

BIDDER = """
import attrs
from pm_engine import Buy, Strategy

@attrs.define
class Bidder(Strategy):
    shares: float = 20

    def on_tick(self, ctx):
        for outcome in ctx.outcomes:
            if outcome.bid and not outcome.orders:
                yield Buy(outcome, price=outcome.bid, shares=self.shares)
"""


async def test_it_is_the_same_with_shards_and_in_a_replay(tmp_path, nursery, autojump_clock):
    estimates = []
    for shards in (1, 2):
        (folder := tmp_path / str(shards)).mkdir()
        (folder / "bidder.py").write_text(BIDDER)
        await trio.sleep(60 - wall() % 60)
        world = sim.scripted(*(sim.Script(rewards=sim.Rewards(daily_rate=rate)) for rate in (100, 333, 0)), now=wall())
        for market in world.markets:
            world.outsider.rest(market.yes, "BUY", 0.38, 70)
            world.outsider.rest(market.yes, "SELL", 0.41, 130)
        link = await nursery.start(sim.serve_in_memory, world)
        rig = Rig(folder, SimpleNamespace(transport=link.transport, dial=lambda uri, link=link: link.dial()))
        file = SettingsFile(folder / "pm-engine.toml", parse_settings({"strategy": [{"use": "bidder.py"}]}))
        tables = {"venue": attrs.asdict(link.address), "history": {"record": True}, "shards": shards}
        async with rig.engine(specs=load_strategies(file), **tables):
            await trio.sleep(299.5)
            await rig.stop()
        estimates += [rig.status()["estimated_rewards"], backtest(folder, "bidder.py")["estimated_rewards"]]
    assert len(set(estimates)) == 1
    assert float(estimates[0]) > 0


def test_a_backtest_and_a_sweep_show_it_apart_from_profit(tmp_path):
    (tmp_path / "bidder.py").write_text(BIDDER)
    (tmp_path / "pm-engine.toml").write_text('[[strategy]]\nuse = "bidder.py"\n')
    terms = Rewards(daily_rate=1440, min_size=20, max_spread=0.03)
    write_tape(tmp_path, [(0, listed(rewards=terms)), (0, books(0.40, 0.42)), (365, books(0.40, 0.42))])

    result = json.loads(run("backtest", "--json", cwd=tmp_path).stdout)
    assert [result[key] for key in ("estimated_rewards", "income", "cash")] == ["0.833335", "0", "10000"]
    text = run("backtest", "--report", "report.html", cwd=tmp_path).stdout
    assert "Rewards would be about $0.83: an estimate" in text
    assert "Rewards, estimated" in (tmp_path / "report.html").read_text()
    sweep = run("sweep", "--param", "shares=10,20", "--holdout", 0, "--jobs", 1, cwd=tmp_path).stdout.splitlines()
    assert [line.split() for line in sweep[1:4]] == [
        ["profit", "drawdown", "est.", "rewards", "fills", "params"],
        ["$0.00", "$0.00", "$0.00", "0", "shares=10"],
        ["$0.00", "$0.00", "$0.83", "0", "shares=20"],
    ]
