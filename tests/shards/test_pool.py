"""Workers as tasks on the mock clock, behind the real pipe."""

import attrs
import pytest
import trio

from pm_engine import Buy, Stop, Strategy
from pm_engine.adapters.history import recorder
from pm_engine.adapters.history.tape import tapes_in
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.engine.events import BooksLost
from pm_engine.engine.records.instructions import ExitPosition
from tests.kit.payloads import event_row
from tests.kit.public_venue import PublicVenue
from tests.kit.rig import BuyOnce, Rig
from tests.kit.tapes import backtest


@pytest.fixture
def venue(nursery):
    return PublicVenue(nursery, [event_row(name) for name in "abcd"])


@pytest.fixture
def rig(tmp_path, venue):
    rig = Rig(tmp_path, venue)
    rig.settings["shards"] = 2
    return rig


def held(rig):
    return sorted(position["token_id"] for position in rig.status()["positions"])


@attrs.define
class Once(Strategy):
    """Only its state stops it from buying again, and only its first instance sets the stop."""

    def on_market(self, ctx):
        for outcome in ctx.changed:
            if outcome.name == "Yes" and outcome.ask and not ctx.state:
                ctx.state["bought"] = True
                yield Buy(outcome, price=0.42, shares=10)
                yield Stop(outcome, below=0.30, patience=1)

    def on_order(self, ctx, order):
        if order.state == "REFUSED":
            ctx.state.clear()


async def test_events_are_spread_and_the_limit_is_still_one(rig, venue, autojump_clock):
    async with rig.engine(BuyOnce(), risk={"max_total": 13}):
        await trio.sleep(12)
        assert [len(client.tokens) for client in venue.clients] == [4, 4]
        assert len(held(rig)) == 3
        assert rig.status()["books"] == {"trusted": 8, "followed": 8}
        assert rig.controls.quotes(["yesa", "yesb"]) == dict.fromkeys(["yesa", "yesb"], (0.4, 0.42, 100, 100))
        assert await rig.stop()


async def test_a_dead_worker_comes_back_with_its_positions_state_and_stops(rig, venue, autojump_clock):
    async with rig.engine(Once()):
        await trio.sleep(8)
        assert len(held(rig)) == 4
        for worker in list(rig.workers):
            worker.cancel()
        await trio.sleep(0.05)
        assert rig.controls.health().trusted_books == 0
        await trio.sleep(5)
        venue.quote("yesb", 0.28, 0.29)
        await trio.sleep(10)
        assert held(rig) == ["yesa", "yesc", "yesd"]
        assert (len(rig.states()), rig.alerts()) == (5, ["shard_died"] * 2)
        assert rig.controls.health().counts["shard_restarts"] == 2


async def test_a_dead_workers_resting_buys_are_cancelled_and_the_others_stay(rig, autojump_clock):
    async with rig.engine(BuyOnce(price=0.30)):
        await trio.sleep(5)
        rig.workers[0].cancel()
        await trio.sleep(5)
        assert sorted(rig.states()) == ["CANCELLED"] * 2 + ["PLACED"] * 4
        assert await rig.stop()
    assert (set(rig.states()), rig.status()["reserved"]) == ({"CANCELLED"}, "0")


async def test_an_exit_asked_for_while_its_worker_is_down_is_carried_out(rig, autojump_clock):
    async with rig.engine(Once()):
        await trio.sleep(8)
        for worker in list(rig.workers):
            worker.cancel()
        assert (await rig.controls.act(ExitPosition(None), "a test")).done
        await trio.sleep(25)
        assert held(rig) == []


async def test_an_exit_ends_though_its_event_was_released_and_its_worker_died_before_it_said_so(
    rig, venue, autojump_clock
):
    async with rig.engine(Once(), universe={"refresh_seconds": 2}):
        await trio.sleep(8.3)
        await rig.controls.act(ExitPosition("yesa"), "a test")
        while rig.query("select 1 from positions where token_id = 'yesa' and closed_at is null"):
            await trio.sleep(0.01)
        answer, rig.before_reply = rig.before_reply, trio.sleep_forever
        del venue.events[0]
        await trio.sleep(5)
        assert "yesa" in rig.query("select token_id from stops where active")
        rig.before_reply = answer
        for worker in list(rig.workers):
            worker.cancel()
        await trio.sleep(10)
        assert rig.query("select token_id from stops where active order by 1") == ["yesb", "yesc", "yesd"]


async def test_a_released_event_leaves_its_worker(rig, venue, autojump_clock):
    async with rig.engine(universe={"refresh_seconds": 2}):
        await trio.sleep(3)
        del venue.events[0]
        await trio.sleep(4)
        assert sum(len(client.tokens) for client in venue.clients) == 6
        assert rig.controls.quotes(["yesa"]) == {"yesa": (None,) * 4}


async def test_state_that_is_set_just_before_a_stop_is_stored(rig, venue, autojump_clock):
    class Noting(Strategy):
        def on_market(self, ctx):
            ctx.state["bid"] = ctx.outcomes[0].bid

    async with rig.engine(Noting()):
        await trio.sleep(3.1)
        venue.quote("yesa", 0.11, 0.42)
        await trio.sleep(0.01)
        assert await rig.stop()
    assert rig.query("select json from strategy_states where event_id = 'a'") == ['{"bid": 0.11}']


async def test_shards_share_one_recording_with_the_gap_marked(rig, venue, autojump_clock, monkeypatch):
    monkeypatch.setattr(recorder, "LONGEST_TAPE_SECONDS", 12)
    async with rig.engine(history={"record": True}, universe={"refresh_seconds": 2}):
        await trio.sleep(4)
        rig.workers[0].cancel()
        await trio.sleep(12)
        venue.quote("yesd", 0.2, 0.25)
        await trio.sleep(2)
        assert await rig.stop()
    first, second = tapes_in(rig.folder / "history")
    gaps = [entry for _, entry in first.entries(read_frames) if isinstance(entry, BooksLost)]
    assert [len(gap.token_ids) for gap in gaps if gap.trouble == "disconnected"] == [4]

    first.path.unlink()  # the second must hold every book by itself
    (rig.folder / "all.py").write_text("from tests.kit.rig import BuyOnce\nclass All(BuyOnce): pass")
    assert len(backtest(rig.folder, "all.py", start=second.label.start + 1)["positions"]) == 4


@pytest.mark.parametrize("healthy_for", [0, 8])
async def test_a_worker_that_says_nothing_is_replaced(rig, autojump_clock, healthy_for):
    async with rig.engine(Once()):
        if healthy_for:
            await trio.sleep(healthy_for)
        rig.before_reply = trio.sleep_forever
        await trio.sleep(5)
        rig.before_reply = trio.lowlevel.checkpoint
        await trio.sleep(100)
        assert (rig.alerts().count("shard_died"), rig.controls.health().trusted_books) == (2, 8)


async def test_no_shard_buys_while_one_that_holds_positions_is_down(rig, venue, autojump_clock, monkeypatch):
    monkeypatch.setattr("pm_engine.lifecycle.shard_pool.FIRST_PAUSE_SECONDS", 10)
    venue.books |= {f"yes{name}": ({0.40: 100}, {}) for name in "cd"}
    async with rig.engine(BuyOnce()):
        await trio.sleep(8)
        rig.workers[0].cancel()
        await trio.sleep(1)
        for token_id in ("yesc", "yesd"):
            venue.quote(token_id, 0.40, 0.42)
        await trio.sleep(10)
        assert (held(rig), rig.status()["funnel"]["shard_down"] > 0) == (["yesa", "yesb"], True)
        await trio.sleep(15)
        assert len(held(rig)) == 4
