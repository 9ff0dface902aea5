"""Measures what a report shows and the ledger does not hold: profit over time, and where prices went after fills."""

import heapq
import math
from collections.abc import Iterable, Sequence

from pm_engine.engine.amounts import micros
from pm_engine.engine.journal import Journal
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.ledger import Fill
from pm_engine.engine.records.measures import MARKOUT_SECONDS, Markout, Sample
from pm_engine.engine.records.reports import TradeStatus
from pm_engine.engine.records.strategy_status import StrategySample
from pm_engine.engine.shards.port import ShardPort

SAMPLES_A_RUN, LONGEST_PAUSE_SECONDS = 500, 60  # so a short run is drawn in detail, and a long one stays small


class PnlSampler:
    def __init__(
        self, journal: Journal, ledger: Ledger, shard: ShardPort, strategies: Sequence[str], now: float
    ) -> None:
        self._journal, self._ledger, self._shard = journal, ledger, shard
        self.trading = False  # before and after, no book is missed
        self.by_strategy = True  # a backtest draws no curve for each
        self._profits: dict[str, int | None] = dict.fromkeys(strategies)  # as they were last sampled
        self._began = now
        self._last = Sample(-math.inf, 0, 0, -1, -1)
        self._due: list[tuple[float, str, str, str, int]] = []

    def stored(self, records: Iterable[object]) -> None:
        for fill in records:
            if isinstance(fill, Fill) and fill.settlement is TradeStatus.MATCHED:
                for seconds in MARKOUT_SECONDS:
                    heapq.heappush(self._due, (fill.at + seconds, fill.order_id, fill.trade_id, fill.token_id, seconds))

    def tick(self, now: float) -> None:
        while self._due and self._due[0][0] <= now:
            _, order_id, trade_id, token_id, seconds = heapq.heappop(self._due)
            bid, ask, _, _ = self._shard.quote(token_id)
            if bid and ask:
                self._journal.save(Markout(order_id, trade_id, seconds, micros((bid + ask) / 2)))
        last = self._last
        if now - last.at >= self._pause(now) or self._coverage() != (last.books, last.broken_books):
            self.sample(now)

    def due(self, ticked_at: float) -> float:
        markout_at = self._due[0][0] if self._due else math.inf
        last = self._last
        if self._sample_at(last.at) == last:
            return markout_at
        # The pause grows as time passes. That at the latest tick is the shorter, so this is never late.
        return min(markout_at, last.at + self._pause(ticked_at))

    def sample(self, now: float) -> None:
        if self._sample_at(self._last.at) != self._last:
            self._last = self._sample_at(now)
            self._journal.save(self._last)
            if self.by_strategy:
                self._sample_strategies(now)

    def _sample_strategies(self, now: float) -> None:
        realized, unrealized = self._ledger.account.realized_by, self._ledger.unrealized_by_strategy()
        for strategy in {**self._profits, **realized, **unrealized}:
            profit = realized.get(strategy, 0) + unrealized[strategy]
            if profit != self._profits.get(strategy):
                self._profits[strategy] = profit
                self._journal.save(StrategySample(strategy, now, profit))

    def _sample_at(self, at: float) -> Sample:
        return Sample(at, self._ledger.account.realized, self._ledger.unrealized, *self._coverage())

    def _pause(self, now: float) -> float:
        return min((now - self._began) / SAMPLES_A_RUN, LONGEST_PAUSE_SECONDS)

    def _coverage(self) -> tuple[int, int]:
        return self._shard.coverage[1], self._shard.broken_books if self.trading else 0
