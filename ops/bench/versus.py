"""Times pm-engine beside NautilusTrader, on the same traffic and the same stand-in venue, and prints a table.

The engines take turns, and each figure is the median of the runs. A wrong or missing order ends the script.
The job `looking` also times the import.
"""

import argparse
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from comparison.contenders import Contender, Ours, Peer
from comparison.jobs import JOBS, Shape, Trial
from kit.tables import print_table, rounded
from kit.traffic import MIXES

SHAPES = [Shape(100, 42, "busy"), Shape(400, 10, "calm"), Shape(30, 45, "frantic")]
Results = dict[str, dict[Shape, dict[Contender, list[float]]]]  # by the title of a row


def parse_shape(text: str) -> Shape:
    found = re.fullmatch(rf"(\d+)x(\d+)-({'|'.join(MIXES)})", text)
    if not found or int(found[1]) < 2 or not 2 <= int(found[2]) <= 49:
        raise argparse.ArgumentTypeError(
            f"a shape is like {SHAPES[0]}: 2 or more markets, 2 to 49 levels a side, and one of {', '.join(MIXES)}"
        )
    return Shape(int(found[1]), int(found[2]), found[3])


def measure(args: argparse.Namespace, contenders: list[Contender]) -> Results:
    results: Results = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    turns = [(run, contender) for run in range(args.runs) for contender in contenders]
    for job in args.jobs:
        for shape in args.shapes:
            for run, contender in turns:
                print(f"{job}, {shape}, run {run + 1}, {contender.name}:", end=" ", file=sys.stderr, flush=True)
                with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
                    trial = Trial(contender, shape, Path(folder).absolute(), args.seed + run, args.frames, args.orders)
                    figures = JOBS[job](trial)
                print(*map(rounded, figures.values()), file=sys.stderr)
                for title, figure in figures.items():
                    results[title][shape][contender].append(figure)
    return results


def report(results: Results, shapes: list[Shape], with_peer: bool) -> None:
    rows = []
    for title, by_shape in results.items():
        medians = [list(map(statistics.median, by_shape[shape].values())) for shape in shapes]
        rows.append([title, *(" · ".join(map(rounded, cell)) for cell in medians)])
        if with_peer:
            rows[-1].append(", ".join(f"{cell[0] / cell[1]:.2f}" for cell in medians if len(cell) == 2 and cell[1]))
    titles = [f"{shape.markets} and {shape.depth}, {shape.activity}" for shape in shapes]
    if with_peer:
        print("Each cell gives pm-engine, then the peer.\n")
        titles.append("pm-engine ÷ peer")
    print_table(["Markets, and levels a side", *titles], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="a Python that has nautilus_trader. Without it, pm-engine runs alone")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--shapes", nargs="+", type=parse_shape, default=SHAPES, help=" ".join(map(str, SHAPES)))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--frames", type=int, default=300_000, help="of a flood or a history")
    parser.add_argument("--orders", type=int, default=100, help="to time in a run, with as many cancels")
    parser.add_argument("--seed", type=int, default=1, help="of the first run")
    parser.add_argument("--scratch", type=Path, default=Path("build"), help="a folder on the disk that is to be timed")
    args = parser.parse_args()
    if min(args.runs, args.frames, args.orders - 1) < 1:
        parser.error("it takes at least one run, one frame and two orders")
    if args.peer and not args.peer.is_file():
        parser.error(f"there is no Python at {args.peer}")
    args.scratch.mkdir(parents=True, exist_ok=True)
    contenders = [Ours(), Peer(args.peer.absolute())] if args.peer else [Ours()]
    report(measure(args, contenders), args.shapes, with_peer=bool(args.peer))


if __name__ == "__main__":
    main()
