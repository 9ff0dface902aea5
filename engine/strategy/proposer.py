"""Turns one instance's intents to trade into what the core decides on.

    Buy, Sell    becomes a signal (`signals.py`), which shows in `outcome.orders` at once unless it is refused
    Together     becomes a signal for each leg, all with one batch id
    Replace      becomes a signal that names the order to cancel first
    Quotes       becomes the signals and cancels that it takes to get there (`quoting.py`)
    Cancel       becomes a request to cancel
    Split        becomes an operation (`operations.py`), which shows in `outcome.operations`. So do Merge and Convert

These go to the shard's output. The core reads them from there, admits or refuses each, and answers through
`notifier.py`. Nothing is sent from here.
"""

from collections.abc import Container, Iterable, Mapping
from typing import Any, Generic, TypeAlias, TypeVar

import attrs

from pm_engine.engine.market_data.book import Book
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.operations import Operation, OperationState
from pm_engine.engine.records.orders import STOP, Side, Signal, is_operator_tag, is_quote_tag
from pm_engine.engine.records.quotes import NOT_WANTED
from pm_engine.engine.records.refusals import LEAVING, Reason, Refusal
from pm_engine.engine.records.shard_output import CancelWanted, Follows, ShardOutput
from pm_engine.engine.records.stops import STOP_HOOK, StopRule
from pm_engine.engine.strategy.context import ContextState
from pm_engine.engine.strategy.intents import (
    Buy,
    Cancel,
    Convert,
    Merge,
    Quotes,
    Replace,
    Sell,
    Split,
    Together,
    storable,
)
from pm_engine.engine.strategy.operations import make_operation, shares_for
from pm_engine.engine.strategy.quoting import NewQuote, changes_for
from pm_engine.engine.strategy.signals import check_market, make_signal
from pm_engine.engine.strategy.views import (
    EventState,
    OrderView,
    Outcome,
    OutcomeState,
    hinders_stop,
    view_order,
)
from pm_engine.engine.util.structs import replace

CROSSED = Refusal(Reason.BAD_PRICE, "it would trade with another of these quotes")

Trading: TypeAlias = Buy | Sell | Cancel | Replace | Quotes | Together | Split | Merge | Convert


@attrs.define(eq=False)
class Binding:
    """One strategy instance's link to one outcome: the book, its own state there, and its view of both."""

    event_state: EventState
    book: Book
    state: OutcomeState
    outcome: Outcome


B = TypeVar("B", bound=Binding)


class ReleasedError(Exception):
    """An intent is for an outcome that the instance has left, which a portfolio strategy may not know yet."""


