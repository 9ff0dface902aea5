"""What became of a transaction, under each fault of the relayer and the node."""

import pytest
import trio

from pm_engine.adapters.polymarket.sending.scheme import payload_of
from pm_engine.adapters.sim.faults.rules import RequestRule
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.chain import CannotRun, MayStillRun, Ran
from tests.kit.transactions import RELAYED, TEN, WALLET_TYPES, transacting

each_wallet = pytest.mark.parametrize("wallet", WALLET_TYPES)
NO_RESULT = {"jsonrpc": "2.0", "id": 1, "result": None}
REFUSAL = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": "no"}}
SOURCES = {
    "relayer": lambda faults: setattr(faults, "relayer_down", True),
    "logs": lambda faults: setattr(faults, "node_has_logs", False),
    "index": lambda faults: faults.request("GET", "*/v2/activity", rate=1).answer(503, {}),
    "blocks": lambda faults: refuse_calls_that_hold(b"true]", faults),
}


def refuse_calls_that_hold(text, faults):
    faults.request_rules.append(RequestRule(lambda request: text in request.body, {"rate": 1}, 0).answer(200, REFUSAL))


def leave_only(source, faults):
    for name, fail in SOURCES.items():
        if name != source:
            fail(faults)


@each_wallet
async def test_one_that_was_never_sent_may_still_run_and_then_runs_once_however_often_it_is_sent(
    autojump_clock, tmp_path, wallet
):
    async with transacting(tmp_path, wallet) as rig:
        rig.faults.relayer_checks_nonces, rig.faults.mining_lag = False, 4
        signed = await rig.sign_a_split()
        assert await rig.port.fate([signed], []) == MayStillRun()

        references = []
        for _ in range(3):
            references.append(await rig.port.send(signed))
            await trio.sleep(3)
        await trio.sleep(10)

        fate = await rig.port.fate([signed], references)
        assert (fate.signed_id, fate.moves.cash, len(rig.wallet.acts)) == (signed.id, -TEN, 1)


@pytest.mark.parametrize("wallet", RELAYED)
@pytest.mark.parametrize("source", SOURCES)
async def test_after_a_lost_reply_and_a_restart_any_one_source_finds_it(autojump_clock, tmp_path, wallet, source):
    async with transacting(tmp_path, wallet) as rig:
        signed = await rig.sign_a_split()
        await trio.sleep(100)
        rig.faults.submit().lose_reply()
        with pytest.raises(VenueError):
            await rig.port.send(signed)
        await trio.sleep(100)
        rig.wallet.split(rig.world.markets[0], 10)
        await trio.sleep(700)
        await rig.restart()
        leave_only(source, rig.faults)

        fate = await rig.port.fate([signed], [])

        assert (fate.signed_id, fate.moves.transaction) == (signed.id, rig.wallet.acts[0].transaction_hash)


@pytest.mark.parametrize("wallet", RELAYED)
async def test_with_no_source_nothing_is_concluded_even_past_the_deadline(autojump_clock, tmp_path, wallet):
    async with transacting(tmp_path, wallet) as rig:
        signed = await rig.sign_a_split()
        await rig.port.send(signed)
        leave_only(None, rig.faults)
        await trio.sleep(1000)

        assert await rig.port.fate([signed], []) == MayStillRun(nonce_used=True)


@each_wallet
async def test_a_node_that_has_no_receipt_proves_nothing(autojump_clock, tmp_path, wallet):
    async with transacting(tmp_path, wallet) as rig:
        signed = await rig.sign_a_split()
        reference = await rig.port.send(signed)
        rig.faults.rpc("eth_getTransactionReceipt", rate=1).answer(200, NO_RESULT)
        await trio.sleep(1000)

        assert await rig.port.fate([signed], [reference]) == MayStillRun(nonce_used=True)


@pytest.mark.parametrize("wallet", ["deposit", "proxy"])
async def test_a_call_that_shows_no_signature_at_all_is_not_taken_for_anothers(autojump_clock, tmp_path, wallet):
    async with transacting(tmp_path, wallet) as rig:
        signed = await rig.sign_a_split()
        reference = await rig.port.send(signed)
        (sent,) = rig.wallet.transactions
        sent.outer_call = type(sent.outer_call)(sent.outer_call.to, b"packed in a new way")

        assert await rig.port.fate([signed], [reference]) == MayStillRun(nonce_used=True)


@each_wallet
async def test_a_node_that_lags_past_the_deadline_proves_nothing(autojump_clock, tmp_path, wallet):
    async with transacting(tmp_path, wallet) as rig:
        signed = await rig.sign_a_split()
        await trio.sleep(500)
        reference = await rig.port.send(signed)
        await trio.sleep(500)
        rig.faults.node_lag = 510

        assert await rig.port.fate([signed], [reference]) == MayStillRun()
        assert isinstance(await rig.settled([signed], [reference]), Ran)


