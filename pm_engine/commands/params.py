"""Reads the `--param NAME=VALUE` options of `backtest`."""

import tomllib
from collections.abc import Sequence
from typing import Any

from pm_engine.engine.errors import RefusedError
from pm_engine.formatting.display import printable


def params_of(options: Sequence[str]) -> dict[str, Any]:
    """Each value is read as it would be in the settings file, except that text needs no quotes."""
    params: dict[str, Any] = {}
    for option in options:
        name, _, value = (part.strip() for part in option.partition("="))
        if not name or not value or name in params:
            shown = printable(option[:100])
            raise RefusedError(f"--param {shown} is malformed or repeated. Give each once, as in --param cash=5.")
        try:
            params[name] = tomllib.loads(f"value = {value}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):  # a word, whose quotes a shell would have eaten
            params[name] = value
    return params
