import csv
import gzip
import io
import json
import random
import sys
from collections import defaultdict

import pyarrow
import pyarrow.parquet
import pytest

from pm_engine.adapters.history.tape import TapeWriter, tapes_in
from pm_engine.adapters.polymarket.archives import json_text
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.engine.events import BooksLost, EventListed, SocketRead
from pm_engine.engine.market_data.books import Books
from pm_engine.engine.records.feed import BookFault, BookSnapshot, Bulletin, DeepChanges, Print, TickChange
from tests.kit.importing import (
    Importer,
    T,
    book,
    change,
    event_row,
    frame,
    lines,
    market_row,
    received,
    resolved_row,
    trade,
)

COLUMNS = "event_type,asset_id,bids,asks,price,size,side,best_bid,best_ask,transaction_hash,fee_rate_bps"
HEADER = COLUMNS + ",timestamp_ms,ts_init_ns"


def change_row(at, token, price, size, side, received_at=None):
    times = round((T + at) * 1000), round((T + (received_at or at)) * 1000) * 10**6
    return f"price_change,{token},,,{price},{size},{side},,,,,{times[0]},{times[1]}"


@pytest.fixture
def run(tmp_path):
    return Importer(tmp_path)


FRAMES = [book(0), book(0, leg=2, bid="0.55", ask="0.6"), change(0.004, epoch="e", seq=4), trade(0.01), change(1)]
LAYOUTS = {
    "lines": lines(FRAMES),
    "array": json.dumps(FRAMES),
    "indented": json.dumps([FRAMES[:2], *FRAMES[2:]], indent=2),
    "lines of arrays": lines([FRAMES[:2], FRAMES[2:]]),
    "gzip": gzip.compress(lines(FRAMES).encode()),
    "windows": "\ufeff" + lines(FRAMES).replace("\n", "\r\n\r\n"),
    "joined": ";;".join(map(json.dumps, FRAMES)) + ";;PONG;;",
    "text in envelopes": lines({"dir": "recv", "data": json.dumps(each)} for each in FRAMES),
}


@pytest.mark.parametrize("chunk", [7, json_text.CHUNK_CHARACTERS])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_reads_stamped_at_the_end_of_their_window(run, layout, chunk, monkeypatch):
    monkeypatch.setattr(json_text, "CHUNK_CHARACTERS", chunk)
    output = run(LAYOUTS[layout], markets=[[event_row(market_row(1), market_row(2))]])

    (listed_at, listed), *reads = run.entries()
    assert (listed_at, [market.id for market in listed.event.markets]) == (0.01, ["0x1", "0x2"])
    assert [(at, read.frames, len(read.facts)) for at, read in reads] == [(0.01, 3, 4), (0.02, 1, 1), (1.01, 1, 2)]
    assert (reads[0][1].facts[2].epoch, reads[0][1].facts[2].seq) == ("e", 4)
    assert run.tape.label.market_ids == ("0x1",)
    (assumed,) = run.tape.label.assumed
    assert "venue's time" in assumed
    assert assumed in output


def test_what_is_not_market_data_is_counted(run):
    rtds = {"topic": "crypto_prices", "payload": {"value": 1}}
    output = run([book(0), rtds, rtds, received(1, "PONG"), {"dir": "send", "data": "PING"}])
    assert "RTDS frames: 2" in output
    assert "PONGs: 1" in output
    assert "outgoing messages and connection notes: 1" in output


def test_the_older_shape_of_a_change_is_read(run):
    run([frame("price_change", 0, 1, asset_id="11", changes=[{"price": ".3", "size": "8", "side": "BUY"}])])
    assert run.sizes() == [8]


def test_receive_time_orders_the_tape_and_a_print_keeps_the_venues(run):
    run([received(2, trade(1.5)), received(3, change(2.5))], [received(1, book(-5000))])
    assert [at for at, _ in run.entries(SocketRead)] == [1.01, 2.01, 3.01]
    assert run.facts(Print)[0][1].at == T + 1.5


def test_an_old_book_neither_stretches_the_tape_nor_jumps_the_queue(run):
    run([book(-5000), change(0), change(2), book(-4000, m=2), change(3, m=2)])
    assert [(at, fact.token_id) for at, fact in run.facts(BookSnapshot)][::2] == [(0.01, "11"), (2.01, "21")]
    assert run.tape.label.start == T + 0.01


def test_a_file_of_one_market_after_another_keeps_each_ones_times(run):
    run([book(0), change(1), change(50), book(0, m=2), change(1, m=2)])
    assert {at for at, _ in run.facts(BookSnapshot)} == {0.01}


