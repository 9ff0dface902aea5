"""Everything that the core hands to the store, and what it gets back at a start."""

from collections.abc import Sequence
from typing import TypeAlias

import attrs

from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.cash import CashCheck, CashEntry, IncomeCursor
from pm_engine.engine.records.deaths import ProcessDeath
from pm_engine.engine.records.feeds import FillsToldUpTo, FillTold, PassedOver
from pm_engine.engine.records.halts import EntryBan, Halt, HaltCause, Pauses
from pm_engine.engine.records.instructions import Act
from pm_engine.engine.records.ledger import Account, Adoption, Disposal, Fill, Position
from pm_engine.engine.records.markets import Event, SeenMarket
from pm_engine.engine.records.measures import Markout, RunCounters, Sample
from pm_engine.engine.records.operations import Movement, Operation
from pm_engine.engine.records.orders import Order, Signal
from pm_engine.engine.records.paper import RewardEstimate
from pm_engine.engine.records.phases import PhaseChange
from pm_engine.engine.records.risk import RiskState, SoundMarks
from pm_engine.engine.records.stops import StopRule
from pm_engine.engine.records.strategies import Noted, Skipped, StrategyHolds, StrategyState
from pm_engine.engine.records.strategy_status import StrategySample
from pm_engine.engine.records.transactions import BookedTransaction, ByHandCursor, TransactionState
from pm_engine.engine.records.wallet import Leftovers, OtherStoreState, Outside, Redemption


@attrs.frozen
class Cursor:
    """The row at which the named `Backlog` last stopped."""

    name: str
    since: float
    key: str


@attrs.frozen
class Prune:
    """Asks the store to delete, in its upkeep, the records from before this time that hold no money."""

    before: float


OutboxEvent: TypeAlias = (
    Signal
    | Order
    | Fill
    | Disposal
    | Adoption
    | Operation
    | Movement
    | CashEntry
    | Position
    | StopRule
    | Redemption
    | Halt
    | EntryBan
    | PhaseChange
    | Alert
    | Act
    | PassedOver
)  # these also enter the outbox
Measure: TypeAlias = Sample | StrategySample | Markout | RunCounters | RewardEstimate
Risk: TypeAlias = HaltCause | Pauses | StrategyHolds | RiskState | SoundMarks | OtherStoreState
StoredRecord: TypeAlias = (
    OutboxEvent
    | Measure
    | Risk
    | Account
    | CashCheck
    | IncomeCursor
    | TransactionState
    | BookedTransaction
    | ByHandCursor
    | Outside
    | Leftovers
    | Event
    | StrategyState
    | Skipped
    | Noted
    | FillTold
    | FillsToldUpTo
    | SeenMarket
    | Cursor
    | Prune
)


@attrs.frozen(kw_only=True)
class Recovered:
    """What a run starts from. Its size follows what is open, not what has happened."""

    run: int = 1
    account: Account = attrs.Factory(Account)
    cash_check: CashCheck | None = None  # this and the next, once a live store has read its opening cash
    income_cursor: IncomeCursor | None = None
    reward_estimate: RewardEstimate = attrs.Factory(RewardEstimate)
    outside: Outside = attrs.Factory(Outside)
    other_store: OtherStoreState = attrs.Factory(OtherStoreState)
    orders: Sequence[Order] = ()  # open, or with an unconfirmed fill
    fills: Sequence[Fill] = ()  # of those orders
    positions: Sequence[Position] = ()
    operations: Sequence[Operation] = ()  # the unfinished ones, oldest first
    transactions: TransactionState = attrs.Factory(TransactionState)
    booked_transactions: Sequence[BookedTransaction] = ()  # the recent ones
    by_hand: ByHandCursor | None = None
    position_fills: Sequence[Fill] = ()  # the latest that built those positions
    halts: Sequence[Halt] = ()
    halt_causes: Sequence[HaltCause] = ()
    pauses: Pauses = attrs.Factory(Pauses)
    holds: StrategyHolds = attrs.Factory(StrategyHolds)
    last_run: ProcessDeath | None = None  # if it died. This comes from its crash record, not from the store
    risk: RiskState = attrs.Factory(RiskState)
    sound_marks: SoundMarks = attrs.Factory(SoundMarks)
    redemptions: Sequence[Redemption] = ()
    cursors: Sequence[Cursor] = ()
    stops: Sequence[StopRule] = ()
    entry_bans: Sequence[EntryBan] = ()
    events: Sequence[Event] = ()  # those with money in them
    states: Sequence[StrategyState] = ()  # in those events, and those of portfolio strategies
    fills_told: Sequence[FillTold | FillsToldUpTo] = ()
