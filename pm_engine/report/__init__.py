"""The report: one self-contained HTML page on how a run or a backtest did. It has no script, and loads nothing.

`page` reads one snapshot of a store and fills the templates. `curve` and `gaps` reduce the samples to what a chart can
show, `chart` and `luck` lay them out, and `wording` formats the figures. `markets` gathers what a market's picture
needs, from the store and from `prices`; `marks` says what is on it, and `picture` where. `sweep` is a sweep's page.
"""

from pm_engine.report.page import check_report_place, render_market, render_report, write_page, write_report

__all__ = ["check_report_place", "render_market", "render_report", "write_page", "write_report"]
