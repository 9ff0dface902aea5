"""How an engine starts its own command again: first as a trial, and then in its own place.

A restart is an `exec`. The process keeps its id, so it needs no supervisor, and one that is there notices nothing. Each
message goes in a nameless file, whose descriptor is given in a variable. It is JSON, so the next release can read it.
"""

import atexit
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NoReturn, Self

import attrs
import msgspec
import trio

from pm_engine.adapters.workers.crash_record import nameless_file
from pm_engine.engine.errors import RefusedError

TRIAL_VARIABLE = "PM_ENGINE_TRIAL"
HANDOVER_VARIABLE = "PM_ENGINE_HANDOVER"
TRIAL_SECONDS = 40  # the dashboard waits 45 s for its answer, and a command 60 s
DEFERRED_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP)


class Checked(msgspec.Struct):
    """The files that passed a trial. The next run starts from these texts, whatever is done to the files meanwhile."""

    settings: str
    sources: list[bytes | None]  # of each strategy; None for a built-in
    names: list[str]  # of the strategies


class Trial(msgspec.Struct):
    """What a trial is told of the running engine, and then its answer."""

    mode: str
    data_dir: str
    listen: str
    recording_to: str | None
    checked: Checked | None = None
    refusal: str = ""


class Handover(msgspec.Struct):
    """What a run is told by the one that it replaces."""

    who: str
    checked: Checked
    position_limit: int | None
    ends_at: float | None  # for `run --for`
    listen: str
    listener: int  # the descriptor of the socket that listens there, where requests wait meanwhile


@attrs.frozen
class Launch:
    """How this process was started."""

    command: Sequence[str]
    environment: Mapping[str, str] = attrs.field(repr=False)
    folder: Path

    @classmethod
    def of_this_process(cls) -> Self:
        """Call it before a strategy is loaded, which could change the environment or the folder."""
        fresh = {"PYINSTALLER_RESET_ENVIRONMENT": "1"}  # or the binary would take itself for a worker
        return cls([sys.executable, *sys.orig_argv[1:]], os.environ | fresh, Path.cwd())

    async def run_trial(self, trial: Trial) -> Checked:
        """Has a new process load the settings and strategies. Code that crashes or hangs there harms no trading."""
        with _message_file(trial) as file, trio.move_on_after(TRIAL_SECONDS):
            process = await trio.run_process(
                self.command,
                stdout=subprocess.DEVNULL,
                check=False,
                deliver_cancel=_kill,
                cwd=self.folder,
                env={**self.environment, TRIAL_VARIABLE: str(file.fileno())},
                pass_fds=[file.fileno()],
            )
            file.seek(0)
            answer = trial if process.returncode else msgspec.json.decode(file.read(), type=Trial)
            if answer.checked:
                return answer.checked
            crash = f"Loading the strategies ended a trial process with code {process.returncode}. See the log."
            raise RefusedError(answer.refusal or crash)
        raise RefusedError(f"Loading the settings and strategies took over {TRIAL_SECONDS} s.")

    def replace_process(self, handover: Handover, signals: Sequence[int]) -> NoReturn:
        """`signals` came too late for this run, and are left pending for the next."""
        with _message_file(handover) as file:
            for descriptor in (file.fileno(), handover.listener):
                os.set_inheritable(descriptor, True)
            # `exec` skips these, and they write the log's last lines and whatever a strategy saves at exit.
            atexit._run_exitfuncs()  # noqa: SLF001
            os.chdir(self.folder)
            signal.pthread_sigmask(signal.SIG_BLOCK, DEFERRED_SIGNALS)
            for number in signals:
                signal.raise_signal(number)
            os.execve(self.command[0], list(self.command), {**self.environment, HANDOVER_VARIABLE: str(file.fileno())})


def take_handover() -> Handover | None:
    """None unless a restart began this run."""
    if not (descriptor := os.environ.pop(HANDOVER_VARIABLE, None)):
        return None
    with os.fdopen(int(descriptor), "rb") as file:
        handover = msgspec.json.decode(file.read(), type=Handover)
    os.set_inheritable(handover.listener, False)
    return handover


@contextmanager
def answering_trial() -> Iterator[Trial]:
    """Yields the trial that this process was started for. At the end it sends that back, and ends the process."""
    with os.fdopen(int(os.environ.pop(TRIAL_VARIABLE)), "r+b") as file:
        yield (trial := msgspec.json.decode(file.read(), type=Trial))
        file.seek(0)
        file.write(msgspec.json.encode(trial))
        file.truncate()
    os._exit(0)  # a usual exit would wait for any thread that a strategy's file has started


def defer_signals() -> list[int]:
    """Returns a list that collects USR1, USR2 and HUP once the engine no longer takes them. They would kill it."""
    deferred: list[int] = []
    for number in DEFERRED_SIGNALS:
        signal.signal(number, lambda number, _: deferred.append(number))
    return deferred


@contextmanager
def _message_file(message: Trial | Handover) -> Iterator[BinaryIO]:
    with os.fdopen(nameless_file(), "r+b", buffering=0) as file:
        file.write(msgspec.json.encode(message))
        file.seek(0)
        yield file


async def _kill(process: trio.Process) -> None:
    process.kill()
