"""Clicking through the stories."""

import re

from playwright.sync_api import expect

from pm_engine import Buy, Sell, Skip, Strategy
from tests.kit.operator import announce_result
from tests.kit.page import press
from tests.kit.payloads import event_row
from tests.kit.rig import EPOCH


class SellsHalf(Strategy):
    def on_tick(self, ctx):
        yes = ctx.outcomes[0]
        if yes.ask and not ctx.state.get("bought"):
            ctx.state["bought"] = True
            yield Buy(yes, price=0.42, shares=20)
        elif yes.sellable == 20 and not yes.orders:
            yield Sell(yes, price=0.40, shares=10)
        else:
            yield Skip(yes, "enough")


def test_a_market_tells_its_latest_skip_and_its_winner_and_leads_from_the_buy_to_the_sale(page, engine):
    rig = engine(SellsHalf(), [event_row("a")])
    rig.skip(200)
    rig.do(lambda rig: announce_result(rig, "a", "no"))
    page.goto(rig.link)
    page.locator("#fills li", has_text="Lost 10 at resolution").locator(".name").click()
    press(page.locator(".market"), "Explain")

    story = page.get_by_role("dialog")
    expect(story).to_contain_text("The venue listed it as resolved: No won.")
    (last,) = rig.query("select max(at) from skips")
    assert last > EPOCH + 150
    clock = page.evaluate("at => new Date(at * 1000).toTimeString().slice(0, 8)", last)
    expect(story.locator("p", has_text="last passed over Yes: enough")).to_contain_text(clock)

    story.locator("p", has_text="shares left by").get_by_role("link").first.click()
    expect(story.locator("h3")).to_have_text([re.compile("SELL 10")])
