"""Splits, merges, converts and redemptions from each type of wallet, and what stands in their way."""

from collections import Counter

import attrs
import pytest
import trio

from pm_engine.adapters.polymarket.approvals import NEEDED, missing_approvals
from pm_engine.adapters.polymarket.sending.scheme import payload_of
from pm_engine.config.secrets import RELAYER_KEY
from pm_engine.engine.errors import VenueError
from pm_engine.sim import Script
from tests.kit.rig import wall
from tests.kit.transactions import RELAYED, SECRET, TEN, WALLET_TYPES, transacting

V1_EVENT = Script(neg_risk=True, markets=3, convert_fee_bips=100, reverse_rows=True)
V2_EVENT = Script(neg_risk=True, markets=3, version="v2")


def total(moves):
    shares = Counter()
    for each in moves:
        shares.update(each.shares)
    return sum(each.cash for each in moves), {token_id: amount for token_id, amount in shares.items() if amount}


@pytest.mark.parametrize("wallet", WALLET_TYPES)
@pytest.mark.parametrize("script", [Script(), V1_EVENT, V2_EVENT], ids=["v1", "v1 neg-risk", "v2"])
async def test_cash_is_split_merged_and_redeemed(autojump_clock, tmp_path, wallet, script):
    async with transacting(tmp_path, wallet, script) as rig:
        yes, no = rig.yes_id, rig.no_id
        cash = rig.wallet.cash

        assert total(await rig.run(rig.call("split", 0, shares=3 * TEN))) == (-3 * TEN, {yes: 3 * TEN, no: 3 * TEN})
        assert total(await rig.run(rig.call("merge", 0))) == (TEN, {yes: -TEN, no: -TEN})
        rig.world.resolve(rig.world.markets[0], (1, 0))
        await trio.sleep(60)
        (redeemed,) = await rig.run(rig.call("redeem", 0, shares=2 * TEN, token_id=yes))
        assert (redeemed.cash, redeemed.shares[yes], rig.wallet.cash) == (2 * TEN, -2 * TEN, cash)


@pytest.mark.parametrize("wallet", WALLET_TYPES)
async def test_a_v1_convert_burns_the_markets_that_it_names_whatever_their_order_in_the_listing(
    autojump_clock, tmp_path, wallet
):
    async with transacting(tmp_path, wallet, V1_EVENT) as rig:
        first, second, third = rig.world.markets
        for market in rig.world.markets:
            rig.wallet.set_shares(market.no, 10)

        moved = total(await rig.run(rig.call("convert", 0, 1)))

        assert moved == (9_900_000, {first.no: -TEN, second.no: -TEN, third.yes: 9_900_000})


@pytest.mark.parametrize("wallet", WALLET_TYPES)
async def test_v2_converts_and_the_merge_of_their_set_pay_cash(autojump_clock, tmp_path, wallet):
    async with transacting(tmp_path, wallet, V2_EVENT) as rig:
        first, second, third = rig.world.markets
        rig.wallet.set_shares(first.no, 10)
        rig.wallet.set_shares(second.no, 10)

        moves = await rig.run(rig.call("convert", 0), rig.call("convert", 1), rig.call("merge_set"))

        assert len(moves) == (3 if wallet == "eoa" else 1)
        assert total(moves) == (TEN, {first.no: -TEN, second.no: -TEN, third.yes: TEN, rig.event.other_token_id: TEN})


@pytest.mark.parametrize("wrong", ["index", "fee"])
async def test_a_v1_convert_that_the_chain_contradicts_is_not_signed(autojump_clock, tmp_path, wrong):
    async with transacting(tmp_path, "safe", V1_EVENT) as rig:
        for market in rig.world.markets:
            rig.wallet.set_shares(market.no, 10)
        call = rig.call("convert", 0)
        if wrong == "index":
            call = attrs.evolve(call, markets=(attrs.evolve(call.markets[0], question_index=1),))
        else:
            call = attrs.evolve(call, event=attrs.evolve(call.event, convert_fee=0))

        assert wrong in await rig.port.obstacle([call])
        with pytest.raises(VenueError, match=wrong):
            await rig.port.sign([call], [])


@pytest.mark.parametrize("wallet", WALLET_TYPES)
async def test_a_sure_revert_and_a_missing_approval_are_obstacles(autojump_clock, tmp_path, wallet):
    async with transacting(tmp_path, wallet) as rig:
        assert "the merge would be reverted" in await rig.port.obstacle([rig.call("merge", 0)])
        rig.wallet.set_approved(False)
        assert "pm-engine approve" in await rig.port.obstacle([rig.call("split", 0)])

        await rig.port.sender.send_and_wait([approval.call for approval in NEEDED])

        assert await missing_approvals(rig.port.sender.wallet.chain, rig.wallet.address) == []
        assert await rig.port.obstacle([rig.call("split", 0)]) == ""


async def test_a_node_that_declines_the_trial_does_not_hold_up_a_relayed_wallet(autojump_clock, tmp_path):
    async with transacting(tmp_path, "safe") as rig:
        rig.faults.rpc("eth_estimateGas").answer(200, {"error": {"code": -32000, "message": "sender not an eoa"}})

        assert total(await rig.run(rig.call("split", 0)))[0] == -TEN


async def test_an_eoa_needs_gas(autojump_clock, tmp_path):
    async with transacting(tmp_path, "eoa") as rig:
        rig.wallet.set_gas("0.000001")

        assert "no gas" in await rig.port.obstacle([rig.call("split", 0)])
        with pytest.raises(VenueError, match="no gas"):
            await rig.sign_a_split()


