"""Histories of simple bets whose true odds are known, and a strategy that takes those in a band of prices."""

from random import Random

import attrs

from pm_engine import Buy, Event, Market, Strategy
from pm_engine.adapters.store.event_results import EventResult, EventResults
from pm_engine.engine.amounts import MICRO
from pm_engine.engine.events import EventListed, SocketRead
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.research.setup import Setup
from pm_engine.research.sweep.measures import Measure
from pm_engine.research.sweep.parts import PartResult
from pm_engine.research.sweep.run import Request, run_sweep
from pm_engine.research.sweep.space import space_of
from tests.kit.tapes import write_tape

SECONDS = 4  # from one event's start to the next one's
UNLIMITED = {"max_total": 1e6, "max_loss": 1e6}
SPACE = {"low": "0.05..0.6", "width": "0.15..0.4"}


@attrs.define
class Band(Strategy):
    """Buys once in each event whose Yes costs from `low` to `low + width`, and holds to the result."""

    low: float = 0
    width: float = 1
    shares: float = 20

    def takes(self, price):
        return self.low <= price <= self.low + self.width

    def on_market(self, ctx):
        yes = ctx.outcomes[0]
        if yes.ask and self.takes(yes.ask) and not ctx.state.get("bought"):
            ctx.state["bought"] = True
            yield Buy(yes, price=yes.ask, shares=self.shares, order_type="FAK")


def bet(number, price, wins, start=None, seconds=SECONDS - 1, tags=()):
    """The entries of one event, whose Yes is offered at `price` from its start until its result."""
    start = number * SECONDS if start is None else start
    yes, no = f"yes-{number}", f"no-{number}"
    market = Market(id=f"market-{number}", question=f"Bet {number}?", token_ids=(yes, no))
    event = Event(id=f"event-{number}", slug=f"bet-{number}", markets=(market,), tags=tags)
    resolved = attrs.evolve(market, closed=True, accepting_orders=False, payouts=(1.0, 0.0) if wins else (0.0, 1.0))
    bid, ask = round(price - 0.01, 2), price
    books = [
        BookSnapshot(yes, {bid: 100}, {ask: 100}),
        BookSnapshot(no, {round(1 - ask, 2): 100}, {round(1 - bid, 2): 100}),
    ]
    return [
        (start, EventListed(event)),
        (start, SocketRead(2, books)),
        (start + seconds, SocketRead(2, books)),
        (start + seconds, EventListed(attrs.evolve(event, markets=(resolved,)))),
    ]


def write_bets(folder, bets):
    """Returns the history's folder."""
    entries = sorted((entry for each in bets for entry in each), key=lambda entry: entry[0])
    return write_tape(folder, entries, market_ids=tuple(each[0][1].event.markets[0].id for each in bets)).parent


def random_bets(seed, count, edge=0.0):
    """Each Yes wins as often as its price says, except that those under 0.35 win more often by `edge`."""
    rng = Random(seed)
    prices = [rng.randint(10, 70) / 100 for _ in range(count)]
    return [bet(number, price, rng.random() < price + edge * (price < 0.35)) for number, price in enumerate(prices)]


def sweep_by_arithmetic(history, bets, params, **options):
    """A whole sweep of `Band`, except that each backtest is worked out from the bets, and so takes no time."""
    known = {}
    for (_, listed), (_, read), _, (_, resolved) in bets:
        known[listed.event.id] = min(read.facts[0].asks), resolved.event.markets[0].payouts[0]

    def work_out(task):
        band, only = Band(**task.params), task.part.setup.plan.events
        results = []
        for event_id, (price, payout) in known.items():
            if band.takes(price) and (only is None or event_id in only):
                profit, worst, best = (round(band.shares * (each - price) * MICRO) for each in (payout, 0, 1))
                results.append(EventResult(event_id, profit, worst, best))
        by_event = EventResults(results)
        return PartResult(profit=by_event.profit, events=len(results), by_event=by_event)

    request = Request(setup=Setup.of(Band(), history), space=space_of(params), measure=Measure.of("profit"), **options)
    return run_sweep(request, lambda tasks: map(work_out, tasks))
