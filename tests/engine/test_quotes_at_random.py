"""`Quotes` under random wishes, late fills, a full rate limit and a shard that hears late of its orders."""

from itertools import pairwise
from random import Random

import pytest

from pm_engine import Buy, Quotes, Sell
from pm_engine.engine.records.quotes import bid_of
from pm_engine.engine.shard_messages import ShowRecords, ShowRefusal
from tests.kit.stage import Stage

WANTED = 100  # shares of Yes, or sales of No, which come to the same
PRICES = (0.40, 0.39, 0.38, 0.37)


class Maker:
    """It quotes for what it lacks of `WANTED`, as far as it has heard."""

    def __init__(self, seed):
        self.rng = Random(seed)
        self.stage = stage = Stage(strict=False)
        stage.do(Buy(stage.no(), price=0.60, shares=3 * WANTED))
        stage.quote(stage.yes(), 0.30, 0.50)
        self.wish = {}  # shares, by the bid for Yes and whether it is made by offering No
        self.unheard = []
        self._receive = stage.state.shard.receive
        if seed % 2:
            stage.state.shard.receive = self._receive_late

    def _receive_late(self, message, now):
        if isinstance(message, ShowRecords | ShowRefusal):
            self.unheard.append(message)
        else:
            self._receive(message, now)

    def hear(self, count):
        for message in self.unheard[:count]:
            self._receive(message, self.stage.now)
        del self.unheard[:count]

    def settle(self):
        for _ in range(4):
            self.hear(len(self.unheard))
            self.stage.wait(1)

    def change_wish(self):
        """Some quotes stay as they were, and the others share what is left."""
        rng, yes, no = self.rng, self.stage.yes(), self.stage.no()
        lacking = int(WANTED - yes.held - (3 * WANTED - no.held))
        wish = {key: shares for key, shares in self.wish.items() if rng.random() < 0.5}
        if sum(wish.values()) > lacking:
            wish = {}
        tens = (lacking - sum(wish.values())) // 10
        cuts = sorted(rng.randint(0, tens) for _ in range(rng.randint(0, 2)))
        for low, high in pairwise([0, *cuts, tens if rng.random() < 0.7 else 0]):
            if high > low:
                wish.setdefault((rng.choice(PRICES), rng.random() < 0.2), 10 * (high - low))
        self.wish = wish
        self.ask()

    def ask(self):
        yes, no = self.stage.yes(), self.stage.no()
        quotes = [
            Sell(no, price=round(1 - price, 2), shares=shares) if offer else Buy(yes, price=price, shares=shares)
            for (price, offer), shares in self.wish.items()
        ]
        self.stage.ask(Quotes(yes.market, *quotes, min_left=1))

    def act(self, *, fills):
        rng, stage = self.rng, self.stage
        draw = rng.random()
        if draw < 0.4:
            self.change_wish()
        elif draw < 0.7:
            stage.wait(rng.choice((0.02, 0.1, 0.3)))
        elif draw < 0.85:
            self.hear(rng.randint(1, 12))
        elif draw < 0.92:
            stage.state.order_manager.order_queue.budgets["orders"].cap(rng.randint(8, 12), stage.now)
        elif fills:
            stage.trade(stage.yes(), "SELL", rng.choice(PRICES), rng.choice((10, 20, 50)))

    @property
    def quotes(self):
        """All that there have been, as the ledger knows them."""
        ledger = self.stage.state.ledger
        ids = {order.id for order in self.stage.orders} | ledger.open_orders.keys()
        return [order for order in map(ledger.order, ids) if order.is_quote]


@pytest.mark.parametrize("seed", range(32))
def test_fills_and_live_quotes_never_add_up_to_more_than_is_wanted(seed):
    maker = Maker(seed)
    for _ in range(40):
        maker.act(fills=True)
        assert sum(order.shares if order.open else order.filled for order in maker.quotes) <= WANTED * 10**6


@pytest.mark.parametrize("seed", range(40, 50))
def test_no_quote_takes_down_another_of_the_same_wish(seed):
    maker = Maker(seed)
    for _ in range(20):
        maker.act(fills=False)
    maker.settle()
    maker.change_wish()
    maker.stage.state.order_manager.order_queue.budgets["orders"].cap(0, maker.stage.now)
    maker.settle()
    live = [order for order in maker.quotes if order.open]
    market = maker.stage.yes().market
    assert {(bid_of(each, market).price / 1e6, each.side == "SELL"): each.shares / 1e6 for each in live} == maker.wish
