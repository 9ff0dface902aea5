"""Reads the Data API, Polymarket's index of the chain. It lags by seconds, so no balance is taken from it."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Generic, TypeVar

import attrs
import msgspec

from pm_engine.adapters.polymarket.http import Http
from pm_engine.engine.amounts import MICRO, parse_micros
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.cash import TRANSFER_KINDS
from pm_engine.engine.records.chain import Activity, ActivityKind
from pm_engine.engine.records.ledger import IndexedHolding
from pm_engine.engine.records.markets import Verdict, full_condition_id

T = TypeVar("T")
ROWS_A_PAGE = 1000
MOST_PAGES = 20
LONGEST_LABEL_CHARACTERS = 500
PAYING_ACTIVITIES = ("REDEEM", "MERGE", "CONVERSION")  # the ways other than a sale in which shares become cash
ACTIVITY_KINDS: dict[str, ActivityKind] = {
    "SPLIT": "split",
    "MERGE": "merge",
    "CONVERSION": "convert",
    "REWARD": "reward",
    "MAKER_REBATE": "maker_rebate",
    "TAKER_REBATE": "taker_rebate",
    "YIELD": "yield",
    "DEPOSIT": "deposit",
    "WITHDRAWAL": "withdrawal",
}
MOST_ACTIVITY_PAGES = 500
END_AHEAD_SECONDS = 60  # in case our clock is slow
VERDICTS: dict[str, Verdict] = {
    "initialized": "",
    "posed": "",
    "active": "",
    "proposed": "proposed",
    "reproposed": "proposed",
    "challenged": "disputed",
    "disputed": "disputed",
    "arbitration": "disputed",
}

TokenId = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,78}\Z")]


class Holding(msgspec.Struct):
    """One of a wallet's positions, as the index has it.

    A field of type `Any` serves only labels and `adopt`, so an odd value in it cannot make the row unreadable.
    """

    token_id: TokenId
    redeemable: bool = False  # true of losing shares too
    current_value: float = 0
    event_id: Any = None
    title: Any = None
    outcome: Any = None
    current_size: Any = None
    total_size: Any = None
    current_price: Any = None
    entry_cost_usdc: Any = None  # without fees
    entry_fees_usdc: Any = None

    def indexed(self) -> IndexedHolding:
        paid = _amount(self.entry_cost_usdc)
        fees = _amount(self.entry_fees_usdc)
        named = isinstance(self.title, str) and isinstance(self.outcome, str) and self.title
        cost = None
        if paid and fees is not None:
            cost = paid + fees
        return IndexedHolding(
            token_id=self.token_id,
            event_id=str(self.event_id) if re.fullmatch(r"[0-9]{1,20}", str(self.event_id)) else "",
            label=f"{self.outcome} · {self.title}"[:LONGEST_LABEL_CHARACTERS] if named else "",
            shares=_amount(self.current_size) or 0,
            ever_bought=_amount(self.total_size),
            cost=cost,
            price=min(_amount(self.current_price) or 0, MICRO),
        )


def _amount(value: Any) -> int | None:
    """A number in millionths. None if it is missing, negative or no number."""
    try:
        amount = parse_micros(value)
    except ValueError:
        return None
    return amount if amount >= 0 else None


class _IndexedTrade(msgspec.Struct):
    token_id: TokenId
    side: str = ""
    size: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 0
    price: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0


class _Activity(msgspec.Struct):
    type: str | None = None
    transaction_hash: str | None = None


class _Typed(msgspec.Struct):
    type: str


class _OwnActivity(_Typed):
    proxy_wallet: str
    transaction_hash: Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{64}\Z")]
    timestamp: Annotated[float, msgspec.Meta(ge=0, le=1e11)]
    usdc_size: Annotated[float, msgspec.Meta(ge=0, le=1e9)]
    condition_id: str | None = None


def _activity_query(wallet: str, types: Iterable[str], since: float, now: float) -> dict[str, Any]:
    """Replies are cached by URL, so the end moves at every reading. A start of 0 would count as none."""
    span = {"start": max(int(since), 1), "end": int(max(now, since)) + END_AHEAD_SECONDS}
    return {"user": wallet, "type": ",".join(types), "sort_direction": "ASC", **span}


def _read_own_activity(raw: msgspec.Raw, wallet: str) -> Activity | None:
    """None for a row of another type. One that cannot be read raises, as skipping it could lose a payment.

    Only a transfer is skipped then, since the wallet's balance shows it too.
    """
    kind = None
    try:
        if not (kind := ACTIVITY_KINDS.get(msgspec.json.decode(raw, type=_Typed).type)):
            return None
        row = msgspec.json.decode(raw, type=_OwnActivity, strict=False)
    except (ValueError, RecursionError) as error:
        if kind in TRANSFER_KINDS:
            return None
        raise VenueError(f"GET /activity: a row cannot be read: {error}") from None
    if row.proxy_wallet.lower() != wallet.lower():
        raise VenueError("GET /activity: a row is of another wallet")
    return Activity(
        kind=kind,
        transaction=row.transaction_hash.lower(),
        cash=parse_micros(row.usdc_size),
        market_id=full_condition_id(row.condition_id or "") if kind in ("split", "merge", "convert") else "",
        at=row.timestamp,
    )


class _Resolution(msgspec.Struct):
    status: str
    condition_id: str | None = None
    settlement_time_basis: str | None = None

    @property
    def verdict(self) -> Verdict | None:
        """None once it is resolved. "Liveness" is the time for which a proposal can be disputed."""
        verdict = VERDICTS.get(self.status.lower())
        return "proposed" if verdict == "" and self.settlement_time_basis == "liveness" else verdict


class _Paging(msgspec.Struct):
    next_cursor: str | None = None
    has_more: Any = None


class IndexPage(msgspec.Struct, Generic[T]):
    data: list[T] | None
    pagination: _Paging


class _Resolutions(msgspec.Struct):
    data: list[_Resolution] | None


@attrs.frozen
class DataApi:
    http: Http
    url: str

    async def holdings(self, wallet: str, *, at_least: float = 0) -> list[Holding]:
        """The wallet's positions of at least so many shares. By default the index would hide any under 0.1."""
        query = {"user": wallet, "include_archived": "true", "filter_type": "TOKENS", "filter_amount": at_least}
        rows = await self._read_all("/v2/positions", IndexPage[Holding], **query)
        return [row for row in rows if int(row.token_id) < 2**256]

    async def payout_transactions(self, wallet: str, market_id: str) -> list[str]:
        """The hashes of the transactions that turned the wallet's shares of this market into cash, sales aside."""
        types = ",".join(PAYING_ACTIVITIES)
        rows = await self._read_all(
            "/v2/activity", IndexPage[_Activity], user=wallet, condition_id=market_id, type=types
        )
        return [row.transaction_hash for row in rows if row.type in PAYING_ACTIVITIES and row.transaction_hash]

    async def sales(
        self, wallet: str, market_id: str, token_id: str, start: float, end: float
    ) -> list[tuple[int, int]]:
        """The price and shares of each of the wallet's sales of this token, as taker or maker."""
        # Replies are cached by URL for five minutes, so without a moving end an early, empty one would stay.
        span = {"start": int(start), "end": int(end) + 1}
        rows = await self._read_all(
            "/v2/trades", IndexPage[_IndexedTrade], user=wallet, condition_id=market_id, taker_only="false", **span
        )
        sold = (row for row in rows if row.token_id == token_id and row.side.upper() == "SELL")
        return [(parse_micros(row.price), parse_micros(row.size)) for row in sold]

    async def trade_activity(
        self, wallet: str, start: int, end: int, cursor: str | None
    ) -> tuple[list[msgspec.Raw], str | None]:
        """One page of any wallet's trades, as taker or maker, oldest first, and the cursor of the next page."""
        query = {"user": wallet, "type": "TRADE", "sort_direction": "ASC", "start": start, "end": end}
        page = await self._read_page("/v2/activity", IndexPage[msgspec.Raw], query, cursor)
        if len(rows := page.data or []) > ROWS_A_PAGE:
            raise VenueError("GET /activity: the page has more rows than were asked for")
        return rows, page.pagination.next_cursor

    async def activity(self, wallet: str, since: float, now: float) -> list[Activity]:
        """The wallet's splits, merges, converts, income and transfers, oldest first. A partial reading raises."""
        query = _activity_query(wallet, ACTIVITY_KINDS, since, now) | {"exclude_deposits_withdrawals": "false"}
        raw_rows = await self._all_activity(query)
        rows = (_read_own_activity(raw, wallet) for raw in raw_rows)
        return sorted((row for row in rows if row and row.at >= int(since)), key=lambda row: row.at)

    async def all_trade_activity(self, wallet: str, since: float, now: float) -> list[msgspec.Raw]:
        """Every page of the wallet's trades, oldest first."""
        return await self._all_activity(_activity_query(wallet, ["TRADE"], since, now))

    async def own_transactions(self, wallet: str, since: float, now: float) -> list[str]:
        """The hashes of the wallet's splits, merges, converts and redemptions, oldest first."""
        query = _activity_query(wallet, ("SPLIT", *PAYING_ACTIVITIES), since, now)
        page = await self._read_page("/v2/activity", IndexPage[_Activity], query, None)
        return [row.transaction_hash for row in page.data or () if row.transaction_hash]

    async def _all_activity(self, query: dict[str, Any]) -> list[msgspec.Raw]:
        rows: list[msgspec.Raw] = []
        cursors: set[str] = set()
        cursor = None
        while len(cursors) < MOST_ACTIVITY_PAGES:
            page = await self._read_page("/v2/activity", IndexPage[msgspec.Raw], query, cursor)
            rows += page.data or ()
            cursor = page.pagination.next_cursor
            if not cursor and page.pagination.has_more is not True:
                return rows
            if not cursor or cursor in cursors:
                raise VenueError("GET /activity: an empty or repeated cursor")
            cursors.add(cursor)
        raise VenueError(f"GET /activity: there are over {MOST_ACTIVITY_PAGES} pages")

    async def verdicts(self, market_ids: Sequence[str]) -> dict[str, Verdict]:
        """How far the oracle has come with each of up to 20 markets. Those resolved or not listed are left out."""
        query = {"condition_id": ",".join(market_ids)}
        page = await self.http.json("GET", f"{self.url}/v2/resolutions", _Resolutions, params=query)
        verdicts = {}
        for row in page.data or ():
            if row.condition_id and row.verdict is not None:
                verdicts[full_condition_id(row.condition_id)] = row.verdict
        return verdicts

    async def _read_all(self, path: str, shape: type[IndexPage[T]], **query: Any) -> list[T]:
        rows: list[T] = []
        cursor = None
        for _ in range(MOST_PAGES):
            page = await self._read_page(path, shape, query, cursor)
            rows += page.data or ()
            if not (cursor := page.pagination.next_cursor):
                break
        return rows

    async def _read_page(
        self, path: str, shape: type[IndexPage[T]], query: dict[str, Any], cursor: str | None
    ) -> IndexPage[T]:
        params = {**query, "limit": ROWS_A_PAGE, **({"cursor": cursor} if cursor else {})}
        return await self.http.json("GET", self.url + path, shape, params=params)
