"""Fills that are lost, doubled, misread or reversed."""

import pytest
import trio

from pm_engine import Buy, Cancel, Sell
from pm_engine.engine.records.instructions import ExitPosition
from pm_engine.sim import Script

FEEDS = {
    "sound": lambda faults: None,
    "dead": lambda faults: faults.event("*", rate=1).drop(),
    "doubled": lambda faults: faults.event("*", rate=1).duplicate(),
    "trades late": lambda faults: faults.event("trade", rate=1).delay(4),
    "orders late": lambda faults: faults.event("order", rate=1).delay(4),
    "confirmed first": lambda faults: faults.event("MATCHED", rate=1).delay(6),
    "no maker side": lambda faults: faults.event("trade", rate=1).rewrite(without_sides),
}
every_feed = pytest.mark.parametrize("feed", FEEDS)


def without_sides(trade):
    makers = [{key: value for key, value in maker.items() if key != "side"} for maker in trade["maker_orders"]]
    return trade | {"maker_orders": makers}


@every_feed
async def test_our_no_bid_that_meets_a_yes_buyer_is_a_purchase_of_no(autojump_clock, make_rig, feed):
    rig = await make_rig(Script(fee_rate=0.05))
    FEEDS[feed](rig.faults)
    async with rig.running():
        await rig.do(Buy(rig.no, price=0.40, shares=10))
        rig.outsider.take(rig.yes_id, "BUY", 0.60, 10)
        await trio.sleep(15)
        assert (rig.no.held, rig.no.cost, rig.yes.held) == (10, 4, 0)
        await rig.do(Sell(rig.no, price=0.45))
        rig.outsider.take(rig.yes_id, "SELL", 0.50, 10)  # two sales merge
        await trio.sleep(15)

    assert (rig.status()["realized_pnl"], rig.states()) == ("0.5", ["FILLED", "FILLED"])
    rig.assert_agrees()


@every_feed
async def test_one_trade_can_fill_two_of_our_orders(autojump_clock, make_rig, feed):
    rig = await make_rig()
    FEEDS[feed](rig.faults)
    async with rig.running():
        await rig.do(*(Buy(rig.yes, price=price, shares=5, tag=price) for price in (0.32, 0.31)))
        rig.outsider.take(rig.yes_id, "SELL", 0.31, 10)
        await trio.sleep(30)
        assert (rig.yes.held, rig.yes.cost) == (10, 3.15)
    rig.assert_agrees()


@every_feed
async def test_an_order_update_is_never_booked_as_a_fill(autojump_clock, make_rig, feed):
    rig = await make_rig()
    FEEDS[feed](rig.faults)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.30, shares=10))
        rig.outsider.take(rig.yes_id, "SELL", 0.30, 5)
        await trio.sleep(15)
        assert (rig.yes.held, rig.states(), rig.status()["reserved"]) == (5, ["PARTIAL"], "1.5")
        rig.assert_agrees()


@every_feed
async def test_a_taker_pays_each_makers_price_across_both_tokens(autojump_clock, make_rig, feed):
    rig = await make_rig(Script(fee_rate=0.05))
    FEEDS[feed](rig.faults)
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 5.55)
    rig.outsider.rest(rig.no_id, "BUY", 0.57, 7.77)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.50, cash=20, order_type="FAK"), wait=20)
        assert (rig.yes.held, rig.states()) == (13.32, ["CANCELLED"])
    rig.assert_agrees()


@every_feed
async def test_an_order_that_ends_with_dust_unfilled_is_closed_and_invents_no_fill(autojump_clock, make_rig, feed):
    rig = await make_rig()
    FEEDS[feed](rig.faults)
    cancels = rig.faults.request("DELETE", "/order*", rate=1).delay_reply(0)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.50, shares=100))
        rig.outsider.take(rig.yes_id, "SELL", 0.50, "99.997714")
        await trio.sleep(40)
        assert (rig.yes.held, rig.states(), len(cancels.caught)) == (99.997714, ["FILLED"], 0)
    rig.assert_agrees()


@pytest.mark.parametrize(("on_offer", "held"), [("5.051019", 5.051019), (100, 5.05102)])
async def test_a_buy_may_bring_more_shares_than_it_asked_for(autojump_clock, make_rig, on_offer, held):
    rig = await make_rig()
    rig.outsider.rest(rig.yes_id, "SELL", 0.98, on_offer)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.99, cash=4.95, order_type="FAK"))
        assert (rig.yes.held, rig.states(), rig.alerts()) == (held, ["FILLED"], [])
    rig.assert_agrees()


