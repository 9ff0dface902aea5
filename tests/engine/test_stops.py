import pytest

from pm_engine import Buy, Cancel, Exit, Sell, Stop
from pm_engine.engine.events import RtdsRead
from pm_engine.engine.records.feed import BookFault, BookSnapshot, Print
from pm_engine.engine.records.instructions import ExitPosition
from tests.kit.stage import Stage


@pytest.fixture
def stage():
    """Holds 50 Yes from 0.90, with a target at 0.99 and a stop at 0.70."""
    stage = Stage()
    stage.quote(stage.yes(), 0.89, 0.90)
    stage.do(Buy(stage.yes(), price=0.90, shares=50))
    stage.do(Sell(stage.yes(), price=0.99), Stop(stage.yes(), below=0.70))
    return stage


def sells(stage, *prices, shares=20):
    for price in prices:
        stage.trade(stage.yes(), "SELL", price, shares)


def lose_feed(stage):
    stage.state.shard.books.lose(["yes-0", "no-0"], BookFault.DISCONNECTED, stage.now)


def rtds(stage, *prints):
    stage.state.shard.receive(RtdsRead([Print("elsewhere", "BUY", 0.5, 1), *prints]), stage.now)


@pytest.mark.parametrize("order", ["SB", "BS", "sSB", "sBS"])
def test_a_stop_guards_a_buy_of_the_same_call_in_either_order(order):
    stage = Stage()
    stage.quote(yes := stage.yes(), 0.89, 0.90)
    intents = {"s": Stop(yes, below=0.5), "S": Stop(yes, below=0.7), "B": Buy(yes, price=0.90, shares=50)}
    stage.do(*map(intents.get, order))
    assert (yes.held, yes.stop) == (50, 0.7)


def test_a_strategy_that_is_refused_an_outcome_takes_no_stop_from_its_owner():
    stage = Stage(names=("owner", "other"))
    for name, below in ("owner", 0.3), ("other", 0.2):
        yes = stage.yes(strategy=name)
        stage.do(Buy(yes, price=0.39, shares=50), Stop(yes, below=below), by=name)
    assert (stage.yes(strategy="owner").stop, stage.yes(strategy="other").stop) == (0.3, None)


@pytest.mark.parametrize("refused", ["first", "second"])
def test_of_two_strategies_that_ask_at_once_the_one_that_buys_has_its_stop(refused):
    stage = Stage(names=("first", "second"))
    for name, puppet in stage.puppets.items():
        yes = stage.yes(strategy=name)
        puppet.todo += [Buy(yes, price=0.42, shares=9000 if name == refused else 50), Stop(yes, below=0.3)]
    stage.do(by="first")
    held = [(yes.held, yes.stop) for name in stage.puppets for yes in [stage.yes(strategy=name)]]
    assert held == [(0, None) if name == refused else (50, 0.3) for name in stage.puppets]


def test_a_real_collapse_cancels_the_target_and_sells(stage):
    stage.quote(stage.yes(), 0.64, 0.66)
    sells(stage, 0.68, 0.65)
    assert stage.yes().leaving
    stage.wait(1)
    assert [(order.role, order.state) for order in stage.orders[1:]] == [
        ("target_exit", "CANCELLED"),
        ("stop_exit", "FILLED"),
    ]
    stage.wait(4)
    assert (stage.realized, stage.yes().leaving, stage.yes().stop) == (-13, False, None)


def test_buyers_of_the_other_outcome_are_evidence_too_even_just_before_the_quote_moves(stage):
    for _ in range(2):
        stage.trade(stage.no(), "BUY", 0.34, 20)
    stage.wait(3)
    stage.quote(stage.yes(), 0.64, 0.75)
    assert stage.yes().leaving


@pytest.mark.parametrize("bid", [0.10, None])
def test_a_spoofed_quote_fires_nothing(stage, bid):
    stage.quote(stage.yes(), bid, 0.90)
    stage.wait(300)
    assert (stage.yes().held, stage.yes().stop, len(stage.yes().orders)) == (50, 0.70, 1)


@pytest.mark.parametrize("bid", [0.89, 0.10])
def test_a_lone_stray_print_fires_nothing_even_beside_a_spoofed_quote(stage, bid):
    stage.quote(stage.yes(), bid, 0.90)
    sells(stage, 0.10, shares=500)
    stage.wait(60)
    assert not stage.yes().leaving
    assert stage.yes().held == 50


