"""Nonces, repeats and faults, for a client that signs and sends its own transactions."""

import httpx
import pytest
import trio
from eth_abi import decode
from eth_account import Account
from eth_account.messages import encode_defunct
from eth_utils import to_checksum_address

from tests.adapters.sim.node import CONFIG, calldata, events_in, numbers_in, read, rpc
from tests.adapters.sim.sending import ACCOUNT, HEADERS, RELAYED, WALLET_TYPES, Sender
from tests.adapters.sim.test_positions import pair_call
from tests.adapters.sim.trading import units

RELAYED_EVENT = "TransactionRelayed(address,address,address,bytes4,uint8,uint256)"


def split(me, shares=10):
    return pair_call("split", me.world.markets[0], shares)


@pytest.mark.parametrize("wallet_type", WALLET_TYPES)
async def test_the_same_bytes_after_a_lost_reply_do_not_run_again(me, autojump_clock, wallet_type):
    sender = Sender(me, wallet_type)
    signed = sender.sign(split(me), 0)
    me.faults.submit().lose_reply()

    with pytest.raises(httpx.RemoteProtocolError):
        await sender.send(signed)
    again = await sender.send(signed)

    assert again == ("nonce too low" if wallet_type == "eoa" else "batch nonce 0 does not match on-chain nonce 1")
    assert (await sender.nonce_on_chain(), len(sender.wallet.acts)) == (1, 1)


@pytest.mark.parametrize("wallet_type", WALLET_TYPES)
async def test_of_two_signed_under_one_nonce_only_the_first_to_be_mined_runs(me, autojump_clock, wallet_type):
    sender = Sender(me, wallet_type)
    me.faults.relayer_checks_nonces = False
    me.faults.transaction().delay(30)

    late = await sender.send(sender.sign(split(me, 10), 0))
    assert await sender.nonce_on_chain() == 0
    await sender.send(sender.sign(split(me, 7), 0, gwei=110))
    await trio.sleep(31)

    receipt = await sender.receipt(late)
    assert (receipt and receipt["status"]) == {"eoa": None, "proxy": "0x1"}.get(wallet_type, "0x0")
    assert ([act.amount for act in sender.wallet.acts], await sender.nonce_on_chain()) == ([units(7)], 1)


@pytest.mark.parametrize("wallet_type", WALLET_TYPES)
async def test_an_act_by_hand_takes_the_nonce_of_a_transaction_that_waits(me, autojump_clock, wallet_type):
    sender = Sender(me, wallet_type)
    me.faults.transaction().stall()
    await sender.send(sender.sign(split(me), 0))

    sender.wallet.deposit(5)
    assert sender.wallet.transactions[0].status == "pending"
    sender.wallet.withdraw(5)
    await trio.sleep(700)

    assert [act.kind for act in sender.wallet.acts] == ["deposit", "withdrawal"]
    assert sender.wallet.transactions[0].status == ("reverted" if wallet_type == "deposit" else "replaced")
    assert await sender.nonce_on_chain() == 1


@pytest.mark.parametrize(
    ("wallet_type", "setting", "status", "nonce"),
    [
        ("eoa", False, "0x0", 1),
        ("proxy", False, "0x1", 1),
        ("safe", False, "0x0", 0),
        ("safe", True, "0x1", 1),
        ("deposit", False, "0x0", 0),
        ("deposit", True, "0x1", 1),
    ],
)
async def test_a_failed_call_spends_the_nonce_by_the_kind_of_wallet(me, wallet_type, setting, status, nonce):
    sender = Sender(me, wallet_type)
    me.faults.revert_spends_nonce = setting

    receipt = await sender.receipt(await sender.send(sender.sign(split(me, 10_001), 0)))

    assert (receipt["status"], await sender.nonce_on_chain(), sender.wallet.acts) == (status, nonce, [])
    assert len(events_in(receipt, "ExecutionFailure(bytes32,uint256)")) == (wallet_type == "safe" and setting)
    assert [numbers_in(log)[1] for log in events_in(receipt, RELAYED_EVENT)] == ([1] if wallet_type == "proxy" else [])


async def test_a_deposit_wallet_logs_its_nonce_and_a_safe_the_hash_that_was_signed(me):
    deposit, safe = Sender(me, "deposit"), Sender(me, "safe")
    deposit.wallet.withdraw(1)
    receipt = await deposit.receipt(await deposit.send(deposit.sign(split(me), 1)))
    (log,) = events_in(receipt, "BatchExecuted(uint256)")
    found = await rpc(me, "eth_getLogs", {"fromBlock": "earliest", "address": log["address"], "topics": log["topics"]})
    assert (found, log["address"], int(log["topics"][1], 16)) == ([log], deposit.wallet.address, 1)

    signed = safe.sign(split(me), 0)
    (log,) = events_in(await safe.receipt(await safe.send(signed)), "ExecutionSuccess(bytes32,uint256)")
    signature = bytes.fromhex(signed["signature"][2:])
    message = encode_defunct(numbers_in(log)[0].to_bytes(32))
    assert Account.recover_message(message, signature=signature[:64] + bytes([signature[64] - 4])) == ACCOUNT.address


