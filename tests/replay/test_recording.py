import errno
import hashlib
import math
import time

import pytest
import trio

from pm_engine.adapters.history import recorder
from pm_engine.adapters.history.stretches import stretches
from pm_engine.adapters.history.tape import tapes_in
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.adapters.store.digest import read_digest
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import SettingsFile, parse_settings
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.events import SocketRead
from tests.kit.rig import BuyOnce, wall
from tests.kit.tapes import backtest

HARVESTER = {"use": "harvester", "params": {"opens_hours": 96, "closes_hours": 0, "max_per_event": 4}}
FOLLOWER = """
import itertools
from pm_engine import Buy, Input, Strategy

sizes = itertools.count(10)

class Follower(Strategy):
    inputs = {"size": Input(lambda: next(sizes), every=7), "own": Input(lambda event: event.id, every=20)}

    def on_tick(self, ctx):
        size, own = ctx.inputs["size"], ctx.inputs["own"]
        for outcome in ctx.outcomes:
            if size.age < 2 and own.value == ctx.event.id and outcome.ask and 0.1 < outcome.ask < 0.5:
                yield Buy(outcome, price=outcome.ask, shares=size.value, order_type="FAK")
"""


OPERATOR = """
from pm_engine import Convert, Merge, Split, Strategy

class Operator(Strategy):
    def on_tick(self, ctx):
        yes, no, *_ = ctx.outcomes
        yield Merge(yes.market) if ctx.now.second % 3 else Split(yes.market, shares=5)

    def on_operation(self, ctx, operation):
        if ctx.now.second % 2:
            yield Convert(ctx.outcomes[1], shares=1)
"""


def specs(rig, *strategies):
    tables = [{"use": use} if isinstance(use, str) else use for use in strategies]
    return load_strategies(SettingsFile(rig.folder / "pm-engine.toml", parse_settings({"strategy": tables})))


def tapes(rig):
    return tapes_in(rig.folder / "history")


def assert_replays(rig, *strategies):
    result, real = backtest(rig.folder, *strategies), rig.status()
    assert real["fills"] > 3
    assert [result[key] for key in ("orders", "fills", "cash")] == [real[key] for key in ("orders", "fills", "cash")]
    assert result["digest"] == read_digest(rig.file.data_dir)


@pytest.mark.parametrize("strategies", [[HARVESTER], ["quoter"], ["dip", "patient"]], ids=str)
async def test_a_paper_run_replays_exactly_through_dropped_sockets_and_new_tapes(
    rig, autojump_clock, strategies, monkeypatch
):
    monkeypatch.setattr(recorder, "LONGEST_TAPE_SECONDS", 27)
    async with rig.engine(specs=specs(rig, *strategies)):
        await trio.sleep(20)
        rig.world.faults.close_sockets()
        await trio.sleep(50)
        assert await rig.stop()
    assert [(tape.finished, bool(tape.label.continues)) for tape in tapes(rig)] == [(True, False), *[(True, True)] * 2]
    assert_replays(rig, *strategies)


async def test_so_do_splits_merges_and_converts_and_the_digest_covers_them(rig, autojump_clock):
    (rig.folder / "operating.py").write_text(OPERATOR)
    async with rig.engine(specs=specs(rig, "operating.py")):
        await trio.sleep(40)
        assert await rig.stop()
    assert set(rig.query("select kind from movements")) == {"split", "merge", "convert"}
    assert (
        backtest(rig.folder, "operating.py")["digest"] == read_digest(rig.file.data_dir) != hashlib.sha256().hexdigest()
    )


async def test_so_do_a_restart_and_a_process_that_stood_still(rig, autojump_clock):
    for _ in range(2):
        async with rig.engine(specs=specs(rig, "dip", "patient")):
            await trio.sleep(10)
            autojump_clock.jump(7.3)
            await trio.sleep(10)
            await rig.stop()
        assert rig.status()["counts"]["ticks_skipped"] >= 6
        await trio.sleep(5)
    assert_replays(rig, "dip", "patient")


async def test_inputs_are_replayed_and_never_fetched(rig, autojump_clock, monkeypatch):
    async def on_the_loop(work, *arguments, **_):
        return work(*arguments)

    monkeypatch.setattr(trio.to_thread, "run_sync", on_the_loop)  # a thread would race the mock clock
    (rig.folder / "follower.py").write_text(FOLLOWER)
    async with rig.engine(specs=specs(rig, "follower.py")):
        await trio.sleep(16)
        await rig.stop()
    (rig.folder / "follower.py").write_text(FOLLOWER.replace("next(sizes)", "1 / 0"))
    assert_replays(rig, "follower.py")
    assert "lacks the input own" in backtest(rig.folder, {"use": "follower.py", "name": "other"})["notes"][-1]


