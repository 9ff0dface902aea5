"""The pages of fixed names that a user meets in logs, alerts and metrics."""

import inspect
from enum import Enum
from typing import get_args

from ops.reference.page import Page
from pm_engine import Strategy
from pm_engine.adapters.alerts.codes import DEFAULT_RULE, RULES
from pm_engine.adapters.metrics.families import families
from pm_engine.config.declarations import declarations_in
from pm_engine.engine.records import order_states
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.refusals import PASSING, Reason
from pm_engine.engine.records.trouble_kinds import LASTING, PAST
from pm_engine.engine.trading.diagnosis import REFUSAL_ADVICE
from pm_engine.testing import START, Sandbox


def refusals_page() -> Page:
    page = Page(
        "Refusal reasons",
        "The engine checks each intent before it sends anything, and refuses one that fails for one of these reasons. "
        "A strategy reads it from `outcome.refusal` and in `on_order`. `pm-engine status` counts the refusals, and "
        "`pm-engine explain` gives the figures of each.",
    )

    def row(reason: Reason) -> list[str]:
        return [f"`{reason}`", _meaning(page, reason), REFUSAL_ADVICE.get(reason, "")]

    page.heading(2, "Reasons that depend on the intent or the account")
    page.table(["Reason", "Meaning", "Advice"], (row(reason) for reason in Reason if reason not in PASSING))
    page.heading(2, "Reasons that pass by themselves")
    page.prose("After one of these, the engine calls `on_market` again, so that the strategy can ask once more.")
    page.table(["Reason", "Meaning"], (row(reason)[:2] for reason in Reason if reason in PASSING))
    return page


def order_states_page() -> Page:
    page = Page(
        "Order states",
        "These are the states of an order that the engine has admitted. A strategy also sees `PENDING`, for an intent "
        "that is not admitted yet, and `REFUSED`, for one that the engine [refused](refusals.md).",
    )
    page.prose(inspect.getdoc(order_states).partition("\n\n")[2])
    page.heading(2, "States")
    page.table(
        ["State", "Open", "Meaning"],
        (
            [f"`{each}`", "Yes" if each in order_states.OPEN else "No", _meaning(page, each)]
            for each in order_states.State
        ),
    )
    page.heading(2, "Moves")
    page.prose("Reports come late, twice and out of order, so a move that is not listed for a state changes nothing.")
    rows = []
    for move in (each for kind in get_args(order_states.Move) for each in get_args(kind)):
        sources = [state for state in order_states.State if order_states.after(state, move) is not state]
        (target,) = {order_states.after(state, move) for state in sources}
        when = page.described(f"the move {move}", order_states.MEANINGS.get(move))
        rows.append([when, ", ".join(f"`{state}`" for state in sources), f"`{target}`"])
    page.table(["When", "From", "To"], rows)
    return page


def alerts_page() -> Page:
    page = Page(
        "Alert codes",
        "Each code has the title and the advice that the dashboard and `pm-engine status` show. For more on each, see "
        "the docs/runbook.md. For how alerts reach you, see docs/monitoring.md#alerts.",
    )
    headings = ["Code", "Severity", "Sent", "Title", "Advice"]
    page.heading(2, "Troubles")
    page.prose(
        "A trouble is shown for as long as its cause holds. *Sent* says when it also goes to Telegram or the webhook:\n"
        "at once, or after it was raised so many times in a row. One that is not sent has no alert of its own, though\n"
        "every halt is sent as `halt_set`."
    )
    page.table(headings, ([f"`{x}`", y.severity, _sent(x), y.title, y.advice] for x, y in LASTING.items()))
    page.heading(2, "Past events")
    page.prose(
        "These tell of something that is over. One with advice has a grey card on the dashboard for a day, or until\n"
        "you dismiss it on that device. The rest are only in the list of alerts."
    )
    page.table(headings, ([f"`{x}`", y.severity, _sent(x), y.title, y.advice] for x, y in PAST.items()))
    return page


def _sent(code: str) -> str:
    if not isinstance(code, AlertCode):
        return "No"
    times = RULES.get(code, DEFAULT_RULE).times
    return "At once" if times == 1 else f"After {times}"


def metrics_page() -> Page:
    page = Page(
        "Metrics",
        "The engine serves these at `/metrics`, with the usual `process_` metrics of its main process. Counters start "
        "from zero in each run. To collect them, see docs/monitoring.md#prometheus.",
    )
    health = Sandbox(Strategy()).core.snapshot.health(START.timestamp())
    rows = []
    for family in families(health, "paper"):
        name = family.name + ("_total" if family.type == "counter" else "")
        labels = ", ".join(f"`{label}`" for label in family._labelnames)  # noqa: SLF001  # it may have no sample yet
        rows.append([f"`{name}`", family.type, labels, page.described(name, family.documentation)])
    page.table(["Name", "Type", "Labels", "Meaning"], rows)
    return page


def _meaning(page: Page, member: Enum) -> str:
    return page.described(
        f"{type(member).__name__}.{member.name}", declarations_in(type(member))[member.name].description
    )
