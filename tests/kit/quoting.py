"""A maker with a ladder in each of many markets whose prices drift, live against the simulator on the mock clock."""

import itertools
from collections import Counter
from random import Random

import attrs
import trio

from pm_engine import Buy, Exit, Quotes, Replace, Strategy
from pm_engine.sim import Script
from tests.kit.live import LiveRig

LEVELS = 5  # on each side
NEAREST = 2  # cents from the price to the best quote. Another maker stands one cent from it
SHARES = 20
ONE_WAY_SECONDS = 0.05
COMMIT_SECONDS = 0.004
SAMPLE_SECONDS = 0.1
LIMITS = {"max_order": 500, "max_market": 10**4, "max_total": 10**6, "max_loss": 10**6}


def ladder(cents):
    return [(cents - NEAREST - level) / 100 for level in range(LEVELS)]


class Ladders(Strategy):
    """Bids for both outcomes around the price that the test knows, and leaves a position when it is told to."""

    def __init__(self):
        self.cents = {}  # by token
        self.to_buy, self.to_leave = set(), set()

    def __deepcopy__(self, memo):
        return self

    def on_market(self, ctx):
        for outcome in ctx.changed:
            if outcome.held:
                self.to_buy.discard(outcome.token_id)
            elif outcome.token_id in self.to_buy and outcome.ask and all(order.post_only for order in outcome.orders):
                yield Buy(outcome, price=0.99, shares=50, order_type="FAK")
            if outcome.token_id in self.to_leave:
                self.to_leave.clear()
                yield Exit(outcome)
        if ctx.outcomes[0].midpoint:
            yield from self.quote(ctx.outcomes)

    def quote(self, outcomes):
        bids = (Buy(each, price=price, shares=SHARES) for each in outcomes for price in self.prices(each))
        yield Quotes(outcomes[0].market, *bids)

    def prices(self, outcome):
        return ladder(self.cents[outcome.token_id])


class ReplacingLadders(Ladders):
    """The same with a tag for each level, and a `Replace` of each whose price has changed."""

    def quote(self, outcomes):
        for outcome in outcomes:
            latest = {order.tag: order for order in outcome.orders}
            for level, price in enumerate(self.prices(outcome)):
                if (order := latest.get(str(level))) is None:
                    yield Buy(outcome, price=price, shares=SHARES, post_only=True, tag=level)
                elif order.price != price:
                    yield Replace(order, price=price)


@attrs.frozen
class Drift:
    """How each market's price moves: by one of `steps`, in cents, once in `every` seconds on average."""

    every: float
    steps: tuple[int, ...] = (-1, 1)
    together: bool = False  # all markets move at the same instants, evenly spaced
    busy: int = 0  # this many markets move twenty times as often


@attrs.frozen
class Figures:
    filled_up: float  # seconds from the first order until 90% rest
    least_resting: float  # of those wanted
    mean_resting: float
    at_wanted_price: float  # on average
    longest_unquoted: float  # seconds for which a market had no quote, from the first order on
    orders_a_second: float
    orders_a_request: float
    fills: int  # each is a quote that the price ran over
    rejected: int  # by the venue, as for its rate limit or for crossing
    stop_seconds: float  # from the book's change that calls the strategy until its sale reaches the venue


