"""Portfolio scope, `select`, the universe's figures, `ctx.portfolio` and `outcome.room`."""

from datetime import timedelta
from random import Random

import attrs
import pytest

from pm_engine import Buy, Exit, Strategy, Together
from pm_engine.testing import START, Sandbox, make_event, make_window


class Remote(Strategy):
    """Runs what the test has queued at the next public trade, and keeps what `on_market` is called for."""

    scope = "portfolio"

    def __init__(self):
        self.todo, self.changed, self.ticks = [], [], 0

    def __deepcopy__(self, memo):
        return self

    def on_trade(self, ctx):
        while self.todo:
            yield from self.todo.pop()(ctx) or ()

    def on_market(self, ctx):
        self.changed.append([outcome.token_id for outcome in ctx.changed])

    def on_tick(self, ctx):
        self.ticks += 1


class Choosy(Remote):
    wanted = (0,)

    def select(self, events):
        return [events[place] for place in self.wanted]


def sandbox(strategy, events=3, *, fee_rate=0, **settings):
    box = Sandbox(strategy, [make_event(fee_rate=fee_rate) for _ in range(events)], **settings)
    for market in range(events):
        box.quote(box.yes(market), 0.39, 0.40)
    return box


def run(box, strategy, work, market=0):
    strategy.todo.append(work)
    box.trade(box.yes(market), "BUY", 0.5, 0)


def read(box, strategy, look):
    seen = []
    run(box, strategy, lambda ctx: seen.append(look(ctx)))
    return seen[0]


def test_one_instance_is_called_for_what_changed_and_ticks_once():
    box = sandbox(strategy := Remote(), events=50)
    strategy.changed.clear()
    box.quote(box.yes(event=7), 0.30, 0.31)
    box.wait(3)
    assert (strategy.changed, strategy.ticks) == ([list(box.events[7].markets[0].token_ids)], 3)
    assert read(box, strategy, lambda ctx: (list(ctx.events), len(ctx.outcomes))) == (box.events, 100)
    assert read(box, strategy, lambda ctx: list(ctx.outcomes_of(box.events[2]))) == [box.yes(2), box.no(2)]
    assert read(box, strategy, lambda ctx: (ctx.outcome(box.no(4).token_id), ctx.outcome("x"))) == (box.no(4), None)


def test_it_runs_with_no_event_and_keeps_one_state_across_a_restart():
    class Counter(Strategy):
        scope = "portfolio"
        seen = []

        def on_tick(self, ctx):
            ctx.state["ticks"] = ctx.state.get("ticks", 0) + 1
            self.seen.append(ctx.state["ticks"])

    box = Sandbox(Counter(), [])
    box.wait(3)
    box.restart()
    box.wait(1)
    assert Counter.seen == [1, 2, 3, 3]  # the kill came before the third was stored


def test_ctx_event_says_what_to_use_in_its_place():
    box = sandbox(strategy := Remote())
    with pytest.raises(AssertionError, match=r"no ctx\.event\. Use ctx\.events, or outcome\.event"):
        read(box, strategy, lambda ctx: ctx.event)


def legs(box, *cash):
    return [Together(*(Buy(box.yes(n), price=0.40, cash=each, order_type="FAK") for n, each in enumerate(cash)))]


def test_legs_in_several_events_are_admitted_all_or_none_and_survive_a_restart():
    box = sandbox(strategy := Remote())
    run(box, strategy, lambda ctx: legs(box, 10, 10, 26))
    assert (box.orders, box.refusals) == ([], ["other_leg", "other_leg", "max_order"])
    run(box, strategy, lambda ctx: legs(box, 4, 8, 12))
    box.wait(3)
    box.restart()
    assert [box.yes(market).held for market in range(3)] == [10, 20, 30]


