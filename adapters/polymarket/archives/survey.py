"""What the data says of each token, gathered as it streams past."""

import functools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import attrs

from pm_engine.adapters.polymarket.archives.cells import PRICES_ON, SECOND, TICKS
from pm_engine.adapters.polymarket.archives.messages import Message
from pm_engine.adapters.polymarket.archives.silences import HeardTimes
from pm_engine.engine.amounts import MICRO, micros
from pm_engine.engine.market_data import detail_of
from pm_engine.engine.records.coarse import Detail
from pm_engine.engine.records.feed import BookSnapshot, PriceSample, Print, QuoteSample

SAMPLE_CHANGES = 200  # changes of a token that are enough to find its mirror


@attrs.define
class TokenSurvey:
    first: int
    last: int
    market_id: str = ""
    changes: int = 0
    finest: float = TICKS[0]  # the grid that all the prices of its changes and books lie on
    grid: frozenset[float] = PRICES_ON[TICKS[0]]  # the prices of that grid
    first_book: tuple[int, float, bool] | None = None  # when, its grid, and whether it was near 0 or 1
    last_book_at: int = 0
    stated_tick: tuple[int, float] | None = None  # the earliest, and when
    sampled: Detail = Detail.PRICES  # the finest of its prices, trades and quotes
    trades: tuple[int, int] | None = None  # the times of the first and the last that the market channel gave
    mirrored: bool = False  # whether its file leaves out the other token's copy of its books and changes

    def refine(self, tick: float) -> None:
        self.finest = min(self.finest, tick)
        self.grid = PRICES_ON[self.finest]


@attrs.define
class Coverage:
    """What the market channel has said of a market."""

    has_changes: bool = False
    has_books: bool = False
    first_trade: float = math.inf
    last_trade: float = -math.inf


class Survey:
    def __init__(self) -> None:
        self.messages = 0
        self.unreceived = 0  # messages of the market channel that have no receive time
        self.tokens: dict[str, TokenSurvey] = {}
        self.heard = HeardTimes()  # of the market channel
        self._first_secondary = math.inf
        self._last_secondary = -math.inf

    @property
    def span(self) -> tuple[int, int]:
        """The times of the first and the last message. There must be one."""
        heard = self.heard.kept
        return int(min([self._first_secondary, *heard])), int(max([self._last_secondary, *heard]))

    def by_market(self) -> dict[str, Coverage]:
        """The coverage of each market, under its id if the data gives one, and under its tokens'."""
        found: dict[str, Coverage] = {}
        for token_id, token in self.tokens.items():
            coverage = found[token_id] = found.setdefault(token.market_id or token_id, Coverage())
            coverage.has_changes |= token.changes > 0
            coverage.has_books |= token.first_book is not None
            if token.trades:
                coverage.first_trade = min(coverage.first_trade, token.trades[0])
                coverage.last_trade = max(coverage.last_trade, token.trades[1])
        return found

    def note(self, messages: Sequence[Message]) -> None:
        """The messages are all secondary, or all of the market channel."""
        if not messages:
            return
        self.messages += len(messages)
        self._note_times(messages)
        find = self.tokens.get
        for message in messages:
            at = message.at
            for change in message.changes:
                token = find(change.token_id)
                if token is None or at < token.first or not token.changes:
                    token = self._seen(change.token_id, message)
                elif at > token.last:
                    token.last = at
                token.changes += 1
                if change.price not in token.grid:
                    token.refine(grid_of(change.price))
            if message.bulletin is not None:
                for token_id in message.token_ids:
                    _note_bulletin(self._seen(token_id, message), message)

    def _note_times(self, messages: Sequence[Message]) -> None:
        times = [message.at for message in messages]
        if messages[0].secondary:
            self._first_secondary = min(self._first_secondary, *times)
            self._last_secondary = max(self._last_secondary, *times)
        else:
            self.unreceived += [message.received for message in messages].count(False)
            self.heard.add(times)

    def _seen(self, token_id: str, message: Message) -> TokenSurvey:
        token = self.tokens.get(token_id) or self.tokens.setdefault(token_id, TokenSurvey(message.at, message.at))
        if message.at > token.last:
            token.last = message.at
        elif message.at < token.first:
            token.first = message.at
        token.market_id = token.market_id or message.market_id
        token.mirrored |= message.mirrored
        return token

    def mirrors(self, token_ids: Collection[str], messages: Iterable[Message]) -> dict[str, str]:
        """Each of these tokens whose changes are mostly another's, at one minus the price on the other side."""
        wanted = {token_id: min(SAMPLE_CHANGES, n) for token_id in token_ids if (n := self.tokens[token_id].changes)}
        if not wanted:
            return {}
        seen: Counter[str] = Counter()
        votes: Counter[tuple[str, str]] = Counter()
        recent: dict[object, set[str]] = {}
        cleared_at = 0
        for message in messages:
            at = message.at
            sent = message.sent or at
            if at - cleared_at > SECOND:
                if not wanted:
                    break
                recent = {}
                cleared_at = at
            for change in message.changes:
                if change.token_id in token_ids:
                    price = micros(change.price)
                    buy = change.side == "BUY"
                    token_id = change.token_id
                    for other in recent.get((sent, MICRO - price, change.size, not buy), ()):
                        if other != token_id:
                            votes[min(token_id, other), max(token_id, other)] += 1
                    recent.setdefault((sent, price, change.size, buy), set()).add(token_id)
                    seen[token_id] += 1
                    if seen[token_id] == wanted.get(token_id):
                        del wanted[token_id]
        found: dict[str, str] = {}
        for (one, other), count in votes.most_common():
            if 2 * count > min(seen[one], seen[other]) and one not in found and other not in found:
                found[one] = other
                found[other] = one
        return found


@functools.lru_cache(maxsize=2**14)
def grid_of(price: float) -> float:
    return next((tick for tick in TICKS if fits(price, tick)), TICKS[-1])


@functools.lru_cache(maxsize=2**14)
def fits(price: float, tick: float) -> bool:
    return micros(price) % micros(tick) == 0


def _note_bulletin(token: TokenSurvey, message: Message) -> None:
    at = message.at
    bulletin = message.bulletin
    stated = message.old_tick
    if isinstance(bulletin, BookSnapshot):
        _note_book(token, bulletin, at)
        stated = bulletin.tick
    elif isinstance(bulletin, PriceSample | Print | QuoteSample):
        token.sampled = max(token.sampled, detail_of(bulletin))
        if not message.secondary:
            first, last = token.trades or (at, at)
            token.trades = min(first, at), max(last, at)
    if stated and (not token.stated_tick or at < token.stated_tick[0]):
        token.stated_tick = at, stated


def _note_book(token: TokenSurvey, book: BookSnapshot, at: int) -> None:
    if not (token.grid.issuperset(book.bids) and token.grid.issuperset(book.asks)):
        token.refine(_grid_of_book(book))
    token.last_book_at = max(token.last_book_at, at)
    if not token.first_book or at < token.first_book[0]:
        extreme = max(book.bids, default=0) >= 0.96 or min(book.asks, default=1) <= 0.04
        token.first_book = at, _grid_of_book(book), extreme


def _grid_of_book(book: BookSnapshot) -> float:
    return min(map(grid_of, [*book.bids, *book.asks]), default=TICKS[0])
