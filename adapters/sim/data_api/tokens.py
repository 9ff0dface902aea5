"""`/v2/tokens`: the tokens of a condition or of a whole neg-risk event, or the tokens with these ids."""

import re

from pm_engine.adapters.sim.chain.ids import id_text
from pm_engine.adapters.sim.chain.state import Chain
from pm_engine.adapters.sim.clob.listing import Asset
from pm_engine.adapters.sim.data_api.query import MAX_EVENT_ID, invalid
from pm_engine.adapters.sim.rest import Request
from pm_engine.adapters.sim.wire import ONE, Json, padded

MOST_CONDITIONS = 10
MOST_TOKENS = 50


def tokens_reply(chain: Chain, request: Request) -> Json:
    """Unknown ids are left out. So is a synthetic Other, which is in no market."""
    conditions = _selector(request, "condition_id", "0x([0-9a-f]{62}|[0-9a-f]{64})", MOST_CONDITIONS)
    token_ids = _selector(request, "token_id", "[0-9]{1,78}", MOST_TOKENS)
    if bool(conditions) == bool(token_ids):
        raise invalid("provide exactly one of 'token_id' or 'condition'", "condition")
    assets = [chain.assets[token_id] for token_id in token_ids if token_id in chain.assets]
    for condition_id in map(padded, conditions):
        if event := chain.events.get(int(condition_id, 16)):  # in v2 this is also the id of its first condition
            assets += [asset for _, market in sorted(event.markets.items()) for asset in market.assets]
        elif market := chain.markets.get(condition_id):
            assets += market.assets
    return {"data": [_row(asset) for asset in dict.fromkeys(assets) if "id" in asset.listing.row]}


def _selector(request: Request, name: str, pattern: str, most: int) -> list[str]:
    values = [each for each in request.parameter(name).lower().split(",") if each]
    if len(set(values)) > most or not all(re.fullmatch(pattern, each) for each in values):
        raise invalid(f"{name} takes at most {most} well-formed ids", name)
    return values


def _row(asset: Asset) -> Json:
    market = asset.listing
    event_id = str(market.event["id"])
    module = "neg_risk" if market.neg_risk else "binary"
    return {
        "token_id": asset.id,
        "condition_id": market.condition_id,
        "structural_condition_id": market.condition_id if market.is_v2 else None,
        "module": module if market.is_v2 else "v1_ctf",
        "outcome_index": asset.index,
        "clob_index": asset.index,
        "outcome": asset.outcome,
        "opposite_token_id": market.assets[1 - asset.index].id,
        "resolved": bool(market.payouts),
        "final_price": None if asset.payout is None else asset.payout / ONE,
        "title": market.row.get("question"),
        "market_slug": market.row.get("slug"),
        "closed": market.closed,
        "neg_risk": market.neg_risk,
        "neg_risk_market_id": None if market.neg_risk_id is None else id_text(market.neg_risk_id),
        "question_index": market.question_index,
        "event_id": int(event_id) if event_id.isdigit() and int(event_id) <= MAX_EVENT_ID else None,
        "event_slug": market.event.get("slug"),
    }
