"""A setting's value as a person types it: as in the settings file, except that text needs no quotes."""

import re
import tomllib
from typing import Any

_STRING_OR_HEX = re.compile(r""""(?:\\.|[^"\\])*"|'[^']*'|\b(0x[0-9a-fA-F]+)\b""")


def with_addresses_quoted(text: str) -> str:
    """TOML reads a bare 0x1a2b as a number, but whoever types one means a wallet's address or a market's id."""
    return _STRING_OR_HEX.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], text)


def value_of(text: str) -> Any:
    try:
        tables = tomllib.loads(f"value = {with_addresses_quoted(text)}")
    except (ValueError, RecursionError):
        return text
    return tables["value"] if len(tables) == 1 else text
