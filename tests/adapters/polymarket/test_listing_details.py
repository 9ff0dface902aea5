"""Rewards, figures, series, games and raw rows, and the universe's filters as Gamma is asked for them."""

import json
from datetime import UTC, datetime

import httpx
import pytest

from pm_engine.adapters.polymarket.archives.hindsight import before_play, without_hindsight
from pm_engine.adapters.polymarket.gamma import UNBOUNDED_PASS_SECONDS, Gamma
from pm_engine.adapters.polymarket.http import Http
from pm_engine.adapters.polymarket.rows import read_event, read_market
from pm_engine.adapters.sim.gamma import Gamma as SimulatedGamma
from pm_engine.config.settings_file import parse_settings
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.markets import Game, Rewards
from pm_engine.engine.records.universe import UniverseFilter
from tests.kit.captures import gamma_rows
from tests.kit.payloads import event_row, market_row

NOW = datetime(2026, 7, 1, 12, tzinfo=UTC).timestamp()
ODD_VALUES = [None, "", "NaN", "inf", -1, 1e300, 10**400, True, [], [None, 1, {}], {}, {"sport": []}]
SERIES = [{"id": "7", "slug": "btc-up-or-down-5m"}]


def event_of(row, now=None):
    event, problems = read_event(json.dumps(row).encode(), now)
    assert not problems
    return event


def test_a_real_up_down_row_gives_its_window_series_terms_and_delay(captures):
    (row,) = gamma_rows(captures / "gamma/event-crypto-updown.json")
    event = event_of(row)
    (market,) = event.markets

    assert (market.starts_at.timestamp(), market.ends_at.timestamp()) == (1782287400, 1782287700)
    assert (event.series, event.series_ids, event.game) == (("hype-up-or-down-5m",), ("11327",), None)
    assert (market.rewards, market.liquidity, market.delay) == (Rewards(0, 50, 0.045), 1654.53, 0.15)
    assert {**event.raw, "markets": [market.raw]} == row


def test_a_real_game_is_read_and_an_import_hides_how_it_ended(captures):
    (row,) = gamma_rows(captures / "gamma/market-resolved-sports.json")
    event = event_of({**row.pop("events")[0], "markets": [row]})
    start = datetime(2026, 4, 5, 15, 10, tzinfo=UTC)

    assert event.game == Game(id="1427074", starts_at=start, ended=True, score="000-000|2-0|Bo3", period="2/3")
    assert (event.series, round(event.volume_24h)) == (("counter-strike",), 25072)
    assert before_play(event.game) == Game(id="1427074", starts_at=start)
    kept = {*json.loads(without_hindsight(event.raw_json)), *json.loads(without_hindsight(event.markets[0].raw_json))}
    assert "sportsMarketType" in kept
    assert kept.isdisjoint({"score", "eventMetadata", "outcomePrices", "bestBid", "umaResolutionStatus", "closedTime"})


def test_teams_are_told_apart_by_their_ordering():
    teams = [{"name": "Visitors", "ordering": "away", "league": "nfl"}, {"name": "Hosts", "ordering": "home"}]
    game = event_of(event_row("e", gameId=5, teams=teams, live=True)).game
    assert game == Game(id="5", league="nfl", home="Hosts", away="Visitors", live=True)


def test_the_daily_rate_sums_the_pools_that_are_in_force():
    spans = [("06-01", "06-30"), ("06-01", "07-01"), ("07-01", "12-31"), ("07-02", "12-31")]
    pools = [
        {"rewardsDailyRate": 10**place, "startDate": f"2026-{start}", "endDate": f"2026-{end}"}
        for place, (start, end) in enumerate(spans)
    ]
    assert read_market(json.dumps(market_row("a", clobRewards=pools)).encode(), NOW).rewards.daily_rate == 110


@pytest.mark.parametrize(("enabled", "seconds"), [(True, 60), (False, None)])
def test_the_twap_is_read_only_while_it_is_enabled(enabled, seconds):
    row = market_row("a", cryptoMarketConfig={"twapEnabled": enabled, "twapLookbackSeconds": 60})
    assert read_market(json.dumps(row).encode()).twap_seconds == seconds


