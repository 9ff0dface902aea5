"""What a comparison found: its summary, and a row for each order."""

import math
from collections import Counter
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from pm_engine.adapters.store.run_log import OrderLife
from pm_engine.engine.amounts import MICRO
from pm_engine.research.compare.causes import Why
from pm_engine.research.compare.figures import profit_of
from pm_engine.research.compare.pairing import Pair, average_price, filled
from pm_engine.research.compare.recording import ClosingPrices
from pm_engine.research.compare.text import describe, what_differs
from pm_engine.research.frames import Frame, frame_of

Row = dict[str, Any]

_OF_EACH_SIDE = {"id": str, "state": str} | dict.fromkeys(
    ("price", "shares", "filled", "fill_price", "answer_ms", "profit"), float
)
COLUMNS: dict[str, type] = {
    "at": datetime,
    **dict.fromkeys(("strategy", "outcome", "side", "order_type", "difference", "what", "cause", "why"), str),
    **{f"{who}_{name}": kind for who in ("run", "backtest") for name, kind in _OF_EACH_SIDE.items()},
    "market_id": str,
    "token_id": str,
}


class Comparison:
    """What `compare` returns: a run beside its backtest. `print` shows it as the command does."""

    def __init__(self, summary: dict[str, Any], rows: list[Row]) -> None:
        self.rows = rows  # Internal. The rows of `orders`
        self.exact: bool = summary["exact"]
        """Whether the run was on paper, and the backtest made the same orders and fills."""

        self.best: dict[str, float] = summary["best"]  # the `paper` settings with which the fewest orders differ
        self.suggested: dict[str, float] = summary["suggested"]
        """The settings to use, as `backtest(paper=...)` takes them."""

        differing = [row for row in rows if row["cause"]]
        self.summary: dict[str, Any] = summary | {
            "same": len(rows) - len(differing),
            "differences": dict(Counter(row["difference"] for row in differing).most_common()),
            "causes": dict(Counter(row["cause"] for row in differing).most_common()),
            "first_difference": _as_json(differing[0]) if differing else None,
        }
        """What `pm-engine compare --json` prints, without the orders."""

    @cached_property
    def orders(self) -> Frame:
        """A row for each order of the run or the backtest, with how the two differ and why."""
        return frame_of(COLUMNS, self.cells())

    def cells(self) -> list[list[Any]]:
        """Internal. The rows as lists, in the order of `COLUMNS`."""
        return [[row[name] for name in COLUMNS] for row in self.rows]

    def as_json(self) -> dict[str, Any]:
        """What `pm-engine compare --json` prints."""
        return self.summary | {"orders": list(map(_as_json, self.rows))}

    def __repr__(self) -> str:
        return "\n".join(describe(self.summary, self.rows))


def row_of(pair: Pair, why: Why | None, prices: ClosingPrices) -> Row:
    order = pair.order
    row: Row = dict.fromkeys(COLUMNS) | {
        "at": datetime.fromtimestamp(pair.at, UTC),
        "strategy": order.strategy,
        "outcome": order.label,
        "side": str(order.side),
        "order_type": str(order.order_type),
        "difference": str(pair.difference),
        "market_id": order.market_id,
        "token_id": order.token_id,
    }
    if why:
        row |= {"what": what_differs(pair), "cause": str(why.cause), "why": why.text}
    for who, life in ("run", pair.run), ("backtest", pair.backtest):
        if life:
            row |= {f"{who}_{name}": value for name, value in _cells_of(life, prices).items()}
    return row


def _cells_of(life: OrderLife, prices: ClosingPrices) -> Row:
    order = life.order
    price = average_price(life)
    return {
        "id": order.id,
        "state": str(order.state),
        "price": order.price / MICRO,
        "shares": order.shares / MICRO,
        "filled": filled(life) / MICRO,
        "fill_price": None if price is None else price / MICRO,
        "answer_ms": round((life.answered_at - order.created_at) * 1000, 1) if life.answered_at < math.inf else None,
        "profit": profit_of(life, prices) / MICRO,
    }


def _as_json(row: Row) -> Row:
    return row | {"at": row["at"].isoformat(timespec="milliseconds").replace("+00:00", "Z")}
