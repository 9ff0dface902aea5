"""Each call that our adapter makes, beside the same call made with polymarket-client.

Each side runs the whole list, in order, against a simulator of its own. The two begin alike, at one frozen time and
with the same salts, so that even signatures can be compared.
"""

import asyncio
import functools
import itertools
import time
from collections.abc import Callable
from contextlib import aclosing
from types import SimpleNamespace

import attrs
import msgspec
import pytest
import trio
from eth_utils import to_checksum_address
from polymarket import AsyncPublicClient, AsyncSecureClient, RelayerApiKey
from polymarket._internal.actions.orders import orders as sdk_orders
from polymarket._internal.actions.orders.place import _refresh_balance_allowance
from polymarket._internal.actions.relayer import calls as sdk_calls
from polymarket._internal.actions.relayer.nonce import fetch_relay_payload
from polymarket._internal.environment import PRODUCTION_CONFIG
from polymarket.models.clob.relayer import RelayerTransactionType
from polymarket.streams import CommentsSpec, CryptoPriceSpec, MarketSpec, SportsSpec, UserSpec

from pm_engine.adapters.polymarket.access import is_close_only
from pm_engine.adapters.polymarket.account import PolymarketWallet
from pm_engine.adapters.polymarket.chain import Chain
from pm_engine.adapters.polymarket.data_api import DataApi
from pm_engine.adapters.polymarket.fill_log import FillLog
from pm_engine.adapters.polymarket.gamma import Gamma
from pm_engine.adapters.polymarket.http import Http
from pm_engine.adapters.polymarket.market_data import PolymarketData
from pm_engine.adapters.polymarket.orders import PolymarketOrders
from pm_engine.adapters.polymarket.past.listings import Listings
from pm_engine.adapters.polymarket.past.prices import read_prices
from pm_engine.adapters.polymarket.past.results import read_results
from pm_engine.adapters.polymarket.past.trades import read_trades
from pm_engine.adapters.polymarket.polybolt import PolyBolt
from pm_engine.adapters.polymarket.relayer import Relayer, RelayerKey
from pm_engine.adapters.polymarket.rows import read_market
from pm_engine.adapters.polymarket.rtds import Rtds
from pm_engine.adapters.polymarket.sending.sender import Sender
from pm_engine.adapters.polymarket.session import KEY_NONCE, Session
from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.adapters.polymarket.sports import Sports
from pm_engine.adapters.polymarket.transactions import PolymarketTransactions
from pm_engine.adapters.polymarket.wallet_activity import WalletActivity
from pm_engine.adapters.polymarket.websocket import dial_tcp
from pm_engine.adapters.sim.rows import iso
from pm_engine.adapters.sim.serving.venue import Venue
from pm_engine.engine.effects import CancelRequest, SubmitRequest
from pm_engine.engine.records.chain import ChainCall, Ran
from pm_engine.engine.records.feeds import PriceSeries
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.orders import Order, OrderSpec, OrderType, Role, Side
from pm_engine.engine.records.terms import RawTerms, fit_terms
from pm_engine.engine.records.universe import UniverseFilter
from pm_engine.engine.util.structs import asdict
from pm_engine.sim import Script, scripted, serve
from tests.conformance.recording import Frame, recording
from tests.kit.live import WALLETS
from tests.kit.rig import EPOCH, PRIVATE_KEY
from tests.kit.sdk import environment

FUNDER, TAG = to_checksum_address(WALLETS.deposit), "highest-temperature"
VERSIONS = ["v1", "v2"]
SERIES = "btc-up-or-down-5m"
SOME_HASH = "0x" + "ab" * 32
PATIENCE_SECONDS = 30  # only a hang takes this long
RELAYER_KEY = RelayerKey("any", WALLETS.eoa)
V1, NEG_RISK, V2 = range(3)  # places in `markets`


@attrs.frozen
class Call:
    ours: Callable
    sdks: Callable


