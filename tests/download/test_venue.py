"""Listings, results, prices and trades, held to what the simulator knows to be true."""

import itertools
import json
from collections import Counter
from itertools import pairwise
from pathlib import Path

import httpx
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from pm_engine.adapters.history.tape import tapes_in
from pm_engine.download.cache import open_cache
from pm_engine.download.request import selection_of
from pm_engine.download.spans import missing
from pm_engine.engine.errors import RefusedError, VenueError
from pm_engine.engine.records.feed import PriceSample, Print
from pm_engine.sim import serve_in_memory, updown_world
from tests.download.rig import DAY, HOUR, NOW, TAG, Venue, at, contents, facts, listings, slug_of
from tests.kit.tapes import backtest

MICRO = 10**6
SPY = """
from pm_engine import Strategy

class Spy(Strategy):
    def on_market(self, ctx):
        with open({path!r}, "a") as file:
            for outcome in ctx.changed:
                if outcome.name == "Yes" and not outcome.market.closed:
                    print(outcome.token_id, ctx.now.timestamp(), outcome.bid or 0, outcome.ask or 1, file=file)
"""


class Killed(BaseException):
    pass


def changing_json(path, change):
    """For `Wire.alter`: `change` edits the JSON of each reply to this path."""

    def alter(request, reply):
        if not request.url.path.endswith(path):
            return reply
        change(body := reply.json())
        return httpx.Response(200, json=body)

    return alter


async def test_it_fetches_every_event_of_the_period_in_both_versions_open_and_closed(start_venue, autojump_clock):
    venue = await start_venue(days=5, cities=2)
    start = at("2027-01-01T01:50")
    assert await venue.download(start, start + 600) == 0

    alive = [each for each in venue.world.past.markets if each.listed_at < start and each.closes_at > start]
    stored = {market.id: market for _, event in listings(venue.history) for market in event.markets}
    assert stored.keys() == {each.listing.condition_id for each in alive}
    assert {market.version for market in stored.values()} == {"v1", "v2"}
    assert {key for key, market in stored.items() if market.payouts} == {
        each.listing.condition_id for each in alive if each.closes_at <= NOW
    }
    assert not all(market.payouts for market in stored.values())


async def test_every_price_and_trade_comes_once_however_the_pages_fall(venue, autojump_clock):
    markets = venue.event_before(NOW)
    end = int(markets[0].closes_at) - 12 * HOUR
    start = end - 2 * HOUR
    venue.world.faults.data_api_page_size = 7
    venue.world.faults.ip_limits.clear()
    await venue.download(start, end, slugs=[slug_of(markets)])

    times = Counter((sample.token_id, int(time)) for time, sample in facts(venue.history, PriceSample))
    assert times == Counter((each.listing.yes, time) for each in markets for time in range(start, end, 60))
    async with httpx.AsyncClient(transport=venue.wire.transport) as client:
        venue.world.faults.data_api_page_size = None
        query = {"condition_id": ",".join(each.listing.condition_id for each in markets), "limit": 1000}
        page = (await client.get(f"{venue.address.data_url}/v2/trades", params=query)).json()
    served = [row for row in page["data"] if start <= row["timestamp"] < end]
    assert len(served) > 7
    assert page["data"][-1]["timestamp"] < start
    assert Counter((int(time), each.token_id, each.size) for time, each in facts(venue.history, Print)) == Counter(
        (row["timestamp"], row["token_id"], row["size"]) for row in served
    )


@pytest.mark.parametrize(("age_days", "coarse", "fine"), [(7, 300, 60), (60, 1800, 300), (90, 10_800, 1800)])
async def test_prices_have_the_finest_grain_that_is_kept(start_venue, autojump_clock, age_days, coarse, fine):
    venue = await start_venue(days=age_days + 2)
    edge = NOW - age_days * DAY
    markets = venue.event_before(edge + DAY)
    await venue.download(edge - 7 * HOUR, edge + 3 * HOUR, slugs=[slug_of(markets)])

    times = [time for time, sample in facts(venue.history, PriceSample) if sample.token_id == markets[0].listing.yes]
    steps = [(earlier, round(later - earlier)) for earlier, later in pairwise(times)]
    assert {step for time, step in steps if time + coarse < edge} == {coarse}
    assert {step for time, step in steps if time > edge + HOUR} == {fine}
    assert max(step for _, step in steps) == coarse


