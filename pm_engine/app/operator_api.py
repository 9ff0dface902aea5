"""Joins the operator API to the settings and the store."""

import socket
from functools import partial
from urllib.parse import urlsplit

import trio
from loguru import logger

from pm_engine.adapters.disk import raise_if_disk_fault
from pm_engine.adapters.operator import server
from pm_engine.adapters.operator.access import command_key_in, token_in
from pm_engine.adapters.operator.quote_log import QuoteLog
from pm_engine.adapters.operator.site import ApiContext
from pm_engine.adapters.store.market_records import MarketRecords
from pm_engine.adapters.store.overview import Overview
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.ports import Control
from pm_engine.stories.subjects import story_of


def listen_for_operator(file: SettingsFile) -> socket.socket:
    listen = file.settings.operator.listen
    try:
        return server.bind(listen, file.data_dir)
    except (OSError, OverflowError) as error:
        raise_if_disk_fault(error, file.data_dir)
        fix = 'Under [operator], set listen = "127.0.0.1:0" to take any free port'
        raise file.refusal("operator.listen", f"({listen}) cannot be used: {error}. {fix}") from None


async def serve_operator(file: SettingsFile, listener: socket.socket, control: Control) -> None:
    operator, folder = file.settings.operator, file.data_dir
    site = ApiContext(
        control=control,
        stored=Overview(folder),
        markets=MarketRecords(folder),
        quote_log=QuoteLog(control),
        explain=partial(story_of, folder),
        about={"mode": file.settings.mode, "venue": urlsplit(file.url("clob_url")).hostname or ""}
        | ({"badge": "demo"} if file.demo else {}),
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
