"""Sets a live or paper run beside the backtest of its own recording. See docs/compare.md.

`recording` finds the tapes that the run wrote, and `own_orders` takes a live run's orders out of their books. `pairing`
pairs each order with its twin in a backtest, and `causes` says why a pair differs. `timing` measures the run's delays,
and `fitting` searches from those for the `paper` settings that match best. `run` joins those steps, and `result` holds
what came of it, with the sums of `figures` and the words of `text`.
"""
