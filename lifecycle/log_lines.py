"""The log that a person tails: a line for each order, fill, operation, refusal, halt and phase, once it is stored."""

import trio
from loguru import logger

from pm_engine.engine.amounts import dollars, plain
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.cash import CashEntry
from pm_engine.engine.records.feeds import PassedOver
from pm_engine.engine.records.halts import Halt
from pm_engine.engine.records.instructions import Act
from pm_engine.engine.records.ledger import Adoption, Disposal, Fill
from pm_engine.engine.records.operations import BY_HAND, Operation, OperationState
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import Lineage, Order, Side, Signal
from pm_engine.engine.records.phases import PhaseChange
from pm_engine.engine.records.reports import TradeStatus
from pm_engine.engine.records.stops import StopRule
from pm_engine.engine.records.stored import OutboxEvent
from pm_engine.engine.records.wallet import Redemption
from pm_engine.engine.snapshot import Snapshot

HOUR_SECONDS = 3600
DONE_AS = {"split": "split", "merge": "merged", "convert": "converted"}


def log_record(record: OutboxEvent) -> None:
    if line := _line_for(record):
        level, text = line
        logger.bind(kind=type(record).__name__.lower(), record=record).log(level, "{}", text)


async def log_summary_hourly(snapshot: Snapshot) -> None:
    while True:
        await trio.sleep(HOUR_SECONDS)
        counters = snapshot.counters()
        funnel = ", ".join(f"{name} {count:,}" for name, count in counters.funnel.items())
        logger.info("So far: {}. {} of {} books are trusted", funnel, counters.trusted_books, counters.books)


def _line_for(record: OutboxEvent) -> tuple[str, str] | None:
    """Its level and text."""
    match record:
        case Order(state=State.NEW, cancel_reason=""):
            return "INFO", _about(record, "order", record.describe(), record.reason)
        case Order(state=State.AMBIGUOUS_SUBMIT, cancel_reason=""):
            return "WARNING", _about(record, "unknown", record.describe(), f"{record.detail}; asking the venue")
        case Order(state=State.CANCELLED | State.EXPIRED | State.REJECTED):
            level = "WARNING" if record.state is State.REJECTED else "INFO"
            return level, _about(record, record.state.lower(), record.describe(), record.detail)
        case Fill(settlement=TradeStatus.MATCHED):
            profit = f", profit {dollars(record.realized)}" if record.side is Side.SELL else ""
            terms = f"{record.side} {plain(record.shares)} @ {plain(record.price)}"
            return "SUCCESS", _about(record, "fill", terms, f"fee ${plain(record.fee)}{profit}")
        case Signal() if record.refusal:
            return "INFO", _about(record, "refused", record.describe(), f"{record.refusal}: {record.detail}")
        case Operation() if record.kind != "redeem":
            return _operation_line(record)
        case StopRule(active=True) if record.latched:
            return "WARNING", f"{'leaving':<9} {record.strategy}  {record.role}  {record.label}  ({record.latched})"
        case Adoption():
            return "INFO", _about(record, "adopted", f"{plain(record.shares)} shares", f"cost {dollars(record.cash)}")
        case Disposal():
            money = f"{dollars(record.cash)}, profit {dollars(record.realized)}"
            return "SUCCESS", _about(record, "settled", f"{plain(record.shares)} shares", f"{record.cause}: {money}")
        case CashEntry():
            note = f"  (corrected: {record.correction})" if record.correction else ""
            return "INFO", f"{'cash':<9} {record.kind.replace('_', ' ')}  {dollars(record.cash)}{note}"
        case Redemption(done=False, obstacle="") if record.attempts > len(record.transactions):
            return "INFO", f"{'redeeming':<9} {record.label}"
        case PassedOver():
            fill = f"a fill of {record.wallet}  {record.label or record.market_id}"
            return "INFO", f"{'passed':<9} {record.strategy}  {fill}  ({record.reason})"
        case Halt():
            return "WARNING", f"halt {record.kind} {'set' if record.active else 'lifted'}: {record.cause}"
        case Act() if record.what.startswith("resolve"):
            return "WARNING", f"{record.who} asked to {record.what}. {record.result}"
        case PhaseChange():
            return "INFO", f"phase {record.phase}"
        case Alert():
            return "ERROR", record.text
    return None


def _operation_line(operation: Operation) -> tuple[str, str] | None:
    terms = operation.describe()
    match operation.state:
        case OperationState.REFUSED:
            return "INFO", _about(operation, "refused", terms, f"{operation.refusal}: {operation.detail}")
        case OperationState.QUEUED if not operation.calls_done:
            return "INFO", _about(operation, "queued", terms, operation.detail or operation.reason)
        case OperationState.CANCELLED:
            return "INFO", _about(operation, "cancelled", terms, operation.detail)
        case OperationState.DONE:
            note = f"{dollars(operation.cash)}, profit {dollars(operation.realized)}"
            if operation.hook == BY_HAND:
                note = f"{BY_HAND}: {note}"
            return "SUCCESS", _about(operation, DONE_AS[operation.kind], f"{plain(operation.shares)} shares", note)
    return None  # a failure has its alert


def _about(record: Lineage, what: str, terms: str, note: str) -> str:
    return f"{what:<9} {record.strategy}  {terms}  {record.label}" + (f"  ({note})" if note else "")
