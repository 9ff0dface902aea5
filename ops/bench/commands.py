"""Times each command that reads or writes much, as a whole process, at a usual size and at ten times that."""

import argparse
import random
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from kit.processes import ENGINE, Cost, run_to_end
from kit.traffic import MIXES, history_clock, make_markets, write_capture

from pm_engine.adapters.store.folder import database_in

LOOK = """
from pm_engine import Strategy

class Look(Strategy):
    def on_market(self, ctx):
        for outcome in ctx.changed:
            if outcome.bid_size and outcome.bid_size >= 1e7:
                print(outcome.token_id)
"""
CHURN = """
import attrs
from pm_engine import Buy, Sell, Strategy

@attrs.define
class Churn(Strategy):
    shares: int = 5

    def on_tick(self, ctx):
        for outcome in ctx.outcomes[:8:2]:
            if outcome.sellable and not outcome.orders:
                yield Sell(outcome, price=0.4, order_type="FAK")
            elif outcome.ask and not outcome.held and not outcome.orders:
                yield Buy(outcome, price=0.6, shares=self.shares, order_type="FAK")
"""
CHURNING = """
risk = { max_total = 1e6, max_loss = 1e6 }
paper = { cash = 1e6, settlement_seconds = 0 }
operator = { listen = "127.0.0.1:0", metrics_listen = "127.0.0.1:0" }
venue = { clob_url = "http://127.0.0.1:9", gamma_url = "http://127.0.0.1:9", market_ws_url = "ws://127.0.0.1:9" }
strategy = [{ use = "churn.py" }]
"""


def write_history(folder: Path, frames: int, shape: str, seed: int) -> str:
    """Returns the id of one of its tokens."""
    rng = random.Random(seed)
    markets = make_markets(100, 40, rng, history_clock())
    write_capture(folder, markets, (rng.choice(markets).next(MIXES[shape]) for _ in range(frames - 2 * len(markets))))
    return markets[0].tokens[0]


def cost_of(folder: Path, command: str) -> Cost:
    return run_to_end([*ENGINE, *command.split()], folder)


def timed(folder: Path, command: str) -> str:
    seconds, _, megabytes = cost_of(folder, command)
    return f"{seconds:6.2f} s {megabytes:4.0f} MB"


def measure(folder: Path, args: argparse.Namespace, times: int) -> dict[str, str]:
    token_id = write_history(folder, args.frames * times, args.shape, args.seed)
    (folder / "watch.py").write_text(LOOK)
    (folder / "watch.toml").write_text('strategy = [{ use = "watch.py" }]')
    (folder / "churn.py").write_text(CHURN)
    (folder / "pm-engine.toml").write_text(CHURNING)
    commands = {
        "--help": "--help",
        "import": "import frames.jsonl --markets events.json",
        "backtest, only looking": "backtest -c watch.toml",
        "backtest, trading": "backtest --save results",
        "history": "history",
        "history quotes": f"history quotes {token_id} --out quotes.csv",
        "history candles": f"history candles {token_id}",
        "sweep of 4": "sweep -p shares=5,6,7,8",
        "report": "report --store results",
        "export": "export fills.csv --store results",
    }
    figures = {name: timed(folder, command) for name, command in commands.items()}
    with (folder / "fills.csv").open() as fills:  # not read whole, as a child's peak memory starts from ours
        figures["(fills)"] = f"{sum(1 for _ in fills) - 1:,}".rjust(16)
    adopt(folder / "results", folder / "data")
    on_the_store = {"status": "status", "explain": "explain Market 11?", "run, to start and stop": "run --for 0"}
    return figures | {
        name: timed(folder, command) for name, command in (on_the_store | {"backup": "backup copy.db"}).items()
    }


def adopt(results: Path, data: Path) -> None:
    """Passes a backtest's store off as a paper run's."""
    with closing(sqlite3.connect(database_in(results.rename(data)))) as connection, connection:
        connection.execute("update meta set value = ? where key = 'mode'", ['"paper"'])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--shape", choices=MIXES, default="busy")
    parser.add_argument("--seed", type=int, default=1)
    args, columns = parser.parse_args(), []
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            columns.append(measure(Path(name), args, times))
    print(f"{'frames':24}{args.frames:16,}{10 * args.frames:20,}")
    for name, small in columns[0].items():
        print(f"{name:24}{small}    {columns[1][name]}")


if __name__ == "__main__":
    main()
