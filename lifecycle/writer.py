"""The one writer of the store."""

from pm_engine.engine.ports import Store
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.log_lines import log_record


async def write_commits(driver: Driver, store: Store) -> None:
    """Whatever gathers during a commit goes into the next. A commit that fails ends the process."""
    while True:
        batch = await driver.next_commit()
        await store.commit(batch)
        try:
            driver.committed(batch)  # first, so that its orders leave before their log lines are written
        finally:
            for record in batch.published:
                log_record(record)