class Client:
    """What both sides know. Its subclasses add what takes more than one line."""

    def __init__(self, world, address, records):
        self.world, self.address, self._records = world, address, records
        self.markets = [read_market(msgspec.json.encode(market.row)) for market in world.markets]
        self.market_ids = [market.id for market in self.markets]
        self.tokens = [market.token_ids[0] for market in self.markets]
        self.orders = []

    def has_sent(self, frames):
        return sum(isinstance(record, Frame) and record.from_client for record in self._records) >= frames

    def first_trade(self):
        return self.world.wallet(FUNDER).trades[0].id


class Adapter(Client):
    async def sign_in(self, http):
        address, identity = self.address, Identity(bytes.fromhex(PRIVATE_KEY[2:]), "deposit", FUNDER)
        self.session = Session(http, address.clob_url, identity, None, time.time)
        self.chain, self.data_api = Chain(http, address.rpc_url), DataApi(http, address.data_url)
        self.wallet = PolymarketWallet(
            session=self.session,
            http=http,
            chain=self.chain,
            data_api=self.data_api,
            socket_url=address.user_ws_url,
            dial=dial_tcp,
        )
        self.gamma = lambda *tags, **more: Gamma(http, address.gamma_url, UniverseFilter(tags=tags, **more), time.time)
        self.market_data = PolymarketData(http, address.clob_url, address.market_ws_url)
        salts = itertools.count(1)
        self.venue = PolymarketOrders(self.session, http, SimpleNamespace(getrandbits=lambda _: next(salts)))
        await self.session.credentials()
        self.relayer = Relayer(http, address.relayer_url, RELAYER_KEY)
        self.transactions = PolymarketTransactions(Sender(self.wallet, self.relayer, ""))

    async def transact(self, kind, place, shares):
        markets = (self.markets[place],)
        event = Event(id="any", markets=markets)
        call = ChainCall(kind=kind, event=event, markets=markets, shares=shares * 10**6, token_id=self.tokens[place])
        signed = await self.transactions.sign([call], [])
        assert isinstance(await self.transactions.fate([signed], [await self.transactions.send(signed)]), Ran)

    async def place(self, *specs):
        orders = [self._sign(*spec) for spec in specs]
        await self.venue.send(SubmitRequest(tuple(orders)))
        self.orders += orders

    def _sign(self, place, side, order_type, price, post_only=False):
        market, side, order_type = self.markets[place], Side(side), OrderType(order_type)
        size = {"shares": 10**7} if order_type.rests or side is Side.SELL else {"shares": None, "cash": 10**7}
        form = {"side": side, "order_type": order_type, "post_only": post_only}
        terms = fit_terms(RawTerms(price=round(price * 10**6), **form, **size), market, 10_000)
        fields = {
            **dict.fromkeys(["signal_id", "strategy", "event_id", "market_id", "label", "tag", "reason"], ""),
            **form,
            **asdict(terms),
            "revision": 0,
            "token_id": self.tokens[place],
            "role": Role.DCA,
            "created_at": EPOCH,
            "expires_at": EPOCH + 600 if order_type is OrderType.GTD else None,
        }
        return Order(**fields, id=self.venue.sign(OrderSpec(**fields), market), updated_at=EPOCH)

    async def use_routes_that_the_sdk_lacks(self):
        await self.wallet.rate_tier()
        await self.wallet.delay_of(self.markets[V1])
        await self.relayer.takes_key()
        await self.relayer.hashes_under(0)
        await self.chain.last_departures(self.markets[V1], FUNDER, 60)

    async def beat_twice(self):
        for _ in range(2):
            await self.venue.keep_alive(beat=True)

    async def follow_books(self):
        async with self.market_data.connect() as channel:
            await channel.subscribe([self.tokens[V1]])
            await channel.subscribe([self.tokens[V2]])
            await channel.unsubscribe([self.tokens[V2]])
            await self._until_sent(3)

    async def read_past_trades(self):
        async for _ in read_trades(self.data_api, self.market_ids, EPOCH - 3600, EPOCH):
            pass

    async def follow_prices(self):
        stream = PolyBolt(self.address.price_ws_url, dial_tcp, lambda: self.session, "any")
        await self.listen(stream.connect([PriceSeries("btc/usd", "pyth")]), frames=2)

    async def follow_scores(self):
        async with Sports(self.address.sports_ws_url, dial_tcp).connect():
            pass

    async def listen(self, connection, frames=1):
        async with connection:
            await self._until_sent(frames)

    async def _until_sent(self, frames):
        with trio.fail_after(PATIENCE_SECONDS):
            while not self.has_sent(frames):
                await trio.sleep(0.01)


