"""Runs the live engine against a simulator in the same process, with a throwaway key and store."""

import os
import secrets
import sys
import tempfile
import time
from pathlib import Path

import attrs
import trio

from pm_engine import sim
from pm_engine.adapters.operator.access import link_to
from pm_engine.adapters.polymarket.relayer import RelayerKey
from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.app.run import lasting, trade
from pm_engine.commands.demo_worlds import DEMOS
from pm_engine.commands.sim import venue_table
from pm_engine.config.loader import load_strategies
from pm_engine.config.secrets import Secrets
from pm_engine.config.settings import HistoryTable
from pm_engine.config.settings_file import read_settings
from pm_engine.lifecycle.control import OperatorControl

SETTINGS = """mode = "live"  # against the simulator, with a key that is thrown away

[risk]
max_order = 25
max_market = 50
max_total = 500
max_loss = 100

[operator]
listen = "127.0.0.1:0"
metrics_listen = "127.0.0.1:0"
trust_link = true  # no money is at stake, so the dashboard may buy and edit

[universe]
{demo.universe}

[[strategy]]
use = "{name}"
params = {demo.params}
"""


def demo_settings(name: str) -> str:
    """All but the `[venue]` table."""
    return SETTINGS.format(name=name, demo=DEMOS[name])


def run_demo(name: str, seconds: float | None, seed: int, history: Path | None, json_logs: bool) -> int:
    os.environ["no_proxy"] = "*"  # the venue is in this process, where no proxy could reach it
    history = history and history.absolute()
    if not json_logs:
        print("Demo: the live path on a simulated venue, so no money is at stake. Ctrl-C stops it.", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="pm-engine-demo-") as folder:
        return trio.run(_demo, Path(folder) / "pm-engine.toml", name, seconds, seed, history, json_logs)


async def _demo(
    config: Path, name: str, seconds: float | None, seed: int, history: Path | None, json_logs: bool
) -> int:
    async with trio.open_nursery() as nursery:
        world = DEMOS[name].world(seed, time.time())
        address = await nursery.start(sim.serve, world)
        await trio.Path(config).write_text(demo_settings(name) + venue_table(address))
        file = attrs.evolve(read_settings(config), demo=True)
        if history:
            file.settings.history = HistoryTable(record=True, dir=str(history))
        identity = _new_account()
        world.wallet(identity.funder)  # which funds it, and grants its approvals
        keys = Secrets(identity, credentials=None, relayer_key=RelayerKey("made-up", identity.address))

        async def show(controls: OperatorControl) -> None:
            if not json_logs:  # those are for a collector, which must not get the token
                print(f"\nWatch it at {link_to(file.data_dir)}\n\n", end="", flush=True)
            await lasting(seconds)(controls)

        code = await trade(file, load_strategies(file), keys, show, json_logs)
        nursery.cancel_scope.cancel()
    return code


def _new_account() -> Identity:
    """A made-up key with a deposit wallet, as a new Polymarket account has."""
    key = secrets.token_bytes(32)
    return Identity(key, "deposit", sim.wallets_of(Identity(key).address).deposit)
