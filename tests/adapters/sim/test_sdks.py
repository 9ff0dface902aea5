"""Both official SDKs trade on the simulator over loopback, with nothing changed but their URLs."""

import asyncio
import time
from decimal import Decimal
from functools import partial

import py_clob_client_v2 as v2
import pytest
import trio
from eth_account import Account
from polymarket import AsyncSecureClient, RelayerApiKey, SecureClient
from polymarket._internal.environment import PRODUCTION_CONFIG
from polymarket.calls import TransactionCall, ctf_redeem_positions_call, merge_v2_call, redeem_v2_call, split_v2_call
from polymarket.errors import PolymarketError, TransactionFailedError
from polymarket.streams import CryptoPriceSpec, MarketSpec, SportsSpec, UserSpec

from pm_engine.sim import Script, scripted, serve, wallets_of
from tests.adapters.sim.node import calldata
from tests.adapters.sim.trading import KEY, units
from tests.kit.sdk import environment

SIGNER = Account.from_key(KEY).address
WALLET_TYPES = ["eoa", "proxy", "safe", "deposit"]
EXCHANGES = [Script(fee_rate=0.04), Script(fee_rate=0.04, neg_risk=True), Script(fee_rate=0.04, version="v2")]
TIMEOUT_SECONDS = 30  # only a hang takes this long

in_thread = trio.to_thread.run_sync
in_trio = trio.from_thread.run_sync


@pytest.fixture
def world():
    world = scripted(*EXCHANGES, now=time.time())
    world.faults.settlement_lag = 0
    world.faults.clock_offset = 10  # the SDKs stamp requests by the host's clock, which must not get ahead
    for market in world.markets:
        world.outsider.rest(market.yes, "SELL", 0.5, 100)
        world.outsider.rest(market.yes, "BUY", 0.45, 100)
    return world


@pytest.fixture
async def address(nursery, world):
    return await nursery.start(serve, world)


def wallet_of(world, wallet_type):
    wallet = world.wallet(getattr(wallets_of(SIGNER), wallet_type))
    wallet.set_allowlisted(wallet_type == "eoa")
    return wallet


def assert_traded_on_every_exchange(world, wallet):
    """Ten shares were bought at 0.50 and five sold at 0.45, each with its fee, and a bid was cancelled."""
    assert wallet.shares == {market.yes: units(5) for market in world.markets}
    assert wallet.cash == units(10_000) + 3 * (units(2.25) - units(0.0495) - units(5.1))
    assert [order.status for order in wallet.orders] == ["CANCELED", "MATCHED", "MATCHED"] * 3


@pytest.mark.parametrize("wallet_type", WALLET_TYPES)
async def test_polymarket_client_places_lists_fills_and_cancels(world, address, wallet_type):
    funder = wallet_of(world, wallet_type).address

    def trade():
        with SecureClient.create(private_key=KEY, wallet=funder, environment=environment(address)) as client:
            for token in (market.yes for market in world.markets):
                bid = client.place_limit_order(asset_id=token, side="BUY", price="0.4", size=10)
                assert [order.id for order in client.list_open_orders().iter_items()] == [bid.order_id]
                assert client.get_order(order_id=bid.order_id).price == Decimal("0.4")
                assert client.cancel_order(order_id=bid.order_id).canceled == (bid.order_id,)
                bought = client.place_market_order(asset_id=token, side="BUY", amount=5)
                assert (bought.status, bought.taking_amount) == ("matched", 10)
                assert client.place_market_order(asset_id=token, side="SELL", shares=5, order_type="FOK").ok
            assert [trade.status for trade in client.list_account_trades().iter_items()] == ["CONFIRMED"] * 6
            assert [position.current_size for position in client.list_positions().iter_items()] == [5] * 3
            assert len(list(client.list_activity().iter_items())) == len(list(client.list_trades().iter_items())) == 6
            assert client.send_order_heartbeat().heartbeat_id
            return client.get_balance_allowance(asset_type="COLLATERAL").balance

    assert await in_thread(trade) == world.wallet(funder).cash
    assert_traded_on_every_exchange(world, world.wallet(funder))


@pytest.mark.parametrize("wallet_type", WALLET_TYPES)
async def test_py_clob_client_v2_places_lists_fills_and_cancels(world, address, wallet_type):
    funder = wallet_of(world, wallet_type).address

    def trade():
        client = v2.ClobClient(
            address.clob_url, 137, KEY, signature_type=WALLET_TYPES.index(wallet_type), funder=funder
        )
        client.set_api_creds(client.create_or_derive_api_key())
        for market in world.markets:
            asset = {"position_id" if market.row["version"] == "v2" else "token_id": market.yes}
            bid = client.create_and_post_order(v2.OrderArgs(side="BUY", price=0.4, size=10, **asset))
            assert [order["id"] for order in client.get_open_orders()] == [bid["orderID"]]
            assert client.cancel_orders([bid["orderID"]])["canceled"] == [bid["orderID"]]
            for side in ("BUY", "SELL"):
                reply = client.create_and_post_market_order(v2.MarketOrderArgs(side=side, amount=5, **asset))
                assert len(reply["transactionsHashes"]) == 1
            assert client.get_market(market.condition_id)["neg_risk"] == market.neg_risk
            assert client.get_fee_rate_bps(market.yes) == 1000
        assert len(client.get_trades()) == 6

    await in_thread(trade)
    assert_traded_on_every_exchange(world, world.wallet(funder))


