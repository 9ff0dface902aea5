"""The result of `pm_engine.backtest`. See docs/research.md."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import zstandard

from pm_engine.adapters.store import ledger_rows, notes, result_rows
from pm_engine.adapters.store.folder import database_in, reading
from pm_engine.adapters.store.privacy import create_private
from pm_engine.adapters.store.results import event_title
from pm_engine.engine.amounts import MICRO, dollars, parse_micros
from pm_engine.formatting.display import counted, printable
from pm_engine.report import render_market, render_report
from pm_engine.research.frames import Frame, frame_of
from pm_engine.research.pages import HtmlPage
from pm_engine.research.plan import Time, range_of
from pm_engine.research.saving import check_new_folder, save_store
from pm_engine.research.statistics import read_statistics
from pm_engine.research.summary import describe_backtest

LEDGER_COLUMNS = {name: float if kind is int else kind for name, kind in ledger_rows.COLUMNS.items()}  # some are None
EVENT_COLUMNS = {"event": str, **dict.fromkeys(("profit", "worst", "best"), float), "open": bool, "event_id": str}
NOT_OF_FILLS = ["kind", "settlement", "transaction_hash"]


class BacktestResult:
    """What `backtest` returns. Amounts are floats of dollars, and times are UTC.

    A notebook shows it as its report. It holds its data in memory, needs no folder, and can be pickled. Each frame is
    made when it is first read, and has the same columns when it is empty.
    """

    def __init__(self, summary: dict[str, Any], store: Path) -> None:
        self._statistics = statistics = read_statistics(store)
        self.summary: dict[str, Any] = summary | {"statistics": statistics.as_json()}
        """What `pm-engine backtest --json` prints."""

        self.profit: float = sum(self._profits) / MICRO  # after fees, with open positions at their last bid
        self.fees: float = float(summary["fees"])  # all the fees that were paid
        self.max_drawdown: float = float(summary["max_drawdown"])  # the largest fall of equity from its peak
        self.start: datetime = datetime.fromisoformat(summary["start"])  # when the replayed period begins
        self.end: datetime = datetime.fromisoformat(summary["end"])  # when it ends
        self.digest: str = summary["digest"]  # a hash of every order and fill
        self.remarks: list[str] = summary["notes"]  # what the history lacked, and what was assumed
        self.halts: dict[str, str] = summary["halt_causes"]
        """The cause of each halt that stopped the trading, by its name."""

        self.funnel: dict[str, int] = summary["funnel"]  # what became of the intents, which tells why nothing traded
        self.failure: str | None = summary["failure"]  # a strategy's first error, if one raised
        self.win_rate: float | None = statistics.win_rate  # the share of traded events that made a profit
        self.capital: float = statistics.capital / MICRO  # the most money that was in use at one time
        self.return_on_capital: float | None = statistics.return_on_capital  # `profit` over `capital`
        interval = statistics.interval
        self.interval: tuple[float, float] | None = (interval.low / MICRO, interval.high / MICRO) if interval else None
        """The 95% interval of the profit, or None with under ten events. See docs/reports.md#luck-or-skill."""

        self.p_value: float | None = interval.p_value if interval else None
        """At most how often a strategy with no edge does this well, or None with under ten events."""

        self.finding: str = statistics.finding  # "edge", "unclear", "losing" or "too_few"
        self.verdict: str = statistics.verdict  # the finding, as a sentence
        with database_in(store).open("rb") as database:
            self._packed = zstandard.ZstdCompressor(level=1).stream_reader(database).read()

    @cached_property
    def fills(self) -> Frame:
        """A row for each fill."""
        rows = self._frame(LEDGER_COLUMNS, ledger_rows.ledger_rows)
        return rows[rows["kind"] == "fill"].drop(columns=NOT_OF_FILLS).reset_index(drop=True)

    @cached_property
    def ledger(self) -> Frame:
        """Every change to the money, as in `pm-engine export`: the fills, and also payouts, splits and merges."""
        return self._frame(LEDGER_COLUMNS, ledger_rows.ledger_rows)

    @cached_property
    def orders(self) -> Frame:
        """A row for each order that was admitted."""
        return self._frame(result_rows.ORDER_COLUMNS, result_rows.order_rows)

    @cached_property
    def positions(self) -> Frame:
        """A row for each position, open or closed."""
        return self._frame(result_rows.POSITION_COLUMNS, result_rows.position_rows)

    @cached_property
    def equity(self) -> Frame:
        """A row for the start, the end, and each sample at which the profit had changed."""
        opening = parse_micros(self.summary["opening_cash"])
        return self._frame(result_rows.EQUITY_COLUMNS, lambda db: result_rows.equity_rows(db, opening, self._profits))

    @cached_property
    def notes(self) -> Frame:
        """A row for each figure of each stored `Note`."""
        return self._frame(notes.COLUMNS, notes.note_rows)

    @cached_property
    def events(self) -> Frame:
        """What each traded event made, and the worst and the best that it could have."""

        def rows(connection: sqlite3.Connection) -> Iterator[list[object]]:
            for each in self._statistics.events:
                amounts = (amount / MICRO for amount in (each.profit, each.worst, each.best))
                yield [event_title(connection, each.event_id), *amounts, each.open, each.event_id]

        return self._frame(EVENT_COLUMNS, rows)

    @cached_property
    def report(self) -> HtmlPage:
        """The report, as a page. Its pictures need the history to be still where it was."""
        with self._unpacked() as store:
            return HtmlPage(render_report(store))

    def plot(self, market: str, start: Time = None, end: Time = None) -> HtmlPage:
        """A market's price, with the orders, fills, stops and notes on it. The history must still be where it was.

        `market` is its slug, its id, a token, or words of its question.
        """
        with self._unpacked() as store:
            return HtmlPage(render_market(store, market, None, *range_of(start, end)))

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Saves the report as one HTML file."""
        self.report.write(path)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Keeps the store in a new folder, for `pm-engine report` and `export` with `--store`."""
        check_new_folder(Path(folder), "save()")
        with self._unpacked() as store:
            save_store(store, Path(folder))

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

    def __repr__(self) -> str:
        fees, fills = dollars(parse_micros(self.summary["fees"])), counted(self.summary["fills"], "fill")
        figures = [
            *([self.failure] if self.failure else []),
            f"Profit {dollars(sum(self._profits))}, after {fees} in fees on {fills}",
            *(f"Halted by {kind}: {cause}." for kind, cause in self.halts.items()),
        ]
        return "\n".join(describe_backtest(self.summary, self._statistics, map(printable, figures)))

    @property
    def _profits(self) -> tuple[int, int]:
        return parse_micros(self.summary["realized_pnl"]), parse_micros(self.summary["unrealized_pnl"])

    def _frame(
        self, columns: Mapping[str, type], rows: Callable[[sqlite3.Connection], Iterable[Sequence[object]]]
    ) -> Frame:
        with self._unpacked() as store, reading(store) as connection:
            assert connection
            return frame_of(columns, rows(connection))

    @contextmanager
    def _unpacked(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="pm-engine-result-") as scratch:
            (store := Path(scratch) / "store").mkdir(mode=0o700)
            with create_private(database_in(store)).open("wb") as database:
                shutil.copyfileobj(zstandard.ZstdDecompressor().stream_reader(self._packed), database)
            yield store
