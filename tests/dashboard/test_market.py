import re

import httpx
from playwright.sync_api import expect

from pm_engine import Buy, Note, Sell, Stop, Strategy
from pm_engine.engine.records.instructions import ExitPosition
from tests.kit.operator import announce_result, eventually
from tests.kit.page import PHONE, open_view, press
from tests.kit.payloads import event_row, market_row
from tests.kit.rig import EPOCH, URLS

MARKUP = '<a href="/away">go</a><b>&amp;%{y}'


class Trader(Strategy):
    """In the first market it buys Yes, protects it, offers it, and bids for No."""

    def on_market(self, ctx):
        yes, no = sorted((each for each in ctx.outcomes if each.market.id == "0xa"), key=lambda each: each.name == "No")
        if yes.ask and no.ask and not ctx.state.get("began"):
            ctx.state["began"] = True
            yield Note(yes, **{MARKUP: 0.55, "depth": 1200, "mood": "calm", "fair": 0.5625})
            yield Buy(yes, price=0.42, shares=20)
            yield Buy(no, price=0.25, shares=15)

    def on_position(self, ctx, outcome):
        if outcome.sellable and not ctx.state.get("protected"):
            ctx.state["protected"] = True
            yield Stop(outcome, below=0.30)
            yield Sell(outcome, price=0.60, shares=10)


async def an_hour_ago(request):
    points = [{"timestamp": EPOCH - 3600 + at, "price": 0.35, "resolution_seconds": 60} for at in (0, 60)]
    return httpx.Response(200, json={"data": points, "pagination": {}})


def series(page):
    """The values that the chart draws, by the name in its legend."""
    names = page.locator("#price .legendtext").all_text_contents()
    values = page.locator("#price .js-plotly-plot").evaluate("plot => plot.data.map((trace) => trace.y)")
    return {name: {round(y, 6) for y in ys if y is not None} for name, ys in zip(names, values, strict=True)}


def test_a_market_is_charted_with_all_that_is_ours_and_its_story_goes_on(page, engine):
    markets = market_row("a", description=MARKUP), market_row("b", outcomePrices='["0.7", "0.3"]')
    rig = engine(Trader(), [event_row("e", *markets)], venue=URLS | {"data_url": "http://127.0.0.1/data"})
    rig.venue.price_history = an_hour_ago
    rig.do(lambda rig: eventually(lambda: rig.query("select count(*) from orders where state = 'PLACED'") == [2]))
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(rig.link)
    expect(page.locator("#positions .name")).to_be_visible()
    assert [url for url in urls if "plotly" in url] == []

    page.locator("#positions .name").click()
    expect(page.locator(".market")).to_contain_text(re.compile(r"Will it be a\? Open.*Rank2 of 2.*Followed bytest"))
    expect(page.locator("#rules")).to_contain_text(MARKUP)
    expect(page.locator("#notes")).to_contain_text("calm")
    expect(page.locator("#book td:first-child")).to_have_text(["0.75", "0.60", "0.42", "Spread 0.02", "0.40"])
    expect(page.locator("#book td:nth-child(3)")).to_have_text(["15", "10", "", ""])
    expect(page.locator("#price .legendtext")).to_have_count(9)
    ours = {"Stop": {0.30}, "Our orders": {0.42, 0.60, 0.75}, "Bought": {0.42}}
    assert series(page) == {
        "Midpoint": {0.35},
        "Bid": {0.40},
        "Ask": {0.42},
        MARKUP: {0.55},
        "depth": {1200},
        "fair": {0.5625},
        **ours,
    }
    page.locator("#price .js-plotly-plot").evaluate("plot => Plotly.Fx.hover(plot, [{curveNumber: 3, pointNumber: 0}])")
    expect(page.locator("#price .hovertext")).to_contain_text(MARKUP)
    assert page.locator("#price a, #rules a").count() == 0

    press(page.locator("#outcomes"), "No")
    expect(page.locator("#book td:first-child")).to_have_text(["0.60", "Spread 0.02", "0.58", "0.40", "0.25"])
    expect(page.locator("#book td:nth-child(3)")).to_have_text(["", "", "10", "15"])
    expect(page.locator("#price .legendtext").last).to_have_text("Bought Yes")
    assert (
        series(page).items()
        >= {"Bid": {0.58}, "Ask": {0.60}, "1 \N{MINUS SIGN} fair of Yes": {0.4375}, "Stop on Yes": {0.70}}.items()
    )
    page.set_viewport_size(PHONE)
    page.wait_for_function(f"() => document.querySelector('#price svg').clientWidth < {PHONE['width']}")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    rig.do(lambda rig: rig.controls.act(ExitPosition("yesa"), "ada"))
    press(page.locator("#fills li", has_text="Sold"), "Explain")
    story = page.get_by_role("dialog")
    expect(story).to_contain_text("ada asked to exit")
    story.locator("p", has_text="shares came from").get_by_role("link").click()
    expect(story.locator("h3")).to_contain_text("BUY 20")
    story.locator("p", has_text="Its position is").get_by_role("link").click()
    expect(story.locator("h3").first).to_contain_text("Position p-")
    press(story, "Back")
    expect(story.locator("h3")).to_contain_text(["BUY 20"])
    press(story, "Close")

    open_view(page, "Orders")
    page.locator("#orders .name", has_text="No").click()
    expect(page.locator("#book .note")).to_have_text("of No")
    open_view(page, "Orders")
    page.locator("#fills .name").first.click()
    expect(page.locator("#book .note")).to_have_text("of Yes")

    open_view(page, "Orders")
    page.get_by_label("Find an order").fill("will it be")
    press(page, "Look it up in the whole store")
    story.get_by_role("link", name="Will it be b?").click()
    story.locator("h3").get_by_role("link", name="Will it be b?").click()
    expect(page.locator(".market")).to_contain_text(re.compile(r"Will it be b\?.*Rank1 of 2"))

    rig.do(lambda rig: announce_result(rig, "b", "no"))
    expect(page.locator(".market h2")).to_contain_text("No won")
    expect(page.locator("#book")).to_contain_text("The market has closed")
    expect(page.locator("#price .legendtext")).to_contain_text(["Payout"])
