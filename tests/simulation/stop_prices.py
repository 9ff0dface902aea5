"""Checks the limit of each of a stop's orders against the fair price, which the engine cannot see, and their pace."""

import attrs
import trio

from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.phases import Phase, PhaseChange
from pm_engine.engine.records.stops import StopRule

LOWEST_MARKET_DOLLARS = 0.06  # under the fair price: a tick below any ask, trade or stop price
STEP_SECONDS = 10
MOST_ORDERS_A_SECOND = 15  # a stop tries a changing bid ten times a second
SPARE_SECONDS = 3  # a tick comes early when the engine's clock jumps
MOST_SLIPPAGE = 0.1  # of the stops that the strategies set


@attrs.define
class _Fired:
    at: float  # on the clock of `StopPrices`
    slippage: float = 0
    floor: float = 1
    latest: StopRule | None = None
    recent: dict = attrs.Factory(dict)  # when each order of the last second left, by its id


class StopPrices:
    """Its clock runs only while the engine does, with no halt that stops sells."""

    def __init__(self, fair, broken):
        self._fair = fair
        self._broken = broken
        self._fired = {}
        self._blind = set()
        self._seconds = 0
        self._counted_to = 0
        self._running = False
        self._halted = False

    def stored(self, records, halts):
        for record in records:
            if isinstance(record, PhaseChange):
                self._running = record.phase is Phase.RUNNING
                if record.phase is not Phase.DRAINING:  # the time since the last commit was downtime
                    self._counted_to = trio.current_time()
        self._count()
        self._halted = HaltKind.LIFECYCLE in halts
        for record in records:
            # One that crossed with the operator's exit is stored only as it ends, but its order has its own terms.
            if isinstance(record, StopRule) and record.latched and (record.active or record.token_id in self._fired):
                fired = self._fired.setdefault(record.token_id, _Fired(self._seconds))
                fired.slippage = max(fired.slippage, record.slippage)
                fired.floor = min(fired.floor, record.floor)
                fired.latest = record
            elif isinstance(record, Alert) and record.code == "blind_exit":
                self._blind.add(record.subject)

    def bought(self, token_id):
        """No buy leaves while a stop sells, so the last one has ended."""
        self._fired.pop(token_id, None)

    def sold(self, order_id, token_id, limit, reason):
        if (fired := self._fired.get(token_id)) is None or token_id not in self._fair:  # a placeholder has no price
            return
        now = trio.current_time()
        fired.recent = {each: at for each, at in fired.recent.items() if now - at < 1} | {order_id: now}
        if len(fired.recent) > MOST_ORDERS_A_SECOND:
            self._broken(
                "a stop does not flood the venue", f"{order_id} is its order number {len(fired.recent)} in 1 s"
            )
        self._count()
        market = self._fair[token_id] / 100 - LOWEST_MARKET_DOLLARS
        seconds = self._seconds - fired.at
        steps = (seconds + SPARE_SECONDS) // STEP_SECONDS
        slippage = fired.slippage
        if fired.latest.operator and reason != fired.latest.latched:
            # A stop fired before its shard heard of the exit. A shard sends such a sale ahead of the stop's terms.
            slippage = max(slippage, MOST_SLIPPAGE)
        least = max(market - slippage * (1 + steps), market / 3)
        if token_id in self._blind:
            least = min(least, fired.floor)
        if limit < least - 1e-6:
            detail = f"{order_id} sells at {limit:.3f}, not {least:.3f} or more, after {seconds:.0f} s of trying"
            self._broken("a stop sells near the market", detail)

    def _count(self):
        now = trio.current_time()
        if self._running and not self._halted:
            self._seconds += now - self._counted_to
        self._counted_to = now
