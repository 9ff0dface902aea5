"""Runs the engine as a process: signals in, log lines and an exit code out."""

import math
import os
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import attrs
import trio
from loguru import logger

from pm_engine.adapters.store.digest import read_digest
from pm_engine.adapters.store.folder import lock
from pm_engine.adapters.store.reserve import keep_reserve
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.adapters.threads import in_thread
from pm_engine.adapters.workers.crash_record import CrashRecord
from pm_engine.adapters.workers.process import ENGINE_SIGNALS
from pm_engine.app.handover import TRIAL_VARIABLE, Launch, defer_signals, take_handover
from pm_engine.app.last_run import crash_record_in
from pm_engine.app.logs import logging_strategies, logging_to
from pm_engine.app.metrics import serve_metrics
from pm_engine.app.operator_api import listen_for_operator, serve_operator
from pm_engine.app.preflight import answer_trial, load_run
from pm_engine.app.reloading import Reloader
from pm_engine.app.restarting import Restarter, Succession
from pm_engine.app.settings_control import EngineSettings
from pm_engine.app.wiring import build_engine, open_network
from pm_engine.app.worker import worker_starter
from pm_engine.commands.status import status_of
from pm_engine.config.secrets import Secrets
from pm_engine.config.settings_file import SettingsFile, read_settings
from pm_engine.engine.errors import StoreError
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import LiftHalt, SetHalt
from pm_engine.engine.strategy import StrategySpec
from pm_engine.formatting.display import describe_status
from pm_engine.lifecycle.control import OperatorControl
from pm_engine.lifecycle.garbage import collect_garbage
from pm_engine.lifecycle.monitors import watch_disk_space
from pm_engine.lifecycle.phases import Lifecycle
from pm_engine.lifecycle.watchdog import watch
from pm_engine.outbox.alerts import send_alerts
from pm_engine.outbox.analytics import ship_events
from pm_engine.outbox.dispatcher import Reporting
from pm_engine.telegram.listener import take_commands

Task = Callable[[OperatorControl], Awaitable[None]]  # the engine shuts down by itself when this returns


def run_engine(config: Path, seconds: float | None, json_logs: bool, position_limit: int | None) -> int:
    if TRIAL_VARIABLE in os.environ:
        answer_trial(config)
    handover = take_handover()
    succession = Succession(Launch.of_this_process(), handover)
    checked = handover.checked if handover else None
    file, specs, secrets = load_run(read_settings(config, checked.settings if checked else None), checked)
    if handover:
        position_limit = handover.position_limit
        seconds = None if handover.ends_at is None else max(handover.ends_at - time.time(), 0)
    succession.ends_at = None if seconds is None else time.time() + seconds
    late_signals = defer_signals()
    code = trio.run(trade, file, specs, secrets, lasting(seconds), json_logs, position_limit, succession)
    if succession.passed_on:
        succession.launch.replace_process(succession.passed_on, late_signals)
    return code


def lasting(seconds: float | None) -> Task:
    async def wait(controls: OperatorControl) -> None:
        await trio.sleep(math.inf if seconds is None else seconds)

    return wait


async def trade(
    file: SettingsFile,
    specs: Sequence[StrategySpec],
    secrets: Secrets | None,
    task: Task,
    json_logs: bool,
    position_limit: int | None = None,
    succession: Succession | None = None,
) -> int:
    """Without a `succession`, the engine cannot be restarted."""
    with (
        trio.open_signal_receiver(*ENGINE_SIGNALS) as signals,
        logging_to(sys.stderr, as_json=json_logs),
        logging_strategies(specs),
        open_store(file.data_dir, file.settings.mode, secrets.identity.funder if secrets else None) as store,
        lock(file.history_dir, "history.dir") if file.settings.history.record else nullcontext(),
        listen_for_operator(file, succession.received if succession else None) as listener,
        crash_record_in(file.data_dir) as record,
    ):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, ENGINE_SIGNALS)
        async with open_network() as network:
            network = attrs.evolve(network, worker_starter=partial(worker_starter, json_logs=json_logs))
            engine = build_engine(file, specs, store, network, secrets, position_limit, record)
            names = ", ".join(spec.name for spec in specs) or "nothing"
            if file.settings.strategy:
                logger.info("Trading {} {}, with the store in {}", names, _how(file, secrets), file.data_dir)
            if file.settings.history.record:
                logger.info("Recording to {}", file.history_dir)
            restarter = Restarter(engine.driver, file, listener, succession, position_limit)
            finished = await _supervise(engine, file, listener, signals, task, record, restarter)
    if file.settings.strategy and not json_logs and not restarter.is_restarting:
        print("", *describe_status(status_of(file), simulation=file.simulation), sep="\n")
        if file.settings.history.record and not secrets and file.settings.shards == 1:
            print(f"\nDigest {read_digest(file.data_dir)}")
    return 0 if finished else 1


