"""Signs and sends orders and cancels, on connections of their own."""

from collections import OrderedDict
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from random import Random
from typing import Any

import msgspec
import trio

from pm_engine.adapters.polymarket.account import balance_query
from pm_engine.adapters.polymarket.http import Http, HttpReply, raise_if_barred
from pm_engine.adapters.polymarket.replies import NO_FUNDS, after_cancel, after_submit, rate_reports
from pm_engine.adapters.polymarket.session import Session, raise_if_denied
from pm_engine.adapters.polymarket.signing import SignedOrder
from pm_engine.engine.effects import SubmitRequest, VenueRequest
from pm_engine.engine.errors import AccessDeniedError, NotSentError, VenueError
from pm_engine.engine.ports import WhyNotSend
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.orders import Order, OrderSpec, Side
from pm_engine.engine.records.reports import Denied, OrderMoved, Rejection, Report, VenueNotice

ORDER_DEADLINE_SECONDS = 8
KEEP_SIGNED_SECONDS = 120  # long enough for a slow disk, the submit and its one repeat
REFRESH_DEADLINE_SECONDS = 2
CLOCK_TOLERANCE_SECONDS = 3
REFUSED_BEATS_BEFORE_ALERT = 10


class _Beat(msgspec.Struct):
    heartbeat_id: str


