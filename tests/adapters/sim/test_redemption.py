from collections import Counter

import pytest
import trio
from polymarket import calls

from pm_engine.sim import RefusalError, Script, wallets_of
from tests.adapters.sim.node import BATCH, CONFIG, SINGLE, TRANSFER, net_transfers, rpc, topic
from tests.adapters.sim.trading import start, units

SCRIPTS = {"v1": Script(), "neg-risk": Script(neg_risk=True), "v2": Script(version="v2", neg_risk=True)}


@pytest.fixture(params=SCRIPTS)
async def holder(request, nursery):
    """A client that paid $4 for ten Yes and $2.40 for four No."""
    me = await start(nursery, SCRIPTS[request.param])
    me.market = me.world.markets[0]
    for token, price, shares in ((me.yes, 0.4, 10), (me.no, 0.6, 4)):
        me.outsider.rest(token, "SELL", price, shares)
        me.wallet.take(token, "BUY", price, shares)
    await trio.sleep(3)
    return me


def redeem_positions(contract, market):
    call = calls.ctf_redeem_positions_call(
        ctf=contract, collateral=CONFIG.collateral_token, condition_id=market.condition_id
    )
    return call.to, call.data


def redeem_amount(market, outcome, shares):
    call = calls.redeem_v2_call(
        router=CONFIG.protocol_v2_router, condition_id=market.condition_id, outcome_index=outcome, amount=units(shares)
    )
    return call.to, call.data


def redeem_all(market):
    if market.row["version"] == "v2":
        return [redeem_amount(market, 0, 10), redeem_amount(market, 1, 4)]
    adapter = CONFIG.neg_risk_collateral_adapter if market.neg_risk else CONFIG.collateral_adapter
    return [redeem_positions(adapter, market)]


@pytest.mark.parametrize(("payouts", "paid"), [((1, 0), 10), ((0, 1), 4), ((0.5, 0.5), 7)])
async def test_a_redemption_pays_once_and_its_receipt_says_so(holder, autojump_clock, payouts, paid):
    wallet = holder.wallet
    market = holder.market
    holder.world.resolve(market, payouts)

    first = wallet.transact(redeem_all(market))
    again = wallet.transact(redeem_all(market))

    assert (first.status, again.status) == ("confirmed", "reverted" if market.row["version"] == "v2" else "confirmed")
    assert (wallet.cash, wallet.shares) == (units(9993.6) + units(paid), {})
    assert sum((each.shares for each in wallet.redemptions), Counter()) == {market.yes: units(10), market.no: units(4)}
    assert sum(each.cash for each in wallet.redemptions) == units(paid)
    logs = (await rpc(holder, "eth_getTransactionReceipt", first.hash))["logs"]
    assert net_transfers(logs, wallet.address) == {"cash": units(paid), market.yes: -units(10), market.no: -units(4)}


async def test_it_needs_a_resolution_an_approval_and_from_an_eoa_gas(holder, autojump_clock):
    wallet = holder.wallet
    redemption = redeem_all(holder.market)
    holder.world.close(holder.market, price=1)
    assert "not received yet" in wallet.transact(redemption).error
    with pytest.raises(ValueError, match="not resolved"):
        wallet.redeem(holder.market)

    holder.world.resolve(holder.market)
    wallet.set_approved(False, redemption[0][0])
    assert "approval" in wallet.transact(redemption).error
    assert wallet.transact([*redemption, (CONFIG.collateral_token, b"")]).status == "reverted"

    wallet.set_gas(0)
    with pytest.raises(RefusalError, match="insufficient funds"):
        wallet.transact(redemption)
    assert (wallet.cash, wallet.redemptions) == (units(9993.6), [])


@pytest.mark.parametrize("contract", [CONFIG.conditional_tokens, CONFIG.neg_risk_collateral_adapter])
async def test_the_wrong_contract_succeeds_and_does_nothing(me, autojump_clock, contract):
    me.wallet.set_shares(me.yes, 10)
    me.world.resolve(market := me.world.markets[0])

    assert me.wallet.transact([redeem_positions(contract, market)]).status == "confirmed"

    assert (me.wallet.cash, me.wallet.shares, me.wallet.redemptions) == (units(10_000), {me.yes: units(10)}, [])