async def test_a_grain_that_outlasts_its_promise_is_still_taken(start_venue, autojump_clock):
    venue = await start_venue(days=9)
    markets = venue.event_before(NOW - 5 * DAY)
    end = int(markets[0].closes_at) - DAY
    await venue.download(end - HOUR, end, slugs=[slug_of(markets)], now=NOW + 3 * DAY)

    assert len(facts(venue.history, PriceSample)) == 60 * len(markets)


async def test_a_long_period_is_asked_for_in_windows_of_15_days(start_venue, autojump_clock):
    venue = await start_venue(days=101)
    markets = venue.event_before(NOW - 99 * DAY)

    def backdate(body):
        for event in body["events"]:
            event["markets"] = [event["markets"][0] | {"createdAt": "2026-01-01T00:00:00Z"}]

    venue.wire.alter = changing_json("/events/keyset", backdate)
    assert await venue.download(NOW - 140 * DAY, NOW - 99 * DAY, slugs=[slug_of(markets)]) == 0

    asked = [request.url.params for request in venue.wire.asked("prices-history")]
    windows = sorted((int(each["start"]), int(each["end"])) for each in asked if each["bucket_seconds"] == "10800")
    assert max(end - start for start, end in windows) == 15 * DAY
    assert missing((NOW - 140 * DAY, int(markets[0].closes_at)), windows) == []


@pytest.mark.parametrize("payout", [None, 0.37])
async def test_neither_the_payout_nor_any_later_price_reaches_a_strategy(start_venue, autojump_clock, tmp_path, payout):
    """The period ends long before the result, so the venue clamps the payout to its end."""
    venue = await start_venue(days=62)
    markets = venue.event_before(NOW - 60 * DAY)
    end = int(markets[0].closes_at) - 30 * HOUR
    appended = []

    def note_payout(body):
        if body["data"] and not body["data"][-1]["resolution_seconds"]:
            body["data"][-1] |= {"price": payout, "timestamp": end - 1} if payout else {}
            appended.append(body["data"][-1])

    venue.wire.alter = changing_json("/prices-history", note_payout)
    await venue.download(end - 12 * HOUR, end, slugs=[slug_of(markets)])
    (tmp_path / "spy.py").write_text(SPY.format(path=str(tmp_path / "seen")))
    backtest(tmp_path, "spy.py")

    assert len(appended) == len(markets)
    assert {row["price"] for row in appended} == ({payout} if payout else {0, 1})
    truth = {each.listing.yes: each for each in markets}
    samples = facts(venue.history, PriceSample)
    assert len(samples) == 24 * len(markets)
    for time, sample in samples:
        lately = {truth[sample.token_id].price_at(time - seconds) for seconds in range(62)}
        assert round(sample.price * MICRO) in lately
    seen = [line.split() for line in (tmp_path / "seen").read_text().splitlines()]
    quoted = [(truth[token_id], *map(float, figures)) for token_id, *figures in seen if figures[1:] != ["0", "1"]]
    assert len(quoted) > 100
    for market, time, bid, ask in quoted:
        assert time < end
        assert bid - 0.1 < market.price_at(time - 1) / MICRO < ask + 0.1


