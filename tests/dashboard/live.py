"""A live engine on the simulator, for a browser to watch. Its time nearly stands still unless the test skips ahead."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import trio
import trio.testing

from pm_engine.adapters.operator.access import link_to
from pm_engine.app.operator_api import listen_for_operator, serve_operator
from tests.kit.live import LiveRig
from tests.kit.settings import settings_control

RATE = 0.02  # of real time, so that no step passes by itself on a slow machine
PULSE_SECONDS = 0.1 * RATE


class WatchedRig(LiveRig):
    """Its plain methods are for the test's thread. The engine and the simulator run in another."""

    def call(self, job):
        """Calls `job()` on the engine's loop, awaiting what it returns if need be."""

        async def run():
            result = job()
            return await result if hasattr(result, "__await__") else result

        return trio.from_thread.run(run, trio_token=self._token)

    def skip(self, seconds):
        self.call(lambda: self._skip(seconds))

    def start(self, strategy=None, **tables):
        """Starts the engine, after killing any that runs. Returns the link to its dashboard."""
        return self.call(lambda: self._start(strategy, tables))

    async def _skip(self, seconds):
        self._clock.autojump_threshold = 0
        await trio.sleep(seconds)
        self._clock.autojump_threshold = math.inf

    async def _start(self, strategy, tables):
        self._life.cancel()
        self._life, self._clock.autojump_threshold = trio.CancelScope(), 0
        await self._nursery.start(self._serve, strategy, tables)
        self._clock.autojump_threshold = math.inf
        return link_to(self.file.data_dir)

    async def _serve(self, strategy, tables, task_status):
        with self._life:
            async with self._one_at_a_time, self.running(strategy, operator={"listen": "127.0.0.1:0"}, **tables):
                with listen_for_operator(self.file) as listener:
                    task_status.started()
                    await serve_operator(self.file, listener, self.controls, settings_control(self, self.file))


@contextmanager
def watched(folder, *scripts):
    async def run():
        async with trio.open_nursery() as nursery:
            rig = await WatchedRig(folder, None).open(nursery, *scripts)
            rig._token, rig._nursery, rig._clock = trio.lowlevel.current_trio_token(), nursery, clock
            rig._life, rig._one_at_a_time = trio.CancelScope(), trio.Lock()
            opened.set_result(rig)
            await trio.sleep_forever()

    opened, clock = Future(), trio.testing.MockClock(RATE)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(trio.run, run, clock=clock)
        rig = opened.result(60)
        try:
            yield rig
        finally:
            if not running.done():
                rig._token.run_sync_soon(rig._nursery.cancel_scope.cancel)
            running.result()