class Sdk(Client):
    async def sign_in(self):
        self.client = await AsyncSecureClient.create(
            private_key=PRIVATE_KEY,
            wallet=FUNDER,
            environment=environment(self.address),
            nonce=KEY_NONCE,
            api_key=RelayerApiKey(key=RELAYER_KEY.key, address=RELAYER_KEY.address),
        )

    async def place(self, *specs):
        signed = [await self._sign(*spec) for spec in specs]
        answers = await self.client.post_orders(signed) if len(signed) > 1 else [await self.client.post_order(*signed)]
        self.orders += [answer.order_id for answer in answers]

    async def _sign(self, place, side, order_type, price, post_only=False):
        common = {"asset_id": self.tokens[place], "side": side}
        if order_type in ("FAK", "FOK"):
            size = {"amount": 10, "max_price": price} if side == "BUY" else {"shares": 10, "min_price": price}
            return await self.client.create_market_order(**common, **size, order_type=order_type)
        expiration = EPOCH + 665 if order_type == "GTD" else None  # the venue ends it a minute early
        return await self.client.create_limit_order(
            **common, price=price, size=10, post_only=post_only, expiration=expiration
        )

    async def beat_twice(self):
        first = await self.client.send_order_heartbeat()
        await self.client.send_order_heartbeat(heartbeat_id=first.heartbeat_id)

    async def list_windows(self):
        (series,) = (await self.client.list_series(slug=SERIES, exclude_events=True, page_size=1).first_page()).items
        ends = {"end_date_min": iso(EPOCH), "end_date_max": iso(EPOCH + 3600)}
        await walk(self.client.list_events(series_ids=int(series.id), version=VERSIONS, page_size=100, **ends))

    async def list_past(self):
        query = {"tag_slug": TAG, "start_date_max": iso(EPOCH), "version": VERSIONS, "page_size": 100}
        earliest_end = iso(EPOCH - 3600 - 14 * 86_400)
        await walk(
            self.client.list_events(**query),
            self.client.list_events(**query, closed=True, end_date_min=earliest_end),
            self.client.list_events(
                **query, closed=True, end_date_max=earliest_end, order="closedTime", ascending=False
            ),
        )

    async def find_slug(self):
        for listing in (self.client.list_events, self.client.list_markets):
            await walk(*(listing(slug="any", closed=each, version=VERSIONS, page_size=100) for each in (False, True)))

    async def read_prices(self):
        """This market has no past, so every grain is tried."""
        for grain in (60, 300, 1800, 10_800):
            window = {"start": EPOCH - 3600 - grain, "end": EPOCH, "bucket_seconds": grain, "page_size": 10_000}
            await walk(self.client.list_price_history(asset_id=self.tokens[V1], **window))

    async def read_past_trades(self):
        """A client that has signed in would ask for its own trades."""
        async with AsyncPublicClient(environment=environment(self.address)) as public:
            await walk(public.list_trades(condition_id=self.market_ids, taker_only=True, page_size=1000))

    async def refresh_balance(self, side, place):
        """The SDK does this only after it has granted an allowance for an order."""
        await _refresh_balance_allowance(self.client, SimpleNamespace(side=side, token_id=self.tokens[place]))

    async def read_balances(self, ledger, place):
        call = sdk_calls.erc1155_balance_of_batch_call(
            token_address=ledger, owners=[FUNDER], token_ids=[self.tokens[place]]
        )
        await self.client._ctx.rpc.eth_call(to=call.to, data=call.data)

    async def transact(self, method, place):
        transaction = await method(condition_id=self.market_ids[place], amount=5 * 10**6, metadata="pm-engine")
        await transaction.wait()

    async def redeem(self, place):
        which = {"position_id": self.tokens[place]} if place == V2 else {"condition_id": self.market_ids[place]}
        transaction = await self.client.redeem_positions(**which, metadata="pm-engine")
        await transaction.wait()

    async def follow_books(self):
        specs = [MarketSpec(asset_ids=[self.tokens[place]], custom_feature_enabled=True) for place in (V1, V2)]
        await self.client.subscribe(specs[0])
        await (await self.client.subscribe(specs[1])).close()
        await self._until_sent(3)

    async def listen(self, spec):
        await self.client.subscribe(spec)
        await self._until_sent(1)

    async def _until_sent(self, frames):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while not self.has_sent(frames):
                await asyncio.sleep(0.01)


