"""The venue's socket for the state of games. It takes no subscription, and sends every game that it covers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import attrs
import msgspec

from pm_engine.adapters.polymarket.row_details import game_state, short_text
from pm_engine.adapters.polymarket.trio_socket import TrioSocket, open_websocket
from pm_engine.adapters.polymarket.websocket import Dial
from pm_engine.engine.ports import ValuesDropped
from pm_engine.engine.records.feed import Payload
from pm_engine.engine.records.markets import Game

LARGEST_FRAME_BYTES = 2**20  # a game takes a few hundred


@attrs.frozen
class Sports:
    url: str
    dial: Dial

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["SportsChannel"]:
        async with open_websocket(self.url, self.dial) as socket:
            yield SportsChannel(socket)


class SportsChannel:
    """With no game on, the only signs of life are a text `ping`, a protocol ping or a bare `null`."""

    def __init__(self, socket: TrioSocket) -> None:
        self._socket = socket

    @property
    def heard_at(self) -> float:
        return self._socket.heard_at

    async def receive(self) -> list[Game | ValuesDropped]:
        news: list[Game | ValuesDropped] = []
        for payload in await self._socket.receive():
            if payload == b"ping":
                await self._socket.send(b"pong")
            else:
                news += read_games(payload)
        return news


def read_games(payload: Payload) -> list[Game | ValuesDropped]:
    if len(payload) > LARGEST_FRAME_BYTES:
        return [ValuesDropped(1)]
    try:
        frame = msgspec.json.decode(payload) if payload else None
    except (ValueError, RecursionError):
        return [ValuesDropped(1)]
    rows = frame if isinstance(frame, list) else [frame]
    return [_read_game(row) or ValuesDropped(1) for row in rows if row is not None]


def _read_game(row: object) -> Game | None:
    """A frame is a game's whole state, so one that does not say whether it is live or over is not taken for one."""
    if not isinstance(row, dict) or not (isinstance(row.get("live"), bool) or isinstance(row.get("ended"), bool)):
        return None
    if not (game_id := short_text(row.get("gameId") or row.get("metadataGameId"))):  # cricket has only the second
        return None
    return attrs.evolve(
        game_state(game_id, row.get),
        league=short_text(row.get("leagueAbbreviation")),
        home=short_text(row.get("homeTeam")),
        away=short_text(row.get("awayTeam")),
        status=short_text(row.get("status")),
    )
