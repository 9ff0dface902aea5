"""Ethereum's notation: hashes, ABI words, EIP-712 and signatures. Addresses are lower-case strings."""

import re
from functools import lru_cache

from coincurve import PublicKey
from Crypto.Hash import keccak as keccak_hash

CHAIN_ID = 137
MAX_UINT = 2**256 - 1
CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


@lru_cache(maxsize=256)  # an order is hashed for its id, and again for its signature
def keccak(data: bytes) -> bytes:
    return keccak_hash.new(data=data, digest_bits=256).digest()


@lru_cache(maxsize=256)
def text_hash(text: str) -> bytes:
    return keccak(text.encode())


def from_hex(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))


def is_address(text: str) -> bool:
    return re.fullmatch("0x[0-9a-fA-F]{40}", text) is not None


def to_hex(data: bytes) -> str:
    return "0x" + data.hex()


@lru_cache(maxsize=1024)
def checksummed(address: str) -> str:
    digits = address[2:]
    cases = keccak(digits.encode()).hex()
    return "0x" + "".join(digit.upper() if case >= "8" else digit for digit, case in zip(digits, cases, strict=False))


def words(*values: int | str | bytes) -> bytes:
    """ABI-encode numbers, hex strings and hashes, 32 bytes each."""

    def word(value: int | str | bytes) -> bytes:
        if isinstance(value, int):
            return value.to_bytes(32)
        return (from_hex(value) if isinstance(value, str) else value).rjust(32, b"\0")

    return b"".join(map(word, values))


def call_data(function: str, *arguments: int | str | bytes) -> bytes:
    """ABI-encode a call. Here an argument in `bytes` is of the dynamic type."""
    heads: list[int | str] = []
    tail = b""
    for argument in arguments:
        if isinstance(argument, bytes):
            heads.append(32 * len(arguments) + len(tail))
            tail += words(len(argument)) + argument + bytes(-len(argument) % 32)
        else:
            heads.append(argument)
    return text_hash(function)[:4] + words(*heads) + tail


def struct_hash(type_text: str, *fields: int | str | bytes) -> bytes:
    return keccak(words(text_hash(type_text), *fields))


@lru_cache(maxsize=64)
def contract_domain(name: str, version: str, contract: str) -> bytes:
    type_text = "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
    return struct_hash(type_text, text_hash(name), text_hash(version), CHAIN_ID, contract)


def typed_digest(domain: bytes, struct: bytes) -> bytes:
    return keccak(b"\x19\x01" + domain + struct)


def personal_digest(digest: bytes) -> bytes:
    return keccak(b"\x19Ethereum Signed Message:\n32" + digest)


def signer_of(digest: bytes, signature: bytes, first_v: int = 27) -> str | None:
    """Who signed, or None if a contract would refuse the signature, as it does one with a high `s`."""
    if len(signature) != 65 or signature[64] - first_v not in (0, 1):
        return None
    if int.from_bytes(signature[32:64]) > CURVE_ORDER // 2:
        return None
    try:
        key = PublicKey.from_signature_and_message(signature[:64] + bytes([signature[64] - first_v]), digest, None)
    except ValueError:
        return None
    return to_hex(keccak(key.format(compressed=False)[1:])[12:])


class RevertError(Exception):
    """A call that its contract refuses."""


class Arguments:
    """Reads ABI-encoded values by the position of their word."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def number(self, position: int) -> int:
        return int.from_bytes(self._slice(32 * position, 32))

    def fixed_bytes(self, position: int, length: int) -> int:
        """A `bytesN` as the number of its whole word. Solidity refuses one whose padding is not zero."""
        if any(self._slice(32 * position + length, 32 - length)):
            raise RevertError(f"not a bytes{length}")
        return self.number(position)

    def address(self, position: int) -> str:
        return to_hex(self._slice(32 * position + 12, 20))

    def nested(self, position: int) -> "Arguments":
        """The value that a word points to."""
        return Arguments(self._data[self.number(position) :])

    def blob(self, position: int) -> bytes:
        value = self.nested(position)
        return value._slice(32, value.number(0))

    def array(self, position: int) -> tuple["Arguments", range]:
        """An array's items, and their positions."""
        value = self.nested(position)
        return Arguments(value._data[32:]), range(value.number(0))

    def _slice(self, start: int, length: int) -> bytes:
        if start + length > len(self._data):
            raise RevertError("the call's data is too short")
        return self._data[start : start + length]


def arguments_if(data: bytes, function: str) -> Arguments | None:
    """The arguments in a call's data, if it calls this function."""
    return Arguments(data[4:]) if data[:4] == text_hash(function)[:4] else None
