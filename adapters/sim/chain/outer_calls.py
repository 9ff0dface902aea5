"""The `to` and `input` of a contract wallet's transaction, as a node gives them."""

from collections.abc import Sequence

from pm_engine.adapters.sim.chain.contracts import DEPOSIT_FACTORY, PROXY_FACTORY, RELAY_HUB
from pm_engine.adapters.sim.chain.evm import call_data, from_hex, text_hash, words
from pm_engine.adapters.sim.chain.state import Call
from pm_engine.adapters.sim.chain.transaction import Transaction

FACTORY_CALL = "proxy((address,uint256,uint256,(address,uint256,bytes)[])[],bytes[])"
RELAY_CALL = "relayCall(address,address,bytes,uint256,uint256,uint256,uint256,bytes,bytes)"


def factory_call(wallet: str, nonce: int, deadline: int, calls: Sequence[Call], signature: bytes) -> Call:
    """The call that runs one batch of a deposit wallet."""
    encoded_calls = _array([words(call.to, 0, 3 * 32) + _bytes(call.data) for call in calls])
    batch = words(wallet, nonce, deadline, 4 * 32) + encoded_calls
    arguments = _with_offsets([_array([batch]), _array([_bytes(signature)])])
    return Call(DEPOSIT_FACTORY, text_hash(FACTORY_CALL)[:4] + arguments)


def unsigned_call(transaction: Transaction) -> Call:
    """For a transaction that was made without a signature, as by hand. It shows the nonce, and none of the calls."""
    nonce = transaction.nonce or 0
    signature = from_hex(transaction.hash) * 2 + b"\x1b"
    if transaction.wallet_type == "deposit":
        return factory_call(transaction.wallet, nonce, 0, (), signature)
    if transaction.wallet_type == "proxy":
        arguments = (transaction.signer, PROXY_FACTORY, b"", 0, 0, 0, nonce, signature, b"")
        return Call(RELAY_HUB, call_data(RELAY_CALL, *arguments))
    return Call(transaction.wallet, b"")


def _bytes(data: bytes) -> bytes:
    return words(len(data)) + data + bytes(-len(data) % 32)


def _array(items: Sequence[bytes]) -> bytes:
    return words(len(items)) + _with_offsets(items)


def _with_offsets(items: Sequence[bytes]) -> bytes:
    """Encoded values of dynamic types, after a word for each that says where it starts."""
    starts = [32 * len(items) + sum(map(len, items[:place])) for place in range(len(items))]
    return words(*starts) + b"".join(items)
