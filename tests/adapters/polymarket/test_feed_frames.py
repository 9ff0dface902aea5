"""Frames of the price and sports sockets that the simulator never sends."""

import json

import pytest

from pm_engine.adapters.polymarket.price_frames import TWAP_CHANNEL, PriceReader
from pm_engine.adapters.polymarket.sports import read_games
from pm_engine.engine.events import PricesRead
from pm_engine.engine.ports import PriceRefused, ValuesDropped
from pm_engine.engine.records.feeds import PriceSeries
from pm_engine.engine.records.markets import Game
from tests.kit.payloads import price_frame, price_point

NOW = 1_900_000_000
PYTH = PriceSeries("btc/usd", "pyth")
BINANCE = PriceSeries("btc/usd", "binance")
TWAP = PriceSeries("btc/usd", "chainlink", twap=True)


def read(asked, *frames):
    reader = PriceReader(asked)
    return [news for frame in frames for news in reader.read(json.dumps(frame).encode(), NOW)]


def test_garbage_costs_a_snapshot_only_its_own_points():
    bad = [price_point(NOW, price) for price in ("NaN", "inf", "0", "-1", None, "60000500000000000000000", "6000")]
    data = [price_point(NOW), *bad, price_point(NOW + 60), price_point(NOW - 1, "60000.25")]
    assert read([PYTH], price_frame(data=data) | {"dropped": 2}) == [
        PricesRead(PYTH, [(NOW - 1, 60000.25), (NOW, 60000.5)], missed=2),
        ValuesDropped(8),
    ]


@pytest.mark.parametrize(
    ("series", "frame"),
    [
        (PYTH, price_frame(source="chainlink")),
        (PYTH, price_frame(source="")),
        (TWAP, price_frame(TWAP_CHANNEL, source="chainlink", window_seconds=30)),
        (TWAP, price_frame(TWAP_CHANNEL, window_seconds=60)),
    ],
)
def test_a_price_of_another_source_or_window_is_dropped_and_told_of_once(series, frame):
    frame["payload"] |= price_point(NOW)
    assert [type(news) for news in read([series], frame, frame)] == [ValuesDropped, PriceRefused, ValuesDropped]


def test_a_spot_price_is_never_taken_for_the_twap():
    assert read([TWAP], price_frame(source="chainlink", **price_point(NOW))) == [ValuesDropped(1)]


def test_a_subscription_that_another_source_serves_is_dropped_whatever_its_frames_say():
    answers = [{"op": "subscribed", "channel": "price.crypto", "provider": name} for name in ("binance", "chainlink")]
    frames = [price_frame(source=name, **price_point(NOW)) for name in ("pyth", "binance")]
    news = read([BINANCE, PYTH], *answers, *frames)

    assert [(type(each), each.series) for each in news if not isinstance(each, ValuesDropped)] == [
        (PriceRefused, PYTH),
        (PricesRead, BINANCE),
    ]


def test_an_error_for_the_whole_request_refuses_each_series_in_our_own_words():
    news = read([PYTH, TWAP], {"op": "error", "code": "my-secret"})
    assert [each.series for each in news] == [PYTH, TWAP]
    assert "my-secret" not in str(news)


@pytest.mark.parametrize(
    ("frame", "news"),
    [
        ({"metadataGameId": "id27", "score": "87-0", "live": True}, [Game(id="id27", score="87-0", live=True)]),
        ([{"gameId": 5, "homeTeam": "A", "ended": True, "period": None}], [Game(id="5", home="A", ended=True)]),
        (None, []),
        ({"gameId": 5}, [ValuesDropped(1)]),
        ({"live": True}, [ValuesDropped(1)]),
    ],
)
def test_a_game_needs_an_id_of_either_kind_and_a_state(frame, news):
    assert read_games(json.dumps(frame).encode()) == news
