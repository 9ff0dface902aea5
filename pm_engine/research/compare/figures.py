"""The sums by which a run and its backtest are set side by side."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pm_engine.adapters.store.run_log import OrderLife
from pm_engine.engine.amounts import MICRO, micros, plain, worth
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.orders import Side
from pm_engine.research.compare.pairing import Pair, average_price, filled, was_rejected
from pm_engine.research.compare.recording import ClosingPrices
from pm_engine.research.compare.timing import Delays, cancel_delays, order_delays


def profit_of(life: OrderLife | None, prices: ClosingPrices) -> int:
    """What an order's fills gained after fees, with their shares at the closing price.

    Both sides get the same prices. A split, merge or redemption at those gains nothing, so only fills count.
    """
    total = 0
    for fill in life.fills if life else ():
        price = prices.of(fill.token_id)
        value = worth(fill.shares, fill.price if price is None else micros(price))
        total += fill.flow + (value if fill.side is Side.BUY else -value)
    return total


def figures_of(orders: Sequence[OrderLife], markets: Mapping[str, Market], prices: ClosingPrices) -> dict[str, Any]:
    fills = [fill for life in orders for fill in life.fills]
    return {
        "orders": len(orders),
        "rejected": sum(map(was_rejected, orders)),
        "fill_rate": _fill_rate(orders),
        "fill_rate_resting": _fill_rate([life for life in orders if life.order.order_type.rests]),
        "fill_rate_immediate": _fill_rate([life for life in orders if not life.order.order_type.rests]),
        "fills": len(fills),
        "shares": plain(sum(fill.shares for fill in fills)),
        "traded": plain(sum(fill.cash for fill in fills)),
        "fees": plain(sum(fill.fee for fill in fills)),
        "profit": plain(sum(profit_of(life, prices) for life in orders)),
        "latency": in_milliseconds(order_delays(orders, markets)),
        "cancel_latency": in_milliseconds(cancel_delays(orders)),
    }


def price_gap(pairs: Iterable[Pair]) -> dict[str, Any]:
    """How much worse the run's prices were than the backtest's, in dollars a share, where both twins filled."""
    count = shares = cost = 0
    for pair in pairs:
        ours, theirs = average_price(pair.run), average_price(pair.backtest)
        if ours is not None and theirs is not None:
            both = min(filled(pair.run), filled(pair.backtest))
            count += 1
            shares += both
            cost += both * (ours - theirs if pair.order.side is Side.BUY else theirs - ours)
    return {"pairs": count, "run_worse_by": round(cost / shares) / MICRO if shares else None}


def in_milliseconds(delays: Delays | None) -> dict[str, Any] | None:
    if delays is None:
        return None
    interval = delays.median_interval and [round(seconds * 1000, 1) for seconds in delays.median_interval]
    return {
        "count": delays.count,
        "median_ms": round(delays.median * 1000, 1),
        "p90_ms": round(delays.p90 * 1000, 1),
        "median_interval_ms": interval,
    }


def _fill_rate(orders: Sequence[OrderLife]) -> float | None:
    """The share of the orders that had any fill."""
    return sum(bool(life.fills) for life in orders) / len(orders) if orders else None
