"""Reads Polygon over JSON-RPC."""

from collections.abc import Sequence

import msgspec

from adapters.polymarket.contracts import CTF, POSITION_MANAGER, is_position_id, keccak, words
from adapters.polymarket.http import Http
from engine.errors import VenueError

TOKENS_A_CALL = 200


class _Answer(msgspec.Struct):
    result: str | None = None


class Chain:
    def __init__(self, http: Http, url: str) -> None:
        self._http, self._url = http, url

    async def balances(self, wallet: str, token_ids: Sequence[str]) -> dict[str, int]:
        balances: dict[str, int] = {}
        for ledger in (CTF, POSITION_MANAGER):
            own = [token_id for token_id in token_ids if is_position_id(token_id) == (ledger == POSITION_MANAGER)]
            for start in range(0, len(own), TOKENS_A_CALL):
                count = len(batch := own[start : start + TOKENS_A_CALL])
                arrays: list[int | str] = [64, 96 + 32 * count, count, *[wallet] * count, count, *map(int, batch)]
                answer = await self.call(ledger, "balanceOfBatch(address[],uint256[])", *arrays, returns=count + 2)
                balances |= dict(zip(batch, answer[2:], strict=True))
        return balances

    async def call(self, contract: str, function: str, *arguments: int | str, returns: int = 1) -> list[int]:
        data = keccak(function.encode())[:4] + words(*arguments)
        answer = await self.ask("eth_call", {"to": contract, "data": "0x" + data.hex()}, "latest")
        if len(answer) != 32 * returns:  # an empty answer must never read as a zero balance
            raise VenueError(f"the RPC node gave no proper answer to {function}. Is it a Polygon node?")
        return [int.from_bytes(answer[start : start + 32]) for start in range(0, len(answer), 32)]

    async def ask(self, method: str, *params: object) -> bytes:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        result = (await self._http.json("POST", self._url, _Answer, json=request)).result
        try:
            digits = (result or "none").removeprefix("0x")
            return bytes.fromhex("0" * (len(digits) % 2) + digits)
        except ValueError:
            raise VenueError(f"the RPC node refused {method}") from None
