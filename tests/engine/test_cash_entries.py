"""Income, deposits and withdrawals, through the core's boundary and the store."""

import json
from collections import Counter
from random import Random

import attrs
import pytest

from pm_engine.engine import jobs
from pm_engine.engine.amounts import MICRO
from pm_engine.engine.records.halts import HaltKind
from tests.kit.cash import CashRig, KilledError

HOUR, DAY = 3600, 86_400
LASTED = 720  # seconds, after which a difference has become an entry
INCOME = ("reward", "maker_rebate", "taker_rebate", "yield")


def started(**risk):
    rig = CashRig(**risk).start()
    rig.wait(90)
    return rig


@pytest.fixture
def rig():
    return started()


def test_equal_rows_of_one_transaction_are_each_booked_once(rig):
    rig.pay(5, 5, 2.5)
    rig.pay(5, kind="maker_rebate")
    rig.wait(60)
    rig.start().wait(LASTED)
    assert rig.entries == [("reward", 5), ("reward", 5), ("reward", 2.5), ("maker_rebate", 5)]


def test_an_equal_row_that_is_listed_later_is_booked_too(rig):
    rig.pay(5, 5)
    rig.rows[1] = rig.now + 300, rig.rows[1][1]
    rig.wait(60)
    assert (rig.entries, rig.health.unexplained) == ([("reward", 5)], 5 * MICRO)
    rig.wait(LASTED)
    assert (rig.entries, rig.health.unexplained) == ([("reward", 5), ("reward", 5)], 0)


def test_a_year_of_downtime_is_told_apart_into_income_and_a_deposit(rig):
    for _ in range(12):
        rig.now += 30 * DAY
        rig.pay(1.25, kind="yield")
    rig.transfer(200)
    rig.start().wait(LASTED)
    assert rig.entries == [*[("yield", 1.25)] * 12, ("deposit", 200)]


@pytest.mark.parametrize("seconds_before", [0, 30, DAY])
def test_what_was_paid_before_the_first_run_is_opening_cash(seconds_before):
    rig = CashRig()
    rig.pay(30)
    rig.now += seconds_before
    rig.start().wait(2 * LASTED)
    assert (rig.entries, rig.health.unexplained, rig.health.free_cash) == ([], 0, 1030 * MICRO)


def test_what_is_paid_in_the_same_second_but_after_the_first_reading_is_income():
    rig = CashRig().start()
    rig.pay(30)
    rig.wait(LASTED)
    assert rig.entries == [("reward", 30)]


def test_a_store_from_before_entries_counts_income_from_the_end_of_its_last_run(rig):
    rig.pay(30)
    rig.now += 20
    account = {"opening_cash": rig.cash, "swept_at": rig.now, "trades_read_to": rig.now}
    rig.connection.execute("update meta set value = ? where key = 'account'", [json.dumps(account)])
    rig.connection.execute("delete from meta where key in ('cash_check', 'income_cursor')")
    rig.now += DAY
    rig.pay(7)
    rig.start().wait(LASTED)
    assert (rig.entries, rig.health.unexplained) == ([("reward", 7)], 0)


def test_a_deposit_can_be_spent_at_once_and_is_entered_when_it_has_lasted(rig):
    rig.transfer(250)
    rig.wait(30)
    assert (rig.health.free_cash, rig.health.unexplained, rig.entries) == (1250 * MICRO, 250 * MICRO, [])
    rig.wait(LASTED)
    rig.transfer(-250)
    rig.wait(LASTED)
    assert (rig.entries, rig.health.unexplained) == ([("deposit", 250), ("withdrawal", -250)], 0)


@pytest.mark.parametrize("query", [jobs.GetActivity, jobs.GetIndexedTrades, jobs.GetTrades, jobs.GetChainBalances])
def test_nothing_is_called_a_deposit_while_a_source_cannot_be_read(rig, query):
    rig.transfer(250)
    rig.wait(30)
    rig.down = {query}
    rig.wait(HOUR)
    assert (rig.entries, rig.health.free_cash) == ([], 1250 * MICRO)
    rig.down = set()
    rig.wait(60)
    assert rig.entries == [("deposit", 250)]


