"""Stops that the engine keeps for a strategy: armed by the quote, fired by evidence."""
