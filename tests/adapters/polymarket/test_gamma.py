import email.utils
import itertools
import json
import time

import httpx
import pytest

from pm_engine import Bucket
from pm_engine.adapters.polymarket.gamma import Gamma
from pm_engine.adapters.polymarket.http import Http
from pm_engine.adapters.polymarket.rows import read_bucket, read_event, read_market
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.universe import UniverseFilter
from tests.kit.payloads import event_row, market_row
from tests.kit.public_venue import PublicVenue


def gamma(answer, tags=("weather",), slug_parts=()):
    return Gamma(
        Http(httpx.MockTransport(answer)),
        "http://127.0.0.1/secret-key/gamma",
        UniverseFilter(tags=tuple(tags), slug_parts=tuple(slug_parts)),
    )


def pages(*bodies):
    bodies = itertools.cycle(bodies)
    return lambda request: httpx.Response(200, json=next(bodies))


def market(**fields):
    return read_market(json.dumps(market_row("a", **fields)).encode())


async def test_2500_markets_are_all_found_by_cursor(nursery):
    venue = PublicVenue(nursery, [event_row(f"e{number}") for number in range(2500)])
    found = await Gamma(Http(venue.transport), "http://127.0.0.1", UniverseFilter(tags=("weather",))).open_events()

    assert (len({event.id for event in found.events}), len(venue.requests)) == (2500, 25)
    assert all("offset" not in r.url.params and "gzip" in r.headers["Accept-Encoding"] for r in venue.requests)


@pytest.mark.parametrize(
    "bodies",
    [
        [{"events": [event_row("a")], "next_cursor": "same"}],
        [{"events": [event_row("a")], "next_cursor": str(n)} for n in range(99)],
        [{"events": [event_row("a")], "next_cursor": "1"}, {"events": [event_row("a")]}],
        [{"events": [], "next_cursor": str(n)} for n in range(99)],
        [{"events": [event_row("a")], "next_cursor": ""}],
        [{"events": [event_row("a")], "next_cursor": "1"}, {"error": "oops"}],
        [[event_row("a")]],
    ],
)
async def test_a_walk_that_repeats_itself_or_breaks_off_is_void(bodies):
    with pytest.raises(VenueError):
        await gamma(pages(*bodies)).open_events()


async def test_a_short_or_empty_page_with_a_cursor_does_not_end_the_walk():
    answer = pages({"events": [], "next_cursor": "1"}, {"events": [event_row("a")], "next_cursor": None})
    assert len((await gamma(answer).open_events()).events) == 1


async def test_the_last_copy_of_a_row_wins_before_any_screening():
    first = [event_row("a"), event_row("b", archived=True), event_row("c"), event_row("d", active=False)]
    last = [event_row("a", closed=True), event_row("b", market_row("b"), market_row("b", question="New?"))]
    found = await gamma(pages({"events": first}, {"events": last}), tags=["84", "weather"]).open_events()

    assert [[market.question for market in event.markets] for event in found.events] == [["New?"], ["Will it be c?"]]


async def test_the_slug_filter_keeps_whole_events():
    rows = [event_row("a", market_row("london"), market_row("x")), event_row("b")]
    found = await gamma(pages({"events": rows}), slug_parts=["london"]).open_events()
    assert ([len(event.markets) for event in found.events], found.filtered_out) == ([2], 1)


@pytest.mark.parametrize("header", ["12", "date"])
async def test_an_error_keeps_retry_after_and_drops_the_url_and_the_body(header):
    header = email.utils.formatdate(time.time() + 600) if header == "date" else header
    with pytest.raises(VenueError) as raised:
        await gamma(lambda _: httpx.Response(429, text="<html>", headers={"Retry-After": header})).open_events()

    assert str(raised.value) == "GET 127.0.0.1 /keyset: HTTP 429"
    assert raised.value.retry_after >= 12


