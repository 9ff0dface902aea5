"""Merges the values of `--inputs` into a history, in place of the recorded values of the same inputs.

Each value comes at its own time. One about an event that is not listed yet waits for the listing. Each stretch of the
history is a new run, which begins with what a real one would soon know: the latest values, and the last hour's prices.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

import attrs

from pm_engine.config.settings_file import suggest
from pm_engine.engine.events import (
    EventListed,
    GameRead,
    InputRead,
    MarketEvent,
    PricesRead,
    SocketRead,
    TimedEvent,
    WalletsRead,
)
from pm_engine.engine.records.feeds import PricePoint, PriceSeries
from pm_engine.engine.records.markets import Event, Game, full_condition_id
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
from pm_engine.research.supplied_file import Supplied, SuppliedFile

PRICE_HISTORY_SECONDS = 3600
MOST_NAMED = 3  # of the unknown events, in the note about them
SHARED = ""  # the subject of a value that is about no one event


class Supplier:
    """A value's *subject* is the slug, market id or token by which it names its event."""

    def __init__(self, file: SuppliedFile, specs: Sequence[StrategySpec], start: float, end: float) -> None:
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
        self._unknown: Counter[str] = Counter()  # the values from `start` to `end` of each subject not yet listed
        self._first_lines: dict[str, int] = {}  # of those subjects
        self._survey(start, end)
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

    def notes(self) -> list[str]:
        """Call it when all has been played."""
        if not self._unknown:
            return []
        subjects = sorted(self._unknown, key=self._first_lines.__getitem__)
        named = ", ".join(f"{subject[:100]!r} (line {self._first_lines[subject]})" for subject in subjects[:MOST_NAMED])
        more = f", and {len(subjects) - MOST_NAMED:,} more" if len(subjects) > MOST_NAMED else ""
        unused = f"No strategy was given {counted(self._unknown.total(), 'value')} of {self._file.path}"
        return [f"{unused}, since the history that was played lists no such event or market: {named}{more}."]

    def _names_of(self, kind: type) -> set[str]:
        return {name for name, takers in self._takers.items() if any(isinstance(each, kind) for _, each in takers)}

    def _survey(self, start: float, end: float) -> None:
        for value in self._file.values(self._file.with_events | self._wallet_names | self._score_names):
            at, line, name, _, _ = value
            if subject := self._subject_of(value):
                if name in self._price_names:
                    raise self._file.refusal(line, f"{name} is a price, which all events share. Leave out the event.")
                self._subjects.add(subject)
                if name in self._score_names:
                    self._games.add(subject)
                if start <= at < end:
                    self._unknown[subject] += 1
                    self._first_lines[subject] = min(line, self._first_lines.get(subject, line))
            else:
                list(self._reads(value, None))  # raises now for a fill or a score, which needs a subject

    def _subject_of(self, value: Supplied) -> str:
        _, _, name, slug, fields = value
        if isinstance(fields, dict) and (name in self._wallet_names or name in self._score_names):
            named = fields.get("token") or fields.get("market") or fields.get("event") or slug
            return full_condition_id(str(named).strip())
        return slug

    def _take_listing(self, listed: EventListed) -> tuple[EventListed, list[str]]:
        """The listing, with a game if scores are given for it and it has none, and the subjects that it makes known."""
        event = listed.event
        names = [event.slug, *(name for each in event.markets for name in (each.slug, each.id, *each.token_ids))]
        subjects = [name for name in dict.fromkeys(names) if name in self._subjects]
        if event.game is None and not self._games.isdisjoint(subjects):
            event = attrs.evolve(event, game=Game(id=f"of event {event.id}"))
            listed = attrs.evolve(listed, event=event)
        new_subjects = [subject for subject in subjects if subject not in self._events]
        for subject in subjects:
            self._events[subject] = event
            del self._unknown[subject]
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
                yield given_value(strategy, name, declared, given, at, event=event, fill_id=f"line {line}")
            except ValueError as error:
                raise self._file.refusal(line, f"{error}.") from None


def _takers_of(name: str, file: SuppliedFile, specs: Sequence[StrategySpec]) -> list[tuple[str, AnyInput]]:
    """Each strategy's own fetch or stream of that name. A feed comes once, since all who declare it share it."""
    declared = [(spec.name, spec.inputs[name]) for spec in specs if name in spec.inputs]
    if not declared:
        known = dict.fromkeys(each for spec in specs for each in spec.inputs)
        raise file.refusal(file.first_lines[name], f"no strategy has the input {name[:100]!r}. {suggest(name, known)}")
    if len({Input if isinstance(each, Stream) else type(each) for _, each in declared}) > 1:
        raise file.refusal(file.first_lines[name], f"strategies give the name {name} to inputs of different kinds.")
    first = declared[0][1]
    if isinstance(first, Input | Stream):
        return declared
    if isinstance(first, WalletFeed):
        wallets = (wallet for _, each in declared if isinstance(each, WalletFeed) for wallet in each.addresses)
        return [("", attrs.evolve(first, addresses=frozenset(wallets)))]
    return list(dict.fromkeys(("", each) for _, each in declared))
