"""What a strategy can and cannot get from books that are made from coarse data."""

from random import Random

import pytest

from pm_engine import Buy, Cancel, Sell, Stop, Strategy
from pm_engine.adapters.history.codec import StoredChange
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.market_data import BookMaker
from pm_engine.engine.records.coarse import CoarseRules, Detail
from pm_engine.engine.records.feed import CoarseSnapshot, PriceSample, Print, QuoteSample
from pm_engine.engine.records.markets import Rewards
from tests.kit.coarse import listing, payout, played, prices, read, run, trades, write

MAKER, TAKER = True, False


def buy(price, shares=10, **terms):
    return lambda yes: Buy(yes, price=price, shares=shares, **terms)


def test_a_price_becomes_a_book_half_the_spread_away_on_each_side_and_outwards_on_the_tick(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.5, 10: 0.555, 20: 0.004, 30: 0.996}))

    assert run(tmp_path).quotes == [(0, 0.49, 0.51), (10, 0.54, 0.57), (20, None, 0.02), (30, 0.98, None)]
    assert run(tmp_path, paper={"spread": 0.1}).quotes[0] == (0, 0.45, 0.55)
    assert run(tmp_path, paper={"spread": 0}).quotes[:2] == [(0, 0.49, 0.51), (10, 0.55, 0.56)]


def test_the_result_first_says_that_the_data_is_coarse(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.5, 9: 0.5}))
    write(tmp_path, Detail.TRADES, trades({0: ("BUY", 0.5, 5)}, "yes-1"), market=1)

    assert run(tmp_path, paper={"spread": 0.04, "depth": 1500}).summary["notes"][0] == (
        "Coarse data: prices for 1 market, trades for 1 market, in place of whole books. Fills are estimates, which "
        "assume a spread of at least $0.04 (paper.spread) and 1,500 shares a side each hour (paper.depth)."
    )
    assert "trades" not in run(tmp_path, universe={"tags": [], "slug_contains": ["event-0"]}).summary["notes"][0]


@pytest.mark.parametrize("table", [{"spread": -0.01}, {"spread": 2}, {"depth": 0}])
def test_an_impossible_spread_or_depth_is_refused(tmp_path, table):
    write(tmp_path, Detail.PRICES, prices({0: 0.5}))
    with pytest.raises(RefusedError, match=f"paper.{next(iter(table))}"):
        run(tmp_path, paper=table)


def test_an_order_at_a_fresh_price_pays_the_ask_and_the_fee(tmp_path):
    write(tmp_path, Detail.PRICES, [*prices({0: 0.49}), (60, payout(1))], fee_rate=0.04)

    result = run(tmp_path, {1: buy(0.6)})

    assert result.fills == [(1, "BUY", 0.5, 10, TAKER)]
    assert float(result.summary["realized_pnl"]) == 10 - 5 - 10 * 0.04 * 0.5 * 0.5


@pytest.mark.parametrize("order_type", ["GTC", "FAK", "FOK"])
def test_an_order_at_an_old_price_trades_at_the_next_one(tmp_path, order_type):
    write(tmp_path, Detail.PRICES, prices({0: 0.3, 60: 0.59, 70: 0.59}))

    assert [fill[:3] for fill in run(tmp_path, {30: buy(0.6, order_type=order_type)}).fills] == [(60, "BUY", 0.6)]
    assert run(tmp_path, {30: buy(0.31, order_type=order_type)}).fills == []


def test_a_waiting_order_keeps_its_terms(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.3, 60: 0.4, 120: 0.2, 130: 0.2}))

    def cancel(yes):
        return Cancel(yes.orders[0])

    assert run(tmp_path, {30: buy(0.31)}).fills == [(120, "BUY", 0.31, 10, MAKER)]
    assert run(tmp_path, {30: buy(0.31, order_type="FAK")}).fills == []
    assert run(tmp_path, {30: buy(0.5), 40: cancel}).fills == []
    assert run(tmp_path, {30: buy(0.5, post_only=True)}).fills == []
    # At the next price, its cash would buy more shares than there are.
    assert run(tmp_path, {70: buy(0.41, 20, order_type="FOK")}, paper={"depth": 25}).fills == []


def test_an_immediate_order_that_waits_is_still_on_its_way(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.3, 60: 0.4, 70: 0.4}))
    states = []

    def look(yes):
        states.extend(order.state for order in yes.orders)
        return []

    orders = run(tmp_path, {30: buy(0.31, order_type="FAK"), 40: look}).summary["orders"]

    assert [*states, orders[0]["state"]] == ["NEW", "REJECTED"]


def test_an_immediate_order_cannot_be_taken_back_while_it_waits(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.3, 200: 0.2, 210: 0.2}))

    result = run(tmp_path, {30: buy(0.31, order_type="FAK"), 40: lambda yes: Cancel(yes.orders[0])})

    assert ([fill[:3] for fill in result.fills], result.summary["alerts"]) == ([(200, "BUY", 0.21)], [])


