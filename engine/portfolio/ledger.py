"""The ledger: the engine's orders, fills, operations, positions and cash. Nothing else changes them.

A fill is one order's part in one trade. It is booked as soon as it matches, and then settles on the chain:

    MATCHED ──► CONFIRMED    final
       └──► FAILED           reversed; booked again if it confirms after all

These hold after every call:

- A fill is booked once, by its order and trade, however often and in whatever sequence it is reported.
- An order's `filled` is the sum of its fills, failed ones included: a failed trade does not reopen an order.
- A token has at most one open position. Shares that were bought can be sold only once they have settled.
- `account.cash_flow` is the cash of all fills that have not failed, disposals and movements, less the cost of
  adoptions. `account.realized` is the sum of the realized profit of every position, open or closed.
- `reserved` is what the open buys and splits could still spend, fees included. An unknown order is open, so it keeps
  its reserve. `free_cash` is `account.cash` less `reserved`.
- `account.cash` is the opening cash, plus the cash flow, the cash entries and what is unexplained.
- `exposure` is the cost of the positions, plus `reserved`, plus what unconfirmed fills could add to that cost.
  `market_exposure` and `strategy_exposure` each add up to it.
- Each change goes to the journal in the call that makes it, so a fill, its position and the account are stored in one
  commit. The exception is a mark, which is stored with the position's next change.

Memory holds what is open, and finished orders for a while. The rest is in the store, and comes back by `remember`.
"""

import hashlib
import math
from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping

from pm_engine.engine.amounts import MICRO, worth
from pm_engine.engine.journal import Journal
from pm_engine.engine.portfolio import arithmetic
from pm_engine.engine.records.cash import CashEntry
from pm_engine.engine.records.fees import FeeSchedule
from pm_engine.engine.records.ledger import FAILED_MAY_CONFIRM_SECONDS, Account, Adoption, Disposal, Fill, Position
from pm_engine.engine.records.operations import Movement, Operation
from pm_engine.engine.records.order_states import Move, State, after
from pm_engine.engine.records.orders import Lineage, Order, Side, signal_without_order
from pm_engine.engine.records.reports import OrderTraded, TradeStatus
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.util.structs import replace

REMEMBER_FINISHED_SECONDS = 900  # for a later report, the order has to be fetched from the store


