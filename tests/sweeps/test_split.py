"""Which events are fitted and which held out, and that each counts whole, in one part."""

import json
from itertools import chain

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pm_engine import Buy, Input, Strategy, sweep
from pm_engine.engine.errors import RefusedError
from pm_engine.research.backtest import run_setup
from pm_engine.research.setup import Setup
from pm_engine.research.sweep import decoded
from pm_engine.research.sweep.lives import Life, lives_of
from pm_engine.research.sweep.parts import Part, Task, run_task
from pm_engine.research.sweep.split import folds_of
from tests.kit.bets import Band, bet, write_bets
from tests.kit.tapes import T0, listed, random_walk, write_tape


def only_trial(history, strategy=None, **options):
    result = sweep(strategy or Band(), history, {"shares": [10]}, jobs=1, **options)
    return result.trials.iloc[0], result.notes


def test_an_event_that_spans_the_history_is_paid_out_in_one_part_alone(tmp_path):
    bets = [bet(number, 0.4, True, start=0, seconds=end) for number, end in enumerate([90, 100, 95, 85])]
    bets[1] = bet(1, 0.3, False, start=0, seconds=100)
    trial, notes = only_trial(write_bets(tmp_path, bets))
    assert (trial.fitted_fills, trial.fitted_profit, trial.held_out_fills, trial.held_out_profit) == (3, 18, 1, -3)
    assert notes == ["The events overlap too much to be divided by time, so those that end last are held out."]


def test_an_event_that_still_trades_when_the_hold_out_begins_is_left_out(tmp_path):
    bets = [bet(number, 0.4, True, seconds=6) for number in range(8)]
    trial, notes = only_trial(write_bets(tmp_path, bets))
    assert (trial.fitted_events, trial.held_out_events) == (5, 2)
    assert notes == ["The ranking leaves out 1 event that still traded when the held-out events began."]


def test_open_positions_are_valued_alike_in_both_parts(tmp_path):
    trial, _ = only_trial(write_bets(tmp_path, [bet(number, 0.4, True)[:-1] for number in range(2)]))
    assert (trial.fitted_profit, trial.held_out_profit, trial.held_out_open_events) == (-0.1, -0.1, 1)


def test_only_events_that_the_strategy_may_trade_are_counted(tmp_path):
    history = write_bets(tmp_path, [bet(n, 0.4, True, tags=("ours",) if n < 4 else ()) for n in range(12)])
    for options in ({"universe": {"tags": ["ours"]}}, {"strategy": {"use": Band(), "tags": ["ours"]}}):
        trial, _ = only_trial(history, **options)
        assert (trial.fitted_events, trial.held_out_events) == (3, 1)
    trial, _ = only_trial(history, start="2030-01-01T12:00:16Z", end="2030-01-01T12:00:32Z")
    assert (trial.fitted_events, trial.held_out_events) == (3, 1)


def test_a_sweep_of_the_filters_divides_every_event(tmp_path):
    history = write_bets(tmp_path, [bet(n, 0.4, True, tags=("ab"[n % 2],)) for n in range(4)])
    result = sweep(Band(), history, {"universe.tags": [["a"], ["b"]]}, universe={"tags": ["a"]}, jobs=1)
    assert result.trials[["fitted_events", "held_out_events"]].to_numpy().tolist() == [[2, 0], [1, 1]]


def test_a_portfolio_strategy_sees_one_parts_events_and_inputs(tmp_path):
    @attrs.define
    class Told(Strategy):
        scope = "portfolio"
        shares: int = 0

        def on_market(self, ctx):
            seen.add(frozenset(event.slug for event in ctx.events))

    seen = set()
    history = write_bets(tmp_path, [bet(number, 0.4, True, start=0, seconds=5 + number) for number in range(4)])
    _, notes = only_trial(history, Told())
    assert {"bet-0", "bet-1", "bet-2"} in seen
    assert [slugs for slugs in seen if "bet-3" in slugs] == [{"bet-3"}]
    assert "only one part's events" in notes[-1]


def test_past_inputs_reach_the_events_of_both_parts(tmp_path):
    @attrs.define
    class Tipped(Strategy):
        inputs = {"tip": Input(lambda event: None, every=60)}
        shares: int = 0

        def on_input(self, ctx, name, value):
            yield Buy(ctx.outcomes[0], price=0.4, shares=value, order_type="FAK")

    history = write_bets(tmp_path, [bet(number, 0.4, True) for number in range(2)])
    tips = [{"at": T0 + 4 * n + 1, "input": "tip", "event": f"bet-{n}", "value": 10 * n + 10} for n in range(2)]
    (inputs := tmp_path / "tips.jsonl").write_text("\n".join(map(json.dumps, tips)))
    trial, notes = only_trial(history, Tipped(), inputs=inputs)
    assert (trial.fitted_profit, trial.held_out_profit, notes) == (6, 12, [])


def test_one_event_is_ranked_whole_and_cannot_be_walked_forward(tmp_path):
    history = write_bets(tmp_path, [bet(0, 0.4, True)])
    trial, notes = only_trial(history)
    assert (trial.fitted_profit, "held_out_profit" in trial) == (6, False)
    assert notes[0].startswith("Nothing was held out")
    with pytest.raises(RefusedError, match="at least 2 events, and the history has 1 event"):
        only_trial(history, walk_forward=1)


@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 8) | st.integers(0, 60)), min_size=5, max_size=40),
    st.floats(0.01, 0.9),
    st.integers(1, 4),
)
def test_no_event_is_tested_twice_or_after_it_was_fitted(spans, holdout, steps):
    lives = [Life(str(number), start, start + length) for number, (start, length) in enumerate(spans)]
    folds = folds_of(lives, holdout, steps)
    assert (len(folds), folds) == (steps, folds_of(lives[::-1], holdout, steps))
    for index, fold in enumerate(folds):
        assert fold.fitted
        assert fold.held_out
        later = chain.from_iterable(each.held_out for each in folds[index:])
        assert sorted([*fold.fitted, *fold.left_out, *later], key=lives.index) == lives
        assert max(life.end for life in fold.fitted) <= min(life.end for life in fold.held_out)
        assert not (fold.left_out and fold.overlaps)


@pytest.mark.parametrize("most_bytes", [decoded.MOST_BYTES, 1000])
def test_a_history_gives_the_same_backtests_from_memory_as_from_its_tapes(tmp_path, monkeypatch, most_bytes):
    monkeypatch.setattr(decoded, "MOST_BYTES", most_bytes)
    other = [(at + 0.05, entry) for at, entry in bet(9, 0.25, True, start=1, seconds=30)[:-1]]
    entries = sorted([(0, listed(3)), *random_walk(3, 0, 20), *other], key=lambda entry: entry[0])
    setup = Setup.of("dip", write_tape(tmp_path, entries).parent).with_params({"limit": 0.5, "gain": 0.01})
    lives = lives_of(setup)
    plain = run_setup(setup.with_events(["event"]), tmp_path / "store")
    part = Part.of(setup, None, [life for life in lives if life.event_id == "event"], lives)
    assert plain["fills"] > 3
    assert [run_task(Task(part, {})).digest for _ in range(2)] == [plain["digest"]] * 2
