"""Joins the operator API to the settings and the store."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlsplit

import trio
from loguru import logger

from pm_engine.adapters.disk import raise_if_disk_fault
from pm_engine.adapters.operator import server
from pm_engine.adapters.operator.access import command_key_in, token_in
from pm_engine.adapters.operator.quote_log import QuoteLog
from pm_engine.adapters.operator.settings_wire import SettingsControl
from pm_engine.adapters.operator.site import ApiContext
from pm_engine.adapters.store.market_records import MarketRecords
from pm_engine.adapters.store.overview import Overview
from pm_engine.app.handover import Handover
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.ports import Control
from pm_engine.stories.subjects import story_of

TAKEN_PORT_FIX = (
    'Under [operator], set listen = "127.0.0.1:0" to take any free port. '
    "If another engine runs on this machine, set metrics_listen in the same way"
)


def listen_for_operator(file: SettingsFile, handover: Handover | None = None) -> socket.socket:
    """After a restart it keeps the last run's socket, unless `listen` has changed. So port 0 stays the same port."""
    listen = file.settings.operator.listen
    listener = socket.socket(fileno=handover.listener) if handover else None
    if listener and handover and handover.listen != listen:
        listener.close()
        listener = None
    with _refusing_listen(file):
        listener = listener or server.bind(listen)
        server.announce(listener, listen, file.data_dir)
    return listener


def check_listen(file: SettingsFile, running_at: str) -> None:
    """Refuses an address that a restart could not use. `running_at` is the `listen` of the running engine."""
    host, _, port = file.settings.operator.listen.rpartition(":")
    is_own_port = port == running_at.rpartition(":")[2]  # which the engine gives up before it binds again
    with _refusing_listen(file):
        server.bind(f"{host}:{0 if is_own_port else port}").close()


@contextmanager
def _refusing_listen(file: SettingsFile) -> Iterator[None]:
    try:
        yield
    except (OSError, OverflowError) as error:
        raise_if_disk_fault(error, file.data_dir)
        listen = file.settings.operator.listen
        raise file.refusal("operator.listen", f"({listen}) cannot be used: {error}. {TAKEN_PORT_FIX}") from None


async def serve_operator(
    file: SettingsFile, listener: socket.socket, control: Control, settings: SettingsControl
) -> None:
    operator, folder = file.settings.operator, file.data_dir
    site = ApiContext(
        control=control,
        settings=settings,
        stored=Overview(folder),
        markets=MarketRecords(folder),
        quote_log=QuoteLog(control),
        explain=partial(story_of, folder),
        about={"mode": file.settings.mode, "venue": urlsplit(file.url("clob_url")).hostname or ""}
        | ({"badge": file.simulation} if file.simulation else {}),
        token=token_in(folder),
        command_key=command_key_in(folder),
        trust_link=operator.trust_link,
        hosts=[*operator.hosts, operator.listen],
    )
    if file.settings.strategy:
        logger.info("For the dashboard's link, run: pm-engine dashboard -c {}", file.path)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(site.quote_log.run)
        await server.serve(listener, site)
