"""The page's connection to the engine: through many tabs, a proxy, a wrong link and a stop."""

from playwright.sync_api import expect

from tests.kit.page import confirm, press, state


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
    press(other, "Forget the token on this device")
    expect(page.get_by_label("Link or token")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
