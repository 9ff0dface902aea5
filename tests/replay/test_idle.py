"""A backtest skips what cannot change its result."""

import copy
import math
import os
from datetime import timedelta
from random import Random

import attrs
import pytest

from pm_engine import Buy, Idle, Sell, Stop, Strategy
from pm_engine.app.assembly import build_core, paper_rules
from pm_engine.config.settings_file import parse_settings
from pm_engine.engine.events import EventListed, SocketRead, WalletsRead
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.engine.records.feeds import PassedOver, WalletFill
from pm_engine.engine.records.ledger import Fill
from pm_engine.engine.records.markets import Rewards
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.paper import RewardEstimate
from pm_engine.engine.records.stops import StopRule
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.replay import HistoryPlayer, SpareBooks, SyncDriver
from pm_engine.engine.risk import marks
from pm_engine.engine.risk.valuation import Valuer
from pm_engine.engine.shards import Shard
from pm_engine.engine.strategy import StrategySpec
from pm_engine.strategies.basket import Basket
from pm_engine.strategies.copier import Copier
from pm_engine.strategies.dip import BuyTheDip
from pm_engine.strategies.harvester import Harvester, Policy
from pm_engine.strategies.maker import Maker
from pm_engine.strategies.patient import PatientBidder
from pm_engine.strategies.quoter import Quoter
from pm_engine.strategies.updown import UpDown
from pm_engine.testing import START
from tests.kit.tapes import T0, books, listed
from tests.replay.quiet_spells import LEADER, Choosing, Dabbler, History, Idling, Ticking

MORE_SEEDS = int(os.environ.get("PM_ENGINE_IDLE_SEEDS", "0"))
DAY = 86_400


class CountingDriver(SyncDriver):
    """Counts the times at which the core is given a turn."""

    turns = 0

    def run_pending(self, now):
        self.turns += 1
        super().run_pending(now)


def play(strategy, entries, *, skips_idle=True, recorded=False, **tables):
    """Returns every stored row with the time of its commit, and the driver."""
    settings, rows = parse_settings(tables), []
    specs, start = [StrategySpec.copying("strategy", strategy)], entries[0][0]
    shard = Shard(specs, paper_rules(settings), 1, start)
    core = build_core(settings, specs, Recovered(), start, shard=shard)
    spare = SpareBooks(shard.feed) if core.snapshot.follows_midway else None
    driver = CountingDriver(core, lambda batch: rows.extend((batch.at, row) for row in batch.rows), spare)
    HistoryPlayer(
        driver=driver,
        wants=lambda event: event.id != "b" or not core.snapshot.follows_wallets,
        states=lambda event_ids: (),
        refresh_seconds=None if recorded else settings.universe.refresh_seconds,
        keeps_outside=core.snapshot.follows_wallets,
        skips_idle=skips_idle,
    ).play(copy.deepcopy(entries), math.inf)
    return rows, driver


def harvester(seed):
    entry = Random(seed).choice((Policy("FAK"), Policy("GTC"), Policy("GTD", seconds=150)))
    return Harvester(min_rank=3, min_price=0.6, max_spread=0.2, dca_drop=0.02, initial_entry=entry, dca=entry)


# Each with the seeds that always run, and the seconds of its histories.
STRATEGIES = {
    "no on_tick": (Dabbler, 4, 1500),
    "on_tick": (Ticking, 1, 1000),
    "Idle": (Idling, 3, 1000),
    "select": (Choosing, 3, 1000),
    "harvester": (harvester, 1, 1000),
    "basket": (lambda seed: Basket(), 1, 400),
    "copier": (lambda seed: Copier([LEADER]), 1, 900),
    "dip": (lambda seed: BuyTheDip(), 1, 400),
    "maker": (lambda seed: Maker(calm_seconds=5), 1, 300),
    "patient": (lambda seed: PatientBidder(), 1, 300),
    "quoter": (lambda seed: Quoter(), 1, 200),
    "updown": (lambda seed: UpDown(), 1, 500),
}
CASES = [(name, seed) for name, (_, seeds, _) in STRATEGIES.items() for seed in range(seeds + MORE_SEEDS)]


def case_of(name, seed):
    """A strategy, a history, and the keywords for `play`."""
    make, _, seconds = STRATEGIES[name]
    rng = Random(f"{name} {seed}")
    recorded = rng.random() < 0.25
    keywords = {
        "recorded": recorded,
        "risk": rng.choice(({"max_daily_loss": 3}, {"max_daily_loss": 12}, {"max_drawdown": 15}, {})),
        "universe": {"refresh_seconds": rng.choice((60, 60, 7.3)), **rng.choice(({}, {}, {"min_hours_to_end": 3}))},
    }
    keywords["universe"]["on_demand"] = 2
    return make(seed), History(f"{name} {seed}", seconds, recorded=recorded).entries, keywords


@pytest.mark.parametrize(("name", "seed"), CASES)
def test_skipping_changes_nothing_that_is_stored(name, seed):
    strategy, entries, keywords = case_of(name, seed)
    every, _ = play(strategy, entries, skips_idle=False, **keywords)
    some, _ = play(strategy, entries, **keywords)

    assert not [row for _, row in every if isinstance(row, Alert) and row.code is AlertCode.STRATEGY_FAILED]
    for with_all, with_some in zip(every, some, strict=True):
        assert with_some == with_all


