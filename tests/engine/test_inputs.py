"""Pushed inputs, prices, scores, timers and notes, as a strategy meets them."""

import math
from datetime import timedelta
from random import Random

import attrs
import pytest

from pm_engine import Buy, Game, Input, Note, Strategy, Stream, Wake, feeds
from pm_engine.engine.events import InputRead, PricesRead, SettingsReloaded
from pm_engine.engine.records.feeds import PricePoint, PriceSeries
from pm_engine.testing import START, Sandbox, make_event, make_game


def never():
    raise AssertionError("a sandbox runs no source")


def recorder(declared, *, scope="event", hears=True):
    """A strategy that keeps what its hooks are told."""
    calls = []

    class Recorder(Strategy):
        inputs = declared

        def on_market(self, ctx):
            calls.append(("market", len(ctx.changed)))

        def on_tick(self, ctx):
            Recorder.ctx = ctx

    if hears:
        Recorder.on_input = lambda self, ctx, name, value: calls.append((name, value))
    Recorder.scope = scope
    return Recorder, calls


def test_every_value_is_heard_in_order_while_the_reading_is_already_the_latest():
    heard = []

    class Reader(Strategy):
        inputs = {"news": Stream(never)}

        def on_input(self, ctx, name, value):
            heard.append((name, value, ctx.inputs[name].value, ctx.inputs[name].age))

    box = Sandbox(Reader())
    for value in "123":
        box.core.receive(InputRead("Reader", "news", None, value, box.now.timestamp() - 2), box.now.timestamp())
    box.wait(0)
    assert heard == [("news", 1, 3, 2), ("news", 2, 3, 2), ("news", 3, 3, 2)]


@pytest.mark.parametrize(
    ("declared", "hears", "expected"),
    [
        (Stream(never), True, [("x", 1)]),
        (Stream(never), False, [("market", 2)]),
        (Input(never, every=1), True, [("x", 1), ("market", 2)]),
        (Input(never, every=1), False, [("market", 2)]),
    ],
)
def test_a_pushed_value_calls_on_market_only_without_on_input(declared, hears, expected):
    strategy, calls = recorder({"x": declared}, hears=hears)
    box = Sandbox(strategy())
    calls.clear()
    box.supply("x", 1)
    assert calls == expected


def test_a_backlog_is_dropped_whole_and_counted_and_the_latest_values_are_heard():
    strategy, calls = recorder({"x": Stream(never)})
    box = Sandbox(strategy())
    calls.clear()
    for value in range(10_005):
        box.core.receive(InputRead("Recorder", "x", None, str(value), 0), box.now.timestamp())
    box.wait(1)
    assert [value for _, value in calls] == [10_000, 10_001, 10_002, 10_003, 10_004]
    assert strategy.ctx.inputs["x"].missed == box.core.snapshot.counters().counts["inputs_dropped"] == 10_000


def test_a_value_costs_no_call_in_another_strategy_or_event():
    one, calls = recorder({"x": Stream(lambda event: never())})
    other, other_calls = recorder({"x": Stream(never)})
    box = Sandbox({"one": one(), "other": other()}, [make_event(), make_event(), make_event()])
    calls.clear()
    other_calls.clear()
    box.supply("x", 7, event=1)
    assert (calls, other_calls) == ([("x", 7)], [])


def test_inputs_can_read_the_parameters_and_a_wrong_name_is_refused():
    class Coin(Strategy):
        def __init__(self, coin):
            self.coin = coin

        def inputs(self):
            return {self.coin: feeds.price(self.coin)}

        def on_input(self, ctx, name, value):
            yield Note(**{name: value})

    box = Sandbox(Coin("eth"))
    box.supply("eth", 3000)
    box.wait(1)
    assert box.notes == [{"eth": 3000}]
    with pytest.raises(ValueError, match="no input called 'btc'"):
        box.supply("btc", 1)


def prices(box, series, points):
    now = box.now.timestamp()
    box.core.receive(PricesRead(series, [PricePoint(now + offset, price) for offset, price in points]), now)
    box.wait(1)


PYTH = PriceSeries("btc/usd", "pyth")


def at(seconds):
    return START + timedelta(seconds=seconds)


def test_a_price_from_another_source_or_a_twap_is_never_taken_for_the_one_declared():
    strategy, calls = recorder({"btc": feeds.price("BTC-USD")})
    box = Sandbox(strategy())
    calls.clear()
    for other in (
        PriceSeries("btc/usd", "binance"),
        PriceSeries("btc/usd", "pyth", twap=True),
        PriceSeries("eth/usd", "pyth"),
    ):
        prices(box, other, [(0, 1)])
    assert (calls, strategy.ctx.inputs["btc"].value, strategy.ctx.inputs["btc"].source) == ([], None, "pyth")


