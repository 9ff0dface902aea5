"""Explains what happened to an order, an operation, a position or a market, from what was stored."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path

from pm_engine.adapters.store.folder import reading
from pm_engine.adapters.store.lineage import LATEST_ROWS, LineageReader, StoredRow
from pm_engine.config.settings_file import read_settings
from pm_engine.engine.amounts import dollars, plain
from pm_engine.engine.records.operations import BY_HAND
from pm_engine.formatting.display import noted_figures, printable, state_of

SETTLEMENTS = {"CONFIRMED": "settled", "FAILED": "failed to settle, and was reversed"}


def explain(config: Path, subject: str) -> bool:
    found, lines = explanation_of(read_settings(config).data_dir, subject)
    print(*lines, sep="\n")
    return found


def explanation_of(folder: Path, subject: str) -> tuple[bool, list[str]]:
    """Whether exactly one thing matches the subject, and the lines that explain it."""
    with reading(folder) as connection:
        found, lines = (
            _tell(LineageReader(connection), subject.strip()) if connection else (False, ["Nothing has run yet."])
        )
    return found, [printable(line) for line in lines]


def _tell(store: LineageReader, subject: str) -> tuple[bool, list[str]]:
    if position := store.position(subject):
        return True, list(_position(store, position))
    if operation := store.operation(subject.lower()):
        return True, list(_operation(store, operation))
    orders = store.orders_starting(subject.lower()) if subject.lower().startswith("0x") else []
    markets = [] if orders else store.markets_named(subject)
    if len(orders) + len(markets) == 1:
        return True, list(_order(store, orders[0]) if orders else _market(store, markets[0]))
    if orders or markets:
        names = [f"  {row['id']}  {row['label']}" for row in orders] + [f"  {row['slug']}" for row in markets]
        return False, ["Several match. Name one:", *names]
    never = "A market that was never listed here is outside [universe]; `pm-engine markets` shows what is inside."
    return False, [f"No order, position or market matches {subject!r}.", never]


def _order(store: LineageReader, order: StoredRow) -> Iterator[str]:
    yield f"Order {order['id'][:12]}: {_terms(order)} of {order['label']}"
    signal = store.signal(order["signal_id"])
    yield from _signal(store, signal)
    reserve = f", reserving {dollars(order['cash'] + order['max_fee'])}" if order["side"] == "BUY" else ""
    yield _at(signal["created_at"], f"Admission passed it{reserve}, and it was stored before it was sent.")
    before: StoredRow = {"state": "NEW", "cancel_reason": "", "ending": None}
    told: set[str] = set()
    for kind, record in store.history(order["signal_id"]):
        if kind == "order":
            yield from (_at(record["updated_at"], text) for text in _changes(before, record))
            before = record
        elif record["settlement"] in SETTLEMENTS:
            yield f"  {'':19}  The fill of {plain(record['shares'])} {SETTLEMENTS[record['settlement']]}."
        elif record["trade_id"] not in told:
            told.add(record["trade_id"])
            yield _at(record["at"], _fill(record))
    yield f"  It is {state_of(order)}, with {plain(order['filled'])} filled."


def _signal(store: LineageReader, signal: StoredRow) -> Iterator[str]:
    yield from _notes(store.notes_before(signal), "noted")
    bid, ask = (plain(signal[key]) if signal[key] else "none" for key in ("seen_bid", "seen_ask"))
    rank = f", rank {signal['seen_rank']}" if signal["seen_rank"] else ""
    who = f"{signal['strategy']}'s stop" if signal["hook"] == "stop" else f"{signal['strategy']}.{signal['hook']}"
    yield _at(
        signal["created_at"], f"{who} saw bid {bid}, ask {ask}{rank} (revision {signal['revision']} of the event)."
    )
    why = f": {signal['reason']}" if signal["reason"] else ", and gave no reason"
    yield f"  {'':19}  It asked for {_terms(signal)} as {signal['role']}{why}."


def _notes(notes: list[StoredRow], verb: str) -> Iterator[str]:
    for note in sorted(notes, key=itemgetter("at")):
        about = f" on {note['label'].partition(' ·')[0]}" if note["token_id"] else ""
        figures = noted_figures(json.loads(note["json"]))
        yield _at(note["at"], f"{note['strategy']} {verb}{about}: {figures}.")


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


def _operation(store: LineageReader, operation: StoredRow) -> Iterator[str]:
    terms = f"{operation['kind']} {plain(operation['shares'])}"
    yield f"Operation {operation['signal_id']}: {terms} of {operation['label']}"
    if operation["hook"] == BY_HAND:
        yield _at(operation["created_at"], f"The wallet's owner made it, with shares of {operation['strategy']}.")
    elif operation["hook"]:
        why = f": {operation['reason']}" if operation["reason"] else ", and gave no reason"
        yield _at(operation["created_at"], f"{operation['strategy']}.{operation['hook']} asked for it{why}.")
    for kind, record in store.history(operation["signal_id"]):
        if kind == "movement":
            yield _at(record["at"], f"{_movement(record)} of {record['label']}{_money_of(record)}.")
        else:
            yield _at(record["updated_at"], _operation_state(record))
    for transaction in operation["transactions"]:
        yield f"  Its receipt: {transaction}"


def _operation_state(operation: StoredRow) -> str:
    detail = operation["detail"].rstrip(".")
    if operation["state"] == "QUEUED":
        what = "next call" if operation["calls_done"] else "transaction"
        return f"It was queued for its {what}, with what it takes reserved" + (f": {detail}." if detail else ".")
    money = f", for {dollars(operation['cash'])} in cash and {dollars(operation['realized'])} realized"
    return {
        "REFUSED": f"It was refused by {operation['refusal']}: {detail}.",
        "SIGNED": "It was stored, and then sent on its way.",
        "DONE": f"It was done{'' if operation['kind'] == 'redeem' else money}.",
        "FAILED": f"It failed: {detail}.",
        "CANCELLED": f"It was cancelled: {detail}.",
    }[operation["state"]]


def _movement(movement: StoredRow) -> str:
    verb = "took" if movement["shares"] < 0 else "brought"
    return f"The {movement['kind']} {verb} {plain(abs(movement['shares']))} shares"


def _money_of(movement: StoredRow) -> str:
    if movement["shares"] > 0:
        return f", at a cost of {dollars(-movement['cash'])}"
    return f", for {dollars(movement['cash'])}, with {dollars(movement['realized'])} realized"


def _position(store: LineageReader, position: StoredRow) -> Iterator[str]:
    yield from _holding(store, position)
    yield from _orders(store, store.orders_of_position(position["id"]))


def _orders(store: LineageReader, orders: list[StoredRow]) -> Iterator[str]:
    if len(orders) == LATEST_ROWS:
        yield f"These are its latest {LATEST_ROWS} orders."
    for order in orders:
        yield ""
        yield from _order(store, order)


def _holding(store: LineageReader, position: StoredRow) -> Iterator[str]:
    state = (
        "closed"
        if position["closed_at"]
        else f"{plain(position['shares'])} held at a cost of {dollars(position['cost'])}"
    )
    yield f"Position {position['id']}: {position['strategy']} in {position['label']}"
    yield f"  {state.capitalize()}, with {dollars(position['realized'])} realized."
    if not position["closed_at"] and (stop := store.stop(position["token_id"])):
        yield f"  It is being left: {stop['latched']}." if stop["latched"] else f"  It has a stop at {stop['below']:g}."
    for adopted in store.adoptions(position["id"]):
        what = f"{plain(adopted['shares'])} shares for {dollars(adopted['cash'])}"
        yield _at(adopted["at"], f"{adopted['who']} adopted {what}: {adopted['basis']}.")
    for moved in store.movements(position["id"]):
        yield _at(moved["at"], f"{_movement(moved)}{_money_of(moved)} ({moved['signal_id']}).")
    for gone in store.disposals(position["id"]):
        yield _at(gone["at"], f"{plain(gone['shares'])} shares brought {dollars(gone['cash'])}: {gone['cause']}.")


def _market(store: LineageReader, market: StoredRow) -> Iterator[str]:
    yield f"{market['question']}  ({market['slug']})"
    shown = f"Its event passes the filters of {market['shown_to'] or 'no strategy'}."
    yield _at(market["at"], f"The venue listed it as {market['state']}. {shown}")
    orders = store.orders_of_market(market["id"])
    skips = store.of_market("skips", market["id"])
    refusals = store.of_market("signals", market["id"], "refusal is not null")
    yield from _notes(store.notes_of_market(market), "last noted")
    for skip in skips:
        yield _at(
            skip["at"], f"{skip['strategy']} last passed over {skip['label'].partition(' ·')[0]}: {skip['reason']}."
        )
    for signal in {(row["strategy"], row["token_id"], row["refusal"]): row for row in refusals}.values():
        yield from _signal(store, signal)
        yield f"  {'':19}  It was refused by {signal['refusal']}: {signal['detail']}."
    operations = store.operations_of_market(market)
    if not (orders or skips or refusals or operations):
        yield "  No strategy has asked for anything here."
    for position in store.of_market("positions", market["id"]):
        yield ""
        yield from _holding(store, position)
    for operation in operations:
        yield ""
        yield from _operation(store, operation)
    yield from _orders(store, orders)


def _terms(order_spec: StoredRow) -> str:
    return (
        f"{order_spec['side']} {plain(order_spec['shares'])} @ {plain(order_spec['price'])} {order_spec['order_type']}"
    )


def _at(seconds: float, text: str) -> str:
    return f"  {datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}  {text}"
