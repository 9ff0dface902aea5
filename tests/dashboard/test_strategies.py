from click.testing import CliRunner
from playwright.sync_api import expect

from pm_engine.cli import app
from tests.kit.page import PHONE, confirm, press
from tests.kit.seven import EVENTS, seven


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
    expect(page.locator("#fills li")).to_contain_text("taker")

    row("tiny").get_by_role("link").click()
    expect(page.locator(".strategy")).to_contain_text("Raise its budget")
    expect(page.locator("#funnel")).to_contain_text("Refused: over the strategy's budget")
    expect(page.locator("#funnel")).not_to_contain_text("too dear")
    expect(page.locator("#hooks")).to_contain_text("on_market")
    expect(page.locator("#fills")).to_contain_text("None yet")

    page.evaluate("location.hash = 'strategy/taker'")
    expect(page.locator("#positions tbody tr")).to_have_count(1)
    expect(page.locator("#fills li")).to_contain_text("Bought 10 at 0.42")
    expect(page.locator("#limits")).to_contain_text("of $50")
    expect(page.locator("#followed li")).to_have_text("a1 market")
    expect(page.locator("#income")).to_contain_text("cannot be split among strategies")
    expect(page.locator("#strategy-profit .total")).to_contain_text("\N{MINUS SIGN}$0.")
    expect(page.locator("#strategy-profit .js-line")).to_be_attached()

    page.set_viewport_size(PHONE)
    page.evaluate("location.hash = 'strategy/bidder'")
    expect(page.locator("#orders .chip")).to_have_text("Resting")
    press(page.locator(".strategy"), "Pause")
    expect(page.get_by_role("dialog")).to_contain_text("This cancels its 1 open buy")
    confirm(page, "Pause")
    expect(page.locator(".strategy .chip")).to_have_text("Paused")
    expect(page.locator("#orders .note")).to_contain_text("0 open")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    press(page.locator(".strategy"), "Resume")
    confirm(page, "Resume")
    expect(page.locator("#orders .note")).to_contain_text("1 open")

    (config := tmp_path / "pm-engine.toml").write_text("")
    assert CliRunner().invoke(app, ["pause", "bidder", "-c", str(config)]).exit_code == 0
    expect(page.locator(".strategy .chip")).to_have_text("Paused")

    page.evaluate("location.hash = 'strategy/nobody'")
    expect(page.locator(".empty")).to_contain_text("No strategy is called “nobody”")
