"""The story of an order: what was seen and asked for, each answer and fill, and the position that it belongs to."""

import json
from collections.abc import Iterator
from operator import itemgetter

from pm_engine.adapters.store.lineage import LATEST_ROWS, LineageReader, StoredRow
from pm_engine.engine.amounts import dollars, plain
from pm_engine.engine.records.orders import OPERATOR
from pm_engine.engine.records.stops import STOP_HOOK
from pm_engine.formatting.display import noted_figures, state_of
from pm_engine.stories.lines import (
    Line,
    line,
    listed,
    market_link,
    operation_link,
    order_link,
    position_link,
    step,
    strategy_link,
)
from pm_engine.stories.mentions import linked, with_acts

SETTLEMENTS = {"CONFIRMED": "settled", "FAILED": "failed to settle, and was reversed"}


def tell_order(store: LineageReader, order: StoredRow) -> Iterator[Line]:
    yield line("heading", "Order ", order_link(order["id"]), f": {terms_of(order)} of ", market_link(order))
    signal = store.signal(order["signal_id"])
    positions = store.positions_of_order(order)
    acts = store.acts_on(order["id"], order["signal_id"])
    if signal["hook"] == STOP_HOOK:  # an exit is carried out by a stop, so the act was on the position
        earlier = [
            act for held in positions for act in store.acts_on_position(held) if act["at"] <= signal["created_at"]
        ]
        acts = [*earlier, *acts]
    yield from with_acts(store, acts, _course(store, signal, order))
    yield line("fact", f"It is {state_of(order)}, with {plain(order['filled'])} filled.")
    for position in positions:
        yield from _ties(store, order, position)


def tell_orders(store: LineageReader, orders: list[StoredRow]) -> Iterator[Line]:
    if len(orders) == LATEST_ROWS:
        yield line("text", f"These are its latest {LATEST_ROWS} orders.")
    for order in orders:
        yield from tell_order(store, order)


def tell_signal(store: LineageReader, signal: StoredRow) -> Iterator[Line]:
    yield from tell_notes(store.notes_before(signal), "noted")
    bid, ask = (plain(signal[key]) if signal[key] else "none" for key in ("seen_bid", "seen_ask"))
    rank = f", rank {signal['seen_rank']}" if signal["seen_rank"] else ""
    if signal["hook"] == "operator":  # the act before it says who
        yield step(signal["created_at"], f"The bid was {bid}, and the ask {ask}.")
        if signal["strategy"] != OPERATOR:
            yield line("detail", "It counts as an order of ", strategy_link(signal["strategy"]), ".")
        return
    hook = "'s stop" if signal["hook"] == STOP_HOOK else f".{signal['hook']}"
    saw = f"{hook} saw bid {bid}, ask {ask}{rank} (revision {signal['revision']} of the event)."
    yield step(signal["created_at"], strategy_link(signal["strategy"]), saw)
    why = f": {signal['reason']}" if signal["reason"] else ", and gave no reason"
    yield line("detail", f"It asked for {terms_of(signal)} as {signal['role']}", *linked(store, f"{why}."))


def tell_notes(notes: list[StoredRow], verb: str) -> Iterator[Line]:
    for note in sorted(notes, key=itemgetter("at")):
        about = f" on {outcome_of(note)}" if note["token_id"] else ""
        figures = noted_figures(json.loads(note["json"]))
        yield step(note["at"], strategy_link(note["strategy"]), f" {verb}{about}: {figures}.")


def terms_of(order: StoredRow) -> str:
    return f"{order['side']} {plain(order['shares'])} @ {plain(order['price'])} {order['order_type']}"


def outcome_of(record: StoredRow) -> str:
    return str(record["label"].partition(" ·")[0])


def _course(store: LineageReader, signal: StoredRow, order: StoredRow) -> Iterator[Line]:
    yield from tell_signal(store, signal)
    reserve = f", reserving {dollars(order['cash'] + order['max_fee'])}" if order["side"] == "BUY" else ""
    yield step(signal["created_at"], f"Admission passed it{reserve}, and it was stored before it was sent.")
    before: StoredRow = {"state": "NEW", "cancel_reason": "", "ending": None}
    told: set[str] = set()
    for kind, record in store.history(order["signal_id"]):
        if kind == "order":
            yield from (step(record["updated_at"], *linked(store, text)) for text in _changes(before, record))
            before = record
        elif record["settlement"] in SETTLEMENTS:
            yield line("detail", f"The fill of {plain(record['shares'])} {SETTLEMENTS[record['settlement']]}.")
        elif record["trade_id"] not in told:
            told.add(record["trade_id"])
            yield step(record["at"], _fill(record))


def _ties(store: LineageReader, order: StoredRow, position: StoredRow) -> Iterator[Line]:
    """The order's position, and what traded that the other way."""
    buying = order["side"] == "BUY"
    yield line("fact", "Its position is ", position_link(position["id"]), ".")
    others = [order_link(each) for each in store.order_ids_of_position(position["id"], "SELL" if buying else "BUY")]
    for moved in store.movements(position["id"]):
        if (moved["shares"] < 0) == buying:
            others.append(operation_link(moved["signal_id"]))
    if others:
        yield line("fact", f"That position's shares {'left by' if buying else 'came from'} ", *listed(others), ".")


def _changes(before: StoredRow, order: StoredRow) -> Iterator[str]:
    if order["cancel_reason"] and not before["cancel_reason"]:
        yield f"A cancel was asked for: {order['cancel_reason']}."
    if order["ending"] and not before["ending"]:
        yield "The venue said that it no longer rests."
    detail = order["detail"].rstrip(".")
    texts = {
        "PLACED": "The venue accepted it.",
        "AMBIGUOUS_SUBMIT": f"No clear answer came ({detail}), so its reserve was kept.",
        "AMBIGUOUS_CANCEL": f"The cancel had no clear answer ({detail}), so its reserve was kept.",
        "REJECTED": f"It was rejected: {detail}.",
        "CANCELLED": f"It was cancelled: {detail}.",
        "EXPIRED": "It expired.",
    }
    if order["state"] != before["state"] and order["state"] in texts:
        yield texts[order["state"]]


def _fill(fill: StoredRow) -> str:
    profit = ""
    if fill["side"] == "SELL":
        profit = f", for a {'loss' if fill['realized'] < 0 else 'profit'} of {dollars(abs(fill['realized']))}"
    part = "maker" if fill["maker"] else "taker"
    shares, price, fee = (plain(fill[key]) for key in ("shares", "price", "fee"))
    return f"{shares} filled at {price} as {part}, with a fee of ${fee}{profit}."
