"""Authenticated requests to the CLOB, stamped with the venue's time."""

import base64
import functools
import hmac
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

import msgspec
import trio

from pm_engine.adapters.polymarket.http import Http, HttpReply
from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.engine.errors import AccessDeniedError, NotSentError, VenueError
from pm_engine.engine.util.backoff import backoff_seconds

T = TypeVar("T")
# The dead-man switch cancels every order of an API key, so the engine derives a key that nothing else uses.
KEY_NONCE = 31342
SET_CLOCK_EVERY_SECONDS = 300
FIRST_RENEWAL_PAUSE_SECONDS = 1
LONGEST_RENEWAL_PAUSE_SECONDS = 30
RENEWAL_HOLDS_SECONDS = 60  # a 401 within this long of a renewal shows that the key was not the cause
DENIED = (401, 403)
NO_SUCH_KEY = (400, 404)
SUBMITS = ("/order", "/orders")

HeaderText = Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")]


class Credentials(msgspec.Struct, rename="camel"):
    api_key: HeaderText
    secret: Annotated[
        str,
        msgspec.Meta(pattern=r"^([A-Za-z0-9_+/-]{4})*([A-Za-z0-9_+/-]{2}(==)?|[A-Za-z0-9_+/-]{3}=?)?\Z", min_length=2),
    ]
    passphrase: HeaderText

    def __repr__(self) -> str:
        return "Credentials(...)"


