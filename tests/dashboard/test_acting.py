"""What every act on the page has in common: whose it is, how it is asked about, and how its answer is awaited."""

import re

from playwright.sync_api import expect

from pm_engine.adapters.operator.routes import CONFIRM_WITHIN_SECONDS
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import ExitPosition, SetHalt
from tests.kit.operator import lose_track_of_an_order
from tests.kit.page import confirm, press, state
from tests.kit.rig import BuyOnce


def test_an_act_shows_until_it_is_answered_and_is_stored_under_the_devices_name(page, engine):
    rig, held_up = engine(), []
    page.clock.install()
    page.goto(rig.link)
    page.route("**/acts", lambda route: held_up.append(route), times=1)
    press(page, "Drain")
    confirm(page, "Drain")
    expect(page.get_by_role("status")).to_have_text("Asking the engine…")
    page.clock.fast_forward(20_000)
    expect(page.get_by_role("status")).to_have_text("Asking the engine…")
    held_up[0].continue_()
    expect(page.get_by_role("status")).to_have_text("Drain is set.")

    press(page, "Rename")
    page.get_by_label("Name", exact=True).fill(" Ada's <phone> ")
    confirm(page, "Save")
    page.reload()
    press(page, "Halt")
    confirm(page, "Halt")
    expect(state(page)).to_have_text("Halted")
    unnamed, named = rig.query("select who from acts")
    assert re.fullmatch(r"\w+ [0-9a-f]{4} dashboard", unnamed)
    assert named == "Ada's <phone> dashboard"


def test_a_second_question_that_was_left_too_long_is_asked_again(page, engine):
    rig = engine(BuyOnce(0.30))
    page.goto(rig.link)
    order_id = rig.do(lose_track_of_an_order)
    press(page.locator("#attention"), "Resolve")
    confirm(page, "It is gone")
    expect(page.get_by_role("dialog")).to_contain_text("Are you sure?")
    rig.skip(CONFIRM_WITHIN_SECONDS + 1)

    confirm(page, "Yes, it is gone")
    expect(page.get_by_role("dialog")).to_contain_text("open for too long, so nothing was changed")
    assert rig.query("select what from acts") == []
    confirm(page, "Yes, it is gone")
    expect(page.get_by_role("status")).to_contain_text("its money is no longer reserved")
    assert rig.query("select what from acts") == [f"resolve {order_id} as gone"]


def test_resume_says_what_it_would_do_now_and_then_does_that(page, engine):
    def resume(button, says, not_says):
        press(page.locator(".bar"), button)
        expect(page.get_by_role("dialog")).to_contain_text(says)
        expect(page.get_by_role("dialog")).not_to_contain_text(not_says)
        with page.expect_response("**/acts"):
            confirm(page, "Resume")

    async def perform(rig, *instructions):
        for instruction in instructions:
            await rig.controls.act(instruction, "ada")

    async def lower_the_bid(rig):
        rig.venue.quote("yesa", 0.10, 0.12)

    rig = engine(BuyOnce(), risk={"max_drawdown": 2})
    rig.skip(5)
    rig.do(lower_the_bid)
    rig.skip(35)
    rig.do(lambda rig: perform(rig, SetHalt(HaltKind.DRAIN), SetHalt(HaltKind.LIFECYCLE), ExitPosition("yesa")))
    page.goto(rig.link)

    resume("Lift halt", says="Exits that are waiting sell at once: Yes · Will it be a?.", not_says="may buy")
    resume("Resume", says=re.compile("Only your own Drain.*is not bought until you resume again"), not_says="reset")
    assert (rig.status()["halts"], rig.query("select active from entry_bans")) == (["Drain"], [1])
    resume(
        "Resume",
        says=re.compile(r"may buy again.*reset: equity can fall by \$2.00 more.*may be bought"),
        not_says="Only",
    )
    assert (rig.status()["halts"], rig.query("select active from entry_bans")) == ([], [0])
