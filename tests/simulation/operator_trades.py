"""The operator who trades by hand: buys, sells, cancels, and exits with terms, some of which are taken back."""

import itertools

import trio

from pm_engine.adapters.sim.wire import CENT, ONE
from pm_engine.engine.records.instructions import CancelOrders, ExitPosition, PlaceOrder, TakeBackExit
from pm_engine.engine.records.orders import OPERATOR, Side


class OperatorTrades:
    def __init__(self, plan, machine, disk, coverage, fair):
        """`fair` has the prices, in cents, of the tokens that it may trade."""
        self._rng = plan.rng("operator's trades")
        self._machine = machine
        self._disk = disk
        self._coverage = coverage
        self._fair = fair
        self._ids = map(str, itertools.count())

    async def run(self):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._until_confirmed, self._buy(self._rng.choice(sorted(self._fair))))
            while True:
                await trio.sleep(self._rng.uniform(0.2, 2))
                if instruction := self._choose():
                    nursery.start_soon(self._until_confirmed, instruction)

    async def stop(self):
        """Takes back the exits and cancels the orders that would wait for ever."""
        await self._until_confirmed(TakeBackExit(None))
        for (order_id,) in self._disk.execute("select id from orders where open and tag like '(operator)%'").fetchall():
            await self._until_confirmed(CancelOrders(order_id))
        owners = {
            owner for (owner,) in self._disk.execute("select strategy from fills where signal_id like 'operator-%'")
        }
        self._coverage.path("operator's own shares", OPERATOR in owners)
        self._coverage.path("operator traded a strategy's shares", bool(owners - {OPERATOR}))

    async def _until_confirmed(self, instruction):
        """Repeats the request through crashes, and now and then once more, as if the reply had been lost."""
        for _ in range(self._rng.choice([1, 2]) if getattr(instruction, "request_id", "") else 1):
            while not await self._machine.act(instruction):
                await trio.sleep(max(self._machine.downtime_left, 1))

    def _choose(self):
        rng = self._rng
        kind = rng.choice(["buy", "buy", "buy", "sell", "sell", "exit", "exit", "take back", "cancel"])
        if kind == "buy":
            return self._buy(rng.choice(sorted(self._fair)))
        if kind == "take back":
            return TakeBackExit(self._any("select token_id from stops where active and operator != ''"))
        if kind == "cancel":
            return CancelOrders(self._any("select id from orders where open") if rng.random() < 0.8 else None)
        if (token_id := self._any("select token_id from positions where closed_at is null")) not in self._fair:
            return None
        shares = rng.choice([None, 2 * ONE, 5 * ONE])
        price = rng.choice([None, (self._fair[token_id] + rng.randint(-3, 5)) * CENT])
        if kind == "exit":
            return ExitPosition(token_id, shares, price, next(self._ids))
        return PlaceOrder(side=Side.SELL, token_id=token_id, shares=shares, price=price, request_id=next(self._ids))

    def _buy(self, token_id):
        size = self._rng.choice([{"shares": 6 * ONE}, {"cash": 3 * ONE}, {"shares": 60 * ONE}])
        price = self._rng.choice([None, (self._fair[token_id] + self._rng.randint(-2, 4)) * CENT])
        return PlaceOrder(side=Side.BUY, token_id=token_id, price=price, request_id=next(self._ids), **size)

    def _any(self, query):
        return self._rng.choice([value for (value,) in self._disk.execute(f"{query} order by 1")] or [None])
