"""The cards and the top bar, step by step, as a live engine meets each trouble and comes out of it."""

import re

import pytest
from playwright.sync_api import expect

from pm_engine import Buy, Strategy, Stream
from pm_engine.adapters.operator import stream
from pm_engine.adapters.operator.access import url_file_in
from pm_engine.adapters.sim.chain import contracts
from pm_engine.commands.status import present_of
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.formatting.display import describe_status
from tests.dashboard.live import PULSE_SECONDS, watched
from tests.kit.page import confirm, press, state
from tests.kit.streams import Pause, streams_on_the_loop

BANNED = "What you exited is not bought again"


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "INTERVAL_SECONDS", PULSE_SECONDS)
    with watched(tmp_path) as rig:
        rig.call(lambda: rig.outsider.rest(rig.yes_id, "BUY", 0.38, 100))
        rig.call(lambda: rig.outsider.rest(rig.yes_id, "SELL", 0.39, 100))
        yield rig


def card(page, title):
    return page.locator("#attention li", has=page.locator("h3", has_text=title))


def expect_cards(page, *titles):
    expect(page.locator("#attention h3")).to_have_text([re.compile(f"^{re.escape(title)}") for title in titles])


def status(rig):
    return "\n".join(describe_status(rig.status() | present_of(rig.file)))


def buy(rig, **terms):
    rig.call(lambda: rig.remote.todo.append(Buy(rig.yes, **terms)))
    rig.skip(5)


def test_an_exit_waits_for_a_halt_through_a_restart_then_for_a_buyer_and_leaves_no_card(page, rig):
    page.goto(rig.start())
    buy(rig, price=0.40, cash=5, order_type="FAK")  # which brings a fraction that cannot be sold
    press(page, "Halt")
    confirm(page, "Halt")
    expect_cards(page, "The engine is halted")

    press(page.locator("#positions"), "Exit")
    confirm(page, "Sell")
    expect_cards(page, "The engine is halted", "An exit is blocked", BANNED)
    rig.skip(65)
    expect(card(page, "An exit is blocked")).to_contain_text("has not sold its shares (halted: LifecycleHalt is set")

    page.goto(rig.start())
    expect(card(page, "An exit is blocked")).to_contain_text("is not sold while LifecycleHalt is set")
    refusing = rig.call(lambda: rig.faults.request("POST", "/order", rate=1).answer(400, {"error": "not today"}))
    press(card(page, "halted"), "Resume")
    confirm(page, "Resume")
    expect_cards(page, BANNED)

    rig.skip(20)
    expect(card(page, "An exit is blocked")).to_contain_text("keeps being refused by the venue: not today")
    press(card(page, "An exit is blocked"), "Explain")
    expect(page.get_by_role("dialog")).to_contain_text("Position")
    page.keyboard.press("Escape")

    rig.call(refusing.stop)
    rig.skip(20)
    expect(page.locator("#fills li", has_text="Sold")).to_have_count(1)
    expect(card(page, "An exit is blocked")).to_have_count(0)
    expect(page.locator("#log")).to_contain_text("An exit is blocked")
    page.goto(rig.start())
    expect_cards(page, BANNED)
    expect(state(page)).to_have_text("Trading")


def test_an_unknown_order_is_checked_then_needs_a_person_who_is_told_why_and_resolves_it(page, rig):
    page.goto(rig.start())
    rig.call(lambda: rig.faults.request("POST", "/order").lose_request())
    buy(rig, price=0.39, shares=10)
    expect(card(page, "An order is unknown")).to_have_class("warn")
    expect(card(page, "An order is unknown")).to_contain_text("The engine is asking the venue")

    rig.call(lambda: rig.wallet.set_shares(rig.yes_id, 10))
    for _ in ("this run", "the next"):
        rig.skip(70)
        stuck = card(page, "cannot tell what became of an order")
        expect(stuck).to_have_class("grave")
        expect(stuck).to_contain_text(re.compile("balance moved, but no trade says why.*Look it up on Polymarket"))
        assert re.search(r"CRITICAL: The venue's records .*\n  The wallet's balance moved.*\n  Its money", status(rig))
        page.goto(rig.start())
        expect_cards(page, "An order is unknown")

    press(card(page, "An order is unknown"), "Resolve")
    confirm(page, "It is gone")
    confirm(page, "Yes, it is gone")
    expect(page.locator(".verdict")).to_have_text("Nothing needs you")
    assert (rig.states(), rig.status()["reserved"]) == (["REJECTED"], "0")
    assert "CRITICAL" not in status(rig)
    url_file_in(rig.file.data_dir).unlink()
    assert "its present troubles are not known" in status(rig)


