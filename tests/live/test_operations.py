"""Splits, merges and converts against the simulator's chain, for every wallet type and protocol."""

from collections import Counter

import pytest
import trio

from pm_engine import Convert, Exit, Merge, Sell, Split, Stop, Strategy
from pm_engine.adapters.operator.wire import ActRequest
from pm_engine.adapters.polymarket import contracts
from pm_engine.commands.demo_worlds import DEMOS
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import ExitPosition, LiftHalt, Redeem, Resolve, SetHalt, TakeBackExit
from pm_engine.sim import Script
from pm_engine.strategies.basket import Basket
from tests.kit.live import LiveRig
from tests.kit.rig import wall

PRICES = (0.5, 0.3, 0.2)
KINDS = {
    "v1": Script(prices=PRICES),
    "neg-risk": Script(prices=PRICES, neg_risk=True, convert_fee_bips=100, reverse_rows=True),
    "v2": Script(prices=PRICES, neg_risk=True, version="v2"),
}
SHARE_BALANCE_SELECTORS = (b"4e1273f4", b"00fdd58e")  # of ERC-1155's balanceOfBatch and balanceOf
every_wallet = pytest.mark.parametrize("wallet", ["eoa", "proxy", "safe", "deposit"])


@pytest.fixture
def open_rig(make_rig):
    async def opened(kind="neg-risk", wallet="eoa", script=None):
        rig = await make_rig(script or KINDS[kind], wallet=wallet)
        rig.environment["POLYMARKET_RELAYER_API_KEY"] = "any"
        return rig

    return opened


def market(rig, place=0):
    return rig.outcome(rig.world.markets[place].yes).market


def nos(rig, *places):
    return [rig.outcome(rig.world.markets[place].no) for place in places]


def made(rig):
    """What the chain has run, by kind, in shares."""
    totals = Counter()
    for act in rig.wallet.acts:
        totals[act.kind] += act.amount / 1e6
    return dict(totals)


def states(rig):
    return [operation["state"] for operation in rig.status()["operations"]]


def assert_settled(rig, alerts=()):
    rig.assert_agrees()
    status = rig.status()
    assert (status["outside_shares"], set(rig.alerts()), rig.query("select * from cash_entries")) == (
        {},
        set(alerts),
        [],
    )
    assert rig.query("select id from operations where open") == rig.query("select * from disposals") == []
    cost = sum(float(position["cost"]) for position in status["positions"])
    assert float(status["cash"]) + cost - float(status["realized_pnl"]) == pytest.approx(10_000, abs=1e-7)


@every_wallet
@pytest.mark.parametrize("kind", KINDS)
async def test_each_operation_runs_once_and_is_booked_as_the_chain_made_it(autojump_clock, open_rig, kind, wallet):
    rig = await open_rig(kind, wallet)
    async with rig.running():
        await rig.do(Split(market(rig, 0), shares=100), Split(market(rig, 1), shares=100), wait=10)
        assert len(rig.wallet.transactions) == (2 if wallet == "eoa" else 1)
        await rig.do(Merge(market(rig, 0), shares=40), wait=10)
        if kind != "v1":
            await rig.do(Convert(*nos(rig, 0, 1)), wait=20)
    await rig.let_differences_last()
    converts = {"v1": {}, "neg-risk": {"convert": 60}, "v2": {"convert": 120, "horizontal_merge": 60}}[kind]
    assert made(rig) == {"split": 200, "merge": 40, **converts}
    assert (set(states(rig)), rig.status()["fees"]) == ({"DONE"}, "0.6" if kind == "neg-risk" else "0")
    assert_settled(rig)


STEPS = ["admitted", "signed", "stored", "sent", "pending", "booked"]


async def kill_at(rig, step, intent, skip=0):
    """Kill the engine when the intent reaches this step, for the first time after `skip` others."""
    reached, times = trio.Event(), Counter()

    async def hang(at):
        times[at] += 1
        if at == step and times[at] > skip:
            reached.set()
            await trio.sleep_forever()

    async def at_commit():
        seen = [(each.state, each.calls_done) for each in rig.state.ledger.operations.values()]
        if seen != last_seen:
            last_seen[:] = seen
            await hang("booked" if not seen or (seen[0][0] == "QUEUED" and seen[0][1]) else STEP_OF[seen[0][0]])

    last_seen = []
    healthy = rig.before_commit, rig.before_transaction, rig.after_transaction
    rig.before_commit = at_commit
    rig.before_transaction = lambda: hang("stored")
    rig.after_transaction = lambda: hang("pending" if step == "pending" else "sent")
    rig.faults.mining_lag = 20 if step == "pending" else 0
    async with rig.running():
        rig.remote.todo.append(intent())
        with trio.fail_after(120):
            await reached.wait()
    rig.before_commit, rig.before_transaction, rig.after_transaction = healthy


