"""Makes a history of 109 London temperature events from a public file of hourly prices, for a backtest.

    python examples/london.py polymarket_london_history.json
    pm-engine backtest --history london --strategy harvester

The file is data/backfill/polymarket_london_history.json of github.com/erikw03/polymarket-weather-seminar. It has a
layout of its own, so this rewrites it as a table of prices and as Gamma rows, and imports those.
"""

import csv
import gzip
import hashlib
import json
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

FEES = {"rate": 0.05, "exponent": 1, "takerOnly": True}  # those of London's markets in June 2026
RESOLVES_AFTER = timedelta(hours=36)  # from the start of the day. The file does not say when


def market_row(day, bucket):
    """The file has no condition id and no No token, so both are made up."""
    token = bucket["yes_token"]
    midnight = datetime.fromisoformat(day["date"]).replace(tzinfo=ZoneInfo("Europe/London"))
    return {
        "conditionId": "0x" + hashlib.sha256(token.encode()).hexdigest(),
        "question": f"{day['title']} {bucket['bucket']}",
        "groupItemTitle": bucket["bucket"],
        "outcomes": ["Yes", "No"],
        "clobTokenIds": [token, str(int(token) + 1)],
        "outcomePrices": ["1", "0"] if bucket["resolved_yes"] else ["0", "1"],
        "gameStartTime": midnight.isoformat(),
        "endDate": day["endDate"],
        "closedTime": (midnight + RESOLVES_AFTER).isoformat(),
        "orderPriceMinTickSize": 0.01,
        "orderMinSize": 5,
        "feeSchedule": FEES,
        **dict.fromkeys(["active", "closed", "negRisk", "feesEnabled"], True),
        "umaResolutionStatus": "resolved",
    }


def event_row(day):
    markets = [market_row(day, bucket) for bucket in day["buckets"]]
    tags = [{"slug": "highest-temperature"}]
    return {
        "id": day["date"],
        "slug": day["slug"],
        "title": day["title"],
        "negRisk": True,
        "tags": tags,
        "markets": markets,
    }


def convert(source, folder):
    """Writes the two files that `pm-engine import` takes, and returns their paths."""
    with gzip.open(source) if source.suffix == ".gz" else source.open("rb") as file:
        days = json.load(file)["markets"]
    prices, events = folder / "london-prices.csv", folder / "london-events.json"
    events.write_text(json.dumps([event_row(day) for day in days]))
    with prices.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["token_id", "timestamp", "price"])
        for day in days:
            for bucket in day["buckets"]:
                table.writerows([bucket["yes_token"], point["t"], point["p"]] for point in bucket["history"])
    return prices, events


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        prices, events = convert(Path(sys.argv[1]), Path(scratch))
        command = ["import", prices, "--markets", events, "--history", "london"]
        sys.exit(subprocess.run([sys.executable, "-m", "pm_engine", *command], check=False).returncode)
