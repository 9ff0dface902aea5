"""The contract calls that make up an operation, and what each is to move in the wallet.

    Operation             Calls                         In all
    split                 one                           $1 for a Yes and a No
    merge                 one                           a Yes and a No for $1
    convert of k No, v1   one                           $(k - 1), and a Yes of every other outcome, less the event's fee
    convert of k No, v2   k converts, then a merge_set  the same, with no fee. Each convert gives all the other Yeses
    redeem                one, or in v2 one a token     shares for their payout

On paper, these expected moves are what is booked. Live, they only say which part of a receipt is which operation's.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import attrs

from pm_engine.engine.amounts import worth
from pm_engine.engine.records.chain import ChainCall
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.operations import Operation


@attrs.frozen
class Moves:
    """Net changes, in millionths."""

    cash: int
    shares: Mapping[str, int]  # by token, with no zeros


def calls_of(operation: Operation, event: Event) -> list[ChainCall]:
    """All of its calls, in the order in which they must run."""
    by_id = {market.id: market for market in event.markets}
    markets = tuple(by_id[market_id] for market_id in operation.market_ids)
    call = ChainCall(kind=operation.kind, event=event, markets=markets, shares=operation.shares)
    if markets[0].version != "v2" or operation.kind in ("split", "merge"):
        return [call]
    if operation.kind == "redeem":
        return [
            attrs.evolve(call, token_id=token, shares=shares) for token, shares in operation.reserved_shares.items()
        ]
    calls = [attrs.evolve(call, markets=(market,)) for market in markets]
    if len(markets) > 1:
        calls.append(ChainCall(kind="merge_set", event=event, shares=(len(markets) - 1) * operation.shares))
    return calls


def combined(calls: Iterable[ChainCall]) -> list[ChainCall]:
    """The same calls, with the splits of each market made into one, and its merges into another."""
    by_key: dict[object, ChainCall] = {}
    for place, call in enumerate(calls):
        key = (call.kind, call.markets[0].id) if call.kind in ("split", "merge") else place
        by_key[key] = attrs.evolve(call, shares=call.shares + by_key[key].shares) if key in by_key else call
    return list(by_key.values())


def expected_moves(calls: Iterable[ChainCall]) -> Moves:
    """Those of splits, merges and converts, as far as the listing tells. A convert may bring unlisted shares too."""
    cash = 0
    shares: Counter[str] = Counter()
    for call in calls:
        if call.kind in ("split", "merge"):
            made = call.shares if call.kind == "split" else -call.shares
            cash -= made
            shares.update(dict.fromkeys(call.markets[0].token_ids, made))
        elif call.kind == "merge_set":
            cash += call.shares
            shares.subtract(dict.fromkeys(call.event.yes_tokens, call.shares))
        elif call.kind == "convert":
            given = call.shares - worth(call.shares, call.event.convert_fee)
            own_yeses = {market.yes_token for market in call.markets}
            cash += (len(call.markets) - 1) * given
            shares.subtract({market.no_token: call.shares for market in call.markets})
            shares.update({token_id: given for token_id in call.event.yes_tokens if token_id not in own_yeses})
    return Moves(cash, _without_zeros(shares))


def share_out(receipt: Moves, expected: Sequence[Moves], catch_all: int) -> list[Moves]:
    """Divide what one transaction really moved among its operations, so that the parts add up to the receipt.

    Each gets what it was expected to move. A difference in a token goes to the last that was to move that token, and
    any other difference to the one at the place `catch_all`.
    """
    cash = [each.cash for each in expected]
    shares = [Counter(each.shares) for each in expected]
    cash[catch_all] += receipt.cash - sum(cash)
    for token_id in dict.fromkeys([*receipt.shares, *(token_id for each in expected for token_id in each.shares)]):
        movers = [place for place, each in enumerate(expected) if token_id in each.shares]
        difference = receipt.shares.get(token_id, 0) - sum(expected[place].shares[token_id] for place in movers)
        shares[movers[-1] if movers else catch_all][token_id] += difference
    return [Moves(amount, _without_zeros(moved)) for amount, moved in zip(cash, shares, strict=True)]


def _without_zeros(shares: Mapping[str, int]) -> dict[str, int]:
    return {token_id: amount for token_id, amount in shares.items() if amount}
