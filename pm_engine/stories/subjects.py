"""Finds what a subject names, and has its story told."""

import re
from collections.abc import Iterator
from pathlib import Path

from pm_engine.adapters.store.folder import reading
from pm_engine.adapters.store.lineage import MOST_MATCHES, LineageReader
from pm_engine.engine.util.words import SHORTEST_PREFIX
from pm_engine.stories.lines import Line, Link, Part, Story, line, market_link, operation_link
from pm_engine.stories.markets import names_of, tell_market
from pm_engine.stories.operations import markets_of, tell_operation
from pm_engine.stories.orders import tell_order
from pm_engine.stories.positions import tell_position
from pm_engine.stories.strategies import tell_strategy

NEVER_LISTED = "A market that was never listed here is outside [universe]; `pm-engine markets` shows what is inside."
OUTCOME_NAME = re.compile(r"\b(yes|no)\b", re.IGNORECASE)
Match = tuple[list[Part], Iterator[Line]]  # its entry in a list of several, and its story, which is told only if read


def story_of(folder: Path, subject: str) -> Story:
    with reading(folder) as connection:
        if not connection:
            return Story(False, [line("text", "Nothing has run yet.")])
        matches = _matches(LineageReader(connection), subject := subject.strip())
        if len(matches) == 1:
            return Story(True, list(matches[0][1]))
    if not matches:
        nothing = f"No order, position or market matches {subject!r}."
        return Story(False, [line("text", nothing), line("text", NEVER_LISTED)])
    lines = [line("text", "Several match. Name one:"), *(line("fact", *names) for names, _ in matches)]
    if len(matches) == MOST_MATCHES:
        lines.append(line("text", f"Only the first {MOST_MATCHES} are listed."))
    return Story(False, lines)


def _matches(store: LineageReader, subject: str) -> list[Match]:
    """Ids come first, then a strategy's name, and then whatever names a market."""
    lower = subject.lower()
    if position := store.position(lower):
        return [([], tell_position(store, position))]
    if operation := store.operation(lower):
        return [([], tell_operation(store, operation))]
    if market := store.market(lower):
        return [([], tell_market(store, market))]
    if lower.startswith("0x") and (orders := store.orders_starting(lower)):
        return [
            ([Link("order", order["id"], order["id"]), "  ", market_link(order)], tell_order(store, order))
            for order in orders
        ]
    if store.knows_strategy(subject):
        return [([], tell_strategy(store, subject))]
    if len(lower) >= SHORTEST_PREFIX and (positions := store.positions_starting(lower)):
        return [
            ([Link("position", each["id"], each["id"]), "  ", market_link(each)], tell_position(store, each))
            for each in positions
        ]
    for name in (subject, subject.partition(" · ")[2], OUTCOME_NAME.sub("", subject).strip()):  # or one of its outcomes
        if name and (markets := store.markets_named(name)):
            return [(names_of(market), tell_market(store, market)) for market in markets]
    return [
        ([operation_link(each["signal_id"]), "  ", *markets_of(store, each)], tell_operation(store, each))
        for each in store.operations_in_transaction(lower)
    ]
