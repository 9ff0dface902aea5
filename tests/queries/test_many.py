from datetime import timedelta
from random import Random

import attrs
import pytest
from click.testing import CliRunner

import pm_engine
from pm_engine import Buy, Strategy
from pm_engine.adapters.history.tape import CoarseMarket, Tape
from pm_engine.cli import app
from pm_engine.engine.events import PhaseEntered, SocketRead
from pm_engine.engine.records.coarse import Detail
from pm_engine.engine.records.feed import PriceSample
from pm_engine.engine.records.phases import Phase
from pm_engine.history import BadQueryError, History
from tests.kit.payloads import book, change
from tests.kit.shelf import at, listed, market, offset, put, random_history, read, trade

RAIN = market("rain")
RESOLVED = listed(attrs.evolve(RAIN, closed=True, accepting_orders=False, payouts=(1, 0)))
BOTH = ("0xrain", "0xsnow")


class BuyDear(Strategy):
    def on_market(self, ctx):
        if (yes := ctx.outcomes[0]).ask == 0.91 and not yes.held and not yes.orders:
            yield Buy(yes, price=0.91, shares=10)


@pytest.mark.parametrize(("second_kind", "later"), [("imported", 60), ("imported", 900), ("recorded", 50)])
def test_a_market_trades_on_after_an_import_that_paid_it_out_at_its_own_end(tmp_path, second_kind, later):
    def hour(start, bid, ask):
        frames = read(book("yes-rain", {bid: 50}, {ask: 50}), trade("yes-rain", ask))
        return [(start, listed(RAIN)), (start + 1, frames), (start + 40, read()), (start + 41, RESOLVED)]

    put(tmp_path, "a", hour(0, 0.84, 0.85), market_ids=("0xrain",))
    if second_kind == "imported":
        put(tmp_path, "b", hour(later, 0.89, 0.91), market_ids=("0xrain",))
    else:
        put(tmp_path, "b", [(later + 6, PhaseEntered(Phase.RUNNING)), *hour(later + 6, 0.89, 0.91)], "recorded")
    history = History(tmp_path)
    quotes = [quote for quote in history.quotes("will-rain") if quote.trusted]
    assert [(quote.bid, quote.ask) for quote in quotes] == [(0.84, 0.85), (0.89, 0.91)]
    assert next(iter(history.quotes("will-rain", quotes[1].at))) == quotes[1]
    assert [level.price for level in history.books("will-rain", [at(41), quotes[1].at])] == [0.84, 0.85, 0.89, 0.91]
    assert [each.price for each in history.trades("will-rain")] == [0.85, 0.91]
    assert [each.close for each in history.candles("will-rain", every=5)] == [0.85, 0.91]
    assert pm_engine.backtest(BuyDear(), history).profit == 0.9


def test_two_real_imports_give_the_quotes_of_one(tmp_path, inputs):
    files = inputs / "quotes-across-imports"
    for folder, names in (("apart", ["hour1.csv"]), ("apart", ["hour2.csv"]), ("once", ["hour1.csv", "hour2.csv"])):
        words = [*(files / name for name in names), "--markets", files / "gamma.json", "--history", tmp_path / folder]
        assert CliRunner().invoke(app, ["import", *map(str, words)]).exit_code == 0
    apart, once = (list(History(tmp_path / folder).quotes("nhl-ml")) for folder in ("apart", "once"))
    assert apart == once
    assert [(quote.bid, quote.ask) for quote in apart if quote.trusted] == [(0.84, 0.85), (0.89, 0.91)]


@pytest.mark.parametrize("kind", ["recorded", "imported"])
@pytest.mark.parametrize("seed", range(3))
def test_several_outcomes_give_what_each_gives_alone_and_books_agree_with_quotes(tmp_path, seed, kind):
    made, history, rng = random_history(tmp_path, seed, kind, tapes=3), History(tmp_path), Random(seed)
    start, end = map(at, sorted(rng.sample(range(int(made.quotes[-1][0])), 2)))
    tokens = ["yes-rain", "no-rain", "yes-snow"]
    for ask in (history.quotes, history.trades, history.candles):
        rows = list(together := ask(tokens, start, end))
        for token in tokens:
            assert [row for name, row in rows if name.token_id == token] == list(ask(token, start, end))
        page = together.page(3)
        assert page.rows + list(ask(tokens, start, end).after(page.next_cursor) if page.next_cursor else ()) == rows
    for seconds in rng.sample(range(1, int(made.quotes[-1][0])), 5):
        standing = [(0, None, None, None, None), *(quote for quote in made.quotes if quote[0] <= seconds)][-1]
        best = [("bid", standing[1], standing[3]), ("ask", standing[2], standing[4])]
        found = history.books("will-rain", at(seconds), depth=1)
        assert [(each.side, each.price, each.size) for each in found] == [each for each in best if each[1]]


@pytest.fixture
def history(tmp_path):
    opening = read(book("yes-rain", {0.4: 5, 0.3: 7}, {0.7: 2, 0.6: 5}), book("yes-snow", {0.1: 1}, {0.2: 1}))
    entries = [(0, listed()), (1, opening), (70, read(change("yes-rain", "BUY", 0.5, 9))), (130, read())]
    put(tmp_path, "a", entries, market_ids=BOTH)
    return History(tmp_path)


