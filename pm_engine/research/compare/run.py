"""Compares a run with backtests of its recording: under the given settings, and then under some that fit better."""

import math
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs

from pm_engine.adapters.store.digest import read_digest
from pm_engine.adapters.store.run_log import OrderLife, RunLog, read_run_log
from pm_engine.config.settings_file import SettingsFile
from pm_engine.engine.amounts import CENT, MICRO
from pm_engine.engine.errors import RefusedError
from pm_engine.formatting.display import counted
from pm_engine.formatting.times import text_of
from pm_engine.research.backtest import run_setup
from pm_engine.research.compare import fitting
from pm_engine.research.compare.causes import Cause, Why, explain
from pm_engine.research.compare.figures import figures_of, in_milliseconds, price_gap
from pm_engine.research.compare.fitting import Try, Values
from pm_engine.research.compare.own_orders import StretchWithoutOwnOrders
from pm_engine.research.compare.pairing import Pair, pair_orders
from pm_engine.research.compare.recording import ClosingPrices, covers_all, own_plan, within
from pm_engine.research.compare.result import Comparison, row_of
from pm_engine.research.compare.text import what_differs
from pm_engine.research.compare.timing import delays_within, order_delays
from pm_engine.research.plan import Plan
from pm_engine.research.setup import Setup

FITTED = ("latency_ms", "queue", "settlement_seconds", "chain_seconds")
LEAST_ORDERS_TO_REFUSE = 3  # with fewer, a live run and its backtest may share no order by chance


def compare_run(
    file: SettingsFile,
    *,
    store: Path | None = None,
    history: Path | None = None,
    start: float = -math.inf,
    end: float = math.inf,
    adjust: Callable[[Setup], Setup] = lambda setup: setup,
    search: bool = True,
    progress: Callable[[float], None] = lambda share: None,
) -> Comparison:
    """`adjust` may change the setup that the settings give, such as back to the parameters that the run had."""
    store = store or file.data_dir
    log = read_run_log(store)
    if log.mode not in ("live", "paper"):
        raise RefusedError(f"{store} holds a backtest. Give --store the data folder of a live or paper run.")
    plan = own_plan(log, store, history or file.history_dir, start, end)
    setup = Setup.of_file(file, plan)
    if log.mode == "live":
        setup = setup.with_tables(paper={"cash": max(log.opening_cash, CENT) / MICRO})
    return _Comparer(adjust(setup), log, read_digest(store), progress).compare(search, file.settings.retention.days)


@attrs.frozen
class _Backtest:
    orders: list[OrderLife]
    pairs: list[Pair]
    whys: dict[Pair, Why]
    digest: str
    notes: list[str]

    @property
    def first_difference(self) -> Pair | None:
        return next(iter(self.whys), None)


