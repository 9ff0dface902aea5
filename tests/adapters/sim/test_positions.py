"""Split, merge and convert on the simulator's chain, by call data and by hand."""

from collections import Counter
from contextlib import suppress
from random import Random

import pytest
import trio
from polymarket import calls

from pm_engine.sim import RefusalError, Script, wallets_of
from tests.adapters.sim.node import CONFIG, calldata, events_in, net_transfers, numbers_in, read, rpc, topic
from tests.adapters.sim.trading import start, units

ROUTER = CONFIG.protocol_v2_router
SCRIPTS = {
    "v1": Script(),
    "v1 neg-risk": Script(markets=3, neg_risk=True),
    "v2": Script(version="v2"),
    "v2 neg-risk": Script(markets=3, neg_risk=True, version="v2"),
}


def contract_of(market):
    if market.is_v2:
        return ROUTER
    return CONFIG.neg_risk_collateral_adapter if market.neg_risk else CONFIG.collateral_adapter


def pair_call(kind, market, shares, adapter=None):
    terms = {"condition_id": market.condition_id, "amount": units(shares)}
    if market.is_v2:
        call = getattr(calls, f"{kind}_v2_call")(router=ROUTER, **terms)
    else:
        build = calls.split_position_call if kind == "split" else calls.merge_positions_call
        call = build(target=adapter or contract_of(market), collateral=CONFIG.collateral_token, **terms)
    return call.to, call.data


def convert_v1(market, index_set, shares):
    event_id = bytes.fromhex(market.row["negRiskMarketID"][2:])
    return contract_of(market), calldata(
        "convertPositions(bytes32,uint256,uint256)", event_id, index_set, units(shares)
    )


def on_v2_event(function, market, *arguments):
    return ROUTER, calldata(function, bytes.fromhex(market.row["conditionId"][2:60]), *arguments)


async def receipt_of(me, *batch):
    transaction = me.wallet.transact(batch)
    assert transaction.error == ""
    return await rpc(me, "eth_getTransactionReceipt", transaction.hash)


def moved(me, receipt):
    return net_transfers(receipt["logs"], me.wallet.address)


@pytest.fixture(params=SCRIPTS)
async def holder(request, nursery):
    me = await start(nursery, SCRIPTS[request.param])
    me.market = me.world.markets[0]
    return me


async def test_a_repeated_split_runs_again_and_each_receipt_shows_what_moved(holder):
    market = holder.market
    splits = [await receipt_of(holder, pair_call("split", market, 10)) for _ in range(2)]
    merge = await receipt_of(holder, pair_call("merge", market, 5))

    assert [moved(holder, each) for each in splits] == [
        {"cash": -units(10), market.yes: units(10), market.no: units(10)}
    ] * 2
    assert moved(holder, merge) == {"cash": units(5), market.yes: -units(5), market.no: -units(5)}
    assert (holder.wallet.cash, holder.wallet.shares) == (units(9985), {market.yes: units(15), market.no: units(15)})
    assert net_transfers(merge["logs"] + splits[0]["logs"], contract_of(market).lower()) == {}
    assert len(events_in(merge, "RouterPositionsMerged(address,bytes31,uint256)")) == market.is_v2


async def test_without_the_balance_or_the_approval_nothing_of_a_transaction_runs(holder):
    wallet = holder.wallet
    split, merge = (pair_call(kind, holder.market, 10) for kind in ("split", "merge"))

    assert wallet.transact([pair_call("split", holder.market, 10_001)]).error == "insufficient balance"
    assert wallet.transact([split, merge, merge]).error == "insufficient balance"
    wallet.set_approved(spender=contract_of(holder.market), shares=False)
    assert "approval" in wallet.transact([split, merge]).error
    approve = CONFIG.collateral_token, calldata("approve(address,uint256)", contract_of(holder.market), units(15))
    assert wallet.transact([approve, split, split]).error == "insufficient allowance"

    assert (wallet.cash, wallet.shares, wallet.acts) == (units(10_000), {}, [])


