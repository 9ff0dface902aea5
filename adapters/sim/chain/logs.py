"""The logs of token transfers and other events. A mint is a transfer from the zero address, and a burn is one to it."""

import attrs

from pm_engine.adapters.sim.chain.contracts import AUTO_REDEEMER, PUSD
from pm_engine.adapters.sim.chain.evm import text_hash, to_hex, words

NOBODY = "0x" + "00" * 20


@attrs.frozen
class TokenMove:
    """What a transfer log says. `token` is an ERC-20's address, or a share's id."""

    token: str
    sender: str
    recipient: str
    amount: int

    def change_for(self, owner: str) -> int:
        return self.amount * ((self.recipient == owner) - (self.sender == owner))


@attrs.frozen
class Log:
    address: str
    topics: tuple[str, ...]
    data: bytes
    moves: tuple[TokenMove, ...] = ()


def event_log(contract: str, event: str, indexed: tuple[str | int, ...], *data: str | int | bytes) -> Log:
    return Log(contract, _topics(event, *indexed), words(*data))


def cash_transfer(sender: str, recipient: str, amount: int, token: str = PUSD) -> Log:
    topics = _topics("Transfer(address,address,uint256)", sender, recipient)
    return Log(token, topics, words(amount), (TokenMove(token, sender, recipient, amount),))


def share_transfer(ledger: str, operator: str, sender: str, recipient: str, token_id: str, amount: int) -> Log:
    topics = _topics("TransferSingle(address,address,address,uint256,uint256)", operator, sender, recipient)
    return Log(ledger, topics, words(int(token_id), amount), (TokenMove(token_id, sender, recipient, amount),))


def batch_transfer(ledger: str, operator: str, sender: str, recipient: str, amounts: dict[str, int]) -> Log:
    topics = _topics("TransferBatch(address,address,address,uint256[],uint256[])", operator, sender, recipient)
    ids = words(len(amounts), *map(int, amounts))
    values = words(len(amounts), *amounts.values())
    moves = tuple(TokenMove(token_id, sender, recipient, amount) for token_id, amount in amounts.items())
    return Log(ledger, topics, words(64, 64 + len(ids)) + ids + values, moves)


def auto_redemption(event: str, wallet: str, subject: int, payout: int) -> Log:
    """The auto-redeem operator's own record. `subject` is a position id or a condition id."""
    return event_log(AUTO_REDEEMER, event, (wallet, subject), payout)


def _topics(event: str, *indexed: str | int) -> tuple[str, ...]:
    return to_hex(text_hash(event)), *(to_hex(words(value)) for value in indexed)
