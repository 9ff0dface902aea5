"""What the operator API is given to serve."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeVar

import attrs
import msgspec
import trio

from pm_engine.adapters.operator.open_streams import OpenStreams
from pm_engine.adapters.operator.quote_log import QuoteLog
from pm_engine.adapters.operator.settings_wire import SettingsControl
from pm_engine.engine.ports import Control
from pm_engine.engine.records.market_view import ListedMarket

T = TypeVar("T")
READER_THREADS = 2


class StoreReader(Protocol):
    """The committed state. Every call blocks."""

    def seed(self) -> tuple[str, dict[str, msgspec.Raw]]: ...

    def after(self, cursor: str) -> list[tuple[str, str, str]] | None: ...

    def marks(self) -> tuple[str, dict[str, tuple[int, str | None]]]: ...

    def curve(self, since: float) -> msgspec.Raw: ...

    def strategy(self, name: str, since: float) -> dict[str, msgspec.Raw]: ...


class MarketReader(Protocol):
    """What the store has on one market. Every call blocks."""

    def find(self, market_id: str) -> tuple[ListedMarket, float] | None: ...

    def activity(self, listed: ListedMarket, since: float) -> dict[str, object]: ...


class Explanation(Protocol):
    @property
    def found(self) -> bool: ...

    @property
    def lines(self) -> Sequence[object]: ...

    def printed(self) -> list[str]: ...


@attrs.frozen(kw_only=True)
class ApiContext:
    """What the operator API serves from: the running engine, the store, and the settings that guard access."""

    control: Control
    settings: SettingsControl
    stored: StoreReader
    markets: MarketReader
    quote_log: QuoteLog
    explain: Callable[[str], Explanation]
    about: Mapping[str, str]  # what never changes in a run
    token: str = attrs.field(repr=False)
    command_key: str = attrs.field(repr=False)
    trust_link: bool = False  # the token alone may do all that a command may
    hosts: Sequence[str] = ()
    streams: OpenStreams = attrs.Factory(OpenStreams)
    _readers: trio.CapacityLimiter = attrs.Factory(lambda: trio.CapacityLimiter(READER_THREADS))

    async def off_loop(self, work: Callable[..., T], *arguments: object) -> T:
        """Runs a blocking read in one of the API's own threads, which neither a commit nor shutdown waits for."""
        return await trio.to_thread.run_sync(work, *arguments, limiter=self._readers, abandon_on_cancel=True)
