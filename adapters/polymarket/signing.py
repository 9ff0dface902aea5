"""EIP-712 signatures for orders and for API keys, and the key that signs transactions."""

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from coincurve import PrivateKey

from pm_engine.adapters.polymarket.contracts import CHAIN_ID, checksummed, exchange_of, keccak, words
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.orders import OrderSpec, Side
from pm_engine.engine.records.terms import shares_to_sign

WalletType: TypeAlias = Literal["eoa", "proxy", "safe", "deposit"]
SIGNATURE_TYPES: dict[WalletType, int] = {"eoa": 0, "proxy": 1, "safe": 2, "deposit": 3}
EARLY_EXPIRY_SECONDS = 60  # the venue ends a GTD order this long before its expiration
TRANSIT_SECONDS = 5  # added to an expiration, so that the shortest lifetime is still long enough on arrival
ZERO = "0x" + "00" * 32

ORDER = (
    b"Order(uint256 salt,address maker,address signer,uint256 tokenId,uint256 makerAmount,uint256 takerAmount,"
    b"uint8 side,uint8 signatureType,uint256 timestamp,bytes32 metadata,bytes32 builder)"
)
ORDER_HASH = keccak(ORDER)
NESTED_HASH = keccak(
    b"TypedDataSign(Order contents,string name,string version,uint256 chainId,address verifyingContract,bytes32 salt)"
    + ORDER
)
DOMAIN_TYPE = keccak(b"EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)")
DEPOSIT_WALLET_DOMAIN = words(keccak(b"DepositWallet"), keccak(b"1"), CHAIN_ID)


class SignedOrder:
    """Its id is known at once. The signature is made at first use, so that it need not delay the order's commit."""

    def __init__(self, order_id: str, sign: Callable[[], dict[str, Any]]) -> None:
        self.id = order_id
        self._sign = sign

    @functools.cached_property
    def fields(self) -> dict[str, Any]:
        """As the venue wants them under "order"."""
        return self._sign()


class Identity:
    """A private key, and the wallet that it trades."""

    def __init__(self, private_key: bytes, wallet_type: WalletType = "eoa", funder: str | None = None) -> None:
        self._key = PrivateKey(private_key)
        self.address = checksummed(keccak(self._key.public_key.format(compressed=False)[1:])[12:].hex())
        self.funder = checksummed(funder) if funder else self.address
        self.wallet_type = wallet_type
        self.signature_type = SIGNATURE_TYPES[wallet_type]

    def reveal(self) -> str:
        return "0x" + self._key.secret.hex()

    def sign_order(self, order_spec: OrderSpec, market: Market, *, salt: int, clock_offset: float) -> SignedOrder:
        buy = order_spec.side is Side.BUY
        deposit = self.wallet_type == "deposit"
        if buy:
            gives = order_spec.cash
            takes = shares_to_sign(order_spec, market)
        else:
            gives = order_spec.shares
            takes = order_spec.cash
        signer = self.funder if deposit else self.address
        timestamp = int((order_spec.created_at + clock_offset) * 1000)
        domain = _exchange_domain(*exchange_of(market))
        contents = keccak(
            words(ORDER_HASH, salt, self.funder, signer, int(order_spec.token_id), gives, takes)
            + words(0 if buy else 1, self.signature_type, timestamp, 0, 0)
        )
        digest = typed_digest(domain, contents)

        def sign() -> dict[str, Any]:
            expiration = 0
            if order_spec.expires_at:
                expiration = int(order_spec.expires_at + clock_offset) + EARLY_EXPIRY_SECONDS + TRANSIT_SECONDS
            signature = self._sign_nested(domain, contents) if deposit else self.sign_digest(digest)
            return {
                "salt": salt,
                "maker": self.funder,
                "signer": signer,
                "tokenId": order_spec.token_id,
                "makerAmount": str(gives),
                "takerAmount": str(takes),
                "side": str(order_spec.side),
                "signatureType": self.signature_type,
                "timestamp": str(timestamp),
                "metadata": ZERO,
                "builder": ZERO,
                "expiration": str(expiration),
                "signature": "0x" + signature.hex(),
            }

        return SignedOrder("0x" + digest.hex(), sign)

    def _sign_nested(self, domain: bytes, contents: bytes) -> bytes:
        """A deposit wallet's contract checks the signature, so the order is nested as ERC-7739 asks."""
        nested = keccak(words(NESTED_HASH, contents, DEPOSIT_WALLET_DOMAIN, self.funder, 0))
        return self.sign_digest(typed_digest(domain, nested)) + domain + contents + ORDER + len(ORDER).to_bytes(2)

    def attest(self, timestamp: int, nonce: int) -> str:
        """The proof of the key that obtains API credentials."""
        domain_type = keccak(b"EIP712Domain(string name,string version,uint256 chainId)")
        domain = keccak(words(domain_type, keccak(b"ClobAuthDomain"), keccak(b"1"), CHAIN_ID))
        auth_type = keccak(b"ClobAuth(address address,string timestamp,uint256 nonce,string message)")
        message = keccak(b"This message attests that I control the given wallet")
        contents = keccak(words(auth_type, self.address, keccak(str(timestamp).encode()), nonce, message))
        return "0x" + self.sign_digest(typed_digest(domain, contents)).hex()

    def sign_digest(self, digest: bytes) -> bytes:
        signature = self._key.sign_recoverable(digest, hasher=None)
        return signature[:64] + bytes([signature[64] + 27])


def typed_digest(domain: bytes, contents: bytes) -> bytes:
    """What is signed for typed data (EIP-712)."""
    return keccak(b"\x19\x01" + domain + contents)


def message_digest(digest: bytes) -> bytes:
    """What is signed for a hash that is taken as a message (EIP-191)."""
    return keccak(b"\x19Ethereum Signed Message:\n32" + digest)


@functools.cache
def _exchange_domain(exchange: str, version: str) -> bytes:
    return keccak(words(DOMAIN_TYPE, keccak(b"Polymarket CTF Exchange"), keccak(version.encode()), CHAIN_ID, exchange))
