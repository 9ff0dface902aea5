"""The story of a split, a merge, a convert or a redemption."""

from collections.abc import Iterator

from pm_engine.adapters.store.lineage import LineageReader, StoredRow
from pm_engine.engine.amounts import dollars, plain
from pm_engine.engine.records.operations import BY_HAND
from pm_engine.engine.records.stops import STOP_HOOK
from pm_engine.stories.lines import (
    Line,
    Link,
    Part,
    line,
    listed,
    market_link,
    operation_link,
    position_link,
    step,
    strategy_link,
)
from pm_engine.stories.mentions import linked, with_acts


def tell_operation(store: LineageReader, operation: StoredRow) -> Iterator[Line]:
    terms = f": {operation['kind']} {plain(operation['shares'])} of "
    yield line("heading", "Operation ", operation_link(operation["signal_id"]), terms, *markets_of(store, operation))
    yield from with_acts(store, store.acts_on(operation["signal_id"]), _course(store, operation))
    for transaction in operation["transactions"]:
        yield line("fact", "Its receipt: ", Link("transaction", transaction, transaction))


def markets_of(store: LineageReader, operation: StoredRow) -> list[Part]:
    """A convert may take the No of several markets, of which its label names only the first."""
    if len(operation["market_ids"]) == 1:
        return [market_link(operation)]
    markets = filter(None, map(store.market, operation["market_ids"]))
    return listed([Link("market", market["id"], f"No · {market['question']}") for market in markets])


def _course(store: LineageReader, operation: StoredRow) -> Iterator[Line]:
    strategy = strategy_link(operation["strategy"])
    if operation["hook"] == BY_HAND:
        yield step(operation["created_at"], "The wallet's owner made it, with shares of ", strategy, ".")
    elif operation["hook"]:
        why = f": {operation['reason']}" if operation["reason"] else ", and gave no reason"
        hook = "'s exit" if operation["hook"] == STOP_HOOK else f".{operation['hook']}"
        yield step(operation["created_at"], strategy, f"{hook} asked for it", *linked(store, f"{why}."))
    for kind, record in store.history(operation["signal_id"]):
        if kind == "movement":
            moved = f"{shares_moved(record)} of ", market_link(record), money_moved(record)
            yield step(record["at"], *moved, " (position ", position_link(record["position_id"]), ").")
        else:
            yield step(record["updated_at"], *linked(store, _state(record)))


def _state(operation: StoredRow) -> str:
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


def shares_moved(movement: StoredRow) -> str:
    verb = "took" if movement["shares"] < 0 else "brought"
    return f"The {movement['kind']} {verb} {plain(abs(movement['shares']))} shares"


def money_moved(movement: StoredRow) -> str:
    if movement["shares"] > 0:
        return f", at a cost of {dollars(-movement['cash'])}"
    return f", for {dollars(movement['cash'])}, with {dollars(movement['realized'])} realized"
