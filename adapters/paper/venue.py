"""The ports of the paper venue."""

import hashlib
from collections.abc import Callable, Sequence

from pm_engine.engine.effects import VenueRequest
from pm_engine.engine.events import PaperRequestSent
from pm_engine.engine.ports import WhyNotSend
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.orders import OrderSpec
from pm_engine.engine.records.reports import Report


class PaperSigner:
    def sign(self, order_spec: OrderSpec, market: Market) -> str:
        return "0x" + hashlib.sha256(order_spec.signal_id.encode()).hexdigest()


class PaperVenue:
    """Carries requests to the matcher, which lives beside the books and reports from there."""

    def __init__(self, submit: Callable[[PaperRequestSent], None]) -> None:
        self._submit = submit

    async def send(self, request: VenueRequest, why_not_send: WhyNotSend | None = None) -> Sequence[Report]:
        self._submit(PaperRequestSent(request))
        return ()
