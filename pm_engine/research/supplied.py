"""Merges the values of `--inputs` into a history, in place of the recorded values of the same inputs.

Each value comes at its own time. One about an event that is not listed yet waits for the listing. Each stretch of the
history is a new run, which begins with what a real one would soon know: the latest values, and the last hour's prices.
"""

import difflib
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

import attrs

from pm_engine.config.settings_file import suggest
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.events import (
    EventListed,
    GameRead,
    InputRead,
    MarketEvent,
    PricesRead,
    SocketRead,
    SuppliedRead,
    TimedEvent,
    WalletsRead,
)
from pm_engine.engine.records.feeds import PricePoint, PriceSeries
from pm_engine.engine.records.markets import Event, Game
from pm_engine.engine.strategy import (
    AnyInput,
    Input,
    PriceFeed,
    ScoreFeed,
    StrategySpec,
    Stream,
    WalletFeed,
    given_value,
)
from pm_engine.formatting.display import counted
from pm_engine.research.supplied_file import SuppliedFile, subject_of, subjects_in
from pm_engine.research.supplied_rows import Supplied

PRICE_HISTORY_SECONDS = 3600
MOST_NAMED = 3  # of the unknown events, in the error about them
SHARED = ""  # the subject of a value that is about no one event


class Supplier:
    """It refuses at once a value whose input no strategy has, or whose event the whole history never lists."""

    def __init__(self, file: SuppliedFile, specs: Sequence[StrategySpec]) -> None:
        self._file = file
        self._takers = {name: _takers_of(name, file, specs) for name in file.first_lines}
        declared = [each for takers in self._takers.values() for _, each in takers]
        self._series = {each.series for each in declared if isinstance(each, PriceFeed)}
        self._wallets = {wallet for each in declared if isinstance(each, WalletFeed) for wallet in each.addresses}
        self._price_names, self._wallet_names, self._score_names = map(
            self._names_of, (PriceFeed, WalletFeed, ScoreFeed)
        )
        self._stream_names = self._names_of(Stream)
        self._subjects: set[str] = set()
        self._games: set[str] = set()  # the subjects of scores
        self._survey()
        self._coming = file.values(file.first_lines)
        self._next = next(self._coming, None)
        self._events: dict[str, Event] = {}  # by subject, in this stretch
        self._latest = defaultdict[str, dict[str, Supplied]](dict)  # by subject and input
        self._prices = {name: deque[Supplied]() for name in self._price_names}
        self._untold_fills = defaultdict[str, list[Supplied]](list)  # by subject
        self._fills_from: float | None = None

    def merged(self, entries: Iterable[TimedEvent], start: float, end: float) -> Iterator[TimedEvent]:
        """One stretch, which is played from `start` to `end`. Stretches must come in order of time."""
        self._events, begun = {}, False
        if self._fills_from is None:
            self._fills_from = start
        for at, recorded in entries:
            if not begun and at >= start:
                begun = True
                yield from self._catch_up(math.nextafter(start, -math.inf))
            if begun and self._next and self._next[0] <= at:
                yield from self._values_up_to(at)
            if type(recorded) is SocketRead:
                yield at, recorded
            elif isinstance(recorded, EventListed):
                listed, new_subjects = self._take_listing(recorded)
                yield at, listed
                if begun:
                    yield from self._waiting_values(new_subjects, at)
            elif kept := self._undisplaced(recorded):
                yield at, kept
        if begun:
            yield from self._values_up_to(end)

    def _names_of(self, kind: type) -> set[str]:
        return {name for name, takers in self._takers.items() if any(isinstance(each, kind) for _, each in takers)}

    def _survey(self) -> None:
        file, unknown, count = self._file, dict[str, int](), 0
        of_markets = self._wallet_names | self._score_names  # the inputs for which a market may stand for its event
        for value in file.values(file.with_events | of_markets):
            _, line, name, _, _ = value
            if not (subject := self._subject_of(value)):
                list(self._reads(value, None))  # raises now for a fill or a score, which needs a subject
            elif name in self._price_names:
                raise file.source.refusal(line, f"{name} is a price, which all events share. Leave out the event.")
            elif subject in file.parents and name not in of_markets:
                problem = f"{subject!r} is one of several markets, and {name} has one value for their whole event"
                raise file.source.refusal(line, f"{problem}. Name {file.parents[subject]!r}, with a dict by market.")
            elif subject in file.unlisted:
                unknown[subject] = min(line, unknown.get(subject, line))
                count += 1
            else:
                self._subjects.add(subject)
                if name in self._score_names:
                    self._games.add(subject)
        if unknown:
            raise _unknown_refusal(file, unknown, count)

    def _subject_of(self, value: Supplied) -> str:
        _, _, name, slug, fields = value
        if name in self._wallet_names or name in self._score_names:
            return subject_of(slug, fields)
        return slug and subject_of(slug)

    def _take_listing(self, listed: EventListed) -> tuple[EventListed, list[str]]:
        """The listing, with a game if scores are given for it and it has none, and the subjects that it makes known."""
        event = listed.event
        subjects = [name for name in dict.fromkeys(subjects_in(event)) if name in self._subjects]
        if event.game is None and not self._games.isdisjoint(subjects):
            event = attrs.evolve(event, game=Game(id=f"of event {event.id}"))
            listed = attrs.evolve(listed, event=event)
        new_subjects = [subject for subject in subjects if subject not in self._events]
        for subject in subjects:
            self._events[subject] = event
        return listed, new_subjects

    def _undisplaced(self, recorded: MarketEvent) -> MarketEvent | None:
        match recorded:
            case InputRead(name=name) if name in self._takers:
                return None
            case PricesRead(series) if series in self._series:
                return None
            case GameRead() if self._score_names:
                return None
            case WalletsRead(fills) if self._wallets:
                others = [fill for fill in fills if fill.wallet not in self._wallets]
                return WalletsRead(others) if others else None
        return recorded

    def _take_next(self, at: float) -> Iterator[tuple[Supplied, str]]:
        """Each value up to that time, with its subject. What a later listing or stretch needs of it is kept."""
        while (value := self._next) and value[0] <= at:
            self._next = next(self._coming, None)
            name, subject = value[2], self._subject_of(value)
            if (prices := self._prices.get(name)) is not None:
                prices.append(value)
                while prices[0][0] < value[0] - PRICE_HISTORY_SECONDS:
                    prices.popleft()
            elif name not in self._wallet_names:
                self._latest[subject][name] = value
            yield value, subject

    def _values_up_to(self, at: float) -> Iterator[TimedEvent]:
        for value, subject in self._take_next(at):
            if subject == SHARED or subject in self._events:
                yield from self._tell(value, subject, value[0])
            elif value[2] in self._wallet_names:
                self._untold_fills[subject].append(value)

    def _catch_up(self, at: float) -> Iterator[TimedEvent]:
        """Fills in a gap between stretches are told late, as after a restart. Those before the first are not told."""
        assert self._fills_from is not None
        for value, subject in self._take_next(at):
            if value[2] in self._wallet_names and value[0] >= self._fills_from:
                self._untold_fills[subject].append(value)
        histories = defaultdict[PriceSeries, list[PricePoint]](list)
        for prices in self._prices.values():
            for read in (read for value in prices for read in self._reads(value, None)):
                if isinstance(read, PricesRead):
                    histories[read.series] += read.points
        for series, points in histories.items():
            yield at, PricesRead(series, sorted(points))
        yield from self._waiting_values([SHARED, *self._events], at)

    def _waiting_values(self, subjects: Iterable[str], at: float) -> Iterator[TimedEvent]:
        waiting = [
            (value, subject)
            for subject in subjects
            for value in (*self._latest.get(subject, {}).values(), *self._untold_fills.pop(subject, ()))
        ]
        for value, subject in sorted(waiting):
            yield from self._tell(value, subject, at)

    def _tell(self, value: Supplied, subject: str, at: float) -> Iterator[TimedEvent]:
        if value[2] in self._stream_names:  # a restart fetches again, but a stream does not repeat itself
            del self._latest[subject][value[2]]
        for read in self._reads(value, self._events.get(subject)):
            yield at, read

    def _reads(self, value: Supplied, event: Event | None) -> Iterator[MarketEvent]:
        at, line, name, _, given = value
        for strategy, declared in self._takers[name]:
            if isinstance(declared, ScoreFeed) and isinstance(given, dict):
                given = {key: each for key, each in given.items() if key != "event"}
            try:
                read = given_value(strategy, name, declared, given, at, event=event, fill_id=f"line {line}")
            except ValueError as error:
                raise self._file.source.refusal(line, f"{error}.") from None
            yield SuppliedRead(*attrs.astuple(read)) if isinstance(read, InputRead) else read


