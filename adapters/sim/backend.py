"""Wires the venue's parts together, and gathers their routes."""

from collections import defaultdict
from collections.abc import Callable

from pm_engine.adapters.sim.activity import ActivityFeed
from pm_engine.adapters.sim.announcer import Announcer
from pm_engine.adapters.sim.archive.host import Archive
from pm_engine.adapters.sim.chain.blocks import Blocks
from pm_engine.adapters.sim.chain.miner import Miner
from pm_engine.adapters.sim.chain.owner import Owner
from pm_engine.adapters.sim.chain.redeemer import Redeemer
from pm_engine.adapters.sim.chain.relayer import Relayer
from pm_engine.adapters.sim.chain.rpc import Node
from pm_engine.adapters.sim.chain.state import Chain
from pm_engine.adapters.sim.clob.account_reads import AccountReads
from pm_engine.adapters.sim.clob.balance_watcher import BalanceWatcher
from pm_engine.adapters.sim.clob.cancelling import Cancelling
from pm_engine.adapters.sim.clob.exchange import Exchange
from pm_engine.adapters.sim.clob.funds import Funds
from pm_engine.adapters.sim.clob.gate import Gate
from pm_engine.adapters.sim.clob.keys import Keys
from pm_engine.adapters.sim.clob.market_reads import MarketReads
from pm_engine.adapters.sim.clob.placing import Placing
from pm_engine.adapters.sim.clob.records import Account
from pm_engine.adapters.sim.clob.rewards import LiquidityRewards
from pm_engine.adapters.sim.clob.settlement import Settlement
from pm_engine.adapters.sim.clob.user_channel import UserFeed
from pm_engine.adapters.sim.connection import ChannelConnection
from pm_engine.adapters.sim.data_api.routes import DataApi
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.gamma import Gamma
from pm_engine.adapters.sim.ip_limits import IpLimits
from pm_engine.adapters.sim.oracle import Oracle
from pm_engine.adapters.sim.past.markets import Past
from pm_engine.adapters.sim.region import geoblock_reply
from pm_engine.adapters.sim.rest import Routes
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import Json


class Backend:
    def __init__(self, gamma: Gamma, book: Callable[[str], Json | None], timeline: Timeline) -> None:
        self.timeline = timeline
        self.connections: list[ChannelConnection] = []  # the sockets that are open
        self.faults = faults = Faults(timeline, self.connections)
        self.chain = chain = Chain(faults)
        blocks = Blocks(timeline)
        self.miner = miner = Miner(chain, blocks, timeline, faults)
        self.relayer = Relayer(chain, blocks, miner, timeline, faults)
        self.owner = Owner(chain, blocks, miner, timeline)
        self.keys = keys = Keys(chain, timeline, faults)
        accounts: defaultdict[str, Account] = defaultdict(Account)
        funds = Funds(chain, accounts)
        feed = UserFeed(keys, self.connections, timeline, faults)
        gate = Gate(keys, timeline, faults)
        self.feed = feed
        self.redeemer = Redeemer(chain, miner, self.owner, feed, timeline)
        activity = ActivityFeed(self.connections, timeline, faults)
        self.settlement = Settlement(chain, blocks, accounts, feed, activity, timeline, faults)
        self.exchange = exchange = Exchange(accounts, funds, self.settlement, feed, timeline)
        miner.on_acts = BalanceWatcher(exchange, funds, timeline, faults).balance_changed
        self.rewards = LiquidityRewards(exchange, keys, self.owner, timeline, faults)
        exchange.on_rest = self.rewards.order_rests
        self.announcer = Announcer(timeline, faults)
        self.oracle = Oracle(exchange, self.announcer, self.redeemer, timeline)
        self.past = Past()
        self.ip_limits = IpLimits(timeline, faults)
        self.routes: Routes = {
            "GET /geoblock": lambda _: geoblock_reply(faults),
            **gamma.routes,
            **keys.routes,
            **MarketReads(exchange, book, timeline).routes,
            **Placing(exchange, keys, gate, chain, timeline, faults).routes,
            **Cancelling(exchange, keys, gate, timeline).routes,
            **AccountReads(accounts, funds, chain, keys, timeline, faults).routes,
            **DataApi(exchange, chain, self.past, timeline, faults).routes,
            **Archive(self.past, timeline).routes,
            **Node(chain, blocks, miner, timeline, faults).routes,
            **gate.routes,
            **self.rewards.routes,
            **self.relayer.routes,
        }
