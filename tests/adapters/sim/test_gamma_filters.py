import os
from pathlib import Path

import pytest
from polymarket.models.gamma.event import Event

from pm_engine.sim import Rewards, Script, leaders_world, scripted, sports_world, updown_world
from tests.adapters.sim.client import NOW, events_of, query
from tests.adapters.sim.trading import start
from tests.conformance.recording import recording
from tests.conformance.specs import Specs

SCRIPTS = [
    Script(series="hourly", ends_in=7200, starts_in=3600, volume=900, liquidity=50),
    Script(series="hourly", ends_in=3600, starts_in=0, volume=4000, volume_24h=10, liquidity=500, markets=2),
    Script(series="weekly", ends_in=3600, rewards=Rewards(min_size=50, max_spread=3.5, daily_rate=25)),
]


@pytest.fixture
def world():
    return scripted(*SCRIPTS, now=NOW)


def positions(world, rows):
    """Which script each row came from."""
    ids = list(dict.fromkeys(market.event["id"] for market in world.markets))
    return [ids.index(row["id"]) for row in rows]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"end_date_max": "2027-01-15T09:00:00Z"}, {1, 2}),
        ({"end_date_min": "2027-01-15T09:00:01Z"}, {0}),
        ({"start_time_min": "2027-01-15T08:30:00+00:00"}, {0}),
        ({"volume_min": 8000}, {1}),
        ({"volume_max": 7999.5}, {0}),
        ({"liquidity_min": 0}, {0, 1}),
        ({"live": "true"}, set()),
    ],
)
def test_bounds_are_inclusive_and_a_missing_figure_passes_none(world, filters, expected):
    assert set(positions(world, events_of(world, **filters))) == expected


@pytest.mark.parametrize(
    ("order", "ascending", "expected"),
    [("endDate,volume", "true", [1, 2, 0]), ("volume24hr", "true", [1, 0, 2]), ("end_date,volume", "false", [0, 2, 1])],
)
def test_the_order_holds_across_pages(world, order, ascending, expected):
    rows = []
    page = {"next_cursor": ""}
    while "next_cursor" in page:
        page = world.gamma.events(query(limit=1, order=order, ascending=ascending, after_cursor=page["next_cursor"]))
        rows += page["events"]

    assert positions(world, rows) == expected


async def test_a_series_is_found_by_slug_and_selects_by_id(nursery, world):
    me = await start(nursery, world=world)

    (series,) = await me.read("/gamma/series", slug="hourly", exclude_events="true")

    assert "events" not in series
    assert set(positions(world, events_of(world, series_id=series["id"]))) == {0, 1}
    assert positions(world, (await me.read(f"/gamma/series/{series['id']}"))["events"]) == [0, 1]
    assert len(await me.read("/gamma/series", offset=1)) == 1
    assert await me.read("/gamma/series", slug="monthly") == []
    assert (await me.call("GET", "/gamma/series/1")).status_code == 404


async def test_bad_values_and_a_cursor_of_another_order_get_422(nursery, world):
    me = await start(nursery, world=world)
    cursor = (await me.read("/gamma/events/keyset", limit=1))["next_cursor"]

    for bad in {"order": "size"}, {"volume_min": "much"}, {"live": "1"}, {"order": "slug", "after_cursor": cursor}:
        assert (await me.call("GET", "/gamma/events/keyset", **bad)).status_code == 422


def test_rows_carry_their_figures_and_reward_terms(world):
    _, busy, rewarded = sorted(events_of(world), key=lambda row: positions(world, [row]))

    assert (busy["volume"], busy["volume24hr"], busy["liquidity"]) == (8000, 20, 1000)
    assert [busy["markets"][0][name] for name in ("volume", "volumeNum", "liquidity")] == ["4000", 4000, "500"]
    assert "clobRewards" not in busy["markets"][0]
    terms = Event.parse_response(rewarded).markets[0].rewards
    assert (terms.rewards_min_size, terms.rewards_max_spread) == (50, 3.5)
    assert [pool.rewards_daily_rate for pool in terms.clob_rewards] == [25]


async def test_rows_have_only_known_fields_beyond_the_spec(nursery, world, autojump_clock):
    if not (folder := os.environ.get("PM_ENGINE_SPECS")):
        pytest.skip("set PM_ENGINE_SPECS to a folder of the venue's OpenAPI and AsyncAPI files")
    with recording() as records:
        for each in world, updown_world(now=NOW, ahead=0), sports_world(now=NOW), leaders_world(now=NOW):
            each.advance(NOW + 400)
            me = await start(nursery, world=each)
            records.pop()  # the signing in
            await me.http.get("/gamma/events/keyset", params={"version": ["v1", "v2"]})

    findings = {finding.removesuffix(": not in the spec") for finding in Specs(Path(folder)).check(records)}

    in_the_sdk = {"GET /gamma/events/keyset ?version", "Event.version", "Event.teams", "Event.gameId"}
    in_the_sdk |= {"Market.version", "Market.positionIds", "Market.resolutionStatus", "Market.onchainEventId"}
    in_captures = {"Event.negRiskAugmented", "Event.eventMetadata", "Market.clobRewards"}
    in_captures |= {"Market.feeType", "Market.negRisk", "Market.negRiskMarketID"}
    reported_by_users = {"Market.cryptoMarketConfig", "Market.cryptoMarketConfigId"}
    assert findings == in_the_sdk | in_captures | reported_by_users
