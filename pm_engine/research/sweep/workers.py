"""Where a sweep's backtests run: in this process, in local ones, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

from pm_engine.config.secret_names import is_engine_secret
from pm_engine.engine.errors import RefusedError
from pm_engine.research.extra import require
from pm_engine.research.sweep.parts import PartResult, Task, forget_part, run_task

RunTasks: TypeAlias = Callable[[Sequence[Task]], Iterable[PartResult]]  # the results come in the tasks' order

CONNECT_DEADLINE_SECONDS = 10
PARENT_CHECK_SECONDS = 0.5


def in_this_process(tasks: Sequence[Task]) -> Iterable[PartResult]:
    return map(run_task, tasks)


@contextmanager
def for_a_command(jobs: int | None) -> Iterator[RunTasks]:
    """Processes that begin as this program did, which is all that the binary can start."""
    for name in list(filter(is_engine_secret, os.environ)):  # the workers inherit what is left
        del os.environ[name]
    with _local(partial(ProcessPoolExecutor, jobs, multiprocessing.get_context("spawn"))) as run:
        yield run


@contextmanager
def for_python(jobs: int | None, tasks: int) -> Iterator[RunTasks]:
    """Processes that do not run the caller's script again, so that it needs no `__main__` guard."""
    blanked = dict.fromkeys(filter(is_engine_secret, os.environ), "")
    loky = require("loky")  # it starts all its processes at once, so it gets no more than there are tasks
    with _local(partial(loky.ProcessPoolExecutor, min(jobs or loky.cpu_count(), tasks), env=blanked)) as run:
        yield run


@contextmanager
def on_cluster(address: str) -> Iterator[RunTasks]:
    try:
        import distributed
    except ImportError:
        raise RefusedError("a cluster needs Dask. In your clone of pm-engine, run: pip install '.[cluster]'") from None
    connect: Any = distributed.Client
    try:
        client = connect(address, timeout=CONNECT_DEADLINE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RefusedError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            yield partial(_submitted, client.get_executor(pure=False))
        except distributed.KilledWorker:
            raise RefusedError("a backtest killed the cluster's workers, perhaps for lack of memory.") from None
        client.run(forget_part)


@contextmanager
def _local(make_pool: Callable[..., Executor]) -> Iterator[RunTasks]:
    others = set(multiprocessing.active_children())
    with tempfile.TemporaryDirectory(prefix="pm-engine-sweep-") as scratch:
        pool = make_pool(initializer=_become_worker, initargs=(scratch, os.getpid()))
        try:
            yield partial(_submitted, pool)
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()  # a backtest that has begun cannot be cancelled
            if isinstance(error, BrokenExecutor):
                raise RefusedError("a worker was killed, perhaps for lack of memory. Try fewer jobs.") from None
            raise
        finally:
            pool.shutdown()


def _submitted(executor: Executor, tasks: Sequence[Task]) -> Iterable[PartResult]:
    futures = [executor.submit(run_task, task) for task in tasks]
    return (future.result() for future in futures)


def _become_worker(scratch: str, parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(PARENT_CHECK_SECONDS)
        os._exit(1)

    tempfile.tempdir = scratch
    sys.stdout = sys.stderr  # what a strategy's file prints as it loads stays out of the results
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
