"""Listens to the public sockets, and reads the same books over REST meanwhile."""

from collections.abc import Awaitable, Callable, Sequence

import attrs
import trio

from pm_engine.adapters.polymarket.fill_log import FillLog
from pm_engine.adapters.polymarket.market_data import MarketChannel, PolymarketData
from pm_engine.adapters.polymarket.market_socket import open_market_socket
from pm_engine.adapters.polymarket.rtds import SUBSCRIBE, RtdsSocket
from pm_engine.adapters.polymarket.trio_socket import open_websocket
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.engine.records.markets import Market
from pm_engine.probe.context import CHECK_DEADLINE_SECONDS, Probe
from pm_engine.probe.recording import RecordingHttp, RecordingSocket

PING_EVERY_SECONDS = 5
FIRST_REST_READ_SECONDS = 1
REST_READ_EVERY_SECONDS = 10
SOCKET_LAG_SECONDS = 2  # by which the socket may trail REST, or lead it


@attrs.frozen
class RestReading:
    sent_at: float
    received_at: float
    books: list[BookSnapshot]


@attrs.define
class Watch:
    """How the watching of some markets went. The frames themselves are the probe's."""

    markets: Sequence[Market]
    rest: RecordingHttp
    readings: list[RestReading] = attrs.Factory(list)
    heard_until: float = 0
    lasted: bool = False  # whether the socket stayed open to the end

    @property
    def token_ids(self) -> list[str]:
        return [token_id for market in self.markets for token_id in market.token_ids]


async def receive_for(
    seconds: float, receive: Callable[[], Awaitable[object]], ping: Callable[[], Awaitable[None]]
) -> None:
    """Read a socket, with a ping at once and then at intervals."""
    with trio.move_on_after(seconds):
        while True:
            await ping()
            with trio.move_on_after(PING_EVERY_SECONDS):
                while True:
                    await receive()


async def watch_books(probe: Probe, watch: Watch) -> None:
    async with trio.open_nursery() as nursery:
        with probe.checking("market-frames", "market_ws_url", seconds=probe.listen_seconds + CHECK_DEADLINE_SECONDS):
            async with open_market_socket(probe.file.url("market_ws_url"), probe.network.dial) as socket:
                channel = MarketChannel(RecordingSocket(socket, probe.market_frames, probe.network.now))
                await channel.subscribe(watch.token_ids)
                probe.subscribed_at = probe.network.now()
                nursery.start_soon(_read_rest, probe, watch, probe.listen_seconds)
                await receive_for(probe.listen_seconds, channel.receive, channel.ping)
                watch.lasted = True
        watch.heard_until = probe.network.now()
        if probe.subscribed_at is None:
            await _read_rest(probe, watch, 0)


async def _read_rest(probe: Probe, watch: Watch, seconds: float) -> None:
    """Read the books once, and then at intervals for as long as the socket could still show the same."""
    file = probe.file
    now = probe.network.now
    began = trio.current_time()
    data = PolymarketData(watch.rest, file.url("clob_url"), file.url("market_ws_url"))
    last = max(int(seconds - SOCKET_LAG_SECONDS), FIRST_REST_READ_SECONDS + 1)
    for due in range(FIRST_REST_READ_SECONDS, last, REST_READ_EVERY_SECONDS):
        await trio.sleep_until(began + due)
        if watch.heard_until and watch.rest.round_trips:  # the socket has closed
            return
        with probe.checking("rest-books", "clob_url", watch.rest, REST_READ_EVERY_SECONDS):
            sent_at = now()
            books = await data.books(watch.token_ids)
            watch.readings.append(RestReading(sent_at, now(), books))


async def hear_trades(probe: Probe, seconds: float) -> int | None:
    """How many trades the engine's adapter read from RTDS, or None if the socket did not last."""
    count = 0
    with probe.checking("trade-feed", "rtds_url", seconds=seconds + CHECK_DEADLINE_SECONDS):
        async with open_websocket(probe.file.url("rtds_url"), probe.network.dial) as socket:
            await socket.send(SUBSCRIBE)
            feed = RtdsSocket(
                RecordingSocket(socket, probe.trade_frames, probe.network.now), FillLog(probe.network.now)
            )

            async def receive() -> None:
                nonlocal count
                count += len((await feed.receive()).prints)

            await receive_for(seconds, receive, feed.ping)
            return count
    return count or None
