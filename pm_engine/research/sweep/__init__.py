"""Sweeps: many backtests of one strategy with other parameters, and a verdict on whether the best is more than luck.

`space` reads what to vary. `lives` finds the history's events, and `split` holds out the later ones. `search` chooses
the tries, `parts` backtests each on the fitted events in one of the `workers`, and `measures` scores it. `decoded` and
`freeing` keep that quick and small. `run` joins those, and plays the held-out events only once the search is over, so
that they cannot affect it. `steps` and `result` hold what came of it, `verdict` judges that, and `text` prints it.
`notebook` is the call for Python.
"""
