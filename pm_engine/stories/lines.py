"""The lines of a story, and the links in them."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, TypeAlias

import attrs

from pm_engine.adapters.store.lineage import StoredRow
from pm_engine.engine.records.orders import OPERATOR
from pm_engine.formatting.display import printable

Kind: TypeAlias = Literal["order", "operation", "transaction", "position", "market", "strategy"]
Style: TypeAlias = Literal["heading", "text", "fact", "step", "detail"]
INDENTS: dict[Style, int] = {"heading": 0, "text": 0, "fact": 2, "step": 2, "detail": 23}
ORDER_ID_CHARS = 12


@attrs.frozen
class Link:
    kind: Kind
    id: str
    text: str = attrs.field(converter=printable)


Part: TypeAlias = str | Link


@attrs.frozen
class Line:
    """A step has a time, a detail goes on from the step above it, and a fact says how things stand."""

    style: Style
    parts: tuple[Part, ...]
    at: float | None = None

    def __str__(self) -> str:
        time = "" if self.at is None else f"{datetime.fromtimestamp(self.at, UTC):%Y-%m-%d %H:%M:%S}  "
        words = "".join(part if isinstance(part, str) else part.text for part in self.parts)
        return " " * INDENTS[self.style] + time + words


@attrs.frozen
class Story:
    found: bool  # whether exactly one thing matches the subject
    lines: list[Line]

    def printed(self) -> list[str]:
        """Its lines for a terminal, with an empty one between its sections."""
        printed: list[str] = []
        for line in self.lines:
            if printed and line.style == "heading":
                printed.append("")
            printed.append(str(line))
        return printed


def line(style: Style, *parts: Part, at: float | None = None) -> Line:
    return Line(style, tuple(printable(part) if isinstance(part, str) else part for part in parts), at)


def step(at: float, *parts: Part) -> Line:
    return line("step", *parts, at=at)


def listed(links: Iterable[Part]) -> list[Part]:
    """The links, with commas between them."""
    parts: list[Part] = []
    for link in links:
        parts += [", ", link]
    return parts[1:]


def order_link(order_id: str) -> Link:
    return Link("order", order_id, order_id[:ORDER_ID_CHARS])


def operation_link(operation_id: str) -> Link:
    return Link("operation", operation_id, operation_id)


def position_link(position_id: str) -> Link:
    return Link("position", position_id, position_id)


def strategy_link(name: str) -> Part:
    """What is bought by hand may belong to no strategy."""
    return "The operator" if name == OPERATOR else Link("strategy", name, name)


def market_link(record: StoredRow) -> Link:
    """To the market of any record that has a label."""
    return Link("market", record["market_id"], record["label"])
