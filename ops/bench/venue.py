"""Runs `pm-engine run` against a stand-in as large as the whole venue, through discovery passes and listing waves.

Now and then a frame carries its own sending time as the best bid's size, so the strategy can tell how far behind it is.
"""

import argparse
import gc
import random
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from flood import EXTRAS
from kit.engine import on_paper
from kit.processes import usage
from kit.servers import send, wire
from kit.stand_in import StandIn
from kit.traffic import MARKETS_AN_EVENT, Market, make_markets

PACE, WAVE_EVERY, WAVE_LASTS = 0.005, 20, 2
STRATEGY = """
import os, time
from pm_engine import Strategy

class Watch(Strategy):
    def on_market(self, ctx):
        for outcome in ctx.changed:
            if outcome.bid_size and outcome.bid_size > 1e9:
                os.write(1, b"behind %f %f\\n" % (outcome.bid_size, time.time()))

    def on_tick(self, ctx):
        if ctx.event.id == "0":
            os.write(1, b"tick 0 %f\\n" % time.time())
"""
PADDING = {"description": "The rules of the market. " * 40, **{f"unused{n}": "some other field" for n in range(70)}}


def stream(venue: StandIn, rng: random.Random, depth: int, rate: int, wave: int, seconds: float) -> int:
    """A fifth of the markets get four fifths of the frames. Every socket hears of every new market.

    Returns how many markets it listed.
    """
    first = venue.markets[:]
    began = time.time()
    sent = 0
    while (age := time.time() - began) < seconds:
        due = int((age // WAVE_EVERY * WAVE_LASTS + min(age % WAVE_EVERY, WAVE_LASTS)) * wave)
        numbers = range(len(venue.markets), len(first) + due - due % MARKETS_AN_EVENT)
        batches = defaultdict(list)
        if new := [Market(number, depth, rng) for number in numbers]:
            venue.list_markets(new)
            news = [market.frame("new_market", **market.row(), description=PADDING["description"]) for market in new]
            listings = b"".join(map(wire, news))
            batches.update({socket: [listings] for socket in list(venue.sockets)})
        for number in range(sent, int(age * rate)):
            market = first[rng.randrange(len(first) // 5) * 5 if rng.random() < 0.8 else rng.randrange(len(first))]
            if number % 1000 == 0:
                frame = market.change("BUY", 0, f"{began + number / rate:.4f}")
            else:
                away = 0 if rng.random() < 0.12 else rng.randrange(1, depth)
                frame = market.change("SELL", away, market.random_size())
            batches[venue.socket_of[market.tokens[0]]].append(wire(frame))
        for socket, frames in batches.items():
            send(socket, b"".join(frames))
        sent = int(age * rate)
        time.sleep(PACE)
    return len(venue.markets) - len(first)


def measure(venue: StandIn, rng: random.Random, pid: int, seen: Path, args: argparse.Namespace) -> None:
    for name, rate, wave, seconds in ("idle", 0, 0, 10), ("busy", args.rate, args.wave, args.seconds):
        cpu, began = usage(pid)[0], time.time()
        listed = stream(venue, rng, args.depth, rate, wave, seconds)
        time.sleep(2 * bool(wave))
        (cpu_after, memory), lines = usage(pid), [line.split() for line in seen.read_text().splitlines()]
        ticks = [float(at) for kind, _, at in lines if kind == "tick" and float(at) > began]
        phases = [at - second for second, at in enumerate(ticks)]
        first_seen = {float(sent): float(at) for kind, sent, at in reversed(lines) if kind == "behind"}
        lags = sorted(at - sent for sent, at in first_seen.items()) or [0]
        followed = len(venue.socket_of) // 2 - args.markets
        print(
            f"{name}: {rate:,} frames/s, {followed:,} of {listed:,} new markets followed, "
            f"{(cpu_after - cpu) / (time.time() - began):.0%} of a core, {memory:.0f} MB; "
            f"the tick at most {(max(phases) - min(phases)) * 1e3:.0f} ms late; "
            f"frames {lags[len(lags) // 2] * 1e3:.0f} ms behind, at most {lags[-1] * 1e3:.0f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"markets": 15_000, "rate": 20_000, "wave": 400, "seconds": 60, "depth": 20, "shards": 1, "seed": 1}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--with", dest="extra", choices=EXTRAS, default="nothing")
    args = parser.parse_args()
    more_settings, more_strategy = EXTRAS[args.extra]
    gc.disable()  # its own pauses would look like the engine's
    rng = random.Random(args.seed)
    venue = StandIn(make_markets(args.markets, args.depth, rng), PADDING)
    settings = {"shards": args.shards, "universe": {"tags": [], "refresh_seconds": 30}, **more_settings}
    began = time.time()
    with (
        tempfile.TemporaryDirectory() as name,
        (seen := Path(name) / "seen").open("a") as output,
        on_paper(venue, seen.parent, STRATEGY + more_strategy, settings, output=output, patience=300) as engine,
    ):
        print(f"{args.markets:,} markets on {len(venue.sockets)} sockets after {time.time() - began:.0f} s")
        measure(venue, rng, engine.pid, seen, args)


if __name__ == "__main__":
    main()
