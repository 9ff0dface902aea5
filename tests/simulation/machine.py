"""The computer that the engine runs on: its disk, network and clock, and the points at which it can crash."""

import functools
import math
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import attrs
import httpx
import trio
from loguru import logger

from pm_engine.adapters.store.sqlite import SqliteStore
from pm_engine.app.wiring import build_engine, open_network
from pm_engine.config.secrets import KEY, RELAYER_KEY, load_secrets
from pm_engine.config.settings_file import SettingsFile, parse_settings
from pm_engine.engine.errors import StoreError
from pm_engine.engine.records.operations import Movement, Operation
from pm_engine.engine.records.phases import Phase
from pm_engine.lifecycle.clock import Clock
from pm_engine.lifecycle.control import OperatorControl
from tests.kit.rig import PRIVATE_KEY, hire_a_task, wall
from tests.kit.streams import streams_on_the_loop
from tests.simulation.plan import TRANSACTION_CRASHES

NOWHERE = Path("/nonexistent")  # the store is in memory, and nothing else is written
UNLIMITED_PAGES = 2**30
SELECT_EVERY_SECONDS = 2


def new_disk():
    """Real SQLite, in memory. The connection outlives each crash, as a disk does."""
    disk = sqlite3.connect(":memory:", isolation_level=None)
    disk.deserialize(_migrated())
    return disk


@functools.cache
def _migrated():
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        SqliteStore(connection, NOWHERE, "live")
        return connection.serialize()


@attrs.frozen
class _Crash:
    name: str
    point: str
    only: str  # what the commit or the request must carry, if anything
    to_pass: int


