"""A deposit wallet runs a signed batch of calls, which the relayer hands to its factory. A batch has a deadline."""

from collections.abc import Callable, Sequence

import attrs

from pm_engine.adapters.polymarket.chain import Chain, Receipt
from pm_engine.adapters.polymarket.contract_calls import ContractCall
from pm_engine.adapters.polymarket.contracts import keccak, words
from pm_engine.adapters.polymarket.sending.scheme import METADATA, NonceUse, Slot, as_hex, carried_by, logs_of
from pm_engine.adapters.polymarket.signing import DEPOSIT_WALLET_DOMAIN, DOMAIN_TYPE, Identity, typed_digest
from pm_engine.adapters.polymarket.wallets import DEPOSIT_FACTORY
from pm_engine.engine.records.chain import SignedTransaction

LIFETIME_SECONDS = 600  # the SDK's
CALL = b"Call(address target,uint256 value,bytes data)"
BATCH = b"Batch(address wallet,uint256 nonce,uint256 deadline,Call[] calls)" + CALL
BATCH_EXECUTED = keccak(b"BatchExecuted(uint256)")


@attrs.frozen
class DepositScheme:
    identity: Identity
    chain: Chain
    venue_time: Callable[[], float]

    async def nonce(self, block: int | str) -> int:
        return await self.chain.read_number(self.identity.funder, "nonce()", block=block)

    async def sign(self, calls: Sequence[ContractCall], slot: Slot) -> SignedTransaction:
        wallet = self.identity.funder
        deadline = max(int(self.venue_time()), slot.free_at.time) + LIFETIME_SECONDS
        hashed_calls = b"".join(keccak(words(keccak(CALL), call.to, 0, keccak(call.data))) for call in calls)
        digest = typed_digest(
            keccak(words(DOMAIN_TYPE, DEPOSIT_WALLET_DOMAIN, wallet)),
            keccak(words(keccak(BATCH), wallet, slot.nonce, deadline, keccak(hashed_calls))),
        )
        signature = self.identity.sign_digest(digest)
        body = {
            "type": "WALLET",
            "from": self.identity.address,
            "to": DEPOSIT_FACTORY,
            "nonce": str(slot.nonce),
            "signature": as_hex(signature),
            "metadata": METADATA,
            "depositWalletParams": {
                "depositWallet": wallet,
                "deadline": str(deadline),
                "calls": [{"target": call.to, "value": "0", "data": as_hex(call.data)} for call in calls],
            },
        }
        return slot.signed(digest, signature, body, deadline=deadline)

    def log_filter(self, nonce: int) -> dict[str, object]:
        return {"address": self.identity.funder, "topics": [as_hex(BATCH_EXECUTED), as_hex(words(nonce))]}

    async def uses(self, transaction: str, receipt: Receipt, signed: Sequence[SignedTransaction]) -> list[NonceUse]:
        nonce = signed[0].nonce
        if not any(log.topic_numbers[1:] == [nonce] for log in logs_of(receipt, self.identity.funder, BATCH_EXECUTED)):
            return []
        mined = await self.chain.transaction(transaction)
        ours = carried_by(mined, signed)
        # It is another's only if its batch is there to be seen in a call of the factory, with no signature of ours.
        shows_batch = mined.is_to(DEPOSIT_FACTORY) and words(self.identity.funder, nonce).hex() in mined.input.lower()
        if not ours and not shows_batch:
            return []
        return [NonceUse(ours=ours, nonce=nonce)]
