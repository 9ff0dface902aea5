"""Liquidity rewards: samples the books once a minute, pays at midnight UTC, and tells whether an order scores."""

from collections import defaultdict
from random import Random

from pm_engine.adapters.sim.chain.owner import Owner
from pm_engine.adapters.sim.clob.exchange import Exchange
from pm_engine.adapters.sim.clob.keys import ApiKey, Keys
from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.clob.records import OUTSIDER, Order
from pm_engine.adapters.sim.clob.scoring import band_of, daily_pool
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.rest import RefusalError, Request, Routes
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import ONE, Json

DAY_SECONDS = 86_400
SAMPLE_SECONDS = 60
SAMPLES_A_DAY = DAY_SECONDS // SAMPLE_SECONDS
LEAST_PAYMENT_MICROS = ONE


class LiquidityRewards:
    """Samples only while a wallet has an order in a market with a pool, so that an idle world has nothing due."""

    def __init__(self, exchange: Exchange, keys: Keys, owner: Owner, timeline: Timeline, faults: Faults) -> None:
        self.accrued: defaultdict[str, float] = defaultdict(float)  # by wallet, in millionths, since midnight
        self._exchange = exchange
        self._keys = keys
        self._owner = owner
        self._timeline = timeline
        self._faults = faults
        self._markets: dict[Listing, None] = {}  # those to sample, in a fixed order
        self.routes: Routes = {
            "GET /order-scoring": self._one,
            "GET /orders-scoring": lambda request: self._many(request, request.query.get("order_ids", [])),
            "POST /orders-scoring": lambda request: self._many(request, request.decode(list[str])),
        }

    def order_rests(self, order: Order) -> None:
        market = order.asset.listing
        if order.wallet == OUTSIDER or market in self._markets or not daily_pool(market):
            return
        if not self._markets:
            self._schedule_sample()
        self._markets[market] = None

    def _schedule_sample(self) -> None:
        """Each minute has one moment, which a client cannot foresee."""
        now = self._timeline.now
        minute = int(now) // SAMPLE_SECONDS
        moments = ((each + Random(f"sample {each}").random()) * SAMPLE_SECONDS for each in (minute, minute + 1))
        self._timeline.at(next(moment for moment in moments if moment > now), self._sample)

    def _sample(self) -> None:
        for market in list(self._markets):
            resting = self._exchange.resting(market)
            if all(not order or order.wallet == OUTSIDER for _, order in resting):
                del self._markets[market]
            elif band := band_of(market):
                makers = [(order.wallet if order else OUTSIDER, each) for each, order in resting if self._is_old(order)]
                for maker, share in band.shares_of(makers).items():
                    self._accrue(maker, share * daily_pool(market) / SAMPLES_A_DAY)
        if self._markets:
            self._schedule_sample()

    def _accrue(self, wallet: str, amount: float) -> None:
        if wallet == OUTSIDER:
            return
        if not self.accrued:
            self._timeline.at((self._timeline.now // DAY_SECONDS + 1) * DAY_SECONDS, self._pay)
        self.accrued[wallet] += amount

    def _pay(self) -> None:
        """A day's earnings under the minimum are lost, not carried over."""
        for wallet, earned in self.accrued.items():
            if (amount := round(earned)) >= LEAST_PAYMENT_MICROS:
                self._owner.pay(wallet, "REWARD", amount, self._faults.reward_token)
        self.accrued.clear()

    def _is_old(self, order: Order | None) -> bool:
        """Whether it has rested long enough to score. A synthetic trader's always has."""
        return not order or self._timeline.now - order.history[0][0] >= self._faults.reward_min_age

    def _one(self, request: Request) -> Json:
        key = self._keys.authenticate(request)
        if not (order_id := request.parameter("order_id")):
            raise RefusalError("Invalid orderID")
        return {"scoring": self._scores(key, order_id)}

    def _many(self, request: Request, order_ids: list[str]) -> Json:
        key = self._keys.authenticate(request)
        return {order_id: self._scores(key, order_id) for order_id in order_ids}

    def _scores(self, key: ApiKey, order_id: str) -> bool:
        order = self._exchange.orders.get(order_id.lower())
        if not order or not self._keys.sees(key, order) or not (book_order := self._exchange.book_order(order)):
            return False
        band = band_of(order.asset.listing)
        return band is not None and band.score(book_order) > 0 and self._is_old(order)
