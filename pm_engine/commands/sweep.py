"""Runs a parameter sweep, in local processes or on a Dask cluster, and prints the ranking."""

import json
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from pm_engine.config.secret_names import is_engine_secret
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.amounts import dollars, parse_micros
from pm_engine.engine.errors import RefusedError
from pm_engine.formatting.display import printable, table
from pm_engine.formatting.progress import showing_progress
from pm_engine.research.backtest import Plan
from pm_engine.research.sweep import grid_of, sweep

CONNECT_DEADLINE_SECONDS = 10


def run_sweep(
    file: SettingsFile,
    plan: Plan,
    params: Sequence[str],
    *,
    strategy: str | None,
    holdout: float,
    jobs: int | None,
    cluster: str | None,
    as_json: bool,
) -> int:
    grid = grid_of(params)
    with _on_cluster(cluster) if cluster else _locally(jobs) as executor, showing_progress("Sweep") as show:
        result = sweep(file, plan, grid, strategy=strategy, holdout=holdout, executor=executor, progress=show)
    print(json.dumps(result, default=str) if as_json else "\n".join(_describe(result["trials"])))
    return int(any(period["failure"] for trial in result["trials"] for period in _periods(trial)))


@contextmanager
def _locally(jobs: int | None) -> Iterator[Executor]:
    for name in list(filter(is_engine_secret, os.environ)):  # the workers inherit what is left
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="pm-engine-sweep-") as scratch:
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _become_worker, (scratch,))
        try:
            yield pool
        except BrokenExecutor:
            raise RefusedError("a worker was killed, perhaps for lack of memory. Try fewer --jobs.") from None
        finally:
            for worker in multiprocessing.active_children():
                worker.kill()  # a trial that has begun cannot be cancelled
            pool.shutdown(cancel_futures=True)


def _become_worker(scratch: str) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    # A strategy's prints stay out of the results.
    tempfile.tempdir = scratch
    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


@contextmanager
def _on_cluster(address: str) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError:
        raise RefusedError("--dask needs Dask: pip install 'pm-engine[cluster]'") from None
    connect: Any = distributed.Client
    try:
        client = connect(address, timeout=CONNECT_DEADLINE_SECONDS)
    except (OSError, ValueError) as error:
        raise RefusedError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)


def _describe(trials: Sequence[dict[str, Any]]) -> Iterator[str]:
    first = _periods(trials[0])
    for name, period in zip(("Ranked on", "Held out"), first, strict=False):
        yield f"{name} {period['start']} to {period['end']}"
    periods = [period for trial in trials for period in _periods(trial)]
    amounts = {"profit": "profit", "max_drawdown": "drawdown"}  # the headings, by key
    if any(parse_micros(period["estimated_rewards"]) for period in periods):
        amounts["estimated_rewards"] = "est. rewards"
    headings = [*amounts.values(), "fills"]
    if len(first) > 1:
        headings += ["held-out profit", *headings[1:]]
    yield from table([*headings, "params"], (_row(trial, amounts) for trial in trials))
    yield "Profit counts open positions at their last bid."
    if "estimated_rewards" in amounts:
        yield "Rewards are an estimate, and count in neither the profit nor the ranking."
    texts = (text for period in periods for text in (*period["notes"], period["failure"]) if text)
    yield from map(printable, dict.fromkeys(texts))


def _periods(trial: dict[str, Any]) -> list[dict[str, Any]]:
    return [trial[name] for name in ("fitted", "held_out") if name in trial]


def _row(trial: dict[str, Any], amounts: Collection[str]) -> list[str]:
    cells: list[str] = []
    remarks: dict[str, None] = {}
    for period in _periods(trial):
        cells += [*(dollars(parse_micros(period[key])) for key in amounts), f"{period['fills']:,}"]
        remarks |= dict.fromkeys(period["halts"])
        if period["failure"]:
            remarks["raised an error"] = None
    params = " ".join(f"{name}={value}" for name, value in trial["params"].items())
    return [*cells, params + (f"  ({', '.join(remarks)})" if remarks else "")]
