"""A fill's id, and that it is let through once, whatever the two sources do."""

import itertools
import json

import msgspec
import pytest

from pm_engine.adapters.polymarket import fill_log
from pm_engine.adapters.polymarket.fill_log import FillLog, read_fill_row
from pm_engine.adapters.polymarket.rtds import read_trade
from pm_engine.adapters.polymarket.wallet_activity import read_activity
from tests.kit.payloads import FILL_AT, FILL_WALLET, activity_row, rtds_fill


def streamed(**fields):
    return read_fill_row(read_trade(json.dumps(rtds_fill(**fields)).encode()), FILL_WALLET, FILL_AT)


def indexed(*rows):
    return read_activity([msgspec.Raw(json.dumps(activity_row(**row))) for row in rows], FILL_WALLET, FILL_AT)


def new_log():
    return FillLog(lambda: FILL_AT)


def test_an_id_is_as_it_was_stored_and_does_not_depend_on_spelling():
    other = {"transactionHash": "0x" + "AB" * 32, "conditionId": "0x" + "1C" * 31, "timestamp": FILL_AT * 1000}
    (first,) = new_log().take_streamed(streamed(size="11.00", price=0.4000000261, **other))
    (second,) = new_log().take_indexed(indexed({"size": 10.999999})[0])

    assert first.id == second.id == "1dc0c477ac22df04a3ee"
    assert (first.market_id, first.at, first.price) == (second.market_id, second.at, second.price)


def test_rows_of_one_transaction_get_the_same_ids_in_any_order_and_from_either_source():
    rows = [{"size": 10, "price": 0.4}, {"size": 10, "price": 0.41}, {"size": 7}, {"size": 7, "side": "SELL"}]
    found = set()
    for order in itertools.permutations(rows):
        log = new_log()
        from_rtds = [fill for row in order for fill in log.take_streamed(streamed(**row))]
        for fills in (from_rtds, new_log().take_indexed(indexed(*order)[0])):
            found.add(frozenset((fill.id, fill.shares) for fill in fills))
    assert [len(ids) for ids in found] == [4]


@pytest.mark.parametrize(("on_rtds", "in_index"), [([30], [10, 20]), ([10, 20], [30]), ([20], [10, 20])])
@pytest.mark.parametrize("rtds_first", [True, False])
def test_a_trade_that_the_sources_divide_differently_is_told_once(on_rtds, in_index, rtds_first):
    log = new_log()
    steps = [
        lambda: [fill for size in on_rtds for fill in log.take_streamed(streamed(size=size))],
        lambda: log.take_indexed(indexed(*({"size": size} for size in in_index))[0]),
    ]
    assert sum(fill.shares for step in (steps if rtds_first else steps[::-1]) * 2 for fill in step()) == 30


def test_a_new_follower_gets_the_same_fills_again():
    log = new_log()
    rows, _ = indexed({}, {})
    first = log.take_indexed(rows)
    assert (len(first), log.take_indexed(rows)) == (2, [])
    log.follow(frozenset([FILL_WALLET]))
    assert log.take_indexed(rows) == first


def test_it_remembers_only_so_much(monkeypatch):
    monkeypatch.setattr(fill_log, "REMEMBERED_GROUPS", 3)
    log = new_log()
    rows = [streamed(transactionHash=hex(number)) for number in range(5)]
    told = [log.take_streamed(row) for row in rows]
    assert [log.take_streamed(row) for row in (rows[4], rows[0])] == [[], told[0]]


def test_only_sound_trades_of_the_wallet_are_read_from_the_index():
    skipped = [{"type": "REDEEM"}, {"is_combo": True}]
    garbage = [{"proxy_wallet": "0x" + "2" * 40}, {"size": 0}, {"price": 1.5}, {"transaction_hash": ""}]
    rows, dropped = indexed({}, *skipped, *garbage, {"timestamp": FILL_AT + 3600})
    assert ([row.fill.label for row in rows], dropped) == (["Yes · Rain?"], 5)


def test_real_trades_are_read(captures):
    """These rows are the retired route's, which names its fields as RTDS does."""
    for row in json.loads((captures / "data-api/trades-2026-06-28.json").read_text()):
        trade = read_trade(json.dumps({"payload": row}).encode())
        fill = read_fill_row(trade, trade.wallet, row["timestamp"]).fill
        assert (fill.market_id, fill.shares, fill.at) == (row["conditionId"], row["size"], row["timestamp"])
