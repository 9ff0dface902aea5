"""Takes a transaction into a block: at once, unless a fault delays, reverts or drops it.

A nonce is spent when a transaction is mined, not when it is accepted. So several can wait under one nonce, and the
first to be mined is the only one whose calls run.
"""

import math
from collections import defaultdict
from collections.abc import Callable

import attrs

from pm_engine.adapters.sim.chain import calls, nonces
from pm_engine.adapters.sim.chain.blocks import Blocks
from pm_engine.adapters.sim.chain.evm import RevertError
from pm_engine.adapters.sim.chain.execution import Execution
from pm_engine.adapters.sim.chain.state import Chain
from pm_engine.adapters.sim.chain.transaction import Transaction
from pm_engine.adapters.sim.faults.rules import catching
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.timeline import Timeline

GWEI = 10**9
INTRINSIC_GAS = 21_000
REPLACEMENT_PERCENT = 110  # of the fee of the transaction that it replaces


@attrs.frozen(eq=False)
class QueuedTransaction:
    transaction: Transaction
    due: float
    reverts: bool


class Miner:
    def __init__(self, chain: Chain, blocks: Blocks, timeline: Timeline, faults: Faults) -> None:
        self.transactions: defaultdict[str, list[Transaction]] = defaultdict(list)  # by wallet
        self.by_hash: dict[str, Transaction] = {}  # those by hand too
        self.on_acts: Callable[[str], None] = lambda _: None  # told of a wallet that may have lost cash or shares
        self._chain = chain
        self._blocks = blocks
        self._timeline = timeline
        self._faults = faults
        self._queues: defaultdict[str, list[QueuedTransaction]] = defaultdict(list)  # by wallet

    @property
    def gas_price(self) -> int:
        """In wei."""
        return round(self._faults.gas_price_gwei * GWEI)

    def pending(self, wallet: str) -> list[Transaction]:
        return [each.transaction for each in self._queues[wallet]]

    def next_nonce(self, wallet: str) -> int:
        """The first nonce that no mined or waiting transaction has."""
        waiting = [each.nonce for each in self.pending(wallet)]
        nonce = self._chain[wallet].nonce + waiting.count(None)
        while nonce in waiting:
            nonce += 1
        return nonce

    def submit(self, transaction: Transaction) -> None:
        """Take a transaction whose gas someone else pays."""
        self.transactions[transaction.wallet].append(transaction)
        self.by_hash[transaction.hash] = transaction
        rules = catching(self._faults.transaction_rules, transaction.hash)
        if any(rule.drops for rule in rules):
            transaction.status = "dropped"
            return
        now = self._timeline.now
        delay = self._faults.mining_lag + sum(rule.seconds for rule in rules)
        delay = min(delay, max(0, transaction.deadline + 1 - now))  # the relayer gives up once the deadline has passed
        reverts = any(rule.reverts for rule in rules)
        self._queues[transaction.wallet].append(QueuedTransaction(transaction, now + delay, reverts))
        if delay < math.inf:
            self._timeline.now_or_after(delay, lambda: self._mine_due(transaction.wallet))

    def submit_own(self, transaction: Transaction) -> None:
        """Take a transaction from an EOA. Raises `ValueError` with the reason that a node would give."""
        sender = self._chain[transaction.wallet]
        queue = self._queues[transaction.wallet]
        if any(each.transaction.hash == transaction.hash for each in queue):
            raise ValueError("already known")
        if transaction.nonce is not None and transaction.nonce < sender.nonce:
            raise ValueError("nonce too low")
        if transaction.gas_limit < INTRINSIC_GAS:
            raise ValueError("intrinsic gas too low")
        if transaction.gas_limit * max(transaction.fee_caps) > sender.gas:
            raise ValueError("insufficient funds for gas * price + value")
        for rival in [each for each in queue if each.transaction.nonce == transaction.nonce is not None]:
            fees = zip(transaction.fee_caps, rival.transaction.fee_caps, strict=True)
            if any(new <= old or 100 * new < REPLACEMENT_PERCENT * old for new, old in fees):
                raise ValueError("replacement transaction underpriced")
            self._replace(rival)
        self.submit(transaction)

    def mine_by_hand(self, transaction: Transaction, execution: Execution) -> None:
        """Mine the owner's act now, under the next nonce, ahead of anything that waits."""
        self.by_hash[transaction.hash] = transaction
        self._confirm(transaction, execution)
        self._mine_due(transaction.wallet)

    def seal(self, execution: Execution, transaction_hash: str) -> None:
        """Apply an execution and give it a block. This spends no nonce."""
        execution.commit(transaction_hash, self._timeline.now)
        self._blocks.add(transaction_hash, execution.logs)
        if execution.has_acts:
            self.on_acts(execution.wallet)

    def _mine_due(self, wallet: str) -> None:
        queue = self._queues[wallet]
        while True:
            for waiting in list(filter(self._is_superseded, queue)):
                self._replace(waiting)
            if not (ready := next(filter(self._is_ready, queue), None)):
                return
            queue.remove(ready)
            self._mine(ready)

    def _is_superseded(self, waiting: QueuedTransaction) -> bool:
        """Whether it lost its nonce and is never mined. One that the relayer has broadcast is mined, and fails."""
        transaction = waiting.transaction
        lost = transaction.nonce is not None and transaction.nonce < self._chain[transaction.wallet].nonce
        return lost and (transaction.wallet_type == "eoa" or waiting.due == math.inf)

    def _is_ready(self, waiting: QueuedTransaction) -> bool:
        transaction = waiting.transaction
        queue = self._queues[transaction.wallet]
        if waiting.due > self._timeline.now:
            return False
        if transaction.nonce is None:
            return waiting is queue[0]
        nonce = self._chain[transaction.wallet].nonce
        if transaction.nonce <= nonce:
            return True
        return transaction.wallet_type != "eoa" and all(each.transaction.nonce != nonce for each in queue)

    def _replace(self, waiting: QueuedTransaction) -> None:
        self._queues[waiting.transaction.wallet].remove(waiting)
        waiting.transaction.status = "replaced"

    def _mine(self, waiting: QueuedTransaction) -> None:
        transaction = waiting.transaction
        if transaction.deadline < self._timeline.now:
            self._fail(transaction, "deadline has passed", nonces.REVERTED)
            return
        if transaction.nonce not in (None, self._chain[transaction.wallet].nonce):
            self._fail(transaction, "invalid nonce", nonces.after_wrong_nonce(transaction))
            return
        try:
            execution = self._run(waiting)
        except RevertError as error:
            caught = transaction.catches_failure or self._faults.revert_spends_nonce
            self._fail(transaction, str(error), nonces.after_failure(transaction, caught=caught))
        else:
            self._confirm(transaction, execution)

    def _run(self, waiting: QueuedTransaction) -> Execution:
        transaction = waiting.transaction
        batch = transaction.calls()
        gas = calls.gas_needed(self._chain, batch)
        sender = self._chain[transaction.wallet]
        sender.gas = max(0, sender.gas - int(min(gas, transaction.gas_limit)) * transaction.gas_price)
        if waiting.reverts or gas > transaction.gas_limit:
            raise RevertError("out of gas")
        execution = Execution(self._chain, transaction.wallet)
        for call in batch:
            calls.run(execution, call)
        return execution

    def _confirm(self, transaction: Transaction, execution: Execution) -> None:
        execution.logs += nonces.after_success(transaction, self._chain[transaction.wallet].nonce).logs
        self.seal(execution, transaction.hash)
        self._spend_nonce(transaction)
        transaction.status = "confirmed"
        transaction.mined_at = self._timeline.now

    def _fail(self, transaction: Transaction, error: str, outcome: nonces.Outcome) -> None:
        self._blocks.add(transaction.hash, outcome.logs, succeeded=outcome.succeeds)
        if outcome.spends_nonce:
            self._spend_nonce(transaction)
        transaction.status = "reverted"
        transaction.error = error
        transaction.mined_at = self._timeline.now

    def _spend_nonce(self, transaction: Transaction) -> None:
        holdings = self._chain[transaction.wallet]
        transaction.nonce = holdings.nonce
        holdings.nonce_blocks.append(self._blocks.height)
