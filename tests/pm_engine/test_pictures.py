"""The pictures of markets, in the report and from `report --market`."""

import random
import re
from html import unescape

import attrs
import pytest
from click.testing import CliRunner

from pm_engine import Buy, Note, Sell, Stop
from pm_engine.adapters.store import activity
from pm_engine.cli import app
from pm_engine.engine.records.coarse import Detail
from pm_engine.report import markets, picture, render_market, render_report
from pm_engine.testing import make_event
from tests.kit import coarse
from tests.kit.stage import Stage
from tests.kit.tapes import T0, backtest, books, listed, write_tape
from tests.pm_engine.test_results import saved

TRADER = """
from pm_engine import Buy, Note, Sell, Stop, Strategy

class Trader(Strategy):
    def on_market(self, ctx):
        yes = ctx.outcomes[0]
        if yes.ask == 0.52 and not ctx.state.get("bought"):
            ctx.state["bought"] = True
            yield Note(yes, fair=0.6, why="cheap")
            yield Buy(yes, price=0.52, shares=10, order_type="FAK")
            yield Stop(yes, below=0.35, patience=0)
        if yes.sellable and not yes.orders and yes.bid > 0.4:
            yield Sell(yes, price=0.7)
"""


class Drawing:
    """The first picture of a page, with its heights read back as prices."""

    def __init__(self, html):
        self.html = re.search(r"<figure.*?</figure>", html, re.DOTALL)[0]
        (low_y, low), *_, (high_y, high) = re.findall(r'top:([\d.]+)%">\$([\d.]+)', self.html)
        assert (float(low_y), float(high_y)) == (100, 0)
        self._low, self._high = float(low), float(high)

    def paths(self, kind):
        return "".join(re.findall(rf'<path class="{kind}(?: crowded)?" d="(.*?)"', self.html))

    def prices(self, kind):
        heights = re.findall(r"(?:M[\d.]+ |V)([\d.]+)", self.paths(kind))
        return [round(self._high - (self._high - self._low) * float(y) / 100, 2) for y in heights]

    @property
    def words(self):
        return [unescape(words) for words in re.findall(r'<td class="words">(.*?)</td>', self.html)]


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """A saved backtest that bought at 0.52, offered at 0.70 and was stopped out at 0.30. It left market 1 alone."""
    folder = tmp_path_factory.mktemp("played")
    (folder / "trader.py").write_text(TRADER)
    prices = [(0, 0.60), (500, 0.50), (510, 0.55), (560, 0.30), (590, 0.20), (2000, 0.10)]
    entries = [(at, books(bid, round(bid + 0.02, 2))) for at, bid in prices]
    write_tape(folder, [(0, listed()), *entries])
    untraded = [(0, books(0.07, 0.09, market=1)), (900, coarse.payout(0, market=1))]
    coarse.write(folder / "history", Detail.BOOKS, untraded, market=1)
    backtest(folder, "trader.py", save=folder / "saved")
    return folder


def report(*arguments):
    result = CliRunner().invoke(app, ["report", *map(str, arguments)])
    return result.exit_code, result.output or str(result.exception)


def test_a_saved_backtest_finds_its_history_and_draws_all_that_was_done_on_the_price(played):
    drawing = Drawing(render_report(played / "saved"))
    assert drawing.prices("quote") == [0.6, 0.5, 0.55, 0.3, 0.2, 0.62, 0.52, 0.57, 0.32, 0.22]
    assert drawing.paths("quote").startswith("M0.0 ")  # the price that stood before the picture begins
    kinds = ("dot bought", "dash sell-order", "dash stop", "dot stop-fired", "dot sold", "forecast")
    assert [drawing.prices(kind) for kind in kinds] == [[0.52], [0.7], [0.35], [0.35], [0.3], [0.6]]
    assert [words.partition(":")[0] for words in drawing.words] == [
        "trader noted on Yes",
        "Stop on Yes set at 0.35",
        "Bought 10 Yes at 0.52, as taker, for trader",
        "GTC order to sell 10 Yes at 0.7, not filled",
        "Stop on Yes fired",
        "Sold 10 Yes at 0.3, as taker, for trader",
    ]


