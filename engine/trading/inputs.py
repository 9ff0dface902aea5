"""Takes each value of an input to the strategies that declared it, and keeps the latest.

A price or a game is matched to strategies by what it is, not by the name that one gave it. So a recording serves any
strategy that asks for the same thing, and never one that asks for another source.
"""

from collections.abc import Iterator, Mapping, Sequence

import attrs

from pm_engine.engine.events import GameRead, InputRead, MarketEvent, PricesRead, SuppliedRead
from pm_engine.engine.records.feeds import PriceSeries
from pm_engine.engine.records.markets import Event, Game
from pm_engine.engine.shard_messages import DeclareInputs, ShowInput
from pm_engine.engine.shards.port import ShardPort
from pm_engine.engine.strategy.inputs import AnyInput, Input, PriceFeed, ScoreFeed, Stream, WalletFeed
from pm_engine.engine.strategy.readings import PriceHistory
from pm_engine.engine.strategy.spec import StrategySpec


class InputRouter:
    def __init__(self, specs: Sequence[StrategySpec], shard: ShardPort) -> None:
        self.declared: dict[str, Mapping[str, AnyInput]] = {spec.name: spec.inputs for spec in specs}
        self.events_of_game: dict[str, dict[str, None]] = {}  # the ids of the listed events, by their game's
        self._shard = shard
        self._latest: dict[str | None, dict[tuple[str, str], InputRead]] = {None: {}}  # by event, strategy and name
        self._portfolios = {spec.name for spec in specs if spec.scope == "portfolio"}
        self._games: dict[str, tuple[Game, float]] = {}  # the latest state of each, and when it came
        self._prices: dict[PriceSeries, PriceHistory] = {}
        self._index()

    def declare(self, strategy: str, inputs: Mapping[str, AnyInput]) -> None:
        """A strategy's parameters have changed. An input that it still has keeps its latest value."""
        self.declared[strategy] = inputs
        self._index()

    def restore(self, strategy: str, events: Sequence[Event], now: float) -> None:
        """Tell the shards a strategy's inputs anew, with their latest values. `events` are those that it follows."""
        inputs = self.declared[strategy]
        series = {name: each.series if isinstance(each, PriceFeed) else None for name, each in inputs.items()}
        self._shard.receive(DeclareInputs(strategy, series), now)
        for name, each in series.items():
            if each and (points := self._prices[each].points):
                self._shard.receive(ShowInput(strategy, name, None, list(points), now, "restored"), now)
        self._restore_reads(strategy, None, now)
        for event in events:
            self._restore_event(strategy, event, now)

    def join(self, strategy: str, event: Event, now: float) -> None:
        """Give a strategy that has joined an event the values that came for it before."""
        self._restore_event(strategy, event, now)
        reads = {} if strategy in self._portfolios else self._latest[None]  # its one instance has heard those
        for read in (reads | self._latest.get(event.id, {})).values():
            if read.strategy == strategy:
                self._repeat_if_supplied(read, now, heard_in=event.id)

    def repeat_supplied(self, now: float) -> None:
        """A backtest has begun, and no hook heard the values from before its start."""
        for reads in self._latest.values():
            for read in reads.values():
                self._repeat_if_supplied(read, now)

    def note_event(self, event: Event) -> None:
        self._latest.setdefault(event.id, {})
        if event.game:
            self.events_of_game.setdefault(event.game.id, {})[event.id] = None

    def forget_event(self, event: Event) -> None:
        self._latest.pop(event.id, None)
        if event.game:
            self.events_of_game.get(event.game.id, {}).pop(event.id, None)
            if not self.events_of_game.get(event.game.id):
                self.events_of_game.pop(event.game.id, None)
                self._games.pop(event.game.id, None)

    def take_value(self, read: InputRead, now: float) -> None:
        declared = self.declared.get(read.strategy, {}).get(read.name)  # a history may hold those of other strategies
        if isinstance(declared, Input | Stream) and read.event_id in self._latest:
            self._latest[read.event_id][read.strategy, read.name] = read
            shown = ShowInput(
                read.strategy,
                read.name,
                read.event_id,
                read.json,
                read.fetched_at,
                "fetched" if isinstance(declared, Input) else "pushed",
                read.missed,
            )
            self._shard.receive(shown, now)

    def take_prices(self, read: PricesRead, now: float) -> None:
        if (history := self._prices.get(read.series)) and (points := history.add(read.points)):
            for strategy, name in self._price_readers[read.series]:
                self._shard.receive(ShowInput(strategy, name, None, points, now, "pushed", read.missed), now)

    def take_game(self, game: Game, now: float) -> None:
        for event_id in self.events_of_game.get(game.id, ()):
            self._games[game.id] = game, now
            for strategy, name in self._score_readers:
                self._shard.receive(ShowInput(strategy, name, event_id, game, now, "pushed"), now)

    def latest_read(self, strategy: str, name: str, event_id: str | None) -> InputRead | None:
        return self._latest.get(event_id, {}).get((strategy, name))

    def newest_read_at(self, strategy: str, name: str) -> float | None:
        """When a fetch or a stream last gave a value, in any event."""
        reads = (self.latest_read(strategy, name, event_id) for event_id in self._latest)
        return max((read.fetched_at for read in reads if read), default=None)

    def newest_price_at(self, series: PriceSeries) -> float | None:
        return points[-1].at if (points := self._prices[series].points) else None

    @property
    def newest_score_at(self) -> float | None:
        return max((at for _, at in self._games.values()), default=None)

    def restate(self) -> Iterator[MarketEvent]:
        """The market events that would rebuild the latest values."""
        for reads in self._latest.values():
            yield from reads.values()
        for series, history in self._prices.items():
            if history.points:
                yield PricesRead(series, list(history.points))
        for game, _ in self._games.values():
            yield GameRead(game)

    def _repeat_if_supplied(self, read: InputRead, now: float, heard_in: str | None = None) -> None:
        """Have `on_input` hear a value from a backtest's file, where a real run would soon fetch it again."""
        if isinstance(read, SuppliedRead) and isinstance(self.declared[read.strategy].get(read.name), Input):
            again = ShowInput(read.strategy, read.name, read.event_id, read.json, read.fetched_at, "fetched")
            self._shard.receive(attrs.evolve(again, heard_in=heard_in), now)

    def _restore_event(self, strategy: str, event: Event, now: float) -> None:
        self._restore_reads(strategy, event.id, now)
        if event.game and (known := self._games.get(event.game.id)):
            for follower, name in self._score_readers:
                if follower == strategy:
                    self._shard.receive(ShowInput(strategy, name, event.id, *known, "restored"), now)

    def _restore_reads(self, strategy: str, event_id: str | None, now: float) -> None:
        for read in self._latest.get(event_id, {}).values():
            if read.strategy == strategy and isinstance(self.declared[strategy].get(read.name), Input | Stream):
                shown = ShowInput(strategy, read.name, event_id, read.json, read.fetched_at, "restored")
                self._shard.receive(shown, now)

    def _index(self) -> None:
        """Work out who reads each feed, as pairs of a strategy and its name for the input."""
        self.wallet_feeds: list[tuple[str, str, WalletFeed]] = []
        self._score_readers: list[tuple[str, str]] = []
        self._price_readers: dict[PriceSeries, list[tuple[str, str]]] = {}
        for strategy, inputs in self.declared.items():
            for name, each in inputs.items():
                match each:
                    case PriceFeed(series):
                        self._price_readers.setdefault(series, []).append((strategy, name))
                    case ScoreFeed():
                        self._score_readers.append((strategy, name))
                    case WalletFeed():
                        self.wallet_feeds.append((strategy, name, each))
        self.wallet_followers = {strategy for strategy, _, _ in self.wallet_feeds}
        self._prices = {series: self._prices.get(series) or PriceHistory(series) for series in self._price_readers}
