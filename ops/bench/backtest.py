"""Times `pm-engine import` and `backtest` as whole processes, on a history and on one ten times as long."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from flood import SHAPES, STRATEGY, Market

FRAMES_A_SECOND = 1000


def write_project(folder: Path, frames: int, shape: str, seed: int) -> None:
    rng = random.Random(seed)
    markets = [Market(number, 40, rng) for number in range(100)]
    events = [{"id": start, "markets": [m.row() for m in markets[start : start + 10]]} for start in range(0, 100, 10)]
    (folder / "events.json").write_text(json.dumps(events))
    (folder / "watch.py").write_text(STRATEGY)
    (folder / "pm-engine.toml").write_text('[[strategy]]\nuse = "watch.py"\n')
    with (folder / "frames.jsonl").open("w") as file:
        for number in range(frames):
            frame = markets[number // 2].book(number % 2) if number < 200 else rng.choice(markets).next(*SHAPES[shape])
            print(json.dumps({"ts": 1.8e9 + number / FRAMES_A_SECOND, "data": frame}, separators=",:"), file=file)


def timed(folder: Path, frames: int, *arguments: str) -> str:
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "pm_engine", *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed.")
    return f"{arguments[0]} {frames / (time.perf_counter() - began):7,.0f} frames/s in {usage.ru_maxrss / 1024:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--shape", choices=SHAPES, default="busy")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    for frames in (args.frames, 10 * args.frames):
        with tempfile.TemporaryDirectory() as name:
            write_project(folder := Path(name), frames, args.shape, args.seed)
            importing = timed(folder, frames, "import", "frames.jsonl", "--markets", "events.json")
            print(f"{frames:9,} frames: {importing}, {timed(folder, frames, 'backtest')}", flush=True)


if __name__ == "__main__":
    main()