def test_prints_of_dust_or_prints_that_later_ones_outweigh_fire_nothing(stage):
    stage.quote(stage.yes(), 0.10, 0.90)
    sells(stage, 0.10, 0.10, 0.10, shares=1)
    sells(stage, 0.88, shares=30)
    sells(stage, 0.10, shares=10)
    stage.wait(10)
    assert not stage.yes().leaving


def test_one_print_is_enough_when_the_ask_agrees_and_nothing_contradicts_it(stage):
    stage.quote(stage.yes(), 0.64, 0.66)
    sells(stage, 0.65)
    stage.wait(1.5)
    assert not stage.yes().leaving
    stage.wait(2)
    assert stage.yes().held == 0


def test_recovery_ends_the_episode_and_old_prints_do_not_count_in_the_next(stage):
    stage.quote(stage.yes(), 0.64, 0.80)
    sells(stage, 0.65)
    stage.quote(stage.yes(), 0.89, 0.90)
    stage.wait(20)
    stage.quote(stage.yes(), 0.64, 0.80)
    sells(stage, 0.65)
    stage.wait(5)
    assert not stage.yes().leaving


def test_measured_buying_vetoes_until_the_safety_net_takes_over(stage):
    stage.quote(stage.yes(), 0.64, 0.66)
    for _ in range(3):
        stage.trade(stage.yes(), "BUY", 0.66, 100)
    sells(stage, 0.64, 0.64)
    stage.wait(28)
    assert not stage.yes().leaving
    stage.wait(4)
    assert stage.yes().held == 0


def test_a_gap_cannot_confirm(stage):
    stage.quote(stage.yes(), 0.64, 0.66)
    sells(stage, 0.65)
    lose_feed(stage)
    stage.wait(120)
    assert not stage.yes().leaving
    stage.quote(stage.yes(), 0.64, 0.66)
    stage.wait(10)
    assert not stage.yes().leaving


def test_a_gap_cannot_veto(stage):
    stage.quote(stage.yes(), 0.64, 0.80)
    stage.wait(1)
    lose_feed(stage)
    stage.wait(1)
    stage.quote(stage.yes(), 0.64, 0.80)
    stage.trade(stage.yes(), "BUY", 0.80, 1000)
    sells(stage, 0.64, 0.64)
    assert stage.yes().leaving


def test_one_trade_heard_from_both_sources_does_not_corroborate_itself(stage):
    rtds(stage)
    stage.quote(stage.yes(), 0.64, 0.80)
    sells(stage, 0.65)
    rtds(stage, Print("yes-0", "SELL", 0.65, 20))
    stage.wait(5)
    assert not stage.yes().leaving


def fire_with_no_book(stage, last_bid):
    rtds(stage)
    stage.quote(stage.yes(), last_bid, 0.80)
    lose_feed(stage)
    rtds(stage, Print("yes-0", "SELL", 0.65, 20), Print("no-0", "BUY", 0.36, 20))


def test_with_no_book_at_all_it_sells_at_its_floor_after_a_wait_and_says_so(stage):
    fire_with_no_book(stage, last_bid=0.64)
    stage.wait(9)
    assert (stage.yes().leaving, len(stage.orders)) == (True, 2)
    stage.wait(2)
    assert (stage.orders[-1].role, stage.orders[-1].price) == ("stop_exit", 0.35)
    assert "with no book" in stage.alerts[0]


def test_after_a_minute_with_no_book_it_tries_less_often(stage):
    fire_with_no_book(stage, last_bid=0.20)
    stage.wait(70)
    tries = len(stage.orders)
    stage.wait(100)
    assert len(stage.orders) - tries == 10


def test_rest_books_arm_the_safety_net_while_the_socket_is_down(stage):
    lose_feed(stage)
    for _ in range(11):
        stage.state.shard.stops.read_over_rest([BookSnapshot("yes-0", {0.60: 99}, {0.62: 99})], stage.now)
        stage.wait(3)
    assert (stage.orders[-1].role, stage.orders[-1].price) == ("stop_exit", 0.59)


def test_it_tries_again_until_the_position_is_gone_and_does_not_dump_into_pulled_bids(stage):
    stage.book(stage.yes(), {0.64: 20, 0.50: 20, 0.01: 1000}, {0.66: 10})
    sells(stage, 0.66, 0.65)
    stage.wait(5)
    assert stage.yes().held == 30
    stage.book(stage.yes(), {0.50: 20, 0.01: 1000}, {0.66: 10})
    stage.wait(50)
    assert stage.yes().held == 10
    stage.quote(stage.yes(), 0.85, 0.86)  # once latched, a recovery changes nothing
    stage.wait(2)
    assert stage.yes().held == 0