async def walk(*listings):
    for listing in listings:
        async for _ in listing.iter_items():
            pass


def placing(*specs):
    return Call(lambda a: a.place(*specs), lambda s: s.place(*specs))


def redeeming(place):
    return Call(lambda a: a.transact("redeem", place, 50), lambda s: s.redeem(place))


def splitting(place):
    return Call(lambda a: a.transact("split", place, 5), lambda s: s.transact(s.client.split_position, place))


def merging(place):
    return Call(lambda a: a.transact("merge", place, 5), lambda s: s.transact(s.client.merge_positions, place))


# Where the SDK takes an argument, it gets the one that says what we mean. Its defaults are left to show.
TRADING = {
    "events by tag": Call(
        lambda a: a.gamma(TAG).open_events(),
        lambda s: walk(s.client.list_events(tag_slug=TAG, version=VERSIONS, page_size=100)),
    ),
    "events by a tag's id": Call(
        lambda a: a.gamma("84").open_events(),
        lambda s: walk(s.client.list_events(tag_ids=84, version=VERSIONS, page_size=100)),
    ),
    "events by id": Call(
        lambda a: a.gamma().events_by_id(["1", "2"]),
        lambda s: walk(
            *(s.client.list_events(ids=[1, 2], closed=each, version=VERSIONS, page_size=100) for each in (False, True))
        ),
    ),
    "events by series and end": Call(
        lambda a: a.gamma(series=(SERIES,), min_seconds_to_end=0, max_seconds_to_end=3540).open_events(),
        Sdk.list_windows,
    ),
    "markets by id": Call(
        lambda a: a.gamma("other").events_of_markets(a.market_ids),
        lambda s: walk(
            s.client.list_markets(condition_ids=s.market_ids, include_tag=True, version=VERSIONS, page_size=100)
        ),
    ),
    "books": Call(lambda a: a.market_data.books(a.tokens), lambda s: s.client.get_order_books(asset_ids=s.tokens)),
    "close-only": Call(lambda a: is_close_only(a.session), lambda s: s.client.get_closed_only_mode()),
    "GTC": placing((V1, "BUY", "GTC", 0.3)),
    "post-only": placing((NEG_RISK, "SELL", "GTC", 0.7, True)),
    "GTD": placing((V2, "BUY", "GTD", 0.3)),
    "FAK buy": placing((V2, "BUY", "FAK", 0.43)),
    "FOK sell": placing((V1, "SELL", "FOK", 0.37)),
    "batch": placing((NEG_RISK, "BUY", "FOK", 0.43), (V2, "SELL", "FAK", 0.37)),
    "open orders": Call(lambda a: a.wallet.open_orders(), lambda s: walk(s.client.list_open_orders())),
    "trades": Call(
        lambda a: a.wallet.trades(EPOCH - 60, [a.first_trade()]),
        lambda s: walk(
            s.client.list_account_trades(after=str(EPOCH - 60)), s.client.list_account_trades(id=s.first_trade())
        ),
    ),
    "cancel": Call(
        lambda a: a.venue.send(CancelRequest(tuple(a.orders[:1]))),
        lambda s: s.client.cancel_order(order_id=s.orders[0]),
    ),
    "cancels": Call(
        lambda a: a.venue.send(CancelRequest(tuple(a.orders[1:3]))),
        lambda s: s.client.cancel_orders(order_ids=s.orders[1:3]),
    ),
    "cash": Call(lambda a: a.wallet.venue_balance(None), lambda s: s.refresh_balance("BUY", V1)),
    "v1 shares": Call(lambda a: a.wallet.venue_balance(a.tokens[V1]), lambda s: s.refresh_balance("SELL", V1)),
    "v2 shares": Call(lambda a: a.wallet.venue_balance(a.tokens[V2]), lambda s: s.refresh_balance("SELL", V2)),
    "v1 shares on chain": Call(
        lambda a: a.wallet.chain_balances([a.tokens[V1]]),
        lambda s: s.read_balances(PRODUCTION_CONFIG.conditional_tokens, V1),
    ),
    "v2 shares on chain": Call(
        lambda a: a.wallet.chain_balances([a.tokens[V2]]),
        lambda s: s.read_balances(PRODUCTION_CONFIG.position_manager, V2),
    ),
    "receipt": Call(
        lambda a: a.chain.paid_for(a.markets[V1], FUNDER, SOME_HASH),
        lambda s: s.client._ctx.rpc.eth_get_transaction_receipt(SOME_HASH),
    ),
    "gas": Call(lambda a: a.chain.gas(FUNDER), lambda s: s.client._ctx.rpc.eth_gas_price()),
    "positions": Call(
        lambda a: a.data_api.holdings(FUNDER),
        lambda s: walk(
            s.client.list_positions(include_archived=True, filter_type="TOKENS", filter_amount=0, page_size=1000)
        ),
    ),
    "sales": Call(
        lambda a: a.wallet.sales(a.market_ids[V2], a.tokens[V2], EPOCH - 60),
        lambda s: walk(
            s.client.list_trades(
                condition_id=s.market_ids[V2], start=EPOCH - 60, end=EPOCH + 1, taker_only=False, page_size=1000
            )
        ),
    ),
    "payouts": Call(
        lambda a: a.data_api.payout_transactions(FUNDER, a.market_ids[V2]),
        lambda s: walk(
            s.client.list_activity(
                condition_id=s.market_ids[V2], activity_types=["REDEEM", "MERGE", "CONVERSION"], page_size=1000
            )
        ),
    ),
    "a wallet's fills": Call(
        lambda a: WalletActivity(a.data_api, FillLog(time.time)).fills(FUNDER, EPOCH - 60),
        lambda s: walk(
            s.client.list_activity(
                activity_types=["TRADE"], sort_direction="ASC", start=EPOCH - 60, end=EPOCH + 60, page_size=1000
            )
        ),
    ),
    "own activity": Call(
        lambda a: a.transactions.activity(EPOCH - 60),
        lambda s: walk(
            s.client.list_activity(
                activity_types=[
                    *("SPLIT", "MERGE", "CONVERSION", "REWARD", "MAKER_REBATE", "TAKER_REBATE", "YIELD"),
                    *("DEPOSIT", "WITHDRAWAL"),
                ],
                sort_direction="ASC",
                start=EPOCH - 60,
                end=EPOCH + 60,
                page_size=1000,
            )
        ),
    ),
    "split v1": splitting(V1),
    "split neg-risk": splitting(NEG_RISK),
    "merge v1": merging(V1),
    "a proxy's relay": Call(
        lambda a: a.relayer.relay_address(a.session.identity.address),
        lambda s: fetch_relay_payload(
            s.client._ctx.relayer, address=s.client._ctx.signer.address, type=RelayerTransactionType.PROXY
        ),
    ),
    "resolutions": Call(
        lambda a: a.data_api.verdicts(a.market_ids), lambda s: s.client.get_resolutions(condition_ids=s.market_ids)
    ),
    "past events": Call(
        lambda a: Listings(a.gamma(), a.data_api).during(UniverseFilter(tags=(TAG,)), EPOCH - 3600, EPOCH),
        Sdk.list_past,
    ),
    "an event or market by slug": Call(lambda a: Listings(a.gamma(), a.data_api).with_slug("any"), Sdk.find_slug),
    "past results": Call(
        lambda a: read_results(a.data_api, a.market_ids), lambda s: s.client.get_resolutions(condition_ids=s.market_ids)
    ),
    "past prices": Call(lambda a: read_prices(a.data_api, a.tokens[V1], EPOCH - 3600, EPOCH, EPOCH), Sdk.read_prices),
    "past trades": Call(Adapter.read_past_trades, Sdk.read_past_trades),
    "heartbeats": Call(Adapter.beat_twice, Sdk.beat_twice),
    "market channel": Call(Adapter.follow_books, Sdk.follow_books),
    "user channel": Call(lambda a: a.listen(a.wallet.listen()), lambda s: s.listen(UserSpec())),
    "prices": Call(
        Adapter.follow_prices, lambda s: s.client.subscribe(CryptoPriceSpec(symbols=["btcusd"], provider="pyth"))
    ),
    "scores": Call(Adapter.follow_scores, lambda s: s.client.subscribe(SportsSpec())),
    "trade feed": Call(
        lambda a: a.listen(Rtds(a.address.rtds_url, dial_tcp, FillLog(time.time)).connect()),
        lambda s: s.listen(CommentsSpec()),
    ),
}
AFTER_RESOLUTION = {
    "redeem v1": redeeming(V1),
    "redeem neg-risk": redeeming(NEG_RISK),
    "redeem v2": redeeming(V2),
}


