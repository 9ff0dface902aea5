"""A stand-in for Polymarket: Gamma, the exchange, five sockets, the Data API, the chain, the relayer and an archive.

A `World` holds all the state, and answers requests as plain values. It does no I/O and reads no clock: whatever is due
later waits on its `Timeline`, so the same inputs give the same outputs. `serving` puts a world on a port or in memory.
A world is generated (`weather`, `updown`, `leaders`, `sports`, `rewards`), made for a test (`scripted`) or replayed
from files (`capture`), and may have a `past`. Prices, shares and cash are integer millionths.
The public names are those of `pm_engine.sim`.

It shares no code with the engine or its venue adapter, so that it cannot share their bugs.
"""
