"""Keeps a task running for each `Input` and `Stream` that a strategy has declared."""

from collections import defaultdict

import trio

from pm_engine.engine.strategy import Input, Stream
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.fetcher import Fetcher
from pm_engine.lifecycle.input_context import InputContext
from pm_engine.lifecycle.input_threads import InputThreads
from pm_engine.lifecycle.stream_thread import SourceReader
from pm_engine.lifecycle.streams import follow_stream


async def fetch_inputs(driver: Driver, read_source: SourceReader) -> None:
    async with trio.open_nursery() as nursery:
        for spec in driver.snapshot.strategies:
            nursery.start_soon(_serve_strategy, driver, spec.name, read_source)


async def _serve_strategy(driver: Driver, strategy: str, read_source: SourceReader) -> None:
    """Its tasks end when it is held back, and start anew when it is resumed or its parameters are reloaded."""
    threads = defaultdict[str, InputThreads](InputThreads)

    def changed() -> bool:
        return driver.snapshot.inputs.get(strategy) is not inputs

    while True:
        inputs = driver.snapshot.inputs.get(strategy)
        async with trio.open_nursery() as nursery:
            for name, declared in (inputs or {}).items():
                context = InputContext(driver, strategy, name, threads[name])
                if isinstance(declared, Input):
                    nursery.start_soon(Fetcher(context, declared).run)
                elif isinstance(declared, Stream):
                    nursery.start_soon(follow_stream, context, declared, read_source)
            await driver.until(changed)
            nursery.cancel_scope.cancel()
