"""Positions on the page from their market's close to their payout, live against the simulator and on paper."""

import re
from functools import partial

from playwright.sync_api import expect

from pm_engine.sim import Script
from tests.kit.operator import announce_result
from tests.kit.page import press
from tests.kit.payloads import event_row, market_row
from tests.kit.rig import BuyOnce

PAYOUTS = [(1, 0), (0, 1), (0.5, 0.5)]
WON, LOST, SPLIT = "Won, awaits payout", "Lost", "Split, pays 0.50 a share"
# Keeps each standing that a row ever shows, however briefly.
WATCH = """() => {
    window.standings = new Set();
    new MutationObserver(() => {
        for (const chip of document.querySelectorAll("#positions .chip"))
            standings.add(`${chip.closest("tr").querySelector(".name").title}: ${chip.textContent}`);
    }).observe(document.body, { subtree: true, childList: true, characterData: true });
}"""


def results_shown(page):
    return {each for each in page.evaluate("[...standings]") if each.endswith((WON, LOST, " a share"))}


def test_a_winner_a_loser_and_a_split_are_told_apart_from_the_close_to_the_payout(page, engine):
    def with_each_market(change, then):
        async def apply(rig):
            for market, payouts in zip(rig.world.markets, PAYOUTS, strict=True):
                change(market, payouts)

        rig.do(apply)
        rig.skip(then)

    rig = engine(BuyOnce(0.40), scripts=[Script(markets=3)], universe={"refresh_seconds": 5})
    with_each_market(lambda market, _: rig.outsider.rest(market.yes, "SELL", 0.40, 10), then=15)
    rig.call(lambda: rig.wallet.set_gas(0))  # so that the results stay in sight until the test pays them out
    page.goto(rig.link)
    rows = page.locator("#positions tbody tr")
    expect(rows.get_by_role("button", name="Exit", exact=True)).to_have_count(3)
    labels = [rig.outcome(market.yes).market.label(market.yes) for market in rig.world.markets]
    winner, loser, split = (rows.filter(has=page.get_by_title(label, exact=True)) for label in labels)
    page.evaluate(WATCH)

    with_each_market(lambda market, _: rig.world.close(market), then=12)
    expect(rows.locator(".chip")).to_have_text(["Closed"] * 3)
    expect(rows.get_by_role("button", name="Exit", exact=True)).to_have_count(0)

    with_each_market(rig.world.resolve, then=0)
    expect(winner).to_contain_text(re.compile(rf"{WON}.*\+\$6.00"))
    expect(split).to_contain_text(re.compile(rf"{SPLIT}.*\+\$1.00"))
    expect(loser).to_have_count(0)
    expect(page.locator("#fills")).to_contain_text("Lost 10 at resolution\N{MINUS SIGN}$4.00")
    expect(page.locator("#profit .total")).to_have_text("+$3.00")
    right = {f"{label}: {result}" for label, result in zip(labels, (WON, LOST, SPLIT), strict=True)}
    assert results_shown(page) <= right

    rig.call(lambda: rig.wallet.set_gas(1))
    press(page.locator("#attention"), "Try now")
    expect(page.get_by_role("status")).to_contain_text("Closed markets that the engine now tries to redeem: 2")
    rig.skip(20)
    expect(page.locator("#positions")).to_contain_text("Nothing is held.")
    expect(page.locator("#fills")).to_contain_text("Redeemed 10 for $10.00+$6.00")
    expect(page.locator("#fills")).to_contain_text("Redeemed 10 for $5.00+$1.00")
    expect(page.locator("#profit dl")).to_contain_text("Realized+$3.00Open$0.00")
    expect(page.get_by_role("button", name="Try now")).to_have_count(0)
    assert float(rig.status()["cash"]) * 10**6 == rig.call(lambda: rig.wallet.cash)


def test_of_five_buckets_on_paper_only_the_winner_ever_shows_as_won(page, engine):
    winners = dict.fromkeys("abcde", "no") | {"c": "yes"}
    rig = engine(BuyOnce(), [event_row("day", *map(market_row, winners), negRisk=True)])
    page.goto(rig.link)
    expect(page.locator("#positions tbody tr")).to_have_count(5)
    page.evaluate(WATCH)

    for name, winner in winners.items():
        rig.do(partial(announce_result, name=name, winner=winner))
    expect(page.locator("#fills li", has_text="Lost 10 at resolution")).to_have_count(4)
    expect(page.locator("#fills li", has_text="Redeemed 10 for $10.00")).to_contain_text("Will it be c?")
    right = {f"Yes · Will it be {name}?: {WON if winner == 'yes' else LOST}" for name, winner in winners.items()}
    assert results_shown(page) <= right
