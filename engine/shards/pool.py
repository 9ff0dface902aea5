"""Spreads events over shards in worker processes.

The pool passes each message on to the worker that it concerns. It also keeps the latest of all that a shard was told
or has reported, so that it can bring a new worker to where a dead one stood. The core restores its inputs.

Portfolio strategies live on the first shard, so every event that one of them could take goes there.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import attrs

from pm_engine.engine.events import BooksAsked, MarketEvent, PhaseEntered
from pm_engine.engine.records.feed import NO_QUOTE, BestQuotes, BookSnapshot
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.orders import Order, Signal
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.refusals import Reason, Refusal
from pm_engine.engine.records.shard_output import UNFOLLOWED, ShardCounters, ShardOutput
from pm_engine.engine.records.stops import StopProgress, StopRule
from pm_engine.engine.records.strategies import ALL_EVENTS, StrategyState
from pm_engine.engine.records.strategy_status import total_tallies
from pm_engine.engine.shard_messages import (
    DeclareInputs,
    EndExit,
    FollowEvent,
    HoldBack,
    OpenPortfolios,
    ReleaseEvent,
    RenewListing,
    RestateBooks,
    RestoreStops,
    SendOnPaper,
    SetParams,
    ShardMessage,
    ShardReply,
    ShardRequest,
    ShardStatus,
    ShowAccount,
    ShowInput,
    ShowQuotesAgain,
    ShowRecords,
    ShowRefusal,
    TakeOverStop,
    TellFill,
)
from pm_engine.engine.strategy.account import AccountState
from pm_engine.engine.strategy.spec import StrategySpec
from pm_engine.engine.util.timed import NEXT_TICK


@attrs.define(eq=False)
class RemoteShard:
    """One worker's shard, as the pool knows it."""

    number: int
    unsent: list[ShardMessage | RestateBooks] = attrs.Factory(list)
    unanswered: int = 0  # messages, the unsent included
    up: bool = False
    markets: int = 0
    status: ShardStatus = attrs.Factory(ShardStatus)
    quotes: dict[str, BestQuotes] = attrs.Factory(dict)
    bids: dict[str, Mapping[float, float]] = attrs.Factory(dict)  # of the tokens that are held
    # By token, the messages that it has yet to answer, up to the one by which the operator changes that stop.
    stops_changing: dict[str, int] = attrs.Factory(dict)

    def send(self, message: ShardMessage | RestateBooks) -> None:
        self.unsent.append(message)
        self.unanswered += 1


@attrs.define
class _ShardedEvent:
    """All that a new worker would have to be told of one event."""

    remote: RemoteShard
    followed: FollowEvent  # the latest, with the latest states
    markets: int  # when it was first followed, which is what it adds to its shard's load
    joined_at: dict[tuple[str, str], float] = attrs.Factory(dict)  # since when it is followed, by strategy and market
    open_records: dict[str, Order | Position | Operation] = attrs.Factory(dict)  # by id
    stops: dict[str, StopRule] = attrs.Factory(dict)  # by token

    def keeps(self, rule: StopRule) -> bool:
        """Whether the next worker would be given this stop, and the market and the strategy that it needs."""
        has_market = self.followed.listing.event.market_of(rule.token_id) is not None
        return has_market and rule.strategy in self.followed.strategies and rule.token_id in self.stops

    def note_joined(self, now: float) -> None:
        markets = self.followed.listing.event.markets
        keys = ((strategy, market.id) for strategy in self.followed.strategies for market in markets)
        self.joined_at = {key: self.joined_at.get(key, now) for key in keys}


