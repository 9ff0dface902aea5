"""A paused strategy buys nothing and still leaves, while the others go on."""

import pytest
import trio
from click.testing import CliRunner

from pm_engine import Buy, Merge, Quotes, Sell, Split, Stop
from pm_engine.cli import app
from pm_engine.engine.records.instructions import PauseStrategy, ResumeStrategy
from pm_engine.testing import make_event
from tests.kit.public_venue import PublicVenue
from tests.kit.rig import BuyOnce, Rig
from tests.kit.seven import EVENTS, spec
from tests.kit.stage import Stage


def test_a_pause_cancels_and_bars_one_strategys_buys_and_splits_and_nothing_else():
    stage = Stage(make_event({"a": 0.5, "b": 0.5, "c": 0.5}), names=("puppet", "other"))
    stage.do(Split(stage.yes().market, shares=40))
    stage.wait(60)
    stage.do(Buy(stage.yes(1), price=0.30, shares=10), Sell(stage.yes(), price=0.60, shares=10))
    stage.do(Buy(stage.yes(2, strategy="other"), price=0.30, shares=10), by="other")

    assert stage.act(PauseStrategy("puppet")).result.endswith("Its open buys, which are being cancelled: 1.")
    stage.wait(1)
    assert sorted((order.side, order.state) for order in stage.orders) == [
        ("BUY", "CANCELLED"),
        ("BUY", "PLACED"),
        ("SELL", "PLACED"),
    ]
    assert stage.yes(2, strategy="other").orders

    stage.do(Buy(stage.yes(1), price=0.42, shares=10), Split(stage.yes(1).market, shares=5))
    assert stage.refusals == ["paused", "paused"]
    stage.do(Merge(stage.yes().market, shares=10))
    stage.wait(60)
    stage.do(Stop(stage.yes(), below=0.35, patience=0))
    stage.quote(stage.yes(), 0.30, 0.32)
    stage.wait(10)
    assert (stage.sales, stage.no().held) == ([(0.30, 30)], 30)


def test_a_pause_pulls_bids_and_keeps_offers_of_a_quote_and_a_resume_lets_them_back():
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=20))

    def quote(bid):
        yes = stage.yes()
        stage.do(Quotes(yes.market, Buy(yes, price=bid, shares=10), Sell(yes, price=bid + 0.2, shares=10)))
        return sorted((order.side, order.price) for order in stage.yes().orders)

    assert quote(0.30) == [("BUY", 0.30), ("SELL", 0.50)]
    stage.act(PauseStrategy("puppet"))
    assert quote(0.35) == [("SELL", 0.55)]
    stage.act(ResumeStrategy("puppet"))
    assert quote(0.35) == [("BUY", 0.35), ("SELL", 0.55)]


async def test_a_buy_that_waits_for_its_commit_never_leaves_after_a_pause(autojump_clock, make_rig):
    rig = await make_rig()
    async with rig.running():
        disk = trio.Event()
        rig.before_commit = disk.wait
        await rig.do(Buy(rig.yes, price=0.30, shares=10), wait=1)
        assert rig.controls.health().open_orders == 1
        rig.controls.driver.perform(PauseStrategy(rig.core.snapshot.strategies[0].name), "a test")
        disk.set()
        await trio.sleep(10)
        assert (rig.states(), rig.wallet.orders) == (["CANCELLED"], [])


async def test_a_pause_withdraws_a_split_that_is_not_signed(autojump_clock, make_rig):
    rig = await make_rig()
    async with rig.running(wallet={**rig.wallet_table, "transactions_per_day": 4}):
        await rig.do(Split(rig.yes.market, shares=50), wait=10)
        await rig.do(Split(rig.yes.market, shares=5))
        assert [each["state"] for each in rig.status()["operations"]] == ["DONE", "QUEUED"]
        await rig.controls.act(PauseStrategy(rig.core.snapshot.strategies[0].name), "a test")
        assert [each["state"] for each in rig.status()["operations"]] == ["DONE", "CANCELLED"]


@pytest.mark.parametrize("shards", [1, 2])
async def test_a_pause_outlives_a_kill_and_a_plain_resume_and_is_audited(autojump_clock, tmp_path, nursery, shards):
    rig = Rig(tmp_path, PublicVenue(nursery, EVENTS))
    specs = [spec("one", BuyOnce(0.30), "event-a", "event-b"), spec("two", BuyOnce(0.30), "event-c")]

    def resting():
        return sorted(order["strategy"] for order in rig.status()["orders"] if order["open"])

    async with rig.engine(specs=specs, shards=shards):
        await trio.sleep(10)
        assert not (await rig.controls.act(PauseStrategy("three"), "ann")).done
        assert (await rig.controls.act(PauseStrategy("one"), "ann")).done
        assert rig.status()["strategy_status"]["one"]["standing"] == "paused"
    async with rig.engine(specs=specs, shards=shards):
        rig.resume()
        await trio.sleep(10)
        assert (resting(), rig.status()["paused"]) == (["two"], {"one": "ann asked"})
        await rig.controls.act(ResumeStrategy("one"), "bob")
        await trio.sleep(2)  # no price moves
        assert (resting(), rig.status()["paused"]) == (["one", "one", "two"], {})
    assert rig.query("select who, what from acts where done") == [("ann", "pause one"), ("bob", "resume one")]


def test_the_commands_work_with_no_engine_running(tmp_path):
    (config := tmp_path / "pm-engine.toml").write_text('[[strategy]]\nuse = "dip"\n[[strategy]]\nuse = "a/mine.py:A"')

    def command(*words):
        result = CliRunner().invoke(app, [*words, "-c", str(config)])
        return result.exit_code, result.output

    assert command("pause", "Dip") == (78, "pm-engine: no strategy is called Dip. There are dip, mine.\n")
    assert command("pause", "mine") == (0, "mine is paused: it buys nothing, and its sells and stops go on.\n")
    assert command("pause", "mine") == (0, "mine was already paused.\n")
    assert "mine is paused" in command("status")[1]
    assert "These stay paused until each is resumed by name: mine." in command("resume")[1]
    assert command("resume", "mine") == (78, "pm-engine: mine is a strategy. Use `pm-engine resume --strategy mine`.\n")
    assert command("resume", "Drain", "--strategy", "mine")[0] == 2
    assert command("resume", "--strategy", "mine") == (0, "mine is no longer paused.\n")
    assert command("resume", "--strategy", "mine") == (1, "mine was not paused.\n")
