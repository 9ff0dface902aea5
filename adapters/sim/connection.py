"""The server's side of one client's WebSocket, with no I/O: it is given text, and queues its replies in an outbox."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import ClassVar, Literal

import attrs

from pm_engine.adapters.sim.wire import Frame

MAX_BACKLOG_FRAMES = 4096  # that may wait for one client
ABRUPT_CLOSE_CODE = 1006  # the close code that stands for no close frame at all

Channel = Literal["market", "user", "rtds", "price", "sports"]


@attrs.frozen
class Pings:
    """How often the server sends a protocol ping, and how it closes a client that misses two."""

    seconds: float
    close_code: int


class ChannelConnection(ABC):
    """Each channel has a subclass. Once `closing` holds a code and a reason, nothing more is queued."""

    channel: ClassVar[Channel]
    idle_seconds: ClassVar[float] = 60  # how long a client may say nothing
    answers_ping: ClassVar[bool] = True  # whether the text PING gets PONG

    def __init__(self) -> None:
        self.outbox: deque[str] = deque()
        self.closing: tuple[int, str] | None = None
        self.on_output: Callable[[], None] = lambda: None
        self.sends_data = True
        self.sends_pongs = True  # and the server's own pings
        self.pings: Pings | None = None

    def receive(self, text: str | bytes) -> None:
        """Handle a frame from the client."""
        if text != "PING" or not self.answers_ping:
            self._handle(text)
        elif self.sends_pongs:
            self._queue("PONG")

    def offer(self, frames: list[Frame]) -> None:  # noqa: B027 - a private channel wants none of them
        """Queue the part of the markets' output that this client asked for."""

    def holds(self, token_id: str) -> bool:
        """Whether this client is subscribed to the token's book."""
        return False

    def send(self, text: str) -> None:
        if self.sends_data:
            self._queue(text)

    def close(self, code: int, reason: str) -> None:
        self.closing = self.closing or (code, reason)
        self.on_output()

    @abstractmethod
    def _handle(self, text: str | bytes) -> None: ...

    def _queue(self, text: str) -> None:
        if len(self.outbox) >= MAX_BACKLOG_FRAMES:
            self.outbox.clear()
            self.close(1013, "slow consumer: send buffer full")
        if not self.closing:
            self.outbox.append(text)
            self.on_output()
