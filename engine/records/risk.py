"""The risk limits, and what they remember across a restart. Amounts are millionths of a dollar."""

from collections.abc import Collection, Mapping

import attrs

from pm_engine.engine.util.structs import Struct, field


@attrs.frozen
class Baseline:
    """The equity from which one limit counts its loss.

    It may be set while quotes are wrongly low, which would loosen the limit by as much. So it comes with a `doubt`: how
    much of the loss until then rested on quotes. As those marks recover, up to that much is added back.
    """

    level: int = 0  # of equity
    doubt: int = 0  # the most by which the level may yet rise
    dip: int = 0  # how far marks have fallen since they last raised the level; they must make that good first
    doubted: tuple[str, ...] = ()  # the tokens whose marks the doubt is about; it ends when none of them is held

    def moved(self, change: int, doubted: Collection[str]) -> "Baseline":
        """The baseline once equity has changed by so much for a reason that the limit is not to count.

        A fall is in doubt if it rests on the quotes of the `doubted` tokens.
        """
        moved = attrs.evolve(self, level=self.level + change)
        if change >= 0 or not doubted:
            return moved
        return attrs.evolve(moved, doubt=self.doubt - change, doubted=tuple(sorted({*self.doubted, *doubted})))

    def after(self, marks_gained: int, equity: int) -> "Baseline":
        """The baseline once the doubted marks have changed their positions' worth by so much."""
        # A gain counts once it has made up the dip. Equity above the level also shows that the level was too low.
        recovered = max(marks_gained - self.dip, equity - self.level)
        if recovered <= 0:
            return attrs.evolve(self, dip=max(self.dip - marks_gained, 0))
        if recovered >= self.doubt:
            return Baseline(self.level + self.doubt)
        return attrs.evolve(self, level=self.level + recovered, doubt=self.doubt - recovered, dip=0)


@attrs.frozen
class RiskState:
    start: Baseline = Baseline()  # for max_loss: zero, or the equity at which the kill switch was last lifted
    peak: Baseline = Baseline()  # for max_drawdown
    day_start: Baseline = Baseline()  # for max_daily_loss
    day: int = 0  # the day of `day_start`, in UTC days since 1970
    breach_seconds: float = 0  # for how long a limit has been passed on quotes alone
    clear_seconds: float = 0  # since a limit was last passed
    adopted_marks: Mapping[str, int] = attrs.Factory(dict)  # by token, the stand-in marks of shares not yet quoted


@attrs.frozen
class SoundMarks:
    """By token, what a restart keeps of the `Marks`."""

    marks: Mapping[str, int] = attrs.Factory(dict)  # the sound ones, which stand until a book has been seen
    proven: Mapping[str, int] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Limits:
    """The risk limits, in millionths of a dollar."""

    max_order: int
    max_market: int
    max_total: int
    max_loss: int
    max_drawdown: int
    max_daily_loss: int | None = None
    budgets: Mapping[str, int] = attrs.Factory(dict)  # by strategy


class AccountTotals(Struct, frozen=True, kw_only=True):
    """The figures of the whole account that strategies are shown."""

    limits: Limits | None = None  # None until the core has said
    free_cash: int = 0
    exposure: int = 0
    strategy_exposure: Mapping[str, int] = field(default_factory=dict)
    equity: int = 0
    profit_today: int = 0
