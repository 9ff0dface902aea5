"""One self-contained page on how a run or a backtest did."""

from pm_engine.report.page import check_report_name, write_report

__all__ = ["check_report_name", "write_report"]
