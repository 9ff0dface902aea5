"""Plays tapes that overlap or are coarse. For each market and moment, the finest data makes its books.

- A real book holds from its snapshot until it is lost, or its tape ends with none to carry it on.
- Without one, `BookMaker` makes a book from the finest coarse data of the last minute.
- A trade counts once, however many tapes hold it.
- A market that has closed stays closed, whatever another tape lists or holds.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import attrs

from pm_engine.adapters.history.tape import Tape
from pm_engine.engine.events import BooksLost, EventListed, MarketEvent, SocketRead, TimedEvent
from pm_engine.engine.market_data import BookMaker, detail_of
from pm_engine.engine.records.coarse import CoarseRules, Detail
from pm_engine.engine.records.feed import (
    BookFault,
    BookSnapshot,
    Fact,
    PriceSample,
    Print,
    QuoteSample,
    TickChange,
)
from pm_engine.engine.records.markets import Market

JOIN_WITHIN_SECONDS = 60  # the books carry over between imports that are closer than this
FINER_HOLDS_SECONDS = 60  # after finer data, coarser data of the market is ignored for this long

TapeEntry: TypeAlias = tuple[float, MarketEvent | None, Tape]  # None marks the tape's end


@attrs.define(eq=False)
class _CoarseMarket:
    """A market that some tape holds coarsely."""

    market: Market  # as last listed
    maker: BookMaker
    real: set[str] = attrs.Factory(set)  # the tokens whose books come from a snapshot
    made: bool = False  # whether its books are the maker's
    detail: Detail = Detail.PRICES  # of the data that last made them
    detail_until: float = -math.inf

    def finest(self, now: float) -> Detail:
        """Data that is coarser than this is ignored."""
        if self.real:
            return Detail.BOOKS
        return self.detail if now <= self.detail_until else Detail.PRICES

    def make(self, facts: Sequence[Fact], now: float) -> Sequence[Fact]:
        """Its books after one read's data, or none if finer data holds."""
        if (detail := max(map(detail_of, facts))) < self.finest(now):
            return []
        self.made = True
        self.detail = detail
        self.detail_until = now + FINER_HOLDS_SECONDS
        return self.maker.make([fact for fact in facts if detail_of(fact) is detail], now)

    def lose(self, token_id: str) -> None:
        self.real.discard(token_id)
        self.detail_until = -math.inf
        self.maker.forget()


class _Repeats:
    """Finds the prices and trades of one moment that another tape has already given."""

    def __init__(self) -> None:
        self._at = -math.inf
        self._counts: defaultdict[object, Counter[str]] = defaultdict(Counter)  # of each fact, by tape

    def is_repeat(self, fact: PriceSample | Print, tape: Tape, now: float) -> bool:
        if now != self._at:
            self._at = now
            self._counts.clear()
        trade = (fact.side, fact.size) if isinstance(fact, Print) else None
        counts = self._counts[fact.token_id, fact.price, trade]
        most = max(counts.values(), default=0)
        counts[tape.name] += 1
        return counts[tape.name] <= most