async def test_the_router_redeems_by_amount_and_all_calls_or_none(nursery, autojump_clock):
    me = await start(nursery, Script(version="v2"))
    wallet = me.world.wallet(wallets_of(me.wallet.address).safe)
    market = me.world.markets[0]
    wallet.set_gas(0)  # the relayer pays
    wallet.set_shares(me.yes, 10)
    me.world.resolve(market)

    assert wallet.transact([redeem_amount(market, 0, 6)] * 2).error == "insufficient balance"
    assert wallet.transact([redeem_amount(market, 0, 6)]).status == "confirmed"

    assert (wallet.cash, wallet.shares) == (units(10_006), {me.yes: units(4)})


async def test_a_delayed_transaction_holds_up_those_behind_it_and_a_dropped_one_does_not(holder, autojump_clock):
    holder.world.resolve(holder.market)
    holder.faults.transaction().drop()
    holder.faults.transaction().delay(20).revert()

    sent = [holder.wallet.transact(redeem_all(holder.market)) for _ in range(3)]

    await trio.sleep(19)
    assert ([each.status for each in sent], holder.wallet.redemptions) == (["dropped", "pending", "pending"], [])
    await trio.sleep(2)
    assert [each.status for each in sent] == ["dropped", "reverted", "confirmed"]
    receipts = [await rpc(holder, "eth_getTransactionReceipt", each.hash) for each in sent]
    assert [each and each["status"] for each in receipts] == [None, "0x0", "0x1"]


async def test_the_logs_add_up_to_the_wallet_and_can_be_filtered(holder, autojump_clock):
    wallet = holder.wallet
    ledgers = [CONFIG.conditional_tokens, CONFIG.position_manager]
    seen = int(await rpc(holder, "eth_blockNumber"), 16)
    bought = await rpc(holder, "eth_getLogs", {"fromBlock": "earliest"})
    assert net_transfers(bought, wallet.address) == {"cash": -units(6.4), **wallet.shares}
    holder.world.resolve(holder.market)

    wallet.redeem(holder.market)

    async def since(**wanted):
        logs = await rpc(holder, "eth_getLogs", {"fromBlock": hex(seen + 1), **wanted})
        assert {log["transactionHash"] for log in logs} == {wallet.redemptions[0].transaction_hash}
        return net_transfers(logs, wallet.address)

    sent = await since(address=ledgers, topics=[[SINGLE, BATCH], None, topic(wallet.address)])
    assert sent == {holder.yes: -units(10), holder.no: -units(4)}
    assert await since(address=CONFIG.collateral_token) == {"cash": units(10)}
    assert await rpc(holder, "eth_getLogs", {"fromBlock": "0x0", "toBlock": hex(seen)}) == bought


async def test_the_venue_redeems_winners_for_those_who_let_it(nursery, autojump_clock):
    me = await start(nursery, Script(markets=3))
    early, late, lost = me.world.markets
    unwilling = me.world.wallet(wallets_of(me.wallet.address).safe)
    unwilling.set_approved(False, CONFIG.auto_redeem_operator)
    me.world.resolve(early)
    for wallet in (me.wallet, unwilling):
        for market in me.world.markets:
            wallet.set_shares(market.yes, 10)
        wallet.auto_redeem(after=10)
    await trio.sleep(5)
    me.world.resolve(late)
    me.world.resolve(lost, (0, 1))

    await trio.sleep(6)
    assert [each.market for each in me.wallet.redemptions] == [early]
    await trio.sleep(60)
    assert (me.wallet.cash, me.wallet.shares, unwilling.redemptions) == (units(10_020), {lost.yes: units(10)}, [])


async def test_the_data_api_follows_a_position_to_its_end_after_its_lag(holder, autojump_clock):
    user = {"user": holder.wallet.address}

    async def positions(status, field="status"):
        return {
            row["outcome"]: row[field] for row in await holder.rows("/data-api/v2/positions", status=status, **user)
        }

    holder.faults.data_api_lag = 10
    await trio.sleep(11)
    holder.world.resolve(holder.market)
    assert await positions("REDEEMABLE") == {}
    await trio.sleep(11)
    holder.wallet.redeem(holder.market)
    assert await positions("OPEN") == await positions("REDEEMABLE") == {"Yes": "REDEEMABLE", "No": "REDEEMABLE"}
    assert await positions("REDEEMABLE_LOST", "current_value") == {"No": 0}
    assert await holder.rows("/data-api/v2/activity", type="REDEEM", **user) == []
    await trio.sleep(11)

    assert await positions("OPEN") == {}
    assert await positions("CLOSED", "realized_pnl") == {"Yes": 6, "No": -2.4}
    *redeemed, _, _ = await holder.rows("/data-api/v2/activity", **user)
    assert {row["type"] for row in redeemed} == {"REDEEM"}
    assert [sum(row[field] for row in redeemed) for field in ("size", "usdc_size")] == [14, 10]


