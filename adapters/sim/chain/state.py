"""What each address holds and has approved, and the contract calls that read and change it."""

from collections import Counter

import attrs

from adapters.sim.chain.contracts import (
    APPROVALS,
    DEPOSIT_BEACON,
    DEPOSIT_FACTORY,
    LEDGERS,
    PUSD,
    ledger_of,
    wallets_of,
)
from adapters.sim.chain.evm import MAX_UINT, RevertError, arguments_if, words
from adapters.sim.wire import ONE

POL = 10**18


@attrs.define
class Holdings:
    """The defaults are what an address has when it is first seen."""

    cash: int = 10_000 * ONE
    gas: int = 10 * POL
    shares: Counter[str] = attrs.Factory(Counter)
    allowances: Counter[tuple[str, str]] = attrs.Factory(lambda: Counter(dict.fromkeys(APPROVALS, MAX_UINT)))
    deployed: bool = True
    nonce: int = 0


@attrs.frozen
class Call:
    to: str  # in lower case
    data: bytes


class Chain:
    def __init__(self) -> None:
        self._holdings: dict[str, Holdings] = {}
        self._signers: set[str] = set()

    def __getitem__(self, address: str) -> Holdings:
        if (address := address.lower()) not in self._holdings:
            self._holdings[address] = Holdings()
        return self._holdings[address]

    def meet(self, signer: str) -> None:
        """Note that an address signs, and so is no contract."""
        self._signers.add(signer)

    def has_code(self, address: str) -> bool:
        return address.lower() not in self._signers and self[address].deployed

    def has_deposit_wallet_at(self, address: str) -> bool:
        """Clients probe for a wallet of the old kind before they sign in, and must not bring one into being."""
        expected = address in self._holdings or any(wallets_of(each).deposit == address for each in self._signers)
        return expected and self.has_code(address)

    def wallet_for(self, signer: str, signature_type: int) -> str:
        wallets = wallets_of(signer)
        if signature_type == 3 and self.has_deposit_wallet_at(wallets.old_deposit):
            return wallets.old_deposit
        return wallets.of_type(signature_type)[0]

    def read(self, call: Call) -> bytes:
        if call.to == PUSD:
            if given := arguments_if(call.data, "balanceOf(address)"):
                return words(self[given.address(0)].cash)
            if given := arguments_if(call.data, "allowance(address,address)"):
                return words(self[given.address(0)].allowances[PUSD, given.address(1)])
        elif call.to in LEDGERS:
            if given := arguments_if(call.data, "balanceOf(address,uint256)"):
                return words(self._shares(call.to, given.address(0), given.number(1)))
            if given := arguments_if(call.data, "balanceOfBatch(address[],uint256[])"):
                (owners, positions), (tokens, token_positions) = given.array(0), given.array(1)
                if positions != token_positions:
                    raise RevertError("owners and ids differ in length")
                balances = [self._shares(call.to, owners.address(each), tokens.number(each)) for each in positions]
                return words(32, len(balances), *balances)
            if given := arguments_if(call.data, "isApprovedForAll(address,address)"):
                return words(self[given.address(0)].allowances[call.to, given.address(1)] > 0)
        elif call.to == DEPOSIT_FACTORY and arguments_if(call.data, "BEACON()"):
            return words(DEPOSIT_BEACON)
        raise RevertError("no such function")

    def execute(self, sender: str, calls: list[Call]) -> None:
        """Make all of the calls, or none."""
        for token, spender, allowance in [approval_in(call) for call in calls]:
            self[sender].allowances[token, spender] = allowance

    def _shares(self, ledger: str, owner: str, token_id: int) -> int:
        return self[owner].shares[str(token_id)] if ledger_of(token_id) == ledger else 0


def approval_in(call: Call) -> tuple[str, str, int]:
    """The token, spender and allowance that a call sets. Approvals are the only transactions that succeed."""
    if call.to == PUSD and (given := arguments_if(call.data, "approve(address,uint256)")):
        return PUSD, given.address(0), given.number(1)
    if call.to in LEDGERS and (given := arguments_if(call.data, "setApprovalForAll(address,bool)")):
        return call.to, given.address(0), MAX_UINT if given.number(1) else 0
    raise RevertError("no such function")
