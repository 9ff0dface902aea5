"""Runs a world on Trio's clock, and carries requests and frames to it. Network faults are applied here."""

import math
from collections.abc import Callable
from typing import Protocol

import trio

from pm_engine.adapters.sim.channel import Subscriber
from pm_engine.adapters.sim.clob.user_channel import UserConnection
from pm_engine.adapters.sim.connection import ABRUPT_CLOSE_CODE, ChannelConnection, Pings
from pm_engine.adapters.sim.faults.rules import Hold, Loss, Pause, Point, RequestRule, catching
from pm_engine.adapters.sim.price_socket import PriceConnection
from pm_engine.adapters.sim.rest import Postponed, Reply, Request
from pm_engine.adapters.sim.rtds import RtdsConnection
from pm_engine.adapters.sim.sports_socket import SportsConnection
from pm_engine.adapters.sim.world import World

MOST_MISSED_PONGS = 2
CLOSE_SECONDS = 10  # how long a client that is being closed gets to read the reason
FRAMES_A_WRITE = 32
UPGRADE = Reply(101)


class Socket(Protocol):
    async def receive(self) -> str | bytes | None:
        """The client's next message, or None once it has gone."""

    async def send(self, texts: list[str]) -> None: ...

    async def ping(self) -> int:
        """Send a protocol ping. Returns how many earlier ones are unanswered."""

    async def close(self, code: int, reason: str) -> None: ...


class Wakeup:
    """A reusable event with one waiter. A wake-up that comes before the wait is not lost."""

    def __init__(self) -> None:
        self._event = trio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self) -> None:
        await self._event.wait()
        self.reset()

    def reset(self) -> None:
        self._event = trio.Event()


class Venue:
    """Drives one world. Use it as a context manager, with `keep_time` running inside."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._backend = world.backend
        self._timeline = world.backend.timeline
        self._clock = trio.lowlevel.current_clock()
        self._offset = world.now - self._clock.current_time()
        self._wakeup = Wakeup()
        self._channels: dict[str, Callable[[], ChannelConnection]] = {
            "/ws/market": lambda: Subscriber(world),
            "/ws/user": lambda: UserConnection(world.backend.keys),
            "/ws/rtds": lambda: RtdsConnection(world),
            "/ws/price": lambda: PriceConnection(world),
            "/ws/sports": lambda: SportsConnection(self._timeline, world.faults),
        }

    def __enter__(self) -> "Venue":
        if self._timeline.driver:
            raise RuntimeError("this world is already being served")
        self._timeline.driver = self
        return self

    def __exit__(self, *_: object) -> None:
        self._timeline.driver = None

    def now(self) -> float:
        return max(self._timeline.now, self._offset + self._clock.current_time())

    def wake(self) -> None:
        self._wakeup.set()

    def catch_up(self) -> None:
        self._advance(self.now())

    async def keep_time(self) -> None:
        """Advance the world with Trio's clock, and sleep while nothing is due."""
        self.catch_up()
        while True:
            self._wakeup.reset()
            due = self._timeline.next_due
            with trio.move_on_at(due - self._offset) as sleep:
                await self._wakeup.wait()
            # Adding the offset back can fall just short of `due`, and a mock clock would never make that up.
            self._advance(max(self.now(), due) if sleep.cancelled_caught else self.now())

    async def answer(self, request: Request) -> Reply | Loss:
        return await self._with_faults(request, lambda: self._world.answer(request))

    async def accept(self, handshake: Request) -> Reply | Loss:
        """Answer a WebSocket handshake. After `UPGRADE`, call `serve_socket`."""
        return await self._with_faults(handshake, lambda: UPGRADE if handshake.path in self._channels else Reply(404))

    async def serve_socket(self, handshake: Request, socket: Socket) -> None:
        """Serve an accepted WebSocket until either side closes it."""
        self.catch_up()
        connection = self._channels[handshake.path]()
        wakeup = Wakeup()
        connection.on_output = wakeup.set
        self._backend.connections.append(connection)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_write, connection, wakeup, socket, nursery.cancel_scope)
                if connection.pings:
                    nursery.start_soon(_ping, connection, connection.pings, socket)
                await self._read(handshake.path, connection, socket)
                nursery.cancel_scope.cancel()
        finally:
            self._backend.connections.remove(connection)
            connection.close(ABRUPT_CLOSE_CODE, "")  # which ends its timers

    async def _read(self, path: str, connection: ChannelConnection, socket: Socket) -> None:
        while True:
            with trio.move_on_after(connection.idle_seconds) as idle:
                if (message := await socket.receive()) is None:
                    return
                self.catch_up()
                self._world.check_frame(path, message)
                connection.receive(message)
            if idle.cancelled_caught:
                connection.close(1000, "idle timeout")

    async def _with_faults(self, request: Request, handle: Callable[[], Reply | Postponed]) -> Reply | Loss:
        rules = catching(self._backend.faults.request_rules, request)
        if outcome := await _apply_steps(rules, "arrived"):
            return outcome
        self.catch_up()
        replies = [handle() for _ in range(math.prod(rule.copies for rule in rules))]
        reply = await self._wait_for(replies[-1]) if isinstance(replies[-1], Postponed) else replies[-1]
        return await _apply_steps(rules, "handled") or reply

    async def _wait_for(self, postponed: Postponed) -> Reply:
        await trio.sleep_until(postponed.due - self._offset)
        self._advance(max(self.now(), postponed.due))
        return postponed.replies[0]

    def _advance(self, now: float) -> None:
        if frames := self._world.advance(now):
            for connection in self._backend.connections:
                connection.offer(frames)


async def _apply_steps(rules: list[RequestRule], point: Point) -> Reply | Loss | None:
    """Take the rules' steps for this point, up to one that decides what the client gets."""
    for step in (step for rule in rules for step in rule.steps[point]):
        if isinstance(step, Pause):
            await trio.sleep(step.seconds)
        elif not isinstance(step, Hold):
            return step
        elif loss := await step.wait():
            return loss
    return None


async def _ping(connection: ChannelConnection, pings: Pings, socket: Socket) -> None:
    while not connection.closing:
        await trio.sleep(pings.seconds)
        if connection.sends_pongs and await socket.ping() >= MOST_MISSED_PONGS:
            connection.close(pings.close_code, "pong timeout")


async def _write(connection: ChannelConnection, wakeup: Wakeup, socket: Socket, scope: trio.CancelScope) -> None:
    while not connection.closing:
        await wakeup.wait()
        while connection.outbox:
            await socket.send([connection.outbox.popleft() for _ in range(min(len(connection.outbox), FRAMES_A_WRITE))])
    await socket.close(*connection.closing)
    scope.relative_deadline = CLOSE_SECONDS