STEP_OF = {"QUEUED": "admitted", "SIGNED": "signed"}


@pytest.mark.parametrize(("wallet", "kind"), [("eoa", "v1"), ("proxy", "v2"), ("safe", "v1"), ("deposit", "v2")])
@pytest.mark.parametrize("step", STEPS)
async def test_a_kill_at_any_step_never_splits_twice(autojump_clock, open_rig, kind, wallet, step):
    rig = await open_rig(kind, wallet)
    await kill_at(rig, step, lambda: Split(market(rig), shares=50))
    assert bool(rig.wallet.transactions) == (step in ("sent", "pending", "booked"))
    async with rig.running():
        await trio.sleep(120)
    assert made(rig) == ({} if step == "admitted" else {"split": 50})
    assert_settled(rig)


@pytest.mark.parametrize("call", range(3))
@pytest.mark.parametrize("step", STEPS[1:])
async def test_an_eoas_v2_convert_is_right_after_a_kill_between_any_of_its_calls(autojump_clock, open_rig, step, call):
    rig = await open_rig("v2")
    async with rig.running():
        await rig.do(Split(market(rig, 0), shares=50), Split(market(rig, 1), shares=50), wait=10)
    await kill_at(rig, step, lambda: Convert(*nos(rig, 0, 1)), skip=call)
    async with rig.running(risk={**rig.settings["risk"], "max_loss": 40}):
        await trio.sleep(120)
    assert (made(rig), rig.status()["halts"]) == ({"split": 100, "convert": 100, "horizontal_merge": 50}, [])
    assert_settled(rig)


async def test_between_an_eoas_calls_the_shares_in_passing_are_reserved_and_equity_stands_still(
    autojump_clock, open_rig
):
    rig = await open_rig("v2")
    async with rig.running():
        await rig.do(*(Split(market(rig, place), shares=50) for place in range(3)), wait=10)
        rig.faults.mining_lag = 40
        await rig.do(Convert(*nos(rig, 0, 1, 2)), wait=0)
        for _ in range(20):
            await trio.sleep(10)
            assert (rig.controls.health().loss, rig.yes.sellable, rig.status()["outside_shares"]) == (0, 50, {})
    assert states(rig)[-1] == "DONE"
    assert_settled(rig)


@every_wallet
@pytest.mark.parametrize("fault", ["lost reply", "drop", "revert", "stall", "late", "stale nonce", "lagging node"])
async def test_a_split_runs_once_whatever_becomes_of_its_first_transaction(autojump_clock, open_rig, wallet, fault):
    rig = await open_rig(wallet=wallet)
    waits_for_expiry = wallet == "deposit" and fault in ("drop", "stall")
    async with rig.running():
        match fault:
            case "lost reply":
                rig.faults.submit().lose_reply()
            case "late":
                rig.faults.transaction().delay(150)
            case "lagging node":
                rig.faults.node_lag = 8
            case "stale nonce":
                rig.before_transaction = lambda: spend_nonce_once(rig)
            case _:
                getattr(rig.faults.transaction(), fault)()
        await rig.do(Split(market(rig), shares=50), wait=750 if waits_for_expiry else 250)
        if states(rig) == ["SIGNED"]:  # a Safe's or a proxy's stalled transaction never expires
            await rig.do(Split(market(rig, 1), shares=1), wait=100)
            await rig.do(Merge(market(rig, 1)), wait=100)
    assert rig.wallet.shares[rig.yes_id] == 50 * 10**6
    assert_settled(rig, alerts=set(rig.alerts()) & {"operation_stuck", "settlement_unread"})


async def spend_nonce_once(rig):
    if not rig.wallet.acts:
        rig.wallet.withdraw(1)
        rig.wallet.deposit(1)


