"""Keeps what the engine writes in its data folder from other users, whatever the folder's own mode is."""

import stat
from contextlib import suppress
from pathlib import Path

OWN_FILES = (
    "pm-engine.db*",
    "token",
    "command-key",
    "lock",
    "last-run",
    "operator-url",
    "alerts-*.*",
    "backups",
    "backups/format-*.db",
)
OTHERS = stat.S_IRWXG | stat.S_IRWXO


def create_private(path: Path) -> Path:
    """Creates the file, for its owner only, if it is missing. Opening one that exists would drop SQLite's locks."""
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
    return path


def make_private(folder: Path) -> None:
    """Takes other users' access from the engine's own files, as an earlier release or a copy may have left it."""
    for pattern in OWN_FILES:
        for path in folder.glob(pattern):
            with suppress(OSError):  # another user's file, or a disk that has no modes
                if (mode := path.stat().st_mode) & OTHERS:
                    path.chmod(stat.S_IMODE(mode) & ~OTHERS)