@pytest.mark.parametrize("odd", ODD_VALUES, ids=range(len(ODD_VALUES)))
@pytest.mark.parametrize("nested", [False, True])
def test_an_odd_optional_value_costs_no_market(odd, nested):
    inner = dict.fromkeys(["rewardsDailyRate", "endDate", "twapLookbackSeconds", "id", "slug", "ordering"], odd)
    market = dict.fromkeys(["volume24hr", "liquidityNum", "rewardsMinSize", "rewardsMaxSpread", "feeType"], odd)
    market |= {"clobRewards": [inner] if nested else odd, "cryptoMarketConfig": inner if nested else odd}
    fields = dict.fromkeys(["seriesSlug", "startTime", "score", "live", "sport", "eventMetadata"], odd)
    fields |= dict.fromkeys(["series", "teams"], [inner] if nested else odd)

    (read,) = event_of(event_row("e", market_row("a", **market), gameId=1, **fields), NOW).markets
    assert read.tradable
    assert (read.volume_24h, read.liquidity, read.rewards, read.twap_seconds) == (0, 0, Rewards(), None)


def in_hours(hours):
    return f"{datetime.fromtimestamp(NOW + hours * 3600, UTC):%Y-%m-%dT%H:%M:%SZ}"


def ending(name, *hours, **fields):
    """An event whose own end is that of its last market."""
    markets = [market_row(f"{name}{each}", endDate=in_hours(each), liquidityNum=100) for each in hours]
    return event_row(name, *markets, **{"endDate": in_hours(hours[-1]), "liquidity": 100, "tags": []} | fields)


class Listed:
    def __init__(self, *rows, **filters):
        self.now = NOW
        self.queries = []
        self._venue = SimulatedGamma(list(rows), lambda row: row, lambda: True)
        http = Http(httpx.MockTransport(self._answer))
        self.gamma = Gamma(http, "http://127.0.0.1", UniverseFilter(**filters), lambda: self.now)

    def _answer(self, request):
        self.queries.append(query := {key: request.url.params.get_list(key) for key in request.url.params})
        return httpx.Response(200, json=getattr(self._venue, request.url.path.split("/")[1])(query))

    async def found(self):
        return sorted(event.id for event in (await self.gamma.open_events()).events)


async def test_a_series_is_looked_up_once_and_only_its_next_windows_are_fetched():
    rows = [ending(f"w{hours}", hours, series=SERIES) for hours in (-5, 0.5, 20)]
    listed = Listed(
        *rows, ending("other", 0.5), series=(SERIES[0]["slug"],), min_seconds_to_end=0, max_seconds_to_end=3600
    )

    assert await listed.found() == await listed.found() == ["w0.5"]
    assert [query.get("series_id") for query in listed.queries] == [None, ["7"], ["7"]]


async def test_any_other_series_may_have_markets_that_end_before_their_event():
    listed = Listed(ending("game", 1, 170, series=[{"id": "8", "slug": "nhl"}]), series=("8",), max_seconds_to_end=7200)
    assert await listed.found() == await listed.found() == ["game"]
    assert ["end_date_max" in query for query in listed.queries] == [False, True, False]


async def test_an_unknown_series_fails_the_pass_by_name():
    with pytest.raises(VenueError, match=r"no series 'btc-5m'\. Correct universe\.series"):
        await Listed(ending("a", 1, series=SERIES), series=("btc-5m",)).found()


async def test_bounds_never_hide_an_event_whose_own_fields_differ_from_its_markets():
    rows = [ending("soon", 1), ending("late", 900), ending("ladder", 1, 900), ending("new", 1, liquidity=None)]
    listed = Listed(*rows, min_seconds_to_end=0, max_seconds_to_end=7200, min_liquidity=50)

    assert await listed.found() == ["ladder", "late", "new", "soon"]
    listed.now += 60
    assert await listed.found() == ["ladder", "new", "soon"]
    assert listed.queries[-1]["id"] == ["new", "ladder"]
    listed.now += UNBOUNDED_PASS_SECONDS
    assert "late" in await listed.found()


async def test_the_event_of_a_market_is_found_outside_the_universe():
    rows = [ending("a", 1, 2), ending("b", 1), ending("over", 1, closed=True)]
    wanted = [rows[0]["markets"][0]["conditionId"], rows[2]["markets"][0]["conditionId"], "0xunknown"]
    (event,) = (await Listed(*rows, tags=("weather",)).gamma.events_with(wanted)).events
    assert (event.id, len(event.markets)) == ("a", 2)


@pytest.mark.parametrize("hours", [{"min_hours_to_end": 2, "max_hours_to_end": 1}, {"max_hours_to_end": -1}])
def test_a_range_of_ends_that_nothing_could_pass_is_refused(hours):
    with pytest.raises(ValueError, match="max_hours_to_end is below min_hours_to_end"):
        parse_settings({"universe": hours})
