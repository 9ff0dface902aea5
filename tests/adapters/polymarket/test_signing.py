"""Our signatures and amounts beside those of both official SDKs. Nothing here uses the network."""

import dataclasses
from decimal import Decimal
from random import Random

import pytest
from eth_account import Account
from hypothesis import given, settings
from hypothesis import strategies as st
from polymarket._internal import wallet as sdk_wallets
from polymarket._internal.actions.orders import limit, market, orders, post, typed_data
from polymarket._internal.actions.orders.context import resolve_order_exchange_address
from polymarket._internal.actions.orders.types import OrderDraft
from polymarket._internal.environment import PRODUCTION_CONFIG
from polymarket._internal.l1_auth import sign_api_key_auth
from py_clob_client_v2.order_utils import ExchangeOrderBuilderV2, Side
from py_clob_client_v2.order_utils.model.order_data_v2 import OrderDataV2
from py_clob_client_v2.signer import Signer

from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.adapters.polymarket.wallets import wallets_of
from pm_engine.engine.records import orders as our_orders
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.terms import RawTerms, fit_terms
from pm_engine.engine.util.structs import asdict

SDK_NAMES = {"eoa": "EOA", "proxy": "POLY_PROXY", "safe": "GNOSIS_SAFE", "deposit": "DEPOSIT_WALLET"}
KEYS = st.integers(1, 2**255).map(lambda number: number.to_bytes(32))
TICKS = [100_000, 10_000, 5_000, 2_500, 1_000, 100]


@st.composite
def wishes(draw):
    tick, side, order_type = (
        draw(st.sampled_from(choices)) for choices in (TICKS, our_orders.Side, our_orders.OrderType)
    )
    price, size = draw(st.integers(1, 10**6 // tick - 1)) * tick, draw(st.integers(5 * 10**6, 10**10))
    in_cash = side is our_orders.Side.BUY and not order_type.rests
    sizes = {"shares": None, "cash": size} if in_cash else {"shares": size}
    return RawTerms(side=side, order_type=order_type, post_only=False, price=price, **sizes), tick


def terms_of(raw_terms, tick):
    return fit_terms(raw_terms, Market(id="m", question="?", token_ids=("1", "2")), tick)


@settings(max_examples=500)
@given(wishes())
def test_amounts_equal_polymarket_clients(drawn):
    raw_terms, tick = drawn
    given = {"price": Decimal(raw_terms.price) / 10**6, "side": str(raw_terms.side), "tick_size": Decimal(tick) / 10**6}
    size = Decimal(raw_terms.shares or raw_terms.cash) / 10**6
    if raw_terms.order_type.rests:
        theirs = limit._compute_limit_order_amounts(size=size, **given)
    else:
        theirs = market._compute_market_order_amounts(amount=size, **given)

    ours = terms_of(raw_terms, tick)
    assert theirs == ((ours.cash, ours.shares) if raw_terms.side is our_orders.Side.BUY else (ours.shares, ours.cash))


@pytest.mark.parametrize("wallet_type", SDK_NAMES)
@pytest.mark.parametrize(("version", "neg_risk"), [("v1", False), ("v1", True), ("v2", False), ("v2", True)])
@settings(max_examples=10)
@given(KEYS, wishes(), st.integers(0, 2**53 - 1), st.integers(0, 2**151), st.integers(17 * 10**8, 2 * 10**9))
def test_orders_equal_both_sdks_byte_for_byte(wallet_type, version, neg_risk, key, drawn, salt, number, second):
    (raw_terms, tick), account = drawn, Account.from_key(key)
    token_id = str(number << 104 | (1 if version == "v2" else 1 << 50))
    funder = next(address for kind, address in wallets_of(account.address) if kind == wallet_type)
    blanks = dict.fromkeys(["signal_id", "strategy", "event_id", "market_id", "label", "tag", "reason"], "")
    order_spec = our_orders.OrderSpec(
        **blanks,
        **asdict(terms_of(raw_terms, tick)),
        revision=0,
        token_id=token_id,
        role=our_orders.Role.DCA,
        side=raw_terms.side,
        order_type=raw_terms.order_type,
        post_only=False,
        created_at=second,
        expires_at=second + 200 if raw_terms.order_type == "GTD" else None,
    )
    listed = Market(id="m", question="?", token_ids=(token_id, "2"), version=version, neg_risk=neg_risk)
    ours = Identity(key, wallet_type, funder.lower()).sign_order(order_spec, listed, salt=salt, clock_offset=0)

    exchange = resolve_order_exchange_address(PRODUCTION_CONFIG, asset_id=token_id, neg_risk=neg_risk)
    gives, takes = (
        (order_spec.cash, order_spec.shares) if raw_terms.side == "BUY" else (order_spec.shares, order_spec.cash)
    )
    draft = OrderDraft(
        chain_id=137,
        exchange_address=exchange,
        expiration=second + 265 if order_spec.expires_at else 0,
        funder_address=funder,
        offered_amount=gives,
        order_type=str(raw_terms.order_type),
        side=str(raw_terms.side),
        signer=account.address,
        requested_amount=takes,
        asset_id=token_id,
    )
    unsigned = orders.create_unsigned_order(draft, wallet=funder, wallet_type=SDK_NAMES[wallet_type])
    unsigned = dataclasses.replace(unsigned, salt=salt, timestamp=second * 1000)
    plain = account.sign_typed_data(full_message=typed_data.build_order_typed_data(unsigned)).signature.to_0x_hex()
    signed = orders.create_signed_order(unsigned, typed_data.build_order_signature(unsigned, plain))
    assert ours.fields == post.build_post_order_request(signed, owner_api_key="key")[1]["order"]

    builder = ExchangeOrderBuilderV2(exchange, 137, Signer(key.hex(), 137), lambda: salt, unsigned.protocol_version)
    data = OrderDataV2(
        *(funder, token_id, str(gives), str(takes), Side[raw_terms.side], unsigned.signer, unsigned.signature_type),
        timestamp=str(second * 1000),
    )
    assert ours.fields["signature"] == builder.build_signed_order(data).signature
    assert ours.id == builder.build_order_hash(builder.build_order_typed_data(builder.build_order(data)))


@given(KEYS, st.integers(10**9, 2 * 10**9), st.integers(0, 10**5))
def test_the_proof_for_an_api_key_equals_polymarket_clients(key, timestamp, nonce):
    theirs = sign_api_key_auth(Account.from_key(key), chain_id=137, timestamp=timestamp, nonce=nonce)
    assert (Identity(key).address, Identity(key).attest(timestamp, nonce)) == (theirs.address, theirs.signature)


@pytest.mark.parametrize("seed", range(5))
def test_a_keys_wallets_are_those_that_the_sdk_derives(seed):
    owner, config = Identity(Random(seed).randbytes(32)).address, PRODUCTION_CONFIG.wallet_derivation
    assert wallets_of(owner) == [
        ("eoa", owner),
        ("proxy", sdk_wallets.derive_proxy_wallet_address(owner, config)),
        ("safe", sdk_wallets.derive_safe_wallet_address(owner, config)),
        ("deposit", sdk_wallets.derive_beacon_deposit_wallet_address(owner, config)),
        ("deposit", sdk_wallets.derive_uups_deposit_wallet_address(owner, config)),
    ]
