import sys
from datetime import datetime, timedelta

import attrs
import pytest

from pm_engine import Buy, Cancel, Sell, Strategy
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import LiftHalt
from pm_engine.engine.records.orders import Signal
from pm_engine.testing import START, Sandbox, make_event
from tests.kit.stage import Stage


@attrs.define
class BuyTheDip(Strategy):
    limit: float = 0.30

    def on_market(self, ctx):
        self.scratch = "attributes that are not fields are fine"
        for outcome in ctx.changed:
            if outcome.ask and outcome.ask <= self.limit and not outcome.held and not outcome.orders:
                yield Buy(outcome, price=outcome.ask, shares=10, order_type="GTC")


def test_a_strategy_asks_once_however_many_frames_come_before_the_fill():
    box = Sandbox(BuyTheDip())
    for size in range(100, 400):
        box.quote(box.yes(), 0.29, 0.30, size)
        box.wait(0.001)
    assert (box.yes().held, len(box.orders), box.refusals) == (10, 1, [])


def test_an_intent_shows_as_pending_at_once_and_can_be_cancelled_before_it_leaves():
    class Fickle(Strategy):
        def on_tick(self, ctx):
            yield Buy(ctx.outcomes[0], price=0.42, shares=10)
            (order,) = ctx.outcomes[0].orders
            assert (order.state, order.id, order.remaining) == ("PENDING", None, 10)
            yield Cancel(order)

    box = Sandbox(Fickle())
    box.quote(box.yes(), 0.40, 0.42)
    box.wait(1.9)
    assert ([order.state for order in box.orders], box.yes().held) == (["CANCELLED"], 0)


def test_hooks_run_most_urgent_first_and_each_sees_the_whole_new_state():
    calls = []

    class Diary(BuyTheDip):
        def on_position(self, ctx, outcome):
            calls.append(("position", outcome.held, outcome.sellable, len(outcome.orders)))

        def on_order(self, ctx, order):
            calls.append(("order", order.state, order.outcome.held, ctx.cash))

        def on_trade(self, ctx, trade):
            calls.append(("trade", trade.outcome.name, trade.side, trade.price, trade.shares))

        def on_closure(self, ctx, market):
            calls.append(("closure", market.closed, len(ctx.changed), ctx.now - START))

    box = Sandbox(Diary())
    box.quote(box.yes(), 0.29, 0.30)
    box.wait(3)
    box.trade(box.no(), "SELL", 0.7, 2)
    box.close(box.yes())
    assert calls == [
        ("position", 10, 0, 0),
        ("order", "PLACED", 10, 9997),
        ("order", "FILLED", 10, 9997),
        ("position", 10, 10, 0),
        ("trade", "No", "SELL", 0.7, 2),
        ("closure", True, 2, timedelta(seconds=3)),
    ]


def test_a_strategy_cannot_write_to_what_it_is_shown():
    yes = Stage().yes()
    for target, name in [(yes, "ask"), (yes, "held"), (yes, "token_id"), (yes.market, "min_size")]:
        with pytest.raises(AttributeError):
            setattr(target, name, 1)
    yes.book.asks.clear()
    assert yes.book.asks == [(0.42, 1000)]


def test_state_is_committed_with_the_intents_of_its_hook_or_at_the_next_tick():
    class Counts(Strategy):
        def on_trade(self, ctx, trade):
            ctx.state.setdefault("sizes", []).append(trade.shares)
            seen.append(list(ctx.state["sizes"]))
            if trade.shares == 1:
                yield Buy(trade.outcome, price=0.1, shares=10)

    seen, box = [], Sandbox(Counts())
    for size, seconds in [(1, 0), (2, 0), (3, 1), (4, 0)]:
        box.trade(box.yes(), "BUY", 0.5, size)
        box.wait(seconds)
        box.restart()
    assert seen == [[1], [1, 2], [1, 3], [1, 3, 4]]


@pytest.mark.parametrize("crash", [lambda: 1 / 0, lambda: sys.exit(3)])
def test_after_an_exception_a_strategy_can_only_leave(crash):
    class Fragile(Strategy):
        def on_trade(self, ctx, trade):
            yes, no = ctx.outcomes
            if trade.shares == 1:
                yield from (Buy(yes, price=0.42, shares=20), Buy(no, price=0.30, shares=10))
                return
            yield from (Buy(yes, price=0.42, shares=5), Sell(yes, price=0.40, shares=10))
            if trade.shares == 2:
                crash()

    box = Sandbox(Fragile(), strict=False)
    box.quote(box.yes(), 0.40, 0.42)
    for step, held in [(1, 20), (2, 10), (3, 0)]:
        box.trade(box.yes(), "BUY", 0.42, step)
        box.wait(3)
        assert box.yes().held == held

    assert (box.no().orders, box.yes().orders, box.refusals) == ((), (), ["strategy_failed"])
    (alert,) = box.alerts
    assert f"Fragile failed in on_trade at {__file__}, line" in alert


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("401 for url 'https://api.test/v1?key=SECRET' today", "401 for url 'https://api.test/…' today"),
        ("postgres://me:SE@CRET@db.test:5432/odds is down", "postgres://db.test:5432/… is down"),
        ("Max retries exceeded with url: /botSECRET/send (Caused", "Max retries exceeded with url: /… (Caused"),
        ("no forecast for 4/5", "no forecast for 4/5"),
    ],
)
def test_an_alert_about_an_exception_leaves_out_the_parts_of_a_url_that_may_hold_a_key(text, shown):
    class Failing(Strategy):
        def on_tick(self, ctx):
            raise OSError(text)

    box = Sandbox(Failing(), strict=False)
    box.wait(2)
    (alert,) = box.alerts
    assert f"OSError: {shown}. " in alert


