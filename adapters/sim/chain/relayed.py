"""What each kind of wallet hands the relayer: who must have signed it, and which calls it makes."""

from typing import Annotated, Literal

import msgspec

from pm_engine.adapters.sim.chain.contracts import PROXY_FACTORY, RELAY_HUB, SAFE_MULTISEND, wallets_of
from pm_engine.adapters.sim.chain.evm import (
    CHAIN_ID,
    RevertError,
    arguments_if,
    call_data,
    contract_domain,
    from_hex,
    keccak,
    personal_digest,
    signer_of,
    struct_hash,
    to_hex,
    typed_digest,
    words,
)
from pm_engine.adapters.sim.chain.logs import NOBODY
from pm_engine.adapters.sim.chain.outer_calls import RELAY_CALL, factory_call
from pm_engine.adapters.sim.chain.state import Call
from pm_engine.adapters.sim.chain.transaction import PROXY_CALL, Transaction
from pm_engine.adapters.sim.rest import HexAddress, HexBytes

Number = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,30}\Z")]

CALL_TYPE = "Call(address target,uint256 value,bytes data)"
BATCH_TYPE = "Batch(address wallet,uint256 nonce,uint256 deadline,Call[] calls)" + CALL_TYPE
SAFE_TYPE = (
    "SafeTx(address to,uint256 value,bytes data,uint8 operation,uint256 safeTxGas,uint256 baseGas,uint256 gasPrice,"
    "address gasToken,address refundReceiver,uint256 nonce)"
)
SAFE_CALL = "execTransaction(address,uint256,bytes,uint8,uint256,uint256,uint256,address,address,bytes)"
SAFE_FIRST_V = 31  # how a Safe marks a signature over a prefixed message


class Submission(msgspec.Struct, tag_field="type", rename="camel", kw_only=True):
    sender: HexAddress = msgspec.field(name="from")
    to: HexAddress
    metadata: str = ""


class Deployment(Submission, tag="WALLET-CREATE"):
    pass


class BatchCall(msgspec.Struct):
    target: HexAddress
    value: Number
    data: HexBytes


class Batch(msgspec.Struct, rename="camel"):
    deposit_wallet: HexAddress
    deadline: Number
    calls: list[BatchCall]


class FromDepositWallet(Submission, tag="WALLET"):
    nonce: Number
    signature: HexBytes
    batch: Batch = msgspec.field(name="depositWalletParams")

    @property
    def wallet(self) -> str:
        return self.batch.deposit_wallet.lower()

    def is_authentic(self) -> bool:
        calls = [
            struct_hash(CALL_TYPE, call.target, int(call.value), keccak(from_hex(call.data)))
            for call in self.batch.calls
        ]
        batch = struct_hash(BATCH_TYPE, self.wallet, int(self.nonce), int(self.batch.deadline), keccak(words(*calls)))
        digest = typed_digest(contract_domain("DepositWallet", "1", self.wallet), batch)
        owner = wallets_of(self.sender)
        return self.wallet in owner.of_type(3) and signer_of(digest, from_hex(self.signature)) == owner.eoa

    def calls(self) -> list[Call]:
        return [Call(call.target.lower(), from_hex(call.data)) for call in self.batch.calls]

    def transaction(self, transaction_hash: str) -> Transaction:
        return Transaction(
            transaction_hash,
            self.wallet,
            "deposit",
            self.sender.lower(),
            self.calls,
            nonce=int(self.nonce),
            deadline=int(self.batch.deadline),
            outer_call=factory_call(
                self.wallet, int(self.nonce), int(self.batch.deadline), self.calls(), from_hex(self.signature)
            ),
        )


class FromOlderWallet(Submission):
    nonce: Number
    signature: HexBytes
    proxy_wallet: HexAddress
    data: HexBytes

    @property
    def wallet(self) -> str:
        return self.proxy_wallet.lower()


class SafeTerms(msgspec.Struct, rename="camel"):
    operation: Literal["0", "1"]  # a call, or a delegated one
    safe_txn_gas: Number = "0"
    base_gas: Number = "0"
    gas_price: Number = "0"
    gas_token: HexAddress = NOBODY
    refund_receiver: HexAddress = NOBODY

    @property
    def refund(self) -> tuple[int | str, ...]:
        return int(self.safe_txn_gas), int(self.base_gas), int(self.gas_price), self.gas_token, self.refund_receiver


