"""The ids and the fee that a convert needs, from Gamma's rows."""

import json

import pytest

from pm_engine.adapters.polymarket.rows import read_event
from tests.kit.captures import gamma_rows
from tests.kit.payloads import event_row, market_row

GROUP = "0x" + "ab" * 31
V2_EVENT = bytes([2]) + b"\xcd" * 16 + (2).to_bytes(2) + bytes(10)


def read(*markets, **fields):
    rows = [market_row(str(place)) | {"negRisk": True} | market for place, market in enumerate(markets)]
    return read_event(json.dumps(event_row("e", *rows, **fields)).encode())[0]


def v1(index, group=GROUP):
    return {"negRiskMarketID": group + "00", "questionID": f"{group}{index:02x}"}


def v2_token(index, outcome):
    return str(int.from_bytes(V2_EVENT + index.to_bytes(2) + bytes([outcome])))


def v2(index):
    return {"version": "v2", "positionIds": [v2_token(index, 0), v2_token(index, 1)]}


def test_real_neg_risk_events_can_be_converted(captures):
    rows = [row for path in sorted(captures.glob("gamma/event*.json")) for row in gamma_rows(path)]
    rows = [row for row in rows if row.get("negRisk") and row.get("negRiskMarketID") and row.get("markets")]
    assert rows
    for row in rows:
        event, _ = read_event(json.dumps(row).encode())
        assert (event.neg_risk_id, event.convert_fee) == (row["negRiskMarketID"], 0)
        assert all(market.question_index == int(market.raw["questionID"][-2:], 16) for market in event.markets)


def test_the_index_is_the_questions_last_byte_and_not_its_place_in_the_listing():
    event = read(v1(7), v1(0), negRiskFeeBips=25)

    assert [market.question_index for market in event.markets] == [7, 0]
    assert (event.neg_risk_id, event.convert_fee, event.why_not_convertible()) == (GROUP + "00", 2500, None)


def test_a_v2_event_takes_its_ids_from_the_tokens_and_has_no_fee():
    event = read(v2(1), v2(0), negRiskFeeBips=25)

    assert [market.question_index for market in event.markets] == [1, 0]
    assert (event.neg_risk_id, event.other_token_id, event.convert_fee) == ("0x" + V2_EVENT.hex(), v2_token(2, 0), 0)


@pytest.mark.parametrize(
    "second",
    [v1(0), v1(1, "0x" + "ef" * 31), {}, {"questionID": 5}, v1(1) | {"negRiskMarketID": "0x" + "00" * 32}, v2(1)],
)
def test_odd_ids_cost_the_convert_and_not_the_markets(second):
    event = read(v1(0), second)

    assert len(event.markets) == 2
    assert event.why_not_convertible() == "the listing does not give the ids that a convert needs"