async def test_a_proxys_nonce_and_signature_are_in_the_relay_call_and_its_gas_limit_binds(me):
    sender = Sender(me, "proxy")
    await sender.send(sender.sign(split(me), 0, gas=200_000))
    signed = sender.sign(split(me), 1)

    row = await rpc(me, "eth_getTransactionByHash", await sender.send(signed))

    types = ["address", "address", "bytes", *["uint256"] * 4, "bytes", "bytes"]
    *_, nonce, signature, _ = decode(types, bytes.fromhex(row["input"][10:]))
    assert (nonce, "0x" + signature.hex()) == (1, signed["signature"])
    assert [each.error for each in sender.wallet.transactions] == ["out of gas", ""]


async def test_an_eoa_replaces_only_for_a_tenth_more_and_a_later_nonce_waits_for_the_gap(me, autojump_clock):
    sender = Sender(me, "eoa")
    me.faults.transaction().stall()
    stuck = sender.sign(split(me, 1), 0)
    await sender.send(stuck)
    to, data = split(me, 3)
    fees = {"maxFeePerGas": 200 * 10**9, "maxPriorityFeePerGas": 30 * 10**9, "gas": 600_000}
    typed = ACCOUNT.sign_transaction({"to": to_checksum_address(to), "data": data, "nonce": 1, "chainId": 137} | fees)
    await sender.send("0x" + typed.raw_transaction.hex())

    assert await sender.send(stuck) == "already known"
    assert await sender.send(sender.sign(split(me, 2), 0, gwei=109)) == "replacement transaction underpriced"
    assert (await rpc(me, "eth_getTransactionCount", ACCOUNT.address, "pending"), sender.wallet.acts) == ("0x2", [])
    await sender.send(sender.sign(split(me, 2), 0, gwei=110))

    assert [act.amount for act in sender.wallet.acts] == [units(2), units(3)]
    assert sender.wallet.gas == units(10) - 550_000 * (110 + 100) // 1000


@pytest.mark.parametrize("wallet_type", RELAYED)
async def test_the_relayer_gives_a_resent_transaction_a_new_id_and_lists_both(me, wallet_type):
    sender = Sender(me, wallet_type)
    signed = sender.sign(split(me), 0)
    me.faults.transaction().drop()

    hashes = [await sender.send(signed) for _ in range(2)]

    rows = (await me.http.get("/relayer/transactions", headers=HEADERS)).json()
    assert [(row["state"], row["transactionHash"]) for row in rows] == [
        ("STATE_CONFIRMED", hashes[1]),
        ("STATE_EXECUTED", hashes[0]),
    ]
    assert (len({row["transactionID"] for row in rows}), {row["signature"] for row in rows}) == (
        2,
        {signed["signature"]},
    )


async def test_the_relayer_refuses_a_short_deadline_a_blocked_call_and_everything_while_it_is_down(me):
    sender = Sender(me, "deposit")
    assert await sender.send(sender.sign(split(me), 0, life=9)) == "deadline too soon"
    assert (await sender.send(sender.sign((CONFIG.neg_risk_adapter, "0x"), 0))).startswith("call blocked: call[0]")
    me.faults.blocked_targets = {CONFIG.collateral_adapter}
    assert (await sender.send(sender.sign(split(me), 0))).startswith("call blocked")
    me.faults.relayer_down = True
    assert await sender.send(sender.sign(split(me), 0)) == "service unavailable"
    assert sender.wallet.transactions == []


async def test_a_lagging_node_and_relayer_show_the_chain_as_it_was(me, autojump_clock):
    sender = Sender(me, "deposit")
    me.faults.node_lag = me.faults.relayer_nonce_lag = 10
    sent = await sender.send(sender.sign(split(me), 0))

    async def seen():
        cash = await read(me, CONFIG.collateral_token, "uint256", "balanceOf(address)", sender.wallet.address)
        logs = await rpc(me, "eth_getLogs", {"fromBlock": "earliest"})
        nonces = await sender.nonce_on_chain(), await sender.nonce_at_relayer()
        return cash, nonces, bool(logs), bool(await sender.receipt(sent))

    assert await seen() == (units(10_000), (0, 0), False, False)
    assert int((await rpc(me, "eth_getBlockByNumber", "latest", False))["timestamp"], 16) <= me.world.now - 10
    await trio.sleep(10)
    assert await seen() == (units(9990), (1, 1), True, True)

    block = int((await sender.receipt(sent))["blockNumber"], 16)
    call = {"to": sender.wallet.address, "data": calldata("nonce()")}
    assert [int(await rpc(me, "eth_call", call, hex(each)), 16) for each in (block - 1, block)] == [0, 1]
    assert await rpc(me, "eth_call", call, hex(block + 1)) == "header not found"
    me.faults.node_log_blocks = 100
    assert "too large" in await rpc(me, "eth_getLogs", {"fromBlock": "earliest"})
    me.faults.node_has_logs = False
    assert "does not exist" in await rpc(me, "eth_getLogs", {})
