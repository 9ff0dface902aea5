"""The story of a position: how it stands, what else than a fill moved it, and then its orders."""

from collections.abc import Iterator
from operator import attrgetter

from pm_engine.adapters.store.lineage import LineageReader, StoredRow
from pm_engine.engine.amounts import dollars, plain
from pm_engine.stories.lines import Line, line, market_link, operation_link, position_link, step, strategy_link
from pm_engine.stories.mentions import linked, with_acts
from pm_engine.stories.operations import money_moved, shares_moved
from pm_engine.stories.orders import tell_orders


def tell_position(store: LineageReader, position: StoredRow) -> Iterator[Line]:
    yield from tell_holding(store, position)
    if (market := store.market(position["market_id"])) and (result := result_of(market)):
        yield line("fact", f"Its market has resolved: {result}.")
    yield from tell_orders(store, store.orders_of_position(position))


def tell_holding(store: LineageReader, position: StoredRow) -> Iterator[Line]:
    owner = strategy_link(position["strategy"])
    yield line("heading", "Position ", position_link(position["id"]), ": ", owner, " in ", market_link(position))
    held = f"{plain(position['shares'])} held at a cost of {dollars(position['cost'])}"
    yield line("fact", f"{'Closed' if position['closed_at'] else held}, with {dollars(position['realized'])} realized.")
    if not position["closed_at"] and (stop := store.stop(position["token_id"])):
        text = f"It is being sold: {stop['latched']}." if stop["latched"] else f"It has a stop at {stop['below']:g}."
        yield line("fact", text)
    moves = sorted(_moves(store, position["id"]), key=attrgetter("at"))
    yield from with_acts(store, store.acts_on_position(position), moves)


def result_of(market: StoredRow) -> str:
    """Who won, or nothing if the store does not know."""
    if (payout := market["payout"]) is None:
        return ""
    first, second = market["yes_name"] or "the first outcome", market["no_name"] or "the second outcome"
    if payout in (0, 1):
        return f"{first if payout else second} won"
    return f"it was split, and pays ${payout:.2f} for {first} and ${1 - payout:.2f} for {second}"


def _moves(store: LineageReader, position_id: str) -> Iterator[Line]:
    for adopted in store.adoptions(position_id):
        what = f"{plain(adopted['shares'])} shares for {dollars(adopted['cash'])}"
        yield step(adopted["at"], f"{adopted['who']} adopted {what}: {adopted['basis']}.")
    for moved in store.movements(position_id):
        yield step(
            moved["at"], f"{shares_moved(moved)}{money_moved(moved)} (", operation_link(moved["signal_id"]), ")."
        )
    for gone in store.disposals(position_id):
        brought = f"{plain(gone['shares'])} shares brought {dollars(gone['cash'])}: "
        yield step(gone["at"], brought, *linked(store, f"{gone['cause']}."))
