"""Has the core take the wallet's operations through the chain, for as long as any is unfinished."""

import trio

from pm_engine.engine.jobs import AdvanceTransactions
from pm_engine.lifecycle.job_runner import JobRunner

CYCLE_SECONDS = 1  # which also lets operations that are yielded close together share a transaction


async def keep_transacting(jobs: JobRunner) -> None:
    while True:
        await jobs.driver.until(lambda: jobs.driver.snapshot.unfinished_operations)
        await trio.sleep(CYCLE_SECONDS)
        await jobs.run(AdvanceTransactions(jobs.transactions.batches))
