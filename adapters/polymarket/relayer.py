"""Polymarket's relayer, which sends the transactions of deposit wallets, Safes and proxies, and pays their gas.

What it says of a transaction serves only to find its hash. The chain alone shows whether it ran.
"""

import re
from contextlib import suppress
from typing import Annotated, Any

import attrs
import httpx
import msgspec

from pm_engine.adapters.polymarket.contracts import checksummed
from pm_engine.adapters.polymarket.http import Http, HttpReply
from pm_engine.engine.errors import AccessDeniedError, VenueError

LONGEST_REFUSAL_CHARS = 200
LONGEST_QUOTA_WAIT_SECONDS = 86_400  # quotas are by the day

_QUOTA_WAIT = re.compile(r"resets in ([0-9]{1,9}) second")
_LONG_HEX = re.compile(r"(0x)?[0-9a-fA-F]{65,}")  # anyone who reads a signature in a log could send it


@attrs.frozen
class RelayerKey:
    key: str = attrs.field(repr=False)
    address: str


class _Relay(msgspec.Struct):
    address: Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]


class _Submitted(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(pattern=r"^[0-9A-Za-z_-]{1,100}\Z")] = msgspec.field(name="transactionID")


class _Tracked(msgspec.Struct):
    transaction_hash: str | None = None


class _Listed(msgspec.Struct, rename="camel"):
    transaction_hash: str | None = None
    nonce: Any = None


class _Refusal(msgspec.Struct):
    error: str


@attrs.frozen
class Relayer:
    http: Http
    url: str
    key: RelayerKey

    async def takes_key(self) -> bool:
        """Whether it accepts the key. The reply lists the account's keys, so none of it is kept."""
        reply = await self._request("GET", "/relayer/api/keys")
        if reply.status == httpx.codes.UNAUTHORIZED:
            return False
        reply.read(list[msgspec.Raw])
        return True

    async def relay_address(self, owner: str) -> str:
        """The account from which it will send a proxy's transaction, which the signature must name."""
        reply = await self._request("GET", "/relay-payload", params={"address": owner, "type": "PROXY"})
        return reply.read(_Relay).address

    async def submit(self, body: str) -> str:
        """Returns the relayer's own id for the transaction."""
        reply = await self._request("POST", "/submit", content=body)
        if reply.status == httpx.codes.TOO_MANY_REQUESTS:
            raise _quota_error(reply)
        if reply.status == httpx.codes.UNAUTHORIZED:
            raise AccessDeniedError("the relayer refuses its API key. `pm-engine doctor` checks it")
        if httpx.codes.is_client_error(reply.status) and (refusal := _refusal(reply)):
            said = _LONG_HEX.sub("...", refusal.replace(self.key.key, "...").replace(self.url, "..."))
            raise VenueError(f"the relayer refused the transaction: {said[:LONGEST_REFUSAL_CHARS]}")
        return reply.read(_Submitted).id

    async def hashes_of(self, relayer_id: str) -> list[str]:
        """The hash under which it last sent that transaction, or none if it has not sent it."""
        tracked = (await self._request("GET", f"/v1/account/transactions/{relayer_id}")).read(_Tracked)
        return [tracked.transaction_hash] if tracked.transaction_hash else []

    async def hashes_under(self, nonce: int) -> list[str]:
        """The hashes of the account's recent transactions that were signed under this nonce."""
        listed = (await self._request("GET", "/transactions")).read(list[_Listed])
        return [row.transaction_hash for row in listed if row.transaction_hash and str(row.nonce) == str(nonce)]

    async def _request(self, method: str, path: str, **options: Any) -> HttpReply:
        headers = {"RELAYER_API_KEY": self.key.key, "RELAYER_API_KEY_ADDRESS": checksummed(self.key.address)}
        if method == "POST":
            headers["Content-Type"] = "application/json"
        return await self.http.request(method, self.url + path, headers=headers, **options)


def _refusal(reply: HttpReply) -> str:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(reply.body, type=_Refusal).error
    return ""


def _quota_error(reply: HttpReply) -> VenueError:
    stated = _QUOTA_WAIT.search(_refusal(reply))
    wait = min(int(stated[1]), LONGEST_QUOTA_WAIT_SECONDS) if stated else reply.retry_after
    text = "the relayer's quota is spent, or its rate limit is reached"
    return VenueError(f"{text}. It asks for a wait of {wait:.0f} s" if wait else text, wait)