@pytest.mark.parametrize("wallet", ["proxy", "safe", "deposit"])
async def test_a_batch_that_is_reverted_by_one_operation_does_not_sink_the_others(autojump_clock, open_rig, wallet):
    rig = await open_rig(wallet=wallet)

    async def take_shares():
        rig.wallet.set_shares(rig.yes_id, 0)

    async with rig.running():
        await rig.do(Split(market(rig, 0), shares=50), Split(market(rig, 1), shares=50), wait=10)
        rig.before_transaction = take_shares
        await rig.do(Merge(market(rig, 0)), Merge(market(rig, 1)), wait=400)
    assert (made(rig), states(rig)[2:]) == ({"split": 100, "merge": 50}, ["FAILED", "DONE"])
    assert {"operation_failed", "holdings_mismatch"} <= set(rig.alerts())
    rig.assert_agrees()


@every_wallet
async def test_a_stuck_operation_keeps_its_reserve_and_blocks_no_other(autojump_clock, open_rig, wallet):
    rig = await open_rig(wallet=wallet)
    async with rig.running():
        await rig.do(Split(market(rig, 1), shares=30), wait=10)
        stuck = rig.faults.transaction(rate=1).drop()
        await rig.do(Split(market(rig), shares=50), wait=200)
        assert (rig.status()["reserved"], rig.alerts()) == ("50", ["operation_stuck"])
        stuck.stop()
        await rig.do(Merge(market(rig, 1)), wait=700)
    assert made(rig) == {"split": 80, "merge": 30}
    assert_settled(rig, alerts=["operation_stuck"])


async def test_while_no_receipt_can_be_read_a_split_keeps_its_reserve_and_the_next_goes_on(autojump_clock, open_rig):
    rig = await open_rig(wallet="deposit")
    async with rig.running():
        unreadable = rig.faults.rpc("eth_getTransactionReceipt", rate=1).answer(200, {"id": 1, "result": None})
        await rig.do(Split(market(rig), shares=50), wait=10)
        await rig.do(Split(market(rig, 1), shares=30), wait=200)
        assert (made(rig), rig.status()["reserved"], rig.status()["outside_shares"]) == ({"split": 80}, "80", {})
        unreadable.stop()
        await trio.sleep(20)
    assert_settled(rig, alerts=["operation_stuck"])


async def test_the_operator_can_give_up_a_stuck_merge_and_it_is_still_booked_if_it_runs(autojump_clock, open_rig):
    rig = await open_rig(wallet="safe")
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=10)
        rig.faults.mining_lag = 300
        await rig.do(Merge(market(rig)))
        give_up = ActRequest.of(Resolve(rig.status()["operations"][-1]["id"], "gone"), "ada").instruction()
        assert not (await rig.controls.act(give_up, "ada")).done
        await trio.sleep(70)
        assert (await rig.controls.act(give_up, "ada")).done
        await trio.sleep(1)
        assert rig.yes.sellable == 50
        await trio.sleep(400)
    assert (made(rig), states(rig)) == ({"split": 50, "merge": 50}, ["DONE", "FAILED", "DONE"])
    assert_settled(rig, alerts=["operation_failed"])


@pytest.mark.parametrize(("lack", "words"), [("gas", "no gas"), ("key", "RELAYER_API_KEY"), ("approval", "approve`")])
async def test_without_the_means_it_fails_with_the_fix_and_the_next_backs_off(autojump_clock, open_rig, lack, words):
    rig = await open_rig(wallet="safe" if lack == "key" else "eoa")
    del rig.environment["POLYMARKET_RELAYER_API_KEY"]
    rig.wallet.set_gas(lack != "gas" and 10)
    rig.wallet.set_approved(lack != "approval", contracts.NEG_RISK_COLLATERAL_ADAPTER)
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=30)
        await rig.do(Split(market(rig), shares=50))
        failed, refused = rig.remote.ended
    assert (failed.state, words in failed.reason, refused.reason[:11]) == ("FAILED", True, "backing_off")
    assert_settled(rig, alerts=["operation_failed"])


