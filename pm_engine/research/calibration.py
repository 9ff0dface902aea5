"""Scores the probabilities that a strategy noted against the market's prices at the same moments.

A market has one result, however often it was forecast, and the markets of an event resolve together. So each event has
a weight of one, which its markets share equally, as each market's notes share that market's part.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

import attrs

from pm_engine.adapters.store.event_results import EventResult
from pm_engine.adapters.store.forecasts import Forecast
from pm_engine.engine.amounts import MICRO, micros
from pm_engine.formatting.display import counted
from pm_engine.research.statistics import FEWEST_EVENTS, profit_interval

BINS = 10


@attrs.frozen
class Bin:
    """The forecasts in one tenth of the range."""

    number: int  # from 0
    forecast: float  # their mean
    won: float  # how often their outcomes won
    weight: float  # their part of all the weight
    events: int


@attrs.frozen
class Score:
    brier: float  # the mean squared error: 0 is perfect, and always saying one half scores 0.25
    bins: list[Bin]


@attrs.frozen(kw_only=True)
class Calibration:
    """One strategy's forecasts."""

    strategy: str
    notes: int  # those that are scored
    markets: int
    events: int
    without_result: int  # notes, as are those with no price
    without_price: int
    own: Score | None  # None if no note is scored, as is the market's
    market: Score | None
    lead: tuple[float, float] | None  # the interval of the market's Brier score less the strategy's

    @property
    def verdict(self) -> str:
        events = counted(self.events, "event")
        if not self.events:
            return "No forecast can be scored yet."
        if not self.lead:
            return f"Nothing can be told from the forecasts of {events}: that takes at least {FEWEST_EVENTS}."
        if self.lead[0] > 0:
            return f"Over {events}, the forecasts were better than the market's prices, by more than luck explains."
        if self.lead[1] < 0:
            return f"Over {events}, the forecasts were worse than the market's prices, by more than luck explains."
        return f"Over {events}, the forecasts are not shown to be better or worse than the market's prices."


@attrs.define
class _BinSums:
    weight: float = 0
    forecast: float = 0
    won: float = 0
    events: set[str] = attrs.Factory(set)


@attrs.define
class _Sums:
    """One forecaster's sums over the notes on one market."""

    bins: dict[int, list[float]] = attrs.Factory(dict)  # the count of notes, and the sums of forecasts and payouts
    error: float = 0  # squared, as are these two
    error_if_first_wins: float = 0
    error_if_first_loses: float = 0

    def add(self, probability: float, payout: float, on_first: bool) -> None:
        sums = self.bins.setdefault(min(int(probability * BINS), BINS - 1), [0, 0, 0])
        sums[0] += 1
        sums[1] += probability
        sums[2] += payout
        self.error += (probability - payout) ** 2
        of_first = probability if on_first else 1 - probability
        self.error_if_first_wins += (1 - of_first) ** 2
        self.error_if_first_loses += of_first**2


@attrs.define
class _MarketNotes:
    event_id: str
    count: int = 0
    own: _Sums = attrs.Factory(_Sums)
    market: _Sums = attrs.Factory(_Sums)

    @property
    def leads(self) -> tuple[float, float, float]:
        """The strategy's lead in Brier score, and what it would have been with the worse result and the better."""
        own, market = self.own, self.market
        if_wins = (market.error_if_first_wins - own.error_if_first_wins) / self.count
        if_loses = (market.error_if_first_loses - own.error_if_first_loses) / self.count
        return (market.error - own.error) / self.count, min(if_wins, if_loses), max(if_wins, if_loses)


def calibrations(forecasts: Iterable[Forecast]) -> list[Calibration]:
    """One for each strategy that has noted a probability."""
    scored = defaultdict[str, dict[str, _MarketNotes]](dict)  # by strategy and market
    without_result, without_price = Counter[str](), Counter[str]()
    for strategy, event_id, market_id, on_first, probability, midpoint, payout in forecasts:
        markets = scored[strategy]
        if midpoint is None:
            without_price[strategy] += 1
        elif payout is None:
            without_result[strategy] += 1
        else:
            notes = markets.get(market_id) or markets.setdefault(market_id, _MarketNotes(event_id))
            notes.count += 1
            notes.own.add(probability, payout, on_first)
            notes.market.add(midpoint, payout, on_first)
    return [
        _calibration(name, list(markets.values()), without_result[name], without_price[name])
        for name, markets in sorted(scored.items())
    ]


def _calibration(name: str, markets: Sequence[_MarketNotes], without_result: int, without_price: int) -> Calibration:
    events = defaultdict[str, list[_MarketNotes]](list)
    for notes in markets:
        events[notes.event_id].append(notes)
    weighted = [(notes, 1 / (len(events) * len(events[notes.event_id]) * notes.count)) for notes in markets]
    return Calibration(
        strategy=name,
        notes=sum(notes.count for notes in markets),
        markets=len(markets),
        events=len(events),
        without_result=without_result,
        without_price=without_price,
        own=_score([(notes.event_id, notes.own, weight) for notes, weight in weighted]),
        market=_score([(notes.event_id, notes.market, weight) for notes, weight in weighted]),
        lead=_lead(events),
    )


def _score(markets: Sequence[tuple[str, _Sums, float]]) -> Score | None:
    """`markets` has each one's event, its sums, and the weight of one of its notes."""
    if not markets:
        return None
    totals = defaultdict[int, _BinSums](_BinSums)
    for event_id, sums, weight in markets:
        for number, (count, forecasts, payouts) in sums.bins.items():
            total = totals[number]
            total.weight += weight * count
            total.forecast += weight * forecasts
            total.won += weight * payouts
            total.events.add(event_id)
    bins = [
        Bin(number, total.forecast / total.weight, total.won / total.weight, total.weight, len(total.events))
        for number, total in sorted(totals.items())
    ]
    return Score(sum(weight * sums.error for _, sums, weight in markets), bins)


def _lead(events: dict[str, list[_MarketNotes]]) -> tuple[float, float] | None:
    """A lead in score is resampled as a profit is: to say 100% of every favourite also wins a little, nearly always."""
    results = []
    for event_id, markets in events.items():
        lead, worst, best = (micros(fmean(leads)) for leads in zip(*(notes.leads for notes in markets), strict=True))
        results.append(EventResult(event_id, lead, min(worst, 0), max(best, 0)))
    if not (interval := profit_interval(results)):
        return None
    return interval.low / MICRO / len(results), interval.high / MICRO / len(results)