@functools.cache
def record_both():
    """What the adapter sent, and what the SDK sent: for each, the records by the name of the call."""
    salts = itertools.count(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: float(EPOCH))
        patch.setattr(Venue, "now", lambda _: float(EPOCH))
        patch.setattr(Venue, "keep_time", lambda _: trio.sleep_forever())
        patch.setattr(sdk_orders, "_generate_salt", lambda: next(salts))
        return trio.run(_record, Adapter, _run_adapter), trio.run(_record, Sdk, _run_sdk)


async def _record(side, run):
    world = scripted(Script(series=SERIES), Script(neg_risk=True), Script(version="v2"), now=EPOCH)
    world.faults.page_size, world.faults.settlement_lag = 2, 0
    for market in world.markets:
        world.outsider.rest(market.yes, "BUY", 0.38, 100)
        world.outsider.rest(market.yes, "SELL", 0.40, 100)
        world.wallet(FUNDER).set_shares(market.yes, 50)

    with recording() as records:
        async with trio.open_nursery() as nursery:
            by_call = {}

            def note(name):
                by_call[name] = [each for each in records if not isinstance(each, Frame) or each.from_client]
                records.clear()

            await run(side(world, await nursery.start(serve, world), records), note)
            nursery.cancel_scope.cancel()
    return by_call


def _resolve(world):
    for market in world.markets:
        world.wallet(FUNDER).set_shares(market.yes, 50)
        world.resolve(market)


async def _run_adapter(adapter, note):
    async with aclosing(Http()) as http:
        await adapter.sign_in(http)
        note("sign in")
        for name, call in TRADING.items():
            await call.ours(adapter)
            note(name)
        _resolve(adapter.world)
        for name, call in AFTER_RESOLUTION.items():
            await call.ours(adapter)
            note(name)
        await adapter.use_routes_that_the_sdk_lacks()
        note("not in the SDK")


async def _run_sdk(sdk, note):
    """The SDK needs asyncio, so it gets a thread. The world is touched in Trio's thread only."""

    async def run():
        await sdk.sign_in()
        async with sdk.client:
            note("sign in")
            for name, call in TRADING.items():
                await call.sdks(sdk)
                note(name)
            trio.from_thread.run_sync(_resolve, sdk.world)
            for name, call in AFTER_RESOLUTION.items():
                await call.sdks(sdk)
                note(name)

    await trio.to_thread.run_sync(asyncio.run, run())