def test_a_snapshot_fills_in_the_past_and_only_its_latest_point_is_heard():
    strategy, calls = recorder({"btc": feeds.price("btc")})
    box = Sandbox(strategy())
    calls.clear()
    prices(box, PYTH, [(-30, 100), (-29, 102), (-28, 104), (-10, 110)])
    prices(box, PYTH, [(-28, 106), (-11, 999)])  # one fills a gap, and one repeats a time
    btc = strategy.ctx.inputs["btc"]
    assert (calls, btc.value, btc.at, btc.age) == ([("btc", 110)], 110, at(-10), 12)
    assert [btc.value_at(at(second)) for second in (-31, -30, -28.5, -27, -22, -21, -10, -9)] == [
        *(None, 100, 102, 106, 106, None, 110, None)
    ]
    assert (btc.average(at(-30), at(-27)), btc.average(at(-29.5), at(-28.5))) == (102, 101)
    assert (btc.average(at(-30), at(-10)), btc.average(at(-10), at(-9))) == (None, None)
    assert btc.since(at(-27)) == [(at(-27), 106), (at(-10), 110)]


@pytest.mark.parametrize("seed", range(5))
def test_an_average_is_that_of_the_values_in_force_whatever_order_the_points_came_in(seed):
    random = Random(seed)
    points = [(-second, random.uniform(90, 110)) for second in range(100) if second % 3 or second == 0]
    strategy, _ = recorder({"btc": feeds.price("btc")})
    box = Sandbox(strategy())
    now = box.now.timestamp()
    for offset, price in random.sample(points, len(points)):
        box.core.receive(PricesRead(PYTH, [PricePoint(now + offset, price)]), now)
    box.wait(1)
    btc, start = strategy.ctx.inputs["btc"], random.randrange(-90, -60)
    by_second = [btc.value_at(at(second)) for second in range(start, start + 60)]
    assert btc.average(at(start), at(start + 60)) == pytest.approx(sum(by_second) / 60)


def test_a_prices_history_keeps_an_hour():
    strategy, _ = recorder({"btc": feeds.price("btc")})
    box = Sandbox(strategy())
    prices(box, PYTH, [(second, 1) for second in range(-8000, 1)])
    assert len(strategy.ctx.inputs["btc"].since(at(-9000))) == 3601


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: feeds.price("btcusdt"), 'Write "btc/usd"'),
        (lambda: feeds.price("btc/eur"), "against the dollar"),
        (lambda: feeds.price("btc", twap=True, source="binance"), "only chainlink has a TWAP"),
        (lambda: feeds.price("btc", source="coinbase"), "one of chainlink, pyth, binance"),
        (lambda: feeds.wallets([]), "from 1 to 100"),
        (
            lambda: feeds.wallets(["0x" + "1" * 40, "0x" + "5a" * 32]),
            "^address 2 must be 0x and 40 hex digits, and has 66 c",
        ),
        (lambda: Stream(iter([])), "not Stream\\(source\\(\\)\\)"),
    ],
)
def test_a_wrong_declaration_names_its_cause(declare, words):
    with pytest.raises((TypeError, ValueError), match=words):
        declare()


def test_a_score_reaches_the_instance_of_its_game_alone():
    heard = []

    class Fan(Strategy):
        inputs = {"game": feeds.scores()}

        def on_input(self, ctx, name, game):
            heard.append((ctx.event.slug, game.score, ctx.inputs[name].value))

    box = Sandbox(Fan(), [make_game("A", "B"), make_game("C", "D"), make_event()])
    box.supply("game", Game(id="", score="0-1"), event=1)
    assert heard == [("c-d", "0-1", Game(id="c-d", score="0-1"))]


def test_a_portfolio_strategy_reads_each_games_own_score():
    strategy, _ = recorder({"game": feeds.scores()}, scope="portfolio")
    box = Sandbox(strategy(), [make_game("A", "B"), make_game("C", "D"), make_game("E", "F")])
    box.supply("game", {"score": "1-0"}, event=0)
    box.supply("game", {"score": "0-2"}, event=1)
    box.wait(1)
    games = [strategy.ctx.inputs_of(event)["game"].value for event in box.events]
    assert [game and game.score for game in games] == ["1-0", "0-2", None]
    assert strategy.ctx.inputs["game"].value.score == "0-2"


def sleeper(*wakes):
    woken = []

    class Sleeper(Strategy):
        def on_trade(self, ctx):
            return wakes

        def on_timer(self, ctx, tag):
            woken.append((tag, (ctx.now - START).total_seconds()))

    box = Sandbox(Sleeper())
    box.trade(box.yes(), "BUY", 0.5, 1)
    return box, woken


