"""Serves the simulator until Ctrl-C, and prints the settings that point an engine at it."""

import json
import signal
import time
from collections.abc import Sequence
from pathlib import Path

import attrs
import trio

from pm_engine import sim
from pm_engine.engine.errors import RefusedError

TAGS = {
    "weather": "highest-temperature",
    "updown": "up-or-down",
    "leaders": "highest-temperature",
    "sports": "sports",
    "rewards": "rewards",
}


def run_simulator(
    files: Sequence[Path],
    port: int,
    seed: int,
    events: int,
    speed: float,
    drill: str | None,
    wallet: sim.WalletType,
    world_name: str = "weather",
    days: int = 0,
    cities: int = 4,
) -> None:
    if files and world_name != "weather":
        raise RefusedError("give either FILES or --world, not both.")
    try:
        if files:
            world = sim.captured(files, speed, now=time.time())
        else:
            world = _generate(world_name, seed, events, days, cities)
    except sim.CaptureError as error:
        raise RefusedError(str(error)) from None
    world.new_wallet_type = wallet
    notes = f'# Its markets are those with tags = ["{"captured" if files else TAGS[world_name]}"]'
    if world_name == "leaders":
        notes = f"# Its leaders, who trade under other tags too, are {json.dumps(sim.LEADERS)}\n{notes}"
    if world.past.markets:
        days_past = [market.listing.event["eventDate"] for market in world.past.markets]
        notes = f"# Its past, for `pm-engine download`, has events from {min(days_past)} to {max(days_past)}\n{notes}"
    trio.run(_serve, world, port, notes, drill)


def _generate(world_name: str, seed: int, events: int, days: int, cities: int) -> sim.World:
    match world_name:
        case "updown":
            return sim.updown_world(seed, now=time.time())
        case "leaders":
            return sim.leaders_world(seed, now=time.time())
        case "sports":
            return sim.sports_world(seed, now=time.time())
        case "rewards":
            return sim.rewards_world(seed, now=time.time())
        case _:
            return sim.generated(seed, events, now=time.time(), days=days, cities=cities)


def venue_table(address: sim.Address) -> str:
    return "[venue]\n" + "".join(f'{key} = "{url}"\n' for key, url in attrs.asdict(address).items())


async def _serve(world: sim.World, port: int, notes: str, drill: str | None) -> None:
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        try:
            async with trio.open_nursery() as nursery:
                address = await nursery.start(sim.serve, world, port)
                print("# A simulated Polymarket is up until Ctrl-C. Put this at the end of your settings:")
                print(venue_table(address) + notes, flush=True)
                if drill:
                    nursery.start_soon(sim.DRILLS[drill], world, lambda line: print(f"# {line}", flush=True))
                await anext(signals)
                nursery.cancel_scope.cancel()
        except* OSError as group:
            raise RefusedError(f"port {port}: {group.exceptions[0]}. Choose another with --port.") from None
