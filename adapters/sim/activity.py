"""The fills that RTDS reports: one row for the taker of each match, and one for each maker order that it met."""

import math
from abc import abstractmethod
from functools import partial

import attrs

from pm_engine.adapters.sim.clob.records import Trade
from pm_engine.adapters.sim.connection import ChannelConnection
from pm_engine.adapters.sim.faults.rules import catching
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import ONE


@attrs.frozen
class PublicFill:
    """In dollars and shares. It has no id, so two in one transaction can be identical."""

    wallet: str
    token_id: str
    condition_id: str
    side: str
    price: float
    size: float
    timestamp: int  # milliseconds
    transaction_hash: str
    as_taker: bool
    fee: float = 0


class FillSubscriber(ChannelConnection):
    @abstractmethod
    def offer_fill(self, fill: PublicFill) -> None: ...


class ActivityFeed:
    def __init__(self, connections: list[ChannelConnection], timeline: Timeline, faults: Faults) -> None:
        self._connections = connections
        self._timeline = timeline
        self._faults = faults

    def settled(self, trade: Trade, transaction_hash: str) -> None:
        for fill in trade.chain_fills:
            order = fill.order
            self.publish(
                PublicFill(
                    wallet=order.wallet,
                    token_id=order.token_id,
                    condition_id=order.asset.listing.condition_id,
                    side=order.side,
                    price=fill.price,
                    size=fill.shares / ONE,
                    timestamp=int(self._timeline.now * 1000),
                    transaction_hash=transaction_hash,
                    as_taker=order is trade.taker,
                    fee=fill.fee / ONE,
                )
            )

    def publish(self, fill: PublicFill) -> None:
        rules = catching(self._faults.fill_rules, {"wallet": fill.wallet})
        for _ in range(math.prod(rule.copies for rule in rules)):
            self._timeline.now_or_after(sum(rule.seconds for rule in rules), partial(self._deliver, fill))

    def _deliver(self, fill: PublicFill) -> None:
        for connection in self._connections:
            if isinstance(connection, FillSubscriber):
                connection.offer_fill(fill)
