"""Splits, merges and converts on paper: what they reserve, when they are refused, and how they are booked."""

import random
from collections import Counter

import attrs
import pytest

from pm_engine import Buy, Cancel, Convert, Exit, Merge, Sell, Split, Stop, Strategy
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import ExitPosition, SetHalt
from pm_engine.engine.records.ledger import Fill, Position
from pm_engine.testing import Sandbox, make_event
from tests.kit.stage import Stage

THREE = {"A": 0.5, "B": 0.3, "C": 0.2}


def buy(stage, outcome, price, shares=100, by="puppet"):
    stage.quote(outcome, round(price - 0.02, 2), price)
    stage.do(Buy(outcome, price=price, shares=shares), by=by)


def with_pairs(**settings):
    """100 pairs that cost $96."""
    stage = Stage(**settings)
    buy(stage, stage.yes(), 0.42)
    buy(stage, stage.no(), 0.54)
    return stage


def with_nos(event, prices=(0.5, 0.7), **settings):
    stage = Stage(event, **settings)
    for place, price in enumerate(prices):
        buy(stage, stage.no(place), price)
    return stage


def positions(stage):
    """The shares and cost of each open position, by token."""
    latest = {each.token_id: each for each in stage.published if isinstance(each, Position)}
    return {token: (each.shares / 1e6, each.cost / 1e6) for token, each in latest.items() if each.closed_at is None}


def loss(stage):
    return stage.core.snapshot.health(stage.now).loss / 1e6


def test_a_split_reserves_its_cash_at_once_and_shares_its_cost_by_the_midpoints():
    stage = Stage(paper={"cash": 100, "chain_seconds": 8})
    stage.ask(Split(stage.yes().market, shares=60))
    assert (stage.cash, stage.yes().room, [each.kind for each in stage.no().operations]) == (40, 40, ["split"])
    stage.ask(Buy(stage.yes(), price=0.30, cash=50))
    assert stage.refusals == ["not_enough_cash"]
    stage.wait(7.9)
    assert (stage.yes().held, stage.ended) == (0, [])
    stage.wait(0.2)
    assert positions(stage) == {"yes-0": (60, 24.6), "no-0": (60, 35.4)}
    assert (stage.yes().sellable, stage.yes().operations, stage.cash, loss(stage)) == (60, (), 40, 0)
    assert [(each.state, each.cash, each.realized) for each in stage.ended] == [("DONE", -60, 0)]


def test_a_merge_realizes_a_dollar_less_both_costs_and_does_not_move_equity():
    stage = with_pairs()
    before = loss(stage)
    stage.ask(Merge(stage.yes().market))
    assert (stage.yes().held, stage.yes().sellable) == (100, 0)
    stage.ask(Sell(stage.yes(), price=0.9, shares=10))
    assert stage.refusals == ["not_enough_shares"]
    stage.wait(6)
    assert (positions(stage), stage.realized, stage.cash, loss(stage)) == ({}, 4, 10_004, before)


def test_a_merge_leaves_shares_that_are_on_offer_or_unsettled():
    stage = with_pairs()
    stage.ask(Sell(stage.yes(), price=0.9, shares=30), Merge(stage.yes().market))
    stage.ask(Buy(stage.no(), price=0.54, shares=50))
    stage.wait(0.5)
    stage.ask(Merge(stage.yes().market), Merge(stage.yes().market, shares=1))
    stage.wait(6)
    assert ([each.shares for each in stage.operations], stage.refusals) == ([70], ["duplicate"])
    stage.ask(Merge(stage.yes().market, shares=1))
    assert stage.yes().refusal.reason == "not_enough_shares"


def test_yielding_merge_on_every_call_merges_each_pair_once_and_stores_nothing_else():
    class Merger(Strategy):
        def on_market(self, ctx):
            yield Merge(ctx.outcomes[0].market)

        on_tick = on_position = on_operation = on_market

        def on_trade(self, ctx):
            yield Split(ctx.outcomes[0].market, shares=10)

    box = Sandbox(Merger())
    box.quote(box.yes(), 0.40, 0.42)
    box.trade(box.yes(), "BUY", 0.42, 1)
    box.wait(60)
    assert [(each.kind, each.state) for each in box.operations] == [("split", "DONE"), ("merge", "DONE")]
    assert (box.refusals, box.cash, box.core.snapshot.counters().funnel["intents"]) == ([], 10_000, 2)


