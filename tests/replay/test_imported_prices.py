"""Price series, from the files in which they come to a backtest."""

import gzip
import json
import runpy
from datetime import UTC, datetime
from pathlib import Path

import pytest

from pm_engine import Buy, Strategy
from pm_engine.commands.importing import import_data
from tests.kit.coarse import run
from tests.kit.tapes import T0

HOUR = 3600
YES, NO = "1" * 70, "2" * 70
EXAMPLE = Path(__file__).parents[2] / "examples/london.py"


def resolved_market(pays):
    return {
        "conditionId": "0x" + "ab" * 32,
        "question": "Will it rain?",
        "outcomes": ["Yes", "No"],
        "clobTokenIds": [YES, NO],
        "outcomePrices": [str(pays), str(1 - pays)],
        "lastTradePrice": pays,
        "active": True,
        "closed": True,
        "umaResolutionStatus": "resolved",
        "closedTime": datetime.fromtimestamp(T0 + 9 * HOUR, UTC).isoformat(),
    }


@pytest.mark.parametrize("pays", [1, 0, 0.5])
@pytest.mark.parametrize("appended_at", [2 * HOUR, 3 * HOUR, 9 * HOUR])  # the venue clamps it to the period asked for
def test_the_payout_that_ends_a_series_never_reaches_a_strategy(tmp_path, pays, appended_at):
    points = [(0, 0.3, HOUR), (HOUR, 0.32, HOUR), (2 * HOUR - 9, 0.32, 0), (appended_at, pays, 0)]
    rows = [{"timestamp": int(T0 + at), "price": price, "resolution_seconds": width} for at, price, width in points]
    (series := tmp_path / "series.json").write_text(json.dumps({"token_id": YES, "data": rows}))
    (markets := tmp_path / "markets.json").write_text(json.dumps([resolved_market(pays)]))
    import_data([series], tmp_path / "history", markets=[markets])
    seen, closures = {}, []

    class Watcher(Strategy):
        def on_market(self, ctx):
            yes, no = ctx.outcomes
            if not yes.market.closed:
                assert (yes.market.payouts, yes.market.raw.keys() & {"outcomePrices", "lastTradePrice"}) == (
                    None,
                    set(),
                )
                seen.setdefault((yes.bid, yes.ask, no.ask), int(ctx.now.timestamp() - T0))
            if yes.ask == 0.31 and not yes.held:
                yield Buy(yes, price=yes.ask, shares=10)

        def on_closure(self, ctx, market):
            closures.append(int(ctx.now.timestamp() - T0))

    result = run(tmp_path / "history", strategy=Watcher)

    # An hour's price is known only at the hour's end.
    assert seen == {(0.29, 0.31, 0.71): HOUR, (0.31, 0.33, 0.69): 2 * HOUR - 9}
    assert (set(closures), float(result.summary["realized_pnl"])) == ({9 * HOUR}, pytest.approx(10 * pays - 3.1))


def harvest(days, folder):
    """The Harvester's backtest of these days of the London example's file."""
    (source := folder / "days.json").write_text(json.dumps({"markets": days}))
    prices, events = runpy.run_path(str(EXAMPLE))["convert"](source, folder)
    import_data([prices], folder / "history", markets=[events])
    return run(folder / "history", strategy="harvester")


def test_the_london_example_gives_the_harvester_an_event_to_trade(tmp_path):
    start = datetime(2026, 6, 9, 6, tzinfo=UTC).timestamp()
    buckets = [
        {
            "bucket": title,
            "yes_token": str(10**70 + 10 * place),
            "resolved_yes": place == 1,
            "history": [{"t": int(start + hour * HOUR), "p": price} for hour in range(3)],
        }
        for place, (title, price) in enumerate({"19°C": 0.2, "20°C": 0.4, "21°C": 0.3, "22°C or higher": 0.1}.items())
    ]
    day = {"date": "2026-06-10", "slug": "day", "title": "A day", "endDate": "2026-06-10T12:00:00Z", "buckets": buckets}

    result = harvest([day], tmp_path)

    shares = 10 / 0.91
    assert [fill[1:4] for fill in result.fills] == [("BUY", 0.91, pytest.approx(shares))]
    assert float(result.summary["realized_pnl"]) == pytest.approx(shares * (0.09 - 0.05 * 0.91 * 0.09), abs=1e-4)


def test_each_fill_in_real_london_prices_is_at_a_fresh_point_and_beyond_it(tmp_path, captures):
    days = json.loads(gzip.decompress((captures / "prices/london-weather-109-days.json.gz").read_bytes()))["markets"][
        :4
    ]
    points = [point for day in days for bucket in day["buckets"] for point in bucket["history"]]

    fills = harvest(days, tmp_path).fills

    assert {side for _, side, *_ in fills} == {"BUY", "SELL"}
    for at, side, price, *_ in fills:
        fresh = [1 - point["p"] for point in points if 0 <= T0 + at - point["t"] <= 6]
        assert any(0.01 <= round(price - no if side == "BUY" else no - price, 6) < 0.02 for no in fresh)
