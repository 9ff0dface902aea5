"""Builds an engine from its settings: the one place where adapters meet the lifecycle."""

import os
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from random import Random, SystemRandom
from time import perf_counter

import attrs
import httpx

from pm_engine.adapters.history.recorder import TapeRecorder
from pm_engine.adapters.paper.venue import PaperVenue
from pm_engine.adapters.polymarket.account import PolymarketWallet
from pm_engine.adapters.polymarket.chain import Chain
from pm_engine.adapters.polymarket.connections import check_network_variables
from pm_engine.adapters.polymarket.data_api import DataApi
from pm_engine.adapters.polymarket.fill_log import FillLog
from pm_engine.adapters.polymarket.gamma import Gamma
from pm_engine.adapters.polymarket.http import Http
from pm_engine.adapters.polymarket.market_data import PolymarketData
from pm_engine.adapters.polymarket.orders import ORDER_DEADLINE_SECONDS, PolymarketOrders
from pm_engine.adapters.polymarket.past.prices import read_outline
from pm_engine.adapters.polymarket.polybolt import PolyBolt
from pm_engine.adapters.polymarket.redeeming import PolymarketRedemptions
from pm_engine.adapters.polymarket.relayer import Relayer
from pm_engine.adapters.polymarket.rtds import Rtds
from pm_engine.adapters.polymarket.sending.sender import Sender
from pm_engine.adapters.polymarket.session import Session
from pm_engine.adapters.polymarket.sports import Sports
from pm_engine.adapters.polymarket.transactions import PolymarketTransactions
from pm_engine.adapters.polymarket.wallet_activity import WalletActivity
from pm_engine.adapters.polymarket.warm_http import WarmHttp
from pm_engine.adapters.polymarket.websocket import Dial, dial_tcp
from pm_engine.adapters.store.sqlite import SqliteStore
from pm_engine.adapters.store.thread import RunsStoreWork, StoreThread
from pm_engine.adapters.store.threaded import ThreadedStore
from pm_engine.adapters.threads import OffLoop, in_thread
from pm_engine.adapters.workers.crash_record import CrashRecord
from pm_engine.app.assembly import build_core, paper_rules
from pm_engine.app.feed_wiring import DEMO_ENVIRONMENT, keyless_session
from pm_engine.app.worker import worker_starter
from pm_engine.config.secret_names import CHAINLINK_KEY
from pm_engine.config.secrets import RELAYER_KEY, Secrets, read_secret
from pm_engine.config.settings import PAPER_LIMITS
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.core import Core
from pm_engine.engine.events import AlertRaised, PaperVenueReset
from pm_engine.engine.ports import CatalogReading, Venue
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.orders import OPERATOR
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.shards import Shard, ShardPool
from pm_engine.engine.strategy import StrategySpec
from pm_engine.lifecycle.clock import Clock
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.job_runner import JobRunner
from pm_engine.lifecycle.market_feed import follow_books
from pm_engine.lifecycle.phases import Deadlines, FeedPorts, Lifecycle, LiveAccount, Ports
from pm_engine.lifecycle.reconciliation import reconcile_account
from pm_engine.lifecycle.reconnect import Reconnector
from pm_engine.lifecycle.recorded_driver import RecordedPaperDriver
from pm_engine.lifecycle.shard_pool import StartWorker, run_shard_pool
from pm_engine.lifecycle.wallet_feed import WalletSources
from pm_engine.outbox.analytics import clickhouse_address

PUBLIC_URLS = ("clob_url", "gamma_url", "market_ws_url")
PRIVATE_URLS = ("user_ws_url", "data_url", "rpc_url")
UNEXPLAINED_DEATH = "ended without warning (a kill, a lack of memory or a loss of power)"


@attrs.frozen
class Network:
    """All that an engine takes from the world around it, so that a test can supply another."""

    reads: Http
    orders: Http
    dial: Dial = dial_tcp
    now: Callable[[], float] = attrs.Factory(Clock)
    random: Random = attrs.Factory(SystemRandom)
    environment: Mapping[str, str] = attrs.field(default=os.environ, repr=False)  # for the keys of the price feed
    store_thread: RunsStoreWork = attrs.Factory(StoreThread)
    history_thread: OffLoop = in_thread
    worker_starter: Callable[[SettingsFile, Sequence[StrategySpec], int], StartWorker] = worker_starter


@asynccontextmanager
async def open_network(transport: httpx.AsyncBaseTransport | None = None) -> AsyncIterator[Network]:
    orders = Http(transport, ORDER_DEADLINE_SECONDS) if transport else WarmHttp(ORDER_DEADLINE_SECONDS)
    async with aclosing(Http(transport)) as reads, aclosing(orders):
        yield Network(reads, orders)


