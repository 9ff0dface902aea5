"""Keeps a replacement from trading again what its strategy had not seen filled.

A strategy sizes an order from what it has been shown, and the orders that it takes down may fill until their cancels
are confirmed. So a signal names those orders, each with the fill that was seen, and gives up whatever filled beyond it.
"""

import math
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator

from pm_engine.engine.portfolio.ledger import REMEMBER_FINISHED_SECONDS, Ledger
from pm_engine.engine.records.orders import Order, Signal
from pm_engine.engine.records.shard_output import Follows


class UnseenFills:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._follows: dict[str, Follows] = {}  # by the signal that follows
        # By replaced signal, oldest first: since when, and those that were released to take its place. A shard that
        # lags still names the old order after one of these was placed, so their fills count too.
        self._replacements: OrderedDict[str, tuple[float, set[str]]] = OrderedDict()

    def note(self, follows: Iterable[Follows]) -> None:
        self._follows |= {each.signal_id: each for each in follows}

    def followed_by(self, signal: Signal) -> list[Order]:
        """The open orders, in other slots, that must end before the signal's size is known."""
        return [order for order, _ in self._followed(self._follows.get(signal.signal_id)) if order.open]

    def take(self, signal: Signal, now: float) -> int:
        """The shares that have filled unseen, as the signal is released."""
        unseen = max(sum(order.filled for order in self._orders_of(signal.replaces)) - signal.seen_filled, 0)
        for order, seen in self._followed(self._follows.pop(signal.signal_id, None)):
            unseen += max(order.filled - seen, 0)
        if signal.replaces:
            self._replacements.setdefault(signal.replaces, (now, set()))[1].add(signal.signal_id)
        return unseen

    def forget(self, held: Collection[str], now: float) -> None:
        """Keep only what concerns the signals that are `held`, and the orders that the ledger remembers."""
        self._follows = {signal_id: each for signal_id, each in self._follows.items() if signal_id in held}
        while self._replacements and now - next(iter(self._replacements.values()))[0] >= REMEMBER_FINISHED_SECONDS:
            self._replacements.popitem(last=False)

    @property
    def forget_due(self) -> float:
        return next((since for since, _ in self._replacements.values()), math.inf) + REMEMBER_FINISHED_SECONDS

    def _followed(self, follows: Follows | None) -> Iterator[tuple[Order, int]]:
        """Each with the fill that was seen. An order that has since taken such a one's place is wanted, and stays."""
        for signal_id, seen in follows.pulled if follows else ():
            if order := self._ledger.order_of_signal(signal_id):
                yield order, seen

    def _orders_of(self, signal_id: str) -> Iterator[Order]:
        """The signal's order, if it became one, and those that took its place."""
        _, replacements = self._replacements.get(signal_id, (0, ()))
        return filter(None, map(self._ledger.order_of_signal, (signal_id, *sorted(replacements))))
