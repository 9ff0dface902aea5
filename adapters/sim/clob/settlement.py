"""Takes a matched trade to the chain. Cash and shares move when it confirms, and not before."""

import math
from collections import Counter, defaultdict
from functools import partial

from pm_engine.adapters.sim.activity import ActivityFeed
from pm_engine.adapters.sim.chain.blocks import Blocks
from pm_engine.adapters.sim.chain.contracts import PUSD
from pm_engine.adapters.sim.chain.evm import MAX_UINT
from pm_engine.adapters.sim.chain.logs import Log, cash_transfer, share_transfer
from pm_engine.adapters.sim.chain.state import Chain
from pm_engine.adapters.sim.clob.records import Account, Fill, Stage, Trade, TradeStatus
from pm_engine.adapters.sim.clob.user_channel import UserFeed
from pm_engine.adapters.sim.faults.rules import catching
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import digest, made_up_uuid


class Settlement:
    def __init__(
        self,
        chain: Chain,
        blocks: Blocks,
        accounts: defaultdict[str, Account],
        feed: UserFeed,
        activity: ActivityFeed,
        timeline: Timeline,
        faults: Faults,
    ) -> None:
        self.trades: dict[str, Trade] = {}
        self._chain = chain
        self._blocks = blocks
        self._accounts = accounts
        self._feed = feed
        self._activity = activity
        self._timeline = timeline
        self._faults = faults

    def begin(self, taker_fills: list[Fill], maker_fills: list[Fill], print_hash: str) -> None:
        """A trade among outsiders has nothing to move, and is reported at once."""
        trade = Trade(made_up_uuid("trade", taker_fills[0].order.id), taker_fills, maker_fills, print_hash)
        if not trade.wallets:
            self._activity.settled(trade, print_hash)
            return
        self.trades[trade.id] = trade
        for order in dict.fromkeys(fill.order for fill in trade.fills):
            order.trades.append(trade)
        for wallet in trade.wallets:
            self._accounts[wallet].trades.append(trade)
            self._accounts[wallet].unsettled[trade.id] = trade
        self._enter(trade, "MATCHED")

        rules = catching(self._faults.trade_rules, trade.id)
        lag = self._faults.settlement_lag + sum(rule.seconds for rule in rules)
        revives_after = next((rule.revives_after for rule in rules if rule.fails), None)
        if lag < math.inf:
            self._timeline.after(lag, partial(self._conclude, trade, revives_after))

    def confirm(self, trade: Trade) -> None:
        """Settle a matched or failed trade, unless a party cannot pay. A confirmed one only gets a new hash."""
        is_first_attempt = trade.status == "MATCHED"
        transaction_hash = trade.print_hash if is_first_attempt else "0x" + digest(trade.id, len(trade.stages))
        if trade.status != "CONFIRMED":
            if not all(self._can_deliver(wallet, trade.fills_of(wallet)) for wallet in trade.wallets):
                self.fail(trade)
                return
            fills = [fill for wallet in trade.wallets for fill in trade.fills_of(wallet)]
            for fill in fills:
                self._move(fill)
            self._blocks.add(transaction_hash, [log for fill in fills for log in _transfers(fill)])
            self._activity.settled(trade, transaction_hash)
        self._enter(trade, "CONFIRMED", transaction_hash)

    def fail(self, trade: Trade) -> None:
        if trade.status == "CONFIRMED":
            raise ValueError(f"trade {trade.id} is confirmed, which is final")
        self._enter(trade, "FAILED")

    def _conclude(self, trade: Trade, revives_after: float | None) -> None:
        if trade.status != "MATCHED":  # a test got there first
            return
        if revives_after is None:
            self.confirm(trade)
            return
        self.fail(trade)
        if revives_after < math.inf:
            self._timeline.after(revives_after, partial(self.confirm, trade))

    def _can_deliver(self, wallet: str, fills: list[Fill]) -> bool:
        holdings = self._chain[wallet]
        asset = fills[0].order.asset
        cash = -sum(fill.cash_change for fill in fills if fill.order.side == "BUY")
        shares: Counter[str] = Counter()
        for fill in fills:
            if fill.order.side == "SELL":
                shares[fill.order.token_id] += fill.shares
        pays = cash <= min(holdings.cash, holdings.allowances[PUSD, asset.exchange])
        may_move_shares = not shares or holdings.allowances[asset.ledger, asset.exchange] > 0
        return pays and may_move_shares and shares <= holdings.shares

    def _move(self, fill: Fill) -> None:
        holdings = self._chain[fill.order.wallet]
        approval = (PUSD, fill.order.asset.exchange)
        holdings.cash += fill.cash_change
        holdings.shares[fill.order.token_id] += fill.share_change
        if fill.order.side == "BUY" and holdings.allowances[approval] != MAX_UINT:
            holdings.allowances[approval] += fill.cash_change

    def _enter(self, trade: Trade, status: TradeStatus, transaction_hash: str = "") -> None:
        trade.stages.append(Stage(status, self._timeline.now, int(self._timeline.clock), transaction_hash))
        for account in map(self._accounts.__getitem__, trade.wallets):
            if status != "MATCHED":
                account.unsettled.pop(trade.id, None)
            account.tell(trade)
        self._feed.trade_changed(trade)


def _transfers(fill: Fill) -> list[Log]:
    """Every wallet deals with the exchange's contract, and its fee is part of the cash that moves."""
    order = fill.order
    exchange = fill.order.asset.exchange
    buyer, seller = (order.wallet, exchange) if order.side == "BUY" else (exchange, order.wallet)
    return [
        cash_transfer(buyer, seller, abs(fill.cash_change)),
        share_transfer(order.asset.ledger, exchange, seller, buyer, order.token_id, fill.shares),
    ]
