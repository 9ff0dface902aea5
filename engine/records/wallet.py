"""What is stored about the wallet, beside the ledger."""

from collections.abc import Mapping, Sequence

import attrs

from pm_engine.engine.amounts import CENT
from pm_engine.engine.records.ledger import IndexedHolding
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.reports import ListedOrder
from pm_engine.engine.records.strategies import StrategyState


@attrs.frozen
class Leftovers:
    """The shares, by position, that the venue has refused as too few to sell."""

    shares: Mapping[str, int]


@attrs.frozen
class Outside:
    """What the wallet holds that is not the engine's. It is shown, and never touched."""

    check: str = ""  # how the last holdings check went
    shares: Mapping[str, int] = attrs.Factory(dict)
    orders: tuple[ListedOrder, ...] = ()
    labels: Mapping[str, str] = attrs.Factory(dict)  # by token


@attrs.frozen(kw_only=True)
class IndexedTrade:
    """The wallet's part in a settled trade, as the venue's index lists it, whoever placed the order."""

    transaction: str  # its hash, in lower case
    token_id: str
    side: Side
    price: int
    shares: int


@attrs.frozen
class Newest:
    """The latest time among some of the venue's records, and the ids of those that have it."""

    at: float = 0
    ids: tuple[str, ...] = ()


@attrs.frozen
class OtherStoreState:
    """How far the search for another store's orders and trades has come."""

    history_unread: bool = False  # this store is new, and has yet to read the trades from before its time
    order: Newest = Newest()
    trade: Newest = Newest()


@attrs.frozen
class Redemption:
    """The job of redeeming one market. It is stored before each transaction, and lasts until the cash has come."""

    market_id: str
    event_id: str
    label: str
    at: float  # of the last attempt
    attempts: int = 0
    transactions: tuple[str, ...] = ()
    outside: Mapping[str, int] = attrs.Factory(dict)  # shares that are to stay in the wallet
    booked: int = 0  # the cash of its receipts that has been booked, while an unsettled trade keeps the job open
    obstacle: str = ""
    done: bool = False


def is_paid(received: int, owed: int) -> bool:
    """Whether a payout came in full.

    The chain can hold up to a hundredth of a share less than the fills say, and so pay up to a cent less.
    """
    return received > 0 and owed - received < CENT


@attrs.frozen(kw_only=True)
class WalletReading:
    """Each mapping but `states` is by token."""

    at: float  # just before the balances were read
    balances: Mapping[str, int]
    indexed: Mapping[str, IndexedHolding]
    events: Mapping[str, Event]
    states: Sequence[StrategyState]  # the stored ones of those events
