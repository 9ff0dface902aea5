"""The operator's exit of both outcomes of a market merges its pairs, and sells only the other shares."""

import random

import pytest

from pm_engine import Buy, Exit, Merge, Sell, Split
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import ExitPosition, LiftHalt, SetHalt, TakeBackExit
from tests.kit.stage import Stage

ALL = ExitPosition(None)


def with_pairs(shares=50, **settings):
    """Yes is bid at 0.40, and No at 0.58."""
    stage = Stage(paper={"cash": 100}, **settings)
    stage.ask(Split(stage.yes().market, shares=shares))
    stage.wait(6)
    return stage


def held(stage):
    return stage.yes().held, stage.no().held


def merged(stage):
    return [each.shares for each in stage.ended if (each.kind, each.state) == ("merge", "DONE")]


def test_pairs_are_merged_and_the_other_shares_are_sold_at_once():
    stage = with_pairs()
    stage.do(Buy(stage.no(), price=0.60, shares=10))
    assert "Pairs of Yes and No are merged for $1 each" in stage.act(ALL).result
    stage.wait(1)
    assert stage.sales == [(0.58, 10)]
    stage.wait(10)
    assert (stage.sales, merged(stage), held(stage), stage.cash) == ([(0.58, 10)], [50], (0, 0), 99.8)
    assert (stage.refusals, stage.alerts, stage.yes().leaving, stage.no().leaving) == ([], [], False, False)


def test_a_makers_offers_are_cancelled_and_their_shares_merged_with_the_rest():
    stage = with_pairs()
    stage.do(Sell(stage.yes(), price=0.45, shares=20), Sell(stage.no(), price=0.65, shares=49))
    stage.act(ALL)
    stage.wait(20)
    assert (stage.sales, merged(stage), stage.cash) == ([], [50], 100)


@pytest.mark.parametrize("operation", [Split, Merge])
def test_an_operation_on_its_way_is_waited_for(operation):
    stage = with_pairs()
    stage.ask(operation(stage.yes().market, shares=20))
    stage.act(ALL)
    stage.wait(20)
    assert (stage.sales, held(stage), stage.cash) == ([], (0, 0), 100)


def test_the_pairs_of_a_split_on_its_way_are_merged_though_nothing_was_held():
    stage = Stage(paper={"cash": 100})
    stage.ask(Split(stage.yes().market, shares=50))
    stage.act(ALL)
    stage.wait(20)
    assert (stage.sales, merged(stage), stage.cash) == ([], [50], 100)


def test_the_merge_waits_for_a_halt_and_outlives_a_restart():
    stage = with_pairs()
    stage.act(SetHalt(HaltKind.LIFECYCLE))
    stage.act(ALL)
    stage.wait(30)
    stage.restart()
    stage.wait(30)
    assert held(stage) == (50, 50)
    stage.act(LiftHalt(HaltKind.LIFECYCLE))
    stage.wait(10)
    assert (stage.sales, held(stage), stage.cash) == ([], (0, 0), 100)


def test_an_exit_that_is_taken_back_under_a_halt_keeps_the_pairs():
    stage = with_pairs()
    stage.act(SetHalt(HaltKind.LIFECYCLE))
    stage.act(ALL)
    stage.act(TakeBackExit(None))
    stage.act(LiftHalt(HaltKind.LIFECYCLE))
    stage.wait(10)
    assert held(stage) == (50, 50)


def test_one_outcomes_exit_sells_it_and_so_does_an_exit_with_a_price():
    stage = with_pairs()
    stage.act(SetHalt(HaltKind.LIFECYCLE))
    stage.act(ExitPosition("yes-0"))
    stage.act(ExitPosition("no-0", min_price=10_000))
    stage.act(LiftHalt(HaltKind.LIFECYCLE))
    stage.wait(10)
    assert (sorted(stage.sales), merged(stage)) == ([(0.40, 50), (0.58, 50)], [])


def test_a_strategys_own_exit_that_has_begun_goes_on_selling():
    stage = with_pairs()
    stage.ask(Exit(stage.yes()))
    assert "Pairs" not in stage.act(ALL).result
    stage.wait(10)
    assert (sorted(stage.sales), merged(stage)) == ([(0.40, 50), (0.58, 50)], [])


def test_two_strategies_outcomes_are_no_pair():
    stage = Stage(names=("puppet", "other"))
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    stage.do(Buy(stage.no(strategy="other"), price=0.60, shares=10), by="other")
    assert "Pairs" not in stage.act(ALL).result
    stage.wait(3)
    assert sorted(stage.sales) == [(0.40, 10), (0.58, 10)]


@pytest.mark.parametrize("seed", range(10))
def test_whatever_is_held_or_on_offer_only_the_shares_beyond_the_pairs_are_sold(seed):
    rng = random.Random(seed)
    stage = with_pairs(round(rng.uniform(6, 50), 2))
    outcome = rng.choice([stage.yes, stage.no])
    stage.do(Sell(outcome(), price=0.90, shares=5))
    stage.ask(Buy(outcome(), price=outcome().ask, shares=(beyond := round(rng.uniform(5, 30), 2))))
    stage.wait(rng.choice([0.5, 1, 3]))  # the buy may be unsettled
    stage.act(ALL)
    stage.wait(rng.uniform(0, 3))
    stage.restart()
    stage.wait(30)
    assert (sum(shares for _, shares in stage.sales), held(stage)) == (pytest.approx(beyond), (0, 0))
