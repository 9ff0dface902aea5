import math
from datetime import timedelta
from random import Random

import pytest

from pm_engine.engine.records.fees import FeeSchedule
from pm_engine.strategies.updown import UpDown
from pm_engine.testing import START, Sandbox, make_window
from tests.kit.stage import skips

PRICE = 100_000
A_SECOND = 0.4 / math.sqrt(365 * 86_400)  # the default least volatility


def window(before=120, fee_rate=0, **params):
    box = Sandbox(UpDown(**params), make_window(fees=FeeSchedule(fee_rate)))
    for age in range(before, 0, -1):
        box.supply("btc", PRICE, age=age)
    return box


def hold(box, price, seconds):
    for _ in range(seconds):
        box.supply("btc", price)
        box.wait(1)


def test_it_follows_the_running_window_and_the_next_of_each_coin():
    starts = [START + timedelta(minutes=minutes) for minutes in (10, -60, 5, 0, 15)]
    windows = [make_window(coin, start) for coin in ("btc", "eth", "sol") for start in starts]
    box = Sandbox(UpDown(coins=("btc", "ETH")), [*windows, make_window(minutes=15)])
    assert set(box.followed) == {windows[place] for place in (2, 3, 7, 8)}
    box.wait(300)
    assert set(box.followed) == {windows[place] for place in (0, 2, 5, 7)}


@pytest.mark.parametrize(("fee_rate", "bought"), [(0, ["Down"]), (0.07, [])])
def test_it_takes_an_edge_only_beyond_the_fee_and_only_once(fee_rate, bought):
    box = window(fee_rate=fee_rate)
    box.quote(box.no(), 0.43, 0.44)
    hold(box, PRICE, 20)
    assert [order.outcome.name for order in box.orders] == bought
    assert box.notes[-1] == {"fair": 0.5, "price": PRICE, "to_beat": PRICE}


def test_without_the_price_to_beat_it_sits_the_window_out():
    box = window(before=30)
    box.quote(box.yes(), 0.04, 0.05)
    hold(box, PRICE, 100)
    assert (box.orders, skips(box)) == ([], {"the price to beat was not seen"})


def test_the_price_to_beat_survives_a_restart():
    box = window()
    hold(box, PRICE, 2)
    box.restart()
    hold(box, PRICE + 50, 100)
    assert (box.notes[-1]["to_beat"], box.notes[-1]["fair"] > 0.6) == (PRICE, True)


def test_with_chainlink_the_price_to_beat_is_the_twap_at_the_start():
    box = window(source="chainlink")
    box.supply("btc twap", PRICE + 7, age=1e-9)
    hold(box, PRICE, 2)
    assert box.notes[-1]["to_beat"] == PRICE + 7


@pytest.mark.parametrize(("elapsed", "lead"), [(60, 80), (250, -15), (280, 12)])
def test_its_chance_is_that_of_a_random_walk(elapsed, lead):
    """The price creeps by less than its least volatility, and the rest of the window is then drawn many times."""
    box = window(min_edge=1, last_seconds=0)
    path = [PRICE + lead * second / elapsed for second in range(elapsed + 1)]
    for price in path:
        hold(box, price, 1)
    box.wait(5)
    random, ups = Random(1), 0
    for _ in range(3000):
        rest = path.copy()
        while len(rest) < 300:
            rest.append(rest[-1] * (1 + random.gauss(0, A_SECOND)))
        ups += sum(rest[-60:]) / 60 * (1 + random.gauss(0, 0.0001)) >= PRICE
    assert box.notes[-1]["fair"] == pytest.approx(ups / 3000, abs=0.03)


@pytest.mark.parametrize("params", [{"min_volatility": 0}, {"cash": 0.5}])
def test_parameters_with_which_it_could_not_trade_are_refused_at_the_start(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        UpDown(**params)