@pytest.mark.parametrize("seed", range(5))
def test_changes_keep_their_order_and_are_never_early_when_receive_times_step_back(run, seed):
    rng = random.Random(seed)
    arrivals = [n / 100 + rng.randrange(300) / 1000 for n in range(300)]
    run([received(at, change(n / 100, m=1 + n % 2, size=n + 1)) for n, at in enumerate(arrivals)])
    assert (run.sizes("11"), run.sizes("21")) == (list(range(1, 301, 2)), list(range(2, 301, 2)))
    assert all(at >= arrivals[int(fact.size) - 1] for at, fact in run.facts())


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_frames_are_sorted(run, seed):
    frames = [received(n + 0.1, change(n, size=n + 1)) for n in range(200)]
    random.Random(seed).shuffle(frames)
    run(frames[:100], frames[100:])
    assert run.sizes() == list(range(1, 201))


def test_a_later_row_gives_nothing_away_and_keeps_its_fees(run):
    row = resolved_row(closedTime="2026-06-09 10:00:00+00", orderPriceMinTickSize=0.001)
    output = run([book(0), change(5), change(9, price=0.301)], markets=[[event_row(row)]])

    (_, first), (at, last) = run.entries(EventListed)
    (market,) = first.event.markets
    assert (market.state, market.no_price, market.tick, market.fees.rate) == ("open", None, 0.01, 0.05)
    assert run.facts(TickChange) == [(9.01, TickChange("11", 0.001))]
    assert (at, last.enterable, last.event.markets[0].payouts) == (9.01, False, (1, 0))
    assert run.entries()[-1] == (at, last)
    assert "paid out at the end of the tape" in output


@pytest.mark.parametrize(("last_frame", "paid_at"), [(5, 20.01), (30, 30.01)])
def test_a_resolution_comes_at_its_time_but_never_before_the_markets_last_frame(run, last_frame, paid_at):
    rows = event_row(resolved_row(closedTime="2026-05-28 20:27:00+00"), market_row(2))
    run([book(0), change(last_frame), change(60, m=2)], markets=[[rows]])
    at, listed = run.entries(EventListed)[1]
    assert (at, [market.state for market in listed.event.markets]) == (paid_at, ["resolved", "open"])


def test_the_tick_before_a_change_of_tick_is_the_old_one(run):
    new_tick = frame("tick_size_change", 5, 1, asset_id="11", old_tick_size="0.01", new_tick_size="0.001")
    run([book(0, bid="0.97", ask="0.98"), new_tick], markets=[[market_row(orderPriceMinTickSize=0.001)]])
    assert run.markets()[0].tick == 0.01


def test_with_no_book_a_later_fine_price_does_not_make_the_first_tick_fine(run):
    run([change(0), change(9, price=0.991)], markets=[[market_row(orderPriceMinTickSize=0.001)]])
    assert (run.markets()[0].tick, run.facts(TickChange)) == (0.01, [(9.01, TickChange("11", 0.001))])


EVENT = event_row(market_row(1), market_row(2))
PARENT = {"id": "7", "negRisk": True}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(EVENT, indent=1),
        json.dumps([EVENT]),
        json.dumps({"events": [EVENT], "next_cursor": "x"}),
        gzip.compress(lines([{"_meta": {}, "gamma_events": [EVENT]}] * 2).encode()),
        json.dumps({"markets": [market_row(m, events=[PARENT]) for m in (2, 1)]}),
    ],
    ids=["bare", "array", "page", "polls", "markets"],
)
def test_gamma_rows_come_in_many_shapes(run, content):
    run([book(0)], markets=[content])
    ((_, listed),) = run.entries(EventListed)
    assert (listed.event.id, listed.event.complete) == ("7", True)
    assert sorted(market.question for market in listed.event.markets) == ["Will 1?", "Will 2?"]


def test_one_market_of_a_neg_risk_event_is_not_taken_for_its_favourite(run):
    run([book(0)], markets=[[market_row(events=[PARENT])]])
    assert not run.entries(EventListed)[0][1].event.complete


def test_tokens_that_gamma_lacks_are_paired_by_market_or_given_a_complement(run):
    output = run([book(0), change(1, m=2), trade(2, m=3)], markets=[[market_row(1)]])
    assert [(m.token_ids, m.fees.rate) for m in run.markets()] == [
        (("11", "12"), 0.05),
        (("21", "22"), 0),
        (("31", "not-31"), 0),
    ]
    assert all(each in output for each in run.tape.label.assumed)
    assert "no fees" in output


def test_an_announcement_names_its_market(run):
    news = frame("new_market", 0, 1, question="Up?", assets_ids=["12", "11"], outcomes=["Up", "Down"])
    run([news, change(1)])
    assert run.markets()[0].label("11") == "Down · Up?"


