"""The contract calls that only read. Balances and nonces are as of a block; approvals and payouts are as of now."""

import math

from pm_engine.adapters.sim.chain.blocks import Blocks
from pm_engine.adapters.sim.chain.contracts import (
    CTF,
    DEPOSIT_BEACON,
    DEPOSIT_FACTORY,
    LEDGERS,
    NEG_RISK_ADAPTER,
    POSITION_MANAGER,
    PUSD,
    RELAY_HUB,
    USDCE,
    ledger_of,
    wallets_of,
)
from pm_engine.adapters.sim.chain.evm import RevertError, arguments_if, words
from pm_engine.adapters.sim.chain.state import Call, Chain


class Reader:
    def __init__(self, chain: Chain, blocks: Blocks, block: int) -> None:
        self._chain = chain
        self._block = block
        self._later_moves = blocks.moves_after(block)

    def read(self, call: Call) -> bytes | None:
        """None if the call is to no function that only reads."""
        if call.to in (PUSD, USDCE):
            return self._read_cash(call)
        if call.to in LEDGERS:
            return self._read_shares(call) or self._read_payout(call)
        if call.to == NEG_RISK_ADAPTER:
            return self._read_event(call.data) or self._read_shares(Call(CTF, call.data))  # it passes these on
        if call.to == DEPOSIT_FACTORY and arguments_if(call.data, "BEACON()"):
            return words(DEPOSIT_BEACON)
        if call.to == RELAY_HUB and (given := arguments_if(call.data, "getNonce(address)")):
            return words(self._chain[wallets_of(given.address(0)).proxy].nonce_at(self._block))
        if arguments_if(call.data, "nonce()"):
            if not self._chain.has_code(call.to):
                return b""
            if self._chain.type_of(call.to) != "proxy":
                return words(self._chain[call.to].nonce_at(self._block))
        return None

    def _read_cash(self, call: Call) -> bytes | None:
        if given := arguments_if(call.data, "balanceOf(address)"):
            holdings = self._chain[given.address(0)]
            balance = holdings.cash if call.to == PUSD else holdings.usdce
            return words(self._earlier(balance, given.address(0), call.to))
        if given := arguments_if(call.data, "allowance(address,address)"):
            return words(self._chain[given.address(0)].allowances[call.to, given.address(1)])
        return None

    def _read_shares(self, call: Call) -> bytes | None:
        if given := arguments_if(call.data, "balanceOf(address,uint256)"):
            return words(self._shares(call.to, given.address(0), given.number(1)))
        if given := arguments_if(call.data, "balanceOfBatch(address[],uint256[])"):
            owners, positions = given.array(0)
            tokens, token_positions = given.array(1)
            if positions != token_positions:
                raise RevertError("owners and ids differ in length")
            balances = [self._shares(call.to, owners.address(each), tokens.number(each)) for each in positions]
            return words(32, len(balances), *balances)
        if given := arguments_if(call.data, "isApprovedForAll(address,address)"):
            return words(self._chain[given.address(0)].allowances[call.to, given.address(1)] > 0)
        return None

    def _read_payout(self, call: Call) -> bytes | None:
        if call.to == POSITION_MANAGER:
            if given := arguments_if(call.data, "getPayout(uint256,uint256)"):
                outcome = given.number(0) & 0xFF
                asset = self._chain.resolved_position(given.number(0) - outcome, outcome)
                return words(asset.payout_for(given.number(1)))
        elif given := arguments_if(call.data, "payoutDenominator(bytes32)"):
            return words(sum(self._numerators(given.number(0))))
        elif given := arguments_if(call.data, "payoutNumerators(bytes32,uint256)"):
            if given.number(1) >= len(numerators := self._numerators(given.number(0))):
                raise RevertError("no such outcome")
            return words(numerators[given.number(1)])
        return None

    def _read_event(self, data: bytes) -> bytes | None:
        if given := arguments_if(data, "getQuestionCount(bytes32)"):
            event = self._chain.v1_event(given.number(0))
            return words(len(event.markets) if event else 0)
        if given := arguments_if(data, "getFeeBips(bytes32)"):
            event = self._chain.v1_event(given.number(0))
            return words(event.fee_bips if event else 0)
        if given := arguments_if(data, "getPositionId(bytes32,bool)"):
            index = given.number(0) & 0xFF
            event = self._chain.v1_event(given.number(0) - index)
            if event and (market := event.markets.get(index)):
                return words(int(market.yes if given.number(1) else market.no))
        return None

    def _numerators(self, condition: int) -> list[int]:
        """The payouts in lowest terms: 1 and 1 for an even split, and zeros until the market resolves."""
        if not (market := self._chain.market(CTF, condition)):
            return []
        return [payout // math.gcd(*market.payouts) for payout in market.payouts] or [0, 0]

    def _shares(self, ledger: str, owner: str, token_id: int) -> int:
        if ledger_of(token_id) != ledger:
            return 0
        return self._earlier(self._chain[owner].shares[str(token_id)], owner, str(token_id))

    def _earlier(self, balance: int, owner: str, token: str) -> int:
        """A balance without the transfers of later blocks. A test may have set it lower than they account for."""
        return max(0, balance - sum(move.change_for(owner) for move in self._later_moves if move.token == token))