def test_a_failed_start_a_frozen_venue_and_a_lack_of_gas_each_show_while_they_last(page, rig):
    down = rig.call(lambda: rig.faults.request("GET", "/data/orders", rate=1).answer(500, {}))
    page.goto(rig.start())
    rig.skip(10)
    expect(card(page, "Nothing trades")).to_have_class("grave")
    expect(state(page)).to_have_text("Not trading")
    rig.call(down.stop)
    rig.skip(10)
    expect(state(page)).to_have_text("Trading")
    expect_cards(page)

    buy(rig, price=0.39, shares=10)
    rig.call(lambda: rig.faults.silence_sockets(pongs=False))
    rig.call(lambda: (rig.faults.request(rate=1).lose_request(hang=True), rig.faults.event(rate=1).drop()))
    for seconds in (10, 40):
        rig.skip(seconds)
        expect(state(page)).to_have_text("Venue not answering")
        expect(state(page)).to_have_class("grave")
    expect(card(page, "No prices come from the venue")).to_be_visible()
    rig.call(rig.faults.clear)
    rig.skip(90)
    expect(state(page)).to_have_text("Trading")
    expect_cards(page)
    expect(page.locator("#health")).to_contain_text(re.compile("Full scans for markets[1-9].*Failed heartbeats"))

    rig.call(lambda: (rig.wallet.set_gas(0), rig.wallet.set_approved(False, contracts.AUTO_REDEEMER)))
    rig.call(lambda: rig.world.resolve(rig.world.markets[0], (1, 0)))
    rig.skip(40)
    expect(card(page, "Winnings cannot be redeemed")).to_contain_text("no gas")
    page.goto(rig.start())
    rig.call(lambda: rig.wallet.set_gas(10))
    press(card(page, "Winnings cannot be redeemed"), "Try now")
    expect(page.locator("#log")).to_contain_text(": redeem")
    rig.skip(20)
    expect_cards(page, "No market matches")
    assert rig.status()["positions"] == []


def test_an_input_shows_how_it_stands_and_a_past_event_stays_until_it_is_dismissed(page, rig):
    def news():
        yield Pause(10)
        yield "headline"
        yield Pause(30)

    class Reader(Strategy):
        inputs = {"news": Stream(news, quiet_after=20)}

        def on_tick(self, ctx):
            pass

    page.goto(rig.start(Reader(), ports=streams_on_the_loop))
    expect(page.locator("#inputs li")).to_contain_text("no value yet")
    rig.skip(35)
    expect(page.locator("#inputs li")).to_contain_text(re.compile(r"down for \d+ s.*last value \d+ s ago · 1 error"))
    expect_cards(page, "A stream is silent")

    rig.call(lambda: rig.controls.driver.alert(AlertCode.SHARD_DIED, "Shard 1 was killed."))
    rig.call(lambda: rig.controls.driver.alert(AlertCode.UNMETERED_WORK, "Booking took long."))
    rig.skip(20)
    expect(page.locator("#inputs li")).to_contain_text(
        re.compile("up.*Earlier: Input news of test has yielded nothing")
    )
    expect_cards(page, "A worker process ended")
    expect(card(page, "A worker process ended")).to_contain_text(" ago")
    press(page.locator("#attention"), "Dismiss")
    page.reload()
    expect(page.locator("#log")).to_contain_text(
        re.compile("A large batch of records held up trading|A worker process ended")
    )
    expect_cards(page)