@pytest.mark.parametrize("wallet", RELAYED)
async def test_any_other_wallet_needs_a_relayer_key_to_send_but_not_to_learn_a_fate(autojump_clock, tmp_path, wallet):
    async with transacting(tmp_path, wallet) as rig:
        signed = await rig.sign_a_split()
        await rig.port.send(signed)
        del rig.environment[RELAYER_KEY]
        await rig.restart()

        assert RELAYER_KEY in await rig.port.obstacle([rig.call("split", 0)])
        with pytest.raises(VenueError, match=RELAYER_KEY):
            await rig.port.send(signed)
        assert (await rig.settled([signed])).signed_id == signed.id


async def test_a_spent_quota_is_named_with_its_wait(autojump_clock, tmp_path):
    async with transacting(tmp_path, "deposit") as rig:
        rig.faults.relayer_quota = 0
        with pytest.raises(VenueError, match=r"quota is spent.* wait of \d+ s") as caught:
            await rig.port.send(await rig.sign_a_split())

        assert caught.value.retry_after == pytest.approx(-wall() % 86_400, abs=2)


@pytest.mark.parametrize("wallet", ["eoa", "safe"])
async def test_a_refusal_shows_no_key_and_no_signature(autojump_clock, tmp_path, wallet):
    async with transacting(tmp_path, wallet) as rig:
        signed = await rig.sign_a_split()
        signature = payload_of(signed).signature
        echo = f"bad key {SECRET} for 0x{signature}"
        if wallet == "eoa":
            rig.faults.submit().answer(200, {"error": {"code": -32000, "message": echo}})
        else:
            rig.faults.submit().answer(400, {"error": echo})

        with pytest.raises(VenueError, match="refused") as caught:
            await rig.port.send(signed)

        assert not any(secret in f"{caught.value!r} {signed!r}" for secret in (SECRET, signature[:64]))


async def test_moves_are_the_wallets_own_and_net(autojump_clock, tmp_path):
    async with transacting(tmp_path, "safe") as rig:
        stranger = rig.world.wallet("0x" + "12" * 20)
        stranger.set_cash(10)
        stranger.split(rig.world.markets[0], 10)
        rig.wallet.pay("REWARD", 3, paid_in="USDC.e")
        rig.wallet.withdraw(2)
        hashes = [stranger.acts[0], rig.wallet.payments[0], rig.wallet.acts[0]]

        moves = [await rig.port.moves(each.transaction_hash) for each in hashes]

        assert [(each.cash, each.shares) for each in moves] == [(0, {}), (3_000_000, {}), (-2_000_000, {})]
        assert moves[1].at == pytest.approx(wall(), abs=2)
        assert await rig.port.moves("0x" + "ab" * 32) is None


async def test_activity_has_every_kind_from_every_page_and_is_not_served_from_the_cache(autojump_clock, tmp_path):
    async with transacting(tmp_path, "safe", V1_EVENT) as rig:
        market = rig.world.markets[0]
        rig.faults.page_size = 2
        rig.wallet.pay("REWARD", 99)
        await trio.sleep(10)
        since = wall()
        assert await rig.port.activity(since) == []
        rig.wallet.deposit(5)
        for act in (rig.wallet.split, rig.wallet.split, rig.wallet.merge, rig.wallet.convert):
            act(market, 10)
            await trio.sleep(1)
        for kind in ("reward", "maker_rebate", "taker_rebate", "yield"):
            rig.wallet.pay(kind.upper(), "1.000001")
            await trio.sleep(1)
        await trio.sleep(5)

        rows = await rig.port.activity(since)

        assert [row.kind for row in rows[:5]] == ["deposit", "split", "split", "merge", "convert"]
        assert [(row.kind, row.cash, row.transaction) for row in rows[5:]] == [
            (each.kind.lower(), 1_000_001, each.transaction_hash) for each in rig.wallet.payments[1:]
        ]
        assert (rows[1].market_id, rows[-1].market_id) == (market.condition_id, "")


@pytest.mark.parametrize(
    ("row", "pagination"),
    [
        ({"usdc_size": None}, {}),
        ({"usdc_size": -1}, {}),
        ({"transaction_hash": ""}, {}),
        ({"type": None}, {}),
        ({"proxy_wallet": "0x" + "12" * 20}, {}),
        ({}, {"has_more": True}),
        ({}, {"next_cursor": "the same"}),
    ],
)
async def test_activity_that_cannot_be_read_whole_is_an_error(autojump_clock, tmp_path, row, pagination):
    async with transacting(tmp_path, "safe") as rig:
        good = {"type": "REWARD", "proxy_wallet": rig.wallet.address, "usdc_size": 1, "timestamp": wall()}
        good["transaction_hash"] = "0x" + "AB" * 32
        passed_over = [{"type": "NEW"}, {"type": "DEPOSIT"}]
        rig.faults.request("GET", "*/v2/activity").answer(200, {"data": [good, *passed_over], "pagination": {}})
        assert [each.transaction for each in await rig.port.activity(0)] == ["0x" + "ab" * 32]

        rig.faults.request("GET", "*/v2/activity", rate=1).answer(200, {"data": [good | row], "pagination": pagination})
        with pytest.raises(VenueError, match="GET /activity"):
            await rig.port.activity(0)
