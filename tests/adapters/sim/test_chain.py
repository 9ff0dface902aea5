import pytest
import trio
from eth_account import Account
from eth_utils import to_checksum_address
from polymarket._internal import wallet as sdk_wallets
from polymarket._internal.actions.relayer import gasless
from polymarket._internal.actions.relayer.signing.deposit_wallet import sign_deposit_wallet_batch
from polymarket.calls import TransactionCall

from pm_engine.sim import Script, wallets_of
from tests.adapters.sim.client import NOW
from tests.adapters.sim.node import CONFIG, calldata, read, rpc
from tests.adapters.sim.trading import KEY, OTHER_KEY, start, units

REVOKE = calldata("approve(address,uint256)", CONFIG.standard_exchange, 0)


@pytest.mark.parametrize("key", [KEY, OTHER_KEY])
def test_wallets_derive_from_a_signer_as_in_the_sdk(key):
    signer = Account.from_key(key).address
    kinds = ("proxy", "safe", "beacon_deposit", "uups_deposit")

    theirs = [getattr(sdk_wallets, f"derive_{kind}_wallet_address")(signer, CONFIG.wallet_derivation) for kind in kinds]

    assert list(map(to_checksum_address, wallets_of(signer).all())) == [signer, *theirs]


async def test_each_ledger_holds_the_shares_of_its_own_protocol(nursery, autojump_clock):
    me = await start(nursery, Script(), Script(version="v2"))
    owner = me.wallet.address
    ids = [int(market.yes) for market in me.world.markets]
    for token, shares in zip(ids, (3, 4), strict=True):
        me.wallet.set_shares(str(token), shares)
    batch = "balanceOfBatch(address[],uint256[])", [owner, owner], ids

    assert await read(me, CONFIG.collateral_token, "uint256", "balanceOf(address)", owner) == units(10_000)
    assert await read(me, CONFIG.conditional_tokens, "uint256[]", *batch) == (units(3), 0)
    assert await read(me, CONFIG.position_manager, "uint256[]", *batch) == (0, units(4))
    assert await read(me, CONFIG.position_manager, "uint256", "balanceOf(address,uint256)", owner, ids[1]) == units(4)
    assert (await me.call("GET", "/balance-allowance", asset_type="CONDITIONAL", token_id=ids[1])).status_code == 400


async def test_only_a_deployed_wallet_has_code(me, autojump_clock):
    wallets = wallets_of(me.wallet.address)
    me.world.wallet(wallets.proxy)
    me.world.wallet(wallets.safe).set_deployed(False)

    assert [await rpc(me, "eth_getCode", each) != "0x" for each in wallets.all()[:3]] == [False, True, False]


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (["eth_mine"], "does not exist"),
        (["eth_getBalance", 7], "Expected `str`"),
        (["eth_call", {"to": CONFIG.collateral_token, "data": "0x70a08231"}], "execution reverted"),
        (["eth_call", {"to": CONFIG.standard_exchange, "data": REVOKE}], "execution reverted"),
        (["eth_sendRawTransaction", "0xf8ff00"], "rlp"),
    ],
)
async def test_a_bad_call_gets_an_error(me, autojump_clock, call, complaint):
    assert complaint in await rpc(me, *call)


async def test_a_transaction_needs_gas_the_right_chain_and_the_next_nonce(me, autojump_clock):
    async def send(**changes):
        fields = {"to": CONFIG.collateral_token, "data": REVOKE, "gas": 60_000, "gasPrice": 10**9, "chainId": 137}
        signed = Account.sign_transaction(fields | {"nonce": 0} | changes, KEY)
        return await rpc(me, "eth_sendRawTransaction", "0x" + signed.raw_transaction.hex())

    me.wallet.set_gas(0)
    assert "insufficient funds" in await send()
    me.wallet.set_gas(1)
    assert await send(chainId=1) == "invalid chain id"
    assert me.wallet.approved

    assert (await rpc(me, "eth_getTransactionReceipt", await send()))["status"] == "0x1"
    assert not me.wallet.approved
    assert int(await rpc(me, "eth_getBalance", me.wallet.address), 16) < 10**18
    assert await send() == "nonce too low"
    assert (await rpc(me, "eth_getTransactionReceipt", await send(nonce=1, data="0x00")))["status"] == "0x0"

    me.faults.transaction().delay(30)
    pending = await send(nonce=2)
    counts = [await rpc(me, "eth_getTransactionCount", me.wallet.address, block) for block in ("latest", "pending")]
    assert (counts, await rpc(me, "eth_getTransactionReceipt", pending)) == (["0x2", "0x3"], None)
    assert await send(nonce=2) == "already known"
    assert await send(nonce=2, data="0x00") == "replacement transaction underpriced"


