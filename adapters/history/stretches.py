"""Joins tapes into unbroken stretches of time. Between two stretches, nothing is known."""

import heapq
import itertools
import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter, itemgetter

import attrs

from pm_engine.adapters.history.codec import ReadFrames
from pm_engine.adapters.history.finest import JOIN_WITHIN_SECONDS, FinestData, TapeEntry
from pm_engine.adapters.history.listings import open_markets
from pm_engine.adapters.history.tape import Tape
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.events import EventListed, TimedEvent
from pm_engine.engine.records.coarse import DEFAULT_RULES, CoarseRules, Detail
from pm_engine.engine.records.markets import Event, Market, full_condition_id

SPARSE_JOIN_SECONDS = 86_400  # imports of one market's prices or trades that are no further apart are one series


@attrs.define
class TapeGroup:
    """Tapes that together cover a period without a gap. A backtest plays each as one run of the engine."""

    tapes: list[Tape]  # in order of their start
    end: float
    data_until: Mapping[str, float] = attrs.Factory(dict)  # for each imported market, over the whole history
    event_ids: Mapping[str, str] = attrs.Factory(dict)  # those to replace, over the whole history
    recordings: Sequence[Tape] = ()  # those of the whole history
    imports: Sequence[Tape] = ()  # likewise

    @property
    def start(self) -> float:
        return self.tapes[0].label.start

    @property
    def one_recording(self) -> bool:
        pairs = itertools.pairwise(self.tapes)
        return self.tapes[0].label.kind == "recorded" and all(b.label.continues == a.name for a, b in pairs)

    def entries(
        self, read_frames: ReadFrames, since: float = -math.inf, rules: CoarseRules = DEFAULT_RULES
    ) -> Iterator[TimedEvent]:
        """The market events in order of time, from early enough to rebuild the books as they stood at `since`.

        Coarse data comes with the books that `rules` make of it.
        """
        passed = {tape.label.continues for tape in self.tapes if tape.label.start <= since}
        lanes: list[list[Tape]] = []  # each is read in turn, so only overlapping tapes are open at once
        for tape in self.tapes:
            if tape.name not in passed:
                fitting = [lane for lane in lanes if lane[-1].name == tape.label.continues]
                fitting += [lane for lane in lanes if lane[-1].end <= tape.label.start]
                if fitting:
                    fitting[0].append(tape)
                else:
                    lanes.append([tape])
        holders: dict[str, Tape] = {}  # by market
        if len(lanes) == 1 and not any(tape.label.coarse for tape in lanes[0]):
            return itertools.chain.from_iterable(each for _, each in self._play(lanes[0], read_frames, holders))
        played = (_with_tapes(self._play(lane, read_frames, holders)) for lane in lanes)
        return FinestData(self.tapes, self.end, rules).play(heapq.merge(*played, key=itemgetter(0)))

    def _play(
        self, lane: Sequence[Tape], read_frames: ReadFrames, holders: dict[str, Tape]
    ) -> Iterator[tuple[Tape, Iterator[TimedEvent]]]:
        for index, tape in enumerate(lane):
            continued = index and tape.label.continues == lane[index - 1].name
            entries = itertools.islice(tape.entries(read_frames), tape.label.keyframe if continued else 0, None)
            yield tape, self._checked(entries, tape, holders)

    def _checked(self, entries: Iterable[TimedEvent], tape: Tape, holders: dict[str, Tape]) -> Iterator[TimedEvent]:
        coarse_ids = {each.market_id for each in tape.label.coarse}
        real_ids = set(tape.label.market_ids) - coarse_ids if coarse_ids else None
        latest: dict[str, Event] = {}
        for timed in entries:
            if type(listed := timed[1]) is EventListed:
                if self._too_early(listed, tape, coarse_ids if timed[0] < tape.end else ()):
                    continue
                _refuse_doubles(listed, tape, real_ids, holders)
                if event_id := self.event_ids.get(listed.event.id):
                    listed = EventListed(attrs.evolve(listed.event, id=event_id), listed.enterable)
                    timed = timed[0], listed
                latest[listed.event.id] = listed.event
            yield timed
        if tape.label.kind == "imported":
            for event in self._with_earlier_results(latest.values(), tape):
                yield tape.end, EventListed(event, enterable=False)

    def _with_earlier_results(self, events: Iterable[Event], tape: Tape) -> Iterator[Event]:
        """The events whose data ends with this import, and whose results only an earlier one has, with those results.

        There they were `_too_early`.
        """
        ended = [
            event
            for event in events
            if not all(market.payouts for market in event.markets) and not self._imported_after(event.markets, tape)
        ]
        market_ids = {market.id for event in ended for market in event.markets}
        earlier = (each for each in self.imports if each.end < tape.end) if ended else ()
        holders = (each for each in earlier if not market_ids.isdisjoint(each.label.market_ids))
        listed = (market for each in holders for event in each.listings() for market in event.markets)
        results = {market.id: market.payouts for market in listed if market.payouts}
        for event in ended:
            markets = tuple(
                market.resolved(results[market.id]) if market.id in results and not market.payouts else market
                for market in event.markets
            )
            if markets != event.markets and not self._recorded_after(markets, tape):
                yield attrs.evolve(event, markets=markets)

    def _too_early(self, listed: EventListed, tape: Tape, on_time: Container[str]) -> bool:
        """Whether an import lists a market as closed although a later tape still holds trading in it.

        An import that does not know when a market closed pays it out at its own end. Those `on_time` come before that.
        """
        closed = [market for market in listed.event.markets if market.closed and market.id not in on_time]
        if not closed or tape.label.kind != "imported":
            return False
        return self._imported_after(closed, tape) or self._recorded_after(closed, tape)

    def _imported_after(self, markets: Iterable[Market], tape: Tape) -> bool:
        return any(self.data_until.get(market.id, 0) > tape.end for market in markets)

    def _recorded_after(self, markets: Iterable[Market], tape: Tape) -> bool:
        following = next((each for each in self.recordings if each.end > tape.end), None)
        return following is not None and not open_markets(following).isdisjoint(market.id for market in markets)


