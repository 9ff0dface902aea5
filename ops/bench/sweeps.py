"""Times a sweep as a whole process with its workers, at two lengths of history and two numbers of tries."""

import argparse
import tempfile
from pathlib import Path

from commands import cost_of, write_history

BUY_ONCE = """
import attrs
from pm_engine import Buy, Strategy

@attrs.define
class BuyOnce(Strategy):
    limit: float = 0.6

    def on_tick(self, ctx):
        outcome = ctx.outcomes[0]
        if outcome.ask and outcome.ask <= self.limit and not outcome.held and not outcome.orders:
            yield Buy(outcome, price=self.limit, shares=5, order_type="FAK")
"""


def measured(folder: Path, command: str) -> str:
    seconds, cpu_seconds, megabytes = cost_of(folder, command)
    return f"{seconds:6.1f} s, {cpu_seconds:6.1f} s of CPU, {megabytes:4.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=20_000)
    parser.add_argument("--tries", type=int, default=20)
    args = parser.parse_args()
    for frames, all_tries in ((args.frames, (args.tries, 10 * args.tries)), (10 * args.frames, (args.tries,))):
        with tempfile.TemporaryDirectory() as name:
            write_history(folder := Path(name), frames, "busy", seed=1)
            (folder / "once.py").write_text(BUY_ONCE)
            measured(folder, "import frames.jsonl --markets events.json")
            commands = {"one backtest": "backtest"}
            commands |= {f"{tries} tries": f"sweep -p limit=0.2..0.9 --tries {tries}" for tries in all_tries}
            for label, command in commands.items():
                print(f"{frames:9,} frames  {label:14}{measured(folder, f'{command} --strategy once.py')}", flush=True)


if __name__ == "__main__":
    main()