async def test_the_relayer_wants_a_key_the_owners_signature_and_a_new_nonce_and_runs_all_calls_or_none(
    me, autojump_clock
):
    wallet = me.world.wallet(wallets_of(me.wallet.address).deposit)

    async def submit(*data, key=KEY, nonce="0", relayer_key="any"):
        calls = [TransactionCall(CONFIG.collateral_token, each) for each in data]
        batch = {"wallet": wallet.address, "calls": calls, "nonce": nonce, "deadline": str(int(NOW) + 60)}
        payload = gasless.build_deposit_wallet_payload(
            signer_address=me.wallet.address,
            deposit_wallet_factory=CONFIG.wallet_derivation.deposit_wallet_factory,
            signature=sign_deposit_wallet_batch(Account.from_key(key), chain_id=137, **batch),
            metadata="",
            **batch,
        )
        headers = {"RELAYER_API_KEY": relayer_key, "RELAYER_API_KEY_ADDRESS": me.wallet.address}
        reply = (await me.http.post("/relayer/submit", json=payload, headers=headers)).json()
        return (
            reply.get("error") or (await me.read(f"/relayer/v1/account/transactions/{reply['transactionID']}"))["state"]
        )

    assert await submit(REVOKE, relayer_key="") == "invalid authorization"
    assert await submit(REVOKE, key=OTHER_KEY) == "invalid signature"
    assert await submit(REVOKE, "0x00") == "STATE_FAILED"
    assert wallet.approved
    assert await submit(REVOKE) == "STATE_CONFIRMED"
    assert await submit(REVOKE) == "batch nonce 0 does not match on-chain nonce 1"
    assert await submit(REVOKE, nonce="1") == "STATE_CONFIRMED"
    assert not wallet.approved

    me.faults.transaction().delay(30)
    assert await submit(REVOKE, nonce="2") == "STATE_EXECUTED"
    assert "wallet busy" in await submit(REVOKE, nonce="3")
    await trio.sleep(31)
    me.faults.transaction().delay(30)
    await submit(REVOKE, nonce="3")
    await trio.sleep(31)
    assert [each.error for each in wallet.transactions[-2:]] == ["", "deadline has passed"]


async def test_the_data_api_pages_confirmed_fills_and_has_retired_its_old_routes(me, autojump_clock):
    user = {"user": me.wallet.address}
    me.wallet.rest(me.yes, "BUY", 0.4, 10)
    me.outsider.take(me.yes, "SELL", 0.4, 10)
    me.outsider.rest(me.yes, "SELL", 0.6, 10)
    me.wallet.take(me.yes, "BUY", 0.6, 10)
    assert await me.rows("/data-api/v2/activity", **user) == []
    await trio.sleep(2)

    first = await me.read("/data-api/v2/activity", limit=1, **user)
    last = await me.read("/data-api/v2/activity", limit=1, cursor=first["pagination"]["next_cursor"], **user)
    (position,) = await me.rows("/data-api/v2/positions", **user)

    assert [row["usdc_size"] for row in first["data"] + last["data"]] == [6, 4]
    assert last["pagination"] == {"limit": 1, "offset": 1, "has_more": False, "next_cursor": None}
    assert [row["price"] for row in await me.rows("/data-api/v2/trades", **user)] == [0.6]
    assert (position["current_size"], position["avg_price"]) == (20, 0.5)
    assert await me.rows("/data-api/v2/positions", condition_id="0x" + "00" * 32, **user) == []
    assert (await me.call("GET", "/data-api/positions", **user)).status_code == 410
