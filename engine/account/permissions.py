"""The job that reads what the wallet is allowed to do: sell its shares, open positions, and how fast."""

import math
from collections.abc import Collection
from contextlib import suppress

from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.errors import VenueError
from pm_engine.engine.jobs import GetMayOpenPositions, GetRateTier, GetUnapprovedExchanges
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.markets import Exchange
from pm_engine.engine.records.orders import Side
from pm_engine.engine.shard_messages import ShowQuotesAgain
from pm_engine.engine.trading.state import TradingState

APPROVALS_EVERY_SECONDS = 600  # while none is missing or in doubt
RATE_TIER_EVERY_SECONDS = 600  # the venue works tiers out every three hours


def check_permissions(sync: AccountSync) -> Steps[None]:
    """A reading that fails is made again by the next job."""
    access, approvals = sync.state.order_manager.access, sync.state.order_manager.admission.approvals
    if approvals.missing or approvals.in_doubt or sync.now >= sync.approvals_due:
        sync.approvals_due = sync.now + APPROVALS_EVERY_SECONDS
        with suppress(VenueError):
            missing = yield from ask(GetUnapprovedExchanges())
            _take_approvals(sync.state, missing, sync.now)
    if access.orders_denied:
        try:
            may_open = yield from ask(GetMayOpenPositions())
        except VenueError:
            access.permission_read("unreadable", sync.now)
        else:
            access.permission_read("open" if may_open else "closed", sync.now)
    if sync.now >= sync.rate_tier_due:
        sync.rate_tier_due = sync.now + RATE_TIER_EVERY_SECONDS
        with suppress(VenueError):  # the last tier stands, which at first is the lowest
            tier = yield from ask(GetRateTier())
            sync.state.order_manager.order_queue.set_tier(tier, sync.now)


def _take_approvals(state: TradingState, missing: Collection[Exchange], now: float) -> None:
    """`missing` are the exchanges on which the wallet cannot sell. No buy may rest there."""
    approvals = state.order_manager.admission.approvals
    newly_granted = any(exchange not in missing for exchange in approvals.missing)
    approvals.missing, approvals.in_doubt, approvals.awaited_until = missing, False, -math.inf
    if newly_granted:
        state.journal.clear(AlertCode.APPROVAL_MISSING)
    for order in list(state.ledger.open_orders.values()):
        if order.side is Side.BUY and (refusal := approvals.check(order, now)):
            state.order_manager.cancel(order, refusal.detail, now)
    if newly_granted:
        state.shard.receive(ShowQuotesAgain(), now)
