"""The rows of `/activity` that name no token: splits, merges, conversions, income, deposits and withdrawals."""

from pm_engine.adapters.sim.chain.state import Act, ActKind, Payment
from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.wire import ONE, Json

NO_OUTCOME = 999
ACT_TYPES: dict[ActKind, str] = {
    "split": "SPLIT",
    "merge": "MERGE",
    "convert": "CONVERSION",
    "horizontal_split": "SPLIT",
    "horizontal_merge": "MERGE",
    "deposit": "DEPOSIT",
    "withdrawal": "WITHDRAWAL",
}
BLANK_FIELDS = (
    "condition_id token_id side outcome title slug event_slug icon name pseudonym bio profile_image "
    "profile_image_optimized"
)


def act_row(wallet: str, act: Act, market: Listing | None) -> Json:
    """`market` is the one acted on, or any of the event's. A conversion's row gives its shares, not its cash."""
    row = _row(wallet, ACT_TYPES[act.kind], act.amount, act.at, act.transaction_hash) | {"condition_id": act.subject_id}
    if market and act.kind in ("split", "merge"):
        row |= {"title": market.row.get("question", ""), "slug": market.row.get("slug", "")}
    elif market:
        row |= {"title": market.event.get("title", ""), "slug": market.event.get("slug", "")}
    return row | {"event_slug": market.event.get("slug", "") if market else ""}


def payment_row(wallet: str, payment: Payment) -> Json:
    return _row(wallet, payment.kind, payment.amount, payment.at, payment.transaction_hash)


def _row(wallet: str, kind: str, amount: int, at: float, transaction_hash: str) -> Json:
    return dict.fromkeys(BLANK_FIELDS.split(), "") | {
        "proxy_wallet": wallet,
        "type": kind,
        "size": amount / ONE,
        "usdc_size": amount / ONE,
        "price": 0,
        "outcome_index": NO_OUTCOME,
        "timestamp": int(at),
        "transaction_hash": transaction_hash,
    }
