"""`updown` and `maker` on the real books of one BTC window.

Its prices, its Gamma row and its reward terms are made up, so a profit here means nothing.
"""

import json
from random import Random

import pytest

from tests.kit import process

START = 1_776_816_000
SLUG = f"btc-updown-5m-{START}"
# The archive does not name its outcomes. The first ends bid at 0.99, and is called Up here.
TOKENS = [
    "39327110184724906690545821148183414832224062782460969169826610548819991310639",
    "70185630899601185587604849909583851214968263628583846260964185007520683306835",
]
MADE_UP_MARKET = {
    "id": "1",
    "conditionId": "0x" + "12" * 32,
    "question": "Bitcoin Up or Down, with made-up prices",
    "slug": SLUG,
    "outcomes": '["Up", "Down"]',
    "outcomePrices": '["1", "0"]',
    "clobTokenIds": json.dumps(TOKENS),
    "eventStartTime": "2026-04-22T00:00:00Z",
    "endDate": "2026-04-22T00:05:00Z",
    "closedTime": "2026-04-22T00:05:20Z",
    "orderPriceMinTickSize": 0.01,
    "feesEnabled": True,
    "feeSchedule": {"rate": 0.07, "exponent": 1, "takerOnly": True},
    "rewardsMinSize": 20,
    "rewardsMaxSpread": 4.5,
    "clobRewards": [{"rewardsDailyRate": 1000, "startDate": "2026-04-21", "endDate": "2500-12-31"}],
    "active": True,
    "closed": True,
    "umaResolutionStatus": "resolved",
}


def made_up_prices(drift):
    """A random walk, one point a second, from two minutes before the window."""
    random, price = Random(1), 75_000.0
    for second in range(-120, 300):
        price += random.gauss(drift if second > 0 else 0, 4)
        yield json.dumps({"at": START + second, "input": "btc", "value": round(price, 2)})


@pytest.fixture(scope="module")
def project(captures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("btc")
    (folder / "pm-engine.toml").write_text('[[strategy]]\nuse = "updown"\n')
    (folder / "event.json").write_text(json.dumps({"id": "1", "slug": SLUG, "markets": [MADE_UP_MARKET]}))
    parts = sorted((captures / "archives").glob("pmxt-btc-5m-*.csv.gz"))
    assert process.run("import", *parts, "--markets", "event.json", cwd=folder).returncode == 0
    return folder


def test_updown_takes_the_side_that_the_prices_favour_at_a_real_ask_and_is_paid_by_the_result(project):
    (project / "pm-engine.toml").write_text('[[strategy]]\nuse = "updown"\n')
    for name, drift, ask, pays in ("Up", 3, "0.35", 1), ("Down", -3, "0.65", 0):
        (project / "made-up.jsonl").write_text("\n".join(made_up_prices(drift)))
        result = json.loads(process.run("backtest", "--inputs", "made-up.jsonl", "--json", cwd=project).stdout)
        (order,) = result["orders"]
        assert (order["label"].split()[0], order["price"], result["frames"]) == (name, ask, 421_774)
        shares = 10 / float(ask)
        fee = 0.07 * shares * float(ask) * (1 - float(ask))
        assert float(result["realized_pnl"]) == pytest.approx(shares * pays - 10 - fee, abs=1e-4)


def backtest_maker(project, params):
    (project / "pm-engine.toml").write_text(f'[[strategy]]\nuse = "maker"\nparams = {{ {params} }}\n')
    return json.loads(process.run("backtest", "--json", cwd=project).stdout)


def test_maker_sits_out_so_short_a_market_by_default_and_otherwise_quotes_it(project):
    assert backtest_maker(project, "")["orders"] == []
    result = backtest_maker(project, "wind_down_minutes = 1, sell_off_minutes = 0.5, jump = 0.1, calm_seconds = 5")
    assert result["fills"] >= 20
    assert (result["positions"], result["reserved"], result["alerts"]) == ([], "0", [])
    assert 0 < float(result["estimated_rewards"]) < 1000 * 5 / (24 * 60)  # the made-up pool's part for five minutes
