"""Finds out what became of the transactions that were signed under one nonce.

Every conclusion rests on a final block, and on something that the chain shows, never on something that a source lacks:
a node may lag, or be one of several behind one address, and then it has no receipt and no logs for what did run.

- While the nonce is unused at a final block, they may still run, unless that block is later than every deadline.
- Once it is used, the transaction that used it is looked for. The relayer, the logs and the Data API only suggest
  hashes. A receipt then shows whether that transaction used the nonce, and whether it was one of ours.
"""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import attrs

from pm_engine.adapters.polymarket.account import PolymarketWallet
from pm_engine.adapters.polymarket.chain import BLOCKS_A_SEARCH, MOST_SEARCHES, Block, Receipt
from pm_engine.adapters.polymarket.relayer import Relayer
from pm_engine.adapters.polymarket.sending.eoa import hash_of
from pm_engine.adapters.polymarket.sending.scheme import NonceUse, Scheme, payload_of
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.chain import CannotRun, Fate, MayStillRun, Ran, SignedTransaction

MOST_HASHES = 30  # taken from one source, oldest first
WENT_TO_ANOTHER = CannotRun("another transaction of the wallet used its nonce")
REVERTED = CannotRun("the transaction was reverted")
MOVED_NOTHING = CannotRun("its nonce was used by a transaction that moved nothing")
EXPIRED = CannotRun("its deadline passed before it was mined")

Source = Callable[[], Awaitable[list[str]]]


@attrs.define
class FateSearch:
    """One inquiry. `signed` are all under one nonce."""

    wallet: PolymarketWallet
    scheme: Scheme
    relayer: Relayer | None
    signed: Sequence[SignedTransaction]
    references: Sequence[str]
    _block_of_use: int = attrs.field(init=False, default=0)  # once it has been searched for
    _in_block_of_use: list[str] = attrs.field(init=False, factory=list)

    async def run(self) -> Fate:
        deadlines = [each.deadline for each in self.signed if each.deadline is not None]
        used = await self._is_used("latest")
        if not used and len(deadlines) < len(self.signed):
            return MayStillRun()
        final = await self.wallet.chain.final_block()
        if await self._is_used(final.number):
            return await self._find_use(final) or MayStillRun(nonce_used=True)
        if not used and final.time > max(deadlines):
            return EXPIRED
        return MayStillRun(nonce_used=used)

    async def _find_use(self, final: Block) -> Fate | None:
        """A transaction that cannot be read is passed over, as another may give the proof."""
        seen: set[str] = set()
        unread: VenueError | None = None
        others: Counter[int] = Counter()  # uses by other transactions, by block
        for source in self._sources(final):
            for transaction in await _hashes_from(source, seen):
                try:
                    receipt, uses = await self._uses(transaction, final)
                except VenueError as error:
                    unread = error
                    continue
                for use in uses:
                    if receipt and use.ours:
                        return await self._outcome(transaction, receipt, use.ours) if use.succeeded else REVERTED
                if any(use.nonce == self._nonce for use in uses):
                    return WENT_TO_ANOTHER
                if receipt:
                    others[receipt.block] += len(uses)
        # As many uses by others as there have been since the signing leave none for ours.
        if others.total() and others.total() == await self.scheme.nonce(final.number) - self._nonce:
            return WENT_TO_ANOTHER
        # The same holds up to the block of its use, which is all that can be counted with a node that has no logs.
        by_then = sum(count for block, count in others.items() if block <= self._block_of_use)
        if by_then and by_then == await self.scheme.nonce(self._block_of_use) - self._nonce:
            return WENT_TO_ANOTHER
        if unread:
            raise unread
        return MOVED_NOTHING if await self._block_of_use_moved_nothing() else None

    async def _block_of_use_moved_nothing(self) -> bool:
        """It settles a use that left no log, as a batch would that failed and still spent its nonce."""
        chain = self.wallet.chain
        for transaction in self._in_block_of_use:
            if not (receipt := await chain.receipt(transaction)):
                return False
            moves = await chain.moves(self.wallet.session.identity.funder, transaction, receipt)
            if moves.cash or moves.shares:
                return False
        return bool(self._in_block_of_use)

    async def _uses(self, transaction: str, final: Block) -> tuple[Receipt | None, list[NonceUse]]:
        """Its receipt and its uses of a nonce, if it was mined after the signing and is final."""
        receipt = await self.wallet.chain.receipt(transaction)
        if not receipt or not self._free_at.number < receipt.block <= final.number:
            return None, []
        return receipt, await self.scheme.uses(transaction, receipt, self.signed)

    async def _outcome(self, transaction: str, receipt: Receipt, ours: SignedTransaction) -> Ran:
        return Ran(ours.id, await self.wallet.chain.moves(self.wallet.session.identity.funder, transaction, receipt))

    def _sources(self, final: Block) -> Iterator[Source]:
        """The cheapest and likeliest first."""
        session = self.wallet.session
        if session.identity.wallet_type == "eoa":
            yield self._own_hashes
        if self.relayer:
            for reference in dict.fromkeys(filter(None, reversed(self.references))):
                yield partial(self.relayer.hashes_of, reference)
            yield partial(self.relayer.hashes_under, self._nonce)
        yield partial(self._logged_hashes, final)
        since = self._free_at.time
        yield partial(self.wallet.data_api.own_transactions, session.identity.funder, since, session.venue_time)
        yield partial(self._hashes_in_block_of_use, final)

    async def _own_hashes(self) -> list[str]:
        return [hash_of(each) for each in reversed(self.signed)]

    async def _logged_hashes(self, final: Block) -> list[str]:
        """Those of the first range of blocks after the signing that has any."""
        if not (log_filter := self.scheme.log_filter(self._nonce)):
            return []
        for start in range(self._free_at.number + 1, final.number + 1, BLOCKS_A_SEARCH)[:MOST_SEARCHES]:
            if logs := await self.wallet.chain.logs(log_filter, start, min(start + BLOCKS_A_SEARCH - 1, final.number)):
                return [log.transaction_hash for log in logs]
        return []

    async def _hashes_in_block_of_use(self, final: Block) -> list[str]:
        """Those that name the wallet or its owner, in the block at which the nonce became used.

        The search steps back from the final block, as most nodes keep the state of recent blocks only.
        """
        free = self._free_at.number
        used = final.number
        step = 1
        while used - free > 1:
            block = max(used - step, (free + used) // 2)
            if await self._is_used(block):
                used = block
                step *= 2
            else:
                free = block
        self._block_of_use = used
        identity = self.wallet.session.identity
        transactions = await self.wallet.chain.transactions_in(used)
        naming = (each for each in transactions if each.names(identity.funder) or each.names(identity.address))
        self._in_block_of_use = [each.hash for each in naming]
        return self._in_block_of_use

    async def _is_used(self, block: int | str) -> bool:
        return await self.scheme.nonce(block) > self._nonce

    @property
    def _nonce(self) -> int:
        return self.signed[0].nonce

    @property
    def _free_at(self) -> Block:
        return min(Block(payload.block, payload.block_time) for payload in map(payload_of, self.signed))


async def _hashes_from(source: Source, seen: set[str]) -> list[str]:
    """Those that are new, which are added to `seen`. A source that fails suggests none, as the next may do."""
    hashes: list[str] = []
    with suppress(VenueError):
        hashes = [each.lower() for each in await source() if re.fullmatch(r"0x[0-9a-fA-F]{64}", each)]
    new = [each for each in dict.fromkeys(hashes) if each not in seen][:MOST_HASHES]
    seen.update(new)
    return new
