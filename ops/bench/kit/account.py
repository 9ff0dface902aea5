"""The stand-in's one wallet. It has ample cash and no shares, and its orders rest until they are cancelled."""

import base64
import time
from collections.abc import Mapping

import attrs
import msgspec
from websockets.sync.server import ServerConnection

from kit.servers import Request, messages, send, wire
from kit.traffic import Json, Market, wall_clock
from pm_engine.adapters.polymarket.contracts import EXCHANGE, EXCHANGE_V3, NEG_RISK_EXCHANGE
from pm_engine.adapters.polymarket.signing import Identity
from pm_engine.adapters.sim.clob.signed import OrderSubmission
from pm_engine.engine.amounts import MICRO

PRIVATE_KEY = bytes(range(1, 33))  # anyone can work it out, so it must never hold money
WALLET = Identity(PRIVATE_KEY).address
SECRETS = {
    "POLYMARKET_PRIVATE_KEY": f"0x{PRIVATE_KEY.hex()}",
    "POLYMARKET_API_KEY": "11111111-2222-4333-8444-555555555555",
    "POLYMARKET_API_SECRET": base64.urlsafe_b64encode(PRIVATE_KEY[::-1]).decode(),
    "POLYMARKET_API_PASSPHRASE": "benchmark",
}
CASH_MICROS = 10**7 * MICRO
ALLOWANCES = dict.fromkeys((EXCHANGE, NEG_RISK_EXCHANGE, EXCHANGE_V3), str(2**255))
FIXED_ANSWERS = {
    "/balance-allowance": {"balance": str(CASH_MICROS), "allowances": ALLOWANCES},
    "/balance-allowance/update": {},
    "/auth/ban-status/closed-only": {"closed_only": False},
    "/v1/user/rate-limit-tier": {"tier": "standard"},
    "/v1/heartbeats": {"heartbeat_id": "1"},
    "/version": {"version": 2},
}


@attrs.define
class Order:
    """A buy whose signature holds."""

    market: Market
    shares: float
    row: Json  # as the venue describes it
    placed_by: Request
    cancelled_by: Request | None = None


class Account:
    def __init__(self, markets: Mapping[str, Market]) -> None:
        """`markets` is by token."""
        self.orders: dict[str, Order] = {}  # by id, the oldest first
        self._markets = markets
        self._listeners: list[ServerConnection] = []

    def converse(self, connection: ServerConnection) -> None:
        """Serve one socket of the user channel."""
        for _ in messages(connection):
            if connection not in self._listeners:
                self._listeners = [*self._listeners, connection]
        self._listeners = [each for each in self._listeners if each is not connection]

    def answer(self, request: Request) -> object:
        """The reply, or None if the route is not the account's."""
        body = msgspec.json.decode(request.body or b"null")
        match request.method, request.path.split("/")[1:]:
            case "POST", ["order"]:
                return self._place(body, request)
            case "POST", ["orders"]:
                return [self._place(each, request) for each in body]
            case "DELETE", ["order"]:
                return self._cancel([body["orderID"]], request)
            case "DELETE", ["orders"]:
                return self._cancel(body, request)
            case "GET", ["data", "orders"]:
                return _last_page([order.row for order in list(self.orders.values()) if not order.cancelled_by])
            case "GET", ["data", "order", order_id] if order_id in self.orders:
                return self.orders[order_id].row
            case "GET", ["data", "trades"]:
                return _last_page([])
            case "GET", ["data-api", *_]:
                return {"data": [], "pagination": {"limit": 500, "has_more": False, "next_cursor": None}}
            case "GET", ["time"]:
                return int(time.time())
            case "POST", ["rpc"]:
                return {"jsonrpc": "2.0", "id": body["id"], "result": _read_chain(body["method"], body["params"])}
        return FIXED_ANSWERS.get(request.path)

    def _place(self, body: Json, request: Request) -> Json:
        submission = msgspec.convert(body, OrderSubmission)
        signed = submission.order
        signed.verify(NEG_RISK_EXCHANGE, WALLET.lower())
        order_id = signed.id(NEG_RISK_EXCHANGE)
        market = self._markets[signed.token_id]
        shares = int(signed.taker_amount) / MICRO
        row = {
            "id": order_id, "status": "LIVE", "owner": submission.owner, "order_owner": submission.owner,
            "maker_address": WALLET, "market": market.id, "asset_id": signed.token_id, "outcome": "Yes", "side": "BUY",
            "price": f"{int(signed.maker_amount) / int(signed.taker_amount):g}", "original_size": f"{shares:g}",
            "size_matched": "0", "associate_trades": [], "order_type": submission.order_type, "expiration": "0",
            "created_at": int(time.time()),
        }  # fmt: skip
        self._announce("PLACEMENT", self.orders.setdefault(order_id, Order(market, shares, row, request)))
        return {"success": True, "orderID": order_id, "status": "live", "errorMsg": ""}

    def _cancel(self, order_ids: list[str], request: Request) -> Json:
        for order in map(self.orders.__getitem__, order_ids):
            order.cancelled_by = order.cancelled_by or request
            order.row["status"] = "CANCELED"
            self._announce("CANCELLATION", order)
        return {"canceled": order_ids, "not_canceled": {}}

    def _announce(self, kind: str, order: Order) -> None:
        times = {"created_at": str(order.row["created_at"]), "timestamp": str(wall_clock())}
        for connection in self._listeners:
            send(connection, wire(order.row | times | {"event_type": "order", "type": kind}))


def _last_page(rows: list[Json]) -> Json:
    return {"data": rows, "count": len(rows), "limit": 500, "next_cursor": "LTE="}


def _read_chain(method: str, params: list[Json]) -> object:
    if method == "eth_getBlockByNumber":
        return {"number": hex(int(time.time() / 2)), "timestamp": hex(int(time.time()))}
    if method != "eth_call":
        return {"eth_chainId": "0x89", "eth_getCode": "0x", "eth_getLogs": []}.get(method)
    call = bytes.fromhex(params[0]["data"][2:])
    match call[:4].hex():
        case "70a08231":  # balanceOf(address)
            words = [CASH_MICROS]
        case "dd62ed3e":  # allowance(address,address)
            words = [2**255]
        case "e985e9c5":  # isApprovedForAll(address,address)
            words = [1]
        case "4e1273f4":  # balanceOfBatch(address[],uint256[])
            count = int.from_bytes(call[68:100])
            words = [32, count, *[0] * count]
        case _:
            words = [0]
    return "0x" + "".join(f"{word:064x}" for word in words)
