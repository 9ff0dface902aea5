"""What a sweep tries, and how it ranks."""

import gc
import math
import weakref

import attrs
import numpy
import pytest

from pm_engine import sweep
from pm_engine.engine.errors import RefusedError
from pm_engine.research.sweep.search import search
from pm_engine.research.sweep.space import space_of
from tests.kit.bets import Band, bet, write_bets


def tried(params, tries=None, seed=0, score=lambda params: 0, accepts=lambda params: True):
    found = []

    def score_all(batch):
        found.extend(batch)
        return list(map(score, batch))

    search(space_of(params), tries, seed, accepts, score_all)
    return found


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ("5, 10,5", [5, 10]),
        ("FAK, GTC", ["FAK", "GTC"]),
        ("[1,2],[3]", [[1, 2], [3]]),
        ("../a,../b", ["../a", "../b"]),
        ("-1..2", [-1, 0, 1, 2]),
        ("0 .. 10 : 5", [0, 5, 10]),
        ("0.1..0.4:0.1", [0.1, 0.2, 0.3, 0.4]),
        (".1...35:.1", [0.1, 0.2, 0.3]),
        ("0..1:0.5", [0.0, 0.5, 1.0]),
        (numpy.arange(0.1, 0.35, 0.1), [0.1, 0.2, 0.3]),
        pytest.param({"b", "a"}, ["a", "b"], id="a set"),  # its repr differs from one worker to the next
    ],
    ids=repr,
)
def test_values_are_read_as_people_write_them(given, values):
    assert repr([params["x"] for params in tried({"x": given})]) == repr(values)


def test_a_log_range_is_tried_evenly_over_its_powers_in_values_that_can_be_typed():
    values = [params["x"] for params in tried({"x": "0.001..10:LOG"}, tries=8) + tried({"x": "1e-3..10:log"}, 8, 1)]
    assert {math.floor(math.log10(value)) for value in values} == {-3, -2, -1, 0}
    assert all(value == float(f"{value:.3g}") for value in values)


def test_the_optimiser_beats_chance_and_a_seed_repeats_it():
    def score(params):
        return -abs(params["x"] - 0.7) - abs(params["n"] - 20) / 100 - (params["word"] != "c")

    space = {"x": "0.0..1", "n": "1..100", "word": "a,b,c"}
    found = tried(space, 48, score=score)
    scores = list(map(score, found))
    assert sorted(scores[-16:])[8] > sorted(scores[:16])[12]
    assert tried(space, 16, score=score) == tried(space, 16, score=score) != tried(space, 16, seed=1, score=score)


def test_no_combination_is_tried_twice_and_a_space_that_is_used_up_ends_the_search():
    found = tried({"x": "1..12"}, tries=11, accepts=lambda params: params["x"] > 3)
    assert sorted(params["x"] for params in found) == list(range(4, 13))


@attrs.define
class Picky(Band):
    def __attrs_post_init__(self):
        if self.low + self.width > 1:
            raise ValueError("the band ends above a dollar")


def test_combinations_that_the_strategy_refuses_are_passed_over(history):
    result = sweep(Picky(), history, {"low": [0.9, 0.1], "width": [0.5]}, jobs=1)
    assert (result.best, len(result.trials)) == ({"low": 0.1, "width": 0.5}, 1)
    assert "refused 1 combination. With low=0.9 width=0.5" in result.notes[-1]
    with pytest.raises(RefusedError, match=r"refuses every combination.*above a dollar"):
        sweep(Picky(), history, {"low": "0.5..0.9"}, tries=5, jobs=1)


@pytest.mark.parametrize(
    ("rank", "low"),
    [("profit", 0.2), ("Win-Rate", 0.8), ("sharpe", 0.8), (lambda figures: -figures["capital"], 0.05)],
)
def test_each_measure_has_its_own_winner_and_no_ratio_rests_on_one_lucky_event(tmp_path, rank, low):
    odds = [(0.05, True), *[(0.2, True), (0.2, False)] * 3, *[(0.8, True)] * 7]
    history = write_bets(tmp_path, [bet(number, *each) for number, each in enumerate(odds)])
    result = sweep(Band(width=0.01), history, {"low": [0.05, 0.2, 0.8]}, rank=rank, holdout=0, jobs=1)
    assert result.best == {"low": low}


def test_a_limit_is_a_choice(history):
    result = sweep(Band(), history, {"Risk.Max-Order": [1, 25]}, holdout=0, jobs=1)
    assert result.trials.set_index("risk.max_order").fitted_fills.to_dict() == {1: 0, 25: 8}
    assert list(result.best) == ["risk.max_order"]


@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        ({}, {}, "needs parameters"),
        ({"low": 0.1}, {}, "needs a list of values"),
        ({"low": []}, {}, "needs from 1 to"),
        ({"lo": [0.1]}, {}, "Did you mean low"),
        ({"low": "0.1..0.5"}, {}, "Give a number of tries"),
        ({"low": "0.5..0.1"}, {}, "lower end first"),
        ({"low": "0..1:log"}, {}, "above zero"),
        ({"low": "0.1..0.5,0.7"}, {}, "is not a range"),
        ({"low": "0..1:1e-9"}, {}, "over 10,000 steps"),
        ({"low": "1..200", "width": "1..200"}, {}, "40,000 combinations"),
        ({"paper.latency_ms": "0.0..500"}, {"tries": 5}, "is an assumption"),
        ({"paper.latency": [1]}, {}, "Did you mean latency_ms"),
        ({"risk.max_order": "0.0..9"}, {"tries": 5}, "max_order has a wrong value"),
        ({"low": [0.1]}, {"rank": "sharp"}, "Did you mean sharpe"),
        ({"low": [0.1]}, {"whose": "dip"}, "whose='bets'"),
        ({"low": [0.1]}, {"universe": {"tags": ["none"]}}, "market data for no event"),
        ({"low": [0.1]}, {"tries": 0}, "tries must be a whole number"),
        ({"low": [0.1]}, {"holdout": 25}, "from 0 to 0.9"),
        ({"low": [0.1]}, {"holdout": 0, "walk_forward": 2}, "cannot be 0"),
    ],
)
def test_a_wrong_request_names_its_fix(history, params, options, message):
    with pytest.raises(RefusedError, match=message):
        sweep(Band(), history, params, jobs=1, **options)


HEAVY = """
from tests.kit.bets import Band

class Model:
    pass

class Heavy(Band):
    pass

MODEL = Model()
Band.models.add(MODEL)
"""


def test_what_a_strategy_file_holds_is_freed_after_each_try(history, monkeypatch):
    monkeypatch.setattr(Band, "models", weakref.WeakSet(), raising=False)
    (file := history.parent / "heavy.py").write_text(HEAVY)
    sweep(file, history, {"shares": [10, 20, 30]}, holdout=0, jobs=1)
    gc.collect()
    assert 0 < len(Band.models) < 3
