"""Reads Polygon over JSON-RPC, and hands it an EOA's transactions."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import msgspec

from pm_engine.adapters.polymarket import abi
from pm_engine.adapters.polymarket.contracts import (
    CTF,
    POSITION_MANAGER,
    PUSD,
    is_position_id,
    token_contract_of,
    words,
)
from pm_engine.adapters.polymarket.http import Http
from pm_engine.adapters.polymarket.receipts import (
    SHARE_BATCH_TRANSFER,
    SHARE_TRANSFER,
    ReceiptLog,
    net_moves,
    paid_for,
    shares_given_up,
)
from pm_engine.engine.amounts import LARGEST, MICRO
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.chain import WalletMoves
from pm_engine.engine.records.markets import Market

T = TypeVar("T")
TOKENS_A_CALL = 200
REVERTED = 3  # the JSON-RPC error code
BLOCK_SECONDS = 2  # Polygon's, or a little less
BLOCKS_A_SEARCH = 9000  # public nodes refuse a range of over 10,000 blocks
MOST_SEARCHES = 20
FINAL_AFTER_BLOCKS = 100  # by then every node has a block, and its logs no longer change
DEEP_ENOUGH_BLOCKS = 32  # taken as final where a node does not say. Polygon makes a block final within a few
ALREADY_SENT = ("already known", "known transaction", "already imported", "nonce too low")
BROADCAST_REFUSALS = {
    "insufficient funds": "the wallet has too little POL for the gas",
    "underpriced": "the RPC node wants a higher gas price",
}
MOST_EMPTY_RANGES = 2000  # of blocks, remembered as holding no transfer

Quantity = Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{1,64}\Z")]


class _RpcError(msgspec.Struct):
    code: int = 0
    message: str = ""
    data: Any = None


class _RpcReply(msgspec.Struct, Generic[T]):
    result: T | None = None
    error: _RpcError | None = None


class _Receipt(msgspec.Struct):
    logs: list[ReceiptLog]


class Receipt(msgspec.Struct, rename="camel"):
    status: Quantity
    block_number: Quantity
    logs: list[ReceiptLog]

    @property
    def succeeded(self) -> bool:
        return int(self.status, 16) == 1

    @property
    def block(self) -> int:
        return int(self.block_number, 16)


class _Block(msgspec.Struct):
    number: Quantity
    timestamp: Quantity


class Block(NamedTuple):
    number: int
    time: int


class MinedTransaction(msgspec.Struct):
    hash: str
    sender: str = msgspec.field(name="from")
    nonce: Quantity
    input: str
    to: str | None = None

    def is_to(self, address: str) -> bool:
        return (self.to or "").lower() == address.lower()

    def names(self, address: str) -> bool:
        """Whether the address is its sender, its receiver, or anywhere in its data."""
        return address[2:].lower() in f"{self.sender} {self.to} {self.input}".lower()


class _FullBlock(msgspec.Struct):
    transactions: list[MinedTransaction]


class NodeRefusalError(VenueError):
    """`said` is the node's own text in lower case. It must never be shown, as it may hold the node's key."""

    def __init__(self, cause: str, said: str) -> None:
        super().__init__(cause)
        self.said = said


class RevertedError(VenueError):
    """The node ran the call, and it failed."""


class Chain:
    def __init__(self, http: Http, url: str) -> None:
        abi.load()
        self._http = http
        self._url = url
        # The wallet, market and first block of each search that found nothing. A missing payout is looked for often.
        self._empty_ranges: deque[tuple[str, str, int]] = deque(maxlen=MOST_EMPTY_RANGES)

    async def cash(self, wallet: str) -> int:
        """The wallet's pUSD, in millionths."""
        return min(await self.read_number(PUSD, "balanceOf(address)", wallet), LARGEST * MICRO)

    async def balances(self, wallet: str, token_ids: Sequence[str]) -> dict[str, int]:
        """The wallet's shares of each token, in millionths."""
        v1_ids = [token_id for token_id in token_ids if not is_position_id(token_id)]
        v2_ids = [token_id for token_id in token_ids if is_position_id(token_id)]
        balances: dict[str, int] = {}
        for contract, ids in ((CTF, v1_ids), (POSITION_MANAGER, v2_ids)):
            for start in range(0, len(ids), TOKENS_A_CALL):
                balances |= await self._batch_of_balances(contract, wallet, ids[start : start + TOKENS_A_CALL])
        return balances

    async def _batch_of_balances(self, contract: str, wallet: str, token_ids: Sequence[str]) -> dict[str, int]:
        function = "balanceOfBatch(address[],uint256[])"
        arguments = [wallet] * len(token_ids), [int(token_id) for token_id in token_ids]
        amounts = await self._call(contract, function, arguments, returns="uint256[]")
        if len(amounts) != len(token_ids):
            raise _improper_answer(function)
        return {token_id: min(held, LARGEST * MICRO) for token_id, held in zip(token_ids, amounts, strict=True)}

    async def payouts(self, market: Market) -> tuple[float, float] | None:
        """What a share of each outcome pays, in dollars. None until the market has resolved on the chain."""
        parts = await (self._v2_payout_parts(market) if market.version == "v2" else self._v1_payout_parts(market))
        whole = sum(parts)
        if not whole:
            return None
        return parts[0] / whole, parts[1] / whole

    async def _v1_payout_parts(self, market: Market) -> list[int]:
        function = "payoutDenominator(bytes32)"
        try:
            condition_id = words(market.id)
        except (ValueError, OverflowError):
            raise _bad_id(function) from None
        if not await self.read_number(CTF, function, condition_id):
            return []
        return [await self.read_number(CTF, "payoutNumerators(bytes32,uint256)", condition_id, i) for i in (0, 1)]

    async def _v2_payout_parts(self, market: Market) -> list[int]:
        function = "getPayout(uint256,uint256)"
        try:
            return [await self.read_number(POSITION_MANAGER, function, int(token), MICRO) for token in market.token_ids]
        except RevertedError:  # as it does until the market has resolved
            return []

    async def paid_for(self, market: Market, wallet: str, transaction: str) -> int:
        """What a transaction paid the wallet for this market's shares. One that is pending or reverted has no logs."""
        receipt = await self._result(_RpcReply[_Receipt], "eth_getTransactionReceipt", transaction)
        if (paid := paid_for(market, wallet, receipt.logs if receipt else [])) > LARGEST * MICRO:
            raise VenueError("the RPC node gave a receipt that cannot be true")
        return paid

    async def receipt(self, transaction: str) -> Receipt | None:
        return await self._result(_RpcReply[Receipt], "eth_getTransactionReceipt", transaction)

    async def moves(self, wallet: str, transaction: str, receipt: Receipt) -> WalletMoves:
        """What a mined transaction changed in the wallet."""
        try:
            cash, shares = net_moves(wallet, receipt.logs if receipt.succeeded else [])
        except ValueError:
            raise VenueError("the RPC node gave a receipt with a malformed transfer") from None
        if any(abs(amount) > LARGEST * MICRO for amount in (cash, *shares.values())):
            raise VenueError("the RPC node gave a receipt that cannot be true")
        block = await self.block(receipt.block)
        return WalletMoves(transaction=transaction.lower(), at=block.time, cash=cash, shares=shares)

    async def block(self, which: int | str = "latest") -> Block:
        """A block, by its number or by a tag."""
        block = await self._result(_RpcReply[_Block], "eth_getBlockByNumber", _block_name(which), False)
        if not block:
            raise VenueError(f"the RPC node does not have block {which}")
        return Block(int(block.number, 16), int(block.timestamp, 16))

    async def final_block(self) -> Block:
        """The latest block that can no longer be replaced."""
        try:
            return await self.block("finalized")
        except NodeRefusalError:
            return await self.block(max((await self.block()).number - DEEP_ENOUGH_BLOCKS, 0))

    async def transaction(self, transaction: str) -> MinedTransaction:
        """One that is known to be mined."""
        if not (mined := await self._result(_RpcReply[MinedTransaction], "eth_getTransactionByHash", transaction)):
            raise VenueError("the RPC node does not have a transaction whose receipt it gave")
        return mined

    async def transactions_in(self, block: int) -> list[MinedTransaction]:
        full = await self._result(_RpcReply[_FullBlock], "eth_getBlockByNumber", hex(block), True)
        return full.transactions if full else []

    async def logs(self, log_filter: Mapping[str, object], first_block: int, last_block: int) -> list[ReceiptLog]:
        span = {"fromBlock": hex(first_block), "toBlock": hex(last_block)}
        return await self._result(_RpcReply[list[ReceiptLog]], "eth_getLogs", {**log_filter, **span}) or []

    async def transaction_count(self, address: str, block: int | str) -> int:
        return int.from_bytes(await self.ask("eth_getTransactionCount", address, _block_name(block)))

    async def has_code(self, address: str) -> bool:
        return bool(await self.ask("eth_getCode", address, "latest"))

    async def estimate_gas(self, sender: str, contract: str, data: bytes) -> int:
        """Raises `RevertedError` if the call would fail."""
        call = {"from": sender, "to": contract, "data": "0x" + data.hex()}
        return int.from_bytes(await self.ask("eth_estimateGas", call))

    async def broadcast(self, raw_transaction: str) -> None:
        """It is no error if the node has it already, or its nonce is used."""
        try:
            await self.ask("eth_sendRawTransaction", raw_transaction)
        except NodeRefusalError as refusal:
            if not any(phrase in refusal.said for phrase in ALREADY_SENT):
                causes = (cause for phrase, cause in BROADCAST_REFUSALS.items() if phrase in refusal.said)
                raise VenueError(next(causes, str(refusal))) from None

    async def last_departures(self, market: Market, wallet: str, seconds: float) -> list[str]:
        """The hashes of the latest transactions in which this market's shares left the wallet, sales aside.

        It searches ranges of blocks from the newest back, over at least the last `seconds` if its limit allows, and
        returns what the first range with any holds.
        """
        newest = int.from_bytes(await self.ask("eth_blockNumber"))
        blocks = min(int(2 * seconds / BLOCK_SECONDS) + 100, MOST_SEARCHES * BLOCKS_A_SEARCH)  # with room to spare
        oldest = max(newest - blocks + 1, 0)
        for start in range(newest - newest % BLOCKS_A_SEARCH, oldest - BLOCKS_A_SEARCH, -BLOCKS_A_SEARCH):
            end = min(start + BLOCKS_A_SEARCH - 1, newest)
            key = (wallet, market.id, start)
            if key in self._empty_ranges:
                continue
            if found := await self._departures(market, wallet, max(start, oldest), end):
                return found
            if newest - end >= FINAL_AFTER_BLOCKS:
                self._empty_ranges.append(key)
        return []

    async def _departures(self, market: Market, wallet: str, first_block: int, last_block: int) -> list[str]:
        topics = ["0x" + words(topic).hex() for topic in (SHARE_TRANSFER, SHARE_BATCH_TRANSFER)]
        query = {"address": token_contract_of(market), "topics": [topics, None, "0x" + words(wallet).hex()]}
        logs = await self.logs(query, first_block, last_block)
        return [log.transaction_hash for log in logs if shares_given_up(market, wallet, [log])]

    async def gas(self, wallet: str) -> tuple[int, int]:
        """The wallet's POL, and today's price of a unit of gas, both in wei."""
        balance = await self.ask("eth_getBalance", wallet, "latest")
        price = await self.ask("eth_gasPrice")
        return int.from_bytes(balance), int.from_bytes(price)

    async def read_number(self, contract: str, function: str, *arguments: object, block: int | str = "latest") -> int:
        """Call a function that returns one number. A bool reads as 0 or 1."""
        return int(await self._call(contract, function, arguments, returns="uint256", block=block))

    async def _call(
        self, contract: str, function: str, arguments: Sequence[object], *, returns: str, block: int | str = "latest"
    ) -> Any:
        try:
            data = abi.calldata(function, *arguments)
        except ValueError:
            raise _bad_id(function) from None
        answer = await self.ask("eth_call", {"to": contract, "data": "0x" + data.hex()}, _block_name(block))
        try:
            (result,) = abi.decode([returns], answer)
        except ValueError:  # an empty answer must never read as a zero balance
            raise _improper_answer(function) from None
        return result

    async def ask(self, method: str, *params: object) -> bytes:
        """Make a JSON-RPC request whose result is hexadecimal, and return its bytes."""
        result = await self._result(_RpcReply[str], method, *params)
        try:
            digits = (result or "none").removeprefix("0x")
            if len(digits) % 2:  # a number comes with no leading zero
                digits = "0" + digits
            return bytes.fromhex(digits)
        except ValueError:
            raise VenueError(f"the RPC node gave no proper answer to {method}") from None

    async def _result(self, shape: type[_RpcReply[T]], method: str, *params: object) -> T | None:
        """Make a JSON-RPC request. An error comes with HTTP 200, and is not quoted: it may hold the node's key."""
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        answer = await self._http.json("POST", self._url, shape, json=request, secret_path=True)
        if error := answer.error:
            said = f"{error.message} {error.data}".lower()
            text = f"the RPC node refused {method}, with code {error.code}"
            raise RevertedError(text) if error.code == REVERTED or "revert" in said else NodeRefusalError(text, said)
        return answer.result


def _block_name(which: int | str) -> str:
    return hex(which) if isinstance(which, int) else which


def _bad_id(function: str) -> VenueError:
    return VenueError(f"{function} cannot be asked, as an id from the venue is not of 32 bytes")


def _improper_answer(function: str) -> VenueError:
    return VenueError(f"the RPC node gave no proper answer to {function}. Is it a Polygon node?")
