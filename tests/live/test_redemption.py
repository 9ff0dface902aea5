import pytest
import trio

from pm_engine import Buy, Convert, Exit, Sell, Split
from pm_engine.adapters.polymarket import abi, contract_calls, contracts
from pm_engine.adapters.sim.chain import payout_logs
from pm_engine.adapters.sim.faults.rules import RequestRule
from pm_engine.commands.redeem import redeem_all
from pm_engine.engine.records.instructions import Redeem
from pm_engine.sim import Script

KINDS = {"v1": Script(), "neg-risk": Script(neg_risk=True), "v2": Script(version="v2")}
READ_RESULT = abi.selector("getPayout(uint256,uint256)").hex()
every_kind = pytest.mark.parametrize("kind", KINDS)


async def holder(make_rig, kind="v1", outside=0, **options):
    """A stopped engine that holds 10 Yes, bought for $4."""
    rig = await make_rig(KINDS[kind], **options)
    rig.market = rig.world.markets[0]
    rig.wallet.set_shares(rig.yes_id, outside)
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 10)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
    return rig


def refuse_rpc(rig, words):
    """The node turns down each request that holds these words, until the rule is stopped."""
    limit = RequestRule(lambda request: words.encode() in request.body, {"rate": 1}, 0)
    rig.faults.request_rules.append(limit.answer(200, {"error": {"code": -32005, "message": "rate limit"}}))
    return limit


def assert_paid_once(rig, dollars=10):
    assert rig.query("select cash from disposals") == [dollars * 10**6]
    assert (rig.status()["positions"], rig.status()["realized_pnl"]) == ([], str(dollars - 4))
    assert float(rig.status()["cash"]) * 10**6 == rig.wallet.cash


@every_kind
@pytest.mark.parametrize(("payouts", "dollars"), [((1, 0), 10), ((0.5, 0.5), 5), ((0, 1), 0)])
@pytest.mark.parametrize("news", ["heard", "dropped", "while down"])
async def test_a_result_is_paid_out_and_a_loser_needs_no_transaction(
    autojump_clock, make_rig, kind, payouts, dollars, news
):
    rig = await holder(make_rig, kind)
    if news == "while down":
        rig.world.resolve(rig.market, payouts)
    elif news == "dropped":
        rig.faults.announcement("market_resolved").drop()
    async with rig.running():
        if news != "while down":
            rig.world.resolve(rig.market, payouts)
        await trio.sleep(70 if news == "dropped" else 5)

    assert_paid_once(rig, dollars)
    assert (len(rig.wallet.transactions), rig.status()["outside_shares"]) == (bool(dollars), {})


@every_kind
async def test_closed_proposed_and_disputed_are_told_apart_and_no_price_makes_a_winner(autojump_clock, make_rig, kind):
    rig, states = await holder(make_rig, kind), []
    async with rig.running(universe={"refresh_seconds": 5}):
        for step in (rig.world.close, rig.world.propose, rig.world.dispute):
            step(rig.market, price=0)
            await trio.sleep(40)
            states += [position["market"] for position in rig.status()["positions"]]
        rig.world.resolve(rig.market, (1, 0))
        await trio.sleep(10)

    assert (states, rig.alerts().count("disputed")) == (["closed", "proposed", "disputed"], 1)
    assert_paid_once(rig)


@pytest.mark.parametrize("asked", [READ_RESULT, "TransactionReceipt"])
async def test_a_nodes_own_error_is_not_taken_for_an_answer(autojump_clock, make_rig, asked):
    rig = await holder(make_rig, "v2")
    limit = refuse_rpc(rig, asked)
    rig.world.resolve(rig.market, (1, 0))
    async with rig.running():
        await trio.sleep(400)
        assert (set(rig.alerts()) - {"empty_universe", "operation_stuck"}, rig.status()["realized_pnl"]) == (
            {"settlement_unread"},
            "0",
        )
        limit.stop()
        await trio.sleep(60)
    assert_paid_once(rig)