def test_answering_a_refusal_with_the_same_intent_does_not_loop():
    class Stubborn(Strategy):
        def on_trade(self, ctx):
            yield Split(ctx.outcomes[0].market, shares=1e6)

        on_operation = on_position = on_trade

    box = Sandbox(Stubborn())
    box.trade(box.yes(), "BUY", 0.42, 1)
    assert (box.core.snapshot.counters().funnel["max_order"], box.refusals) == (2, ["max_order"])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"risk": {"max_order": 49}}, "max_order"),
        ({"risk": {"max_market": 49}}, "max_market"),
        ({"risk": {"max_total": 49}}, "max_total"),
        ({"paper": {"cash": 49}}, "not_enough_cash"),
    ],
)
def test_a_split_counts_whole_against_each_limit(settings, reason):
    stage = Stage(**settings)
    stage.ask(Split(stage.yes().market, shares=50))
    assert (stage.refusals, stage.ended[0].state, stage.yes().operations) == ([reason], "REFUSED", ())
    assert (stage.no().refusal.reason, stage.yes().room) == (reason, 49)


@pytest.mark.parametrize("halt", HaltKind)
def test_every_halt_bars_a_split_and_only_the_lifecycle_halt_a_merge(halt):
    stage = with_pairs()
    stage.act(SetHalt(halt))
    stage.ask(Split(stage.yes().market, shares=5), Merge(stage.yes().market))
    stage.wait(6)
    merge = "REFUSED" if halt is HaltKind.LIFECYCLE else "DONE"
    assert {each.kind: each.state for each in stage.ended} == {"split": "REFUSED", "merge": merge}


def test_a_split_is_refused_where_the_operator_has_exited_either_outcome():
    stage = Stage()
    buy(stage, stage.no(), 0.60)
    stage.act(ExitPosition("no-0"))
    stage.wait(10)
    stage.ask(Split(stage.yes().market, shares=5))
    assert stage.refusals == ["operator_exit"]


def test_a_call_that_raises_keeps_its_merge_and_loses_its_split():
    stage = with_pairs(strict=False)
    stage.ask(Split(stage.yes().market, shares=5), Merge(stage.yes().market), "no intent")
    stage.wait(6)
    stage.ask(Split(stage.yes().market, shares=5))
    assert [each.reason.partition(":")[0] or each.kind for each in stage.ended] == [
        "strategy_failed",
        "merge",
        "strategy_failed",
    ]


def test_a_stop_that_only_watches_bars_no_merge_and_covers_what_is_left():
    stage = with_pairs()
    stage.ask(Stop(stage.no(), below=0.10), Merge(stage.yes().market, shares=60))
    stage.quote(stage.no(), 0.08, 0.09)
    stage.wait(40)
    assert (stage.refusals, stage.operations[0].state, stage.sales) == ([], "DONE", [(0.08, 40)])


@pytest.mark.parametrize("bid", [0.10, None])
def test_shares_whose_stop_is_armed_are_merged_only_once_it_is_lifted(bid):
    stage = with_pairs()
    stage.quote(stage.no(), bid, 0.54)
    stage.ask(Stop(stage.no(), below=0.10), Merge(stage.yes().market))
    assert (stage.refusals, stage.no().sellable) == (["stop_armed"], 100)
    stage.ask(Stop(stage.no(), below=None), Merge(stage.yes().market))
    stage.wait(6)
    assert stage.realized == 4


def test_a_fired_stop_that_waits_for_a_merge_says_so():
    stage = with_pairs(paper={"chain_seconds": 200})
    stage.ask(Merge(stage.yes().market), Exit(stage.no()))
    stage.wait(190)
    assert ["a merge or convert holds its shares" in alert for alert in stage.alerts] == [True]


def test_an_exit_refuses_a_convert_and_sells_only_what_an_earlier_merge_left():
    stage = with_pairs()
    stage.ask(Merge(stage.yes().market, shares=60), Exit(stage.no()), Convert(stage.no(), shares=5))
    stage.wait(10)
    assert (stage.refusals, stage.sales, positions(stage)) == (["leaving"], [(0.52, 40)], {"yes-0": (40, 16.8)})


