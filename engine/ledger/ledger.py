"""The one writer of orders, fills and positions."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping

import attrs

from engine.errors import BrokenInvariantError
from engine.journal import Journal
from engine.ledger.records import Account, Fill, Position
from engine.orders.order import Lineage, Order, Side
from engine.orders.reports import Settlement, Traded
from engine.orders.states import Move, after

REMEMBER_FINISHED = 3600  # seconds in which a finished order still takes late news


class Ledger:
    def __init__(
        self,
        journal: Journal,
        account: Account,
        orders: Iterable[Order],
        fills: Iterable[Fill],
        positions: Iterable[Position],
    ) -> None:
        self.account = account
        self.open_orders: dict[str, Order] = {}
        self.positions: dict[str, Position] = {}  # the open ones, by token
        self.unsettled: dict[tuple[str, str], Fill] = {}
        self.reserved = 0
        self.exposure = 0  # the cost of what is held, plus what open buys could still spend
        self.market_exposure: Counter[str] = Counter()
        self._journal = journal
        self._finished: OrderedDict[str, Order] = OrderedDict()
        self._by_token: dict[str, dict[str, Order]] = {}
        self._fills: dict[str, dict[str, Fill]] = {}  # by order, then trade
        for order in orders:
            self._keep_order(order)
        for fill in fills:
            self._keep_fill(fill)
        for position in positions:
            self._keep_position(position)

    @property
    def unrealized(self) -> int:
        return sum(position.unrealized for position in self.positions.values())

    def order(self, order_id: str) -> Order | None:
        return self.open_orders.get(order_id) or self._finished.get(order_id)

    def orders_on(self, token_id: str) -> list[Order]:
        return list(self._by_token.get(token_id, {}).values())

    def stakes(self) -> list[Lineage]:
        """Everything that has money in it."""
        return [*self.positions.values(), *self.open_orders.values()]

    def put(self, order: Order) -> None:
        self._keep_order(order)
        self._journal.publish(order)

    def move(self, order: Order, move: Move, detail: str, now: float) -> Order:
        if (state := after(order.state, move)) is not order.state:
            order = attrs.evolve(order, state=state, detail=detail, updated_at=now)
            self.put(order)
        return order

    def book(self, order: Order, trade: Traded, now: float) -> None:
        """Count a fill once, however often and in whatever order it is reported."""
        fill = self._fills.get(order.id, {}).get(trade.trade_id) or self._fill(order, trade, now)
        if trade.settlement is Settlement.CONFIRMED and fill.settlement is not Settlement.CONFIRMED:
            self._put_fill(attrs.evolve(fill, settlement=Settlement.CONFIRMED))
            if fill.side is Side.BUY:
                position = self.positions[fill.token_id]
                self._put_position(attrs.evolve(position, unsettled=position.unsettled - fill.shares))

    def mark(self, prices: Mapping[str, int]) -> None:
        for token_id, price in prices.items():
            if (position := self.positions[token_id]).mark != price:
                self.positions[token_id] = attrs.evolve(position, mark=price)

    def set_account(self, account: Account) -> None:
        self.account = account
        self._journal.save(account)

    def forget_old(self, now: float) -> None:
        while self._finished:
            order = next(iter(self._finished.values()))
            if now - order.updated_at < REMEMBER_FINISHED:
                return
            del self._finished[order.id]
            if any(key in self.unsettled for key in ((order.id, t) for t in self._fills.get(order.id, ()))):
                self._finished[order.id] = attrs.evolve(order, updated_at=now)
            else:
                self._fills.pop(order.id, None)

    def _fill(self, order: Order, trade: Traded, now: float) -> Fill:
        lineage = order.fields_of(Lineage)
        before = self.positions.get(order.token_id) or Position(
            **lineage, id=f"{trade.trade_id}:{order.id}", mark=trade.price, opened_at=now
        )
        if order.side is Side.BUY:
            position, flow = _bought(before, trade, order.strategy), -(trade.cash + trade.fee)
        else:
            position, flow = _sold(before, trade, now), trade.cash - trade.fee
        fill = Fill(
            **lineage,
            **attrs.asdict(attrs.evolve(trade, settlement=Settlement.MATCHED)),
            position_id=position.id,
            side=order.side,
            realized=position.realized - before.realized,
            at=now,
        )
        filled, spent = order.filled + trade.shares, order.spent + max(-flow, 0)
        # An immediate buy may pass its share count, so only the venue can say that it is done.
        move: Move = "filled" if filled >= order.shares and not order.sized_in_cash else "part_filled"
        self.put(attrs.evolve(order, filled=filled, spent=spent, state=after(order.state, move), updated_at=now))
        self._put_position(position)
        self._put_fill(fill)
        realized = self.account.realized + fill.realized
        self.set_account(
            attrs.evolve(
                self.account,
                cash_flow=self.account.cash_flow + flow,
                realized=realized,
                peak_realized=max(self.account.peak_realized, realized),
                fees=self.account.fees + fill.fee,
                fills=self.account.fills + 1,
            )
        )
        return fill

    def _put_fill(self, fill: Fill) -> None:
        self._keep_fill(fill)
        self._journal.publish(fill)

    def _put_position(self, position: Position) -> None:
        self._keep_position(position)
        self._journal.publish(position)

    def _keep_order(self, order: Order) -> None:
        before = self.open_orders.get(order.id)
        change = order.reserved - (before.reserved if before else 0)
        self.reserved += change
        self._expose(order.market_id, change)
        siblings = self._by_token.setdefault(order.token_id, {})
        if order.open:
            self.open_orders[order.id] = siblings[order.id] = order
            return
        self.open_orders.pop(order.id, None)
        siblings.pop(order.id, None)
        if not siblings:
            del self._by_token[order.token_id]
        self._finished[order.id] = order
        self._finished.move_to_end(order.id)

    def _keep_fill(self, fill: Fill) -> None:
        self._fills.setdefault(fill.order_id, {})[fill.trade_id] = fill
        if fill.settlement is Settlement.MATCHED:
            self.unsettled[fill.order_id, fill.trade_id] = fill
        else:
            self.unsettled.pop((fill.order_id, fill.trade_id), None)

    def _keep_position(self, position: Position) -> None:
        before = self.positions.pop(position.token_id, None)
        self._expose(position.market_id, position.cost - (before.cost if before else 0))
        if position.closed_at is None:
            self.positions[position.token_id] = position

    def _expose(self, market_id: str, change: int) -> None:
        self.exposure += change
        self.market_exposure[market_id] += change
        if not self.market_exposure[market_id]:
            del self.market_exposure[market_id]


def _bought(position: Position, trade: Traded, strategy: str) -> Position:
    return attrs.evolve(
        position,
        strategy=strategy,  # another's dust goes to whoever buys next
        shares=position.shares + trade.shares,
        unsettled=position.unsettled + trade.shares,
        cost=position.cost + trade.cash + trade.fee,
    )


def _sold(position: Position, trade: Traded, now: float) -> Position:
    if trade.shares > position.sellable:
        raise BrokenInvariantError(f"trade {trade.trade_id} sold more of {position.label} than was held")
    basis = position.cost * trade.shares // position.shares
    return attrs.evolve(
        position,
        shares=position.shares - trade.shares,
        cost=position.cost - basis,
        realized=position.realized + trade.cash - trade.fee - basis,
        closed_at=now if trade.shares == position.shares else None,
    )
