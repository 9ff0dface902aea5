"""The adapter's transactions against the simulator, with no engine."""

from contextlib import aclosing, asynccontextmanager

import attrs
import msgspec
import trio

from pm_engine.adapters.polymarket.http import Http
from pm_engine.adapters.polymarket.rows import read_event
from pm_engine.app.wiring import Network, build_transactions, build_wallet
from pm_engine.config.secrets import KEY, RELAYER_KEY, load_secrets
from pm_engine.config.settings_file import SettingsFile, parse_settings
from pm_engine.engine.records.chain import ChainCall, MayStillRun
from tests.kit.live import LiveRig
from tests.kit.rig import PRIVATE_KEY, wall

WALLET_TYPES = ["eoa", "deposit", "safe", "proxy"]
RELAYED = WALLET_TYPES[1:]
SECRET = "a-relayer-secret"
TEN = 10_000_000


class TransactionRig(LiveRig):
    async def restart(self):
        """A new adapter, which remembers nothing."""
        file = SettingsFile(self.folder / "pm-engine.toml", parse_settings(self.settings))
        network = Network(self.http, self.http, now=wall)
        secrets = await load_secrets(file, self.environment, self.http)
        self.port = build_transactions(file, secrets, build_wallet(file, secrets, network), network)

    @property
    def event(self):
        return read_event(msgspec.json.encode(self.world.markets[0].event))[0]

    def call(self, kind, *places, shares=TEN, **fields):
        """`places` are in `world.markets`."""
        event = self.event
        markets = tuple(event.market_of(self.world.markets[place].yes) for place in places)
        return attrs.evolve(ChainCall(kind=kind, event=event, markets=markets, shares=shares), **fields)

    async def sign_a_split(self, *earlier, shares=TEN):
        return await self.port.sign([self.call("split", 0, shares=shares)], earlier)

    async def run(self, *calls):
        """Makes the calls as the engine would, and returns the moves of each transaction."""
        assert await self.port.obstacle(calls) == ""
        moves = []
        for group in [calls] if self.port.batches else [[call] for call in calls]:
            signed = await self.port.sign(group, [])
            moves.append((await self.settled([signed], [await self.port.send(signed)])).moves)
        return moves

    async def settled(self, signed, references=()):
        with trio.fail_after(1000):
            while isinstance(fate := await self.port.fate(signed, references), MayStillRun):
                await trio.sleep(5)
        return fate


@asynccontextmanager
async def transacting(folder, wallet, *scripts):
    async with trio.open_nursery() as nursery:
        rig = await TransactionRig(folder, None).open(nursery, *scripts, wallet=wallet)
        rig.environment = {KEY: PRIVATE_KEY, RELAYER_KEY: SECRET}
        async with aclosing(Http(rig.venue.transport)) as rig.http:
            await rig.restart()
            yield rig
        nursery.cancel_scope.cancel()