def test_a_whole_book_is_as_it_stood_at_the_time(history):
    before, after = (history.books("will-rain", at(seconds)).frame() for seconds in (69.999, 70))
    assert before[["side", "level", "price", "size"]].to_numpy().tolist() == [
        ["bid", 1, 0.4, 5], ["bid", 2, 0.3, 7], ["ask", 1, 0.6, 5], ["ask", 2, 0.7, 2]
    ]  # fmt: skip
    assert (list(after["price"]), set(after["at"]), set(after["detail"])) == (
        [0.5, 0.4, 0.3, 0.6, 0.7],
        {at(70)},
        {"books"},
    )


def test_an_event_or_the_whole_history_is_one_pass(history, monkeypatch):
    opened, entries = [], Tape.entries
    monkeypatch.setattr(Tape, "entries", lambda tape, *rest: opened.append(tape) or entries(tape, *rest))
    frame = history.quotes(["Weather", "will-rain"]).frame()
    assert len(opened) == 1
    assert frame[["event", "market", "outcome", "bid"]].to_numpy().tolist() == [
        ["weather", "will-rain", "Yes", 0.4], ["weather", "will-snow", "Yes", 0.1], ["weather", "will-rain", "Yes", 0.5]
    ]  # fmt: skip
    assert history.quotes().frame().equals(frame)


@pytest.mark.parametrize("name", ["will-rain", ["weather"]])
def test_a_frame_has_floats_and_utc_times_even_when_it_is_empty(history, name):
    full, empty = history.quotes(name).frame(), history.quotes(name, at(500)).frame()
    assert (len(empty), dict(empty.dtypes)) == (0, dict(full.dtypes))
    assert [str(full[column].dtype) for column in ("at", "bid", "ask_size")] == [
        "datetime64[us, UTC]",
        *["float64"] * 2,
    ]


def test_midpoints_have_a_column_for_each_outcome(history):
    frame = history.midpoints()
    assert [offset(time) for time in frame.index] == [0, 60, 120]
    assert frame.fillna(-1).to_dict("list") == {"will-rain": [-1, 0.5, 0.55], "will-snow": [-1, 0.15, 0.15]}
    assert list(history.midpoints(["yes-rain", "no-rain"]).columns) == ["will-rain Yes", "will-rain No"]


def test_a_book_that_is_quiet_in_the_next_import_holds_whichever_tapes_a_query_reads(tmp_path):
    put(tmp_path, "a", [(0, listed(RAIN)), (1, read(book("yes-rain", {0.4: 5}, {0.6: 5})))], market_ids=BOTH[:1])
    for name, start in (("snow", 2), ("hail", 3)):  # these overlap
        put(tmp_path, name, [(start, listed(market(name), event=name)), (600, read())], market_ids=(f"0x{name}",))
    put(tmp_path, "c", [(601, listed(RAIN)), (602, read(change("yes-rain", "BUY", 0.5, 1)))], market_ids=BOTH[:1])
    history = History(tmp_path)
    assert list(history.quotes("will-rain")) == [row for _, row in history.quotes()]
    assert [quote.bid for quote in history.quotes("will-rain")] == [0.4, 0.5]


def test_coarse_data_says_what_it_is_and_its_prices_make_candles(tmp_path):
    samples = [
        (at, SocketRead(1, [PriceSample("yes-rain", price)])) for at, price in ((0, 0.4), (600, 0.5), (900, 0.004))
    ]
    put(
        tmp_path,
        "a",
        [(0, listed(RAIN)), *samples],
        market_ids=BOTH[:1],
        coarse=(CoarseMarket("0xrain", Detail.PRICES),),
    )
    history = History(tmp_path)
    assert [(q.bid, q.ask, q.detail) for q in history.quotes("will-rain", end=at(1))] == [(0.39, 0.41, "prices")]
    assert [(each.price, each.detail) for each in history.books("no-rain", at(1))] == [
        (0.59, "prices"),
        (0.61, "prices"),
    ]
    assert [tuple(candle[1:]) for candle in history.candles("no-rain", every=3600)] == [(0.6, 0.996, 0.5, 0.996, 0, 0)]
    assert (list(history.trades("will-rain")), history.gaps(), history.coverage().coarse) == ([], [], {"prices": 1})
    assert list(history.midpoints(every=300)["will-rain"]) == [0.4, 0.4, 0.5, 0.004]


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda h: h.quotes(["will-rain", "will-hail"]).frame(), "no market or token 'will-hail'"),
        (lambda h: h.quotes(["weather"], outcome="Up").frame(), "'will-rain' has no outcome 'Up'"),
        (lambda h: h.books("will-rain", at(0) - timedelta(days=1)), "does not cover"),
        (lambda h: h.books("will-rain", []), "Give a time"),
        (lambda h: h.books("will-rain", "2030-01-01T12:00"), "no time zone"),
        (lambda h: h.books("will-rain", at(5), depth=0), "whole number of levels"),
        (lambda h: h.midpoints(every="1h"), "whole seconds"),
    ],
)
def test_bad_input_is_refused_with_its_cause(history, ask, said):
    with pytest.raises(BadQueryError, match=said):
        ask(history)