class Ledger:
    def __init__(self, journal: Journal, recovered: Recovered, now: float) -> None:
        self.account = recovered.account
        self.open_orders: dict[str, Order] = {}
        self.operations: dict[str, Operation] = {}  # the unfinished ones, oldest first
        self.positions: dict[str, Position] = {}  # the open ones, by token
        self.unconfirmed: dict[tuple[str, str], Fill] = {}  # matched or lately failed, by order and trade
        self.reserved = 0
        self.exposure = 0  # the cost of what is held, plus what orders and unconfirmed fills could add
        self.market_exposure: Counter[str] = Counter()
        self.strategy_exposure: Counter[str] = Counter()
        self.orders_closed = 0
        # What has changed since the shards were last shown the account, which clears these.
        self.changed_markets: dict[str, None] = {}  # in exposure
        self.changed_positions: dict[str, None] = {}  # tokens
        self._journal = journal
        self._by_signal: dict[str, str] = {}  # order ids
        self._finished: OrderedDict[str, tuple[Order, float]] = OrderedDict()  # each with since when, oldest first
        self._by_token: dict[str, dict[str, Order]] = {}  # the open orders, by token and then id
        self._operations_by_token: dict[str, dict[str, Operation]] = {}
        self._fills: dict[str, dict[str, Fill]] = {}  # by order, then trade
        self.remember(recovered.orders, recovered.fills, now)
        for position in recovered.positions:
            self._keep_position(position)
        for operation in recovered.operations:
            self._keep_operation(operation)

    @property
    def free_cash(self) -> int:
        return self.account.cash - self.reserved

    @property
    def unrealized(self) -> int:
        return sum(position.unrealized for position in self.positions.values())

    def unrealized_by_strategy(self) -> Counter[str]:
        sums: Counter[str] = Counter()
        for position in self.positions.values():
            sums[position.strategy] += position.unrealized
        return sums

    @property
    def unsettled(self) -> list[Fill]:
        return [fill for fill in self.unconfirmed.values() if fill.settlement is TradeStatus.MATCHED]

    @property
    def settled_flow(self) -> int:
        """The part of the cash flow that the wallet's balance already shows."""
        return self.account.cash_flow - sum(fill.flow for fill in self.unsettled)

    @property
    def settled_cash(self) -> int:
        """The balance that the wallet should show."""
        return self.account.cash - self.account.cash_flow + self.settled_flow

    def order(self, order_id: str) -> Order | None:
        finished = self._finished.get(order_id)
        return finished[0] if finished else self.open_orders.get(order_id)

    def orders_on(self, token_id: str) -> list[Order]:
        return list(self._by_token.get(token_id, {}).values())

    def order_of_signal(self, signal_id: str) -> Order | None:
        return self.order(self._by_signal.get(signal_id, ""))

    def reserved_shares(self, token_id: str) -> int:
        """The shares that open sells and unfinished operations hold."""
        on_offer = sum(order.remaining for order in self.orders_on(token_id) if order.side is Side.SELL)
        return on_offer + self.in_operations(token_id)

    def operations_on(self, token_id: str) -> list[Operation]:
        """The unfinished ones that take or bring this token."""
        return list(self._operations_by_token.get(token_id, {}).values())

    def in_operations(self, token_id: str) -> int:
        """The shares that unfinished operations hold."""
        return sum(operation.reserved_shares.get(token_id, 0) for operation in self.operations_on(token_id))

    def may_have_filled(self, ended_since: float, *, resting: bool = True) -> Counter[tuple[str, Side]]:
        """By token and side, the shares that our orders could have traded in fills that are not yet reported.

        It counts the open orders, and those that finished since `ended_since` without a final total from the venue.
        If `resting` is False, it leaves out the orders that rest with nothing in doubt.
        """
        lately = (order for order, at in self._finished.values() if at >= ended_since and not order.claim_is_final)
        shares: Counter[tuple[str, Side]] = Counter()
        for order in (*self.open_orders.values(), *lately):
            if resting or not order.rests_quietly:
                shares[order.token_id, order.side] += order.remaining
        return shares

    def stakes(self) -> list[Lineage]:
        """Everything that holds money: the open positions, orders and operations, and the unconfirmed fills."""
        operations = (stake for operation in self.operations.values() for stake in operation.stakes())
        return [*self.positions.values(), *self.open_orders.values(), *self.unconfirmed.values(), *operations]

    def remember(self, orders: Iterable[Order], fills: Iterable[Fill], now: float) -> None:
        """Load orders from the store, with their fills. An order that is in memory is newer, and is left alone."""
        new = {order.id: order for order in orders if not self.order(order.id)}
        for order in new.values():
            self._keep_order(order, now)
        for fill in fills:
            if fill.order_id in new:
                self._keep_fill(fill)

    def put(self, order: Order, now: float) -> Order:
        """Record a new or changed order."""
        order = replace(order, updated_at=now)
        self._keep_order(order, now)
        self._journal.publish(order)
        return order

    def move(self, order: Order, move: Move, detail: str, now: float) -> Order:
        """Apply a move from the table of order states. Returns the same object if the move changes nothing."""
        state = after(order.state, move)
        if state is order.state:
            return order
        return self.put(replace(order, state=state, detail=detail), now)

    def book(self, order: Order, trade: OrderTraded, fees: FeeSchedule, now: float) -> Fill | None:
        """Book a fill, or the next step of its settlement. Returns the fill, or None if the report changed nothing."""
        before = self._fills.get(order.id, {}).get(trade.trade_id)
        fill = before or self._match(self._new_fill(order, trade, fees, now), now)
        if trade.settlement is TradeStatus.CONFIRMED and fill.settlement is not TradeStatus.CONFIRMED:
            fill = self._confirm(fill, now)
        elif trade.settlement is TradeStatus.FAILED and fill.settlement is TradeStatus.MATCHED:
            fill = self._reverse(fill, now)
        return None if fill is before else fill

    def dispose(self, position: Position, shares: int, cash: int, cause: str, now: float) -> None:
        """Book shares that left a position by no order of ours, as in a payout or a sale by hand."""
        changed = self._change(arithmetic.disposed(position, shares, cash), now, flow=cash)
        self._take_from_unexplained(cash)
        disposal = Disposal(
            **position.fields_of(Lineage),
            position_id=position.id,
            shares=shares,
            cash=cash,
            realized=changed.realized - position.realized,
            cause=cause,
            at=now,
        )
        self._journal.publish(disposal)

    def adopt(self, adoption: Adoption, mark: int) -> None:
        """Add outside shares to a position.

        Their cost left the wallet earlier, so the opening cash rises by as much, and free cash and profit stay put.
        """
        now = adoption.at
        before = self.positions.get(adoption.token_id) or Position(
            **adoption.fields_of(Lineage), id=adoption.position_id, mark=mark, opened_at=now, changed_at=now
        )
        position = arithmetic.acquired(before, adoption.shares, adoption.cash, adoption.strategy)
        self._change(position, now, flow=-adoption.cash)
        self.set_account(replace(self.account, opening_cash=self.account.opening_cash + adoption.cash))
        self._journal.publish(adoption)

    def put_operation(self, operation: Operation, now: float) -> Operation:
        """Record a new or changed operation."""
        operation = replace(operation, updated_at=now)
        self._keep_operation(operation)
        self._journal.publish(operation)
        return operation

    def book_movement(self, movement: Movement, mark: int) -> Movement:
        """Book an operation's change to one position, which is opened at `mark` if need be. Returns it as booked."""
        now = movement.at
        if (before := self.positions.get(movement.token_id)) is None:
            signal = signal_without_order(movement, abs(movement.shares), abs(movement.cash), movement.kind, "", now)
            self._journal.save(signal)
            position_id = _position_id(f"{movement.signal_id} {movement.token_id} {now}")
            before = Position(**movement.fields_of(Lineage), id=position_id, mark=mark, opened_at=now, changed_at=now)
        if movement.shares < 0:
            position = arithmetic.disposed(before, -movement.shares, movement.cash)
        else:
            position = arithmetic.acquired(before, movement.shares, -movement.cash, movement.strategy)
        position = self._change(position, now, flow=movement.cash, fee=movement.fee)
        self._take_from_unexplained(movement.cash)
        movement = replace(movement, position_id=position.id, realized=position.realized - before.realized)
        self._journal.publish(movement)
        return movement

    def rehome(self, position: Position, market_id: str, label: str, now: float) -> None:
        """Give a position the market that its token has turned out to belong to."""
        self._change(replace(position, market_id=market_id, label=label), now)

    def mark(self, prices: Mapping[str, int]) -> None:
        for token_id, price in prices.items():
            position = self.positions[token_id]
            if position.mark != price:
                self.positions[token_id] = replace(position, mark=price)
                self.changed_positions[token_id] = None

    def set_cash(self, balance: int) -> None:
        """Take in the wallet's balance, which lacks the unsettled fills. A difference is unexplained."""
        self._add_unexplained(balance - self.settled_cash)

    def enter(self, entry: CashEntry, replacing: CashEntry | None = None) -> None:
        """Book a new entry, or the correction of one."""
        entered = Counter(self.account.entered)
        entered[entry.kind] += entry.cash
        if replacing:
            entered[replacing.kind] -= replacing.cash
        self.set_account(replace(self.account, entered=dict(entered), entries=max(self.account.entries, entry.id)))
        self._journal.publish(entry)

    def explain(self, entry: CashEntry, replacing: CashEntry | None = None) -> None:
        """Book an entry out of the unexplained cash, so that the cash stays as the wallet last showed it."""
        cash = self.account.cash
        self.enter(entry, replacing)
        self._add_unexplained(cash - self.account.cash)

    def set_account(self, account: Account) -> None:
        if account != self.account:
            self.account = account
            self._journal.save(account)

    def forget_old(self, now: float) -> None:
        """Drop from memory the failed fills that are too old to confirm, and the orders that finished long ago."""
        for fill in list(self.unconfirmed.values()):
            if fill.settlement is TradeStatus.FAILED and not self._may_revive(fill):
                self._keep_fill(fill)  # which takes it out of `unconfirmed`, and out of the exposure
        while self._finished and now - next(iter(self._finished.values()))[1] >= REMEMBER_FINISHED_SECONDS:
            order_id, (order, _) = self._finished.popitem(last=False)
            if any((order_id, trade_id) in self.unconfirmed for trade_id in self._fills.get(order_id, ())):
                self._finished[order_id] = order, now  # a report of that fill is still to come
            else:
                self._fills.pop(order_id, None)
                del self._by_signal[order.signal_id]

    def forget_due(self, ticked_at: float) -> float:
        return next((since for _, since in self._finished.values()), math.inf) + REMEMBER_FINISHED_SECONDS

    def _take_from_unexplained(self, proceeds: int) -> None:
        """Proceeds that are booked late may be in the cash already, and must not count twice until the next reading."""
        self._add_unexplained(-max(min(proceeds, self.account.awaiting_cause), 0))

    def _add_unexplained(self, cash: int) -> None:
        self.set_account(replace(self.account, unexplained=self.account.unexplained + cash))

    def _new_fill(self, order: Order, trade: OrderTraded, fees: FeeSchedule, now: float) -> Fill:
        """Add a trade to its order's totals, and return the fill, which is not yet booked to a position."""
        shares = sum(shares for _, shares in trade.legs)
        cash = sum(worth(shares, price) for price, shares in trade.legs)
        fee = sum(fees.charge(price, shares, maker=trade.maker) for price, shares in trade.legs)
        order = replace(order, filled=order.filled + shares, traded=order.traded + cash, fees=order.fees + fee)
        state = after(order.state, "filled" if order.complete else "part_filled")
        self.put(replace(order, state=state, detail="" if state is State.FILLED else order.detail), now)
        return Fill(
            **order.fields_of(Lineage),
            trade_id=trade.trade_id,
            order_id=order.id,
            side=order.side,
            price=trade.legs[0][0] if len(trade.legs) == 1 else round(cash * MICRO / shares),
            shares=shares,
            cash=cash,
            fee=fee,
            maker=trade.maker,
            settlement=TradeStatus.MATCHED,
            at=now,
        )

    def _match(self, fill: Fill, now: float) -> Fill:
        """Book a fill's shares and cash, opening a position if the token has none."""
        before = self.positions.get(fill.token_id) or Position(
            **fill.fields_of(Lineage),
            id=_position_id(f"{fill.order_id} {fill.trade_id} {now}"),
            mark=fill.price,
            opened_at=now,
            changed_at=now,
        )
        position = self._change(arithmetic.matched(before, fill), now, flow=fill.flow, fee=fill.fee, fills=1)
        realized = position.realized - before.realized
        fill = replace(fill, position_id=position.id, realized=realized, settlement=TradeStatus.MATCHED)
        return self._put_fill(fill)

    def _confirm(self, fill: Fill, now: float) -> Fill:
        if fill.settlement is TradeStatus.FAILED:  # it was reversed, so it is first booked again
            fill = self._match(fill, now)
        self._change(arithmetic.confirmed(self.positions[fill.token_id], fill), now)
        return self._put_fill(replace(fill, settlement=TradeStatus.CONFIRMED))

    def _reverse(self, fill: Fill, now: float) -> Fill:
        position = arithmetic.failed(self.positions[fill.token_id], fill)
        self._change(position, now, flow=-fill.flow, fee=-fill.fee, fills=-1)
        return self._put_fill(replace(fill, settlement=TradeStatus.FAILED, realized=0))

    def _change(self, position: Position, now: float, *, flow: int = 0, fee: int = 0, fills: int = 0) -> Position:
        """Record a changed position, and add its change in realized profit and these amounts to the account."""
        before = self.positions.get(position.token_id)
        account = self.account
        position = arithmetic.stamped(position, now)
        self._keep_position(position)
        self._journal.publish(position)
        gain = position.realized - (before.realized if before else 0)
        owner = position.strategy
        changed = replace(
            account,
            cash_flow=account.cash_flow + flow,
            realized=account.realized + gain,
            realized_by={**account.realized_by, owner: account.realized_by.get(owner, 0) + gain},
            fees=account.fees + fee,
            fills=account.fills + fills,
        )
        self.set_account(changed)
        return position

    def _put_fill(self, fill: Fill) -> Fill:
        self._keep_fill(fill)
        self._journal.publish(fill)
        return fill

    def _keep_order(self, order: Order, now: float) -> None:
        """Put an order in memory, and bring the reserve, the exposure and the indexes in line with it."""
        before = self.open_orders.get(order.id)
        change = order.reserved - (before.reserved if before else 0)
        self.reserved += change
        self._expose(order, change)
        self._by_signal[order.signal_id] = order.id
        siblings = self._by_token.setdefault(order.token_id, {})
        if order.open:
            self.open_orders[order.id] = order
            siblings[order.id] = order
            return
        if before:
            del self.open_orders[order.id]
            self.orders_closed += 1
        siblings.pop(order.id, None)
        if not siblings:
            del self._by_token[order.token_id]
        self._finished[order.id] = order, now
        self._finished.move_to_end(order.id)

    def _keep_operation(self, operation: Operation) -> None:
        """Put an operation in memory, and bring the reserve, the exposure and the index in line with it."""
        before = self.operations.get(operation.id)
        change = operation.reserved - (before.reserved if before else 0)
        self.reserved += change
        self._expose(operation, change)
        if operation.open:
            self.operations[operation.id] = operation
        elif before:
            del self.operations[operation.id]
        for token_id in operation.token_ids:
            siblings = self._operations_by_token.setdefault(token_id, {})
            siblings[operation.id] = operation
            if not operation.open:
                del siblings[operation.id]
            if not siblings:
                del self._operations_by_token[token_id]

    def _keep_fill(self, fill: Fill) -> None:
        """Put a fill in memory. It counts as unconfirmed for as long as its settlement may change."""
        key = fill.order_id, fill.trade_id
        self._fills.setdefault(fill.order_id, {})[fill.trade_id] = fill
        before = self.unconfirmed.pop(key, None)
        self._expose(fill, -_may_yet_cost(before))
        if fill.settlement is TradeStatus.MATCHED or (fill.settlement is TradeStatus.FAILED and self._may_revive(fill)):
            self.unconfirmed[key] = fill
            self._expose(fill, _may_yet_cost(fill))

    def _may_revive(self, failed: Fill) -> bool:
        """Whether a failed fill may yet confirm.

        Its age is taken at the last reconciliation, so that one which confirmed during downtime is found first.
        """
        return (self.account.swept_at or 0) - failed.at < FAILED_MAY_CONFIRM_SECONDS

    def _keep_position(self, position: Position) -> None:
        if before := self.positions.pop(position.token_id, None):
            self._expose(before, -before.cost)
        self._expose(position, position.cost)
        self.changed_positions[position.token_id] = None
        if position.closed_at is None:
            self.positions[position.token_id] = position

    def _expose(self, stake: Lineage, change: int) -> None:
        if not change:
            return
        market_id = stake.market_id
        self.changed_markets[market_id] = None
        self.strategy_exposure[stake.strategy] += change
        self.exposure += change
        self.market_exposure[market_id] += change
        if not self.market_exposure[market_id]:
            del self.market_exposure[market_id]


def _position_id(unique: str) -> str:
    return "p-" + hashlib.sha256(unique.encode()).hexdigest()[:16]


def _may_yet_cost(fill: Fill | None) -> int:
    """What an unconfirmed fill would add to the cost of the positions, if its settlement went the other way."""
    if fill is None:
        return 0
    failed = fill.settlement is TradeStatus.FAILED
    if fill.side is Side.BUY and failed:  # it may confirm after all
        return -fill.flow
    if fill.side is Side.SELL and not failed:  # it may fail, and bring its shares back at their cost
        return fill.flow - fill.realized
    return 0
