"""Takes what strategies log with the standard library, and leaves out what the libraries that they use log.

A line is a strategy's if the call is in its file, or in a file beside it. Logger names cannot tell, since anyone may
use the root logger. A handler would not do either: `basicConfig` can remove it, or add another that repeats each line
and shows the URLs, and so the keys, that libraries log. So `Logger.callHandlers` is replaced while strategies run.
"""

import functools
import logging
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import attrs

import pm_engine
from pm_engine.config.loader import built_ins
from pm_engine.engine.strategy import StrategySpec
from pm_engine.formatting.display import printable

BURST_LINES, LINES_A_SECOND = 200, 1  # from one line of code
WARN_EVERY_SECONDS = 3600  # that its lines are being dropped
MOST_CHARACTERS, MOST_TRACEBACK_LINES = 2000, 100
LEVELS = ("CRITICAL", "ERROR", "WARNING", "INFO")


@attrs.frozen
class StrategyLine:
    level: str
    place: str  # such as "dip.py:12"
    text: str
    traceback: str = ""  # its lines are printable and indented, so that none can pass for a line of the log


@attrs.define
class _Allowance:
    """Of one line of code."""

    at: float
    lines: float = BURST_LINES
    dropped: int = 0
    warn_at: float = 0


class _Router:
    def __init__(
        self, specs: Sequence[StrategySpec], show: Callable[[StrategyLine], None], now: Callable[[], float]
    ) -> None:
        self._show, self._now = show, now
        self._files = {spec.path for spec in specs if spec.path}
        self._folders = {Path(file).parent.resolve() for file in self._files} | set(_installed_strategies())
        self._is_own = functools.cache(self._holds_strategy_code)
        self._allowances: dict[tuple[str, int], _Allowance] = {}

    def route(self, source: logging.Logger, record: logging.LogRecord) -> None:
        """Handlers that write elsewhere than to the console still get a strategy's lines, and libraries' warnings."""
        own = self._is_own(record.pathname)
        if own and record.levelno >= logging.INFO:
            self._take(record)
        if own or record.levelno >= logging.WARNING:
            handlers = [handler for handler in _handlers_of(source) if not _is_console(handler)]
            if not own and not handlers and logging.lastResort:
                handlers = [logging.lastResort]
            for handler in handlers:
                if record.levelno >= handler.level:
                    handler.handle(record)

    def _holds_strategy_code(self, file: str) -> bool:
        """A strategy's folder may hold the virtual environment, or Python itself."""
        if file in self._files:
            return True
        if not Path(file).is_absolute():  # a library in the binary
            return False
        libraries = _library_folders()
        for parent in (path := Path(file).resolve(), *path.parents):
            if parent in libraries or parent.name in ("site-packages", "dist-packages"):
                return False
            if parent in self._folders:
                return True
        return False

    def _take(self, record: logging.LogRecord) -> None:
        now, place = self._now(), f"{record.filename}:{record.lineno}"
        allowance = self._allowances.setdefault((record.pathname, record.lineno), _Allowance(now))
        allowance.lines = min(allowance.lines + (now - allowance.at) * LINES_A_SECOND, BURST_LINES)
        allowance.at = now
        if allowance.lines < 1:
            allowance.dropped += 1
            if now >= allowance.warn_at:
                allowance.warn_at = now + WARN_EVERY_SECONDS
                self._show(
                    StrategyLine("WARNING", place, f"logs too often, so only {LINES_A_SECOND} a second is shown")
                )
            return
        dropped = f" (and {allowance.dropped:,} more that were dropped)" if allowance.dropped else ""
        allowance.lines -= 1
        allowance.dropped = 0
        level = next(name for name in LEVELS if record.levelno >= getattr(logging, name))
        self._show(StrategyLine(level, place, _text_of(record) + dropped, _traceback_of(record)))


_routers: list[_Router] = []  # a Dask worker runs several backtests at once, in threads
_installing = threading.Lock()
_plain_call_handlers = logging.Logger.callHandlers


@contextmanager
def strategy_logging(
    specs: Sequence[StrategySpec], show: Callable[[StrategyLine], None], now: Callable[[], float]
) -> Iterator[None]:
    """Enter it once the strategies are loaded. Any thread may call `show` and `now`."""
    router, root = _Router(specs, show, now), logging.getLogger()
    with _installing:
        _routers.append(router)
        logging.Logger.callHandlers = _call_handlers  # type: ignore[method-assign]
        if lowered := root.level == logging.WARNING:  # the default. Any other level is the strategy's choice
            root.setLevel(logging.INFO)
    try:
        yield
    finally:
        with _installing:
            _routers.remove(router)
            if lowered:
                root.setLevel(logging.WARNING)
            if not _routers:
                logging.Logger.callHandlers = _plain_call_handlers  # type: ignore[method-assign]


def _call_handlers(self: logging.Logger, record: logging.LogRecord) -> None:
    for router in _routers[-1:]:
        router.route(self, record)


def _handlers_of(source: logging.Logger | None) -> Iterator[logging.Handler]:
    while source:
        yield from source.handlers
        source = source.parent if source.propagate else None


def _is_console(handler: logging.Handler) -> bool:
    consoles = (sys.stderr, sys.stdout, sys.__stderr__, sys.__stdout__)
    return isinstance(handler, logging.StreamHandler) and handler.stream is not None and handler.stream in consoles


def _installed_strategies() -> Iterator[Path]:
    """The file, or the package's folder, of each strategy that has been loaded by its name."""
    for entry_point in built_ins().values():
        if (module := sys.modules.get(entry_point.module)) and module.__file__:
            file = Path(module.__file__).resolve()
            yield file.parent if module.__package__ else file


@functools.cache
def _library_folders() -> set[Path]:
    ours = Path(pm_engine.__file__).parent
    folders = [
        ours,
        ours / "adapters",
        ours / "lifecycle",
        sysconfig.get_path("stdlib"),
        getattr(sys, "_MEIPASS", ours),
    ]
    return {Path(folder).resolve() for folder in folders}


def _text_of(record: logging.LogRecord) -> str:
    try:
        return _shortened(record.getMessage())
    except Exception as error:  # as in the standard library, a faulty line does not fail the hook
        return f"a line could not be formatted: {type(error).__name__}: {_shortened(str(error))}"


def _traceback_of(record: logging.LogRecord) -> str:
    if not (record.exc_info and (error := record.exc_info[1])):
        return ""
    lines = "".join(traceback.format_exception(error)).splitlines()[-MOST_TRACEBACK_LINES:]
    return "".join(f"  {printable(_shortened(line))}\n" for line in lines)


def _shortened(text: str) -> str:
    return text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]}…"
