"""The story of a market: its listing, why strategies passed it over or were refused, and what we did there."""

from collections.abc import Iterator

from pm_engine.adapters.store.lineage import LineageReader, StoredRow
from pm_engine.stories.lines import Line, Link, Part, line, listed, step, strategy_link
from pm_engine.stories.mentions import linked, with_acts
from pm_engine.stories.operations import tell_operation
from pm_engine.stories.orders import outcome_of, tell_notes, tell_orders, tell_signal
from pm_engine.stories.positions import result_of, tell_holding


def tell_market(store: LineageReader, market: StoredRow) -> Iterator[Line]:
    yield line("heading", *names_of(market))
    result = result_of(market)
    state = f"{market['state']}: {result}" if result else market["state"]
    shown_to = listed([strategy_link(name) for name in market["shown_to"].split(", ") if name]) or ["no strategy"]
    yield step(market["at"], f"The venue listed it as {state}. Its event passes the filters of ", *shown_to, ".")
    orders = store.orders_of_market(market["id"])
    skips = store.of_market("skips", market["id"])
    refusals = store.of_market("signals", market["id"], "refusal is not null")
    yield from tell_notes(store.notes_of_market(market), "last noted")
    for skip in skips:
        passed = f" last passed over {outcome_of(skip)}: {skip['reason']}."
        yield step(skip["at"], strategy_link(skip["strategy"]), passed)
    for signal in {(row["strategy"], row["token_id"], row["refusal"]): row for row in refusals}.values():
        yield from with_acts(store, store.acts_on(signal["signal_id"]), tell_signal(store, signal))
        yield line("detail", f"It was refused by {signal['refusal']}: ", *linked(store, f"{signal['detail']}."))
    operations = store.operations_of_market(market)
    if not (orders or skips or refusals or operations):
        yield line("fact", "No strategy has asked for anything here.")
    for position in store.of_market("positions", market["id"]):
        yield from tell_holding(store, position)
    for operation in operations:
        yield from tell_operation(store, operation)
    yield from tell_orders(store, orders)


def names_of(market: StoredRow) -> list[Part]:
    """Its question, and then a name that no other market has."""
    question, slug = (
        Link("market", market["id"], text) for text in (market["question"], market["slug"] or market["id"])
    )
    return [question, "  (", slug, ")"]
