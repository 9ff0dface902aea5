"""What a user does on the dashboard."""

NAMED_HOST = "trader.test"  # the browser takes it for 127.0.0.1, but not for a secure context
PHONE = {"width": 360, "height": 740}


def press(place, name):
    place.get_by_role("button", name=name, exact=True).first.click()


def confirm(page, name):
    press(page.get_by_role("dialog"), name)


def state(page):
    return page.locator(".bar h1")


def open_view(page, label):
    page.get_by_role("navigation").get_by_role("link", name=label).click()
