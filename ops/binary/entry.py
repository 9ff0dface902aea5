"""What the binary runs: the same as `python -m pm_engine`."""

import inspect
import multiprocessing
import runpy
from pathlib import Path
from typing import Any

_bundled_source_file = inspect.getsourcefile


def source_file(object: Any) -> str | None:
    """PyInstaller looks for every relative path inside the bundle, and so would not find a strategy's own source."""
    path = inspect.getfile(object)
    return path if path.endswith(".py") and Path(path).is_file() else _bundled_source_file(object)


inspect.getsourcefile = source_file
multiprocessing.freeze_support()  # a worker of `sweep` is this program again, and never returns from here
runpy.run_module("pm_engine", run_name="__main__", alter_sys=True)
