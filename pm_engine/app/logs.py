"""Log lines, plain or as JSON, in which the venue's text stays text. `output.py` keeps them from blocking."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, TextIO

import msgspec
from loguru import logger

from pm_engine.app.strategy_logs import StrategyLine, strategy_logging
from pm_engine.engine.strategy import StrategySpec
from pm_engine.formatting.display import printable

if TYPE_CHECKING:
    from loguru import Message, Record

LINE = "<dim>{time:YYYY-MM-DD HH:mm:ss.SSS!UTC}</dim> <level>{level:<7}</level> {message}"


@contextmanager
def logging_to(stream: TextIO, *, as_json: bool) -> Iterator[None]:
    def write(message: "Message") -> None:
        with suppress(OSError, ValueError):
            stream.write(_as_json(message) if as_json else message + message.record["extra"].get("traceback", ""))

    logger.remove()
    logger.configure(patcher=None if as_json else _keep_on_one_line)
    # Without diagnose=False, a traceback would print the values of variables, secrets among them.
    sink = logger.add(write, format=LINE, level="INFO", colorize=stream.isatty(), diagnose=False, backtrace=False)
    try:
        yield
    finally:
        logger.remove(sink)


def logging_strategies(specs: Sequence[StrategySpec]) -> AbstractContextManager[None]:
    """What these strategies log with the standard library joins the engine's own lines."""
    return strategy_logging(specs, _log_strategy_line, time.monotonic)


def _log_strategy_line(line: StrategyLine) -> None:
    extra = {"traceback": line.traceback} if line.traceback else {}
    text = f"{line.place}  {line.text}".encode(errors="backslashreplace").decode()  # JSON takes no lone surrogate
    logger.bind(kind="strategy", place=line.place, **extra).log(line.level, "{}", text)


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