class Session:
    """Signs requests with an API key, and tracks the venue's clock.

    With no credentials `given`, it derives the API key of `nonce`, and derives it again if the key lapses.
    """

    def __init__(
        self,
        http: Http,
        url: str,
        identity: Identity,
        given: Credentials | None,
        now: Callable[[], float],
        nonce: int = KEY_NONCE,
    ) -> None:
        self.identity = identity
        self.url = url
        self.clock_offset = 0.0  # the venue's time less ours; never too high, as a stamp ahead of it gets 401
        self.replaced_keys: list[Credentials] = []  # those for which a renewal brought a different one
        self.key_replaced_at = -math.inf
        self._http = http
        self._now = now
        self._nonce = nonce
        self._credentials = given
        self._derives_key = given is None
        self._clock_set_at = self._renewed_at = self._renewal_due = -math.inf
        self._renewals = 0  # in a row
        self._setting_up = trio.Lock()

    @property
    def is_ready(self) -> bool:
        """Whether it has a key and the venue's time, and so can sign a request at once."""
        return self._credentials is not None and self._clock_set_at > -math.inf

    async def credentials(self) -> Credentials:
        if not (self._credentials and self.is_ready):
            async with self._setting_up:
                if self._clock_set_at == -math.inf:
                    await self.set_clock()
                self._credentials = self._credentials or await self._obtain_key()
        return self._credentials

    async def set_clock(self, http: Http | None = None) -> None:
        seconds = await read_venue_time(http or self._http, self.url)
        self.clock_offset = seconds - self._now()
        self._clock_set_at = trio.current_time()

    @property
    def venue_time(self) -> float:
        return self._now() + self.clock_offset

    @property
    def derives_key(self) -> bool:
        return self._derives_key

    @property
    def api_keys(self) -> list[str]:
        """Every API key that this session has had."""
        return [credentials.api_key for credentials in (self._credentials, *self.replaced_keys) if credentials]

    @property
    def clock_is_stale(self) -> bool:
        return trio.current_time() - self._clock_set_at >= SET_CLOCK_EVERY_SECONDS

    async def read(self, path: str, shape: type[T], **params: Any) -> T:
        return raise_if_denied(await self.request("GET", path, params=params)).read(shape)

    def request(
        self, method: str, path: str, body: object = None, *, http: Http | None = None, **options: Any
    ) -> Awaitable[HttpReply]:
        """Make a signed request. If the session `is_ready` and `http` is warm, it has left when this returns."""
        content = b"" if body is None else msgspec.json.encode(body)

        def attempt() -> Awaitable[HttpReply]:
            if not (self._credentials and self.is_ready):
                return self.once_ready(attempt)
            headers = self._l2_headers(self._credentials, method, path, content)
            return (http or self._http).request(method, self.url + path, content=content, headers=headers, **options)

        return self._mend_401(attempt(), attempt, self.clock_offset, submit=method == "POST" and path in SUBMITS)

    async def once_ready(self, begin: Callable[[], Awaitable[HttpReply]]) -> HttpReply:
        """Get the venue's time and the key, and then begin a request."""
        try:
            await self.credentials()
        except AccessDeniedError:
            raise
        except VenueError as error:
            raise NotSentError(str(error), error.retry_after) from None
        return await begin()

    async def _mend_401(
        self, first: Awaitable[HttpReply], attempt: Callable[[], Awaitable[HttpReply]], offset: float, *, submit: bool
    ) -> HttpReply:
        """After a 401, put the clock or the key right and make the request once more. `offset` is the one that it had.

        A 401 is a certain refusal, so repeating is safe. A submit raises NotSentError instead, as a halt may have come
        since and its price has aged.
        """
        began = trio.current_time()
        key_is_fresh = began - self._renewed_at < RENEWAL_HOLDS_SECONDS
        reply = await first
        if reply.status != 401:
            return reply
        try:
            await self.set_clock()
        except VenueError:
            return reply
        if abs(self.clock_offset - offset) > 1:
            cause = "the venue's clock had moved"
        elif await self.renew_key(began) and not (submit and key_is_fresh):
            cause = "the API key had lapsed"
        else:
            return reply
        if submit:
            raise NotSentError(cause)
        return await attempt()

    def scrub(self, text: str) -> str:
        """The venue's text, shortened and without credentials, so that it can be stored and logged."""
        for credentials in filter(None, (self._credentials, *self.replaced_keys)):
            for secret in msgspec.structs.astuple(credentials):
                text = text.replace(secret, "(secret)")
        return text[:300]

    def _l2_headers(self, credentials: Credentials, method: str, path: str, content: bytes) -> dict[str, str]:
        timestamp = str(int(self.venue_time))
        signature = _keyed_hmac(credentials.secret).copy()
        signature.update(f"{timestamp}{method}{path}".encode() + content)
        return {
            "POLY_ADDRESS": self.identity.address,
            "POLY_API_KEY": credentials.api_key,
            "POLY_PASSPHRASE": credentials.passphrase,
            "POLY_TIMESTAMP": timestamp,
            "POLY_SIGNATURE": base64.urlsafe_b64encode(signature.digest()).decode(),
            "Content-Type": "application/json",
        }

    async def renew_key(self, refused_request_began: float) -> bool:
        """Ask for the derived key anew, with a pause that grows while that does not help.

        Returns whether the key has been renewed since the refused request began, by this call or by another.
        """
        async with self._setting_up:
            now = trio.current_time()
            if self._renewed_at >= refused_request_began:
                return True
            if not self._derives_key or now < self._renewal_due:
                return False
            if now - self._renewal_due >= RENEWAL_HOLDS_SECONDS:
                self._renewals = 0
            self._renewals += 1
            pause = backoff_seconds(FIRST_RENEWAL_PAUSE_SECONDS, LONGEST_RENEWAL_PAUSE_SECONDS, self._renewals)
            self._renewal_due = now + pause
            with suppress(VenueError):
                old = self._credentials
                self._credentials = await self._obtain_key()
                if old and old != self._credentials:
                    self.replaced_keys.append(old)
                    self.key_replaced_at = self._now()
                self._renewed_at = trio.current_time()
                return True
            return False

    async def _obtain_key(self) -> Credentials:
        """Derive the API key, and create one only if there is none: a firewall refuses some hosts that request."""
        timestamp = int(self.venue_time)
        headers = {
            "POLY_ADDRESS": self.identity.address,
            "POLY_SIGNATURE": self.identity.attest(timestamp, self._nonce),
            "POLY_TIMESTAMP": str(timestamp),
            "POLY_NONCE": str(self._nonce),
        }
        reply = await self._http.request("GET", f"{self.url}/auth/derive-api-key", headers=headers)
        if reply.status in NO_SUCH_KEY:
            reply = await self._http.request("POST", f"{self.url}/auth/api-key", headers=headers)
        if reply.status in DENIED:
            self._clock_set_at = -math.inf
        return raise_if_denied(reply).read(Credentials)


@functools.lru_cache(maxsize=4)
def _keyed_hmac(secret: str) -> hmac.HMAC:
    """Copying this is much quicker than setting one up."""
    return hmac.new(base64.urlsafe_b64decode(secret + "=="), digestmod="sha256")


async def read_venue_time(http: Http, clob_url: str) -> float:
    seconds = await http.json("GET", f"{clob_url}/time", float)
    if seconds > 1e12:  # milliseconds, as one report has it
        seconds //= 1000
    if not 1e9 < seconds < 1e10:
        raise VenueError("GET /time: the answer is not a time in seconds")
    return seconds


def denial(reply: HttpReply) -> str | None:
    """The error text for a 401 or a 403, or else None. It holds only the status, media type and firewall's id."""
    if reply.status not in DENIED:
        return None
    kind = reply.headers.get("Content-Type", "").partition(";")[0]
    ray = f", CF-Ray {ray[:40]}" if (ray := reply.headers.get("CF-Ray")) else ""
    return f"{reply.route}: HTTP {reply.status} ({kind[:40] or 'no content'}{ray}); `pm-engine doctor` may say why"


def raise_if_denied(reply: HttpReply) -> HttpReply:
    """The reply itself, unless it is a 401 or a 403, which raises AccessDeniedError."""
    if cause := denial(reply):
        raise AccessDeniedError(cause, reply.retry_after)
    return reply
