"""Turns sorted messages into the market events of a tape."""

import functools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Literal

import attrs

from pm_engine.adapters.polymarket.archives.cells import PRICES_ON, SECOND, TICKS
from pm_engine.adapters.polymarket.archives.messages import Message
from pm_engine.adapters.polymarket.archives.plan import ImportPlan, PlannedPayout
from pm_engine.adapters.polymarket.archives.silences import SILENCE
from pm_engine.adapters.polymarket.archives.survey import fits, grid_of
from pm_engine.adapters.polymarket.frames import LevelChange
from pm_engine.engine.events import BooksLost, EventListed, MarketEvent, SocketRead, TimedEvent
from pm_engine.engine.records.coarse import Detail
from pm_engine.engine.records.feed import BookFault, BookSnapshot, Bulletin, Fact, Print, QuoteSample, TickChange

WINDOW_MICROSECONDS = 10_000
MOST_FRAMES = 5000  # in one read
NEVER = 2**63


@attrs.frozen
class Silence:
    since: int
    until: int
    lost: list[str]  # the books that a later snapshot restores


def window_end(at: int) -> int:
    return (at // WINDOW_MICROSECONDS + 1) * WINDOW_MICROSECONDS


def silence_of(plan: ImportPlan, since: int, until: int) -> Silence:
    """A gap in the data, with the books that it invalidates.

    A book that never gets another snapshot is kept, since losing it would end its market for good.
    """
    markets = [market for market in plan.markets.values() if plan.details[market.id] is Detail.BOOKS]
    tokens = {each: plan.tokens[each] for market in markets for each in market.token_ids if each in plan.tokens}
    lost = [token_id for token_id, token in tokens.items() if token.first <= since and token.last_book_at >= until]
    borrowers = [plan.mirrored[token_id] for token_id in lost if token_id in plan.mirrored]
    return Silence(since, until, list(dict.fromkeys(lost + borrowers)))


class Composer:
    def __init__(self, plan: ImportPlan, silences: Iterable[Silence]) -> None:
        self._plan = plan
        self._events = dict(plan.events)
        self._listed: set[str] = set()
        self._event_ids = {t: e.id for e in plan.events.values() for m in e.markets for t in m.token_ids}
        self._markets = {token_id: market for market in plan.markets.values() for token_id in market.token_ids}
        self._ticks = {market.id: market.tick for market in plan.markets.values()}
        self._on_tick: dict[float, set[float]] = {}  # for each tick, the prices that have been found to fit it
        self._plain: dict[str, set[float]] = {}  # for each token, the prices at which a change needs nothing added
        self._due = deque(sorted(self._planned(silences), key=itemgetter(0)))

    def entries(self, messages: Iterable[Message]) -> Iterator[TimedEvent]:
        plain = self._plain
        end = 0
        frames = 0
        facts: list[Fact] = []
        for message in messages:
            if message.at >= end or frames == MOST_FRAMES:
                if frames:
                    yield end / SECOND, SocketRead(frames, facts)
                end = window_end(message.at)
                frames = 0
                facts = []
                if self._due and self._due[0][0] <= end:
                    yield from self._due_by(end)
            frames += 1
            for change in message.changes:
                if change.price in plain.get(change.token_id, ()):
                    facts.append(change)
                else:
                    yield from self._first_listings([change.token_id], end)
                    self._add_change(change, facts)
            if message.bulletin is not None:
                yield from self._first_listings(message.token_ids, end)
                self._add_bulletin(message.bulletin, facts)
        yield end / SECOND, SocketRead(frames, facts)
        yield from self._due_by(NEVER)

    def _planned(self, silences: Iterable[Silence]) -> Iterator[tuple[int, Silence | PlannedPayout | str]]:
        """What happens besides the messages, each with the end of the first window that it goes before.

        A string is the id of an event that gains a market.
        """
        for silence in silences:
            if silence.lost:
                yield window_end(silence.since) + SILENCE, silence
        for event in self._plan.events.values():
            added = {self._plan.added_at.get(market.id, NEVER) for market in event.markets}
            yield from ((end, event.id) for end in {window_end(at) for at in added if at <= self._plan.end})
        for payout in self._plan.payouts:
            yield window_end(payout.at) + 1, payout  # after the messages of its own window

    def _due_by(self, end: int) -> Iterator[TimedEvent]:
        while self._due and self._due[0][0] <= end:
            due, what = self._due.popleft()
            at = due - due % WINDOW_MICROSECONDS
            market_event: MarketEvent
            if isinstance(what, Silence):
                market_event = BooksLost(what.lost, BookFault.DISCONNECTED)
            elif isinstance(what, str):
                market_event = self._listing(what, at)
            else:
                self._pay(what)
                following = self._due[0] if self._due else (0, None)
                if following[0] == due and getattr(following[1], "event_id", None) == what.event_id:
                    continue
                market_event = attrs.evolve(self._listing(what.event_id, at), enterable=False)
            yield at / SECOND, market_event

    def _pay(self, payout: PlannedPayout) -> None:
        event = self._events[payout.event_id]
        markets = tuple(m.resolved(payout.payouts) if m.id == payout.market_id else m for m in event.markets)
        self._events[event.id] = attrs.evolve(event, markets=markets)

    def _first_listings(self, token_ids: Iterable[str], end: int) -> list[TimedEvent]:
        new = {
            self._event_ids[token_id]: None for token_id in token_ids if self._event_ids[token_id] not in self._listed
        }
        return [(end / SECOND, self._listing(event_id, end)) for event_id in new]

    def _listing(self, event_id: str, end: int) -> EventListed:
        """The event, less the markets that had yet to be added to it."""
        self._listed.add(event_id)
        event = self._events[event_id]
        markets = tuple(market for market in event.markets if self._plan.added_at.get(market.id, 0) < end)
        if len(markets) < len(event.markets):
            event = attrs.evolve(event, markets=markets, open_ended=True)
        return EventListed(event)

    def _add_change(self, change: LevelChange, facts: list[Fact]) -> None:
        token_id = change.token_id
        if change.size:
            self._refine(token_id, [change.price], facts)
        facts.append(change)
        if other := self._plan.mirrored_changes.get(token_id):
            facts.append(_mirrored_change(change, other))
        elif fits(change.price, tick := self._ticks[self._markets[token_id].id]):
            self._plain[token_id] = self._on_tick.setdefault(tick, set())
            self._plain[token_id].add(change.price)

    def _add_bulletin(self, bulletin: Bulletin, facts: list[Fact]) -> None:
        market = self._markets.get(getattr(bulletin, "token_id", ""))
        is_coarse = market is not None and self._plan.details[market.id] is not Detail.BOOKS
        if isinstance(bulletin, TickChange | BookSnapshot) and bulletin.tick:
            self._set_tick(bulletin.token_id, bulletin.tick)
        elif isinstance(bulletin, BookSnapshot):
            if not self._always_fits(bulletin.token_id):
                self._refine(bulletin.token_id, [*bulletin.bids, *bulletin.asks], facts)
        elif isinstance(bulletin, QuoteSample):
            self._refine(bulletin.token_id, [p for p in (bulletin.bid, bulletin.ask) if p and fits(p, TICKS[1])], facts)
        elif isinstance(bulletin, Print) and is_coarse and _shows_fine_tick(bulletin.price):
            self._refine(bulletin.token_id, [bulletin.price], facts)
        if isinstance(bulletin, BookSnapshot) and is_coarse:
            bulletin = _best_of(bulletin)
        facts.append(bulletin)
        if isinstance(bulletin, BookSnapshot) and (borrower := self._plan.mirrored.get(bulletin.token_id)):
            facts.append(BookSnapshot(borrower, _mirror(bulletin.asks), _mirror(bulletin.bids), bulletin.tick))

    def _refine(self, token_id: str, prices: Sequence[float], facts: list[Fact]) -> None:
        """Add a tick change if a price is off the tick's grid: the tick changed, though the data does not say so."""
        tick = self._ticks[self._markets[token_id].id]
        if PRICES_ON.get(tick, frozenset()).issuperset(prices):
            return
        if (finer := min((grid_of(price) for price in prices if not fits(price, tick)), default=tick)) < tick:
            self._set_tick(token_id, finer)
            facts.append(TickChange(token_id, finer))

    def _always_fits(self, token_id: str) -> bool:
        """Whether the present tick fits every price of the token's changes and books."""
        return fits(self._plan.tokens[token_id].finest, self._ticks[self._markets[token_id].id])

    def _set_tick(self, token_id: str, tick: float) -> None:
        market = self._markets[token_id]
        if self._ticks[market.id] != tick:
            self._ticks[market.id] = tick
            for each in market.token_ids:
                self._plain.pop(each, None)


def _shows_fine_tick(price: float) -> bool:
    """A listed trade's price may be an average of two ticks, so it counts only where the venue makes the tick finer."""
    return fits(price, TICKS[1]) and not 0.04 <= price <= 0.96


def _best_of(book: BookSnapshot) -> QuoteSample:
    bid, bid_size = max(book.bids.items(), default=(None, None))
    ask, ask_size = min(book.asks.items(), default=(None, None))
    return QuoteSample(book.token_id, bid, ask, bid_size, ask_size)


def _mirror(levels: dict[float, float]) -> dict[float, float]:
    return {_opposite(price): size for price, size in levels.items()}


def _mirrored_change(change: LevelChange, token_id: str) -> LevelChange:
    best_bid = None if change.best_ask is None else _opposite(change.best_ask or 1)
    best_ask = None if change.best_bid is None else _opposite(change.best_bid)
    side: Literal["BUY", "SELL"] = "SELL" if change.side == "BUY" else "BUY"
    return LevelChange(token_id, _opposite(change.price), change.size, side, best_bid, best_ask)


@functools.lru_cache(maxsize=2**14)
def _opposite(price: float) -> float:
    return round(1.0 - price, 6)
