from pm_engine.testing import Sandbox, make_event
from strategies.dip import BuyTheDip
from strategies.patient import PatientBidder


def test_dip_takes_a_cheap_yes_and_offers_it_again_after_a_restart():
    box = Sandbox(BuyTheDip())
    box.quote(box.yes(), 0.30, 0.31)
    box.wait(1)
    assert box.orders == []
    box.quote(box.yes(), 0.24, 0.25)
    box.wait(4)
    box.restart()
    box.wait(2)
    assert [(order.side, order.price, order.shares) for order in box.yes().orders] == [("SELL", 0.28, 20)]
    box.quote(box.yes(), 0.40, 0.41)
    assert box.realized == 0.6


def test_patient_follows_the_bid_on_the_favourites_and_stops_after_its_entries():
    box = Sandbox(PatientBidder(ranks=1, entries=1), make_event({"a": 0.2, "b": 0.8}))
    for market in (0, 1):
        box.quote(box.no(market), 0.20, 0.23)
    box.wait(2)
    box.quote(box.no(1), 0.21, 0.23)
    box.wait(13)
    box.trade(box.no(1), "SELL", 0.20, 50)
    box.wait(4)
    box.trade(box.no(1), "BUY", 0.24, 50)
    box.restart()
    box.wait(5)
    assert [(order.price, order.state) for order in box.orders] == [
        (0.2, "CANCELLED"),
        (0.21, "FILLED"),
        (0.23, "FILLED"),
    ]
