"""Streams and the built-in feeds, given to a backtest with --inputs."""

import json

import attrs
import pytest
from click.testing import CliRunner

from pm_engine.cli import app
from pm_engine.engine.events import EventListed, GameRead, PricesRead
from pm_engine.engine.records.feeds import PricePoint, PriceSeries
from pm_engine.engine.records.markets import Game
from pm_engine.research import supplied_file
from tests.kit.tapes import T0, books, listed, write_tape

LEADER = "0x" + "ab" * 20
HEARER = f"""
import json
from datetime import timedelta
from pm_engine import Strategy, Stream, feeds

class Hearer(Strategy):
    inputs = {{
        "news": Stream(lambda: iter(())),
        "btc": feeds.price("btc/usd"),
        "leaders": feeds.wallets("{LEADER}"),
        "game": feeds.scores(),
    }}

    def on_input(self, ctx, name, value):
        if name == "leaders":
            value = [value.outcome.market.id, value.outcome.name, value.side, value.price, value.shares, value.old]
        elif name == "game":
            value = [value.home, value.score, value.live]
        elif name == "btc":
            value = [value, ctx.inputs[name].value_at(ctx.now - timedelta(seconds=600))]
        print("heard", json.dumps([round(ctx.now.timestamp() - {T0}), name, value]))
"""
EVENT = listed(2).event
EVENT = attrs.evolve(EVENT, markets=tuple(attrs.evolve(each, slug=f"slug-of-{each.id}") for each in EVENT.markets))
FILL = {"side": "buy", "price": "0.4", "shares": 10}


def line(at, name, value, **more):
    return json.dumps({"at": T0 + at, "input": name, "value": value} | more)


@pytest.fixture
def backtest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(supplied_file, "LINES_A_BLOCK", 3)
    (tmp_path / "hearer.py").write_text(HEARER)
    (tmp_path / "pm-engine.toml").write_text('[[strategy]]\nuse = "hearer.py"')

    def run(*lines, recorded=(), event=EVENT, listed_at=0):
        quotes = [(at, books(0.2, 0.22, market)) for at in (listed_at, 100) for market in (0, 1)]
        entries = [(0, books(0.2, 0.22)), (listed_at, EventListed(event)), *quotes, *recorded]
        write_tape(tmp_path, sorted(entries, key=lambda entry: entry[0]))
        (tmp_path / "past.jsonl").write_text("\n".join(lines))
        return CliRunner().invoke(app, ["backtest", "--json", *(("--inputs", "past.jsonl") if lines else ())])

    return run


def heard(result):
    assert result.exit_code == 0, result.output
    return [json.loads(text.removeprefix("heard")) for text in result.stderr.splitlines() if text.startswith("heard")]


def lacking(result):
    return [note.split()[5] for note in json.loads(result.stdout)["notes"]]


def test_every_value_of_a_stream_is_heard_in_order_of_time_and_then_of_lines(backtest):
    times = [30, 10, 20, 10, 40, 10, 5]
    result = backtest(*(line(at, "news", place) for place, at in enumerate(times)))
    assert heard(result) == [[at, "news", place] for at, place in sorted(zip(times, range(7), strict=True))]
    assert lacking(result) == ["btc", "leaders", "game"]


def test_prices_displace_the_recorded_ones_and_reach_back_before_the_start(backtest):
    recorded = [(15, PricesRead(PriceSeries("btc/usd", "pyth"), [PricePoint(T0 + 15, 1)]))]
    result = backtest(line(-590, "btc", 63000), line(10, "btc", "64000.5"), line(20, "btc", 64001), recorded=recorded)
    assert heard(result)[-2:] == [[10, "btc", [64000.5, 63000]], [20, "btc", [64001, None]]]


def test_a_fill_is_found_by_its_token_or_its_market_and_waits_for_the_listing(backtest):
    result = backtest(
        line(-5, "leaders", FILL | {"token": "yes-0"}),
        line(1, "leaders", FILL | {"token": "no-0"}),
        *[line(60, "leaders", FILL | {"market": "slug-of-market-1", "outcome": "yes", "wallet": LEADER.upper()})] * 2,
        *[line(70, "leaders", FILL | {"market": "market-1", "outcome": "No", "side": "SELL", "id": "once"})] * 2,
        listed_at=40,
    )
    assert [(at, *value) for at, _, value in heard(result)] == [
        (40, "market-0", "No", "BUY", 0.4, 10, True),
        *[(60, "market-1", "Yes", "BUY", 0.4, 10, False)] * 2,
        (70, "market-1", "No", "SELL", 0.4, 10, False),
    ]


@pytest.mark.parametrize("game", [None, Game(id="7", home="Leeds", score="3-3")])
def test_scores_reach_their_event_whether_or_not_its_listing_has_a_game(backtest, game):
    result = backtest(
        line(10, "game", {"live": True}, event=EVENT.slug),
        line(20, "game", {"event": EVENT.slug, "score": "1-0"}),
        event=attrs.evolve(EVENT, game=game),
        recorded=[(15, GameRead(Game(id="7", score="9-9")))],
    )
    home = game.home if game else ""
    assert heard(result) == [[10, "game", [home, "", True]], [20, "game", [home, "1-0", False]]]


def test_a_recorded_feed_counts_only_if_it_is_the_declared_one(backtest):
    def price_from(source):
        return 5, PricesRead(PriceSeries("btc/usd", source), [PricePoint(T0 + 5, 1)])

    assert lacking(backtest(recorded=[price_from("binance")])) == ["news", "btc", "leaders", "game"]
    assert lacking(backtest(recorded=[price_from("pyth"), (6, GameRead(Game(id="7")))])) == ["news", "leaders"]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (line(9, "btc", "64,000"), "a price must be a number above 0"),
        (line(9, "btc", 1, event="x"), "Leave out the event"),
        (line(9, "leaders", FILL | {"token": "123"}), "lists no event or market '123'"),
        (line(9, "game", {"live": True}, event="derby"), "lists no event or market 'derby'"),
        (line(9, "news", 1, event="market-1"), "is one of several markets"),
        (line(9, "leaders", FILL), "needs its token"),
        (line(9, "leaders", FILL | {"event": EVENT.slug, "outcome": "Yes"}), "has 2 markets"),
        (line(9, "leaders", FILL | {"market": "market-0", "outcome": "Up"}), "outcome must be Yes or No"),
        (line(9, "leaders", FILL | {"token": "yes-0", "price": 40}), "below 1"),
        (line(9, "leaders", FILL | {"token": "yes-0", "size": 1}), "cannot have the field 'size'"),
        (line(9, "leaders", FILL | {"token": "yes-0", "wallet": "0x1"}), "wallet must be one of"),
        (line(9, "game", {"score": "1-0"}), "needs its event"),
        (line(9, "game", {"live": "yes"}, event=EVENT.slug), "live must be true or false"),
    ],
)
def test_a_bad_value_is_refused_with_its_line(backtest, bad, words):
    result = backtest(line(1, "news", 1), bad)
    assert (result.exit_code, "line 2: " in result.stderr, words in result.stderr) == (78, True, True), result.output
