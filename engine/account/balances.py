"""Reads the wallet's shares from an RPC node, which may be behind the chain."""

from collections.abc import Sequence
from typing import NamedTuple

from pm_engine.engine.account.sync import AccountSync, Steps, ask
from pm_engine.engine.errors import VenueError
from pm_engine.engine.jobs import GetChainBalances, GetNodeTime

BLOCK_AGE_SECONDS = 5  # the most that the latest block is old at a node that keeps up


class BalanceReading(NamedTuple):
    shares: dict[str, int]  # by token
    as_of: float  # by our clock: when the reading began, or earlier by as much as the node was behind


def read_balances(sync: AccountSync, token_ids: Sequence[str]) -> Steps[BalanceReading]:
    """The node's time is read first, so that the balances are at least that new."""
    as_of = (yield from read_node_time(sync)) if token_ids else sync.now
    shares = yield from ask(GetChainBalances(token_ids))
    return BalanceReading(shares, as_of)


def read_node_time(sync: AccountSync) -> Steps[float]:
    """Up to when the node knows the chain, by our clock. One that does not say is taken to keep up."""
    began = sync.now
    try:
        node_time = yield from ask(GetNodeTime())
    except VenueError:
        return began
    return min(began, node_time - sync.state.clock_offset + BLOCK_AGE_SECONDS)