class Machine(httpx.AsyncBaseTransport):
    """Once it has crashed, nothing more is stored or sent, though tasks take a moment to unwind."""

    def __init__(self, plan, link, wallet, specs, *, disk, checker, coverage, outside):
        self.controls = None  # while the engine runs
        self.clock_error = 0.0
        self.faults_on = True
        self.workers = []
        self._plan, self._link, self._wallet, self._disk = plan, link, wallet, disk
        self._checker, self._coverage, self._outside = checker, coverage, outside
        self._rng, self._salts = plan.rng("machine"), plan.rng("engine")
        self._file = SettingsFile(NOWHERE / "pm-engine.toml", parse_settings(_settings(plan, link, wallet)))
        self._specs = specs
        self._process, self._stop = trio.CancelScope(), None
        self._pending_crash, self._sent, self._answered = None, 0, 0
        self._recovering, self._back_at = True, 0

    @property
    def downtime_left(self):
        return max(self._back_at - trio.current_time(), 0)

    async def stay_down(self, seconds):
        self._back_at = trio.current_time() + seconds
        await trio.sleep(seconds)

    async def run(self, task_status=trio.TASK_STATUS_IGNORED):
        """Runs the engine once, until it crashes or shuts down."""
        self._process, self._pending_crash, self._recovering = trio.CancelScope(), None, True
        self._stop, stops = trio.open_memory_channel(math.inf)
        async with open_network(self) as network:
            network = attrs.evolve(
                network,
                dial=lambda uri: self._link.dial(),
                now=Clock(lambda: wall() + self.clock_error),
                random=self._salts,
                store_thread=self._wait_for_disk,
                worker_starter=lambda *brief: functools.partial(hire_a_task, network, self.workers, self._lag, *brief),
            )
            store = SqliteStore(self._disk, NOWHERE, "live")
            store.commit = functools.partial(self._commit, store.commit)
            secrets = await load_secrets(self._file, {KEY: PRIVATE_KEY, RELAYER_KEY: "made-up"}, network.reads)
            engine = build_engine(self._file, self._specs, store, network, secrets)
            engine.ports = streams_on_the_loop(engine.ports)
            self._requests = []  # the operator's, which end with the process that serves them
            self.controls = controls = OperatorControl(engine.driver, engine.ports.account, engine.discovery)
            task_status.started()
            try:
                with self._process:
                    await engine.run(stops)
                if not self._process.cancel_called:
                    self._coverage.fault("clean shutdown")
            except* StoreError as errors:
                if "disk is full" not in repr(errors):
                    raise
                self._coverage.fault("full disk")
            finally:
                self.controls = None
                for request in self._requests:
                    request.cancel()
                self._coverage.counted(controls.health().counts)
                self._disk.rollback()
                self._disk.execute(f"pragma max_page_count = {UNLIMITED_PAGES}")

    def end(self, how):
        """Arranges how this run ends. A crash comes a few commits or requests later, so that it can hit any of them."""
        if how == "clean shutdown":
            self._stop.send_nowait(None)
        elif how == "full disk":
            self._disk.execute("pragma max_page_count = 1")  # SQLite takes that for "no more than now"
        elif how in TRANSACTION_CRASHES:
            self._pending_crash = _Crash(how, *TRANSACTION_CRASHES[how], to_pass=0)
        elif how == "at any time":
            self._outside.start_soon(self._crash_soon, self._process)
        else:
            orders_only = not (self._recovering or "commit" in how) and self._rng.random() < 0.6
            self._pending_crash = _Crash(
                how, how, "submit" if orders_only else "", self._rng.randint(0, 1 if orders_only else 6)
            )

    def crash(self, how):
        logger.warning("simulation: crash {}", how)
        self._coverage.crash(how, recovering=self._recovering)
        self._process.cancel()

    async def act(self, instruction):
        """Whether the engine confirmed it before it ended."""
        controls, confirmed = self.controls, False
        while self.controls is controls and controls and not confirmed:
            with trio.move_on_after(5) as request:
                self._requests.append(request)
                await controls.act(instruction, "the operator")
                confirmed = True
        return confirmed

    async def handle_async_request(self, request):
        orders = request.method == "POST" and request.url.path.startswith("/order")
        transaction = request.url.path.endswith("/submit") or b"eth_sendRawTransaction" in request.content
        carries = ("submit", "transaction") if transaction else ("submit",) if orders else ()
        await self._may_crash("before a send", carries)
        if transaction:
            self._checker.transacting(request.content)
        if self.faults_on and "connection refused" in self._plan and self._rng.random() < 0.04:
            self._coverage.fault("connection refused")
            raise httpx.ConnectError("refused", request=request)
        new_orders = self._checker.sent(request.content) if orders else ()
        if self._crashes_at("after a send", carries):
            self._outside.start_soon(self._deliver, request)
            await trio.sleep_forever()
        number = self._sent = self._sent + 1
        response = await self._link.transport.handle_async_request(request)
        self._checker.answered(new_orders, turned_away=response.status_code == httpx.codes.TOO_MANY_REQUESTS)
        if orders and number < self._answered:
            self._coverage.fault("reply reordered")
        if orders:
            self._answered = max(self._answered, number)
        await self._may_crash("after a reply", carries)
        return response

    async def _deliver(self, request):
        with suppress(httpx.HTTPError):
            await self._link.transport.handle_async_request(request)

    async def _wait_for_disk(self, work, meanwhile=None):
        if meanwhile:
            meanwhile()
        seconds = self._rng.uniform(0.001, 0.1) if self.faults_on else 0
        if self.faults_on and "slow disk" in self._plan and self._rng.random() < 0.05:
            self._coverage.fault("slow disk")
            seconds = self._rng.uniform(0.5, 6)
        await trio.sleep(seconds)
        result = work()
        await trio.lowlevel.checkpoint_if_cancelled()
        return result

    async def _lag(self):
        if self.faults_on and self._rng.random() < 0.1:
            await trio.sleep(self._rng.uniform(0, 1.5))

    def _commit(self, commit, batch):
        carries = _steps_in(batch.published)
        if self._process.cancel_called or self._crashes_at("before a commit", carries):
            return
        commit(batch)
        self._checker.stored(batch.published)
        self._coverage.stored(batch.published, recovering=self._recovering)
        self._recovering &= not any(getattr(news, "phase", None) is Phase.RUNNING for news in batch.published)
        self._crashes_at("after a commit", carries)

    async def _may_crash(self, point, carries):
        if self._process.cancel_called or self._crashes_at(point, carries):
            await trio.sleep_forever()

    def _crashes_at(self, point, carries):
        """Counts down to the pending crash, if it is for this point. Returns whether the machine has now crashed."""
        crash = self._pending_crash
        if not crash or crash.point != point or (crash.only and crash.only not in carries):
            return False
        self._pending_crash = attrs.evolve(crash, to_pass=crash.to_pass - 1) if crash.to_pass else None
        if not crash.to_pass:
            self.crash(crash.name)
        return not crash.to_pass

    async def _crash_soon(self, process):
        await trio.sleep(self._rng.uniform(0, 0.4 if self._recovering else 1))
        for _ in range(self._rng.randrange(12)):
            await trio.lowlevel.checkpoint()
        if self.controls and process is self._process and not process.cancel_called:
            self.crash("at any time")


def _steps_in(records):
    """The steps of a transaction that a commit holds."""
    steps = set()
    for record in records:
        if isinstance(record, Movement):
            steps.add("receipt")
        elif isinstance(record, Operation) and record.state == "SIGNED":
            steps.add("signature")
    return steps


def _settings(plan, link, wallet):
    risk = {key: getattr(plan, key) for key in ("max_order", "max_market", "max_total", "max_loss")}
    return {
        "mode": "live",
        "shards": plan.shards,
        "universe": {"refresh_seconds": SELECT_EVERY_SECONDS} if plan.portfolio else {},
        "venue": attrs.asdict(link.address),
        # A budget does not bound the operator's own buys.
        "risk": risk | {"max_total": 5000} if plan.by_budget and not plan.operator_trades else risk,
        "wallet": {
            "type": plan.wallet,
            "funder": wallet.address,
            "heartbeat": plan.heartbeat,
            "transactions_per_day": 100_000,
        },
    }