async def test_an_index_that_is_down_is_not_taken_for_a_missing_payout(autojump_clock, make_rig):
    rig = await holder(make_rig)
    rig.wallet.auto_redeem()
    rig.world.resolve(rig.market, (1, 0))
    down = rig.faults.request("GET", "*/activity", rate=1).answer(500, {})
    refuse_rpc(rig, "eth_getLogs")
    async with rig.running():
        await trio.sleep(400)
        assert set(rig.alerts()) - {"empty_universe", "income_unread"} == {"settlement_unread"}
        down.stop()
        await trio.sleep(60)
    assert_paid_once(rig)


async def test_a_slow_trade_holds_up_an_exit_and_a_payout_with_an_alert_for_each(autojump_clock, rig):
    rig.faults.trade().delay(900)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10))
        await rig.do(Exit(rig.yes), wait=70)
        assert "exit_blocked" in rig.alerts()
        rig.world.resolve(rig.world.markets[0], (1, 0))
        for wait, alerted in (300, False), (400, True):
            await trio.sleep(wait)
            await rig.controls.act(Redeem(with_outside=False), "a test")
            assert ("cannot_redeem" in rig.alerts(), len(rig.wallet.transactions)) == (alerted, 0)
        await trio.sleep(200)
    assert_paid_once(rig)


@pytest.mark.parametrize("slow", ["/data/orders", "/rpc"])
async def test_the_redeem_command_outwaits_a_slow_start_and_a_slow_chain(autojump_clock, make_rig, slow):
    rig = await holder(make_rig)
    rig.world.resolve(rig.market, (1, 0))
    rig.faults.request("*", slow, rate=1).delay_reply(6)
    async with rig.engine():
        await redeem_all(Redeem(with_outside=False), "a test", rig.controls)
        await rig.stop()
    assert_paid_once(rig)


@pytest.mark.parametrize("wrong", [contracts.CTF, contracts.NEG_RISK_COLLATERAL_ADAPTER])
async def test_a_redemption_that_succeeds_but_burns_and_pays_nothing_books_nothing(
    autojump_clock, make_rig, monkeypatch, wrong
):
    rig = await holder(make_rig)
    right = contract_calls.target_of
    monkeypatch.setattr(
        contract_calls, "target_of", lambda call: wrong if len(rig.wallet.transactions) < 3 else right(call)
    )
    rig.world.resolve(rig.market, (1, 0))
    async with rig.running():
        await trio.sleep(400)
        assert ({t.status for t in rig.wallet.transactions}, rig.yes.held) == ({"confirmed"}, 10)
        assert "redemption_failed" in rig.alerts()
        await trio.sleep(480)
    assert_paid_once(rig)


