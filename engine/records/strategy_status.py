"""How each strategy is doing: what it has counted, and whether it trades or why it does not."""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import StrEnum, auto

import attrs

from pm_engine.engine.records.refusals import Reason

SKIPPED = "skipped: "  # begins each line of a funnel that counts a strategy's own reason for passing an outcome over


class Standing(StrEnum):
    """That a strategy trades, or the main reason why it does not."""

    TRADING = auto()
    RESTING = auto()
    PAUSED = auto()
    HELD_BACK = auto()
    FAILED = auto()
    HALTED = auto()
    WARMING_UP = auto()
    EMPTY_UNIVERSE = auto()
    TAGS_MATCH_NOTHING = auto()
    SLUGS_MATCH_NOTHING = auto()
    SELECTS_NOTHING = auto()
    NO_EVENTS_NOW = auto()
    AWAITS_WALLETS = auto()
    NO_BOOKS = auto()
    INPUT_MISSING = auto()
    BUDGET = auto()
    REFUSED = auto()
    SKIPS = auto()
    YIELDS_NOTHING = auto()
    NOT_CALLED = auto()
    BY_HAND = auto()  # it is no strategy, but the operator's own orders
    REMOVED = auto()  # it has money or a pause in the store, but is not in the settings


@attrs.frozen
class Diagnosis:
    """A `Standing`, in words for a person."""

    standing: Standing
    title: str
    text: str
    advice: str = ""  # what the operator can do about it
    blocked: bool = False  # something keeps it from trading, where otherwise it trades or chooses not to
    refusal: Reason | None = None  # for which its intents are refused, if that is the cause


@attrs.define
class HookTime:
    """The calls of one hook, and how long they took, with the handling of their intents."""

    hook: str
    calls: int = 0
    seconds: float = 0
    worst_seconds: float = 0


@attrs.define
class StrategyTally:
    """What a shard, or all of them, has counted of one strategy in this run."""

    evaluations: int = 0  # calls of on_market
    skips: Counter[str] = attrs.Factory(Counter)  # by reason
    errors: int = 0
    last_error: tuple[float, str] = (0, "")  # its time and text
    hooks: dict[str, HookTime] = attrs.Factory(dict)  # none in a backtest

    def note_error(self, text: str, now: float) -> None:
        self.errors += 1
        self.last_error = now, text

    def note_call(self, hook: str, seconds: float) -> None:
        if (time := self.hooks.get(hook)) is None:
            time = self.hooks[hook] = HookTime(hook)
        time.calls += 1
        time.seconds += seconds
        if seconds > time.worst_seconds:  # `max` would cost each call more
            time.worst_seconds = seconds

    def add(self, other: "StrategyTally") -> None:
        self.evaluations += other.evaluations
        self.skips.update(other.skips)
        self.errors += other.errors
        self.last_error = max(self.last_error, other.last_error)
        for hook, more in other.hooks.items():
            time = self.hooks.setdefault(hook, HookTime(hook))
            time.calls += more.calls
            time.seconds += more.seconds
            time.worst_seconds = max(time.worst_seconds, more.worst_seconds)


def total_tallies(parts: Iterable[Mapping[str, StrategyTally]]) -> dict[str, StrategyTally]:
    """The sums by strategy, as new objects."""
    total: dict[str, StrategyTally] = {}
    for part in parts:
        for strategy, tally in part.items():
            total.setdefault(strategy, StrategyTally()).add(tally)
    return total


@attrs.frozen(kw_only=True)
class StrategyStatus:
    """Amounts are millionths of a dollar. Counts are of this run, and profit is since the store was made."""

    name: str
    diagnosis: Diagnosis
    paused: bool
    events: int  # those that it follows
    exposure: int
    budget: int | None
    realized: int
    unrealized: int
    funnel: dict[str, int]
    last_minute: dict[str, int]  # of the funnel. Empty once the run has ended
    errors: int
    last_error: str
    hooks: tuple[HookTime, ...]


@attrs.frozen
class StrategySample:
    """One strategy's profit, realized and open, from this time until its next sample."""

    strategy: str
    at: float
    profit: int
