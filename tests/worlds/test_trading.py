import pytest
import trio

from tests.worlds.setups import SETUPS

SETTLING_SECONDS = 6


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("mode", ["paper", "live"])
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
