"""Frees the strategy files that a sweep loads afresh for each try, with any data or model that they hold."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pm_engine.config.loader import unloading_files

COLLECTING_SHARE = 0.05  # the most of a process's CPU time

_next_collection = 0.0  # in CPU time


@contextmanager
def freeing_files() -> Iterator[None]:
    """A module is full of cycles, and Python times its collections by the number of objects, whatever their size."""
    global _next_collection
    with unloading_files() as names:
        yield
    if names and (began := time.process_time()) >= _next_collection:
        gc.collect()
        _next_collection = began + (time.process_time() - began) / COLLECTING_SHARE
