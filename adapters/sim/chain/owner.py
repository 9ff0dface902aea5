"""What a wallet's owner does by hand, and what others pay the wallet. Each is mined at once, with no fault."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from pm_engine.adapters.sim.chain import adapter_calls, router_calls
from pm_engine.adapters.sim.chain.blocks import Blocks
from pm_engine.adapters.sim.chain.contracts import ADAPTERS, PUSD, USDCE
from pm_engine.adapters.sim.chain.evm import RevertError
from pm_engine.adapters.sim.chain.execution import Execution
from pm_engine.adapters.sim.chain.logs import cash_transfer
from pm_engine.adapters.sim.chain.miner import Miner
from pm_engine.adapters.sim.chain.state import Chain, IncomeKind, Payment
from pm_engine.adapters.sim.chain.transaction import Transaction
from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.rest import RefusalError
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import Currency, digest

BANK = "0x" + digest("bank")[:40]  # where deposits come from and withdrawals go
PAYER = "0x" + digest("payer")[:40]  # the venue's distributor of rewards and rebates


class Owner:
    def __init__(self, chain: Chain, blocks: Blocks, miner: Miner, timeline: Timeline) -> None:
        self._chain = chain
        self._blocks = blocks
        self._miner = miner
        self._timeline = timeline
        self._numbers = itertools.count()

    @contextmanager
    def transaction(self, wallet: str) -> Iterator[Execution]:
        """A transaction under the wallet's next nonce. If it would revert, nothing is sent."""
        execution = Execution(self._chain, wallet, by_hand=True)
        try:
            yield execution
        except RevertError as error:
            raise RefusalError(str(error)) from error
        wallet_type = self._chain.type_of(wallet)
        transaction = Transaction(self._new_hash(), wallet, wallet_type, self._chain.signer_of(wallet), list)
        self._miner.mine_by_hand(transaction, execution)

    def split(self, wallet: str, market: Listing, amount: int) -> None:
        with self.transaction(wallet) as execution:
            if market.is_v2:
                router_calls.split(execution, int(market.condition_id, 16), amount)
            else:
                adapter_calls.split(execution, ADAPTERS[market.neg_risk], int(market.condition_id, 16), amount)

    def merge(self, wallet: str, market: Listing, amount: int) -> None:
        with self.transaction(wallet) as execution:
            if market.is_v2:
                router_calls.merge(execution, int(market.condition_id, 16), amount)
            else:
                adapter_calls.merge(execution, ADAPTERS[market.neg_risk], int(market.condition_id, 16), amount)

    def convert(self, wallet: str, markets: list[Listing], amount: int) -> None:
        """In v2 each No is converted by itself, and the complete sets of Yes that this makes are merged."""
        indexes = sorted({market.question_index for market in markets if market.question_index is not None})
        event_ids = {market.neg_risk_id for market in markets}
        if len(indexes) != len(markets) or len(event_ids) != 1 or (event_id := event_ids.pop()) is None:
            raise ValueError("a conversion takes different markets of one neg-risk event")
        with self.transaction(wallet) as execution:
            if markets[0].is_v2:
                for index in indexes:
                    router_calls.convert(execution, event_id, index, amount)
                if len(indexes) > 1:
                    router_calls.horizontal_merge(execution, event_id, (len(indexes) - 1) * amount)
            else:
                adapter_calls.convert(execution, event_id, sum(1 << index for index in indexes), amount)

    def withdraw(self, wallet: str, amount: int) -> None:
        with self.transaction(wallet) as execution:
            execution.spend(None, amount)
            execution.logs.append(cash_transfer(wallet, BANK, amount))
            execution.record("withdrawal", None, amount)

    def deposit(self, wallet: str, amount: int) -> None:
        """Another address sends it, so the wallet's nonce stays."""
        execution = Execution(self._chain, wallet, by_hand=True)
        execution.receive(amount)
        execution.logs.append(cash_transfer(BANK, wallet, amount))
        execution.record("deposit", None, amount)
        self._miner.seal(execution, self._new_hash())

    def pay(self, wallet: str, kind: IncomeKind, amount: int, paid_in: Currency) -> None:
        holdings = self._chain[wallet]
        if paid_in == "pUSD":
            holdings.cash += amount
        else:
            holdings.usdce += amount
        transaction_hash = self._new_hash()
        holdings.payments.append(Payment(kind, amount, paid_in, self._timeline.now, transaction_hash))
        self._blocks.add(transaction_hash, [cash_transfer(PAYER, wallet, amount, PUSD if paid_in == "pUSD" else USDCE)])

    def _new_hash(self) -> str:
        return "0x" + digest("by hand", next(self._numbers))
