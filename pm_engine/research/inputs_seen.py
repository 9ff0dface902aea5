"""Finds the inputs of which a backtest's history holds no value."""

from collections.abc import Iterable, Iterator

from pm_engine.engine.events import GameRead, InputRead, MarketEvent, PricesRead, WalletsRead
from pm_engine.engine.records.feeds import PriceSeries
from pm_engine.engine.strategy import AnyInput, PriceFeed, ScoreFeed, StrategySpec, WalletFeed

RECORD_FEED = "with `pm-engine record`"
RECORD_OWN = "in a `run` with history.record = true"


class InputsSeen:
    def __init__(self) -> None:
        self._own: set[tuple[str, str]] = set()  # the strategy and the name, of fetches and streams
        self._series: set[PriceSeries] = set()
        self._wallets: set[str] = set()
        self._scores = False

    def add(self, entry: MarketEvent) -> None:
        match entry:
            case InputRead():
                self._own.add((entry.strategy, entry.name))
            case PricesRead() if entry.points:
                self._series.add(entry.series)
            case WalletsRead():
                self._wallets.update(fill.wallet for fill in entry.fills)
            case GameRead():
                self._scores = True

    def notes(self, specs: Iterable[StrategySpec]) -> Iterator[str]:
        for spec in specs:
            for name, declared in spec.inputs.items():
                if lack := self._lack(spec.name, name, declared):
                    what, how = lack
                    fix = f"Give its past values with --inputs, or record them {how}"
                    yield f"The history lacks the input {name} of {spec.name}{what}. {fix}."

    def _lack(self, strategy: str, name: str, declared: AnyInput) -> tuple[str, str] | None:
        """What is missing, and how to record it."""
        match declared:
            case PriceFeed(series):
                return None if series in self._series else (f": it holds no {series}", RECORD_FEED)
            case WalletFeed(addresses):
                return None if addresses & self._wallets else (": it holds no fill of those wallets", RECORD_FEED)
            case ScoreFeed():
                return None if self._scores else (": it holds no scores", RECORD_FEED)
        return None if (strategy, name) in self._own else (", which was always None", RECORD_OWN)
