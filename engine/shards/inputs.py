"""Gives the values of inputs, and followed wallets' fills, to a shard's instances.

A value costs the instances that hear it, and nothing in any other event.
"""

import json
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from pm_engine.engine.records.feeds import PricePoint
from pm_engine.engine.records.markets import Game
from pm_engine.engine.records.shard_output import UNFOLLOWED, FillHandled, ShardOutput
from pm_engine.engine.shard_messages import DeclareInputs, ShowInput, TellFill
from pm_engine.engine.shards.instances import Instances
from pm_engine.engine.strategy.driver import StrategyDriver
from pm_engine.engine.strategy.instance import Instance, OutcomeBinding
from pm_engine.engine.strategy.readings import InputState, PriceHistory
from pm_engine.engine.strategy.views import WalletTrade

BOOK_WAIT_SECONDS = 30  # after which a fill is passed over, or told without a book if the market is held


class InputDelivery:
    def __init__(self, instances: Instances, driver: StrategyDriver, output: list[ShardOutput]) -> None:
        self.awaiting_book: dict[str, deque[tuple[TellFill, float]]] = {}  # by token, each with its deadline
        self._instances = instances
        self._driver = driver
        self._output = output

    def declare(self, message: DeclareInputs) -> None:
        shared = self._instances.shared_inputs[message.strategy]
        self._driver.drop_values_of(message.strategy, shared.keys() - message.inputs.keys())
        shared.clear()
        for name, series in message.inputs.items():
            shared[name] = InputState(history=PriceHistory(series) if series else None)
        for instance in self._instances.of_strategy(message.strategy):
            instance.shown.latest_of_any.clear()
            for view in instance.shown.events.values():
                view.inputs.clear()

    def show(self, message: ShowInput) -> None:
        if message.event_id is None:
            state = self._instances.shared_inputs[message.strategy][message.name]
            if message.heard_in is None:
                self._hear(message, state, self._instances.of_strategy(message.strategy))
            elif instance := self._instances.in_event(message.strategy, message.heard_in):
                self._hear(message, state, [instance])
        elif instance := self._instances.in_event(message.strategy, message.event_id):
            self._hear(message, _own_state(instance, message.event_id, message.name), [instance])

    def tell(self, message: TellFill, now: float) -> None:
        self.awaiting_book.setdefault(message.fill.token_id, deque()).append((message, now + BOOK_WAIT_SECONDS))
        self.check_book(message.fill.token_id, now)

    def tick(self, now: float) -> None:
        for token_id in list(self.awaiting_book):
            self.check_book(token_id, now)

    def check_book(self, token_id: str, now: float) -> None:
        """Tell, or pass over, those of a token's fills that need wait no longer. They keep their order."""
        waiting = self.awaiting_book[token_id]
        while waiting:
            message, deadline = waiting[0]
            binding = self._instances.binding(token_id, message.strategy)
            if binding is None:
                self._output.append(FillHandled(message.strategy, message.fill.id, UNFOLLOWED))
            elif binding.book.trusted:
                self._queue_trade(message, binding, now)
            elif now < deadline and binding.book.market.tradable:
                return
            elif binding.outcome.held or binding.outcome.complement.held:
                self._queue_trade(message, binding, now)
            else:
                why = "its book cannot be trusted" if binding.book.market.tradable else "its market takes no orders"
                self._output.append(FillHandled(message.strategy, message.fill.id, why))
            waiting.popleft()
        del self.awaiting_book[token_id]

    def _hear(self, message: ShowInput, state: InputState, instances: Sequence[Instance]) -> None:
        state.missed += message.missed
        if not _take_value(state, message):
            return
        listeners = []
        for instance in instances:
            hears = "on_input" in instance.hooks and message.kind != "restored"
            if hears:
                listeners.append(instance)
            if "on_market" in instance.hooks and (message.kind == "fetched" or not hears):
                event_id = message.event_id
                self._instances.revisit(instance.bindings_in(event_id) if event_id else instance.bindings.values())
        if listeners:
            changed = listeners[0].shown.events[message.event_id].outcomes if message.event_id else None
            self._driver.queue_value(listeners, changed, message.name, state)

    def _queue_trade(self, message: TellFill, binding: OutcomeBinding, now: float) -> None:
        fill = message.fill
        instance = binding.instance
        trade = WalletTrade(
            id=fill.id,
            wallet=fill.wallet,
            outcome=binding.outcome,
            side=fill.side,
            price=fill.price,
            shares=fill.shares,
            cash=round(fill.price * fill.shares, 6),
            at=datetime.fromtimestamp(fill.at, UTC),
            age=max(now - message.made_at, 0),
            old=now > message.old_at,
        )
        state = _own_state(instance, message.event_id, message.name)
        state.value = trade
        state.at = message.made_at
        if "on_input" not in instance.hooks:
            self._driver.queue_on_market(binding)
        told = partial(self._told, instance, fill.id)
        self._driver.queue_sure_value(instance, binding.outcome, message.name, trade, told)

    def _told(self, instance: Instance, fill_id: str) -> None:
        """This follows the call's own output, so one commit holds its orders, its state, and that it was told."""
        instance.save_state()
        self._output.append(FillHandled(instance.name, fill_id))


def _own_state(instance: Instance, event_id: str, name: str) -> InputState:
    """Where an instance keeps one event's value of an input, which is about to change."""
    inputs = instance.shown.events[event_id].inputs
    if name not in inputs:
        inputs[name] = InputState()
    instance.shown.latest_of_any[name] = inputs[name]
    return inputs[name]


def _take_value(state: InputState, message: ShowInput) -> bool:
    """False if its points only fill in a price's past."""
    value: str | Game | Sequence[PricePoint] = message.value
    if isinstance(value, str | Game):
        state.value = json.loads(value) if isinstance(value, str) else value
        state.at = message.at
        return True
    assert state.history
    state.history.add(value)
    latest = state.history.points[-1]
    is_news = latest.at > state.at
    state.at, state.value = latest
    return is_news
