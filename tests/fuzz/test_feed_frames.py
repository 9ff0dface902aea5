"""Whatever the built-in feeds' sources say becomes sound values that can be recorded, or nothing."""

import msgspec
from hypothesis import given

from pm_engine.adapters.polymarket.fill_log import FillLog, read_fill_row
from pm_engine.adapters.polymarket.price_frames import FUTURE_SECONDS, PriceReader
from pm_engine.adapters.polymarket.rtds import read_trade
from pm_engine.adapters.polymarket.sports import read_games
from pm_engine.adapters.polymarket.wallet_activity import read_activity
from pm_engine.engine.events import GameRead, PricesRead, WalletsRead
from pm_engine.engine.records.feeds import PriceSeries
from pm_engine.engine.records.markets import Game
from tests.fuzz.mutations import examples, spoil_json, spoiled
from tests.fuzz.onward import record
from tests.kit.payloads import FILL_AT, FILL_WALLET, activity_row, price_frame, price_point, rtds_fill

PRICE_FRAMES = [
    price_frame(**price_point(FILL_AT)) | {"dropped": 1},
    price_frame(data=[price_point(FILL_AT - 1), price_point(FILL_AT)]) | {"snapshot": True},
    {"op": "subscribed", "channel": "price.crypto", "provider": "pyth"},
    {"op": "error", "channel": "price.crypto", "code": "bad_filter"},
]
GAME = {"gameId": 5, "leagueAbbreviation": "nhl", "homeTeam": "A", "score": "1-0", "live": True, "ended": False}


def assert_sound(rows):
    fills = FillLog(lambda: FILL_AT).take_indexed(rows)
    assert all(0 < fill.price < 1 and 0 < fill.shares <= 1e12 and 0 < fill.at < FILL_AT + 3600 for fill in fills)
    assert list(record(WalletsRead(fills))) == [WalletsRead(fills)]


@examples(200)
@given(spoiled(spoil_json, *PRICE_FRAMES))
def test_a_price_frame(payload):
    for news in PriceReader([PriceSeries("btc/usd", "pyth")]).read(payload, FILL_AT):
        if isinstance(news, PricesRead):
            assert all(0 < price < 1e12 and 0 < at <= FILL_AT + FUTURE_SECONDS for at, price in news.points)
            (again,) = record(news)
            assert (list(again.points), again.missed) == (news.points, news.missed)


@examples(100)
@given(spoiled(spoil_json, GAME))
def test_a_game_frame(payload):
    for news in read_games(payload):
        if isinstance(news, Game):
            assert list(record(GameRead(news))) == [GameRead(news)]


@examples(150)
@given(spoiled(spoil_json, rtds_fill()))
def test_a_fill_from_rtds(payload):
    trade = read_trade(payload)
    row = trade and read_fill_row(trade, FILL_WALLET, FILL_AT)
    assert_sound([row] if row else [])


@examples(150)
@given(spoiled(spoil_json, activity_row()))
def test_a_fill_from_the_index(payload):
    assert_sound(read_activity([msgspec.Raw(payload)], FILL_WALLET, FILL_AT)[0])
