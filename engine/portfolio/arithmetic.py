"""What each step in a fill's life does to a position. Every function returns a new position.

Shares are held at average cost. Unconfirmed buys stay out of that average, so that a failed one is reversed exactly.
"""

from pm_engine.engine.records.ledger import Fill, Position
from pm_engine.engine.records.orders import Side
from pm_engine.engine.util.structs import replace


def matched(position: Position, fill: Fill) -> Position:
    """Book a fill that has yet to settle."""
    if fill.side is Side.BUY:
        owner = fill.strategy if position.dust else position.strategy  # dust goes to whoever buys next
        return _add_unsettled(replace(position, strategy=owner), fill.shares, -fill.flow)
    return replace(disposed(position, fill.shares, fill.flow), selling=position.selling + fill.shares)


def confirmed(position: Position, fill: Fill) -> Position:
    """Mark a matched fill as settled. Its shares and cash were booked when it matched."""
    if fill.side is Side.BUY:
        unsettled = position.unsettled - fill.shares
        unsettled_cost = position.unsettled_cost + fill.flow  # a buy's flow is negative
        return replace(position, unsettled=unsettled, unsettled_cost=unsettled_cost)
    return replace(position, selling=position.selling - fill.shares)


def failed(position: Position, fill: Fill) -> Position:
    """Reverse a matched fill. A sale's shares come back at the cost with which they left."""
    if fill.side is Side.BUY:
        return _add_unsettled(position, -fill.shares, fill.flow)
    return replace(
        position,
        shares=position.shares + fill.shares,
        selling=position.selling - fill.shares,
        cost=position.cost + fill.flow - fill.realized,
        realized=position.realized - fill.realized,
    )


def disposed(position: Position, shares: int, proceeds: int) -> Position:
    """Take shares out at the average cost of the settled ones, and realize the difference from `proceeds`.

    Shares can go below zero: a failed sale may confirm after its shares were sold again.
    """
    basis = cost_of(position, shares)
    return replace(
        position,
        shares=position.shares - shares,
        cost=position.cost - basis,
        realized=position.realized + proceeds - basis,
    )


def acquired(position: Position, shares: int, cost: int, strategy: str) -> Position:
    """Add shares that are settled from the start."""
    return replace(position, strategy=strategy, shares=position.shares + shares, cost=position.cost + cost)


def cost_of(position: Position, shares: int) -> int:
    """What so many of its settled shares cost."""
    settled = position.sellable
    if settled <= 0:
        return 0
    return (position.cost - position.unsettled_cost) * min(shares, settled) // settled


def stamped(position: Position, now: float) -> Position:
    """Set the time of a change, and close a position with no shares and no unsettled fill. Any cost left is a loss."""
    if position.shares or position.unsettled or position.selling:
        return replace(position, changed_at=now)
    return replace(position, changed_at=now, closed_at=now, cost=0, realized=position.realized - position.cost)


def _add_unsettled(position: Position, shares: int, cost: int) -> Position:
    return replace(
        position,
        shares=position.shares + shares,
        cost=position.cost + cost,
        unsettled=position.unsettled + shares,
        unsettled_cost=position.unsettled_cost + cost,
    )
