"""A shard's own process, and how the engine starts one."""

import os
import sys
from collections.abc import Sequence
from contextlib import aclosing
from functools import partial
from random import SystemRandom
from time import perf_counter

import attrs
import trio

from pm_engine.adapters.polymarket.http import Http
from pm_engine.adapters.polymarket.market_data import PolymarketData
from pm_engine.adapters.workers.crash_record import CrashRecord
from pm_engine.adapters.workers.pipe import PicklePipe
from pm_engine.adapters.workers.process import depend_on_engine, start_worker
from pm_engine.app.assembly import paper_rules
from pm_engine.app.logs import logging_strategies, logging_to
from pm_engine.app.output import make_output_nonblocking
from pm_engine.config.loader import load_strategies
from pm_engine.config.secret_names import is_engine_secret
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.shards import Shard, ShardWorker
from pm_engine.engine.strategy import StrategySpec
from pm_engine.lifecycle.clock import Clock
from pm_engine.lifecycle.garbage import collect_garbage
from pm_engine.lifecycle.shard_pool import StartWorker
from pm_engine.lifecycle.watchdog import watch
from pm_engine.lifecycle.worker import WorkerDriver


@attrs.frozen
class WorkerConfig:
    """The settings and strategy files as they were at the start, whatever has been done to them since."""

    file: SettingsFile
    sources: Sequence[bytes | None]
    run: int
    json_logs: bool


def worker_starter(
    file: SettingsFile, specs: Sequence[StrategySpec], run: int, *, json_logs: bool = False
) -> StartWorker:
    command = [sys.executable, *(() if getattr(sys, "frozen", False) else ("-P", "-m", "pm_engine")), "shard"]
    environment = {key: value for key, value in os.environ.items() if not is_engine_secret(key)}
    return partial(
        start_worker, command, environment, specs, WorkerConfig(file, [spec.source for spec in specs], run, json_logs)
    )


def work() -> None:
    connection = depend_on_engine()
    make_output_nonblocking()

    async def main() -> None:
        pipe = PicklePipe(trio.SocketStream(trio.socket.from_stdlib_socket(connection)))
        brief, record = await anext(pipe)
        file = brief.file
        specs = load_strategies(file, brief.sources, tried=True)
        with logging_to(sys.stderr, as_json=brief.json_logs), logging_strategies(specs):
            driver = build_worker(file, specs, brief.run, Clock(), CrashRecord(record).begin())
            async with aclosing(Http()) as http, trio.open_nursery() as nursery:
                nursery.start_soon(watch, file.settings.deadlines.stall_seconds, record)
                market_data = PolymarketData(http, file.url("clob_url"), file.url("market_ws_url"))
                nursery.start_soon(collect_garbage, lambda: driver.worker.shard.ticked_at)
                await driver.run(pipe, market_data, SystemRandom(), file.settings.shards)
                nursery.cancel_scope.cancel()

    trio.run(main)


def build_worker(
    file: SettingsFile, specs: Sequence[StrategySpec], run: int, clock: Clock, mark: memoryview | None = None
) -> WorkerDriver:
    shard = Shard(specs, paper_rules(file.settings), run, clock(), mark, perf_counter)
    return WorkerDriver(ShardWorker(shard, recording=file.settings.history.record), clock)
