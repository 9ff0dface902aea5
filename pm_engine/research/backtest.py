"""Runs a setup's strategies over its history, into a store of their own."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from pm_engine.adapters.history.tape import Tape
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.adapters.store.buffered import BufferedStore
from pm_engine.adapters.store.digest import read_digest, read_worst
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.adapters.store.status import read_status
from pm_engine.app.assembly import build_core, paper_rules
from pm_engine.app.strategy_logs import StrategyLine, strategy_logging
from pm_engine.engine.amounts import plain
from pm_engine.engine.effects import Batch
from pm_engine.engine.events import EventListed, SocketRead, TimedEvent
from pm_engine.engine.records.coarse import CoarseRules, Detail
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.measures import RunCounters
from pm_engine.engine.replay import HistoryPlayer, SpareBooks, SyncDriver
from pm_engine.engine.shards import Shard
from pm_engine.engine.strategy import StrategySpec
from pm_engine.formatting.times import text_of
from pm_engine.research.coarse_note import coarse_notes
from pm_engine.research.inputs_seen import InputsSeen
from pm_engine.research.plan import Plan
from pm_engine.research.setup import Setup
from pm_engine.research.stretches import total_counters
from pm_engine.research.supplied import Supplier

MODE = "backtest"
ENTRIES_A_REPORT = 1000


def run_setup(
    setup: Setup,
    folder: Path,
    progress: Callable[[float], None] = lambda at: None,
    log: Callable[[float, StrategyLine], None] = lambda at, line: None,
    *,
    strict: bool = False,
) -> dict[str, Any]:
    """Runs the backtest into a new store, and returns its summary. Both callbacks are given the history's time.

    If `strict`, a strategy's first exception ends the backtest, and is raised here with its own traceback.
    """
    setup.check_figures()
    try:
        return _Run(setup, progress, log, strict).run(folder)
    except _StrategyRaised as raised:
        error = raised.error
    if not isinstance(error, Exception):  # or a strategy's `exit()` would pass for the end of the program
        raise RuntimeError(f"{error!r}. {error.__notes__[-1]}") from error
    raise error


class _StrategyRaised(BaseException):
    """Carries a strategy's exception out of the core. It is no Exception, so that nothing on the way handles it."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


@attrs.define
class _Run:
    setup: Setup
    progress: Callable[[float], None]
    log: Callable[[float, StrategyLine], None]
    strict: bool
    _driver: SyncDriver | None = None
    _inputs_seen: InputsSeen = attrs.Factory(InputsSeen)
    _any_market: bool = False

    @property
    def plan(self) -> Plan:
        return self.setup.plan

    def run(self, folder: Path) -> dict[str, Any]:
        """Each stretch is a run of its own, so a gap in the history is to the strategy what downtime is."""
        settings, specs = self.setup.played_settings(), self.setup.specs()
        if self.strict:
            specs = [attrs.evolve(spec, on_error=partial(self._raise, spec.name)) for spec in specs]
        counters: list[RunCounters] = []  # of each stretch
        rules = CoarseRules(settings.paper.spread, settings.paper.depth)
        coarse: dict[str, Detail] = {}
        supplier = self.plan.supplied and Supplier(self.plan.supplied, specs)
        with (
            open_store(folder, MODE, durable=False) as store,
            store.unshared(),
            strategy_logging(specs, lambda line: self.log(self._now(), line), self._now),
        ):
            buffered = BufferedStore(store)
            for stretch in self.plan.played:
                recovered, start = store.recover(), max(stretch.start, self.plan.start)
                shard = Shard(specs, paper_rules(settings), recovered.run, start)
                core = build_core(settings, specs, recovered, start, shard=shard)
                spare = SpareBooks(shard.feed) if core.snapshot.follows_midway else None
                entries = self._chosen(stretch.entries(read_frames, self.plan.start, rules))
                self._driver = SyncDriver(core, buffered.commit, spare)
                HistoryPlayer(
                    driver=self._driver,
                    keeps_outside=core.snapshot.follows_wallets,
                    wants=self._wants,
                    states=buffered.strategy_states,
                    refresh_seconds=None if stretch.one_recording else settings.universe.refresh_seconds,
                ).play(
                    self._watched(supplier.merged(entries, start, stretch.end) if supplier else entries),
                    self.plan.end if self.plan.end <= stretch.end else math.inf,
                )
                buffered.flush()
                counters.append(core.snapshot.counters())
                coarse |= shard.books.coarse
            total = total_counters(counters)
            store.commit(Batch([total]))
            notes = coarse_notes(coarse, rules) + self._notes(specs)
            store.keep_notes(notes)
            store.keep_history(self.plan.played[0].tapes[0].path.parent, rules)
        drawdown, failure = read_worst(folder)
        return read_status(folder, MODE, 0) | {
            "start": text_of(self.plan.spans[0][0]),
            "end": text_of(self.plan.spans[-1][1]),
            "frames": total.counts["frames"],
            "max_drawdown": plain(drawdown),
            "digest": read_digest(folder),
            "failure": failure,
            "notes": notes,
        }

    def _raise(self, strategy: str, error: BaseException, where: str) -> None:
        error.add_note(f"{strategy} raised this in {where}, at {text_of(self._now())} of the history.")
        raise _StrategyRaised(error)

    def _now(self) -> float:
        return self._driver.at if self._driver else self.plan.spans[0][0]

    def _wants(self, event: Event) -> bool:
        wanted = self.setup.passes_universe(event)
        self._any_market |= wanted
        return wanted

    def _chosen(self, entries: Iterable[TimedEvent]) -> Iterable[TimedEvent]:
        """An event that the plan leaves out is never listed, so that not even a wallet's fill can lead to it."""
        if (only := self.plan.events) is None:
            return entries
        return (each for each in entries if type(entry := each[1]) is not EventListed or entry.event.id in only)

    def _watched(self, entries: Iterable[TimedEvent]) -> Iterator[TimedEvent]:
        for count, timed in enumerate(entries):
            if not count % ENTRIES_A_REPORT:
                self.progress(timed[0])
            if type(entry := timed[1]) is not SocketRead:
                self._inputs_seen.add(entry)
            yield timed

    def _notes(self, specs: Iterable[StrategySpec]) -> list[str]:
        played = self.plan.played
        notes = [] if self._any_market else ["No market of the history matches [universe]. Remove it to take them all."]
        notes += self._inputs_seen.notes(specs)
        if len(played) > 1:
            notes.append("Each gap in the history was played as a restart.")
        return [*_assumptions(tape for stretch in played for tape in stretch.tapes), *notes]


def _assumptions(tapes: Iterable[Tape]) -> Iterator[str]:
    """Each kind once, as a download has a tape for every day and hour. What follows a text's colon is its cases."""
    kinds = defaultdict[str, set[str]](set)
    for tape in tapes:
        for text in tape.label.assumed:
            kinds[text.partition(": ")[0]].add(text)
    for kind, (text, *others) in kinds.items():
        yield "Assumed on import: " + (f"{kind}. `pm-engine history` lists the cases" if others else text)
