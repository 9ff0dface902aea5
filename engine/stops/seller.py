"""Sells the position of a fired stop, with one order at a time.

    When                        It
    a bid reaches its limit     takes the bid with an immediate (FAK or FOK) order, after cancelling its offer
    no bid does                 rests the shares as an offer, and moves the offer as its price changes
    its terms allow no offer    sends an immediate order at the limit now and then, if a bid is within reach
    it has long had no book     sells blind, at the rule's floor or better

The limit falls with the seconds in which buyers could have had the shares and did not (`pricing.py`). So a second
counts only if the offer is resting, or an immediate order has lately been admitted and the venue has refused none.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import attrs

from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.orders import STOP, OrderType
from pm_engine.engine.records.refusals import Reason
from pm_engine.engine.records.reports import Rejection
from pm_engine.engine.records.stops import OFFER_TAG, STOP_HOOK, StopConditions, StopRule
from pm_engine.engine.stops.pricing import STEP_SECONDS, Prices
from pm_engine.engine.strategy.instance import OutcomeBinding
from pm_engine.engine.strategy.intents import Sell
from pm_engine.engine.strategy.views import OrderView, Outcome, is_stop_offer
from pm_engine.engine.util.timed import NEVER, NEXT_TICK

MIN_SALE_SHARES = 0.01  # the fewest that the venue will sell
OFFER_AFTER_SECONDS = 1.5  # with no bid to take. An offer must be cancelled before a take, so it is not placed at once
RETRY_SECONDS = 0.9  # on a bid that has not changed
SOONEST_RETRY_SECONDS = 0.1  # on a bid that has
BLIND_AFTER_SECONDS = 10  # with no book, after which it sells at the floor
SLOW_AFTER_BLIND_SECONDS = 60  # with no book, after which it tries only once in a step
BLOCKED_ALERT_SECONDS = 60  # since it fired, after which an alert says why shares are left


class MarketView(NamedTuple):
    """The market as a fired stop sees it."""

    bid: float | None  # the best that its kind of order could take
    prices: Prices
    in_doubt: bool  # the market shows a sudden fall that has not yet lasted
    own_bid: float  # our offer of the other outcome is a bid for this one, which a new offer must not meet


def best_bid(bids: Mapping[float, float], rule: StopRule, shares: float) -> float | None:
    """The best bid that the rule's order type can take. For FOK, the best price at which all `shares` would sell."""
    if rule.order_type is not OrderType.FOK:
        return max(bids, default=None)
    for price in sorted(bids, reverse=True):
        shares -= bids[price]
        if shares < MIN_SALE_SHARES:
            return price
    return None


def left_to_sell(rule: StopRule, outcome: Outcome) -> float:
    return round(outcome.held - rule.keep, 6) if rule.keep else outcome.held


