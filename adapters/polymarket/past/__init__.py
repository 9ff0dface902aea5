"""Reads what Polymarket and the public archive keep of the past, for `pm-engine download`.

`listings` finds the events of a period, `results`, `prices` and `trades` read the Data API, and `archive` fetches parts
of the archive's hourly files. All go through `paced_http`. Times are whole seconds, and a span includes its start but
not its end.
"""
