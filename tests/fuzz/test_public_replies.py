from contextlib import suppress

from hypothesis import example, given

from pm_engine import Buy, Stop
from pm_engine.adapters.polymarket.gamma import Gamma
from pm_engine.adapters.polymarket.market_data import PolymarketData
from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import DiscoveryEnded, EventListed, RestBooks
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.engine.records.universe import UniverseFilter
from pm_engine.testing import Sandbox
from tests.fuzz.mutations import as_json, examples, spoil_json, spoiled
from tests.fuzz.onward import Eager, answered, carry_on, record
from tests.kit.payloads import book, event_row, market_row
from tests.kit.stage import Stage

URL = "http://127.0.0.1"
DETAILS = {
    "groupItemTitle": "20°C",
    "endDate": "2030-01-02T12:00:00Z",
    "feesEnabled": True,
    "feeSchedule": {"rate": 0.05, "exponent": 1},
    "secondsDelay": 0,
}
RESOLVED = market_row("b", umaResolutionStatus="resolved", outcomePrices=["1", "0"], clobTokenIds=["yesb", "nob"])
LOOKUP = {"markets": [{"conditionId": "0xa", "tags": [{"id": 1, "slug": "t"}], "events": [{"id": "e"}]}]}
LAST_PAGE = as_json({"events": []})


def page(**fields):
    event = event_row("e", market_row("a", **DETAILS | fields), RESOLVED, tags=[{"id": 1, "slug": "t"}])
    return {"events": [event], "next_cursor": "more"}


@examples(250)
@given(spoiled(spoil_json, page()))
@example(as_json(page(outcomes="[" * 3000)))
@example(as_json(page(conditionId="yesa")))
@example(as_json(page(endDate="9999-12-31T23:59:59-23:59")))
@example(as_json(page() | {"next_cursor": "x" * 70_000}))
def test_whatever_gamma_lists_can_be_traded_stored_recorded_and_dropped(body):
    try:
        found = answered(lambda http: Gamma(http, URL, UniverseFilter(tags=("t",))).open_events(), body, LAST_PAGE)
    except VenueError:
        return
    for event in found.events:
        assert record(EventListed(event)) == [EventListed(event)]
        idle = Sandbox(Eager(), event)
        idle.core.receive(DiscoveryEnded([]), idle.core._state.shard.state.now)
        sandbox = Sandbox(Eager(), event)
        sandbox.feed([BookSnapshot(t, {0.4: 99}, {0.5: 99}) for market in event.markets for t in market.token_ids])
        carry_on(sandbox)


@examples(60)
@given(spoiled(spoil_json, LOOKUP))
@example(as_json({"markets": [{"events": [{"id": "x" * 70_000}]}]}))
def test_a_lookup_of_new_markets_gives_events_or_a_venue_error(body):
    with suppress(VenueError):
        answered(lambda http: Gamma(http, URL, UniverseFilter(tags=("t",))).events_of_markets(["0xa"]), body, LAST_PAGE)


@examples(60)
@given(spoiled(spoil_json, [book("yes-0", {0.2: 50}, {0.25: 50}, tick_size="0.01", epoch="e", seq=1)]))
def test_whatever_books_rest_gives_can_be_acted_on_by_a_stop(body):
    try:
        books = answered(lambda http: PolymarketData(http, URL, "").books(["yes-0"]), body)
    except VenueError:
        return
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=20), Stop(stage.yes(), below=0.3))
    stage.state.shard.books.frozen(books, stage.now)
    stage.core.receive(*record(RestBooks(books)), stage.now)
    carry_on(stage)
