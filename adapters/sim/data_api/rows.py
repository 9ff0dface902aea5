"""The rows of the Data API's listings."""

from datetime import UTC, datetime

import attrs

from pm_engine.adapters.sim.chain.state import Act, Redemption
from pm_engine.adapters.sim.clob.listing import Asset, Listing, ResolutionStep
from pm_engine.adapters.sim.clob.records import ChainFill, Fill, Stage
from pm_engine.adapters.sim.faults.settings import RedeemRows
from pm_engine.adapters.sim.wire import ONE, Json, Side, digest

UNSET_PRICE = "69"


@attrs.frozen
class Transfer:
    """A wallet's fill, as the chain recorded it."""

    fill: ChainFill
    stage: Stage
    as_taker: bool


@attrs.define
class Position:
    asset: Asset
    held: int
    resolved: bool
    fills: list[Fill] = attrs.Factory(list)
    redeemed: int = 0
    minted: int = 0  # by splits and conversions
    minted_cost: float = 0
    changed_at: float = 0

    def add_act(self, act: Act) -> None:
        """The cash of a split is spread evenly over the tokens that it makes. A conversion's cost nothing."""
        if (change := act.shares[self.asset.id]) > 0:
            self.minted += change
            self.minted_cost += max(0, -act.cash) / len(act.shares)
        self.changed_at = max(self.changed_at, act.at)

    @property
    def redeemable(self) -> bool:
        """Whether it can be redeemed. A loser can too, though it pays nothing."""
        return self.resolved and self.held > 0


def _subject(wallet: str, asset: Asset) -> Json:
    return {
        "proxy_wallet": wallet,
        "token_id": asset.id,
        "condition_id": asset.listing.condition_id,
        "outcome": asset.outcome,
        "outcome_index": asset.index,
        "title": asset.listing.row.get("question", ""),
        "slug": asset.listing.row.get("slug", ""),
        "event_slug": asset.listing.event.get("slug"),
        **dict.fromkeys(("icon", "name", "profile_image"), ""),
    }


def trade_row(transfer: Transfer) -> Json:
    fill = transfer.fill
    order = fill.order
    stage = transfer.stage
    return fill_row(order.wallet, order.asset, order.side, fill.shares, fill.price, stage.at, stage.transaction_hash)


def fill_row(
    wallet: str, asset: Asset, side: Side, shares: int, price: float, at: float, transaction_hash: str
) -> Json:
    return _subject(wallet, asset) | {
        **dict.fromkeys(("pseudonym", "bio", "profile_image_optimized"), ""),
        "side": side,
        "size": shares / ONE,
        "price": price,
        "timestamp": int(at),
        "transaction_hash": transaction_hash,
    }


def position_row(wallet: str, position: Position) -> Json:
    """A row of `/positions`. Its shares cost the average of all that came in."""
    asset = position.asset
    held = position.held
    fills = position.fills
    buys, sells = ([fill for fill in fills if fill.order.side == side] for side in ("BUY", "SELL"))
    bought = sum(fill.shares for fill in buys) + position.minted
    spent = sum(fill.cash for fill in buys) + position.minted_cost
    average = spent / bought if bought else 0
    cost = held * average
    fees = sum(fill.fee for fill in buys) * min(held / bought, 1) if bought else 0
    value = held * asset.price / ONE
    realized = sum(fill.cash - fill.shares * average for fill in sells)
    realized += asset.payout_for(position.redeemed) - position.redeemed * average
    opposite = asset.listing.assets[1 - asset.index]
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
        "event_id": asset.listing.event["id"],
        "end_date": (asset.listing.row.get("endDate") or "1970-01-01")[:10],
        "opposite_outcome": opposite.outcome,
        "opposite_token_id": opposite.id,
        "last_event_at": int(position.changed_at),
        "archived": False,
        "verified": False,
    }


def redemption_rows(wallet: str, redemption: Redemption, form: RedeemRows) -> list[Json]:
    """One row for each outcome burnt, a loser's with no cash. The older, combined form names no outcome."""

    def row(asset: Asset, shares: int, cash: int) -> Json:
        return _subject(wallet, asset) | {
            "type": "REDEEM",
            "side": "",
            "price": 0,
            "size": shares / ONE,
            "usdc_size": cash / ONE,
            "timestamp": int(redemption.at),
            "transaction_hash": redemption.transaction_hash,
        }

    burnt = {asset: redemption.shares[asset.id] for asset in redemption.market.assets if redemption.shares[asset.id]}
    if form == "missing":
        return []
    if form == "combined":
        whole = row(redemption.market.assets[0], redemption.shares.total(), redemption.cash)
        return [whole | {"token_id": "", "outcome": "", "outcome_index": 999}]
    return [row(asset, shares, asset.payout_for(shares)) for asset, shares in burnt.items()]


def resolution_row(market: Listing, known_by: float) -> Json:
    """A market has a row from its listing on. An unresolved v1 market's row is that of its UMA question."""
    resolution_steps = [step for step in market.resolution_steps if step.at <= known_by]
    disputed = any(step.status not in ("proposed", "resolved") for step in resolution_steps)
    changed_at = resolution_steps[-1].at if resolution_steps else market.listed_at
    moment = f"{datetime.fromtimestamp(changed_at, UTC):%Y-%m-%dT%H:%M:%SZ}"
    row: Json = {
        "condition_id": market.condition_id,
        "status": _resolution_status(market, resolution_steps, disputed=disputed),
        "extended_review": False,
        "was_disputed": disputed,
        "new_version_q": False,
        "transaction_hash": "",
        "log_index": "",
        "last_update_timestamp": moment,
    }
    if market.is_v2:
        row["market_type"] = "INCREMENTAL_NEGRISK" if market.neg_risk else "BINARY"
        row["was_arbitrated"] = any(step.status == "arbitration" for step in resolution_steps)
    if row["status"] == "resolved":
        row |= {"payouts": market.payouts, "resolution_source": "reported", "resolved_at": moment}
    elif not market.is_v2:
        row |= dict.fromkeys(("proposed_price", "reproposed_price", "price"), UNSET_PRICE)
        question_id = market.row.get("questionID") or "0x" + digest(market.condition_id)
        row |= {"question_id": question_id, "last_update_timestamp": str(int(changed_at))}
    return row


def _resolution_status(market: Listing, resolution_steps: list[ResolutionStep], *, disputed: bool) -> str:
    if not resolution_steps:
        return "active" if market.is_v2 else "posed"
    return "reproposed" if disputed and resolution_steps[-1].status == "proposed" else resolution_steps[-1].status