def check_runnable(file: SettingsFile) -> None:
    """Refuse before anything is created on disk."""
    live = file.settings.mode == "live"
    for key in PAPER_LIMITS:
        if live and getattr(file.settings.risk, key) is None:
            raise file.refusal(f"risk.{key}", "is missing. Live trading has no default limits: set it, in dollars")
    for key in PUBLIC_URLS + PRIVATE_URLS if live else PUBLIC_URLS:
        file.url(key)
    check_network_variables()
    if file.settings.analytics.clickhouse_url:
        clickhouse_address(file)


def build_catalog(file: SettingsFile, network: Network) -> Gamma:
    return Gamma(network.reads, file.url("gamma_url"), file.settings.universe.filter, network.now)


async def read_universe(file: SettingsFile, network: Network) -> CatalogReading:
    """The events that pass every filter of `[universe]` now, for a command that has no core to apply them."""
    found = await build_catalog(file, network).open_events()
    universe = file.settings.universe.filter
    kept = [event for event in found.events if universe.passes_figures(event, network.now())]
    return attrs.evolve(found, events=kept, filtered_out=found.filtered_out + len(found.events) - len(kept))


def build_wallet(file: SettingsFile, secrets: Secrets, network: Network) -> PolymarketWallet:
    return PolymarketWallet(
        session=Session(network.reads, file.url("clob_url"), secrets.identity, secrets.credentials, network.now),
        http=network.reads,
        chain=Chain(network.reads, file.url("rpc_url")),
        data_api=DataApi(network.reads, file.url("data_url")),
        socket_url=file.url("user_ws_url"),
        dial=network.dial,
        geoblock_url=file.settings.venue.url("geoblock_url"),
    )


def build_feeds(file: SettingsFile, network: Network, session: Session | None) -> FeedPorts:
    """`session` is the live account's. Nothing connects until a feed is used."""
    environment = DEMO_ENVIRONMENT if file.demo else network.environment
    keyless = keyless_session(file, environment, network.reads, network.now, network.random)
    chainlink_key = read_secret(environment, CHAINLINK_KEY)
    log = FillLog(network.now)
    rtds_url, data_url, price_url, sports_url = (
        file.url(key) if file.settings.venue.url(key) else None
        for key in ("rtds_url", "data_url", "price_ws_url", "sports_ws_url")
    )
    return FeedPorts(
        trades=Rtds(rtds_url, network.dial, log) if rtds_url else None,
        wallets=WalletSources(log, WalletActivity(DataApi(network.reads, data_url), log) if data_url else None),
        prices=PolyBolt(price_url, network.dial, lambda: session or keyless(), chainlink_key) if price_url else None,
        scores=Sports(sports_url, network.dial) if sports_url else None,
    )


def lacking_to_transact(file: SettingsFile, secrets: Secrets) -> str:
    if secrets.identity.wallet_type == "eoa":
        return ""
    if not secrets.relayer_key:
        return f"{RELAYER_KEY} is not set, and this wallet acts through Polymarket's relayer. Set it, and start again"
    return "" if file.settings.venue.url("relayer_url") else "venue.relayer_url is not set"


def build_relayer(file: SettingsFile, secrets: Secrets, network: Network) -> Relayer | None:
    """None if the wallet needs none, or something is lacking."""
    if secrets.identity.wallet_type == "eoa" or not secrets.relayer_key or lacking_to_transact(file, secrets):
        return None
    return Relayer(network.reads, file.url("relayer_url"), secrets.relayer_key)


def build_sender(file: SettingsFile, secrets: Secrets, wallet: PolymarketWallet, network: Network) -> Sender:
    return Sender(wallet, build_relayer(file, secrets, network), lacking_to_transact(file, secrets))


def build_transactions(
    file: SettingsFile, secrets: Secrets, wallet: PolymarketWallet, network: Network
) -> PolymarketTransactions:
    return PolymarketTransactions(build_sender(file, secrets, wallet, network))


