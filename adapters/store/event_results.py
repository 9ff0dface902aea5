"""Reads what each traded event made, what it could have lost or won, and the capital that the trading used."""

import json
import sqlite3
from collections import Counter

import attrs

from pm_engine.adapters.store.codec import EVENT
from pm_engine.adapters.store.results import Totals, event_totals

# Every change to a position. Within one instant payouts come first, since their cash may pay for a buy.
CHANGES = """select at, event_id, market_id, token_id, shares, cash, realized from (
    select at, 0 as source, rowid, event_id, market_id, token_id, -shares as shares, cash, realized from disposals
    union all select at, 1, rowid, event_id, market_id, token_id, shares, -cash, 0 from adoptions
    union all select at, 2, rowid, event_id, market_id, token_id, iif(side = 'BUY', shares, -shares),
        iif(side = 'BUY', -cash, cash) - fee, realized from fills where settlement != 'FAILED'
    union all select at, 3, rowid, event_id, market_id, token_id, shares, cash, realized from movements)
    order by at, source, rowid"""
MARKETS_TRADED = "select event_id, json_group_array(distinct market_id) from positions group by event_id"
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


def read_event_results(connection: sqlite3.Connection) -> EventResults:
    """One pass over the fills, with memory for the events alone."""
    stakes: dict[str, _Stake] = {}
    markets = {event_id: set(json.loads(ids)) for event_id, ids in connection.execute(MARKETS_TRADED)}
    held = realized = capital = 0
    for at, event_id, market_id, token_id, shares, cash, gain in connection.execute(CHANGES):
        if event_id not in stakes:
            stakes[event_id] = _Stake(_siblings(connection, event_id, markets.get(event_id, set())), at)
        stakes[event_id].change(at, market_id, token_id, shares, cash)
        held += gain - cash
        realized += gain
        capital = max(capital, held - min(realized, 0))
    totals = event_totals(connection)
    return EventResults([stake.result(event_id, totals[event_id]) for event_id, stake in stakes.items()], capital)


@attrs.frozen
class _Siblings:
    """The traded markets of a neg-risk event, of which at most one resolves Yes."""

    tokens: list[tuple[str, str]]  # the Yes and No of each
    exhaustive: bool  # exactly one does


def _siblings(connection: sqlite3.Connection, event_id: str, traded: set[str]) -> _Siblings | None:
    """None if the markets that were traded can each resolve either way, whatever the others do."""
    if len(traded) < 2:
        return None
    row = connection.execute("select listing from events where id = ?", [event_id]).fetchone()
    event = EVENT.from_json(row[0]) if row else None
    if not event or not event.neg_risk or not traded <= {market.id for market in event.markets}:
        return None
    tokens = [(market.yes_token, market.no_token) for market in event.markets if market.id in traded]
    return _Siblings(tokens, event.exhaustive and len(tokens) == len(event.markets))


@attrs.define
class _Stake:
    """Follows one event's cash and shares, and the worst and best profit that each trade left possible."""

    _siblings: _Siblings | None
    _trade_began: float  # when the first leg of the latest trade filled
    _cash: int = 0
    _shares: Counter[str] = attrs.Factory(Counter)  # by token
    _tokens: dict[str, set[str]] = attrs.Factory(dict)  # those that were traded, by market
    _worst: int = 0
    _best: int = 0

    def change(self, at: float, market_id: str, token_id: str, shares: int, cash: int) -> None:
        if at - self._trade_began >= LEGS_SECONDS:
            self._end_trade()
            self._trade_began = at
        self._cash += cash
        self._shares[token_id] += shares
        self._tokens.setdefault(market_id, set()).add(token_id)

    def result(self, event_id: str, totals: Totals) -> EventResult:
        self._end_trade()
        profit = totals.profit
        return EventResult(event_id, profit, min(self._worst, profit), max(self._best, profit), open=totals.held > 0)

    def _end_trade(self) -> None:
        least, most = self._sibling_payouts(self._siblings) if self._siblings else self._independent_payouts()
        self._worst = min(self._worst, self._cash + least)
        self._best = max(self._best, self._cash + most)

    def _independent_payouts(self) -> tuple[int, int]:
        least = most = 0
        for traded in self._tokens.values():
            held = [self._shares[token_id] for token_id in traded]
            least += min(held) if len(held) > 1 else 0
            most += max(held)
        return least, most

    def _sibling_payouts(self, siblings: _Siblings) -> tuple[int, int]:
        shares = self._shares
        if_all_lose = sum(shares[no] for _, no in siblings.tokens)
        payouts = [if_all_lose + shares[yes] - shares[no] for yes, no in siblings.tokens]
        if not siblings.exhaustive:
            payouts.append(if_all_lose)
        return min(payouts), max(payouts)
