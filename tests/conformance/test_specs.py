"""All that the engine and the simulator say to each other, checked against the venue's published specs.

The specs are older than protocol v2, so the SDK and captured payloads win over them. They do not cover the Data API,
the node, the geoblock route or the trade feed.
"""

import json
import os
import re
from pathlib import Path

import attrs
import pytest

from pm_engine.adapters.polymarket.contracts import is_position_id
from tests.conformance.calls import record_both
from tests.conformance.engine_run import record_engine_run
from tests.conformance.known import assert_only_known
from tests.conformance.recording import Exchange, Frame
from tests.conformance.specs import Specs

DIFFERENCES = {
    "The SDK: protocol v2": [
        "GET /gamma/*/keyset ?version: not in the spec",
        "Event.version: not in the spec",
        "Market.version: not in the spec",
        "Market.positionIds: not in the spec",
        "Market.resolutionStatus: not in the spec",
        "Market.onchainEventId: not in the spec",
        "GET /balance-allowance* request: 'CONDITIONAL-V2' is not listed",
    ],
    "The SDK: 3 is the signature type of a deposit wallet": [
        "GET /balance-allowance* request: 3 is not listed",
        "POST /order* request order.signatureType: 3 is not listed",
    ],
    "The SDK: a deposit wallet's transactions": [
        "GET /relayer/transactions 200 type: 'WALLET' is not listed",
        "GET /relayer/v1/account/transactions/{id}: not in the spec",
        "POST /relayer/submit request type: 'WALLET' is not listed",
        "SubmitRequest.depositWalletParams: not in the spec",
        "SubmitRequest.metadata: not in the spec",
        "SubmitRequest.data: missing",
        "SubmitRequest.proxyWallet: missing",
        "SubmitRequest.signatureParams: missing",
        "SubmitResponse.transactionHash: not in the spec",
    ],
    "The SDK leaves it out too": [
        "GET /data/trades request: Missing required query parameter: maker_address",
    ],
    "The SDK's models": [
        "HeartbeatErrorResponse.error: missing",
        "HeartbeatErrorResponse.error_msg: not in the spec",
        "NewMarketEvent.fees_enabled: not in the spec",
        "RECEIVE /ws/user order_type: 'FAK' is not listed",
    ],
    "The SDK's models: a trade may have no hash yet, and then it is empty": [
        "GET /data/trades 200 data.transaction_hash: wrong pattern",
    ],
    "The SDK takes a 425 for a restart of the matching engine": [
        "POST /order 425: Unknown response http status: 425",
    ],
    "The SDK reads no body here, and neither do we": [
        "GET /balance-allowance/update 200: Missing response data",
    ],
    "The SDK reads any other status as a refusal, which is how a batch's entry is refused": [
        "POST /orders 200 status: '' is not listed",
    ],
    "Integrators' reports": [
        "GET /v1/user/rate-limit-tier: not in the spec",
    ],
    "py-clob-client-v2, and a capture": [
        "GET /markets/{id}: not in the spec",
    ],
    "Captures": [
        "Event.negRiskAugmented: not in the spec",
        "Market.feeType: not in the spec",
        "Market.negRisk: not in the spec",
        "Market.negRiskMarketID: not in the spec",
        "BookEvent.last_trade_price: not in the spec",
        "BookEvent.tick_size: not in the spec",
        "GET /data/orders 200 data.status: 'LIVE' is not listed",
        "RECEIVE /ws/market event_message: wrong type",
    ],
    "Users' reports of an order from a restricted region": [
        "POST /order 403: Unknown response http status: 403",
    ],
    "The venue's docs": [
        "RECEIVE /ws/user auto_redeem: not in the spec",
    ],
    "The venue's announcement of its new matching engine": [
        "BookEvent.epoch: not in the spec",
        "BookEvent.seq: not in the spec",
        "PriceChangeMessage.epoch: not in the spec",
        "PriceChangeMessage.seq: not in the spec",
    ],
    "A user's log of a FAK that found no match. The engine does not read it": [
        "ErrorResponse.orderID: not in the spec",
    ],
}
# The statuses of each route's replies, and the kinds of each socket's messages, that the run must meet
COVERED = {
    "GET /time": {200},
    "GET /auth/derive-api-key": {400},
    "POST /auth/api-key": {200},
    "GET /auth/ban-status/closed-only": {200},
    "GET /relayer/relayer/api/keys": {200},
    "POST /relayer/submit": {200},
    "GET /gamma/events/keyset": {200},
    "GET /gamma/markets/keyset": {200},
    "GET /markets/{id}": {200},
    "POST /books": {200},
    "POST /order": {200, 400, 403, 425, 503},
    "POST /orders": {200},
    "DELETE /order": {200},
    "DELETE /orders": {200},
    "POST /v1/heartbeats": {200, 400},
    "GET /data/orders": {200},
    "GET /data/trades": {200},
    "GET /balance-allowance": {200},
    "GET /balance-allowance/update": {200},
    "SEND /ws/market": {"market", "subscribe", "unsubscribe", "PING"},
    "RECEIVE /ws/market": {"book", "price_change", "last_trade_price", "tick_size_change", "best_bid_ask"}
    | {"new_market", "market_resolved", "PONG"},
    "SEND /ws/user": {"user", "PING"},
    "RECEIVE /ws/user": {"order", "trade", "auto_redeem", "PONG"},
}


