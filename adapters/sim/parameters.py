"""The query parameters and JSON fields that the venue knows, by its specs and its SDKs.

The venue ignores any other, so a misspelt filter would pass unnoticed. A strict world refuses it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from pm_engine.adapters.sim.data_api.query import canonical_name
from pm_engine.adapters.sim.data_api.routes import RETIRED_PATHS
from pm_engine.adapters.sim.rest import Request, decode

# The fields of an object, or of each object in an array. None stands for a value whose inside is not checked.
Fields = Mapping[str, "Fields | None"]


def _fields(names: str = "", **nested: Fields) -> Fields:
    return {**dict.fromkeys(names.split()), **nested}


_GAMMA = (
    "limit order ascending after_cursor offset id slug closed version cyom game_id locale tag_id related_tags "
    "tag_match start_date_min start_date_max end_date_min end_date_max"
)
_DATA_PAGE = "user condition_id event_id limit cursor start end"
_BALANCE = "asset_type token_id signature_type"

# By path. A path that is not here takes no parameter.
PARAMETERS = {
    "/gamma/events/keyset": (
        f"{_GAMMA} live ended featured featured_order title_search liquidity_min liquidity_max volume_min volume_max "
        "start_time_min start_time_max tag_slug exclude_tag_id series_id event_date event_week recurrence created_by "
        "parent_event_id partner_slug include_children include_chat include_template include_best_lines"
    ),
    "/gamma/markets/keyset": (
        f"{_GAMMA} decimalized clob_token_ids condition_ids position_ids question_ids request_ids onchain_event_ids "
        "market_maker_address liquidity_num_min liquidity_num_max volume_num_min volume_num_max rewards_min_size "
        "rfq_enabled resolution_status uma_resolution_status sports_market_types include_tag"
    ),
    "/gamma/series": (
        "limit offset order ascending slug categories_ids categories_labels closed include_chat recurrence "
        "exclude_events locale"
    ),
    "/gamma/series/*": "include_chat locale",
    **dict.fromkeys(("/book", "/tick-size", "/neg-risk", "/fee-rate"), "token_id"),
    "/data/orders": "id market asset_id next_cursor",
    "/data/trades": "id market asset_id maker_address before after next_cursor",
    "/balance-allowance": _BALANCE,
    "/balance-allowance/update": _BALANCE,
    "/data-api/v2/positions": (
        f"{_DATA_PAGE} status title filter_type filter_amount include_archived sort_by sort_direction"
    ),
    "/data-api/v2/activity": f"{_DATA_PAGE} type side sort_by sort_direction exclude_deposits_withdrawals",
    "/data-api/v2/trades": f"{_DATA_PAGE} side taker_only filter_type filter_amount",
    "/data-api/v2/prices-history": "token_id interval start end as_of bucket_seconds limit cursor",
    "/data-api/v2/resolutions": "condition_id event_id question_id",
    "/data-api/v2/approvals": "user",
    "/data-api/v2/tokens": "condition_id token_id",
    "/order-scoring": "order_id",
    "/orders-scoring": "order_ids",
    **dict.fromkeys(("/relayer/deployed", "/relayer/nonce", "/relayer/relay-payload"), "address type"),
    "/relayer/v1/account/transactions/params": "address type",
    "/relayer/transaction": "id",
}

_ORDER = _fields(
    "owner orderType postOnly deferExec",
    order=_fields(
        "salt maker signer tokenId makerAmount takerAmount side signatureType timestamp metadata builder "
        "expiration signature"
    ),
)
_PRICE_FILTER = _fields("symbol provider window_seconds")
_RPC = _fields("jsonrpc id method params")

# By method and path. A route that is not here takes no field.
BODIES = {
    "POST /order": _ORDER,
    "POST /orders": _ORDER,
    "DELETE /order": _fields("orderID"),
    "DELETE /cancel-market-orders": _fields("market asset_id"),
    "POST /v1/heartbeats": _fields("heartbeat_id"),
    "POST /books": _fields("token_id side"),
    "POST /rpc": _RPC,
    "POST /rpc/": _RPC,
    "POST /relayer/submit": _fields(
        "type from to proxyWallet data value nonce signature metadata",
        depositWalletParams=_fields("depositWallet deadline", calls=_fields("target value data")),
        signatureParams=_fields(
            "gasPrice gasLimit relay relayHub relayerFee operation safeTxnGas baseGas gasToken refundReceiver"
        ),
    ),
}

FRAMES = {
    "/ws/market": _fields("type operation assets_ids custom_feature_enabled initial_dump level"),
    "/ws/user": _fields("type operation markets", auth=_fields("apiKey secret passphrase")),
    "/ws/rtds": _fields("action", subscriptions=_fields("topic type filters")),
    "/ws/price": _fields(
        "op rid channel chainlink_api_key chainlinkApiKey",
        auth=_fields("apiKey secret passphrase"),
        filter=_PRICE_FILTER,
        subscriptions=_fields("channel", filter=_PRICE_FILTER),
    ),
    "/ws/sports": _fields(),
}


def unknown_in_request(request: Request) -> list[str]:
    if request.path in RETIRED_PATHS:
        return []
    any_last_segment = f"{request.path.rpartition('/')[0]}/*"
    known = (PARAMETERS.get(request.path) or PARAMETERS.get(any_last_segment, "")).split()
    names = map(canonical_name, request.query) if request.path.startswith("/data-api/") else request.query
    unknown = [f"parameter {name}" for name in names if name not in known]
    return unknown + _unknown_in_json(request.body, BODIES.get(f"{request.method} {request.path}", {}))


def unknown_in_frame(path: str, frame: str | bytes) -> list[str]:
    return _unknown_in_json(frame, FRAMES[path])


def _unknown_in_json(text: str | bytes, fields: Fields) -> list[str]:
    value = decode(text, object)
    items = value if isinstance(value, list) else [value]
    return list(dict.fromkeys(f"field {name}" for name in _unknown_fields(items, fields)))


def _unknown_fields(items: list[Any], fields: Fields) -> Iterator[str]:
    for item in items:
        if not isinstance(item, dict):
            continue
        for name, value in item.items():
            if name not in fields:
                yield name
            elif (nested := fields[name]) is not None:
                inner = value if isinstance(value, list) else [value]
                yield from (f"{name}.{each}" for each in _unknown_fields(inner, nested))