async def test_the_days_allowance_makes_merges_wait_and_then_share_one_call(autojump_clock, open_rig):
    rig = await open_rig()
    tables = {"wallet": {**rig.wallet_table, "transactions_per_day": 8}}
    async with rig.running(**tables):
        await rig.do(Split(market(rig), shares=50), wait=10)
        for _ in range(2):
            await rig.do(Merge(market(rig), shares=10), wait=10)
        await rig.do(Merge(market(rig)), wait=10)
    async with rig.running(**tables):
        await trio.sleep(60)
        assert "transactions_per_day" in rig.status()["operations"][-1]["detail"]
    await trio.sleep(4 * 3600)
    async with rig.running(**tables):
        await trio.sleep(10)
    assert [act.amount / 1e6 for act in rig.wallet.acts] == [50, 10, 40]
    assert_settled(rig)


@pytest.mark.parametrize("wallet", ["eoa", "deposit"])
async def test_by_default_a_maker_who_merges_often_does_not_wait(autojump_clock, open_rig, wallet):
    rig = await open_rig(wallet=wallet)
    async with rig.running():
        await rig.do(Split(market(rig), shares=30), wait=10)
        for _ in range(30):
            await rig.do(Merge(market(rig), shares=1), wait=10)
    assert made(rig) == {"split": 30, "merge": 30}
    assert_settled(rig)


async def test_a_queued_operation_gives_way_to_a_stop_a_halt_and_a_shutdown(autojump_clock, open_rig):
    rig = await open_rig()
    rig.outsider.rest(rig.yes_id, "BUY", 0.50, 100)
    rig.outsider.rest(rig.yes_id, "SELL", 0.52, 100)
    async with rig.running(wallet={**rig.wallet_table, "transactions_per_day": 4}):
        await rig.do(Split(market(rig), shares=50), wait=10)
        await rig.do(Merge(market(rig), shares=20), Split(market(rig, 1), shares=5))
        await rig.do(Exit(rig.yes), wait=10)
        rig.drain()
        await rig.do(Convert(*nos(rig, 0)))
        assert await rig.stop()
    reasons = [operation["detail"][:12] for operation in rig.status()["operations"][1:]]
    assert (reasons, rig.wallet.shares) == (["the position", "Drain is set", "the engine i"], {rig.no_id: 50 * 10**6})
    assert_settled(rig)


async def test_a_stop_cancels_a_queued_merge_once_the_bid_arms_it(autojump_clock, open_rig):
    rig = await open_rig()
    bid = rig.outsider.rest(rig.yes_id, "BUY", 0.50, 100)
    async with rig.running(wallet={**rig.wallet_table, "transactions_per_day": 4}):
        await rig.do(Split(market(rig), shares=50), wait=10)
        await rig.do(Stop(rig.yes, below=0.30), Merge(market(rig)))
        assert (states(rig)[-1], rig.yes.sellable) == ("QUEUED", 0)
        rig.outsider.cancel(bid)
        await trio.sleep(2)
        assert (rig.remote.ended[-1].reason, rig.yes.sellable, rig.yes.leaving) == ("its stop is armed", 50, False)


async def test_a_stop_that_a_closed_market_keeps_from_selling_bars_no_merge(autojump_clock, open_rig):
    rig = await open_rig()
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), Stop(rig.yes, below=0.30), wait=10)
        rig.world.close(rig.world.markets[0])
        await trio.sleep(70)
        assert rig.yes.stop == 0.30
        await rig.do(Merge(market(rig)), wait=10)
    assert made(rig) == {"split": 50, "merge": 50}


async def test_a_signed_transaction_is_not_sent_under_a_halt_and_a_shutdown_waits_for_one_that_is(
    autojump_clock, open_rig
):
    rig = await open_rig(wallet="safe")
    await kill_at(rig, "stored", lambda: Split(market(rig), shares=50))
    async with rig.engine():
        await rig.controls.act(SetHalt(HaltKind.KILL_SWITCH), "ada")
        await trio.sleep(30)
        assert (rig.wallet.transactions, rig.status()["reserved"]) == ([], "50")
        await rig.controls.act(LiftHalt(HaltKind.KILL_SWITCH), "ada")
        await trio.sleep(100)
        assert states(rig) == ["DONE"]
    rig.faults.mining_lag = 10
    async with rig.running():
        await rig.do(Merge(market(rig)), wait=3)
        assert await rig.stop()
    assert states(rig) == ["DONE", "DONE"]
    assert_settled(rig)


