"""Wallets that trade at random, and the list of their fills as the chain has them."""

from typing import NamedTuple

import trio

ADDRESSES = ("0x" + "ab" * 20, "0x" + "cd" * 20)
PRICE = 0.5


class LeaderFill(NamedTuple):
    at: int
    wallet: str
    token_id: str
    side: str
    shares: float


class Leaders:
    def __init__(self, world, random):
        self._world = world
        self._random = random
        self._trades = []

    @property
    def fills(self):
        return [
            LeaderFill(
                int(trade.stages[-1].at), fill.order.wallet, fill.order.token_id, fill.order.side, fill.shares / 1e6
            )
            for trade in self._trades
            for fill in trade.chain_fills
            if fill.order.wallet in ADDRESSES
        ]

    async def keep_trading(self):
        """Each stays with an outcome for a few clips. Sizes repeat, and a maker's rows may be identical."""
        random = self._random
        while True:
            leader = self._world.leader(random.choice(ADDRESSES))
            token_id = random.choice(random.choice(self._world.markets).assets).id
            for _ in range(random.randint(1, 4)):
                await trio.sleep(random.choice((0, 0.3, 1, 3, 8)))
                orders = random.choice((1, 1, 1, 2, 3))
                shares = random.choice((4, 20, 20, 33.33))
                held = (leader.shares[token_id] + min(leader.pending_shares[token_id], 0)) / 1e6
                if held and random.random() < 0.4:
                    trade = leader.sell(token_id, price=PRICE, shares=random.choice((held, min(held, shares))))
                else:
                    trade = leader.buy(token_id, price=PRICE, shares=shares, maker=orders > 1, orders=orders)
                self._trades.append(trade)