@pytest.mark.parametrize(
    ("transfer", "left"), [(0, []), (100, [("deposit", 100)]), (-20, [("withdrawal", -20)])], ids=str
)
def test_a_deposit_is_corrected_when_the_index_lists_income_days_late(rig, transfer, left):
    rig.pay(30, lag=2 * DAY)
    rig.transfer(transfer)
    rig.wait(LASTED)
    assert rig.entries == [("deposit", 30 + transfer)]
    rig.now += DAY
    rig.wait(LASTED)
    rig.now += DAY
    rig.start().wait(LASTED)
    assert (rig.entries, rig.health.unexplained) == ([*left, ("reward", 30)], 0)


def test_transfers_that_are_listed_late_take_the_place_of_their_net(rig):
    rig.transfer(250, lag=HOUR)
    rig.transfer(-300, lag=HOUR)
    rig.wait(LASTED)
    assert rig.entries == [("withdrawal", -50)]
    rig.wait(HOUR + LASTED)
    assert (rig.entries, rig.health.unexplained) == ([("deposit", 250), ("withdrawal", -300)], 0)


@pytest.mark.parametrize("dollars", [100, -100])
def test_a_transfer_just_before_the_first_reading_is_opening_cash_and_one_just_after_is_not(dollars):
    rig = CashRig()
    rig.transfer(dollars, lag=0)
    rig.start().wait(2 * LASTED)
    assert (rig.entries, rig.health.unexplained) == ([], 0)
    rig = CashRig().start()
    rig.transfer(dollars, lag=0)
    rig.wait(60)
    assert [cash for _, cash in rig.entries] == [dollars]


def test_income_that_is_also_listed_as_a_deposit_is_booked_once(rig):
    rig.pay(30)
    listed_at, row = rig.rows[0]
    rig.rows.insert(0, (listed_at, attrs.evolve(row, kind="deposit")))
    rig.wait(2 * LASTED)
    assert (rig.entries, rig.health.unexplained) == ([("reward", 30)], 0)


def test_an_entry_is_undone_when_a_fill_of_ours_turns_up_late(rig):
    rig.buy(100, lag=HOUR)
    rig.wait(LASTED)
    assert rig.entries == [("withdrawal", -40)]
    rig.wait(HOUR + LASTED)
    assert (rig.entries, rig.health.unexplained, rig.health.free_cash) == ([], 0, 960 * MICRO)


def test_cash_for_shares_of_ours_that_are_gone_but_not_booked_is_never_a_deposit(rig):
    rig.buy(100)
    rig.wait(60)
    rig.shares.clear()
    rig.transfer(100)
    rig.wait(HOUR)
    assert (rig.entries, rig.health.unexplained) == ([], 100 * MICRO)


def test_trades_by_hand_are_outside_trading(rig):
    rig.trade("BUY", 0.50, 100, fee=1.25)
    rig.wait(LASTED)
    rig.trade("SELL", 0.60, 100)
    rig.wait(LASTED)
    assert rig.entries == [("outside", -51.25), ("outside", 60)]


def test_a_fill_of_ours_beside_a_deposit_is_not_outside_trading(rig):
    rig.transfer(100)
    rig.buy(50)
    rig.wait(LASTED)
    assert rig.entries == [("deposit", 100)]


def test_a_deposit_that_is_spent_by_hand_at_once_is_entered_in_full(rig):
    rig.transfer(100)
    rig.trade("BUY", 0.50, 120)
    rig.wait(LASTED)
    assert rig.entries == [("outside", -60), ("deposit", 100)]


def test_rounding_makes_no_entry_and_is_kept_out_of_the_next_deposit(rig):
    for _ in range(100):
        rig.transfer(0.003)
        rig.wait(60)
    rig.transfer(50)
    rig.wait(LASTED)
    assert (rig.entries, rig.health.free_cash) == ([("deposit", 50)], rig.cash)


def lose(rig, dollars):
    """Let the 1,000 shares that were bought at 0.40 stand at this loss."""
    rig.quote(round(0.40 - dollars / 1000, 2))
    for _ in range(40):
        rig.tick()


@pytest.mark.parametrize(("paid", "halted"), [(30, False), (0, True)])
def test_rewards_that_outweigh_a_trading_loss_keep_a_maker_going(paid, halted):
    rig = started(max_loss=50)
    rig.buy(1000)
    for day in range(1, 6):
        rig.wait(60)
        lose(rig, 20 * day)
        rig.now += DAY
        rig.pay(paid)
    assert bool(rig.core.snapshot.halts) is halted