@pytest.mark.parametrize("ending", [payout(1), read(PriceSample("yes-9", 0.5))])
def test_nothing_trades_after_the_last_point_and_no_order_is_left_open(tmp_path, ending):
    write(tmp_path, Detail.PRICES, [*prices({0: 0.3}), (60, ending)])

    result = run(tmp_path, {30: buy(0.9, order_type="FAK"), 40: buy(0.9, tag="again")})

    assert (result.fills, [order["state"] for order in result.summary["orders"]]) == ([], ["CANCELLED"] * 2)


def test_depth_comes_back_only_after_an_hour_wherever_the_price_goes(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.1, 60: 0.12, 120: 0.1, 3700: 0.1, 3710: 0.1}))
    steps = {at: buy(0.13, 30, order_type="FAK") for at in (1, 61, 121, 3701)}

    fills = run(tmp_path, steps, paper={"depth": 25}).fills

    assert fills == [(1, "BUY", 0.11, 25, TAKER), (3701, "BUY", 0.11, 25, TAKER)]


def test_a_resting_order_fills_at_its_own_price_and_only_once_the_ask_is_past_it(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.5, 20: 0.4, 40: 0.39, 60: 0.2, 70: 0.2}))

    assert run(tmp_path, {1: buy(0.4, 30)}, paper={"depth": 20}).fills == [(60, "BUY", 0.4, 20, MAKER)]


