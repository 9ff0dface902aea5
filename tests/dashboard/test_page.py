import re
import signal
import socket

import attrs
from playwright.sync_api import expect

from ops.bench.history import add_history, buy
from pm_engine import Buy, Merge, Quotes, Split, Strategy
from pm_engine.commands.demo import demo_settings
from pm_engine.config.secrets import KEY
from pm_engine.engine.events import FeedChecked, VenueReported
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.cash import CashEntry, CashKind
from pm_engine.engine.records.health import Feed, Outage
from pm_engine.engine.records.reports import Restricted
from pm_engine.engine.records.wallet import Redemption
from tests.kit.operator import lose_track_of_an_order
from tests.kit.page import PHONE, confirm, open_view, press, state
from tests.kit.payloads import event_row, market_row
from tests.kit.process import run, simulator, started
from tests.kit.rig import PRIVATE_KEY, BuyOnce

MARKUP = '<img src=x onerror="document.title=1"><b id=planted>bold</b>'


def test_it_drains_the_demo_exits_a_position_and_sees_the_fill_arrive(page, tmp_path):
    with started("demo", cwd=tmp_path) as demo:
        demo.shows("#token=")
        link, token = re.search(r"(http\S+#token=(\S+))", demo.output).groups()
        urls = []
        page.on("request", lambda request: urls.append(request.url))
        page.goto(link)
        expect(page.locator(".mode")).to_have_text("demo")
        expect(page).to_have_title(re.compile(" · demo · "))
        # Miami's forecast has no part in the demo's plot, so its market neither jumps nor closes.
        page.get_by_label("Find a position").fill("Miami")
        expect(page.locator("#positions tbody tr").first).to_contain_text("Miami")
        expect(page.locator("#markets .chip.ours").first).to_be_visible()
        assert page.locator("#markets .chip").evaluate_all("all => all.every(c => c.scrollWidth <= c.clientWidth)")
        open_view(page, "Settings")
        expect(page.get_by_label("max_per_event")).to_be_enabled()
        open_view(page, "Overview")

        press(page, "Drain")
        expect(page.get_by_role("dialog")).to_contain_text("This is the demo. No real money moves.")
        confirm(page, "Drain")
        expect(state(page)).to_have_text("Drained")
        expect(page.locator("#attention")).to_contain_text("dashboard asked")

        press(page.locator("#positions"), "Exit")
        label = page.locator("dialog b").text_content().partition(" · ")[2]
        confirm(page, "Sell")
        sale = page.locator("#fills li", has_text="Sold").filter(has_text=label).first
        expect(page.locator("#attention")).to_contain_text("What you exited is not bought again")
        press(page.locator("#attention"), "Resume")
        confirm(page, "Resume")
        press(page.locator("#attention"), "Allow buying")
        confirm(page, "Resume")
        expect(page.get_by_text("What you exited")).to_have_count(0)
        sale.get_by_role("button").click()
        expect(page.get_by_role("dialog")).to_contain_text("dashboard asked")

        demo.signal(signal.SIGINT)
        assert demo.exit_code() == 0
    expect(page.get_by_role("alert")).to_contain_text("The engine stopped at")
    assert demo.output.count(token) == 1
    assert [url for url in [*urls, page.url] if token in url or not url.startswith(link.partition("#")[0])] == []


def test_it_says_when_the_engine_is_killed_and_catches_up_after_the_restart(page, tmp_path):
    with simulator("--events", 1, cwd=tmp_path) as venue, socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))  # bound but not listening: only the engine can take this port
        settings = demo_settings("harvester").replace(
            '\nlisten = "127.0.0.1:0"', f'\nlisten = "127.0.0.1:{reserved.getsockname()[1]}"'
        )
        (tmp_path / "pm-engine.toml").write_text(settings + venue)
        with started("run", cwd=tmp_path, env={KEY: PRIVATE_KEY}) as engine:
            engine.shows(" fill ")
            link = run("dashboard", cwd=tmp_path).stdout.strip()
            page.goto(link)
            held = page.locator("#positions .name").first.text_content()

        expect(page.get_by_role("alert")).to_contain_text("Lost the engine")
        expect(page).to_have_title(re.compile("No contact"))
        press(page, "Halt")
        confirm(page, "Halt")
        expect(page.get_by_role("dialog")).to_contain_text("may or may not have been done")
        confirm(page, "Close")
        run("drain", cwd=tmp_path)

        with started("run", cwd=tmp_path, env={KEY: PRIVATE_KEY}) as again:
            expect(state(page)).to_have_text("Drained")
            expect(page.get_by_role("alert")).to_have_count(0)
            expect(page.get_by_role("main")).to_contain_text(held)
            press(page, "Resume")
            confirm(page, "Resume")
            again.shows("halt Drain lifted")
    assert link.partition("#token=")[2] not in engine.output + again.output


