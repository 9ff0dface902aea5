"""A bare client of the chain's JSON-RPC."""

from collections import Counter

from eth_abi import decode, encode
from eth_utils import keccak
from polymarket._internal.environment import PRODUCTION_CONFIG

CONFIG = PRODUCTION_CONFIG  # for its contract addresses
TRANSFER, SINGLE, BATCH = (
    "0x" + keccak(text=event).hex()
    for event in (
        "Transfer(address,address,uint256)",
        "TransferSingle(address,address,address,uint256,uint256)",
        "TransferBatch(address,address,address,uint256[],uint256[])",
    )
)


def calldata(function, *arguments):
    types = [each for each in function.rstrip(")").partition("(")[2].split(",") if each]
    return "0x" + (keccak(text=function)[:4] + encode(types, arguments)).hex()


async def rpc(me, method, *params):
    reply = (await me.http.post("/rpc", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).json()
    return reply["result"] if "result" in reply else reply["error"]["message"]


async def read(me, contract, returns, *call):
    result = await rpc(me, "eth_call", {"to": contract, "data": calldata(*call)}, "latest")
    return decode([returns], bytes.fromhex(result[2:]))[0]


def topic(address):
    return "0x" + address[2:].rjust(64, "0")


def net_transfers(logs, address):
    net = Counter()
    for log in logs:
        kind = log["topics"][0]
        if kind not in (TRANSFER, SINGLE, BATCH):
            continue
        sender, recipient = log["topics"][-2:]
        data = bytes.fromhex(log["data"][2:])
        sign = (recipient == topic(address)) - (sender == topic(address))
        if kind == TRANSFER:
            moved = [("cash", *decode(["uint256"], data))]
        elif kind == SINGLE:
            moved = [decode(["uint256"] * 2, data)]
        else:
            moved = zip(*decode(["uint256[]"] * 2, data), strict=True)
        net.update({str(token): sign * amount for token, amount in moved})
    return {token: amount for token, amount in net.items() if amount}


def events_in(receipt, event):
    return [log for log in receipt["logs"] if log["topics"][0] == "0x" + keccak(text=event).hex()]


def numbers_in(log):
    data = bytes.fromhex(log["data"][2:])
    return list(decode(["uint256"] * (len(data) // 32), data))
