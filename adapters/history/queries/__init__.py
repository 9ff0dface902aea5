"""Answers questions about a history. Nothing here writes to one."""