class FinestData:
    """Turns the entries of one stretch's tapes, in order of time, into the market events to play."""

    def __init__(self, tapes: Sequence[Tape], end: float, rules: CoarseRules) -> None:
        self._unended = list(tapes)  # in order of their start
        self._continuations = {tape.label.continues: tape for tape in tapes}
        self._end = end
        self._rules = rules
        self._details = {tape.name: tape.label.details for tape in tapes}
        self._coarse_ids = {each.market_id for tape in tapes for each in tape.label.coarse}
        self._coarse: dict[str, _CoarseMarket] = {}  # by token
        self._closed: dict[str, Market] = {}
        self._keepers: dict[str, tuple[Market, Tape]] = {}  # by market, the tape whose changes keep up its books
        self._repeats = _Repeats()

    def play(self, entries: Iterable[TapeEntry]) -> Iterator[TimedEvent]:
        for at, market_event, tape in entries:
            if type(market_event) is SocketRead:
                if self._coarse:
                    yield from self._read(market_event, tape, at)
                else:
                    yield at, market_event
            elif market_event is None:
                if token_ids := self._left_by(tape):
                    self._lose(token_ids)
                    yield at, BooksLost(token_ids, BookFault.DISCONNECTED)
            elif isinstance(market_event, EventListed):
                yield at, self._listed(market_event, tape)
                if tape.label.coarse and (token_ids := self._without_data(market_event.event.markets)):
                    yield at, BooksLost(token_ids, BookFault.NO_PRICE_YET)
            elif isinstance(market_event, BooksLost):
                # A book that is made from another tape's data does not depend on this tape's connection.
                token_ids = [each for each in market_event.token_ids if not self._made_from_points(each)]
                self._lose(token_ids)
                yield at, attrs.evolve(market_event, token_ids=token_ids)
            else:
                yield at, market_event

    def _listed(self, listed: EventListed, tape: Tape) -> EventListed:
        markets = tuple(map(self._still_closed, listed.event.markets))
        for market in markets:
            if market.id in self._coarse_ids:
                self._list_coarse(market)
            if market.closed:
                self._closed[market.id] = market
                self._keepers.pop(market.id, None)
            elif self._takes_over(tape, market.id):
                self._keepers[market.id] = market, tape
        return attrs.evolve(listed, event=attrs.evolve(listed.event, markets=markets))

    def _without_data(self, markets: Iterable[Market]) -> list[str]:
        """The tokens of the open markets that have had no point, and whose changes no tape holds."""
        token_ids: list[str] = []
        for market in markets:
            coarse = self._coarse.get(market.token_ids[0])
            has_book = market.id in self._keepers or (coarse and (coarse.made or coarse.real))
            if not has_book and market.id not in self._closed:
                token_ids += market.token_ids
        return token_ids

    def _still_closed(self, market: Market) -> Market:
        return market if market.payouts else self._closed.get(market.id, market)

    def _takes_over(self, tape: Tape, market_id: str) -> bool:
        """Whether the tape has the market's changes, and no finer tape is keeping up its books."""
        _, keeper = self._keepers.get(market_id, (None, tape))
        return self._detail(tape, market_id) >= max(self._detail(keeper, market_id), Detail.CHANGES)

    def _list_coarse(self, market: Market) -> None:
        coarse = self._coarse.get(market.token_ids[0])
        if coarse is None:
            self._coarse |= dict.fromkeys(market.token_ids, _CoarseMarket(market, BookMaker(market, self._rules)))
        elif market.token_ids == coarse.market.token_ids:
            if market.tick != coarse.market.tick and not coarse.real:
                coarse.maker.tick = market.tick
            coarse.market = market

    def _read(self, read: SocketRead, tape: Tape, now: float) -> Iterator[TimedEvent]:
        facts: list[Fact] = []
        data: dict[_CoarseMarket, list[Fact]] = {}
        replaced: list[_CoarseMarket] = []  # those whose made books a snapshot has just ended
        for fact in read.facts:
            coarse = self._coarse.get(getattr(fact, "token_id", ""))
            if coarse is None:
                facts.append(fact)
            elif isinstance(fact, BookSnapshot):
                if coarse.made:
                    replaced.append(coarse)
                coarse.made = False
                coarse.real.add(fact.token_id)
                coarse.maker.tick = fact.tick or coarse.maker.tick
                facts.append(fact)
            elif isinstance(fact, TickChange):
                coarse.maker.tick = fact.tick
                facts.append(fact)
            elif coarse.real:
                if self._belongs_to_real_book(fact, tape, coarse.market.id):
                    facts.append(fact)
            elif not coarse.market.closed and self._is_news(fact, coarse, tape, now):
                data.setdefault(coarse, []).append(fact)
                if isinstance(fact, PriceSample | Print):
                    facts.append(fact)
        # Real changes must never be applied to a made book, so one that has had no snapshot waits for its own.
        if unreal := [each for coarse in replaced for each in coarse.market.token_ids if each not in coarse.real]:
            yield now, BooksLost(unreal, BookFault.NO_SNAPSHOT)
        for coarse, own_facts in data.items():
            facts += coarse.make(own_facts, now)
        yield now, SocketRead(read.frames, facts)

    def _belongs_to_real_book(self, fact: Fact, tape: Tape, market_id: str) -> bool:
        """Whether its tape has the books, or has taken them over from one that has ended."""
        if isinstance(fact, PriceSample | QuoteSample):
            return False
        _, keeper = self._keepers.get(market_id, (None, None))
        return keeper is tape or self._detail(tape, market_id) is Detail.BOOKS

    def _is_news(self, fact: Fact, coarse: _CoarseMarket, tape: Tape, now: float) -> bool:
        """Whether no other tape has given the same, nor finer data that includes it."""
        if isinstance(fact, PriceSample):
            return coarse.finest(now) is Detail.PRICES and not self._repeats.is_repeat(fact, tape, now)
        if isinstance(fact, Print):
            if self._detail(tape, coarse.market.id) < Detail.CHANGES <= coarse.finest(now):
                return False
            return not self._repeats.is_repeat(fact, tape, now)
        return True

    def _left_by(self, ended: Tape) -> list[str]:
        """The tokens whose books nothing keeps up after this tape. It hands the others to the tapes that go on."""
        later = self._going_on_after(ended)
        left: list[str] = []
        for market, keeper in list(self._keepers.values()):
            if keeper is not ended:
                continue
            heirs = [tape for tape in later if self._detail(tape, market.id) >= Detail.CHANGES]
            if not heirs and market.id not in self._coarse_ids:  # a quiet market may be missing from the next hour
                heirs = [tape for tape in later if abs(tape.label.start - ended.end) < JOIN_WITHIN_SECONDS]
            if heirs:
                self._keepers[market.id] = market, max(heirs, key=lambda tape: self._detail(tape, market.id))
                continue
            del self._keepers[market.id]
            if self._end - ended.end >= JOIN_WITHIN_SECONDS:
                left += [each for each in market.token_ids if not self._made_from_points(each)]
        return left

    def _going_on_after(self, ended: Tape) -> list[Tape]:
        self._unended.remove(ended)
        if ended.label.kind == "recorded":
            return [self._continuations[ended.name]] if ended.name in self._continuations else []
        begun = itertools.takewhile(lambda tape: tape.label.start < ended.end + JOIN_WITHIN_SECONDS, self._unended)
        return [tape for tape in begun if tape.label.kind == "imported" and tape.end > ended.end]

    def _detail(self, tape: Tape, market_id: str) -> int:
        """What the tape holds of a market that it lists, as a `Detail`, or 0 for nothing."""
        return Detail.BOOKS if tape.label.kind == "recorded" else self._details[tape.name].get(market_id, 0)

    def _made_from_points(self, token_id: str) -> bool:
        coarse = self._coarse.get(token_id)
        return coarse is not None and coarse.made and coarse.detail < Detail.CHANGES

    def _lose(self, token_ids: Sequence[str]) -> None:
        for token_id in token_ids:
            if coarse := self._coarse.get(token_id):
                coarse.lose(token_id)
