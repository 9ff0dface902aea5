import re

from click.testing import CliRunner
from playwright.sync_api import expect

from pm_engine.cli import app
from pm_engine.engine.records.cash import CashEntry, CashKind
from pm_engine.formatting.display import describe_status
from tests.kit.operator import lose_track_of_an_order
from tests.kit.page import PHONE, confirm, open_view, press
from tests.kit.seven import EVENTS, seven

SOME = re.compile(r"^[1-9]\d*$")
MILLISECONDS = re.compile(r"^\d+\.\d{3} ms$")


async def pay_a_reward_and_raise_the_bid(rig):
    rig.state.ledger.enter(CashEntry(id=1, kind=CashKind.REWARD, cash=30_000_000, at=1_900_000_000), None)
    rig.venue.quote("yesa", 0.50, 0.52)
    await rig.controls.driver.stored()


def test_seven_strategies_say_why_they_do_not_trade_and_one_is_paused_and_resumed(engine, page, tmp_path):
    rig = engine(None, EVENTS, specs=seven(), shards=2)
    page.goto(rig.link)

    def row(name):
        return page.locator("#strategies tr", has=page.get_by_role("link", name=name, exact=True))

    expect(row("nowhere")).to_contain_text('No event of the universe passes its filter tags = ["cricket"]')
    expect(row("tiny")).to_contain_text("Only $1.00 of its budget of $1.00 is left, so its buys are refused")
    expect(row("broken")).to_contain_text("ValueError: <b>no luck</b>")
    expect(row("silent").locator(".chip")).to_have_text("Yields nothing")
    expect(page.locator("#strategies .note")).to_have_text("3 of 7 kept from trading")

    expect(row("taker").locator(".meter")).to_have_css("--part", "8.40%")

    row("tiny").get_by_role("link").click()
    expect(page.locator(".strategy")).to_contain_text("Raise its budget")
    expect(page.locator("#limits li")).to_have_text("Of its budget$0.00 of $1")
    refused = page.locator("#funnel tr", has_text="Refused: over the strategy's budget").locator("td")
    expect(refused).to_have_text([re.compile("Refused"), SOME, SOME])
    expect(page.locator("#funnel")).not_to_contain_text("too dear")
    expect(page.locator("#hooks tbody td")).to_have_text(["on_market", SOME, MILLISECONDS, MILLISECONDS])
    expect(page.locator("#fills")).to_contain_text("None yet")

    press(page.locator("#attention"), "Resume")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("Resume broken.*may fail again"))
    confirm(page, "Cancel")
    press(page.locator("#attention"), "View")
    expect(page.locator("#hooks .note")).to_have_text(re.compile(r"^[1-9]\d* errors? in this run$"))
    expect(page.locator("#hooks .loss")).to_contain_text("ValueError: <b>no luck</b>")
    expect(page.locator(".strategy code")).to_have_text("pm-engine resume --strategy broken")

    open_view(page, "Overview")
    page.locator("#orders").get_by_role("link", name="bidder").click()
    expect(page.locator(".strategy h2")).to_contain_text("bidder")
    page.go_back()
    page.locator("#fills li").get_by_role("link", name="taker").click()
    expect(page.locator(".strategy h2")).to_contain_text("taker")
    expect(page.locator("#positions tbody tr")).to_have_count(1)
    expect(page.locator("#fills li")).to_contain_text("Bought 10 at 0.42")
    expect(page.locator("#limits")).to_contain_text("$4.20 of $50")
    expect(page.locator("#followed li")).to_have_text("a1 market")

    rig.do(pay_a_reward_and_raise_the_bid)
    expect(page.locator("#income")).to_contain_text("Paid to the whole wallet$30.00")
    expect(page.locator("#income")).to_contain_text("cannot be split among strategies")
    expect(page.locator("#profit .total")).to_have_text("+$0.80")
    expect(page.locator("#profit dl")).to_have_text("Realized$0.00Open+$0.80Fees$0.00Traded$4.20Fills1")
    page.locator("#profit .plot").hover(position={"x": 1, "y": 1})
    expect(page.locator("#profit output")).to_contain_text(re.compile("^(\N{MINUS SIGN}.0.20|.0.00) "))

    rig.skip(70)
    page.evaluate("location.hash = 'strategy/tiny'")
    expect(refused).to_have_text([re.compile("Refused"), "0", SOME])
    expect(page.locator("#profit")).to_contain_text("No profit or loss to draw yet")
    printed = "\n".join(describe_status(rig.status()))
    for words in (page.locator(".strategy p").first.inner_text(), "$0.00 at stake of its budget of $1.00", "no luck"):
        assert words in printed

    page.set_viewport_size(PHONE)
    page.evaluate("location.hash = 'strategy/bidder'")
    expect(page.locator("#orders .chip")).to_have_text("Resting")
    expect(page.locator("#attention")).to_have_count(0)  # a phone has the cards on its first tab alone
    press(page.locator(".strategy"), "Pause")
    expect(page.get_by_role("dialog")).to_contain_text("This cancels its 1 open buy")
    confirm(page, "Pause")
    expect(page.locator(".strategy .chip")).to_have_text("Paused")
    expect(page.locator("#orders .note")).to_contain_text("0 open")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    press(page.locator(".strategy"), "Resume")
    confirm(page, "Resume")
    expect(page.locator("#orders .note")).to_contain_text("1 open")

    rig.skip(70)
    expect(page.locator(".strategy .chip")).to_have_text("Orders resting")
    rig.do(lose_track_of_an_order)
    expect(page.locator(".strategy .chip")).to_have_text("Order unknown")

    (config := tmp_path / "pm-engine.toml").write_text("")
    assert CliRunner().invoke(app, ["pause", "bidder", "-c", str(config)]).exit_code == 0
    expect(page.locator(".strategy .chip")).to_have_text("Paused")

    page.evaluate("location.hash = 'strategy/nobody'")
    expect(page.locator(".empty", has_text="No strategy is called “nobody”")).to_be_visible()