async def test_a_listing_holds_nothing_of_the_future_until_its_time(venue, autojump_clock):
    markets = venue.event_before(NOW)
    start = int(markets[0].listed_at) + HOUR

    def add_later_market(body):
        for event in body["events"]:
            event["markets"][0]["createdAt"] = "2027-01-01T00:00:00Z"

    venue.wire.alter = changing_json("/events/keyset", add_later_market)
    await venue.download(start, start + 600, slugs=[slug_of(markets)])

    (_, first), *_, (paid_at, last) = listings(venue.history)
    assert len(first.markets) == len(markets) - 1
    for market in first.markets:
        assert (market.closed, market.payouts, market.no_price, market.tick) == (False, None, None, 0.01)
        assert (market.volume_24h, market.liquidity) == (0, 0)
    kept = {key for each in (first, *first.markets) for key in json.loads(each.raw_json)}
    assert {key for key in kept if key.startswith(("volume", "liquidity", "closed", "outcomePrices"))} == set()
    assert paid_at == pytest.approx(markets[0].closes_at, abs=1)
    assert all(market.payouts for market in last.markets)


async def test_it_adds_only_what_is_missing_and_gives_what_one_download_would(venue, autojump_clock, tmp_path, capsys):
    start = NOW - 2 * DAY
    await venue.download(start + 600, start + 1200)
    await venue.download(start + 1800, start + 2000)
    await venue.download(start, start + 2400)
    asked = {(int(each.url.params["start"]) + 60, int(each.url.params["end"])) for each in venue.wire.asked("prices")}
    assert asked == {(start, start + 600), (start + 1200, start + 1800), (start + 2000, start + 2400)}
    files = {path: path.stat().st_mtime_ns for path in venue.history.glob("*.tape")}

    await venue.download(start, start + 2400)
    assert venue.wire.asked("data-api") == []
    assert {path: path.stat().st_mtime_ns for path in venue.history.glob("*.tape")} == files
    assert "all are here already" in capsys.readouterr().out

    await venue.download(start, start + 2400, history=tmp_path / "at once")
    assert contents(venue.history) == contents(tmp_path / "at once") != []


async def test_a_later_download_of_other_events_adds_the_results_that_have_come(
    start_venue, autojump_clock, tmp_path, capsys
):
    venue = await start_venue()
    await venue.download(NOW - 1200, NOW - 600)
    assert not any(market.payouts for _, event in listings(venue.history) for market in event.markets)

    later = await start_venue(now=NOW + 9 * DAY, days=12)
    await later.download(NOW + 7 * DAY, NOW + 7 * DAY + 60, slugs=[slug_of(later.event_before(NOW + 8 * DAY))])

    truth = {each.listing.condition_id: tuple(each.payouts) for each in later.world.past.markets}
    stored = {market.id: market.payouts for _, event in listings(venue.history) for market in event.markets}
    assert stored == {key: tuple(payout / max(truth[key]) for payout in truth[key]) for key in stored}
    assert f"Added the results of {len(stored) - 11} markets" in capsys.readouterr().out
    assert len(tapes_in(venue.history)) == 2

    await venue.download(NOW - 1200, NOW - 600)  # as a stale reply would, it lists them as open
    assert {market.id: market.payouts for _, event in listings(venue.history) for market in event.markets} == stored


@pytest.mark.parametrize("lacking", [{"closedTime": None, "umaEndDate": None}, {"outcomePrices": '["0", "0"]'}])
async def test_a_result_that_gamma_lacks_comes_from_the_data_api(venue, autojump_clock, lacking):
    markets = venue.event_before(NOW)
    venue.wire.alter = changing_json(
        "/events/keyset", lambda body: [row.update(lacking) for event in body["events"] for row in event["markets"]]
    )
    start = markets[0].closes_at - DAY
    await venue.download(start, start + 120, slugs=[slug_of(markets)])

    paid_at, last = listings(venue.history)[-1]
    assert paid_at == pytest.approx(markets[0].closes_at, abs=1)
    assert [market.payouts[0] == 1 for market in last.markets] == [bool(each.payouts[0]) for each in markets]