@attrs.define
class StopSeller:
    """The orders of one fired stop. Its methods are given no `view` while there is no book, or nothing is held."""

    binding: OutcomeBinding
    began_at: float
    paired: float = 0  # the shares that it leaves for a merge (`pairs.py`)
    _blind_seconds: int = 0  # ticks in a row with no book, while sells were not blocked
    _taken_at: float = -math.inf  # when it last sent an immediate order
    _taken_bid: float | None = None  # the best bid at that time
    _admitted_at: float = -math.inf  # when it last saw an immediate order of its own past admission
    _offered_at: float = -math.inf  # when it last asked for an offer that has not been seen to rest
    _offered_shares: float = 0  # in its latest offer

    def tick(self, rule: StopRule, view: MarketView | None, conditions: StopConditions, now: float) -> bool:
        """Count a second, and return whether buyers could have had the shares in it, so that it lowers the limit."""
        order = self._order()
        if view is None and not conditions.blocked:
            self._blind_seconds += 1
        else:
            self._blind_seconds = 0
        if view is None or conditions.blocked or rule.token_id in conditions.refused:
            return False
        if self._for_sale(rule) < MIN_SALE_SHARES or not self._waits_for_bid(view):
            return False
        if order:
            return is_stop_offer(order) and _rests(order)
        return now - self._admitted_at <= STEP_SECONDS + 1

    def sell(self, rule: StopRule, view: MarketView | None, conditions: StopConditions, now: float) -> Alert | None:
        """Place or cancel an order as the market calls for. Returns an alert if it sells blind or is stuck."""
        outcome = self.binding.outcome
        order = self._order()
        if order and is_stop_offer(order):
            if _rests(order):
                self._offered_at = -math.inf
            if reason := self._why_cancel(order, rule, view, conditions):
                self.binding.instance.proposer.cancel(self.binding, order.signal_id, reason)
        elif self._is_taking():
            self._admitted_at = now
        if left_to_sell(rule, outcome) < MIN_SALE_SHARES or outcome.market.closed:
            return None
        if order is None and self._for_sale(rule) >= MIN_SALE_SHARES:
            if view:
                self._place(rule, view, conditions, now)
            elif self._blind_seconds >= BLIND_AFTER_SECONDS and now - self._taken_at >= self._blind_pause():
                limit = max(rule.floor, rule.min_price or 0)
                self._take(rule, limit, None, now)
                text = f"Selling {rule.label} with no book, at {limit:g} or better."
                return Alert(AlertCode.BLIND_EXIT, text, now, rule.token_id)
        if cause := self._why_stuck(rule, view, conditions, now):
            which = "Your exit" if rule.operator else f"The {rule.role.replace('_', ' ')}"
            text = f"{which} of {rule.label} has not sold its shares ({cause}). It keeps trying."
            return Alert(AlertCode.EXIT_BLOCKED, text, now, rule.token_id)
        return None

    def due(self, ticked_at: float) -> float:
        """When time alone could next make it act. No pause after one of its orders is longer than a step."""
        acted_at = max(self.began_at, self._taken_at, self._offered_at)
        if not self._is_taking():
            acted_at = max(acted_at, self._admitted_at)
        if ticked_at - acted_at <= STEP_SECONDS + 1 or 0 < self._blind_seconds < BLIND_AFTER_SECONDS:
            return NEXT_TICK
        overdue_at = self.began_at + BLOCKED_ALERT_SECONDS
        return overdue_at if ticked_at < overdue_at else NEVER

    def skip_tick(self, at: float) -> None:
        if self._is_taking():
            self._admitted_at = at

    def _blind_pause(self) -> float:
        """A market can lack a book for days, and every try uses up the rate limit and the store."""
        return RETRY_SECONDS if self._blind_seconds < SLOW_AFTER_BLIND_SECONDS else STEP_SECONDS

    def _for_sale(self, rule: StopRule) -> float:
        """The shares that it could sell now."""
        return min(self.binding.outcome.sellable, self._unpaired(rule))

    def _unpaired(self, rule: StopRule) -> float:
        return round(left_to_sell(rule, self.binding.outcome) - self.paired, 6)

    def _is_taking(self) -> bool:
        """Whether an immediate order of its own is past admission, and has not ended."""
        order = self._order()
        return bool(order and order.id and not is_stop_offer(order))

    def _place(self, rule: StopRule, view: MarketView, conditions: StopConditions, now: float) -> None:
        outcome = self.binding.outcome
        since_take = now - self._taken_at
        if self._can_take(rule, view):
            pause = RETRY_SECONDS if view.bid == self._taken_bid else SOONEST_RETRY_SECONDS
            if since_take >= pause:
                self._take(rule, view.prices.limit, view.bid, now)
        elif conditions.blocked or min(since_take, now - self.began_at) < OFFER_AFTER_SECONDS:
            return
        elif self._can_offer(rule, view) and now - self._offered_at >= STEP_SECONDS:
            self._offered_at = now
            self._offered_shares = shares = self._for_sale(rule)
            price = self._offer_price(view)
            offer = Sell(outcome, price=price, shares=shares, role=rule.role, tag=OFFER_TAG, reason=rule.latched)
            self.binding.instance.proposer.propose(offer, STOP_HOOK)
        elif self._waits_for_bid(view) and not self._fee_too_high(rule, view.prices.limit):
            # With no offer resting, only the answer to an order shows that the venue is trading.
            failed = self._admitted_at < self._taken_at or rule.token_id in conditions.refused
            if failed or since_take >= STEP_SECONDS:
                self._take(rule, view.prices.limit, view.bid, now)

    def _take(self, rule: StopRule, limit: float, bid: float | None, now: float) -> None:
        self._taken_at = now
        self._taken_bid = bid
        outcome, shares = self.binding.outcome, self._for_sale(rule)
        sale = Sell(
            outcome, price=limit, shares=shares, order_type=rule.order_type, role=rule.role, reason=rule.latched
        )
        self.binding.instance.proposer.propose(sale, STOP_HOOK)

    def _why_cancel(
        self, offer: OrderView, rule: StopRule, view: MarketView | None, conditions: StopConditions
    ) -> str | None:
        """Why the resting offer must be cancelled, if it must."""
        outcome = self.binding.outcome
        if conditions.blocked and conditions.blocked.reason is Reason.HALTED:
            return conditions.blocked.detail
        if outcome.held < MIN_SALE_SHARES:
            return "the position is gone"
        if rule.keep and offer.remaining - left_to_sell(rule, outcome) >= MIN_SALE_SHARES:
            return "other sales have left less to sell"
        if self.paired and offer.remaining - self._unpaired(rule) >= MIN_SALE_SHARES:
            return "its shares are to be merged"
        if view is None:
            return "there is no book" if self._blind_seconds >= BLIND_AFTER_SECONDS else None
        if self._can_take(rule, view):
            return "a bid can be taken"
        if self._for_sale(rule) - self._offered_shares >= outcome.market.min_size and self._offered_shares:
            return "more shares have settled"
        if view.in_doubt:
            return None
        # Following every tick would lose its place in the queue, and start a race with other sellers.
        moved = round(abs(offer.price - self._offer_price(view)), 6) >= max(rule.slippage, outcome.tick)
        return "the stop's price has moved" if moved or offer.price < view.prices.limit else None

    def _why_stuck(self, rule: StopRule, view: MarketView | None, conditions: StopConditions, now: float) -> str | None:
        """Why the position is not yet sold, once the operator should be told."""
        outcome = self.binding.outcome
        if conditions.refused.get(rule.token_id) is Rejection.TOO_SMALL:  # which has an alert of its own
            return None
        overdue = now - self.began_at >= BLOCKED_ALERT_SECONDS
        if view and view.bid and view.bid < (rule.min_price or 0) and (overdue or view.prices.held_by_min_price):
            return f"the best bid, {view.bid:g}, is below its min_price of {rule.min_price:g}"
        if not overdue or self.binding.book.coarse:  # on a coarse book, an order waits for the next price
            return None
        if outcome.sellable < MIN_SALE_SHARES:
            taken = any(operation.kind != "split" for operation in outcome.operations)
            return "a merge or convert holds its shares" if taken else "its shares have yet to settle"
        if (refusal := conditions.blocked or outcome.refusal) and refusal.reason is not Reason.LEAVING:
            return str(refusal)
        if self.paired and self._unpaired(rule) < MIN_SALE_SHARES:
            return "they wait to be merged with shares that are unsettled or in an order"
        if view is None:
            return "it has no book, and no bid at its floor or better has taken the shares"
        if view.bid and view.bid < view.prices.limit and not view.prices.bid_in_reach:
            return f"the best bid, {view.bid:g}, is too far below the market to be given the shares"
        return "no bid within its limit and fee cap has taken the shares"

    def _order(self) -> OrderView | None:
        """The outcome's unfinished order in a stop's role. Admission allows only one at a time."""
        return next((order for order in self.binding.outcome.orders if order.role.urgency == STOP), None)

    def _waits_for_bid(self, view: MarketView) -> bool:
        """Whether there is a bid below the limit that waiting will reach."""
        return view.bid is not None and view.prices.bid_in_reach and view.bid < view.prices.limit

    def _can_take(self, rule: StopRule, view: MarketView) -> bool:
        return view.bid is not None and view.bid >= view.prices.limit and not self._fee_too_high(rule, view.bid)

    def _fee_too_high(self, rule: StopRule, price: float) -> bool:
        return rule.max_fee is not None and self.binding.outcome.fee(price, 100) > rule.max_fee * price * 100

    def _can_offer(self, rule: StopRule, view: MarketView) -> bool:
        """Whether an offer may rest. FOK and `max_fee` rule one out, as it can fill in part and can pay a fee."""
        outcome = self.binding.outcome
        allowed = rule.order_type is OrderType.FAK and rule.max_fee is None and not view.in_doubt
        return allowed and self._for_sale(rule) >= outcome.market.min_size and self._offer_price(view) < 1

    def _offer_price(self, view: MarketView) -> float:
        """The offer's price: above our own bid, and rounded up to the tick."""
        tick = self.binding.outcome.tick
        price = max(view.prices.offer, view.own_bid + tick)
        ticks = math.ceil(round(price / tick, 6))  # rounded first, so that a float's error adds no tick
        return round(ticks * tick, 6)


def _rests(order: OrderView) -> bool:
    return order.state in ("PLACED", "PARTIAL") and not order.cancelling