def test_an_event_strategy_that_reaches_into_another_event_is_told_of_the_scope():
    class Local(Remote):
        scope = "event"

    box = sandbox(strategy := Local())
    with pytest.raises(AssertionError, match='set scope = "portfolio"'):
        run(box, strategy, lambda ctx: legs(box, 4, 8))


@pytest.mark.parametrize("scope", ["event", "portfolio"])
def test_only_the_selected_events_are_followed_and_a_new_one_has_its_book_at_once(scope):
    box = sandbox(strategy := type("Choosy", (Choosy,), {"scope": scope})())
    assert (box.followed, box.core.snapshot.counters().books) == (box.events[:1], 2)
    strategy.wanted = (1, 2)
    strategy.changed.clear()
    box.wait(0.1)
    assert (box.followed, box.yes(1).ask) == (box.events[1:], 0.40)
    assert {token for call in strategy.changed for token in call} == {
        token for event in box.events[1:] for token in event.markets[0].token_ids
    }


def test_an_event_that_is_dropped_stays_for_selling_and_its_resting_buy_is_cancelled():
    box = sandbox(strategy := Choosy())
    buys = [Buy(box.yes(), price=0.40, shares=10), Buy(box.yes(), price=0.20, shares=10, tag="low")]
    run(box, strategy, lambda ctx: buys)
    box.wait(3)
    strategy.wanted = ()
    box.wait(1)
    box.wait(1)
    run(box, strategy, lambda ctx: buys[:1])
    assert ([order.state for order in box.orders], box.refusals) == (["FILLED", "CANCELLED"], ["exit_only"])
    assert (box.followed, box.yes().room) == (box.events[:1], 0)
    run(box, strategy, lambda ctx: [Exit(box.yes())])
    box.wait(10)
    assert (box.realized, box.followed) == (-0.1, [])


def test_an_events_state_is_kept_while_it_is_not_selected():
    box = sandbox(strategy := type("Choosy", (Choosy,), {"scope": "event"})())
    run(box, strategy, lambda ctx: ctx.state.update(mood="calm"))
    for strategy.wanted in [(), (0,)]:
        box.wait(0.1)
    assert read(box, strategy, lambda ctx: dict(ctx.state)) == {"mood": "calm"}


def test_an_intent_for_an_outcome_that_has_gone_is_counted_and_fails_nothing():
    box = sandbox(strategy := Choosy())
    stale = box.yes(0)
    strategy.wanted = (1,)
    box.wait(0.1)
    run(box, strategy, lambda ctx: [Buy(stale, price=0.4, shares=10), Buy(box.yes(1), price=0.4, shares=10)], market=1)
    assert [order.outcome for order in box.orders] == [box.yes(1)]
    assert box.core.snapshot.counters().funnel["skipped: its market is no longer followed"] == 1


def test_each_strategy_has_its_own_choice_of_a_shared_event():
    one, other = Choosy(), Choosy()
    other.wanted = (0, 1)
    box = sandbox({"one": one, "other": other})
    other.wanted = (1,)
    box.wait(0.1)
    one.changed.clear()
    other.changed.clear()
    box.quote(box.yes(0), 0.1, 0.2)
    assert (len(one.changed), other.changed, len(box.followed)) == (1, [], 2)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [(lambda events: 1 / 0, "ZeroDivisionError"), (lambda events: None, "not None"), (lambda events: ["a"], "not 'a'")],
)
def test_a_select_that_fails_keeps_its_last_choice_and_alerts(wrong, words):
    class Fickle(Remote):
        def select(self, events, now):
            return events[:1] if now == START else wrong(events)

    box = sandbox(Fickle(), strict=False)
    box.wait(1)
    assert [("failed in select" in alert, words in alert) for alert in box.alerts] == [(True, True)]
    assert box.followed == box.events[:1]