def test_markup_from_the_venue_stays_text_and_fits_a_phone(page, engine):
    market = market_row("a", question=MARKUP + "w" * 200, groupItemTitle=MARKUP)
    rig = engine(BuyOnce(), [event_row("day", market, title=MARKUP, slug='"><script>')])

    async def alert(rig):
        rig.state.journal.alert(Alert("shard_died", MARKUP, rig.controls.driver.now()))
        await rig.controls.driver.stored()

    rig.do(alert)
    page.set_viewport_size(PHONE)
    page.goto(rig.link)
    places = {"Overview": "#attention", "Positions": "#positions", "Orders": "#fills", "Health": "#log"}
    for tab, place in (places | {"Markets": "#markets tbody"}).items():
        open_view(page, tab)
        expect(page.locator(place)).to_contain_text(MARKUP)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], tab
    expect(page.locator("#markets h3 a")).to_have_attribute("href", "https://polymarket.com/event/%22%3E%3Cscript%3E")
    open_view(page, "Positions")
    press(page.locator("#positions"), "Explain")
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)

    assert page.locator("img, #planted, body script").count() == 0


def test_an_unknown_order_comes_first_and_is_resolved_after_two_questions(page, engine):
    rig = engine(BuyOnce(0.30))
    page.goto(rig.link)
    expect(state(page)).to_have_text("Trading")
    order_id = rig.do(lose_track_of_an_order)

    for last_word in ("Cancel", "Yes, it is gone"):
        assert rig.query("select what from acts") == []
        press(page.locator("#attention"), "Resolve")
        confirm(page, "It is gone")
        expect(page.get_by_role("dialog")).to_contain_text("Are you sure?")
        confirm(page, last_word)

    expect(page.get_by_role("button", name="Resolve")).to_have_count(0)
    assert rig.query("select what from acts") == [f"resolve {order_id} as gone"]


def test_in_the_dark_it_halts_and_sells_everything_once_the_halt_is_lifted(page, engine):
    rig = engine(BuyOnce())
    page.goto(rig.link)
    expect(page.locator("#positions tbody tr").first).to_be_visible()
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light

    press(page, "Halt")
    confirm(page, "Halt")
    expect(page.get_by_role("button", name="Lift halt")).to_be_visible()
    press(page, "Exit all")
    expect(page.get_by_role("dialog")).to_contain_text("no sell leaves until it is lifted")
    confirm(page, "Sell all")
    expect(page.locator("#attention")).to_contain_text("asked to exit all")
    assert rig.query("select count(*) from orders where side = 'SELL'") == [0]

    press(page, "Lift halt")
    confirm(page, "Resume")
    expect(page.locator("#fills li", has_text="Sold").first).to_be_visible()
    assert rig.status()["halts"] == ["Drain"]


def test_a_market_that_trades_on_while_its_result_is_proposed_can_be_left(page, engine):
    rig = engine(BuyOnce(), [event_row("day", market_row("a", umaResolutionStatus="proposed"))])
    page.goto(rig.link)
    expect(page.locator("#positions")).to_contain_text("Result proposed")
    expect(page.locator("#positions").get_by_role("button", name="Exit", exact=True)).to_be_visible()
    press(page, "Exit all")
    expect(page.get_by_role("dialog")).to_contain_text("1 position,")


def test_a_thousand_positions_and_a_long_past_make_no_larger_page(page, engine, tmp_path):
    buy(tmp_path / "data", 1000)
    add_history(tmp_path / "data", 100_000)
    rig = engine(None, [], name="collector", risk={"max_total": 10**6, "max_loss": 10**6})
    with page.expect_response("**/seed?") as seed:
        page.goto(rig.link)
    expect(page.locator("#positions h2")).to_contain_text("1,000")
    press(page.locator("#orders"), "Finished")
    expect(page.locator("#orders")).to_contain_text("6 of 100")
    assert (len(seed.value.body()) < 500_000, page.locator("*").count() < 2000) == (True, True)

    (position_id,) = rig.query("select id from positions where token_id = 'yes777'")
    page.get_by_label("Find a position").fill(position_id)
    expect(page.locator("#positions tbody tr")).to_have_count(1)
    press(page.locator("#positions"), "Explain")
    expect(page.get_by_role("dialog")).to_contain_text(f"Position {position_id}")


def test_it_says_when_the_venues_mode_holds_orders_back(page, engine):
    rig = engine()
    page.goto(rig.link)
    expect(page.locator(".verdict")).to_have_text("Nothing needs you")

    async def hold_back(rig):
        rig.controls.driver.submit(VenueReported([Restricted("nothing", 600, "the venue has disabled trading")]))

    rig.do(hold_back)
    expect(state(page)).to_have_text("Venue restricted")
    expect(page.locator("#attention")).to_contain_text("The venue is holding orders back")


