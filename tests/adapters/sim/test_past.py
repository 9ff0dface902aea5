"""The simulator's past, as a client of Gamma, the Data API and the archive sees it."""

import hashlib
import io
import json
import math
import statistics
from collections import Counter
from datetime import UTC, datetime

import httpx
import pyarrow.parquet as pq
import pytest
from polymarket.models.data import PriceHistoryPoint, Resolution, Trade

from pm_engine.adapters.sim.rest import Request
from pm_engine.sim import generated, past_world, serve
from tests.adapters.sim.client import NOW, Follower, events_of

HOUR, DAY = 3600, 86400
IN_JUNE = datetime(2026, 6, 20, tzinfo=UTC).timestamp()
PRICES, TRADES = "/data-api/v2/prices-history", "/data-api/v2/trades"


def get(world, path, headers=(), method="GET", **params):
    reply = world.answer(Request.parse(method, f"{path}?{httpx.QueryParams(params)}", dict(headers).items()))
    return httpx.Response(reply.status, headers=reply.headers, stream=httpx.ByteStream(reply.body))


def read(world, path, **params):
    reply = get(world, path, **params)
    assert reply.status_code == 200, reply.read()
    return json.loads(reply.read())


def pages(world, path, **params):
    found = [read(world, path, **params)]
    while cursor := found[-1]["pagination"]["next_cursor"]:
        found.append(read(world, path, **params, cursor=cursor))
    return [page["data"] for page in found]


def rows(world, path, **params):
    return [row for page in pages(world, path, **params) for row in page]


def unlimited(now=NOW, days=100, cities=1):
    world = past_world(now=now, days=days, cities=cities)
    world.strict = True
    world.faults.ip_limits.clear()
    return world


@pytest.fixture(scope="module")
def world():
    return unlimited()


def winner(world, days_ago):
    return next(each for each in world.past.markets if each.payouts[0] and each.closes_at > world.now - days_ago * DAY)


def life_of(market):
    return {"token_id": market.listing.yes, "start": int(market.listed_at), "end": int(market.closes_at) + HOUR}


def test_closed_events_are_listed_by_end_date_and_in_v1_alone_by_default():
    world = generated(now=NOW, days=10, cities=2)
    bounds = {"closed": True, "end_date_min": "2027-01-08T00:00:00Z", "end_date_max": "2027-01-11T00:00:00Z"}
    events = events_of(world, **bounds)
    assert Counter(event["version"] for event in events) == {"v1": 3, "v2": 3}
    assert len(read(world, "/gamma/events/keyset", **bounds)["events"]) == 3
    for event in events:
        assert Counter(market["outcomePrices"] for market in event["markets"]) == {'["1","0"]': 1, '["0","1"]': 10}
    assert len(events_of(world)) == 4  # the past adds no open event, which would have no book


def test_an_event_is_the_same_whatever_the_time_and_the_size_of_the_past(world):
    market = winner(world, 3)
    again = past_world(now=NOW + 9 * DAY, days=15, cities=2).past.by_token[market.listing.yes]
    assert (again.quotes, again.trades, again.payouts) == (market.quotes, market.trades, market.payouts)


def test_prices_are_a_fair_game(world):
    """Buying Yes at the midpoint, in any range of prices and at any age, gains nothing beyond chance."""
    for hours in (1, 25, 50):
        bets = [
            (each.price_at(each.listed_at + hours * HOUR) / 1e6, each.payouts[0] / 1e6) for each in world.past.markets
        ]
        for low, high in ((0.02, 0.15), (0.15, 1)):
            chosen = [(price, payout) for price, payout in bets if low <= price < high]
            deviation = math.sqrt(sum(price * (1 - price) for price, _ in chosen))
            assert len(chosen) > 50
            assert abs(sum(payout - price for price, payout in chosen)) < 3 * deviation


def test_one_move_of_a_price_says_nothing_of_the_next(world):
    paths = [[each.price_at(each.listed_at + hour * HOUR) for hour in range(45)] for each in world.past.markets[5::11]]
    moves = [(path[at] - path[at - 1], path[at + 1] - path[at]) for path in paths for at in range(1, 44)]
    assert abs(statistics.correlation(*zip(*moves, strict=True))) < 0.06


