import pytest
import trio

from pm_engine.sim import Rewards, Script
from pm_engine.strategies.maker import Maker
from tests.kit.live import LiveRig


@pytest.mark.parametrize(("others", "resting"), [(50, 2), (30, 0)])
async def test_its_own_quotes_do_not_drive_it_in_and_out_of_a_book_that_thins(
    autojump_clock, nursery, tmp_path, others, resting
):
    rig = await LiveRig(tmp_path, None).open(nursery, Script(rewards=Rewards(20, 4.5, daily_rate=50)))
    rig.outsider.rest(rig.yes_id, "BUY", 0.47, others)
    rig.outsider.rest(rig.yes_id, "SELL", 0.52, 100)
    leaving = rig.outsider.rest(rig.yes_id, "BUY", 0.47, 100)
    async with rig.running(Maker()):
        await trio.sleep(5)
        rig.outsider.cancel(leaving)
        await trio.sleep(25)
        assert (len(rig.wallet.open_orders), len(rig.arrivals)) == (resting, 2)


async def test_a_quote_that_moves_the_band_does_not_make_the_book_look_thin(autojump_clock, nursery, tmp_path):
    """Its bid makes the level at 0.46 count for the midpoint, and the band then leaves out the one at 0.45."""
    rig = await LiveRig(tmp_path, None).open(nursery, Script(rewards=Rewards(20, 3.5, daily_rate=50)))
    for side, price, shares in ("BUY", 0.46, 10), ("BUY", 0.45, 100), ("SELL", 0.51, 100):
        rig.outsider.rest(rig.yes_id, side, price, shares)
    async with rig.running(Maker()):
        await trio.sleep(15)
        assert (len(rig.wallet.open_orders), len(rig.arrivals)) == (2, 2)
