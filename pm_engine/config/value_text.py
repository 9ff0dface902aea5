"""A setting's value as a person types it: as in the settings file, except that text needs no quotes."""

import tomllib
from typing import Any


def value_of(text: str) -> Any:
    try:
        tables = tomllib.loads(f"value = {text}")
    except (ValueError, RecursionError):
        return text
    return tables["value"] if len(tables) == 1 else text
