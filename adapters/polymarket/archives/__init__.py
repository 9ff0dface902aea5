"""Reads market data that others recorded, and makes the entries of a history from it."""