async def test_a_kill_at_any_request_or_move_of_a_file_loses_nothing(
    start_venue, autojump_clock, tmp_path, monkeypatch
):
    venue = await start_venue(now=at("2026-06-20T12:00"))
    markets = venue.event_before(venue.world.now)
    start = int(markets[0].closes_at) - 13 * HOUR
    choices = {"slugs": [slug_of(markets)], "books": True}
    await venue.download(start, start + 900, **choices, history=tmp_path / "unbroken")
    unbroken = Counter(request.url for request in venue.wire.asked("data-api"))

    steps = 0

    def kill_at_limit(*_):
        nonlocal steps
        if (steps := steps + 1) == limit:
            raise Killed

    rename = Path.rename
    monkeypatch.setattr(Path, "rename", lambda *paths: kill_at_limit() or rename(*paths))
    venue.wire.meddle = kill_at_limit
    asked = Counter()
    (venue.history / "download/scratch").mkdir(parents=True)  # a real kill would leave this
    for limit in range(1, 100):  # noqa: B007  # kill_at_limit reads it
        steps = 0
        try:
            assert await venue.download(start, start + 900, **choices) == 0
            break
        except Killed:
            assert all(
                len(tape.label.market_ids) == len(markets) for tape in tapes_in(venue.history) if tape.label.coarse
            )
        finally:
            asked.update(request.url for request in venue.wire.asked("data-api"))

    assert limit > 7
    assert contents(venue.history) == contents(tmp_path / "unbroken")
    assert asked.total() <= unbroken.total() + limit - 1  # only the request that each kill cut off
    assert sorted(path.name for path in (venue.history / "download").iterdir()) == ["cache.sqlite"]


async def test_a_deleted_tape_is_made_again_and_a_deleted_cache_costs_no_tape(venue, autojump_clock):
    await venue.download(NOW - 1200, NOW - 600)
    before = contents(venue.history)
    tapes_in(venue.history)[0].path.unlink()
    await venue.download(NOW - 1200, NOW - 600)
    assert (contents(venue.history), venue.wire.asked("data-api")) == (before, [])

    (venue.history / "download/cache.sqlite").unlink()
    await venue.download(NOW - 600, NOW - 500)
    assert contents(venue.history)[: len(before)] == before


async def test_it_keeps_to_the_rate_limits(start_venue, autojump_clock):
    venue = await start_venue(cities=8)
    assert await venue.download(NOW - 720, NOW - 600) == 0
    assert len(venue.wire.asked("prices-history")) > 200
    assert venue.world.throttled == 0


async def test_it_waits_out_trouble_and_holds_every_request_after_a_429(venue, autojump_clock, tmp_path):
    await venue.download(NOW - 900, NOW - 600, history=tmp_path / "untroubled")
    times = []

    def trouble(request):
        times.append(trio.current_time())
        if len(times) == 12:
            return httpx.Response(429, headers={"Retry-After": "45"})
        if len(times) in (2, 20):
            raise httpx.ReadError("cut")
        return httpx.Response(503) if len(times) in (1, 25, 26) else None

    venue.wire.meddle = trouble
    assert await venue.download(NOW - 900, NOW - 600) == 0
    assert times[12 + 8] - times[11] >= 45  # those between had their turns already
    assert contents(venue.history) == contents(tmp_path / "untroubled")


async def test_an_event_that_fails_is_left_out_whole_until_the_next_download(venue, autojump_clock, tmp_path, capsys):
    broken = venue.world.past.markets[-1].listing
    venue.wire.meddle = lambda request: httpx.Response(400) if broken.yes in str(request.url) else None
    assert await venue.download(NOW - 900, NOW - 600) == 1

    assert f"Could not add {broken.event['slug']}: GET 127.0.0.1 /prices-history: HTTP 400" in capsys.readouterr().err
    slugs = {event.slug for _, event in listings(venue.history)}
    assert slugs
    assert broken.event["slug"] not in slugs
    venue.wire.meddle = lambda request: None
    assert await venue.download(NOW - 900, NOW - 600) == 0
    assert len(venue.wire.asked("prices-history")) == 1
    assert {event.slug for _, event in listings(venue.history)} == slugs | {broken.event["slug"]}


