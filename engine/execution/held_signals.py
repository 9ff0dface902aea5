"""Holds the signals that must wait until another order has ended: a replacement, or a stop with an order in its way.

An order may fill until its cancel is confirmed, so placing the new one sooner could buy or sell twice. A slot holds one
signal. Once its blockers have ended it goes back to admission, less whatever they filled meanwhile; if they have not
ended in time, it is refused. A quote or a replacement comes here once it has its turn: see `RequoteQueue`.
"""

import attrs

from pm_engine.engine.amounts import CENT, FINEST_TICK, MICRO, plain
from pm_engine.engine.execution.requote_queue import RequoteQueue
from pm_engine.engine.execution.unseen_fills import UnseenFills
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.orders import STOP, Order, Side, Signal, Slot
from pm_engine.engine.records.quotes import bid_of
from pm_engine.engine.records.refusals import Reason, Refusal
from pm_engine.engine.records.terms import RawTerms, fit_terms
from pm_engine.engine.risk.pairing import other_token
from pm_engine.engine.strategy.signals import MIN_LIFETIME_SECONDS
from pm_engine.engine.util.structs import asdict, replace
from pm_engine.engine.util.timed import NEXT_TICK

LONGEST_WAIT_SECONDS = 15  # for a cancel to be confirmed


