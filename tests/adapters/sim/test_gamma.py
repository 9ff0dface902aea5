import json

import pytest

from pm_engine.adapters.sim.gamma_query import QueryError
from pm_engine.sim import generated
from tests.adapters.sim.client import NOW, events_of, markets_of, query


@pytest.fixture(scope="module")
def world():
    return generated(events=14, now=NOW)


def walk(listing, **parameters):
    pages = [listing(query(**parameters))]
    while "next_cursor" in pages[-1]:
        pages.append(listing(query(**parameters, after_cursor=pages[-1]["next_cursor"])))
    return pages


def market_ids(world, **filters):
    return {row["id"] for page in walk(world.gamma.markets, limit=100, **filters) for row in page["markets"]}


@pytest.mark.parametrize(("limit", "sizes"), [(5, [5, 5, 4]), (7, [7, 7, 0]), (15, [14])])
def test_a_walk_lists_each_event_once_and_ends_without_a_cursor(world, limit, sizes):
    pages = walk(world.gamma.events, limit=limit)

    assert [len(page["events"]) for page in pages] == sizes
    assert len({event["slug"] for page in pages for event in page["events"]}) == 14


def test_a_page_holds_at_most_100_rows(world):
    assert [len(page["markets"]) for page in walk(world.gamma.markets, limit=500)] == [100, 54]


def test_events_are_filtered(world):
    first, second, *_ = events = events_of(world)

    assert events_of(world, id=[second["id"], first["id"], "0"]) == [first, second]
    assert events_of(world, slug=second["slug"]) == [second]
    assert events_of(world, tag_slug="highest-temperature", closed="false") == events
    assert events_of(world, tag_id=first["tags"][0]["id"]) == events
    assert len(events_of(world, tag_slug="london")) == 2
    assert events_of(world, tag_id=1) == events_of(world, closed="true") == []
    assert events_of(world, active="false", archived="true") == events


def test_markets_are_filtered(world):
    old, new = (next(row for row in markets_of(world) if row["version"] == each) for each in ("v1", "v2"))

    assert market_ids(world, id=[old["id"], new["id"]]) == {old["id"], new["id"]}
    assert market_ids(world, condition_ids=[old["conditionId"], new["conditionId"]]) == {old["id"], new["id"]}
    assert market_ids(world, clob_token_ids=json.loads(old["clobTokenIds"])[1]) == {old["id"]}
    assert market_ids(world, position_ids=new["positionIds"][0]) == {new["id"]}
    assert market_ids(world, slug=old["slug"], id=new["id"]) == set()
    assert len(market_ids(world, tag_slug="tokyo")) == 11


def test_a_market_embeds_its_event_and_on_request_its_tags(world):
    event = events_of(world)[0]
    wanted = {"id": event["markets"][0]["id"]}

    (plain,) = world.gamma.markets(query(**wanted))["markets"]
    (tagged,) = world.gamma.markets(query(**wanted, include_tag="true"))["markets"]

    assert [parent["id"] for parent in plain["events"]] == [event["id"]]
    assert "tags" not in plain
    assert tagged["tags"] == event["tags"]


@pytest.mark.parametrize(
    ("name", "value"),
    [("offset", 0), ("limit", 0), ("limit", "ten"), ("closed", "maybe"), ("after_cursor", "é")],
)
def test_a_bad_parameter_is_refused_by_name(world, name, value):
    with pytest.raises(QueryError, match=name):
        world.gamma.events(query(**{name: value}))


def test_a_cursor_of_one_listing_is_refused_by_the_other(world):
    cursor = world.gamma.events(query(limit=1))["next_cursor"]

    with pytest.raises(QueryError, match="after_cursor"):
        world.gamma.markets(query(after_cursor=cursor))
