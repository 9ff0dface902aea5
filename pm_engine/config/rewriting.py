"""Replaces the settings file in one step, so that a crash leaves either the old one or the new."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from pm_engine.config.settings_file import read_settings_text
from pm_engine.engine.errors import RefusedError

WRITE_BITS = 0o222


def check_writable(path: Path) -> None:
    """A rename would replace a read-only file too, so its mode is asked."""
    target = path.resolve()
    if not (os.access(target, os.W_OK) and target.stat().st_mode & WRITE_BITS):
        raise RefusedError(f"{path} is read-only for the engine. Edit it by hand and reload, or make it writable.")
    if not os.access(target.parent, os.W_OK):
        raise RefusedError(
            f"{target.parent} is read-only for the engine, which writes the new file there before it replaces the old. "
            "Edit the file by hand and reload, or make the folder writable."
        )


def rewrite(path: Path, old: str, new: str) -> None:
    """Replaces the file if it still holds `old`. Its mode and owner are kept, and a symbolic link stays one."""
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".pm-engine-edit-", dir=target.parent) as scratch:
            draft = Path(scratch, target.name)
            with draft.open("wb") as file:
                status = target.stat()
                os.fchown(file.fileno(), status.st_uid, status.st_gid)
                shutil.copystat(target, draft)
                file.write(new.encode())
                file.flush()
                os.fsync(file.fileno())
            if read_settings_text(path) != old:
                raise RefusedError(f"{path} has just been changed by hand. Reload it, and try again.")
            draft.replace(target)
    except OSError as error:
        raise RefusedError(f"{path} cannot be written: {error.strerror}. Edit it by hand, and reload.") from None
    _sync_folder(target.parent)


def _sync_folder(folder: Path) -> None:
    """Makes the rename last through a power cut. The file is replaced by now, so a failure must not refuse the edit."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
