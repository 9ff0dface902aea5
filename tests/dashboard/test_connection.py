"""The page's connection to the engine: through many tabs, a proxy, a wrong link and a stop."""

import functools

import trio
from playwright.sync_api import expect

from pm_engine.adapters.operator.routes import Routes
from tests.kit.network import Authority
from tests.kit.operator import eventually
from tests.kit.page import NAMED_HOST, PHONE, confirm, press, state
from tests.kit.rig import BuyOnce

CONNECTIONS = 6  # that a browser opens to one server


def test_halt_works_in_any_number_of_tabs_and_each_hears_of_a_clean_stop(page, engine):
    async def stop(rig):
        await rig.stop()
        rig.serving.cancel()
        await rig.served.wait()

    rig = engine(hosts=[NAMED_HOST])
    tabs = [page, *(page.context.new_page() for _ in range(CONNECTIONS))]
    for tab in tabs:
        tab.set_viewport_size(PHONE)
        tab.goto(rig.link.replace("127.0.0.1", NAMED_HOST))
        expect(tab.locator(".mode")).to_have_text("paper")
    assert page.evaluate("isSecureContext") is False

    press(tabs[-1], "Halt")
    confirm(tabs[-1], "Halt")
    for tab in tabs:
        expect(state(tab)).to_have_text("Halted")

    rig.do(stop)
    for tab in tabs:
        expect(tab.get_by_role("alert")).to_contain_text("The engine stopped at")
        expect(state(tab)).to_have_text("Stopped")


def test_halt_overtakes_reads_that_wait_for_ever(page, engine, monkeypatch):
    async def never_answer(*_):
        waiting.append(True)
        await trio.sleep_forever()

    waiting = []
    monkeypatch.setattr(Routes, "explain", functools.wraps(Routes.explain)(never_answer))
    rig = engine(BuyOnce())
    other = page.context.new_page()
    for tab in (page, other):
        tab.goto(rig.link)
        expect(tab.locator("#positions tbody tr")).to_have_count(1)
    for _ in range(CONNECTIONS - 1):  # the stream has the last one
        press(other.locator("#positions"), "Explain")
        confirm(other, "Close")
    rig.do(lambda _: eventually(lambda: len(waiting) == CONNECTIONS - 1))

    press(page, "Halt")
    confirm(page, "Halt")
    expect(page.get_by_role("status")).to_have_text("LifecycleHalt is set.")


def test_it_works_through_a_proxy_with_tls(page, engine, tmp_path):
    rig = engine(BuyOnce(), hosts=[NAMED_HOST])
    port = rig.do(lambda rig: Authority(tmp_path).serve(rig.nursery, rig.port, NAMED_HOST))
    second = page.context.new_page()
    for tab in (page, second):
        tab.goto(f"https://{NAMED_HOST}:{port}/#{rig.link.partition('#')[2]}")
        expect(tab.locator("#positions tbody tr")).to_have_count(1)

    press(second, "Exit all")
    confirm(second, "Sell all")
    for tab in (page, second):
        expect(tab.locator("#fills")).to_contain_text("Sold 10 at 0.40")
        expect(tab.locator("#positions")).to_contain_text("Nothing is held.")


def test_a_cut_off_link_is_refused_in_its_own_tab_and_leaves_the_others_working(page, engine):
    rig = engine()
    page.goto(rig.link)
    expect(page.locator(".mode")).to_have_text("paper")
    other = page.context.new_page()
    other.goto(rig.link[:-5])
    expect(other.get_by_role("alert")).to_contain_text("It may be cut off")

    page.reload()
    press(page, "Halt")
    confirm(page, "Halt")
    expect(state(page)).to_have_text("Halted")

    other.get_by_label("Link or token").fill(rig.link)
    press(other, "Open")
    expect(other.locator(".mode")).to_have_text("paper")
    press(other, "Forget the token on this device")
    expect(page.get_by_label("Link or token")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
