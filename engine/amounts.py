"""Money, shares and prices are integers: millionths of a dollar or of a share."""

from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import TypeAlias

MICRO = 1_000_000  # one dollar, or one share
CENT = 10_000  # one cent, or a hundredth of a share, which is the least that the venue sells
FINEST_TICK = 100  # the venue's smallest price step, $0.0001
LARGEST = 10**9  # whole units; keeps every sum well inside SQLite's 64 bits

Number: TypeAlias = int | float | str | Decimal


def parse_micros(value: Number) -> int:
    """Convert a user's number by its decimal spelling, so that 16.9 never becomes 16.899999."""
    if (amount := _micros_of_text(str(value))) is None:
        raise ValueError(f"expected a number no larger than {LARGEST:,}, got {value!r}")
    return amount


@lru_cache(maxsize=4096)  # a strategy gives the same few prices and sizes again and again
def _micros_of_text(text: str) -> int | None:
    try:
        number = Decimal(text)
        return round(number * MICRO) if abs(number) <= LARGEST else None
    except ArithmeticError:
        return None


def micros(value: float) -> int:
    """Convert a figure from the venue, which has at most six decimals."""
    return round(value * MICRO)


def floor_to(amount: int, step: int) -> int:
    return amount // step * step


def ceil_to(amount: int, step: int) -> int:
    return -(-amount // step) * step


def worth(shares: int, price: int) -> int:
    """The cash for so many shares at a price, rounded down."""
    return shares * price // MICRO


def plain(amount: int) -> str:
    """The exact decimal, without trailing zeros: 4_024_000 is "4.024"."""
    return f"{Decimal(amount).scaleb(-6).normalize():f}"


def dollars(amount: int) -> str:
    cents = round(amount / CENT)
    sign = "-" if cents < 0 else ""
    return f"{sign}${abs(cents) / 100:,.2f}"


def apportion(amount: int, weights: Mapping[str, int]) -> dict[str, int]:
    """Share an amount out by these weights, so that the parts add up to it exactly. A weight of zero gets nothing."""
    parts = {}
    weight_left = sum(weights.values())
    for key, weight in weights.items():
        parts[key] = amount * weight // weight_left if weight else 0
        amount -= parts[key]
        weight_left -= weight
    return parts