def test_another_strategys_outcome_is_never_split_into_or_converted_into():
    stage = with_nos(make_event(THREE), names=("puppet", "other"))
    buy(stage, stage.yes(2, strategy="other"), 0.2, by="other")
    stage.ask(Split(stage.yes(2).market, shares=5), Convert(stage.no(0), stage.no(1)))
    assert stage.refusals == ["other_owner", "other_owner"]


def test_an_operation_outlives_a_restart_and_is_booked_once():
    stage = with_pairs()
    stage.ask(Merge(stage.yes().market, shares=50), Split(stage.yes().market, shares=10))
    stage.restart()
    assert (stage.yes().sellable, len(stage.yes().operations), stage.cash) == (50, 2, 10_000 - 96 - 10)
    stage.wait(6)
    stage.restart()
    stage.wait(6)
    assert (stage.yes().held, stage.cash) == (60, 10_000 - 96 + 50 - 10)


def test_a_closed_market_can_be_merged_until_it_is_resolved_and_its_payout_waits():
    stage = with_pairs()
    stage.close(stage.yes())
    stage.ask(Merge(stage.yes().market, shares=40), Split(stage.yes().market, shares=5))
    stage.close(stage.yes(), pays=1)
    stage.wait(10)
    assert (stage.refusals, stage.operations[0].state, stage.cash) == (["market_closed"], "DONE", 10_004)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_convert_carries_what_its_cash_did_not_cover_to_the_yeses_by_their_prices(version):
    stage = with_nos(make_event({**THREE, "D": 0.1}, version=version))
    stage.quote(stage.yes(2), 0.14, 0.16)
    stage.quote(stage.yes(3), 0.04, 0.06)
    stage.ask(Convert(stage.no(0), stage.no(1)))
    stage.wait(6)
    other = {"yes-other": (100, 0)} if version == "v2" else {}
    assert positions(stage) == {"yes-2": (100, 15), "yes-3": (100, 5), **other}
    assert (stage.realized, stage.cash, loss(stage)) == (0, 10_000 - 120 + 100, 2)


def test_a_convert_pays_its_fee_in_cash_and_in_shares():
    stage = with_nos(attrs.evolve(make_event(THREE), convert_fee=20_000))
    stage.ask(Convert(stage.no(0), stage.no(1), shares=50))
    stage.wait(6)
    assert positions(stage) == {"no-0": (50, 25), "no-1": (50, 35), "yes-2": (49, 11)}
    assert (stage.ended[0].cash, stage.core.snapshot.health(stage.now).fees) == (49, 1_000_000)


@pytest.mark.parametrize(("winner", "profit"), [(0, 5), (None, 105)])
def test_the_unlisted_other_is_held_at_nothing_and_pays_if_every_market_loses(winner, profit):
    stage = with_nos(make_event(THREE, version="v2"), prices=(0.5, 0.7, 0.75))
    stage.ask(Convert(*(stage.no(place) for place in range(3))))
    stage.wait(6)
    stage.restart()
    stage.wait(2)
    assert (positions(stage), stage.realized, loss(stage)) == ({"yes-other": (100, 0)}, 5, -5)
    assert "unlisted" in stage.act(ExitPosition("yes-other")).result
    for place in range(3):
        stage.close(stage.yes(place), pays=int(place == winner))
    stage.wait(3)
    assert (positions(stage), stage.realized, stage.alerts) == ({}, profit, [])


def test_a_placeholders_yes_takes_no_cost_and_is_paid_if_it_wins():
    event = make_event(THREE | {"Person D": 0.5})
    placeholder = attrs.evolve(event.markets[3], active=False)
    stage = with_nos(attrs.evolve(event, markets=(*event.markets[:3], placeholder), open_ended=True))
    stage.book(stage.yes(3), {}, {})
    stage.ask(Convert(stage.no(0), stage.no(1)))
    stage.wait(6)
    assert positions(stage) == {"yes-2": (100, 20), "yes-3": (100, 0)}
    assert loss(stage) == 20 - 40
    stage.close(stage.yes(3), pays=1)
    stage.wait(2)
    assert stage.realized == 100


def test_an_event_that_cannot_be_converted_says_why():
    stage = with_nos(attrs.evolve(make_event(THREE), neg_risk=False))
    stage.ask(Convert(stage.no(0), stage.no(1)))
    assert stage.ended[0].reason == "cannot_convert: the event is not neg-risk"


