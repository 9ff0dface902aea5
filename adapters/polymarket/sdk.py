"""The one module that uses polymarket-client. It is slow to import and it blocks, so call it in a thread."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

import attrs
import httpx

from pm_engine.adapters.polymarket.http import proxy_for
from pm_engine.adapters.polymarket.relayer import RelayerKey
from pm_engine.adapters.polymarket.session import Credentials
from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.engine.errors import VenueError


@attrs.frozen
class Transactor:
    """Sends the wallet's transactions: itself for an EOA, through the relayer for any other."""

    identity: Identity
    credentials: Credentials
    relayer_key: RelayerKey | None
    urls: Mapping[str, str]

    def transact(self, calls: Sequence[tuple[str, bytes]]) -> str:
        """Waits until it is mined, and returns the hash. An EOA sends each call by itself, and this is the last."""
        from polymarket.calls import TransactionCall

        made = [TransactionCall(to=cast(Any, to), data=cast(Any, "0x" + data.hex())) for to, data in calls]
        with self._client() as client:
            return str(client.execute_transaction(calls=made, metadata="pm-engine").wait().transaction_hash)

    @contextmanager
    def _client(self) -> Iterator[Any]:
        from polymarket import ApiKeyCreds, RelayerApiKey, SecureClient, TransportError
        from polymarket._internal.environment import PRODUCTION_CONFIG, create_environment

        # Services that we never use get the CLOB's URL, so that no default can lead to production.
        names = [field.name for field in dataclasses.fields(PRODUCTION_CONFIG) if field.name.endswith("_url")]
        urls: dict[str, Any] = {name: self.urls.get(name, self.urls["clob_url"]) for name in names}
        mine = self.credentials
        relayer = self.relayer_key
        try:
            # The public `create` would deploy a missing wallet unasked.
            with SecureClient._create(
                private_key=self.identity.reveal(),
                wallet=self.identity.funder,
                environment=create_environment(name="pm-engine", config=dataclasses.replace(PRODUCTION_CONFIG, **urls)),
                credentials=cast(Any, ApiKeyCreds)(key=mine.api_key, secret=mine.secret, passphrase=mine.passphrase),
                api_key=RelayerApiKey(key=relayer.key, address=relayer.address) if relayer else None,
                validate_credentials=False,
            ) as client:
                client._ctx.relayer._client.event_hooks["response"].append(_raise_if_quota_spent)
                yield client
        except VenueError:
            raise
        except Exception as error:  # whatever goes wrong in there must not stop the trading
            text = f"{type(error).__name__}: {error}"
            for secret in filter(None, (*self.urls.values(), relayer and relayer.key)):
                text = text.replace(str(secret), "...")
            text = text[:300]
            proxies = sorted(set(filter(None, map(proxy_for, self.urls.values()))))
            if proxies and isinstance(error, TransportError):
                text += f" (through the proxy {' or '.join(proxies)})"
            raise VenueError(text) from None


def _raise_if_quota_spent(response: httpx.Response) -> None:
    """Raise on a 429. The SDK would sign and submit ten times more, though a daily quota is not back so soon."""
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS and response.request.method == "POST":
        raise VenueError("the relayer's quota is spent, or its rate limit is reached")
