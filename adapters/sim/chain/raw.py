"""Reads an EOA's signed transaction: the legacy kind, which polymarket-client sends, or that of EIP-1559."""

import attrs

from pm_engine.adapters.sim.chain.evm import CHAIN_ID, keccak, signer_of, to_hex, words
from pm_engine.adapters.sim.chain.state import Call

STRING = 0x80  # RLP's first byte for an empty string
LIST = 0xC0  # and for an empty list
DYNAMIC_FEE_TYPE = b"\x02"
SHORT_PAYLOAD_BYTES = 55  # the longest payload whose length fits in that byte


@attrs.frozen
class SignedTransaction:
    sender: str
    nonce: int
    max_fee: int  # this and the tip are in wei for each unit of gas. A legacy transaction's price is both
    max_tip: int
    gas_limit: int
    call: Call


def read_transaction(raw: bytes) -> SignedTransaction:
    """Raises `ValueError` with the reason that a node would give."""
    if raw[:1] == DYNAMIC_FEE_TYPE and raw[1:2] >= bytes([LIST]):
        return _read_dynamic_fee(raw[1:])
    if not raw or raw[0] < LIST:
        raise ValueError("transaction type not supported")
    fields = _fields(raw, 9)
    nonce, gas_price, gas_limit, to, _, data, v, r, s = fields
    parity = int.from_bytes(v) - 35 - 2 * CHAIN_ID
    if parity not in (0, 1):
        raise ValueError("invalid chain id")
    signed = b"".join(_wrap(field, STRING) for field in [*fields[:6], bytes([CHAIN_ID]), b"", b""])
    sender = _sender(_wrap(signed, LIST), parity, r, s)
    price = int.from_bytes(gas_price)
    return SignedTransaction(
        sender, int.from_bytes(nonce), price, price, int.from_bytes(gas_limit), Call(to_hex(to), data)
    )


def _read_dynamic_fee(raw: bytes) -> SignedTransaction:
    fields = _fields(raw, 12)
    chain_id, nonce, max_tip, max_fee, gas_limit = map(int.from_bytes, fields[:5])
    to, _, data, access_list, parity, r, s = fields[5:]
    if chain_id != CHAIN_ID:
        raise ValueError("invalid chain id")
    if max_tip > max_fee:
        raise ValueError("max priority fee per gas higher than max fee per gas")
    signed = b"".join(_wrap(field, STRING) for field in fields[:8]) + _wrap(access_list, LIST)
    sender = _sender(DYNAMIC_FEE_TYPE + _wrap(signed, LIST), int.from_bytes(parity), r, s)
    return SignedTransaction(sender, nonce, max_fee, max_tip, gas_limit, Call(to_hex(to), data))


def _sender(signed: bytes, parity: int, r: bytes, s: bytes) -> str:
    if parity > 1 or not (sender := signer_of(keccak(signed), words(r, s) + bytes([parity]), first_v=0)):
        raise ValueError("invalid sender")
    return sender


def _fields(raw: bytes, count: int) -> list[bytes]:
    payload, _ = _take(raw, LIST)
    fields = []
    while payload:
        field, payload = _take(payload, LIST if payload[0] >= LIST else STRING)
        fields.append(field)
    if len(fields) != count:
        raise ValueError("rlp: wrong number of fields")
    return fields


def _take(data: bytes, kind: int) -> tuple[bytes, bytes]:
    """The payload of the first item, and what follows it."""
    if data[0] < STRING:
        return data[:1], data[1:]
    start = 1
    length = data[0] - kind
    if length > SHORT_PAYLOAD_BYTES:
        start += length - SHORT_PAYLOAD_BYTES
        length = int.from_bytes(data[1:start])
    if start + length > len(data):
        raise ValueError("rlp: value size exceeds available input length")
    return data[start : start + length], data[start + length :]


def _wrap(payload: bytes, kind: int) -> bytes:
    if kind == STRING and len(payload) == 1 and payload[0] < STRING:
        return payload
    if len(payload) <= SHORT_PAYLOAD_BYTES:
        return bytes([kind + len(payload)]) + payload
    length = words(len(payload)).lstrip(b"\0")
    return bytes([kind + SHORT_PAYLOAD_BYTES + len(length)]) + length + payload
