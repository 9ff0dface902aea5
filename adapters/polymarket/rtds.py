"""The venue-wide stream of public trades."""

from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

import attrs
import msgspec

from pm_engine.adapters.polymarket.fill_log import FillLog, read_fill_row, trade_time
from pm_engine.adapters.polymarket.frames import IdField, PriceField, SizeField
from pm_engine.adapters.polymarket.trio_socket import open_websocket
from pm_engine.adapters.polymarket.websocket import Dial, WebSocket
from pm_engine.engine.ports import TradesRead
from pm_engine.engine.records.feed import Payload, Print

SUBSCRIBE = b'{"action":"subscribe","subscriptions":[{"topic":"activity","type":"trades"}]}'
REMEMBERED_TRANSACTIONS = 2000


class RtdsTrade(msgspec.Struct, rename="camel"):
    """A field of type `Any` serves only followed wallets, so an odd value in it cannot cost the stops a trade."""

    token_id: str = msgspec.field(name="asset")
    side: Literal["BUY", "SELL"]
    price: PriceField
    size: SizeField
    transaction_hash: IdField = ""
    timestamp: float = 0  # of the trade; the frame's own may only say when it was sent
    proxy_wallet: Any = None
    condition_id: Any = None
    outcome: Any = None
    title: Any = None

    @property
    def wallet(self) -> str:
        return str(self.proxy_wallet).lower()


class _RtdsFrame(msgspec.Struct):
    payload: RtdsTrade


_decode = msgspec.json.Decoder(_RtdsFrame, strict=False).decode


def read_trade(payload: Payload) -> RtdsTrade | None:
    """None for a PONG, or a frame that is not a trade."""
    try:
        return _decode(payload).payload
    except (ValueError, RecursionError):
        return None


@attrs.frozen
class Rtds:
    url: str
    dial: Dial
    log: FillLog

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["RtdsSocket"]:
        async with open_websocket(self.url, self.dial) as socket:
            await socket.send(SUBSCRIBE)
            yield RtdsSocket(socket, self.log)


class RtdsSocket:
    def __init__(self, socket: WebSocket, log: FillLog) -> None:
        self._socket = socket
        self._log = log
        self._transactions: OrderedDict[str, None] = OrderedDict()

    async def ping(self) -> None:
        await self._socket.send(b"PING")

    async def receive(self) -> TradesRead:
        """RTDS has a row for each party to a trade. Only the first is a print, or a trade would confirm itself."""
        read = TradesRead()
        for trade in filter(None, map(read_trade, await self._socket.receive())):
            if trade.transaction_hash not in self._transactions:
                at = trade_time(trade.timestamp)
                read.prints.append(Print(trade.token_id, trade.side, trade.price, trade.size, at))
            if trade.transaction_hash:
                self._transactions[trade.transaction_hash] = None
            if trade.wallet in self._log.wallets:
                if row := read_fill_row(trade, trade.wallet, self._log.now()):
                    read.fills += self._log.take_streamed(row)
                else:
                    read.dropped += 1
        while len(self._transactions) > REMEMBERED_TRANSACTIONS:
            self._transactions.popitem(last=False)
        return read
