"""The live path against the simulator, in memory and on the mock clock."""

from collections import Counter
from contextlib import asynccontextmanager
from decimal import Decimal
from types import SimpleNamespace

import attrs
import trio

from pm_engine import Strategy
from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.engine.errors import VenueError
from pm_engine.sim import scripted, serve_in_memory, wallets_of
from tests.kit.rig import PRIVATE_KEY, Rig, wall

WALLETS = wallets_of(Identity(bytes.fromhex(PRIVATE_KEY[2:])).address)
LIMITS = {"max_order": 500, "max_market": 1000, "max_total": 5000, "max_loss": 5000}


def outcome_of(intent):
    return intent.legs[0].outcome if hasattr(intent, "legs") else getattr(intent, "order", intent).outcome


class Remote(Strategy):
    """Yields at the next tick whatever the test has queued."""

    def __init__(self):
        self.todo, self.heard = [], []

    def __deepcopy__(self, memo):
        return self

    def on_tick(self, ctx):
        mine = [intent for intent in self.todo if outcome_of(intent) in ctx.outcomes]
        self.todo[:] = [intent for intent in self.todo if intent not in mine]
        return mine

    def on_order(self, ctx, order):
        self.heard.append(order)


class LiveRig(Rig):
    async def open(self, nursery, *scripts, wallet="eoa"):
        return await self.open_world(nursery, scripted(*scripts, now=wall()), wallet)

    async def open_world(self, nursery, world, wallet="eoa"):
        self.world = world
        link = await nursery.start(serve_in_memory, self.world)
        self.venue = SimpleNamespace(transport=link.transport, dial=lambda uri: link.dial())
        self.wallet_table = {"type": wallet.removeprefix("old_"), "funder": getattr(WALLETS, wallet)}
        self.settings = {
            "mode": "live",
            "venue": attrs.asdict(link.address),
            "risk": LIMITS,
            "wallet": self.wallet_table,
        }
        self.faults, self.outsider = self.world.faults, self.world.outsider
        self.wallet = self.world.wallet(getattr(WALLETS, wallet))
        self.wallet.set_allowlisted(True)
        self.yes_id, self.no_id = self.world.markets[0].yes, self.world.markets[0].no
        return self

    async def transact(self, calls):
        """Stands in for the SDK, which needs a thread and a socket."""
        await self.before_transaction()
        transaction = self.wallet.transact(calls)
        await self.after_transaction()
        while transaction.status in ("pending", "dropped"):
            await trio.sleep(2)
        if transaction.status == "reverted":
            raise VenueError("the transaction was reverted")
        return transaction.hash

    async def before_transaction(self):
        pass

    async def after_transaction(self):
        pass

    @asynccontextmanager
    async def running(self, strategy=None, **tables):
        self.remote = Remote()
        async with self.engine(strategy or self.remote, **tables):
            await trio.sleep(1.5)
            yield self

    async def do(self, *intents, wait=5):
        """Time stands half a second before a tick when a run starts, and whole waits keep it so."""
        self.remote.todo += intents
        await trio.sleep(wait)

    @property
    def yes(self):
        return self.outcome(self.yes_id)

    @property
    def no(self):
        return self.outcome(self.no_id)

    @property
    def last(self):
        return self.remote.heard[-1]

    @property
    def arrivals(self):
        return [arrival.order_id for arrival in self.wallet.arrivals]

    def burn_losers(self):
        """The engine leaves worthless shares in the wallet, and does not list them."""
        held = self.wallet.shares
        for market in self.world.markets:
            if market.payouts and any(held[asset.id] and not asset.payout_for(10**6) for asset in market.assets):
                self.wallet.redeem(market)

    def assert_agrees(self):
        assert_agrees(self.status(), self.wallet)


def assert_agrees(status, wallet):
    """The store against the simulator's own books, to the millionth."""

    def millionths(text):
        return int(Decimal(text) * 10**6)

    held = Counter({token_id: millionths(shares) for token_id, shares in status["outside_shares"].items()})
    for position in status["positions"]:
        assert position["sellable"] == position["shares"]
        held[position["token_id"]] += millionths(position["shares"])
    assert held == +Counter(wallet.shares)
    assert (millionths(status["cash"]), millionths(status["fees"])) == (wallet.cash, wallet.fees)
    unfinished = [order for order in status["orders"] if order["open"]]
    assert all(order["state"] in ("PLACED", "PARTIAL") for order in unfinished)
    assert {order["id"] for order in unfinished} == {order.id for order in wallet.open_orders}
    assert unfinished or status["reserved"] == "0"
