"""What must hold once the faults have stopped: the store agrees with the simulator, to the millionth."""

import json
from collections import Counter

from pm_engine.adapters.sim.wire import CENT, ONE
from tests.simulation.operation_audit import OperationAudit
from tests.simulation.operation_checks import BOOKED_IF_RUN


class Audit:
    def __init__(self, plan, world, wallet, disk, checker):
        self._plan = plan
        self._world = world
        self._wallet = wallet
        self._disk = disk
        self._checker = checker
        self._operations = OperationAudit(world, wallet, disk, checker)

    def first_difference(self):
        """The invariant that does not hold yet, and how. None if all do."""
        if (phase := self._meta("phasechange").get("phase")) != "running":
            return "the engine does not fail", f"its phase is {phase}"
        for invariant, check in (
            ("nothing stays reserved or unknown", self._orders),
            ("fills agree", self._fills),
            ("every operation ends", self._operations.unfinished),
            (BOOKED_IF_RUN, self._operations.bookings),
            ("shares agree", self._shares),
            ("cash and fees agree", self._cash),
            ("income agrees", lambda: self._operations.income(self._meta("account"))),
            ("transfers agree", self._transfers),
            ("every latched stop has left", self._stops),
        ):
            for difference in check():
                return invariant, difference
        return None

    @property
    def timeout_seconds(self):
        """How long agreement may take: longer if redemptions can back off, or the owner's shares can hide a sale."""
        slow = any(market.payouts or self._traded_by_hand(market) for market in self._world.markets)
        return 90 * 60 if slow or self._plan.has_chain_faults else self._plan.agreement_seconds

    def _orders(self):
        live = {order.id: order for order in self._wallet.open_orders if order.id in self._checker.ours}
        halted = self._rows("select kind from halts where active")
        rows = self._rows("select id, state, filled, cancel_reason from orders where open or reserved")
        for order_id, state, filled, cancel_reason in rows:
            order = live.pop(order_id, None)
            if not order or state not in ("PLACED", "PARTIAL") or order.immediate or filled != order.filled:
                yield f"{order_id} is {state} with {filled} filled, and at the venue {order and order.status}"
            elif cancel_reason or not self._plan.leaves_orders or (halted and order.side == "BUY"):
                yield f"{order_id} should have been cancelled"
        for order_id in live:
            yield f"{order_id} is live at the venue, and closed in the store"

    def _fills(self):
        truth = {}
        for trade, fill in (each for fills in self._checker.fills.values() for each in fills):
            shares, cash, fee, _ = truth.get(key := (fill.order.id, trade.id), (0, 0, 0, None))
            truth[key] = shares + fill.shares, cash + fill.cash, fee + fill.fee, trade.status
        rows = self._rows("select order_id, trade_id, shares, cash, fee, settlement from fills")
        booked = {row[:2]: row[2:] for row in rows}
        for key in truth | booked:
            if truth.get(key) != booked.get(key) or booked[key][-1] == "MATCHED":
                yield f"fill {key} is {truth.get(key)}, and booked as {booked.get(key)}"

    def _shares(self):
        wallet = self._wallet.shares
        outside = Counter(self._meta("outside").get("shares"))
        held = Counter(dict(self._rows("select token_id, shares from positions where closed_at is null")))
        for (token_id,) in self._rows("select token_id from positions where unsettled or selling"):
            yield f"shares of {token_id} have not settled"
        for asset in self._world.backend.chain.assets.values():
            agree = self._paid_out if asset.listing.payouts else self._accounted_for
            if asset.listing.is_v2 and (taken := self._redeemed_beyond_ours(asset.id)) > 0:
                yield f"{asset.id}: the engine redeemed {taken} that were not its own"
            if not agree(asset, wallet[asset.id], held[asset.id], outside[asset.id]):
                yield f"{asset.id}: {wallet[asset.id]} held, {held[asset.id]} booked and {outside[asset.id]} outside"

    def _accounted_for(self, asset, held, booked, outside):
        checker = self._checker
        if not self._used_by_hand(asset.listing):
            return (booked, outside) == (held, 0)
        mixed_up = (  # one took the other's shares
            checker.sold_by_hand[asset.id]
            or checker.revived(asset.id, "SELL")
            or not checker.venue_was_truthful
            or checker.taken_by_hand[asset.id]
            or checker.converted_by_hand[asset.id]
        )
        return 0 <= booked == held - outside and (mixed_up or booked == self._net_bought(asset.id))

    def _redeemed_beyond_ours(self, token_id):
        checker = self._checker
        sent = {transaction.hash for transaction in self._wallet.transactions}
        redeemed = sum(each.shares[token_id] for each in self._wallet.redemptions if each.transaction_hash in sent)
        most = self._net_bought(token_id) + checker.converted_by_hand[token_id] + checker.revived(token_id, "SELL")
        return redeemed - max(most, 0)

    def _paid_out(self, asset, held, booked, outside):
        """Only the owner's own acts in a market may leave a payout to the operator, and only with an alert."""
        if not self._used_by_hand(asset.listing):
            return not booked and asset.payout_for(held) < CENT
        alerts = self._rows("select json_extract(body, '$.code') from outbox where kind = 'alert'")
        return not booked or ("payout_missing",) in alerts or (0 < booked <= held and ("cannot_redeem",) in alerts)

    def _cash(self):
        account = self._meta("account")
        ours = self._checker.ours
        cash = self._wallet.cash
        fees = sum(f.fee for f in self._wallet.fills("CONFIRMED") if f.order.id in ours)
        fees += self._operations.convert_fees()
        beside_trading = account["opening_cash"] + sum(account["entered"].values()) + account["unexplained"]
        if (beside_trading + account["cash_flow"], account["fees"]) != (cash, fees):
            yield f"the wallet has {cash} and paid {fees} in fees, and the store says {account}"
        ((cost,),) = self._rows("select coalesce(sum(cost), 0) from positions")
        if account["cash_flow"] != account["realized"] - cost:
            yield f"profit less the cost of {cost} is not the cash that moved: {account}"

    def _transfers(self):
        """A wrong booking must not pass for a deposit. Only worthless dust is redeemed unbooked, beside the winners."""
        yield from self._operations.listed_transfers()
        markets = self._world.backend.chain.markets.values()
        if any(map(self._traded_by_hand, markets)):
            return
        oversold = self._rows("select token_id from disposals where cause = 'a sale of ours took outside shares'")
        checker = self._checker
        for (token_id,) in oversold:
            sold_after_all = checker.revived(token_id, "SELL") or not checker.venue_was_truthful
            if sold_after_all and token_id in checker.operated_by_hand:
                return  # a sale that had failed, or was unlisted, took the owner's shares. They are charged at a mark
        if not checker.venue_was_truthful and checker.taken_by_hand.total():
            return  # the owner may have merged shares of a fill that the venue had not yet listed
        account = self._meta("account")
        if account["opening_cash"] != self._plan.cash * ONE:
            yield f"the store opens with {account['opening_cash']}"
        for cause, shares in self._rows("select cause, shares from disposals where cause like 'left the wallet%'"):
            yield f"{shares} were written down: {cause}"
        if not any(self._used_by_hand(each.market) for each in self._wallet.redemptions):  # it may pay the owner too
            yield from self._operations.transfers(account, self._dust())

    def _dust(self):
        """What was written off as worth under a cent, alone or as part of a position. The venue may have paid it."""
        assets = self._world.backend.chain.assets
        rows = self._rows(
            "select token_id, shares, cash from disposals where cause in ('too little to redeem', 'redeemed')"
        )
        unbooked = (assets[token_id].payout_for(shares) - cash for token_id, shares, cash in rows)
        return sum(cash for cash in unbooked if 0 < cash < CENT)

    def _stops(self):
        checker = self._checker
        for (token_id,) in self._rows("select token_id from stops where active and latched != ''"):
            if self._has_bid(token_id):
                yield f"the stop of {token_id} is still selling"
        if not checker.venue_was_truthful:
            return
        for token_id in sorted(checker.leaving):
            # A stop ends with its position, so it does not wait to see whether a failed buy confirms.
            left = self._net_bought(token_id) - checker.sold_by_hand[token_id] - checker.revived(token_id, "BUY")
            left -= checker.taken_by_hand[token_id]
            if left >= CENT and self._has_bid(token_id):
                yield f"the stop of {token_id} left {left} behind"

    def _has_bid(self, token_id):
        """A placeholder, whose Yes a convert brings, has none."""
        asset = self._world.backend.exchange.assets.get(token_id)
        return asset and asset.listing.row["active"] and not asset.listing.closed

    def _net_bought(self, token_id):
        fills = (fill for trade, fill in self._checker.fills[token_id] if trade.status == "CONFIRMED")
        return sum(fill.share_change for fill in fills) + self._checker.operated[token_id]

    def _used_by_hand(self, market):
        return self._traded_by_hand(market) or any(a.id in self._checker.operated_by_hand for a in market.assets)

    def _traded_by_hand(self, market):
        return any(self._checker.bought_by_hand[a.id] or self._checker.sold_by_hand[a.id] for a in market.assets)

    def _meta(self, key):
        rows = self._rows("select value from meta where key = ?", key)
        return json.loads(rows[0][0]) if rows else {}

    def _rows(self, sql, *values):
        return self._disk.execute(sql, values).fetchall()
