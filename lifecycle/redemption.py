"""Has the core look at closed markets, and queue their redemptions, for as long as any position awaits its payout."""

import trio

from pm_engine.engine.jobs import CheckPayouts
from pm_engine.engine.snapshot import Snapshot
from pm_engine.lifecycle.job_runner import JobRunner

CYCLE_SECONDS = 1
IDLE_SECONDS, POLL_SECONDS = 5, 0.1


async def keep_redeeming(jobs: JobRunner) -> None:
    while True:
        await jobs.driver.until(lambda: jobs.driver.snapshot.positions_awaiting_payout)
        await trio.sleep(CYCLE_SECONDS)
        await jobs.run(CheckPayouts())


async def until_payouts_idle(snapshot: Snapshot) -> None:
    """Until no payout is left, or none has come for some seconds. Time spent waiting for the chain does not count."""
    idle_seconds = 0.0
    while (before := snapshot.positions_awaiting_payout) and idle_seconds < IDLE_SECONDS:
        await trio.sleep(POLL_SECONDS)
        if snapshot.positions_awaiting_payout < before or snapshot.sending_redemption:
            idle_seconds = 0
        elif not snapshot.checking_payouts:
            idle_seconds += POLL_SECONDS
