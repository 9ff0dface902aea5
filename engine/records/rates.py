"""The venue's rate tiers. A wallet's tier follows its volume over 30 days."""

import attrs


@attrs.frozen
class RateTier:
    """The venue's two token buckets for a wallet. Rates are a second."""

    name: str
    order_rate: float
    order_burst: int
    cancel_rate: float
    cancel_burst: int


_ORDER_RATES = {
    "standard": 40,
    "copper": 60,
    "bronze": 80,
    "silver": 200,
    "gold": 400,
    "platinum": 450,
    "diamond": 525,
    "elite": 600,
}
# As published: a burst is one and a half times its rate, and cancels get twice what orders do.
TIERS = {name: RateTier(name, rate, rate * 3 // 2, 2 * rate, 3 * rate) for name, rate in _ORDER_RATES.items()}
STANDARD_TIER = TIERS["standard"]
