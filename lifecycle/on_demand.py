"""Looks up the markets in which followed wallets have traded, and of which the engine has no recent listing."""

import itertools
import math

import trio

from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.measures import Count
from pm_engine.lifecycle.discovery import Discovery

MOST_A_LOOKUP = 50
LEAST_PAUSE_SECONDS = 0.1
RETRY_SECONDS = 3  # Gamma may not list a new market yet. The core says when to give up


async def look_up_on_demand(discovery: Discovery) -> None:
    driver, snapshot = discovery.driver, discovery.driver.snapshot
    tried: dict[str, float] = {}  # when each market may be tried again

    def untried() -> list[str]:
        return list(
            itertools.islice((each for each in snapshot.markets_to_look_up if each not in tried), MOST_A_LOOKUP)
        )

    while True:
        with trio.move_on_at(min(tried.values(), default=math.inf)):
            await driver.until(untried)
        tried = {market_id: at for market_id, at in tried.items() if at > trio.current_time()}
        if not (market_ids := untried()):
            continue
        pause = LEAST_PAUSE_SECONDS
        try:
            await discovery.take_demanded(await discovery.catalog.events_with(market_ids))
        except VenueError as error:
            driver.count(Count.LISTING_LOOKUPS_FAILED)
            pause = max(pause, error.retry_after)
        tried |= dict.fromkeys(market_ids, trio.current_time() + RETRY_SECONDS)
        await trio.sleep(pause)