@pytest.fixture(scope="module")
def specs():
    if not (folder := os.environ.get("PM_ENGINE_SPECS")):
        pytest.skip("set PM_ENGINE_SPECS to a folder of the venue's OpenAPI and AsyncAPI files")
    return Specs(Path(folder))


def all_records():
    """The engine's run, and the adapter's calls, which add the relayer's routes."""
    return [*record_engine_run(), *(record for records in record_both()[0].values() for record in records)]


def kinds_of(record):
    if isinstance(record, Exchange):
        return {record.reply.status}
    words = {message for message in record.messages if isinstance(message, str)}
    objects = [message for message in record.messages if isinstance(message, dict)]
    return words | {each.get("event_type") or each.get("operation") or each.get("type") for each in objects}


def test_the_run_meets_every_route_and_kind_of_message():
    met = {(record.route, kind) for record in all_records() for kind in kinds_of(record)}
    assert {(route, kind) for route, kinds in COVERED.items() for kind in kinds} - met == set()


def test_the_run_sends_every_type_of_order_in_both_protocols():
    accepted = []
    for record in record_engine_run():
        if record.route in ("POST /order", "POST /orders") and record.reply.status == 200:
            body = json.loads(record.request.body)
            accepted += body if isinstance(body, list) else [body]
    types_by_token = {}
    for each in accepted:
        types_by_token.setdefault(each["order"]["tokenId"], set()).add((each["orderType"], "postOnly" in each))
    every_type = {("GTC", False), ("GTC", True), ("GTD", False), ("FAK", False), ("FOK", False)}
    protocols = {
        "v2" if is_position_id(token) else "v1" for token, types in types_by_token.items() if types == every_type
    }
    assert protocols == {"v1", "v2"}


def test_requests_replies_and_frames_follow_the_specs(specs):
    assert_only_known(specs.check(all_records()), DIFFERENCES)


def with_request(**changes):
    return lambda each: attrs.evolve(each, request=attrs.evolve(each.request, **changes))


def replacing(old, new):
    def plant(record):
        if isinstance(record, Frame):
            return attrs.evolve(record, text=record.text.replace(old, new))
        request = attrs.evolve(record.request, body=record.request.body.replace(old.encode(), new.encode()))
        return Exchange(request, attrs.evolve(record.reply, body=record.reply.body.replace(old.encode(), new.encode())))

    return plant


@pytest.mark.parametrize(
    ("route", "plant", "found"),
    [
        ("GET /gamma/events/keyset", with_request(query={"tag": ["x"]}), "?tag: not in the spec"),
        ("GET /gamma/events/keyset", with_request(query={"limit": ["100000"]}), "request: wrong maximum"),
        ("GET /data/orders", with_request(headers={}), "request: Security not found"),
        ("GET /time", with_request(path="/clock"), "GET /clock: not in the spec"),
        ("POST /order", replacing('"FAK"', '"IOC"'), "orderType: 'IOC' is not listed"),
        ("POST /books", replacing('"bids"', '"buys"'), "OrderBookSummary.bids: missing"),
        ("SEND /ws/market", replacing("assets_ids", "asset_ids"), "SubscriptionRequest.asset_ids: not in the spec"),
        ("RECEIVE /ws/user", replacing('"price"', '"cost"'), "OrderEvent.price: missing"),
        ("RECEIVE /ws/user", replacing('"order"', '"offer"'), "/ws/user offer: not in the spec"),
    ],
)
def test_a_planted_difference_is_found(specs, route, plant, found):
    record = next(record for record in record_engine_run() if record.route == route)
    with pytest.raises(AssertionError, match=f"Remove or explain: .*{re.escape(found)}"):
        assert_only_known(specs.check([plant(record)]), DIFFERENCES)
