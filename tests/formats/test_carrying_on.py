"""An engine starts on a past release's store, with that release's strategy, and carries on where it was killed."""

import trio

from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import read_settings
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import LiftHalt
from pm_engine.sim import Script
from tests.formats.venue import rig_for

OVERDUE_SECONDS = 150  # past the quiet period of an unknown order, and the wait before a redemption is tried again


async def test_it_settles_all_that_was_open_buys_nothing_twice_and_trades_on(old_store, autojump_clock, nursery):
    before, won = old_store.answers["status"], old_store.venue["won"]
    specs = load_strategies(read_settings(old_store.folder / "pm-engine.toml"))
    rig = await rig_for(old_store, nursery)
    async with rig.engine(specs=specs):
        old_alerts, old_stops = len(rig.alerts()), rig.query("select token_id from stops where active")
        await trio.sleep(OVERDUE_SECONDS)
        assert rig.status()["halt_causes"] == before["halt_causes"]
        for kind in before["halts"]:
            rig.controls.driver.perform(LiftHalt(HaltKind(kind)), "a test")
        await trio.sleep(40)

        status = rig.status()
        assert status["halts"] == []
        assert set(rig.alerts()[old_alerts:]) <= {"feed_down"}  # nobody else trades, so the trade feed is silent
        assert {order["state"] for order in status["orders"] if order["open"]} == {"PLACED"}
        assert rig.query("select distinct settlement from fills") == ["CONFIRMED"]
        paid = rig.query("select token_id, cash, cause from disposals")
        assert sorted(paid) == [(token_id, 10_000_000, "redeemed") for token_id in sorted(won)]
        assert rig.query("select * from redemptions where not done") == []
        buys = sum(order["side"] == "BUY" for order in before["orders"])
        assert rig.query("select count(*) from signals where side = 'BUY'") == [buys]

        # A new market is bought, and the old stops sell when their prices collapse.
        (new,) = rig.world.list_event(Script(version="v2"))
        rig.outsider.rest(new.yes, "SELL", 0.40, 10)
        guarded = {position["token_id"] for position in status["positions"]}.intersection(old_stops)
        for token_id in guarded:
            rig.outsider.rest(token_id, "BUY", 0.20, 100)
            rig.outsider.rest(token_id, "SELL", 0.22, 200)
        await trio.sleep(20)

        held = {position["token_id"] for position in rig.status()["positions"]}
        assert (bool(guarded), guarded & held, new.yes in held) == (True, set(), True)
        if old_store.mode == "live":
            rig.assert_agrees()
            assert len(rig.wallet.redemptions) == len(won)


async def test_it_books_what_was_paid_since_its_last_run_and_takes_nothing_for_a_transfer(
    old_store, autojump_clock, nursery
):
    rig = await rig_for(old_store, nursery)
    await trio.sleep(60)
    rig.wallet.pay("REWARD", 30)
    async with rig.engine(specs=load_strategies(read_settings(old_store.folder / "pm-engine.toml"))):
        await trio.sleep(750)
    entries = [(entry["kind"], entry["cash"]) for entry in rig.status()["cash_entries"]]
    assert (entries, rig.status()["unexplained"]) == ([("reward", "30")] if old_store.mode == "live" else [], "0")
