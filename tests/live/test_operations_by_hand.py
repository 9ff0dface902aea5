"""Splits, merges and converts that the wallet's owner makes."""

import pytest
import trio

from pm_engine import Buy, Sell, Split
from pm_engine.sim import Script

PRICES = (0.5, 0.3, 0.2)
every_protocol = pytest.mark.parametrize("version", ["v1", "v2"])


async def holder(make_rig, version, purchases, outside=()):
    """A stopped engine with these purchases, each a market's place, an outcome, a price and shares."""
    rig = await make_rig(Script(prices=PRICES, neg_risk=True, version=version))
    rig.market = rig.world.markets[0]
    for token_id in outside and (rig.yes_id, rig.no_id):
        rig.wallet.set_shares(token_id, outside)
    async with rig.running():
        for place, outcome, price, shares in purchases:
            token_id = getattr(rig.world.markets[place], outcome)
            rig.outsider.rest(token_id, "SELL", price, shares)
            await rig.do(Buy(rig.outcome(token_id), price=price, shares=shares))
        await trio.sleep(40)
    return rig


PAIRS = [(0, "yes", 0.45, 500), (0, "no", 0.51, 500)]


async def run_with(rig, when, by_hand):
    if when == "while down":
        by_hand()
        await trio.sleep(7200)
    async with rig.running():
        if when != "while down":
            rig.faults.data_api_lag = 40 if when == "with a slow index" else 0
            by_hand()
        await trio.sleep(300 if when == "with a slow index" else 100)
    await rig.let_differences_last()


def entries(rig):
    return rig.query("select kind, cash / 1e6 from cash_entries where cash")


@every_protocol
@pytest.mark.parametrize("when", ["while running", "with a slow index", "while down"])
async def test_500_pairs_bought_for_480_and_merged_by_hand_show_20_of_profit(autojump_clock, make_rig, version, when):
    rig = await holder(make_rig, version, PAIRS)
    await run_with(rig, when, lambda: (rig.wallet.merge(rig.market, 500), rig.wallet.pay("REWARD", 30)))
    status = rig.status()
    assert (status["realized_pnl"], status["income"], status["positions"], rig.alerts()) == ("20", "30", [], [])
    assert (entries(rig), rig.query("select * from disposals")) == ([("reward", 30)], [])
    assert [(each["kind"], each["by_hand"]) for each in status["operations"]] == [("merge", True)]
    rig.assert_agrees()


@pytest.mark.parametrize("when", ["while running", "with a slow index", "while down"])
@pytest.mark.parametrize(("merges", "own"), [([60], 0), ([150], 50), ([100, 100], 100)])
async def test_a_merge_uses_up_the_owners_pairs_first(autojump_clock, make_rig, when, merges, own):
    rig = await holder(make_rig, "v1", PAIRS, outside=100)
    await run_with(rig, when, lambda: [rig.wallet.merge(rig.market, shares) for shares in merges])
    assert (float(rig.status()["realized_pnl"]), rig.alerts()) == (own * 0.04, [])
    assert entries(rig) == [("outside", sum(merges) - own)]
    rig.assert_agrees()


@every_protocol
async def test_a_split_makes_outside_shares_and_is_no_withdrawal(autojump_clock, make_rig, version):
    rig = await holder(make_rig, version, PAIRS)
    await run_with(rig, "while running", lambda: rig.wallet.split(rig.market, 70))
    assert rig.status()["outside_shares"] == {rig.yes_id: "70", rig.no_id: "70"}
    assert (entries(rig), rig.status()["realized_pnl"], rig.alerts()) == ([("outside", -70)], "0", [])
    rig.assert_agrees()


@every_protocol
@pytest.mark.parametrize("when", ["while running", "with a slow index", "while down"])
async def test_a_convert_of_the_engines_no_brings_it_the_cash_and_the_yes(autojump_clock, make_rig, version, when):
    rig = await holder(make_rig, version, [(0, "no", 0.5, 100), (1, "no", 0.7, 100)])
    await run_with(rig, when, lambda: rig.wallet.convert(rig.world.markets[:2], 100))
    status = rig.status()
    held = {each["token_id"]: (each["shares"], each["cost"]) for each in status["positions"]}
    assert (held.pop(rig.world.markets[2].yes), list(held.values())) == (
        ("100", "20"),
        [("100", "0")] * (version == "v2"),
    )
    assert (status["realized_pnl"], status["outside_shares"], entries(rig), rig.alerts()) == ("0", {}, [], [])
    rig.assert_agrees()


