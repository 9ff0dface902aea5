"""python -m tests.soak: simulate every second of a month, and fail if anything in the engine keeps growing."""

import argparse
import sys
import tempfile
from pathlib import Path

from loguru import logger

from tests.soak.month import Month, leaks, too_rare
from tests.soak.printing import print_end, print_period

FEWEST_DAYS = 9


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__.partition(": ")[2])
    parser.add_argument("--days", type=int, default=30, help=f"at least {FEWEST_DAYS} (default 30)")
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--record", action="store_true", help="record a history too")
    parser.add_argument("--paper", action="store_true", help="trade on paper, not through the live adapter")
    parser.add_argument("--hours", type=float, default=24, help="to run of each day, skipping the rest (default 24)")
    options = parser.parse_args()
    if options.days < FEWEST_DAYS:
        parser.error(f"growth cannot be measured from fewer than {FEWEST_DAYS} days")
    logger.remove()
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        censuses, totals = Month(**vars(options)).run(Path(folder), report_day)
    print_end(censuses[-1], totals, grown := leaks(censuses))
    if rare := too_rare(totals, options.days):
        print("Too seldom to prove anything:", ", ".join(rare))
    return bool(grown or rare)


def report_day(day, census, totals):
    print_period(f"day {day:2}", census, totals)


if __name__ == "__main__":
    sys.exit(main())
