"""A month of simulated trading, with inputs, the dashboard, metrics and alerts.

Each morning an event is listed and traded, yesterday's resolves, and an operator acts. All day the operator keeps
visiting the dashboard, and the metrics are scraped.
"""

from collections import Counter
from random import Random

import attrs
import tomlkit
import trio
import trio.testing

from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import read_settings
from pm_engine.sim import Script
from tests.kit.live import LiveRig
from tests.kit.streams import streams_on_the_loop
from tests.soak import strategies
from tests.soak.census import growing, take_census
from tests.soak.services import Webhook, on_the_mock_clock, serve_all
from tests.soak.storage import MOST_BYTES_A_DAY, STORE_BYTES, measure_storage, store_bytes
from tests.soak.strategies import LEADER, LOSER, STOPPED, TARGET, WINNER
from tests.soak.visitor import Visitor

DAY_SECONDS = 86_400
WARM_UP_SECONDS = 6
KEEP_DAYS = 1
WEATHER = "highest-temperature"
CLOSING_SECONDS = 20  # before each census, for connections to close and for retention to catch up with a jump
DAILY = (
    *("target_exit", "stop_exit", "redeemed", "it lost"),
    *(f"events that heard {name}" for name in ("forecast", "headlines", "readings", "price", "leader", "score")),
    *("dashboard reads", "events streamed", "acts", "scrapes", "alerts delivered"),
)


@attrs.frozen(kw_only=True)
class Month:
    days: int = 30
    hours: float = 24  # that are run in each day after its morning. The clock jumps over the rest
    shards: int = 1
    record: bool = False
    paper: bool = False

    def run(self, folder, report_day=lambda day, census, totals: None):
        """Returns each day's census, and what the engine did in all."""
        with on_the_mock_clock():
            return trio.run(self._run, folder, report_day, clock=trio.testing.MockClock(autojump_threshold=0))

    async def _run(self, folder, report_day):
        censuses = []
        random = Random(1)
        async with trio.open_nursery() as outside:
            rig = await LiveRig(folder, None).open(outside, _script(0))
            webhook = await outside.start(Webhook.serve)
            rig.environment["ALERT_WEBHOOK_URL"] = webhook.url
            rig.world.prices.set("btc", 100_000)
            markets = list(rig.world.markets)
            game = rig.world.list_game(league="nba")
            bid = _make_books(rig, markets)
            rig.settings |= self._settings()
            (path := folder / "pm-engine.toml").write_text(tomlkit.dumps(rig.settings))
            specs = load_strategies(read_settings(path))
            async with rig.engine(specs=specs, ports=streams_on_the_loop), trio.open_nursery() as services:
                services.start_soon(serve_all, rig)
                engine = [each for each in trio.lowlevel.current_task().child_nurseries if each is not outside]
                await trio.sleep(1.5 + WARM_UP_SECONDS)  # half a second off the engine's ticks
                await _trade(rig, markets, bid)
                visitor = Visitor(rig.file.data_dir)
                for day in range(1, self.days + 1):
                    midnight = trio.current_time() + DAY_SECONDS
                    async with visitor.listening():
                        markets = await _morning(rig, day, markets, random)
                        game = await _play(rig, game, markets[LOSER])
                        webhook.is_down = day % 2 == 0
                        await visitor.act(day, markets[LOSER])
                        await visitor.read(markets[WINNER])
                        await visitor.scrape()
                    webhook.is_down = False
                    await self._pass_the_day(visitor, markets[WINNER], midnight)
                    censuses.append(take_census(engine) | measure_storage(rig))
                    report_day(day, censuses[-1], _totals(rig) + visitor.totals + webhook.totals)
                assert await rig.stop()
                if not self.paper:
                    _burn_losers(rig)
                    rig.assert_agrees()
                services.cancel_scope.cancel()
            outside.cancel_scope.cancel()
        return censuses, _totals(rig) + visitor.totals + webhook.totals

    def _settings(self):
        return {
            "mode": "paper" if self.paper else "live",
            "shards": self.shards,
            "universe": {"tags": [WEATHER, "sports"]},
            "history": {"record": self.record, "keep_days": 2},
            "retention": {"days": KEEP_DAYS},
            "operator": {"listen": "127.0.0.1:0", "metrics_listen": "127.0.0.1:0"},
            "alerts": {"webhook": True, "fills": True, "daily_summary": "00:00"},
            "strategy": [
                {"use": f"{strategies.__file__}:BuyEachMarket", "name": "trader", "tags": [WEATHER]},
                {"use": f"{strategies.__file__}:ReadEachInput", "name": "reader"},
            ],
        }

    async def _pass_the_day(self, visitor, market, midnight):
        closing = midnight - CLOSING_SECONDS
        await visitor.keep_watch(market, until=min(trio.current_time() + self.hours * 3600, closing))
        trio.lowlevel.current_clock().jump(max(closing - trio.current_time(), 0))
        await trio.sleep_until(midnight)


