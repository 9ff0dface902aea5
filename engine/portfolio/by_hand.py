"""Reads from a receipt which merges and converts the owner made in listed events, and the engine's part in each.

A receipt gives only net changes, and one transaction can hold many operations. So pairs that left or came together are
read as merges and splits, and what is left in a neg-risk event as one convert, or as the merge of a whole set of Yes.
None is given more cash than its shares can have brought.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.portfolio.calls import Moves
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.chain import WalletMoves
from pm_engine.engine.records.markets import Event
from pm_engine.engine.records.operations import OperationKind


class HandOperation(NamedTuple):
    kind: OperationKind
    event_id: str
    moves: Moves


def operations_in(
    receipt: WalletMoves, kinds: Collection[str], universe: Universe, ledger: Ledger
) -> list[HandOperation]:
    """Those that take shares. `kinds` are the operations that the venue's index lists for the transaction."""
    by_event: dict[str, dict[str, int]] = {}
    unknown = {}
    for token_id, shares in receipt.shares.items():
        if listing := universe.listing_of(token_id):
            by_event.setdefault(listing.event.id, {})[token_id] = shares
        elif position := ledger.positions.get(token_id):
            by_event.setdefault(position.event_id, {})[token_id] = shares
        elif shares > 0 and "split" not in kinds:  # only a convert can have brought it
            unknown[token_id] = shares
    found = []
    cash_left = receipt.cash
    for event_id, moved in by_event.items():
        for market in universe.listings[event_id].event.markets:
            low, high = sorted(moved.get(token_id, 0) for token_id in market.token_ids)
            made = low if low > 0 else min(high, 0)
            moved |= {token_id: moved[token_id] - made for token_id in market.token_ids if made}
            cash_left += made
            if made < 0:
                found.append(HandOperation("merge", event_id, Moves(-made, dict.fromkeys(market.token_ids, made))))
    for event_id, moved in by_event.items():
        event = universe.listings[event_id].event
        rest = {token_id: shares for token_id, shares in moved.items() if shares}
        if "convert" in kinds and any(rest.get(market.no_token, 0) < 0 for market in event.markets):
            rest |= unknown
            unknown = {}
            operation = HandOperation("convert", event_id, Moves(_most_from_convert(event, rest), rest))
        elif event.other_token_id and all(rest.get(market.yes_token, 0) < 0 for market in event.markets):
            operation = HandOperation("merge", event_id, Moves(-max(rest.values()), rest))
        else:
            continue
        cash = max(min(operation.moves.cash, cash_left), 0)
        cash_left -= cash
        found.append(operation._replace(moves=Moves(cash, rest)))
    return found


def engines_part(whole: Moves, own: Mapping[str, int], prices: Mapping[str, int]) -> Moves:
    """Of the shares that were taken, up to `own` were the engine's. It gets what came in proportion to their worth."""
    taken = {token_id: -shares for token_id, shares in whole.shares.items() if shares < 0}
    ours = {token_id: min(shares, own[token_id]) for token_id, shares in taken.items() if own[token_id] > 0}
    if not any(prices.get(token_id) for token_id in taken):
        prices = dict.fromkeys(taken, 1)
    our_worth, all_worth = (sum(n * prices.get(token_id, 0) for token_id, n in each.items()) for each in (ours, taken))
    brought = {token_id: shares * our_worth // all_worth for token_id, shares in whole.shares.items() if shares > 0}
    shares = {token_id: -n for token_id, n in ours.items()} | {token_id: n for token_id, n in brought.items() if n}
    return Moves(whole.cash * our_worth // all_worth, shares)


def _most_from_convert(event: Event, moved: Mapping[str, int]) -> int:
    """What its moves would pay in the outcome in which they pay least: the No that left, less the Yes that came."""
    nos = [-moved.get(market.no_token, 0) for market in event.markets]
    yeses = [moved.get(market.yes_token, 0) for market in event.markets]
    return min(sum(nos) - no - yes for no, yes in zip(nos, yeses, strict=True))
