"""The price at which the limits count each held share.

A mark is the average price that the book would pay for the shares, or their payout once that is certain. Quotes can
vanish or be faked for a moment, so more prices are kept beside it:

- The *lasting* mark is the lowest of the last 30 seconds. Only this may raise the peak of equity.
- The *proven* mark is the highest that has lasted, or the cost if higher. No limit counts afresh from above it.
- The *sound* mark stands in while there is no book, as when the market has closed. It is the mark if that lies close
  under the ask, and otherwise the highest of the last 30 seconds, so that a book which empties as it closes is ignored.

The price of a buy counts among those of the last 30 seconds, since a fill is often heard before the book has moved.
"""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Protocol

import attrs

from pm_engine.engine.amounts import MICRO, micros
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.records.feed import BestQuotes
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.risk import SoundMarks
from pm_engine.engine.risk.valuation import by_event, certain_payouts, unpaired
from pm_engine.engine.util.timed import NEVER, NEXT_TICK

LASTING_SECONDS = 30
TIGHT_SPREAD_MICROS = 100_000  # a mark this close under the ask is sound


class BookSource(Protocol):
    def quote(self, token_id: str) -> BestQuotes: ...

    def bids(self, token_id: str) -> Mapping[float, float]: ...


class _Extreme:
    """The lowest or highest value that a price has had in the last `LASTING_SECONDS`."""

    def __init__(self, pick: Callable[[int, int], int], value: int) -> None:
        self._pick = pick
        self._values = deque([(value, math.inf)])  # those that may yet be the extreme, each with when it ended

    @property
    def due(self) -> float:
        """When the extreme changes, if the price stays."""
        return self._values[0][1] + LASTING_SECONDS

    def add(self, value: int, now: float) -> int:
        """Take in the price of the moment. Returns the extreme."""
        values = self._values
        if value != values[-1][0]:
            values[-1] = values[-1][0], now
            while values and self._pick(values[-1][0], value) == value:  # it can never again be the extreme
                values.pop()
            values.append((value, math.inf))
        while now - values[0][1] >= LASTING_SECONDS:
            values.popleft()
        return values[0][0]


@attrs.define
class _EventMarks:
    """The marks of one event's positions, and all that they were worked out from."""

    event: Event
    held: list[Position]
    quotes: list[BestQuotes]
    by_depth: bool = False  # a mark also rests on bids behind the best, which the quotes do not show
    due: float = NEVER  # when time alone could change one
    current: dict[str, int] = attrs.Factory(dict)
    sound: dict[str, int] = attrs.Factory(dict)
    lasting: dict[str, int] = attrs.Factory(dict)
    proven: dict[str, int] = attrs.Factory(dict)
    certain: set[str] = attrs.Factory(set)

    def still_hold(self, event: Event, held: list[Position], quotes: list[BestQuotes], now: float) -> bool:
        return (
            now < self.due and not self.by_depth and event is self.event and (quotes, held) == (self.quotes, self.held)
        )


