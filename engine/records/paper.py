"""The settings of the paper venue, and its estimate of rewards."""

import attrs


@attrs.frozen
class PaperRules:
    latency: float  # seconds from a decision to its arrival at the venue
    settlement: float  # seconds from a match to its confirmation
    in_use: bool = True  # False in live trading, where our orders are in the real books
    queue: float = 1  # the share of the real orders at its price that a resting order joins behind


@attrs.frozen
class RewardSample:
    """What a shard's paper orders have earned in one minute, in millionths of a dollar."""

    cash: int


@attrs.frozen(kw_only=True)
class RewardEstimate:
    """The liquidity rewards that paper orders would have earned, in millionths of a dollar."""

    earlier_days: int = 0  # of those that reached the daily minimum
    day: int = 0  # that of `today`, in UTC days since 1970
    today: int = 0

    @property
    def total(self) -> int:
        return self.earlier_days + self.today
