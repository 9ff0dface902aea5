"""Plain tables and summaries for a terminal."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pm_engine.engine.amounts import dollars, parse_micros
from pm_engine.formatting.times import text_of

COUNT_NAMES = {"adoptions": "orders taken over at the start"}  # not to be taken for what `pm-engine adopt` does
FINISHED_SHOWN = 10
TOLD_BY_THE_STORE = {"halted", "kill_switch", "access_denied", "drained", "entry_bans"}
UNKNOWN = {"AMBIGUOUS_SUBMIT": "UNKNOWN", "AMBIGUOUS_CANCEL": "CANCEL UNKNOWN"}


def printable(text: str) -> str:
    """Escapes control characters, so that a market's name cannot forge a log line or steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def noted_figures(figures: Mapping[str, object]) -> str:
    return ", ".join(
        f"{name} {value:.10g}" if isinstance(value, float) else f"{name} {json.dumps(value, ensure_ascii=False)}"
        for name, value in figures.items()
    )


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """The lines of a table with aligned columns. The last column is free text, so it is never padded."""
    lines = [list(headings), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()


def state_of(order: dict[str, Any]) -> str:
    """The order's state, by the name that the dashboard and the manual use."""
    state: str = order["state"]
    return UNKNOWN.get(state, state)


def sellable(positions: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The positions of at least 0.01 share, which is the least that the venue sells."""
    return [position for position in positions if abs(float(position["shares"])) >= 0.01]


def describe_status(status: dict[str, Any], *, simulation: str | None = None) -> Iterator[str]:
    """`simulation` is "demo" or "rehearsal" for a store whose mode is live, but whose venue is the simulator."""
    money = {key: _money(status[key]) for key in ("cash", "reserved", "realized_pnl", "unrealized_pnl", "fees")}
    process = f" as process {status['process']}" if status.get("process") else ""
    title = (
        f"{simulation.capitalize()} on a simulated venue" if simulation else f"{status['mode'].capitalize()} trading"
    )
    yield f"{title}, {status['phase']}{process}"
    if status["died"]:
        yield "The last run did not shut down cleanly. What follows is as it was then, and the next run catches up."
    for kind, cause in status["halt_causes"].items():
        advice = "" if status["mode"] == "backtest" else f" `pm-engine resume {kind}` lifts it."
        yield f"Halted by {kind}: {printable(cause)}.{advice}"
    for ban in status["entry_bans"]:
        yield f"Not buying {printable(ban['label'])}: {printable(ban['cause'])}. `pm-engine resume` allows it again."
    for name, cause in status["paused"].items():
        yield f"{name} is paused: {printable(cause)}. `pm-engine resume --strategy {name}` lets it buy again."
    if status.get("process"):
        yield from _troubles(status["troubles"])
    yield f"Cash {money['cash']}, of which {money['reserved']} is reserved"
    yield (
        f"Profit {money['realized_pnl']} realized and {money['unrealized_pnl']} open, "
        f"after {money['fees']} in fees on {counted(status['fills'], 'fill')}"
    )
    for_limits = status.get("unrealized_pnl_for_limits")
    if for_limits and sellable(status["positions"]) and _money(for_limits) != money["unrealized_pnl"]:
        yield f"The loss limits last counted {_money(for_limits)} open, by the depth of others' bids and sure payouts"
    yield from _beside_trading(status)
    if len(status["strategies"]) > 1:
        yield "\nStrategies"
        keys = ("realized_pnl", "unrealized_pnl", "cost")
        rows = ([name, *(_money(own[key]) for key in keys)] for name, own in status["strategies"].items())
        yield from table(("name", "realized", "open", "held"), rows)
    if positions := sellable(status["positions"]):
        yield "\nPositions"
        headings = ("id", "strategy", "shares", "cost", "bid", "stop", "profit", "market", "outcome")
        yield from table(headings, map(_position, positions))
    if dust := len(status["positions"]) - len(positions):
        yield f"  Remainders under the 0.01 share that can be sold, which wait for resolution: {dust}"
    for position in positions:
        if position["too_small_to_sell"]:
            yield f"  Too small to sell, so it waits for resolution: {printable(position['label'])}"
    for obstacle in dict.fromkeys(position["obstacle"] for position in positions if position["obstacle"]):
        yield f"  Not redeemed: {printable(obstacle)}."
    finished = [order for order in status["orders"] if not order["open"]][-FINISHED_SHOWN:]
    if orders := [*finished, *(order for order in status["orders"] if order["open"])]:
        yield "\nLatest orders"
        columns = ("strategy", "side", "shares", "price", "filled")
        lines = ([o["id"][:12], *(o[key] for key in columns), state_of(o), o["label"]] for o in orders)
        yield from table(("id", *columns, "state", "outcome"), lines)
    if unknown := [order for order in status["orders"] if order["state"] in UNKNOWN]:
        yield "\nUnknown orders, which keep their reserve while the engine asks the venue"
        yield from table(("id", "cause"), ((order["id"][:12], order["detail"]) for order in unknown))
        yield "  If an alert asks for you, `pm-engine resolve --help` says what to do."
    over = [operation for operation in status["operations"] if not operation["open"]][-FINISHED_SHOWN:]
    if operations := [*over, *(operation for operation in status["operations"] if operation["open"])]:
        yield "\nLatest operations"
        yield from table(
            ("id", "strategy", "kind", "shares", "cash", "profit", "state", "market"), map(_operation, operations)
        )
        for detail in dict.fromkeys(each["detail"] for each in operations if each["open"] and each["detail"]):
            yield f"  Queued: {printable(detail)}."
    if outside := _outside(status):
        yield "\nIn the wallet, but not the engine's"
        yield from table(("what", "shares", "price", "outcome"), outside)
        if any(what == "held" for what, *_ in outside):
            yield "  These shares count against no limit and have no stop. `pm-engine adopt` gives them to a strategy."
    if status["cash_entries"]:
        yield "\nLatest income and transfers"
        entries = ([e["at"], spoken(e["kind"]), _money(e["cash"]), e["correction"]] for e in status["cash_entries"])
        yield from table(("time", "kind", "cash", ""), entries)
    if status["funnel"]:
        ended = "This run" if status["mode"] == "backtest" else "Last run"
        yield f"\n{ended if status['phase'] == 'stopped' else 'This run, up to 5 s ago'}"
        yield f"  Funnel: {_counts(status['funnel'])}"
        yield f"  Feed: {_counts(status['counts'])}"
        if status["phase"] != "stopped":
            yield f"  Books: {status['books']['trusted']} of {status['books']['followed']} trusted"
            if quotes := status["quotes"]:
                waiting = f"{quotes['waiting']} waiting, the oldest for {quotes['oldest_wait']:g} s"
                yield f"  Quotes: {quotes['resting']} of {quotes['wanted']} resting; {waiting}"
    for name, own in status["strategy_status"].items():
        yield from _strategy(name, own, running=status["phase"] != "stopped", alone=len(status["strategy_status"]) == 1)
    if alerts := [alert for alert in status["alerts"] if unknown or alert["code"] != "order_needs_operator"]:
        yield "\nLatest alerts"
        yield from (f"  {alert['at']}  {printable(alert['text'])}" for alert in alerts)


def _troubles(troubles: list[dict[str, Any]] | None) -> Iterator[str]:
    """Those of the running engine, but for halts and bans, which the store has too."""
    if troubles is None:
        yield "The engine does not answer, so its present troubles are not known. It may be starting, or stuck."
    for trouble in troubles or ():
        if trouble["code"] not in TOLD_BY_THE_STORE:
            since = f", since {text_of(trouble['since'])}" if trouble["since"] else ""
            more = f" (and {trouble['more']:,} more like it)" if trouble["more"] else ""
            yield f"{trouble['severity'].upper()}: {trouble['title']}{since}{more}"
            yield f"  {printable(trouble['cause'])}"
            yield f"  {trouble['advice']}"


def _strategy(name: str, own: dict[str, Any], *, running: bool, alone: bool) -> Iterator[str]:
    """Whether it trades or why not, with its own counts. If it is `alone`, its funnel is that of the run."""
    yield printable(f"  {name}: {own['title']}. {own['text']} {own['advice']}".rstrip())
    if running:
        budget = f" of its budget of {_money(own['budget'])}" if own["budget"] else ""
        yield f"    Follows {counted(own['events'], 'event')}, with {_money(own['exposure'])} at stake{budget}"
    if running and own["last_minute"]:
        yield f"    Last minute: {_counts(own['last_minute'])}"
    if any(own["funnel"].values()) and not alone:
        yield f"    In all: {_counts(own['funnel'])}"
    for hook in own["hooks"]:
        times = f"{hook['seconds'] / hook['calls'] * 1000:.3f} ms each, worst {hook['worst_seconds'] * 1000:.3f} ms"
        yield f"    {hook['hook']}: {counted(hook['calls'], 'call')}, {times}"
    if own["errors"]:
        yield f"    {counted(own['errors'], 'error')}. The latest: {printable(own['last_error'])}"


def _operation(operation: dict[str, Any]) -> list[str]:
    """A redemption's cash is booked with its positions, as the venue may redeem them instead."""
    money = [_money(operation[key]) if parse_micros(operation["cash"]) else "" for key in ("cash", "realized")]
    state = "DONE by hand" if operation["by_hand"] else operation["state"]
    return [*(operation[key] for key in ("id", "strategy", "kind", "shares")), *money, state, operation["label"]]


def _beside_trading(status: dict[str, Any]) -> Iterator[str]:
    """A line for each figure that is no trading profit, unless it is zero."""
    if parse_micros(status["income"]):
        in_all = sum(parse_micros(status[key]) for key in ("realized_pnl", "unrealized_pnl", "income"))
        kinds = _amounts(status["income_by_kind"])
        yield f"Income {_money(status['income'])} ({kinds}), which makes {dollars(in_all)} with that profit"
    if parse_micros(status["estimated_rewards"] or 0):
        yield f"Rewards would be about {_money(status['estimated_rewards'])}: an estimate, in neither cash nor profit"
    moved = {key: status[key] for key in ("deposits", "withdrawals")} | {"outside_trading": status["outside_flow"]}
    if transfers := _amounts(moved):
        yield f"Opened with {_money(status['opening_cash'])}. Since then: {transfers}"
    if parse_micros(status["unexplained"]):
        yield f"A change of {_money(status['unexplained'])} in the wallet's cash is counted, but not explained yet"


def _amounts(amounts: dict[str, str]) -> str:
    return ", ".join(f"{spoken(name)} {_money(amount)}" for name, amount in amounts.items() if parse_micros(amount))


def _outside(status: dict[str, Any]) -> list[tuple[str, ...]]:
    held = sellable({"token_id": token, "shares": shares} for token, shares in status.get("outside_shares", {}).items())
    rows = [
        *(("held", each["shares"], "", each["token_id"]) for each in held),
        *((o["side"], o["shares"], o["price"], o["token_id"]) for o in status.get("outside_orders", ())),
    ]
    return [(*cells, status["outside_labels"].get(token_id, token_id)) for *cells, token_id in rows]


def _position(held: dict[str, Any]) -> list[str]:
    market = "redeemable" if held["redeemable"] else held["market"]
    cost = _money(held["cost"])
    profit = _money(held["unrealized_pnl"])
    stop = ("leaving" if rule["leaving"] else rule["below"]) if (rule := held["stop"]) else "none"
    return [held["id"], held["strategy"], held["shares"], cost, held["mark"], stop, profit, market, held["label"]]


def _money(amount: str) -> str:
    return dollars(parse_micros(amount))


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{COUNT_NAMES.get(name) or spoken(printable(name))} {count:,}" for name, count in counts.items())


def spoken(name: str) -> str:
    """A count's name in words. One with a space in it is already text, and may quote a setting."""
    return name if " " in name else name.replace("_", " ")
