"""Our requests and frames beside those that polymarket-client sends for the same calls."""

import ast
import re
from pathlib import Path

import attrs
import pytest

from pm_engine.adapters import polymarket as our_adapter
from tests.conformance.calls import record_both
from tests.conformance.comparing import compare
from tests.conformance.engine_run import record_engine_run
from tests.conformance.known import assert_only_known

DIFFERENCES = {
    "A reply is unpacked a read at a time, and only with gzip is that size bounded": [
        "* header accept-encoding: differs",
    ],
    "py-clob-client-v2 sends it with every request too": [
        "GET * header content-type: only we",
    ],
    "The venue does not agree to compress frames": [
        "GET /ws/* header sec-websocket-extensions: only the SDK",
    ],
    "We derive a key first, since a firewall refuses some hosts the request to create one": [
        "GET /auth/derive-api-key: only we",
    ],
    "We stamp requests by the venue's clock, and the SDK by the machine's": [
        "GET /time: only we",
    ],
    "We check for gas before a transaction, and the SDK lets it fail": [
        "POST /rpc eth_getBalance: only we",
    ],
    "The SDK would deploy a missing wallet, which we never do unasked": [
        "GET /relayer/deployed: only the SDK",
    ],
    "The SDK looks up what we already hold: a market's terms": [
        "GET /markets-by-token/{id}: only the SDK",
        "GET /clob-markets/{id}: only the SDK",
        "GET /gamma/markets/keyset: only the SDK",
    ],
    "We take the nonce from the chain. The SDK asks the relayer for it, and the chain for the shares that we know": [
        "GET /relayer/v1/account/transactions/params: only the SDK",
        "POST /rpc eth_call: only we",
        "POST /rpc eth_call body.params.*: differs",
    ],
    "We prove on the chain what became of a transaction, and the SDK takes the relayer's word": [
        "POST /rpc eth_getBlockByNumber: only we",
        "POST /rpc eth_getTransactionByHash: only we",
        "POST /rpc eth_getTransactionReceipt: only we",
    ],
    "Gamma has listed v2 condition ids both with and without their padding, so we ask for both": [
        "GET /gamma/markets/keyset ?condition_ids: differs",
    ],
    "We need only the first row": [
        "GET /gamma/series ?offset: only the SDK",
    ],
    "It makes no difference where we ask for other types of activity": [
        "GET /data-api/v2/activity ?exclude_deposits_withdrawals: only the SDK",
    ],
    "The SDK numbers its calls to the node. We have one call in each HTTP request, so need no number": [
        "POST /rpc * body.id: differs",
    ],
    "The SDK has no subscription to trades, so the frame is compared with one for comments": [
        "SEND /ws/rtds body.subscriptions.0.topic: differs",
        "SEND /ws/rtds body.subscriptions.0.type: differs",
    ],
}
ROUTES_THAT_THE_SDK_LACKS = {
    "py-clob-client-v2 has it. It gives a market's delay in seconds": ["GET /markets/{id}"],
    "It is in the relayer's spec, and shows whether a key is accepted": ["GET /relayer/relayer/api/keys"],
    "It is in the relayer's spec, and gives the hash of a submit whose reply was lost": ["GET /relayer/transactions"],
    "Integrators report it": ["GET /v1/user/rate-limit-tier"],
    "The venue's docs describe it": ["GET /geoblock"],
    "Standard methods of a node": [
        "POST /rpc eth_blockNumber",
        "POST /rpc eth_estimateGas",
        "POST /rpc eth_getCode",
        "POST /rpc eth_getLogs",
    ],
}


@pytest.fixture
def both():
    return record_both()


def routes_in(records_by_call):
    return {record.route for records in records_by_call.values() for record in records}


def test_we_send_what_the_sdk_sends(both):
    assert_only_known(compare(*both), DIFFERENCES)


def test_each_call_sent_something_and_was_served(both):
    """Or two sides that both failed would agree."""
    for records_by_call in both:
        assert all(records_by_call.values())
        exchanges = [each for records in records_by_call.values() for each in records if hasattr(each, "reply")]
        assert {each.route for each in exchanges if each.reply.status >= 400} <= {"GET /auth/derive-api-key"}


def test_every_route_that_the_engine_uses_is_compared(both):
    ours, sdks = both
    used = routes_in(ours) | {record.route for record in record_engine_run() if not record.route.startswith("RECEIVE")}
    compared = routes_in({call: ours[call] for call in sdks})
    assert_only_known(used - compared, ROUTES_THAT_THE_SDK_LACKS)


def test_every_path_in_the_adapters_source_is_compared(both):
    """This finds a route that even the engine's run has missed."""
    paths = {
        node.value
        for file in Path(our_adapter.__file__).parent.glob("**/*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and re.fullmatch(r"/[a-z][\w/-]+", str(node.value))
    }
    routes = routes_in(both[0])
    assert "/data/trades" in paths
    assert [path for path in paths if not any(route.removesuffix("{id}").endswith(path) for route in routes)] == []


@pytest.mark.parametrize(
    ("call", "plant", "found"),
    [
        ("events by tag", lambda sent: {"query": sent.query | {"version": ["v1"]}}, "keyset ?version: differs"),
        ("books", lambda sent: {"method": "GET"}, "POST /books: only the SDK"),
        ("GTC", lambda sent: {"body": sent.body.replace(b"false", b"0")}, "/order body.deferExec: differs"),
        ("cancel", lambda sent: {"headers": sent.headers | {"poly_signature": "x"}}, "poly_signature: differs"),
    ],
)
def test_a_planted_difference_fails(both, call, plant, found):
    ours, sdks = both
    planted = [attrs.evolve(each, request=attrs.evolve(each.request, **plant(each.request))) for each in ours[call]]
    with pytest.raises(AssertionError, match=f"Remove or explain: .*{re.escape(found)}"):
        assert_only_known(compare(ours | {call: planted}, sdks), DIFFERENCES)


def test_a_listed_difference_that_no_longer_occurs_fails(both):
    with pytest.raises(AssertionError, match="No longer occurs: POST /books"):
        assert_only_known(compare(*both), DIFFERENCES | {"planted": ["POST /books body.0.side: only we"]})
