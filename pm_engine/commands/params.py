"""Reads the `--param NAME=VALUE` options of `backtest` and `sweep`."""

from collections.abc import Sequence
from typing import Any

from pm_engine.config.value_text import value_of
from pm_engine.engine.errors import RefusedError
from pm_engine.formatting.display import printable


def texts_of(options: Sequence[str], example: str) -> dict[str, str]:
    """What follows each name."""
    texts: dict[str, str] = {}
    for option in options:
        name, _, text = (part.strip() for part in option.partition("="))
        if not name or not text or name in texts:
            shown = printable(option[:100])
            raise RefusedError(f"--param {shown} is malformed or repeated. Give each once, as in --param {example}.")
        texts[name] = text
    return texts


def params_of(options: Sequence[str]) -> dict[str, Any]:
    """Each value is read as it would be in the settings file, except that text needs no quotes."""
    return {name: value_of(text) for name, text in texts_of(options, "cash=5").items()}
