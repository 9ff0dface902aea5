"""Secrets come from the environment, and no message ever repeats one."""

import functools
import re
from collections.abc import Mapping
from contextlib import aclosing

import attrs
import msgspec
import trio

from pm_engine.adapters.polymarket.http import Http
from pm_engine.adapters.polymarket.relayer import RelayerKey
from pm_engine.adapters.polymarket.session import Credentials
from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.config.secret_names import CHAINLINK_KEY
from pm_engine.config.settings_file import SettingsFile
from pm_engine.config.wallet_choice import choose_wallet
from pm_engine.engine.errors import RefusedError

KEY = "POLYMARKET_PRIVATE_KEY"
API = {"apiKey": "POLYMARKET_API_KEY", "secret": "POLYMARKET_API_SECRET", "passphrase": "POLYMARKET_API_PASSPHRASE"}
RELAYER_KEY = "POLYMARKET_RELAYER_API_KEY"
RELAYER_ADDRESS = "POLYMARKET_RELAYER_API_KEY_ADDRESS"


@attrs.frozen
class Secrets:
    identity: Identity
    credentials: Credentials | None
    relayer_key: RelayerKey | None


def read_secret(environment: Mapping[str, str], name: str) -> str:
    return environment.get(name, "").strip().strip("\"'")


def read_secrets(file: SettingsFile, environment: Mapping[str, str]) -> Secrets:
    """`load_secrets`, for a command that has not started Trio."""

    async def load() -> Secrets:
        async with aclosing(Http()) as http:
            return await load_secrets(file, environment, http)

    return trio.run(load)


async def load_secrets(file: SettingsFile, environment: Mapping[str, str], http: Http) -> Secrets:
    """The key with the wallet that it trades, and the other credentials. `http` may be used to find that wallet."""
    read = functools.partial(read_secret, environment)
    key, owner = read_private_key(environment)
    credentials = read_api_credentials(environment)
    address = read(RELAYER_ADDRESS) or owner
    if not re.fullmatch(r"0x[0-9a-fA-F]{40}", address):
        raise RefusedError(f"{RELAYER_ADDRESS} is not an address. Set it to 0x and 40 hex digits.")
    if not re.fullmatch(r"[!-~]*", read(RELAYER_KEY)):
        raise RefusedError(f"{RELAYER_KEY} holds a space, or a character that no key has. Copy it again.")
    relayer_key = RelayerKey(read(RELAYER_KEY), address) if read(RELAYER_KEY) else None
    wallet = await choose_wallet(file, owner, http)
    return Secrets(Identity(key, wallet.type, wallet.address), credentials, relayer_key)


def read_api_credentials(environment: Mapping[str, str]) -> Credentials | None:
    api = {field: read_secret(environment, name) for field, name in API.items()}
    try:
        return msgspec.convert(api, Credentials) if any(api.values()) else None
    except msgspec.ValidationError as error:
        wrong = next(name for field, name in API.items() if f"$.{field}" in str(error))
        raise RefusedError(f"{wrong} is missing or malformed. Set all three API variables, or none.") from None


def read_chainlink_key(environment: Mapping[str, str]) -> str:
    """Empty if it is not set. The venue would ignore a key of another shape, without saying so."""
    if not re.fullmatch(r"[!-~]{0,512}", key := read_secret(environment, CHAINLINK_KEY)):
        raise RefusedError(f"{CHAINLINK_KEY} is too long, or holds a character that no key has. Copy it again.")
    return key


def read_private_key(environment: Mapping[str, str]) -> tuple[bytes, str]:
    """The key, and its own address."""
    if not (text := read_secret(environment, KEY)):
        raise RefusedError(f"{KEY} is not set. Export the wallet's private key under that name.")
    try:
        if len(key := bytes.fromhex(text.lower().removeprefix("0x"))) != 32:
            raise ValueError
        return key, Identity(key).address
    except ValueError:
        raise RefusedError(
            f"{KEY} is not a private key. It must be 64 hex digits, not an address or a phrase."
        ) from None
