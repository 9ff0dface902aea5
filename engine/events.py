"""What the core can be told. Each event is given to `Core.receive` with the time at which it was learnt.

A *market event* changes what strategies see. Only those are recorded, so a history is a list of them with their times.
The others are answers to the core's effects, and facts about the account or the process.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from pm_engine.engine.effects import Batch, VenueRequest
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.feed import BookFault, BookSnapshot, Fact, Payload, Print
from pm_engine.engine.records.feeds import PricePoint, PriceSeries, WalletFill
from pm_engine.engine.records.health import Feed, Outage
from pm_engine.engine.records.instructions import Act, Adopt
from pm_engine.engine.records.markets import Event, Game
from pm_engine.engine.records.measures import Count
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.reports import Report
from pm_engine.engine.records.risk import Limits
from pm_engine.engine.records.strategies import StrategyState
from pm_engine.engine.records.wallet import WalletReading
from pm_engine.engine.util.structs import Struct


@attrs.define
class SocketRead:
    """One read of a market socket. `payloads` are its frames as they came, if it came from one."""

    frames: int
    facts: Sequence[Fact]
    payloads: Sequence[Payload] = ()


@attrs.frozen
class BooksLost:
    """A gap in these books, which lasts until the next snapshot of each."""

    token_ids: Sequence[str]
    trouble: BookFault


@attrs.frozen
class SequenceRuleSet:
    """Whether a step in the sequence numbers is still taken for a gap."""

    believed: bool


@attrs.frozen
class EventListed:
    event: Event
    enterable: bool = True  # False if it was only looked up by its id, which allows no entries
    outside: bool = False  # whether it was looked up for a followed wallet's fill, and the universe does not name it


@attrs.frozen
class DiscoveryEnded:
    """A whole reading of the listings found these events. None if the venue listed nothing, which proves nothing."""

    found: Sequence[str] | None


@attrs.frozen
class RestBooks:
    """Read for stops whose socket is down."""

    books: Sequence[BookSnapshot]


@attrs.frozen
class RtdsRead:
    prints: Sequence[Print] | None  # None marks a gap


@attrs.frozen
class InputRead:
    strategy: str
    name: str
    event_id: str | None  # None for an input that all of a strategy's events share
    json: str
    fetched_at: float
    missed: int = 0  # values of a stream that were dropped just before this one


@attrs.frozen
class SuppliedRead(InputRead):
    """A value from a backtest's file. It stands for every fetch until the next value."""


@attrs.frozen
class PricesRead:
    """A price's latest point, or the last two minutes of them after a subscription. The oldest is first."""

    series: PriceSeries
    points: Sequence[PricePoint]
    missed: int = 0  # points that the venue says it dropped


@attrs.frozen
class WalletsRead:
    """Fills of followed wallets, oldest first. One that comes again is ignored."""

    fills: Sequence[WalletFill]
    complete_to: float | None = None  # if given, every fill of every followed wallet before this time has now come


@attrs.frozen
class GameRead:
    game: Game


@attrs.frozen
class PhaseEntered:
    phase: Phase


@attrs.frozen
class Stalled:
    """The process stood still from `since`, so the ticks in between never came."""

    since: float


MarketEvent: TypeAlias = (
    SocketRead
    | BooksLost
    | SequenceRuleSet
    | EventListed
    | DiscoveryEnded
    | RestBooks
    | RtdsRead
    | InputRead
    | PricesRead
    | WalletsRead
    | GameRead
    | PhaseEntered
    | Stalled
)
TimedEvent: TypeAlias = tuple[float, MarketEvent]


class Committed(Struct, frozen=True):
    """The batch is on disk."""

    batch: Batch


class RequestAnswered(Struct, frozen=True):
    request: VenueRequest
    reports: Sequence[Report]
    sent_at: float | None = None  # for the metrics of delays. None where time is only simulated


class PaperRequestSent(Struct, frozen=True):
    """The request goes to the paper venue, which is part of the shards and reports from there."""

    request: VenueRequest


@attrs.frozen
class PaperVenueReset:
    """The paper venue lives in the process, so a start finds it without the last run's orders."""


@attrs.frozen
class VenueReported:
    """What came unasked: on the user channel, or with a heartbeat."""

    reports: Sequence[Report]


@attrs.frozen
class UserFeedChanged:
    up: bool


@attrs.frozen
class VenueFailed:
    """A read or a heartbeat has failed, and its task will try again."""

    code: AlertCode
    what: str  # a sentence without its full stop
    error: VenueError


@attrs.frozen
class HoldingsUnread:
    """A check of the wallet's shares has failed, or passed its deadline."""

    cause: str


@attrs.frozen
class StatesLoaded:
    """The stored `ctx.state` of events that are about to be listed."""

    states: Iterable[StrategyState]


@attrs.frozen
class ClosureCheckBegan:
    """The events with money in them are being looked up."""


@attrs.frozen
class FeedCheckDue:
    has_rtds: bool


@attrs.frozen
class FeedChecked:
    """How a feed that strategies declare stands now. With no outages, it is up or no longer declared."""

    feed: Feed
    outages: Sequence[Outage] = ()


@attrs.frozen
class AlertRaised:
    code: AlertCode
    text: str
    subject: str = ""


@attrs.frozen
class AlertCleared:
    """What raised the alerts with this code has since succeeded."""

    code: AlertCode


@attrs.frozen
class InputFailed:
    """A fetch or a stream has failed, hung or gone quiet, in one event or in all."""

    strategy: str
    name: str
    event_id: str | None
    code: AlertCode
    text: str
    subject: str


@attrs.frozen
class DeliveryTried:
    """A batch of alerts was sent to a destination."""

    destination: str
    delivered: bool


@attrs.frozen
class Counted:
    count: Count
    times: int = 1


@attrs.frozen
class BooksAsked:
    """Someone wants to see a market's books. The shard that has them answers with copies, in `asked_books`."""

    event_id: str
    token_ids: Sequence[str]


@attrs.frozen
class SettingsReloaded:
    limits: Limits
    params: Mapping[str, Mapping[str, Any]]  # of the strategies whose parameters changed
    inputs: Mapping[str, Mapping[str, Any]] = attrs.Factory(dict)  # what those now declare


@attrs.frozen
class ActDone:
    """An operator's act that was carried out outside the core, for the audit trail."""

    act: Act


@attrs.frozen
class OwnerChosen:
    """The strategy is to adopt shares in this listed event, so it follows the event whatever its filters say."""

    strategy: str
    event_id: str
    states: Sequence[StrategyState]


@attrs.frozen
class AdoptShares:
    """An operator's `Adopt`, with the reading of the wallet that it rests on. It is given to `Core.perform`."""

    asked: Adopt
    strategies: Sequence[str]  # those that may own the shares
    reading: WalletReading


@attrs.frozen
class ReplayBegan:
    """What came before only built the books."""

    warm: bool  # whether entries may pass at once, as the history holds no start of its own


@attrs.frozen
class ListingsUnchanged:
    """Stands in for a replay's readings of the listings from now `until` then, which find these events as they are."""

    found: Sequence[str]
    until: float


@attrs.frozen
class ReplayEnded:
    """All that has resolved is paid out, and what is held gets its last mark."""


@attrs.frozen
class DiskSpace:
    free_bytes: int
    reserve_whole: bool  # whether all the space that is set aside for exits is there