@pytest.mark.parametrize(
    ("path", "change", "cause"),
    [
        ("/trades", lambda body: body["pagination"].update(has_more=True, next_cursor=None), "repeated cursor"),
        ("/trades", lambda body: body["data"].reverse(), "not newest first"),
        ("/trades", lambda body: [row.update(condition_id="0x1") for row in body["data"]], "not asked for"),
        ("/prices-history", lambda body: body["data"][0].update(price=7), "Expected `float` <= 1"),
    ],
)
async def test_a_reply_that_cannot_be_true_is_not_stored(venue, autojump_clock, capsys, path, change, cause):
    markets = venue.event_before(NOW)
    venue.wire.alter = changing_json(path, change)
    start = markets[0].listed_at
    assert await venue.download(start, start + 3 * HOUR, slugs=[slug_of(markets)]) == 1
    assert cause in capsys.readouterr().err
    assert tapes_in(venue.history) == []


async def test_prices_and_trades_at_the_edges_hold_up_no_tape(venue, autojump_clock):
    markets = venue.event_before(NOW)
    edges = [{"price": 0}, {"price": 1}, {"size": 0}, {"price": 0.99999999}, {"price": 1e-9}, {"size": 1e-9}]

    def spoil(body):
        for row, edge in zip(body["data"], itertools.cycle(edges)):
            row |= edge

    venue.wire.alter = changing_json(("/trades", "/prices-history"), spoil)
    start = markets[0].closes_at - 15 * HOUR
    assert await venue.download(start, start + HOUR, slugs=[slug_of(markets)]) == 0
    assert len(tapes_in(venue.history)) == 1
    assert all(0 < each.price < 1 for kind in (Print, PriceSample) for _, each in facts(venue.history, kind))


async def test_real_rows_are_listed_with_their_times(venue, autojump_clock, captures):
    market = json.loads((captures / "gamma/market-resolved-sports.json").read_text())
    event = market.pop("events")[0] | {"markets": [market]}
    opened = at("2026-04-05T14:00:05")
    points = [{"timestamp": opened + n * 1800, "price": 0.4, "resolution_seconds": 1800} for n in range(20)]
    replies = {"keyset": {"events": [event]}, "prices-history": {"data": points, "pagination": {}}}
    no_rows = {"data": None, "pagination": {}}
    venue.wire.meddle = lambda request: httpx.Response(200, json=replies.get(request.url.path.split("/")[-1], no_rows))
    await venue.download(opened - DAY, opened + DAY, slugs=[event["slug"]])

    (_, first), (paid_at, last) = listings(venue.history)
    assert len(facts(venue.history, PriceSample)) == 11
    assert (first.markets[0].volume_24h, first.markets[0].payouts, last.markets[0].payouts) == (0, None, (1, 0))
    assert "26458" not in first.raw_json + first.markets[0].raw_json  # its final volume
    assert paid_at == pytest.approx(at("2026-04-05T19:37:33"), abs=1)


async def test_listings_that_fail_or_are_empty_leave_no_folder(venue, autojump_clock):
    with pytest.raises(RefusedError, match="No event of the tag wether was open"):
        await venue.download(NOW - 900, NOW - 600, tags=["wether"])
    venue.wire.meddle = lambda request: httpx.Response(500) if "closed=true" in str(request.url) else None
    with pytest.raises(VenueError, match=r"listings are incomplete.*HTTP 500, in the last of 7 tries"):
        await venue.download(NOW - 900, NOW - 600)
    assert not venue.history.exists()


async def test_an_event_that_closed_long_after_its_listed_end_is_found_without_reading_all_older_ones(
    start_venue, autojump_clock, capsys
):
    venue = await start_venue(days=60, cities=2)
    start = NOW - 2 * DAY
    await venue.download(start, start + 60, dry_run=True)
    on_time = capsys.readouterr().out
    events = {id(each.listing.event): each.listing.event for each in venue.world.past.markets}.values()
    closed = sorted((event for event in events if event["closed"]), key=lambda event: event["closedTime"])
    for event in closed:
        event["endDate"] = "2026-01-01T12:00:00Z"
    del closed[0]["closedTime"]  # as in the venue's oldest rows, which sort first

    await venue.download(start, start + 60, dry_run=True)
    assert capsys.readouterr().out == on_time
    assert len(closed) > 100
    assert len([request for request in venue.wire.asked("/events") if "order" in request.url.params]) == 1