def test_each_wake_is_one_call_at_its_own_time():
    box, woken = sleeper(
        Wake(after=0.25, tag="b"),
        Wake(after=timedelta(milliseconds=50), tag=("a", 1)),
        Wake(after=0.25, tag="b"),
        Wake(at=at(7)),
        Wake(at=at(-5), tag="past"),
    )
    box.wait(10)
    assert woken == [("past", 0.001), (("a", 1), 0.05), ("b", 0.25), ("b", 0.25), ("", 7)]


def test_a_restart_ends_the_timers():
    box, woken = sleeper(Wake(after=1))
    box.restart()
    box.wait(2)
    assert woken == []


def test_a_timer_that_sets_itself_again_at_once_lets_time_pass():
    class Spinner(Strategy):
        def on_trade(self, ctx):
            yield Wake(after=0)

        def on_timer(self, ctx):
            ctx.state["calls"] = ctx.state.get("calls", 0) + 1
            yield Note(calls=ctx.state["calls"])
            yield Wake(after=0)

    box = Sandbox(Spinner())
    box.trade(box.yes(), "BUY", 0.5, 1)
    box.wait(1.5)
    assert 990 <= box.notes[0]["calls"] <= 1001


@pytest.mark.parametrize(
    ("intent", "words"),
    [
        (lambda: Wake(), "either after= or at="),
        (lambda: Wake(at=START.replace(tzinfo=None)), "time zone"),
        (lambda: Wake(after=math.nan), "seconds or a timedelta"),
        (lambda: Wake(after="1"), "seconds or a timedelta"),
        (lambda: Wake(after=1), "on_timer"),
        (lambda: Note("fair", fair=1), "figures by name"),
        (lambda: Note(fair=[1]), "the figure fair must be"),
        (lambda: Note(**{f"n{number}": 1 for number in range(51)}), "50 names"),
    ],
)
def test_a_wrong_wake_or_note_fails_with_its_cause(intent, words):
    class Wrong(Strategy):
        def on_trade(self, ctx):
            yield intent()

    box = Sandbox(Wrong())
    with pytest.raises(AssertionError, match=words):
        box.trade(box.yes(), "BUY", 0.5, 1)


class Noter(Strategy):
    def on_trade(self, ctx, trade):
        yield Note(trade.outcome, shares=trade.shares, odd=math.inf)
        if trade.price < 0.3:
            yield Buy(trade.outcome, price=0.2, shares=trade.shares)
            yield Note(trade.outcome, bought=True)


def test_notes_are_stored_every_five_seconds_at_most_and_only_when_they_change():
    box = Sandbox(Noter())
    for step in range(1, 101):
        box.trade(box.yes(), "BUY", 0.5, min(step, 70))
        box.wait(0.1)
    box.wait(20)
    assert [note["shares"] for note in box.notes] == [11, 61, 70]
    assert box.notes[0] == {"shares": 11, "odd": None}


def test_a_note_is_stored_with_its_order_but_not_with_each_refusal():
    box = Sandbox(Noter())
    box.trade(box.yes(), "BUY", 0.25, 10)
    assert box.notes == [{"shares": 10, "odd": None, "bought": True}]
    for shares in range(11, 50):
        box.trade(box.yes(), "BUY", 0.25, shares)
    assert (len(box.notes), box.refusals) == (2, ["duplicate"])


def test_many_subjects_are_stored_in_turn_and_none_is_lost():
    class Everywhere(Strategy):
        scope = "portfolio"

        def on_trade(self, ctx):
            for place, outcome in enumerate(ctx.outcomes):
                yield Note(outcome, place=place)

    box = Sandbox(Everywhere(), make_event({f"{degrees}°C": 0.02 for degrees in range(25)}))
    box.trade(box.yes(), "BUY", 0.5, 1)
    box.wait(1)
    assert len(box.notes) == 20
    box.wait(2)
    assert [note["place"] for note in box.notes] == list(range(50))


def test_values_that_wait_for_an_input_which_a_reload_removes_are_not_heard():
    heard = []

    @attrs.define
    class Reader(Strategy):
        topics: tuple[str, ...] = ("gone", "kept")

        def inputs(self):
            return dict.fromkeys(self.topics, Stream(never))

        def on_input(self, ctx, name, value):
            heard.append((name, ctx.inputs[name].value))

    box = Sandbox(Reader())
    box._specs = [attrs.evolve(box._specs[0], maker=lambda params: lambda: Reader(**params))]
    box.restart()
    now = box.now.timestamp()
    for name in ("gone", "kept"):
        box.core.receive(InputRead("Reader", name, None, "1", now), now)
    params = {"topics": ("kept",)}
    inputs = Reader(**params).inputs()
    box.core.receive(SettingsReloaded(box.core.snapshot.limits, {"Reader": params}, {"Reader": inputs}), now)
    box.wait(1)
    assert heard == [("kept", 1)]