class _Comparer:
    def __init__(self, setup: Setup, log: RunLog, digest: str, progress: Callable[[float], None]) -> None:
        self._setup = setup
        self._log = log
        self._digest = digest
        self._progress = progress
        self._plan = setup.plan
        self._orders = within(self._plan, log.orders)
        self._covers_all = covers_all(self._plan, log.runs)
        self._prices = ClosingPrices(self._without_own_orders(0).played, self._plan.end)
        self._markets = self._prices.markets | log.markets
        self._tries: list[Try] = []

    def compare(self, search: bool, retention_days: float | None) -> Comparison:
        self._refuse_other_run()
        log, spans = self._log, self._plan.spans
        given = {key: getattr(self._setup.settings.paper, key) for key in FITTED}
        backtest = self._backtest(given)
        latency = order_delays(self._orders, self._markets)
        settlement = delays_within(log.settlements, spans)
        exact = log.mode == "paper" and backtest.digest == self._digest
        values = (
            given
            if exact
            else fitting.measured_values(given, latency, settlement, delays_within(log.operations, spans))
        )
        self._refuse_other_strategy(backtest if values == given else self._backtest(values))
        best = measured = self._try(values)
        if search:
            best = fitting.search(measured, self._try, any_rested=any(o.order.order_type.rests for o in self._orders))
        evidence = list(fitting.evidence_for(best, measured, self._try))
        best = min(best, self._try(given), key=lambda each: each.differences)
        rows = [row_of(pair, backtest.whys.get(pair), self._prices) for pair in backtest.pairs]
        summary: dict[str, Any] = {
            "mode": log.mode,
            "start": text_of(spans[0][0]),
            "end": text_of(spans[-1][1]),
            "exact": exact,
            "run": figures_of(self._orders, self._markets, self._prices),
            "backtest": figures_of(backtest.orders, self._markets, self._prices),
            "prices": price_gap(backtest.pairs),
            "settlement": in_milliseconds(settlement),
            "given": given,
            "measured": dict(measured.values),
            "best": dict(best.values),
            "suggested": {**measured.values, **{each.key: each.new for each in evidence if each.is_more_than_chance}},
            "tries": [{**each.values, "orders": each.pairs, "differing": each.differences} for each in self._tries],
            "trust": [] if exact else list(fitting.trust(measured, self._tries, latency, evidence)),
            "notes": [*self._notes(retention_days), *backtest.notes],
        }
        return Comparison(summary, rows)

    def _try(self, values: Values) -> Try:
        if not any(each.values == values for each in self._tries):
            self._backtest(values)
        return next(each for each in self._tries if each.values == values)

    def _backtest(self, values: Values) -> _Backtest:
        plan = self._without_own_orders(values["latency_ms"] / 1000)
        setup = attrs.evolve(self._setup.with_tables(paper=values), plan=plan)
        done = len(self._tries)
        with tempfile.TemporaryDirectory(prefix="pm-engine-compare-") as scratch:
            store = Path(scratch) / "store"
            summary = run_setup(
                setup, store, lambda at: self._progress((done + plan.share_before(at)) / fitting.MOST_TRIES)
            )
            log = read_run_log(store)
        orders = within(plan, log.orders)
        pairs = pair_orders(self._orders, orders)
        self._tries.append(Try.of(values, pairs))
        whys = explain(pairs, self._log, log, covers_all=self._covers_all)
        failures = [f"In the backtest: {summary['failure']}"] if summary["failure"] else []
        return _Backtest(orders, pairs, whys, summary["digest"], failures + summary["notes"])

    def _without_own_orders(self, latency: float) -> Plan:
        if self._log.mode != "live":
            return self._plan
        log = self._log
        cleaned = [StretchWithoutOwnOrders.of(each, log.orders, log.markets, latency) for each in self._plan.stretches]
        return attrs.evolve(self._plan, stretches=cleaned)

    def _refuse_other_run(self) -> None:
        asked = [life.order for life in self._orders]
        if asked and not any(order.market_id in self._prices.markets for order in asked):
            raise RefusedError(
                "the store and the history do not belong together: the recording lists no market that the run traded. "
                "Give the run's own with --history or --store."
            )
        if missing := sorted({order.strategy for order in asked} - set(self._setup.names)):
            raise RefusedError(
                f"the run traded with {', '.join(missing)}, but the settings have {', '.join(self._setup.names)}. "
                "Give the settings that it ran with, by --config."
            )

    def _refuse_other_strategy(self, backtest: _Backtest) -> None:
        """A store does not hold its strategies' code, so a change shows only in what they decide.

        A paper run that was left alone replays exactly, and there one other decision is proof. A live run only comes
        close, so it takes a backtest that shares no order with it.
        """
        first = backtest.first_difference
        if first is None or not first.difference.is_of_decision:
            return
        log = self._log
        if log.mode == "paper" and self._setup.settings.shards == 1:
            changed = self._covers_all and not log.acts
        else:
            shares_none = not any(pair.has_same_terms for pair in backtest.pairs)
            unexplained = backtest.whys[first].cause is Cause.UNEXPLAINED
            changed = unexplained and shares_none and len(backtest.pairs) >= LEAST_ORDERS_TO_REFUSE
        if changed:
            raise RefusedError(
                "the strategy, its parameters or the settings have changed since the run, or it reads a clock or "
                f"random numbers. At {text_of(first.at)}, in {first.order.label}, {what_differs(first)}, and nothing "
                f"had differed before. {' '.join(backtest.notes)} Restore them, or give the old values with --param."
            )

    def _notes(self, retention_days: float | None) -> Iterator[str]:
        log = self._log
        start, end = self._plan.spans[0][0], self._plan.spans[-1][1]
        if left_out := len(log.orders) - len(self._orders):
            yield f"Left out: {counted(left_out, 'order')} of the store from outside the time that is compared."
        if any(life.order.created_at < start and life.fills for life in log.orders):
            yield "The run had traded before this time, but the backtest starts with no positions and no state."
        if acts := [act.what for act in log.acts if start <= act.at <= end]:
            yield f"A backtest leaves out the operator's acts. There were {len(acts):,}, and the first was {acts[0]}."
        if failed := [each for each in log.failed if start <= each.updated_at <= end]:
            first = f"a {failed[0].kind}: {failed[0].detail.rstrip('.')}"
            yield f"{counted(len(failed), 'operation')} failed, as none does on paper. The first was {first}."
        if retention_days and log.runs[0].start == -math.inf:
            yield f"The store keeps unfilled orders for {retention_days:g} days. Leave out older ones with --start."
