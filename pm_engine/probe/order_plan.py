"""Chooses the one order of `probe --trade`, and says what it can cost."""

from collections.abc import Iterable, Sequence

import attrs

from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.engine.amounts import CENT, MICRO, ceil_to, micros, plain
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.orders import OrderSpec, OrderType, Role, Side
from pm_engine.engine.records.terms import RawTerms, Terms, fit_terms
from pm_engine.engine.strategy import MIN_LIFETIME_SECONDS
from pm_engine.engine.util.structs import asdict
from pm_engine.formatting.display import printable

LEAST_BEST_BID_MICROS = MICRO // 2
LEAST_TICKS_FROM_BEST_BID = 20
MOST_COST_MICROS = MICRO


@attrs.frozen
class OrderPlan:
    market: Market
    token_id: str
    terms: Terms
    best_bid: int

    @property
    def most_cost(self) -> int:
        return self.terms.cash + self.terms.max_fee

    def order_spec(self, now: float) -> OrderSpec:
        return OrderSpec(
            signal_id="probe",
            strategy="probe",
            event_id="",
            revision=0,
            market_id=self.market.id,
            token_id=self.token_id,
            label=self.market.label(self.token_id),
            role=Role.INITIAL_ENTRY,
            tag="",
            reason="probe",
            side=Side.BUY,
            order_type=OrderType.GTD,
            post_only=True,
            **asdict(self.terms),
            created_at=now,
            expires_at=now + MIN_LIFETIME_SECONDS,
        )

    def describe(self, identity: Identity) -> str:
        shares = plain(self.terms.shares)
        price = plain(self.terms.price)
        return (
            f"The probe will place one real order from your {identity.wallet_type} wallet {identity.funder}:\n"
            f"  a post-only buy of {shares} shares at ${price}, where the best bid is ${plain(self.best_bid)}\n"
            f"  {printable(self.market.label(self.token_id))}\n"
            "It will look the order up, send it again to see the duplicate's answer, cancel it and read it back.\n"
            f"The most that it can cost is ${plain(self.most_cost)}, if someone sells to it in those seconds.\n"
            "Ctrl-C cancels it. If the probe is killed, the order stays until it expires, in two minutes."
        )


def is_far_from(price: int, book: BookSnapshot) -> bool:
    """Whether a bid of one tick, `price`, is so far below the best that nobody is likely to reach it."""
    return micros(max(book.bids, default=0)) >= max(LEAST_BEST_BID_MICROS, LEAST_TICKS_FROM_BEST_BID * price)


def choose_order(markets: Sequence[Market], books: Iterable[BookSnapshot]) -> OrderPlan | None:
    """The cheapest buy at the lowest tick that is far from the best bid. Protocol v2, which is newer, comes first."""
    market_of = {token_id: market for market in markets if market.state == "open" for token_id in market.token_ids}
    plans = []
    for book in books:
        if not (market := market_of.get(book.token_id)):
            continue
        tick = micros(book.tick or market.tick)
        shares = max(ceil_to(micros(market.min_size), CENT), CENT)
        raw_terms = RawTerms(side=Side.BUY, order_type=OrderType.GTD, post_only=True, price=tick, shares=shares)
        terms = fit_terms(raw_terms, market, tick)
        if isinstance(terms, Terms) and is_far_from(tick, book):
            plans.append(OrderPlan(market, book.token_id, terms, micros(max(book.bids))))
    affordable = [plan for plan in plans if plan.most_cost <= MOST_COST_MICROS]
    return min(affordable, key=lambda plan: (plan.market.version != "v2", plan.most_cost, -plan.best_bid), default=None)