def test_a_series_has_aggregates_then_its_last_tick_and_then_the_payout(world):
    market = winner(world, 3)
    *aggregates, tick, payout = points = rows(world, PRICES, **life_of(market), bucket_seconds=1800)
    assert len(PriceHistoryPoint.parse_response_list(points)) == 64 * 2 + 2
    for point in aggregates:  # stamped at the bucket's start, with the price at its end
        assert point["resolution_seconds"] == 1800
        assert point["price"] == market.price_at(point["timestamp"] + 1800 - 53) / 1e6
    assert tick == {"timestamp": market.closes_at - 53, "price": 0.9995, "resolution_seconds": 0}
    assert payout == {"timestamp": market.closes_at, "price": 1, "resolution_seconds": 0}
    no = rows(world, PRICES, **life_of(market) | {"token_id": market.listing.no}, bucket_seconds=1800)
    assert [point["price"] for point in no] == pytest.approx([1 - point["price"] for point in points])


def test_the_payout_is_clamped_to_an_end_long_before_the_resolution_and_is_on_the_last_page(world):
    market = winner(world, 3)
    end = int(market.listed_at) + 1000
    window = life_of(market) | {"end": end, "bucket_seconds": 300}
    paged = pages(world, PRICES, **window, limit=1)
    assert [page[0]["resolution_seconds"] for page in paged] == [300, 300, 300, 300, 0, 0]
    assert paged[-1] == [{"timestamp": end, "price": 1, "resolution_seconds": 0}]
    assert [page[0] for page in paged] == rows(world, PRICES, **window)


def test_an_open_market_shows_nothing_of_its_future_and_resolves_in_time():
    world = unlimited(days=0)
    market = next(each for each in reversed(world.past.markets) if each.payouts[0])
    condition = {"condition_id": market.listing.condition_id}
    last = rows(world, PRICES, **life_of(market))[-1]
    assert (last["timestamp"], last["price"]) == (NOW - 53, market.price_at(NOW - 53) / 1e6)
    assert max(row["timestamp"] for row in rows(world, TRADES, **condition)) <= NOW < market.trades[-1].at
    assert "payouts" not in read(world, "/data-api/v2/resolutions", **condition)["data"][0]
    assert market.listing.event["id"] in [event["id"] for event in events_of(world)]

    world.advance(market.closes_at)
    assert rows(world, PRICES, **life_of(market))[-1]["price"] == 1
    assert read(world, "/data-api/v2/resolutions", **condition)["data"][0]["payouts"] == [1_000_000, 0]
    assert events_of(world) == []


@pytest.mark.parametrize(
    ("days_ago", "expired", "default"),
    [(3, [], 300), (12, [60], 300), (65, [60, 300, 600], 1800), (95, [60, 300, 600, 1800, 3600], 10_800)],
)
def test_an_expired_grain_gives_an_empty_page_and_the_default_is_one_that_is_kept(world, days_ago, expired, default):
    life = life_of(winner(world, days_ago))
    buckets = (60, 300, 600, 1800, 3600, 10_800, 43_200)
    assert [bucket for bucket in buckets if not rows(world, PRICES, **life, bucket_seconds=bucket)] == expired
    assert rows(world, PRICES, **life)[0]["resolution_seconds"] == default


def test_intervals_and_single_points(world):
    old, recent = winner(world, 40), winner(world, 3)
    assert rows(world, PRICES, token_id=old.listing.yes, interval="max")[0]["resolution_seconds"] == 43_200
    assert rows(world, PRICES, token_id=old.listing.yes, interval="max", bucket_seconds=600) == []
    assert rows(world, PRICES, token_id="1", interval="1w") == []
    for market, resolution_seconds in ((old, 300), (recent, 0)):
        (point,) = rows(world, PRICES, tokenId=market.listing.yes, asOf=int(market.listed_at) + HOUR)
        assert point["resolution_seconds"] == resolution_seconds
        assert 0 < market.listed_at + HOUR - point["timestamp"] <= 300


@pytest.mark.parametrize(
    ("params", "parameter"),
    [
        ({}, "interval"),
        ({"interval": "1d", "start": 1}, "interval"),
        ({"interval": "1D"}, "interval"),
        ({"interval": "1d", "end": 5}, "end"),
        ({"start": 0, "end": 5}, "start"),
        ({"start": 9, "end": 5}, "start"),
        ({"start": 1, "end": 15 * DAY + 2}, "start"),
        ({"start": int(NOW) - 16 * DAY}, "start"),
        ({"start": 1, "end": 5, "bucket_seconds": 59}, "bucket_seconds"),
        ({"interval": "1w", "bucket_seconds": 60}, "bucket_seconds"),
        ({"as_of": 5, "bucket_seconds": 60}, "bucket_seconds"),
        ({"interval": "1d", "limit": 10_001}, "limit"),
        ({"interval": "1d", "cursor": "x"}, "cursor"),
    ],
)
def test_a_bad_request_for_prices_names_its_parameter(world, params, parameter):
    reply = get(world, PRICES, token_id="1", **params)
    assert (reply.status_code, json.loads(reply.read())["parameter"]) == (400, parameter)