def build_engine(
    file: SettingsFile,
    specs: Sequence[StrategySpec],
    store: SqliteStore,
    network: Network,
    secrets: Secrets | None,
    position_limit: int | None = None,
    record: CrashRecord | None = None,
) -> Lifecycle:
    """`secrets` are given in live mode, and only then."""
    settings, recovered, now, start = file.settings, store.recover(), network.now, network.now()
    if specs:  # with none, it only settles
        check_owners(file, [spec.name for spec in specs], _owners_in(recovered, settings.mode))
    mark = None
    if record:  # only now, so that a start that is refused leaves the last run's record for the next
        recovered = attrs.evolve(recovered, last_run=record.death(specs, UNEXPLAINED_DEATH))
        mark = record.begin()
    threaded = ThreadedStore(store, network.store_thread)
    alone = settings.shards == 1 or not specs
    catalog = build_catalog(file, network)
    shard = (
        Shard(specs, paper_rules(settings), recovered.run, start, mark, perf_counter)
        if alone
        else ShardPool(specs, settings.shards)
    )
    venue: Venue | None = None
    account = session = None
    if secrets:
        wallet = build_wallet(file, secrets, network)
        session = wallet.session
        venue = orders = PolymarketOrders(session, network.orders, network.random)
        core = build_core(
            settings,
            specs,
            recovered,
            start,
            orders,
            position_limit,
            shard,
            exclusive_key=wallet.key_is_exclusive,
            mark=mark,
        )
        driver = Driver(core, now, _build_recorder(file, core, network, start))
        redemptions = PolymarketRedemptions(wallet, lacking_to_transact(file, secrets))
        transactions = build_transactions(file, secrets, wallet, network)
        jobs = JobRunner(driver, wallet, redemptions, transactions, catalog, threaded)
        account = LiveAccount(jobs=jobs, venue=orders, heartbeat=settings.wallet.heartbeat)
    else:
        core = build_core(settings, specs, recovered, start, None, position_limit, shard, mark=mark)
        recorder = _build_recorder(file, core, network, start)
        if recorder and alone:
            driver = RecordedPaperDriver(core, now, recorder)
        else:
            driver = Driver(core, now, recorder)
            venue = PaperVenue(driver.submit)

    async def reconcile() -> None:
        if account:
            await reconcile_account(account.jobs)
        else:
            driver.submit(PaperVenueReset())

    async def follow_all_books(reconnector: Reconnector) -> None:
        if isinstance(shard, ShardPool):
            start_worker = network.worker_starter(file, specs, recovered.run)
            await run_shard_pool(driver, settings.shards, start_worker, settings.deadlines.stall_seconds)
        else:
            market_data = PolymarketData(network.reads, file.url("clob_url"), file.url("market_ws_url"), network.dial)
            await follow_books(driver, shard.feed, market_data, reconnector)

    data_api = DataApi(network.reads, file.url("data_url")) if settings.venue.url("data_url") else None
    ports = Ports(
        catalog=catalog,
        oracle=data_api,
        follow_books=follow_all_books,
        feeds=build_feeds(file, network, session),
        venue=venue,
        reconcile=reconcile,
        account=account,
        store=threaded,
        past_prices=partial(read_outline, data_api) if data_api else None,
    )
    deadlines = Deadlines(
        reconcile=settings.deadlines.reconcile_seconds,
        holdings=settings.deadlines.holdings_seconds,
        drain=settings.deadlines.drain_seconds,
    )
    return Lifecycle(driver, ports, deadlines, settings.universe.refresh_seconds, network.random)


def _build_recorder(file: SettingsFile, core: Core, network: Network, start: float) -> TapeRecorder | None:
    history = file.settings.history
    if not history.record:
        return None
    return TapeRecorder(
        folder=file.history_dir,
        keep=history.keep_days and history.keep_days * 86_400,
        keyframe=core.keyframe,
        ticked_at=lambda: core.snapshot.ticked_at,
        # Not through the driver, which may be in the middle of the event that is being recorded.
        alert=lambda text: core.receive(AlertRaised(AlertCode.HISTORY_GAP, text), network.now()),
        start=start,
        off_loop=network.history_thread,
    )


def _owners_in(recovered: Recovered, mode: str) -> dict[str, str]:
    owners = {position.token_id: position.strategy for position in recovered.positions if not position.dust}
    if mode == "live":  # these may have filled while the engine was down
        owners |= {order.token_id: order.strategy for order in recovered.orders if order.open}
    owners |= {each.token_id: each.strategy for each in recovered.operations if each.kind == "split"}
    return owners


def check_owners(file: SettingsFile, names: Sequence[str], owners: Mapping[str, str]) -> None:
    """A position must meet no other strategy's thresholds, and must not be left with nobody to sell it.

    `names` are those of the strategies, and `owners` gives the strategy of each token that is held or being bought.
    """
    for owner, count in Counter(owners.values()).items():
        if owner not in (*names, OPERATOR):
            raise file.refusal(
                "strategy",
                f"lists {', '.join(names)}, but {count} open positions belong to {owner}. "
                f'Put {owner} back, hand them over with name = "{owner}", or set another data_dir',
            )