async def test_a_split_on_the_wrong_adapter_takes_the_cash_for_tokens_that_nothing_trades(me):
    await receipt_of(me, pair_call("split", me.world.markets[0], 10, CONFIG.neg_risk_collateral_adapter))

    assert (me.wallet.cash, me.wallet.shares[me.yes], len(me.wallet.shares)) == (units(9990), 0, 2)
    assert await me.rows("/data-api/v2/positions", user=me.wallet.address) == []


async def test_a_v1_conversion_goes_by_question_id_and_pays_placeholders_and_cash_less_the_fee(nursery):
    me = await start(nursery, Script(markets=3, neg_risk=True, placeholders=1, convert_fee_bips=200, reverse_rows=True))
    first, second, third, placeholder, other = me.world.markets
    for market in first, second:
        me.wallet.set_shares(market.no, 100)
    index_set = sum(1 << int(market.row["questionID"][-2:], 16) for market in (first, second))

    assert me.wallet.transact([convert_v1(first, 0b011, 100)]).error == "insufficient balance"
    assert me.wallet.transact([convert_v1(first, 0b100110, 100)]).error == "invalid index set"
    receipt = await receipt_of(me, convert_v1(first, index_set, 100))

    received = {market.yes: units(98) for market in (third, placeholder, other)}
    assert moved(me, receipt) == {"cash": units(98), first.no: -units(100), second.no: -units(100), **received}
    (log,) = events_in(receipt, "PositionsConverted(address,bytes32,uint256,uint256,uint256)")
    assert (log["topics"][1], numbers_in(log)) == (topic(me.wallet.address), [units(100), units(98)])
    assert (first.event["negRiskFeeBips"], first.event["negRiskAugmented"], other.row["negRiskOther"]) == (
        200,
        True,
        True,
    )
    event_id = bytes.fromhex(first.event["negRiskMarketID"][2:])
    assert await read(me, CONFIG.neg_risk_adapter, "uint256", "getQuestionCount(bytes32)", event_id) == 5


async def test_a_v2_set_needs_the_synthetic_other_which_a_conversion_mints(nursery):
    me = await start(nursery, SCRIPTS["v2 neg-risk"])
    first, second, third = me.world.markets
    other = me.world.synthetic_other(first)
    merge = on_v2_event("horizontalMerge(bytes29,uint256)", first, units(10))
    for token in first.yes, second.yes, third.yes, second.no:
        me.wallet.set_shares(token, 10)
    assert me.wallet.transact([merge]).error == "insufficient balance"

    converted = await receipt_of(me, on_v2_event("convert(bytes29,uint16,uint256)", first, 1, units(10)))
    merged = await receipt_of(me, merge)
    split = await receipt_of(me, on_v2_event("horizontalSplit(bytes29,uint256)", first, units(10)))

    assert int(other.yes) == int(first.yes) + (3 << 8)
    assert moved(me, converted) == {second.no: -units(10)} | dict.fromkeys((first.yes, third.yes, other.yes), units(10))
    every_yes = [market.yes for market in (first, second, third, other)]
    assert moved(me, merged) == {"cash": units(10)} | dict.fromkeys(every_yes, -units(10))
    assert moved(me, split) == {"cash": -units(10)} | dict.fromkeys(every_yes, units(10))
    (log,) = events_in(converted, "RouterPositionConverted(address,bytes29,uint256,uint256)")
    assert (log["topics"][2], numbers_in(log)) == (first.row["onchainEventId"], [1, units(10)])
    assert "index" in me.wallet.transact([on_v2_event("convert(bytes29,uint16,uint256)", first, 4, 1)]).error


@pytest.mark.parametrize(("last_payouts", "paid"), [((0, 1), 10), ((1, 0), 0)])
async def test_the_synthetic_other_pays_only_once_every_market_has_lost(nursery, last_payouts, paid):
    me = await start(nursery, Script(markets=2, neg_risk=True, version="v2"))
    first, last = me.world.markets
    other = me.world.synthetic_other(first)
    me.wallet.set_shares(other.yes, 10)
    call = calls.redeem_v2_call(router=ROUTER, condition_id=other.condition_id, outcome_index=0, amount=units(10))

    me.world.resolve(first, (0, 1))
    assert "not received yet" in me.wallet.transact([(call.to, call.data)]).error
    me.world.resolve(last, last_payouts)
    await receipt_of(me, (call.to, call.data))

    assert (me.wallet.cash, me.wallet.shares) == (units(10_000 + paid), {})