def test_a_markets_trades_come_newest_first_whatever_start_and_end_say(world):
    market = winner(world, 20)
    condition = {"condition_id": market.listing.condition_id}
    takers = rows(world, TRADES, **condition, start=int(NOW) - 5, end=int(NOW), limit=7)
    assert [row["transaction_hash"] for row in takers] == [trade.transaction_hash for trade in reversed(market.trades)]
    assert {(trade.outcome, trade.side) for trade in Trade.parse_response_list(takers)} == {
        (outcome, side) for outcome in ("Yes", "No") for side in ("BUY", "SELL")
    }
    both = rows(world, TRADES, **condition, taker_only=False, limit=7)
    assert sum(row["size"] for row in both) == pytest.approx(2 * sum(row["size"] for row in takers))
    assert len({json.dumps(row) for row in both}) < len(both)


def test_a_cursor_of_trades_survives_new_trades_but_holds_no_filter():
    world = unlimited(days=0)
    market = max(world.past.markets[:11], key=lambda each: len(each.trades))
    condition = {"condition_id": market.listing.condition_id}
    before = rows(world, TRADES, **condition)
    world.faults.data_api_page_size = 5
    cursor = read(world, TRADES, **condition, limit=1000)["pagination"]["next_cursor"]
    world.advance(NOW + DAY)
    assert read(world, TRADES, **condition, cursor=cursor)["data"] == before[5:10]
    assert len({row["condition_id"] for row in read(world, TRADES, cursor=cursor)["data"]}) > 1


def test_results_by_event_leave_out_unknown_ones(world):
    event_id = winner(world, 5).listing.event["id"]
    results = Resolution.parse_response_list(read(world, "/data-api/v2/resolutions", event_id=f"7,{event_id}")["data"])
    assert sorted(result.payouts[0] for result in results) == [0] * 10 + [1]
    too_many = ",".join(map(str, range(1, 22)))
    assert get(world, "/data-api/v2/resolutions", event_id=too_many).status_code == 400


@pytest.mark.parametrize(("path", "most", "wait"), [(PRICES, 200, 6), (TRADES, 300, 6), ("/archive/v3/x", 40, 60)])
def test_too_many_requests_in_ten_seconds_must_wait(path, most, wait):
    world = generated(now=NOW, events=0)
    assert 429 not in {get(world, path).status_code for _ in range(most)}
    world.advance(NOW + 4)
    assert get(world, path).headers["retry-after"] == str(wait)
    world.advance(NOW + 3 + wait)
    assert get(world, path).status_code == 429
    world.advance(NOW + 4 + wait)
    assert get(world, path).status_code != 429
    assert world.throttled == 2


def pmxt_path(hour):
    return f"/archive/pmxt/v2/polymarket_orderbook_{datetime.fromtimestamp(hour, UTC):%Y-%m-%dT%H}.parquet"


def v3_path(hour):
    return f"/archive/v3/{datetime.fromtimestamp(hour, UTC):%Y-%m-%d/%H/%Y-%m-%dT%H}.parquet"


def as_frame(row):
    """The market channel's message, from a row of either layout."""
    if isinstance(row["asset_id"], bytes):
        row["asset_id"] = str(int.from_bytes(row["asset_id"]))
    for side in ("bids", "asks"):
        if isinstance(row[side], str):
            row[side] = [{"price": price, "size": size} for price, size in json.loads(row[side])]
    return row | {"price_changes": [row]}


