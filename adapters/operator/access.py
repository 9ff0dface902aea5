"""The files through which the command line finds the engine and proves its right to act."""

import secrets
from pathlib import Path

API = "/api/local"
ACTS = f"{API}/acts"
HEALTH = f"{API}/health"
OFFERS = f"{API}/offers"
OUTCOMES = f"{API}/outcomes"
PREVIEW = f"{API}/preview"
KEY_HEADER = "X-Command-Key"
HOW_TO_TRUST = "set trust_link = true under [operator] in the settings file, and restart the engine"


def token_in(folder: Path) -> str:
    """The API's token, which every request needs and the dashboard's link holds."""
    return _secret_in(folder / "token")


def command_key_in(folder: Path) -> str:
    """The secret that is in no link, by which the API knows a command on the engine's own machine."""
    return _secret_in(folder / "command-key")


def _secret_in(path: Path) -> str:
    """It is made on first use, in a file that only its owner can read."""
    path.touch(0o600)
    path.chmod(0o600)  # a copy of the folder may have lost it
    if not path.read_text().strip():
        path.write_text(secrets.token_urlsafe(32))
    return path.read_text().strip()


def url_file_in(folder: Path) -> Path:
    return folder / "operator-url"


def link_to(folder: Path) -> str:
    """The dashboard's link. The token is in the fragment, which a browser sends to no server, log or Referer."""
    return f"{url_file_in(folder).read_text()}/#token={token_in(folder)}"
