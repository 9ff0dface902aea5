"""What happens around the engine while the faults last: other traders, the venue's faults, and the owner's actions."""

import itertools
from contextlib import suppress

import trio
from loguru import logger

from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import ExitPosition, LiftHalt, SetHalt
from pm_engine.sim import RefusalError
from tests.simulation.chain_faults import ChainFaults

SPREAD_CENTS = 3  # from the fair price to quotes that never run out
LOW_BID_CENTS = 2
LONGEST_DELAY_SECONDS = 6  # of a request, a reply or an event
LONGEST_LAG_SECONDS = 9  # of the listings
EXCESSIVE_LAG_SECONDS = 50  # more than the engine allows for
LEAD_KEPT_SECONDS = 30  # of the venue's clock over the chain's. From a minute on, the engine signs no transaction
HALTS = (HaltKind.DRAIN, HaltKind.KILL_SWITCH, HaltKind.LIFECYCLE)


def open_books(plan, world):
    """Returns each token's fair price, in cents, and the order that bids for it."""
    rng = plan.rng("books")
    fair = {}
    quotes = {}
    for market in filter(_is_named, world.markets):
        cents = rng.choice([50, 50, 35, 58])
        fair |= {market.yes: cents, market.no: 100 - cents}
        quotes[market.yes] = world.outsider.rest(market.yes, "BUY", (cents - SPREAD_CENTS) / 100, 1_000_000)
        quotes[market.no] = world.outsider.rest(market.yes, "SELL", (cents + SPREAD_CENTS) / 100, 1_000_000)
    return fair, quotes


def _is_named(market):
    """False for a placeholder and for a listed Other, which have no book."""
    return market.row["active"]


