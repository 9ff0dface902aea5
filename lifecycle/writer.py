"""The one writer of the store."""

from pm_engine.engine.ports import LiveVenue, Store
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import Order
from pm_engine.lifecycle.driver import Driver
from pm_engine.lifecycle.log_lines import log_record


async def write_commits(driver: Driver, store: Store, venue: LiveVenue | None) -> None:
    """Whatever gathers during a commit goes into the next. A commit that fails ends the process."""
    while True:
        batch = await driver.next_commit()
        orders_wait = any(type(record) is Order and record.state is State.NEW for record in batch.published)
        await store.commit(batch, venue.prepare_orders if venue and orders_wait else None)
        try:
            driver.committed(batch)  # first, so that its orders leave before their log lines are written
        finally:
            for record in batch.published:
                log_record(record)
