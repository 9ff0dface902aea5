"""A Polygon node's JSON-RPC. A transaction is mined as it arrives."""

from typing import Any

import msgspec

from adapters.sim.chain.evm import CHAIN_ID, RevertError, from_hex, keccak, to_hex
from adapters.sim.chain.state import Call, Chain, approval_in
from adapters.sim.chain.transaction import read_transaction
from adapters.sim.rest import HexAddress, Request, Routes, decode
from adapters.sim.timeline import Timeline
from adapters.sim.wire import Json

BLOCK_SECONDS = 2
GAS_PRICE = 30 * 10**9
GAS_PER_CALL = 50_000
WALLET_CODE = "0x363d3d373d3d3d363d"  # callers only ask whether there is any


class Envelope(msgspec.Struct):
    method: str
    params: list[Any] = []
    id: int | str | None = None


class Node:
    def __init__(self, chain: Chain, timeline: Timeline) -> None:
        self._chain = chain
        self._timeline = timeline
        self._receipts: dict[str, Json] = {}
        self.routes: Routes = {"POST /rpc": self._serve, "POST /rpc/": self._serve}

    def _serve(self, request: Request) -> object:
        if batch := decode(request.body, list[Envelope]):
            return [self._answer(envelope) for envelope in batch]
        if envelope := decode(request.body, Envelope):
            return self._answer(envelope)
        return {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "parse error"}}

    def _answer(self, envelope: Envelope) -> Json:
        outcome: Json
        try:
            outcome = {"result": self._result(envelope.method, envelope.params)}
        except RevertError as error:
            outcome = {"error": {"code": 3, "message": f"execution reverted: {error}"}}
        except LookupError as error:
            outcome = {"error": {"code": -32601, "message": str(error)}}
        except (ValueError, msgspec.ValidationError) as error:
            outcome = {"error": {"code": -32000, "message": str(error)}}
        return {"jsonrpc": "2.0", "id": envelope.id, **outcome}

    def _result(self, method: str, params: list[Any]) -> object:
        match method, params:
            case "eth_chainId", _:
                return hex(CHAIN_ID)
            case "eth_gasPrice", _:
                return hex(GAS_PRICE)
            case "eth_blockNumber", _:
                return self._block_number()
            case "eth_getBlockByNumber", ["latest", *_]:
                return {"number": self._block_number(), "timestamp": hex(int(self._timeline.now))}
            case "eth_getBalance", [address, *_]:
                return hex(self._chain[msgspec.convert(address, HexAddress)].gas)
            case "eth_getTransactionCount", [address, *_]:
                return hex(self._chain[msgspec.convert(address, HexAddress)].nonce)
            case "eth_getCode", [address, *_]:
                return WALLET_CODE if self._chain.has_code(msgspec.convert(address, HexAddress)) else "0x"
            case "eth_call", [{"to": str(to), "data": str(data)}, *_]:
                return to_hex(self._chain.read(Call(to.lower(), from_hex(data))))
            case "eth_estimateGas", [{"to": str(to), "data": str(data)}, *_]:
                approval_in(Call(to.lower(), from_hex(data)))
                return hex(GAS_PER_CALL)
            case "eth_sendRawTransaction", [str(raw)]:
                return self._mine(from_hex(raw))
            case "eth_getTransactionReceipt", [str(transaction_hash)]:
                return self._receipts.get(transaction_hash.lower())
        raise LookupError(f"the method {method} does not exist, or does not take these parameters")

    def _mine(self, raw: bytes) -> str:
        transaction = read_transaction(raw)
        self._chain.meet(transaction.sender)
        sender = self._chain[transaction.sender]
        if transaction.nonce != sender.nonce:
            raise ValueError("nonce too low" if transaction.nonce < sender.nonce else "nonce too high")
        if transaction.gas_limit < GAS_PER_CALL:
            raise ValueError("intrinsic gas too low")
        if transaction.gas_limit * transaction.gas_price > sender.gas:
            raise ValueError("insufficient funds for gas * price + value")
        sender.nonce += 1
        sender.gas -= GAS_PER_CALL * transaction.gas_price
        transaction_hash = to_hex(keccak(raw))
        receipt = {"transactionHash": transaction_hash, "blockNumber": self._block_number(), "status": "0x1"}
        try:
            self._chain.execute(transaction.sender, [transaction.call])
        except RevertError:
            receipt["status"] = "0x0"
        self._receipts[transaction_hash] = receipt
        return transaction_hash

    def _block_number(self) -> str:
        return hex(int(self._timeline.now) // BLOCK_SECONDS)
