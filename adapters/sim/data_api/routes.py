"""The Data API's queries, each answered as of what the indexer has seen."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import get_args

from pm_engine.adapters.sim.chain.contracts import APPROVALS, PUSD
from pm_engine.adapters.sim.chain.evm import CHAIN_ID, MAX_UINT
from pm_engine.adapters.sim.chain.state import Act, Chain, IncomeKind
from pm_engine.adapters.sim.clob.exchange import Exchange
from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.data_api.activity_rows import ACT_TYPES, act_row, payment_row
from pm_engine.adapters.sim.data_api.market_trades import market_trades_reply
from pm_engine.adapters.sim.data_api.price_history import price_history_reply
from pm_engine.adapters.sim.data_api.query import (
    Cache,
    choice_of,
    conditions_of,
    event_ids_of,
    invalid,
    page_of,
    user_of,
)
from pm_engine.adapters.sim.data_api.rows import (
    Position,
    Transfer,
    position_row,
    redemption_rows,
    resolution_row,
    trade_row,
)
from pm_engine.adapters.sim.data_api.tokens import tokens_reply
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.past.markets import Past
from pm_engine.adapters.sim.rest import RefusalError, Request, Routes
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import ONE, Json

DUST_SHARES = 0.1  # a smaller holding is not listed, unless `filter_amount` asks
RETIRED_PATHS = ("/data-api/positions", "/data-api/activity", "/data-api/trades")
ACTIVITY_TYPES = ("TRADE", "REDEEM", *ACT_TYPES.values(), *get_args(IncomeKind))
STATUSES = ("OPEN", "REDEEMABLE", "REDEEMABLE_LOST", "MERGEABLE", "CLOSED")


class DataApi:
    def __init__(self, exchange: Exchange, chain: Chain, past: Past, timeline: Timeline, faults: Faults) -> None:
        self._past = past
        self._exchange = exchange
        self._chain = chain
        self._timeline = timeline
        self._faults = faults
        cache = Cache(timeline, faults)
        self.routes: Routes = {
            "GET /data-api/v2/positions": cache.in_front_of(self._positions, seconds=5),
            "GET /data-api/v2/activity": cache.in_front_of(self._activity, seconds=15),
            "GET /data-api/v2/trades": cache.in_front_of(self._trades, seconds=300),
            "GET /data-api/v2/prices-history": cache.in_front_of(self._price_history, seconds=0),
            "GET /data-api/v2/resolutions": cache.in_front_of(self._resolutions, seconds=0),
            "GET /data-api/v2/approvals": cache.in_front_of(self._approvals, seconds=0),
            "GET /data-api/v2/tokens": cache.in_front_of(partial(tokens_reply, chain), seconds=0),
            **{f"GET {path}": _retired for path in RETIRED_PATHS},
        }

    def _positions(self, request: Request) -> Json:
        wallet = user_of(request)
        conditions = conditions_of(request)
        rows = []
        status = choice_of(request, "status", *STATUSES)
        least_shares, least_value = _floors(request)
        positions = self._indexed_positions(wallet)
        for position in positions.values():
            market = position.asset.listing
            paired = all(asset.id in positions and positions[asset.id].held > 0 for asset in market.assets)
            passes = {
                "OPEN": position.held > 0,
                "REDEEMABLE": position.redeemable,
                "REDEEMABLE_LOST": position.redeemable and not position.asset.payout,
                "MERGEABLE": paired and not position.resolved,
                "CLOSED": position.held == 0 and bool(position.fills or position.redeemed or position.minted),
            }
            if passes[status] and _among(conditions, market):
                rows.append(position_row(wallet, position) | {"mergeable": passes["MERGEABLE"]})
        if status == "CLOSED":
            return page_of(request, sorted(rows, key=lambda row: -row["realized_pnl"]))
        rows = [row for row in rows if row["current_size"] >= least_shares and row["current_value"] >= least_value]
        return page_of(request, sorted(rows, key=lambda row: -row["current_value"]))

    def _activity(self, request: Request) -> Json:
        wallet = user_of(request)
        kinds = set(request.parameter("type").split(",")) if "type" in request.query else set(ACTIVITY_TYPES)
        if request.allows("exclude_deposits_withdrawals", "true"):  # even if `type` asks for them
            kinds -= {"DEPOSIT", "WITHDRAWAL"}
        shows = self._filter(request)
        holdings = self._chain[wallet]
        rows = []
        if "side" not in request.query:
            for act in reversed(holdings.acts):
                if ACT_TYPES[act.kind] in kinds and shows(act.subject_id, act.at):
                    rows.append(act_row(wallet, act, self._market_behind(act)))
            for payment in reversed(holdings.payments):
                if payment.kind in kinds and shows("", payment.at):
                    rows.append(payment_row(wallet, payment))
        if "REDEEM" in kinds and "side" not in request.query:
            for redemption in reversed(holdings.redemptions):
                if shows(redemption.market.condition_id, redemption.at):
                    rows += redemption_rows(wallet, redemption, self._faults.redeem_rows)
        if "TRADE" in kinds:
            for transfer in self._history(request):
                rows.append(trade_row(transfer) | {"type": "TRADE", "usdc_size": abs(transfer.fill.cash_change) / ONE})
        rows.sort(key=lambda row: -row["timestamp"])
        if choice_of(request, "sort_direction", "DESC", "ASC") == "ASC":
            rows.reverse()
        return page_of(request, rows)

    def _resolutions(self, request: Request) -> Json:
        conditions = conditions_of(request)
        event_ids = event_ids_of(request)
        if bool(conditions) == bool(event_ids):
            raise invalid("provide exactly one of 'question_id', 'condition', or 'event_id'", "condition")
        markets = [market for each in conditions if (market := self._listing(each))]
        if event_ids:
            listings = [*self._exchange.listings.values(), *(market.listing for market in self._past.markets)]
            markets = [market for market in listings if market.event["id"] in event_ids]
        return {"data": [resolution_row(market, self._known_by) for market in markets]}

    def _listing(self, condition_id: str) -> Listing | None:
        past = self._past.by_condition.get(condition_id)
        return past.listing if past else self._exchange.listings.get(condition_id)

    def _price_history(self, request: Request) -> Json:
        return price_history_reply(
            self._past, self._exchange.assets, request, self._known_by, self._faults.data_api_page_size
        )

    def _trades(self, request: Request) -> Json:
        if "user" not in request.query:
            return market_trades_reply(self._past, request, self._known_by, self._faults.data_api_page_size)
        taker_only = request.allows("taker_only", "true")
        return page_of(request, [trade_row(each) for each in self._history(request) if each.as_taker or not taker_only])

    def _approvals(self, request: Request) -> Json:
        def row(token: str, spender: str) -> Json:
            allowance = self._chain[wallet].allowances[token, spender]
            amount = "max" if allowance == MAX_UINT else str(allowance)
            kind = {"standard": "ERC20", "amount": amount} if token == PUSD else {"standard": "ERC1155"}
            return {"token": token, "spender": spender, "approved": allowance > 0, **kind}

        wallet = user_of(request)
        return {"data": {"address": wallet, "chain_id": CHAIN_ID, "contracts": [row(*each) for each in APPROVALS]}}

    def _indexed_positions(self, wallet: str) -> dict[str, Position]:
        """What the wallet holds, leaving out the changes that the indexer has yet to see."""
        holdings = self._chain[wallet]
        positions = {}
        for token_id, held in holdings.shares.items():
            if not (asset := self._chain.assets.get(token_id)):
                continue
            resolved = bool(asset.listing.payouts) and asset.listing.resolution_steps[-1].at <= self._known_by
            positions[token_id] = Position(asset, held, resolved)
        for transfer in self._transfers(wallet):
            position = positions[transfer.fill.order.token_id]
            if transfer.stage.at <= self._known_by:
                position.fills += transfer.fill.fills
                position.changed_at = transfer.stage.at
            else:
                position.held -= sum(fill.share_change for fill in transfer.fill.fills)
        for act in holdings.acts:
            for token_id in act.shares.keys() & positions.keys():
                if act.at <= self._known_by:
                    positions[token_id].add_act(act)
                else:
                    positions[token_id].held -= act.shares[token_id]
        for redemption in holdings.redemptions:
            for token_id, burnt in redemption.shares.items():
                if redemption.at <= self._known_by:
                    positions[token_id].redeemed += burnt
                    positions[token_id].changed_at = redemption.at
                else:
                    positions[token_id].held += burnt
        return positions

    def _history(self, request: Request) -> list[Transfer]:
        shows = self._filter(request)
        transfers = list(self._transfers(user_of(request), since=request.number("start", 0)))
        return [
            transfer
            for transfer in reversed(transfers)
            if shows(transfer.fill.order.asset.listing.condition_id, transfer.stage.at)
            and request.allows("side", transfer.fill.order.side.lower())
        ]

    def _filter(self, request: Request) -> Callable[[str, float], bool]:
        """Whether a request lists what happened in a condition at a time."""
        start = request.number("start", 0)
        end = request.number("end", 0) or 2**63
        conditions = conditions_of(request)
        known_by = self._known_by

        def shows(condition_id: str, at: float) -> bool:
            return at <= known_by and start <= int(at) <= end and (not conditions or condition_id in conditions)

        return shows

    def _market_behind(self, act: Act) -> Listing | None:
        """The market acted on, or one of the event's."""
        if act.subject_id and act.kind not in ("split", "merge"):
            event = self._chain.events.get(int(act.subject_id, 16))
            return next(iter(event.markets.values())) if event else None
        return self._chain.markets.get(act.subject_id)

    def _transfers(self, wallet: str, since: float = 0) -> Iterator[Transfer]:
        for trade in self._exchange.accounts[wallet].trades:
            if trade.stages[-1].at < since:
                continue
            if stage := next((each for each in trade.stages if each.status == "CONFIRMED"), None):
                own = (fill for fill in trade.chain_fills if fill.order.wallet == wallet)
                yield from (Transfer(fill, stage, fill.order is trade.taker) for fill in own)

    @property
    def _known_by(self) -> float:
        return self._timeline.now - self._faults.data_api_lag


def _retired(request: Request) -> Json:
    raise RefusalError("this route is retired; use /v2", 410)


def _floors(request: Request) -> tuple[float, float]:
    """The fewest shares and the least value that a listed position has. A bad amount counts as none given."""
    by_cash = choice_of(request, "filter_type", "TOKENS", "CASH") == "CASH"
    try:
        amount = float(request.parameter("filter_amount"))
    except ValueError:
        return DUST_SHARES, 0
    return (DUST_SHARES, amount) if by_cash else (amount, 0)


def _among(conditions: list[str], market: Listing) -> bool:
    return not conditions or market.condition_id in conditions