async def test_the_owners_shares_are_never_merged_and_a_merge_is_cut_to_what_the_chain_holds(autojump_clock, open_rig):
    rig = await open_rig()
    rig.wallet.set_shares(rig.no_id, 70)
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=10)
        rig.wallet.set_shares(rig.yes_id, "49.996")
        await rig.do(Merge(market(rig)), wait=40)
    assert (made(rig)["merge"], rig.status()["outside_shares"]) == (49.996, {rig.no_id: "70"})


async def test_the_signed_bytes_reach_neither_the_outbox_nor_the_status(autojump_clock, open_rig):
    rig = await open_rig(wallet="safe")
    rig.faults.transaction(rate=1).drop()
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=200)
        path = "$.pending[0].attempts[0].signed.payload"
        (signature,) = rig.query(
            f"select json_extract(json_extract(value, '{path}'), '$.signature') from meta where key = 'transactions'"
        )
        assert signature[:40] not in repr([rig.query("select * from outbox"), rig.status(), rig.controls.health()])


@pytest.mark.parametrize("winner", [2, None])
async def test_the_synthetic_other_is_the_engines_and_is_redeemed_if_every_market_loses(
    autojump_clock, open_rig, winner
):
    rig = await open_rig("v2", "deposit")
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=10)
        await rig.do(Convert(*nos(rig, 0)), wait=100)
    (other,) = [each for each in rig.status()["positions"] if "Other" in each["label"]]
    assert (other["shares"], other["cost"], other["mark"]) == ("50", "0", "0")
    for place, listed in enumerate(rig.world.markets):
        rig.world.resolve(listed, (1, 0) if place == winner else (0, 1))
    async with rig.running():
        await trio.sleep(100)
    assert (rig.status()["positions"], rig.status()["realized_pnl"], rig.wallet.cash) == ([], "0", 10_000 * 10**6)


@pytest.mark.parametrize("wins", [True, False])
async def test_the_yes_of_an_unlisted_v1_placeholder_is_the_engines_and_is_paid_once_it_is_listed(
    autojump_clock, open_rig, wins
):
    rig = await open_rig(script=Script(prices=PRICES, neg_risk=True, placeholders=1))
    placeholder = rig.world.markets[3]
    rows = placeholder.event["markets"]
    hidden = rows.pop(3)
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=10)
        await rig.do(Convert(*nos(rig, 0)), wait=100)
    (held,) = [each for each in rig.status()["positions"] if each["token_id"] == placeholder.yes]
    assert (held["label"][:25], held["mark"]) == ("Yes · An unlisted outcome", "0")
    assert_settled(rig)
    for listed in rig.world.markets:
        rig.world.resolve(listed, (1, 0) if listed is (placeholder if wins else rig.world.markets[1]) else (0, 1))
    if wins:
        rows.insert(3, hidden)
    async with rig.running():
        await trio.sleep(100)
    assert (rig.status()["positions"], rig.status()["realized_pnl"], rig.wallet.cash) == ([], "0", 10_000 * 10**6)


async def test_the_basket_converts_its_set_of_no_in_the_demos_world(autojump_clock, tmp_path, nursery):
    rig = await LiveRig(tmp_path, None).open_world(nursery, DEMOS["basket"].world(0, wall()), "deposit")
    rig.environment["POLYMARKET_RELAYER_API_KEY"] = "any"
    async with rig.engine(Basket()):
        await trio.sleep(20)
        assert (made(rig), rig.status()["realized_pnl"]) == ({"convert": 25}, "1.5")
        rig.assert_agrees()
        await trio.sleep(100)
    assert (rig.status()["realized_pnl"], rig.status()["positions"]) == ("3", [])


@pytest.mark.parametrize("wallet", ["proxy", "safe", "deposit"])
async def test_a_split_and_a_merge_that_cancel_out_in_one_transaction_are_both_done(autojump_clock, open_rig, wallet):
    rig = await open_rig(wallet=wallet)
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=10)
        await rig.do(Merge(market(rig), shares=20), Split(market(rig), shares=20), wait=10)
    assert (len(rig.wallet.transactions), states(rig)) == (2, ["DONE"] * 3)
    assert_settled(rig)


