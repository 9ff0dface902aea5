"""Followed wallets' fills: each is told once, and its market is followed on demand."""

import attrs
import pytest

from pm_engine import Buy, Exit, Strategy, feeds
from pm_engine.engine.events import BooksLost, WalletsRead
from pm_engine.engine.records.deaths import ProcessDeath, RunningHook
from pm_engine.engine.records.feed import BookFault
from pm_engine.engine.records.feeds import WalletFill
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import LiftHalt
from pm_engine.engine.strategy import StrategySpec
from pm_engine.engine.trading.leases import NO_ROOM, NOT_LISTED
from pm_engine.testing import Sandbox, make_event

LEADER = "0x" + "Ab" * 20


class Follower(Strategy):
    scope = "portfolio"
    inputs = {"leaders": feeds.wallets(LEADER)}

    def __init__(self, buys=False):
        self.buys, self.heard = buys, []

    def __deepcopy__(self, memo):
        return self

    def select(self, events):
        return []

    def on_input(self, ctx, name, trade):
        self.heard.append(attrs.evolve(trade, price=trade.outcome.ask))
        if self.buys and trade.side == "BUY":
            yield Buy(trade.outcome, price=0.40, shares=10, order_type="FAK", tag=trade.id)
        elif self.buys:
            yield Exit(trade.outcome)


def sandbox(strategy, on_demand=0, events=None):
    """The first event is in the universe, and the others are outside it."""
    events = events or [make_event(tags=["in"]), *(make_event() for _ in range(3))]
    box = Sandbox(strategy, events, universe={"tags": ["in"], "on_demand": on_demand})
    for market in range(sum(len(event.markets) for event in events)):
        box.quote(box.yes(market), 0.39, 0.40)
    return box


def lead(box, market, side="BUY", age=0, **fields):
    box.supply("leaders", {"outcome": box.yes(market), "side": side, "price": 0.38, "shares": 50, **fields}, age=age)


def submit(box, event):
    box.core.receive(event, box.now.timestamp())
    box.wait(0)


def test_a_trade_comes_with_a_trusted_book_in_a_market_that_was_not_followed():
    box = sandbox(strategy := Follower())
    assert box.followed == []
    lead(box, 0, id="a")
    (trade,) = strategy.heard
    assert (trade.id, trade.wallet, trade.outcome, trade.side) == ("a", LEADER.lower(), box.yes(), "BUY")
    assert (trade.price, trade.shares, trade.cash, trade.at, trade.old) == (0.40, 50, 19, box.now, False)
    box.wait(590)
    assert box.followed == box.events[:1]
    box.wait(11)
    assert box.followed == []


def test_an_old_trade_says_so():
    box = sandbox(strategy := Follower())
    lead(box, 0, age=29)
    lead(box, 0, age=31)
    assert [(trade.age, trade.old) for trade in strategy.heard] == [(29, False), (31, True)]


def test_a_fill_is_told_once_also_across_a_restart():
    box = sandbox(strategy := Follower(buys=True))
    for _ in range(2):
        lead(box, 0, id="a")
        lead(box, 0, id="a")
        box.wait(3)
        box.restart()
    assert ([trade.id for trade in strategy.heard], box.yes().held) == (["a"], 10)


def test_fills_wait_in_order_for_the_book_and_one_that_a_kill_caught_waiting_is_told_afterwards():
    box = sandbox(strategy := Follower())
    lead(box, 0, id="a")
    submit(box, BooksLost(box.event.markets[0].token_ids, BookFault.GAP))
    for name in "bc":
        lead(box, 0, id=name)
    box.wait(5)
    box.quote(box.yes(), 0.41, 0.42)
    submit(box, BooksLost(box.event.markets[0].token_ids, BookFault.GAP))
    lead(box, 0, id="d")
    box.restart()
    for name in "abcd":
        lead(box, 0, id=name)
    assert [(trade.id, trade.price) for trade in strategy.heard] == [("a", 0.4), ("b", 0.42), ("c", 0.42), ("d", 0.42)]


@pytest.mark.parametrize(("holds", "told", "passed_over"), [(False, 1, ["its book cannot be trusted"]), (True, 2, [])])
def test_without_a_book_a_trade_is_told_only_if_its_market_is_held(holds, told, passed_over):
    box = sandbox(strategy := Follower(buys=holds))
    lead(box, 0)
    box.wait(3)
    submit(box, BooksLost(box.event.markets[0].token_ids, BookFault.GAP))
    lead(box, 0, "SELL")
    box.wait(31)
    assert (len(strategy.heard), box.passed_over) == (told, passed_over)


def test_by_default_nothing_outside_the_universe_is_followed_and_it_says_so():
    box = sandbox(strategy := Follower())
    lead(box, 1)
    lead(box, 1)
    assert (strategy.heard, box.followed, box.passed_over) == ([], [], [NO_ROOM])
    assert box.core.snapshot.counters().funnel[f"skipped: a wallet's trade was passed over: {NO_ROOM}"] == 2


def test_a_market_that_is_never_listed_is_asked_for_and_then_passed_over():
    box = sandbox(Follower(), on_demand=1)
    at = box.now.timestamp()
    fill = WalletFill(
        id="a", wallet=LEADER.lower(), market_id="m", token_id="t", side="BUY", price=0.5, shares=9, at=at
    )
    submit(box, WalletsRead([fill, attrs.evolve(fill, id="b", wallet="0xstranger", market_id="n")]))
    assert list(box.core.snapshot.markets_to_look_up) == ["m"]
    box.wait(31)
    assert (list(box.core.snapshot.markets_to_look_up), box.passed_over) == ([], [NOT_LISTED])


