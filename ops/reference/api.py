"""The pages of Python names. Each takes all that its module exports, so a new name needs no change here."""

import inspect
import typing
from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Any

import pm_engine
from ops.reference.names import NameWriter
from ops.reference.page import Page
from pm_engine import feeds, history, sim, testing
from pm_engine.engine.records.fees import FeeSchedule
from pm_engine.research.compare.result import Comparison
from pm_engine.research.pages import HtmlPage
from pm_engine.research.result import BacktestResult
from pm_engine.research.sweep.notebook import SweepResult


def strategy_page() -> Page:
    page = Page(
        "Strategy API",
        "Import these from `pm_engine`. Prices are dollars a share, from 0 to 1, and amounts are floats of dollars or "
        "shares. An intent's `reason` is shown in the log and by `pm-engine explain`. For how they work together, "
        "see docs/strategies.md.",
    )
    names = _exported(pm_engine) | {f"feeds.{name}": thing for name, thing in _exported(feeds).items()}
    del names["feeds"]
    intents = [intent.__name__ for intent in typing.get_args(pm_engine.Intent)]
    groups = {
        "The base class": ["Strategy"],
        "What a hook reads": [
            *("Context", "Outcome", "Depth", "Level", "OrderView", "OperationView", "Refusal", "Trade"),
            *("Portfolio", "PositionView"),
        ],
        "What a hook yields": [*intents, "Intent"],
        "Events and markets": ["Event", "Market", "Bucket", "Rewards", "FeeSchedule", "Game"],
        "Outside data": [
            *("Input", "Stream", *(name for name in names if name.startswith("feeds."))),
            *("Reading", "PriceReading", "WalletTrade"),
        ],
    }
    called = [*intents, "Input", "Stream"]
    _write(page, names | {"FeeSchedule": FeeSchedule}, groups, constructed=called, summarised=called)
    return page


def testing_page() -> Page:
    page = Page("Testing API", "Import these from `pm_engine.testing`. For an example, see docs/strategies.md#test-it.")
    groups = {"The sandbox": ["Sandbox"]}
    _write(page, _exported(testing), groups, constructed=["Sandbox"], rest="Events for it")
    return page


def research_page() -> Page:
    page = Page(
        "Research API",
        "Import the three functions from `pm_engine`. Their frames need the `research` extra. For examples, and the "
        "columns of each frame, see docs/research.md.",
    )
    functions = {name: getattr(pm_engine, name) for name in ("backtest", "sweep", "compare")}
    results = {cls.__name__: cls for cls in (BacktestResult, SweepResult, Comparison, HtmlPage)}
    _write(page, functions | results, {"Functions": list(functions), "Results": list(results)})
    return page


def history_page() -> Page:
    page = Page(
        "History API",
        "Import these from `pm_engine.history`. Times are UTC, prices are dollars a share, and sizes are shares. For "
        "examples, see docs/queries.md#from-python.",
    )
    names = _exported(history)
    groups = {
        "Queries": ["History", "Query", "Page"],
        "Errors": [name for name, thing in names.items() if issubclass(thing, Exception)],
    }
    _write(page, names, groups, constructed=["History"], rest="What queries return")
    return page


def sim_page() -> Page:
    page = Page(
        "Simulator API",
        "Import these from `pm_engine.sim`, to test against a stand-in for Polymarket. Arguments are in dollars and "
        "shares, and amounts that come back are integers of millionths. `now` is seconds since 1970. For an example, "
        "see docs/simulator.md#from-python.",
    )
    names = _exported(sim)
    serving = ["serve", "serve_in_memory", "Address", "Link"]
    functions = {name: thing for name, thing in names.items() if inspect.isfunction(thing)}
    makers = [name for name, function in functions.items() if function.__annotations__["return"] is sim.World]
    groups = {
        "Make a world": [*makers, "Script", "Rewards"],
        "Serve it": serving,
        "Act in it": ["World", "Trader", "Wallet", "Leader", "Listing", "Game"],
    }
    _write(page, names, groups, constructed=["Script", "Rewards"], summarised=["Address", "Listing", "Transaction"])
    return page


def _exported(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}


def _write(
    page: Page,
    names: Mapping[str, Any],
    groups: Mapping[str, list[str]],
    *,
    constructed: Collection[str] = (),
    summarised: Collection[str] = (),
    rest: str = "Other names",
) -> None:
    """Writes each group under its heading, and then the names that are in no group under `rest`."""
    writer = NameWriter(page, names, constructed, summarised)
    ungrouped = [name for name in names if not any(name in group for group in groups.values())]
    for heading, group in {**groups, rest: ungrouped}.items():
        if group:
            page.heading(2, heading)
        for name in group:
            writer.write(name)
    writer.write_aliases()
