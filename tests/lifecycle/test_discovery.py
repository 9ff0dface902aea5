import httpx
import trio

from pm_engine import Sell
from tests.kit.payloads import event_row, market_row
from tests.kit.rig import BuyOnce

OFTEN = {"refresh_seconds": 5}


def subscribed(venue):
    return {token for client in venue.clients for token in client.tokens}


async def test_an_empty_universe_is_a_loud_wait_for_listings(autojump_clock, rig, venue):
    venue.events = []
    async with rig.engine(BuyOnce(), universe=OFTEN):
        await trio.sleep(12)
        assert (rig.status()["phase"], rig.alerts(), venue.dials) == ("running", ["empty_universe"], [])
        venue.events = [event_row("a")]
        await trio.sleep(7)
        assert rig.states() == ["FILLED"]


async def test_events_come_and_go_on_one_socket_and_are_never_subscribed_twice(autojump_clock, rig, venue):
    async with rig.engine(universe=OFTEN):
        await trio.sleep(1)
        venue.events = [event_row("a", market_row("a", question="Renamed?"), market_row("c")), event_row("b")]
        await trio.sleep(6)
        assert rig.outcome("yesa").market.question == "Renamed?"
        venue.events = [event_row("b")]
        await trio.sleep(6)

        asked = [t for m in venue.clients[0].messages if m.get("operation") != "unsubscribe" for t in m["assets_ids"]]
        assert sorted(asked) == ["noa", "nob", "noc", "yesa", "yesb", "yesc"]
        assert (subscribed(venue), rig.outcome("yesa"), len(venue.dials)) == ({"yesb", "nob"}, None, 1)


async def test_a_failed_or_empty_pass_drops_nothing_and_in_time_bars_entries(autojump_clock, rig, venue):
    async def fail(query):
        return httpx.Response(500)

    venue.books["yesa"] = {}, {}
    async with rig.engine(BuyOnce(), universe=OFTEN):
        await trio.sleep(1)
        venue.events = []
        await trio.sleep(150)
        venue.gamma = fail
        await trio.sleep(160)
        venue.quote("yesa", 0.40, 0.42)
        await trio.sleep(1)

        outcome = rig.outcome("yesa")
        assert (outcome.ask, outcome.refusal.reason) == (0.42, "exit_only")
        assert (outcome.rank, outcome.why_unranked) == (None, "the event's listing is out of date")
        venue.events, venue.gamma = [event_row("a")], venue.page
        await trio.sleep(7)
        assert (rig.states(), outcome.rank) == (["FILLED"], 1)


class Trader(BuyOnce):
    def on_tick(self, ctx):
        for outcome in ctx.outcomes:
            if outcome.sellable and outcome.bid == 0.5 and not outcome.orders:
                yield Sell(outcome, price=0.5)

    def on_closure(self, ctx, market):
        ctx.state["closed"] = [*ctx.state.get("closed", []), market.id]


async def test_a_held_event_that_leaves_the_universe_is_kept_only_to_be_left(autojump_clock, rig, venue):
    async with rig.engine(Trader(), universe=OFTEN):
        await trio.sleep(1)
        venue.events = [event_row("a", market_row("a", question="Still read?"), untagged=True), event_row("b")]
        await trio.sleep(12)
        assert rig.outcome("yesa").market.question == "Still read?"
        venue.quote("yesa", 0.5, 0.52)
        await trio.sleep(1.5)
        venue.quote("yesa", 0.40, 0.42)
        await trio.sleep(12)

        assert rig.query("select side from orders where token_id = 'yesa'") == ["BUY", "SELL"]
        assert subscribed(venue) == {"yesb", "nob"}


async def test_a_market_68_days_past_its_end_date_trades_until_the_venue_closes_it(autojump_clock, rig, venue):
    venue.events = [event_row("a", market_row("a", endDate="2030-01-08T12:00:00Z"))]
    async with rig.engine(Trader(), universe=OFTEN):
        await trio.sleep(20)
        assert (rig.outcome("yesa").market.ends_at.timestamp() - rig.state.shard.state.now) / 86_400 < -68
        venue.quote("yesa", 0.5, 0.52)
        await trio.sleep(3)
        assert rig.status()["realized_pnl"] == "0.8"


async def test_closure_is_learnt_by_polling_even_when_the_row_still_accepts_orders(autojump_clock, rig, venue):
    venue.events.append(event_row("b"))
    async with rig.engine(Trader(), universe=OFTEN):
        await trio.sleep(1)
        venue.events[0] = event_row("a", market_row("a", closed=True, acceptingOrders=True), closed=True)
        await trio.sleep(20)

        assert rig.query("select json from strategy_states") == ['{"closed": ["0xa"]}']
        assert (subscribed(venue), rig.outcome("yesa").held, rig.outcome("yesa").bid) == ({"yesb", "nob"}, 10, None)