class Marks:
    """Each mapping is by token, in millionths of a dollar a share. `update` replaces them, and never edits one."""

    def __init__(self, universe: Universe, books: BookSource, stored: SoundMarks) -> None:
        self.current: Mapping[str, int] = stored.marks
        self.sound: Mapping[str, int] = stored.marks
        self.lasting: Mapping[str, int] = {}
        self.proven: Mapping[str, int] = stored.proven
        self.certain: Collection[str] = ()  # the tokens whose mark is their payout
        self._universe = universe
        self._books = books
        self._lows: dict[str, _Extreme] = {}
        self._highs: dict[str, _Extreme] = {}
        self._events: dict[str, _EventMarks] = {}

    @property
    def due(self) -> float:
        """When an update could next change a mark, if no book or position changes."""
        return min((each.due for each in self._events.values()), default=NEVER)

    @property
    def to_store(self) -> SoundMarks:
        return SoundMarks(self.sound, self.proven)

    def at_most_proven(self, marks: Mapping[str, int]) -> dict[str, int]:
        return {token_id: min(mark, self.proven.get(token_id, mark)) for token_id, mark in marks.items()}

    def update(self, positions: Iterable[Position], now: float) -> None:
        """An event's positions are marked anew only if that could give other marks."""
        current: dict[str, int] = {}
        sound: dict[str, int] = {}
        lasting: dict[str, int] = {}
        proven: dict[str, int] = {}
        certain: set[str] = set()
        earlier, self._events = self._events, {}
        for event_id, held in by_event(positions).items():
            event = self._universe.listings[event_id].event
            quotes = [self._books.quote(position.token_id) for position in held]
            marks = earlier.get(event_id)
            if marks is None or not marks.still_hold(event, held, quotes, now):
                marks = self._mark(_EventMarks(event, held, quotes), now)
            self._events[event_id] = marks
            current |= marks.current
            sound |= marks.sound
            lasting |= marks.lasting
            proven |= marks.proven
            certain |= marks.certain
        self.current = current
        self.sound = sound
        self.lasting = lasting
        self.proven = proven
        self.certain = certain
        for extremes in (self._lows, self._highs):
            for token_id in extremes.keys() - current.keys():
                del extremes[token_id]

    def bought(self, token_id: str, price: int, now: float) -> None:
        """Count a buy's price among the recent ones. At an older quote, it would show a gain or a loss at once."""
        if token_id in self._lows:
            self._lows[token_id].add(price, now)
            self._highs[token_id].add(price, now)

    def is_quoted(self, token_id: str) -> bool:
        """Whether the token's mark comes from its book or its payout, and is no stand-in."""
        return token_id in self.certain or any(self._books.quote(token_id))

    def _mark(self, marks: _EventMarks, now: float) -> _EventMarks:
        payouts = certain_payouts(marks.event)
        for position, shares, quote in zip(marks.held, unpaired(marks.held), marks.quotes, strict=True):
            token_id = position.token_id
            if token_id in payouts:
                current = sound = lasting = payouts[token_id]
                marks.certain.add(token_id)
            else:
                current, sound, lasting = self._read(position, shares, quote, now)
                marks.by_depth |= _best_bid_is_too_small(quote, shares)
                marks.due = min(marks.due, self._lows[token_id].due, self._highs[token_id].due)
            if sound != self.sound.get(token_id) or lasting != self.lasting.get(token_id):
                marks.due = NEXT_TICK  # the next reading builds on these two
            marks.current[token_id] = current
            marks.sound[token_id] = sound
            marks.lasting[token_id] = lasting
            marks.proven[token_id] = max(lasting, self.proven.get(token_id, 0), position.average_cost)
        return marks

    def _read(self, position: Position, shares: int, quote: BestQuotes, now: float) -> tuple[int, int, int]:
        """The current, sound and lasting marks of a position, of which so many shares would have to be sold."""
        token_id = position.token_id
        sound = self.sound.get(token_id, position.mark)
        if token_id not in self._lows:  # until it has been watched, a position has shown no gain
            self._lows[token_id] = _Extreme(min, min(sound, position.average_cost))
            self._highs[token_id] = _Extreme(max, sound)
        bid, ask, _, _ = quote
        if bid is None and ask is None:  # time without a book does not make a price last
            lasting = self._lows[token_id].add(min(sound, self.lasting.get(token_id, 0)), now)
            return sound, sound, lasting
        mark = micros(bid or 0)
        if _best_bid_is_too_small(quote, shares) and (bids := self._books.bids(token_id)):
            mark = average_sale_price(bids, shares)
        if micros(ask or 1) - mark <= TIGHT_SPREAD_MICROS and mark != sound:  # a tight book overrules the earlier highs
            self._highs[token_id] = _Extreme(max, mark)
        sound = self._highs[token_id].add(mark, now)
        lasting = self._lows[token_id].add(mark, now)
        return mark, sound, lasting


def _best_bid_is_too_small(quote: BestQuotes, shares: int) -> bool:
    bid, _, bid_size, _ = quote
    return bool(bid and bid_size and bid_size * MICRO < shares)


def average_sale_price(bids: Mapping[float, float], shares: int) -> int:
    """What these bids would pay a share for all of them. Shares that no bid would take count as worthless."""
    left = shares
    proceeds = 0
    for price in sorted(bids, reverse=True):
        taken = min(left, micros(bids[price]))
        left -= taken
        proceeds += taken * micros(price)
        if not left:
            break
    return proceeds // shares