class FaultInjector:
    def __init__(self, plan, world, wallet, machine, checker, coverage, fair, *, quotes):
        self._plan = plan
        self._world = world
        self._wallet = wallet
        self._machine = machine
        self._checker = checker
        self._coverage = coverage
        self._fair = fair
        self._faults = world.faults
        self._rng = plan.rng("storm")
        self._rules = []
        self._quotes = quotes
        self._operator_lock = trio.StrictFIFOLock()
        self._longest_delay = 0  # of those that the faults add
        shared = [market for market in self._open_markets() if market.yes not in checker.quoted]
        self._chain_faults = ChainFaults(plan, world, wallet, machine, checker, coverage, shared)
        self._actions = {
            "socket dropped": lambda: self._faults.close_sockets(self._rng.choice(["user", "user", "market", None])),
            "feed silent": lambda: self._faults.silence_sockets(
                self._rng.choice(["user", "user", "market", "rtds"]), pongs=self._rng.random() < 0.5
            ),
            "order removed by the venue": self._remove_order,
            "venue restart": lambda: self._faults.restart(self._rng.uniform(1, 6), post_only=self._rng.uniform(1, 4)),
            "venue takes only cancels": lambda: self._faults.set_mode("cancel-only", self._rng.uniform(1, 4)),
            "stale balance": lambda: self._wallet.freeze_balance_cache(self._rng.randint(1, 2)),
            "venue's clock jumps": lambda: setattr(self._faults, "clock_offset", self._rng.uniform(-100, 100)),
            "our clock jumps": lambda: setattr(machine, "clock_error", self._rng.uniform(-100, 100)),
            "hand buy": lambda: self._by_hand(wallet.take, "BUY", SPREAD_CENTS),
            "hand sale": lambda: self._by_hand(wallet.take, "SELL", -SPREAD_CENTS),
            "hand order": lambda: self._by_hand(wallet.rest, "BUY", -1),
            "market resolves": self._resolve,
        }

    async def run(self):
        self._add_network_faults()
        self._add_settlement_faults()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._trade_as_outsider)
            for fault, act in self._actions.items():
                if fault in self._plan:
                    nursery.start_soon(self._repeat, fault, act)
            if self._plan.shards > 1:
                nursery.start_soon(self._repeat, "worker dies", self._kill_worker)
            if self._plan.pulls_bids:
                nursery.start_soon(self._pull_bids)
            if self._plan.operations_per_second:
                nursery.start_soon(self._chain_faults.run)
            if self._plan.quoter:
                nursery.start_soon(self._hit_quotes)
            nursery.start_soon(self._operate)

    async def halt(self):
        async with self._operator_lock:
            if await self._machine.act(SetHalt(kind := self._rng.choice(HALTS))):
                self._coverage.fault("operator halt")
                self._checker.operator_halts[kind] = trio.current_time()

    async def stop_faults(self):
        """Stops every fault. Returns the seconds within which those under way will have ended."""
        faults = self._faults
        for fault, rule in self._rules:
            self._coverage.fault(fault, len(rule.caught))
        refusals = [arrival.refusal for arrival in self._wallet.arrivals]
        self._coverage.fault("rate limit", refusals.count("Too Many Requests"))
        self._chain_faults.stop()
        reverts = faults.transaction_rules.copy()  # nothing may have been redeemed yet
        faults.clear()
        faults.transaction_rules += reverts
        faults.order_listing_lag = faults.trade_listing_lag = faults.data_api_lag = 0
        faults.clock_offset = min(faults.clock_offset, LEAD_KEPT_SECONDS)
        faults.order_rate = (40, 60)
        faults.cancel_rate = (80, 120)
        self._machine.faults_on = False
        for order in self._wallet.open_orders:  # the venue lets no exit trade with the owner's own bid
            if order.id not in self._checker.ours:
                self._wallet.cancel(order)
        await self._lift(HaltKind.LIFECYCLE)  # the one halt that stops exits
        return self._longest_delay + faults.settlement_lag + max(script.seconds_delay for script in self._plan.scripts)

    def _add_network_faults(self):
        rng = self._rng
        faults = self._faults
        routes = rng.choice([[("*", "*")], [("*", "/order*")], [("POST", "/order*"), ("GET", "/data/*")]])
        if self._plan.fault_rate:  # at a high rate on every route, the engine would never get to trade
            routes = [("*", "/order*")]
        garbled = [(500, {"error": "order timed out"}), (502, "<html>Bad gateway</html>"), (200, "{")]
        for fault, effect in {
            "request lost": lambda rule: rule.lose_request(hang=rng.random() < 0.2),
            "request late": lambda rule: rule.delay_request(self._delay()),
            "request doubled": lambda rule: rule.duplicate(),
            "reply lost": lambda rule: rule.lose_reply(hang=rng.random() < 0.2),
            "reply late": lambda rule: rule.delay_reply(self._delay()),
            "reply garbled": lambda rule: rule.answer(*rng.choice(garbled), handled=rng.random() < 0.7),
        }.items():
            if fault not in self._plan:
                continue
            for route in routes:
                self._rules.append((fault, effect(faults.request(*route, **self._random_selection(0.02, 0.12)))))
        for fault, effect in {
            "event lost": lambda rule: rule.drop(),
            "event late": lambda rule: rule.delay(self._delay()),
            "event doubled": lambda rule: rule.duplicate(),
            "event reordered": lambda rule: rule.reorder(rng.randint(1, 4)),
        }.items():
            if fault in self._plan:
                kind = rng.choice(["*", "*", "order", "trade"])
                self._rules.append((fault, effect(faults.event(kind, **self._random_selection(0.05, 0.4)))))
        if "access denied" in self._plan:
            firewall = faults.request("POST", "/order*", skip=rng.randrange(10)).answer(403, "<html>Blocked</html>")
            self._rules.append(("access denied", firewall))
        if "rate limit" in self._plan:
            faults.order_rate = faults.cancel_rate = rng.choice([(4, 15), (8, 15)])
            if self._plan.quoter and rng.random() < 0.5:
                faults.rate_headers = ()

    def _add_settlement_faults(self):
        rng = self._rng
        faults = self._faults
        faults.settlement_lag = rng.choice([0.5, 1, 2])
        faults.page_size = rng.choice([300, 300, 300, 20])
        faults.keys_share_wallet = rng.random() < 0.5
        for fault, longest in (
            ("listings lag", LONGEST_LAG_SECONDS),
            ("listings lag past the limit", EXCESSIVE_LAG_SECONDS),
        ):
            if fault in self._plan:
                self._coverage.fault(fault)
                lags = (rng.uniform(0, longest) for _ in range(3))
                faults.order_listing_lag, faults.trade_listing_lag, faults.data_api_lag = lags
        if "trade slow" in self._plan:
            self._rules.append(("trade slow", faults.trade(**self._random_selection(0.1, 0.4)).delay(self._delay())))
        if "trade failed" in self._plan:
            faults.trade(**self._random_selection(0.05, 0.2)).fail()
        if "trade revived" in self._plan:
            faults.trade(**self._random_selection(0.05, 0.2)).fail(revive_after=self._delay())
        if "transaction fails" in self._plan:
            faults.transaction().revert()

    def _random_selection(self, least, most):
        return {"rate": self._plan.fault_rate or self._rng.uniform(least, most), "seed": self._plan.seed}

    def _delay(self):
        seconds = self._rng.uniform(0.1, LONGEST_DELAY_SECONDS)
        self._longest_delay = max(self._longest_delay, seconds)
        return seconds

    async def _trade_as_outsider(self):
        rng = self._plan.rng("crowd")
        outsider = self._world.outsider
        resting = []
        while True:
            await self._pause(rng.uniform(0, 16 / self._plan.intents_per_second))
            for market in rng.sample(markets := self._open_markets(), min(len(markets), 2)):
                token_id = rng.choice([market.yes, market.no])
                side = rng.choice(["BUY", "SELL"])
                price = self._fair[token_id] + rng.randint(-SPREAD_CENTS, SPREAD_CENTS)
                shares = rng.randint(100, 1500) / 100
                order = rng.choice([outsider.rest, outsider.take])(token_id, side, price / 100, shares)
                if order.status == "LIVE":
                    resting.append(order)
            while len(resting) > 8:
                outsider.cancel(resting.pop(0))

    async def _hit_quotes(self):
        """Sells a few shares to the quoter's best bid, often while that is being replaced."""
        rng = self._plan.rng("quotes hit")
        while True:
            await self._pause(rng.uniform(0, 1))
            token_id = rng.choice(self._checker.quoted)
            if not self._world.backend.exchange.assets[token_id].listing.closed:
                price = (self._fair[token_id] - SPREAD_CENTS + 1) / 100
                self._world.outsider.take(token_id, "SELL", price, rng.randint(50, 500) / 100)

    async def _pull_bids(self):
        """Replaces the deep bid of one outcome in each market with a very low one, for a while."""
        rng = self._plan.rng("bids pulled")
        while True:
            await self._pause(rng.uniform(1, 5))
            pulled = {rng.choice([market.yes, market.no]): market for market in self._open_markets()}
            self._coverage.fault("bids pulled")
            for token_id in pulled:
                self._move_quote(token_id, LOW_BID_CENTS)
            try:
                await self._pause(rng.uniform(*self._plan.pulled_seconds))
            finally:
                for token_id, market in pulled.items():
                    if not market.closed:
                        self._move_quote(token_id, self._fair[token_id] - SPREAD_CENTS)

    def _move_quote(self, token_id, cents):
        self._world.outsider.cancel(self._quotes[token_id])
        self._quotes[token_id] = self._world.outsider.rest(token_id, "BUY", cents / 100, 1_000_000)

    async def _pause(self, seconds):
        """Sleeps, and also skips all but the last seconds of the engine's downtime."""
        await trio.sleep(seconds + max(self._machine.downtime_left - 5, 0))

    async def _repeat(self, fault, act):
        """Repeats a fault at growing intervals, or the engine would spend the whole run reconnecting."""
        rng = self._plan.rng(fault)
        for count in itertools.count(1):
            await self._pause(rng.uniform(1, 7 * count))
            if act() is not False:
                logger.warning("simulation: {}", fault)
                self._coverage.fault(fault)

    def _open_markets(self):
        return [market for market in self._world.markets if _is_named(market) and not market.closed]

    def _remove_order(self):
        orders = self._wallet.open_orders
        return bool(orders) and self._world.cancel_order(self._rng.choice(orders).id)

    def _kill_worker(self):
        workers = self._machine.workers
        return bool(workers) and self._rng.choice(workers).cancel()

    def _by_hand(self, trade, side, cents):
        tokens = [token for market in self._open_markets() for token in (market.yes, market.no)]
        if tokens := [token for token in tokens if side == "BUY" or self._wallet.shares[token]]:
            token_id = self._rng.choice(tokens)
            shares = self._rng.randint(300, 900) / 100
            with suppress(RefusalError):
                return trade(token_id, side, (self._fair[token_id] + cents) / 100, shares)
        return False

    def _resolve(self):
        if len(markets := self._open_markets()) <= len(self._world.markets) // 2:
            return False
        if self._rng.random() < 0.15:
            self._wallet.auto_redeem(after=self._delay())
        market = self._rng.choice(markets)
        payouts = self._rng.choice([(1, 0), (0, 1), (0.5, 0.5)])
        loses = market.neg_risk and self._plan.operations_per_second  # a convert relies on there being one winner
        return self._world.resolve(market, (0, 1) if loses else payouts)

    async def _operate(self):
        """Plays the operator. It also lifts the engine's own halts, or the rest of the run would test little."""
        rng = self._plan.rng("operator")
        checker = self._checker
        for visit in itertools.count(1):
            await self._pause(rng.uniform(1, 6 * visit))
            if "operator halt" in self._plan:
                await self.halt()
            if "operator exit" in self._plan and rng.random() < 0.4:
                self._coverage.fault("operator exit", await self._machine.act(ExitPosition(None)))
            await self._pause(rng.uniform(0, 2.5))
            for kind in checker.stored_halts | checker.operator_halts:
                await self._lift(HaltKind(kind))

    async def _lift(self, kind):
        async with self._operator_lock:
            self._checker.operator_halts.pop(kind, None)
            self._checker.lifting.add(kind)
            while not await self._machine.act(LiftHalt(kind)):
                await trio.sleep(max(self._machine.downtime_left, 1))
            self._checker.lifting.discard(kind)
