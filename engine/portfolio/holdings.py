"""Compares the ledger's positions with the balances of the wallet, which its owner may also trade by hand.

The two rarely agree to the share, so each balance is compared with a range. The range runs from the engine's settled
shares, to those plus every unsettled fill. A failed trade that may yet confirm widens it, and so does a signed
split, merge or convert. Beyond the range, our own orders may have *unheard* fills, which are not yet reported.

- Shares above the range, that no unheard buy could explain, are *outside* shares: the owner's. They are shown, and are
  never sold. When a balance falls, the outside shares are taken to have gone first.
- A balance below the range is a *shortfall*. At once, it stops buys of the token and sells of the missing shares.
  It is booked only when it has lasted: the same balance is read again, and the orders have been reconciled meanwhile
  without a fill being found. That takes seconds, or two minutes if an unheard sell could explain it. `write_down` then
  books the shares as gone, at the price of the owner's sales if there are any, and otherwise at their mark. Those
  that the owner has merged or converted are booked before that, by `account/by_hand.py`.

A balance lags behind the fills. So until the node has blocks from some seconds after a position changed, its balance
books nothing and does not move the outside shares.

After a start, a position's first sell waits for a reading, but only until a deadline, and not at all if the reading
fails: an unreachable chain never holds up an exit.
"""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import attrs

from pm_engine.engine.amounts import CENT, MICRO, plain, worth
from pm_engine.engine.journal import Journal
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.orders import Order, Side
from pm_engine.engine.records.refusals import Reason, Refusal
from pm_engine.engine.records.reports import ListedOrder, OrderTraded, TradeStatus
from pm_engine.engine.records.wallet import Outside

FIRST_CHECK_DEADLINE_SECONDS = 10  # for which a restored position's first sell waits for its balance
CHAIN_LAG_SECONDS = 15  # seconds by which a balance may trail a confirmation
INDEX_LAG_SECONDS = 60  # before the venue's index is sure to list a sale, merge or convert by hand
SHORTFALL_GRACE_SECONDS = 6
UNHEARD_FILL_SECONDS = 120  # for which a fill of ours may go unreported
HAND_TRADE_MEMORY_SECONDS = 900
TRADES_LISTED_WITHIN_SECONDS = 60  # of the balance that shows them


@attrs.frozen
class _Balance:
    """A token's balance, and since when each reading has shown it."""

    balance: int
    since: float


@attrs.frozen
class _Expected:
    """The range of the engine's shares in a balance, and the shares by which unheard fills could have moved it."""

    low: int
    high: int
    unheard_buys: int
    unheard_sells: int


def others_sales_since(position: Position) -> float:
    """The time from which a sale in the venue's index is one that the ledger has not booked.

    The index also lists the booked sales, and may date them a little later than we did.
    """
    if position.realized:  # some of it has been sold
        return position.changed_at + CHAIN_LAG_SECONDS
    return position.changed_at