@each_wallet
async def test_the_owners_like_call_under_the_same_nonce_is_not_taken_for_ours(autojump_clock, tmp_path, wallet):
    async with transacting(tmp_path, wallet) as rig:
        rig.faults.transaction().stall()
        signed = await rig.sign_a_split()
        reference = await rig.port.send(signed)
        for _ in range(2):
            rig.wallet.split(rig.world.markets[0], 10)
        await trio.sleep(10)

        assert await rig.port.fate([signed], [reference]) == CannotRun(
            "another transaction of the wallet used its nonce"
        )
        assert (await rig.sign_a_split()).nonce == signed.nonce + 2


@each_wallet
async def test_another_signature_of_the_same_key_is_told_apart_though_later_uses_are_hidden(
    autojump_clock, tmp_path, wallet
):
    async with transacting(tmp_path, wallet) as rig:
        ours = await rig.sign_a_split()
        await rig.port.send(await rig.sign_a_split(shares=TEN + 1))
        await trio.sleep(10)
        rig.wallet.withdraw(1)
        leave_only("index", rig.faults)

        assert isinstance(await rig.port.fate([ours], []), CannotRun)


@each_wallet
@pytest.mark.parametrize("spends_nonce", [False, True])
async def test_one_that_failed_cannot_run_only_if_it_spent_its_nonce(autojump_clock, tmp_path, wallet, spends_nonce):
    async with transacting(tmp_path, wallet) as rig:
        rig.faults.revert_spends_nonce = spends_nonce
        rig.faults.transaction().revert()
        signed = await rig.sign_a_split()
        reference = await rig.port.send(signed)
        await trio.sleep(10)

        fate = await rig.port.fate([signed], [reference])

        if spends_nonce or wallet in ("eoa", "proxy"):
            assert (type(fate), rig.wallet.acts) == (CannotRun, [])
        else:
            assert fate == MayStillRun()
            assert isinstance(await rig.settled([signed], [reference, await rig.port.send(signed)]), Ran)


@each_wallet
async def test_only_a_deposit_wallets_expires_and_only_once_every_deadline_has_passed(autojump_clock, tmp_path, wallet):
    async with transacting(tmp_path, wallet) as rig:
        rig.faults.transaction().drop()
        first = await rig.sign_a_split()
        references = [await rig.port.send(first)]
        await trio.sleep(300)
        second = await rig.sign_a_split(first)
        await trio.sleep(400)
        assert await rig.port.fate([first, second], references) == MayStillRun()

        await trio.sleep(300)

        expired = CannotRun("its deadline passed before it was mined")
        assert await rig.port.fate([first, second], references) == (expired if wallet == "deposit" else MayStillRun())


@each_wallet
@pytest.mark.parametrize("winner", [0, 1])
async def test_of_two_under_one_nonce_the_one_that_ran_is_named(autojump_clock, tmp_path, wallet, winner):
    async with transacting(tmp_path, wallet) as rig:
        signed = [await rig.sign_a_split()]
        signed.append(await rig.sign_a_split(*signed, shares=2 * TEN))
        await rig.port.send(signed[winner])

        fate = await rig.settled(signed)

        assert (fate.signed_id, fate.moves.cash) == (signed[winner].id, -(winner + 1) * TEN)


async def test_an_eoa_outbids_its_own_stalled_transaction_up_to_a_limit_and_never_the_owners(autojump_clock, tmp_path):
    async with transacting(tmp_path, "eoa") as rig:
        rig.faults.transaction().stall()
        first = await rig.sign_a_split()
        await rig.port.send(first)
        with pytest.raises(VenueError, match="waiting to be mined"):
            await rig.sign_a_split()
        rig.faults.gas_price_gwei /= 20
        with pytest.raises(VenueError, match="over 10 times"):
            await rig.sign_a_split(first)
        rig.faults.gas_price_gwei *= 10

        second = await rig.sign_a_split(first)
        await rig.port.send(second)

        assert payload_of(second).gas_price > 1.1 * payload_of(first).gas_price
        assert (await rig.settled([first, second])).signed_id == second.id


@each_wallet
@pytest.mark.parametrize("restarts", [False, True])
async def test_a_lagging_node_never_gets_the_last_transaction_signed_again(autojump_clock, tmp_path, wallet, restarts):
    """It would have the same signature, and so pass for a second split that ran."""
    async with transacting(tmp_path, wallet) as rig:
        await trio.sleep(100)
        await rig.run(rig.call("split", 0))
        await trio.sleep(3)
        if restarts:
            await rig.restart()
        rig.faults.node_lag = 30

        with pytest.raises(VenueError, match="behind the chain"):
            await rig.sign_a_split()
        await trio.sleep(30)
        assert (await rig.sign_a_split()).nonce == rig.wallet.nonce == 1


async def test_where_a_node_knows_no_final_block_one_that_is_deep_enough_counts(autojump_clock, tmp_path):
    async with transacting(tmp_path, "safe") as rig:
        refuse_calls_that_hold(b"finalized", rig.faults)
        signed = await rig.sign_a_split()
        await rig.port.send(signed)
        await trio.sleep(30)
        assert await rig.port.fate([signed], []) == MayStillRun(nonce_used=True)

        await trio.sleep(40)

        assert isinstance(await rig.port.fate([signed], []), Ran)
