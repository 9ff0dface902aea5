"""Downloads the past into a history.

`selection` finds the events. `venue` fetches their prices and trades into the `cache`, and `tapes` makes coarse tapes
of whole events from it. `books` adds full books from the public archive, a tape for each hour. `commands/download.py`
runs these steps and speaks to the user.

What must hold:

- What is in the cache is never fetched again, and a kill loses only what was on its way.
- An event reaches a tape only once all of its markets are fetched, as a backtest could not tell that some are missing.
- The coarse tapes follow from the cache alone. So several downloads give the history that one would have given.
- No file is named with a server's text.
"""
