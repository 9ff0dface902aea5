"""Reads the wallet: its orders and trades from the CLOB, its shares from the chain, and the user channel."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

import attrs
import msgspec

from pm_engine.adapters.polymarket.access import is_close_only, read_region
from pm_engine.adapters.polymarket.account_events import read_listed, read_trade, read_user_frames
from pm_engine.adapters.polymarket.approvals import unapproved_exchanges
from pm_engine.adapters.polymarket.chain import Chain
from pm_engine.adapters.polymarket.contracts import is_position_id
from pm_engine.adapters.polymarket.data_api import DataApi
from pm_engine.adapters.polymarket.http import Http
from pm_engine.adapters.polymarket.rate_tier import read_rate_tier
from pm_engine.adapters.polymarket.session import Session, raise_if_denied
from pm_engine.adapters.polymarket.trio_socket import open_websocket
from pm_engine.adapters.polymarket.wallet_activity import read_activity
from pm_engine.adapters.polymarket.websocket import Dial, WebSocket
from pm_engine.engine.amounts import micros
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.ledger import IndexedHolding
from pm_engine.engine.records.markets import Exchange, Market
from pm_engine.engine.records.rates import RateTier
from pm_engine.engine.records.reports import ListedOrder, Report, Unread
from pm_engine.engine.records.wallet import IndexedTrade

T = TypeVar("T")
LAST_PAGE = "LTE="


class _ClobPage(msgspec.Struct):
    data: list[Any] | None
    next_cursor: str | None
    limit: Any = None  # only a hint, so an odd value must not make the page unreadable

    @property
    def is_last(self) -> bool:
        """Whether no page follows. Sources differ on an empty cursor, so with one the page must also be short."""
        short = isinstance(self.limit, int) and len(self.data or ()) < self.limit
        return self.next_cursor in (LAST_PAGE, None) or (not self.next_cursor and short)


class _MarketDelay(msgspec.Struct):
    seconds_delay: Annotated[float, msgspec.Meta(ge=0, le=3600)]


class _ClobBalance(msgspec.Struct):
    balance: Annotated[int, msgspec.Meta(ge=0, le=10**15)]


def balance_query(session: Session, token_id: str | None) -> dict[str, Any]:
    """The query for the CLOB's balance of a token, or of cash if `token_id` is None."""
    query = {"asset_type": "COLLATERAL", "signature_type": session.identity.signature_type}
    if token_id is None:
        return query
    return query | {"asset_type": "CONDITIONAL-V2" if is_position_id(token_id) else "CONDITIONAL", "token_id": token_id}