class Proposer(Generic[B]):
    def __init__(
        self,
        name: str,
        run: int,
        bindings: Mapping[str, B],
        shown: ContextState,
        output: list[ShardOutput],
        failed: Container["Proposer[B]"],
    ) -> None:
        """`run` numbers this run of the engine, and begins each id. While it is in `failed`, it may not buy."""
        self.name = name
        self.raising: set[str] = set()  # the hooks whose latest call raised
        self.ordered: list[B] = []  # where it has proposed an order, until the instance clears it
        self._run = run
        self._bindings = bindings
        self._shown = shown
        self._shard_state = shown.shard_state
        self._output = output
        self._failed = failed
        self._ids_made = 0

    def carry_out(self, intent: Trading, hook: str) -> None:
        match intent:
            case Buy() | Sell():
                self.propose(intent, hook)
            case Cancel(order) | Replace(order) if order.outcome.leaving and order.role.urgency == STOP:
                pass  # it is the stop's, and a strategy that cancels all its orders must not keep the stop from selling
            case Cancel(order) | Replace(order) if is_operator_tag(order.tag):
                pass  # the operator chose its terms
            case Cancel(order):
                binding = self.binding_of(order.outcome)
                for unfinished in binding.outcome.orders:  # the order itself, and any that waits to replace it
                    replaces, _ = unfinished.replace_target
                    if order.signal_id in (unfinished.signal_id, replaces):
                        self.cancel(binding, unfinished.signal_id, storable(intent.reason) or "the strategy asked")
            case Replace(order):
                if order.signal_id in self.binding_of(order.outcome).state.orders:
                    replaces, seen_filled = order.replace_target
                    self.propose(intent.successor(), hook, replaces=replaces, seen_filled=seen_filled)
            case Quotes():
                self._quote(intent, hook)
            case Together():
                bindings = [self.binding_of(leg.outcome) for leg in intent.legs]  # may raise, before any is output
                batch = self._new_id(bindings[0])
                for leg in intent.legs:
                    self.propose(leg, hook, batch=batch)
            case Split() | Merge() | Convert():
                self._propose_operation(intent, hook)

    def propose(self, intent: Buy | Sell, hook: str, **links: Any) -> Signal:
        """Output the signal for an intent. `hook` is `STOP_HOOK` for a fired stop's own order.

        `links` are the signal's fields that tie it to a batch, a quote's slot or the order that it replaces.
        """
        binding = self.binding_of(intent.outcome)
        signal = make_signal(
            intent,
            binding.book,
            binding.event_state,
            signal_id=self._new_id(binding),
            strategy=self.name,
            hook=hook,
            buy_refusal=self._buy_refusal(binding),
        )
        if links:
            signal = replace(signal, **links)
        if self.raising and not signal.refusal and _would_rest(signal):
            detail = f"no sell may rest until {' and '.join(sorted(self.raising))} has run without an error"
            signal = signal.refused(Refusal(Reason.STRATEGY_FAILED, detail))
        by_stop = hook == STOP_HOOK
        if binding.outcome.leaving and not by_stop and not signal.refusal and _is_barred(signal, binding.state.stop):
            signal = signal.refused(LEAVING)
        if not signal.refusal:
            binding.state.orders[signal.signal_id] = view_order(signal, binding.outcome)
            if signal.side is Side.BUY and not signal.replaces:  # a replacement has the old order's reserve
                self._shard_state.account.proposed(signal)
            if not by_stop and not binding.state.refusal:  # or a strategy that is refused at every try would flood
                self.ordered.append(binding)
        self._output.append(signal)
        return signal

    def cancel(self, binding: Binding, signal_id: str, reason: str) -> None:
        """Ask for an order to be cancelled, unless it has ended or that was already asked."""
        if (order := binding.state.orders.get(signal_id)) and not order.cancelling:
            binding.state.orders[signal_id] = replace(order, cancelling=True)
            self._output.append(CancelWanted(signal_id, reason))

    def cancel_buys(self, binding: Binding, reason: str) -> None:
        for order in binding.outcome.orders:
            if order.side is Side.BUY and not order.cancelling:
                self.cancel(binding, order.signal_id, reason)
        self.withdraw([each for each in binding.state.operations.values() if each.kind == "split"], reason)

    def withdraw(self, operations: Iterable[Operation], reason: str) -> None:
        """Ask for these to be cancelled. One that is signed cannot be, and runs its course."""
        for operation in operations:
            if operation.state is not OperationState.SIGNED:
                self._output.append(CancelWanted(operation.id, reason))

    def cancel_quotes(self, binding: Binding, reason: str) -> None:
        for order in binding.outcome.orders:
            if is_quote_tag(order.tag):
                self.cancel(binding, order.signal_id, reason)

    def cancel_offers_if_raising(self, binding: Binding) -> None:
        """Cancel the resting sells while a hook is raising, as nothing would move them when the market moves."""
        if not self.raising:
            return
        for order in binding.outcome.orders:
            about_to_take = order.state in ("PENDING", "NEW") and _meets_bid(order, binding.outcome.bid)
            if _is_offer(order) and not about_to_take:
                self.cancel(binding, order.signal_id, "the strategy raised an error")

    def binding_of(self, outcome: Outcome) -> B:
        binding = self._bindings.get(outcome.token_id)
        if binding and binding.outcome is outcome:
            return binding
        if outcome._state.released and outcome._state.strategy == self.name:
            raise ReleasedError
        advice = "" if self._shown.portfolio_scope else ' To trade across events, set scope = "portfolio"'
        raise ValueError(f"{outcome!r} is not one of this instance's ctx.outcomes.{advice}".removesuffix("."))

    def _propose_operation(self, intent: Split | Merge | Convert, hook: str) -> None:
        if isinstance(intent, Convert):
            named = [self.binding_of(outcome) for outcome in intent.outcomes]
        else:
            named = self._bindings_of(intent.market)
        outcomes = [binding.outcome for binding in named]
        if (shares := shares_for(intent, outcomes)) is None:
            return
        refusals = (check_market(Side.BUY, each.book, each.event_state, self._buy_refusal(each)) for each in named)
        operation = make_operation(
            intent,
            shares,
            outcomes,
            self._shown.outcomes.get,
            unique=self._new_id(named[0]),
            hook=hook,
            entry_refusal=next(filter(None, refusals), None) if isinstance(intent, Split) else None,
        )
        if operation.open:
            for token_id in operation.token_ids:
                self._bindings[token_id].state.operations[operation.id] = operation
            self._shard_state.account.proposed(operation)
        self._output.append(operation)

    def _quote(self, quotes: Quotes, hook: str) -> None:
        for order in quotes.orders:
            self.binding_of(order.outcome)  # may raise, before anything is output
        changes = changes_for(quotes, [binding.outcome for binding in self._bindings_of(quotes.market)])
        for view in changes.cancel:
            self.cancel(self._bindings[view.outcome.token_id], view.signal_id, storable(quotes.reason) or NOT_WANTED)
        for new in changes.place:
            if not self._place_quote(new, hook):  # what is in its slot is not wanted either
                binding = self._bindings[new.wanted.intent.outcome.token_id]
                for view in binding.outcome.orders:
                    if (view.side, view.tag) == (new.wanted.side, new.tag):
                        self.cancel(binding, view.signal_id, NOT_WANTED)

    def _place_quote(self, new: NewQuote, hook: str) -> bool:
        """Returns False if it is refused, or was on the same terms since the last tick."""
        intent, side, price, shares, _ = new.wanted
        binding = self._bindings[intent.outcome.token_id]
        if (side, price, shares) in binding.state.refused_quotes:
            return False
        links: dict[str, Any] = {"replaces": new.replaces[0], "seen_filled": new.replaces[1]}
        if new.crossed:
            links |= {"refusal": CROSSED.reason, "detail": CROSSED.detail}
        signal = self.propose(attrs.evolve(intent, post_only=True, tag=new.tag), hook, **links)
        if signal.refusal:
            binding.state.refused_quotes.add((side, price, shares))
        elif new.follows:
            self._output.append(Follows(signal.signal_id, new.follows))
        return not signal.refusal

    def _buy_refusal(self, binding: Binding) -> Refusal | None:
        """Why this instance may not buy the outcome, if it may not."""
        if self in self._failed:
            return Refusal(Reason.STRATEGY_FAILED, "the strategy raised an error in this event")
        if not binding.state.may_buy and binding.event_state.listing.entries_until >= self._shard_state.now:
            return Refusal(Reason.EXIT_ONLY, "the filters or the strategy's select no longer take this event")
        return LEAVING if binding.outcome.leaving else None

    def _new_id(self, binding: Binding) -> str:
        """An id for a signal or a batch. It is the same however events are shared among shards."""
        self._ids_made += 1
        milliseconds = round(self._shard_state.now * 1000)
        return f"{self._run}-{self.name}-{binding.outcome.event.id}-{milliseconds}-{self._ids_made}"

    def _bindings_of(self, market: Market) -> list[B]:
        if market.token_ids[0] in self._bindings:
            return [self._bindings[token_id] for token_id in market.token_ids]
        if self._shown.portfolio_scope:
            raise ReleasedError
        raise ValueError(f"{market.question!r} is not a market of this instance's event")


