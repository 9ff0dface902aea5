"""Runs the engine as a process: signals in, log lines and an exit code out."""

import gc
import math
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from pathlib import Path

import trio
from loguru import logger

from adapters.polymarket.http import Http
from adapters.store.sqlite import open_store
from engine.errors import StoreError
from engine.strategy.instance import Recipe
from lifecycle.clock import Clock
from lifecycle.phases import Command, Lifecycle
from lifecycle.watchdog import watch
from pm_engine.commands.status import status_of
from pm_engine.display import describe_status
from pm_engine.loader import load_strategies
from pm_engine.logs import logging_to
from pm_engine.settings_file import SettingsFile, read_settings
from pm_engine.wiring import build_engine, check_runnable

COMMANDS = {
    signal.SIGINT: Command.STOP,
    signal.SIGTERM: Command.STOP,
    signal.SIGUSR1: Command.DRAIN,
    signal.SIGUSR2: Command.RESUME,
}


def run_engine(config: Path, seconds: float | None, json_logs: bool) -> int:
    file = read_settings(config)
    check_runnable(file)
    return trio.run(trade, file, load_strategies(file), seconds, json_logs)


async def trade(file: SettingsFile, recipes: Sequence[Recipe], seconds: float | None, json_logs: bool) -> int:
    with (
        trio.open_signal_receiver(*COMMANDS, signal.SIGHUP) as signals,
        logging_to(sys.stderr, as_json=json_logs),
        open_store(file.data_dir, file.settings.mode) as store,
    ):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {*COMMANDS, signal.SIGHUP})
        async with aclosing(Http()) as http:
            engine = build_engine(file, recipes, store, http, Clock())
            names = ", ".join(recipe.name for recipe in recipes)
            logger.info("Trading {} on {}, with the store in {}", names, file.settings.mode, file.data_dir)
            gc.freeze()  # what the imports made need never be scanned again
            finished = await _supervise(engine, signals, seconds, file.settings.deadlines.stall_seconds)
    if not json_logs:
        print("", *describe_status(status_of(file)), sep="\n")
    return 0 if finished else 1


async def _supervise(engine: Lifecycle, signals: AsyncIterator[int], seconds: float | None, stall: float) -> bool:
    sender, commands = trio.open_memory_channel[Command](math.inf)
    timer = trio.CancelScope(relative_deadline=math.inf if seconds is None else seconds)

    async def relay_signals() -> None:
        async for number in signals:
            if command := COMMANDS.get(signal.Signals(number)):
                if command is Command.STOP:
                    timer.deadline = math.inf  # or it would count as a second stop
                sender.send_nowait(command)
            else:
                logger.warning("HUP changes nothing: restart the engine to apply new settings")

    async def stop_on_time() -> None:
        with timer:
            await trio.sleep_forever()
        sender.send_nowait(Command.STOP)

    finished = False
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(relay_signals)
            nursery.start_soon(stop_on_time)
            nursery.start_soon(watch, stall)
            finished = await engine.run(commands)
            nursery.cancel_scope.cancel()
    except* StoreError as group:
        logger.critical("Stopping, because the store cannot be written: {}", _first(group))
    except* Exception:
        logger.exception("Stopping, because of a fault in the engine")
    return finished


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
