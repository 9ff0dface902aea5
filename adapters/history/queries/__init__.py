"""Queries on a history, behind `pm_engine.history`. Nothing here writes to one.

`coverage` reads only the tapes' labels, and `survey` reads every tape. `names` finds the outcomes that a user means,
and `series` gives their trades, quotes, candles and books, which `paging` splits into pages. Quotes come from the
engine's own books (`rebuild`), so they are what a strategy would have seen.
"""
