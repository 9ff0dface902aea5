"""Counts each listed trade once, however many rows tell of it.

A transaction matches one taker's order with one or more makers'. Pages of the Data API that overlap repeat its rows.
Some lists have a row for each maker too, on the other side. The taker's row has all of the shares.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from pm_engine.adapters.polymarket.archives.messages import Message
from pm_engine.engine.records.feed import PriceSample

SENT = attrgetter("sent")


def once_each(messages: Iterable[Message], skipped: Counter[str]) -> Iterator[Message]:
    """The messages are trades that name their transaction, in order of the venue's time."""
    for _, tied in itertools.groupby(messages, SENT):
        transactions = defaultdict[tuple[str, str], list[Message]](list)
        for message in tied:
            transactions[message.transaction, message.market_id or message.bulletin.token_id].append(message)
        for rows in transactions.values():
            yield from _takers(_distinct(rows, skipped), skipped) if rows[1:] else rows


def _distinct(rows: Sequence[Message], skipped: Counter[str]) -> list[Message]:
    """Of equal rows, the one that was received first."""
    first: dict[tuple[object, ...], Message] = {}
    for row in sorted(rows, key=attrgetter("at")):
        trade = row.bulletin
        if first.setdefault((trade.token_id, trade.side, trade.price, trade.size), row) is not row:
            skipped["repeated rows of a trade"] += 1
    return list(first.values())


def _takers(rows: Sequence[Message], skipped: Counter[str]) -> Sequence[Message]:
    """With one maker, both rows have the same size, so the taker's cannot be told. Then only the price is kept."""
    token_id = rows[0].bulletin.token_id
    if len({(row.bulletin.side == "BUY") == (row.bulletin.token_id == token_id) for row in rows}) == 1:
        return rows
    skipped["makers' rows of a trade"] += len(rows) - 1
    largest, second, *_ = sorted(rows, key=lambda row: -row.bulletin.size)
    if largest.bulletin.size == second.bulletin.size:
        skipped["the side and size of a trade whose taker cannot be told from its maker"] += 1
        largest.bulletin = PriceSample(largest.bulletin.token_id, largest.bulletin.price, traded=True)
    return [largest]