async def test_a_download_goes_on_if_the_venue_cannot_sort_by_the_time_of_closing(venue, autojump_clock, capsys):
    venue.wire.meddle = lambda request: httpx.Response(500) if "order" in request.url.params else None
    assert await venue.download(NOW - 900, NOW - 600) == 0
    assert "closed weeks after their listed end may be missing" in capsys.readouterr().out
    assert listings(venue.history)


async def test_a_slug_names_an_event_a_market_a_page_or_a_part(start_venue, autojump_clock, capsys):
    venue = await start_venue(cities=2)
    markets = venue.event_before(NOW)
    start = markets[0].closes_at - HOUR
    city = slug_of(markets).split("-")[3]
    for options, events in [
        ({"slugs": [slug_of(markets).upper()]}, "1 event"),
        ({"slugs": [markets[3].listing.row["slug"]]}, "1 event"),
        ({"slugs": [f"https://polymarket.com/event/{slug_of(markets)}/?tid=1"]}, "1 event"),
        ({"slugs": [city]}, "3 events"),
        ({"slugs": [city], "tags": [TAG]}, "3 events"),
        ({}, "5 events"),
    ]:
        await venue.download(start, start + 60, dry_run=True, **options)
        assert f"Found {events} with" in capsys.readouterr().out
        assert venue.wire.asked("data-api") == []
    assert not venue.history.exists()


async def test_a_series_of_windows_is_listed_by_its_id_and_its_dates(nursery, autojump_clock, tmp_path, capsys):
    world = updown_world(1, now=NOW)
    venue = Venue(world, await nursery.start(serve_in_memory, world), tmp_path)
    selection = selection_of(None, (), (), ["btc-up-or-down-5m"])
    assert await venue.download(NOW - 60, NOW + 60, selection=selection, dry_run=True) == 0

    asked = [request.url.params for request in venue.wire.asked("/events")]
    assert {(each["closed"], each["end_date_min"]) for each in asked if each["series_id"].isdecimal()} == {
        ("false", "2027-01-02T10:59:00Z"),
        ("true", "2027-01-02T10:59:00Z"),
    }
    assert "Found" in capsys.readouterr().out


async def test_the_venues_text_names_no_file_and_steers_no_terminal(venue, autojump_clock, tmp_path, capsys):
    def rename(body):
        for event in body["events"]:
            event |= {"id": f"../../{event['id']}", "slug": "../../\x1b[2J"}

    venue.wire.alter = changing_json("/events/keyset", rename)
    broken = venue.world.past.markets[-1].listing.yes
    venue.wire.meddle = lambda request: httpx.Response(400) if broken in str(request.url) else None
    await venue.download(NOW - 900, NOW - 600)

    assert "../../\\x1b[2J: GET" in capsys.readouterr().err
    (tape,) = tapes_in(venue.history)
    assert {path.name for path in tmp_path.rglob("*")} == {"history", "download", "cache.sqlite", tape.path.name}


async def test_a_second_download_into_one_history_and_a_damaged_cache_are_refused(venue, autojump_clock):
    with open_cache(venue.history), pytest.raises(RefusedError, match="Another download"):
        await venue.download(NOW - 900, NOW - 600)
    (venue.history / "download/cache.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(RefusedError, match=r"cache\.sqlite is corrupt"):
        await venue.download(NOW - 900, NOW - 600)


SPANS = st.tuples(st.integers(0, 30), st.integers(1, 10)).map(lambda pair: (pair[0], sum(pair)))


@given(SPANS, st.lists(SPANS, max_size=6))
def test_what_is_missing_is_each_second_that_is_wanted_and_not_held(wanted, held):
    seconds = [second for span in missing(wanted, held) for second in range(*span)]
    assert seconds == sorted(set(range(*wanted)).difference(*(range(*span) for span in held)))