def _is_barred(signal: Signal, fired: StopRule | None) -> bool:
    """Whether a strategy may not place it while the position is being left.

    Its own sale in a stop's role is treated as its stop is: the operator's exit of every share sets it aside.
    """
    return hinders_stop(signal) or bool(fired and fired.operator and not fired.keep)


def _is_offer(order: Signal | OrderView) -> bool:
    """Whether it is a sell of a type that rests, and neither a stop's nor the operator's."""
    rests = order.side is Side.SELL and order.order_type.rests
    return rests and order.role.urgency != STOP and not is_operator_tag(order.tag)


def _meets_bid(sell: Signal | OrderView, bid: float | None) -> bool:
    """Whether the sell would take the bid at once. `bid` must be in the same unit as the sell's price."""
    return not sell.post_only and bid is not None and sell.price <= bid


def _would_rest(signal: Signal) -> bool:
    return _is_offer(signal) and not _meets_bid(signal, signal.seen_bid)


def refused_unless_exit(output: ShardOutput) -> ShardOutput:
    """Refuse a buy, a split or a resting sell from a call that raised. Its other output stands."""
    refusal = Refusal(Reason.STRATEGY_FAILED, "the same call raised an error")
    if isinstance(output, Signal) and not output.refusal and (output.side is Side.BUY or _would_rest(output)):
        return output.refused(refusal)
    if isinstance(output, Operation) and output.open and output.kind == "split":
        return output.refused(refusal)
    return output
