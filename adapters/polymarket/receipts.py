"""Reads from a transaction's logs what it moved in and out of a wallet, and what it paid for one market's shares."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated

import msgspec

from pm_engine.adapters.polymarket import abi
from pm_engine.adapters.polymarket import contracts as at
from pm_engine.engine.amounts import micros, worth
from pm_engine.engine.records.markets import Market

CASH_TRANSFER = int.from_bytes(at.keccak(b"Transfer(address,address,uint256)"))
SHARE_TRANSFER = int.from_bytes(at.keccak(b"TransferSingle(address,address,address,uint256,uint256)"))
SHARE_BATCH_TRANSFER = int.from_bytes(at.keccak(b"TransferBatch(address,address,address,uint256[],uint256[])"))
# Redeemed on the token contract itself, and not through an adapter, v1 shares pay in USDC.e.
DOLLAR_TOKENS = {address.lower() for address in (at.PUSD, at.USDC_E, at.USDC)}
SHARE_TOKENS = {address.lower() for address in (at.CTF, at.POSITION_MANAGER)}
EXCHANGES = {int(address, 16) for address in (at.EXCHANGE, at.NEG_RISK_EXCHANGE, at.EXCHANGE_V3)}

Word = Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{64}\Z")]


class ReceiptLog(msgspec.Struct, rename="camel"):
    address: str
    topics: list[Word]
    data: Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]*\Z")]
    transaction_hash: str = ""

    @property
    def first_topic(self) -> str:
        return self.topics[0].lower() if self.topics else ""

    @property
    def topic_numbers(self) -> list[int]:
        return [int(topic, 16) for topic in self.topics]


def net_moves(wallet: str, logs: Iterable[ReceiptLog]) -> tuple[int, dict[str, int]]:
    """The wallet's net change in cash, and in each token. Raises ValueError if a transfer of its own is malformed.

    The dollar tokens count as one, so USDC.e that arrives and is wrapped into pUSD counts once.
    """
    own = int(wallet, 16)
    cash = 0
    shares: Counter[str] = Counter()
    for log in logs:
        contract = log.address.lower()
        topics = log.topic_numbers
        if contract in DOLLAR_TOKENS and len(topics) >= 3 and topics[0] == CASH_TRANSFER:
            if direction := _direction(own, *topics[1:3]):
                cash += direction * int(log.data, 16)
        elif contract in SHARE_TOKENS and len(topics) == 4 and (direction := _direction(own, *topics[2:])):
            for token, amount in _tokens_moved(topics[0], log.data):
                shares[str(token)] += direction * amount
    return cash, {token_id: amount for token_id, amount in shares.items() if amount}


def _direction(wallet: int, sender: int, receiver: int) -> int:
    """1 for a transfer into the wallet, -1 for one out of it, and 0 for any other."""
    return (receiver == wallet) - (sender == wallet)


def paid_for(market: Market, wallet: str, logs: list[ReceiptLog]) -> int:
    """The cash that reached the wallet, up to the payout of this market's shares that left it.

    One transaction of the venue's auto-redeem pays many markets, so its cash alone would overstate each. If the logs
    show no share of any market leaving in a form that we know, the cash is taken as it is.
    """
    cash = _cash_received(wallet, logs)
    if not market.payouts or not any(_departures(market, wallet, logs)):
        return cash
    payouts = dict(zip(market.token_ids, map(micros, market.payouts), strict=True))
    shares = shares_given_up(market, wallet, logs)
    owed = sum(worth(amount, payouts[token_id]) for token_id, amount in shares.items())
    return min(cash, owed)


def shares_given_up(market: Market, wallet: str, logs: Iterable[ReceiptLog]) -> Counter[str]:
    """The market's shares that left the wallet other than by a sale, by token."""
    shares: Counter[str] = Counter()
    for token_id, amount, sold in _departures(market, wallet, logs):
        if token_id in market.token_ids and amount and not sold:
            shares[token_id] += amount
    return shares


def _departures(market: Market, wallet: str, logs: Iterable[ReceiptLog]) -> Iterator[tuple[str, int, bool]]:
    """Each token of the market's token contract that left the wallet, with the amount, and whether it was sold."""
    for log in logs:
        if log.address.lower() != at.token_contract_of(market).lower() or len(log.topics) != 4:
            continue
        topic, operator, sender, receiver = log.topic_numbers
        if sender == int(wallet, 16):
            sold = operator in EXCHANGES or receiver in EXCHANGES
            with suppress(ValueError):
                for token, amount in _tokens_moved(topic, log.data):
                    yield str(token), amount, sold


def _tokens_moved(topic: int, data: str) -> list[tuple[int, int]]:
    """Each token id of a transfer's log, with its amount. Empty for any other log. A malformed one raises."""
    if topic == SHARE_TRANSFER:
        token, amount = abi.decode(["uint256", "uint256"], bytes.fromhex(data[2:]))
        return [(token, amount)]
    if topic == SHARE_BATCH_TRANSFER:
        tokens, amounts = abi.decode(["uint256[]", "uint256[]"], bytes.fromhex(data[2:]))
        return list(zip(tokens, amounts, strict=True))
    return []


def _cash_received(wallet: str, logs: Iterable[ReceiptLog]) -> int:
    """The most that came in any one dollar token: USDC.e that is wrapped into pUSD at once would count twice."""
    received: Counter[str] = Counter()
    for log in logs:
        contract = log.address.lower()
        if contract not in DOLLAR_TOKENS or len(log.topics) not in (3, 4):
            continue
        topic, _sender, receiver = log.topic_numbers[:3]
        if topic == CASH_TRANSFER and receiver == int(wallet, 16):
            received[contract] += int(log.data.removeprefix("0x") or "0", 16)
    return max(received.values(), default=0)