def test_rows_with_no_market_are_paired_by_their_mirrored_changes(run):
    legs = {"5": (0.3, "BUY", 0), "6": (0.3, "BUY", 100), "7": (0.7, "SELL", 100), "8": (0.7, "SELL", 0)}
    rows = [change_row(n, t, price, n + more, side) for t, (price, side, more) in legs.items() for n in range(1, 9)]
    run("\n".join([HEADER, *rows]))
    assert sorted(market.token_ids for market in run.markets()) == [("5", "8"), ("6", "7")]


def test_a_complement_with_mirrored_changes_gets_the_mirrored_snapshot(run):
    run([book(0, bid="0.07"), change(1), book(2, m=2)])
    assert [fact for _, fact in run.facts(BookSnapshot)] == [
        BookSnapshot("11", {0.07: 10}, {0.45: 20}),
        BookSnapshot("12", {0.55: 20}, {0.93: 10}),
        BookSnapshot("21", {0.4: 10}, {0.45: 20}),
    ]


def test_a_silence_loses_only_the_books_that_come_back(run):
    output = run([book(0), book(0, m=2), change(1), change(1, m=2), book(1000), change(1001, m=2), change(2000)])
    assert run.entries(BooksLost) == [(301.01, BooksLost(["11", "12"], BookFault.DISCONNECTED))]
    assert "connection was lost" in output
    assert "stood still" in output


def test_importing_twice_adds_nothing(run):
    first, second = lines([book(0), change(50)]), lines([change(51), change(99)])
    run(first, first)
    assert "Nothing was added" in run(gzip.compress(first.encode()))
    assert run.tape.frames == 2
    assert "is already in" in run(first, second)
    assert [(tape.frames, len(tape.label.sources)) for tape in tapes_in(run.history)] == [(2, 1), (2, 1)]


def test_other_data_for_the_same_market_and_time_is_refused_but_a_seam_is_not(run):
    run([change(0), change(3600)])
    assert run.tape.name in run([change(1000), change(1002)], exit_code=78)
    assert run.tape.name in run([change(3000), change(7200)], exit_code=78)
    run([change(3598), change(7200)])
    run([change(0, m=2), change(3600, m=2)])
    assert len(tapes_in(run.history)) == 3


GOOD, ROW = lines([book(0), change(1)]), change_row(0, "11", 0.3, 5, "BUY")


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (GOOD + '{"event_type": "bo\n' + GOOD, "line 3"),
        (GOOD + '{"event_type": "book",', "line 3"),
        (GOOD + "oops\n", "line 3"),
        (GOOD + lines([change(2, price=1.5)]), "line 3"),
        (GOOD + lines([{"hello": 1}]), "line 3"),
        (GOOD + lines([{**change(2), "timestamp": None}]), "line 3"),
        (GOOD + lines([{"t": "2026-05-28T10:00:00", "data": change(2)}]), "no zone"),
        (GOOD + "[" * 100_000, "line 3"),
        (json.dumps([book(0)])[:-1], "never closed"),
        (f"{HEADER}\n{ROW}\n{ROW[:30]}\n", "line 3"),
        (f"{HEADER}\n\n{ROW.replace('BUY', 'HOLD')}\n", "line 3"),
        (f"{HEADER}\n{ROW.replace(',11,', ',3.9E+76,')}\n", "all its digits"),
        (f"event_type,asset_id,timestamp\nbook,11,{T}\n", "no column gives the bids"),
        ("a,b\n1,2\n", "line 1"),
        (gzip.compress(GOOD.encode())[:-9], "cannot be read"),
        (b"PAR1 and no more", "row 1"),
        (b"\xff\xfe{\0", "UTF-8"),
    ],
    ids=lambda value: value if len(value) < 16 and isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_place_and_adds_nothing(run, content, told):
    output = run([book(0, m=2)], content, exit_code=78)
    assert "file2" in output
    assert told in output
    assert not run.history.exists()


def test_missing_empty_and_wrong_files_are_refused(run):
    assert "No such file" in run(run.folder / "absent", exit_code=78)
    assert "No market data" in run("", exit_code=78)
    assert "holds no Gamma events" in run(GOOD, markets=[GOOD], exit_code=78)
    assert "feeSchedule" in run(GOOD, markets=[[market_row(feeSchedule=None)]], exit_code=78)
    assert "different tokens" in run([book(0), book(0, leg=3)], markets=[[market_row()]], exit_code=78)