def test_select_is_offered_the_open_events_that_pass_the_figures_and_is_told_the_time():
    offered = []

    class Looker(Remote):
        def select(self, events, now):
            offered.append(([event.slug[-4:] for event in events], now))
            return events

    starts = [START + timedelta(minutes=minutes) for minutes in (-10, 0, 5, 30)]
    windows = [make_window("btc", start, volume_24h=100) for start in starts]
    windows.append(make_window("eth", volume_24h=99))
    box = Sandbox(Looker(), windows, universe={"max_hours_to_end": 0.5, "min_volume_24h": 100})
    assert offered == [([event.slug[-4:] for event in windows[1:3]], START)]
    box.wait(360)
    assert box.followed == windows[2:4]


def test_the_portfolio_shows_equity_exposure_positions_and_todays_profit():
    box = sandbox(strategy := Remote(), paper={"cash": 1000})
    run(box, strategy, lambda ctx: [Buy(box.yes(1), price=0.40, shares=50), Buy(box.yes(2), price=0.10, shares=50)])
    box.wait(3)
    box.quote(box.yes(1), 0.49, 0.50)
    box.wait(2)
    portfolio = read(box, strategy, lambda ctx: ctx.portfolio)
    assert (portfolio.equity, portfolio.exposure, portfolio.profit_today) == (1004.5, 25, 4.5)
    (position,) = portfolio.positions
    assert (position.token_id, position.shares, position.cost, position.value) == (box.yes(1).token_id, 50, 20, 24.5)
    box.wait(120)  # a gain counts for the day on which it has lasted
    box._now += 12 * 3600  # downtime, which is quicker than to wait
    box.restart()
    box.wait(2)
    assert read(box, strategy, lambda ctx: (ctx.portfolio.equity, ctx.portfolio.profit_today)) == (1004.5, 0)


@pytest.mark.parametrize("seed", range(20))
def test_buys_that_are_sized_by_their_room_are_never_refused_and_use_it_up(seed):
    random = Random(seed)
    risk = {key: random.uniform(5, most) for key, most in (("max_order", 40), ("max_market", 60), ("max_total", 150))}
    cash = random.uniform(20, 200)
    box = sandbox(strategy := Remote(), 4, fee_rate=random.choice([0, 0.07]), risk=risk, paper={"cash": cash})

    def spend(ctx):
        for outcome in random.sample(ctx.outcomes[::2] * 2, 8):
            if outcome.room >= 2.5:
                kind, price = random.choice([("FAK", 0.40), ("GTC", 0.40), ("GTC", 0.05)])
                yield Buy(outcome, price=price, cash=outcome.room, order_type=kind, tag=str(random.random()))

    for _ in range(8):
        run(box, strategy, spend)
        box.wait(random.choice([0, 3]))
    box.wait(3)
    assert box.refusals == []
    exposure = read(box, strategy, lambda ctx: ctx.portfolio.exposure)
    assert exposure > min(cash, risk["max_total"], 4 * risk["max_market"]) - 4 * 2.7


def test_room_comes_back_when_a_buy_is_refused():
    box = sandbox(strategy := Remote(), risk={"max_market": 30})
    rooms = []

    def too_much(ctx):
        yield Buy(box.yes(), price=0.40, cash=26)
        rooms.append(box.yes().room)

    run(box, strategy, too_much)
    assert (rooms, box.refusals, box.yes().room) == ([4], ["max_order"], 25)


def test_a_listings_figures_and_raw_row_can_be_read():
    event = make_event({"a": 0.5, "b": 0.5}, volume_24h=7, liquidity=2, rules="Text", raw_json='{"line": 1.5}')
    assert (event.volume_24h, event.liquidity, bool(event.markets[0].rewards)) == (14, 4, False)
    assert (event.markets[0].raw, attrs.evolve(event.markets[0], raw_json="{}").raw) == (
        {"description": "Text", "line": 1.5},
        {},
    )


def test_a_sandbox_refuses_a_misspelt_scope_as_a_run_does():
    class Misspelt(Remote):
        scope = "Portfolio"

    with pytest.raises(ValueError, match="scope"):
        Sandbox(Misspelt())
