"""What a backtest gets of the Gamma rows that imports were given, and when."""

import random

import pytest

import pm_engine
from pm_engine import Buy, RefusedError, Strategy
from tests.kit.importing import Importer, T, book, event_row, market_row, resolved_row


class Holder(Strategy):
    def on_market(self, ctx):
        for outcome in ctx.changed:
            if outcome.ask and not outcome.held and not outcome.orders:
                yield Buy(outcome, price=outcome.ask, shares=10)


@pytest.fixture
def run(tmp_path):
    return Importer(tmp_path)


def test_a_final_volume_never_reaches_a_strategy(run):
    figures = {"volume": "90000", "volumeNum": 90000, "volume24hr": 70000, "volume1wk": 8e4, "liquidityNum": 12}
    run([book(0), book(5)], markets=[[event_row(resolved_row(**figures)) | figures]])
    seen = set()

    class Watcher(Strategy):
        def on_market(self, ctx):
            (market,) = ctx.event.markets
            seen.add((market.volume_24h, market.liquidity, *figures.keys() & {*market.raw, *ctx.event.raw}))

    pm_engine.backtest(Watcher, run.history)
    assert seen == {(0, 0)}


@pytest.mark.parametrize("key", ["min_volume_24h", "min_liquidity"])
def test_a_filter_on_figures_that_the_history_lacks_is_refused(run, key):
    run([book(0), book(5)], markets=[[event_row(market_row())]])
    with pytest.raises(RefusedError, match=f"no past volume or liquidity.* -p universe.{key}=0"):
        pm_engine.backtest(Holder, run.history, universe={key: 1000})
    assert len(pm_engine.backtest(Holder, run.history, universe={key: 0}).fills) == 1


@pytest.mark.parametrize("later", [20, 5000])  # in the same run, and after a gap
def test_a_result_that_only_an_earlier_import_has_is_paid_after_the_last_data(run, later):
    first, second = [book(0), book(0, m=2), book(5)], [book(later), book(later + 5)]
    resolved = [event_row(resolved_row(), resolved_row(2) | {"outcomePrices": ["0", "1"]})]
    run(first, markets=[resolved])
    run(second, markets=[[event_row(market_row(), market_row(2))]])
    (together := run.another())(first, second, markets=[resolved])

    apart, whole = (pm_engine.backtest(Holder, each.history) for each in (run, together))
    assert list(apart.positions.shares) == [0, 0]
    assert apart.profit == whole.profit
    assert apart.positions.closed.min() >= whole.end


def test_an_assumption_that_many_tapes_share_is_said_once(run):
    for m in 1, 2, 3:
        run([book(m, m=m)])
    (said,) = [text for text in pm_engine.backtest(Holder, run.history).remarks if "No Gamma row" in text]
    assert said.endswith("an event of its own. `pm-engine history` lists the cases")


def test_one_filter_brings_no_default_tags_with_it(run):
    run([book(0), book(5)], markets=[[event_row(market_row()) | {"tags": [{"id": "1", "slug": "nba"}]}]])
    assert len(pm_engine.backtest(Holder, run.history, universe={"slug_contains": ["seven"]}).fills) == 1
    assert pm_engine.backtest(Holder, run.history, universe={"tags": ["nhl"]}).fills.empty


@pytest.mark.parametrize("seed", range(3))
def test_a_strategy_sees_the_same_in_two_imports_as_in_one(run, seed):
    dice = random.Random(seed)
    points = [
        {"t": T + 25 * step, "token_id": f"{step % 2 + 1}1", "p": dice.choice([0.3, 0.3, 0.5, 0.6])}
        for step in range(30)
    ]
    rows = [event_row(resolved_row(1), resolved_row(2) | {"outcomePrices": ["0", "1"]})]
    cut = dice.randrange(8, 22)
    run(points[:cut], markets=[rows])
    run(points[cut:], markets=[rows])
    (together := run.another())(points, markets=[rows])
    calls = []

    class Watcher(Strategy):
        def on_market(self, ctx):
            calls[-1].append((ctx.now, [(each.bid, each.rank) for each in ctx.changed]))

    for each in run, together:
        calls.append([])
        pm_engine.backtest(Watcher, each.history)
    assert calls[0] == calls[1]
    assert any(rank for _, changed in calls[0] for _, rank in changed)
