"""Trading by hand on the page."""

import re

from playwright.sync_api import expect

from pm_engine import Buy, Exit, Split, Stop, Strategy
from pm_engine.sim import Script
from tests.kit.page import confirm, open_view, press
from tests.kit.rig import BuyOnce, Idle
from tests.kit.seven import spec

TRUSTING = {"listen": "127.0.0.1:0", "trust_link": True}


def quote(rig, bid=0.38, ask=0.40, token_id=None):
    async def rest(rig):
        rig.outsider.rest(token_id or rig.yes_id, "BUY", bid, 100)
        if ask:
            rig.outsider.rest(token_id or rig.yes_id, "SELL", ask, 100)

    rig.do(rest)


def open_market(page, rig):
    page.goto(rig.link)
    expect(page.locator("#positions")).to_be_visible()
    page.evaluate("id => location.hash = `#market/${id}`", rig.world.markets[0].condition_id)
    return page.locator("#outcomes tbody tr").first


def test_a_buy_is_checked_as_it_is_typed_and_a_lost_reply_buys_once(page, engine):
    rig = engine(scripts=[Script()], operator=TRUSTING)
    quote(rig)
    rig.skip(5)
    yes, dialog, toast = open_market(page, rig), page.get_by_role("dialog"), page.locator("#toast")
    press(yes, "Buy")
    dialog.get_by_label("Shares").fill("30")
    dialog.get_by_label("Limit price").fill("0.94")
    expect(dialog).to_contain_text("0.94 is far above the best ask, 0.4")
    expect(dialog.get_by_role("button", name="Buy")).to_be_disabled()
    dialog.get_by_label("Limit price").fill("")
    expect(dialog).to_contain_text(re.compile(r"30 at 0.40.*\$12.00.*The shares are yours"))

    page.route("**/acts", lambda route: (route.fetch(), route.abort()), times=1)
    confirm(page, "Buy")
    confirm(page, "Ask again")
    expect(toast).to_contain_text(re.compile("is not repeated.*Bought 30 at 0.4", re.DOTALL))
    assert len(rig.arrivals) == 1

    rig.skip(5)
    press(yes, "Sell")
    dialog.get_by_label("Limit price").fill("0.7")
    confirm(page, "Sell")
    expect(toast).to_contain_text("30 shares rest at 0.7")
    press(yes, "Sell")
    expect(dialog).to_contain_text("30 shares are in open sells")
    confirm(page, "Cancel")
    press(page.locator("#orders"), "Cancel")
    confirm(page, "Cancel order")
    expect(toast).to_contain_text("Cancelled: 1")
    assert rig.call(lambda: (rig.wallet.open_orders, rig.wallet.shares[rig.yes_id])) == ([], 30_000_000)

    open_view(page, "Overview")
    press(page, "Drain")
    confirm(page, "Drain")
    expect(page.locator("#strategies tbody tr")).to_have_count(2)  # the operator's row is no strategy
    expect(page.locator("#strategies .note")).to_have_text("1 of 1 kept from trading")


def test_cancel_all_ends_every_order_of_the_engine_and_leaves_those_placed_outside(page, engine):
    rig = engine(BuyOnce(0.30), scripts=[Script(markets=2)])
    for market in rig.world.markets:
        quote(rig, token_id=market.yes)
    rig.skip(10)
    outside = rig.call(lambda: rig.wallet.rest(rig.world.markets[0].no, "BUY", 0.10, 20))
    before = rig.call(lambda: rig.wallet.open_orders)
    page.goto(rig.link)
    press(page.locator("#orders"), "Cancel all")
    expect(page.get_by_role("dialog")).to_contain_text("2 open orders")
    confirm(page, "Cancel all")
    expect(page.locator("#toast")).to_contain_text("Cancelled: 2")
    after = rig.call(lambda: rig.wallet.open_orders)  # the strategy may have placed new ones
    assert [order for order in before if order in after] == [outside]


class Guarded(Strategy):
    def on_market(self, ctx):
        if (yes := ctx.outcomes[0]).ask and not (yes.held or yes.orders):
            yield Buy(yes, price=0.40, shares=50)
            yield Stop(yes, below=0.30)


def test_a_plain_link_can_neither_buy_nor_name_a_price_but_exits_a_part_at_a_live_price(page, engine):
    rig = engine(Guarded(), scripts=[Script()])
    quote(rig)
    rig.skip(10)
    yes, dialog, row = open_market(page, rig), page.get_by_role("dialog"), page.locator("#positions tbody tr")
    press(yes, "Buy")
    expect(dialog).to_contain_text("trust_link = true")
    confirm(page, "Close")

    press(yes, "Sell")
    expect(dialog).to_contain_text("At the bid of 0.38 the sale brings $19.00, a loss of $1.00")
    quote(rig, 0.39, None)
    expect(dialog).to_contain_text("At the bid of 0.39 the sale brings $19.50, a loss of $0.50")
    expect(dialog.get_by_label("Least price")).to_have_count(0)
    dialog.get_by_label("Shares").fill("20")
    confirm(page, "Sell")
    expect(row.locator("[data-label=Shares]")).to_have_text("30")


