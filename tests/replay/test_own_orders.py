"""Taking a live run's orders out of its recording leaves the books that everyone else made."""

import math
from collections import Counter
from random import Random
from types import SimpleNamespace

import msgspec
import pytest

from pm_engine.adapters.polymarket.rows import read_market
from pm_engine.adapters.store.run_log import OrderLife
from pm_engine.engine.events import SocketRead
from pm_engine.engine.market_data.books import Books
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import OrderType, Side
from pm_engine.research.compare.own_orders import BookCleaner
from pm_engine.sim import scripted
from tests.kit.payloads import facts

LATENCY = 0.1


class Session:
    """Our bids and other people's come, go and are hit, in both outcomes, a second apart."""

    def __init__(self, seed):
        self.rng = Random(seed)
        self.world = scripted(now=0)
        self.listing = self.world.markets[0]
        self.market = read_market(msgspec.json.encode(self.listing.row))
        self.us, self.taker = (self.world.wallet("0x" + digits * 20) for digits in ("11", "22"))
        self.lives, self.theirs = {}, []
        self.entries = [(0, SocketRead(1, facts(*self.world.watch(list(self.market.token_ids)))))]

    def step(self, now):
        rng, token_id = self.rng, self.rng.choice(self.market.token_ids)
        price, shares = rng.choice((0.44, 0.45, 0.46)), rng.choice((10, 10, 25))
        self.world.advance(now)
        ours = [order for order, life in self.lives.items() if life.ended_at == math.inf]
        match rng.choice(("theirs", "theirs", "ours", "ours", "cancel theirs", "cancel ours", "hit")):
            case "theirs":
                self.theirs.append((self.world.outsider.rest(token_id, "BUY", price, shares), token_id, price))
            case "ours":
                self.lives[self.us.rest(token_id, "BUY", price, shares)] = self.life(token_id, price, shares, now)
            case "cancel theirs" if self.theirs:
                self.world.outsider.cancel(self.theirs.pop(rng.randrange(len(self.theirs)))[0])
            case "cancel ours" if ours:
                self.us.cancel(order := rng.choice(ours))
                self.lives[order].cancel_asked_at, self.lives[order].ended_at = now - LATENCY, now
            case "hit":
                other = self.market.token_ids[1 - self.market.token_ids.index(token_id)]
                self.taker.take(other, "BUY", round(1 - price, 2), rng.randint(5, 40))
        for order in ours:
            life = self.lives[order]
            if shares := order.filled - sum(fill.shares for fill in life.fills):
                life.fills.append(SimpleNamespace(at=now + rng.uniform(-0.2, 0.2), shares=shares, maker=True))
                if order.filled == life.order.shares:
                    life.ended_at = now
        self.entries.append((now, SocketRead(1, facts(*self.world.advance(now)))))

    def life(self, token_id, price, shares, now):
        terms = {"price": round(price * 10**6), "shares": shares * 10**6, "created_at": now - LATENCY}
        order = SimpleNamespace(
            market_id=self.market.id,
            token_id=token_id,
            side=Side.BUY,
            order_type=OrderType.GTC,
            state=State.PLACED,
            **terms,
        )
        return OrderLife(order, (None, None), answered_at=now + self.rng.uniform(-0.05, 0.2))

    def their_bids(self, token_id):
        levels = Counter()
        for order, own_token, price in self.theirs:
            if own_token == token_id:
                levels[price] += (order.size - order.filled) / 10**6
        return dict(+levels)


@pytest.mark.parametrize("seed", range(8))
def test_the_books_hold_just_other_peoples_orders_after_every_read(seed):
    session, expected = Session(seed), [[{}, {}]]
    for now in range(1, 120):
        session.step(now)
        expected.append([session.their_bids(token_id) for token_id in session.market.token_ids])
    assert any(life.fills for life in session.lives.values())

    books = Books(lambda book, now: None, lambda bulletin, now: None)
    books.list_market(session.market, 0)
    cleaner = BookCleaner(session.lives.values(), {session.market.id: session.market}, LATENCY)
    for (at, read), bids in zip(cleaner.clean(session.entries), expected, strict=True):
        books.apply(read.facts, at)
        yes, no = books.pair(session.market)
        assert ([yes.bids, no.bids], yes.trusted, no.trusted) == (bids, True, True)
        assert {round(1 - price, 2): size for price, size in yes.asks.items()} == bids[1]