@pytest.mark.parametrize("merged", [200, 500])
@pytest.mark.parametrize("when", ["with a slow index", "while down"])
async def test_a_merge_in_a_market_that_has_resolved_is_not_taken_for_its_payout(
    autojump_clock, make_rig, when, merged
):
    rig = await holder(make_rig, "v1", PAIRS)
    await run_with(rig, when, lambda: (rig.wallet.merge(rig.market, merged), rig.world.resolve(rig.market, (1, 0))))
    assert rig.query("select sum(cash) / 1e6 from movements") == [merged]
    assert (rig.status()["realized_pnl"], entries(rig), set(rig.alerts()) - {"empty_universe"}) == ("20", [], set())


async def test_a_merge_whose_cash_is_spent_and_whose_no_is_still_traded_is_not_written_down(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", PAIRS)
    rig.outsider.rest(rig.no_id, "SELL", 0.51, 100)
    async with rig.running():
        rig.faults.data_api_lag = 55
        await trio.sleep(15)
        await rig.do(Buy(rig.no, price=0.51, shares=5))
        rig.wallet.merge(rig.market, 400)
        rig.wallet.withdraw(400)
        for _ in range(8):
            await rig.do(Buy(rig.no, price=0.51, shares=5), wait=8)
        await trio.sleep(200)
    assert rig.query("select * from disposals") == []
    assert rig.query("select shares / 1e6 from movements") == [-400, -400]


async def test_while_the_index_is_down_merged_shares_are_not_written_down(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", PAIRS)
    down = rig.faults.request("GET", "*/activity", rate=1).answer(500, {})
    async with rig.running():
        rig.wallet.merge(rig.market, 500)
        await trio.sleep(400)
        down.stop()
        await trio.sleep(60)
    assert (rig.status()["realized_pnl"], rig.query("select * from disposals")) == ("20", [])


@pytest.mark.parametrize("merged", [50, 400])
async def test_a_sale_of_ours_that_a_jumping_clock_misdates_does_not_explain_a_merge(autojump_clock, make_rig, merged):
    rig = await holder(make_rig, "v1", PAIRS)
    rig.outsider.rest(rig.yes_id, "BUY", 0.45, 100)
    async with rig.running():
        await rig.do(Sell(rig.yes, price=0.45, shares=100), wait=30)
    rig.faults.clock_offset, rig.faults.data_api_lag = -25, 30
    rig.wallet.merge(rig.market, merged)
    async with rig.running():
        await trio.sleep(200)
    assert (rig.query("select * from disposals"), rig.query("select sum(cash) from movements")) == (
        [],
        [merged * 10**6],
    )


async def test_a_merge_whose_receipt_the_node_lacks_for_minutes_is_not_written_down(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", PAIRS)
    async with rig.running():
        rig.faults.rpc("eth_getTransactionReceipt", rate=1).answer(200, {"jsonrpc": "2.0", "id": 1, "result": None})
        rig.wallet.merge(rig.market, 500)
        await trio.sleep(300)
        rig.faults.clear()
        await trio.sleep(100)
    assert (rig.status()["realized_pnl"], rig.query("select * from disposals"), rig.alerts()) == ("20", [], [])


async def test_a_convert_that_waits_for_a_stuck_split_of_ours_is_not_written_down(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", PAIRS[1:])
    async with rig.running():
        rig.faults.data_api_lag = 20
        lost = rig.faults.submit(rate=1).lose_request()
        rig.wallet.convert([rig.market], 500)
        await rig.do(Split(rig.outcome(rig.world.markets[1].yes).market, shares=50), wait=720)
        lost.stop()
        await trio.sleep(720)
    assert rig.query("select * from disposals") == []
    assert rig.query("select shares / 1e6 from movements where shares < 0") == [-500]
    rig.assert_agrees()


async def test_cash_with_no_cause_is_entered_as_a_transfer_in_the_time_that_these_tests_allow(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", PAIRS)
    await run_with(rig, "while running", lambda: rig.wallet.set_cash(rig.wallet.cash / 1e6 + 5))
    assert entries(rig) == [("deposit", 5)]


async def test_a_split_is_found_though_the_run_that_it_came_in_was_killed_before_it_looked(autojump_clock, make_rig):
    rig = await make_rig(Script(prices=PRICES))
    slow_listings = rig.faults.request("GET", "/gamma/*", rate=1).delay_reply(60)
    async with rig.engine():  # it reads the opening cash, and is killed before it is running
        await trio.sleep(3)
    slow_listings.stop()
    async with rig.running():
        await trio.sleep(2)
        rig.wallet.split(rig.world.markets[0], 70)
        await trio.sleep(15)
    async with rig.running():
        await trio.sleep(800)
    assert entries(rig) == [("outside", -70)]


@pytest.mark.parametrize("first", ["the owner's pairs", "the engine's pairs"])
async def test_operations_made_in_one_downtime_are_judged_in_their_order(autojump_clock, make_rig, first):
    rig = await holder(make_rig, "v1", PAIRS)
    acts = [rig.wallet.split, rig.wallet.merge, rig.wallet.merge, rig.wallet.split]
    for act in acts[:3] if first == "the owner's pairs" else acts[2:]:
        act(rig.market, 100)
        await trio.sleep(5)
    await run_with(rig, "while down", lambda: None)
    merges = [act.transaction_hash for act in rig.wallet.acts if act.kind == "merge"]
    assert rig.query("select distinct transaction_hash from movements") == merges[-1:]
    assert (rig.status()["realized_pnl"], rig.alerts()) == ("4", [])
    rig.assert_agrees()


async def test_a_merge_that_is_not_yet_listed_does_not_make_an_earlier_one_ours(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", PAIRS)
    rig.faults.data_api_lag = 40
    rig.wallet.split(rig.market, 100)
    rig.wallet.merge(rig.market, 30)
    rig.wallet.split(rig.market, 100)
    await trio.sleep(60)
    rig.wallet.merge(rig.market, 170)
    async with rig.running():
        await trio.sleep(300)
    assert rig.query("select * from movements") == []
    assert entries(rig) == [("outside", -100), ("outside", 30), ("outside", -100), ("outside", 170)]
    rig.assert_agrees()


async def test_a_merge_that_is_not_yet_listed_does_not_make_the_second_of_two_earlier_ones_ours(
    autojump_clock, make_rig
):
    rig = await holder(make_rig, "v1", PAIRS, outside=100)
    for operation, shares in (rig.wallet.merge, 30), (rig.wallet.merge, 70), (rig.wallet.split, 80):
        operation(rig.market, shares)
        await trio.sleep(100)
    rig.faults.data_api_lag = 40
    rig.wallet.merge(rig.market, 20)
    async with rig.running():
        await trio.sleep(300)
    assert rig.query("select * from movements") == []
    rig.assert_agrees()


async def test_a_merge_that_is_not_yet_listed_does_not_make_one_before_a_split_ours(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", PAIRS, outside=100)
    rig.faults.data_api_lag = 40
    rig.wallet.merge(rig.market, 100)
    async with rig.running():  # it sees that the owner's shares are gone, and stops before the index says how
        await trio.sleep(5)
    rig.wallet.split(rig.market, 120)
    await trio.sleep(100)
    rig.wallet.merge(rig.market, 120)
    async with rig.running():
        await trio.sleep(300)
    assert rig.query("select * from movements") == []
    rig.assert_agrees()


async def test_a_split_that_is_not_yet_listed_does_not_shrink_our_part_of_an_earlier_merge(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", PAIRS)
    rig.faults.data_api_lag = 40
    rig.wallet.merge(rig.market, 400)
    await trio.sleep(60)
    rig.wallet.split(rig.market, 100)
    async with rig.running():
        await trio.sleep(300)
    assert (rig.query("select shares / 1e6 from movements"), entries(rig)) == ([-400, -400], [("outside", -100)])
    rig.assert_agrees()


async def test_a_balance_that_lags_behind_a_fill_does_not_make_the_owners_merge_ours(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", [])
    rig.outsider.rest(rig.yes_id, "SELL", 0.45, 500)
    async with rig.running():
        rig.faults.node_lag = 12
        rig.faults.data_api_lag = 20
        rig.wallet.split(rig.market, 100)
        rig.wallet.merge(rig.market, 100)
        for _ in range(20):
            await rig.do(Buy(rig.yes, price=0.45, shares=5), wait=5)
        await trio.sleep(200)
    assert (rig.query("select * from movements"), entries(rig)) == ([], [("outside", -100), ("outside", 100)])
    rig.assert_agrees()


async def test_a_node_that_has_a_merge_but_not_our_later_sales_does_not_shrink_our_part(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", PAIRS)
    rig.outsider.rest(rig.yes_id, "BUY", 0.45, 100)
    async with rig.running():
        rig.faults.data_api_lag = 55
        rig.wallet.merge(rig.market, 400)
        await trio.sleep(10)
        await rig.do(Sell(rig.yes, price=0.45, shares=100), wait=10)
    await trio.sleep(90)
    rig.faults.node_lag = 105
    async with rig.running():
        await trio.sleep(400)
    assert rig.query("select shares / 1e6 from movements") == [-400, -400]
    assert rig.query("select * from disposals") == []
    rig.assert_agrees()


async def test_a_failed_sale_does_not_make_a_convert_bring_shares_that_are_already_sold(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", [*PAIRS, (1, "no", 0.7, 30)])
    rig.outsider.rest(rig.yes_id, "BUY", 0.45, 200)
    async with rig.running():
        rig.faults.trade().fail()
        await rig.do(Sell(rig.yes, price=0.45, shares=100), wait=10)
        rig.faults.data_api_lag = 40
        rig.wallet.merge(rig.market, 500)
        rig.wallet.convert([rig.world.markets[1]], 30)
        await rig.do(Sell(rig.yes, price=0.45, shares=30), wait=400)
    assert (rig.status()["fills"], rig.query("select * from disposals")) == (4, [])
    rig.assert_agrees()


async def test_a_merge_with_a_loser_that_is_not_ours_brings_the_engine_all_its_cash(autojump_clock, make_rig):
    rig = await holder(make_rig, "v2", PAIRS[:1])
    rig.wallet.set_shares(rig.no_id, 500)
    rig.wallet.set_gas(0)  # so that it cannot redeem
    async with rig.running():
        rig.world.resolve(rig.market, (1, 0))
        await trio.sleep(60)
        rig.wallet.merge(rig.market, 500)
        await trio.sleep(300)
    assert rig.query("select sum(cash) from movements") == [500 * 10**6]


async def test_a_merge_that_has_passed_for_the_payout_is_not_booked_again_once_it_is_listed(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", PAIRS)
    rig.faults.data_api_lag = 150
    rig.wallet.merge(rig.market, 500)
    rig.world.resolve(rig.market, (1, 0))
    async with rig.running():
        await trio.sleep(900)
    assert (rig.status()["realized_pnl"], entries(rig)) == ("20", [])


async def test_a_convert_that_forestalls_our_redemption_is_not_taken_for_the_payout(autojump_clock, make_rig):
    rig = await holder(make_rig, "v2", [(0, "no", 0.5, 100), (1, "no", 0.7, 100)])

    async def convert_first():
        if not rig.wallet.acts:
            rig.wallet.convert(rig.world.markets[:2], 100)

    rig.before_transaction = convert_first
    async with rig.running():
        rig.world.resolve(rig.market, (0, 1))
        await trio.sleep(400)
    await rig.let_differences_last()
    assert (rig.query("select * from disposals"), entries(rig)) == ([], [])
    rig.assert_agrees()


async def test_of_a_merge_that_passes_for_the_payout_the_owners_part_is_no_deposit(autojump_clock, make_rig):
    rig = await holder(make_rig, "v1", PAIRS)
    rig.faults.data_api_lag = 150
    rig.wallet.split(rig.market, 60)
    await trio.sleep(300)
    rig.wallet.merge(rig.market, 560)
    rig.world.resolve(rig.market, (1, 0))
    async with rig.running():
        await trio.sleep(900)
    assert (rig.status()["realized_pnl"], sorted(entries(rig))) == ("20", [("outside", -60), ("outside", 60)])


@every_protocol
@pytest.mark.parametrize("order", ["split, convert, resolve", "resolve, split, convert"])
async def test_a_payout_does_not_make_a_convert_of_the_owners_shares_ours(autojump_clock, make_rig, version, order):
    rig = await holder(make_rig, version, [(0, "no", 0.5, 100)])
    rig.wallet.auto_redeem()
    acts = {
        "split": lambda: rig.wallet.split(rig.market, 60),
        "convert": lambda: rig.wallet.convert([rig.market], 40),
        "resolve": lambda: rig.world.resolve(rig.market, (0, 1)),
    }
    for name in order.split(", "):
        acts[name]()
        await trio.sleep(5)
    await run_with(rig, "while down", lambda: None)
    status = rig.status()
    assert (status["realized_pnl"], status["positions"], rig.query("select * from movements")) == ("50", [], [])
    assert float(status["cash"]) == rig.wallet.cash / 1e6