def _with_tapes(lane: Iterable[tuple[Tape, Iterator[TimedEvent]]]) -> Iterator[TapeEntry]:
    for tape, entries in lane:
        for at, market_event in entries:
            yield at, market_event, tape
        yield tape.end, None, tape


def stretches(tapes: Sequence[Tape]) -> list[TapeGroup]:
    found: list[TapeGroup] = []
    data_until = {key: tape.end for tape in sorted(tapes, key=attrgetter("end")) for key in tape.label.market_ids}
    # An import names an event after its market if no row gives one. Where an old tape did so with a short id, newer
    # tapes take that name too: the market stays in one event, and the old tape keeps its digest, which depends on it.
    event_ids = {full_condition_id(short_id): short_id for tape in tapes for short_id in tape.short_ids}
    recordings = [tape for tape in tapes if tape.label.kind == "recorded"]
    imports = [tape for tape in tapes if tape.label.kind == "imported"]
    for tape in tapes:
        if found and _joins(found[-1], tape):
            found[-1].tapes.append(tape)
            found[-1].end = max(found[-1].end, tape.end)
        else:
            found.append(TapeGroup([tape], tape.end, data_until, event_ids, recordings, imports))
    return found


def _joins(stretch: TapeGroup, tape: Tape) -> bool:
    if tape.label.start < stretch.end or any(tape.label.continues == each.name for each in reversed(stretch.tapes)):
        return True
    both_imported = tape.label.kind == stretch.tapes[-1].label.kind == "imported"
    if both_imported and tape.label.start - stretch.end < JOIN_WITHIN_SECONDS:
        return True
    sparse_ids = _sparse_ids(tape)
    return bool(sparse_ids) and any(
        tape.label.start - each.end <= SPARSE_JOIN_SECONDS and sparse_ids & _sparse_ids(each) for each in stretch.tapes
    )


def _sparse_ids(tape: Tape) -> set[str]:
    """The markets of which it has only points in time, between which a silence is no gap."""
    return {each.market_id for each in tape.label.coarse if each.detail < Detail.CHANGES}


def _refuse_doubles(listed: EventListed, tape: Tape, only: Container[str] | None, holders: dict[str, Tape]) -> None:
    """Refuses two tapes with one market's books at one time, as each trade would count twice.

    Imports are checked against each other when made. `only` has the markets with books, if the tape has others too.
    """
    for market in listed.event.markets:
        if not market.closed and (only is None or market.id in only):
            other = holders.get(market.id, tape)
            holders[market.id] = tape
            overlap = other is not tape and tape.label.start < other.end and other.label.start < tape.end
            if overlap and "recorded" in (tape.label.kind, other.label.kind):
                raise RefusedError(
                    f"{other.path} and {tape.path.name} hold the same market at the same time. "
                    "Move one of them to another history."
                )
