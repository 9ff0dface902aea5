"""A Polygon node's JSON-RPC. A node that lags knows the blocks up to its own head, and takes transactions as usual."""

from typing import Any

import msgspec

from pm_engine.adapters.sim.chain import calls
from pm_engine.adapters.sim.chain.blocks import Blocks, LogFilter, Receipt
from pm_engine.adapters.sim.chain.contracts import PROXY_FACTORY, RELAY, wallets_of
from pm_engine.adapters.sim.chain.evm import CHAIN_ID, RevertError, from_hex, keccak, to_hex
from pm_engine.adapters.sim.chain.execution import Execution
from pm_engine.adapters.sim.chain.logs import NOBODY
from pm_engine.adapters.sim.chain.miner import Miner
from pm_engine.adapters.sim.chain.outer_calls import unsigned_call
from pm_engine.adapters.sim.chain.raw import read_transaction
from pm_engine.adapters.sim.chain.reads import Reader
from pm_engine.adapters.sim.chain.relayed import proxy_calls
from pm_engine.adapters.sim.chain.state import Call, Chain
from pm_engine.adapters.sim.chain.transaction import Transaction
from pm_engine.adapters.sim.faults.settings import Faults
from pm_engine.adapters.sim.rest import HexAddress, Request, Routes, decode
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import Json

WALLET_CODE = "0x363d3d373d3d3d363d"  # callers only ask whether there is any
TIP_PERCENT = 30  # of the gas price. The rest is the base fee


class Envelope(msgspec.Struct):
    method: str
    params: list[Any] = []
    id: int | str | None = None


class Node:
    def __init__(self, chain: Chain, blocks: Blocks, miner: Miner, timeline: Timeline, faults: Faults) -> None:
        self._chain = chain
        self._timeline = timeline
        self._blocks = blocks
        self._miner = miner
        self._faults = faults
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
                return hex(self._miner.gas_price)
            case "eth_maxPriorityFeePerGas", _:
                return hex(self._miner.gas_price - self._base_fee)
            case "eth_blockNumber", _:
                return hex(self._head)
            case "eth_getBlockByNumber", [str(block), *in_full]:
                return self._block_row(self._number(block), in_full=in_full == [True])
            case "eth_getBalance", [address, *_]:
                return hex(self._chain[_address(address)].gas)
            case "eth_getTransactionCount", [address, *block]:
                return hex(self._transaction_count(_address(address), block))
            case "eth_getCode", [address, *_]:
                return WALLET_CODE if self._chain.has_code(_address(address)) else "0x"
            case "eth_call", [{"to": str(to), "data": str(data), **rest}, *block]:
                call = Call(to.lower(), from_hex(data))
                result = Reader(self._chain, self._blocks, self._known_block(block)).read(call)
                if result is None:
                    self._try_out(_address(rest.get("from", NOBODY)), call)
                return to_hex(result or b"")
            case "eth_estimateGas", [{"to": str(to), "data": str(data), **rest}, *_]:
                return hex(self._try_out(_address(rest.get("from", NOBODY)), Call(to.lower(), from_hex(data))))
            case "eth_sendRawTransaction", [str(raw)]:
                return self._send(from_hex(raw))
            case "eth_getTransactionReceipt", [str(transaction_hash)]:
                receipt = self._receipt(transaction_hash.lower())
                return receipt and receipt.row()
            case "eth_getTransactionByHash", [str(transaction_hash)]:
                return self._transaction_row(transaction_hash.lower())
            case "eth_getLogs", [wanted] if self._faults.node_has_logs:
                return self._logs(msgspec.convert(wanted, LogFilter))
        raise LookupError(f"the method {method} does not exist, or does not take these parameters")

    @property
    def _head(self) -> int:
        return self._blocks.height_at(self._timeline.now - self._faults.node_lag)

    @property
    def _base_fee(self) -> int:
        return self._miner.gas_price * (100 - TIP_PERCENT) // 100

    def _number(self, block: str) -> int:
        if block in ("latest", "pending", "safe", "finalized"):
            return self._head
        return 0 if block == "earliest" else int(block, 16)

    def _known_block(self, block: list[Any]) -> int:
        """The block that an optional last parameter names."""
        number = self._number(msgspec.convert(block[0], str) if block else "latest")
        if number > self._head:
            raise ValueError("header not found")
        return number

    def _transaction_count(self, address: str, block: list[Any]) -> int:
        """A wallet that is a contract sends no transaction of its own, so its count never moves."""
        if self._chain.has_code(address) and self._chain.signer_of(address) != address:
            return 1
        mined = self._chain[address].nonce_at(self._known_block(block))
        if block == ["pending"] and mined == self._chain[address].nonce:
            return self._miner.next_nonce(address)
        return mined

    def _try_out(self, sender: str, call: Call) -> int:
        """Run a call and keep none of its effects. Returns the gas that it needs."""
        batch = [call]
        if call.to == PROXY_FACTORY:
            sender = wallets_of(sender).proxy
            batch = proxy_calls(call.data)
        execution = Execution(self._chain, sender)
        for each in batch:
            calls.run(execution, each)
        return calls.gas_needed(self._chain, batch)

    def _block_row(self, number: int, *, in_full: bool) -> Json | None:
        if number > self._head:
            return None
        row = self._blocks.row(number) | {"baseFeePerGas": hex(self._base_fee)}
        if in_full:  # only wallets' own transactions are kept, so trades and payments are left out
            row["transactions"] = list(filter(None, map(self._transaction_row, row["transactions"])))
        return row

    def _receipt(self, transaction_hash: str) -> Receipt | None:
        receipt = self._blocks.receipts.get(transaction_hash)
        return receipt if receipt and receipt.block <= self._head else None

    def _transaction_row(self, transaction_hash: str) -> Json | None:
        transaction = self._miner.by_hash.get(transaction_hash)
        if not transaction or transaction.status in ("dropped", "replaced"):
            return None
        receipt = self._receipt(transaction_hash)
        call = transaction.outer_call or unsigned_call(transaction)
        own = transaction.wallet_type == "eoa"
        return {
            "hash": transaction_hash,
            "from": transaction.wallet if own else RELAY,
            "nonce": hex(transaction.nonce or 0) if own else transaction_hash[:6],  # or the relay's own, made up
            "to": call.to,
            "input": to_hex(call.data),
            "gasPrice": hex(transaction.gas_price or self._miner.gas_price),
            "blockNumber": receipt and hex(receipt.block),
        }

    def _logs(self, wanted: LogFilter) -> list[Json]:
        first = self._number(wanted.from_block)
        last = self._number(wanted.to_block)
        if first > last:
            raise ValueError("invalid block range params")
        if last - first >= (most := self._faults.node_log_blocks):
            raise ValueError(f"block range is too large, the maximum is {most}")
        return [
            row for receipt in self._blocks.between(first, min(last, self._head)) for row in receipt.log_rows(wanted)
        ]

    def _send(self, raw: bytes) -> str:
        signed = read_transaction(raw)
        self._chain.meet(signed.sender)
        transaction = Transaction(
            to_hex(keccak(raw)),
            signed.sender,
            "eoa",
            signed.sender,
            lambda: [signed.call],
            nonce=signed.nonce,
            gas_limit=signed.gas_limit,
            gas_price=min(signed.max_fee, self._base_fee + signed.max_tip),
            fee_caps=(signed.max_fee, signed.max_tip),
            outer_call=signed.call,
        )
        self._miner.submit_own(transaction)
        return transaction.hash


def _address(value: object) -> str:
    address: str = msgspec.convert(value, HexAddress)
    return address.lower()
