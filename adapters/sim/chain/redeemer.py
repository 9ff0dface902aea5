"""Redemptions that no client sends: the owner's on the website, and the venue's own. Faults leave them alone."""

from functools import partial

from adapters.sim.chain.contracts import AUTO_REDEEMER
from adapters.sim.chain.execution import Execution
from adapters.sim.chain.miner import Miner
from adapters.sim.chain.state import Chain
from adapters.sim.clob.listing import Listing
from adapters.sim.timeline import Timeline
from adapters.sim.wire import digest


class Redeemer:
    def __init__(self, chain: Chain, miner: Miner, timeline: Timeline) -> None:
        self._chain = chain
        self._miner = miner
        self._timeline = timeline
        self._enrolled: dict[str, float] = {}  # each wallet, and the seconds that its winnings wait

    def redeem(self, wallet: str, market: Listing) -> None:
        if not market.payouts:
            raise ValueError(f"market {market.condition_id} is not resolved")
        holdings = self._chain[wallet]
        if any(holdings.shares[asset.id] for asset in market.assets):
            execution = Execution(self._chain, wallet)
            execution.redeem_all(market)
            self._miner.seal(execution, "0x" + digest("redeemed for", wallet, len(holdings.redemptions)))

    def enrol(self, wallet: str, after: float) -> None:
        self._enrolled[wallet] = after
        for market in self._chain.markets.values():
            if market.payouts:
                self._schedule(wallet, market)

    def on_resolved(self, market: Listing) -> None:
        for wallet in self._enrolled:
            self._schedule(wallet, market)

    def _schedule(self, wallet: str, market: Listing) -> None:
        self._timeline.now_or_after(self._enrolled[wallet], partial(self._collect_winnings, wallet, market))

    def _collect_winnings(self, wallet: str, market: Listing) -> None:
        holdings = self._chain[wallet]
        wins = any(asset.payout_for(holdings.shares[asset.id]) for asset in market.assets)
        if wins and holdings.allowances[market.assets[0].ledger, AUTO_REDEEMER]:
            self.redeem(wallet, market)
