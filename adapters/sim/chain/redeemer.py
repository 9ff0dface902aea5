"""Redemptions that no client sends: the owner's on the website, and the venue's own. No fault delays them."""

import itertools
from functools import partial

import attrs

from pm_engine.adapters.sim.chain import payout_logs
from pm_engine.adapters.sim.chain.blocks import BLOCK_SECONDS
from pm_engine.adapters.sim.chain.contracts import AUTO_REDEEMER
from pm_engine.adapters.sim.chain.execution import Execution
from pm_engine.adapters.sim.chain.miner import Miner
from pm_engine.adapters.sim.chain.owner import Owner
from pm_engine.adapters.sim.chain.state import Chain
from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.clob.records import OUTSIDER
from pm_engine.adapters.sim.clob.user_channel import UserFeed
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import ONE, Currency, Json, digest, timestamp, to_text

COMBO_MODULE = 3
OUTSIDER_MICROS = 77 * ONE  # what the operator redeems for someone else in each of its transactions


@attrs.define
class Enrolment:
    delay_seconds: float
    batch: bool
    due: dict[Listing, float] = attrs.Factory(dict)  # when each resolved market is to be redeemed


class Redeemer:
    def __init__(self, chain: Chain, miner: Miner, owner: Owner, feed: UserFeed, timeline: Timeline) -> None:
        self._chain = chain
        self._miner = miner
        self._owner = owner
        self._feed = feed
        self._timeline = timeline
        self._enrolled: dict[str, Enrolment] = {}  # by wallet
        self._transactions = itertools.count()

    def redeem(self, wallet: str, market: Listing, paid_in: Currency) -> None:
        if not market.payouts:
            raise ValueError(f"market {market.condition_id} is not resolved")
        if paid_in != "pUSD" and (paid_in != "USDC.e" or market.is_v2):
            raise ValueError(f"a market pays in pUSD, or if it is v1 in USDC.e, but not in {paid_in}")
        if any(self._chain[wallet].shares[asset.id] for asset in market.assets):
            with self._owner.transaction(wallet) as execution:
                if paid_in == "pUSD":
                    execution.redeem_all(market)
                else:
                    execution.redeem_in_usdce(market)

    def enrol(self, wallet: str, after: float, *, batch: bool) -> None:
        self._enrolled[wallet] = Enrolment(after, batch)
        self._schedule(wallet, [market for market in self._chain.markets.values() if market.payouts])

    def on_resolved(self, market: Listing) -> None:
        event = self._chain.event_of(market)
        other = event.resolve_other(self._timeline.now) if event else None
        for wallet in self._enrolled:
            self._schedule(wallet, [market, other] if other else [market])

    def announce_combo(self, wallet: str, payout: int) -> None:
        """Tell of the redemption of a combination of markets. None is listed here, so nothing moves."""
        transaction_hash = self._new_hash()
        position_id = COMBO_MODULE << 248 | int(digest(transaction_hash)[:32], 16) << 120
        event = self._event(wallet, f"0x{position_id >> 8:062x}", payout, transaction_hash)
        self._feed.redeemed(
            wallet, event | {"event_type": "combo_auto_redeem", "position_id": str(position_id), "legs": 2}
        )

    def _schedule(self, wallet: str, markets: list[Listing]) -> None:
        enrolment = self._enrolled[wallet]
        enrolment.due |= dict.fromkeys(markets, self._timeline.now + enrolment.delay_seconds)
        for market in markets:
            self._timeline.now_or_after(enrolment.delay_seconds, partial(self._collect, wallet, enrolment, market))

    def _collect(self, wallet: str, enrolment: Enrolment, first: Listing) -> None:
        """Redeem a market that has come due, and in a batch all that are due within the same block."""
        if first not in enrolment.due:
            return
        markets = [first]
        if enrolment.batch:
            markets = [market for market, due in enrolment.due.items() if due < self._timeline.now + BLOCK_SECONDS]
        for market in markets:
            del enrolment.due[market]
        if won := [market for market in markets if self._may_collect(wallet, market)]:
            self._pay(wallet, won)

    def _may_collect(self, wallet: str, market: Listing) -> bool:
        holdings = self._chain[wallet]
        wins = payout_logs.payout_of(market, holdings.shares) > 0
        return wins and holdings.allowances[market.assets[0].ledger, AUTO_REDEEMER] > 0

    def _pay(self, wallet: str, markets: list[Listing]) -> None:
        execution = Execution(self._chain, wallet)
        transaction_hash = self._new_hash()
        winner = next(asset for asset in markets[0].assets if asset.payout)
        execution.logs += payout_logs.through_operator(OUTSIDER, markets[0], {winner.id: OUTSIDER_MICROS})
        payouts = {market: execution.auto_redeem(market) for market in markets}
        self._miner.seal(execution, transaction_hash)
        for market, payout in payouts.items():
            about = {
                "question": market.row.get("question", ""),
                "slug": market.row.get("slug", ""),
                "neg_risk": market.neg_risk,
            }
            self._feed.redeemed(wallet, self._event(wallet, market.condition_id, payout, transaction_hash) | about)

    def _event(self, wallet: str, condition_id: str, payout: int, transaction_hash: str) -> Json:
        """As on the venue, only a combination fills in the position, the outcome and the legs."""
        return {
            "event_type": "auto_redeem",
            "proxy_wallet": wallet,
            "txn_hash": transaction_hash,
            "amount": to_text(payout),
            "condition_id": condition_id,
            "question": "",
            "slug": "",
            "neg_risk": False,
            "timestamp": timestamp(self._timeline.clock),
            "position_id": "",
            "outcome_index": 0,
            "legs": 0,
        }

    def _new_hash(self) -> str:
        return "0x" + digest("redemption", next(self._transactions))
