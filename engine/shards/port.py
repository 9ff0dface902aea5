"""How the core reaches the market side, whether that is one `Shard` or a `ShardPool` of workers."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from pm_engine.engine.events import MarketEvent
from pm_engine.engine.records.feed import BestQuotes, BookSnapshot
from pm_engine.engine.records.shard_output import ShardOutput
from pm_engine.engine.shard_messages import ShardMessage, ShardStatus


class ShardPort(Protocol):
    """It takes messages, and proposes in `output`. It never decides about money."""

    output: list[ShardOutput]
    asked_books: Mapping[str, BookSnapshot] | None  # the trusted ones of the last `BooksAsked`, once it is answered

    def receive(self, message: ShardMessage, now: float) -> None: ...

    def step(self, now: float) -> bool:
        """Run at most one hook. False means that none waited."""

    def serve(self, now: float) -> None:
        """Do what is due, except hooks."""

    def note_slow_step(self, seconds: float, now: float) -> None:
        """The last step took that long."""

    @property
    def due(self) -> float:
        """When `step` next has something to do, if no message comes first."""

    def tick_due(self, ticked_at: float) -> float:
        """When a tick next has more to do than to call `on_tick`, if no message comes first."""

    @property
    def on_tick_due(self) -> float:
        """When an instance next wants `on_tick` called, if no message comes first."""

    def skip_tick(self, at: float) -> None:
        """Stand in for the ticks up to one that is not due, and queue the calls of `on_tick` that are wanted then."""

    @property
    def caught_up(self) -> bool:
        """Whether every message has had its effect."""

    @property
    def blind(self) -> bool:
        """Whether some orders or positions have no shard watching them."""

    @property
    def selling(self) -> bool:
        """Whether a stop in this process has fired, and is not done."""

    @property
    def has_stops(self) -> bool: ...

    def status(self) -> ShardStatus: ...

    @property
    def coverage(self) -> tuple[int, int]:
        """Trusted books, out of those followed. It costs far less than `status`, as do the next two."""

    @property
    def broken_books(self) -> int:
        """Those that wait for a snapshot."""

    @property
    def waiting_hooks(self) -> int: ...

    def quote(self, token_id: str) -> BestQuotes: ...

    def bids(self, token_id: str) -> Mapping[float, float]:
        """Sizes by price, for a token that is held."""

    def restate(self) -> Sequence[MarketEvent]:
        """The market events that would rebuild its books."""
