"""An EOA sends each call itself, as a legacy transaction (EIP-155), and pays its gas. A revert spends the nonce."""

from collections.abc import Sequence

import attrs

from pm_engine.adapters.polymarket.chain import Chain, Receipt
from pm_engine.adapters.polymarket.contract_calls import ContractCall
from pm_engine.adapters.polymarket.contracts import CHAIN_ID, keccak
from pm_engine.adapters.polymarket.sending.scheme import NonceUse, Slot, as_hex, payload_of
from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.chain import SignedTransaction

GAS_PERCENT = 125  # of the estimate, as the state may change before it is mined. What is not used is not paid
PRICE_PERCENT = 115  # of the node's price, which can rise by an eighth in one block
OUTBID_PERCENT = 113  # nodes replace a pending transaction only with one that pays a tenth more
HIGHEST_BID = 10  # times the node's price
ADVISED_POL = 5


@attrs.frozen
class EoaScheme:
    identity: Identity
    chain: Chain

    async def nonce(self, block: int | str) -> int:
        return await self.chain.transaction_count(self.identity.address, block)

    async def sign(self, calls: Sequence[ContractCall], slot: Slot) -> SignedTransaction:
        (call,) = calls
        if not slot.earlier and await self.nonce("pending") > slot.nonce:  # ours would replace it, or be refused
            raise VenueError("another transaction of the wallet is waiting to be mined")
        gas = await self.chain.estimate_gas(self.identity.address, *call) * GAS_PERCENT // 100
        balance, price = await self.chain.gas(self.identity.address)
        outbids = (payload_of(each).gas_price * OUTBID_PERCENT // 100 + 1 for each in slot.earlier)
        bid = max([price * PRICE_PERCENT // 100, *outbids])
        if bid > max(price, 1) * HIGHEST_BID:
            raise VenueError(
                f"to replace its earlier transaction, the wallet would pay over {HIGHEST_BID} times the gas"
            )
        if balance < gas * bid:
            raise VenueError(self._no_gas)
        digest, signature, raw = sign_transaction(self.identity, call, slot.nonce, gas, bid)
        return slot.signed(digest, signature, as_hex(raw), gas_price=bid)

    async def lacks_gas(self, estimate: int) -> str:
        """The fix, if the wallet cannot pay for calls that are estimated at so much gas."""
        balance, price = await self.chain.gas(self.identity.address)
        return self._no_gas if balance < (estimate * GAS_PERCENT // 100) * (price * PRICE_PERCENT // 100) else ""

    @property
    def _no_gas(self) -> str:
        return f"the wallet has no gas for a transaction. Send {ADVISED_POL} POL to {self.identity.address}"

    def log_filter(self, nonce: int) -> None:
        return None

    async def uses(self, transaction: str, receipt: Receipt, signed: Sequence[SignedTransaction]) -> list[NonceUse]:
        if ours := next((each for each in signed if hash_of(each) == transaction), None):
            return [NonceUse(ours=ours, nonce=ours.nonce, succeeded=receipt.succeeded)]
        mined = await self.chain.transaction(transaction)
        if mined.sender.lower() != self.identity.address.lower():
            return []
        return [NonceUse(ours=None, nonce=int(mined.nonce, 16))]


def hash_of(signed: SignedTransaction) -> str:
    """The hash under which the chain knows it."""
    return as_hex(keccak(bytes.fromhex(payload_of(signed).body[2:])))


def sign_transaction(
    identity: Identity, call: ContractCall, nonce: int, gas: int, gas_price: int
) -> tuple[bytes, bytes, bytes]:
    """The hash that is signed, the signature, and the raw transaction."""
    fields = (nonce, gas_price, gas, bytes.fromhex(call.to[2:]), 0, call.data)
    digest = keccak(_rlp_list(*fields, CHAIN_ID, 0, 0))
    signature = identity.sign_digest(digest)
    v = signature[64] - 27 + 35 + 2 * CHAIN_ID
    return digest, signature, _rlp_list(*fields, v, int.from_bytes(signature[:32]), int.from_bytes(signature[32:64]))


def _rlp_list(*items: int | bytes) -> bytes:
    """A flat list in RLP, the encoding of transactions."""
    strings = [_shortest_bytes(item) if isinstance(item, int) else item for item in items]
    joined = b"".join(each if len(each) == 1 and each[0] < 0x80 else _prefixed(each, 0x80) for each in strings)
    return _prefixed(joined, 0xC0)


def _prefixed(data: bytes, offset: int) -> bytes:
    if len(data) <= 55:
        return bytes([offset + len(data)]) + data
    length = _shortest_bytes(len(data))
    return bytes([offset + 55 + len(length)]) + length + data


def _shortest_bytes(number: int) -> bytes:
    return number.to_bytes((number.bit_length() + 7) // 8)