async def test_a_kill_loses_under_a_second_and_leaves_the_rest_readable(rig, autojump_clock):
    async with rig.engine():
        await trio.sleep(9.5)
    [tape] = tapes(rig)
    reads = [entry for _, entry in tape.entries(read_frames) if isinstance(entry, SocketRead)]
    assert (tape.finished, sum(read.frames for read in reads)) == (False, tape.frames)
    assert wall() - 1 < tape.end
    whole = tape.path.read_bytes()
    for cut in [*range(0, 200, 7), *range(200, len(whole), len(whole) // 9)]:
        for tail in (b"", bytes(5000)):
            tape.path.write_bytes(whole[:cut] + tail * (cut > 30))
            for torn in tapes(rig):
                assert sum(e.frames for _, e in torn.entries(read_frames) if isinstance(e, SocketRead)) == torn.frames


@pytest.mark.parametrize("trouble", ["full", "slow"])
async def test_a_full_or_slow_disk_marks_a_gap_and_trading_goes_on(rig, autojump_clock, trouble, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_WAITING_BYTES", 400_000)
    until = trio.current_time() + 30

    async def disk():
        if until - 25 < trio.current_time() < until:
            if trouble == "full":
                raise OSError(errno.ENOSPC, "No space left on device")
            await trio.sleep_until(until)

    rig.before_recording = disk
    async with rig.engine(specs=specs(rig, "quoter")):
        await trio.sleep(20)
        orders = rig.query("select count(*) from orders")
        await trio.sleep(9)
        assert rig.query("select count(*) from orders") > orders
        await trio.sleep(21)
        assert await rig.stop()
    first, second = tapes(rig)
    assert ("No space" if trouble == "full" else "too slow") in second.label.after_gap
    assert (rig.alerts(), len(stretches([first, second]))) == (["history_gap"], 2)
    first.path.unlink()
    assert backtest(rig.folder, "dip")["fills"] > 0  # the tape after the gap stands alone


async def test_a_disk_that_hangs_does_not_hold_up_a_stop(rig, autojump_clock):
    rig.before_recording = trio.sleep_forever
    async with rig.engine():
        await trio.sleep(5)
        with trio.fail_after(6):
            assert await rig.stop()


async def test_a_result_is_recorded_though_nothing_was_held_and_it_came_during_downtime(rig, autojump_clock):
    for running, down in ((20, 60), (5, 0)):
        async with rig.engine():
            await trio.sleep(running)
            await rig.stop()
        await trio.sleep(down)
    source = "from tests.kit.rig import BuyOnce\nclass Mine(BuyOnce): pass"
    (rig.folder / "mine.py").write_text(source)
    result = backtest(rig.folder, {"use": "mine.py", "params": {"price": BuyOnce().price}})
    assert result["realized_pnl"] != "0"
    assert not any("Tokyo" in position["label"] for position in result["positions"])


@pytest.mark.parametrize(("keep", "left"), [({}, 2), ({"keep_days": 1}, 1)])
async def test_old_recordings_are_deleted_only_on_request(rig, autojump_clock, keep, left):
    (rig.folder / "history").mkdir()
    old = rig.folder / "history" / time.strftime("recorded-%Y%m%dT%H%M%S.000000Z.open", time.gmtime(wall() - 200_000))
    old.touch()
    async with rig.engine(history={"record": True} | keep):
        await trio.sleep(2)
        await rig.stop()
    assert len(list(old.parent.glob("recorded-*"))) == left


async def test_a_range_of_a_recording_starts_from_the_books_as_they_stood(rig, autojump_clock, monkeypatch):
    monkeypatch.setattr(recorder, "LONGEST_TAPE_SECONDS", 10)
    began = wall()
    async with rig.engine():
        await trio.sleep(35)
        await rig.stop()
    late = backtest(rig.folder, "dip", start=began + 25, end=math.inf)
    for tape in tapes(rig)[:2]:
        tape.path.unlink()
    assert late["fills"] > 0
    assert backtest(rig.folder, "dip", start=began + 25)["digest"] == late["digest"]


async def test_a_new_tape_begins_just_after_a_tick_so_that_its_keyframe_delays_none(rig, autojump_clock, monkeypatch):
    monkeypatch.setattr(recorder, "LONGEST_TAPE_SECONDS", 10.6)
    async with rig.engine():
        await trio.sleep(35)
        await rig.stop()
    first, *later = (tape.label.start for tape in tapes(rig))
    assert [(start - first) % 1 < 0.25 for start in later] == [True] * 3


async def test_two_recordings_of_one_market_at_one_time_are_refused(rig, autojump_clock):
    async with rig.engine():
        await trio.sleep(3)
        await rig.stop()
    [tape] = tapes(rig)
    tape.path.with_stem("copy").write_bytes(tape.path.read_bytes())
    with pytest.raises(RefusedError, match="same market at the same time"):
        backtest(rig.folder, "dip")