def test_a_malformed_operation_raises_where_it_is_written():
    stage = Stage(make_event(THREE))
    with pytest.raises(TypeError, match=r"outcome\.market"):
        Merge(stage.yes())
    with pytest.raises(ValueError, match="shares"):
        Split(stage.yes().market, shares=float("nan"))
    with pytest.raises(ValueError, match="only a market's No"):
        Convert(stage.yes(0), stage.no(1))
    with pytest.raises(ValueError, match="different markets"):
        Convert(stage.no(0), stage.no(0))
    stage.ask(Split(stage.yes().market, shares=-1))
    assert stage.refusals == ["too_small"]


@pytest.mark.parametrize("seed", range(12))
def test_random_operations_among_trades_and_restarts_keep_every_share_and_cent(seed):
    rng = random.Random(seed)
    version, fee = (("v1", 0), ("v1", 15_000), ("v2", 0))[seed % 3]
    event = attrs.evolve(make_event({**THREE, "D": 0.1}, version=version, fee_rate=0.05), convert_fee=fee)
    stage = Stage(event, paper={"cash": 400, "chain_seconds": 2})
    for _ in range(250):
        outcome, price = rng.choice((stage.yes, stage.no))(rng.randrange(4)), rng.randint(20, 80) / 100
        shares = round(rng.uniform(0.01, 40), 6)
        match rng.randrange(9):
            case 0 | 1:
                stage.ask(Split(outcome.market, shares=shares))
            case 2:
                stage.ask(Merge(outcome.market, shares=rng.choice([None, shares])))
            case 3 | 4:
                stage.ask(
                    Convert(*map(stage.no, rng.sample(range(4), rng.randint(1, 3))), shares=rng.choice([None, shares]))
                )
            case 5:
                stage.ask(Buy(outcome, price=price, shares=shares))
            case 6:
                stage.ask(Sell(outcome, price=price, shares=shares), *map(Cancel, outcome.orders))
            case 7:
                stage.quote(outcome, price - 0.02, price)
            case _ if rng.random() < 0.3:
                stage.restart()
        stage.wait(rng.expovariate(2))
        assert_ledger_holds(stage)
    assert {each.kind for each in stage.operations if each.done} == {"split", "merge", "convert"}

    stage.restart()
    stage.wait(5)
    winner = rng.randrange(4)
    owed = sum(payout(token_id, winner) * shares for token_id, shares in wallet_of(stage).items())
    cash = stage.cash
    for place in range(4):
        stage.close(stage.yes(place), pays=int(place == winner))
    stage.wait(5)
    assert (positions(stage), stage.realized) == ({}, pytest.approx(stage.cash - 400))
    assert stage.cash == pytest.approx(cash + owed / 1e6, abs=0.05)  # under a cent is not redeemed


def payout(token_id, winner):
    return token_id == f"yes-{winner}" or (token_id.startswith("no-") and token_id != f"no-{winner}")


def wallet_of(stage):
    """The shares that the fills and the finished operations come to, worked out from their terms alone."""
    held = Counter()
    for fill in {(each.order_id, each.trade_id): each for each in stage.published if isinstance(each, Fill)}.values():
        held[fill.token_id] += fill.shares if fill.side == "BUY" else -fill.shares
    for done in (each for each in stage.operations if each.state == "DONE"):
        shares = round(done.shares * 1e6)
        if done.kind == "convert":
            held.subtract({market.no_token: shares for market in done.markets})
            others = set(stage.event.yes_tokens) - {market.yes_token for market in done.markets}
            held.update(dict.fromkeys(others, shares - shares * stage.event.convert_fee // 10**6))
        else:
            held.update(dict.fromkeys(done.markets[0].token_ids, shares if done.kind == "split" else -shares))
    return {token_id: shares for token_id, shares in held.items() if shares}


def assert_ledger_holds(stage):
    ledger = stage.state.ledger
    costs = sum(position.cost for position in ledger.positions.values())
    assert {token_id: position.shares for token_id, position in ledger.positions.items()} == wallet_of(stage)
    assert ledger.account.cash_flow == ledger.account.realized - costs
    assert ledger.reserved == sum(each.reserved for each in (*ledger.open_orders.values(), *ledger.operations.values()))
    assert ledger.free_cash >= 0
    assert costs + ledger.reserved <= ledger.exposure == ledger.market_exposure.total()
    for token_id, position in ledger.positions.items():
        assert position.cost >= 0
        assert ledger.reserved_shares(token_id) <= position.sellable
