"""Our calldata, signatures and relayer requests beside polymarket-client's, byte for byte."""

import json
from types import SimpleNamespace

import attrs
import eth_abi
import pytest
from eth_account import Account
from eth_utils import function_signature_to_4byte_selector, to_checksum_address
from polymarket._internal.actions.relayer import calls as sdk
from polymarket._internal.actions.relayer import gasless
from polymarket._internal.environment import PRODUCTION_CONFIG as CONFIG

from pm_engine.adapters.polymarket.chain import Block
from pm_engine.adapters.polymarket.contract_calls import ContractCall, encode
from pm_engine.adapters.polymarket.sending.deposit import DepositScheme
from pm_engine.adapters.polymarket.sending.eoa import sign_transaction
from pm_engine.adapters.polymarket.sending.proxy import ProxyScheme
from pm_engine.adapters.polymarket.sending.safe import SafeScheme
from pm_engine.adapters.polymarket.sending.scheme import Slot, payload_of
from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.adapters.sim.chain.outer_calls import factory_call
from pm_engine.adapters.sim.chain.state import Call
from pm_engine.engine.records.chain import ChainCall
from pm_engine.engine.records.markets import Event, Market
from tests.kit.live import WALLETS
from tests.kit.rig import EPOCH, PRIVATE_KEY

KEY = bytes.fromhex(PRIVATE_KEY[2:])
SHARES = 12_345_678
NONCE = 300
GAS = 345_678
RELAY = to_checksum_address("0x" + "7b" * 20)

V1_EVENT_ID = b"\xab" * 31 + b"\x00"
V2_EVENT_ID = b"\x02" + b"\xcd" * 16 + (300).to_bytes(2) + bytes(10)
V2_CONDITION = V2_EVENT_ID + (258).to_bytes(2)
PLAIN = Market(id="0x" + "1c" * 32, question="", token_ids=("1", "2"))
NEG_RISK = attrs.evolve(PLAIN, neg_risk=True, question_index=0)
V2 = Market(
    id="0x" + V2_CONDITION.hex() + "00",
    question="",
    token_ids=tuple(str(int.from_bytes(V2_CONDITION + bytes([outcome]))) for outcome in (0, 1)),
    version="v2",
    neg_risk=True,
    question_index=258,
)
V1_EVENT = Event(id="1", markets=(NEG_RISK,), neg_risk=True, neg_risk_id="0x" + V1_EVENT_ID.hex())
V2_EVENT = Event(id="2", markets=(V2,), neg_risk=True, neg_risk_id="0x" + V2_EVENT_ID.hex())


def call(kind, *markets, **fields):
    event = V1_EVENT if markets and markets[0].version == "v1" else V2_EVENT
    return ChainCall(**{"kind": kind, "event": event, "markets": markets, "shares": SHARES} | fields)


def as_ours(sdks):
    return ContractCall(to_checksum_address(sdks.to), bytes.fromhex(sdks.data[2:]))


def as_sdks(ours):
    return sdk.TransactionCall(to=ours.to, data="0x" + ours.data.hex())


@pytest.mark.parametrize(
    ("market", "adapter"), [(PLAIN, CONFIG.collateral_adapter), (NEG_RISK, CONFIG.neg_risk_collateral_adapter)]
)
def test_v1_calls_are_the_sdks(market, adapter):
    terms = {"collateral": CONFIG.collateral_token, "condition_id": market.id}

    assert encode(call("split", market)) == as_ours(sdk.ctf_split_position_call(target=adapter, amount=SHARES, **terms))
    assert encode(call("merge", market)) == as_ours(
        sdk.ctf_merge_positions_call(target=adapter, amount=SHARES, **terms)
    )
    assert encode(call("redeem", market)) == as_ours(sdk.ctf_redeem_positions_call(ctf=adapter, **terms))


def test_v2_calls_are_the_sdks():
    terms = {"router": CONFIG.protocol_v2_router, "condition_id": V2.id, "amount": SHARES}

    assert encode(call("split", V2)) == as_ours(sdk.router_split_call(**terms))
    assert encode(call("merge", V2)) == as_ours(sdk.router_merge_call(**terms))
    for outcome, token_id in enumerate(V2.token_ids):
        redemption = sdk.router_redeem_call(outcome_index=outcome, **terms)
        assert encode(call("redeem", V2, token_id=token_id)) == as_ours(redemption)


