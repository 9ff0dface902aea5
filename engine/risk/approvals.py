"""Keeps the engine from buying shares that it could not sell.

Each exchange contract needs one approval to spend the wallet's cash and another to move its shares. With only the
first, buys work and every sell fails.
"""

import math
from collections.abc import Collection

import attrs

from pm_engine.engine.journal import Journal
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.markets import Exchange, exchange_for
from pm_engine.engine.records.orders import OrderSpec
from pm_engine.engine.records.refusals import Reason, Refusal


@attrs.define
class ShareApprovals:
    journal: Journal
    universe: Universe
    missing: Collection[Exchange] = ()  # as last read; nothing is refused on a guess
    in_doubt: bool = True  # they have not been read since the start, or since an exit was turned down
    awaited_until: float = -math.inf  # until then, buys wait for the first reading

    def check(self, buy: OrderSpec, now: float) -> Refusal | None:
        """Refuse a buy whose exchange may not move our shares, and alert.

        The alert waits for a buy, as a wallet needs no approval for an exchange that it never trades on.
        """
        if now < self.awaited_until:
            return Refusal(Reason.ACCOUNT_UNKNOWN, "the wallet's approvals must first be read")
        if not self.missing:
            return None
        exchange = exchange_for(self.universe.market(buy.event_id, buy.market_id))
        if exchange not in self.missing:
            return None
        cause = f"the wallet has not approved the sale of shares in {exchange} markets"
        text = f"A buy was refused because its shares could not be sold again: {cause}. Run `pm-engine approve`."
        self.journal.alert(Alert(AlertCode.APPROVAL_MISSING, text, now, subject=exchange))
        return Refusal(Reason.NOT_APPROVED, cause)
