"""The life of an engine. Each phase's nursery opens inside the last, so what Draining needs outlives Running."""

from collections.abc import AsyncIterable
from enum import Enum, auto
from random import Random
from typing import Literal

import attrs
import trio

from engine.ports import Catalog, MarketData, Store, Venue
from engine.records import Alert, HaltKind, Phase
from lifecycle.discovery import Discovery
from lifecycle.feeds import keep_books
from lifecycle.narration import summarise_hourly
from lifecycle.reconcile import reconcile
from lifecycle.runtime import Runtime
from lifecycle.sender import send
from lifecycle.writer import write

Turn = Literal["done", "stop"]

NEXT: dict[Phase, dict[Turn, Phase]] = {
    Phase.STARTING: {"done": Phase.BOOTSTRAPPING, "stop": Phase.STOPPED},
    Phase.BOOTSTRAPPING: {"done": Phase.RUNNING, "stop": Phase.DRAINING},
    Phase.RUNNING: {"stop": Phase.DRAINING},
    Phase.DRAINING: {"done": Phase.STOPPED},
}


class Command(Enum):
    STOP = auto()
    DRAIN = auto()
    RESUME = auto()


@attrs.frozen(kw_only=True)
class Ports:
    catalog: Catalog
    market_data: MarketData
    venue: Venue
    store: Store


@attrs.frozen(kw_only=True)
class Timing:
    refresh: float
    reconcile: float
    drain: float
    first_discovery: float = 20


@attrs.define
class Lifecycle:
    runtime: Runtime
    ports: Ports
    timing: Timing
    random: Random = attrs.Factory(Random)
    _until_stopped: trio.CancelScope = attrs.field(init=False, factory=trio.CancelScope)

    async def run(self, commands: AsyncIterable[Command]) -> bool:
        """Run until told to stop. False means that something was left unfinished."""
        finished = False
        self.runtime.core.enter(Phase.STARTING, self.runtime.now())
        async with trio.open_nursery() as starting:
            starting.start_soon(write, self.runtime, self.ports.store)
            starting.start_soon(self.runtime.drive)
            starting.start_soon(self._obey, commands, starting.cancel_scope)
            await self.runtime.stored()
            drained = self._until_stopped.cancel_called or await self._trade()
            await self.runtime.stored()
            finished = drained
            starting.cancel_scope.cancel()
        return finished

    async def _trade(self) -> bool:
        runtime, ports = self.runtime, self.ports
        discovery = Discovery(runtime, ports.catalog, ports.store, self.timing.refresh)
        self._turn("done")
        async with trio.open_nursery() as bootstrapping:
            bootstrapping.start_soon(keep_books, runtime, ports.market_data, self.random)
            bootstrapping.start_soon(send, runtime, ports.venue)
            with self._until_stopped:
                await reconcile(runtime, ports.venue, self.timing.reconcile)
                await discovery.first_pass(self.timing.first_discovery)
                await trio.lowlevel.checkpoint()  # a stop that has just come must not be overtaken
                self._turn("done")
                async with trio.open_nursery() as running:
                    running.start_soon(discovery.keep_fresh)
                    running.start_soon(summarise_hourly, runtime.core)
            drained = await self._drain()
            bootstrapping.cancel_scope.cancel()
        self._turn("done")
        return drained

    async def _drain(self) -> bool:
        """A fill that is slow to settle is no failure: the next start hears how it went."""
        core = self.runtime.core
        with trio.move_on_after(self.timing.drain):
            await self.runtime.written.until(lambda: core.at_rest)
        if left := len(core.desk.ledger.open_orders):
            text = f"Draining ran out of time with {left} orders open. The next start reconciles them."
            core.journal.alert(Alert("drain_deadline", text, self.runtime.now()))
        return not left

    async def _obey(self, commands: AsyncIterable[Command], everything: trio.CancelScope) -> None:
        desk = self.runtime.core.desk
        async for command in commands:
            match command:
                case Command.STOP if self._until_stopped.cancel_called:
                    everything.cancel()
                case Command.STOP:
                    self._until_stopped.cancel()
                    self._turn("stop")
                case Command.DRAIN:
                    desk.halt(HaltKind.DRAIN, "the operator asked", self.runtime.now())
                case Command.RESUME:
                    desk.lift(HaltKind.DRAIN, "the operator asked", self.runtime.now())
            self.runtime.pump()

    def _turn(self, turn: Turn) -> None:
        core = self.runtime.core
        core.enter(NEXT[core.phase][turn], self.runtime.now())
        self.runtime.pump()