async def test_orders_that_an_act_uncovers_end_a_second_later_the_newest_first(me, autojump_clock):
    market = me.world.markets[0]
    me.wallet.set_cash(30)
    me.wallet.split(market, 20)
    orders = [me.wallet.rest(me.yes, side, price, 10) for side, price in [("SELL", 0.6)] * 2 + [("BUY", 0.4)] * 2]

    me.wallet.merge(market, 5)
    me.wallet.withdraw(10)
    assert len(me.wallet.open_orders) == 4
    await trio.sleep(1.1)

    assert [order.status for order in orders] == ["LIVE", "CANCELED_NOT_ENOUGH_BALANCE"] * 2


async def test_the_data_api_lists_acts_and_their_shares_after_its_lag(holder, autojump_clock):
    holder.faults.data_api_lag = 20
    user = {"user": holder.wallet.address}
    holder.wallet.split(holder.market, 10)
    holder.wallet.merge(holder.market, 4)
    holder.wallet.withdraw(1)
    assert [await holder.rows(f"/data-api/v2/{route}", **user) for route in ("activity", "positions")] == [[], []]
    await trio.sleep(21)

    rows = await holder.rows("/data-api/v2/activity", sort_direction="ASC", **user)
    positions = await holder.rows("/data-api/v2/positions", **user)

    assert [(row["type"], row["usdc_size"], row["token_id"]) for row in rows] == [("SPLIT", 10, ""), ("MERGE", 4, "")]
    assert {row["condition_id"] for row in rows} == {holder.market.condition_id}
    assert [(row["current_size"], row["avg_price"]) for row in positions] == [(6, 0.5)] * 2
    assert await holder.rows("/data-api/v2/activity", type="WITHDRAWAL", **user) == []
    everything = await holder.rows("/data-api/v2/activity", exclude_deposits_withdrawals="false", **user)
    assert [row["type"] for row in everything] == ["WITHDRAWAL", "MERGE", "SPLIT"]


@pytest.mark.parametrize("seed", range(8))
async def test_no_act_makes_or_loses_value_and_the_logs_and_the_books_agree_with_the_balances(nursery, seed):
    rng = Random(seed)
    augmented = Script(markets=2, neg_risk=True, placeholders=1)
    me = await start(nursery, *SCRIPTS.values(), augmented)
    world = me.world
    wallet = world.wallet(rng.choice(wallets_of(me.wallet.address).all()))
    events = [[market for market in world.markets if market.event is each.event] for each in world.markets]
    first_block = await rpc(me, "eth_blockNumber")
    world.faults.transaction(rate=0.2, seed=seed).revert()

    for _ in range(400):
        event = rng.choice(events)
        market = rng.choice(event)
        shares = rng.randint(1, 40_000_000) / 1_000_000
        kind = rng.choice(["split", "split", "merge", "convert"])
        with suppress(RefusalError):
            if kind == "convert":
                if market.neg_risk:
                    wallet.convert(rng.sample(event, rng.randint(1, len(event))), shares)
            elif rng.random() < 0.5:
                getattr(wallet, kind)(market, shares)
            else:
                wallet.transact([pair_call(kind, market, shares)])

    booked = Counter(cash=sum(act.cash for act in wallet.acts))
    for act in wallet.acts:
        booked.update(act.shares)
    held = {"cash": wallet.cash - units(10_000), **wallet.shares}
    logs = await rpc(me, "eth_getLogs", {"fromBlock": first_block})
    assert net_transfers(logs, wallet.address) == {token: n for token, n in booked.items() if n} == held
    assert {"split", "merge", "convert", "horizontal_merge"} <= {act.kind for act in wallet.acts}

    others = []
    for event in {id(event[0].event): event for event in events}.values():
        has_other = event[0].is_v2 and event[0].neg_risk
        winner = rng.choice([*event, None] if has_other or not event[0].neg_risk else event)
        for market in event:
            world.resolve(market, (1, 0) if market is winner else (0, 1))
        if has_other:
            others.append(world.synthetic_other(event[0]))
    for market in world.markets + others:
        wallet.redeem(market)
    assert (wallet.cash, wallet.shares) == (units(10_000), {})
