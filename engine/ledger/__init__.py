"""Fills, positions and profit, in integers."""