async def test_trades_that_trail_a_cancellation_are_booked_and_the_order_stays_closed(autojump_clock, make_rig):
    rig = await make_rig()
    rig.faults.trade_listing_lag = 100
    rig.faults.event("trade").delay(2)
    rig.faults.event("trade", times=3).delay(4)
    rig.faults.event("UPDATE", times=2).drop()
    rig.faults.event("CANCELLATION").rewrite(lambda event: event | {"size_matched": "1.219511"})
    cancels = rig.faults.request("DELETE", "/order*", rate=1).delay_reply(0)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.18, shares=20))
        for shares in ("1.219511", "1.341461"):
            rig.outsider.take(rig.yes_id, "SELL", 0.18, shares)
        await rig.do(Cancel(*rig.yes.orders), wait=1)
        assert (rig.yes.held, len(rig.yes.orders)) == (0, 1)  # its reserve stays until that fill is known
        await trio.sleep(30)
        assert (rig.yes.held, rig.states(), len(cancels.caught)) == (2.560972, ["CANCELLED"], 1)
    rig.assert_agrees()


@pytest.mark.parametrize(
    "status", ["CANCELED_MARKET_RESOLVED", "INVALID", "ORDER_STATUS_CANCELED_any words", "VAPORISED"]
)
@pytest.mark.parametrize("feed", ["sound", "dead"])
async def test_an_order_that_the_venue_removes_is_closed_whatever_it_calls_that(autojump_clock, rig, status, feed):
    FEEDS[feed](rig.faults)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.30, shares=10))
        rig.world.cancel_order(rig.arrivals[0], status)
        await trio.sleep(40)
        assert (rig.states(), rig.status()["counts"].get("reconnects")) == (["CANCELLED"], None)
    rig.assert_agrees()


@pytest.mark.parametrize(
    "change", [{"status": "PARKED"}, {"event_type": "margin_call"}, {"price": "many"}, {"id": None}]
)
@pytest.mark.parametrize("kind", ["PLACEMENT", "MATCHED"])
async def test_no_unfamiliar_value_stops_the_engine_or_passes_unnoticed(autojump_clock, rig, kind, change):
    rig.faults.event(kind).rewrite(lambda event: event | change)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
    assert (rig.alerts(), rig.states()) == (["answer_not_understood"], ["FILLED"])
    rig.assert_agrees()


@pytest.mark.parametrize("fault", ["lose_request", "lose_reply"])
@pytest.mark.parametrize("feed", ["sound", "dead"])
async def test_a_cancel_is_repeated_until_the_order_ends_and_hides_no_fill(autojump_clock, make_rig, fault, feed):
    rig = await make_rig()
    FEEDS[feed](rig.faults)
    getattr(rig.faults.request("DELETE", "/order", times=2), fault)()
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.30, shares=10))
        rig.outsider.take(rig.yes_id, "SELL", 0.30, 4)
        await rig.do(Cancel(*rig.yes.orders), wait=40)
        assert (rig.states(), rig.yes.held) == (["CANCELLED"], 4)
    rig.assert_agrees()


async def test_a_fill_made_while_the_feed_was_down_is_read_as_soon_as_it_is_back(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.39, shares=10), wait=1)
        rig.faults.close_sockets("user")
        rig.outsider.take(rig.yes_id, "SELL", 0.39, 10)
        await trio.sleep(1)
        assert rig.yes.held == 10


@pytest.mark.parametrize("side", ["BUY", "SELL"])
@pytest.mark.parametrize(("feed", "revive_after"), [("dead", 1000), ("doubled", 60), ("confirmed first", 60)])
async def test_a_failed_trade_is_reversed_once_and_applied_again_if_it_confirms(
    autojump_clock, make_rig, side, feed, revive_after
):
    rig = await make_rig(Script(fee_rate=0.05))
    rig.outsider.rest(rig.yes_id, "BUY", 0.45, 100)
    rig.outsider.rest(rig.yes_id, "SELL", 0.50, 100)
    FEEDS[feed](rig.faults)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.50, shares=10), wait=15)
        before = rig.status()
        rig.faults.trade().fail(revive_after=revive_after)
        await rig.do(Buy(rig.yes, price=0.5, shares=10) if side == "BUY" else Sell(rig.yes, price=0.45), wait=20)
        assert all(rig.status()[key] == before[key] for key in ("positions", "cash", "fees", "realized_pnl"))
        assert (rig.yes.sellable, rig.alerts()) == (10, ["trade_failed"])
        await trio.sleep(revive_after)
        assert (rig.yes.held, rig.query("select * from disposals")) == (20 if side == "BUY" else 0, [])
    rig.assert_agrees()


