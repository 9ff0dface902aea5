import json
from types import SimpleNamespace

import trio
from hypothesis import example, given

from pm_engine import Buy, Stop
from pm_engine.adapters.polymarket.fill_log import FillLog
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.adapters.polymarket.rtds import RtdsSocket
from pm_engine.engine.events import RtdsRead, SocketRead
from pm_engine.engine.records.feed import BookSnapshot, Unreadable
from pm_engine.testing import Sandbox
from tests.fuzz.mutations import as_json, examples, spoil_json, spoiled
from tests.fuzz.onward import Eager, carry_on, record
from tests.kit.payloads import book, change
from tests.kit.stage import Stage

BOOK = book("yes-0", {0.3: 50, 0.38: 60}, {0.44: 70, 0.5: 80}, tick_size="0.01", epoch="e", seq=1)
CHANGE = change("yes-0", "SELL", 0.41, 90, best=(0.4, 0.41), epoch="e", seq=2)
TRADE = {"event_type": "last_trade_price", "asset_id": "yes-0", "side": "SELL", "price": "0.2", "size": "7"}
OTHERS = [
    TRADE | {"timestamp": "1893499200000"},
    {"event_type": "tick_size_change", "asset_id": "yes-0", "new_tick_size": "0.001"},
    {"event_type": "market_resolved", "assets_ids": ["yes-0", "no-0"], "winning_asset_id": "no-0"},
    {"event_type": "new_market", "market": "0xabc"},
    [book("no-0", {0.5: 9}, {0.6: 9}), CHANGE],
]
RTDS = {"payload": {"asset": "yes-0", "side": "SELL", "price": 0.2, "size": 700, "transactionHash": "0x1"}}


@examples(150)
@given(spoiled(spoil_json, BOOK, CHANGE, *OTHERS))
@example(as_json(BOOK | {"seq": 2**64}))
@example(as_json(book("no-0", {}, {1e-7: 100})))
def test_whatever_a_frame_says_can_be_traded_on_stored_and_recorded(payload):
    sandbox = Sandbox(Eager())
    sandbox.feed([BookSnapshot("yes-0", {0.4: 100}, {})])
    sandbox.feed(facts := read_frames([payload]))
    record(SocketRead(1, facts))
    sandbox.wait(1)
    sandbox.feed(read_frames([payload, as_json(TRADE)]))
    carry_on(sandbox)


def levels_after(payload, bids, asks):
    """By the plainest reading of the frame."""
    frame = json.loads(payload.decode(errors="replace"))
    for item in frame if isinstance(frame, list) else [frame]:
        if item["event_type"] == "book" and item["asset_id"] == "yes-0":
            sides = ([(float(at["price"]), float(at["size"])) for at in item[side]] for side in ("bids", "asks"))
            bids, asks = ({price: size for price, size in side if size} for side in sides)
        for step in item["price_changes"] if item["event_type"] == "price_change" else ():
            if step["asset_id"] == "yes-0":
                {"BUY": bids, "SELL": asks}[step["side"]][float(step["price"])] = float(step["size"])
    return [{price: size for price, size in side.items() if size} for side in (bids, asks)]


@examples(150)
@given(spoiled(spoil_json, BOOK, change("yes-0", "SELL", 0.41, 90), change("yes-0", "BUY", 0.4, 0)))
def test_a_book_that_stays_trusted_is_the_one_that_the_frame_describes(payload):
    stage, facts = Stage(), read_frames([payload])
    held = stage.state.shard.books.by_token["yes-0"]
    before = [dict(held.bids), dict(held.asks)]
    stage.feed(facts)
    if not facts or any(isinstance(fact, Unreadable) for fact in facts):
        names_it = b'"asset_id":"yes-0"' in payload and (b'type":"book"' in payload or b'"price_change"' in payload)
        assert not held.trusted or (not (facts and names_it) and [held.bids, held.asks] == before)
    elif held.trusted and len(payload) < 400:  # nothing that only the standard library would refuse
        assert [held.bids, held.asks] == levels_after(payload, *before)
        assert 0 <= max(held.bids, default=0) < min(held.asks, default=1) <= 1


@examples(60)
@given(spoiled(spoil_json, RTDS))
def test_whatever_rtds_says_is_a_print_or_nothing(payload):
    async def receive():
        return [payload]

    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=20), Stop(stage.yes(), below=0.3))
    prints = trio.run(RtdsSocket(SimpleNamespace(receive=receive), FillLog(lambda: stage.now)).receive).prints
    assert all(0 < trade.price < 1 and 0 <= trade.size <= 1e12 for trade in prints)
    stage.core.receive(*record(RtdsRead(prints)), stage.now)
    carry_on(stage)