def test_a_trusted_link_exits_with_a_least_price_and_takes_that_back(page, engine):
    rig = engine(Guarded(), scripts=[Script()], operator=TRUSTING)
    quote(rig)
    rig.skip(10)
    open_market(page, rig)
    dialog, row = page.get_by_role("dialog"), page.locator("#positions tbody tr")
    press(row, "Exit")
    dialog.get_by_label("Least price").press_sequentially("6e")
    expect(dialog.get_by_role("alert")).to_contain_text("A price is above 0 and below 1")
    dialog.get_by_label("Least price").fill("0.6")
    expect(dialog).to_contain_text("Its stop at 0.30 is set aside")
    confirm(page, "Sell")
    expect(row).to_contain_text("for 0.60 or more · stop 0.30 set aside")

    page.reload()
    press(row, "Take back")
    confirm(page, "Take back")
    expect(row.locator("small")).to_have_text(re.compile(r"^test.*stop 0.30$"))


class Capped(Strategy):
    def on_market(self, ctx):
        if (yes := ctx.outcomes[0]).ask and not (yes.held or yes.orders):
            yield Buy(yes, price=0.40, shares=50)

    def on_position(self, ctx, outcome):
        yield Exit(outcome, max_fee=0.001)


def test_a_stop_that_waits_on_its_fee_cap_has_an_exit(page, engine):
    rig = engine(Capped(), scripts=[Script(fee_rate=0.05)])
    quote(rig)
    rig.skip(20)
    page.goto(rig.link)
    row = page.locator("#positions tbody tr")
    expect(row).to_contain_text("Selling")
    press(row, "Exit")
    confirm(page, "Sell")
    expect(row).to_have_count(0)


class Splitter(Strategy):
    def on_market(self, ctx):
        if ctx.event.markets[0].fees.rate and ctx.outcomes[0].bid and not ctx.state.get("split"):
            ctx.state["split"] = True
            yield Split(ctx.event.markets[0], shares=10)


def test_outside_shares_are_adopted_on_the_terms_shown_beside_the_chains_jobs_and_the_income(page, engine):
    async def by_hand(rig):
        rig.wallet.take(rig.yes_id, "BUY", 0.40, 25)
        rig.wallet.pay("REWARD", 3)
        rig.outsider.rest(rig.world.markets[1].yes, "BUY", 0.5, 10)

    rig = engine(Splitter(), scripts=[Script(), Script(fee_rate=0.05)])
    quote(rig)
    rig.skip(90)
    rig.do(by_hand)
    rig.skip(200)
    page.goto(rig.link)
    expect(page.locator("#operations li").first).to_contain_text(re.compile(r"Split 10 for \$10.00.*test 0x"))
    expect(page.locator("#cash li")).to_contain_text([re.compile(r"Reward\+\$3.00.*0x")])
    expect(page.locator("#outside")).to_contain_text("25 shares")
    press(page.locator("#outside"), "Adopt")
    expect(page.get_by_role("dialog")).to_contain_text("To test, at a cost of $10.00")
    confirm(page, "Adopt")
    expect(page.locator("#positions tbody tr")).to_have_count(3)
    expect(page.locator("#outside")).to_have_count(0)


def test_adopt_proposes_the_strategy_that_is_in_the_outcome_and_adopt_all_takes_the_rest(page, engine):
    async def by_hand(rig):
        for market in rig.world.markets:
            rig.wallet.take(market.yes, "BUY", 0.40, 25)

    specs = [spec("idle", Idle()), spec("holder", BuyOnce(0.40))]
    rig = engine(None, scripts=[Script(markets=2)], specs=specs)
    for market in rig.world.markets:
        quote(rig, token_id=market.yes)
    rig.skip(90)
    rig.do(by_hand)
    rig.skip(200)
    page.goto(rig.link)
    dialog = page.get_by_role("dialog")
    press(page.locator("#outside"), "Adopt")
    expect(dialog).to_contain_text("To holder, at a cost of")
    dialog.get_by_label("Strategy").select_option("idle")
    expect(dialog).to_contain_text("holder is already in this outcome")
    expect(dialog.get_by_role("button", name="Adopt")).to_be_disabled()
    confirm(page, "Cancel")

    press(page.locator("#outside"), "Adopt all")
    expect(dialog.locator("li")).to_have_count(2)
    confirm(page, "Adopt")
    expect(page.locator("#positions [data-label=Shares]")).to_have_text(["35", "35"])
    expect(page.locator("#outside")).to_have_count(0)


def test_a_stuck_split_is_given_up(page, engine):
    async def hide_receipts(rig):
        rig.faults.rpc("eth_getTransactionReceipt", rate=1).answer(200, {"id": 1, "result": None})
        rig.outsider.rest(rig.yes_id, "BUY", 0.5, 10)

    rig = engine(Splitter(), scripts=[Script(fee_rate=0.05)])
    rig.do(hide_receipts)
    rig.skip(200)
    page.goto(rig.link)
    press(page.locator("#operations"), "Give up")
    confirm(page, "Give it up")
    expect(page.locator("#toast")).to_contain_text("Operations given up, whose reserves are free: 1")
