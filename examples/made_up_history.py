"""Makes a small history of hourly prices, so that `research.ipynb` runs before you have one of your own.

Each day has one market, on whether a random walk ends that day above zero. Its price is the true chance, so no
strategy can have an edge in it: whatever a sweep finds there is luck.
"""

import csv
import json
import random
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import NormalDist

FIRST_DAY = datetime(2026, 1, 1, tzinfo=UTC)
HOURS = 24


def made_up_day(number, rng):
    """The Gamma row of one day's market, and its rows of prices."""
    opens, yes = FIRST_DAY + timedelta(days=number), 1000 + 2 * number
    level, prices = 0.0, []
    for hour in range(HOURS):
        chance = NormalDist().cdf(level / (HOURS - hour) ** 0.5)
        prices.append([yes, (opens + timedelta(hours=hour)).isoformat(), round(min(max(chance, 0.001), 0.999), 3)])
        level += rng.gauss()
    row = {
        "conditionId": f"0x{yes:064x}",
        "slug": f"up-on-{opens:%F}",
        "question": f"Will it end up on {opens:%F}?",
        "outcomes": ["Yes", "No"],
        "clobTokenIds": [str(yes), str(yes + 1)],
        "outcomePrices": ["1", "0"] if level > 0 else ["0", "1"],
        "umaResolutionStatus": "resolved",
        "closed": True,
        "feesEnabled": False,
        **dict.fromkeys(["endDate", "closedTime"], (opens + timedelta(hours=HOURS)).isoformat()),
    }
    return row, prices


def make_history(folder, days=48, seed=0):
    rng = random.Random(seed)
    made = [made_up_day(number, rng) for number in range(days)]
    with tempfile.TemporaryDirectory() as scratch:
        prices, markets = Path(scratch) / "made-up-prices.csv", Path(scratch) / "made-up-markets.json"
        markets.write_text(json.dumps([row for row, _ in made]))
        with prices.open("w", newline="") as file:
            csv.writer(file).writerows(
                [["token_id", "timestamp", "price"], *(each for _, rows in made for each in rows)]
            )
        command = ["import", prices, "--markets", markets, "--history", folder]
        subprocess.run([sys.executable, "-m", "pm_engine", *command], check=True)