def _unknown_refusal(file: SuppliedFile, first_lines: dict[str, int], values: int) -> RefusedError:
    first, *others = sorted(first_lines, key=first_lines.__getitem__)
    problem = f"the history lists no event or market {first[:100]!r}."
    if close := difflib.get_close_matches(first[:200], file.event_slugs, n=1, cutoff=0.5):
        problem += f" Did you mean {close[0]}?"
    if others:
        named = [f"{each[:100]!r} ({file.source.place(first_lines[each])})" for each in others[: MOST_NAMED - 1]]
        more = f" and {len(others) - len(named):,} more" if len(others) > len(named) else ""
        problem += f" Nor does it list {', '.join(named)}{more}."
    fix = f"Correct or remove {counted(values, 'value')}. `pm-engine history markets` lists what it has."
    return file.source.refusal(first_lines[first], f"{problem} {fix}")


def _takers_of(name: str, file: SuppliedFile, specs: Sequence[StrategySpec]) -> list[tuple[str, AnyInput]]:
    """Each strategy's own fetch or stream of that name. A feed comes once, since all who declare it share it."""
    declared = [(spec.name, spec.inputs[name]) for spec in specs if name in spec.inputs]
    line = file.first_lines[name]
    if not declared:
        known = dict.fromkeys(each for spec in specs for each in spec.inputs)
        raise file.source.refusal(line, f"no strategy has the input {name[:100]!r}. {suggest(name, known)}")
    if len({Input if isinstance(each, Stream) else type(each) for _, each in declared}) > 1:
        raise file.source.refusal(line, f"strategies give the name {name} to inputs of different kinds.")
    first = declared[0][1]
    if isinstance(first, Input | Stream):
        return declared
    if isinstance(first, WalletFeed):
        wallets = (wallet for _, each in declared if isinstance(each, WalletFeed) for wallet in each.addresses)
        return [("", attrs.evolve(first, addresses=frozenset(wallets)))]
    return list(dict.fromkeys(("", each) for _, each in declared))