@pytest.mark.parametrize("wallet_type", [*WALLET_TYPES, "old_deposit"])
async def test_polymarket_client_grants_a_bare_wallet_its_approvals(world, address, wallet_type):
    wallet = wallet_of(world, wallet_type)
    wallet.set_approved(False)
    wallet.set_deployed(wallet_type != "deposit")
    options = {"environment": environment(address), "api_key": RelayerApiKey(key="any", address=SIGNER)}

    def approve():
        with SecureClient.create(private_key=KEY, wallet=wallet.address, **options) as client:
            assert not client.get_trading_approvals_state().is_fully_approved
            # Refused for want of an allowance, the SDK grants that one and tries again.
            assert client.place_limit_order(asset_id=world.markets[0].yes, side="BUY", price="0.4", size=10).ok
            client.setup_trading_approvals()
            assert client.get_trading_approvals_state().is_fully_approved

    await in_thread(approve)
    assert not wallet.approved
    wallet.set_approved(True, PRODUCTION_CONFIG.neg_risk_adapter)  # which the SDK leaves out
    assert wallet.approved
    assert len(wallet.arrivals) == 2


async def test_polymarket_client_finds_its_default_wallet_and_reads_both_streams(world, address):
    token = world.markets[2].yes

    async def listen():
        async with (
            await AsyncSecureClient.create(private_key=KEY, environment=environment(address)) as client,
            await client.subscribe(UserSpec()) as user,
            await client.subscribe(MarketSpec(asset_ids=[token])) as market,
            asyncio.timeout(TIMEOUT_SECONDS),
        ):
            assert client.wallet.lower() == wallets_of(SIGNER).deposit
            book = await anext(market)
            await client.place_limit_order(asset_id=token, side="BUY", price="0.47", size=10)
            in_trio(partial(world.outsider.take, token, "SELL", 0.47, 10))
            return [book, *[await anext(market) for _ in range(4)]], [await anext(user) for _ in range(4)]

    public, private = await in_thread(asyncio.run, listen())

    assert [event.type for event in public] == ["book", "price_change", "price_change", "book", "last_trade_price"]
    assert [event.payload.status for event in private] == ["LIVE", "MATCHED", "MATCHED", "CONFIRMED"]
    assert private[1].payload.maker_orders[0].order_id == private[0].payload.id


def connect(address, wallet, relayer_key="any"):
    api_key = relayer_key and RelayerApiKey(key=relayer_key, address=SIGNER)
    return SecureClient.create(
        private_key=KEY, wallet=wallet.address, environment=environment(address), api_key=api_key
    )


def winner(world, wallet_type):
    """A wallet with ten winning and four losing shares in each market."""
    wallet = wallet_of(world, wallet_type)
    for market in world.markets:
        wallet.set_shares(market.yes, 10)
        wallet.set_shares(market.no, 4)
        world.resolve(market, (1, 0))
    return wallet


@pytest.mark.parametrize("wallet_type", WALLET_TYPES)
async def test_polymarket_client_redeems_in_every_protocol(world, address, wallet_type):
    wallet = winner(world, wallet_type)
    (plain, neg_risk, newer) = world.markets
    router = {"router": PRODUCTION_CONFIG.protocol_v2_router, "condition_id": newer.condition_id}
    through_router = [redeem_v2_call(**router, outcome_index=i, amount=units(n)) for i, n in enumerate((10, 4))]
    astray = ctf_redeem_positions_call(
        ctf=PRODUCTION_CONFIG.conditional_tokens,
        collateral=PRODUCTION_CONFIG.collateral_token,
        condition_id=plain.condition_id,
    )

    def redeem():
        with connect(address, wallet) as client:
            client.execute_transaction(calls=[astray]).wait()
            assert len(list(client.list_positions(status="REDEEMABLE").iter_items())) == 6
            assert client.get_resolutions(condition_ids=[plain.condition_id])[0].payouts == (1, 0)
            outcomes = [client.redeem_positions(condition_id=each.condition_id).wait() for each in (plain, neg_risk)]
            with pytest.raises(PolymarketError, match="No market found"):  # it asks Gamma with no `version`
                client.redeem_positions(condition_id=newer.row["conditionId"])
            outcomes += [client.execute_transaction(calls=[call]).wait() for call in through_router]
            assert sum(each.amount for each in client.list_activity().iter_items()) == 30
            return {outcome.transaction_hash for outcome in outcomes}

    assert await in_thread(redeem) <= {each.transaction_hash for each in wallet.redemptions}
    assert (wallet.cash, wallet.shares) == (units(10_030), {})