def test_a_market_that_was_never_traded_is_drawn_too(played, tmp_path):
    assert report("--store", played / "saved", "--market", "market-1", "-o", tmp_path / "m.html")[0] == 0
    drawing = Drawing((tmp_path / "m.html").read_text())
    assert drawing.prices("quote") == [0.07, 0.09]
    assert re.search(r"<b>Yes</b>, which paid \$0.00.\s+Not traded", drawing.html)


def test_a_range_shows_that_time_alone(played):
    drawing = Drawing(render_market(played / "saved", "market-0", start=T0 + 505, end=T0 + 550))
    assert (drawing.prices("quote"), drawing.prices("dot bought")) == ([0.5, 0.55, 0.52, 0.57], [])
    assert drawing.prices("dash stop") == [0.35]


@pytest.mark.parametrize("damaged", [False, True])
def test_without_its_history_the_page_says_so_and_draws_the_stored_midpoints(played, tmp_path, damaged):
    if damaged:
        (tmp_path / "made.tape").write_bytes((played / "history" / "made.tape").read_bytes()[:-9])
    page = render_report(played / "saved", history=tmp_path)
    assert ("only the midpoints that the run stored" in page, "could not be read" in page) == (True, damaged)
    assert (Drawing(page).prices("quote"), Drawing(page).prices("dot seen")[:2]) == ([], [0.51, 0.56])


def test_a_paper_run_takes_its_prices_from_the_history_of_the_settings_unless_that_is_very_long(tmp_path, monkeypatch):
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    (tmp_path / "data").mkdir()
    saved(stage, tmp_path / "data")
    write_tape(tmp_path, [(0, listed()), (0, books(0.4, 0.42)), (60, books(0.4, 0.42))])
    (tmp_path / "pm-engine.toml").write_text('[[strategy]]\nuse = "dip"')
    assert report("-c", tmp_path / "pm-engine.toml", "-o", tmp_path / "r.html")[0] == 0
    assert Drawing((tmp_path / "r.html").read_text()).prices("quote") == [0.4, 0.42]
    monkeypatch.setattr(markets, "MOST_FRAMES_UNASKED", 3)
    assert "too long to read" in render_report(tmp_path / "data", tmp_path / "history")
    assert Drawing(render_market(tmp_path / "data", "market-0", tmp_path / "history")).prices("quote") == [0.4, 0.42]


def test_coarse_data_is_said_first_and_drawn_with_the_spread_that_the_backtest_assumed(tmp_path):
    (tmp_path / "trader.py").write_text(TRADER)
    (tmp_path / "history").mkdir()
    coarse.write(tmp_path / "history", Detail.PRICES, coarse.prices({0: 0.48, 60: 0.48, 120: 0.48}))
    backtest(tmp_path, "trader.py", save=tmp_path / "saved", paper={"spread": 0.08})
    for page in (render_report(tmp_path / "saved"), render_market(tmp_path / "saved", "market-0")):
        assert re.search(r'<main>\s*<p class="banner" role="note">Coarse data: ', page)
        assert (page.count("Coarse data"), set(Drawing(page).prices("quote"))) == (1, {0.44, 0.52})


def test_what_was_done_in_the_other_outcome_is_drawn_where_it_stands_in_the_shared_book(tmp_path):
    stage = Stage()
    stage.do(Buy(stage.no(), price=0.60, shares=50), Buy(stage.yes(), price=0.42, shares=10))
    stage.do(Buy(stage.yes(), price=0.30, shares=10), Stop(stage.yes(), below=0.2), Note(stage.yes(), fair=0.45))
    drawing = Drawing(render_report(saved(stage, tmp_path)))
    assert "The price of <b>No</b>" in drawing.html
    assert [drawing.prices(kind) for kind in ("dot bought", "dot sold", "dash stop", "forecast")] == [
        [0.6], [0.58], [0.8], [0.55]
    ]  # fmt: skip
    assert drawing.prices("dash sell-order")[-1] == 0.7
    assert "Bought 10 Yes at 0.42, as taker, for puppet" in drawing.words


def test_the_report_draws_the_best_markets_and_the_worst(tmp_path):
    stage = Stage(make_event(dict.fromkeys("abcdefgh", 0.1)))
    stage.do(*(Buy(stage.yes(n), price=0.42, shares=10 + n) for n in range(8)))
    assert re.findall(r"<h3>Will it be (.)\?", render_report(saved(stage, tmp_path))) == list("abcfgh")