def test_a_full_disk_leaves_the_history_as_it_was(run, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(TapeWriter, "sync", full)
    assert "No space left" in run(GOOD, exit_code=1)
    assert not list(run.history.iterdir())


def test_a_spreadsheets_csv_and_a_part_without_a_header_are_read(run):
    header = "\ufeffSize;Event Type;Asset_ID;Price;Side;Timestamp\r\n"
    run(f"5;price_change;11;0.3;BUY;{T + 1}000\r\n", f"{header};;;;;\r\n4; price_change;11;0.3;buy;{T}000\r\n")
    assert run.sizes() == [4, 5]


def trades_as_parquet(path, rows, **columns):
    """Each column holds one value, in every row."""
    row = {"event_type": "last_trade_price", "asset_id": "11", "price": "0.4", "size": "3", "side": "BUY"}
    codes = pyarrow.repeat(pyarrow.scalar(0, pyarrow.int8()), rows)
    cells = row | {"timestamp": str(T * 1000)} | columns
    table = pyarrow.table({name: pyarrow.DictionaryArray.from_arrays(codes, [cell]) for name, cell in cells.items()})
    pyarrow.parquet.write_table(table, path, compression="zstd", store_schema=False)
    assert path.stat().st_size < 20_000
    return path


@pytest.mark.parametrize(
    ("rows", "characters", "message"),
    [
        (4096, 2**19, "unpacks to more than 16 MB plus 1,000 times its size"),
        (500_000, 2, "row 1: it unpacks to more than"),
        (1, 20 * 2**20, "row 1: it unpacks to more than"),
        (1, 2**21, "row 1: it is longer than 1 MB"),
    ],
)
def test_a_small_parquet_file_that_unpacks_hugely_is_refused(run, rows, characters, message):
    path = trades_as_parquet(run.folder / "small.parquet", rows, bids="x" * characters)
    assert message in run(path, exit_code=78)


def test_parquet_needs_its_extra(run, monkeypatch):
    times = pyarrow.array([T * 1000], pyarrow.timestamp("ms", "UTC"))
    row = {"event_type": ["book"], "asset_id": ["11"], "bids": ['[["0.4","10"]]'], "asks": ["[]"]}
    pyarrow.parquet.write_table(pyarrow.table({**row, "timestamp_received": times}), path := run.folder / "rows")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pyarrow", None)
        assert "'.[parquet]'" in run(path, exit_code=78)
    run(path)
    assert run.facts() == [(0.01, BookSnapshot("11", {0.4: 10}, {}))]


def test_every_captured_stream_imports(captures, tmp_path):
    paths = [*(captures / "market-ws").iterdir(), *(captures / "archives").glob("*.parquet")]
    frames = {}
    for path in paths:
        run = Importer(tmp_path / path.name)
        run(path, markets=sorted((captures / "gamma").glob("market*")))
        frames[path.name.split("-")[0]] = sum(read.frames for _, read in run.entries(SocketRead))
        result = run.backtest()
        assert (result["frames"], result["failure"]) == (run.tape.frames, None)
        if path.name.startswith("worldcup"):
            assert "Messi" in run.markets()[0].question
            assert run.tape.size * 8 < path.stat().st_size
    assert frames.items() >= {"worldcup": 657, "24": 133, "fed": 27, "short": 7, "v2": 1, "pmxt": 5}.items()


def test_the_weather_polls_list_a_whole_event(captures, run):
    path = captures / "gamma/weather-events-2026-07-03.ndjson.gz"
    row = json.loads(gzip.decompress(path.read_bytes()).splitlines()[0])["gamma_events"][0]["markets"][0]
    run([{**book(0), "market": row["conditionId"], "asset_id": json.loads(row["clobTokenIds"])[0]}], markets=[path])
    assert len(run.markets()) == 11


def test_the_real_archive_imports_in_order_and_rebuilds_its_books(captures, run):
    parts = sorted((captures / "archives").glob("*.csv.gz"))
    run(*parts)

    text = "".join(gzip.decompress(part.read_bytes()).decode() for part in parts)
    expected, found, trusted = defaultdict(list), defaultdict(list), []
    books = Books(lambda book, now: None, lambda bulletin, now: None)
    for row in csv.reader(io.StringIO(text)):
        if row[0] == "price_change":
            expected[row[1]].append(float(row[5]))
    for _, entry in run.tape.entries(read_frames):
        if isinstance(entry, EventListed):
            (market,) = entry.event.markets
            books.list_market(market, 0)
            continue
        books.apply(entry.facts, 0)
        for fact in entry.facts:
            if isinstance(fact, DeepChanges):
                for token_id in market.token_ids:
                    found[token_id] += [row[1] for row in fact.rows]
            elif not isinstance(fact, Bulletin):
                found[fact.token_id].append(fact.size)
        trusted += [each.trusted for each in books.by_token.values() if not each.trouble]
    assert run.tape.frames == 421_774
    assert found == expected
    assert sum(trusted) > 0.95 * len(trusted)

    result = run.backtest()
    assert (result["frames"], result["failure"]) == (421_774, None)
    assert result["fills"] > 0
    assert result["counts"]["books_mended"] > 500
    assert run.tape.size * 8 < len(text)
