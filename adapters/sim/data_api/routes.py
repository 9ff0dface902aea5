"""The Data API's queries, each answered as of what the indexer has seen."""

from collections.abc import Iterator

from adapters.sim.chain.contracts import APPROVALS, PUSD
from adapters.sim.chain.evm import CHAIN_ID, MAX_UINT
from adapters.sim.chain.state import Chain
from adapters.sim.clob.exchange import Exchange
from adapters.sim.clob.listing import Listing
from adapters.sim.clob.market_reads import padded
from adapters.sim.data_api.rows import Position, Transfer, position_row, redemption_row, resolution_row, trade_row
from adapters.sim.faults.board import Faults
from adapters.sim.rest import RefusalError, Request, Routes
from adapters.sim.timeline import Timeline
from adapters.sim.wire import ONE, Json

DEFAULT_LIMIT, MAX_LIMIT = 100, 1000
MOST_CONDITIONS = 20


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
            "GET /data-api/v2/resolutions": self._resolutions,
            "GET /data-api/v2/approvals": self._approvals,
            **{f"GET /data-api/{name}": _retired for name in ("positions", "activity", "trades")},
        }

    def _positions(self, request: Request) -> Json:
        wallet, conditions, rows = _user(request), _conditions(request), []
        positions = self._indexed_positions(wallet)
        for position in positions.values():
            market = position.asset.listing
            paired = all(asset.id in positions and positions[asset.id].held > 0 for asset in market.assets)
            passes = {
                "OPEN": position.held > 0,
                "REDEEMABLE": position.redeemable,
                "REDEEMABLE_LOST": position.redeemable and not position.asset.payout,
                "MERGEABLE": paired and not position.resolved,
                "CLOSED": position.held == 0 and bool(position.fills or position.redeemed),
            }
            if passes.get(request.parameter("status", "OPEN")) and _among(conditions, market):
                rows.append(position_row(wallet, position) | {"mergeable": passes["MERGEABLE"]})
        return _page(request, rows)

    def _activity(self, request: Request) -> Json:
        wallet, kinds, rows = _user(request), request.parameter("type", "TRADE,REDEEM").split(","), []
        if "REDEEM" in kinds and "side" not in request.query:
            redemptions = reversed(self._chain[wallet].redemptions)
            rows += [redemption_row(wallet, each) for each in redemptions if self._shows(request, each.market, each.at)]
        if "TRADE" in kinds:
            transfers = self._history(request)
            rows += [trade_row(each) | {"type": "TRADE", "usdc_size": each.fill.cash / ONE} for each in transfers]
        return _page(request, sorted(rows, key=lambda row: -row["timestamp"]))

    def _resolutions(self, request: Request) -> Json:
        if not (conditions := _conditions(request)):
            raise RefusalError("condition_id is required")
        markets = filter(None, map(self._exchange.listings.get, conditions))
        return {"data": [row for market in markets if (row := resolution_row(market, self._known_by))]}

    def _trades(self, request: Request) -> Json:
        taker_only = request.allows("taker_only", "true")
        return _page(request, [trade_row(each) for each in self._history(request) if each.as_taker or not taker_only])

    def _approvals(self, request: Request) -> Json:
        def row(token: str, spender: str) -> Json:
            allowance = self._chain[wallet].allowances[token, spender]
            amount = "max" if allowance == MAX_UINT else str(allowance)
            kind = {"standard": "ERC20", "amount": amount} if token == PUSD else {"standard": "ERC1155"}
            return {"token": token, "spender": spender, "approved": allowance > 0, **kind}

        wallet = _user(request)
        return {"data": {"address": wallet, "chain_id": CHAIN_ID, "contracts": [row(*each) for each in APPROVALS]}}

    def _indexed_positions(self, wallet: str) -> dict[str, Position]:
        """What the wallet holds, with all undone that the indexer has yet to see."""
        holdings, positions = self._chain[wallet], {}
        for token_id, held in holdings.shares.items():
            asset = self._exchange.assets[token_id]
            resolved = bool(asset.listing.payouts) and asset.listing.rulings[-1].at <= self._known_by
            positions[token_id] = Position(asset, held, resolved)
        for transfer in self._transfers(wallet):
            position = positions[transfer.fill.order.token_id]
            if transfer.stage.at <= self._known_by:
                position.fills.append(transfer.fill)
            else:
                position.held -= transfer.fill.share_change
        for redemption in holdings.redemptions:
            for token_id, burnt in redemption.shares.items():
                if redemption.at <= self._known_by:
                    positions[token_id].redeemed += burnt
                else:
                    positions[token_id].held += burnt
        return positions

    def _history(self, request: Request) -> list[Transfer]:
        return [
            transfer
            for transfer in reversed(list(self._transfers(_user(request))))
            if self._shows(request, transfer.fill.order.asset.listing, transfer.stage.at)
            and request.allows("side", transfer.fill.order.side.lower())
        ]

    def _shows(self, request: Request, market: Listing, at: float) -> bool:
        start, end = request.number("start", 0), request.number("end", 2**63)
        return at <= self._known_by and start <= int(at) <= end and _among(_conditions(request), market)

    def _transfers(self, wallet: str) -> Iterator[Transfer]:
        for trade in self._exchange.accounts[wallet].trades:
            if stage := next((each for each in trade.stages if each.status == "CONFIRMED"), None):
                yield from (Transfer(fill, stage, fill.order is trade.taker) for fill in trade.fills_of(wallet))

    @property
    def _known_by(self) -> float:
        return self._timeline.now - self._faults.data_api_lag


def _retired(request: Request) -> Json:
    raise RefusalError("this route is retired; use /v2", 410)


def _user(request: Request) -> str:
    if not (wallet := request.parameter("user").lower()):
        raise RefusalError("user is required")
    return wallet


def _conditions(request: Request) -> list[str]:
    wanted = [padded(each) for each in request.parameter("condition_id").split(",") if each]
    if len(wanted) > MOST_CONDITIONS:
        raise RefusalError(f"at most {MOST_CONDITIONS} condition ids")
    return wanted


def _among(conditions: list[str], market: Listing) -> bool:
    return not conditions or market.condition_id in conditions


def _page(request: Request, rows: list[Json]) -> Json:
    start, limit = request.number("cursor", 0), request.number("limit", DEFAULT_LIMIT)
    if start < 0 or not 1 <= limit <= MAX_LIMIT:
        raise RefusalError("invalid cursor or limit")
    end = start + limit
    pagination = {"has_more": end < len(rows), "next_cursor": str(end) if end < len(rows) else None}
    return {"data": rows[start:end], "pagination": pagination}
