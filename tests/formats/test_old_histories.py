"""A past release's tapes replay and answer queries as they did, and a market is one whichever form its id has."""

import json

import attrs
import msgspec
import pytest

from pm_engine.adapters.history import codec
from pm_engine.adapters.history.stretches import stretches
from pm_engine.adapters.history.tape import tapes_in
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.engine.events import EventListed, SocketRead
from pm_engine.engine.records.feed import Announcement
from pm_engine.history import History
from pm_engine.testing import make_event
from tests.formats.fixtures import (
    SHORT_ID,
    assert_says_the_same,
    csv_rows,
    unpack_named,
    with_full_ids,
    without_later_fields,
)

SHORT = "0x" + "1a" * 31
FULL = SHORT + "00"


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_it_replays_and_answers_as_its_release_did_and_is_left_as_it_was(old_history):
    answers, before = old_history.answers, files_in(old_history.folder / "history")

    backtest = json.loads(old_history.run("backtest", "--json"))
    assert backtest["digest"] == answers["backtest"]["digest"]
    assert_says_the_same(answers["backtest"], backtest)
    assert_says_the_same(answers["markets"], json.loads(old_history.run("history", "markets", "--json")))
    for market_id, trades in answers["trades"].items():
        for name in {market_id, with_full_ids(market_id)}:
            assert_says_the_same(trades, json.loads(old_history.run("history", "trades", name, "--json"))["rows"])

    assert files_in(old_history.folder / "history") == before


def test_a_backtest_that_it_saved_is_exported_as_it_was(old_history):
    old_history.run("export", "export.csv", "--store", "saved")
    exported = (old_history.folder / "export.csv").read_text()
    assert_says_the_same(csv_rows(old_history.answers["export"]), csv_rows(exported))


def test_each_entry_is_written_as_release_0_1_0_wrote_it(tmp_path):
    (tape,) = tapes_in(unpack_named("0.1.0/history-finished-long", tmp_path).folder / "history")
    for batch in tape.stored_batches():
        again = msgspec.msgpack.decode(codec.join([codec.encode(*timed) for timed in codec.decode(batch, read_frames)]))
        stored = msgspec.msgpack.decode(batch)
        assert without_later_fields(again, stored) == stored


def test_an_old_weather_event_is_known_to_be_exhaustive_by_its_buckets_alone(tmp_path):
    (tape,) = tapes_in(unpack_named("0.1.0/history-finished-long", tmp_path).folder / "history")
    stored = next(entry.event for _, entry in tape.entries(read_frames) if isinstance(entry, EventListed))
    event = attrs.evolve(stored, neg_risk=True)
    unranged = tuple(attrs.evolve(market, bucket=None) for market in event.markets)
    assert (event.exhaustive, attrs.evolve(event, markets=unranged).exhaustive) == (True, False)


@pytest.fixture
def imported(tmp_path):
    """0.1.0 imported frames-1.jsonl, whose v2 ids are short. frames-0.jsonl comes before it, and has them in full."""
    return unpack_named("0.1.0/history-imported-short", tmp_path)


def test_an_old_tape_with_short_ids_and_a_new_one_hold_the_same_markets(imported):
    imported.run("import", "frames-0.jsonl", "--markets", "gamma.json")

    history = History(imported.folder / "history")
    assert sorted(market.id for market in history.markets()) == sorted(with_full_ids(list(imported.answers["trades"])))
    for market_id, old_trades in imported.answers["trades"].items():
        for name in {market_id, with_full_ids(market_id)}:
            assert len(list(history.trades(name))) == len(old_trades) + 4
    (stretch,) = stretches(tapes_in(history.folder))
    assert len({entry.event.id for _, entry in stretch.entries(read_frames) if isinstance(entry, EventListed)}) == 3
    orders = json.loads(imported.run("backtest", "--json"))["orders"]
    assert [order["side"] for order in orders if order["state"] == "FILLED"] == ["BUY"] * 3 + ["SELL"] * 3


def test_data_that_an_old_tape_holds_under_a_short_id_is_not_imported_again(imported):
    lines = (imported.folder / "frames-1.jsonl").read_text().splitlines()
    (imported.folder / "again.jsonl").write_text("\n".join(with_full_ids(list(filter(SHORT_ID.search, lines)))))
    with pytest.raises(AssertionError, match="already covers market"):
        imported.run("import", "again.jsonl")


@pytest.mark.parametrize("rows", ["events", "lone markets"])
def test_an_import_joins_rows_and_frames_that_mix_the_forms(imported, rows):
    event = json.loads((imported.folder / "gamma.json").read_text())[1]
    (market,) = event["markets"]
    result = {"closed": True, "outcomePrices": '["1", "0"]', "umaResolutionStatus": "resolved"}
    resolved = market | result | {"resolutionStatus": "resolved", "closedTime": "2030-03-17T17:50:00Z"}
    both = [market | {"conditionId": market["conditionId"] + "00"}, resolved]
    given = [event | {"markets": [row]} for row in both] if rows == "events" else both
    (imported.folder / "rows.json").write_text(json.dumps(given))

    told = imported.run("import", "frames-0.jsonl", "frames-1.jsonl", "--markets", "rows.json", "--history", "new")

    (tape,) = tapes_in(imported.folder / "new")
    events = [entry.event for _, entry in tape.entries(read_frames) if isinstance(entry, EventListed)]
    assert (len({event.id for event in events}), len(tape.label.market_ids)) == (3, 3)
    assert [(m.id, m.payouts) for m in events[-1].markets] == [(market["conditionId"] + "00", (1, 0))]
    assert "Resolved" not in told  # its time was found, so nothing is assumed


def read_back(entry):
    ((_, decoded),) = codec.decode(codec.join([codec.encode(0, entry)]), read_frames)
    return decoded


@pytest.mark.parametrize("resolved_first", [True, False])
def test_a_listing_with_a_market_in_both_forms_is_read_as_one_with_its_result(resolved_first):
    (market,) = (event := make_event()).markets
    twins = [attrs.evolve(market, id=SHORT, payouts=(1, 0)), attrs.evolve(market, id=FULL)]
    listed = read_back(EventListed(attrs.evolve(event, markets=tuple(twins if resolved_first else reversed(twins)))))
    assert listed.event.markets == (attrs.evolve(market, id=FULL, payouts=(1, 0)),)


def test_an_announcement_of_a_short_id_is_read_in_full():
    assert read_back(SocketRead(1, [Announcement(SHORT)])).facts == [Announcement(FULL)]
