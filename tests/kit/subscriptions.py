"""Counts the markets that the simulator's market sockets are subscribed to."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch


@contextmanager
def most_subscribed(world, among=None):
    """Its `most` is the greatest number at one instant. Only a subscription can raise it, so it counts at each."""
    seen = SimpleNamespace(most=0)
    watch = world.watch

    def count_and_watch(token_ids):
        seen.most = max(seen.most, sum(map(world.is_watched, among or world.markets)))
        return watch(token_ids)

    with patch.object(world, "watch", count_and_watch):
        yield seen
