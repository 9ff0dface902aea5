"""Log output that never makes the engine wait, and in which the venue's text stays text."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TextIO

import msgspec
from loguru import logger

from pm_engine.display import printable

if TYPE_CHECKING:
    from loguru import Message, Record

MOST_WAITING = 10_000
LINE = "<dim>{time:YYYY-MM-DD HH:mm:ss.SSS!UTC}</dim> <level>{level:<7}</level> {message}"


@contextmanager
def logging_to(stream: TextIO, *, as_json: bool) -> Iterator[None]:
    pipe = _Pipe(stream, as_json)
    logger.remove()
    logger.configure(patcher=None if as_json else _keep_on_one_line)
    # Without diagnose=False, a traceback would print the values of variables, secrets among them.
    sink = logger.add(pipe.put, format=LINE, level="INFO", colorize=stream.isatty(), diagnose=False, backtrace=False)
    try:
        yield
    finally:
        logger.remove(sink)
        pipe.close()


class _Pipe:
    """A thread does the writing. If the reader stalls, lines are dropped and counted."""

    def __init__(self, stream: TextIO, as_json: bool) -> None:
        self._stream, self._as_json = stream, as_json
        self._lines: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._dropped = 0
        self._thread = threading.Thread(target=self._write, name="log", daemon=True)
        self._thread.start()

    def put(self, message: "Message") -> None:
        if self._lines.qsize() < MOST_WAITING:
            self._lines.put(message)
        else:
            self._dropped += 1

    def close(self) -> None:
        self._lines.put(None)
        self._thread.join(timeout=2)

    def _write(self) -> None:
        while (message := self._lines.get()) is not None:
            with suppress(OSError, ValueError):
                self._stream.write(_as_json(message) if self._as_json else message)
                self._stream.flush()
            if self._dropped and self._lines.empty():
                dropped, self._dropped = self._dropped, 0
                logger.warning("{} log lines were dropped, because nothing was reading them", dropped)


def _keep_on_one_line(record: "Record") -> None:
    record["message"] = printable(record["message"])


def _as_json(message: "Message") -> str:
    record = message.record
    line = {
        "time": record["time"],
        "level": record["level"].name,
        "message": record["message"],
        **record["extra"],
    }
    if record["exception"]:
        line["traceback"] = str(message)
    return msgspec.json.encode(line, enc_hook=str).decode() + "\n"