def test_a_market_is_named_by_words_by_its_whole_question_or_by_a_link(tmp_path):
    event = make_event({"1": 0.4, "11": 0.3, "rain today": 0.3})
    saved(
        Stage(attrs.evolve(event, markets=(*event.markets[:2], attrs.evolve(event.markets[2], slug="wet")))), tmp_path
    )
    meant = {"will it be 1?": "1", "TODAY rain": "rain today", "https://polymarket.com/event/x/wet/": "rain today"}
    assert {name: re.search(r"<h1>Will it be (.*)\?", render_market(tmp_path, name))[1] for name in meant} == meant
    assert "such as 'Will it be 1?', 'Will it be 11?'." in report("--store", tmp_path, "--market", "1?")[1]


def test_many_marks_are_merged_and_none_lies_far_from_one_that_is_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(picture, "GRID", (2, 10))
    dice = random.Random(1)
    stage = Stage(paper={"settlement_seconds": 0})
    asks = [dice.randint(20, 80) / 100 for _ in range(60)]
    for ask in asks:
        stage.quote(stage.yes(), round(ask - 0.01, 2), ask)
        stage.ask(Buy(stage.yes(), price=ask, shares=10, order_type="FAK"))
        stage.wait(1)
    drawing = Drawing(render_report(saved(stage, tmp_path)))
    drawn = drawing.prices("dot bought")
    assert (len(drawn) <= 20, len(drawing.words), "And 30 more" in drawing.html) == (True, 30, True)
    assert max(min(abs(ask - price) for price in drawn) for ask in asks) <= 0.1


def test_packed_orders_are_drawn_and_too_many_are_sampled(tmp_path, monkeypatch):
    stage = Stage()
    for n in range(170):
        stage.ask(Buy(stage.yes(), price=0.10 if n < 5 else 0.20, shares=20, order_type="FAK", tag=str(n)))
        stage.wait(1)
    while stage._store.needs_upkeep:
        stage._store.upkeep()
    drawing = Drawing(render_report(saved(stage, tmp_path)))
    assert (set(drawing.prices("dot buy-order")), "And 140 more" in drawing.html) == ({0.1, 0.2}, True)
    monkeypatch.setattr(activity, "MOST_PACKS_READ", 1)
    assert "Only a sample" in render_report(tmp_path)
    assert "Only a sample" not in render_market(tmp_path, "market-0", end=T0 + 10)


def test_a_markets_names_and_a_strategys_notes_stay_text(tmp_path):
    name = '"><script src="//127.0.0.1/x">{{ 7 }}</title>'
    stage = Stage(attrs.evolve(make_event(question=name, slug=name, outcome_names=(name, "No")), title=name))
    stage.do(Note(stage.yes(), **{name: name}), Buy(stage.yes(), price=0.42, shares=10))
    stage.do(Sell(stage.yes(), price=0.9))
    for page in (render_report(saved(stage, tmp_path)), render_market(tmp_path, "market-0")):
        assert not re.search(r'<script|<link|src="|href=|url\(|@import', page)
        assert f"Bought 10 {name} at 0.42, as taker, for puppet" in Drawing(page).words


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--market", "rain"], "no market of this run matches 'rain'"),
        (["--market", " "], "no market of this run matches"),
        (["--market", "will it be"], "several markets match"),
        (["--start", "2030-01-01"], "Name it with --market"),
        (["--market", "market-0", "--start", "noon"], "--start is not a time"),
        (["--market", "market-0", "--start", "2031-01-01"], "It covers 2030-01-01T12:00:00Z to"),
        (["--market", "market-0", "--start", "2030-01-02", "--end", "2030-01-01"], "start must be before"),
        (["--history", "nowhere"], "nowhere holds no history"),
    ],
)
def test_mistakes_are_refused_and_leave_the_old_page(played, tmp_path, arguments, cause):
    (tmp_path / "old.html").write_text("old")
    code, output = report("--store", played / "saved", "-o", tmp_path / "old.html", *arguments)
    assert (code, cause in output, [file.read_text() for file in tmp_path.iterdir()]) == (78, True, ["old"])
