"""The checks that need no key: settings, disk, alerts, the proxy and the markets."""

import shutil
import tempfile
from collections.abc import Mapping
from functools import partial

import attrs

from pm_engine.adapters.alerts.posting import DeliveryError, Destination
from pm_engine.adapters.polymarket.http import proxy_for
from pm_engine.adapters.polymarket.market_data import PolymarketData
from pm_engine.app.wiring import Network, check_runnable, read_universe
from pm_engine.commands.status import status_of
from pm_engine.config.loader import load_strategies
from pm_engine.config.secret_names import BOT_TOKEN, WEBHOOK_URL
from pm_engine.config.settings import PRODUCTION
from pm_engine.config.settings_file import SettingsFile
from pm_engine.doctor.checklist import Checklist, Diagnosis
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.outbox.alerts import destinations, send_test

LEAST_FREE_BYTES = 2**30


async def check_basics(
    checklist: Checklist, file: SettingsFile, environment: Mapping[str, str], network: Network
) -> None:
    basics = _Basics(file, network)
    await checklist.check("settings", basics.settings)
    await checklist.check("disk", basics.disk, "Set data_dir to a local folder that you can write to.")
    if proxies := _proxies(file):
        checklist.add("proxy", Diagnosis("ok", f"the venue is reached through {' and '.join(proxies)}"))
    await _check_alerts(checklist, file, environment)
    suspect = f"the proxy {proxies[0]}" if proxies else "the network"
    await checklist.check("markets", basics.markets, f"Check {suspect}, gamma_url and market_ws_url.")


def _proxies(file: SettingsFile) -> list[str]:
    try:
        urls = [file.url(key) for key in PRODUCTION if file.settings.venue.url(key)]
        return sorted(set(filter(None, map(proxy_for, urls))))
    except RefusedError:  # the checks that use the URL, or the proxy, say what is wrong with it
        return []


async def _check_alerts(checklist: Checklist, file: SettingsFile, environment: Mapping[str, str]) -> None:
    table = file.settings.alerts
    for variable, used, fix in (
        (BOT_TOKEN, table.telegram_chat is not None, "telegram_chat"),
        (WEBHOOK_URL, table.webhook, "webhook = true"),
    ):
        if environment.get(variable) and not used:
            checklist.add("alerts", Diagnosis("warn", f"{variable} is set, but not used. Set {fix} under [alerts]."))
    try:
        for destination in destinations(file, environment):
            await checklist.check("alerts", partial(_test_alerts, destination))
    except RefusedError as error:
        checklist.add("alerts", Diagnosis("FAIL", str(error)))


async def _test_alerts(destination: Destination) -> Diagnosis:
    try:
        await send_test(destination)
    except DeliveryError as error:
        return Diagnosis("FAIL", f"{destination.name} took no test message: {error}.")
    return Diagnosis("ok", f"{destination.name} took a test message")


@attrs.frozen
class _Basics:
    file: SettingsFile
    network: Network

    async def settings(self) -> Diagnosis:
        check_runnable(self.file)
        names = ", ".join(spec.name for spec in load_strategies(self.file))
        return Diagnosis("ok", f"{self.file.settings.mode} trading with {names}")

    async def disk(self) -> Diagnosis:
        data_dir = self.file.data_dir.absolute()
        status = status_of(self.file)
        folder = next(path for path in (data_dir, *data_dir.parents) if path.exists())
        tempfile.TemporaryFile(dir=folder).close()
        if status["mode"] != self.file.settings.mode:
            return Diagnosis("FAIL", f"{data_dir} holds {status['mode']} trading. Set another data_dir.")
        if (free := shutil.disk_usage(folder).free) < LEAST_FREE_BYTES:
            return Diagnosis("FAIL", f"only {free >> 20} MB are free, and a full disk stops the engine. Free 1 GB.")
        if status["halts"]:
            return Diagnosis("warn", f"{', '.join(status['halts'])} is set. See `pm-engine status`.")
        return Diagnosis("ok", f"{free >> 30} GB free for {data_dir}")

    async def markets(self) -> Diagnosis:
        file = self.file
        network = self.network
        events = (await read_universe(file, network)).events
        if not (markets := [market for event in events for market in event.markets if market.tradable]):
            return Diagnosis("FAIL", "no market matches [universe], so nothing would trade. Check its filters.")
        data = PolymarketData(network.reads, file.url("clob_url"), file.url("market_ws_url"), network.dial)
        async with data.connect() as socket:
            await socket.subscribe([token_id for market in markets[:10] for token_id in market.token_ids])
            while not any(isinstance(fact, BookSnapshot) for fact in (await socket.receive()).facts):
                pass
        return Diagnosis("ok", f"{len(markets)} are open, and the market feed sends books")
