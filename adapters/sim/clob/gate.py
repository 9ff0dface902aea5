"""Checks an authenticated request against the venue's mode and its signer's rate limits."""

import math
from typing import Literal

from pm_engine.adapters.sim.clob.keys import Keys
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.rest import RefusalError, Request, Routes
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import Json

Action = Literal["order", "cancel"]


class Gate:
    def __init__(self, keys: Keys, timeline: Timeline, faults: Faults) -> None:
        self._keys = keys
        self._timeline = timeline
        self._faults = faults
        self._buckets: dict[tuple[str, Action], tuple[float, float]] = {}  # tokens, and when they were counted
        self._warned: dict[tuple[str, Action], bool] = {}  # whether the latest request was over the limit
        self.routes: Routes = {"GET /v1/user/rate-limit-tier": self._tier}

    def admit(self, signer: str, action: Action, cost: int) -> None:
        """Let a whole request through and charge for it, or refuse all of it."""
        mode, _ = self._faults.current_mode()
        if mode == "restarting":
            raise RefusalError("the matching engine is restarting", 425)
        if mode == "disabled":
            raise RefusalError("Trading is currently disabled. Check polymarket.com for updates", 503)
        if action == "order" and mode == "cancel-only":
            raise RefusalError(
                "Trading is currently cancel-only. New orders are not accepted, but cancels are allowed.", 503
            )
        lacking = cost - self._tokens(signer, action)
        self._warned[signer, action] = lacking > 0 and not self._faults.rate_limit_enforced
        if self._warned[signer, action]:
            return
        if lacking > 0:
            wait = math.ceil(lacking / self._rate(action)[0])
            headers = self.headers(signer, action) | {"Retry-After": str(wait)}
            raise RefusalError("Too Many Requests", 429).with_headers(headers)
        self.charge(signer, action, cost)

    def admit_taker(self) -> None:
        """Refuse an order that is not post-only while the mode demands it."""
        mode, seconds = self._faults.current_mode()
        if mode == "post-only":
            text = "post-only mode: only post-only orders and cancels are allowed"
            if seconds == math.inf:
                raise RefusalError(text, 503, code="post_only_mode")
            refusal = RefusalError(text, 503, code="post_only_mode", retry_after_seconds=math.ceil(seconds))
            raise refusal.with_headers({"Retry-After": str(math.ceil(seconds))})

    def charge(self, signer: str, action: Action, cost: int) -> None:
        """Take tokens, even if that overdraws the bucket."""
        self._buckets[signer, action] = self._tokens(signer, action) - cost, self._timeline.now

    def headers(self, signer: str, action: Action) -> dict[str, str]:
        tokens = self._tokens(signer, action)
        next_token_in = max(0, 1 - tokens) / self._rate(action)[0]
        values = {
            "Remaining": str(math.floor(tokens)),
            "Reset": str(math.ceil(self._timeline.clock + next_token_in)),
            "Tier": self._faults.rate_tier,
        }
        if self._warned.get((signer, action)):
            values["Warning"] = "true"
        return {f"Poly-RateLimit-{name}": value for name, value in values.items() if name in self._faults.rate_headers}

    def _tier(self, request: Request) -> Json:
        self._keys.authenticate(request)
        names = ("order_rate_per_sec", "order_burst", "cancel_rate_per_sec", "cancel_burst")
        details = dict(zip(names, (*self._rate("order"), *self._rate("cancel")), strict=True))
        return {"tier": self._faults.rate_tier, "tier_details": details}

    def _tokens(self, signer: str, action: Action) -> float:
        per_second, burst = self._rate(action)
        tokens, counted_at = self._buckets.get((signer, action), (burst, self._timeline.now))
        return min(burst, tokens + per_second * (self._timeline.now - counted_at))

    def _rate(self, action: Action) -> tuple[int, int]:
        return self._faults.order_rate if action == "order" else self._faults.cancel_rate
