"""Writes to a real store with no engine."""


def commit_with_upkeep(store, batch):
    """Also does the packing and pruning that a running engine would do between commits."""
    store.commit(batch)
    store.finish_upkeep()
