"""An engine on paper whose markets, inputs and clock a test moves by hand."""

import copy
import json
import sqlite3
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs

from pm_engine.adapters.store.sqlite import SqliteStore
from pm_engine.app.assembly import build_core, paper_rules
from pm_engine.config.settings_file import parse_settings, suggest
from pm_engine.engine.amounts import MICRO
from pm_engine.engine.effects import Batch
from pm_engine.engine.events import (
    DiscoveryEnded,
    EventListed,
    PaperVenueReset,
    PhaseEntered,
    SocketRead,
    StatesLoaded,
)
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.feed import BookSnapshot, Fact, Print
from pm_engine.engine.records.feeds import PassedOver
from pm_engine.engine.records.markets import Event, Listing, Market
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.orders import Order, Side, Signal
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.stored import OutboxEvent
from pm_engine.engine.records.strategies import Noted
from pm_engine.engine.replay import SpareBooks, SyncDriver
from pm_engine.engine.shard_messages import FollowEvent
from pm_engine.engine.shards import Shard
from pm_engine.engine.strategy import (
    Input,
    OperationView,
    OrderView,
    Outcome,
    PriceFeed,
    Strategy,
    StrategySpec,
    Stream,
    given_value,
    view_operation,
    view_order,
)
from pm_engine.testing.events import START, make_event, told_apart

OBSERVER = "observer"
POINT_GAP_SECONDS = 1e-6  # between prices that are supplied at one moment, as a time holds only one


