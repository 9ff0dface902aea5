"""Checks the order connection, and tells the venue that the engine is alive for as long as the core says so."""

from collections.abc import Sequence

import trio

from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import VenueFailed, VenueReported
from pm_engine.engine.ports import LiveVenue
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.reports import Report, VenueNotice
from pm_engine.lifecycle.driver import Driver

HEARTBEAT_SECONDS = 3
CHECK_SECONDS = 20  # with the heartbeat turned off


async def send_heartbeats(driver: Driver, venue: LiveVenue, heartbeat_on: bool) -> None:
    period = HEARTBEAT_SECONDS if heartbeat_on else CHECK_SECONDS
    while True:
        now, next_at = driver.now(), trio.current_time() + period
        try:
            with trio.move_on_at(next_at) as waiting, driver.sending_heartbeat():
                reports = await venue.keep_alive(beat=driver.snapshot.heartbeat_wanted(now))
            if waiting.cancelled_caught and driver.slow_step_at > now:
                continue  # the time went to a hook
            if waiting.cancelled_caught:
                raise VenueError(f"no answer within {period} s")
            driver.submit(VenueReported(reports))
            _clear_alerts(driver, reports)
        except VenueError as error:
            driver.submit(
                VenueFailed(
                    AlertCode.HEARTBEAT_FAILED,
                    "The heartbeat that keeps our orders open at the venue is failing",
                    error,
                )
            )
        await trio.sleep_until(next_at)


def _clear_alerts(driver: Driver, reports: Sequence[Report]) -> None:
    """A heartbeat that succeeds repeats each of its notices for as long as that is true."""
    noticed = {report.code for report in reports if isinstance(report, VenueNotice)}
    for code in (AlertCode.HEARTBEAT_FAILED, AlertCode.CLOCK_OFFSET, AlertCode.HEARTBEAT_SHARED):
        if code not in noticed:
            driver.clear(code)
