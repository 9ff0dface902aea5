"""Seeded histories in which short bursts lie between quiet spells, and strategies that leave timed work behind."""

import json
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from random import Random

import attrs

from pm_engine import Buy, Cancel, Exit, Idle, Input, Merge, Note, Sell, Skip, Split, Stop, Strategy, Wake, feeds
from pm_engine.engine.events import (
    BooksLost,
    DiscoveryEnded,
    EventListed,
    InputRead,
    PhaseEntered,
    PricesRead,
    RestBooks,
    SocketRead,
    Stalled,
    WalletsRead,
)
from pm_engine.engine.records.coarse import CoarseBook, Detail
from pm_engine.engine.records.feed import BookFault, BookSnapshot, CoarseSnapshot, Print
from pm_engine.engine.records.feeds import PricePoint, WalletFill
from pm_engine.engine.records.markets import Rewards
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.phases import Phase
from pm_engine.testing import make_event, make_window

MIDNIGHT = datetime(2030, 1, 2, tzinfo=UTC).timestamp()
LEADER = "0x" + "ab" * 20
PAUSES = (0.05, 0.4, 1, 1, 2.5, 4, 9, 14, 33, 70, 140, 400)  # seconds


def moment(at):
    return datetime.fromtimestamp(at, UTC)


class History:
    """It spans a midnight. If it is `recorded`, it holds its own phases and readings of the listings."""

    def __init__(self, seed, seconds, *, recorded=False):
        self.rng = rng = Random(f"history {seed}")
        self.start = MIDNIGHT - rng.randrange(seconds // 4, seconds) + rng.choice((0, 0.25, rng.random()))
        self.end = self.start + seconds
        self.entries = []
        window = make_window(start=moment(int(self.start) + 100), minutes=5)
        self._events = {event.id: event for event in (self._weather("a"), self._weather("b"), window)}
        self._cents = {}
        self._recorded = recorded
        self._coarse = not recorded and Random(f"coarse {seed}").random() < 0.25
        self._list_all(self.start)
        if recorded:
            self.entries.append((self.start, PhaseEntered(Phase.RUNNING)))
        for event in self._events.values():
            for place, market in enumerate(event.markets):
                self._cents[market.id] = (40, 25, 12, 6, 5)[place]
                self._quote(self.start, market)
        self._coin(self.start + 95, 40)
        kinds = {self._move: 12, self._trades: 5, self._lose: 1, self._input: 2, self._lead: 2, self._relist: 1}
        at = self.start
        while (at := at + rng.choice(PAUSES)) < self.end:
            for happen in rng.choices(list(kinds), list(kinds.values()), k=rng.randint(1, 4)):
                happen(at, rng.choice(rng.choice(list(self._events.values())).markets))
            if recorded and rng.random() < 0.3:
                self._list_all(at)
            elif recorded and rng.random() < 0.05:
                self.entries.append((at + 5, Stalled(at)))
                at += 5
        self.entries.sort(key=itemgetter(0))
        self.entries.append((self.end, SocketRead(0, [])))

    def _weather(self, name):
        rng = self.rng
        event = make_event(
            dict.fromkeys(("19°C or below", "20°C", "21°C", "22°C", "23°C or higher"), 0.2),
            starts_at=moment(rng.uniform(self.start, self.end)) - timedelta(hours=6),  # the Harvester's window closes
            ends_at=moment(rng.uniform(self.start, self.end)) + timedelta(hours=3),
            clears_at=rng.choice((None, moment(rng.uniform(self.start, self.end)))),
            rewards=rng.choice((Rewards(), Rewards(5000, 5, 0.05))),
        )
        markets = (
            attrs.evolve(each, id=name + each.id, token_ids=tuple(name + token for token in each.token_ids))
            for each in event.markets
        )
        return attrs.evolve(event, id=name, slug=name, markets=tuple(markets))

    def _list_all(self, at):
        self.entries += [(at, EventListed(event)) for event in self._events.values()]
        if self._recorded:
            self.entries.append((at, DiscoveryEnded(list(self._events))))

    def _books(self, market):
        """Now and then the spread is wide or a side is empty, so that a stop is armed and does not fire, or waits."""
        cents = self._cents[market.id]
        below, above = self.rng.choice(((1, 1),) * 6 + ((15, 1), (1, 15), (100, 1), (1, 100)))
        bids = {price: 300 for price in (cents - below, cents - below - 1) if price > 0}
        asks = {price: 300 for price in (cents + above, cents + above + 1) if price < 100}
        yes, no = market.token_ids
        return [
            BookSnapshot(yes, *({price / 100: n for price, n in side.items()} for side in (bids, asks))),
            BookSnapshot(no, *({(100 - price) / 100: n for price, n in side.items()} for side in (asks, bids))),
        ]

    def _quote(self, at, market):
        books = self._books(market)
        if self._coarse:  # an order that would take waits for the market's next price
            coarse = CoarseBook(Detail.PRICES, at, at)
            books = [CoarseSnapshot(book.token_id, book.bids, book.asks, coarse=coarse) for book in books]
        self.entries.append((at, SocketRead(2, books)))

    def _move(self, at, market):
        step = self.rng.choice((-20, -6, -2, -1, 0, 1, 2, 6, 20))
        self._cents[market.id] = min(max(self._cents[market.id] + step, 3), 97)
        self._quote(at, market)

    def _trades(self, at, market):
        rng = self.rng
        for _ in range(rng.randint(1, 3)):
            price = min(max(self._cents[market.id] + rng.choice((-15, -3, -1, 1, 3, 15)), 1), 99) / 100
            trade = Print(market.token_ids[0], rng.choice(("BUY", "SELL")), price, rng.choice((6, 60, 400)))
            self.entries.append((at, SocketRead(1, [trade])))

    def _lose(self, at, market):
        self.entries.append((at, BooksLost(market.token_ids, BookFault.DISCONNECTED)))
        if self.rng.random() < 0.5:
            self.entries.append((at, RestBooks(self._books(market))))
        self._quote(min(at + self.rng.choice((2, 8, 30)), self.end), market)

    def _input(self, at, market):
        self.entries.append((at, InputRead("strategy", "news", None, json.dumps(self.rng.random()), at)))

    def _coin(self, since, seconds):
        series = feeds.price("btc", source="pyth").series
        past = [PricePoint(since - ago, 60_000) for ago in range(120, 0, -1)]
        self.entries.append((since, PricesRead(series, past)))
        for second in range(seconds):
            self.entries.append((since + second, PricesRead(series, [PricePoint(since + second, 60_000 + 9 * second)])))

    def _lead(self, at, market):
        fill = WalletFill(
            id=str(len(self.entries)),
            wallet=LEADER,
            market_id=market.id,
            token_id=market.token_ids[0],
            side=self.rng.choice((Side.BUY, Side.BUY, Side.SELL)),
            price=(self._cents[market.id] + 1) / 100,
            shares=300,
            at=at,
        )
        self.entries.append((at, WalletsRead([fill])))

    def _relist(self, at, market):
        """One market resolves, or its whole event is paused."""
        event = next(event for event in self._events.values() if market in event.markets)
        if self.rng.random() < 0.15:
            markets = [attrs.evolve(each, accepting_orders=False) for each in event.markets]
        else:
            resolved = attrs.evolve(market, closed=True, payouts=market.payouts or self.rng.choice(((0, 1), (1, 0))))
            markets = [resolved if each is market else each for each in event.markets]
        self._events[event.id] = attrs.evolve(event, markets=tuple(markets))
        self.entries.append((at, EventListed(self._events[event.id])))


class Dabbler(Strategy):
    """Does something of everything at random, and has no `on_tick`. Its notes show what it saw."""

    inputs = {"news": Input(float, every=60)}

    def __init__(self, seed):
        self.rng = Random(f"strategy {seed}")

    def on_market(self, ctx):
        for outcome in ctx.changed:
            if self.rng.random() < 0.4:
                yield from self.act(ctx, outcome)

    def on_position(self, ctx, outcome):
        rng = self.rng
        if outcome.held and rng.random() < 0.7:
            below = max(round(outcome.cost / outcome.held - rng.choice((0.02, 0.1)), 2), 0.01)
            terms = rng.choice(({}, {}, {"min_price": min(below, 0.9)}, {"order_type": "FOK"}))
            yield Stop(outcome, below=min(below, 0.99), patience=rng.choice((0, 7.5, 200)), **terms)

    def on_timer(self, ctx, outcome):
        yield Note(age=min(ctx.inputs["news"].age, 1e9), equity=ctx.portfolio.equity, today=ctx.portfolio.profit_today)
        if ctx.outcome(outcome.token_id) is outcome:
            yield from self.act(ctx, outcome)

    def act(self, ctx, outcome):
        rng = self.rng
        bid, ask = outcome.bid or 0.01, outcome.ask or 0.99
        match rng.randrange(11):
            case 0 | 1:
                yield Buy(outcome, price=ask, shares=20, order_type="FAK")
            case 2:
                yield Buy(outcome, price=bid, shares=20, expires=rng.choice((None, 130, 250.5)))
            case 3 if outcome.sellable:
                yield Sell(outcome, price=ask)
            case 4:
                yield from map(Cancel, outcome.orders)
            case 5:
                yield rng.choice((Split(outcome.market, shares=10), Merge(outcome.market)))
            case 6:
                yield Wake(after=rng.choice((0.5, 1, 20, 120, 333.3)), tag=outcome)
            case 7:
                yield Note(outcome, rank=outcome.rank, room=outcome.room, cash=ctx.cash)
            case 8:
                ctx.state["at"] = ctx.now
            case 9 if outcome.held and rng.random() < 0.3:
                yield Exit(outcome)
            case _:
                yield Skip(outcome, rng.choice(("this", "that")))


class Ticking(Dabbler):
    """Acts at a few of its ticks, so that one call too few or too many changes all that follows."""

    def on_tick(self, ctx):
        if ctx.outcomes and self.rng.random() < 0.01:
            yield from self.act(ctx, self.rng.choice(ctx.outcomes))


class Idling(Dabbler):
    """Says that it is idle between its rounds, and notes whatever it can see change."""

    next_round = moment(0)

    def on_tick(self, ctx):
        seen = [(each.rank, each.held, each.stop is None, each.leaving, len(each.orders)) for each in ctx.outcomes]
        ctx.state["seen"] = str((seen, ctx.cash, ctx.portfolio.equity, ctx.portfolio.profit_today))
        if ctx.outcomes and ctx.now >= self.next_round:
            self.next_round = ctx.now + timedelta(seconds=self.rng.choice((1, 45.5, 300)))
            yield from self.act(ctx, self.rng.choice(ctx.outcomes))
        yield Idle(until=self.next_round)


class Choosing(Dabbler):
    """Follows other events as time goes on."""

    scope = "portfolio"

    def select(self, events, now):
        return [event for place, event in enumerate(events) if (now.minute // 4 + place) % 3]