@attrs.define(kw_only=True)
class PolymarketWallet:
    session: Session
    http: Http
    chain: Chain
    data_api: DataApi
    socket_url: str
    dial: Dial
    geoblock_url: str | None = None

    @property
    def clock_offset(self) -> float:
        return self.session.clock_offset

    @property
    def key_replaced_at(self) -> float:
        return self.session.key_replaced_at

    @property
    def key_is_exclusive(self) -> bool:
        return self.session.derives_key

    @asynccontextmanager
    async def listen(self) -> AsyncIterator["UserChannel"]:
        credentials = await self.session.credentials()
        async with open_websocket(self.socket_url, self.dial) as socket:
            await socket.send(msgspec.json.encode({"type": "user", "auth": credentials}))
            yield UserChannel(socket, self.session)

    async def open_orders(self) -> Sequence[ListedOrder]:
        return [row for row in await self._read_all("/data/orders", self._read_listed) if row]

    async def trades(self, since: float, also: Sequence[str]) -> Sequence[Report]:
        """The trades since a time, and those whose ids are in `also`.

        They are never filtered by asset: that filter looks only at the taker's, and would hide our maker fills.
        """
        queries = [{"after": str(int(since))}, *({"id": trade_id} for trade_id in also)]
        reports: list[Report] = []
        for query in queries:
            for parts in await self._read_all("/data/trades", self._read_trade, **query):
                reports += parts
        return reports

    async def may_open_positions(self) -> bool:
        try:
            if self.geoblock_url and not (await read_region(self.http, self.geoblock_url)).may_open_positions:
                return False
        except VenueError:
            if await is_close_only(self.session):  # one "no" is enough
                return False
            raise
        return not await is_close_only(self.session)

    async def rate_tier(self) -> RateTier:
        return await read_rate_tier(self.session)

    async def unapproved_exchanges(self) -> set[Exchange]:
        return await unapproved_exchanges(self.chain, self.session.identity.funder)

    async def delay_of(self, market: Market) -> float:
        """The market's matching delay in seconds, from the CLOB. If that lacks a v2 market, Gamma's figure stands."""
        reply = await self.http.request("GET", f"{self.session.url}/markets/{market.id}")
        return (
            market.delay if reply.status == 404 and market.version == "v2" else reply.read(_MarketDelay).seconds_delay
        )

    async def venue_balance(self, token_id: str | None) -> int:
        query = balance_query(self.session, token_id)
        raise_if_denied(await self.session.request("GET", "/balance-allowance/update", params=query))
        return (await self.session.read("/balance-allowance", _ClobBalance, **query)).balance

    async def chain_balances(self, token_ids: Sequence[str]) -> dict[str, int]:
        return await self.chain.balances(self.session.identity.funder, token_ids)

    async def node_time(self) -> float:
        return (await self.chain.block()).time

    async def indexed_holdings(self) -> Sequence[IndexedHolding]:
        holdings = await self.data_api.holdings(self.session.identity.funder)
        return [holding.indexed() for holding in holdings if holding.current_value or not holding.redeemable]

    async def payouts(self, market: Market) -> tuple[float, float] | None:
        return await self.chain.payouts(market)

    async def sales(self, market_id: str, token_id: str, since: float) -> Sequence[tuple[int, int]]:
        session = self.session
        start = since + session.clock_offset
        return await self.data_api.sales(session.identity.funder, market_id, token_id, start, session.venue_time)

    async def indexed_trades(self, since: float) -> Sequence[IndexedTrade]:
        wallet = self.session.identity.funder
        now = self.session.venue_time
        rows, dropped = read_activity(await self.data_api.all_trade_activity(wallet, since, now), wallet.lower(), now)
        if dropped:
            raise VenueError("GET /activity: a trade cannot be read")
        return [
            IndexedTrade(
                transaction=row.transaction,
                token_id=row.fill.token_id,
                side=row.fill.side,
                price=micros(row.fill.price),
                shares=micros(row.fill.shares),
            )
            for row in rows
        ]

    def _read_listed(self, row: object) -> ListedOrder | None:
        return read_listed(row, self.session.identity.funder, self.session.api_keys)

    def _read_trade(self, row: object) -> Sequence[Report]:
        """A trade's reports, or `Unread`: one odd row must not keep the others from being booked."""
        try:
            return read_trade(row, self.session.identity.funder, self.session.api_keys)
        except (ValueError, RecursionError) as error:
            return [
                Unread(
                    AlertCode.TRADE_UNREADABLE,
                    self.session.scrub(
                        f"Nothing is bought, because one of the wallet's trades cannot be read: {error}"
                    ),
                )
            ]

    async def _read_all(self, path: str, read: Callable[[Any], T], **query: str) -> list[T]:
        """The rows of every page. Raises VenueError if any page or row cannot be read."""
        rows = []
        cursors = set()
        while True:
            page = await self.session.read(path, _ClobPage, **query)
            try:
                rows += [read(row) for row in page.data or ()]
            except (ValueError, RecursionError) as error:
                raise VenueError(self.session.scrub(f"GET {path}: {error}")) from None
            if page.is_last:
                return rows
            if not page.next_cursor or page.next_cursor in cursors:
                raise VenueError(f"GET {path}: an empty or repeated cursor")
            cursors.add(page.next_cursor)
            query["next_cursor"] = page.next_cursor


class UserChannel:
    def __init__(self, socket: WebSocket, session: Session) -> None:
        self._socket = socket
        self._session = session
        self._keys_replaced = len(session.replaced_keys)

    async def ping(self) -> None:
        if len(self._session.replaced_keys) != self._keys_replaced:
            raise VenueError("its API key has been replaced")
        await self._socket.send(b"PING")

    async def receive(self) -> Sequence[Report]:
        session = self._session
        return read_user_frames(await self._socket.receive(), session.identity.funder, session.scrub, session.api_keys)
