from random import Random

import pytest
import trio

from tests.worlds.setups import SETUPS

SETTLING_SECONDS = 6
KILLS = 3


@pytest.mark.parametrize(("mode", "shards"), [("paper", 1), ("live", 2)])
@pytest.mark.parametrize("name", ["copier", "updown", "maker", "kickoff"])
async def test_it_trades_with_no_alert_and_live_agrees_with_the_venue(
    tmp_path, nursery, autojump_clock, name, mode, shards
):
    setup = SETUPS[name]
    rig = await setup.open(tmp_path, nursery)
    async with rig.engine(specs=setup.specs(tmp_path), mode=mode, shards=shards):
        await trio.sleep(setup.seconds)
        rig.drain()
        await trio.sleep(SETTLING_SECONDS)
        assert await rig.stop()

    status = rig.status()
    assert status["fills"] >= 4
    assert rig.alerts() == []
    assert bool(rig.wallet.arrivals) == (mode == "live")
    if mode == "live":
        rig.burn_losers()
        rig.assert_agrees()


async def test_updown_buys_a_window_once_and_agrees_with_the_venue_however_it_is_killed(
    tmp_path, nursery, autojump_clock
):
    setup, rng = SETUPS["updown"], Random(1)
    rig = await setup.open(tmp_path, nursery)
    for _ in range(KILLS):
        arrived = len(rig.wallet.arrivals)
        async with rig.engine(specs=setup.specs(tmp_path), mode="live"):
            with trio.move_on_after(setup.seconds):
                while len(rig.wallet.arrivals) == arrived:
                    await trio.sleep(0.1)
            await trio.sleep(rng.choice([0, 0, 0.5, 3]))
    async with rig.engine(specs=setup.specs(tmp_path), mode="live"):
        rig.drain()
        await trio.sleep(150)
        assert await rig.stop()

    buys = rig.query("select count(*) from orders where filled group by market_id")
    assert len(buys) >= KILLS - 1
    assert max(buys) == 1
    rig.burn_losers()
    rig.assert_agrees()