class QuotingRun:
    async def open(self, folder, nursery, strategy, markets, drift, seed=1):
        self.strategy, self.drift, self.random = strategy, drift, Random(seed)
        self.rig = rig = await LiveRig(folder, None).open(nursery, *(Script() for _ in range(markets)))
        rig.settings["risk"] = LIMITS
        rig.wallet.set_cash(10**6)
        rig.before_commit = lambda: trio.sleep(COMMIT_SECONDS)
        self.submits = rig.faults.request("POST", "/order*", rate=1)
        for rule in self.submits, rig.faults.request("DELETE", "/order*", rate=1):
            rule.delay_request(ONE_WAY_SECONDS).delay_reply(ONE_WAY_SECONDS)
        for kind in "order", "trade":
            rig.faults.event(kind, rate=1).delay(ONE_WAY_SECONDS)
        self.others = {}
        for market in rig.world.markets:
            self.move(market, self.random.randint(35, 65))
        return self

    def move(self, market, cents):
        outsider = self.rig.outsider
        for order in self.others.get(market.yes, ()):
            outsider.cancel(order)
        self.strategy.cents |= {market.yes: cents, market.no: 100 - cents}
        sides = ("BUY", cents - 1), ("SELL", cents + 1)
        self.others[market.yes] = [outsider.rest(market.yes, side, price / 100, 1000) for side, price in sides]

    async def keep_drifting(self, market, every):
        while True:
            await trio.sleep(every if self.drift.together else self.random.expovariate(1 / every))
            cents = self.strategy.cents[market.yes] + self.random.choice(self.drift.steps)
            self.move(market, min(max(cents, 10), 90))

    async def measure(self, seconds, fill_up, **tables):
        """The shares that rest are those after the first `fill_up` seconds."""
        rig, markets = self.rig, self.rig.world.markets
        self.strategy.to_buy.add(markets[0].yes)
        async with rig.engine(self.strategy, **tables), trio.open_nursery() as nursery:
            for number, market in enumerate(markets):
                nursery.start_soon(
                    self.keep_drifting, market, self.drift.every / (20 if number < self.drift.busy else 1)
                )
            while not rig.wallet.open_orders:
                await trio.sleep(SAMPLE_SECONDS)
            samples = [await self.sample() for _ in range(round(seconds / SAMPLE_SECONDS))]
            sent, requests = len(rig.arrivals), len(self.submits.caught)
            stop_seconds = await self.time_a_stop(markets[0])
            nursery.cancel_scope.cancel()
        wanted = 2 * LEVELS * len(markets)
        resting = [quoted.total() / wanted for quoted, _ in samples]
        start = next((index for index, share in enumerate(resting) if share >= 0.9), None)
        later = slice(round(fill_up / SAMPLE_SECONDS), None)
        runs = (itertools.groupby(not quoted[market.yes] for quoted, _ in samples) for market in markets)
        gaps = [len(list(run)) for each in runs for unquoted, run in each if unquoted]
        return Figures(
            filled_up=float("inf") if start is None else start * SAMPLE_SECONDS,
            least_resting=min(resting[later]),
            mean_resting=sum(resting[later]) / len(resting[later]),
            at_wanted_price=sum(right for _, right in samples[later]) / wanted / len(samples[later]),
            longest_unquoted=max(gaps, default=0) * SAMPLE_SECONDS,
            orders_a_second=sent / seconds,
            orders_a_request=sent / requests,
            fills=rig.query("select count(*) from orders where post_only and filled > 0")[0],
            rejected=rig.core.snapshot.counters().counts.get("rejected_orders", 0),
            stop_seconds=stop_seconds,
        )

    async def sample(self):
        """From the simulator's own books: the quotes of each market, and how many in all are at a wanted price."""
        await trio.sleep(SAMPLE_SECONDS)
        yes_of = {token: market.yes for market in self.rig.world.markets for token in (market.yes, market.no)}
        orders = self.rig.wallet.open_orders
        distances = (self.strategy.cents[order.token_id] - order.price // 10_000 - NEAREST for order in orders)
        return Counter(yes_of[order.token_id] for order in orders), sum(0 <= each < LEVELS for each in distances)

    async def time_a_stop(self, market):
        began = trio.current_time()
        self.strategy.to_leave.add(market.yes)
        self.rig.outsider.rest(market.yes, "BUY", (self.strategy.cents[market.yes] - 1) / 100, 100)
        sold = trio.Event()
        self.rig.wallet.watch(lambda seen: getattr(seen, "side", None) == "SELL" and sold.set())
        with trio.move_on_after(60):
            await sold.wait()
        return trio.current_time() - began
