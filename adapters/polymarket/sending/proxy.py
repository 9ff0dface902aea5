"""A proxy's calls go through a relay hub (GSN 1), which keeps the owner's nonce. Its signature never expires.

When a call fails, the hub's transaction still succeeds and spends the nonce. Only the hub's log tells.
"""

from collections.abc import Awaitable, Callable, Sequence

import attrs

from pm_engine.adapters.polymarket import abi
from pm_engine.adapters.polymarket.chain import Chain, Receipt
from pm_engine.adapters.polymarket.contract_calls import ContractCall
from pm_engine.adapters.polymarket.contracts import keccak, words
from pm_engine.adapters.polymarket.sending.scheme import METADATA, NonceUse, Slot, as_hex, carried_by, logs_of
from pm_engine.adapters.polymarket.signing import Identity, message_digest
from pm_engine.adapters.polymarket.wallets import PROXY_FACTORY
from pm_engine.engine.records.chain import SignedTransaction

RELAY_HUB = "0xD216153c06E857cD7f72665E0aF1d7D82172F494"
CALL = 1
STATUS_OK = 0
RELAY_CALL = "relayCall(address,address,bytes,uint256,uint256,uint256,uint256,bytes,bytes)"
NONCE_ARGUMENT = 6
TRANSACTION_RELAYED = keccak(b"TransactionRelayed(address,address,address,bytes4,uint8,uint256)")


@attrs.frozen
class ProxyScheme:
    identity: Identity
    chain: Chain
    relay_address: Callable[[str], Awaitable[str]]

    async def nonce(self, block: int | str) -> int:
        return await self.chain.read_number(RELAY_HUB, "getNonce(address)", self.identity.address, block=block)

    async def sign(self, calls: Sequence[ContractCall], slot: Slot) -> SignedTransaction:
        owner = self.identity.address
        relay = await self.relay_address(owner)
        data = abi.calldata("proxy((uint8,address,uint256,bytes)[])", [(CALL, call.to, 0, call.data) for call in calls])
        gas_limit = await self.chain.estimate_gas(owner, PROXY_FACTORY, data)
        terms = words(0, 0, gas_limit, slot.nonce)  # with no fee, and no gas price
        digest = keccak(b"rlx:" + _packed(owner, PROXY_FACTORY) + data + terms + _packed(RELAY_HUB, relay))
        signature = self.identity.sign_digest(message_digest(digest))
        body = {
            "type": "PROXY",
            "from": owner,
            "to": PROXY_FACTORY,
            "proxyWallet": self.identity.funder,
            "data": as_hex(data),
            "nonce": str(slot.nonce),
            "signature": as_hex(signature),
            "metadata": METADATA,
            "signatureParams": {
                "gasLimit": str(gas_limit),
                "gasPrice": "0",
                "relay": relay,
                "relayHub": RELAY_HUB,
                "relayerFee": "0",
            },
        }
        return slot.signed(digest, signature, body)

    def log_filter(self, nonce: int) -> dict[str, object]:
        owner = as_hex(words(self.identity.address))
        return {"address": RELAY_HUB, "topics": [as_hex(TRANSACTION_RELAYED), None, owner]}

    async def uses(self, transaction: str, receipt: Receipt, signed: Sequence[SignedTransaction]) -> list[NonceUse]:
        owner = int(self.identity.address, 16)
        logs = [log for log in logs_of(receipt, RELAY_HUB, TRANSACTION_RELAYED) if log.topic_numbers[2:3] == [owner]]
        if len(logs) != 1:  # a relay must call the hub directly, so there is never a second
            return []
        mined = await self.chain.transaction(transaction)
        try:
            nonce = abi.arguments(RELAY_CALL, bytes.fromhex(mined.input[2:]))[NONCE_ARGUMENT]
            _selector, status, _charge = abi.decode(["bytes4", "uint8", "uint256"], bytes.fromhex(logs[0].data[2:]))
        except ValueError:
            return []
        return [NonceUse(ours=carried_by(mined, signed), nonce=nonce, succeeded=status == STATUS_OK)]


def _packed(*addresses: str) -> bytes:
    return b"".join(bytes.fromhex(address[2:]) for address in addresses)