def test_a_stop_sells_at_the_price_after_a_jump_and_not_at_its_own(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.9, 100: 0.5, 200: 0.3, 300: 0.3}))

    fills = run(tmp_path, {1: lambda yes: [buy(0.91)(yes), Stop(yes, below=0.7)]}).fills

    assert [(at // 100, side, price) for at, side, price, *_ in fills] == [(0, "BUY", 0.91), (2, "SELL", 0.29)]


def test_trades_confirm_a_stop_and_it_sells_where_a_taker_sold(tmp_path):
    falls = {100: ("SELL", 0.66, 50), 101: ("SELL", 0.65, 50), 140: ("BUY", 0.7, 5)}
    write(tmp_path, Detail.TRADES, trades({0: ("BUY", 0.72, 50), **falls}))

    fills = run(tmp_path, {1: lambda yes: [buy(0.73)(yes), Stop(yes, below=0.7)]}).fills

    assert fills[1:] == [(101, "SELL", 0.64, 10, TAKER)]


class BuysLowSellsHigh(Strategy):
    def on_market(self, ctx):
        yes = ctx.outcomes[0]
        if yes.orders:
            return
        if yes.sellable and yes.bid > 0.5:
            yield Sell(yes, price=yes.bid, order_type="FAK")
        elif not yes.held and yes.ask < 0.5:
            yield Buy(yes, price=yes.ask, shares=10, order_type="FAK")


def test_the_bounce_between_bid_and_ask_cannot_be_traded(tmp_path):
    bounce = {at: ("BUY", 0.55, 50) if at % 20 else ("SELL", 0.45, 50) for at in range(0, 100, 10)}
    write(tmp_path, Detail.TRADES, trades(bounce))

    result = run(tmp_path, strategy=BuysLowSellsHigh)

    assert (result.fills, result.summary["funnel"]["ended_unfilled"]) == ([], 5)


def test_a_trade_offers_no_more_than_its_own_shares_in_either_outcome(tmp_path):
    write(tmp_path, Detail.TRADES, trades({0: ("SELL", 0.7, 8), 9: ("SELL", 0.1, 8)}, "no-0"))

    assert run(tmp_path, {1: buy(0.5, 20, order_type="FAK")}).fills[0] == (1, "BUY", 0.31, 8, TAKER)


def test_a_trade_fills_a_resting_order_only_if_it_is_past_its_price(tmp_path):
    sales = {0: ("SELL", 0.5, 50), 10: ("SELL", 0.4, 900), 20: ("SELL", 0.39, 6), 30: ("BUY", 0.5, 5)}
    write(tmp_path, Detail.TRADES, trades(sales))

    assert run(tmp_path, {1: buy(0.4)}).fills == [(20, "BUY", 0.4, 6, MAKER)]


def test_a_trade_of_unknown_side_has_a_whole_spread_on_each_side(tmp_path):
    write(tmp_path, Detail.PRICES, [(0, read(PriceSample("no-0", 0.4, traded=True)))])

    assert run(tmp_path).quotes == [(0, 0.58, 0.62)]


def test_a_small_trade_does_not_make_a_position_look_worthless(tmp_path):
    write(tmp_path, Detail.TRADES, trades({0: ("BUY", 0.4, 50), 10: ("SELL", 0.4, 1), 60: ("SELL", 0.4, 1)}))

    summary = run(tmp_path, {1: buy(0.41, 50)}, risk={"max_loss": 5}).summary

    assert (summary["halts"], float(summary["max_drawdown"])) == ([], 1)


def test_quotes_are_the_book_with_their_own_sizes_or_the_depth(tmp_path):
    quotes = [QuoteSample("no-0", 0.6, 0.7, 12), QuoteSample("yes-0", None, 0.2), QuoteSample("yes-0", 0.5, 0.4)]
    write(tmp_path, Detail.QUOTES, [(10 * place, read(quote)) for place, quote in enumerate(quotes)])

    result = run(tmp_path, {1: buy(0.4, 20, order_type="FAK"), 11: buy(0.2, 50, order_type="FAK")}, paper={"depth": 30})

    assert result.quotes == [(0, 0.3, 0.4), (10, None, 0.2), (20, None, None)]
    assert result.fills == [(1, "BUY", 0.4, 12, TAKER), (11, "BUY", 0.2, 18, TAKER)]


def test_changes_with_no_snapshot_give_the_known_levels_under_the_stated_best_prices(tmp_path):
    changes = [
        StoredChange("yes-0", 0.38, 700, "SELL", 0.35, 0.38),
        StoredChange("no-0", 0.69, 40, "SELL", 0.62, 0.65),
        StoredChange("yes-0", 0.41, 9, "SELL", 0.31, 0.41),
    ]
    write(tmp_path, Detail.CHANGES, [(at, read(change)) for at, change in enumerate(changes)])

    assert [(book.bids, book.asks) for _, book in played(tmp_path, CoarseSnapshot)[::2]] == [
        ({0.35: 100}, {0.38: 700}),
        ({0.35: 100, 0.31: 40}, {0.38: 700}),
        ({0.31: 40}, {0.41: 9}),
    ]
    assert run(tmp_path).summary["notes"][0].startswith("Coarse data: partial books for 1 market")


def test_no_rewards_are_earned_against_a_made_book(tmp_path):
    write(tmp_path, Detail.PRICES, prices({0: 0.5, 200: 0.5}), rewards=Rewards(5000, 5, 0.05))

    summary = run(tmp_path, {1: buy(0.49, 40)}).summary

    assert summary["funnel"]["admitted"] == 1
    assert not float(summary["estimated_rewards"])


def test_a_strategy_that_selects_its_events_late_gets_the_old_book_as_old(tmp_path):
    class Late(Strategy):
        def select(self, events):
            return events if len(events) > 1 else []

        def on_market(self, ctx):
            if ctx.event.id == "event-0" and not ctx.state:
                ctx.state["bought"] = True
                yield buy(0.9)(ctx.outcomes[0])

    write(tmp_path, Detail.PRICES, prices({0: 0.3, 200: 0.6, 210: 0.6}))
    write(tmp_path, Detail.PRICES, prices({30: 0.5}, "yes-1"), market=1)

    assert run(tmp_path, strategy=Late).fills == [(200, "BUY", 0.61, 10, TAKER)]


@pytest.mark.parametrize("seed", range(3))
def test_what_is_seen_and_filled_does_not_depend_on_later_data(tmp_path, seed):
    rng = Random(seed)
    series = {at: rng.randint(30, 70) / 100 for at in range(0, 400, 20)}
    steps = {at: buy(rng.randint(30, 70) / 100, 5, tag=str(at)) for at in rng.sample(range(1, 200), 12)}
    results = []
    for ending in (0.02, 0.98):
        (folder := tmp_path / str(ending)).mkdir()
        future = dict.fromkeys(range(220, 400, 20), ending)
        write(folder, Detail.PRICES, [*prices(series | future), (400, payout(round(ending)))])
        result = run(folder, steps)
        results.append([row for row in (*result.quotes, *result.fills) if row[0] < 220])

    assert results[0] == results[1]
    assert any("BUY" in row for row in results[0])


@pytest.mark.parametrize("seed", range(5))
def test_made_books_mirror_each_other_and_are_never_crossed(seed):
    rng = Random(seed)
    maker = BookMaker(listing().event.markets[0], CoarseRules(rng.choice([0, 0.02, 0.5])))
    for now in range(400):
        token, side = rng.choice(["yes-0", "no-0"]), rng.choice(["BUY", "SELL"])
        price, bid, ask = (rng.randint(1, 999) / 1000 for _ in range(3))
        change = StoredChange(token, price, rng.choice([0, 7]), side, rng.choice([bid, 0, None]), rng.choice([ask, 1]))
        others = [PriceSample(token, price), Print(token, side, price, 7), QuoteSample(token, bid, ask)]
        yes, no = maker.make([change if now % 20 < 15 else rng.choice(others)], now)

        assert max(yes.bids, default=0) < min(yes.asks, default=1)
        assert all(0 < price < 1 and shares > 0 for price, shares in (yes.bids | yes.asks).items())
        assert {round(1 - price, 6): shares for price, shares in yes.asks.items()} == no.bids
