"""Imports of a part of an archive, in each of its layouts."""

import csv
import gzip
import io
import json
import random
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest

from pm_engine.adapters.history.tape import tapes_in
from pm_engine.adapters.polymarket.archives.filtering import ImportFilter
from pm_engine.adapters.polymarket.archives.parquet import row_groups_to_read
from pm_engine.engine.records.feed import BookSnapshot, Resolution
from pm_engine.history import History
from tests.kit.importing import Importer, T, book, change, frame, market_row, received

MARKETS = range(1, 7)
LAG = 40  # milliseconds
PRICE = pyarrow.decimal128(9, 4)


@pytest.fixture
def run(tmp_path):
    return Importer(tmp_path)


def market_id(m):
    return f"0x{m:02x}{'ab' * 31}"


def token_id(m, leg):
    return str(m * 10**70 + leg)


def event_of(m):
    row = market_row(m, conditionId=market_id(m), clobTokenIds=[token_id(m, 0), token_id(m, 1)], slug=f"market-{m}")
    return {"id": m, "slug": f"event-{m}", "tags": [{"slug": "odd" if m % 2 else "even"}], "markets": [row]}


EVENTS = [event_of(m) for m in MARKETS]


def hour():
    """The rows of each market and token in turn: a book, and changes of the best bid's size or its mirror."""
    rng = random.Random(1)
    for m in MARKETS:
        sizes = [rng.randrange(1, 500) for _ in range(5)]
        for leg, (bid, ask) in enumerate([("0.4", "0.45"), ("0.55", "0.6")]):
            ids = {"market": market_id(m), "asset_id": token_id(m, leg)}
            yield ids | {"event_type": "book", "timestamp": T * 1000, "bids": [[bid, "9"]], "asks": [[ask, "9"]]}
            for n, size in enumerate(sizes, 1):
                level = {"price": ask if leg else bid, "size": str(size), "side": "SELL" if leg else "BUY"}
                best = {"best_bid": bid, "best_ask": ask}
                yield ids | {"event_type": "price_change", "timestamp": (T + 10 * n + m) * 1000} | level | best


def in_v1(row):
    kind = row["event_type"].replace("book", "book_snapshot")
    names = {"price": "change_price", "size": "change_size", "side": "change_side", "asset_id": "token_id"}
    data = {names.get(key, key): value for key, value in row.items() if key not in ("market", "event_type")}
    data |= {
        "update_type": kind,
        "timestamp": row["timestamp"] / 1000,
        "side": "NO" if row["asset_id"][-1] == "1" else "YES",
    }
    envelope = {"timestamp_received": row["timestamp"] + LAG, "market_id": row["market"], "update_type": kind}
    return envelope | {"data": json.dumps(data)}


def in_v2(row):
    figures = {key: Decimal(row[key]) for key in ("price", "size", "best_bid", "best_ask") if key in row}
    levels = {side: json.dumps(row[side]) for side in ("bids", "asks") if side in row}
    return row | figures | levels | {"market": row["market"].encode(), "timestamp_received": row["timestamp"] + LAG}


def in_v3(row):
    sides = [side for side in ("bids", "asks") if side in row]
    levels = {side: [{"price": Decimal(price), "size": Decimal(size)} for price, size in row[side]] for side in sides}
    ids = {"market": bytes.fromhex(row["market"][2:]), "asset_id": int(row["asset_id"]).to_bytes(32)}
    return in_v2(row) | levels | ids | {"sequence": 7}


def write_parquet(path, rows):
    time = pyarrow.timestamp("ms", "UTC")
    types = {"timestamp": time, "timestamp_received": time, "price": PRICE, "best_bid": PRICE}
    names = dict.fromkeys(name for row in rows for name in row)
    table = pyarrow.table({name: pyarrow.array([row.get(name) for row in rows], types.get(name)) for name in names})
    pyarrow.parquet.write_table(table, path, row_group_size=20)
    return path


def archive(folder, layout):
    rows = list(hour())
    if layout == "v3":
        quotes = [row | {"event_type": "best_bid_ask"} for row in rows if "price" in row][:20]
        rows = quotes + sorted(rows, key=lambda row: row["event_type"])
    if layout == "v3.1":  # one token of each market, and the receive time as a lag
        rows = [in_v3(row) | {"recv_lag_ms": LAG} for row in rows if row["asset_id"].endswith("0")]
        rows = [{key: value for key, value in row.items() if key != "timestamp_received"} for row in rows]
    else:
        rows = list(map({"v1": in_v1, "v2": in_v2, "v3": in_v3}[layout], rows))
    return write_parquet(folder / "hour.parquet", rows)


