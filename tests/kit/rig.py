"""The whole engine on Trio's mock clock: real lifecycle, adapters and store, with no socket or thread."""

import functools
import math
import sqlite3
from contextlib import asynccontextmanager, closing
from random import Random

import attrs
import trio
import trio.testing

from pm_engine import Buy, Strategy
from pm_engine.adapters.polymarket.market_data import PolymarketData
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.adapters.workers.pipe import PicklePipe
from pm_engine.app.wiring import build_engine, open_network
from pm_engine.app.worker import build_worker
from pm_engine.commands.status import status_of
from pm_engine.config.secrets import KEY, load_secrets
from pm_engine.config.settings_file import SettingsFile, parse_settings
from pm_engine.engine.errors import WorkerError
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import LiftHalt, SetHalt
from pm_engine.engine.strategy.spec import StrategySpec
from pm_engine.lifecycle.clock import Clock
from pm_engine.lifecycle.control import OperatorControl

PRIVATE_KEY = "0x" + "5a" * 32
EPOCH = 1_900_000_000
URLS = {"clob_url": "http://127.0.0.1", "gamma_url": "http://127.0.0.1/gamma", "market_ws_url": "ws://127.0.0.1/ws"}


class Idle(Strategy):
    def on_tick(self, ctx):
        pass


@attrs.define
class BuyOnce(Strategy):
    """Ten Yes shares in each market, whenever it has none and no order."""

    price: float = 0.42

    def on_market(self, ctx):
        for outcome in ctx.changed:
            if outcome.name == "Yes" and outcome.ask and not outcome.held and not outcome.orders:
                yield Buy(outcome, price=self.price, shares=10)


def wall():
    return EPOCH + trio.current_time()


@asynccontextmanager
async def hire_a_task(network, workers, lag, file, specs, run):
    """A worker as a task. Cancelling its scope, in `workers`, kills it. Each of its replies waits for `lag`."""
    ours, theirs = trio.testing.memory_stream_pair()
    market_data = PolymarketData(network.reads, file.url("clob_url"), file.url("market_ws_url"), network.dial)

    class LatePipe(PicklePipe):
        async def send(self, message):
            await lag()
            await super().send(message)

    async def work():
        workers.append(life := trio.CancelScope())
        try:
            with life:
                await build_worker(file, specs, run, Clock(wall)).run(LatePipe(theirs), market_data, Random(1), 1)
        finally:
            workers.remove(life)
        await theirs.aclose()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(work)
        yield PicklePipe(ours)
    raise WorkerError("was killed")


class Rig:
    def __init__(self, folder, venue):
        self.folder, self.venue = folder, venue
        self.settings, self.environment, self._random = {"venue": URLS}, {KEY: PRIVATE_KEY}, Random(1)
        self.before_recording = self.before_reply = trio.lowlevel.checkpoint
        self.before_commit = trio.lowlevel.checkpoint  # replace it to slow the disk, or to break it

    @asynccontextmanager
    async def engine(self, strategy=None, *, name="test", specs=None, ports=lambda ports: ports, **tables):
        """Leaving the block before the engine has stopped is a kill: nothing more is stored."""
        self.file = SettingsFile(self.folder / "pm-engine.toml", parse_settings(self.settings | tables))
        secrets = None
        if self.file.settings.mode == "live":
            async with open_network(self.venue.transport) as network:
                secrets = await load_secrets(self.file, self.environment, network.reads)
        specs = specs or [StrategySpec.copying(name, strategy or Idle())]
        self._stop, stops = trio.open_memory_channel(math.inf)
        self._ended, self.finished, self.workers = trio.Event(), None, []
        funder = secrets and secrets.identity.funder
        # A kill here leaves the process alive, so a flush would prove nothing, and take much of a test's time.
        with open_store(self.file.data_dir, self.file.settings.mode, funder, durable=False) as store:
            async with open_network(self.venue.transport) as network:
                network = attrs.evolve(
                    network,
                    dial=self.venue.dial,
                    now=Clock(wall),
                    random=self._random,
                    environment=self.environment,
                    store_thread=self._on_the_loop,
                    history_thread=self._record_on_the_loop,
                    worker_starter=lambda *brief: functools.partial(
                        hire_a_task, network, self.workers, self._lag, *brief
                    ),
                )
                engine = build_engine(self.file, specs, store, network, secrets)
                engine.ports = ports(engine.ports)
                self.core, self._name = engine.driver._core, name
                self.state = self.core._state  # for what a test must stage or see that the boundary does not offer
                self.controls = OperatorControl(
                    engine.driver, engine.ports.account, engine.discovery, read_past_prices=engine.ports.past_prices
                )
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._run, engine, stops)
                    yield self
                    nursery.cancel_scope.cancel()

    def drain(self):
        self.controls.driver.perform(SetHalt(HaltKind.DRAIN), "a test")

    def resume(self):
        self.controls.driver.perform(LiftHalt(HaltKind.DRAIN), "a test")

    def ask_to_stop(self):
        self._stop.send_nowait(None)

    async def stop(self):
        self.ask_to_stop()
        return await self.ended()

    async def ended(self):
        with trio.fail_after(600):
            await self._ended.wait()
        return self.finished

    def outcome(self, token):
        binding = self.state.shard.binding(token, self._name)
        return binding and binding.outcome

    def status(self):
        return status_of(self.file)

    def states(self):
        return [order["state"] for order in self.status()["orders"]]

    def query(self, sql):
        with closing(sqlite3.connect(self.file.data_dir / "pm-engine.db")) as connection:
            return [row[0] if len(row) == 1 else row for row in connection.execute(sql)]

    def phases(self):
        return self.query("select json_extract(body, '$.phase') from outbox where kind = 'phasechange'")

    def alerts(self):
        return self.query("select json_extract(body, '$.code') from outbox where kind = 'alert'")

    async def _run(self, engine, stops):
        self.finished = await engine.run(stops)
        self._ended.set()

    async def _lag(self):
        await self.before_reply()

    async def _record_on_the_loop(self, work):
        await self.before_recording()
        return work()

    async def _on_the_loop(self, work, meanwhile=None):
        if meanwhile:
            meanwhile()
        await self.before_commit()
        return work()
