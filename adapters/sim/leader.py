"""A wallet that others may follow, and that a test can make trade in one call."""

from pm_engine.adapters.sim.actors import Amount, Wallet
from pm_engine.adapters.sim.clob.records import OUTSIDER, Trade
from pm_engine.adapters.sim.wire import ONE, Side, opposite, to_millionths


class Leader(Wallet):
    """`buy` and `sell` trade with the outsider on exactly the terms given, and leave the book as it was.

    The wallet is first given any cash or shares that it lacks. `rest` and `take` meet the book, as for any wallet.
    With `maker`, `orders` equal orders fill in one transaction, which the venue reports as identical rows.
    """

    def buy(self, token_id: str, *, price: Amount, shares: Amount, maker: bool = False, orders: int = 1) -> Trade:
        """Buy these shares at this price."""
        return self._trade(token_id, "BUY", price, shares, maker, orders)

    def sell(self, token_id: str, *, price: Amount, shares: Amount, maker: bool = False, orders: int = 1) -> Trade:
        """Sell these shares at this price."""
        return self._trade(token_id, "SELL", price, shares, maker, orders)

    def _trade(self, token_id: str, side: Side, price: Amount, shares: Amount, maker: bool, orders: int) -> Trade:
        limit = to_millionths(price)
        size = to_millionths(shares)
        if not 0 < limit < ONE or size <= 0:
            raise ValueError(f"no order can {side} {shares} shares at {price}")
        if orders < 1 or (orders > 1 and not maker):
            raise ValueError(f"a trade has one taker order and at least one maker order, but `orders` is {orders}")
        holdings = self._holdings
        asset = self._asset(token_id)
        if asset.listing.closed:
            raise ValueError(f"market {asset.listing.condition_id} is closed")
        total = size * orders
        if side == "BUY":
            cost = total * limit // ONE + asset.listing.fee(limit, total)
            holdings.cash = max(holdings.cash, cost - self.pending_cash)
        else:
            holdings.shares[token_id] = max(holdings.shares[token_id], total - self.pending_shares[token_id])

        exchange = self._backend.exchange
        taker_wallet, maker_wallet = (OUTSIDER, self.address) if maker else (self.address, OUTSIDER)
        taker_side = opposite(side) if maker else side
        makers = [
            exchange.unsigned_order(maker_wallet, asset, opposite(taker_side), limit, size, "GTC")
            for _ in range(orders)
        ]
        exchange.cross(exchange.unsigned_order(taker_wallet, asset, taker_side, limit, total, "FAK"), makers)
        return self._account.trades[-1]
