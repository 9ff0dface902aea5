"""Runs one plan, from the engine's first start to the last check."""

import gc
import hashlib
import time
import traceback
from collections import Counter
from contextlib import closing, contextmanager
from unittest.mock import patch

import attrs
import trio
import trio.testing
from loguru import logger

from pm_engine.engine.portfolio.income import AFTER_OPENING_SECONDS
from pm_engine.sim import scripted, serve_in_memory
from tests.kit.live import WALLETS
from tests.kit.rig import wall
from tests.simulation.audit import Audit
from tests.simulation.coverage import Coverage
from tests.simulation.fault_injector import FaultInjector, open_books
from tests.simulation.invariants import InvariantChecker
from tests.simulation.machine import Machine, new_disk
from tests.simulation.operator_trades import OperatorTrades
from tests.simulation.plan import CASH_FAULTS, TRANSACTION_CRASHES, plan_of
from tests.simulation.strategies import Strategies

FEWEST_ORDERS = 40
FEWEST_OPERATIONS = 5
END_WAIT_SECONDS = {"clean shutdown": 25} | dict.fromkeys(TRANSACTION_CRASHES, 20)


@attrs.frozen
class Result:
    seed: int
    invariant: str  # the one that broke, if any
    detail: str
    counts: Counter
    digest: str  # of all that was stored
    cpu: float

    def __str__(self):
        outcome = f'broke "{self.invariant}": {self.detail}' if self.invariant else "passed"
        return f"seed {self.seed} {outcome}\n  replay: python -m tests.simulation --replay {self.seed}"


def simulate(seed):
    return run_plan(plan_of(seed))


def run_plan(plan):
    seed = plan.seed
    began = time.process_time()
    with closing(new_disk()) as disk, seeded_scheduling(seed):
        run = _Run(plan, disk)
        try:
            trio.run(run.main, clock=trio.testing.MockClock(autojump_threshold=0))
        except Exception:
            run.failure = run.failure or ("the engine does not fail", traceback.format_exc())
        stored = repr(disk.execute("select at, body from outbox order by seq").fetchall())
    digest = hashlib.sha256(stored.encode()).hexdigest()[:16]
    return Result(seed, *run.failure or ("", ""), run.coverage.counts, digest, time.process_time() - began)


@contextmanager
def seeded_scheduling(seed):
    """Seeds the order of Trio's tasks. Garbage collection is off, as it can start a task at a time that varies."""
    trio._core._run._r.seed(seed)
    gc.disable()
    try:
        with patch.object(trio._core._run, "_ALLOW_DETERMINISTIC_SCHEDULING", True):
            yield
    finally:
        gc.enable()


async def _pass_whole_seconds(seconds):
    """Passes time in whole seconds. Timers fire late, and idle tasks wake together, which takes far less CPU."""
    for _ in range(seconds):
        trio.lowlevel.current_clock().jump(1)
        await trio.lowlevel.checkpoint()
        await trio.testing.wait_all_tasks_blocked()


class _Run:
    def __init__(self, plan, disk):
        self.failure = None
        self.coverage = Coverage()
        self._plan = plan
        self._disk = disk
        self._fault_seconds = 0

    async def main(self):
        plan = self._plan
        disk = self._disk
        coverage = self.coverage
        logger.info("simulation: {}", plan)
        coverage.counts["seeds with operations" if plan.operations_per_second else "seeds without"] += 1
        async with trio.open_nursery() as self._nursery:
            world = scripted(*plan.scripts, now=wall())
            link = await self._nursery.start(serve_in_memory, world)
            wallet = world.wallet(getattr(WALLETS, plan.wallet))
            (fair, quotes) = open_books(plan, world)
            wallet.set_allowlisted(True)
            wallet.set_cash(plan.cash)
            checker = InvariantChecker(plan, world, wallet, disk, coverage, self._broken, fair=fair)
            strategies = Strategies(plan, fair, coverage, checker)
            machine = Machine(
                plan,
                link,
                wallet,
                strategies.specs,
                disk=disk,
                checker=checker,
                coverage=coverage,
                outside=self._nursery,
            )
            injector = FaultInjector(plan, world, wallet, machine, checker, coverage, fair, quotes=quotes)
            shared = {token_id: cents for token_id, cents in fair.items() if token_id not in checker.quoted}
            operator = OperatorTrades(plan, machine, disk, coverage, shared)
            if any(fault in plan for fault in CASH_FAULTS):
                await self._open_store(machine, checker)
            async with trio.open_nursery() as injecting:
                injecting.start_soon(injector.run)
                if plan.operator_trades:
                    injecting.start_soon(operator.run)
                for end in plan.ends:
                    await self._run_until(end, machine, injector)
                    await machine.stay_down(end.downtime_seconds)
                await self._nursery.start(machine.run)
                await self._wait_for_progress(1)
                injecting.cancel_scope.cancel()
            logger.warning("simulation: the faults stop")
            strategies.stop_trading()
            longest_delay = await injector.stop_faults()
            if plan.operator_trades:
                await operator.stop()
            await self._wait_for_agreement(longest_delay, Audit(plan, world, wallet, disk, checker))
            coverage.fault("transaction fails", sum(each.status == "reverted" for each in wallet.transactions))
            self._nursery.cancel_scope.cancel()

    async def _open_store(self, machine, checker):
        """An earlier run reads the opening cash. Cash that moves at about that time may or may not be part of it."""
        async with trio.open_nursery() as process:
            await process.start(machine.run)
            await checker.operations.opened.wait()
            machine.crash("at any time")
        await machine.stay_down(AFTER_OPENING_SECONDS + 1)

    async def _run_until(self, end, machine, injector):
        async def end_when_due():
            await self._wait_for_progress(end.after)
            if self._plan.halts_before_ends and end.after:
                await injector.halt()
            machine.end(end.how)
            await trio.sleep(END_WAIT_SECONDS.get(end.how, 5))
            machine.crash("at any time")  # the planned end has not come in time

        async with trio.open_nursery() as ending:
            async with trio.open_nursery() as process:
                await process.start(machine.run)
                ending.start_soon(end_when_due)
            ending.cancel_scope.cancel()

    async def _wait_for_progress(self, share):
        """Waits until this share of the fault period has passed. It lasts longer if the engine has hardly traded."""
        while (orders := self.coverage.counts["orders"]) < share * self._plan.orders:
            busy = orders >= share * FEWEST_ORDERS or self.coverage.counts["operations"] > share * FEWEST_OPERATIONS
            if self._fault_seconds >= share * self._plan.seconds * (1 if busy else 4):
                return
            await trio.sleep(0.7)
            self._fault_seconds += 0.7

    async def _wait_for_agreement(self, longest_delay, audit):
        """Waits for the store to agree with the venue, with no help from an operator or a restart."""
        faults_ended_at = trio.current_time()
        await trio.sleep(longest_delay + 1)
        while (
            difference := audit.first_difference()
        ) and trio.current_time() - faults_ended_at < audit.timeout_seconds:
            await _pass_whole_seconds(2 + int(trio.current_time() - faults_ended_at) // 20)
        self.coverage.counts["seconds of faults"] += round(self._fault_seconds)
        self.coverage.counts["seconds of recovery"] += round(trio.current_time() - faults_ended_at)
        if difference:
            self._broken(*difference)

    def _broken(self, invariant, detail):
        if not self.failure:
            logger.error('simulation: broke "{}": {}', invariant, detail)
            self.failure = invariant, f"at {trio.current_time():.3f} s, {detail}"
            self._nursery.cancel_scope.cancel()
