"""Times a stream's value to its order, beside a market frame to its order, through `pm-engine run` on paper.

The clock runs from just before the trigger is written to its socket, until the strategy hears that its order, which was
stored on disk first, is placed. The paper venue has no latency.
"""

import argparse
import random
import socket
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from flood import HUGE
from kit.engine import on_paper
from kit.servers import send, wire
from kit.stand_in import StandIn
from kit.traffic import make_markets

PAUSE_SECONDS = 0.06  # between triggers, so that each order and its cancel stay inside the rate limit
STRATEGY = """
import socket, time
from pm_engine import Buy, Cancel, Strategy, Stream

def values():
    with socket.create_connection(("127.0.0.1", {port})) as connection:
        yield from map(int, connection.makefile())

class Watch(Strategy):
    scope = "portfolio"
    inputs = {{"trigger": Stream(values)}}
    seen = {huge} - 1

    def on_input(self, ctx, name, value):
        yield Buy(ctx.outcomes[0], price=0.10, shares=10)

    def on_market(self, ctx):
        for outcome in ctx.changed:
            if (outcome.bid_size or 0) > self.seen and outcome.name == "Yes":
                self.seen = outcome.bid_size
                yield Buy(outcome, price=0.10, shares=10)

    def on_order(self, ctx, order):
        if order.state == "PLACED":
            print(time.time(), flush=True)
            yield Cancel(order)
"""


def measure(args: argparse.Namespace, shards: int, folder: Path) -> dict[str, list[float]]:
    venue = StandIn(make_markets(args.markets, 10, random.Random(1)))
    settings = {"shards": shards, "paper": {"latency_ms": 0}}
    times: dict[str, list[float]] = {"frame": [], "value": []}
    with socket.create_server(("127.0.0.1", 0)) as server:
        strategy = STRATEGY.format(port=server.getsockname()[1], huge=HUGE)
        with (
            on_paper(venue, folder, strategy, settings, output=subprocess.PIPE) as engine,
            server.accept()[0] as stream,
        ):
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection, (market, *_) = next(iter(venue.sockets.items()))
            time.sleep(1)  # for the warm-up
            for number in range(args.orders):
                frame = wire(market.change("BUY", 0, str(HUGE + number)))
                triggers = {"frame": partial(send, connection, frame), "value": partial(stream.sendall, b"1\n")}
                for kind, trigger in triggers.items():
                    time.sleep(PAUSE_SECONDS)
                    began = time.time()
                    trigger()
                    times[kind].append(float(engine.stdout.readline()) - began)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=100, help="of each kind")
    parser.add_argument("--markets", type=int, default=100)
    args = parser.parse_args()
    for shards in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            for kind, seconds in measure(args, shards, Path(folder)).items():
                median, p95 = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
                print(f"shards = {shards}: a {kind} to its order takes {median * 1e3:.1f} ms, p95 {p95 * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