def test_calls_that_the_sdk_lacks_follow_the_contracts_published_signatures():
    def by_abi(contract, name, **arguments):
        selector = function_signature_to_4byte_selector(f"{name}({','.join(arguments)})")
        return contract, selector + eth_abi.encode(list(arguments), list(arguments.values()))

    last = attrs.evolve(NEG_RISK, question_index=255)
    third = attrs.evolve(NEG_RISK, question_index=2)
    selector = function_signature_to_4byte_selector("convertPositions(bytes32,uint256,uint256)")
    v1_convert = selector + V1_EVENT_ID + (2**255 + 0b101).to_bytes(32) + SHARES.to_bytes(32)
    router = CONFIG.protocol_v2_router

    assert encode(call("convert", last, NEG_RISK, third)) == (CONFIG.neg_risk_collateral_adapter, v1_convert)
    assert encode(call("convert", V2)) == by_abi(router, "convert", bytes29=V2_EVENT_ID, uint16=258, uint256=SHARES)
    assert encode(call("merge_set")) == by_abi(router, "horizontalMerge", bytes29=V2_EVENT_ID, uint256=SHARES)


@pytest.mark.parametrize(
    ("senseless", "why"),
    [
        (call("merge_set", event=V1_EVENT), "only a protocol v2 event"),
        (call("convert", V2, V2), "one market, not 2"),
        (call("convert", PLAIN), "no index"),
        (call("convert", NEG_RISK, event=attrs.evolve(V1_EVENT, neg_risk_id="")), "does not give the ids"),
        (call("redeem", V2, token_id="7"), "not of that market"),
        (call("split", attrs.evolve(PLAIN, id="0x" + "1c" * 33)), "longer than 32 bytes"),
    ],
)
def test_a_call_that_makes_no_sense_is_not_encoded(senseless, why):
    with pytest.raises(ValueError, match=why):
        encode(senseless)


def returning(value):
    async def answer(*arguments, **options):
        return value

    return answer


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("wallet", "sdk_type"), [("deposit", "DEPOSIT_WALLET"), ("safe", "GNOSIS_SAFE"), ("proxy", "POLY_PROXY")]
)
async def test_a_relayer_request_is_the_sdks(wallet, sdk_type, count, monkeypatch):
    calls = [encode(each) for each in (call("split", PLAIN), call("convert", V2), call("merge_set"))][:count]
    identity = Identity(KEY, wallet, getattr(WALLETS, wallet))
    chain = SimpleNamespace(estimate_gas=returning(GAS))
    scheme = {
        "deposit": DepositScheme(identity, chain, lambda: EPOCH),
        "safe": SafeScheme(identity, chain),
        "proxy": ProxyScheme(identity, chain, returning(RELAY)),
    }[wallet]
    monkeypatch.setattr(gasless, "time", SimpleNamespace(time=lambda: EPOCH))
    context = SimpleNamespace(
        wallet_type=sdk_type,
        wallet=identity.funder,
        signer=Account.from_key(KEY),
        signer_type="OWNER",
        environment_config=CONFIG,
        relayer=SimpleNamespace(get_json=returning({"address": RELAY, "nonce": str(NONCE)})),
        rpc=SimpleNamespace(eth_estimate_gas=returning(GAS)),
    )

    signed = await scheme.sign(calls, Slot(NONCE, Block(1, EPOCH - 2), ()))
    sdks = await gasless.build_signed_payload_for_wallet_type(
        context, calls=[as_sdks(each) for each in calls], metadata="pm-engine"
    )

    assert payload_of(signed).body == json.dumps(sdks, separators=(",", ":"))


@pytest.mark.parametrize("nonce", [0, 1, 127, 128, *range(2**16, 2**16 + 400, 100)])
@pytest.mark.parametrize("data", [b"", b"\x00", b"\x80", bytes(55), bytes(56), bytes(range(256)) * 2], ids=len)
def test_an_eoas_transaction_is_that_of_the_library_which_the_sdk_uses(nonce, data):
    to = CONFIG.protocol_v2_router
    fields = {"to": to, "value": 0, "data": data, "gas": GAS, "gasPrice": 30 * 10**9, "nonce": nonce, "chainId": 137}

    *_, raw = sign_transaction(Identity(KEY), ContractCall(to, data), nonce, GAS, 30 * 10**9)

    assert raw == Account.from_key(KEY).sign_transaction(fields).raw_transaction


def test_the_simulators_call_of_the_deposit_factory_follows_its_published_signature():
    calls = [Call(CONFIG.protocol_v2_router.lower(), b"\x01" * size) for size in (4, 64, 33)]
    types = ["(address,uint256,uint256,(address,uint256,bytes)[])[]", "bytes[]"]
    batch = (WALLETS.deposit, NONCE, EPOCH, [(each.to, 0, each.data) for each in calls])
    selector = function_signature_to_4byte_selector(f"proxy({','.join(types)})")

    outer = factory_call(WALLETS.deposit, NONCE, EPOCH, calls, b"\x02" * 65)

    assert outer.data == selector + eth_abi.encode(types, [[batch], [b"\x02" * 65]])
