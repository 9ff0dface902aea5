"""Measures how often the report calls a strategy skilled, on simulated bets whose true edge is known."""

import argparse
from random import Random

from pm_engine.adapters.store.event_results import EventResult, EventResults
from pm_engine.engine.amounts import micros
from pm_engine.research.statistics import statistics_of

# The range of prices paid, and an edge that would be a good one there: how much likelier a win is than its price says.
KINDS = {"even odds": (0.45, 0.55, 0.10), "favourites": (0.95, 0.98, 0.02), "long shots": (0.01, 0.05, 0.05)}


def bet(random: Random, lowest: float, highest: float, edge: float) -> EventResult:
    price, cash = random.uniform(lowest, highest), random.uniform(5, 20)
    worst, best = -micros(cash), micros(cash / price - cash)
    return EventResult("", best if random.random() < price + edge else worst, worst, best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--events", type=int, nargs="+", default=[10, 30, 100])
    parser.add_argument("--edge", action="store_true", help="give the bets a real edge, in place of none")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    random = Random(args.seed)
    print(f"{'':12}{'events':>8}{'skilled':>9}{'losing':>9}{'no loss':>9}")
    for name, (lowest, highest, edge) in KINDS.items():
        for events in args.events:
            bets = (
                [bet(random, lowest, highest, edge if args.edge else 0) for _ in range(events)]
                for _ in range(args.runs)
            )
            runs = [statistics_of(EventResults(each)) for each in bets]
            skilled, losing = (
                sum(run.finding == finding for run in runs) / args.runs for finding in ("edge", "losing")
            )
            spotless = sum(run.wins == events for run in runs) / args.runs
            print(f"{name:12}{events:8}{skilled:9.1%}{losing:9.1%}{spotless:9.1%}", flush=True)


if __name__ == "__main__":
    main()
