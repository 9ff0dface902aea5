"""Searches for the `paper` settings under which a backtest matches a run best, and says how far to trust them.

The delays are measured, and only then varied. A few orders can favour any value by chance, so each value that beats the
measured one is put to a sign test. It counts markets, not orders, since one difference in a market leads to more.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import attrs

from pm_engine.formatting.display import counted
from pm_engine.research.compare.pairing import Pair
from pm_engine.research.compare.timing import Delays

QUEUES = (1, 0.5, 0)  # the most cautious first, which wins a tie
LATENCY_FACTORS = (2, 0.5)
MOST_TRIES = 2 + len(QUEUES) + len(LATENCY_FACTORS)
SIGNIFICANCE = 0.05
OTHER_VALUES = 2  # that are tried for each key, and so have a chance to win
LONGEST_LATENCY_MS = 10_000  # this and the bounds below are those of the settings
SECONDS_BOUNDS = {"settlement_seconds": (0, 600), "chain_seconds": (0.1, 3600)}

Values = Mapping[str, float]  # by their keys in [paper]


@attrs.frozen
class Try:
    values: Values
    differing: Counter[str]  # the number of pairs that differ, by market
    pairs: int

    @classmethod
    def of(cls, values: Values, pairs: Sequence[Pair]) -> "Try":
        return cls(values, Counter(pair.order.market_id for pair in pairs if pair.differs), len(pairs))

    @property
    def differences(self) -> int:
        return self.differing.total()

    def beats(self, other: "Try") -> tuple[int, int]:
        """In how many markets it matched better than the other, and in how many worse."""
        return len(other.differing - self.differing), len(self.differing - other.differing)


def measured_values(given: Values, latency: Delays | None, settlement: Delays | None, chain: Delays | None) -> Values:
    """The given settings, with the median of each delay that the run has shown."""
    values = dict(given)
    if latency:
        values["latency_ms"] = min(round(latency.median * 1000), LONGEST_LATENCY_MS)
    for (key, (least, most)), delays in zip(SECONDS_BOUNDS.items(), (settlement, chain), strict=True):
        if delays:
            values[key] = min(max(round(delays.median, 2), least), most)
    return values


def search(measured: Try, attempt: Callable[[Values], Try], *, any_rested: bool) -> Try:
    """Varies the queue, and then the latency. A value is kept only if fewer orders differ under it."""
    best = measured
    latency = measured.values["latency_ms"]
    latencies = [min(round(latency * factor), LONGEST_LATENCY_MS) for factor in LATENCY_FACTORS]
    for key, values in ("queue", QUEUES if any_rested else ()), ("latency_ms", latencies):
        start = best
        for value in values:
            if best.differences and (tried := attempt({**start.values, key: value})).differences < best.differences:
                best = tried
    return best


@attrs.frozen
class Evidence:
    """In how many markets a value that the search chose matched better than the one that it replaced, and worse."""

    key: str
    old: float
    new: float
    better: int
    worse: int

    @property
    def is_more_than_chance(self) -> bool:
        markets = self.better + self.worse
        as_many = sum(math.comb(markets, wins) for wins in range(self.better, markets + 1))
        return bool(OTHER_VALUES * as_many / 2**markets < SIGNIFICANCE)

    def describe(self) -> str:
        verdict = "That is more than chance" if self.is_more_than_chance else "That may be chance"
        return (
            f"`{self.key} = {self.new:g}` matched better than {self.old:g} in {counted(self.better, 'market')}, "
            f"and worse in {self.worse}. {verdict}."
        )


def evidence_for(best: Try, measured: Try, attempt: Callable[[Values], Try]) -> Iterator[Evidence]:
    """Retraces the search's steps, each of which it has tried."""
    old = measured
    for key in ("queue", "latency_ms"):
        if best.values[key] != old.values[key]:
            new = attempt({**old.values, key: best.values[key]})
            yield Evidence(key, old.values[key], new.values[key], *new.beats(old))
            old = new


def trust(measured: Try, tries: Sequence[Try], latency: Delays | None, evidence: Sequence[Evidence]) -> Iterator[str]:
    """Sentences on what the run can tell of each setting."""
    if latency is None:
        yield "The venue answered no order, so the latency is not measured."
    elif latency.median_interval is None:
        yield f"The latency rests on {counted(latency.count, 'order')}, which is too few to trust."
    else:
        low, high = (round(seconds * 1000) for seconds in latency.median_interval)
        bounds = f"{low:,} ms" if low == high else f"{low:,} to {high:,} ms"
        yield f"The median latency of {counted(latency.count, 'order')} is {bounds}, with 95% confidence."
    yield from (each.describe() for each in evidence)
    if len({each.values["queue"] for each in tries if each.differing == measured.differing}) == len(QUEUES):
        yield "Every place in the queue matched alike, so this run says nothing of `queue`."
