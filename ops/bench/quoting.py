"""How many of a maker's quotes rest under the rate limit, and what they cost in CPU and memory.

It drives the tests' rig: the live path against the simulator, on a clock that skips idle time.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import trio
import trio.testing
from loguru import logger

from tests.kit.quoting import Drift, Figures, Ladders, QuotingRun, ReplacingLadders

DRIFTS = {
    "slow": Drift(every=10),
    "brisk": Drift(every=3),
    "trend": Drift(every=5, steps=(1,)),
    "uneven": Drift(every=10, busy=5),
    "together": Drift(every=5, together=True),
    "jumps": Drift(every=10, steps=(-3, -1, -1, 1, 1, 3)),
    "frantic": Drift(every=1),
}
STRATEGIES = {"Quotes": Ladders, "Replace": ReplacingLadders}


async def measure(strategy: str, drift: str, markets: int, seconds: int, seed: int, tier: str) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        async with trio.open_nursery() as nursery:
            run = await QuotingRun().open(Path(folder), nursery, STRATEGIES[strategy](), markets, DRIFTS[drift], seed)
            run.rig.world.rate_tier = tier
            figures: Figures = await run.measure(seconds, fill_up=seconds / 3)
            nursery.cancel_scope.cancel()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--with", dest="strategies", nargs="+", choices=STRATEGIES, default=list(STRATEGIES))
    parser.add_argument("--drifts", nargs="+", choices=DRIFTS, default=list(DRIFTS))
    parser.add_argument("--markets", type=int, default=50, help="each has ten quotes")
    parser.add_argument("--seconds", type=int, default=90, help="the first third is for the fill-up")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--tier", default="standard")
    arguments = parser.parse_args()
    logger.remove()
    for drift in arguments.drifts:
        for strategy in arguments.strategies:
            began = time.process_time()
            terms = strategy, drift, arguments.markets, arguments.seconds, arguments.seed, arguments.tier
            got = trio.run(measure, *terms, clock=trio.testing.MockClock(autojump_threshold=0))
            print(
                f"{drift}, {strategy}: 90% after {got.filled_up:.1f} s; resting {got.least_resting:.1%} at least and "
                f"{got.mean_resting:.1%} on average, {got.at_wanted_price:.1%} at a wanted price; "
                f"unquoted for {got.longest_unquoted:.1f} s; {got.orders_a_second:.1f} orders a second, "
                f"{got.orders_a_request:.1f} a request; {got.fills} run over; {got.rejected} rejected; "
                f"a stop in {got.stop_seconds:.2f} s; {(time.process_time() - began) / arguments.seconds:.0%} of a "
                f"core and {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB, simulator included",
                flush=True,
            )


if __name__ == "__main__":
    main()
