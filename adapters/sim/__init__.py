"""A stand-in for Polymarket's public side: Gamma, books and the market channel.

It shares no code with the engine or its venue adapter, so that it cannot share their bugs.
"""

from adapters.sim.capture.files import CaptureError
from adapters.sim.capture.world import captured
from adapters.sim.server import Address, serve
from adapters.sim.weather import generated
from adapters.sim.world import World

__all__ = ["Address", "CaptureError", "World", "captured", "generated", "serve"]
