"""Gives followed wallets' fills their ids, and lets each through once, whether RTDS or the Data API tells of it.

Fills have no key of their own. The rows of one transaction, wallet, token and side make a group, and a fill's id is a
hash of its group, its whole shares, and how many rows like it came before. It leaves out the price, the time and the
market's id, which the two sources could round or spell differently.

In doubt, a fill is late or missed, and not told twice:

- RTDS may repeat a frame, so of identical rows it tells only the first. The Data API tells the others.
- The sources could split one order's fills differently. So no more shares of a group are let through than one
  source alone has shown. This holds within a run; across a restart only the ids do.
"""

import hashlib
import math
import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from pm_engine.adapters.polymarket.data_api import LONGEST_LABEL_CHARACTERS
from pm_engine.engine.records.feeds import WalletFill
from pm_engine.engine.records.markets import full_condition_id
from pm_engine.engine.records.orders import Side

REMEMBERED_SECONDS = 3600
REMEMBERED_GROUPS = 20_000
ROUNDING_SHARES = 0.005  # by which a source may round a size
LATEST_SECONDS = 1e11  # a larger timestamp is in milliseconds
FUTURE_SECONDS = 300
_HEX_ID = re.compile(r"0x[0-9a-f]{1,64}")
_TOKEN_ID = re.compile(r"[0-9]{1,78}")


@attrs.frozen
class FillRow:
    """A fill as a source gave it, still without its id."""

    transaction: str
    fill: WalletFill

    @property
    def group(self) -> str:
        return f"{self.transaction} {self.fill.wallet} {self.fill.token_id} {self.fill.side.value}"

    @property
    def whole_shares(self) -> int:
        return math.floor(self.fill.shares + ROUNDING_SHARES)

    def with_id(self, rows_before: int) -> WalletFill:
        """Ids are stored, so a change here would have a running copier told again of its latest fills."""
        key = f"{self.group} {self.whole_shares} {rows_before}"
        return attrs.evolve(self.fill, id=hashlib.blake2b(key.encode(), digest_size=10).hexdigest())


def read_fill_row(row: Any, wallet: str, now: float) -> FillRow | None:
    """None for garbage. `row` is a decoded row of either source, whose fields have the Data API's names."""
    transaction = str(row.transaction_hash).lower()
    market_id = full_condition_id(str(row.condition_id).lower())
    at = trade_time(row.timestamp)
    named = _HEX_ID.fullmatch(transaction) and _HEX_ID.fullmatch(market_id) and _TOKEN_ID.fullmatch(row.token_id)
    if not (named and row.size > 0 and 0 < at <= now + FUTURE_SECONDS):
        return None
    label = " · ".join(part for part in (row.outcome, row.title) if part and isinstance(part, str))
    fill = WalletFill(
        id="",
        wallet=wallet,
        market_id=market_id,
        token_id=row.token_id,
        side=Side(row.side),
        price=round(row.price, 6),
        shares=round(row.size, 6),
        at=at,
        label=label[:LONGEST_LABEL_CHARACTERS],
    )
    return FillRow(transaction, fill)


def trade_time(timestamp: float) -> float:
    return timestamp / 1000 if timestamp > LATEST_SECONDS else timestamp


@attrs.define
class _Group:
    first_heard_at: float
    streamed: list[FillRow] = attrs.Factory(list)  # the different rows from RTDS
    accepted: dict[str, float] = attrs.Factory(dict)  # the shares of each fill, by id
    told: set[str] = attrs.Factory(set)  # the ids that were let through since the followers last changed

    def lets_through(self, fill: WalletFill, shown_shares: float) -> bool:
        """`shown_shares` are all that the fill's source has shown of this group."""
        if fill.id not in self.accepted:
            allowance = shown_shares + ROUNDING_SHARES * (len(self.accepted) + 1)
            if sum(self.accepted.values()) + fill.shares > allowance:
                return False
            self.accepted[fill.id] = fill.shares
        if fill.id in self.told:
            return False
        self.told.add(fill.id)
        return True


class FillLog:
    """What it forgets is let through again, under the same id, and the core then drops it."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.now = now
        self.wallets: frozenset[str] = frozenset()
        self._groups: OrderedDict[str, _Group] = OrderedDict()

    def follow(self, wallets: frozenset[str]) -> None:
        """A new follower may lack a fill that others were told of, so each may now come again."""
        self.wallets = wallets
        for group in self._groups.values():
            group.told.clear()

    def take_streamed(self, row: FillRow) -> list[WalletFill]:
        """The fill of one RTDS frame, if it is new."""
        group = self._group_of(row)
        alike = [each for each in group.streamed if each.whole_shares == row.whole_shares]
        if any((each.fill.shares, each.fill.price) == (row.fill.shares, row.fill.price) for each in alike):
            return []
        group.streamed.append(row)
        fill = row.with_id(len(alike))
        return [fill] if group.lets_through(fill, sum(each.fill.shares for each in group.streamed)) else []

    def take_indexed(self, rows: Sequence[FillRow]) -> list[WalletFill]:
        """The new fills in one reading of the Data API, oldest first. A reading starts at a whole block."""
        shown: dict[str, float] = {}
        for row in rows:
            shown[row.group] = shown.get(row.group, 0) + row.fill.shares
        before: Counter[tuple[str, int]] = Counter()
        fills = []
        for row in sorted(rows, key=lambda row: row.fill.at):
            fill = row.with_id(before[row.group, row.whole_shares])
            before[row.group, row.whole_shares] += 1
            if self._group_of(row).lets_through(fill, shown[row.group]):
                fills.append(fill)
        return fills

    def _group_of(self, row: FillRow) -> _Group:
        groups = self._groups
        if row.group not in groups:
            now = self.now()
            while groups and (
                len(groups) >= REMEMBERED_GROUPS
                or now - next(iter(groups.values())).first_heard_at > REMEMBERED_SECONDS
            ):
                groups.popitem(last=False)
            groups[row.group] = _Group(now)
        return groups[row.group]
