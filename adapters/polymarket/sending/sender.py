"""Signs and sends calls of contracts, for any type of wallet. It is the only way in which a transaction leaves."""

from collections.abc import Sequence
from contextlib import suppress

import trio

from pm_engine.adapters.polymarket.account import PolymarketWallet
from pm_engine.adapters.polymarket.chain import BLOCK_SECONDS, Block
from pm_engine.adapters.polymarket.contract_calls import ContractCall
from pm_engine.adapters.polymarket.relayer import Relayer
from pm_engine.adapters.polymarket.sending.deposit import DepositScheme
from pm_engine.adapters.polymarket.sending.eoa import EoaScheme, hash_of
from pm_engine.adapters.polymarket.sending.fate import EXPIRED, FateSearch
from pm_engine.adapters.polymarket.sending.proxy import ProxyScheme
from pm_engine.adapters.polymarket.sending.safe import SafeScheme
from pm_engine.adapters.polymarket.sending.scheme import Scheme, Slot, payload_of
from pm_engine.engine.errors import NotSentError, VenueError
from pm_engine.engine.records.chain import CannotRun, Fate, MayStillRun, Ran, SignedTransaction

MOST_LAG_SECONDS = 60  # of the node's latest block, when signing
NONCE_READINGS = 5  # before a node that lags is given up on
MINING_DEADLINE_SECONDS = 200  # for a command that waits


class Sender:
    """`relayer` is None for an EOA, and when the settings or the environment are `lacking` something for it."""

    def __init__(self, wallet: PolymarketWallet, relayer: Relayer | None, lacking: str) -> None:
        self.wallet = wallet
        self.lacking = lacking
        self._relayer = relayer
        self._scheme = self._choose_scheme()
        self._made_at = wallet.session.venue_time - wallet.clock_offset  # by our own clock
        self._least_nonce = 0  # all below it are known to be used
        self._is_deployed = False

    def _choose_scheme(self) -> Scheme:
        session = self.wallet.session
        chain = self.wallet.chain
        match session.identity.wallet_type:
            case "eoa":
                return EoaScheme(session.identity, chain)
            case "deposit":
                return DepositScheme(session.identity, chain, lambda: session.venue_time)
            case "safe":
                return SafeScheme(session.identity, chain)
            case "proxy":
                return ProxyScheme(session.identity, chain, lambda owner: self._need_relayer().relay_address(owner))

    @property
    def batches(self) -> bool:
        return not isinstance(self._scheme, EoaScheme)

    async def obstacle(self, gas: int) -> str:
        """What the wallet lacks to send calls that take so much gas, and the fix. Empty if nothing."""
        if isinstance(self._scheme, EoaScheme):
            return await self._scheme.lacks_gas(gas)
        if self.lacking:
            return self.lacking
        funder = self.wallet.session.identity.funder
        self._is_deployed = self._is_deployed or await self.wallet.chain.has_code(funder)
        return "" if self._is_deployed else f"{funder} is not deployed. Make a first deposit on polymarket.com"

    async def final_nonce(self) -> int:
        """The wallet's next nonce, as of the latest final block."""
        return await self._scheme.nonce((await self.wallet.chain.final_block()).number)

    async def sign(self, calls: Sequence[ContractCall], earlier: Sequence[SignedTransaction] = ()) -> SignedTransaction:
        if not earlier:
            return await self._scheme.sign(calls, await self._next_slot())
        first = payload_of(earlier[0])
        return await self._scheme.sign(calls, Slot(earlier[0].nonce, Block(first.block, first.block_time), earlier))

    async def _next_slot(self) -> Slot:
        """The next nonce, from a block that is later than every transaction whose fate has been told.

        Under a nonce that has just been used, the same calls could get the same signature, and the earlier
        transaction would pass for this one. So the block must also be no older than this process.
        """
        session = self.wallet.session
        error = VenueError("the RPC node is behind the chain, or this machine's clock is ahead")
        for _ in range(NONCE_READINGS):
            oldest = max(self._made_at + session.clock_offset - BLOCK_SECONDS, session.venue_time - MOST_LAG_SECONDS)
            block = await self.wallet.chain.block()
            try:
                nonce = await self._scheme.nonce(block.number)
            except VenueError as failure:  # another node at the same address may not have that block yet
                error = failure
            else:
                if block.time >= int(oldest) and nonce >= self._least_nonce:
                    return Slot(nonce, block, ())
            await trio.sleep(BLOCK_SECONDS)
        raise error

    async def send(self, signed: SignedTransaction) -> str:
        body = payload_of(signed).body
        if self.batches:
            return await self._need_relayer().submit(body)
        await self.wallet.chain.broadcast(body)
        return hash_of(signed)

    async def fate(self, signed: Sequence[SignedTransaction], references: Sequence[str]) -> Fate:
        fate = await FateSearch(self.wallet, self._scheme, self._relayer, signed, references).run()
        if not isinstance(fate, MayStillRun) and fate != EXPIRED:
            self._least_nonce = max(self._least_nonce, signed[0].nonce + 1)
        return fate

    async def send_and_wait(self, calls: Sequence[ContractCall]) -> None:
        """For calls that do no harm if they run twice, such as approvals: nothing is stored."""
        for group in [calls] if self.batches else [[call] for call in calls]:
            signed = await self.sign(group)
            fate = await self._await_fate(signed, await self.send(signed))
            if isinstance(fate, CannotRun):
                raise VenueError(fate.cause)

    async def _await_fate(self, signed: SignedTransaction, reference: str) -> Ran | CannotRun:
        with trio.move_on_after(MINING_DEADLINE_SECONDS):
            while True:
                with suppress(VenueError):
                    if not isinstance(fate := await self.fate([signed], [reference]), MayStillRun):
                        return fate
                await trio.sleep(1)
        raise VenueError(f"the transaction was not mined within {MINING_DEADLINE_SECONDS} s. It may still be")

    def _need_relayer(self) -> Relayer:
        if not self._relayer:
            raise NotSentError(self.lacking)
        return self._relayer