class PositionReconciler:
    def __init__(self, journal: Journal, ledger: Ledger, outside: Outside) -> None:
        self.outside = outside
        self.outside_trades: list[OrderTraded] = []  # the wallet's that are not the engine's, as last reconciled
        self._journal = journal
        self._ledger = ledger
        self._unchecked: set[str] = set()  # the restored tokens whose balance has yet to be read
        self._unchecked_until = math.inf
        self._shortfalls: dict[str, _Balance] = {}  # by token
        self._readings: dict[str, _Balance] = {}  # the latest, by token
        self._hand_trades: dict[str, float] = {}  # when each token was last seen traded by hand
        self._by_hand_at: dict[str, float] = {}  # when one by hand was booked on each token, if that was lately
        self._operated_at: dict[str, float] = {}  # when an operation last moved each token, if that was lately

    @property
    def in_doubt(self) -> bool:
        """Whether orders may be waiting for the next reading, so that it should come soon."""
        return bool(self._shortfalls or self._unchecked)

    def expect_check(self, now: float) -> None:
        """Hold back the sells of each position until its balance is read. Called at a start."""
        self._unchecked = set(self._ledger.positions)
        self._unchecked_until = now + FIRST_CHECK_DEADLINE_SECONDS
        self._show(check="pending")

    def check(self, token_id: str, side: Side, on_offer: int, now: float) -> Refusal | None:
        """Why the balances bar an order, if they do. `on_offer` are a sell's shares, with those held already.

        A shortfall stops entries, and sells of the shares that are missing, but never sells of the rest.
        """
        is_sell = side is Side.SELL
        if is_sell and token_id in self._unchecked and now < self._unchecked_until:
            return Refusal(Reason.CHECKING_HOLDINGS, "the wallet's balance has not been read since the start")
        short = self._shortfalls.get(token_id)
        if short and (not is_sell or on_offer > short.balance):
            return Refusal(Reason.CHECKING_HOLDINGS, f"the wallet holds only {plain(short.balance)} shares")
        if is_sell and token_id in self.outside.shares:
            low, _ = self._bounds(token_id)
            if on_offer > low:
                detail = "a failed sale may yet confirm, and then this one would take shares that are not the engine's"
                return Refusal(Reason.CHECKING_HOLDINGS, detail)
        return None

    def surely_ours(self, token_id: str) -> int:
        """The most shares of the token that `check` lets be on offer."""
        if token_id in self.outside.shares:
            ours, _ = self._bounds(token_id)
        else:
            position = self._ledger.positions.get(token_id)
            ours = position.sellable if position else 0
        short = self._shortfalls.get(token_id)
        return min(ours, short.balance) if short else ours

    def compare(self, balances: Mapping[str, int], as_of: float, read_at: float, now: float) -> list[Position]:
        """Take in one reading of balances. Returns the positions whose shortfall has lasted, for `write_down`.

        `as_of` is earlier than `read_at` if the node that gave them was behind.
        """
        outside = dict(self.outside.shares)
        lasting_shortfalls = []
        of_all_orders = self._ledger.may_have_filled(now - UNHEARD_FILL_SECONDS)
        of_doubtful_orders = self._ledger.may_have_filled(now - UNHEARD_FILL_SECONDS, resting=False)
        self._operated_at = {
            token_id: at for token_id, at in self._operated_at.items() if as_of - at < CHAIN_LAG_SECONDS
        }
        converting = any(each.may_have_run and each.kind == "convert" for each in self._ledger.operations.values())
        for token_id, balance in balances.items():
            self._note_balance(token_id, balance, read_at)
            expected = self._expected(token_id, of_all_orders, of_doubtful_orders)
            position = self._ledger.positions.get(token_id)
            caught_up = position is None or as_of - position.changed_at >= CHAIN_LAG_SECONDS
            self._track_shortfall(token_id, balance, expected, read_at, caught_up=caught_up)
            self._unchecked.discard(token_id)
            if not caught_up or token_id in self._operated_at:
                continue
            if (
                converting and not position and token_id not in outside
            ):  # a convert may bring tokens that no listing has
                continue
            outside[token_id] = _outside_shares(outside.get(token_id, 0), balance, expected)
            if position:
                if self._shortfall_has_lasted(token_id, expected, read_at):
                    lasting_shortfalls.append(position)
                self._close_if_oversold(position, now)
        outside = {token_id: shares for token_id, shares in outside.items() if shares}
        self._forget_unheld(outside)
        self._show(shares=outside, check=self._verdict)
        return lasting_shortfalls

    def write_down(self, token_id: str, sales: Sequence[tuple[int, int]], read_at: float, now: float) -> None:
        """Book a shortfall's shares as gone, unless the position has changed since the reading."""
        short = self._shortfalls.get(token_id)
        position = self._ledger.positions.get(token_id)
        if not (short and position and position.changed_at < read_at) or self._in_flight(token_id) != (0, 0):
            return
        del self._shortfalls[token_id]
        low, _ = self._bounds(token_id, revivals=not self._is_reconciled(token_id))
        self.book_missing(position, low - short.balance, sales, now)
        self._show(check=self._verdict)

    def short_for(self, token_id: str, now: float) -> float:
        """The seconds for which the token's balance has been short by as much as it is."""
        short = self._shortfalls.get(token_id)
        return now - short.since if short else 0

    def operated(self, token_ids: Iterable[str], now: float) -> None:
        """Note that an operation has moved these tokens. Even where it closed the position, the balance may lag."""
        self._operated_at |= dict.fromkeys(token_ids, now)

    def beyond_outside(self, token_id: str, taken: int) -> int:
        """Of so many shares that the owner has used, the engine's, if the outside shares are still as before that."""
        low, _ = self._bounds(token_id, revivals=False)
        return max(min(taken - self.outside.shares.get(token_id, 0), low), 0)

    def own_part(self, token_id: str, taken: int, balance: int) -> int:
        """The same, as far as the balance bears it out: a check may have lowered the outside shares already."""
        low, high = self._bounds(token_id, revivals=False)
        surely_missing = max(self.beyond_outside(token_id, taken), low - balance)
        return max(min(surely_missing, high - balance, taken, low), 0)

    def beyond_ours(self, token_id: str, balance: int) -> int:
        """The most of a balance that can be other than the engine's shares, once the orders are reconciled."""
        low, _ = self._bounds(token_id, revivals=False)
        return max(balance - low, 0)

    def may_be_revived(self, token_id: str, surplus: int) -> bool:
        """Whether a failed buy that has confirmed may explain a surplus, which is not known to be the owner's."""
        _, high = self._bounds(token_id, revivals=False)
        _, with_revivals = self._bounds(token_id)
        return with_revivals > high and surplus - self.outside.shares.get(token_id, 0) >= CENT

    def is_still(self, token_id: str, as_of: float) -> bool:
        """Whether a balance of that time shows all that the engine has done in the token."""
        position = self._ledger.positions.get(token_id)
        if position is None:
            return True
        if position.unsettled or position.selling:
            return False
        return as_of - position.changed_at >= CHAIN_LAG_SECONDS or self._by_hand_at.get(token_id) == position.changed_at

    def moved_by_hand(self, balances: Mapping[str, int], now: float) -> None:
        """Take in the balances after an operation by hand, once the engine's part of it is booked."""
        changed = self._by_hand_at | dict.fromkeys(balances, now)
        self._by_hand_at = {token_id: at for token_id, at in changed.items() if now - at < INDEX_LAG_SECONDS}
        outside = dict(self.outside.shares)
        for token_id, balance in balances.items():
            low, high = self._bounds(token_id)
            outside[token_id] = _outside_shares(outside.get(token_id, 0), balance, _Expected(low, high, 0, 0))
            if balance >= low:
                self._shortfalls.pop(token_id, None)
        self._show(shares={token_id: shares for token_id, shares in outside.items() if shares}, check=self._verdict)

    def leave_to_payouts(self, token_id: str) -> None:
        """Drop a shortfall in a resolved market, whose shares may have been redeemed. `PayoutManager` finds that out.

        It may wait for the operator, and while any shortfall stands the outside shares are not read.
        """
        self._shortfalls.pop(token_id, None)

    def book_missing(self, position: Position, missing: int, sales: Sequence[tuple[int, int]], now: float) -> None:
        """Book shares as gone. `sales` are the price and shares of each sale by hand, and set the price if any."""
        sold = sum(shares for _, shares in sales)
        if sold:
            proceeds = sum(worth(shares, sale_price) for sale_price, shares in sales)
            price = proceeds * MICRO // sold
            cause = "sold outside the engine"
        else:
            price = position.mark
            cause = "left the wallet, and is valued at its last bid"
        self._dispose(position, missing, worth(missing, price), cause, now)

    def show_only(self, token_ids: Container[str]) -> None:
        """Forget the outside shares of all other tokens that the engine has no money in.

        Worthless shares stay in a wallet for ever, and would fill the list.
        """
        in_use = self._tokens_in_use()
        shares = {token: held for token, held in self.outside.shares.items() if token in token_ids or token in in_use}
        self._show(shares=shares)

    def not_checked(self, cause: str, now: float) -> None:
        """Take in a failed reading. It lifts every bar, since an unreachable chain must not hold up an exit."""
        self._unchecked.clear()
        self._shortfalls.clear()
        self._show(check="not_performed")
        self._journal.alert(
            Alert(AlertCode.HOLDINGS_UNCHECKED, f"Could not check the wallet's holdings ({cause}).", now)
        )

    def wait_afresh(self, now: float) -> None:
        """Count every balance as first seen now. Called when the clock was set forward, as no such time has passed."""
        for readings in (self._readings, self._shortfalls):
            readings |= {token_id: _Balance(reading.balance, now) for token_id, reading in readings.items()}

    def objects_to_absence(self, order: Order, balance: int) -> bool:
        """Whether the balance moved in a way that this order could explain and no known trade does."""
        if order.token_id in self._hand_trades:
            return False
        outside = self.outside.shares.get(order.token_id, 0)
        low, high = self._bounds(order.token_id)
        leaving, coming = self._in_flight(order.token_id)
        moved = balance - (high + coming + outside) if order.side is Side.BUY else (low - leaving + outside) - balance
        if moved < CENT:
            return False
        return order.sized_in_cash or moved < order.remaining + CENT  # a buy sized in cash may bring any number

    def note_outside(self, orders: Iterable[ListedOrder], trades: Iterable[OrderTraded], now: float) -> None:
        """Take in the listed orders and trades that are not the engine's."""
        self._show(orders=tuple(orders))
        self.outside_trades = [trade for trade in trades if trade.wallet_token]
        recent = {token_id: at for token_id, at in self._hand_trades.items() if now - at < HAND_TRADE_MEMORY_SECONDS}
        self._hand_trades = recent | {str(trade.wallet_token): now for trade in self.outside_trades}

    def name_outside(self, labels: Mapping[str, str]) -> None:
        self._show(labels={**self.outside.labels, **labels})

    def adopted(self, token_id: str) -> None:
        self._show(shares={token: held for token, held in self.outside.shares.items() if token != token_id})

    @property
    def _verdict(self) -> str:
        return "discrepancies" if self._shortfalls else "clean"

    def _note_balance(self, token_id: str, balance: int, read_at: float) -> None:
        last = self._readings.get(token_id)
        if last is None or last.balance != balance:
            self._readings[token_id] = _Balance(balance, read_at)

    def _is_reconciled(self, token_id: str) -> bool:
        """Whether the orders were reconciled so long after the balance changed that any trade behind it is booked."""
        reading = self._readings.get(token_id)
        if reading is None:
            return False
        return (self._ledger.account.swept_at or 0) - reading.since >= TRADES_LISTED_WITHIN_SECONDS

    def _expected(
        self, token_id: str, of_all_orders: Counter[tuple[str, Side]], of_doubtful_orders: Counter[tuple[str, Side]]
    ) -> _Expected:
        """What the ledger allows the balance to be. The counters hold the shares that may have filled unheard.

        Once a balance is reconciled, neither a failed trade nor an order that rests with nothing in doubt explains it.
        """
        reconciled = self._is_reconciled(token_id)
        low, high = self._bounds(token_id, revivals=not reconciled)
        unheard = of_doubtful_orders if reconciled else of_all_orders
        leaving, coming = self._in_flight(token_id)
        return _Expected(low - leaving, high + coming, unheard[token_id, Side.BUY], unheard[token_id, Side.SELL])

    def _in_flight(self, token_id: str) -> tuple[int, int]:
        """The most shares that signed operations may have taken from the wallet, and the most they may have brought."""
        leaving = coming = 0
        for operation in self._ledger.operations_on(token_id):
            if not operation.may_have_run:
                continue
            leaving += operation.reserved_shares.get(token_id, 0)
            if operation.kind != "merge":
                coming += operation.shares * len(operation.market_ids)
        return leaving, coming

    def _bounds(self, token_id: str, *, revivals: bool = True) -> tuple[int, int]:
        """The least and most of the engine's shares that the chain can show, as it may have any unsettled fill.

        With `revivals`, it may also have any failed fill that can still confirm.
        """
        low = high = 0
        if position := self._ledger.positions.get(token_id):
            low = position.sellable
            high = position.shares + position.selling
        if not revivals:
            return low, high
        for fill in self._ledger.unconfirmed.values():
            if fill.token_id == token_id and fill.settlement is TradeStatus.FAILED:
                if fill.side is Side.BUY:
                    high += fill.shares
                else:
                    low -= fill.shares
        return low, high

    def _track_shortfall(
        self, token_id: str, balance: int, expected: _Expected, read_at: float, *, caught_up: bool
    ) -> None:
        """Begin, restart or end the token's shortfall. Its time starts again whenever the balance changes.

        A balance that may not have caught up with the position begins none, unless it is the first since the start.
        """
        short = self._shortfalls.get(token_id)
        believed = caught_up or token_id in self._unchecked or short is not None
        if not (token_id in self._ledger.positions and believed and balance < expected.low):
            self._shortfalls.pop(token_id, None)
        elif short is None or short.balance != balance:
            self._shortfalls[token_id] = _Balance(balance, read_at)

    def _shortfall_has_lasted(self, token_id: str, expected: _Expected, read_at: float) -> bool:
        """Time counts only up to the last reconciliation, which would have found a sell of ours behind it."""
        short = self._shortfalls.get(token_id)
        if short is None:
            return False
        lasted = min(read_at, self._ledger.account.swept_at or 0) - short.since
        if short.balance >= expected.low - expected.unheard_sells:  # a sell of ours could explain all of it
            return lasted >= UNHEARD_FILL_SECONDS
        return lasted >= SHORTFALL_GRACE_SECONDS

    def _close_if_oversold(self, position: Position, now: float) -> None:
        """Bring a position with negative shares back to zero, charging it for them at their mark.

        A failed sale that confirms after its shares were sold again has taken shares of the owner's, unless an
        operation of ours that is not yet booked had brought them.
        """
        _, coming = self._in_flight(position.token_id)
        if position.shares < 0 and not position.selling and not coming:
            cash = worth(position.shares, position.mark)
            self._dispose(position, position.shares, cash, "a sale of ours took outside shares", now)

    def _forget_unheld(self, outside: Mapping[str, int]) -> None:
        positions = self._ledger.positions
        self._shortfalls = {token_id: short for token_id, short in self._shortfalls.items() if token_id in positions}
        self._unchecked &= positions.keys()
        held = outside.keys() | self._tokens_in_use()
        self._readings = {token_id: reading for token_id, reading in self._readings.items() if token_id in held}

    def _tokens_in_use(self) -> set[str]:
        return {stake.token_id for stake in self._ledger.stakes()}

    def _dispose(self, position: Position, shares: int, cash: int, cause: str, now: float) -> None:
        self._ledger.dispose(position, shares, cash, cause, now)
        text = f"The wallet and the ledger differed by {plain(abs(shares))} shares of {position.label}: {cause}."
        self._journal.alert(Alert(AlertCode.HOLDINGS_MISMATCH, text, now, subject=position.token_id))

    def _show(self, **changes: Any) -> None:
        """Change these fields of `outside`, and drop the labels that are no longer needed."""
        new = attrs.evolve(self.outside, **changes)
        shown = {*new.shares, *(order.token_id for order in new.orders)}
        new = attrs.evolve(new, labels={token_id: label for token_id, label in new.labels.items() if token_id in shown})
        if new != self.outside:
            self.outside = new
            self._journal.save(new)


def _outside_shares(before: int, balance: int, expected: _Expected) -> int:
    """The owner's part of a balance. It moves from `before` only by as much as no order of ours could explain."""
    least = balance - (expected.high + expected.unheard_buys)
    most = balance - (expected.low - expected.unheard_sells)
    shares = min(max(before, least), most)
    return max(min(shares, balance), 0)
