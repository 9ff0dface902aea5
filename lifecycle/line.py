"""One market socket, dialled again for as long as it has tokens."""

import math
from collections.abc import Iterable
from random import Random

import trio
from loguru import logger

from engine.errors import VenueError
from engine.ports import MarketData, MarketSocket
from lifecycle.runtime import Bell, Runtime

PING_EVERY = 10
SILENCE = 15  # not even a PONG
BARREN = 15  # PONGs perhaps, but not one trusted book
DIAL_GAP, FIRST_PAUSE, LONGEST_PAUSE = 0.2, 0.5, 30
HEALTHY_AFTER = 60


class Pacer:
    """Spaces out the dials of all lines: many at once draw a 429."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._turns = trio.StrictFIFOLock()
        self._next_at = -math.inf

    def hold(self, seconds: float) -> None:
        self._next_at = max(self._next_at, trio.current_time() + seconds)

    async def turn(self, failures: int) -> None:
        if failures:
            pause = min(FIRST_PAUSE * 2 ** min(failures - 1, 10), LONGEST_PAUSE)
            await trio.sleep(pause * self._random.uniform(0.5, 1))
        async with self._turns:
            waited_for = None
            while waited_for != self._next_at:  # a Retry-After can come while we wait
                await trio.sleep_until(waited_for := self._next_at)
            self.hold(DIAL_GAP * self._random.uniform(1, 1.5))


class Line:
    def __init__(self, runtime: Runtime, market_data: MarketData, pacer: Pacer) -> None:
        self.tokens: dict[str, None] = {}
        self.life = trio.CancelScope()
        self._runtime, self._books = runtime, runtime.core.shard.books
        self._market_data, self._pacer = market_data, pacer
        self._call: trio.CancelScope | None = None  # while connected
        self._cause = ""
        self._bell = Bell()
        self._owed: dict[str, None] = {}  # tokens to subscribe to, afresh if need be
        self._dropped = False
        self._ping_due = False
        self._heard_at = self._trusted_at = self._pinged_at = 0.0

    def ask(self, token_ids: Iterable[str]) -> None:
        """Get these tokens a snapshot. Subscribing does it in order with the changes, which REST cannot."""
        wanted = dict.fromkeys(token_ids)
        self.tokens |= wanted
        if self._call:
            self._owed |= wanted
            self._books.asked(wanted, self._runtime.now())
            self._bell.ring()

    def drop(self, token_ids: Iterable[str]) -> None:
        for token_id in token_ids:
            del self.tokens[token_id]
            self._owed.pop(token_id, None)
        self._dropped = True
        self._bell.ring()

    def hang_up(self, cause: str) -> None:
        if self._call:
            self._cause = cause
            self._call.cancel()

    def check(self, now: float) -> None:
        if not self._call:
            return
        if any((book := self._books.by_token.get(token_id)) and book.trusted for token_id in self.tokens):
            self._trusted_at = now
        if now - self._heard_at >= SILENCE:
            self.hang_up(f"silent for {SILENCE} s")
        elif now - self._trusted_at >= BARREN:
            self.hang_up(f"no book for {BARREN} s")
        elif now - self._pinged_at >= PING_EVERY:
            self._pinged_at, self._ping_due = now, True
            self._bell.ring()

    async def run(self) -> None:
        failures = 0
        with self.life:
            while True:
                await self._pacer.turn(failures)
                dialled_at = trio.current_time()
                try:
                    await self._converse()
                except* VenueError as group:
                    error = group.exceptions[0]
                    self._cause = str(error)
                    self._pacer.hold(error.retry_after if isinstance(error, VenueError) else 0)
                failures = 1 if trio.current_time() - dialled_at > HEALTHY_AFTER else failures + 1
                self._runtime.core.counts["reconnects"] += 1
                logger.warning(
                    "A market socket with {} tokens is down ({}); dialling again",
                    len(self.tokens),
                    self._cause,
                )

    async def _converse(self) -> None:
        async with self._market_data.connect() as socket:
            try:
                async with trio.open_nursery() as nursery:
                    self._call = nursery.cancel_scope
                    self._heard_at = self._trusted_at = self._pinged_at = self._runtime.now()
                    self.ask(self.tokens)
                    nursery.start_soon(self._talk, socket)
                    await self._listen(socket)
            finally:
                self._call = None
                self._books.disconnected(self.tokens, self._runtime.now())

    async def _listen(self, socket: MarketSocket) -> None:
        runtime = self._runtime
        while True:
            frames, facts = await socket.receive()
            self._heard_at = runtime.now()
            runtime.core.read(frames, facts, self._heard_at)
            runtime.pump()

    async def _talk(self, socket: MarketSocket) -> None:
        subscribed: dict[str, None] = {}
        while True:
            await self._bell.until(lambda: self._owed or self._dropped or self._ping_due)
            owed, self._owed, self._dropped = self._owed, {}, False
            # The venue refuses a second subscription to a token, so a fresh one starts by leaving.
            if leaving := [token for token in subscribed if token in owed or token not in self.tokens]:
                subscribed = {token: None for token in subscribed if token in self.tokens}
                await socket.unsubscribe(leaving)
            if owed:
                subscribed |= owed
                await socket.subscribe(list(owed))
            if self._ping_due:
                self._ping_due = False
                await socket.ping()
