"""The Data API: what an indexer of the chain knows of a wallet. It sees confirmed trades, and no order ids."""

from collections import Counter
from collections.abc import Iterator

import attrs

from adapters.sim.chain.contracts import APPROVALS, PUSD
from adapters.sim.chain.evm import CHAIN_ID, MAX_UINT
from adapters.sim.chain.state import Chain
from adapters.sim.clob.exchange import Exchange
from adapters.sim.clob.listing import Asset
from adapters.sim.clob.market_reads import padded
from adapters.sim.clob.records import Fill, Stage
from adapters.sim.faults.board import Faults
from adapters.sim.rest import RefusalError, Request, Routes
from adapters.sim.timeline import Timeline
from adapters.sim.wire import ONE, Json

DEFAULT_LIMIT, MAX_LIMIT = 100, 1000
MOST_CONDITIONS = 20


@attrs.frozen
class Transfer:
    """A wallet's fill, as the chain recorded it."""

    fill: Fill
    stage: Stage
    as_taker: bool


class DataApi:
    def __init__(self, exchange: Exchange, chain: Chain, timeline: Timeline, faults: Faults) -> None:
        self._exchange = exchange
        self._chain = chain
        self._timeline = timeline
        self._faults = faults
        self.routes: Routes = {
            "GET /data-api/v2/positions": self._positions,
            "GET /data-api/v2/activity": self._activity,
            "GET /data-api/v2/trades": self._trades,
            "GET /data-api/v2/approvals": self._approvals,
            **{f"GET /data-api/{name}": _retired for name in ("positions", "activity", "trades")},
        }

    def _positions(self, request: Request) -> Json:
        wallet = _user(request)
        shares = Counter(self._chain[wallet].shares)
        fills: dict[str, list[Fill]] = {token_id: [] for token_id in shares}
        for transfer in self._transfers(wallet):
            if self._is_indexed(transfer):
                fills[transfer.fill.order.token_id].append(transfer.fill)
            else:
                shares[transfer.fill.order.token_id] -= transfer.fill.share_change
        rows = []
        for asset in (self._exchange.assets[token_id] for token_id in shares):
            held, paired = shares[asset.id], all(shares[each.id] > 0 for each in asset.listing.assets)
            passes = {"OPEN": held > 0, "MERGEABLE": paired, "CLOSED": held == 0 and bool(fills[asset.id])}
            if passes.get(request.parameter("status", "OPEN")) and _in_markets(request, asset):
                rows.append(_position(wallet, asset, held, fills[asset.id]) | {"mergeable": paired})
        return _page(request, rows)

    def _activity(self, request: Request) -> Json:
        transfers = self._history(request) if "TRADE" in request.parameter("type", "TRADE").split(",") else []
        return _page(
            request, [_trade(each) | {"type": "TRADE", "usdc_size": each.fill.cash / ONE} for each in transfers]
        )

    def _trades(self, request: Request) -> Json:
        taker_only = request.allows("taker_only", "true")
        return _page(request, [_trade(each) for each in self._history(request) if each.as_taker or not taker_only])

    def _approvals(self, request: Request) -> Json:
        def row(token: str, spender: str) -> Json:
            allowance = self._chain[wallet].allowances[token, spender]
            amount = "max" if allowance == MAX_UINT else str(allowance)
            kind = {"standard": "ERC20", "amount": amount} if token == PUSD else {"standard": "ERC1155"}
            return {"token": token, "spender": spender, "approved": allowance > 0, **kind}

        wallet = _user(request)
        return {"data": {"address": wallet, "chain_id": CHAIN_ID, "contracts": [row(*each) for each in APPROVALS]}}

    def _history(self, request: Request) -> list[Transfer]:
        start, end = request.number("start", 0), request.number("end", 2**63)
        return [
            transfer
            for transfer in reversed(list(self._transfers(_user(request))))
            if self._is_indexed(transfer)
            and start <= int(transfer.stage.at) <= end
            and request.allows("side", transfer.fill.order.side.lower())
            and _in_markets(request, transfer.fill.order.asset)
        ]

    def _transfers(self, wallet: str) -> Iterator[Transfer]:
        for trade in self._exchange.accounts[wallet].trades:
            if stage := next((each for each in trade.stages if each.status == "CONFIRMED"), None):
                yield from (Transfer(fill, stage, fill.order is trade.taker) for fill in trade.fills_of(wallet))

    def _is_indexed(self, transfer: Transfer) -> bool:
        return transfer.stage.at <= self._timeline.now - self._faults.data_api_lag