class Sandbox:
    """An engine on paper for a test, whose books, inputs and clock you move by hand.

    `strategy` is one object, or several in a dict by name. `event` is one event or a list, by default `make_event()`.
    Other keywords are tables of the settings, such as `risk={"max_order": 5}`. A strategy's exception fails the test,
    unless `strict` is off.
    """

    def __init__(
        self,
        strategy: Strategy | Mapping[str, Strategy],
        event: Event | Sequence[Event] | None = None,
        *,
        strict: bool = True,
        **settings: Any,
    ) -> None:
        named = {type(strategy).__name__: strategy} if isinstance(strategy, Strategy) else strategy
        self._given = [event or make_event()] if event is None or isinstance(event, Event) else list(event)
        self._events = {each.id: each for each in told_apart(self._given)}
        self.published: list[OutboxEvent] = []  # Internal. All that was stored, in order
        self._noted: list[Noted] = []
        self._specs = [StrategySpec.copying(name, made) for name, made in named.items()]
        self._settings, self._strict = parse_settings(settings), strict
        self._store = SqliteStore(sqlite3.connect(":memory:", isolation_level=None), Path(":memory:"), "paper")
        self._now = START.timestamp()
        self._books: dict[str, tuple[dict[float, float], dict[float, float]]] = {}
        self._supplied = 0
        self._priced_at: dict[str, float] = {}
        # It follows everything, so that a test can name an outcome that its strategy does not follow.
        self._observer = Shard([StrategySpec(OBSERVER, Strategy)], paper_rules(self._settings), 0, self._now)
        self.restart()

    @property
    def events(self) -> list[Event]:
        """Its events, as they were last listed."""
        return list(self._events.values())

    @property
    def event(self) -> Event:
        """The first of `events`."""
        return self.events[0]

    @property
    def followed(self) -> list[Event]:
        """The events that a strategy follows now, by its `select` or after a wallet's trade."""
        return self.core.snapshot.followed_events()

    @property
    def now(self) -> datetime:
        """The sandbox's time, which only `wait` moves."""
        return datetime.fromtimestamp(self._now, UTC)

    def yes(self, market: int = 0, *, event: Event | int | None = None, strategy: str | None = None) -> Outcome:
        """A market's first outcome, as the strategy sees it now: `held`, `orders`, `cost` and the rest.

        Markets are counted from 0, within `event` if it is given, and otherwise through all the events.
        """
        events = self.events if event is None else [self._event(event)]
        markets = [each for listed in events for each in listed.markets]
        return self._outcome(markets[market].token_ids[0], strategy)

    def no(self, market: int = 0, *, event: Event | int | None = None, strategy: str | None = None) -> Outcome:
        """A market's second outcome. The arguments are as for `yes`."""
        return self.yes(market, event=event, strategy=strategy).complement

    @property
    def orders(self) -> list[OrderView]:
        """Every order that was admitted, oldest first, as it stands now."""
        latest = {record.id: record for record in self.published if isinstance(record, Order)}
        return [view_order(order, self._outcome(order.token_id, order.strategy)) for order in latest.values()]

    @property
    def operations(self) -> list[OperationView]:
        """Every split, merge and convert that was admitted, oldest first, as it stands now."""
        latest = {each.id: each for each in self.published if isinstance(each, Operation) and not each.refusal}
        return [view_operation(operation, self._events[operation.event_id]) for operation in latest.values()]

    @property
    def refusals(self) -> list[str]:
        """The reason of each refusal that was logged."""
        return [str(each.refusal) for each in self.published if isinstance(each, Signal | Operation) and each.refusal]

    @property
    def alerts(self) -> list[str]:
        """The text of each alert, oldest first."""
        return [record.text for record in self.published if isinstance(record, Alert)]

    @property
    def passed_over(self) -> list[str]:
        """The reason for each trade of a followed wallet that the strategy was not told of."""
        return [record.reason for record in self.published if isinstance(record, PassedOver)]

    @property
    def notes(self) -> list[dict[str, Any]]:
        """The figures of each note that was stored, oldest first. Unless an order goes with it, that takes a tick."""
        return [json.loads(record.json) for record in self._noted]

    @property
    def halts(self) -> list[str]:
        """The names of the halts in force."""
        return list(map(str, self.core.snapshot.halts))

    @property
    def cash(self) -> float:
        """Dollars that no order or split has reserved."""
        return self.core.snapshot.health(self._now).free_cash / MICRO

    @property
    def realized(self) -> float:
        """The profit that has been realized, in dollars, after fees."""
        return self.core.snapshot.health(self._now).realized / MICRO

    def quote(self, outcome: Outcome, bid: float | None, ask: float | None, size: float = 1000) -> None:
        """Replace the outcome's book with one bid and one ask, each of `size` shares. None leaves that side empty."""
        self.book(outcome, {bid: size} if bid else {}, {ask: size} if ask else {})

    def book(self, outcome: Outcome, bids: Mapping[float, float], asks: Mapping[float, float]) -> None:
        """Replace the book with these sizes by price. The complement's book mirrors it."""
        self._books[outcome.token_id] = _mirror(_mirror(bids)), _mirror(_mirror(asks))  # and so rounded
        self._books[outcome.complement.token_id] = _mirror(asks), _mirror(bids)
        self.feed(self._snapshots(outcome.market))

    def trade(self, outcome: Outcome, side: str, price: float, shares: float) -> None:
        """Someone else trades: `side` is the taker's, "BUY" or "SELL". The book stays as it is."""
        self.feed([Print(outcome.token_id, Side(side.upper()), price, shares)])

    def supply(
        self, name: str, value: Any, *, event: Event | int | None = None, age: float = 0, strategy: str | None = None
    ) -> None:
        """Give a declared input a value that is `age` seconds old. The sandbox runs no fetch, stream or feed.

        - For an `Input` or a `Stream`: anything that JSON can hold. It is for `event`, or else for all.
        - For `feeds.price`: a number.
        - For `feeds.wallets`: `{"outcome": box.yes(), "side": "BUY", "price": 0.4, "shares": 100}`, which may also have
          "id" and "wallet". It needs "wallet" if the input follows several.
        - For `feeds.scores`: `{"score": "1-0", "live": True}`, or any other fields of a `Game`.
        """
        spec = self._spec(strategy)
        if (declared := spec.inputs.get(name)) is None:
            raise ValueError(f"{spec.name} has no input called {name!r}. {suggest(name, spec.inputs)}")
        about = None if event is None else self._event(event)
        if isinstance(value, Mapping) and isinstance(outcome := value.get("outcome"), Outcome):
            about = self._events[outcome.event.id]
            value = {**value, "outcome": outcome.name, "token": outcome.token_id}
        elif len(self._events) == 1 and (not isinstance(declared, Input | Stream) or declared.per_event):
            about = self.event
        at = self._now - age
        if isinstance(declared, PriceFeed) and not age:
            at = self._priced_at[name] = max(at, self._priced_at.get(name, 0) + POINT_GAP_SECONDS)
        self._supplied += 1
        read = given_value(spec.name, name, declared, value, at, event=about, fill_id=f"fill-{self._supplied}")
        self._driver.submit(read, self._now)

    def feed(self, facts: Sequence[Fact]) -> None:
        """Internal. Deliver what one read of the market socket brought."""
        self._observer.receive(SocketRead(0, copy.deepcopy(facts)), self._now)
        self._driver.submit(SocketRead(len(facts), facts), self._now)

    def relist(self, event: Event) -> None:
        """List a new event, or a changed copy of a known one, such as one with other prices and so other ranks."""
        self._events[event.id] = event
        self._discover()

    def close(self, outcome: Outcome, *, pays: float | None = None) -> None:
        """Close the outcome's market. With `pays`, resolve it too: 1 if this outcome wins, 0 if it loses, or 0.5."""
        payouts = None if pays is None else (pays, 1 - pays)
        if payouts and outcome.token_id != outcome.market.token_ids[0]:
            payouts = payouts[1], payouts[0]
        closed = attrs.evolve(outcome.market, closed=True, payouts=payouts)
        event = self._events[outcome.event.id]
        markets = tuple(closed if market.id == closed.id else market for market in event.markets)
        self.relist(attrs.evolve(event, markets=markets))

    def wait(self, seconds: float) -> None:
        """Let time pass: ticks come, orders arrive, and fills settle."""
        end = self._now + seconds
        self._driver.run_pending(self._now)
        while self._now < end:
            self._now = min(end, self._now + self._settings.universe.refresh_seconds)
            self._driver.advance(self._now)
            self._discover()

    def restart(self) -> None:
        """Kill the engine and start it again. Positions and `ctx.state` survive; resting orders do not."""
        now, recovered = self._now, self._store.recover()
        self._shard = Shard(self._specs, paper_rules(self._settings), recovered.run, now)
        self.core = build_core(self._settings, self._specs, recovered, now, shard=self._shard)
        self._driver = SyncDriver(self.core, self._commit, SpareBooks(self._shard.feed))
        self.core.receive(PaperVenueReset(), now)
        self._discover()
        self.core.receive(PhaseEntered(Phase.RUNNING), now)
        self.feed(
            [snapshot for event in self.events for market in event.markets for snapshot in self._snapshots(market)]
        )

    def _snapshots(self, market: Market) -> list[BookSnapshot]:
        sides = {token_id: self._books.get(token_id, ({}, {})) for token_id in market.token_ids}
        return [BookSnapshot(token_id, dict(bids), dict(asks)) for token_id, (bids, asks) in sides.items()]

    def _discover(self) -> None:
        """One whole reading of the listings. The universe has every event, unless the settings name some."""
        universe = self._settings.universe
        names_some = universe.tags or universe.series or universe.slug_contains
        self.core.receive(StatesLoaded(self._store.strategy_states(list(self._events))), self._now)
        for event in self.events:
            observer = frozenset([OBSERVER])
            self._observer.receive(FollowEvent(Listing(event), {}, observer, frozenset()), self._now)
            outside = bool(names_some) and not universe.filter.passes_names(event)
            self._driver.submit(EventListed(event, outside=outside), self._now)
        self._driver.submit(DiscoveryEnded(list(self._events)), self._now)

    def _spec(self, strategy: str | None) -> StrategySpec:
        for spec in self._specs:
            if strategy in (None, spec.name):
                return spec
        raise ValueError(f"the sandbox has no strategy called {strategy}")

    def _event(self, event: Event | int) -> Event:
        """An event as it was last listed, by its place or by the object that the test has of it."""
        if isinstance(event, int):
            return self.events[event]
        place = next((place for place, given in enumerate(self._given) if given is event), None)
        return self._events[event.id] if place is None else self.events[place]

    def _outcome(self, token_id: str, strategy: str | None) -> Outcome:
        binding = self._shard.binding(token_id, self._spec(strategy).name) or self._observer.binding(token_id, OBSERVER)
        assert binding
        return binding.outcome

    def _commit(self, batch: Batch) -> None:
        self._store.commit(batch)
        self.published += batch.published
        self._noted += [row for row in batch.rows if isinstance(row, Noted)]
        for record in batch.published:
            if self._strict and isinstance(record, Alert) and record.code == AlertCode.STRATEGY_FAILED:
                raise AssertionError(record.text)


def _mirror(levels: Mapping[float, float]) -> dict[float, float]:
    return {round(1 - price, 6): size for price, size in levels.items()}