async def test_a_resolution_on_the_socket_closes_the_market_for_good_and_settles_it(autojump_clock, rig, venue):
    async with rig.engine(Trader(), universe=OFTEN):
        await trio.sleep(1)
        resolved = {"event_type": "market_resolved", "assets_ids": ["yesa", "noa"], "winning_asset_id": "noa"}
        venue.publish("yesa", resolved)
        await trio.sleep(20)  # Gamma goes on listing it as open

        assert rig.query("select json from strategy_states") == ['{"closed": ["0xa"]}']
        assert (subscribed(venue), rig.status()["realized_pnl"]) == (set(), "-4.2")


async def test_an_event_that_comes_back_finds_its_state(autojump_clock, rig, venue):
    class Counts(BuyOnce):
        def on_market(self, ctx):
            ctx.state["calls"] = ctx.state.get("calls", 0) + 1

    async with rig.engine(Counts(), universe=OFTEN):
        for name in "aba":
            venue.events = [event_row(name)]
            await trio.sleep(7)

    assert rig.query("select json from strategy_states where event_id = 'a'") == ['{"calls": 2}']


async def test_an_unreadable_row_is_counted_and_costs_its_event_only_its_ranks(autojump_clock, rig, venue, log):
    broken = market_row("x", orderPriceMinTickSize="soon")
    venue.events = [event_row("a", market_row("a"), broken), event_row("b"), {"id": "c", "markets": 5}]
    async with rig.engine():
        await trio.sleep(6)

        assert (rig.outcome("yesa").ask, rig.outcome("yesa").rank, rig.outcome("yesb").rank) == (0.42, None, 1)
        assert rig.status()["counts"]["unreadable_listings"] == 2
        assert any("market x of event event-a" in line and "orderPriceMinTickSize" in line for line in log)


async def test_a_market_listed_under_two_events_stays_with_the_first(autojump_clock, rig, venue):
    venue.events = [event_row("a"), event_row("b", market_row("b"), market_row("a"))]
    async with rig.engine(BuyOnce(), universe=OFTEN):
        await trio.sleep(12)

    assert rig.query("select event_id, token_id from orders order by 1") == [("a", "yesa"), ("b", "yesb")]


async def test_under_drain_passes_are_ten_times_rarer_but_held_events_stay_fresh(autojump_clock, rig, venue):
    async with rig.engine(BuyOnce(), universe=OFTEN):
        await trio.sleep(1)
        rig.drain()
        venue.requests.clear()
        await trio.sleep(103)

    queries = [request.url.params for request in venue.requests if "keyset" in request.url.path]
    assert (sum("tag_slug" in query for query in queries), sum("id" in query for query in queries)) == (2, 18)


async def test_an_order_turned_down_during_a_pass_still_has_its_event_looked_up_soon(autojump_clock, rig, venue):
    async def refuse_meanwhile(query):
        asked_at.append(trio.current_time())
        page = await venue.page(query)
        rig.state.order_manager.listing_in_doubt |= len(asked_at) == 1
        return page

    asked_at = []
    async with rig.engine(BuyOnce()):
        await trio.sleep(5)
        venue.gamma = refuse_meanwhile
        await trio.sleep(80)
    assert round(asked_at[-1] - asked_at[0]) == 5


async def test_figures_are_renewed_at_each_pass_and_raw_rows_at_every_fifth(autojump_clock, rig, venue):
    seen = []
    async with rig.engine(universe=OFTEN):
        for volume in range(1, 7):
            await trio.sleep(1 if volume == 1 else 5)
            seen.append((rig.outcome("yesa").market.volume_24h, rig.outcome("yesa").market.raw.get("volume24hr")))
            venue.events = [event_row("a", market_row("a", volume24hr=volume))]
    assert seen == [(0, None), (1, None), (2, None), (3, None), (4, None), (5, 5)]


async def test_an_event_that_falls_below_the_universes_figures_gives_up_its_socket(autojump_clock, rig, venue):
    venue.events = [event_row("a", market_row("a", volume24hr=100))]
    async with rig.engine(universe=OFTEN | {"min_volume_24h": 100}):
        await trio.sleep(1)
        assert subscribed(venue) == {"yesa", "noa"}
        venue.events = []
        await trio.sleep(6)
        assert (rig.outcome("yesa"), rig.core.snapshot.events()) == (None, [])
