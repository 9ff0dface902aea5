"""A strategy's noted probabilities, scored against the market's prices."""

import random

import attrs
import pytest
import trio

import pm_engine
from pm_engine import Note, Strategy, Wake
from pm_engine.adapters.store.folder import reading
from pm_engine.adapters.store.forecasts import Forecast, read_forecasts
from pm_engine.engine.records.coarse import Detail
from pm_engine.lifecycle import closures
from pm_engine.research.calibration import calibrations
from pm_engine.testing import make_event
from tests.kit import coarse
from tests.kit.payloads import event_row, market_row
from tests.kit.public_venue import PublicVenue
from tests.kit.rig import Rig
from tests.kit.stage import Stage
from tests.pm_engine.test_results import Page, saved


def said(probability, midpoint, payout, event=0, market=0, strategy="model"):
    return Forecast(strategy, f"e{event}", f"m{event}-{market}", True, probability, midpoint, payout)


def forecasts_in(folder):
    with reading(folder) as connection:
        return [(each.probability, each.midpoint, each.payout) for each in read_forecasts(connection)]


def test_every_event_counts_once_however_many_markets_and_notes_it_has():
    often = [said(0.9, 0.5, 1)] * 1000
    two_markets = [said(0.9, 0.5, 0, event=1), *[said(0.2, 0.1, 0, event=1, market=1)] * 7]
    (score,) = calibrations(often + two_markets)
    assert (score.notes, score.markets, score.events, score.lead) == (1008, 3, 2, None)
    assert score.own.brier == pytest.approx((0.01 + (0.81 + 0.04) / 2) / 2)
    assert score.market.brier == pytest.approx((0.25 + (0.25 + 0.01) / 2) / 2)
    assert [attrs.astuple(each) for each in score.own.bins] == [
        pytest.approx((2, 0.2, 0, 0.25, 1)),
        pytest.approx((9, 0.9, 2 / 3, 0.75, 2)),
    ]
    assert score.verdict.startswith("Nothing can be told from the forecasts of 2 events")


@pytest.mark.parametrize(
    ("model", "market", "verdict"),
    [("sharp", "blunt", "were better"), ("blunt", "sharp", "were worse"), ("sharp", "sharp", "not shown")],
)
def test_a_forecaster_that_knows_more_than_the_market_is_told_from_one_that_knows_less(model, market, verdict):
    dice = random.Random(1)
    chances = [{"sharp": dice.choice([0.1, 0.9]), "blunt": 0.5} for _ in range(80)]
    notes = [said(each[model], each[market], dice.random() < each["sharp"], n) for n, each in enumerate(chances)]
    assert verdict in calibrations(notes)[0].verdict


def test_to_call_every_favourite_certain_is_no_skill_though_none_has_lost_yet():
    (score,) = calibrations(said(1, 0.97, 1, event) for event in range(40))
    assert (score.own.brier, "not shown" in score.verdict) == (0, True)


def test_strategies_are_scored_apart():
    scores = calibrations([said(1, 0.5, 1, strategy="right"), said(0, 0.5, 1, strategy="wrong")])
    assert {each.strategy: each.own.brier for each in scores} == {"right": 0, "wrong": 1}


def test_a_market_that_was_never_traded_is_scored_with_its_price_at_the_moment_of_each_note(tmp_path):
    stage = Stage(make_event({"a": 0.4, "b": 0.6}))
    stage.ask(Note(stage.yes(), fair=0.7), Note(stage.yes(1), fair=0.1))
    stage.quote(stage.yes(), 0.60, 0.62)  # before the note is stored
    stage.wait(6)
    stage.ask(Note(stage.no(), fair=0.2))
    stage.wait(6)
    stage.close(stage.yes(), pays=1)
    stage.wait(6)

    page = Page(saved(stage, tmp_path))
    assert forecasts_in(tmp_path) == [(0.7, 0.41, 1), (0.1, 0.41, None), (0.2, 0.39, 0)]
    text = " ".join(page.part("calibration").split())
    assert "Brier score <b>0.0650</b>, against the market's <b>0.2501</b>, from 2 notes on 1 market" in text
    assert "Left out, as the result is not known: 1 note." in text
    assert page.rows("calibration") == {"20 to 30%": ["20.0%", "0.0%", "1"], "70 to 80%": ["70.0%", "100.0%", "1"]}


