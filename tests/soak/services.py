"""The operator API, the metrics and the alerts beside a rig's engine, on real loopback sockets and the mock clock."""

import json
from collections import Counter
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import h11
import outcome
import trio

from pm_engine.app.metrics import serve_metrics
from pm_engine.app.operator_api import listen_for_operator, serve_operator
from pm_engine.lifecycle.input_threads import InputThread
from pm_engine.outbox.alerts import send_alerts
from pm_engine.outbox.dispatcher import Reporting
from tests.kit.rig import wall
from tests.kit.settings import settings_control

# These caches would take months to fill, and would look like leaks until then.
SMALL_CACHES = {
    "pm_engine.adapters.alerts.queue.MOST_REMEMBERED": 4,
    "pm_engine.adapters.operator.markets.MOST_PRICES_KEPT": 2,
    "pm_engine.adapters.operator.quote_log.MOST_MARKETS": 8,
    "pm_engine.adapters.operator.quote_log.MOST_VIEWED": 2,
}


class AwaitedInputThread(InputThread):
    def __init__(self, work):
        super().__init__(work)
        self._thread.join()


def run_at_once(work, deliver, name=None):
    deliver(outcome.capture(work))


@contextmanager
def on_the_mock_clock():
    """The mock clock jumps whenever the loop is idle, so the loop must not idle while a thread works."""
    replacements = {
        "trio._threads.start_thread_soon": run_at_once,
        "pm_engine.lifecycle.input_threads.InputThread": AwaitedInputThread,
        "pm_engine.outbox.alerts.time": SimpleNamespace(time=wall),
        "pm_engine.outbox.dispatcher.time": SimpleNamespace(time=wall),
    }
    with ExitStack() as stack:
        for name, value in (replacements | SMALL_CACHES).items():
            stack.enter_context(patch(name, value))
        yield


async def serve_all(rig):
    driver = rig.controls.driver
    with listen_for_operator(rig.file) as listener:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(serve_operator, rig.file, listener, rig.controls, settings_control(rig, rig.file))
            nursery.start_soon(serve_metrics, rig.file, rig.controls)
            nursery.start_soon(
                send_alerts, rig.file, rig.environment, Reporting(driver.alert, driver.count, driver.submit)
            )


class Webhook:
    """Counts the alerts that it is sent, and keeps none."""

    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/hook"
        self.is_down = False
        self.totals = Counter()

    @classmethod
    async def serve(cls, task_status):
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        webhook = cls(listeners[0].socket.getsockname()[1])
        task_status.started(webhook)
        await trio.serve_listeners(webhook._answer, listeners)

    async def _answer(self, stream):
        http = h11.Connection(h11.SERVER)
        body = b""
        while not isinstance(event := http.next_event(), h11.EndOfMessage | h11.ConnectionClosed):
            if event is h11.NEED_DATA:
                http.receive_data(await stream.receive_some())
            elif isinstance(event, h11.Data):
                body += event.data
        if self.is_down:
            self.totals["deliveries refused"] += 1
        else:
            self.totals["alerts delivered"] += len(json.loads(body)["alerts"])
        reply = h11.Response(status_code=503 if self.is_down else 200, headers=[("Content-Length", "0")])
        await stream.send_all(http.send(reply))
