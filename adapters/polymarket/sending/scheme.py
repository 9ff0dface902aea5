"""What differs between the types of wallet: where the nonce is kept, what is signed, and how its use shows."""

from collections.abc import Sequence
from typing import Protocol

import attrs
import msgspec

from pm_engine.adapters.polymarket.chain import Block, MinedTransaction, Receipt
from pm_engine.adapters.polymarket.contract_calls import ContractCall
from pm_engine.adapters.polymarket.receipts import ReceiptLog
from pm_engine.engine.records.chain import SignedTransaction

METADATA = "pm-engine"  # the label under which the relayer lists our transactions


class Payload(msgspec.Struct, frozen=True):
    """What `SignedTransaction.payload` holds. The store keeps it as JSON, so these names must not change."""

    body: str  # the relayer's request, or an EOA's raw transaction
    signature: str
    block: int  # one at which the nonce was the wallet's next, so whatever uses it is in a later block
    block_time: int
    gas_price: int = 0  # an EOA's


def payload_of(signed: SignedTransaction) -> Payload:
    return msgspec.json.decode(signed.payload, type=Payload)


@attrs.frozen
class Slot:
    """A nonce to sign under."""

    nonce: int
    free_at: Block
    earlier: Sequence[SignedTransaction]  # those that are already signed under it

    def signed(
        self, digest: bytes, signature: bytes, body: object, *, deadline: int | None = None, gas_price: int = 0
    ) -> SignedTransaction:
        """`body` is sent as it is if it is text, and else as JSON."""
        text = body if isinstance(body, str) else msgspec.json.encode(body).decode()
        payload = Payload(text, signature.hex(), self.free_at.number, self.free_at.time, gas_price)
        return SignedTransaction(
            id=as_hex(digest), nonce=self.nonce, payload=msgspec.json.encode(payload).decode(), deadline=deadline
        )


@attrs.frozen(kw_only=True)
class NonceUse:
    """A mined transaction's use of one of the wallet's nonces."""

    ours: SignedTransaction | None  # None if it is proved to be none of ours
    nonce: int | None  # None if it cannot be told which
    succeeded: bool = True


class Scheme(Protocol):
    async def nonce(self, block: int | str) -> int:
        """The wallet's next nonce, after that block."""

    async def sign(self, calls: Sequence[ContractCall], slot: Slot) -> SignedTransaction: ...

    def log_filter(self, nonce: int) -> dict[str, object] | None:
        """What finds, among others, the log that a use of this nonce leaves. None if it leaves none."""

    async def uses(self, transaction: str, receipt: Receipt, signed: Sequence[SignedTransaction]) -> list[NonceUse]:
        """The transaction's uses of the wallet's nonces, but for any that may or may not be one of `signed`."""


def as_hex(data: bytes) -> str:
    return "0x" + data.hex()


def logs_of(receipt: Receipt, contract: str, *events: bytes) -> list[ReceiptLog]:
    """Those that this contract left, of any of these events."""
    topics = [as_hex(event) for event in events]
    logs = receipt.logs if receipt.succeeded else []
    return [log for log in logs if log.address.lower() == contract.lower() and log.first_topic in topics]


def carried_by(mined: MinedTransaction, signed: Sequence[SignedTransaction]) -> SignedTransaction | None:
    """The one whose signature is in the transaction's data.

    Only a signature's first half is looked for, since anyone can rewrite the second without spoiling it.
    """
    data = mined.input.lower()
    return next((each for each in signed if payload_of(each).signature[:64] in data), None)