class ShardPool:
    """A `ShardPort`. Each worker runs its own hooks and timers."""

    due, selling = math.inf, False

    def __init__(self, specs: Sequence[StrategySpec], size: int) -> None:
        self.output: list[ShardOutput] = []
        self.asked_books: Mapping[str, BookSnapshot] | None = None
        self.remotes = {number: RemoteShard(number) for number in range(1, size + 1)}
        self._portfolios = [spec for spec in specs if spec.scope == "portfolio"]
        self._portfolio_states: dict[str, str] = {}
        self._home = self.remotes[1]
        self._events: dict[str, _ShardedEvent] = {}
        self._account = AccountState()
        self._params: dict[str, Mapping[str, Any]] = {}
        self._held_back, self._phase = HoldBack(frozenset()), PhaseEntered(Phase.STARTING)
        self._counters_of_dead = ShardCounters()

    @property
    def caught_up(self) -> bool:
        return not any(remote.up and remote.unanswered for remote in self.remotes.values())

    @property
    def blind(self) -> bool:
        down = [remote for remote in self.remotes.values() if not remote.up]
        return bool(down) and any(event.open_records and event.remote in down for event in self._events.values())

    @property
    def has_stops(self) -> bool:
        return any(remote.status.counters.stops for remote in self.remotes.values())

    @property
    def coverage(self) -> tuple[int, int]:
        statuses = [remote.status for remote in self.remotes.values()]
        return sum(status.trusted_books for status in statuses), sum(status.followed_books for status in statuses)

    @property
    def broken_books(self) -> int:
        return sum(remote.status.broken_books for remote in self.remotes.values())

    @property
    def waiting_hooks(self) -> int:
        return sum(remote.status.waiting_hooks for remote in self.remotes.values())

    def status(self) -> ShardStatus:
        counters = _total([self._counters_of_dead, *(remote.status.counters for remote in self.remotes.values())])
        return ShardStatus(*self.coverage, self.broken_books, self.waiting_hooks, counters)

    def quote(self, token_id: str) -> BestQuotes:
        quotes = (remote.quotes[token_id] for remote in self.remotes.values() if token_id in remote.quotes)
        return next(quotes, NO_QUOTE)

    def bids(self, token_id: str) -> Mapping[float, float]:
        return next((remote.bids[token_id] for remote in self.remotes.values() if token_id in remote.bids), {})

    def events_on(self, number: int) -> list[Event]:
        return [event.followed.listing.event for event in self._events.values() if event.remote.number == number]

    def restate(self) -> Sequence[MarketEvent]:
        """None yet: the books follow a moment later, each in its place among its shard's reads."""
        self._send_to_all(RestateBooks())
        return ()

    def step(self, now: float) -> bool:
        return False

    def serve(self, now: float) -> None:
        pass

    def tick_due(self, ticked_at: float) -> float:
        """Only the workers know, so no tick is skipped."""
        return NEXT_TICK

    @property
    def on_tick_due(self) -> float:
        return NEXT_TICK

    def skip_tick(self, at: float) -> None:
        raise AssertionError("every tick of a pool is due")

    def note_slow_step(self, seconds: float, now: float) -> None:
        pass

    def receive(self, message: ShardMessage, now: float) -> None:
        match message:
            case OpenPortfolios(states):
                self._portfolio_states = dict(states)
                self._home.send(message)
            case FollowEvent():
                self._follow(message, now)
            case ReleaseEvent(event_id):
                if event := self._events.pop(event_id, None):
                    event.remote.markets -= event.markets
                    event.remote.send(message)
            case ShowRecords(records):
                self._show(records)
            case ShowRefusal(spec) | SendOnPaper(spec):
                if event := self._events.get(spec.event_id):
                    event.remote.send(message)
            case BooksAsked(event_id):
                self.asked_books = {}
                if (event := self._events.get(event_id)) and event.remote.up:
                    self.asked_books = None
                    event.remote.send(message)
            case TakeOverStop(rules):
                self._change_stops(message, rules)
            case EndExit(rule):
                self._change_stops(message, [rule.set_aside or attrs.evolve(rule, active=False)])
            case RestoreStops(stops, fills):
                for rule in stops:
                    self._note_stop(rule)
                for remote in self.remotes.values():
                    remote.send(RestoreStops(self._stops_of(remote), fills))
            case ShowInput(event_id=str(event_id)) | TellFill(event_id=event_id):
                if event := self._events.get(event_id):
                    event.remote.send(message)
            case ShowInput(strategy) if any(spec.name == strategy for spec in self._portfolios):
                self._home.send(message)
            case (
                ShowInput()
                | DeclareInputs()
                | PhaseEntered()
                | ShowAccount()
                | SetParams()
                | HoldBack()
                | ShowQuotesAgain()
            ):
                self._remember(message)
                self._send_to_all(message)
            case _:  # such as a tick, which is of no use to a worker that starts later
                self._send_to_all(message, only_if_up=True)

    def has_request(self, number: int) -> bool:
        remote = self.remotes[number]
        return remote.up and bool(remote.unsent)

    def take_request(self, number: int, now: float) -> ShardRequest:
        remote = self.remotes[number]
        messages, remote.unsent = remote.unsent, []
        return ShardRequest(messages, now)

    def take_reply(self, number: int, reply: ShardReply) -> None:
        remote = self.remotes[number]
        remote.up = True
        remote.unanswered -= reply.answered
        if changing := remote.stops_changing:
            remote.stops_changing = {each: n - reply.answered for each, n in changing.items() if n > reply.answered}
        remote.status = reply.status or remote.status
        for token_id, quote in reply.quotes.items():
            if quote == NO_QUOTE:
                remote.quotes.pop(token_id, None)
            else:
                remote.quotes[token_id] = quote
        if reply.asked_books is not None:
            self.asked_books = reply.asked_books
        if reply.bids:
            remote.bids = {token_id: bids for token_id, bids in {**remote.bids, **reply.bids}.items() if bids}
        self.output += map(self._refused_if_left, (item for item in reply.output if self._note_output(item, remote)))

    def end_stops_left(self, stored: Iterable[StopRule]) -> None:
        """End those whose strategy has left their market. Its worker does that, but may have died before it said so."""
        for rule in stored:
            if not ((event := self._events.get(rule.event_id)) and event.keeps(rule)):
                self._note_stop(ended := attrs.evolve(rule, active=False))
                self.output.append(ended)

    def replace(self, number: int, now: float) -> None:
        """The worker has died. Queue all that the next one must be told."""
        dead = self.remotes[number]
        status, counters = dead.status, dead.status.counters
        self._counters_of_dead = _total([self._counters_of_dead, ShardCounters(counters.tallies, counters.counts)])
        dead.unsent, dead.unanswered, dead.up, dead.quotes, dead.bids = [], 0, False, {}, {}
        dead.stops_changing = {}
        dead.status = ShardStatus(
            followed_books=status.followed_books,
            broken_books=status.followed_books,
            counters=ShardCounters(outage_since=counters.outage_since or now),
        )
        for message in self._catch_up(dead):
            dead.send(message)

    def _catch_up(self, remote: RemoteShard) -> Iterator[ShardMessage]:
        yield self._held_back
        yield SetParams(dict(self._params))
        yield self._account.restate()
        if remote is self._home:
            yield OpenPortfolios(dict(self._portfolio_states))
        for event in self._events.values():
            if event.remote is remote:
                yield event.followed
                yield ShowRecords(list(event.open_records.values()))
        yield RestoreStops(self._stops_of(remote), ())
        yield self._phase

    def _remember(self, message: ShardMessage) -> None:
        match message:
            case PhaseEntered():
                self._phase = message
            case ShowAccount():
                self._account.update(message)
            case SetParams(params):
                self._params |= params
            case HoldBack():
                self._held_back = message

    def _follow(self, message: FollowEvent, now: float) -> None:
        """An event stays on the shard that it first went to."""
        listing = message.listing
        listed = listing.event
        if (event := self._events.get(listed.id)) is None:
            event = self._events[listed.id] = _ShardedEvent(self._shard_for(message), message, len(listed.markets))
            event.remote.markets += event.markets
            event.note_joined(now)
            event.remote.send(message)
            return
        before = event.followed
        event.followed = attrs.evolve(message, states={**message.states, **before.states})
        same_strategies = (before.strategies, before.buyers) == (message.strategies, message.buyers)
        if before.listing.event is listed and same_strategies:
            event.remote.send(RenewListing(listed.id, listing.fresh_until, listing.entries_until))
        else:
            event.note_joined(now)
            event.remote.send(event.followed)

    def _shard_for(self, message: FollowEvent) -> RemoteShard:
        if any(spec.name in message.strategies or spec.wants(message.listing.event) for spec in self._portfolios):
            return self._home
        return min(self.remotes.values(), key=attrgetter("markets"))

    def _show(self, records: Sequence[Order | Position | Operation]) -> None:
        by_remote: dict[RemoteShard, list[Order | Position | Operation]] = {}
        for record in records:
            if event := self._events.get(record.event_id):
                by_remote.setdefault(event.remote, []).append(record)
                if record.closed_at is None if isinstance(record, Position) else record.open:
                    event.open_records[record.id] = record
                else:
                    event.open_records.pop(record.id, None)
        for remote, own in by_remote.items():
            remote.send(ShowRecords(own))

    def _note_output(self, item: ShardOutput, remote: RemoteShard) -> bool:
        """Keep what a later worker would need of it. False if it is out of date, having crossed with a message."""
        match item:
            case (StopRule() as rule) | StopProgress(rule):
                if rule.token_id in remote.stops_changing:
                    return False
                self._note_stop(rule)
            case StrategyState(strategy, event_id, text) if event_id == ALL_EVENTS:
                self._portfolio_states[strategy] = text
            case StrategyState(strategy, event_id, text) if event := self._events.get(event_id):
                event.followed = attrs.evolve(event.followed, states={**event.followed.states, strategy: text})
        return True

    def _refused_if_left(self, item: ShardOutput) -> ShardOutput:
        """Refuse a signal or operation that crossed with the message that took its strategy out of its market.

        The shard has let go of any stop that came with it, even if the strategy has since joined the market again.
        A refusal also holds back the other legs of its batch.
        """
        if not isinstance(item, Signal | Operation) or item.refusal:
            return item
        event = self._events.get(item.event_id)
        if event and item.created_at >= event.joined_at.get((item.strategy, item.market_id), math.inf):
            return item
        return item.refused(Refusal(Reason.EXIT_ONLY, UNFOLLOWED))

    def _note_stop(self, rule: StopRule) -> None:
        if rule.active:
            self._stops_in(rule.event_id)[rule.token_id] = rule
        else:
            self._stops_in(rule.event_id).pop(rule.token_id, None)

    def _change_stops(self, message: TakeOverStop | EndExit, stored: Sequence[StopRule]) -> None:
        for rule in stored:
            self._note_stop(rule)
        if event := self._events.get(stored[0].event_id):
            event.remote.send(message)
            event.remote.stops_changing |= {rule.token_id: event.remote.unanswered for rule in stored}

    def _stops_in(self, event_id: str) -> dict[str, StopRule]:
        return event.stops if (event := self._events.get(event_id)) else {}

    def _stops_of(self, remote: RemoteShard) -> list[StopRule]:
        return [rule for event in self._events.values() if event.remote is remote for rule in event.stops.values()]

    def _send_to_all(self, message: ShardMessage | RestateBooks, *, only_if_up: bool = False) -> None:
        for remote in self.remotes.values():
            if remote.up or not only_if_up:
                remote.send(message)


def _total(parts: Sequence[ShardCounters]) -> ShardCounters:
    counts, failed = Counter[str](), Counter[str]()
    for part in parts:
        counts.update(part.counts)
        failed.update(part.failed)
    return ShardCounters(
        total_tallies(part.tallies for part in parts),
        counts,
        stops=sum(part.stops for part in parts),
        outage_since=min((part.outage_since for part in parts if part.outage_since is not None), default=None),
        failed=failed,
        failures={name: alert for part in parts for name, alert in part.failures.items()},
    )