async def test_a_failed_buy_counts_against_the_limits_while_it_may_yet_confirm(autojump_clock, rig):
    rig.faults.trade().fail()
    async with rig.running(risk=rig.settings["risk"] | {"max_market": 5}):
        for _ in range(2):
            await rig.do(Buy(rig.yes, price=0.40, shares=10))
        assert (rig.yes.held, rig.yes.refusal.reason) == (0, "max_market")


async def test_a_failed_sale_that_confirms_after_its_shares_were_sold_again_ends_right(autojump_clock, rig):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        rig.faults.trade().fail(revive_after=4)
        await rig.do(Sell(rig.yes, price=0.38), wait=5)
        await rig.do(Sell(rig.yes, price=0.38), wait=40)

    assert (rig.status()["positions"], rig.status()["realized_pnl"]) == ([], "-0.2")
    rig.assert_agrees()


async def test_unsettled_shares_count_as_exposure_but_are_neither_sold_nor_erased(autojump_clock, rig):
    rig.faults.trade().stall()
    async with rig.running(risk=rig.settings["risk"] | {"max_market": 5}):
        await rig.do(Buy(rig.yes, price=0.40, shares=10), wait=200)
        await rig.do(Buy(rig.yes, price=0.40, shares=10), Sell(rig.yes, price=0.38, shares=10))
        assert [order.reason.partition(":")[0] for order in rig.remote.heard[-2:]] == [
            "not_enough_shares",
            "max_market",
        ]
        assert (rig.yes.held, rig.yes.sellable, rig.alerts()) == (10, 0, ["trade_unsettled"])
        rig.world.confirm_trade(rig.wallet.trades[0].id)
        await trio.sleep(1)
    rig.assert_agrees()


async def test_the_fee_comes_from_the_markets_schedule(autojump_clock, make_rig):
    rig = await make_rig(Script(fee_rate=0.05))
    rig.outsider.rest(rig.yes_id, "SELL", 0.13, 100)
    hold = rig.faults.request("POST", "/order").hold("arrived")
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.13, shares=25), wait=1)
        assert rig.status()["reserved"] == "3.39138"
        hold.release()
        await trio.sleep(5)
    assert rig.status()["cash"] == "9996.60863"
    rig.assert_agrees()


@pytest.mark.parametrize(
    ("terms", "signed"),
    [
        ({"price": 0.58, "shares": 1.74, "order_type": "FOK"}, 1_724_137),
        ({"price": 0.07, "cash": 1, "order_type": "FAK"}, 14_285_714),
        ({"price": 0.30, "shares": 16.90}, 16_900_000),
        ({"price": 0.30, "shares": 33.30}, 33_300_000),
        ({"price": 0.30, "shares": 66.60}, 66_600_000),
    ],
)
async def test_awkward_amounts_are_accepted_and_reach_the_ask(autojump_clock, make_rig, terms, signed):
    rig = await make_rig()
    rig.outsider.rest(rig.yes_id, "SELL", terms["price"], 100)
    async with rig.running():
        await rig.do(Buy(rig.yes, **terms))
    assert (rig.states(), rig.wallet.shares[rig.yes_id]) == (["FILLED"], signed)
    rig.assert_agrees()


async def test_the_share_of_orders_that_die_unfilled_is_visible(autojump_clock, rig):
    async with rig.running():
        for price in (0.39, 0.40, 0.39):
            await rig.do(Buy(rig.yes, price=price, cash=2, order_type="FAK"), wait=6)
    assert (rig.status()["funnel"]["admitted"], rig.status()["funnel"]["ended_unfilled"]) == (3, 2)


@pytest.mark.parametrize("sale_fails", [True, False])
async def test_an_exit_that_is_asked_for_while_a_sale_settles_lasts_just_as_long_as_it_is_needed(
    autojump_clock, rig, sale_fails
):
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        slow = rig.faults.trade().delay(20)
        if sale_fails:
            slow.fail()
        await rig.do(Sell(rig.yes, price=0.38, order_type="FAK"))
        await rig.controls.act(ExitPosition(None), "a test")
        await trio.sleep(60)
    assert (rig.wallet.shares[rig.yes_id], rig.query("select count(*) from stops where active")) == (0, [0])


@every_feed
@pytest.mark.parametrize(("on_offer", "state", "says_why"), [(100, "FILLED", False), (6, "CANCELLED", True)])
async def test_only_a_taker_that_is_left_short_says_why(autojump_clock, make_rig, feed, on_offer, state, says_why):
    rig = await make_rig()
    FEEDS[feed](rig.faults)
    rig.outsider.rest(rig.yes_id, "SELL", 0.35, on_offer)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.35, shares=10, order_type="FAK"), wait=30)
    assert rig.query("select state, detail != '' from orders") == [(state, says_why)]
