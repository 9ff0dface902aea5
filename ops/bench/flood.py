"""Times `pm-engine run` from socket to strategy: a flood of frames, one core, the whole process.

The last frame of each socket makes a best bid huge. The strategy then prints the best ask's size, which must be
the one that this script worked out, so a run with a wrong book fails.
"""

import argparse
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from kit.engine import WATCH, on_paper
from kit.processes import BenchmarkError, usage
from kit.servers import send_at_once, wire
from kit.stand_in import StandIn
from kit.traffic import MIXES, make_markets

HUGE = 10**7
STRATEGY = f"""
from pm_engine import Strategy

class Watch(Strategy):
    def on_market(self, ctx):
        for outcome in ctx.changed:
            if outcome.bid_size and outcome.bid_size >= {HUGE}:
                print(outcome.token_id, outcome.ask_size, flush=True)
"""
EXTRAS = {  # to add to the settings, and to the strategy
    "nothing": ({}, ""),
    "recording": ({"history": {"record": True}}, ""),
    "harvester": ({"strategy": [WATCH, {"use": "harvester", "params": {"anchor": "end_date"}}]}, ""),
    "depth": ({}, "    depth = True\n"),
}


def flood(args: argparse.Namespace, mix: str, folder: Path) -> tuple[float, float, float]:
    rng = random.Random(args.seed)
    venue = StandIn(make_markets(args.tokens // 2, args.depth, rng))
    settings, strategy = EXTRAS[args.extra]
    with on_paper(venue, folder, STRATEGY + strategy, settings, output=subprocess.PIPE, one_core=True) as engine:
        floods, expected = {}, {}
        for connection, own in venue.sockets.items():
            frames = [wire(rng.choice(own).next(MIXES[mix])) for _ in range(args.frames // len(venue.sockets))]
            floods[connection] = b"".join([*frames, wire(own[0].change("BUY", 0, str(HUGE)))])
            expected[own[0].tokens[0]] = own[0].ask_size
        (cpu, _), began = usage(engine.pid), time.perf_counter()
        send_at_once(floods)
        seen = [engine.stdout.readline().split() for _ in floods]
        seconds = time.perf_counter() - began
        if {words[0]: float(words[1]) for words in seen if words} != expected:
            raise BenchmarkError("The strategy saw a wrong book, or none.")
        cpu_after, memory = usage(engine.pid)
    return args.frames / seconds, (cpu_after - cpu) / args.frames * 1e6, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"frames": 300_000, "tokens": 200, "depth": 40, "runs": 3, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--with", dest="extra", choices=EXTRAS, default="nothing")
    args = parser.parse_args()
    for mix in MIXES:
        runs = []
        for _ in range(args.runs):
            with tempfile.TemporaryDirectory() as folder:
                runs.append(flood(args, mix, Path(folder)))
        rate, cpu, memory = map(statistics.median, zip(*runs, strict=True))
        print(f"{mix:8} {rate:9,.0f} frames/s  {cpu:5.2f} µs of CPU a frame  {memory:4.0f} MB at most")


if __name__ == "__main__":
    main()
