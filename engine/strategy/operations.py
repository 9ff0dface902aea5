"""Turns a split, merge or convert into an operation, checked against its markets and the strategy's own shares.

Shares whose stop is armed are never given to one, as a transaction cannot be called back and the stop must find them
free to sell. While the book is untrusted there is no bid, so any stop counts as armed. In a closed market none
does, as it can sell nothing.
"""

from collections.abc import Callable, Sequence

from pm_engine.engine.amounts import CENT, micros, parse_micros, plain
from pm_engine.engine.portfolio.movements import priced_outcomes
from pm_engine.engine.records.feed import NO_QUOTE, BestQuotes
from pm_engine.engine.records.operations import Operation, OperationKind, label_of, operation_id
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.refusals import LEAVING, Reason, Refusal
from pm_engine.engine.records.stops import STOP_HOOK
from pm_engine.engine.strategy.intents import Convert, Merge, Split, storable
from pm_engine.engine.strategy.views import Outcome

KINDS: dict[type, OperationKind] = {Split: "split", Merge: "merge", Convert: "convert"}


def shares_for(intent: Split | Merge | Convert, named: Sequence[Outcome]) -> int | None:
    """The shares that it asks for, of each outcome `named`. None if that is all that are free, and none are."""
    if intent.shares is not None:
        return parse_micros(intent.shares)
    free = min(map(_free_shares, named))
    return free if free >= CENT else None


def make_operation(
    intent: Split | Merge | Convert,
    shares: int,
    named: Sequence[Outcome],
    outcome_of: Callable[[str], Outcome | None],
    *,
    unique: str,
    hook: str,
    entry_refusal: Refusal | None,
) -> Operation:
    """The operation for an intent. If a check fails, it carries the refusal.

    `named` are the outcomes that it takes or, for a split, brings. `entry_refusal` is why a split may not.
    """
    first = named[0]
    kind = KINDS[type(intent)]
    event_state = first._event_state
    markets = [outcome.market for outcome in named] if kind == "convert" else [first.market]
    market_ids = tuple(market.id for market in markets)
    token_ids = [outcome.token_id for outcome in named]
    if kind == "convert":  # in protocol v2, the Yes of its own markets pass through the wallet as well
        in_passing = first.market.version == "v2" and len(named) > 1
        token_ids += (market.yes_token for market in first.event.markets if in_passing or market.id not in market_ids)

    def quote(token_id: str) -> BestQuotes:
        return outcome._book.quote if (outcome := outcome_of(token_id)) else NO_QUOTE

    operation = Operation(
        signal_id=operation_id(unique),
        strategy=first._state.strategy,
        event_id=first.event.id,
        revision=event_state.revision,
        market_id=first.market.id,
        token_id=first.token_id,
        label=label_of(kind, markets),
        kind=kind,
        market_ids=market_ids,
        shares=shares,
        outcomes=priced_outcomes(first.event.markets, token_ids, quote),
        reserved_shares={} if kind == "split" else {outcome.token_id: shares for outcome in named},
        hook=hook,
        reason=storable(intent.reason),
        created_at=event_state.shard_state.now,
        updated_at=event_state.shard_state.now,
    )
    refusal = _check_terms(operation, first, takes_all=intent.shares is None) or entry_refusal
    if not refusal and kind != "split":
        refusal = _check_taken(operation, named)
    followed = filter(None, map(outcome_of, token_ids))
    if not refusal and hook != STOP_HOOK and any(outcome.leaving for outcome in followed):
        refusal = LEAVING
    return operation.refused(refusal) if refusal else operation


def _check_terms(operation: Operation, first: Outcome, *, takes_all: bool) -> Refusal | None:
    """One that names its shares is refused while a like one is unfinished, or each call would add another."""
    if operation.shares < CENT:
        return Refusal(Reason.TOO_SMALL, f"a {operation.kind} takes at least {plain(CENT)} shares")
    if operation.kind == "convert" and (cause := first.event.why_not_convertible()):
        return Refusal(Reason.CANNOT_CONVERT, cause)
    for other in first._state.operations.values():
        if not takes_all and other.kind == operation.kind and set(other.market_ids) == set(operation.market_ids):
            return Refusal(Reason.DUPLICATE, f"{other.describe()} is still under way")
    return None


def _check_taken(operation: Operation, taken: Sequence[Outcome]) -> Refusal | None:
    for outcome in taken:
        label = outcome.market.label(outcome.token_id)
        if outcome.market.payouts:
            return Refusal(Reason.MARKET_CLOSED, f"{label} is resolved, and will be paid out")
        stop = outcome._state.stop
        if stop and stop.is_armed_by(outcome.bid) and not (outcome.leaving or outcome.market.closed):
            return Refusal(Reason.STOP_ARMED, f"{label} has no bid above its stop. Stop(outcome, below=None) lifts it")
        if not outcome.leaving and (free := _free_shares(outcome)) < operation.shares:
            return Refusal(Reason.NOT_ENOUGH_SHARES, f"{plain(free)} of {label} are settled and free")
    return None


def _free_shares(outcome: Outcome) -> int:
    """The settled shares that no sell and no operation holds."""
    if not (sellable := outcome.sellable):
        return 0
    offered = sum(order.remaining for order in outcome.orders if order.side is Side.SELL)
    return max(micros(sellable - offered), 0)
