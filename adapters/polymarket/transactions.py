"""The wallet's own transactions."""

from collections.abc import Sequence

import attrs

from pm_engine.adapters.polymarket.account import PolymarketWallet
from pm_engine.engine.records.chain import Activity, WalletMoves


@attrs.frozen
class PolymarketTransactions:
    wallet: PolymarketWallet

    async def moves(self, transaction: str) -> WalletMoves | None:
        chain = self.wallet.chain
        receipt = await chain.receipt(transaction)
        return await chain.moves(self.wallet.session.identity.funder, transaction, receipt) if receipt else None

    async def activity(self, since: float) -> Sequence[Activity]:
        session = self.wallet.session
        return await self.wallet.data_api.activity(session.identity.funder, since, session.venue_time)
