"""python -m tests.simulation: run many seeds on every core, or replay one with its log."""

import argparse
import gc
import multiprocessing
import os
import signal
import sys
import time
from collections import Counter

import trio
from loguru import logger

from tests.simulation.coverage import report, unreached
from tests.simulation.run import Result, simulate

FULL_RUN_SEEDS = 10_000
FULL_RUN_NEEDS = {"orders": 700_000, "crashes": 20_000}  # seeds bring about 80 and 2.4 each
PROGRESS_SECONDS = 15
MOST_CPU_SECONDS_A_SEED = 60  # past this, something spins while the mock clock stands still


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__.partition(": ")[2])
    parser.add_argument("--seeds", type=_positive, default=100, help="how many to run (default 100)")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from (default 0)")
    parser.add_argument("--jobs", type=_positive, default=os.cpu_count(), help="processes (default: one a core)")
    parser.add_argument("--replay", type=int, metavar="SEED", help="run this seed alone, and print the engine's log")
    options = parser.parse_args()
    logger.remove()
    if options.replay is not None:
        return replay(options.replay)
    return run_seeds(range(options.first, options.first + options.seeds), options.jobs)


def replay(seed):
    def show(message):
        print(f"{trio.current_time():9.3f}  {message.record['message']}{_order_id(message.record['extra'])}")

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that `| head` ends it
    logger.add(show)
    print(f"{(result := simulate(seed))}\n  digest: {result.digest}")
    return bool(result.invariant)


def run_seeds(seeds, jobs):
    counts = Counter()
    failed = []
    done = 0
    cpu = 0
    began = shown = time.monotonic()

    def totals():
        return (
            f"{done:,} of {len(seeds):,} seeds, {len(failed):,} failed: {counts['orders']:,} orders, "
            f"{counts['operations']:,} operations and "
            f"{counts['crashes']:,} crashes in {time.monotonic() - began:,.0f} s "
            f"({cpu / max(done, 1):.2f} s of CPU a seed)"
        )

    with multiprocessing.Pool(jobs, _prepare_worker) as pool:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            for result in pool.imap_unordered(_simulate_in_time, seeds):
                done = done + 1
                cpu = cpu + result.cpu
                counts.update(result.counts)
                if result.invariant:
                    failed.append(result.seed)
                    print(result, flush=True)
                if time.monotonic() - shown >= PROGRESS_SECONDS:
                    shown = time.monotonic()
                    print(totals(), flush=True)
        except KeyboardInterrupt:
            print("\nInterrupted.")
    print(*report(counts), "", totals(), sep="\n")
    print(
        f"Simulated: {counts['seconds of faults']:,} s of faults, and {counts['seconds of recovery']:,} s of recovery"
    )
    if failed:
        print("Failed:", *sorted(failed))
    if missed := unreached(counts):
        print(f"Never reached: {'; '.join(missed)}")
    if lacking := shortfall(done, counts):
        print(f"A full run should have {' and '.join(lacking)}")
    return bool(failed or lacking or done < len(seeds))


def shortfall(seeds, counts):
    """What a run of that many seeds should have covered, and did not. A short one cannot be asked to cover it all."""
    if seeds < FULL_RUN_SEEDS:
        return []
    lacking = [f"at least {least:,} {what}" for what, least in FULL_RUN_NEEDS.items() if counts[what] < least]
    if unreached(counts):
        lacking.append("reached every fault and recovery path")
    return lacking


def _prepare_worker():
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGVTALRM, _give_up)
    logger.remove()
    gc.freeze()


def _simulate_in_time(seed):
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_CPU_SECONDS_A_SEED, 1)
    try:
        return simulate(seed)
    except TimeoutError as error:  # the timer repeats, so it can also strike while the run is being cleared away
        return Result(seed, "the engine does not fail", str(error), Counter(), "", MOST_CPU_SECONDS_A_SEED)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _give_up(*_):
    """Fails the seed, as one that spins would otherwise hold up the whole run."""
    raise TimeoutError(f"the seed took more than {MOST_CPU_SECONDS_A_SEED} s of CPU")


def _order_id(extra):
    order_id = getattr(extra.get("record"), "id" if extra.get("kind") == "order" else "order_id", None)
    return f"  [{order_id[:10]}]" if order_id else ""


def _positive(text):
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


if __name__ == "__main__":
    sys.exit(main())
