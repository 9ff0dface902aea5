"""Paper's estimate of rewards, and its cash entries."""

import pytest

from pm_engine import Buy, Cancel, Rewards
from pm_engine.config.settings_file import parse_settings
from pm_engine.engine.amounts import MICRO
from pm_engine.engine.records.cash import CashEntry
from pm_engine.testing import make_event
from tests.kit.stage import Stage


def quoting(daily_rate):
    """Our bids equal the others', and so earn half of the pool."""
    stage = Stage(make_event(rewards=Rewards(daily_rate, min_size=50, max_spread=0.03)))
    stage.quote(stage.yes(), 0.40, 0.42, size=100)
    stage.do(Buy(stage.yes(), price=0.40, shares=100), Buy(stage.no(), price=0.58, shares=100))
    return stage


def health(stage):
    return stage.core.snapshot.health(stage.now)


def test_it_grows_while_orders_rest_and_is_in_no_other_figure():
    stage = quoting(1440)
    stage.wait(597)
    stage.do(*map(Cancel, stage.yes().orders + stage.no().orders))
    estimate = health(stage).estimated_rewards
    stage.wait(300)
    stage.restart()
    after = health(stage)
    assert after.estimated_rewards == estimate == pytest.approx(5 * MICRO, abs=MICRO / 2)
    assert (after.free_cash, after.realized, after.loss, sum(after.income.values())) == (10_000 * MICRO, 0, 0, 0)


@pytest.mark.parametrize(("daily_rate", "kept"), [(1440, True), (144, False)])
def test_a_day_that_ends_under_a_dollar_counts_as_nothing(daily_rate, kept):
    stage = quoting(daily_rate)
    stage.wait(600)
    estimate = health(stage).estimated_rewards
    stage.skip(86_400)
    stage.wait(2)
    assert estimate > 0
    assert health(stage).estimated_rewards == (estimate if kept else 0)


def test_a_change_of_paper_cash_is_an_entry():
    stage = Stage(paper={"cash": 1000})
    stage.do(Buy(stage.yes(), price=0.42, shares=100))
    for cash in (1000, 1500, 1500, 200):
        stage._settings = parse_settings({"paper": {"cash": cash}})
        stage.restart()
    entries = [(each.id, each.kind, each.cash / MICRO) for each in stage.published if isinstance(each, CashEntry)]
    assert (entries, stage.cash) == ([(1, "deposit", 500), (2, "withdrawal", -1300)], 158)
