"""Asks the oracle about the v2 markets of one reading of the listings."""

from collections.abc import Sequence

import trio

from pm_engine.engine.errors import VenueError
from pm_engine.engine.events import VenueFailed
from pm_engine.engine.ports import Oracle
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.markets import Event, Verdict
from pm_engine.lifecycle.driver import Driver

DEADLINE_SECONDS = 3  # the listings wait for it
MARKETS_A_REQUEST = 20


async def read_verdicts(driver: Driver, oracle: Oracle | None, events: Sequence[Event]) -> dict[str, Verdict]:
    """As many as can be had in time, those with money in them first. The listings are of use without them."""
    verdicts: dict[str, Verdict] = {}
    if oracle is None:
        return verdicts
    market_ids = driver.snapshot.markets_needing_verdicts(events, driver.now())
    answered = 0
    try:
        with trio.move_on_after(DEADLINE_SECONDS):
            while answered < len(market_ids):
                verdicts |= await oracle.verdicts(market_ids[answered : answered + MARKETS_A_REQUEST])
                answered += MARKETS_A_REQUEST
        if market_ids and not answered:
            raise VenueError(f"no answer within {DEADLINE_SECONDS} s")
        if market_ids:
            driver.clear(AlertCode.VERDICTS_UNREAD)
    except VenueError as error:
        what = "Could not read which results are proposed or disputed"
        driver.submit(VenueFailed(AlertCode.VERDICTS_UNREAD, what, error))
    return verdicts
