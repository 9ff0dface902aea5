import pytest
import trio

from pm_engine.adapters.history import recorder
from pm_engine.adapters.history.tape import tapes_in
from pm_engine.adapters.store.digest import read_digest
from tests.kit.streams import streams_on_the_loop
from tests.kit.tapes import backtest
from tests.worlds.setups import SETUPS


@pytest.mark.parametrize("seed", [1])
@pytest.mark.parametrize("name", SETUPS)
async def test_a_paper_run_replays_exactly_through_dropped_sockets_and_new_tapes(
    tmp_path, nursery, autojump_clock, monkeypatch, name, seed
):
    setup = SETUPS[name]
    monkeypatch.setattr(recorder, "LONGEST_TAPE_SECONDS", setup.seconds * 0.4)
    rig = await setup.open(tmp_path, nursery, seed)
    async with rig.engine(
        specs=setup.specs(tmp_path), ports=streams_on_the_loop, mode="paper", history={"record": True}
    ):
        await trio.sleep(setup.seconds * 0.3)
        rig.faults.close_sockets()
        await trio.sleep(setup.seconds * 0.7)
        assert await rig.stop()

    assert [bool(tape.label.continues) for tape in tapes_in(tmp_path / "history")] == [False, True, True]
    real = rig.status()
    replayed = backtest(tmp_path, setup.strategy, universe=setup.universe, risk=rig.settings["risk"])
    assert real["fills"] >= 4
    for key in ("orders", "fills", "cash"):
        assert replayed[key] == real[key]
    assert replayed["digest"] == read_digest(rig.file.data_dir)


async def test_a_backtest_with_no_universe_takes_the_markets_that_were_followed_on_demand(
    tmp_path, nursery, autojump_clock
):
    setup = SETUPS["copier"]
    rig = await setup.open(tmp_path, nursery, 1)
    async with rig.engine(
        specs=setup.specs(tmp_path), ports=streams_on_the_loop, mode="paper", history={"record": True}
    ):
        await trio.sleep(setup.seconds)
        assert await rig.stop()

    def fills(**universe):
        return backtest(tmp_path, setup.strategy, risk=rig.settings["risk"], **universe)["fills"]

    assert fills() == rig.status()["fills"] > fills(universe={"on_demand": 0})
