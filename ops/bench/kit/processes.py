"""Starts a process as its users would, and reads from /proc what it has cost."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

ENGINE = [sys.executable, "-m", "pm_engine"]
LONGEST_RUN_SECONDS = 1800


class BenchmarkError(SystemExit):
    """A result is wrong or missing, so the run's figures mean nothing. It ends the script with its message."""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of all its processes
    megabytes: float  # of the largest


def environment(variables: Mapping[str, str] | None = None) -> dict[str, str]:
    """This process's environment with these variables, and without the user's own keys and proxies.

    Bytecode is cached, or each start would pay for compiling.
    """
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("POLYMARKET_") and not name.lower().endswith("_proxy")
    }
    return {**inherited, "PYTHONDONTWRITEBYTECODE": "", **(variables or {})}


@contextmanager
def running(
    command: Sequence[str],
    folder: Path,
    *,
    output: IO[str] | int | None = None,
    variables: Mapping[str, str] | None = None,
    one_core: bool = False,
) -> Iterator[subprocess.Popen[str]]:
    """Kills the process and its workers at the end. If the benchmark fails, the end of their log is shown."""
    cores = os.sched_getaffinity(0)
    with (folder / "log").open("w") as log:
        if one_core:
            os.sched_setaffinity(0, {max(cores)})  # of this thread alone, which the child inherits
        try:
            process = subprocess.Popen(
                command, cwd=folder, env=environment(variables), stdout=output or log, stderr=log, text=True,
                start_new_session=True,
            )  # fmt: skip
        finally:
            os.sched_setaffinity(0, cores)

    def kill() -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    watchdog = threading.Timer(LONGEST_RUN_SECONDS, kill)  # ends a wait for output that never comes
    watchdog.start()
    with process:
        try:
            yield process
        except BenchmarkError:
            print((folder / "log").read_text()[-3000:], file=sys.stderr)
            raise
        finally:
            watchdog.cancel()
            kill()


def wait_until(holds: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"Waited {seconds:g} s in vain for {what}.")
        time.sleep(0.02)


def usage(pid: int) -> tuple[float, float]:
    """CPU seconds so far, and the peak of resident megabytes, of a process and its children."""
    children = [child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]
    cpu = memory = 0.0
    for process in (pid, *children):
        stat = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        status = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
        cpu += (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")
        memory += int(status["VmHWM"].split()[0]) / 1024
    return cpu, memory


def run_to_end(command: Sequence[str], folder: Path) -> Cost:
    """What it prints is left in the folder's file `output`."""
    began = time.perf_counter()
    with (
        (folder / "output").open("w") as output,
        subprocess.Popen(command, cwd=folder, env=environment(), stdout=output, stderr=subprocess.PIPE) as process,
    ):
        errors = process.stderr.read()
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise BenchmarkError(f"{' '.join(command)} failed: {errors.decode()}")
    return Cost(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
