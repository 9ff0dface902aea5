"""The stand-in venue: Gamma's listings, the books and the market channel, with an account for a live engine."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
from websockets.sync.server import ServerConnection

from kit.account import Account
from kit.servers import HOST, Request, messages, send, serving_http, serving_websockets, wire
from kit.traffic import MARKETS_AN_EVENT, Json, Market, event_rows

ROWS_A_PAGE = 100


class StandIn:
    def __init__(self, markets: Sequence[Market], padding: Json | None = None) -> None:
        """`padding` is added to each market's row in a listing."""
        self.markets: list[Market] = []
        self.sockets: dict[ServerConnection, list[Market]] = {}  # of the market channel, with their Yes tokens' markets
        self.socket_of: dict[str, ServerConnection] = {}  # by token
        self.unserved: set[str] = set()  # the routes that were asked for in vain
        self.http_port = 0
        self.socket_port = 0
        self._padding = padding
        self._events: list[msgspec.Raw] = []
        self._by_key: dict[str, Market] = {}  # by condition id and by token
        self.account = Account(self._by_key)
        self.list_markets(markets)

    @contextmanager
    def serving(self) -> Iterator["StandIn"]:
        with serving_http(self._answer) as self.http_port, serving_websockets(self._converse) as self.socket_port:
            yield self

    def urls(self) -> dict[str, str]:
        return urls_at(f"http://{HOST}:{self.http_port}", f"ws://{HOST}:{self.socket_port}")

    def list_markets(self, markets: Sequence[Market]) -> None:
        self.markets += markets
        self._by_key |= {key: market for market in markets for key in (market.id, *market.tokens)}
        self._events += [msgspec.Raw(msgspec.json.encode(row)) for row in event_rows(markets, self._padding)]

    def is_followed(self) -> bool:
        """Whether every token has a subscriber."""
        return len(self.socket_of) == 2 * len(self.markets)

    def sockets_of(self, market: Market) -> set[ServerConnection]:
        return {self.socket_of[token] for token in market.tokens}

    def publish(self, market: Market, frames: bytes) -> float:
        """Write frames to a market's subscribers, and return the time just before."""
        sockets = self.sockets_of(market)
        began = time.monotonic()
        for connection in sockets:
            send(connection, frames)
        return began

    def _converse(self, connection: ServerConnection) -> None:
        if connection.request.path.endswith("/user"):
            self.account.converse(connection)
            return
        for message in messages(connection):
            if (tokens := message.get("assets_ids")) and message.get("operation") != "unsubscribe":
                send(connection, wire([self._book(token) for token in tokens]))
                markets = [self._by_key[token] for token in tokens if token == self._by_key[token].tokens[0]]
                self.sockets[connection] = self.sockets.get(connection, []) + markets
                self.socket_of |= dict.fromkeys(tokens, connection)
        self.sockets.pop(connection, None)

    def _answer(self, request: Request) -> tuple[int, object]:
        query = request.query
        match request.path.split("/")[1:]:
            case ["gamma", "events", "keyset"]:
                return 200, self._event_page(query)
            case ["gamma", "markets", "keyset"]:
                return 200, {"markets": self._market_rows(query)}
            case ["books"]:
                return 200, [self._book(wanted["token_id"]) for wanted in msgspec.json.decode(request.body)]
            case ["markets", _]:
                return 200, {"seconds_delay": 0}
        if (value := self.account.answer(request)) is not None:
            return 200, value
        self.unserved.add(f"{request.method} {request.path}")
        return 404, {"error": "the stand-in has no such route"}

    def _book(self, token: str) -> Json:
        market = self._by_key[token]
        return market.book(market.tokens.index(token))

    def _event_page(self, query: dict[str, list[str]]) -> Json:
        if query.get("closed") == ["true"]:
            return {"events": []}
        if "id" in query:
            return {"events": [self._events[int(event_id)] for event_id in query["id"]]}
        start = int(query.get("after_cursor", ["0"])[0])
        end = start + ROWS_A_PAGE
        return {"events": self._events[start:end], "next_cursor": str(end) if end < len(self._events) else None}

    def _market_rows(self, query: dict[str, list[str]]) -> list[Json]:
        if query.get("closed") == ["true"]:
            return []
        markets = filter(None, map(self._by_key.get, query.get("condition_ids", ())))  # some ids come in two spellings
        return [market.row() | {"events": [{"id": str(market.number // MARKETS_AN_EVENT)}]} for market in markets]


def urls_at(http: str, sockets: str) -> dict[str, str]:
    """The [venue] table of the settings, for a stand-in at these two origins."""
    return {
        "clob_url": http,
        "gamma_url": f"{http}/gamma",
        "data_url": f"{http}/data-api",
        "rpc_url": f"{http}/rpc",
        "market_ws_url": f"{sockets}/ws/market",
        "user_ws_url": f"{sockets}/ws/user",
        "rtds_url": f"{sockets}/rtds",
    }
