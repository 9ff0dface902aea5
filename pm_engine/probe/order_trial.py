"""Places, repeats, cancels and reads back the one order of `probe --trade`, with the engine's own adapter.

It sends no heartbeat and cancels by id alone, so it cannot touch any other order.
"""

import math
import signal
from collections.abc import AsyncIterator, Callable, Sequence

import trio

from pm_engine.adapters.polymarket.orders import PolymarketOrders
from pm_engine.engine.amounts import plain
from pm_engine.engine.effects import CancelRequest, SubmitRequest
from pm_engine.engine.records.orders import Order, OrderSpec
from pm_engine.engine.records.reports import ListedOrder, OrderEnded, OrderMoved, OrderSeen, OrderTraded, Report
from pm_engine.engine.util.structs import replace
from pm_engine.probe import order_checks
from pm_engine.probe.account_checks import ProbeAccount
from pm_engine.probe.context import Probe
from pm_engine.probe.findings import confirmed, contradicted, not_seen
from pm_engine.probe.listening import receive_for
from pm_engine.probe.order_plan import OrderPlan
from pm_engine.probe.recording import RecordingHttp, RoundTrip

SHUTDOWN_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SEND_DEADLINE_SECONDS = 12  # over the adapter's own for one request, as it may first set its clock
CANCEL_ATTEMPTS = 3
MOST_POLLS = 5  # while the listing or the user channel catches up
PAUSE_SECONDS = 1
CLOCK_MARGIN_SECONDS = 60