class PolymarketOrders:
    def __init__(self, session: Session, http: Http, salts: Random) -> None:
        self._session = session
        self._http = http
        self._salts = salts
        self._signed: OrderedDict[str, tuple[float, SignedOrder]] = OrderedDict()
        self._unprepared: list[SignedOrder] = []
        self._heartbeat_id = ""
        self._beats_refused = 0  # in a row, at the first try
        self._keys_replaced = 0  # as of the last alert

    def sign(self, order_spec: OrderSpec, market: Market) -> str:
        """Sign an order and keep it for `send`. Returns its hash, which is the id that the venue will give it."""
        while self._signed:
            oldest_at, _ = next(iter(self._signed.values()))
            if order_spec.created_at - oldest_at <= KEEP_SIGNED_SECONDS:
                break
            self._signed.popitem(last=False)
        session = self._session
        signed = session.identity.sign_order(
            order_spec, market, salt=self._salts.getrandbits(53), clock_offset=session.clock_offset
        )
        self._signed[signed.id] = order_spec.created_at, signed
        self._unprepared.append(signed)
        return signed.id

    def prepare_orders(self) -> None:
        while self._unprepared:
            _ = self._unprepared.pop().fields

    def send(self, request: VenueRequest, why_not_send: WhyNotSend | None = None) -> Awaitable[Sequence[Report]]:
        """Send a submit or a cancel. On a warm connection, it has left when this returns."""
        session = self._session
        if session.is_ready:
            return self._reports_of(request, self._begin(request, why_not_send))

        def begin_late() -> Awaitable[HttpReply]:
            raise_if_barred(why_not_send)
            return self._begin(request, why_not_send)

        return self._reports_of(request, session.once_ready(begin_late))

    async def keep_warm(self) -> None:
        await self._http.keep_warm(f"{self._session.url}/time")

    def _begin(self, request: VenueRequest, why_not_send: WhyNotSend | None) -> Awaitable[HttpReply]:
        orders = request.orders
        alone = len(orders) == 1
        if isinstance(request, SubmitRequest):
            method = "POST"
            bodies = [self._body_of(order, self._session.api_keys[0]) for order in orders]
            body: object = bodies[0] if alone else bodies
        else:
            method = "DELETE"
            body = {"orderID": orders[0].id} if alone else [order.id for order in orders]
        path = "/order" if alone else "/orders"
        return self._session.request(method, path, body, http=self._http, why_not_send=why_not_send)

    async def _reports_of(self, request: VenueRequest, coming: Awaitable[HttpReply]) -> Sequence[Report]:
        """A failure comes back as reports too: only what certainly never left is rejected."""
        submit = isinstance(request, SubmitRequest)
        try:
            reply = await coming
            if submit:
                return await self._after_submit(request.orders, reply)
            return after_cancel(request.orders, reply, self._session.scrub) + rate_reports(reply, "cancels")
        except (NotSentError, AccessDeniedError) as error:
            reports: list[Report] = []
            cause = Rejection.UNAVAILABLE
            if isinstance(error, AccessDeniedError):
                reports.append(Denied(str(error)))
                cause = Rejection.OTHER
            if submit:
                reports += [OrderMoved(order.id, "rejected", f"not sent: {error}", cause) for order in request.orders]
            return reports
        except VenueError as error:
            return [
                OrderMoved(order.id, "no_reply" if submit else "cancel_unclear", str(error)) for order in request.orders
            ]

    async def keep_alive(self, *, beat: bool) -> Sequence[Report]:
        """Send a heartbeat if `beat`, keep the connection and the clock fresh, and return any alerts."""
        if beat:
            await self._beat()
        if not beat or self._session.clock_is_stale:
            await self._session.set_clock(self._http)
        notices = []
        if abs(offset := self._session.clock_offset) >= CLOCK_TOLERANCE_SECONDS:
            text = f"This machine's clock is off from the venue's, by {-offset:+.0f} s. Orders use the venue's time."
            notices.append(VenueNotice(AlertCode.CLOCK_OFFSET, text))
        if self._keys_replaced != len(self._session.replaced_keys):
            self._keys_replaced = len(self._session.replaced_keys)
            text = (
                "The venue replaced the engine's API key. The new one may not see the old one's orders: "
                "check on Polymarket that none is left open."
            )
            notices.append(VenueNotice(AlertCode.API_KEY_REPLACED, text))
        if self._beats_refused >= REFUSED_BEATS_BEFORE_ALERT:
            text = "Another process seems to send heartbeats with the engine's API key. If it is an engine, stop one."
            notices.append(VenueNotice(AlertCode.HEARTBEAT_SHARED, text))
        return notices

    async def _after_submit(self, orders: Sequence[Order], reply: HttpReply) -> list[Report]:
        reports = after_submit(orders, reply, self._session.scrub)
        unfunded = {each.order_id for each in reports if isinstance(each, OrderMoved) and NO_FUNDS in each.detail}
        await self._refresh_balances([order for order in orders if order.id in unfunded])
        return reports + rate_reports(reply, "orders")

    def _body_of(self, order: Order, owner: str) -> dict[str, Any]:
        _, signed = self._signed[order.id]
        body = {"order": signed.fields, "owner": owner, "orderType": order.order_type, "deferExec": False}
        if order.post_only:
            body["postOnly"] = True
        return body

    async def _refresh_balances(self, orders: Sequence[Order]) -> None:
        """Have the venue read again the cash or shares that these orders lacked.

        It caches balances, and can go on refusing to sell settled shares until it is told to look.
        """
        token_ids = dict.fromkeys(order.token_id if order.side is Side.SELL else None for order in orders)
        with trio.move_on_after(REFRESH_DEADLINE_SECONDS), suppress(VenueError):
            for token_id in token_ids:
                query = balance_query(self._session, token_id)
                await self._session.request("GET", "/balance-allowance/update", params=query)

    async def _beat(self) -> None:
        """Send one heartbeat. The venue refuses a wrong id but names the right one, so a refusal is tried again."""
        refused_before = self._beats_refused
        self._beats_refused = 0  # a lost reply also leaves a wrong id
        for attempt in range(2):
            body = {"heartbeat_id": self._heartbeat_id}
            reply = raise_if_denied(await self._session.request("POST", "/v1/heartbeats", body, http=self._http))
            if reply.status != 400:
                self._beats_refused = refused_before + 1 if attempt else 0
                break
            with suppress(ValueError):
                self._heartbeat_id = msgspec.json.decode(reply.body, type=_Beat).heartbeat_id
        self._heartbeat_id = reply.read(_Beat).heartbeat_id
