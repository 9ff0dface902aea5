"""What passes between the core and a shard. All are plain values, the same whether the shard is here or in a worker."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import attrs

from pm_engine.engine.events import BooksAsked, Counted, MarketEvent
from pm_engine.engine.records.deaths import ProcessDeath
from pm_engine.engine.records.feed import BestQuotes, BookSnapshot
from pm_engine.engine.records.feeds import PricePoint, PriceSeries, WalletFill
from pm_engine.engine.records.ledger import Fill, Position
from pm_engine.engine.records.markets import Game, Listing
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.orders import Order, Signal
from pm_engine.engine.records.risk import AccountTotals
from pm_engine.engine.records.shard_output import ShardCounters, ShardOutput
from pm_engine.engine.records.stops import StopConditions, StopRule
from pm_engine.engine.util.structs import Struct


@attrs.frozen
class Tick:
    conditions: StopConditions


@attrs.frozen
class OpenPortfolios:
    """Make the one instance of each portfolio strategy. Only one shard is told to."""

    states: Mapping[str, str]  # the stored `ctx.state`, by strategy


@attrs.frozen
class FollowEvent:
    """Take on an event, or a newer listing of it, with exactly these markets and for exactly these strategies."""

    listing: Listing
    states: Mapping[str, str]  # the stored `ctx.state`, by strategy
    strategies: frozenset[str]
    buyers: frozenset[str]  # the rest are there only because they have money in it


@attrs.frozen
class RenewListing:
    """The event was found unchanged. This spares sending it to a worker again."""

    event_id: str
    fresh_until: float
    entries_until: float


@attrs.frozen
class ReleaseEvent:
    event_id: str


class ShowRecords(Struct, frozen=True):
    """These are stored, or are operations that were refused, so strategies may hear of them."""

    records: Sequence[Order | Position | Operation]


class ShowAccount(Struct, frozen=True):
    """The account's totals, and what else has changed since the last of these."""

    totals: AccountTotals
    market_exposure: Mapping[str, int]
    positions: Mapping[str, Position | None]  # by token, with None for one that has closed
    admitted: Sequence[str] = ()  # the ids of the signals and operations that these figures now count


@attrs.frozen
class DeclareInputs:
    """A strategy has these inputs, by name, and no value of any yet. One that is a price comes with its series."""

    strategy: str
    inputs: Mapping[str, PriceSeries | None]


@attrs.frozen
class ShowInput:
    """A new value of an input, or the latest again. One that is restored calls no `on_input`."""

    strategy: str
    name: str
    event_id: str | None  # None for a value that all of the strategy's events share
    value: str | Game | Sequence[PricePoint]  # text is JSON
    at: float
    kind: Literal["fetched", "pushed", "restored"]
    missed: int = 0  # values that were dropped just before it
    heard_in: str | None = None  # the event whose instance alone is to hear it, as it has just joined


@attrs.frozen
class TellFill:
    """Tell a strategy of a followed wallet's fill once its book is trusted. The shard answers `FillHandled`."""

    strategy: str
    name: str  # of the input
    event_id: str
    fill: WalletFill
    old_at: float  # when it becomes old, by our clock
    made_at: float  # by our clock


@attrs.frozen
class ShowRefusal:
    signal: Signal


@attrs.frozen
class RestoreStops:
    """All that has been shown so far was found at a start, and so were these. `fills` built the open positions."""

    stops: Sequence[StopRule]
    fills: Sequence[Fill]


@attrs.frozen
class ShowQuotesAgain:
    """What was refused while entries could not pass may pass now."""


@attrs.frozen
class SetParams:
    """Make these strategies anew, with other parameters."""

    params: Mapping[str, Mapping[str, Any]]


@attrs.frozen
class HoldBack:
    """Run no code of these strategies, and make anew those that were held back until now. Stops go on."""

    strategies: frozenset[str]


@attrs.frozen
class ForgiveFailures:
    """Let the strategies that raised an error buy again, or only the one that is named."""

    strategy: str | None = None


@attrs.frozen
class TakeOverStop:
    """The operator's exits in one event, which are already stored. They start together, so that pairs are not sold."""

    rules: tuple[StopRule, ...]


@attrs.frozen
class EndExit:
    """The operator has taken back this exit, and the stop that it set aside is already stored."""

    rule: StopRule


class SendOnPaper(Struct, frozen=True):
    order: Order
    cancel: bool


@attrs.frozen
class StoreSkips:
    """Have some of the skips stored that have been repeated since they last were."""


@attrs.frozen
class ForgetPast:
    """What came before a replay's start only built the books: it calls no hook, and is not counted."""


ShardMessage: TypeAlias = (
    MarketEvent
    | Counted
    | BooksAsked
    | Tick
    | OpenPortfolios
    | FollowEvent
    | RenewListing
    | ReleaseEvent
    | ShowRecords
    | ShowAccount
    | DeclareInputs
    | ShowInput
    | TellFill
    | ShowRefusal
    | RestoreStops
    | ShowQuotesAgain
    | SetParams
    | HoldBack
    | ForgiveFailures
    | TakeOverStop
    | EndExit
    | SendOnPaper
    | StoreSkips
    | ForgetPast
)


@attrs.frozen
class RestateBooks:
    """Asks a worker for the market events that would rebuild its books, for the start of a tape."""


@attrs.frozen
class ShardRequest:
    """What is sent to a worker at one time."""

    messages: Sequence[ShardMessage | RestateBooks]
    now: float  # so that the two clocks agree, whatever is done to the system's


@attrs.frozen
class ShardStatus:
    trusted_books: int = 0
    followed_books: int = 0
    broken_books: int = 0
    waiting_hooks: int = 0
    counters: ShardCounters = attrs.Factory(ShardCounters)


@attrs.frozen
class ShardReply:
    output: Sequence[ShardOutput]
    market_events: Sequence[MarketEvent]  # those that it has taken from its own sockets, for the recording
    answered: int  # messages, since the last reply
    status: ShardStatus | None = None
    quotes: Mapping[str, BestQuotes] = attrs.Factory(dict)  # those that changed
    bids: Mapping[str, Mapping[float, float]] = attrs.Factory(dict)  # of held tokens: those that changed, or are gone
    asked_books: Mapping[str, BookSnapshot] | None = None


@attrs.frozen
class WorkerReplied:
    number: int
    reply: ShardReply


@attrs.frozen
class WorkerDied:
    number: int
    cause: str  # words that follow "Shard 1"
    death: ProcessDeath | None = None