class OrderTrial:
    def __init__(self, probe: Probe, account: ProbeAccount, plan: OrderPlan) -> None:
        self._probe = probe
        self._account = account
        self._plan = plan
        self._http = probe.order_requests = RecordingHttp(probe.network.orders, probe.network.now)
        self._orders = PolymarketOrders(account.session, self._http, probe.network.random)
        self._order: Order
        self._ids: list[str] = []  # the order's hash, then any other id that the venue gave it
        self._sent = self._refused = self._was_listed = self._repeat_unanswered = False
        self._arrived: set[str] = set()  # the ids under which the venue has shown that it has the order
        self._user_reports: list[Report] | None = None  # of the user channel, while that is open

    async def run(self) -> None:
        """Run the trial. Once the order may have left, no failure, signal or cancellation skips its cancel."""
        with trio.open_signal_receiver(*SHUTDOWN_SIGNALS) as signals:
            async with trio.open_nursery() as nursery:
                try:
                    with trio.CancelScope() as steps:
                        nursery.start_soon(self._cancel_steps_on_signal, signals, steps)
                        nursery.start_soon(self._listen_to_user_channel)
                        await self._wait_until(lambda: self._user_reports is not None)
                        await self._place_and_repeat()
                finally:
                    with trio.CancelScope(shield=True):
                        self._probe.order_outcome = await self._cancel_order()
                if self._arrived and not self._probe.interrupted:
                    await self._check_events()
                nursery.cancel_scope.cancel()

    async def _cancel_steps_on_signal(self, signals: AsyncIterator[int], steps: trio.CancelScope) -> None:
        await anext(signals)
        self._probe.interrupted = True
        steps.cancel()

    async def _place_and_repeat(self) -> None:
        probe = self._probe
        plan = self._plan
        now = self._probe.network.now()
        order_spec = plan.order_spec(now)
        order_id = self._orders.sign(order_spec, plan.market)
        self._order = order = Order(**order_spec.fields_of(OrderSpec), id=order_id, updated_at=now)
        self._add_id(order_id)
        await trio.lowlevel.checkpoint()

        self._sent = True
        probe.order_outcome = self._describe_open_order()  # stands if the probe crashes before it knows better
        reports, reply = await self._submit()
        wallet_type = self._account.session.identity.wallet_type
        for refusal in (report for report in reports if isinstance(report, OrderMoved) and report.move == "rejected"):
            self._refused = True
            probe.note(*order_checks.judge_refusal(refusal.detail, wallet_type))
            probe.note_problem("order", f"The order was refused ({refusal.detail}). `pm-engine doctor` may say why.")
            return
        listed = await self._await_listing(present=True)
        self._arrived.update(row.order_id for row in listed or ())
        self._was_listed = bool(listed)
        if not self._arrived:
            probe.note_problem("order", "The venue neither took nor refused the order. Try again later.")
            return
        probe.note(*order_checks.judge_acceptance(order, wallet_type, reports, reply, listed))

        reports, reply = await self._submit()
        self._repeat_unanswered = reply is None
        probe.note(order_checks.judge_duplicate(reports, reply, self._arrived, self._account.session.scrub))

    async def _submit(self) -> tuple[Sequence[Report], RoundTrip | None]:
        """Send the order, shielded from cancellation so that a cancel never overtakes it."""
        with trio.CancelScope(shield=True):
            reports, reply = await self._send(SubmitRequest((self._order,)))
        if any(isinstance(report, OrderSeen) for report in reports) and not self._arrived:
            self._arrived.add(self._order.id)
        if accepted_as := order_checks.accepted_id(reply):
            self._add_id(accepted_as)
            self._arrived.add(accepted_as)
        return reports, reply

    async def _send(self, request: SubmitRequest | CancelRequest) -> tuple[Sequence[Report], RoundTrip | None]:
        """What the adapter made of the reply, and the reply itself if it was an answer."""
        before = len(self._http.round_trips)
        reports: list[Report] = []
        with trio.move_on_after(SEND_DEADLINE_SECONDS):
            reports += await self._orders.send(request)
        answered = len(self._http.round_trips) > before and self._http.last.is_answer
        return reports, self._http.last if answered else None

    def _add_id(self, order_id: str) -> None:
        if order_id not in self._ids:
            self._ids.append(order_id)
            self._probe.private_texts.add(order_id)

    async def _await_listing(self, *, present: bool) -> list[ListedOrder] | None:
        """The order's rows among the open orders, once it is there, or is gone. None if they cannot be read."""
        rows = None
        with self._probe.checking("account-reads", "clob_url", self._account.http):
            for _ in range(MOST_POLLS):
                rows = [row for row in await self._account.wallet.open_orders() if row.order_id in self._ids]
                if bool(rows) == present:
                    break
                await trio.sleep(PAUSE_SECONDS)
        return rows

    async def _cancel_order(self) -> str:
        """Cancel the order, and return what became of it."""
        if not self._sent:
            return "No order was placed."
        if self._refused:
            await self._send(CancelRequest((self._order,)))  # needless if the refusal was true, and harmless
            return "The order was refused, so nothing was placed."

        cancelled, first_reply = await self._send_cancels()
        listed = await self._await_listing(present=False)
        self._arrived |= cancelled | {row.order_id for row in listed or ()}
        if not self._arrived:  # it may still be on its way, so its absence from the listing proves nothing
            return self._may_be_open()
        all_cancelled = self._arrived <= cancelled
        filled = await self._shares_filled()
        if not filled:
            scrub = self._account.session.scrub
            self._probe.note(order_checks.judge_cancel(all_cancelled, first_reply, listed, scrub))
        no_longer_listed = self._was_listed and listed == []
        if listed or not (all_cancelled or no_longer_listed or filled == self._order.shares):
            return self._may_be_open()

        if filled:
            return f"The order is closed, but someone sold it {plain(filled)} shares, now yours: {self._order.label}"
        await self._read_back()
        outcome = "The order was placed and cancelled" + (", at no cost." if filled == 0 else ".")
        if self._repeat_unanswered:
            outcome += " Its repeat got no answer. Should that rest after all, it expires within two minutes."
        return outcome

    def _may_be_open(self) -> str:
        self._probe.note_problem("cancel", "The cancel of the probe's order could not be confirmed.")
        return self._describe_open_order()

    def _describe_open_order(self) -> str:
        order = self._order
        return (
            f"The order may still be open. It expires within two minutes, and can cost at most "
            f"${plain(self._plan.most_cost)}. It has the id {self._ids[-1]}, and is a buy of {plain(order.shares)} "
            f"shares at ${plain(order.price)} of {order.label}"
        )

    async def _send_cancels(self) -> tuple[set[str], RoundTrip | None]:
        """The ids that the venue says it cancelled, and its answer to the first request."""
        cancelled: set[str] = set()
        replies = []
        for attempt in range(CANCEL_ATTEMPTS):
            await trio.sleep(attempt * PAUSE_SECONDS)
            orders = tuple(replace(self._order, id=each) for each in self._ids if each not in cancelled)
            reports, reply = await self._send(CancelRequest(orders))
            replies.append(reply)
            cancelled.update(report.order_id for report in reports if isinstance(report, OrderEnded))
            if cancelled and self._arrived <= cancelled:
                break
        return cancelled, replies[0]

    async def _shares_filled(self) -> int | None:
        """The order's filled shares, or None if the trades cannot be read."""
        wallet = self._account.wallet
        with self._probe.checking("account-reads", "clob_url", self._account.http):
            reports = await wallet.trades(self._order.created_at + wallet.clock_offset - CLOCK_MARGIN_SECONDS, ())
            fills = [report for report in reports if isinstance(report, OrderTraded) and report.order_id in self._ids]
            return sum(shares for fill in fills for _, shares in fill.legs)
        return None

    async def _read_back(self) -> None:
        with self._probe.checking("missing-order", "clob_url"):
            await self._account.session.request("GET", f"/data/order/{self._ids[-1]}", http=self._http)
            self._probe.note(order_checks.judge_read_back(self._http.last))

    async def _listen_to_user_channel(self) -> None:
        events: list[Report] = []
        with self._probe.checking("order-events", "user_ws_url", seconds=math.inf):
            async with self._account.wallet.listen() as channel:

                async def receive() -> None:
                    events.extend(await channel.receive())
                    self._user_reports = events

                await receive_for(math.inf, receive, channel.ping)
        self._user_reports = None

    async def _check_events(self) -> None:
        name = "order-events"

        def missing() -> list[str]:
            events = self._user_reports or []
            ours = [each for each in events if isinstance(each, OrderSeen | OrderEnded) and each.order_id in self._ids]
            kinds = {"placement": OrderSeen, "cancellation": OrderEnded}
            return [word for word, kind in kinds.items() if not any(isinstance(each, kind) for each in ours)]

        await self._wait_until(lambda: self._user_reports is None or not missing())
        self._probe.note(*order_checks.judge_user_frames(self._user_reports or []))
        if not missing():
            self._probe.note(confirmed(name, "Both came."))
        elif self._user_reports is None or not self._probe.has_confirmed("cancels"):
            self._probe.note(not_seen(name, "The channel was not open throughout, or the cancel is in doubt."))
        else:
            self._probe.note(contradicted(name, f"No {' or '.join(missing())} came."))

    async def _wait_until(self, holds: Callable[[], bool]) -> None:
        with trio.move_on_after(MOST_POLLS * PAUSE_SECONDS):
            while not holds():
                await trio.sleep(PAUSE_SECONDS / 10)
