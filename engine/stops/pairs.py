"""Merges the pairs of a market when the operator exits both of its outcomes.

A Yes and a No merge for $1, and the two bids always come to less. A pair carries no risk, so nothing is lost while it
waits for the merge. The sellers sell the other shares meanwhile, and the pairs too if they cannot be merged.
"""

import math

import attrs

from pm_engine.engine.amounts import CENT, MICRO, micros
from pm_engine.engine.records.operations import Operation, OperationState
from pm_engine.engine.records.orders import STOP, Side
from pm_engine.engine.records.stops import STOP_HOOK, StopConditions
from pm_engine.engine.strategy.instance import OutcomeBinding
from pm_engine.engine.strategy.intents import Merge

FEWEST_PAIRS = MICRO  # one share of each. Fewer are not worth a transaction
RETRY_SECONDS = 2
MOST_TRIES = 8  # in a row that are refused or withdrawn. They outlast the wait for the balances after a start
GATHER_SECONDS = 10  # for which it waits until all the pairs are free, so that one transaction takes them


@attrs.define
class PairMerger:
    bindings: tuple[OutcomeBinding, OutcomeBinding]  # of one strategy
    began_at: float
    _tries: int = 0
    _tried_at: float = -math.inf

    @property
    def pairs(self) -> int:
        """The shares of each outcome that are kept for a merge, in millionths."""
        if self._tries >= MOST_TRIES or self.bindings[0].book.market.closed:
            return 0
        pairs = min(map(_staying, self.bindings))
        return pairs if pairs >= FEWEST_PAIRS else 0

    def merge(self, reason: str, conditions: StopConditions, now: float) -> None:
        """Ask for a merge of the pairs that are settled and in no order, unless one is under way."""
        first = self.bindings[0]
        under_way = any(each.kind == "merge" for each in first.state.operations.values())
        if under_way or conditions.blocked or now - self._tried_at < RETRY_SECONDS:
            return
        pairs = self.pairs
        shares = min(_free_pairs(binding, pairs) for binding in self.bindings)
        if shares >= CENT and (pairs - shares < CENT or now - self.began_at >= GATHER_SECONDS):
            self._tried_at = now
            first.instance.proposer.carry_out(Merge(first.book.market, shares=shares / MICRO, reason=reason), STOP_HOOK)

    def ended(self, merge: Operation) -> None:
        if merge.state is OperationState.FAILED:
            self._tries = MOST_TRIES
        else:
            self._tries = 0 if merge.state is OperationState.DONE else self._tries + 1


def _staying(binding: OutcomeBinding) -> int:
    """The held shares, less those of any convert that it is too late to withdraw."""
    converts = (each for each in binding.state.operations.values() if each.kind == "convert")
    begun = (each for each in converts if each.state is OperationState.SIGNED or each.calls_done)
    return micros(binding.outcome.held) - sum(each.reserved_shares.get(binding.book.token_id, 0) for each in begun)


def _free_pairs(binding: OutcomeBinding, pairs: int) -> int:
    """The shares beyond the pairs are at risk, so their sale has first call on those that have settled."""
    sells = [order for order in binding.outcome.orders if order.side is Side.SELL]
    exiting = sum(micros(order.remaining) for order in sells if order.role.urgency == STOP)
    offered = sum(micros(order.remaining) for order in sells if order.role.urgency != STOP)
    return micros(binding.outcome.sellable) - offered - max(_staying(binding) - pairs, exiting)
