"""Waits for what the operator's orders need: the listing and the book before, and the venue's answer afterwards."""

from collections.abc import Sequence
from contextlib import suppress

import attrs
import trio

from pm_engine.engine.amounts import MICRO, dollars, plain
from pm_engine.engine.errors import RefusedError, VenueError
from pm_engine.engine.events import OwnerChosen
from pm_engine.engine.records.instructions import Act, CancelOrders, NamedOutcome, OrderAct, OrderPreview, PlaceOrder
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import OPERATOR, Order, Side, operator_tag
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.refusals import Reason
from pm_engine.engine.util.words import key_to_look_up
from pm_engine.lifecycle.discovery import Discovery

LOOK_UP_SECONDS = 10
BOOK_WAIT_SECONDS = 5
ANSWER_WAIT_SECONDS = 10


@attrs.frozen
class OperatorOrders:
    _discovery: Discovery
    _live: bool

    async def find(self, name: str, *, held: bool) -> list[NamedOutcome]:
        """The outcomes that fit the name. The venue is asked for a slug or a token id that fits no listed one."""
        snapshot = self._discovery.driver.snapshot
        found = snapshot.outcomes_named(name, held=held)
        if found or held or (key := key_to_look_up(name)) is None:
            return found
        await self._look_up(key)
        return snapshot.outcomes_named(name, held=held)

    async def preview(self, asked: PlaceOrder) -> OrderPreview:
        driver = self._discovery.driver
        await self._prepare(asked)
        if (preview := driver.snapshot.order_preview(asked, driver.now())) is None:
            raise RefusedError("no open market with that token can be found")
        return preview

    async def ready(self, asked: PlaceOrder) -> None:
        """Get its listing and book, and wait out the check of the wallet that follows a start."""
        driver = self._discovery.driver

        def checking() -> bool:
            preview = driver.snapshot.order_preview(asked, driver.now())
            return bool(preview and preview.refusal and preview.refusal.reason is Reason.CHECKING_HOLDINGS)

        with suppress(VenueError):  # the order is then refused for want of a listing, and that is recorded
            await self._prepare(asked)
        with trio.move_on_after(BOOK_WAIT_SECONDS):
            await driver.until(lambda: not checking())

    async def with_result(self, act: Act, asked: PlaceOrder | CancelOrders) -> OrderAct:
        """The act, with what has become of its orders once the venue has answered, or the wait is over."""
        driver = self._discovery.driver
        placing = isinstance(asked, PlaceOrder)
        unanswered = list(act.subjects)  # of which some are orders

        def answered() -> bool:
            while unanswered:
                order = driver.snapshot.order(unanswered[-1])
                if order and order.open and not (placing and self._rests(order) and order.stays):
                    return False
                unanswered.pop()
            return True

        with trio.move_on_after(ANSWER_WAIT_SECONDS):
            await driver.until(answered)
        await driver.stored()
        orders = (await self._discovery.store.orders(act.subjects)).orders
        if isinstance(asked, PlaceOrder):  # admission may have let a strategy's waiting order through beside it
            orders = [order for order in orders if order.tag == operator_tag(asked.request_id)]
        done, result = act.done, act.result
        if orders:
            done, news = _placed(orders[0], self._rests(orders[0])) if placing else _cancelled(orders)
            result = f"{result}\n{news}"
        return OrderAct(act.who, act.what, done, result, act.at, act.subjects, act.request_id, orders)

    def _rests(self, order: Order) -> bool:
        """Live, the venue must have shown it on the book. Paper has no such report, and accepting it is enough."""
        accepted = order.order_type.rests and order.state in (State.PLACED, State.PARTIAL)
        return accepted and (order.rests_quietly or not self._live)

    async def _prepare(self, asked: PlaceOrder) -> None:
        driver, token_id = self._discovery.driver, asked.token_id
        snapshot = driver.snapshot
        if asked.side is Side.SELL or snapshot.phase is not Phase.RUNNING:  # what is held is followed already
            return
        if (event := snapshot.event_of(token_id)) is None or not snapshot.may_enter(event.id, driver.now()):
            await self._look_up(token_id)
        event = snapshot.event_of(token_id)
        if event and (market := event.market_of(token_id)) and market.tradable and not any(snapshot.quote(token_id)):
            driver.submit(OwnerChosen(OPERATOR, event.id, ()))
            with trio.move_on_after(BOOK_WAIT_SECONDS):
                await driver.until(lambda: any(snapshot.quote(token_id)), after_reads=True)

    async def _look_up(self, key: str) -> None:
        with trio.move_on_after(LOOK_UP_SECONDS):
            return await self._discovery.take_named(await self._discovery.catalog.events_named(key))
        raise VenueError(f"the venue did not list {key} in {LOOK_UP_SECONDS} s")


def _placed(order: Order, rests: bool) -> tuple[bool, str]:
    """Whether it filled or rests, and the words for that."""
    lines = []
    if order.filled:
        price, verb = order.traded * MICRO // order.filled, "Bought" if order.side is Side.BUY else "Sold"
        fees = f", with {dollars(order.fees)} in fees" if order.fees else ""
        lines.append(f"{verb} {plain(order.filled)} at {plain(round(price, -2))}, for {dollars(order.traded)}{fees}.")
    if rests:
        lines.append(f"{plain(order.remaining)} shares rest at {plain(order.price)}, as order {order.id[:10]}.")
    elif order.open:
        lines.append(
            f"The venue has yet to say what became of order {order.id[:10]}, so it may still fill. "
            "Do not order again: the engine finds out, and `pm-engine status` shows it."
        )
    elif not order.complete:
        cause = order.cancel_reason or order.detail or "nothing was left at that price"
        lines.append(f"{'The rest' if order.filled else 'It'} did not fill, and is {order.state.lower()}: {cause}.")
    return bool(order.filled or rests), " ".join(lines)


def _cancelled(orders: Sequence[Order]) -> tuple[bool, str]:
    """Whether all have ended, and the words for that."""
    waiting = sum(order.open for order in orders)
    filled = sum(order.complete and not order.open for order in orders)
    counts = {
        "Cancelled": len(orders) - waiting - filled,
        "Filled before the cancel": filled,
        "Not confirmed yet, so they may still fill while the engine tries again": waiting,
    }
    return not waiting, " ".join(f"{words}: {count:,}." for words, count in counts.items() if count)
