"""The event stream. Each client pulls from the outbox at its own pace, so nothing queues up for a slow one."""

import math
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager

import attrs
import msgspec
import trio

from pm_engine.adapters.operator.site import ApiContext

INTERVAL_SECONDS = 1
HeldPrices = tuple[float | None, float | None, int, str | None]  # bid, ask, mark, the market's state


@attrs.frozen
class LiveStatus:
    """The engine's state at one moment, which all clients share."""

    cursor: str
    health: bytes  # as JSON
    prices: dict[str, HeldPrices]  # of what is held, by token


@attrs.frozen
class _News:
    """What a client has not heard yet, and where that leaves it."""

    events: bytes
    cursor: str | None  # None if it must fetch the seed again
    prices: dict[str, HeldPrices]
    next_at: float  # when there will be more


class Stream:
    def __init__(self, site: ApiContext) -> None:
        self._site = site
        self._lock = trio.Lock()
        self._status = LiveStatus("", b"", {})
        self._next_at = -math.inf
        self._devices: set[str] = set()  # those that have a stream open

    async def follow(self, cursor: str, device: str = "") -> AsyncGenerator[bytes]:
        """Server-sent events from the cursor on: each second, the new outbox rows, changed prices and health.

        A browser opens only six connections to a server. If each tab kept one, none would be left for an act. So a
        `device` that has a stream open is answered once, and told to ask again `later`.
        """
        if device in self._devices:
            yield (await self._news(cursor, {})).events + _event("later", b"{}")
            return
        with self._held_by(device), self._site.streams.opened():
            prices: dict[str, HeldPrices] = {}
            while True:
                is_last = self._site.streams.ending.is_set()
                news = await self._news(cursor, prices)
                yield news.events
                if is_last or news.cursor is None:
                    return
                cursor, prices = news.cursor, news.prices
                with trio.move_on_at(news.next_at):
                    await self._site.streams.ending.wait()

    @contextmanager
    def _held_by(self, device: str) -> Iterator[None]:
        if device:
            self._devices.add(device)
        try:
            yield
        finally:
            self._devices.discard(device)

    async def _news(self, cursor: str, sent: dict[str, HeldPrices]) -> _News:
        status, next_at = await self._latest()
        rows = [] if status.cursor == cursor else await self._site.off_loop(self._site.stored.after, cursor)
        if rows is None:
            return _News(_event("reseed", b"{}"), None, sent, next_at)
        events = [_event(kind, body.encode(), at) for at, kind, body in rows]
        prices = dict.fromkeys(sent) | status.prices  # None for what is no longer held
        if moved := {token: price for token, price in prices.items() if sent.get(token) != price}:
            events.append(_event("prices", msgspec.json.encode(moved)))
        events.append(_event("pulse", status.health))
        return _News(b"".join(events), rows[-1][0] if rows else cursor, status.prices, next_at)

    async def _latest(self) -> tuple[LiveStatus, float]:
        """The current status, and when the next is due. It reads every position, so all clients share one."""
        async with self._lock:
            if trio.current_time() >= self._next_at or self._site.streams.ending.is_set():
                control = self._site.control
                cursor, marks = await self._site.off_loop(self._site.stored.marks)
                prices = {token: (*quote[:2], *marks[token]) for token, quote in control.quotes(marks).items()}
                self._status = LiveStatus(cursor, msgspec.json.encode(control.health()), prices)
                self._next_at = trio.current_time() + INTERVAL_SECONDS
            return self._status, self._next_at


def _event(kind: str, data: bytes, cursor: str = "") -> bytes:
    return b"%sevent: %s\ndata: %s\n\n" % (f"id: {cursor}\n".encode() if cursor else b"", kind.encode(), data)
