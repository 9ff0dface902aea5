"""1,000 positions resolve at once. Each stored row takes half a millisecond of mock time."""

import shutil

import attrs
import pytest
import trio

from pm_engine import Event, Market, Stop
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.app.assembly import build_core
from pm_engine.config.settings_file import parse_settings
from pm_engine.engine.events import DiscoveryEnded, EventListed, PhaseEntered, SocketRead
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.engine.records.ledger import Disposal
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.replay.driver import SyncDriver
from pm_engine.engine.strategy.spec import StrategySpec
from tests.kit.payloads import event_row, market_row
from tests.kit.rig import EPOCH, BuyOnce

NAMES = [[f"{event}x{market}" for market in range(50)] for event in range(20)]
TABLES = {
    "risk": {"max_total": 10**6, "max_loss": 10**6},
    "paper": {"cash": 10**6},
    "universe": {"refresh_seconds": 20},
}


class Guarded(BuyOnce):
    def on_position(self, ctx, outcome):
        if outcome.token_id == "yesa":
            yield Stop(outcome, below=0.30)


class SlowDisk:
    def __init__(self):
        self.settled = []  # by each commit that settled any

    def __call__(self, ports):
        self.store = ports.store
        return attrs.evolve(ports, store=self)

    def __getattr__(self, name):
        return getattr(self.store, name)

    async def commit(self, batch, meanwhile=None):
        if count := sum(isinstance(row, Disposal) for row in batch.rows):
            self.settled.append(count)
        await trio.sleep(len(batch.rows) / 2000)
        await self.store.commit(batch, meanwhile)


@pytest.fixture(scope="module")
def portfolio(tmp_path_factory):
    """A store with a position in every market."""
    folder, now = tmp_path_factory.mktemp("portfolio"), EPOCH - 10_000
    with open_store(folder, "paper") as store:
        core = build_core(parse_settings(TABLES), [StrategySpec("test", BuyOnce)], store.recover(), now)
        loop = SyncDriver(core, store.commit)
        core.receive(PhaseEntered(Phase.RUNNING), now)
        core.receive(DiscoveryEnded(None), now)
        for number, names in enumerate(NAMES):
            markets = tuple(
                Market(id=f"0x{name}", question="?", token_ids=(f"yes{name}", f"no{name}")) for name in names
            )
            core.receive(EventListed(Event(id=f"e{number}", markets=markets), True), now)
            core._state.shard.receive(
                SocketRead(1, [BookSnapshot(token, {0.4: 9}, {0.42: 10}) for m in markets for token in m.token_ids]),
                now,
            )
            loop.run_pending(now)
            loop.advance(now := now + 3)
    return folder


def listing(**fields):
    rows = (event_row(f"e{n}", *(market_row(name, **fields) for name in names)) for n, names in enumerate(NAMES))
    return [event_row("a"), *rows]


@pytest.mark.parametrize(("budget", "bounded"), [(100, True), (100_000, False)])
async def test_no_cycle_passes_its_budget_and_a_stop_is_served_meanwhile(
    autojump_clock, rig, venue, portfolio, budget, bounded
):
    shutil.copytree(portfolio, rig.folder / "data")
    venue.events = listing(closed=True)
    async with rig.engine(Guarded(), ports=(disk := SlowDisk()), work={"rows_per_cycle": budget}, **TABLES):
        await trio.sleep(15)
        venue.events = listing(closed=True, umaResolutionStatus="resolved", outcomePrices='["1", "0"]')
        with trio.fail_after(30):
            while not disk.settled:
                await trio.sleep(0.01)
        venue.quote("yesa", 0.25, 0.27)
        for _ in range(2):
            venue.publish(
                "yesa",
                {"event_type": "last_trade_price", "asset_id": "yesa", "side": "SELL", "price": "0.25", "size": "9"},
            )
        await trio.sleep(1)
        served = rig.query("select state from orders where role = 'stop_exit'") == ["FILLED"]
        while rig.state.ledger.positions:
            ledger = rig.state.ledger  # the money balances at every pause
            assert ledger.account.cash_flow == ledger.account.realized - sum(p.cost for p in ledger.positions.values())
            await trio.sleep(1)
        await rig.stop()

    assert (served, max(disk.settled) <= 100) == (bounded, bounded)
    assert (sum(disk.settled), rig.status()["realized_pnl"]) == (1000, "5798.3")
    opened = rig.query("select opened_at from disposals join positions on id = position_id order by disposals.rowid")
    assert opened == sorted(opened)


@pytest.mark.parametrize("days", [None, 1])
async def test_retention_is_opt_in_and_deletes_no_money_record(autojump_clock, rig, venue, days):
    venue.events = [event_row("a"), event_row("b"), event_row("c", market_row("c", orderMinSize=50))]
    venue.books["yesb"] = {0.40: 9}, {0.50: 9}
    async with rig.engine(BuyOnce()):
        await trio.sleep(5)
        await rig.stop()
    money = [
        "select * from fills",
        "select * from positions",
        "select * from outbox where kind in ('fill', 'position')",
    ]
    before = [rig.query(sql) for sql in money]
    autojump_clock.jump(2 * 86_400)
    async with rig.engine(retention={"days": days} if days else {}):
        await trio.sleep(10)

    assert [rig.query(sql) for sql in money] == before
    assert rig.query("select token_id from signals order by 1") == (["yesa"] if days else ["yesa", "yesb", "yesc"])
    assert (rig.states(), len(rig.phases())) == ((["FILLED"], 3) if days else (["FILLED", "CANCELLED"], 8))
