"""Backtests a grid of parameters. They are ranked on the earlier part of the history, with the rest held out."""

import copy
import itertools
import math
import tempfile
import tomllib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from decimal import Decimal
from pathlib import Path
from typing import Any

import attrs

from pm_engine.config.loader import load_strategies
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.errors import RefusedError
from pm_engine.research.backtest import Backtest, Plan

MOST_TRIALS = 10_000


def grid_of(options: Sequence[str]) -> list[dict[str, Any]]:
    axes: dict[str, list[Any]] = {}
    for option in options:
        name, _, values = (part.strip() for part in option.partition("="))
        if not name or not values or name in axes:
            raise RefusedError(f"--param {option} is malformed or repeated. Give each once, as in --param cash=5,10.")
        try:
            axes[name] = tomllib.loads(f"values = [{values}]")["values"]
        except tomllib.TOMLDecodeError:  # words, whose quotes a shell would have eaten
            axes[name] = [value.strip() for value in values.split(",")]
    if (size := math.prod(map(len, axes.values()))) > MOST_TRIALS:
        raise RefusedError(f"the grid has {size:,} points, and the most is {MOST_TRIALS:,}.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def sweep(
    file: SettingsFile,
    plan: Plan,
    grid: Sequence[Mapping[str, Any]],
    *,
    strategy: str | None,
    holdout: float,
    executor: Executor,
    progress: Callable[[float], None],
) -> dict[str, Any]:
    """Each period starts afresh, with no positions. The held-out results never affect the order."""
    place = _place_of(strategy, file)
    files = [_with_params(file, place, params) for params in grid]
    for each in files:
        load_strategies(each)  # a wrong value is refused before anything runs
    split = _time_at(plan, 1 - holdout)
    periods = {"fitted": attrs.evolve(plan, end=split), "held_out": attrs.evolve(plan, start=split)}
    periods = periods if holdout else {"fitted": plan}
    futures = [{name: executor.submit(_trial, each, period) for name, period in periods.items()} for each in files]
    trials: list[dict[str, Any]] = []
    for params, pending in zip(grid, futures, strict=True):
        trials.append({"params": params} | {name: future.result() for name, future in pending.items()})
        progress(len(trials) / len(grid))
    return {"trials": sorted(trials, key=lambda t: (bool(t["fitted"]["failure"]), -Decimal(t["fitted"]["profit"])))}


def _trial(file: SettingsFile, plan: Plan) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="pm-engine-sweep-") as folder:
        result = Backtest(file, plan).run(Path(folder))
    kept = ("start", "end", "fills", "fees", "estimated_rewards", "max_drawdown", "halts", "digest", "failure", "notes")
    profit = Decimal(result["realized_pnl"]) + Decimal(result["unrealized_pnl"])
    return {"profit": f"{profit:f}"} | {key: result[key] for key in kept}


def _place_of(strategy: str | None, file: SettingsFile) -> int:
    names = [spec.name for spec in load_strategies(file)]
    if strategy not in names and (strategy or len(names) > 1):
        raise RefusedError(f"say whose parameters these are, with --strategy {' or '.join(names)}.")
    return names.index(strategy) if strategy else 0


def _with_params(file: SettingsFile, place: int, params: Mapping[str, Any]) -> SettingsFile:
    settings = copy.deepcopy(file.settings)
    for name, value in params.items():
        table = settings.strategy[place].params
        *parents, key = name.split(".")
        for parent in parents:
            if not isinstance(table := table.setdefault(parent, {}), dict):
                raise RefusedError(f"--param {name} cannot be set, because {parent} is not a table.")
        table[key] = value
    return attrs.evolve(file, path=file.path.absolute(), settings=settings)


def _time_at(plan: Plan, share: float) -> float:
    """The time by which that share of the covered seconds has passed. Gaps do not count."""
    left = share * sum(end - start for start, end in plan.spans)
    for start, end in plan.spans:
        if left < end - start:
            return start + left
        left -= end - start
    if share < 1:
        raise RefusedError("the history is too short to hold any of it out. Add --holdout 0.")
    return math.inf
