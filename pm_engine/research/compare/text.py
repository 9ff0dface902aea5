"""A comparison in words, for a terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pm_engine.adapters.store.run_log import OrderLife
from pm_engine.engine.amounts import dollars, parse_micros, plain
from pm_engine.formatting.display import counted, printable, spoken, table
from pm_engine.research.compare.pairing import Difference, Pair, average_price, filled

DIFFERENCES_SHOWN = 10


def what_differs(pair: Pair) -> str:
    run, backtest, order = pair.run, pair.backtest, pair.order.describe()
    if run is None or backtest is None:
        return f"only the {'run' if run else 'backtest'} placed {order}"
    if pair.difference is Difference.TERMS:
        return f"the run placed {order}, and the backtest {backtest.order.describe()}"
    if pair.difference is Difference.CANCEL:
        return f"only the {'run' if run.cancel_asked_at == pair.at else 'backtest'} cancelled {order} then"
    if pair.difference is Difference.FILL and filled(run) == filled(backtest):
        sooner = "run" if any(fill.at == pair.at for fill in run.fills) else "backtest"
        return f"{order} filled sooner in the {sooner}"
    return f"{order} filled {_fill(run)} in the run, and {_fill(backtest)} in the backtest"


def describe(summary: Mapping[str, Any], rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    yield f"A {summary['mode']} run beside the backtest of its recording, from {summary['start']} to {summary['end']}"
    if not rows:
        yield "Neither placed an order, so there is nothing to compare."
    elif summary["exact"]:
        yield f"They match exactly, in {counted(len(rows), 'order')} and every fill."
    else:
        yield f"{summary['same']:,} of {counted(len(rows), 'order')} went the same way in both."
    if rows:
        yield ""
        yield from table(("", "run", "backtest"), _side_by_side(summary["run"], summary["backtest"]))
    if rows and not summary["exact"]:
        yield from _prices(summary["prices"])
        yield from _differences(summary, [row for row in rows if row["cause"]])
        yield from _settings(summary)
    if summary["notes"]:
        yield ""
        yield from map(printable, summary["notes"])


def _fill(life: OrderLife) -> str:
    price = average_price(life)
    return "nothing" if price is None else f"{plain(filled(life))} at {plain(price)}"


def _side_by_side(*sides: Mapping[str, Any]) -> Iterator[list[str]]:
    """A line that neither side has a figure for is left out."""
    lines: list[tuple[str, str, Callable[[Any], str]]] = [
        ("Orders", "orders", "{:,}".format),
        ("Rejected", "rejected", "{:,}".format),
        ("Fill rate of resting orders", "fill_rate_resting", "{:.0%}".format),
        ("Fill rate of FAK and FOK", "fill_rate_immediate", "{:.0%}".format),
        ("Fills", "fills", "{:,}".format),
        ("Shares", "shares", lambda shares: f"{float(shares):,.2f}"),
        ("Traded", "traded", _money),
        ("Fees", "fees", _money),
        ("Profit at closing prices", "profit", _money),
        ("Order latency: median, 90%", "latency", _delays),
        ("Cancel latency: median, 90%", "cancel_latency", _delays),
    ]
    for name, key, spell in lines:
        if any(side[key] is not None for side in sides):
            yield [name, *("" if side[key] is None else spell(side[key]) for side in sides)]


def _prices(prices: Mapping[str, Any]) -> Iterator[str]:
    if (worse_by := prices["run_worse_by"]) is not None:
        how = (
            f"{abs(worse_by) * 100:.2g} cents a share {'worse' if worse_by > 0 else 'better'}"
            if worse_by
            else "the same"
        )
        yield f"  In the {counted(prices['pairs'], 'order')} that filled in both, the run's prices were {how}."


def _differences(summary: Mapping[str, Any], rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if not rows:
        return
    first = summary["first_difference"]
    yield f"\nThey first part at {first['at']}, in {printable(first['outcome'])}"
    yield f"  What: {printable(first['what'])}."
    yield f"  Why: {printable(first['why']).rstrip('.')}."
    yield "\nDifferences by cause: " + ", ".join(
        f"{spoken(cause)} {count:,}" for cause, count in summary["causes"].items()
    )
    # Those that follow from an earlier one say least, so they are shown only if there is room.
    shown = sorted(rows, key=lambda row: row["cause"] == "earlier_difference")[:DIFFERENCES_SHOWN]
    cells = (
        [f"{row['at']:%m-%d %H:%M:%S}", spoken(row["cause"]), f"{row['outcome']}: {row['what']}"]
        for row in sorted(shown, key=lambda row: row["at"])
    )
    yield from table(("time", "cause", "order"), cells)
    if len(rows) > len(shown):
        yield f"  And {len(rows) - len(shown):,} more. `--orders FILE` writes every order."


def _settings(summary: Mapping[str, Any]) -> Iterator[str]:
    keys = list(summary["given"])

    def line(tried: Mapping[str, Any]) -> list[str]:
        marks = [
            name for name in ("given", "measured", "best") if all(tried[key] == summary[name][key] for key in keys)
        ]
        return [
            *(f"{tried[key]:g}" for key in keys),
            f"{tried['differing']:,} of {tried['orders']:,}",
            ", ".join(marks),
        ]

    yield "\nSettings of [paper] that were tried"
    yield from table((*keys, "differ", ""), map(line, summary["tries"]))
    yield from (f"  {sentence}" for sentence in summary["trust"])
    if changed := {key: value for key, value in summary["suggested"].items() if value != summary["given"][key]}:
        yield "\nFor backtests more like this run, set under [paper]"
        yield from (f"  {key} = {value:g}" for key, value in changed.items())
    else:
        yield "\nThis run gives no reason to change [paper]."


def _money(amount: str) -> str:
    return dollars(parse_micros(amount))


def _delays(delays: Mapping[str, float]) -> str:
    return f"{delays['median_ms']:,.0f} ms, {delays['p90_ms']:,.0f} ms"
