"""The limits on how often one address may ask for listings and history. All clients count as one address."""

import math
from collections import defaultdict, deque

from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.rest import Reply, Request
from pm_engine.adapters.sim.timeline import Timeline

WINDOW_SECONDS = 10
BARRED_SECONDS = {"/archive/": 60}  # elsewhere a client waits only until the window has room


class IpLimits:
    def __init__(self, timeline: Timeline, faults: Faults) -> None:
        self._timeline = timeline
        self._faults = faults
        self._served_at: defaultdict[str, deque[float]] = defaultdict(deque)
        self._barred_until: defaultdict[str, float] = defaultdict(float)
        self.refusals = 0

    def refusal(self, request: Request) -> Reply | None:
        """Count a request, or give the reply that refuses it."""
        prefix = next(filter(request.path.startswith, self._faults.ip_limits), None)
        if prefix is None:
            return None
        now = self._timeline.now
        served_at = self._served_at[prefix]
        while served_at and served_at[0] + WINDOW_SECONDS <= now:
            served_at.popleft()
        if now >= self._barred_until[prefix]:
            if len(served_at) < self._faults.ip_limits[prefix]:
                served_at.append(now)
                return None
            room_at = (served_at[0] if served_at else now) + WINDOW_SECONDS
            self._barred_until[prefix] = max(room_at, now + BARRED_SECONDS.get(prefix, 0))
        self.refusals += 1
        reply = Reply.json({"error": "Too Many Requests", "code": "rate_limited", "retryable": True}, 429)
        return reply.with_headers({"Retry-After": str(math.ceil(self._barred_until[prefix] - now))})
