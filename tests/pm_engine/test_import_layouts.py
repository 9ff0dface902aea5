"""The ways in which people wrap, name and pack market data, and what is said of a file that is none of them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile
from datetime import datetime, timedelta, timezone

import pytest
import zstandard

from pm_engine.adapters.polymarket.archives import cells, csv_text, gathering, spool
from pm_engine.engine.events import SocketRead
from pm_engine.engine.records.feed import BookSnapshot, Print
from tests.kit.importing import Importer, T, book, change, event_row, lines, market_row, received, trade

FRAMES = [(1, book(0)), (1, book(0, leg=2, bid="0.55", ask="0.6")), *((n + 1, change(n, size=n)) for n in (1, 2, 3))]
FRAMES += [(5, trade(4))]
PLAIN = lines(received(at, frame) for at, frame in FRAMES)


@pytest.fixture
def run(tmp_path):
    return Importer(tmp_path)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    run = Importer(tmp_path_factory.mktemp("plain"))
    run(PLAIN)
    assert [at for at, _ in run.entries(SocketRead)] == [1.01, 2.01, 3.01, 4.01, 5.01]
    return run.facts()


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(name, content):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def as_the_sdk_gives(at, frame):
    def renamed(fields):
        names = {"asset_id": "tokenId", "price_changes": "priceChanges"}
        return {names.get(key, key): value for key, value in fields.items() if key != "event_type"}

    payload = renamed(frame)
    if "priceChanges" in payload:
        payload["priceChanges"] = list(map(renamed, payload["priceChanges"]))
    return {"receivedAt": T + at, "topic": "market", "type": frame["event_type"], "payload": payload}


def iso(at):
    return f"2026-05-28T20:26:{40 + at}Z"


WRAPPINGS = {
    "zstd in two frames": zstandard.compress(PLAIN[:100].encode()) + zstandard.compress(PLAIN[100:].encode()),
    "xz": lzma.compress(PLAIN.encode()),
    "bzip2": bz2.compress(PLAIN.encode()),
    "zip": zipped(
        {"day/frames.jsonl.gz": gzip.compress(PLAIN.encode()), "README.md": "# Data", "__MACOSX/a.json": "?"}
    ),
    "tar": tarred("frames.jsonl", PLAIN.encode()),
    "comment": "# recorded on Thursday\n" + PLAIN,
    "text with notes": lines(
        [
            {"timestamp": iso(0), "message_type": "ready", "content": {"connections": 2}},
            *({"timestamp": iso(at), "message_type": "feed", "content": json.dumps(frame)} for at, frame in FRAMES),
        ]
    ),
    "time added to the frame": lines({**frame, "recv_ms": (T + at) * 1000} for at, frame in FRAMES),
    "time before the frame": "".join(f"{iso(at)}\t{json.dumps(frame)}\n" for at, frame in FRAMES),
    "pairs": lines([T + at, frame] for at, frame in FRAMES),
    "sdk": lines(as_the_sdk_gives(*each) for each in FRAMES),
    "one object": json.dumps({"saved": "today", "log": [received(*each) for each in FRAMES]}, indent=1),
    "frames in a column": as_csv([("Received At", "Message"), *((iso(at), json.dumps(frame)) for at, frame in FRAMES)]),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_however_frames_are_wrapped_or_packed_they_give_the_same_tape(run, expected, wrapping):
    run(WRAPPINGS[wrapping])
    assert run.facts() == expected


def test_a_folder_gives_its_data_and_its_gamma_rows_and_names_what_it_leaves(run, expected):
    first, *rest = PLAIN.splitlines(keepends=True)
    files = {"a/1.jsonl": first, "b/2.jsonl": "".join(rest), "events.json": [event_row(market_row())]}
    for name, content in (files | {"manifest.json": '{"files": 2}', "notes.md": "?", ".git/x.json": "?"}).items():
        run.file(content, f"data/{name}")
    output = run(run.folder / "data")
    assert run.facts() == expected
    assert run.markets()[0].question == "Will 1?"
    assert [source.name for source in run.tape.label.sources] == ["1.jsonl", "2.jsonl"]
    assert "manifest.json" in output
    assert ".md: 1" in output


def test_a_bad_line_in_a_folders_data_is_not_passed_over(run):
    run.file(PLAIN + '{"hello": 1}\n', "data/frames.jsonl")
    assert "frames.jsonl, line 7" in run(run.folder / "data", exit_code=78)


@pytest.mark.parametrize("compress", [zstandard.compress, lzma.compress, bz2.compress])
def test_a_compressed_file_that_is_cut_off_is_refused(run, compress):
    assert "cannot be read" in run(compress(PLAIN.encode())[:-5], exit_code=78)


@pytest.mark.parametrize("seed", range(4))
def test_lines_read_by_the_shortcut_give_what_an_array_of_them_gives(run, seed):
    rng = random.Random(seed)

    def wrapped(n):
        frame = change(n, size=n + 1) | rng.choice(
            [{}, {}, {}, {"timestamp": None}, {"market": ""}, {"ts": T + n + 0.7}]
        )
        data = rng.choice([frame, frame, json.dumps(frame), [frame], {**frame, "price_changes": []}])
        return {"dir": rng.choice(["recv", "recv", "send"]), rng.choice(["t", "recv_ts"]): T + n + 0.5, "data": data}

    values = [wrapped(n) for n in range(150)]
    run(values)
    (other := run.another())(json.dumps(values, indent=1))
    assert run.entries() == other.entries()
    assert len(run.sizes()) > 50


@pytest.mark.parametrize("seed", range(6))
def test_books_and_changes_give_the_same_history_by_line_and_in_batches_as_one_by_one(run, seed, monkeypatch):
    rng = random.Random(seed)
    as_text = seed % 2

    def levels(cents):
        prices = [rng.choice(cents) / 100 + rng.choice([0, 0, 0.001, 0.00000004]) for _ in range(rng.randrange(4))]
        figures = [(rng.choice([price, str(price)]), rng.choice(["0", "7", 2.5])) for price in prices]
        return [rng.choice([{"price": price, "size": size}] * 5 + [[price, size]]) for price, size in figures]

    def line(n):
        at = n / 100 + rng.choice([0, 0, 0, -2, 700])
        m = rng.choice([1, 2])
        snapshot = book(at, m, rng.choice([1, 2])) | {"bids": levels(range(30, 40)), "asks": levels(range(60, 70))}
        listed = trade(round(at), m) | {"event_type": "trade", "size": n + 1}
        others = [snapshot | {"event_type": "depth"}, trade(at, m), listed, listed]
        frame = rng.choice([snapshot] * 4 + [change(at, m, size=n)] * 4 + others)
        return rng.choice([received(at, json.dumps(frame) if as_text else frame)] * 2 + [frame])

    values = [line(n) for n in range(400)]
    run(values)
    monkeypatch.setattr(gathering, "BATCH_MESSAGES", 1)
    (other := run.another())(json.dumps(values, indent=1))
    assert run.entries() == other.entries()
    assert run.tape.label.assumed == other.tape.label.assumed
    assert len(run.facts(BookSnapshot)) > 50


def test_a_column_of_iso_times_is_read_as_each_of_them_is():
    rng = random.Random(1)
    for _ in range(300):
        zone = timezone(timedelta(minutes=30 * rng.randrange(-20, 20)))
        moment = datetime.fromtimestamp(rng.uniform(1e9, 4e9), zone)
        text = moment.isoformat(rng.choice("T "), rng.choice(["seconds", "milliseconds", "microseconds"]))
        assert cells.read_iso_times([text]) == [cells.read_time(text)]
        assert cells.read_time(text) == pytest.approx(moment.timestamp() * 1e6, abs=1e6)
    for other in ("2026-05-28 20:26:40", "1999-01-01T00:00Z", "2100-01-01T00:00Z", "1780120100000", "", None, T):
        assert cells.read_iso_times([iso(1), other]) is None


@pytest.mark.parametrize("seed", range(4))
def test_what_is_sorted_on_disk_keeps_the_order_of_its_ties(run, seed, monkeypatch):
    monkeypatch.setattr(spool, "RUN_BYTES", 20_000)
    monkeypatch.setattr(spool, "BLOCK_MESSAGES", 3)
    rng = random.Random(seed)
    times = [10 * rng.randrange(12) for _ in range(300)]
    run([received(at, change(at, size=n + 1)) for n, at in enumerate(times)])
    assert run.sizes() == [n + 1 for n in sorted(range(300), key=times.__getitem__)]


TRADES = [("time", "token", "side", "price", "size", "tx_hash"), (iso(1), "11", "BUY", "0.45", "1500", "0xa")]
SPELLINGS = {
    "title and tabs": "My trades\n\n" + as_csv(TRADES, delimiter="\t"),
    "decimal commas": f"sep=;\nTime;Token ID;Side;Price;Size;TxHash;;\n{iso(1)};11;buy;0,45;1.500;0xa;;\n;;;;;\n",
    "thousands": f'time,token,side,price,size,tx_hash\n{iso(1)},11,BUY,$0.45,"1,500",0xa',
    "index and zone": ",time,token,side,price,size,tx_hash\n0,2026/5/28 22:26:41 +0200,11,B,.45,1500.0,0xa\n",
    "month's name": "time,token,side,price,size,tx_hash\n28 May 2026 20:26:41 UTC,11,BUY,0.45,1500,0xa\n",
    "zone in the name": "time_utc,token,side,price,size,tx_hash\n28.05.2026 20:26:41,11,BUY,0.45,1500,0xa\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_is_read_as_people_save_it(run, spelling):
    run(SPELLINGS[spelling])
    assert run.facts() == [(1.01, Print("11", "BUY", 0.45, 1500))]


def test_joined_tables_may_order_their_columns_differently(run):
    run(as_csv([*TRADES, *(row[::-1] for row in TRADES)]))
    assert run.facts() == [(1.01, Print("11", "BUY", 0.45, 1500))] * 2


def test_a_quoted_cell_may_span_two_chunks_and_lines_are_still_counted(run, monkeypatch):
    monkeypatch.setattr(csv_text, "CHUNK_CHARACTERS", 10)
    rows = [("time", "token", "bids", "asks"), (T, "11", json.dumps([[0.4, 10]], indent=1), "{'0.45': '20'}")]
    assert "line 8: the column bids is 'many'" in run(as_csv([*rows, (T, "11", "many", "")]), exit_code=78)
    run(as_csv(rows))
    assert run.facts() == [(0.01, BookSnapshot("11", {0.4: 10}, {0.45: 20}))]


def test_the_user_names_the_columns_the_kind_and_the_zone(run):
    table = "when,what,way,cost,lots,price\n2026-05-28 16:26:41,11,sell,0.4,3,65000\n"
    options = "--column time=when --column token=What --column side=way --column price=cost --column size=lots"
    assert "--kind trade or --kind change" in run(table, options=f"{options} --timezone UTC", exit_code=78)
    assert "--timezone UTC" in run(table, options=f"{options} --kind trade", exit_code=78)
    output = run(table, options=f"{options} --kind trade --timezone America/New_York")
    assert run.facts() == [(1.01, Print("11", "SELL", 0.4, 3))]
    assert "The columns are time=when, token=what, side=way, price=cost, size=lots" in output


def test_the_user_names_the_keys_of_an_envelope(run, expected):
    run(
        lines({"seen": T + at, "wire": frame} for at, frame in FRAMES),
        options="--column received=seen --column frame=wire",
    )
    assert run.facts() == expected


def test_a_files_name_may_say_whether_it_holds_trades(run):
    run(run.file(as_csv(row[:5] for row in TRADES), "my-trades.csv"))
    assert run.facts() == [(1.01, Print("11", "BUY", 0.45, 1500))]


CHANGE = "event_type,asset_id,timestamp,price,size,side,best_bid\nprice_change,11,1780000000,0.3,5,BUY,0.4\n"


@pytest.mark.parametrize(
    ("content", "options", "told"),
    [
        (CHANGE.replace("0.4", "40"), "", "line 2: the column best_bid is '40', which is not a price from 0 to 1"),
        (CHANGE.replace("0.3", "1"), "", "the column price is '1', which is not a price between 0 and 1"),
        (CHANGE.replace("0.3", ""), "", "the column price is empty"),
        (CHANGE.replace(",5,", ",-5,"), "", "the column size is '-5', which is not a number of shares"),
        (CHANGE.replace("BUY", "HOLD"), "", "the column side is 'HOLD', which is not BUY or SELL"),
        (CHANGE.replace("price_change", "move"), "", "the column event_type is 'move', which is not one of"),
        (CHANGE.replace("1780000000", "01/02/2026 10:00"), "", "which could have its day or its month first"),
        (CHANGE.replace("1780000000", "2026-11-01 01:30"), "--timezone America/New_York", "when the clocks change"),
        (CHANGE.replace("best_bid", "Price"), "", "two columns are called price"),
        (CHANGE, "--column price=cost", "--column price=cost names none of its columns, which are event_type, "),
        (CHANGE, "--column cost=price", "The fields are time, "),
        (CHANGE, "--timezone Mars", "is not a zone"),
        (f"time,token,bids,asks,price,side\n{T},11,,,0.3,BUY\n", "", "no column gives the kind"),
        (f"when,token,price\n{T},11,0.3\n", "", "no column gives the time. Name it with --column time=NAME"),
        (f"when,what,cost\n{T},11,0.3\n", "", "none of the columns when, what, cost"),
        (f"{T},11,0.3\n", "", "it has no header"),
        (lines([change(0, price=1.5)]), "", "line 1: the key price is '1.5', which is not a price from 0 to 1"),
        (lines([{"x": 1, "y": 2}]), "", "nothing under the keys x, y is market data"),
        (zipped({"[Content_Types].xml": ""}), "", "save it as CSV"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) and "\n" not in value else "",
)
def test_an_error_names_the_column_and_its_value(run, content, options, told):
    output = run(content, options=options, exit_code=78)
    assert told in output
    assert "$" not in output


LISTED_TRADE = {"proxyWallet": "0x9", "side": "BUY", "asset": "11", "conditionId": "0x1", "size": 3, "price": 0.45}


@pytest.mark.parametrize(
    "data",
    [
        [{**LISTED_TRADE, "timestamp": T, "title": "Will 1?"}],
        [{"token_id": "11", "history": [{"t": T, "p": 0.4}]}],
        CHANGE,
    ],
    ids=["trades", "prices", "table"],
)
def test_data_that_is_given_to_markets_is_sent_to_where_it_is_read(run, data):
    assert "give it as a FILE" in run(PLAIN, markets=[data], exit_code=78)
    run(data)
    assert run.tape.frames == 1


def test_what_is_neither_data_nor_gamma_rows_is_sent_nowhere(run):
    positions = [{"conditionId": "0x1", "asset": "11", "size": 3, "avgPrice": 0.4}]
    assert "FILE" not in run(PLAIN, markets=[positions], exit_code=78)
    assert "--markets" not in run(positions, exit_code=78)


@pytest.mark.parametrize(
    "rows",
    [
        [{"slug": "one", "asset": "btc", "raw": market_row()}],
        [{"one": market_row()}],
        [{"raw": json.dumps(market_row())}],
    ],
    ids=["under a key", "by slug", "as text"],
)
def test_gamma_rows_are_read_at_any_depth_with_or_without_their_option(run, rows):
    assert "only describe markets" in run(rows, exit_code=78)
    run(PLAIN, markets=[rows])
    (other := run.another())(lines(rows) + PLAIN)
    assert run.markets() == other.markets()
    assert run.markets()[0].fees.rate == 0.05
