"""Encodes contract calls, and decodes their results and logs, with eth-abi.

eth-abi takes a quarter of a second and 23 MB to import, so it is loaded only by what talks to the chain.
"""

import importlib
import re
from collections.abc import Sequence
from typing import Any

from pm_engine.adapters.polymarket.contracts import keccak


def load() -> None:
    """Import eth-abi now, so that its first use does not stall the event loop while trading."""
    importlib.import_module("eth_abi")


def selector(function: str) -> bytes:
    """The four bytes that name a function, from a signature such as "balanceOf(address)"."""
    return keccak(function.encode())[:4]


def calldata(function: str, *arguments: object) -> bytes:
    """A call of the function with this signature. Raises ValueError if an argument does not fit its type."""
    from eth_abi import abi as eth_abi
    from eth_abi.exceptions import EncodingError

    try:
        return selector(function) + eth_abi.encode(_types(function), arguments)
    except EncodingError as error:
        raise ValueError(str(error)) from None


def arguments(function: str, data: bytes) -> tuple[Any, ...]:
    """Those of a call of the function with this signature. Raises ValueError for any other data.

    Bytes after them are ignored, as a contract ignores them. Some senders put a label there.
    """
    if data[:4] != selector(function):
        raise ValueError(f"the data is no call of {function}")
    return decode(_types(function), data[4:], whole=False)


def decode(types: Sequence[str], data: bytes, *, whole: bool = True) -> tuple[Any, ...]:
    """One value of each type. Raises ValueError unless the data holds them, and if `whole`, nothing else."""
    from eth_abi import abi as eth_abi
    from eth_abi.exceptions import DecodingError

    try:
        values = eth_abi.decode(types, data)
    except (DecodingError, OverflowError) as error:
        raise ValueError(str(error)) from None
    if whole and eth_abi.encode(types, values) != data:
        raise ValueError(f"the data is not just the encoding of {', '.join(types)}")
    return values


def _types(function: str) -> list[str]:
    """The types of its parameters. One may be a tuple, such as "(uint8,bytes)[]", but no tuple may hold another."""
    return re.findall(r"(?:\([^()]*\)|[^,()])+", function.partition("(")[2].removesuffix(")"))
