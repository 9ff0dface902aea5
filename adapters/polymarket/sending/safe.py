"""A Safe runs one signed call, which for several is a call of MultiSend. Its signature never expires.

We sign with no gas limit and no refund. A call that fails then reverts the whole transaction, and the nonce stays free.
"""

from collections.abc import Sequence
from contextlib import suppress

import attrs

from pm_engine.adapters.polymarket import abi
from pm_engine.adapters.polymarket.chain import Chain, MinedTransaction, Receipt
from pm_engine.adapters.polymarket.contract_calls import ContractCall
from pm_engine.adapters.polymarket.contracts import CHAIN_ID, keccak, words
from pm_engine.adapters.polymarket.receipts import ReceiptLog
from pm_engine.adapters.polymarket.sending.scheme import METADATA, NonceUse, Slot, as_hex, logs_of
from pm_engine.adapters.polymarket.signing import Identity, message_digest, typed_digest
from pm_engine.engine.records.chain import SignedTransaction

MULTI_SEND = "0xA238CBeb142c10Ef7Ad8442C6D1f9E89e07e7761"
NOBODY = "0x" + "00" * 20
CALL = 0
DELEGATE_CALL = 1
SIGNED_AS_MESSAGE = 4  # added to a signature's last byte, to tell the Safe so
DOMAIN_TYPE = keccak(b"EIP712Domain(uint256 chainId,address verifyingContract)")
SAFE_TX = keccak(
    b"SafeTx(address to,uint256 value,bytes data,uint8 operation,uint256 safeTxGas,uint256 baseGas,uint256 gasPrice,"
    b"address gasToken,address refundReceiver,uint256 nonce)"
)
EXEC_TRANSACTION = "execTransaction(address,uint256,bytes,uint8,uint256,uint256,uint256,address,address,bytes)"
EXECUTION_SUCCESS = keccak(b"ExecutionSuccess(bytes32,uint256)")
EXECUTION_FAILURE = keccak(b"ExecutionFailure(bytes32,uint256)")


@attrs.frozen
class SafeScheme:
    identity: Identity
    chain: Chain

    async def nonce(self, block: int | str) -> int:
        return await self.chain.read_number(self.identity.funder, "nonce()", block=block)

    async def sign(self, calls: Sequence[ContractCall], slot: Slot) -> SignedTransaction:
        call, operation = (calls[0], CALL) if len(calls) == 1 else (_multi_send(calls), DELEGATE_CALL)
        digest = self._digest(call.to, 0, call.data, operation, 0, 0, 0, NOBODY, NOBODY, slot.nonce)
        plain = self.identity.sign_digest(message_digest(digest))
        signature = plain[:64] + bytes([plain[64] + SIGNED_AS_MESSAGE])
        body = {
            "type": "SAFE",
            "from": self.identity.address,
            "to": call.to,
            "proxyWallet": self.identity.funder,
            "data": as_hex(call.data),
            "nonce": str(slot.nonce),
            "signature": as_hex(signature),
            "metadata": METADATA,
            "signatureParams": {
                "baseGas": "0",
                "gasPrice": "0",
                "gasToken": NOBODY,
                "operation": str(operation),
                "refundReceiver": NOBODY,
                "safeTxnGas": "0",
            },
        }
        return slot.signed(digest, signature, body)

    def log_filter(self, nonce: int) -> dict[str, object]:
        return {"address": self.identity.funder, "topics": [[as_hex(EXECUTION_SUCCESS), as_hex(EXECUTION_FAILURE)]]}

    async def uses(self, transaction: str, receipt: Receipt, signed: Sequence[SignedTransaction]) -> list[NonceUse]:
        """The Safe logs the hash that was signed, and not the nonce."""
        nonce = signed[0].nonce
        by_id = {each.id: each for each in signed}
        uses = []
        for log in logs_of(receipt, self.identity.funder, EXECUTION_SUCCESS, EXECUTION_FAILURE):
            if ours := by_id.get(_signed_hash(log)):
                return [NonceUse(ours=ours, nonce=nonce, succeeded=log.first_topic == as_hex(EXECUTION_SUCCESS))]
            under_nonce = self._hash_under(await self.chain.transaction(transaction), nonce) == _signed_hash(log)
            uses.append(NonceUse(ours=None, nonce=nonce if under_nonce else None))
        return uses

    def _hash_under(self, mined: MinedTransaction, nonce: int) -> str | None:
        """What the owner would have signed for this transaction under that nonce. None unless it calls a Safe."""
        with suppress(ValueError):
            *fields, _signatures = abi.arguments(EXEC_TRANSACTION, bytes.fromhex(mined.input[2:]))
            return as_hex(self._digest(*fields, nonce))
        return None

    def _digest(self, to: str, value: int, data: bytes, *other_fields: int | str) -> bytes:
        domain = keccak(words(DOMAIN_TYPE, CHAIN_ID, self.identity.funder))
        return typed_digest(domain, keccak(words(SAFE_TX, to, value, keccak(data), *other_fields)))


def _multi_send(calls: Sequence[ContractCall]) -> ContractCall:
    packed = (bytes([CALL]) + bytes.fromhex(call.to[2:]) + words(0, len(call.data), call.data) for call in calls)
    return ContractCall(MULTI_SEND, abi.calldata("multiSend(bytes)", b"".join(packed)))


def _signed_hash(log: ReceiptLog) -> str:
    """It is the first word of the data in Safe 1.3, and a topic from 1.4 on."""
    return (log.topics[1] if len(log.topics) > 1 else log.data[:66]).lower()
