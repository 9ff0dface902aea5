"""Counts how often a sweep's verdict claims an edge, over many histories of bets whose true odds are known.

The split, the optimiser and the verdict are the real ones. Each backtest is worked out from the bets, as in the tests'
rig, whose tests hold that arithmetic to the engine.
"""

import argparse
import tempfile
from pathlib import Path

from tests.kit.bets import SPACE, random_bets, sweep_by_arithmetic, write_bets

GRID = {"low": "0.05..0.62:0.03", "width": "0.15..0.42:0.03"}  # 200 combinations
WAYS = {
    "optimiser": (SPACE, {"tries": 200}),
    "grid": (GRID, {}),
    "walk-forward": (GRID, {"walk_forward": 4}),
    "no-holdout": (GRID, {"holdout": 0}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=WAYS)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--events", type=int, default=400)
    parser.add_argument("--edge", type=float, default=0, help="how much more often than its price a cheap bet wins")
    args = parser.parse_args()
    params, options = WAYS[args.way]
    profitable = claimed = 0
    for seed in range(args.seeds):
        bets = random_bets(seed, args.events, args.edge)
        with tempfile.TemporaryDirectory() as name:
            result = sweep_by_arithmetic(write_bets(Path(name), bets), bets, params, seed=seed, **options)
        profitable += result.tries[0].fitted[0].profit > 0
        claimed += result.verdict.finding == "edge"
    print(f"Of {args.seeds} winners, {profitable} made a fitted profit, and {claimed} were said to have an edge.")


if __name__ == "__main__":
    main()