@pytest.mark.parametrize("seed", range(2 + MORE_SEEDS))
def test_marks_and_values_that_are_kept_are_those_that_would_be_worked_out_anew(monkeypatch, seed):
    strategy, entries, keywords = case_of("no on_tick", seed)
    kept, _ = play(strategy, entries, **keywords)
    monkeypatch.setattr(marks._EventMarks, "still_hold", lambda *_: False)
    open_profit = Valuer.open_profit
    monkeypatch.setattr(Valuer, "open_profit", lambda self, *given: open_profit(Valuer(self._universe), *given))
    assert play(strategy, entries, **keywords)[0] == kept


class Holder(Strategy):
    """Holds shares under a stop, and rests a sell."""

    def on_market(self, ctx):
        yes = ctx.outcomes[0]
        if yes.ask and not ctx.state:
            ctx.state["bought"] = True
            yield Buy(yes, price=yes.ask, shares=20)
            yield Stop(yes, below=0.3)

    def on_position(self, ctx, outcome):
        if outcome.sellable and not outcome.orders:
            yield Sell(outcome, price=0.9)


class IdleHolder(Holder):
    def on_tick(self, ctx):
        yield Idle()


class Bidder(Strategy):
    def on_market(self, ctx):
        if ctx.outcomes[0].bid == 0.41 and not ctx.outcomes[0].orders:
            yield Buy(ctx.outcomes[0], price=0.41, shares=20)


def led(at):
    terms = {"market_id": "market-0", "token_id": "yes-0", "side": Side.BUY, "price": 0.42, "shares": 100}
    return at, WalletsRead([WalletFill(id=str(at), wallet=LEADER, at=T0 + at, **terms)])


def only_offered(ask):
    return SocketRead(1, [BookSnapshot("yes-0", {}, {ask: 100})])


OPENING = (0, books(0.4, 0.42))
OUTSIDE = (0, EventListed(attrs.evolve(listed(2).event, id="b")))
REWARDED = (0, listed(rewards=Rewards(5000, 5, 0.05)))
# What seeded histories seldom reach, each with a kind of row that it must bring about.
STORIES = {
    "an event is followed in part": (Copier([LEADER]), [OUTSIDE, OPENING, led(5), led(500)], Fill),
    "a wallet's fill waits for a book": (Copier([LEADER]), [(0, listed()), led(100)], PassedOver),
    "a bid rests after many samples": (Bidder(), [REWARDED, OPENING, (200.1, books(0.41, 0.42))], RewardEstimate),
    "the price falls under a stop's offer": (
        Holder(),
        [(0, listed()), OPENING, (60, only_offered(0.29)), (200, only_offered(0.05))],
        StopRule,
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_skipping_changes_nothing_when(story):
    strategy, entries, kind = STORIES[story]
    entries = [(T0 + at, entry) for at, entry in [*entries, (510, SocketRead(0, []))]]
    every, some = (play(strategy, entries, skips_idle=skips, universe={"on_demand": 1})[0] for skips in (False, True))
    assert any(isinstance(row, kind) for _, row in every)
    assert some == every


def quiet_days(days, bid):
    entries = [(0, listed(2)), (0, books(0.4, 0.42)), (60, books(bid, 0.42)), (days * DAY, books(0.95, 0.96))]
    return [(T0 + at, entry) for at, entry in entries]


@pytest.mark.parametrize("bid", [0.4, 0.2], ids=["watching", "armed"])
@pytest.mark.parametrize("strategy", [Holder(), IdleHolder()], ids=["no on_tick", "Idle"])
def test_a_quiet_day_takes_a_few_turns_with_a_position_a_stop_and_an_order(strategy, bid):
    (_, short), (_, long) = (play(strategy, quiet_days(days, bid)) for days in (1, 101))
    assert long.core.snapshot.health(long.at).realized == 9_600_000
    assert long.turns - short.turns <= 100 * 6


def test_on_tick_is_called_every_second_unless_it_is_idle():
    calls = []

    class Sleeper(Strategy):
        def on_tick(self, ctx):
            calls.append(seconds := (ctx.now - START).total_seconds())
            if 1000 <= seconds < 5000:
                yield Idle(until=START + timedelta(seconds=4999.5))

    play(Sleeper(), [(T0, listed()), (T0, books(0.4, 0.42)), (T0 + 5002, books(0.4, 0.42))])
    assert calls == [*range(1, 1001), 5000, 5001, 5002]


def test_idle_is_refused_from_another_hook_and_without_a_time_zone():
    class Mistaken(Strategy):
        def on_market(self, ctx):
            yield Idle()

    rows, _ = play(Mistaken(), quiet_days(1, 0.4))
    assert any(isinstance(row, Alert) and "only on_tick may yield Idle" in row.text for _, row in rows)
    with pytest.raises(ValueError, match="time zone"):
        Idle(until=START.replace(tzinfo=None))
