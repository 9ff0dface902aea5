"""The files through which the command line finds the engine and proves its right to act."""

import os
import secrets
from pathlib import Path

ACTS = "/api/local/acts"


def token_in(folder: Path) -> str:
    """Made on first use, for its owner's eyes only."""
    path = folder / "token"
    if not path.exists() or not path.read_text().strip():
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(secrets.token_urlsafe(32))
    return path.read_text().strip()


def url_file_in(folder: Path) -> Path:
    return folder / "operator-url"