def _how(file: SettingsFile, secrets: Secrets | None) -> str:
    if file.demo:
        return "on a simulated venue"
    if secrets and file.simulation:
        return f"as {secrets.identity.funder} on the simulator at {file.url('clob_url')}, where no real money moves"
    return f"live as {secrets.identity.funder} at {file.url('clob_url')}" if secrets else "on paper"


async def _supervise(
    engine: Lifecycle,
    file: SettingsFile,
    listener: socket.socket,
    signals: AsyncIterator[int],
    task: Task,
    record: CrashRecord,
    restarter: Restarter,
) -> bool:
    shut_down, shutdowns = trio.open_memory_channel[None](math.inf)
    unprompted = trio.CancelScope()
    controls = OperatorControl(
        engine.driver, engine.ports.account, engine.discovery, read_past_prices=engine.ports.past_prices
    )
    settings = EngineSettings(engine.driver, Reloader(engine.driver, file), restarter)

    def ask_to_shut_down() -> None:
        unprompted.cancel()  # or the end of the task would count as a second signal
        if not restarter.give_way_to_shutdown():
            shut_down.send_nowait(None)

    async def obey_signals() -> None:
        async for number in signals:
            match number:
                case signal.SIGUSR1:
                    engine.driver.perform(SetHalt(HaltKind.DRAIN), "signal USR1")
                case signal.SIGUSR2:
                    engine.driver.perform(LiftHalt(HaltKind.DRAIN), "signal USR2")
                case signal.SIGHUP:
                    nursery.start_soon(settings.reload, "signal HUP")
                case _:
                    ask_to_shut_down()

    async def shut_down_when_done() -> None:
        with unprompted:
            await task(controls)
            ask_to_shut_down()

    finished = False
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(obey_signals)
            nursery.start_soon(shut_down_when_done)
            nursery.start_soon(restarter.run, partial(shut_down.send_nowait, None))
            nursery.start_soon(collect_garbage, lambda: engine.driver.snapshot.ticked_at)
            nursery.start_soon(watch, file.settings.deadlines.stall_seconds, record.descriptor)
            if file.settings.strategy:
                nursery.start_soon(watch_disk_space, engine.driver, partial(in_thread, keep_reserve, file.data_dir))
            nursery.start_soon(serve_operator, file, listener, controls, settings)
            nursery.start_soon(serve_metrics, file, controls)
            reporting = Reporting(engine.driver.alert, engine.driver.count, engine.driver.submit)
            nursery.start_soon(send_alerts, file, os.environ, reporting)
            if file.settings.strategy and file.settings.alerts.telegram_users:
                nursery.start_soon(take_commands, file, os.environ, controls)
            if file.settings.analytics.clickhouse_url:
                nursery.start_soon(ship_events, file)
            await trio.lowlevel.checkpoint()  # a new destination hears only of what is stored after its task began
            finished = await engine.run(shutdowns)
            await restarter.hand_over()
            nursery.cancel_scope.cancel()
        record.end()
    except* StoreError as group:
        logger.critical("Stopping, because the store cannot be written: {}", _first(group))
        record.note_fault(f"its store could not be written: {_first(group)}")
    except* Exception as group:
        logger.exception("Stopping, because of a fault in the engine")
        record.note_fault(f"of a fault in the engine ({type(_first(group)).__name__}). Its log has the traceback")
    return finished


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