def test_earlier_income_does_not_hide_a_fall_from_the_peak():
    rig = started(max_drawdown=50)
    rig.pay(500)
    rig.buy(1000)
    rig.wait(60)
    lose(rig, 60)
    assert (rig.health.loss, set(rig.core.snapshot.halts)) == (-440 * MICRO, {HaltKind.DRAIN})


def test_a_payment_for_yesterday_does_not_hide_the_loss_of_today():
    rig = started(max_daily_loss=25)
    rig.pay(30)
    rig.buy(1000)
    rig.wait(60)
    lose(rig, 30)
    assert (rig.portfolio.equity, rig.portfolio.profit_today) == (1000, -30)
    assert set(rig.core.snapshot.halts) == {HaltKind.DRAIN}


def test_a_transfer_moves_the_equity_of_the_portfolio_and_no_loss(rig):
    rig.transfer(-900)
    rig.wait(LASTED)
    assert (rig.portfolio.equity, rig.health.loss, rig.health.drawdown, rig.health.daily_loss) == (100, 0, 0, 0)


@pytest.mark.parametrize("seed", range(12))
def test_every_cent_is_accounted_for_through_kills_lag_and_outages(seed):
    random, rig, truth = Random(seed), started(), Counter()

    def maybe_commit_or_die():
        if random.random() < 0.3:
            rig.commit()
        if random.random() < 0.01:
            raise KilledError

    def restart():
        rig.before_query, rig.down = lambda: None, set()
        rig.start()

    def stored_parts():
        (text,) = rig.connection.execute("select value from meta where key = 'account'").fetchone()
        account = json.loads(text)
        by_kind = Counter(dict(rig.connection.execute("select kind, sum(cash) from cash_entries group by kind")))
        assert by_kind == Counter(account["entered"])
        assert account["opening_cash"] == 1000 * MICRO
        return by_kind, account["opening_cash"] + by_kind.total() + account["cash_flow"] + account["unexplained"]

    for _ in range(40):
        # Amounts are spread widely, as two that cancel to within a cent would be taken for rounding.
        before, dollars = rig.cash, random.randint(MICRO, min(rig.cash // 2, 5000 * MICRO)) / MICRO
        match act := random.choice([*INCOME, "transfer", "buy", "outside", "dust", "downtime"]):
            case "transfer":
                rig.transfer(random.choice([dollars, -dollars]), lag=random.choice([None, 0, 45, 2 * HOUR]))
            case "buy":
                rig.buy(random.randint(5, 30), lag=random.choice([0, 40]))
            case "outside":
                rig.trade("BUY", 0.25, random.randint(5, 50), lag=random.choice([0, 40]))
            case "dust":
                rig.transfer(random.randint(-50, 50) / MICRO)
            case "downtime":
                rig.now += random.choice([5, HOUR, DAY / 4])
                restart()
            case _:
                rig.pay(*[dollars] * random.randint(1, 3), kind=act, lag=random.choice([0, 45, 400, 2 * HOUR]))
        truth[act] += rig.cash - before
        sources = [jobs.GetActivity, jobs.GetIndexedTrades, jobs.GetTrades, jobs.GetChainBalances, jobs.GetVenueBalance]
        rig.before_query, rig.down = maybe_commit_or_die, {each for each in sources if random.random() < 0.1}
        try:
            rig.wait(random.choice([30, 120, LASTED]))
        except KilledError:
            restart()
        rig.before_query, rig.down = lambda: None, set()
        rig.run(jobs.ReadCash())
        rig.commit()
        by_kind, total = stored_parts()
        assert total == rig.cash
        assert all(by_kind[kind] <= truth[kind] for kind in INCOME)

    rig.now += 2 * HOUR
    rig.wait(3 * LASTED)
    by_kind, total = stored_parts()
    assert (total, rig.health.unexplained) == (rig.cash, 0)
    assert [by_kind[kind] for kind in INCOME] == [truth[kind] for kind in INCOME]
    assert by_kind["outside"] == pytest.approx(truth["outside"], abs=20_000)
    assert by_kind["deposit"] + by_kind["withdrawal"] == pytest.approx(truth["transfer"], abs=20_000)
