"""Reads followed wallets' fills from the Data API, which has those that RTDS never sent or that came in downtime."""

import math
from typing import Any, Literal

import msgspec
import trio

from pm_engine.adapters.polymarket.data_api import END_AHEAD_SECONDS, DataApi
from pm_engine.adapters.polymarket.fill_log import FillLog, FillRow, read_fill_row
from pm_engine.adapters.polymarket.frames import PriceField, SizeField
from pm_engine.engine.ports import FillsReading

MOST_PAGES = 2  # of one wallet in one reading, so that a busy one holds up no other
REQUEST_GAP_SECONDS = 0.1  # half of the venue's limit, which the account's own reads share
INDEX_LAG_SECONDS = 30  # allowed for; 3 to 4 are usual


class _Kind(msgspec.Struct):
    type: Any = None
    is_combo: Any = None


class _ActivityTrade(msgspec.Struct):
    proxy_wallet: str
    transaction_hash: str
    condition_id: str
    token_id: str
    side: Literal["BUY", "SELL"]
    price: PriceField
    size: SizeField
    timestamp: float
    outcome: Any = None
    title: Any = None


class WalletActivity:
    def __init__(self, data_api: DataApi, log: FillLog) -> None:
        self._data_api = data_api
        self._log = log
        self._next_request_at = -math.inf

    async def fills(self, wallet: str, since: float) -> FillsReading:
        began = self._log.now()
        start = max(int(since), 1)
        raw_rows: list[msgspec.Raw] = []
        cursor = None
        for _ in range(MOST_PAGES):
            await trio.sleep_until(self._next_request_at)
            self._next_request_at = trio.current_time() + REQUEST_GAP_SECONDS
            # Replies are cached by URL. The end moves at every reading, even one whose start has not.
            page, cursor = await self._data_api.trade_activity(wallet, start, int(began) + END_AHEAD_SECONDS, cursor)
            raw_rows += page
            if not cursor:
                break
        rows, dropped = read_activity(raw_rows, wallet, began)
        complete_to = began - INDEX_LAG_SECONDS
        if cursor:  # the last second may have been cut short, so the next reading starts with it
            complete_to = max(max((row.fill.at for row in rows), default=0), start + 1)
        return FillsReading(self._log.take_indexed(rows), complete_to, whole=not cursor, dropped=dropped)


def read_activity(raw_rows: list[msgspec.Raw], wallet: str, now: float) -> tuple[list[FillRow], int]:
    """The wallet's fills, and how many rows were garbage. A trade in a combination of markets is neither."""
    rows = []
    dropped = 0
    for raw in raw_rows:
        try:
            kind = msgspec.json.decode(raw, type=_Kind)
            if kind.type != "TRADE" or kind.is_combo is True:
                continue
            trade = msgspec.json.decode(raw, type=_ActivityTrade, strict=False)
            row = read_fill_row(trade, wallet, now) if trade.proxy_wallet.lower() == wallet else None
        except (ValueError, RecursionError):
            row = None
        if row:
            rows.append(row)
        else:
            dropped += 1
    return rows, dropped
