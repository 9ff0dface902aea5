"""The live path against the simulator, in memory and on the mock clock."""

from collections import Counter
from contextlib import asynccontextmanager
from decimal import Decimal
from types import SimpleNamespace

import attrs
import trio

from pm_engine import Strategy
from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.engine.portfolio.cash_entries import LASTING_SECONDS
from pm_engine.sim import scripted, serve_in_memory, wallets_of
from tests.kit.rig import PRIVATE_KEY, Rig, wall

WALLETS = wallets_of(Identity(bytes.fromhex(PRIVATE_KEY[2:])).address)
LIMITS = {"max_order": 500, "max_market": 1000, "max_total": 5000, "max_loss": 5000}


def token_of(intent):
    if hasattr(intent, "market"):
        return intent.market.token_ids[0]
    if hasattr(intent, "outcomes"):
        return intent.outcomes[0].token_id
    return (intent.legs[0] if hasattr(intent, "legs") else getattr(intent, "order", intent)).outcome.token_id


class Remote(Strategy):
    """Yields at the next tick whatever the test has queued."""

    def __init__(self):
        self.todo, self.heard, self.ended = [], [], []

    def __deepcopy__(self, memo):
        return self

    def on_tick(self, ctx):
        mine = [intent for intent in self.todo if ctx.outcome(token_of(intent))]
        self.todo[:] = [intent for intent in self.todo if intent not in mine]
        return mine

    def on_order(self, ctx, order):
        self.heard.append(order)

    def on_operation(self, ctx, operation):
        self.ended.append(operation)


class LiveRig(Rig):
    async def open(self, nursery, *scripts, wallet="eoa"):
        return await self.open_world(nursery, scripted(*scripts, now=wall()), wallet)

    async def open_world(self, nursery, world, wallet="eoa"):
        self.world = world
        link = await nursery.start(serve_in_memory, self.world)
        self._transport = link.transport
        self.venue = SimpleNamespace(transport=self, dial=lambda uri: link.dial())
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

    async def handle_async_request(self, request):
        """The engine's transport, in which a test can act just before or after a transaction is sent."""
        sends = request.url.path.endswith("/submit") or b"eth_sendRawTransaction" in request.content
        if sends:
            await self.before_transaction()
        response = await self._transport.handle_async_request(request)
        if sends:
            await self.after_transaction()
        return response

    async def aclose(self):
        await self._transport.aclose()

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

    async def let_differences_last(self):
        """Two short runs ten minutes apart, which enter as a transfer any cash that the ledger cannot explain."""
        for downtime in (0, LASTING_SECONDS):
            await trio.sleep(downtime)
            async with self.running():
                await trio.sleep(40)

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
    convert_fees = sum(millionths(operation["fee"]) for operation in status["operations"])
    assert (millionths(status["cash"]), millionths(status["fees"])) == (wallet.cash, wallet.fees + convert_fees)
    unfinished = [order for order in status["orders"] if order["open"]]
    assert all(order["state"] in ("PLACED", "PARTIAL") for order in unfinished)
    assert {order["id"] for order in unfinished} == {order.id for order in wallet.open_orders}
    assert unfinished or status["reserved"] == "0"
