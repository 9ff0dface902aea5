"""A wallet's transaction, from its acceptance by a node or the relayer to its end."""

import math
from collections.abc import Callable
from typing import Literal

import attrs

from pm_engine.adapters.sim.chain.contracts import WalletType
from pm_engine.adapters.sim.chain.state import Call

PROXY_CALL = "proxy((uint8,address,uint256,bytes)[])"  # the function of the proxy factory that makes a wallet's calls

# A dropped transaction was lost and left its nonce free. A replaced one lost its nonce to another. Neither is mined.
Status = Literal["pending", "confirmed", "reverted", "dropped", "replaced"]


@attrs.define(eq=False)
class Transaction:
    """A wallet's transaction. It has a `hash`, a `status` that is kept up to date, and an `error` if it failed."""

    hash: str
    wallet: str
    wallet_type: WalletType
    signer: str
    calls: Callable[[], list[Call]] = attrs.field(repr=False)  # unpacking them is part of the run, and can revert
    nonce: int | None = None  # None takes whichever is next when it is mined
    deadline: float = math.inf
    gas_limit: float = math.inf
    gas_price: int = 0  # in wei. Only an EOA pays
    fee_caps: tuple[int, ...] = ()  # what a replacement must outbid, each by a tenth
    safe_hash: bytes = attrs.field(default=b"", repr=False)  # what a Safe's owner signed
    catches_failure: bool = False  # whether it was signed so that a failed call spends the nonce
    outer_call: Call | None = attrs.field(default=None, repr=False)  # its `to` and `input`, as a node gives them
    status: Status = "pending"
    error: str = ""
    mined_at: float | None = None