class FromSafe(FromOlderWallet, tag="SAFE"):
    terms: SafeTerms = msgspec.field(name="signatureParams")
    value: Number = "0"

    @property
    def safe_hash(self) -> bytes:
        domain = struct_hash("EIP712Domain(uint256 chainId,address verifyingContract)", CHAIN_ID, self.wallet)
        call = (self.to, int(self.value), keccak(from_hex(self.data)), int(self.terms.operation))
        return typed_digest(domain, struct_hash(SAFE_TYPE, *call, *self.terms.refund, int(self.nonce)))

    def is_authentic(self) -> bool:
        """A Safe takes a signature over its hash, or over that hash as a prefixed message."""
        signature = from_hex(self.signature)
        prefixed = signer_of(personal_digest(self.safe_hash), signature, SAFE_FIRST_V)
        owner = wallets_of(self.sender)
        return self.wallet == owner.safe and (prefixed or signer_of(self.safe_hash, signature)) == owner.eoa

    def transaction(self, transaction_hash: str) -> Transaction:
        call = (self.to, int(self.value), from_hex(self.data), int(self.terms.operation))
        return Transaction(
            transaction_hash,
            self.wallet,
            "safe",
            self.sender.lower(),
            self.calls,
            nonce=int(self.nonce),
            safe_hash=self.safe_hash,
            catches_failure=bool(int(self.terms.safe_txn_gas) or int(self.terms.gas_price)),
            outer_call=Call(self.wallet, call_data(SAFE_CALL, *call, *self.terms.refund, from_hex(self.signature))),
        )

    def calls(self) -> list[Call]:
        if self.terms.operation == "0":
            return [Call(self.to.lower(), from_hex(self.data))]
        given = arguments_if(from_hex(self.data), "multiSend(bytes)")
        if not given or self.to.lower() != SAFE_MULTISEND:
            raise RevertError("no such function")
        packed = given.blob(0)
        calls = []
        while packed:  # each: operation (1 byte), target (20), value (32), length (32), data
            end = 85 + int.from_bytes(packed[53:85])
            calls.append(Call(to_hex(packed[1:21]), packed[85:end]))
            packed = packed[end:]
        return calls


class ProxyTerms(msgspec.Struct, rename="camel"):
    relayer_fee: Number
    gas_price: Number
    gas_limit: Number
    relay: HexAddress


class FromProxy(FromOlderWallet, tag="PROXY"):
    terms: ProxyTerms = msgspec.field(name="signatureParams")

    def is_authentic(self) -> bool:
        terms = self.terms
        call = b"".join(map(from_hex, (self.sender, PROXY_FACTORY, self.data)))
        numbers = words(*map(int, (terms.relayer_fee, terms.gas_price, terms.gas_limit, self.nonce)))
        digest = personal_digest(keccak(b"rlx:" + call + numbers + from_hex(RELAY_HUB) + from_hex(terms.relay)))
        owner = wallets_of(self.sender)
        return self.wallet == owner.proxy and signer_of(digest, from_hex(self.signature)) == owner.eoa

    def calls(self) -> list[Call]:
        return proxy_calls(from_hex(self.data))

    def transaction(self, transaction_hash: str) -> Transaction:
        numbers = map(int, (self.terms.relayer_fee, self.terms.gas_price, self.terms.gas_limit, self.nonce))
        arguments: tuple[int | str | bytes, ...]
        arguments = (self.sender, PROXY_FACTORY, from_hex(self.data), *numbers, from_hex(self.signature), b"")
        return Transaction(
            transaction_hash,
            self.wallet,
            "proxy",
            self.sender.lower(),
            self.calls,
            nonce=int(self.nonce),
            gas_limit=int(self.terms.gas_limit),
            outer_call=Call(RELAY_HUB, call_data(RELAY_CALL, *arguments)),
        )


def proxy_calls(data: bytes) -> list[Call]:
    if not (given := arguments_if(data, PROXY_CALL)):
        raise RevertError("no such function")
    items, positions = given.array(0)
    return [Call(call.address(1), call.blob(3)) for call in map(items.nested, positions)]


Action = FromDepositWallet | FromSafe | FromProxy
