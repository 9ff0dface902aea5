"""Carries orders and cancels to the venue, and its answers back."""

from collections.abc import Awaitable, Sequence

import trio

from pm_engine.engine.effects import VenueRequest
from pm_engine.engine.events import RequestAnswered
from pm_engine.engine.ports import Venue
from pm_engine.engine.records.reports import Report
from pm_engine.lifecycle.driver import Driver


async def send_requests(driver: Driver, venue: Venue) -> None:
    def send(request: VenueRequest) -> None:
        """It runs in whichever task made the request due, so that the request waits for no turn of the loop."""
        given_at = driver.now()
        answer = venue.send(request, lambda: driver.why_not_send(request, given_at))
        nursery.start_soon(await_answer, request, answer, driver.now())

    async def await_answer(request: VenueRequest, answer: Awaitable[Sequence[Report]], sent_at: float) -> None:
        driver.submit(RequestAnswered(request, await answer, sent_at))

    async with trio.open_nursery() as nursery:
        await driver.send_requests_with(send)
