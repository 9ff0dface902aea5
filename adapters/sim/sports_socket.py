"""The sports socket. It takes no subscription and sends no snapshot. `Game` sends its frames."""

import math

from pm_engine.adapters.sim.connection import ChannelConnection, Pings
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.timeline import Timeline

TEXT_PING_SECONDS = 5
PONG_SECONDS = 10  # how long a client has to answer a text ping
KEEP_ALIVE_SECONDS = 15  # between protocol pings, or `null` frames
NO_PONG = 1008


class SportsConnection(ChannelConnection):
    channel = "sports"
    idle_seconds = math.inf
    answers_ping = False

    def __init__(self, timeline: Timeline, faults: Faults) -> None:
        super().__init__()
        self._timeline = timeline
        self._unanswered = 0  # text pings
        if faults.sports_keep_alive == "protocol":
            self.pings = Pings(KEEP_ALIVE_SECONDS, NO_PONG)
        elif faults.sports_keep_alive == "null":
            timeline.after(KEEP_ALIVE_SECONDS, self._send_null)
        else:
            timeline.after(TEXT_PING_SECONDS, self._send_ping)

    def _handle(self, text: str | bytes) -> None:
        if text == "pong":
            self._unanswered = 0

    def _send_ping(self) -> None:
        if self._unanswered * TEXT_PING_SECONDS >= PONG_SECONDS:
            self.close(NO_PONG, "pong timeout")
        if self.closing:
            return
        if self.sends_pongs:
            self._unanswered += 1
            self._queue("ping")
        self._timeline.after(TEXT_PING_SECONDS, self._send_ping)

    def _send_null(self) -> None:
        if self.closing:
            return
        if self.sends_pongs:
            self._queue("null")
        self._timeline.after(KEEP_ALIVE_SECONDS, self._send_null)