@attrs.define
class HeldSignals:
    ledger: Ledger
    universe: Universe
    requotes: RequoteQueue
    unseen_fills: UnseenFills
    _signals: dict[Slot, Signal] = attrs.Factory(dict)
    _closed_seen: int = 0  # the ledger's count of closed orders, at the last `release`

    @property
    def release_due(self) -> bool:
        """Whether `release` is due: a signal is held, and an order has closed or a tick has passed since it ran."""
        return bool(self._signals) and self.ledger.orders_closed != self._closed_seen

    @property
    def blocked(self) -> list[Signal]:
        """Those that wait for a cancel."""
        return list(self._signals.values())

    @property
    def signals(self) -> list[Signal]:
        """Those that wait for a cancel or for a turn."""
        return [*self._signals.values(), *(each.signal for each in self.requotes.waiting)]

    def in_market(self, market_id: str) -> list[Signal]:
        blocked = [signal for signal in self._signals.values() if signal.market_id == market_id]
        return blocked + self.requotes.in_market(market_id)

    def tick(self, now: float) -> None:
        """Make `release` due, as a wait may have run out."""
        self._closed_seen = -1
        self.requotes.tick(now)
        self.unseen_fills.forget({signal.signal_id for signal in self.signals}, now)

    def tick_due(self, ticked_at: float) -> float:
        """A slot keeps its turn only while it holds a signal, so with none here the queue has nothing to time."""
        return NEXT_TICK if self.signals else self.unseen_fills.forget_due

    def blockers(self, signal: Signal) -> list[Order]:
        """The open orders that must end before the signal can be placed."""
        if signal.replaces or signal.is_quote:
            in_slot = [order for order in self.ledger.orders_on(signal.token_id) if order.slot == signal.slot]
            return in_slot + self.unseen_fills.followed_by(signal) + self._pulled_orders_in_the_way(signal)
        if signal.role.urgency == STOP and not signal.batch:
            return self._sells_holding_shares(signal) + self._own_bids_in_the_way(signal)
        return []

    def hold(self, signal: Signal) -> None:
        self._signals[signal.slot] = signal

    def drop(self, signal_id: str) -> Signal | None:
        if signal := self.requotes.drop(signal_id):
            return signal
        slot = next((slot for slot, signal in self._signals.items() if signal.signal_id == signal_id), None)
        if slot is None:
            return None
        self.requotes.end_turn(slot)
        return self._signals.pop(slot)

    def release(self, wanted: set[Slot], now: float) -> list[Signal]:
        """Give up the signals that wait no longer: resized if their blockers have ended, or refused if out of time.

        Those in the slots `wanted` by newer signals are returned as they are, for admission to supersede.
        """
        may_be_free = self.release_due
        self._closed_seen = self.ledger.orders_closed
        released = []
        for slot, signal in list(self._signals.items()):
            if slot in wanted:
                released.append(signal)
            elif not may_be_free:
                continue
            elif now - max(signal.created_at, self.requotes.turn_at(slot) or 0) > LONGEST_WAIT_SECONDS:
                released.append(signal.refused(Refusal(Reason.WAITED_TOO_LONG, "the cancel was not confirmed in time")))
            elif self.blockers(signal):
                continue
            else:
                released.append(self.resized(signal, now))
            del self._signals[slot]
        return released

    def end_turn_unless_held(self, slot: Slot) -> None:
        """A slot keeps its turn for as long as it holds a signal, so one that supersedes another has that one's."""
        if slot not in self._signals:
            self.requotes.end_turn(slot)

    def resized(self, signal: Signal, now: float) -> Signal:
        """The signal as if made now, less the shares that filled while it waited: those are traded already."""
        shares = self._shares_still_wanted(signal, now)
        expires_at = signal.expires_at
        if expires_at and signal.is_quote:  # it may have waited long, and should not outlast the time that it named
            expires_at = max(expires_at, now + MIN_LIFETIME_SECONDS)
        elif expires_at:
            expires_at = expires_at + now - signal.created_at
        signal = replace(signal, created_at=now, expires_at=expires_at)
        if shares == signal.shares:
            return signal
        raw_terms = RawTerms(
            side=signal.side,
            order_type=signal.order_type,
            post_only=signal.post_only,
            price=signal.price,
            shares=shares,
        )
        market = self.universe.market(signal.event_id, signal.market_id)
        terms = fit_terms(raw_terms, market, FINEST_TICK, signal.seen_ask)  # the price is on its tick already
        if isinstance(terms, Refusal):
            detail = f"earlier orders have filled meanwhile, which leaves {plain(max(shares, 0))} shares to place"
            return signal.refused(Refusal(terms.reason, detail))
        return replace(signal, **asdict(terms))

    def _shares_still_wanted(self, signal: Signal, now: float) -> int:
        """For a stop, the shares that are free. For any other, its own less the fills that it had not seen."""
        if signal.replaces or signal.is_quote:
            return signal.shares - self.unseen_fills.take(signal, now)
        return min(signal.shares, self._free_shares(signal))

    def _pulled_orders_in_the_way(self, signal: Signal) -> list[Order]:
        """Our orders on the market's other side that are being cancelled, and that the signal would meet till then."""
        market = self.universe.market(signal.event_id, signal.market_id)
        bid = bid_of(signal, market)
        orders = (order for token_id in market.token_ids for order in self.ledger.orders_on(token_id))
        return [order for order in orders if order.cancel_reason and bid.meets(bid_of(order, market))]

    def _sells_holding_shares(self, stop: Signal) -> list[Order]:
        """The strategy's other sells of the token, if the stop needs the shares that they have on offer."""
        free = self._free_shares(stop)
        if stop.shares <= free:
            return []
        sells = [
            order
            for order in self.ledger.orders_on(stop.token_id)
            if order.strategy == stop.strategy and order.side is Side.SELL and order.role.urgency != STOP
        ]
        if free >= CENT:  # an unknown order takes long to end, so the free shares do not wait for it
            return [order for order in sells if not order.unknown]
        return sells

    def _own_bids_in_the_way(self, stop: Signal) -> list[Order]:
        """Our resting sells of the other outcome that the stop's sale would meet.

        Such a sell is a bid for this outcome, and the venue kills an order that meets one of the same wallet.
        """
        other = other_token(self.universe.market(stop.event_id, stop.market_id), stop.token_id)
        sells = (order for order in self.ledger.orders_on(other) if order.side is Side.SELL)
        crossing = (order for order in sells if MICRO - order.price >= stop.price)
        return [order for order in crossing if order.order_type.rests and not (order.unknown or order.ending)]

    def _free_shares(self, sell: Signal) -> int:
        """The settled shares that no open sell has on offer."""
        position = self.ledger.positions.get(sell.token_id)
        return (position.sellable if position else 0) - self.ledger.reserved_shares(sell.token_id)
