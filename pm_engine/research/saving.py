"""Keeps a backtest's store in a folder that the user names."""

import shutil
from pathlib import Path

from pm_engine.adapters.disk import raise_if_disk_fault
from pm_engine.engine.errors import RefusedError


def check_new_folder(folder: Path, option: str, data_dir: Path | None = None) -> None:
    """The settings' own `data_dir` is refused even before it exists."""
    if (
        folder.exists()
        or not folder.absolute().parent.is_dir()
        or (data_dir and folder.resolve() == data_dir.resolve())
    ):
        raise RefusedError(f"{folder} cannot take the results. Give {option} a new folder, inside one that exists.")


def save_store(store: Path, folder: Path) -> None:
    try:
        shutil.move(store, folder)
    except OSError as error:
        raise_if_disk_fault(error, folder)
        raise RefusedError(f"{folder} cannot be written: {error.strerror or error}.") from None