def as_csv(rows):
    rows = [{key: json.dumps(cell) if type(cell) is list else cell for key, cell in row.items()} for row in rows]
    writer = csv.DictWriter(text := io.StringIO(), list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def quotes_of(run, m, leg):
    return list(History(run.history).quotes(token_id(m, leg)))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The hour as JSON lines, imported with no filter."""
    run = Importer(tmp_path_factory.mktemp("whole"))
    run([row | {"received_at": row["timestamp"] + LAG} for row in hour()], markets=[EVENTS])
    assert len(quotes_of(run, 3, 1)) == 6
    return run


@pytest.mark.parametrize("layout", ["v1", "v2", "v3", "v3.1"])
def test_one_tag_comes_out_of_each_layout_with_the_same_books(run, whole, layout):
    run(archive(run.folder, layout), markets=[EVENTS], options="--tag odd")
    assert run.tape.label.market_ids == tuple(map(market_id, (1, 3, 5)))
    for m, leg in ((1, 0), (3, 1), (5, 1)):
        assert quotes_of(run, m, leg) == quotes_of(whole, m, leg)


@pytest.mark.parametrize(
    ("options", "markets", "kept", "frames"),
    [
        ("--slug ket-2 --slug EVENT-5", [EVENTS], (2, 5), 24),
        ("--tag even --slug 4", [EVENTS], (4,), 12),
        (f"--tag even --id {market_id(2)} --id {market_id(3)}", [EVENTS], (2,), 12),
        (f"--id {token_id(6, 1)}", [EVENTS], (6,), 12),
        (f"--id {token_id(6, 1)}", [], (6,), 6),
        (f"--id {market_id(4).upper()}", [], (4,), 12),
        (f"--id {market_id(4)} --id {token_id(1, 0)}", [], (1, 4), 18),
    ],
    ids=["slugs", "both", "tag and ids", "a token's market", "a token alone", "a market", "one of each"],
)
def test_parquet_csv_and_json_pass_the_same_filter(run, options, markets, kept, frames):
    for content in (archive(run.folder, "v2"), as_csv(hour()), list(hour())):
        each = run.another()
        each(content, markets=markets, options=options)
        assert (each.tape.label.market_ids, each.tape.frames) == (tuple(map(market_id, kept)), frames)


@pytest.mark.parametrize(("layout", "groups"), [("v2", [1]), ("v3", [1, 2, 3])])
def test_only_the_row_groups_that_may_hold_a_market_are_read(run, layout, groups):
    metadata = pyarrow.parquet.read_metadata(path := archive(run.folder, layout))
    assert row_groups_to_read(metadata, ImportFilter(ids=[market_id(3)])) == groups
    assert row_groups_to_read(metadata, ImportFilter(end=T)) == []
    content = bytearray(path.read_bytes())
    for number in set(range(metadata.num_row_groups)) - set(groups):
        for column in map(metadata.row_group(number).column, range(metadata.num_columns)):
            start = column.dictionary_page_offset or column.data_page_offset
            content[start : start + column.total_compressed_size] = bytes(column.total_compressed_size)
    run(gzip.compress(content), options=f"--id {market_id(3)}")
    assert run.tape.frames == 12


@pytest.mark.parametrize("seed", range(4))
def test_a_csv_filtered_before_it_is_converted_gives_what_json_gives(run, seed):
    rng = random.Random(seed)
    rows = [row | rng.choice([{}, {}, {"market": ""}]) for row in rng.sample(list(hour()), 60)]
    options = rng.choice(["--tag odd", f"--id {market_id(2)} --id {token_id(3, 1)}"])
    markets = [EVENTS] if "--tag" in options else []
    run(as_csv(rows), markets=markets, options=options)
    (other := run.another())(rows, markets=markets, options=options)
    assert run.entries() == other.entries()


@pytest.mark.parametrize(("others_until", "lost"), [(1000, False), (500, True)])
def test_a_quiet_market_has_lost_its_connection_only_if_the_others_are_silent_too(run, others_until, lost):
    snapshot, change, *_ = hour()
    rows = [snapshot, change, snapshot | {"timestamp": (T + 1000) * 1000}]
    other = {"market": market_id(2), "asset_id": token_id(2, 0)}
    rows += [change | other | {"timestamp": (T + second) * 1000} for second in range(0, others_until, 100)]
    for content in (write_parquet(run.folder / "hour", list(map(in_v2, rows))), as_csv(rows), rows):
        assert ("connection was lost" in run.another()(content, options=f"--id {market_id(1)}")) == lost


def test_a_bad_value_in_a_filtered_csv_is_refused_with_its_own_line_if_it_is_wanted(run):
    rows = list(hour())
    rows[62]["price"] = "47"
    output = run(as_csv(rows), options=f"--id {market_id(6)}", exit_code=78)
    assert "line 64: the column price is '47', which is not a price" in output
    run(as_csv(rows), options=f"--id {market_id(5)}")
    assert run.tape.frames == 12


def test_a_bad_value_in_parquet_is_refused_with_its_own_row(run):
    rows = list(map(in_v2, hour()))
    rows[62]["price"] = Decimal(47)
    output = run(write_parquet(run.folder / "bad", rows), options=f"--id {market_id(6)}", exit_code=78)
    assert "row 63: the column price is 47.0, which is not a price" in output


def test_a_market_comes_out_of_parquet_whose_bounds_are_shortened(run, captures):
    path = captures / "archives/pmxt-v2-schema-2026-05-20.parquet"
    run(path)
    (wanted,) = run.tape.label.market_ids
    (other := run.another())(path, options=f"--id {wanted}")
    assert other.entries() == run.entries()


def test_the_successors_results_and_announcements_are_read(run):
    tokens = [int(token_id(1, leg)).to_bytes(32) for leg in (1, 0)]
    first = in_v3(next(hour()))
    common = {key: first[key] for key in ("market", "timestamp", "timestamp_received")} | {"assets_ids": tokens}
    named = common | {"event_type": "new_market", "outcomes": ["Up", "Down"], "question": "Up?", "slug": "up"}
    resolved = common | {"event_type": "market_resolved", "winning_asset_id": tokens[1]}
    run(write_parquet(run.folder / "hour", [first, resolved, named]), options=f"--id {market_id(1)}")
    assert run.markets()[0].label(token_id(1, 0)) == "Down · Up?"
    assert run.facts(Resolution)[0][1].winner == token_id(1, 0)


def test_a_period_opens_with_the_books_as_they_stood(run):
    new_tick = frame("tick_size_change", 6, 1, asset_id="11", new_tick_size="0.001")
    frames = [book(0), book(0, m=2), change(5), new_tick, change(30, size=6), change(80, size=7)]
    period = "--start 2026-05-28T20:27Z --end 2026-05-28T20:28Z"
    run([received(int(each["timestamp"]) / 1000 - T, each) for each in frames], options=period)
    assert run.facts(BookSnapshot)[0] == (20, BookSnapshot("11", {0.4: 10, 0.3: 5}, {0.45: 20}, 0.001))
    assert (run.tape.label.market_ids, run.tape.end) == (("0x1",), T + 30.01)


def test_a_file_is_imported_again_only_for_another_filter(run):
    path = archive(run.folder, "v2")
    run(path, markets=[EVENTS], options="--tag odd")
    assert "is already in" in run(path, markets=[EVENTS], options="--tag ODD")
    assert "already covers" in run(path, markets=[EVENTS], exit_code=78)
    run(path, markets=[EVENTS], options="--tag even")
    assert len(tapes_in(run.history)) == 2


def test_with_no_gamma_rows_the_datas_own_slugs_are_filtered(run):
    run(f"time,slug,price\n{T},rain-in-paris,0.4\n{T},rain-in-oslo,0.5\n", options="--slug oslo")
    assert [market.slug for market in run.markets()] == ["rain-in-oslo"]


@pytest.mark.parametrize(
    ("options", "markets", "told"),
    [
        ("--tag odd", [], "--tag needs --markets"),
        ("--tag od", [EVENTS], "No event in --markets passes"),
        ("--slug market-1", [], "passes the filter"),
        (f"--tag odd --id {market_id(2)}", [EVENTS], "passes the filter"),
        ("--start 2026-06-01", [], "passes the filter"),
        ("--start 2026-06-01 --end 2026-05-01", [], "--start is not before --end"),
    ],
    ids=range(6),
)
def test_a_filter_that_keeps_nothing_is_refused(run, options, markets, told):
    assert told in run(list(hour()), markets=markets, options=options, exit_code=78)
    assert not run.history.exists()
