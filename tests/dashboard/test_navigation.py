from playwright.sync_api import expect

from tests.kit.page import PHONE, open_view
from tests.kit.rig import BuyOnce


def test_a_view_is_kept_in_the_address_through_reload_and_back(page, engine):
    page.set_viewport_size(PHONE)
    page.goto(engine(BuyOnce()).link)
    open_view(page, "Positions")
    page.get_by_label("Find a position").fill("yes")
    open_view(page, "Orders")
    expect(page.locator("#positions")).to_have_count(0)
    page.go_back()
    expect(page.get_by_label("Find a position")).to_have_value("yes")
    page.reload()
    expect(page.locator("#positions tbody tr").first).to_be_visible()

    page.goto(page.url.replace("#positions", "#constructor/%E0%A"))
    expect(page.get_by_role("main")).to_contain_text("There is no such view.")
    expect(page.get_by_role("button", name="Halt", exact=True)).to_be_visible()