@pytest.mark.parametrize(("now", "path_of"), [(IN_JUNE, pmxt_path), (NOW, v3_path)])
def test_the_archives_changes_rebuild_every_later_book(now, path_of):
    world = unlimited(now, days=1)
    world.past.missing_hours.clear()
    market = world.past.markets[5]
    follower = Follower()
    start = int(market.listed_at)
    for hour in range(start, start + 4 * HOUR, HOUR):
        found = pq.read_table(io.BytesIO(get(world, path_of(hour)).read())).to_pylist()
        assert all(hour <= row["timestamp_received"].timestamp() < hour + HOUR for row in found)
        follower.follow([as_frame(row) for row in sorted(found, key=lambda row: row.get("sequence", 0))])
    assert follower.changes_checked > 1000
    assert max(follower.books[market.listing.yes]["BUY"]) * 10**6 == market.quote_at(start + 4 * HOUR).bid


def test_the_newest_layout_drops_the_mirror_of_each_book(world):
    folder = "/archive/v3.1/2027-01-14/09/"
    (entry,) = read(world, folder + "2027-01-14T09.manifest.json")["files"]
    lean = pq.read_table(io.BytesIO(get(world, folder + entry["file"]).read())).to_pylist()
    whole = pq.read_table(io.BytesIO(get(world, v3_path(NOW - 23 * HOUR)).read())).to_pylist()
    lean_types, whole_types = (Counter(row["event_type"] for row in table) for table in (lean, whole))
    assert 2 * lean_types["price_change"] == whole_types["price_change"] > 0
    assert lean_types["last_trade_price"] == whole_types["last_trade_price"] > 0
    assert {row["recv_lag_ms"] for row in lean} == {130}


def test_the_older_layout_is_that_of_a_real_file(captures):
    real = pq.read_schema(captures / "archives/pmxt-v2-schema-2026-05-20.parquet")
    ours = pq.read_schema(io.BytesIO(get(unlimited(IN_JUNE, days=0), pmxt_path(IN_JUNE - 5 * HOUR)).read()))
    assert (ours.names, ours.types) == (real.names, real.types)


def test_the_archive_lacks_some_hours_and_all_outside_its_dates(world):
    missing = max(world.past.missing_hours)
    august = datetime(2026, 8, 10, tzinfo=UTC).timestamp()
    absent = [v3_path(missing), v3_path(NOW - HOUR), pmxt_path(august), v3_path(august), "/archive/v3/SCHEMA"]
    present = [v3_path(NOW - 2 * HOUR), pmxt_path(august - HOUR)]
    assert [get(world, path, method="HEAD").status_code for path in absent + present] == [404] * 5 + [200] * 2


async def test_a_file_can_be_read_in_the_ranges_that_its_manifest_gives(nursery):
    address = await nursery.start(serve, unlimited(days=1))
    path = v3_path(NOW - 5 * HOUR)
    async with httpx.AsyncClient(base_url=address.clob_url, trust_env=False) as http:
        whole = (await http.get(path)).content
        manifest = (await http.get(path.rpartition("/")[0] + "/manifest.json")).json()
        assert manifest["sha256"] == hashlib.sha256(whole).hexdigest()
        assert int((await http.head(path)).headers["content-length"]) == manifest["bytes"] == len(whole)
        for event_type, product in manifest["products"].items():
            start, end = product["byte_range"]
            part = await http.get(path, headers={"range": f"bytes={start}-{end - 1}"})
            assert (part.status_code, hashlib.sha256(part.content).hexdigest()) == (206, product["sha256"])
            first, last = product["row_groups"]
            table = pq.ParquetFile(io.BytesIO(whole)).read_row_groups(range(first, last + 1))
            assert table["event_type"].to_pylist() == [event_type] * product["row_count"]
        assert (await http.get(path, headers={"range": "bytes=-8"})).content == whole[-8:]
        assert (await http.get(path, headers={"range": "bytes=8-"})).content == whole[8:]
        assert (await http.get(path, headers={"range": "bytes=8-", "if-range": '"older"'})).content == whole
        assert (await http.get(path, headers={"range": f"bytes={len(whole)}-"})).status_code == 416


def test_a_market_of_the_exchange_has_the_midpoints_that_stood_at_each_minute():
    world = generated(events=1, now=NOW)
    listing = world.markets[5]
    world.advance(NOW // 60 * 60 + 67)
    seen = []
    for _ in range(5):
        world.advance(world.now + 60)
        seen.append((listing.market.book.best("BUY") + listing.market.book.best("SELL")) // 2 / 1e6)
    world.advance(world.now + 1)

    points = rows(world, PRICES, token_id=listing.yes, interval="1h")
    assert [point["price"] for point in points if point["resolution_seconds"]][-5:] == seen
    assert len(set(seen)) > 1
