"""A bare client of the chain's JSON-RPC."""

from eth_abi import decode, encode
from eth_utils import keccak
from polymarket._internal.environment import PRODUCTION_CONFIG

CONFIG = PRODUCTION_CONFIG  # for its contract addresses


def calldata(function, *arguments):
    types = function.rstrip(")").partition("(")[2].split(",")
    return "0x" + (keccak(text=function)[:4] + encode(types, arguments)).hex()


async def rpc(me, method, *params):
    reply = (await me.http.post("/rpc", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).json()
    return reply["result"] if "result" in reply else reply["error"]["message"]


async def read(me, contract, returns, *call):
    result = await rpc(me, "eth_call", {"to": contract, "data": calldata(*call)}, "latest")
    return decode([returns], bytes.fromhex(result[2:]))[0]