def _retired(request: Request) -> Json:
    raise RefusalError("this route is retired; use /v2", 410)


def _user(request: Request) -> str:
    if not (wallet := request.parameter("user").lower()):
        raise RefusalError("user is required")
    return wallet


def _in_markets(request: Request, asset: Asset) -> bool:
    wanted = [padded(each) for each in request.parameter("condition_id").split(",") if each]
    if len(wanted) > MOST_CONDITIONS:
        raise RefusalError(f"at most {MOST_CONDITIONS} condition ids")
    return not wanted or asset.listing.condition_id in wanted


def _page(request: Request, rows: list[Json]) -> Json:
    start, limit = request.number("cursor", 0), request.number("limit", DEFAULT_LIMIT)
    if start < 0 or not 1 <= limit <= MAX_LIMIT:
        raise RefusalError("invalid cursor or limit")
    end = start + limit
    pagination = {"has_more": end < len(rows), "next_cursor": str(end) if end < len(rows) else None}
    return {"data": rows[start:end], "pagination": pagination}


def _subject(wallet: str, asset: Asset) -> Json:
    return {
        "proxy_wallet": wallet,
        "token_id": asset.id,
        "condition_id": asset.listing.condition_id,
        "outcome": asset.outcome,
        "outcome_index": asset.index,
        "title": asset.listing.row.get("question"),
        "slug": asset.listing.row.get("slug"),
        "event_slug": asset.listing.event.get("slug"),
    }


def _trade(transfer: Transfer) -> Json:
    fill = transfer.fill
    return _subject(fill.order.wallet, fill.order.asset) | {
        "side": fill.order.side,
        "size": fill.shares / ONE,
        "price": fill.price / ONE,
        "timestamp": int(transfer.stage.at),
        "transaction_hash": transfer.stage.transaction_hash,
    }


def _position(wallet: str, asset: Asset, held: int, fills: list[Fill]) -> Json:
    """Shares are priced at the average of all buys, and valued at the book's midpoint."""
    buys, sells = ([fill for fill in fills if fill.order.side == side] for side in ("BUY", "SELL"))
    bought, spent = sum(fill.shares for fill in buys), sum(fill.cash for fill in buys)
    average = spent / bought if bought else 0
    cost = held * average
    fees = sum(fill.fee for fill in buys) * min(held / bought, 1) if bought else 0
    book = asset.listing.market.book
    price = asset.token.price((book.best("BUY") + book.best("SELL")) // 2)
    value = held * price / ONE
    realized = sum(fill.cash - fill.shares * average for fill in sells)
    millionths = {
        "current_size": held,
        "total_size": max(bought, held),
        "avg_price": average * ONE,
        "entry_cost_usdc": cost,
        "entry_fees_usdc": fees,
        "total_cost_usdc": cost + fees,
        "current_price": price,
        "current_value": value,
        "realized_pnl": realized,
        "unrealized_pnl": value - cost,
        "total_pnl": realized + value - cost,
    }
    return {
        **_subject(wallet, asset),
        **{name: round(amount) / ONE for name, amount in millionths.items()},
        "percent_pnl": round(100 * (value - cost) / cost, 4) if cost else 0,
        "percent_realized_pnl": round(100 * realized / spent, 4) if spent else 0,
        "status": "OPEN" if held else "CLOSED",
        "redeemable": False,
        "negative_risk": asset.listing.neg_risk,
        "archived": False,
        "verified": False,
    }
