"""Reads from Gamma's rows what the chain calls a neg-risk event and its markets, which a convert needs.

In protocol v1, a market's `questionID` is the event's `negRiskMarketID` with the market's index as its last byte. In
v2, a token's id holds the event's id, the number of its markets, and the market's index.

Nothing here raises. An event whose ids are odd can still be traded, and only cannot be converted.
"""

import re
from collections.abc import Mapping

import attrs
import msgspec

from pm_engine.adapters.polymarket.row_details import RowDetails, short_text
from pm_engine.engine.amounts import MICRO
from pm_engine.engine.records.markets import Event, Market

MICROS_A_BIP = 100
V2_EVENT_BYTES = 29  # of a token's id. Two bytes of index follow, and one of outcome
V2_MARKET_COUNT = slice(17, 19)


def question_index(version: str, token_id: str, row: RowDetails) -> int | None:
    if version == "v2":
        position = _position(token_id)
        return int.from_bytes(position[V2_EVENT_BYTES:-1]) if position else None
    question = _word(row.get("questionID"))
    return question[-1] if question else None


def with_convert_terms(event: Event, row: RowDetails, market_rows: Mapping[str, msgspec.Raw]) -> Event:
    """The event with its id on the chain and its fee, if every market agrees on that id and has an index of its own."""
    indexes = {market.question_index for market in event.markets}
    if not event.neg_risk or None in indexes or len(indexes) < len(event.markets):
        return event
    ids = {_event_id(market, market_rows[market.id]) for market in event.markets}
    if len(ids) != 1 or not (event_id := ids.pop()):
        return event
    if len(event_id) == V2_EVENT_BYTES:
        other = event_id + event_id[V2_MARKET_COUNT] + b"\x00"  # its index follows those of the markets
        return attrs.evolve(event, neg_risk_id="0x" + event_id.hex(), other_token_id=str(int.from_bytes(other)))
    fee = min(round(row.figure("negRiskFeeBips") * MICROS_A_BIP), MICRO)
    return attrs.evolve(event, neg_risk_id="0x" + event_id.hex(), convert_fee=fee)


def _event_id(market: Market, raw: msgspec.Raw) -> bytes:
    """The id of the event that this market belongs to on the chain. Empty if its row contradicts itself."""
    if market.outcome_names[0] == "No":  # on the chain, No is the second outcome
        return b""
    if market.version == "v2":
        event_id = _position(market.token_ids[0])[:V2_EVENT_BYTES]
        return event_id if (market.question_index or 0) < int.from_bytes(event_id[V2_MARKET_COUNT]) else b""
    row = RowDetails(raw)
    event_id = _word(row.get("questionID"))[:-1] + b"\x00"
    return event_id if _word(row.get("negRiskMarketID")) in (event_id, b"") else b""


def _position(token_id: str) -> bytes:
    """A token's id as 32 bytes. Empty if it is no such number."""
    if re.fullmatch(r"[0-9]{1,78}", token_id) and int(token_id) < 2**256:
        return int(token_id).to_bytes(32)
    return b""


def _word(value: object) -> bytes:
    text = short_text(value)
    return bytes.fromhex(text[2:]) if re.fullmatch(r"0x[0-9a-fA-F]{64}", text) else b""
