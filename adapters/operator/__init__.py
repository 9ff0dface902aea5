"""How an operator reaches a running engine."""