def test_a_stop_survives_a_restart_set_or_latched(stage):
    stage.restart()
    assert stage.yes().stop == 0.70
    stage.quote(stage.yes(), None, 0.66)
    sells(stage, 0.66, 0.65)
    stage.quote(stage.yes(), None, 0.90)
    stage.restart()
    stage.do(Buy(stage.yes(), price=0.90, shares=10), Stop(stage.yes(), below=None))
    assert (stage.yes().leaving, stage.refusals) == (True, ["leaving"])
    stage.quote(stage.yes(), 0.89, 0.90)
    stage.wait(2)
    assert stage.yes().held == 0


def test_a_stop_can_be_moved_or_lifted_and_needs_a_stake(stage):
    stage.do(Stop(stage.yes(), below=0.80), Stop(stage.no(), below=0.05))
    assert (stage.yes().stop, stage.no().stop) == (0.80, None)
    stage.do(Stop(stage.yes(), below=None))
    stage.restart()
    assert stage.yes().stop is None


def test_exit_leaves_at_once_with_shares_that_are_still_settling_and_cancels_buys(stage):
    stage.do(Buy(stage.yes(), price=0.50, shares=10, tag="rests"))
    stage.ask(Buy(stage.yes(), price=0.90, shares=10))
    stage.wait(0.5)
    stage.do(Exit(stage.yes(), role="rank_exit", reason="enough"))
    stage.wait(1)
    assert (stage.yes().held, stage.yes().orders, stage.last.role) == (0, (), "rank_exit")


@pytest.mark.parametrize(("ask", "prints"), [(0.66, [20, 20, 0.01]), (0.90, [2.5, 2.5]), (None, [20, 20])])
def test_cheap_prints_do_not_drag_the_limit_down_to_a_pulled_bid(stage, ask, prints):
    stage.quote(stage.yes(), 0.02, ask)
    for shares in prints:
        sells(stage, 0.02, shares=shares)
    stage.wait(5)
    assert (stage.yes().leaving, stage.yes().held) == (True, 50)


def test_an_exit_with_no_ask_starts_from_the_cost(stage):
    stage.quote(stage.yes(), 0.02, None)
    stage.do(Exit(stage.yes()))
    assert stage.yes().held == 50
    stage.quote(stage.yes(), 0.88, None)
    stage.wait(2)
    assert stage.yes().held == 0


def test_a_resting_sell_in_the_role_of_a_stop_makes_way_too(stage):
    stage.do(Cancel(stage.yes().orders[0]))
    stage.do(Sell(stage.yes(), price=0.95, shares=10, role="stop_exit"))
    stage.quote(stage.yes(), 0.64, 0.66)
    stage.wait(35)
    assert stage.yes().held == 0


def test_a_stop_may_come_with_its_buy():
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=50), Stop(stage.yes(), below=0.30))
    assert (stage.yes().held, stage.yes().stop) == (50, 0.30)


def test_another_strategy_takes_over_a_stop_only_once_its_owner_has_left():
    stage = Stage(names=("puppet", "other"))
    stage.do(Buy(stage.yes(), price=0.42, shares=50), Stop(stage.yes(), below=0.30))
    theirs = stage.yes(strategy="other")
    stage.ask(Buy(theirs, price=0.30, shares=10), Stop(theirs, below=0.1), by="other")
    stage.wait(2.1)
    assert (stage.yes().stop, theirs.stop) == (0.30, None)
    stage.ask(Exit(stage.yes()))
    while stage.state.ledger.positions:
        stage.wait(0.05)
    stage.ask(Buy(theirs, price=0.30, shares=10), Stop(theirs, below=0.1), by="other")
    stage.wait(5)
    assert (stage.yes().leaving, theirs.stop) == (False, 0.1)


@pytest.mark.parametrize("terms", [{"slippage": 0}, {"order_type": "FOK"}])
def test_the_operators_exit_takes_over_from_a_stop_that_its_own_terms_block(stage, terms):
    stage.quote(stage.yes(), 0.88, 0.90, size=30)
    stage.do(Exit(stage.yes(), **terms))
    assert stage.yes().held == 50
    assert stage.core.perform(ExitPosition("yes-0"), "a test", stage.now).done
    stage.wait(3)
    assert stage.yes().held == 20


def test_exit_all_also_sells_what_a_buy_that_had_already_left_brings():
    stage = Stage()
    stage.ask(Buy(stage.yes(), price=0.42, shares=10, order_type="FAK"))
    stage.core.perform(ExitPosition(None), "a test", stage.now)
    stage.wait(10)
    assert ([order.state for order in stage.orders], stage.yes().held) == (["FILLED", "FILLED"], 0)
