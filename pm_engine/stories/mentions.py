"""Links the ids in free text, such as a reason, and tells the operator's acts within a story."""

import re
from collections.abc import Iterable, Iterator

from pm_engine.adapters.store.lineage import LineageReader, StoredRow
from pm_engine.stories.lines import Line, Link, Part, market_link, operation_link, order_link, position_link, step

ID = re.compile(r"\b(0x[0-9a-fA-F]{6,64}|o?p-[0-9a-f]{16}|[0-9]{20,78})\b")


def linked(store: LineageReader, text: str) -> list[Part]:
    """The text, with a link for each id in it that names one stored thing."""
    parts: list[Part] = []
    for place, piece in enumerate(ID.split(text)):
        link = _link_to(store, piece) if place % 2 else None
        parts.append(link or piece)
    return parts


def _link_to(store: LineageReader, name: str) -> Link | None:
    if store.position(name):
        return position_link(name)
    if store.operation(name):
        return operation_link(name)
    if len(orders := store.orders_starting(name.lower())) == 1:
        return order_link(orders[0]["id"])
    if market := store.market(name):
        return Link("market", market["id"], market["question"])
    return None


def act_step(store: LineageReader, act: StoredRow) -> Line:
    """An act on one outcome names it in its result."""
    before, named, after = act["result"], None, ""
    if (record := store.touched_by(act)) and record["label"] in before:
        before, _, after = before.partition(record["label"])
        named = market_link(record)
    parts = [*linked(store, f"{act['what']}. {before}"), named, *linked(store, after)]
    return step(act["at"], f"{act['who']} asked to ", *filter(None, parts))


def with_acts(store: LineageReader, acts: Iterable[StoredRow], lines: Iterable[Line]) -> Iterator[Line]:
    """The lines, with each act before the first step that is no earlier than it. The acts come oldest first."""
    waiting = list(acts)
    for line in lines:
        while waiting and line.at is not None and waiting[0]["at"] <= line.at:
            yield act_step(store, waiting.pop(0))
        yield line
    for act in waiting:
        yield act_step(store, act)
