"""What is stored about a strategy."""

from collections.abc import Mapping

import attrs

ALL_EVENTS = ""  # stands for the event in the records of a portfolio strategy's one instance


@attrs.frozen
class StrategyHold:
    """A strategy that is held back, because it hung or ended its process."""

    strategy: str
    fingerprint: str  # of its file at the time
    why: str


@attrs.frozen
class StrategyHolds:
    held: tuple[StrategyHold, ...] = ()
    suspect: str = ""  # the strategy in whose code the latest processes died
    deaths: int = 0  # how many, in a row


@attrs.frozen
class StrategyState:
    """What one strategy keeps for one event, or for ALL_EVENTS."""

    strategy: str
    event_id: str
    json: str


@attrs.frozen
class Skipped:
    """Why a strategy last passed an outcome over."""

    strategy: str
    market_id: str
    token_id: str
    label: str
    reason: str
    at: float


@attrs.frozen(kw_only=True)
class Noted:
    """A strategy's own figures at one moment. They are about an outcome if it has a token, or else the instance."""

    strategy: str
    event_id: str
    market_id: str = ""
    token_id: str = ""
    label: str = ""
    json: str  # the figures, by name
    at: float
    forecast: float | None = None  # the outcome's probability, if one was noted since its last record
    midpoint: float | None = None  # the market's own at that moment, if its book gave one


def probability_in(figures: Mapping[str, object]) -> float | None:
    """The figure named `fair`, if it is a number from 0 to 1. On an outcome, it is the chance that this one wins."""
    fair = figures.get("fair")
    return float(fair) if isinstance(fair, int | float) and not isinstance(fair, bool) and 0 <= fair <= 1 else None
