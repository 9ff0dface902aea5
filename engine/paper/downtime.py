from engine.ledger.ledger import Ledger
from engine.orders.reports import Moved, Report, Settlement


def after_downtime(ledger: Ledger) -> list[Report]:
    """As with a dead-man switch, no paper order rests through downtime. What had matched has settled."""
    confirmed = [fill.as_report(Settlement.CONFIRMED) for fill in ledger.unsettled]
    return [*confirmed, *(Moved(order_id, "cancelled", "the engine was down") for order_id in ledger.open_orders)]