async def test_a_payout_that_falls_short_is_not_made_up_from_the_owners_shares(autojump_clock, make_rig, monkeypatch):
    rig = await holder(make_rig, "v2", outside=70)
    in_full = payout_logs.payout_of
    monkeypatch.setattr(payout_logs, "payout_of", lambda market, shares: in_full(market, shares) // 2)
    rig.world.resolve(rig.market, (1, 0))
    async with rig.running():
        await trio.sleep(340)
    assert (rig.wallet.shares, "payout_missing" in rig.alerts()) == ({rig.yes_id: 70 * 10**6}, True)


async def test_shares_that_vanish_with_no_payout_are_not_booked_as_paid(autojump_clock, make_rig):
    rig = await holder(make_rig)
    rig.world.resolve(rig.market, (1, 0))
    rig.wallet.set_shares(rig.yes_id, 0)
    async with rig.running():
        await trio.sleep(320)
    assert (rig.query("select * from disposals"), "payout_missing" in rig.alerts()) == ([], True)


@every_kind
@pytest.mark.parametrize("step", ["recording", "sending", "pending", "mined", "booking"])
async def test_a_kill_at_each_step_pays_exactly_once(autojump_clock, make_rig, kind, step):
    rig, reached = await holder(make_rig, kind), trio.Event()

    async def hang():
        reached.set()
        await trio.sleep_forever()

    async def hang_at_commit():
        if step == "recording" and rig.state.payouts.redemptions:
            await hang()
        if step == "booking" and not rig.state.ledger.positions:
            await hang()

    healthy = rig.before_commit, rig.before_transaction, rig.after_transaction
    rig.before_commit = hang_at_commit
    if step == "sending":
        rig.before_transaction = hang
    elif step in ("pending", "mined"):
        rig.after_transaction = hang
        rig.faults.transaction().delay(200 if step == "pending" else 0)
    async with rig.running():
        rig.world.resolve(rig.market, (1, 0))
        with trio.fail_after(60):
            await reached.wait()
    assert bool(rig.query("select * from redemptions")) == (step != "recording")
    assert bool(rig.wallet.transactions) == (step not in ("recording", "sending"))

    rig.before_commit, rig.before_transaction, rig.after_transaction = healthy
    async with rig.running():
        await trio.sleep({"pending": 220}.get(step, 10))
    assert_paid_once(rig)
    assert rig.wallet.cash == 10_006 * 10**6


@pytest.mark.parametrize("fault", ["revert", "drop"])
async def test_a_reverted_transaction_is_told_of_and_tried_again_and_a_dropped_one_sent_again(
    autojump_clock, make_rig, fault
):
    rig = await holder(make_rig, "v2")
    getattr(rig.faults.transaction(), fault)()
    rig.world.resolve(rig.market, (1, 0))
    async with rig.running():
        await trio.sleep(260)
    assert ("redemption_failed" in rig.alerts()) == (fault == "revert")
    assert_paid_once(rig)


async def test_a_redemption_may_fail_before_a_restart_has_read_the_result_of_the_other(autojump_clock, make_rig):
    rig = await make_rig(Script(markets=2, neg_risk=True, version="v2"))
    async with rig.running():
        await rig.do(Split(rig.yes.market, shares=50), wait=10)
        await rig.do(Convert(rig.no), wait=20)
        rig.faults.transaction().revert()
        rig.faults.mining_lag = 20
        for market in rig.world.markets:
            rig.world.resolve(market, (0, 1))
        await trio.sleep(15)
    await trio.sleep(60)
    refusing = refuse_rpc(rig, READ_RESULT)
    async with rig.running():
        await trio.sleep(20)
        refusing.stop()
        await trio.sleep(200)
    assert [transaction.status for transaction in rig.wallet.transactions[-2:]] == ["reverted", "confirmed"]
    assert (rig.status()["positions"], rig.status()["cash"]) == ([], "10000")


async def test_shares_that_a_lagging_node_has_not_seen_sold_are_not_taken_for_the_owners(autojump_clock, make_rig):
    rig = await holder(make_rig)
    rig.outsider.rest(rig.yes_id, "BUY", 0.40, 6)
    rig.faults.trade().delay(25)
    rig.faults.transaction().revert()
    async with rig.running():
        await rig.do(Sell(rig.yes, price=0.40, shares=6), wait=2)
        rig.world.resolve(rig.market, (1, 0))
        await trio.sleep(38)
        rig.faults.node_lag = 36  # so it has the result, but not the sale
        await trio.sleep(15)
        rig.faults.node_lag = 0
        await trio.sleep(200)
    assert (rig.status()["positions"], rig.status()["realized_pnl"]) == ([], "2.4")


async def test_redeemed_shares_are_not_written_down_while_the_node_lacks_their_receipt(autojump_clock, make_rig):
    rig = await holder(make_rig)
    rig.outsider.rest(rig.yes_id, "SELL", 0.40, 10)
    rig.wallet.set_gas(0)
    rig.faults.trade().delay(25)
    async with rig.running():
        await rig.do(Buy(rig.yes, price=0.40, shares=10), wait=2)
        rig.world.resolve(rig.market, (1, 0))
        await trio.sleep(28)
        rig.faults.data_api_lag, rig.faults.node_has_logs = 150, False
        rig.wallet.redeem(rig.market)
        await trio.sleep(80)
        rig.faults.node_lag = 106  # so it has the result, but only the first ten shares
        await trio.sleep(20)
        rig.faults.node_lag = 0
        await trio.sleep(150)
    assert rig.query("select cause, cash / 1e6 from disposals") == [("redeemed", 20)]


@every_kind
@pytest.mark.parametrize("who", ["the venue", "by hand"])
@pytest.mark.parametrize("gamma_works", [True, False])
async def test_a_redemption_by_someone_else_is_noticed(autojump_clock, make_rig, kind, who, gamma_works):
    rig = await holder(make_rig, kind)
    rig.faults.data_api_lag = 20
    if who == "the venue":
        rig.wallet.auto_redeem()
    rig.world.resolve(rig.market, (1, 0))
    if who == "by hand":
        rig.wallet.redeem(rig.market)
    await trio.sleep(1)
    if not gamma_works:
        rig.faults.request("GET", "/gamma/*", rate=1).answer(500, {})
    async with rig.running():
        await trio.sleep(40)
    assert_paid_once(rig)
    assert (rig.query("select * from redemptions"), "holdings_mismatch" in rig.alerts()) == ([], False)


@pytest.mark.parametrize(("lack", "words"), [("gas", "no gas"), ("key", "RELAYER_API_KEY"), ("approval", "approve`")])
async def test_without_the_means_it_shows_as_redeemable_with_one_alert(autojump_clock, make_rig, lack, words):
    rig = await holder(make_rig, wallet="safe" if lack == "key" else "eoa")
    rig.wallet.set_gas(lack != "gas" and 10)
    rig.wallet.set_approved(lack != "approval", contracts.COLLATERAL_ADAPTER)
    rig.wallet.set_approved(False, contracts.AUTO_REDEEMER)
    rig.world.resolve(rig.market, (1, 0))
    async with rig.running():
        await trio.sleep(700)
        (position,) = rig.status()["positions"]
        assert (position["redeemable"], words in position["obstacle"], rig.wallet.transactions) == (True, True, [])
        assert rig.alerts().count("cannot_redeem") == 1
    rig.wallet.set_gas(10)
    rig.wallet.set_approved(True)
    rig.environment["POLYMARKET_RELAYER_API_KEY"] = "any"
    async with rig.running():
        await trio.sleep(5)
    assert_paid_once(rig)


async def test_outside_shares_make_a_v1_redemption_wait_for_the_operator(autojump_clock, make_rig):
    rig = await holder(make_rig, outside=7)
    rig.world.resolve(rig.market, (1, 0))
    async with rig.running():
        for instruction, transactions in [(Redeem(), 0), (Redeem(with_outside=True), 1)]:
            await trio.sleep(40)
            await rig.controls.act(instruction, "ada")
            await trio.sleep(5)
            assert len(rig.wallet.transactions) == transactions
    assert_paid_once(rig)
    assert rig.wallet.cash == 10_013 * 10**6


@pytest.mark.parametrize("mined_after", [0, 600])
async def test_v2_never_redeems_outside_shares_even_when_its_first_try_hangs(autojump_clock, make_rig, mined_after):
    rig = await holder(make_rig, "v2", outside=70)
    rig.faults.transaction().delay(mined_after)
    rig.world.resolve(rig.market, (1, 0))
    async with rig.running():
        await trio.sleep(mined_after + 40)
    assert_paid_once(rig)
    assert (rig.wallet.shares[rig.yes_id], {each.nonce for each in rig.wallet.transactions}) == (70 * 10**6, {0})


@pytest.mark.parametrize(("wallet", "transactions"), [("eoa", 3), ("proxy", 1), ("safe", 1), ("deposit", 1)])
@pytest.mark.parametrize("version", ["v1", "v2"])
async def test_markets_that_resolve_together_share_a_transaction(
    autojump_clock, make_rig, version, wallet, transactions
):
    rig = await make_rig(Script(markets=3, version=version), wallet=wallet)
    rig.environment["POLYMARKET_RELAYER_API_KEY"] = "any"
    async with rig.running():
        for market in rig.world.markets:
            rig.outsider.rest(market.yes, "SELL", 0.40, 10)
            await rig.do(Buy(rig.outcome(market.yes), price=0.40, shares=10))
        for market in rig.world.markets:
            rig.world.resolve(market, (1, 0))
        await trio.sleep(20)
    assert (rig.status()["realized_pnl"], len(rig.wallet.transactions)) == ("18", transactions)
    rig.assert_agrees()