@every_wallet
@pytest.mark.parametrize("fault", ["its nonce is lost", "it is stalled"])
async def test_a_signed_merge_that_does_not_run_leaves_its_shares_to_a_fired_stop(
    autojump_clock, open_rig, wallet, fault
):
    rig = await open_rig(wallet=wallet)
    rig.faults.relayer_checks_nonces = False  # or a deposit wallet is busy until the deadline
    rig.outsider.rest(rig.yes_id, "BUY", 0.50, 100)
    rig.outsider.rest(rig.yes_id, "SELL", 0.52, 100)
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=10)
        rig.faults.transaction(times=1 if wallet == "eoa" else 2).stall()  # the relayer broadcasts a repeat too
        await rig.do(Merge(market(rig)), wait=5)
        await rig.do(Exit(rig.yes), wait=5)
        if fault == "its nonce is lost":
            rig.before_commit = lambda: trio.sleep(0.5)  # so the stop hears late that the merge is queued again
            rig.wallet.withdraw(1)
        await trio.sleep(80)
    assert ("merge" in made(rig), states(rig)) == (False, ["DONE", "CANCELLED"])
    assert rig.wallet.shares == {rig.no_id: 50 * 10**6}
    rig.assert_agrees()


@every_wallet
@pytest.mark.parametrize("cause", ["its cash is gone", "a halt bars it"])
async def test_a_signed_split_that_cannot_be_sent_again_ends_with_no_operator(autojump_clock, open_rig, wallet, cause):
    rig = await open_rig(wallet=wallet)
    rig.faults.transaction().drop()
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=5)
        if cause == "its cash is gone":
            rig.wallet.set_cash(10)
        else:
            rig.drain()
        await trio.sleep(120)
        assert (rig.status()["reserved"], made(rig), rig.wallet.nonce) == ("0", {}, 1)
    assert states(rig) == ["FAILED" if cause == "its cash is gone" else "CANCELLED"]


@every_wallet
async def test_with_no_logs_a_nonce_is_proved_lost_though_the_owner_has_used_later_ones(
    autojump_clock, open_rig, wallet
):
    rig = await open_rig(wallet=wallet)
    rig.faults.node_has_logs = False
    await kill_at(rig, "stored", lambda: Split(market(rig), shares=50))
    for _ in range(3):
        await trio.sleep(10)
        rig.wallet.withdraw(1)
    async with rig.running():
        await trio.sleep(30)
    assert (made(rig), states(rig)) == ({"withdrawal": 3, "split": 50}, ["DONE"])


@pytest.mark.parametrize("kind", ["v1", "v2"])
async def test_shares_that_the_venue_redeemed_before_a_late_split_ran_are_booked_by_their_receipt(
    autojump_clock, open_rig, kind
):
    rig = await open_rig(kind, "safe")
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=30)
        rig.faults.mining_lag = 10
        await rig.do(Split(market(rig), shares=20), wait=3)
    rig.world.resolve(rig.world.markets[0], (1, 0))
    rig.wallet.auto_redeem()
    await trio.sleep(60)
    async with rig.running():
        await trio.sleep(200)
    assert set(rig.query("select cause from disposals")) == {"redeemed", "it lost"}
    assert (rig.status()["realized_pnl"], rig.wallet.cash, len(rig.wallet.redemptions) > 1) == (
        "0",
        10_000 * 10**6,
        True,
    )


async def test_a_transaction_that_the_node_cannot_give_hides_no_other_proof(autojump_clock, open_rig):
    rig = await open_rig("v1")
    rig.wallet.set_shares(rig.world.markets[1].yes, 5)
    await kill_at(rig, "stored", lambda: Split(market(rig), shares=50))
    await trio.sleep(10)
    rig.world.resolve(rig.world.markets[1], (1, 0))
    rig.wallet.auto_redeem()  # the simulator's node has its receipt, and not the transaction
    await trio.sleep(10)
    rig.wallet.withdraw(1)
    async with rig.running():
        await trio.sleep(30)
    assert (made(rig), states(rig)) == ({"withdrawal": 1, "split": 50}, ["DONE"])