async def logs_of(me, transaction_hash):
    return (await rpc(me, "eth_getTransactionReceipt", transaction_hash))["logs"]


def payments_to(logs, address):
    """The token and the sender of each."""
    transfers = [log for log in logs if log["topics"][0] == TRANSFER and log["topics"][2] == topic(address)]
    return [(log["address"], log["topics"][1]) for log in transfers]


async def test_an_automatic_redemption_is_announced_and_shares_its_transaction(holder, autojump_clock):
    is_v2 = holder.market.row["version"] == "v2"
    wallet = holder.wallet
    wallet.auto_redeem(after=10)
    holder.world.resolve(holder.market)
    async with holder.user_channel() as user:
        holder.faults.event("auto_redeem").duplicate()
        await trio.sleep(11)
        wallet.send_combo_auto_redeem()
        event, repeat, combo = await user.events_so_far()

    assert event == repeat
    assert (event["event_type"], event["amount"]) == ("auto_redeem", "10")
    assert (event["condition_id"], event["proxy_wallet"]) == (holder.market.condition_id, wallet.address)
    assert (combo["event_type"], combo["condition_id"][:4]) == ("combo_auto_redeem", "0x03")
    logs = await logs_of(holder, event["txn_hash"])
    payer = CONFIG.auto_redeem_operator.lower() if is_v2 else "0x0"
    assert payments_to(logs, wallet.address) == [(CONFIG.collateral_token.lower(), topic(payer))]
    assert wallet.shares == ({holder.no: units(4)} if is_v2 else {})
    paid = {log["topics"][1] for log in logs if log["address"] == CONFIG.auto_redeem_operator.lower()}
    assert paid > {topic(wallet.address)}


@pytest.mark.parametrize(("batch", "transactions"), [(False, 3), (True, 2)])
async def test_markets_that_are_due_together_can_share_a_transaction(nursery, autojump_clock, batch, transactions):
    me = await start(nursery, Script(markets=3, version="v2"))
    me.wallet.auto_redeem(after=10, batch=batch)
    for market, pause in zip(me.world.markets, (0, 5, 20), strict=True):
        me.wallet.set_shares(market.yes, 10)
        me.world.resolve(market)
        await trio.sleep(pause)

    assert me.wallet.cash == units(10_030)
    assert len({each.transaction_hash for each in me.wallet.redemptions}) == transactions


@pytest.mark.parametrize("neg_risk", [False, True])
async def test_a_v1_redemption_by_hand_can_pay_in_the_old_collateral(nursery, neg_risk):
    me = await start(nursery, Script(neg_risk=neg_risk))
    me.wallet.set_shares(me.yes, 10)
    me.world.resolve(me.world.markets[0])

    me.wallet.redeem(me.world.markets[0], paid_in="USDC.e")

    logs = await logs_of(me, me.wallet.redemptions[0].transaction_hash)
    assert (me.wallet.cash, me.wallet.usdce, me.wallet.shares) == (units(10_000), units(10), {})
    assert [token for token, _ in payments_to(logs, me.wallet.address)] == [
        "0x2791bca1f2de4661ed88a30c99a7a9449aa84174"
    ]


@pytest.mark.parametrize(
    ("form", "rows"), [("per-outcome", [(0, 10, 10), (1, 4, 0)]), ("combined", [(999, 14, 10)]), ("missing", [])]
)
async def test_activity_lists_a_redemption_in_the_chosen_form(me, form, rows):
    me.faults.redeem_rows = form
    me.wallet.set_shares(me.yes, 10)
    me.wallet.set_shares(me.no, 4)
    me.world.resolve(me.world.markets[0])
    me.wallet.redeem(me.world.markets[0])

    listed = await me.rows("/data-api/v2/activity", user=me.wallet.address)

    assert [(row["outcome_index"], row["size"], row["usdc_size"]) for row in listed] == rows


async def test_an_eoa_pays_for_a_redemption_at_the_gas_price(me):
    market = me.world.markets[0]
    me.world.resolve(market)
    me.wallet.set_gas(0.02)
    with pytest.raises(RefusalError, match="insufficient funds"):
        me.wallet.transact(redeem_all(market))

    me.faults.gas_price_gwei = 30
    me.wallet.transact(redeem_all(market))

    assert (await rpc(me, "eth_gasPrice"), me.wallet.gas) == (hex(30 * 10**9), units("0.0035"))
