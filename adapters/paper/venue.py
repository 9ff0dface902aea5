import hashlib
from collections.abc import Callable, Sequence

from engine.ledger.records import Fill
from engine.markets.listing import Market
from engine.orders.order import Order, Ticket
from engine.orders.outgoing import Request
from engine.orders.reports import Moved, Report, Settlement
from engine.paper.matcher import Matcher


class PaperSigner:
    def sign(self, ticket: Ticket, market: Market) -> str:
        return "0x" + hashlib.sha256(ticket.signal_id.encode()).hexdigest()


class PaperVenue:
    """Carries requests to the matcher, which lives beside the books and reports from there."""

    def __init__(self, matcher: Matcher, now: Callable[[], float]) -> None:
        self._matcher, self._now = matcher, now

    async def send(self, request: Request) -> Sequence[Report]:
        self._matcher.receive(request, self._now())
        return ()

    async def reconcile(self, orders: Sequence[Order], unsettled: Sequence[Fill]) -> Sequence[Report]:
        return after_downtime(orders, unsettled)


def after_downtime(orders: Sequence[Order], unsettled: Sequence[Fill]) -> list[Report]:
    """As with a dead-man switch, nothing rests through downtime. What had matched has settled."""
    confirmed = [fill.as_report(Settlement.CONFIRMED) for fill in unsettled]
    return [*confirmed, *(Moved(order.id, "cancelled", "the engine was down") for order in orders)]
