"""Counts the calls a second of a strategy that costs 1 ms a call, with one shard and with two."""

import random
import tempfile
import time
from pathlib import Path

from kit.engine import on_paper
from kit.servers import send, wire
from kit.stand_in import StandIn
from kit.traffic import Market, Mix, make_markets

SECONDS, FRAMES_A_SECOND, MARKETS = 8, 5000, 400
BURSTS_A_SECOND = 100
ALL_AT_BEST = Mix(books=0, at_best=1)
STRATEGY = """
import os, time
from pm_engine import Strategy

class Slow(Strategy):
    def on_market(self, ctx):
        until = time.thread_time() + 0.001
        while time.thread_time() < until:
            pass
        os.write(1, b"%f " % time.time())
"""


def burst_for(markets: list[Market], rng: random.Random) -> bytes:
    count = len(markets) * FRAMES_A_SECOND // BURSTS_A_SECOND // MARKETS
    return b"".join(wire(rng.choice(markets).next(ALL_AT_BEST)) for _ in range(count))


def calls_a_second(folder: Path, shards: int) -> float:
    rng = random.Random(1)
    venue = StandIn(make_markets(MARKETS, 20, rng))
    with (folder / "calls").open("a") as calls, on_paper(venue, folder, STRATEGY, {"shards": shards}, output=calls):
        bursts = [
            {connection: burst_for(own, rng) for connection, own in venue.sockets.items()}
            for _ in range(SECONDS * BURSTS_A_SECOND)
        ]
        began = time.time()
        for number, burst in enumerate(bursts):
            time.sleep(max(began + number / BURSTS_A_SECOND - time.time(), 0))
            for connection, frames in burst.items():
                send(connection, frames)
    times = map(float, (folder / "calls").read_text().split())
    return sum(began + 1 <= at < began + SECONDS for at in times) / (SECONDS - 1)


if __name__ == "__main__":
    rates = []
    for count in (1, 2):
        with tempfile.TemporaryDirectory() as name:
            rates.append(calls_a_second(Path(name), count))
    print(f"{rates[0]:,.0f} calls/s with one shard, {rates[1]:,.0f} with two: {rates[1] / rates[0]:.2f} times as many")
