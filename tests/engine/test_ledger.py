import random

import pytest

from pm_engine import Buy, Cancel, Sell
from pm_engine.engine.records.ledger import Fill
from pm_engine.engine.records.reports import OrderMoved, TradeStatus
from pm_engine.engine.util.structs import replace
from pm_engine.testing import make_event
from tests.kit.stage import Stage


def test_profit_is_counted_at_average_cost_with_every_fee():
    stage = Stage(fee_rate=0.05)
    stage.book(stage.yes(), {}, {0.40: 10, 0.50: 10})
    stage.do(Buy(stage.yes(), price=0.50, shares=20))
    stage.quote(stage.yes(), 0.60, 0.70)
    stage.do(Sell(stage.yes(), price=0.60, shares=5))
    assert (stage.yes().cost, stage.realized) == (6.93375, 0.62875)  # 9.245 was paid; 2.94 came back
    stage.do(Sell(stage.yes(), price=0.60))
    assert (stage.yes().cost, stage.realized, stage.cash) == (0, 2.515, 10_002.515)


def test_news_that_comes_twice_or_late_changes_nothing_even_after_a_restart():
    stage = Stage(paper={"settlement_seconds": 100})
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    fill = next(news for news in stage.published if isinstance(news, Fill))
    echoes = [
        *map(fill.as_report, [TradeStatus.CONFIRMED, TradeStatus.MATCHED] * 2),
        OrderMoved(fill.order_id, "accepted"),
    ]
    stage.restart()
    stage.state.order_manager.report(echoes, stage.now)
    stage.wait(1)
    assert (stage.yes().held, stage.yes().sellable, stage.cash, stage.orders[0].state) == (10, 10, 9995.8, "FILLED")


def test_a_finished_order_still_books_a_late_fill():
    stage = Stage()
    stage.book(stage.yes(), {}, {0.42: 5})
    stage.do(Buy(stage.yes(), price=0.42, shares=20))
    stage.do(Cancel(*stage.yes().orders))
    fill = next(news for news in stage.published if isinstance(news, Fill))
    stage.state.order_manager.report([replace(fill.as_report(TradeStatus.CONFIRMED), trade_id="late")], stage.now)
    stage.wait(1)
    assert (stage.yes().held, stage.last.state, stage.last.filled, stage.cash) == (10, "CANCELLED", 10, 9995.8)


@pytest.mark.parametrize("seed", range(12))
def test_random_trading_with_restarts_keeps_every_cent_and_every_limit(seed):
    rng, ever_paired = random.Random(seed), set()
    stage = Stage(make_event({"a": 0.5, "b": 0.5}, fee_rate=0.05), risk={"max_market": 60, "max_total": 100})
    for _ in range(250):
        outcome, cents = rng.choice((stage.yes, stage.no))(rng.randrange(2)), rng.randint(35, 65)
        terms = {"price": cents / 100, "order_type": rng.choice(["GTC", "FAK", "FOK"]), "tag": rng.randrange(2)}
        match rng.randrange(12):
            case 0 | 1 | 2:
                stage.ask(Buy(outcome, shares=rng.uniform(1, 40), **terms))
            case 3 | 4 | 5:
                stage.ask(Sell(outcome, shares=rng.uniform(0, 1.2) * outcome.held, **terms))
            case 6:
                stage.ask(*map(Cancel, outcome.orders))
            case 7 | 8:
                bids, asks = ({(cents + n * way) / 100: rng.randint(1, 30) for n in (1, 2, 3)} for way in (-1, 1))
                stage.book(outcome, bids, asks)
            case 9 | 10:
                stage.trade(outcome, rng.choice(["BUY", "SELL"]), cents / 100, rng.randint(1, 50))
            case _ if rng.random() < 0.2:
                stage.restart()
        stage.wait(rng.expovariate(2))

        ledger = stage.state.ledger
        fills = {(news.order_id, news.trade_id): news for news in stage.published if isinstance(news, Fill)}.values()
        flow = sum((-fill.cash if fill.side == "BUY" else fill.cash) - fill.fee for fill in fills)
        costs = sum(position.cost for position in ledger.positions.values())
        assert flow == ledger.account.cash_flow == ledger.account.realized - costs
        assert ledger.reserved == sum(order.reserved for order in ledger.open_orders.values())
        assert costs + ledger.reserved <= ledger.exposure <= 100_000_000
        for market in stage.event.markets:
            if all(token in ledger.positions for token in market.token_ids):
                ever_paired.add(market.id)
            buying = any(order.side == "BUY" for token in market.token_ids for order in ledger.orders_on(token))
            held_one_side = sum(token in ledger.positions for token in market.token_ids) == 1
            may_pair = market.id in ever_paired or (buying and held_one_side)
            assert may_pair or ledger.market_exposure[market.id] <= 60_000_000
        for token in ("yes-0", "no-0", "yes-1", "no-1"):
            shares = sum(fill.shares * (1 if fill.side == "BUY" else -1) for fill in fills if fill.token_id == token)
            assert 0 <= shares == (ledger.positions[token].shares if token in ledger.positions else 0)
    assert ledger.account.fills > 10


def settle_last_fill(stage, settlement):
    fill = [news for news in stage.published if isinstance(news, Fill)][-1]
    stage.state.order_manager.report([fill.as_report(settlement)], stage.now)
    stage.wait(0)


def test_a_revived_buy_does_not_take_another_strategys_position():
    stage = Stage(names=("a", "b"), paper={"settlement_seconds": 20})
    stage.do(Buy(stage.yes(strategy="a"), price=0.42, shares=10), by="a")
    settle_last_fill(stage, TradeStatus.FAILED)  # the paper venue confirms it at second 20
    stage.do(Buy(stage.yes(strategy="b"), price=0.42, shares=100), by="b")
    stage.wait(30)

    assert (stage.yes(strategy="a").held, stage.yes(strategy="b").refusal.reason) == (10, "other_owner")
