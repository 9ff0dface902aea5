"""PolyBolt, the venue's socket for the prices of coins: signing in, subscribing, and why it closed."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager

import attrs
import msgspec
import trio

from pm_engine.adapters.polymarket.price_frames import PriceReader, read_price_frame, subscription
from pm_engine.adapters.polymarket.session import Credentials, Session
from pm_engine.adapters.polymarket.trio_socket import SocketClosedError, open_websocket
from pm_engine.adapters.polymarket.websocket import CONNECT_DEADLINE_SECONDS, Dial, WebSocket, as_venue_error
from pm_engine.engine.errors import AccessDeniedError, VenueError
from pm_engine.engine.ports import PriceNews, PriceRefused
from pm_engine.engine.records.feeds import PriceSeries

MOST_SUBSCRIPTIONS = 64  # on one socket; the venue closes it at one more
KEY_REFUSED = 4001
KEY_ERRORS = ("auth_invalid", "auth_expired")
CLOSE_CODES = {
    KEY_REFUSED: "the API key was refused",
    4002: "it was read too slowly",
    4003: "the server is restarting",
    4008: "a limit was exceeded",
}


def unavailable(wanted: Collection[PriceSeries], *, has_chainlink_key: bool) -> dict[PriceSeries, str]:
    """The series that cannot even be asked for, each with the reason and the fix."""
    problems = {}
    for series in sorted(wanted):
        if series.source == "chainlink" and not has_chainlink_key:
            problems[series] = (
                "CHAINLINK_API_KEY is not set. Ask Polymarket for a Chainlink key, export it under that name and "
                "start again, or use a spot price from pyth or binance"
            )
    for series in sorted(set(wanted) - problems.keys())[MOST_SUBSCRIPTIONS:]:
        problems[series] = f"the venue serves at most {MOST_SUBSCRIPTIONS} prices. Declare fewer"
    return problems


@attrs.frozen
class PolyBolt:
    url: str
    dial: Dial
    session: Callable[[], Session]  # called only to connect, so that a run with no price needs no API key
    chainlink_key: str = attrs.field(repr=False)

    @asynccontextmanager
    async def connect(self, wanted: Collection[PriceSeries]) -> AsyncIterator["PriceChannel"]:
        """All the series go in one request, so the limit on requests a second is never near."""
        problems = unavailable(wanted, has_chainlink_key=bool(self.chainlink_key))
        asked = sorted(set(wanted) - problems.keys())
        session = self.session()
        credentials = await session.credentials()
        if session.clock_is_stale:
            await session.set_clock()
        async with open_websocket(self.url, self.dial) as socket:
            channel = PriceChannel(socket, session, asked, problems)
            await channel.open(credentials, self.chainlink_key)
            yield channel


class PriceChannel:
    def __init__(
        self, socket: WebSocket, session: Session, asked: list[PriceSeries], problems: dict[PriceSeries, str]
    ) -> None:
        self._socket = socket
        self._session = session
        self._asked = asked
        self._reader = PriceReader(asked)
        self._untold: list[PriceNews] = [PriceRefused(series, problem) for series, problem in problems.items()]
        self._opened_at = trio.current_time()

    async def open(self, credentials: Credentials, chainlink_key: str) -> None:
        """Sign in, and subscribe. The Chainlink key is sent only if a series needs it."""
        needs_key = any(series.source == "chainlink" for series in self._asked)
        auth = {"op": "auth", "auth": credentials, **({"chainlink_api_key": chainlink_key} if needs_key else {})}
        try:
            with as_venue_error(), trio.fail_after(CONNECT_DEADLINE_SECONDS):
                await self._socket.send(msgspec.json.encode({**auth, "rid": "1"}))
                await self._until_signed_in()
                if self._asked:
                    request = {"op": "subscribe", "subscriptions": list(map(subscription, self._asked)), "rid": "2"}
                    await self._socket.send(msgspec.json.encode(request))
        except SocketClosedError as closed:
            raise await self._explain(closed) from None

    async def receive(self) -> list[PriceNews]:
        if self._untold:
            news, self._untold = self._untold, []
            return news
        try:
            payloads = await self._socket.receive()
        except SocketClosedError as closed:
            raise await self._explain(closed) from None
        now = self._session.venue_time
        return [news for payload in payloads for news in self._reader.read(payload, now)]

    async def _until_signed_in(self) -> None:
        while True:
            for frame in filter(None, map(read_price_frame, await self._socket.receive())):
                if frame.op == "authed":
                    return
                if frame.op == "error" and frame.code in KEY_ERRORS:
                    await self._session.renew_key(self._opened_at)
                    raise AccessDeniedError(frame.problem)
                if frame.op == "error":
                    raise VenueError(frame.problem)

    async def _explain(self, closed: SocketClosedError) -> VenueError:
        """The error in our own words, as the server's could repeat a secret. A refused key is renewed first."""
        if closed.code == KEY_REFUSED:
            await self._session.renew_key(trio.current_time())
        meaning = CLOSE_CODES.get(closed.code)
        return VenueError(
            f"closed with code {closed.code}: {meaning}" if meaning else f"closed with code {closed.code}"
        )
