"""A limit on how many positions one run may open, for trying a strategy with real money."""

from collections.abc import Sequence

import attrs

from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.orders import OrderSpec, Side
from pm_engine.engine.records.refusals import Reason, Refusal


@attrs.define
class PositionCap:
    limit: int
    ledger: Ledger
    _before: set[str]  # the positions that the run began with
    _opened: set[str] = attrs.Factory(set)  # those that it has opened, closed ones included

    def reached(self) -> bool:
        self._note_opened()
        return len(self._opened) >= self.limit

    @property
    def left(self) -> int:
        """How many more positions may be opened."""
        held = {position.id for position in self.ledger.positions.values() if not position.dust}
        return max(self.limit - len(self._opened | (held - self._before)), 0)

    def exempt(self, position_id: str) -> None:
        """Leave out of the count a position that the run did not open."""
        self._before.add(position_id)

    def check(self, buy: OrderSpec, alongside: Sequence[OrderSpec]) -> Refusal | None:
        """Refuse a buy that could open one position too many. Open buys and splits count as what they would open."""
        self._note_opened()
        held = {token_id for token_id, position in self.ledger.positions.items() if not position.dust}
        if buy.token_id in held:
            return None
        orders = (*self.ledger.open_orders.values(), *alongside, buy)
        opening = {order.token_id for order in orders if order.side is Side.BUY}
        splits = (operation for operation in self.ledger.operations.values() if operation.kind == "split")
        opening = opening.union(*(split.token_ids for split in splits)) - held
        if len(self._opened) + len(opening) > self.limit:
            return Refusal(Reason.POSITION_LIMIT, f"--position-limit {self.limit} is taken up")
        return None

    def _note_opened(self) -> None:
        for position in self.ledger.positions.values():
            if not position.dust and position.id not in self._before:
                self._opened.add(position.id)
