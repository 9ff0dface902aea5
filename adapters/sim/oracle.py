"""The end of a market's life. Trading stops, and an outcome is proposed, perhaps disputed, and made final."""

import json
from datetime import UTC, datetime

from pm_engine.adapters.sim.announcer import Announcer
from pm_engine.adapters.sim.chain.redeemer import Redeemer
from pm_engine.adapters.sim.clob.exchange import Exchange
from pm_engine.adapters.sim.clob.listing import DisputeStatus, Listing, ResolutionStatus, ResolutionStep
from pm_engine.adapters.sim.gamma import outcome_prices
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import ONE, to_millionths

PAYOUTS = ((ONE, 0), (0, ONE), (ONE // 2, ONE // 2))


class Oracle:
    def __init__(self, exchange: Exchange, announcer: Announcer, redeemer: Redeemer, timeline: Timeline) -> None:
        self._exchange = exchange
        self._announcer = announcer
        self._redeemer = redeemer
        self._timeline = timeline

    def close(self, market: Listing, price: float | None) -> None:
        self._begin(market, price)
        self._stop_trading(market, "INVALID")

    def propose(self, market: Listing, price: float | None) -> None:
        self._begin(market, price)
        mark_status(market, "proposed", self._timeline.now)

    def dispute(self, market: Listing, price: float | None, status: DisputeStatus) -> None:
        self._begin(market, price)
        mark_status(market, status, self._timeline.now)

    def resolve(self, market: Listing, payouts: tuple[float, float]) -> None:
        if (exact := tuple(map(to_millionths, payouts))) not in PAYOUTS:
            raise ValueError(f"the payouts must be (1, 0), (0, 1) or (0.5, 0.5), but are {payouts}")
        self._begin(market, price=payouts[0])
        self._stop_trading(market, "CANCELED_MARKET_RESOLVED")
        market.payouts = exact
        mark_status(market, "resolved", self._timeline.now)
        self._announcer.market_resolved(market)
        self._redeemer.on_resolved(market)

    def _begin(self, market: Listing, price: float | None) -> None:
        self._timeline.catch_up()
        if market.payouts:
            raise ValueError(f"market {market.condition_id} is resolved, which is final")
        if price is not None:
            market.row["outcomePrices"] = outcome_prices(to_millionths(price))
            market.price_is_pinned = True

    def _stop_trading(self, market: Listing, order_status: str) -> None:
        if market.closed:
            return
        if market.market.book.has_orders and not market.price_is_pinned:
            market.row["outcomePrices"] = outcome_prices(market.market.book.midpoint)
        self._exchange.close(market, order_status)
        mark_closed(market, self._timeline.now)


def mark_closed(market: Listing, at: float) -> None:
    """Close its Gamma row, and that of its event if no other market is open."""
    moment = datetime.fromtimestamp(at, UTC)
    market.row |= {"closed": True, "acceptingOrders": False, "closedTime": f"{moment:%Y-%m-%d %H:%M:%S}+00"}
    if all(row.get("closed") for row in market.event["markets"]):
        market.event |= {"closed": True, "closedTime": f"{moment:%Y-%m-%dT%H:%M:%SZ}"}


def mark_status(market: Listing, status: ResolutionStatus, at: float) -> None:
    market.resolution_steps.append(ResolutionStep(status, at))
    if not market.is_v2:
        steps = [_uma_status(step.status) for step in market.resolution_steps]
        earlier = [step for step in steps if step != "resolved"]
        market.row |= {"umaResolutionStatus": steps[-1], "umaResolutionStatuses": json.dumps(earlier)}
    elif status == "resolved":  # Gamma never tells of a v2 proposal or dispute
        market.row["resolutionStatus"] = "resolved"


def _uma_status(status: ResolutionStatus) -> str:
    """Gamma has one word for every kind of dispute."""
    return status if status in ("proposed", "resolved") else "disputed"