def test_only_a_fair_from_0_to_1_on_an_outcome_is_a_forecast_and_only_when_it_is_noted(tmp_path):
    stage = Stage()
    for figures in ({"fair": 62}, {"fair": True}, {"fair": "0.5"}, {"edge": 0.5}, {"fair": 1}, {"edge": 0.1}):
        stage.ask(Note(stage.yes(), **figures), Note(fair=0.5))
        stage.wait(6)
    assert forecasts_in(saved(stage, tmp_path)) == [(1, 0.41, None)]


def test_a_wide_book_gives_no_price_and_the_same_forecast_is_stored_again_once_it_does(tmp_path):
    stage = Stage()
    for bid, ask in ((0.01, 0.99), (0.30, 0.41), (0.30, 0.40), (0.50, 0.52)):
        stage.quote(stage.yes(), bid, ask)
        stage.ask(Note(stage.yes(), fair=0.5))
        stage.wait(6)
    assert forecasts_in(saved(stage, tmp_path)) == [(0.5, None, None), (0.5, 0.35, None)]
    assert "no close and current bid and ask: 1 note" in Page(tmp_path).part("calibration")


class Forecaster(Strategy):
    def on_market(self, ctx):
        yield Note(ctx.outcomes[0], fair=0.7)


async def test_a_later_run_looks_up_the_results_of_forecast_events_in_turn(
    autojump_clock, nursery, tmp_path, monkeypatch
):
    monkeypatch.setattr(closures, "FORECAST_EVENTS_A_LOOKUP", 1)
    monkeypatch.setattr(closures, "FORECASTS_EVERY_SECONDS", 20)
    venue = PublicVenue(nursery, [event_row("a"), event_row("b")])
    rig = Rig(tmp_path, venue)
    async with rig.engine(Forecaster(), universe={"refresh_seconds": 5}):
        await trio.sleep(8)
    won = market_row("b", closed=True, umaResolutionStatus="resolved", outcomePrices='["1", "0"]')
    venue.events = [event_row("b", won, closed=True), event_row("c")]  # and `a` is never heard of again
    async with rig.engine(universe={"refresh_seconds": 5}):
        await trio.sleep(55)

    assert forecasts_in(rig.file.data_dir) == [(0.7, 0.41, None), (0.7, 0.41, 1)]
    asked = [request.url.params for request in venue.requests]
    assert [query["id"] for query in asked if query.get("closed") == "true"] == ["a", "b", "a"]


@pytest.mark.parametrize(("noted_at", "midpoints"), [(2, [0.3]), (1800, [None, 0.8]), (9000, [None])])
def test_a_forecast_between_coarse_points_is_scored_against_the_next_and_never_an_old_one(
    tmp_path, noted_at, midpoints
):
    class Informed(Strategy):
        def on_market(self, ctx):
            if not ctx.state:
                ctx.state["begun"] = True
                yield Wake(after=noted_at)

        def on_timer(self, ctx, tag):
            yield Note(ctx.outcomes[0], fair=0.8)

    points = coarse.prices({0: 0.3, 3600: 0.8, 7200: 0.9})
    coarse.write(tmp_path, Detail.PRICES, [*points, (20_000, coarse.payout(1))])
    pm_engine.backtest(Informed, tmp_path).save(tmp_path / "saved")
    assert forecasts_in(tmp_path / "saved") == [(0.8, midpoint, 1) for midpoint in midpoints]