def test_the_version_decides_which_ids_trade():
    both = {"positionIds": ["1", "2"]}
    assert market(**both).token_ids == market(version="v1", **both).token_ids == ("yesa", "noa")
    assert market(version="v2", **both).token_ids == ("1", "2")


@pytest.mark.parametrize(
    "fields",
    [
        {"version": "v3"},
        {"version": "v2"},
        {"clobTokenIds": '["1"]'},
        {"clobTokenIds": '["1", "1"]'},
        {"outcomes": "Yes, No"},
        {"feesEnabled": True},
        {"orderPriceMinTickSize": None},
        {"endDate": "tomorrow"},
    ],
)
def test_a_row_that_would_make_us_guess_is_unreadable(fields):
    event, problems = read_event(json.dumps(event_row("e", market_row("a", **fields), market_row("b"))).encode())
    assert ([market.id for market in event.markets], event.complete, len(problems)) == (["0xb"], False, 1)


@pytest.mark.parametrize(
    "fields",
    [{"active": False}, {"archived": True}, {"negRiskOther": True}, {"enableOrderBook": False}, {"closed": True}],
)
def test_a_placeholder_or_a_finished_market_is_listed_but_not_tradable(fields):
    assert not market(**fields).tradable


@pytest.mark.parametrize(
    ("title", "bucket"),
    [
        ("20°C", Bucket(20, 20, "C")),
        ("100-101°F", Bucket(100, 101, "F")),
        ("17°C or below", Bucket(None, 17, "C")),
        ("92°F or higher", Bucket(92, None, "F")),
        ("-3--2°F", Bucket(-3, -2, "F")),
        ("\N{MINUS SIGN}5°C or below", Bucket(None, -5, "C")),
        ("Spain", None),
        ("25 bps", None),
    ],
)
def test_a_buckets_bounds_come_from_its_title(title, bucket):
    assert read_bucket(title) == bucket


NAMES = ["Ann", "Bob", "Cy"]
RANGES = ["19°C or below", "20-21°C", "22°C or higher"]


@pytest.mark.parametrize(
    ("titles", "event", "last_market", "why_not"),
    [
        (NAMES, {}, {}, None),
        (NAMES, {"negRisk": False}, {}, "not neg-risk"),
        (NAMES, {"negRiskAugmented": True}, {}, "not listed"),
        (NAMES, {}, {"active": False}, "placeholder"),
        (NAMES, {}, {"negRiskOther": True}, "placeholder"),
        (NAMES, {}, {"active": False, "clobTokenIds": None}, "not listed"),
        (NAMES, {}, {"outcomes": "oops"}, "could not be read"),
        (NAMES, {}, {"version": "v2", "positionIds": ["1", "2"]}, "unlisted Other"),
        (RANGES, {"negRiskAugmented": True}, {"version": "v2", "positionIds": ["1", "2"]}, None),
        (RANGES[1:], {"negRiskAugmented": True}, {}, "not listed"),
        (RANGES[:2], {"negRiskAugmented": True}, {}, "not listed"),
        (RANGES[::2], {"negRiskAugmented": True}, {}, "not listed"),
        ([*RANGES[:2], "21°C or higher"], {"negRiskAugmented": True}, {}, "not listed"),
        ([*RANGES[:2], "22°F or higher"], {"negRiskAugmented": True}, {}, "not listed"),
        (["19.5°C or below", "20.5°C or higher"], {"negRiskAugmented": True}, {}, "not listed"),
    ],
)
def test_an_event_is_exhaustive_only_if_one_of_its_markets_must_win(titles, event, last_market, why_not):
    rows = [market_row(f"m{place}", groupItemTitle=title) for place, title in enumerate(titles)]
    rows[-1] |= last_market
    read, _ = read_event(json.dumps(event_row("e", *rows, **{"negRisk": True} | event)).encode())
    assert read.exhaustive == (why_not is None)
    assert (why_not or "") in (read.why_not_exhaustive() or "")