class Offers(Strategy):
    """Places its sell once for each change of the position. A trade of under three shares makes it raise."""

    def __init__(self, **terms):
        self.terms = terms

    def on_market(self, ctx):
        if ctx.outcomes[0].ask and not ctx.state:
            ctx.state["bought"] = True
            yield Buy(ctx.outcomes[0], price=0.42, shares=20)

    def on_position(self, ctx, yes):
        if yes.sellable and not yes.orders:
            yield Sell(yes, price=0.52, **self.terms)

    def on_trade(self, ctx, trade):
        if trade.shares == 2:
            yield Sell(trade.outcome, price=0.40)
        assert trade.shares > 2


def offering(**terms):
    box = Sandbox(Offers(**terms), strict=False)
    box.quote(box.yes(), 0.40, 0.42)
    box.wait(5)
    box.trade(box.yes(), "BUY", 0.42, 1)
    box.wait(2)
    return box


def test_an_offer_is_cancelled_when_a_hook_raises_and_placed_again_once_that_hook_works():
    box = offering()
    assert [order.state for order in box.orders] == ["FILLED", "CANCELLED"]
    box.trade(box.yes(), "BUY", 0.42, 3)
    box.wait(2)
    assert [order.state for order in box.orders] == ["FILLED", "CANCELLED", "PLACED"]


def test_a_sell_in_the_role_of_a_stop_stays_when_a_hook_raises():
    assert [order.state for order in offering(role="stop_exit").orders] == ["FILLED", "PLACED"]


def test_a_failed_strategys_sell_takes_what_it_can_and_the_rest_is_cancelled():
    box = offering()
    box.quote(box.yes(), 0.40, 0.42, size=8)
    box.trade(box.yes(), "BUY", 0.42, 2)
    box.wait(5)
    assert (box.yes().held, box.yes().orders) == (12, ())


def test_resume_makes_anew_a_strategy_whose_constructor_failed():
    class Shaky(BuyTheDip):
        def __deepcopy__(self, memo):
            return BuyTheDip(limits.pop())

    limits = []
    box = Sandbox(Shaky(), strict=False)
    box.quote(box.yes(), 0.29, 0.30)
    box.wait(2)
    assert (box.orders, "failed in its constructor" in box.alerts[0]) == ([], True)
    limits.append(0.3)
    box.core.perform(LiftHalt(HaltKind.DRAIN), "a test", box.core.snapshot.ticked_at)
    box.wait(2)
    assert box.yes().held == 10


@pytest.mark.parametrize(
    ("result", "message"), [(["buy"], "may yield intents such as Buy, Sell or Cancel"), (5, "not iterable")]
)
def test_a_hook_that_returns_something_else_is_told_so(result, message):
    class Confused(Strategy):
        def on_tick(self, ctx):
            return result

    with pytest.raises(AssertionError, match=message):
        Sandbox(Confused()).wait(1)


def test_a_hook_that_yields_for_ever_is_stopped():
    class Endless(Strategy):
        def on_trade(self, ctx):
            yield Buy(ctx.outcomes[0], price=0.1, shares=10)
            while True:
                yield Cancel(ctx.outcomes[0].orders[0])

    box = Sandbox(Endless())
    with pytest.raises(AssertionError, match="more than 10,000 intents"):
        box.trade(box.yes(), "BUY", 0.5, 1)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"price": None, "shares": 5}, "bid and ask are None"),
        ({"price": "cheap", "shares": 5}, "price: expected a number"),
        ({"price": 0.4, "shares": float("nan")}, "shares: expected a number"),
        ({"price": 0.4, "cash": 1e30}, "cash: expected a number"),
        ({"price": 0.4}, "either shares= or cash="),
        ({"price": 0.4, "shares": 5, "cash": 2}, "either shares= or cash="),
        ({"price": 0.4, "shares": 5, "order_type": "IOC"}, "GTC, GTD, FAK, FOK"),
        ({"price": 0.4, "shares": 5, "order_type": "GTD"}, "needs expires="),
        ({"price": 0.4, "shares": 5, "order_type": "FAK", "post_only": True}, "post_only needs"),
        ({"price": 0.4, "shares": 5, "role": "stop_exit"}, "initial_entry, dca"),
        ({"price": 0.4, "shares": 5, "expires": datetime.fromisoformat("2031-01-01")}, "time zone"),
    ],
)
def test_a_malformed_intent_says_what_is_wrong(fields, message):
    with pytest.raises(ValueError, match=message):
        Buy(Stage().yes(), **fields)


def test_a_signal_records_what_was_seen_and_why():
    stage = Stage(make_event({"a": 0.3, "b": 0.7}))
    stage.do(Buy(stage.yes(), price=0.42, shares=10, reason="it looked cheap \udc80"))
    (signal,) = (news for news in stage.published if isinstance(news, Signal))
    assert (signal.seen_bid, signal.seen_ask, signal.seen_rank) == (400_000, 420_000, 2)
    assert (signal.reason, signal.hook, signal.event_id) == ("it looked cheap ?", "on_trade", "event")
    assert {(news.signal_id, news.revision) for news in stage.published if hasattr(news, "signal_id")} == {
        (signal.signal_id, signal.revision)
    }