async def test_shares_that_the_owner_splits_after_a_redemption_began_are_not_redeemed(autojump_clock, open_rig):
    rig = await open_rig("v2", "safe")
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=30)
        rig.faults.transaction().stall()
        rig.world.resolve(rig.world.markets[0], (1, 0))
        await trio.sleep(10)
        rig.wallet.split(rig.world.markets[0], 70)
        await trio.sleep(900)
        await rig.controls.act(Redeem(), "ada")
        await trio.sleep(900)
        assert (rig.wallet.shares[rig.yes_id], rig.status()["positions"]) == (70 * 10**6, [])


async def test_a_redemption_that_has_run_is_booked_though_the_owner_has_split_more(autojump_clock, open_rig):
    rig = await open_rig("v2", "safe")
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=30)
        rig.faults.mining_lag = 20
        rig.world.resolve(rig.world.markets[0], (1, 0))
        await trio.sleep(10)
    await trio.sleep(60)
    rig.wallet.split(rig.world.markets[0], 70)
    async with rig.running():
        await trio.sleep(900)
        assert (rig.wallet.shares[rig.yes_id], rig.status()["positions"]) == (70 * 10**6, [])


async def test_a_halt_that_is_set_while_a_repeat_is_being_tried_holds_it_back(autojump_clock, open_rig):
    rig = await open_rig(wallet="safe")
    rig.faults.transaction().drop()
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=10)
        trial = rig.faults.rpc("eth_estimateGas").hold("arrived")
        await trial.reached()
        rig.drain()
        await trio.sleep(1)
        trial.release()
        await trio.sleep(120)
    assert (made(rig), states(rig)) == ({}, ["CANCELLED"])


async def test_a_sale_that_has_settled_unheard_does_not_count_twice_after_a_split(autojump_clock, open_rig):
    rig = await open_rig(wallet="safe")
    rig.outsider.rest(rig.yes_id, "BUY", 0.50, 100)
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=10)
        rig.faults.event("CONFIRMED").drop()
        rig.faults.request("GET", "/data/trades", rate=1).answer(502)
        await rig.do(Sell(rig.yes, price=0.50), wait=3)
        await rig.do(Split(market(rig, 1), shares=10), wait=5)
        assert float(rig.status()["cash"]) == 10_000 - 50 + 25 - 10


async def test_a_queued_split_goes_on_once_another_shard_is_up_though_no_strategy_speaks(autojump_clock, make_rig):
    rig = await make_rig(Script(), Script(markets=3))
    async with rig.running():
        held, mining, queued, refused = (market(rig, place) for place in range(4))
        await rig.do(Split(held, shares=50), wait=10)
    rig.faults.mining_lag = 20
    async with rig.running(shards=2):
        await rig.do(Split(mining, shares=10))
        await rig.do(Split(queued, shares=5))
        await trio.sleep(0.4)  # so that the next tick comes before the worker is back
        rig.workers[1].cancel()
        await rig.do(Split(refused, shares=1), wait=90)
    assert (made(rig), rig.remote.ended[0].reason[:10]) == ({"split": 65}, "shard_down")


class SplitThenMerge(Strategy):
    def on_tick(self, ctx):
        ctx.state["ticks"] = ctx.state.get("ticks", 0) + 1
        if ctx.state["ticks"] == 3:
            yield Split(ctx.outcomes[0].market, shares=50)
        elif ctx.state["ticks"] == 20:
            yield Merge(ctx.outcomes[0].market)


async def test_the_operators_exit_keeps_a_merge_from_being_signed_while_the_shard_lags(autojump_clock, open_rig):
    rig = await open_rig("v1")
    rig.outsider.rest(rig.yes_id, "BUY", 0.50, 100)
    async with rig.running(SplitThenMerge(), shards=2):
        await trio.sleep(12)
        trial = rig.faults.rpc("eth_estimateGas").hold("arrived")
        await trial.reached()
        rig.before_reply = lambda: trio.sleep(0.5)
        await rig.controls.act(ExitPosition(rig.yes_id), "ada")
        trial.release()
        await trio.sleep(30)
    assert (made(rig), states(rig)) == ({"split": 50}, ["DONE", "CANCELLED"])


@pytest.mark.parametrize("shards", [1, 2])
async def test_exit_all_merges_the_pairs(autojump_clock, open_rig, shards):
    rig = await open_rig("v1", "safe")
    rig.outsider.rest(rig.yes_id, "BUY", 0.45, 100)
    async with rig.running(SplitThenMerge(), shards=shards):
        await trio.sleep(12)
        await rig.controls.act(ExitPosition(None), "ada")
        await trio.sleep(30)
        assert rig.query("select count(*) from orders") == [0]
        assert_settled(rig)
    assert made(rig) == {"split": 50, "merge": 50}


