import pytest

from pm_engine.engine.amounts import parse_micros
from pm_engine.engine.operator.price_check import check_price
from pm_engine.engine.records.orders import Side


@pytest.mark.parametrize(
    ("side", "price", "bid", "ask", "passes"),
    [
        ("BUY", 0.43, 0.38, 0.40, True),
        ("BUY", 0.44, 0.38, 0.40, False),
        ("BUY", 0.01, 0.38, 0.40, True),
        ("BUY", 0.005, 0.003, 0.004, True),
        ("BUY", 0.03, 0.003, 0.004, False),  # within three cents, but seven times the ask
        ("BUY", 0.99, 0.30, 0.99, False),  # the best ask, of a book with nothing else
        ("BUY", 0.90, 0.09, None, False),
        ("SELL", 0.35, 0.38, 0.40, True),
        ("SELL", 0.99, 0.38, 0.40, True),
        ("SELL", 0.99, 0.99, None, True),
        ("SELL", 0.01, 0.01, 0.90, False),  # a lowball
        ("SELL", 0.09, None, 0.91, False),
        ("SELL", 0.50, None, None, False),
    ],
)
def test_only_a_price_that_gives_much_away_is_refused(side, price, bid, ask, passes):
    amounts = (each and parse_micros(each) for each in (price, bid, ask))
    assert (check_price(Side(side), *amounts, tick=1000) is None) == passes
