"""Polygon, as far as trading sees it: balances, approvals, redemptions, and the two ways to send a transaction."""
