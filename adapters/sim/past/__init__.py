"""The venue's past: weather events of earlier days, with their quotes, trades and results.

Prices are a fair game: each bucket's quotes straddle its true chance, given all that has happened so far. So no taker
has an edge, and a backtest that finds one has found luck, or has seen the future.

Only an event's listing and result are made at once. Its prices are made from its seed when they are first asked for.
"""