@pytest.mark.parametrize(("wallet_type", "complaint"), [("eoa", "insufficient funds"), ("deposit", "(?i)api.?key")])
async def test_polymarket_client_cannot_redeem_with_no_gas_and_no_relayer_key(world, address, wallet_type, complaint):
    wallet = winner(world, wallet_type)
    wallet.set_gas(0)

    def redeem():
        with connect(address, wallet, relayer_key=None) as client, pytest.raises(PolymarketError, match=complaint):
            client.redeem_positions(position_id=world.markets[2].yes)

    await in_thread(redeem)
    assert wallet.transactions == []


@pytest.mark.parametrize("wallet_type", WALLET_TYPES)
async def test_polymarket_client_can_try_again_after_a_revert_and_a_drop(world, address, wallet_type):
    wallet = winner(world, wallet_type)
    world.faults.transaction().revert()
    world.faults.transaction().drop()

    def redeem():
        with connect(address, wallet) as client:
            send = partial(client.redeem_positions, position_id=world.markets[2].yes)
            with pytest.raises(TransactionFailedError):
                send().wait()
            send()
            send().wait()

    await in_thread(redeem)
    assert [each.status for each in wallet.transactions] == ["reverted", "dropped", "confirmed"]
    assert wallet.cash == units(10_010)


@pytest.mark.parametrize("wallet_type", WALLET_TYPES)
async def test_polymarket_client_splits_merges_and_converts_in_every_protocol(world, address, wallet_type):
    wallet = wallet_of(world, wallet_type)
    plain, neg_risk, newer = world.markets
    first, second = world.list_event(Script(markets=2, neg_risk=True))
    router = {"router": PRODUCTION_CONFIG.protocol_v2_router, "condition_id": newer.condition_id}
    event_id = first.event["negRiskMarketID"]
    conversion = calldata("convertPositions(bytes32,uint256,uint256)", bytes.fromhex(event_id[2:]), 0b01, units(5))
    wallet.set_shares(first.no, 5)

    def act():
        with connect(address, wallet) as client:
            for market in plain, neg_risk:
                client.split_position(condition_id=market.condition_id, amount=units(10)).wait()
                client.merge_positions(condition_id=market.condition_id, amount=units(4)).wait()
            batch = [split_v2_call(**router, amount=units(10)), merge_v2_call(**router, amount=units(4))]
            batch.append(TransactionCall(PRODUCTION_CONFIG.neg_risk_collateral_adapter, conversion))
            for calls in [[call] for call in batch] if wallet_type == "eoa" else [batch]:
                client.execute_transaction(calls=calls).wait()
            in_trio(wallet.pay, "YIELD", 2)
            in_trio(wallet.deposit, 3)
            tokens = client.get_token_references(condition_ids=[event_id])
            assert [token.question_index for token in tokens] == [0, 0, 1, 1]
            assert len(list(client.list_positions(status="MERGEABLE").iter_items())) == 6
            return sorted((each.type, each.amount) for each in client.list_activity().iter_items())

    listed = await in_thread(act)

    assert listed == [("CONVERSION", 5), ("DEPOSIT", 3), *[("MERGE", 4)] * 3, *[("SPLIT", 10)] * 3, ("YIELD", 2)]
    pairs = {token: units(6) for market in (plain, neg_risk, newer) for token in (market.yes, market.no)}
    assert (wallet.cash, wallet.shares) == (units(10_000 - 18 + 5), pairs | {second.yes: units(5)})


async def test_polymarket_client_reads_series_prices_and_scores(world, address):
    world.prices.set("btc", 64_000)
    game = world.list_game()

    async def listen():
        async with (
            await AsyncSecureClient.create(private_key=KEY, environment=environment(address)) as client,
            await client.subscribe(SportsSpec()) as scores,
            await client.subscribe(CryptoPriceSpec(symbols=["btcusd"], provider="pyth")) as prices,
            asyncio.timeout(TIMEOUT_SECONDS),
        ):
            in_trio(game.set_score, 1, 0)
            series = [each async for each in client.list_series(slug="nhl").iter_items()]
            return series, await anext(scores), await anext(prices), await anext(prices)

    (series,), score, snapshot, point = await in_thread(asyncio.run, listen())

    assert series.id == game.market.event["series"][0]["id"]
    assert (score.payload.game_id, score.payload.score) == (game.id, "1-0")
    assert (len(snapshot.payload.data), point.payload.source) == (120, "pyth")
    assert abs(point.payload.value - 64_000) < 10
