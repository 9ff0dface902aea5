"""Wires the venue's parts together, and gathers their routes."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from adapters.sim.announcer import Announcer
from adapters.sim.chain.blocks import Blocks
from adapters.sim.chain.miner import Miner
from adapters.sim.chain.redeemer import Redeemer
from adapters.sim.chain.relayer import Relayer
from adapters.sim.chain.rpc import Node
from adapters.sim.chain.state import Chain
from adapters.sim.clob.account_reads import AccountReads
from adapters.sim.clob.cancelling import Cancelling
from adapters.sim.clob.exchange import Exchange
from adapters.sim.clob.funds import Funds
from adapters.sim.clob.gate import Gate
from adapters.sim.clob.keys import Keys
from adapters.sim.clob.market_reads import MarketReads
from adapters.sim.clob.placing import Placing
from adapters.sim.clob.records import Account
from adapters.sim.clob.settlement import Settlement
from adapters.sim.clob.user_channel import UserFeed
from adapters.sim.data_api.routes import DataApi
from adapters.sim.faults.board import Faults
from adapters.sim.gamma import Gamma, QueryError
from adapters.sim.line import Line
from adapters.sim.oracle import Oracle
from adapters.sim.rest import Query, RefusalError, Request, Routes
from adapters.sim.timeline import Timeline
from adapters.sim.wire import Json


class Backend:
    def __init__(self, gamma: Gamma, book: Callable[[str], Json | None], timeline: Timeline) -> None:
        self.timeline = timeline
        self.lines: list[Line] = []  # the sockets that are open
        self.faults = faults = Faults(timeline, self.lines)
        self.chain = chain = Chain()
        blocks = Blocks(timeline)
        self.miner = miner = Miner(chain, blocks, timeline, faults)
        self.redeemer = Redeemer(chain, miner, timeline)
        self.keys = keys = Keys(chain, timeline, faults)
        accounts: defaultdict[str, Account] = defaultdict(Account)
        funds, feed, gate = Funds(chain, accounts), UserFeed(keys, self.lines, timeline, faults), Gate(timeline, faults)
        self.settlement = Settlement(chain, blocks, accounts, feed, timeline, faults)
        self.exchange = exchange = Exchange(accounts, funds, self.settlement, feed, timeline)
        self.announcer = Announcer(timeline, faults)
        self.oracle = Oracle(exchange, self.announcer, self.redeemer, timeline)
        self.routes: Routes = {
            "GET /gamma/events/keyset": partial(_gamma_page, gamma.events),
            "GET /gamma/markets/keyset": partial(_gamma_page, gamma.markets),
            "GET /geoblock": self._geoblock,
            **keys.routes,
            **MarketReads(exchange, book, timeline).routes,
            **Placing(exchange, keys, gate, timeline).routes,
            **Cancelling(exchange, keys, gate, timeline).routes,
            **AccountReads(accounts, funds, chain, keys, timeline, faults).routes,
            **DataApi(exchange, chain, timeline, faults).routes,
            **Node(chain, blocks, miner, timeline).routes,
            **Relayer(chain, miner, timeline).routes,
        }

    def _geoblock(self, request: Request) -> Json:
        country, region = ("US", "NY") if self.faults.geoblocked else ("IE", "L")
        return {"blocked": self.faults.geoblocked, "ip": "127.0.0.1", "country": country, "region": region}


def _gamma_page(listing: Callable[[Query], Json], request: Request) -> Json:
    try:
        return listing(request.query)
    except QueryError as error:
        raise RefusalError(str(error), 422, type="validation error") from error
