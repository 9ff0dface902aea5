"""The Settings view, on a real process, since only one of those can restart."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from pm_engine.adapters.operator.access import API, link_to
from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import SettingsFile, parse_settings
from tests.kit.page import confirm, open_view, press, state
from tests.kit.process import simulator, started

SETTINGS = """
[risk]
max_order = 20  # small on purpose

[[strategy]]
use = "dip"
params = { limit = 0.001 }

[operator]
listen = "127.0.0.1:0"
metrics_listen = "127.0.0.1:0"
"""
WITH_SECRET = """
import attrs
from pm_engine import Strategy

@attrs.define
class Mine(Strategy):
    api_key: str = ""  # for the <b>forecast</b>

    def on_tick(self, ctx):
        pass
"""


@pytest.fixture
def config(tmp_path):
    with simulator("--events", 1, cwd=tmp_path) as venue:
        (path := tmp_path / "pm-engine.toml").write_text(venue + SETTINGS)
        with started("run", cwd=tmp_path) as engine:
            engine.shows("phase running")
            yield path


def test_a_link_lowers_a_limit_and_changes_a_parameter_only_once_the_file_trusts_it(page, config):
    page.goto(link_to(config.parent / "data"))
    open_view(page, "Settings")
    dialog, toast = page.get_by_role("dialog"), page.locator("#toast")
    max_order, limit = page.get_by_label("max_order"), page.get_by_label("The most to pay for a share")
    expect(max_order).to_have_value("20")
    expect(limit).to_be_disabled()

    max_order.fill("30")
    press(page, "Review")
    expect(dialog).to_contain_text("may not raise or remove max_order")
    confirm(page, "Close")
    max_order.fill("10")
    press(page, "Review")
    expect(dialog.locator("li")).to_have_text("max_order20 → 10")
    config.write_text(config.read_text().replace("0.001", "0.002") + "trust_link = true\n")
    confirm(page, "Apply")
    expect(dialog).to_contain_text("changed by hand")
    confirm(page, "Close")

    press(page, "Reload")
    confirm(page, "Reload")
    expect(toast).to_have_text("Reloaded dip's parameters. The changes to operator wait for a restart.")
    expect(limit).to_have_value("0.002")
    press(page, "Review")  # what was typed has been kept
    confirm(page, "Apply")
    expect(toast).to_have_text("Changed max_order from 20 to 10.")
    assert "max_order = 10  # small on purpose\n" in config.read_text()

    press(page, "Restart")
    dialog.get_by_role("spinbutton").fill("0")
    expect(dialog.get_by_role("button", name="Restart")).to_be_disabled()
    dialog.get_by_role("spinbutton").fill("4")
    confirm(page, "Restart")
    expect(toast).to_have_text("The engine is back, and runs dip. It sets Drain after 4 new positions.")
    expect(state(page)).to_have_text("Trading")
    limit.fill("cheap")
    press(page, "Review")
    expect(dialog).to_contain_text("limit has a wrong value")
    confirm(page, "Close")
    press(page, "Discard")
    expect(limit).to_have_value("0.002")
    limit.fill("0.003")
    press(page, "Review")
    confirm(page, "Apply")
    expect(toast).to_have_text("Changed dip's limit from 0.002 to 0.003.")
    expect(page.get_by_text("not applied")).to_have_count(0)
    assert "params = { limit = 0.003 }\n" in config.read_text()


def test_a_strategys_view_leads_to_its_own_settings(page, engine):
    tables = {"Strategy": [{"use": "dip"}, {"use": "quoter"}]}
    rig = engine(specs=load_strategies(SettingsFile(Path("pm-engine.toml"), parse_settings(tables))), **tables)
    page.goto(rig.link)
    page.locator("#strategies").get_by_role("link", name="quoter").click()
    page.locator(".strategy").get_by_role("link", name="Settings").click()
    expect(page.get_by_label("half_spread")).to_be_in_viewport()
    expect(page.get_by_label("The most to pay for a share")).to_be_hidden()


def test_a_secret_never_reaches_the_page_and_a_meaning_stays_text(page, engine, tmp_path):
    (tmp_path / "mine.py").write_text(WITH_SECRET)
    tables = {"Strategy": [{"use": "mine.py", "params": {"api_key": "s3cret"}}]}  # `strategy` is the rig's own argument
    rig = engine(specs=load_strategies(SettingsFile(tmp_path / "pm-engine.toml", parse_settings(tables))), **tables)
    page.goto(rig.link)
    with page.expect_response(lambda reply: f"{API}/settings" in reply.url) as reply:
        open_view(page, "Settings")
    rows = page.get_by_role("group", name="mine").get_by_role("listitem")
    expect(rows.last).to_have_text("api_keyFor the <b>forecast</b>Hidden, as it may be a secret")
    assert "s3cret" not in reply.value.text()
