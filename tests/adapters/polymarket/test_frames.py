import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pm_engine.engine.records.feed import BookSnapshot, Print, Resolution, Unreadable
from tests.kit.payloads import book, change, facts
from tests.kit.stage import Stage


def test_blanks_nulls_and_bare_fractions_are_read():
    frame = book("t", {".48": "30"}, {".52": "25", "0.6": "0"}, tick_size="", last_trade_price="", epoch=None, seq="7")
    assert facts(frame) == [BookSnapshot("t", {0.48: 30}, {0.52: 25}, None, "", 7)]


def test_one_bad_item_of_an_array_costs_only_its_own_book():
    good = {"event_type": "last_trade_price", "asset_id": "a", "side": "BUY", "price": "0.4", "size": "3"}
    first, second = facts([change("b", "UP", 0.4, 1), good])
    assert (first.token_ids, second) == (["b"], Print("a", "BUY", 0.4, 3))
    assert "side" in first.cause


@pytest.mark.parametrize(("price", "size"), [("nan", 1), ("1.5", 1), ("-0.1", 1), (0.5, "inf"), (0.5, -1), (0.5, "")])
def test_a_figure_that_cannot_be_true_is_unreadable(price, size):
    (fact,) = facts(change("t", "BUY", price, size))
    assert isinstance(fact, Unreadable)


def test_a_new_kind_of_frame_is_noticed_but_blames_no_book():
    (fact,) = facts({"event_type": "auction", "asset_id": "t"})
    assert (fact.token_ids, "auction" in fact.cause) == ([], True)


def test_only_a_price_change_changes_levels_and_it_must_hold_its_changes():
    frame = change("t", "BUY", 0.4, 1)
    assert [type(fact) for fact in facts(frame | {"event_type": "auction"})] == [Unreadable]
    assert facts(frame | {"event_type": "best_bid_ask"}) == []
    assert facts(frame | {"price_changes": []}) == []
    assert [type(fact) for fact in facts({"event_type": "price_change"})] == [Unreadable]


def test_plain_text_is_ignored_only_when_it_is_known_to_be_harmless():
    assert facts(b"PONG", b"NO NEW ASSETS", b"[]") == []
    assert facts(b"INVALID OPERATION") == [Unreadable("not JSON", "INVALID OPERATION", [])]


def test_a_resolution_may_name_no_winner():
    frame = {"event_type": "market_resolved", "assets_ids": ["a", "b"], "winning_asset_id": "", "event_message": None}
    (fact,) = facts(frame)
    assert isinstance(fact, Resolution)
    assert not fact.winner


def test_bottomless_nesting_is_refused():
    assert isinstance(facts(b'{"x":' + b"[" * 100_000)[0], Unreadable)


KINDS = ["book", "price_change", "last_trade_price", "tick_size_change", "market_resolved", "best_bid_ask"]
KEYS = ["asset_id", "assets_ids", "bids", "asks", "price", "size", "side", "price_changes", "epoch", "new_tick_size"]
LEAVES = st.sampled_from(["yes-0", "BUY", "0.5", "", "1", "e", None, 3, -1, 1e400, True])
JUNK = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner))


@given(st.sampled_from(KINDS), st.dictionaries(st.sampled_from(KEYS), JUNK), st.binary(max_size=20))
def test_no_frame_stops_the_stream(kind, fields, noise):
    stage = Stage()
    stage.feed(facts(json.dumps({"event_type": kind, **fields}).encode(), noise, book("no-0", {0.1: 1}, {})))
    assert stage.no().bid == 0.1 or stage.no().market.closed


@pytest.mark.parametrize("stamp", [{"seq": 2**64}, {"seq": "a-1"}, {"epoch": 7}])
def test_a_sequence_that_cannot_be_read_leaves_the_message_unsequenced(stamp):
    stamp = {"epoch": "e", "seq": 1} | stamp
    frames = [book("yes", {0.4: 5}, {}, **stamp), change("yes", "BUY", 0.4, 9, (0.4, 1), **stamp)]
    snapshot, changed = facts(*frames)
    assert (snapshot.bids, snapshot.epoch, changed.size, changed.epoch) == ({0.4: 5}, "", 9, "")
