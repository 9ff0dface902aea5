"""Imports the libraries of the `research` extra when they are first needed."""

import importlib
from typing import Any

from pm_engine.engine.errors import RefusedError


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise RefusedError(f"this needs {module}. In your clone of pm-engine, run: pip install '.[research]'") from None
