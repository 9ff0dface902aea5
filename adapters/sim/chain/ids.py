"""The structure of a protocol v2 position id. Here every id is a 256-bit number, padded on the right.

From the top: the module (8 bits), a hash (128), the event's count of conditions (16), zeros (80), the condition's index
(16) and the outcome (8). A condition id ends in a zero outcome, and an event id in a zero index too.
"""

from pm_engine.adapters.sim.chain.contracts import MODULES
from pm_engine.adapters.sim.chain.evm import RevertError

BINARY_MODULE = 1
NEG_RISK_MODULE = 2


def event_of(position: int) -> int:
    return position >> 24 << 24


def index_of(position: int) -> int:
    return position >> 8 & 0xFFFF


def condition_at(event: int, index: int) -> int:
    return event | index << 8


def condition_count(event: int) -> int:
    """How many real conditions a neg-risk event has, or 0 for any other id. Its synthetic Other has this index."""
    count = event >> 104 & 0xFFFF
    return count if event >> 248 == NEG_RISK_MODULE and count >= 2 else 0


def module_of(position: int) -> str:
    if position >> 248 not in (BINARY_MODULE, NEG_RISK_MODULE):
        raise RevertError("no such module")
    return MODULES[position >> 248 == NEG_RISK_MODULE]


def id_text(number: int) -> str:
    return f"0x{number:064x}"
