"""Finds the proof that redeemed shares were paid for, whoever redeemed them."""

from collections.abc import Sequence
from contextlib import suppress

import attrs

from pm_engine.adapters.polymarket import contracts as at
from pm_engine.adapters.polymarket.account import PolymarketWallet
from pm_engine.adapters.polymarket.approvals import is_approved
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.wallet import is_paid


@attrs.frozen
class PolymarketRedemptions:
    wallet: PolymarketWallet
    lacking: str  # what the settings or the environment lack for a transaction, if anything

    async def left_to_venue(self, market: Market) -> bool:
        """Whether the engine cannot send transactions, and the venue's auto-redeem may do it instead."""
        chain, funder = self.wallet.chain, self.wallet.session.identity.funder
        return bool(self.lacking) and await is_approved(chain, funder, at.token_contract_of(market), at.AUTO_REDEEMER)

    async def receipts(self, market: Market, transactions: Sequence[str], owed: int, held_for: float) -> dict[str, int]:
        """The cash that each transaction paid the wallet for this market, by hash.

        Only a receipt from the chain proves a payment. Hashes are taken from three sources in turn, until the receipts
        add up to `owed`: the `transactions` that the caller knows, the Data API, and the chain's logs over the last
        `held_for` seconds.
        """
        chain = self.wallet.chain
        funder = self.wallet.session.identity.funder
        paid: dict[str, int] = {}

        async def read_receipts(hashes: Sequence[str]) -> None:
            for each in sorted({each.lower() for each in hashes} - paid.keys()):
                paid[each] = await chain.paid_for(market, funder, each)

        def paid_in_full() -> bool:
            return is_paid(sum(paid.values()), owed)

        await read_receipts(transactions)
        if paid_in_full():
            return paid

        indexed = []
        index_error = None
        try:
            indexed = await self.wallet.data_api.payout_transactions(funder, market.id)
        except VenueError as error:
            index_error = error
        await read_receipts(indexed)
        if paid_in_full():
            return paid

        logged = []
        with suppress(VenueError):  # many nodes serve no logs
            logged = await chain.last_departures(market, funder, held_for)
        await read_receipts(logged)
        if index_error and not paid_in_full():
            raise index_error  # otherwise a failed read would pass for "nothing was paid"
        return paid