def test_an_idle_market_gives_way_and_a_held_one_does_not_even_after_a_restart():
    box = sandbox(strategy := Follower(buys=True), on_demand=2)
    lead(box, 1)
    strategy.buys = False
    lead(box, 2)
    lead(box, 3)
    assert (box.followed, box.passed_over) == (box.events[1:3], [NO_ROOM])
    box.wait(61)
    lead(box, 3)
    assert box.followed == [box.events[1], box.events[3]]
    box.restart()
    assert box.events[1] in box.followed
    assert len(box.followed) == 2
    lead(box, 2)
    lead(box, 3)
    assert (box.followed, len(box.passed_over)) == (box.events[1:3], 2)


def test_old_fills_keep_no_fresh_one_out():
    box = sandbox(strategy := Follower(), on_demand=1)
    lead(box, 1, age=500)
    lead(box, 2)
    assert ([trade.old for trade in strategy.heard], box.followed) == ([True, False], [box.events[2]])


def test_a_held_market_is_always_told_and_without_room_may_only_be_sold():
    box = sandbox(strategy := Follower(buys=True))
    lead(box, 0)
    box.wait(3)
    box.relist(attrs.evolve(box.event, tags=()))
    box.restart()
    lead(box, 0)
    box.wait(3)
    assert (box.yes().held, box.refusals) == (10, ["exit_only"])
    lead(box, 0, "SELL")
    box.wait(10)
    assert (len(strategy.heard), box.yes().held, box.passed_over) == (3, 0, [])


def test_of_a_large_event_outside_only_the_traded_markets_get_books():
    box = sandbox(Follower(), on_demand=2, events=[make_event({f"{degrees}°C": 0.1 for degrees in range(10)})])
    for market in range(10):
        lead(box, market)
        box.wait(40)
        assert box.core.snapshot.counters().books <= 4
    assert ([market.title for market in box.followed[0].markets], box.passed_over) == (["8°C", "9°C"], [])


def test_reading_resumes_before_a_fill_that_was_not_told_and_not_before_the_first_start():
    box = sandbox(strategy := Follower())
    start = box.now.timestamp()
    lead(box, 0, id="a")
    submit(box, WalletsRead([], complete_to=start + 1))
    assert box.core.snapshot.wallets_since == start
    box.wait(500)
    submit(box, BooksLost(box.event.markets[0].token_ids, BookFault.GAP))
    lead(box, 0, id="b", age=400)
    submit(box, WalletsRead([], complete_to=start + 500))
    box.restart()
    assert box.core.snapshot.wallets_since == start + 100
    lead(box, 0, id="a", age=500)
    lead(box, 0, id="b", age=400)
    submit(box, WalletsRead([], complete_to=start + 500))
    assert ([trade.id for trade in strategy.heard], box.core.snapshot.wallets_since) == (["a", "b"], start + 200)


def test_an_event_strategy_hears_the_trades_in_its_own_event():
    heard = []

    class Local(Strategy):
        inputs = Follower.inputs

        def on_input(self, ctx, name, trade):
            heard.append((ctx.event, trade.outcome.event, ctx.inputs[name].value is trade))

    box = sandbox(Local(), on_demand=1)
    lead(box, 2)
    assert heard == [(box.events[2], box.events[2], True)]


def test_a_remainder_that_is_too_small_to_sell_keeps_no_market_followed():
    class Untidy(Follower):
        def on_input(self, ctx, name, trade):
            self.heard.append(trade)
            if trade.side == "BUY":
                yield Buy(trade.outcome, price=0.41, cash=2, order_type="FAK")
            else:
                yield Exit(trade.outcome)

    box = sandbox(strategy := Untidy(), on_demand=1)
    for market in (1, 2, 3):
        box.quote(box.yes(market), 0.40, 0.41)
        lead(box, market)
        box.wait(5)
        lead(box, market, "SELL")
        box.wait(65)
    positions = box.core._state.ledger.positions
    assert [position.dust for position in positions.values()] == [True] * 3
    assert box.followed == box.events[3:]
    lead(box, 3, "SELL")
    lead(box, 1, "SELL")
    assert (len(strategy.heard), box.passed_over) == (7, [NO_ROOM])

    box.restart()
    box.close(box.yes(1), pays=1)
    box.wait(5)
    assert (len(box.core._state.ledger.positions), box.halts) == (2, [])


def test_a_strategy_that_is_added_later_is_not_told_of_the_downtime_before_its_first_start():
    box = sandbox(first := Follower())
    submit(box, WalletsRead([], complete_to=box.now.timestamp()))
    box._specs.append(StrategySpec.copying("second", second := Follower()))
    box._now += 1000
    box.restart()
    lead(box, 0, age=500)
    assert (len(first.heard), second.heard) == (1, [])


def test_a_strategy_that_was_held_back_is_told_afterwards_of_what_another_heard_meanwhile():
    box = sandbox({"held": (held := Follower()), "other": (other := Follower())})
    start = box.now.timestamp()
    submit(box, WalletsRead([], complete_to=start))
    hook = RunningHook("on_tick", box._specs[0].fingerprint, "held", "")
    box.core._state.holds.died(ProcessDeath("hung", hook, to_blame=True))
    box.wait(10)
    box.restart()
    lead(box, 0, id="a")
    box.wait(400)
    submit(box, WalletsRead([], complete_to=start + 410))
    box.core.perform(LiftHalt(HaltKind.DRAIN), "a test", box.now.timestamp())
    assert box.core.snapshot.wallets_since == start
    lead(box, 0, id="a", age=400)
    assert ([trade.old for trade in held.heard], [trade.old for trade in other.heard]) == ([True], [False])
