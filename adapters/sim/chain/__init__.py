"""Polygon, as far as trading sees it: balances, approvals, and the two ways to send a transaction."""
