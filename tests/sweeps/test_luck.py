"""The verdict, on bets whose true odds are known. `ops/bench/sweep_luck.py` counts its errors over many seeds."""

from pm_engine import sweep
from tests.kit.bets import SPACE, UNLIMITED, Band, bet, random_bets, sweep_by_arithmetic, write_bets


def searched(folder, bets):
    """The verdict of 200 tries. The engine then replays the winner, and must agree with the arithmetic."""
    history = write_bets(folder, bets)
    result = sweep_by_arithmetic(history, bets, SPACE, tries=200, holdout=0.5)
    winner = result.tries[0]
    replayed = sweep(Band(), history, {name: [value] for name, value in winner.params.items()}, holdout=0.5, jobs=1)
    assert replayed.verdict == result.verdict.text.replace("The best of 200 tries", "The only try")
    assert len({repr(each.params) for each in result.tries}) == 200
    return result, winner


def test_200_tries_find_a_profit_in_fair_bets_and_it_is_shown_to_be_no_edge(tmp_path):
    result, winner = searched(tmp_path, random_bets(5, 80))
    assert winner.fitted[0].profit > 40_000_000
    assert result.verdict.finding == "unclear"
    assert result.verdict.conclusion.startswith("No edge is shown")


def test_200_tries_find_an_edge_that_is_planted_in_the_same_bets(tmp_path):
    result, winner = searched(tmp_path, random_bets(5, 80, edge=0.6))
    assert result.verdict.finding == "edge"
    assert Band(**winner.params).takes(0.25)
    assert not Band(**winner.params).takes(0.65)


def test_what_is_held_out_changes_neither_the_tries_nor_their_order(tmp_path):
    fitted, results = random_bets(1, 30), []
    for wins in (False, True):
        bets = [*fitted, *(bet(number, 0.3, wins) for number in range(30, 40))]
        results.append(sweep_by_arithmetic(write_bets(tmp_path, bets), bets, SPACE, tries=24))
    assert [each.params for each in results[0].tries] == [each.params for each in results[1].tries]
    assert [each.held_out for each in results[0].tries] != [each.held_out for each in results[1].tries]


def test_with_nothing_held_out_the_winner_must_beat_the_luck_of_all_the_tries(tmp_path):
    bets = [bet(number, 0.5, number < 16) for number in range(20)]  # one try in 170 does so well by luck
    history = write_bets(tmp_path, bets)

    def finding(shares, **options):
        return sweep_by_arithmetic(history, bets, {"shares": shares}, holdout=0, **options).verdict.finding

    assert [finding([10]), finding(range(10, 30)), finding("10..30", tries=2)] == ["edge", "unclear", "untested"]


def test_an_assumption_is_never_picked_and_an_edge_must_hold_under_each(tmp_path):
    history = write_bets(tmp_path, [bet(number, 0.5, True) for number in range(12)])
    params = {"shares": [10, 20], "paper.latency_ms": [5000, 0]}  # the slow orders come after the result
    result = sweep(Band(), history, params, holdout=0.85, jobs=1, risk=UNLIMITED)
    assert result.best == {"shares": 20}
    assert result.trials[["shares", "paper.latency_ms", "held_out_profit"]].reset_index().to_numpy().tolist() == [
        [1, 20, 5000, 0],
        [1, 20, 0, 100],
        [2, 10, 5000, 0],
        [2, 10, 0, 50],
    ]
    assert (result.finding, result.edge) == ("depends", False)
    assert "shown with paper.latency_ms=0, but not with paper.latency_ms=5000" in result.verdict


def test_walking_forward_judges_each_steps_own_winner_on_what_followed(tmp_path):
    # Cheap bets win at first, and dear ones after that.
    bets = [bet(number, (0.2, 0.6)[number % 2], (number < 4) != bool(number % 2)) for number in range(32)]
    params = {"low": [0.1, 0.5], "width": [0.2]}
    result = sweep_by_arithmetic(write_bets(tmp_path, bets), bets, params, walk_forward=3, holdout=0.75)
    assert [(len(step.fold.fitted), len(step.fold.held_out)) for step in result.steps] == [(8, 8), (16, 8), (24, 8)]
    assert [step.winner.params["low"] for step in result.steps] == [0.1, 0.5, 0.5]
    [judged] = result.verdict.statistics
    assert (len(judged.events), judged.profit) == (12, (4 * -4 + 8 * 8) * 1_000_000)


def test_a_loss_is_not_hidden_by_an_assumption_under_which_nothing_trades(tmp_path):
    history = write_bets(tmp_path, [bet(number, 0.5, False) for number in range(10)])
    result = sweep(Band(), history, {"paper.latency_ms": [5000, 0]}, holdout=0, jobs=1)
    assert (result.best, result.finding) == ({}, "losing")
