"""The recent best bids and asks of some markets, for their charts. It is kept in memory, and its size is fixed.

Once a second it reads the quotes that the engine already has, so it adds nothing to a frame, and works with any number
of shards. Only a market's first outcome is logged, as the other's book is its mirror image.
"""

from array import array
from itertools import count

import trio

from pm_engine.engine.amounts import MICRO, micros
from pm_engine.engine.ports import Control

MOST_MARKETS = 500
MOST_VIEWED = 20  # the latest that were looked at, which are logged before all others
MOST_CHANGES = 600  # of one market
CHOOSE_EVERY_READINGS = 5  # once it is full
FIELDS = 3  # of a change: the second, the bid and the ask, with 0 for a side that is empty or not known

Quoted = tuple[int, float | None, float | None]


class QuoteLog:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._changes: dict[str, array[int]] = {}  # by token, with those that were chosen longest ago first
        self._latest: dict[str, tuple[float | None, float | None]] = {}
        self._viewed: list[str] = []

    async def run(self) -> None:
        for reading in count():
            if len(self._changes) < MOST_MARKETS or reading % CHOOSE_EVERY_READINGS == 0:
                self._choose()
            self._read()
            await trio.sleep(1)

    def view(self, token_id: str) -> list[Quoted]:
        """Its changes, oldest first. It is logged from now on, if it was not."""
        self._viewed = [token_id, *(each for each in self._viewed if each != token_id)][:MOST_VIEWED]
        if token_id not in self._changes:
            self._choose()
            self._read()
        changes = self._changes[token_id]
        rows = (changes[start : start + FIELDS] for start in range(0, len(changes), FIELDS))
        return [(at, bid / MICRO or None, ask / MICRO or None) for at, bid, ask in rows]

    def _choose(self) -> None:
        """One that is no longer wanted, as it has closed, stays until its room is needed."""
        wanted = list(dict.fromkeys([*self._viewed, *self._control.first_tokens(MOST_MARKETS)]))
        for token_id in reversed(wanted[:MOST_MARKETS]):
            self._changes[token_id] = self._changes.pop(token_id, array("I"))
        for token_id in list(self._changes)[:-MOST_MARKETS]:
            del self._changes[token_id]
            self._latest.pop(token_id, None)

    def _read(self) -> None:
        now = round(self._control.now())
        for token_id, (bid, ask, _, _) in self._control.quotes(self._changes).items():
            if (bid, ask) != self._latest.get(token_id, (None, None)):
                self._latest[token_id] = bid, ask
                changes = self._changes[token_id]
                changes.extend((now, micros(bid or 0), micros(ask or 0)))
                del changes[: -MOST_CHANGES * FIELDS]
