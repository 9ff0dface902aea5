"""What both engines' strategies do, so that they do the same. The peer's Python imports it too.

A cue is a best bid of a size that the traffic never has. An order's terms come from the best ask, so they show
whether the engine's book was right.
"""

ORDER_CUE = 2_000_000  # a bid this large asks for one resting order
CANCEL_CUE = 1_000_000  # a bid this large, but below ORDER_CUE, asks for that order's cancel
RESTING_PRICE = 0.05
TAKEN_SHARES = 5


def shares_for(ask_size: float) -> int:
    return 20 + round(ask_size * 100) % 971


def limit_for(ask: float) -> float:
    """A taker's price, with room for the book to move while the order travels."""
    return round(min(ask + 0.05, 0.99), 2)
