"""Updates a strategy's view of its orders and positions, and queues the hooks that tell it of each change.

It also calls a strategy again at the next tick when a second try may do better: after an order that ended with no fill,
a quote that ended or was refused, or a refusal whose cause may pass. Otherwise a strategy in a quiet market would never
retry.
"""

from collections.abc import Iterable, Sequence

from pm_engine.engine.amounts import CENT
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.operations import Operation, OperationState
from pm_engine.engine.records.orders import Order, Signal
from pm_engine.engine.records.refusals import PASSING, Reason, Refusal
from pm_engine.engine.strategy.driver import StrategyDriver
from pm_engine.engine.strategy.instance import OutcomeBinding
from pm_engine.engine.strategy.views import view_operation, view_order
from pm_engine.engine.util.structs import replace
from pm_engine.engine.util.throttle import Throttle

REPEAT_REFUSAL_SECONDS = 1  # on_order hears of the same refusal at most this often


class StrategyNotifier:
    def __init__(self, driver: StrategyDriver) -> None:
        self._driver = driver
        self._market_retries: dict[OutcomeBinding, None] = {}  # on_market is called for these at the next tick
        self._position_retries: dict[OutcomeBinding, None] = {}  # and on_position for these, once the book is trusted
        self._refusals = Throttle(REPEAT_REFUSAL_SECONDS)

    def order_changed(self, binding: OutcomeBinding, order: Order) -> None:
        before = binding.state.orders.get(order.signal_id)
        view = view_order(order, binding.outcome)
        if view.done:
            binding.state.orders.pop(order.signal_id, None)
            if order.is_quote or not order.filled:
                self._market_retries[binding] = None
        elif before and before.cancelling:  # the core may not have seen the request to cancel yet
            binding.state.orders[order.signal_id] = replace(view, cancelling=True)
        else:
            binding.state.orders[order.signal_id] = view
        binding.instance.proposer.cancel_offers_if_raising(binding)
        if view.state == "NEW":
            binding.state.refusal = None
        elif not before or (before.state, before.filled) != (view.state, view.filled):
            self._driver.queue_call(binding.instance, "on_order", (binding.outcome,), view)

    def position_changed(self, binding: OutcomeBinding, position: Position) -> None:
        before = binding.outcome.held, binding.outcome.sellable
        binding.state.position = position if position.shares >= CENT else None
        binding.state.selling = position.selling > 0
        if before != (binding.outcome.held, binding.outcome.sellable):
            self._driver.queue_call(binding.instance, "on_position", (binding.outcome,), binding.outcome)

    def refused(self, binding: OutcomeBinding, signal: Signal, now: float) -> None:
        assert signal.refusal
        binding.state.orders.pop(signal.signal_id, None)
        if signal.is_quote:
            if signal.overtaken:
                return
            binding.state.refused_quotes.add((signal.side, signal.price, signal.shares))
            self._market_retries[binding] = None
        self._note_refusal(binding, Refusal(signal.refusal, signal.detail), signal.hook)
        # Whatever on_order itself asks for counts as a repeat, or answering a refusal could loop for ever.
        terms = None if signal.hook == "on_order" else (signal.tag, signal.price, signal.shares)
        if self._refusals.allows((binding, signal.side, signal.refusal, terms), now):
            self._driver.queue_call(
                binding.instance, "on_order", (binding.outcome,), view_order(signal, binding.outcome)
            )

    def operation_changed(self, bindings: Sequence[OutcomeBinding], operation: Operation, now: float) -> None:
        """`bindings` are those of the outcomes that it takes or brings."""
        named = [binding for binding in bindings if binding.book.market.id in operation.market_ids]
        for binding in bindings:
            if operation.open:
                binding.state.operations[operation.id] = operation
            else:
                binding.state.operations.pop(operation.id, None)
        for binding in named:
            if operation.refusal:
                self._note_refusal(binding, Refusal(operation.refusal, operation.detail), operation.hook)
            elif operation.open:
                binding.state.refusal = None
            else:
                self._market_retries[binding] = None
        if operation.state in (OperationState.FAILED, OperationState.CANCELLED):  # its shares can be sold again
            self.repeat_on_position(bindings)
        if operation.open or not named:
            return
        first = named[0]
        if not operation.refusal or self._refusals.allows((first, operation.kind, operation.refusal), now):
            view = view_operation(operation, first.outcome.event)
            self._driver.queue_call(first.instance, "on_operation", [binding.outcome for binding in named], view)

    def repeat_on_position(self, bindings: Iterable[OutcomeBinding]) -> None:
        """Have `on_position` called for those that are held, as the strategy may need to place its exits again."""
        self._position_retries |= {binding: None for binding in bindings if binding.outcome.held}

    def call_again(self, binding: OutcomeBinding) -> None:
        """Have `on_position` and `on_market` called, as what the strategy asked for lately was passed over."""
        self.repeat_on_position([binding])
        self._market_retries[binding] = None

    def forget(self, binding: OutcomeBinding) -> None:
        self._position_retries.pop(binding, None)
        self._market_retries.pop(binding, None)

    def tick(self) -> None:
        """Queue the retries that are due."""
        for binding in self._market_retries:
            binding.state.refused_quotes.clear()
            self._driver.queue_on_market(binding)
        self._market_retries.clear()
        waiting = self._position_retries
        self._position_retries = {}
        for binding in waiting:
            if binding.outcome.held and binding.book.trusted:
                self._driver.queue_call(binding.instance, "on_position", (binding.outcome,), binding.outcome)
            elif binding.outcome.held:
                self._position_retries[binding] = None

    def has_retries(self) -> bool:
        """Whether the next tick would queue any."""
        return bool(self._market_retries) or any(binding.book.trusted for binding in self._position_retries)

    def _note_refusal(self, binding: OutcomeBinding, refusal: Refusal, hook: str) -> None:
        binding.state.refusal = refusal
        if refusal.reason in PASSING:
            self._market_retries[binding] = None
        if hook == "on_position" and (refusal.reason in PASSING or refusal.reason is Reason.UNTRUSTED_BOOK):
            self._position_retries[binding] = None
