"""Reads what each traded event made, what it could have lost or won, and the capital that the trading used."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import attrs

from pm_engine.adapters.store.codec import EVENT
from pm_engine.adapters.store.results import event_totals

# Every change to a position. Within one instant payouts come first, since their cash may pay for a buy.
CHANGES = """select at, event_id, market_id, token_id, shares, cash, realized from (
    select at, 0 as source, rowid, event_id, market_id, token_id, -shares as shares, cash, realized from disposals
    union all select at, 1, rowid, event_id, market_id, token_id, shares, -cash, 0 from adoptions
    union all select at, 2, rowid, event_id, market_id, token_id, iif(side = 'BUY', shares, -shares),
        iif(side = 'BUY', -cash, cash) - fee, realized from fills where settlement != 'FAILED'
    union all select at, 3, rowid, event_id, market_id, token_id, shares, cash, realized from movements)
    order by at, source, rowid"""
LEGS_SECONDS = 1  # the legs of one trade fill within this time, so what is held between them is not a risk taken


@attrs.frozen
class EventResult:
    """One traded event. Amounts are millionths of a dollar, after fees."""

    event_id: str
    profit: int  # with open positions at what they would last have fetched
    worst: int  # the lowest profit that any result of its markets could have left, at any time; never above zero
    best: int  # likewise the highest; never below zero
    open: bool = False  # shares are still held


@attrs.frozen
class EventResults:
    events: list[EventResult] = attrs.Factory(list)  # by the time of their first trade
    # The most that was at one time in positions, at cost with fees, plus the net loss that had been realized by then.
    capital: int = 0

    @property
    def profit(self) -> int:
        return sum(event.profit for event in self.events)

    @property
    def wins(self) -> int:
        return sum(event.profit > 0 for event in self.events)

    @property
    def open_events(self) -> int:
        return sum(event.open for event in self.events)

    @property
    def win_rate(self) -> float | None:
        return self.wins / len(self.events) if self.events else None

    @property
    def return_on_capital(self) -> float | None:
        """Over the whole run, and not a yearly rate."""
        return self.profit / self.capital if self.capital else None


class _Change(NamedTuple):
    at: float
    event_id: str
    market_id: str
    token_id: str
    shares: int
    cash: int  # into the wallet
    realized: int


def read_event_results(connection: sqlite3.Connection) -> EventResults:
    changes: dict[str, list[_Change]] = {}
    held = realized = capital = 0
    for change in map(_Change._make, connection.execute(CHANGES)):
        changes.setdefault(change.event_id, []).append(change)
        held += change.realized - change.cash
        realized += change.realized
        capital = max(capital, held - min(realized, 0))
    totals = event_totals(connection)
    events = []
    for event_id, own in changes.items():
        total = totals[event_id]
        possible = [0, total.profit, *_possible_profits(own, _siblings(connection, own))]
        events.append(EventResult(event_id, total.profit, min(possible), max(possible), open=total.held > 0))
    return EventResults(events, capital)


@attrs.frozen
class _Siblings:
    """The markets of a neg-risk event, of which at most one resolves Yes."""

    tokens: list[tuple[str, str]]  # the Yes and No of each
    exhaustive: bool  # exactly one does


def _siblings(connection: sqlite3.Connection, changes: list[_Change]) -> _Siblings | None:
    """None if the markets that were traded can each resolve either way, whatever the others do."""
    traded = {change.market_id for change in changes}
    if len(traded) < 2:
        return None
    row = connection.execute("select listing from events where id = ?", [changes[0].event_id]).fetchone()
    event = EVENT.from_json(row[0]) if row else None
    if not event or not event.neg_risk or not traded <= {market.id for market in event.markets}:
        return None
    tokens = [(market.yes_token, market.no_token) for market in event.markets if market.id in traded]
    return _Siblings(tokens, event.exhaustive and len(tokens) == len(event.markets))


def _possible_profits(changes: list[_Change], siblings: _Siblings | None) -> Iterator[int]:
    """After each trade of an event, its profit if the markets had then resolved in the worst way, and in the best."""
    cash = 0
    shares = Counter[str]()
    tokens: dict[str, set[str]] = {}  # by market
    began: float | None = None  # when the first leg of the latest trade filled
    for change, following in pairwise([*changes, None]):
        assert change
        cash += change.cash
        shares[change.token_id] += change.shares
        tokens.setdefault(change.market_id, set()).add(change.token_id)
        if began is None:
            began = change.at
        if following and following.at - began < LEGS_SECONDS:
            continue
        began = None
        least, most = _sibling_payouts(shares, siblings) if siblings else _independent_payouts(shares, tokens)
        yield cash + least
        yield cash + most


def _independent_payouts(shares: Counter[str], tokens: dict[str, set[str]]) -> tuple[int, int]:
    least = most = 0
    for traded in tokens.values():
        held = [shares[token_id] for token_id in traded]
        least += min(held) if len(held) > 1 else 0
        most += max(held)
    return least, most


def _sibling_payouts(shares: Counter[str], siblings: _Siblings) -> tuple[int, int]:
    if_all_lose = sum(shares[no] for _, no in siblings.tokens)
    payouts = [if_all_lose + shares[yes] - shares[no] for yes, no in siblings.tokens]
    if not siblings.exhaustive:
        payouts.append(if_all_lose)
    return min(payouts), max(payouts)
