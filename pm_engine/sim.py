"""The simulator's Python API: a stand-in for Polymarket to test against. See docs/simulator.md."""

from pm_engine.adapters.sim.actors import Trader, Wallet
from pm_engine.adapters.sim.capture.files import CaptureError
from pm_engine.adapters.sim.capture.world import captured
from pm_engine.adapters.sim.chain.contracts import WalletType, wallets_of
from pm_engine.adapters.sim.chain.state import Act, Payment, Redemption
from pm_engine.adapters.sim.chain.transaction import Transaction
from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.drills import DRILLS
from pm_engine.adapters.sim.game import Game
from pm_engine.adapters.sim.leader import Leader
from pm_engine.adapters.sim.leaders import LEADERS, leaders_world
from pm_engine.adapters.sim.mispriced import mispriced_world
from pm_engine.adapters.sim.past.world import past_world
from pm_engine.adapters.sim.rest import RefusalError
from pm_engine.adapters.sim.rewards import rewards_world
from pm_engine.adapters.sim.rows import Rewards
from pm_engine.adapters.sim.script import Script
from pm_engine.adapters.sim.scripted import scripted
from pm_engine.adapters.sim.serving.address import Address
from pm_engine.adapters.sim.serving.loopback import serve
from pm_engine.adapters.sim.serving.memory import Link, serve_in_memory
from pm_engine.adapters.sim.sports import sports_world
from pm_engine.adapters.sim.updown import updown_world
from pm_engine.adapters.sim.weather import generated
from pm_engine.adapters.sim.world import World

__all__ = [
    "DRILLS",
    "LEADERS",
    "Act",
    "Address",
    "CaptureError",
    "Game",
    "Leader",
    "Link",
    "Listing",
    "Payment",
    "Redemption",
    "RefusalError",
    "Rewards",
    "Script",
    "Trader",
    "Transaction",
    "Wallet",
    "WalletType",
    "World",
    "captured",
    "generated",
    "leaders_world",
    "mispriced_world",
    "past_world",
    "rewards_world",
    "scripted",
    "serve",
    "serve_in_memory",
    "sports_world",
    "updown_world",
    "wallets_of",
]
