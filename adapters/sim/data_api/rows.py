"""The rows of the Data API's listings."""

from datetime import UTC, datetime

import attrs

from adapters.sim.chain.state import Redemption
from adapters.sim.clob.listing import Asset, Listing
from adapters.sim.clob.records import Fill, Stage
from adapters.sim.wire import ONE, Json


@attrs.frozen
class Transfer:
    """A wallet's fill, as the chain recorded it."""

    fill: Fill
    stage: Stage
    as_taker: bool


@attrs.define
class Position:
    asset: Asset
    held: int
    resolved: bool
    fills: list[Fill] = attrs.Factory(list)
    redeemed: int = 0

    @property
    def redeemable(self) -> bool:
        """Also true of a loser, whose redemption pays nothing."""
        return self.resolved and self.held > 0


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


def trade_row(transfer: Transfer) -> Json:
    fill = transfer.fill
    return _subject(fill.order.wallet, fill.order.asset) | {
        "side": fill.order.side,
        "size": fill.shares / ONE,
        "price": fill.price / ONE,
        "timestamp": int(transfer.stage.at),
        "transaction_hash": transfer.stage.transaction_hash,
    }


def position_row(wallet: str, position: Position) -> Json:
    """Shares cost the average of all buys."""
    asset, held, fills = position.asset, position.held, position.fills
    buys, sells = ([fill for fill in fills if fill.order.side == side] for side in ("BUY", "SELL"))
    bought, spent = sum(fill.shares for fill in buys), sum(fill.cash for fill in buys)
    average = spent / bought if bought else 0
    cost = held * average
    fees = sum(fill.fee for fill in buys) * min(held / bought, 1) if bought else 0
    value = held * asset.price / ONE
    realized = sum(fill.cash - fill.shares * average for fill in sells)
    realized += asset.payout_for(position.redeemed) - position.redeemed * average
    millionths = {
        "current_size": held,
        "total_size": max(bought, held),
        "avg_price": average * ONE,
        "entry_cost_usdc": cost,
        "entry_fees_usdc": fees,
        "total_cost_usdc": cost + fees,
        "current_price": asset.price,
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
        "status": "REDEEMABLE" if position.redeemable else "OPEN" if held else "CLOSED",
        "redeemable": position.redeemable,
        "negative_risk": asset.listing.neg_risk,
        "archived": False,
        "verified": False,
    }


def redemption_row(wallet: str, redemption: Redemption) -> Json:
    burnt = [asset for asset in redemption.market.assets if redemption.shares[asset.id]]
    no_one_outcome = {"token_id": "", "outcome": "", "outcome_index": 999} if len(burnt) > 1 else {}
    return _subject(wallet, burnt[0]) | {
        **no_one_outcome,
        "type": "REDEEM",
        "size": redemption.shares.total() / ONE,
        "usdc_size": redemption.cash / ONE,
        "timestamp": int(redemption.at),
        "transaction_hash": redemption.transaction_hash,
    }


def resolution_row(market: Listing, known_by: float) -> Json | None:
    """Nothing until an outcome has been proposed."""
    if not (rulings := [ruling for ruling in market.rulings if ruling.at <= known_by]):
        return None
    latest, disputed = rulings[-1], any(ruling.status == "disputed" for ruling in rulings)
    moment = f"{datetime.fromtimestamp(latest.at, UTC):%Y-%m-%dT%H:%M:%SZ}"
    row = {
        "condition_id": market.condition_id,
        "status": "reproposed" if disputed and latest.status == "proposed" else latest.status,
        "was_disputed": disputed,
        "extended_review": False,
        "new_version_q": False,
        "last_update_timestamp": moment,
    }
    return row | {"payouts": market.payouts, "resolved_at": moment} if latest.status == "resolved" else row
