"""What the page's lists find, which rows they keep, and in what order."""

import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from pm_engine import Buy, Cancel, Sell, Strategy
from pm_engine.adapters.operator import stream
from pm_engine.adapters.operator.stream import LiveStatus
from pm_engine.adapters.store.folder import database_in
from pm_engine.adapters.store.overview import LATEST_ROWS
from pm_engine.engine.util.words import words_of
from tests.kit.page import press
from tests.kit.payloads import event_row, market_row
from tests.kit.rig import BuyOnce

BUCKETS = [("London", 4, "9"), ("London", 14, "4"), ("London", 9, "19"), ("Tokyo", 19, "9"), ("Tokyo", 24, "2.9")]
BUCKETS += [("Oslo", 2, "5"), ("Oslo", 2, "-5"), ("Oslo", 3, "4-5")]
QUESTIONS = [f"{degrees}°C in {city} on January {day}?" for city, day, degrees in BUCKETS]
SEARCHES = {  # with the places in QUESTIONS of what each finds
    "london january 4": [0],
    "LONDON  4": [0, 1],
    "london 9°c": [0],
    "tokyo 9": [3],
    "tokyo 2.9": [4],
    "oslo 5°c": [5, 7],
    "oslo -5°c": [6],
    "oslo \N{MINUS SIGN}5": [6],
    "oslo 4-5": [7],
    "yes 14": [1],
    "no": [],
    "1": [],
    "7040": [],  # a part of every token id
}


def weather(number, city, day, degrees):
    name = f"7040{number}"
    wanted = market_row(name, question=QUESTIONS[number], groupItemTitle=f"{degrees}°C")
    other = market_row(f"x{name}", groupItemTitle="33°C or higher", acceptingOrders=False)
    return event_row(name, wanted, other, title=f"Weather in {city} on January {day}")


@pytest.mark.parametrize("search", SEARCHES)
def test_a_command_reads_a_name_as_the_page_does(search):
    found = [n for n, question in enumerate(QUESTIONS) if words_of(search) <= words_of(f"Yes · {question}")]
    assert found == SEARCHES[search]


def test_a_search_takes_whole_words_and_finds_buckets(page, engine):
    rig = engine(BuyOnce(), [weather(number, *bucket) for number, bucket in enumerate(BUCKETS)], name="dip9")
    page.goto(rig.link)
    names = page.locator("#positions tbody .name")
    expect(names).to_have_count(len(BUCKETS))
    (position_id,) = rig.query("select id from positions where token_id = 'yes70402'")

    for search, places in (SEARCHES | {"tok": [3, 4], "dip9 tokyo 9": [3], position_id: [2]}).items():
        page.get_by_label("Find a position").fill(search)
        expect(names).to_have_count(len(places))
        for place in places:
            expect(names.filter(has_text=QUESTIONS[place])).to_have_count(1)

    page.get_by_label("Find a market").fill("tokyo 9")
    expect(page.locator("#markets h3")).to_have_text(["Weather in Tokyo on January 19"])
    expect(page.locator("#markets .name")).to_have_text(["9°C"])


class Scripted(Strategy):
    """Does what the test has queued: what makes an intent of an outcome, its token, and the terms."""

    scope = "portfolio"

    def __init__(self):
        self.todo = []

    def __deepcopy__(self, memo):
        return self

    def on_tick(self, ctx):
        if self.todo and ctx.outcome(self.todo[0][1]):
            intent, token_id, terms = self.todo.pop(0)
            yield intent(ctx.outcome(token_id), **terms)


def test_the_latest_buy_and_the_order_that_ended_last_come_first(page, engine):
    def do(intent, token_id, **terms):
        strategy.todo.append((intent, token_id, terms))
        rig.skip(2)

    async def raise_the_bid(rig):
        rig.venue.quote("yesa", 0.55, 0.57)

    def expect_first(panel, choice, text):
        press(page.locator(panel), choice)
        expect(page.locator(f"{panel} tbody tr").first).to_contain_text(text)

    rig = engine(strategy := Scripted(), [event_row(name) for name in "abc"])
    rig.skip(35)
    do(Buy, "yesa", price=0.42, shares=10)
    do(Sell, "yesa", price=0.50, shares=6)
    do(Buy, "yesb", price=0.42, cash=5, order_type="FAK")
    do(Sell, "yesb", price=0.40, shares=11.9)
    (remainder,) = rig.query("select shares from positions where token_id = 'yesb' and closed_at is null")
    assert 0 < remainder < 10_000
    do(Buy, "yesc", price=0.42, shares=10)
    for _ in range(LATEST_ROWS):
        do(Buy, "yesc", price=0.30, shares=10)
        do(lambda outcome: Cancel(outcome.orders[0]), "yesc")
    assert rig.query("select count(*) from orders where not open") == [LATEST_ROWS + 4]
    page.goto(rig.link)
    expect_first("#positions", "Newest", "Will it be c?")

    do(Buy, "yesb", price=0.42, shares=10)
    rig.do(raise_the_bid)
    rig.skip(3)
    for _ in ("as it happens", "after a reload"):
        expect_first("#orders", "Finished", re.compile("Will it be a.*Sell.*Filled"))
        expect_first("#positions", "Newest", "Will it be b?")
        page.reload()


def test_a_range_longer_than_the_stores_life_shows_the_whole_profit(page, engine):
    rig = engine(BuyOnce())
    rig.skip(180)
    with closing(sqlite3.connect(database_in(rig.file.data_dir))) as store, store:
        store.execute("delete from samples where unrealized = 0")  # as when a fill comes before the first sample
    page.goto(rig.link)
    press(page, "1 h")
    expect(page.locator("#profit .total")).to_have_text("\N{MINUS SIGN}$0.20\N{MINUS SIGN}$0.20 in 1 h")


def test_a_position_is_said_to_have_no_book_only_once_its_prices_have_come(page, engine, monkeypatch):
    quotes = {}
    monkeypatch.setattr(stream, "LiveStatus", lambda cursor, health, _: LiveStatus(cursor, health, dict(quotes)))
    page.goto(engine(BuyOnce()).link)
    expect(page.locator("#positions tbody tr")).to_have_count(1)
    expect(page.locator("#positions .chip")).to_have_count(0)

    quotes["yesa"] = (None, None, 400_000, "open")
    expect(page.locator("#positions .chip")).to_contain_text("No book")
