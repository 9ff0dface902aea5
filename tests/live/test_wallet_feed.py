import pytest
import trio

from pm_engine import Buy, Stop, feeds
from pm_engine.adapters.polymarket import data_api
from pm_engine.engine.events import RtdsRead, WalletsRead
from tests.kit.feeds import Listener, feed_alerts, refuse_dials, sockets, submitted

LEADER = "0x" + "ab" * 20
STRANGER = "0x" + "cd" * 20


@pytest.fixture
async def rig(rig, nursery):
    """A stranger trades every few seconds, so that RTDS is never quiet."""

    async def keep_trading():
        while True:
            await trio.sleep(3)
            rig.world.leader(STRANGER).buy(rig.yes_id, price=0.39, shares=5)

    rig.world.strict = True
    rig.faults.data_api_lag = 3
    rig.leader = rig.world.leader(LEADER)
    rig.listener = Listener(fills=feeds.wallets(LEADER))
    rig.told = lambda: [(trade.side, trade.price, trade.shares) for trade in rig.listener.heard["fills"]]
    nursery.start_soon(keep_trading)
    return rig


@pytest.mark.parametrize("mode", ["paper", "live"])
async def test_a_fill_as_taker_or_maker_is_told_at_once_and_submitted_once(autojump_clock, rig, mode):
    async with rig.running(rig.listener, mode=mode):
        reads = submitted(rig, WalletsRead)
        prints = submitted(rig, RtdsRead)
        await trio.sleep(20)
        rig.leader.buy(rig.yes_id, price=0.4, shares=10)
        rig.leader.sell(rig.yes_id, price=0.41, shares=7.5, maker=True)
        await trio.sleep(2.5)
        assert rig.told() == [("BUY", 0.4, 10), ("SELL", 0.41, 7.5)]
        await trio.sleep(600)

        assert len(rig.told()) == sum(len(read.fills) for read in reads) == 2
        assert (prints, feed_alerts(rig), rig.world.violations) == ([], {}, [])
        assert 600 / 16 < sum(read.complete_to is not None for read in reads) < 600 / 12


@pytest.mark.parametrize("fault", ["none", "drop", "duplicate", "delay"])
async def test_identical_rows_of_one_transaction_are_each_told_once_whatever_rtds_does(autojump_clock, rig, fault):
    async with rig.running(rig.listener):
        await trio.sleep(20)
        if fault != "none":
            getattr(rig.faults.fill(LEADER, times=9), fault)(*[25] if fault == "delay" else [])
        rig.leader.buy(rig.yes_id, price=0.4, shares=10, maker=True, orders=3)
        rig.leader.buy(rig.yes_id, price=0.4, shares=6)
        await trio.sleep(60)
        assert sorted(shares for _, _, shares in rig.told()) == [6, 10, 10, 10]


async def test_downtime_is_filled_page_by_page_and_nothing_is_told_twice(autojump_clock, rig, monkeypatch):
    monkeypatch.setattr(data_api, "ROWS_A_PAGE", 3)
    async with rig.running(rig.listener):
        await trio.sleep(20)
        rig.leader.buy(rig.yes_id, price=0.4, shares=5)
        await trio.sleep(3)
    for shares in range(6, 16):
        rig.leader.buy(rig.yes_id, price=0.4, shares=shares, maker=True, orders=2)
        await trio.sleep(100)
    async with rig.running(rig.listener):
        await trio.sleep(60)
        assert [shares for _, _, shares in rig.told()] == [5, *sorted([*range(6, 16)] * 2)]


async def test_a_silent_socket_is_replaced_and_its_gap_is_filled_within_seconds(autojump_clock, rig):
    async with rig.running(rig.listener):
        await trio.sleep(31)
        rig.faults.silence_sockets("rtds")
        rig.leader.buy(rig.yes_id, price=0.4, shares=10)
        await trio.sleep(13)
        assert (len(rig.told()), rig.controls.health().counts["reconnects"]) == (1, 1)


async def test_while_rtds_is_down_fills_come_seconds_late_and_an_alert_says_so(autojump_clock, rig):
    refuse_dials(rig, "rtds")
    async with rig.running(rig.listener):
        await trio.sleep(70)
        rig.leader.buy(rig.yes_id, price=0.4, shares=10)
        await trio.sleep(8)
        assert (len(rig.told()), list(feed_alerts(rig))) == (1, ["wallets rtds"])
        assert list(rig.controls.health().feeds_down) == ["wallets rtds"]


async def test_while_the_index_fails_nothing_is_called_complete(autojump_clock, rig):
    async with rig.running(rig.listener):
        await trio.sleep(20)
        outage = rig.faults.request("GET", "*/v2/activity", rate=1).answer(500)
        reads = submitted(rig, WalletsRead)
        rig.faults.fill(LEADER).drop()
        rig.leader.buy(rig.yes_id, price=0.4, shares=10)
        await trio.sleep(900)
        assert (reads, list(feed_alerts(rig))) == ([], ["wallets index"])
        assert list(rig.controls.health().feeds_down) == ["wallets index"]
        outage.stop()
        await trio.sleep(25)
        assert rig.controls.health().feeds_down == {}
        assert [trade.old for trade in rig.listener.heard["fills"]] == [True]


async def test_stops_and_wallets_share_one_socket(autojump_clock, rig):
    class Protected(Listener):
        def on_input(self, ctx, name, trade):
            yield Buy(trade.outcome, price=0.4, shares=10)
            yield Stop(trade.outcome, below=0.2)

    async with rig.running(Protected(fills=feeds.wallets(LEADER))):
        prints = submitted(rig, RtdsRead)
        await trio.sleep(20)
        rig.leader.buy(rig.yes_id, price=0.4, shares=10)
        await trio.sleep(30)
        assert len(sockets(rig, "rtds")) == 1
        assert {trade.price for read in prints[-5:] for trade in read.prints} == {0.39}


async def test_a_hundred_wallets_are_read_within_the_venues_rate(autojump_clock, rig):
    times = []
    handle = rig.venue.transport.handle_async_request

    async def note(request):
        if request.url.path.endswith("/activity") and int(request.url.params["user"], 16) <= 100:  # not our own
            times.append(trio.current_time())
        return await handle(request)

    rig.venue.transport.handle_async_request = note
    async with rig.running(Listener(fills=feeds.wallets([f"0x{number:040x}" for number in range(1, 101)]))):
        await trio.sleep(40)
    assert min(later - earlier for earlier, later in zip(times, times[100:], strict=False)) > 9.9
