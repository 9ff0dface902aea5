"""A bare client of the private API. The official SDK makes its signatures; it sends any amounts it is told to."""

import itertools
import json
from contextlib import asynccontextmanager
from decimal import Decimal

import httpx
import trio
from py_clob_client_v2.config import get_contract_config
from py_clob_client_v2.headers.headers import create_level_1_headers
from py_clob_client_v2.order_utils import ExchangeOrderBuilderV2
from py_clob_client_v2.order_utils.model.order_data_v2 import OrderDataV2, order_to_json_v2
from py_clob_client_v2.order_utils.model.side import Side
from py_clob_client_v2.signer import Signer
from py_clob_client_v2.signing.hmac import build_hmac_signature
from trio_websocket import wrap_client_stream
from websockets.client import ClientProtocol
from websockets.frames import Frame
from websockets.uri import parse_uri

from pm_engine.sim import scripted, serve, serve_in_memory
from tests.adapters.sim.client import NOW

KEY = "0x" + "11" * 32
OTHER_KEY = "0x" + "22" * 32
CONTRACTS = get_contract_config(137)
SALTS = itertools.count(1)


def units(amount):
    return int(Decimal(str(amount)) * 1_000_000)


async def start(nursery, *scripts, in_memory=True, world=None):
    """A signed-in client of a new world."""
    world = world or scripted(*scripts, now=NOW)
    if in_memory:
        link = await nursery.start(serve_in_memory, world)
        address = link.address
        transport = link.transport
        dial = link.dial
    else:
        address = await nursery.start(serve, world)
        transport = None

        async def dial():
            return await trio.open_tcp_stream("127.0.0.1", httpx.URL(address.clob_url).port)

    # Without keep-alive, no socket outlives its request.
    http = httpx.AsyncClient(
        base_url=address.clob_url, transport=transport, trust_env=False, timeout=30, headers={"connection": "close"}
    )
    return await Client(world, http, dial, KEY).sign_in()


class Client:
    def __init__(self, world, http, dial, key):
        self.world = world
        self.http = http
        self.dial = dial
        self.signer = Signer(key, 137)
        self.wallet = world.wallet(self.signer.address())
        self.wallet.set_allowlisted(True)
        self.faults = world.faults
        self.outsider = world.outsider
        self.yes = world.markets[0].yes
        self.no = world.markets[0].no

    async def sign_in(self, nonce=0):
        self.credentials = (await self.http.post("/auth/api-key", headers=self.attestation(nonce))).json()
        return self

    async def another(self, key=KEY, nonce=0):
        return await Client(self.world, self.http, self.dial, key).sign_in(nonce)

    def attestation(self, nonce=0):
        return create_level_1_headers(self.signer, nonce, int(self.world.now))

    def headers(self, method, path, text=""):
        timestamp = int(self.world.now)
        return {
            "POLY_ADDRESS": self.signer.address(),
            "POLY_API_KEY": self.credentials["apiKey"],
            "POLY_PASSPHRASE": self.credentials["passphrase"],
            "POLY_TIMESTAMP": str(timestamp),
            "POLY_SIGNATURE": build_hmac_signature(self.credentials["secret"], timestamp, method, path, text),
        }

    async def call(self, method, path, body=None, **params):
        text = "" if body is None else json.dumps(body)
        return await self.http.request(
            method, path, params=params, content=text, headers=self.headers(method, path, text)
        )

    async def read(self, path, **params):
        return (await self.call("GET", path, **params)).raise_for_status().json()

    async def rows(self, path, **params):
        return (await self.read(path, **params))["data"]

    def submission(self, side, price, shares, kind="GTC", *, token=None, cash=None, post_only=False, **overrides):
        token = token or self.yes
        market = next(each for each in self.world.markets if token in (each.yes, each.no))
        exchange = CONTRACTS.neg_risk_exchange_v2 if market.neg_risk else CONTRACTS.exchange_v2
        domain = (CONTRACTS.exchange_v3, "3") if market.row["version"] == "v2" else (exchange, "2")
        exchange, version = overrides.pop("domain", domain)
        amounts = [str(units(price) * units(shares) // 1_000_000 if cash is None else units(cash)), str(units(shares))]
        given, wanted = amounts if side == "BUY" else reversed(amounts)
        fields = {"maker": self.signer.address(), "signer": self.signer.address(), "timestamp": "1"} | overrides
        data = OrderDataV2(tokenId=token, makerAmount=given, takerAmount=wanted, side=Side[side], **fields)
        builder = ExchangeOrderBuilderV2(exchange, 137, self.signer, lambda: str(next(SALTS)), domain_version=version)
        return order_to_json_v2(builder.build_signed_order(data), self.credentials["apiKey"], kind, post_only)

    async def post(self, submission):
        return await self.call("POST", "/order", submission)

    async def place(self, *terms, **options):
        return (await self.post(self.submission(*terms, **options))).json()

    async def cancel(self, order_id):
        return await self.call("DELETE", "/order", {"orderID": order_id})

    @asynccontextmanager
    async def socket(self, path):
        async with await self.dial() as stream, trio.open_nursery() as nursery:
            yield Listener(await wrap_client_stream(nursery, stream, "127.0.0.1", path, message_queue_size=1000))
            nursery.cancel_scope.cancel()

    @asynccontextmanager
    async def user_channel(self, **subscription):
        async with self.socket("/ws/user") as listener:
            await listener.say(type="user", auth=self.credentials, **subscription)
            assert await listener.events_so_far() == []
            yield listener


class Listener:
    def __init__(self, connection):
        self.connection = connection

    async def say(self, **request):
        await self.connection.send_message(json.dumps(request))

    async def events_so_far(self):
        """All that was sent before the answer to a ping."""
        await self.connection.send_message("PING")
        frames = []
        while (text := await self.connection.get_message()) != "PONG":
            frames.append(json.loads(text) if text.startswith(("[", "{")) else text)
        return frames

    async def kinds(self):
        return [(event["type"], event["status"]) for event in await self.events_so_far()]


async def deaf_socket(me, path):
    """What a client that never answers gets: each frame's second, with its text, its opcode or its close code."""
    protocol = ClientProtocol(parse_uri(f"ws://127.0.0.1{path}"))
    protocol.send_request(protocol.connect())
    received = []
    async with await me.dial() as stream:
        await stream.send_all(b"".join(protocol.data_to_send()))
        with trio.move_on_after(100):
            while not protocol.close_rcvd:
                protocol.receive_data(bytes(await stream.receive_some()))
                for frame in protocol.events_received():
                    if isinstance(frame, Frame):
                        words = {"TEXT": bytes(frame.data).decode(errors="replace"), "PING": "PING"}
                        received.append((me.world.now - NOW, words.get(frame.opcode.name) or protocol.close_rcvd.code))
    return received