async def test_exit_all_merges_the_pairs_though_the_balances_come_late_after_a_start(autojump_clock, open_rig):
    rig = await open_rig("v1")
    rig.outsider.rest(rig.yes_id, "BUY", 0.45, 100)
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=10)
    answer, slow_until = rig.handle_async_request, trio.current_time() + 8

    async def answer_late(request):
        if any(selector in request.content for selector in SHARE_BALANCE_SELECTORS):
            await trio.sleep_until(slow_until)
        return await answer(request)

    rig.handle_async_request = answer_late
    async with rig.running():
        await rig.controls.act(ExitPosition(None), "ada")
        await trio.sleep(40)
    assert made(rig) == {"split": 50, "merge": 50}


async def test_exit_all_withdraws_a_convert_that_waits_and_a_take_back_withdraws_the_merge(autojump_clock, open_rig):
    rig = await open_rig()
    rig.outsider.rest(rig.yes_id, "BUY", 0.49, 100)
    rig.outsider.rest(rig.yes_id, "SELL", 0.51, 100)
    async with rig.running(wallet=rig.wallet_table | {"transactions_per_day": 4}):
        await rig.do(Split(market(rig), shares=50), wait=10)
        await rig.do(Convert(*nos(rig, 0)))
        await rig.controls.act(ExitPosition(None), "ada")
        await trio.sleep(20)
        assert states(rig) == ["DONE", "CANCELLED", "QUEUED"]
        await rig.controls.act(TakeBackExit(None), "ada")
        await trio.sleep(20)
        assert (states(rig), rig.yes.held, rig.no.held) == (["DONE", "CANCELLED", "CANCELLED"], 50, 50)


async def test_exit_all_sells_the_pairs_that_cannot_be_merged(autojump_clock, open_rig):
    rig = await open_rig("v1", "safe")
    rig.outsider.rest(rig.yes_id, "BUY", 0.49, 100)
    rig.outsider.rest(rig.yes_id, "SELL", 0.51, 100)
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=10)
    del rig.environment["POLYMARKET_RELAYER_API_KEY"]
    async with rig.running():
        await rig.controls.act(ExitPosition(None), "ada")
        await trio.sleep(40)
        assert (made(rig), any(rig.wallet.shares.values())) == ({"split": 50}, False)
        assert "operation_failed" in rig.alerts()


async def test_a_failed_sale_that_confirms_on_an_unbooked_splits_shares_took_none_of_the_owners(
    autojump_clock, open_rig
):
    rig = await open_rig(wallet="safe")
    rig.outsider.rest(rig.yes_id, "BUY", 0.50, 100)
    async with rig.running():
        await rig.do(Split(market(rig), shares=20), wait=10)
        rig.faults.trade().fail(revive_after=30)
        await rig.do(Sell(rig.yes, price=0.50), wait=5)
        await rig.do(Sell(rig.yes, price=0.50), wait=5)
        no_receipts = rig.faults.rpc("eth_getTransactionReceipt", rate=1).answer(502)
        await rig.do(Split(market(rig), shares=20), wait=120)
        no_receipts.stop()
        await trio.sleep(300)
    assert (rig.wallet.shares[rig.yes_id], rig.query("select cause from disposals")) == (0, [])


async def test_the_others_shares_that_an_unbooked_convert_brought_are_redeemed_with_the_rest(autojump_clock, open_rig):
    rig = await open_rig("v2", "safe")
    async with rig.running():
        await rig.do(Split(market(rig), shares=50), wait=10)
        await rig.do(Convert(*nos(rig, 0), shares=20), wait=30)
        no_receipts = rig.faults.rpc("eth_getTransactionReceipt", rate=1).answer(502)
        await rig.do(Convert(*nos(rig, 0)), wait=10)
        for listed in rig.world.markets:
            rig.world.resolve(listed, (0, 1))
        await trio.sleep(100)
        no_receipts.stop()
        await trio.sleep(600)
    assert (rig.status()["positions"], rig.wallet.cash) == ([], 10_000 * 10**6)