def test_it_says_that_a_loss_has_paused_buying(page, engine):
    rig = engine(BuyOnce(), risk={"max_loss": 2})
    page.goto(rig.link)
    expect(page.locator("#positions tbody tr").first).to_be_visible()

    async def lower_the_bid(rig):
        rig.venue.quote("yesa", 0.10, 0.42)

    rig.do(lower_the_bid)
    expect(state(page)).to_have_text("Buying paused")
    expect(page.locator("#attention")).to_contain_text("a loss of $3.20, open positions counted, reached max_loss")


def test_stuck_winnings_name_their_obstacle_and_try_now_leaves_outside_shares_alone(page, engine):
    rig = engine()
    page.goto(rig.link)
    expect(page.locator(".verdict")).to_have_text("Nothing needs you")

    async def run_out_of_gas(rig):
        stuck = Redemption("a", "day", "Rain?", at=rig.controls.driver.now(), obstacle="the wallet has no gas")
        rig.state.payouts.redemptions["a"] = stuck

    rig.do(run_out_of_gas)
    expect(page.locator("#attention")).to_contain_text("The wallet has no gas.")
    press(page.locator("#attention"), "Try now")
    expect(page.get_by_role("dialog")).to_contain_text("No resolved position is left to redeem.")
    assert rig.query("select what from acts") == ["redeem"]


def test_a_declared_feed_that_is_down_has_one_card_which_goes_when_it_is_back(page, engine):
    def report(*outages):
        async def submit(rig):
            rig.controls.driver.submit(FeedChecked(Feed.PRICE, outages))

        rig.do(submit)

    rig = engine()
    page.goto(rig.link)
    report(Outage(part="btc/usd spot from pyth", seconds=90, text="No price has come for {}."))
    expect(page.locator("#attention li")).to_have_text([re.compile("A feed is down.*No price has come for 1 min")])
    expect(page.locator("#health")).to_contain_text("Price btc/usd spot from pyth")
    report()
    expect(page.locator("#attention")).to_have_count(0)


class Bidder(Strategy):
    def on_tick(self, ctx):
        yield Quotes(ctx.outcomes[0].market, Buy(ctx.outcomes[0], price=0.01, shares=10))


def test_a_makers_quotes_and_its_rate_tier_are_shown(page, engine):
    page.goto(engine(Bidder()).link)
    expect(page.locator("#health")).to_contain_text(
        re.compile(r"Quotes resting\s*([1-9]\d*) of \1.*standard, 40 orders")
    )


def test_income_is_shown_apart_from_profit_and_a_correction_replaces_its_entry(page, engine):
    async def enter(rig, *entries):
        for entry, replacing in entries:
            rig.state.ledger.enter(entry, replacing)
        await rig.controls.driver.stored()

    deposit = CashEntry(id=1, kind=CashKind.DEPOSIT, cash=130_000_000, at=1_900_000_000)
    reward = CashEntry(id=2, kind=CashKind.REWARD, cash=30_000_000, at=1_900_000_000)
    corrected = attrs.evolve(deposit, cash=100_000_000, correction="$30.00 was income")
    rig = engine()
    rig.do(lambda rig: enter(rig, (deposit, None)))
    page.set_viewport_size(PHONE)
    page.goto(rig.link)
    expect(page.locator("#cash li")).to_contain_text(["Deposit+$130.00"])

    rig.do(lambda rig: enter(rig, (reward, None), (corrected, deposit)))
    expect(page.locator("#cash li")).to_contain_text(["Reward+$30.00", "Deposit+$100.00Corrected"])
    expect(page.locator("#profit dl")).to_contain_text("Income+$30.00")
    expect(page.locator("#profit .total")).to_have_text("$0.00")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_an_operation_is_shown_on_its_way_and_when_it_is_done(page, engine):
    class Splitter(Strategy):
        def on_tick(self, ctx):
            yes = ctx.outcomes[0]
            if not yes.operations and not ctx.state.get("split"):
                yield Split(yes.market, shares=20)

        def on_operation(self, ctx, operation):
            if operation.state == "DONE" and not ctx.state.get("split"):
                ctx.state["split"] = True
                yield Merge(operation.markets[0], shares=5)

    rig = engine(Splitter(), paper={"chain_seconds": 100})
    page.goto(rig.link)
    expect(page.locator("#operations")).to_contain_text("On its way")
    rig.skip(210)
    expect(page.locator("#operations")).to_contain_text("Merge 5 for $5.00")
    page.reload()
    page.locator("#operations li", has_text="Split 20 for $20.00").first.get_by_role("button").click()
    expect(page.get_by_role("dialog")).to_contain_text("The split brought 20 shares")