def leaks(censuses):
    """What keeps growing, with its size on each day. The store's file counts only if it outgrows its budget."""
    grown = growing(censuses)
    sizes = [census[STORE_BYTES] for census in censuses]
    if sizes[-1] - sizes[0] <= MOST_BYTES_A_DAY * (len(sizes) - 1):
        grown.pop(STORE_BYTES, None)
    return grown


def too_rare(totals, days):
    """What should happen about daily, but did so on under half of the days. A run with any of these proves little."""
    return [name for name in DAILY if totals[name] < days / 2]


def _script(day):
    return Script(markets=4, fee_rate=0.05, version=("v1", "v2")[day % 2], neg_risk=day % 4 < 2)


def _make_books(rig, markets):
    """Returns the best bid of the market that will fall."""
    for market in markets:
        rig.outsider.rest(market.yes, "SELL", 0.40, 10)
        rig.outsider.rest(market.yes, "SELL", 0.50, 100)
        rig.outsider.rest(market.yes, "BUY", 0.28, 100)
    return [rig.outsider.rest(market.yes, "BUY", 0.38, 100) for market in markets][STOPPED]


async def _morning(rig, day, yesterday, random):
    today = rig.world.list_event(_script(day), gamma_lag=day % 2)
    bid = _make_books(rig, today)
    rig.world.list_event(Script(), tags=["politics"])  # announced, looked up and passed over
    if day % 3 == 0:
        rig.faults.request("POST", "/order").lose_reply()
    elif day % 3 == 1:
        rig.faults.trade().fail()
    rig.world.close(yesterday[WINNER])
    await trio.sleep(1)
    for place, market in enumerate(yesterday):
        rig.world.resolve(market, (1, 0) if place == WINNER else (0, 1))
    await trio.sleep(WARM_UP_SECONDS)
    await _trade(rig, today, bid)
    rig.faults.close_sockets(random.choice(("market", "user", "rtds")), 1011)
    if rig.workers and day % 5 == 0:
        random.choice(rig.workers).cancel()
    await trio.sleep(3)
    return today


async def _play(rig, yesterday, market):
    """Ends yesterday's game and starts today's, which it returns. The followed wallet trades in `market`."""
    yesterday.finish()
    rig.world.resolve(yesterday.market)
    today = rig.world.list_game(starts_in=0)
    await trio.sleep(3)
    today.set_score(1, 0)
    rig.world.leader(LEADER).buy(market.yes, price=0.39, shares=10)
    await trio.sleep(1)
    return today


async def _trade(rig, markets, bid):
    rig.outsider.rest(markets[TARGET].yes, "BUY", 0.46, 30)
    rig.outsider.cancel(bid)
    rig.outsider.rest(markets[STOPPED].yes, "SELL", 0.29, 100)
    for _ in range(4):
        rig.outsider.take(markets[STOPPED].yes, "SELL", 0.28, 10)
        await trio.sleep(1)


def _burn_losers(rig):
    """The engine leaves worthless shares in the wallet, and does not list them."""
    for market in rig.world.markets:
        if market.payouts and not market.payouts[0]:
            rig.wallet.redeem(market)


def _totals(rig):
    totals = Counter(dict(rig.query("select role, count(*) from orders where filled group by role")))
    totals.update(dict(rig.query("select cause, count(*) from disposals group by cause")))
    heard = (
        "select key, count(*) from strategy_states, json_each(strategy_states.json) where value = 'heard' group by 1"
    )
    totals.update({f"events that heard {name}": events for name, events in rig.query(heard)})
    totals[STORE_BYTES] = store_bytes(rig)
    return totals + Counter(
        orders=rig.query("select max(rowid) from orders")[0],
        frames=rig.core.snapshot.counters().counts["frames"],
    )
