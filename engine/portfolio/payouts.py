"""Turns positions in resolved markets into cash. On paper that is one step. Live, the chain must prove the payout.

The proof has two parts: the winning shares have left the wallet (`shares_gone`), and the receipts of the transactions
that redeemed them show the cash that was owed (`book`). A confirmed transaction alone proves nothing, as it may have
burnt and paid nothing. Nor does the wallet's cash, which a deposit also moves. It does not matter who redeemed: the
engine, the venue's auto-redeem or the owner.

Each look at a live market that is `due` takes these steps, once the chain has its result:

1. If the winning shares are gone and the receipts cover them, `book` closes the positions. If the receipts still fall
   short after five minutes, it raises an alert, and only the operator can write the difference off.
2. `short_positions` names the positions that have lost shares in some other way, for the caller to book.
3. `close_worthless` closes the positions that are worth under a cent, which need no transaction.
4. `plan` says to redeem, unless there is an obstacle or the last attempt is too recent. The attempt is
   counted in the market's `Redemption` and queued as an operation, and `ran` or `failed` takes in its result.

The owner's own shares are redeemed only at the operator's request.

Only settled shares are paid out, and only once the market's orders have ended. A trade that is slow to settle holds up
its market for half a minute. After that the settled shares go ahead, and the `Redemption` stays open: if the trade's
shares come, they are redeemed in their turn. It records how much of its receipts is booked, so no cash counts twice.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

import attrs

from pm_engine.engine.amounts import CENT, dollars, micros, plain, worth
from pm_engine.engine.journal import Journal
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.portfolio.backlog import WorkBudget
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.chain import WalletMoves
from pm_engine.engine.records.instructions import Redeem
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.wallet import Redemption, is_paid
from pm_engine.engine.util.backoff import backoff_seconds
from pm_engine.engine.util.timed import NEVER, NEXT_TICK

POSITIONS_PER_CYCLE = 20  # live, where each costs requests
QUICK_LOOK_SECONDS = 3  # between looks at a market in which a change is likely
SLOW_LOOK_SECONDS = 30
QUICK_LOOKS_FOR_SECONDS = 90  # after shares are found missing
FIRST_RETRY_SECONDS = 120
LONGEST_RETRY_SECONDS = 3600
ATTEMPTS_BEFORE_ALERT = 3
PROOF_WAIT_SECONDS = 300  # for the receipts of shares that are gone, before an alert
STUCK_TRADE_SECONDS = 600  # for a trade in a closed market to settle, before an alert
AUTO_REDEEM_WAIT_SECONDS = 1800  # for the venue to redeem what the engine cannot, before an alert
UNSETTLED_WAIT_SECONDS = 30  # for which an unsettled trade holds up the payout of the settled shares
TRANSACTIONS_KEPT = 10


class PayoutManager:
    def __init__(
        self,
        journal: Journal,
        ledger: Ledger,
        universe: Universe,
        work: WorkBudget,
        stored: Iterable[Redemption],
        *,
        live: bool,
    ) -> None:
        self.redemptions = {redemption.market_id: redemption for redemption in stored}
        self.backlog = work.backlog("settlement", POSITIONS_PER_CYCLE if live else None)
        self.looking = False  # a cycle of looks is under way
        self._journal = journal
        self._ledger = ledger
        self._universe = universe
        self._live = live
        self._look_at: dict[str, float] = {}  # by market, when its next look is due
        self._gone_since: dict[str, float] = {}  # by market, when shares were first found missing
        self._left_to_venue_since: dict[str, float] = {}  # by market, when the wait for auto-redeem began
        self._asked: dict[str, Redeem] = {}  # by market, the operator's request until it is acted on

    def notice(self, market: Market) -> None:
        """Queue the market's positions for payout, if it is resolved.

        Live, it need only be closed, as the chain may know its result before any listing does.
        """
        if market.payouts or (self._live and market.closed):
            for position in self._positions(market):
                self.backlog.add(position.token_id, position.opened_at)

    def announced(self, market_id: str, transaction: str, now: float) -> None:
        """Note a transaction that the venue says has redeemed the market, which we may not yet know to be resolved."""
        if (event_id := self._universe.event_of(market_id)) is None:
            return
        market = self._universe.market(event_id, market_id)
        if held := self._positions(market):
            self._add_transactions(self._record_of(market, now), [transaction])
            for position in held:
                self.backlog.add(position.token_id, position.opened_at)
            self.look_now(market_id)

    def look_now(self, market_id: str) -> None:
        self._look_at.pop(market_id, None)

    def still_open(self, market: Market) -> None:
        """Drop the operator's request for a market that has no result yet: it was meant for resolved ones."""
        self._asked.pop(market.id, None)

    def pay_out_on_paper(self, now: float) -> None:
        for position, market in self._visit(now):
            self._close(position, market, now)

    def due_on_paper(self, ticked_at: float) -> float:
        """Only an unsettled fill, or a backlog that takes several cycles, can make a payout wait for time alone."""
        waits = len(self.backlog) > self.backlog.budget or (self.backlog and self._ledger.unsettled)
        return NEXT_TICK if waits else NEVER

    def due(self, now: float) -> list[Market]:
        """The live markets to look at in this cycle."""
        self._alert_stuck_trades(now)
        self._end_jobs_without_positions(now)
        markets: dict[str, Market] = {}
        for _, market in self._visit(now):
            if now >= self._look_at.get(market.id, -math.inf):
                markets[market.id] = market
        for market in markets.values():
            pause = QUICK_LOOK_SECONDS if self._expects_change(market, now) else SLOW_LOOK_SECONDS
            self._look_at[market.id] = now + pause
        return list(markets.values())

    def close_worthless(self, market: Market, now: float) -> bool:
        """Close the positions that are worth under a cent. Returns whether any are left to redeem now."""
        if self._in_flux(market, now):
            return False
        for position in self._held(market):
            if _value(market, position.token_id, position.sellable) < CENT:
                self._close(position, market, now)
        return bool(self._held(market))

    def shares_gone(self, market: Market, balances: Mapping[str, int]) -> bool:
        """Whether the winning shares have left the wallet.

        After an attempt of ours, the owner's shares are expected to remain. Before one, any that remain count as ours.
        """
        record = self.redemptions.get(market.id)
        kept = record.outside if record and record.attempts else {}
        winners = [held.token_id for held in self._held(market) if _value(market, held.token_id, held.sellable) >= CENT]
        if not winners:
            return False
        return all(balances[token_id] - kept.get(token_id, 0) < CENT for token_id in winners)

    def short_positions(self, market: Market, balances: Mapping[str, int], now: float) -> list[Position]:
        """The positions from which someone else has taken shares. After an attempt of ours, that cannot be told."""
        record = self.redemptions.get(market.id)
        if self._in_flux(market, now) or (record and record.attempts):
            return []
        return [held for held in self._held(market) if held.sellable - balances[held.token_id] >= CENT]

    def missed_for(self, market: Market, now: float) -> float:
        """The seconds since shares of this market were first found missing. The first call starts that count."""
        return now - self._gone_since.setdefault(market.id, now)

    def misses_shares(self, market_id: str) -> bool:
        """Whether shares of this market have been found missing, and are not yet booked."""
        return market_id in self._gone_since

    def waits_for_venue(self, market_id: str, now: float) -> bool:
        """Whether the engine cannot redeem this market, and the venue's auto-redeem may still come."""
        return now - self._left_to_venue_since.get(market_id, -math.inf) < AUTO_REDEEM_WAIT_SECONDS

    def has_failed(self, record: Redemption, started_at: float) -> bool:
        """Whether the store shows a failed attempt: it has had a second, or that of an earlier run came to nothing."""
        under_way = any(each.market_id == record.market_id for each in self._ledger.operations.values())
        fruitless = record.at < started_at and not (record.transactions or under_way)
        return record.attempts > 1 or (record.attempts == 1 and fruitless)

    def receipts_needed(self, market: Market) -> int:
        """The cash that the market's receipts must show in all, with what has been booked of them already."""
        record = self.redemptions.get(market.id)
        return self._owed(market) + (record.booked if record else 0)

    def held_for(self, market: Market, now: float) -> float:
        """The seconds since the engine's first share of the market was bought."""
        return now - min((position.opened_at for position in self._held(market)), default=now)

    def book(self, market: Market, receipts: Mapping[str, int], now: float) -> bool:
        """Book the payout of shares that are gone, if the receipts prove it. Returns whether it was booked.

        `receipts` has the cash that each transaction paid for this market's shares.
        """
        if self._in_flux(market, now) or not self._held(market):
            return False
        owed = self._owed(market)
        received = sum(receipts.values())
        if record := self.redemptions.get(market.id):
            received = max(received - record.booked, 0)
        if is_paid(received, owed):
            self._close_all(market, min(received, owed), receipts, "redeemed", now)
            return True
        asked = self._asked.pop(market.id, None)
        if self.missed_for(market, now) < PROOF_WAIT_SECONDS:
            return False
        if asked and asked.write_off:
            self._close_all(market, received, receipts, "its payout did not come in full", now)
            return True
        text = (
            f"The shares of {market.question} are gone, but only {dollars(received)} of {dollars(owed)} came. "
            "If the rest will not come, book it as a loss with `pm-engine redeem --write-off`, while the engine runs."
        )
        self._journal.alert(Alert(AlertCode.PAYOUT_MISSING, text, now, subject=market.id))
        return False

    def book_part(
        self, market: Market, position: Position, shares: int, receipts: Mapping[str, int], now: float
    ) -> bool:
        """Book some of a position's shares as redeemed, if the receipts prove it. Returns whether they do."""
        record = self._record_of(market, now)
        owed = _value(market, position.token_id, shares)
        received = max(sum(receipts.values()) - record.booked, 0)
        if not receipts or (owed and not is_paid(received, owed)):
            return False
        cash = min(received, owed)
        self._put(attrs.evolve(record, booked=record.booked + cash))
        self._ledger.dispose(position, shares, cash, "redeemed" if owed else "it lost", now)
        return True

    def book_attempt(self, market: Market, moves: WalletMoves, receipts: Mapping[str, int], now: float) -> bool:
        """Book an attempt that took only part of the positions, as they have grown since. Returns whether it did.

        `moves` are those of its transaction, which must be the only one of the `receipts` that is not booked. The
        redemption of the rest then begins anew.
        """
        cash = receipts[moves.transaction]
        held = {position.token_id: position for position in self._held(market)}
        taken = {token_id: -change for token_id, change in moves.shares.items() if token_id in held and change}
        values = {token_id: _value(market, token_id, shares) for token_id, shares in taken.items()}
        if (
            self._in_flux(market, now)
            or cash != sum(receipts.values()) - self._record_of(market, now).booked
            or cash != sum(values.values())
            or not all(0 < shares <= held[token_id].sellable for token_id, shares in taken.items())
        ):
            return False
        self._keep_job_open(market, cash, receipts, now)
        for token_id, shares in taken.items():
            cause = "redeemed" if values[token_id] else "it lost"
            self._ledger.dispose(held[token_id], shares, values[token_id], cause, now)
        return True

    def our_shares(
        self, market: Market, balances: Mapping[str, int], known_outside: Mapping[str, int]
    ) -> dict[str, int]:
        """By token, the shares to redeem: the settled ones, and those of unsettled trades that the balance shows.

        The chain can show a trade before the venue reports it settled. `known_outside` are the owner's shares.
        """
        ours = {}
        for position in self._positions(market):
            token_id = position.token_id
            surplus = max(balances[token_id] - known_outside.get(token_id, 0) - position.sellable, 0)
            ours[token_id] = position.sellable + min(surplus, position.unsettled + position.selling)
        return ours

    def plan(
        self,
        market: Market,
        balances: Mapping[str, int],
        ours: Mapping[str, int],
        obstacle: str,
        now: float,
        *,
        left_to_venue: bool,
    ) -> bool:
        """Whether to redeem now, in which case the attempt is counted.

        `ours` are from `our_shares`. `obstacle` is what the wallet lacks to redeem, if anything, and `left_to_venue`
        says that it relies on auto-redeem.
        """
        if self._in_flux(market, now) or not self._held(market):
            return False
        record = self._record_of(market, now)
        asked = self._asked.pop(market.id, None)
        outside = Counter(_owners_winning_shares(market, balances, ours))
        if record.attempts:  # after one, ours may have left, so the balances show only the least that is the owner's
            outside |= Counter(record.outside)
        record = attrs.evolve(record, outside=dict(outside))
        if market.version == "v1" and asked and asked.with_outside:
            record = attrs.evolve(record, outside={})
        obstacle = obstacle or _risk_to_owners_shares(market, record, asked)
        if obstacle:
            self._hold(record, obstacle, now, left_to_venue=left_to_venue)
            return False
        if asked is None and _too_soon_to_retry(record, now):
            return False
        self._put(attrs.evolve(record, attempts=record.attempts + 1, obstacle="", at=now))
        return True

    def is_asked_for(self, market: Market) -> bool:
        """Whether the operator's request to redeem the market waits to be acted on."""
        return market.id in self._asked

    def is_redeeming(self, market: Market) -> bool:
        """Whether an attempt is queued, or may still run."""
        return any(operation.kind == "redeem" for operation in self._operations(market))

    def ran(self, market_id: str, transaction: str, now: float) -> None:
        """Take in an attempt's transaction. It books nothing: the next look checks the balances and the receipts."""
        if (record := self.redemptions.get(market_id)) is None:
            return
        self._add_transactions(record, [transaction])
        self.look_now(market_id)
        if record.attempts >= ATTEMPTS_BEFORE_ALERT and record.transactions:
            self.failed(market_id, f"{record.attempts} attempts have left its shares where they were", now)

    def failed(self, market_id: str, cause: str, now: float) -> None:
        if record := self.redemptions.get(market_id):
            text = f"{record.label} is not redeemed yet: {cause}. It will be tried again."
            self._journal.alert(Alert(AlertCode.REDEMPTION_FAILED, text, now, subject=market_id))

    def request_redemption(self, request: Redeem) -> int:
        """Take the operator's request to try every queued market now. Returns how many markets that is."""
        positions = (self._ledger.positions.get(token_id) for token_id in self.backlog)
        self._asked = {position.market_id: request for position in positions if position}
        self._look_at.clear()
        return len(self._asked)

    def _visit(self, now: float) -> list[tuple[Position, Market]]:
        """This cycle's share of the backlog: those of its positions that can be paid out now, with their markets."""
        visits = []
        for token_id in self.backlog.take():
            if position := self._ledger.positions.get(token_id):
                market = self._universe.market(position.event_id, position.market_id)
                if _is_payable(position) and not self._in_flux(market, now):
                    visits.append((position, market))
            else:
                self.backlog.remove(token_id)
        return visits

    def _alert_stuck_trades(self, now: float) -> None:
        for fill in self._ledger.unsettled:
            if now - fill.at >= STUCK_TRADE_SECONDS and self._universe.market(fill.event_id, fill.market_id).closed:
                text = (
                    f"A {fill.side} of {plain(fill.shares)} {fill.label} has not settled in "
                    f"{STUCK_TRADE_SECONDS // 60} minutes, so the payout of those shares waits for the venue's "
                    "word on that trade. Other payouts go on."
                )
                self._journal.alert(Alert(AlertCode.CANNOT_REDEEM, text, now, subject=fill.trade_id))

    def _positions(self, market: Market) -> list[Position]:
        return [position for token_id in market.token_ids if (position := self._ledger.positions.get(token_id))]

    def _held(self, market: Market) -> list[Position]:
        """The market's positions, less those that only wait for a trade to settle."""
        return [position for position in self._positions(market) if _is_payable(position)]

    def _operations(self, market: Market) -> list[Operation]:
        return [operation for token_id in market.token_ids for operation in self._ledger.operations_on(token_id)]

    def _in_flux(self, market: Market, now: float) -> bool:
        """Whether what is owed may still change: an order or operation is open, or a recent fill is unsettled."""
        if any(self._ledger.orders_on(token_id) for token_id in market.token_ids):
            return True
        if any(operation.kind != "redeem" for operation in self._operations(market)):
            return True
        # A convert also brings the Yes of unlisted outcomes, which it does not name.
        converting = {each.event_id for each in self._ledger.operations.values() if each.kind == "convert"}
        if any(held.event_id in converting and held.token_id == market.yes_token for held in self._positions(market)):
            return True
        if not any(_is_settling(position) for position in self._positions(market)):
            return False
        fills = (fill for fill in self._ledger.unsettled if fill.market_id == market.id)
        return any(now - fill.at < UNSETTLED_WAIT_SECONDS for fill in fills)

    def _owed(self, market: Market) -> int:
        return sum(_value(market, position.token_id, position.sellable) for position in self._held(market))

    def _expects_change(self, market: Market, now: float) -> bool:
        """Whether a look in a few seconds is likely to find a change."""
        record = self.redemptions.get(market.id)
        if not market.payouts or (record and record.obstacle):
            return False
        return now - self._gone_since.get(market.id, now) < QUICK_LOOKS_FOR_SECONDS

    def _record_of(self, market: Market, now: float) -> Redemption:
        event_id = self._positions(market)[0].event_id
        return self.redemptions.get(market.id) or Redemption(market.id, event_id, market.question, at=now)

    def _add_transactions(self, record: Redemption, transactions: Iterable[str]) -> None:
        if new := [each for each in transactions if each not in record.transactions]:
            self._put(attrs.evolve(record, transactions=(*record.transactions, *new)[-TRANSACTIONS_KEPT:]))

    def _close_all(self, market: Market, cash: int, receipts: Mapping[str, int], cause: str, now: float) -> None:
        """Share out the cash that came among the market's positions, by what each was owed."""
        if any(_is_settling(position) for position in self._positions(market)):
            self._keep_job_open(market, cash, receipts, now)
        owed = self._owed(market)
        for position in self._held(market):
            if value := _value(market, position.token_id, position.sellable):
                part = cash * value // owed
                cash -= part  # both shrink, so the last position gets what rounding has left
                owed -= value
                self._dispose(position, market, part, cause, now)
            else:
                self._close(position, market, now)

    def _keep_job_open(self, market: Market, cash: int, receipts: Mapping[str, int], now: float) -> None:
        """Record the cash as booked, and reset the attempts for the shares that are left or may still come."""
        record = self._record_of(market, now)
        record = attrs.evolve(record, booked=record.booked + cash, attempts=0, obstacle="", outside={})
        self._put(record)
        self._add_transactions(record, [transaction for transaction, paid in receipts.items() if paid])
        self._gone_since.pop(market.id, None)

    def _close(self, position: Position, market: Market, now: float) -> None:
        """Close a position at its payout, for which no receipt is needed: it is on paper, or worth under a cent."""
        value = _value(market, position.token_id, position.sellable)
        if value >= CENT:
            self._dispose(position, market, value, "redeemed", now)
        else:
            self._dispose(position, market, 0, "too little to redeem" if value else "it lost", now)

    def _dispose(self, position: Position, market: Market, cash: int, cause: str, now: float) -> None:
        self._ledger.dispose(position, position.sellable, cash, cause, now)
        if position.token_id not in self._ledger.positions:
            self.backlog.remove(position.token_id)
        if not self._positions(market):
            self._end_job(market.id, now)

    def _end_jobs_without_positions(self, now: float) -> None:
        """End the redemptions whose positions closed in some other way, as by a failed trade or a sale by hand."""
        if self.redemptions:
            held = {position.market_id for position in self._ledger.positions.values()}
            for market_id in sorted(self.redemptions.keys() - held):
                self._end_job(market_id, now)

    def _end_job(self, market_id: str, now: float) -> None:
        if record := self.redemptions.get(market_id):
            self._put(attrs.evolve(record, done=True, obstacle="", at=now))
        for memory in (self.redemptions, self._look_at, self._gone_since, self._left_to_venue_since, self._asked):
            memory.pop(market_id, None)

    def _hold(self, record: Redemption, obstacle: str, now: float, *, left_to_venue: bool) -> None:
        """Show the obstacle at once, and alert once. An alert waits while the venue's auto-redeem may still come."""
        if obstacle == record.obstacle:
            return
        if left_to_venue:
            self._left_to_venue_since.setdefault(record.market_id, now)
            if self.waits_for_venue(record.market_id, now):
                waiting = f"it waits for Polymarket's auto-redeem, as {obstacle}"
                if waiting != record.obstacle:
                    self._put(attrs.evolve(record, obstacle=waiting))
                return
        self._put(attrs.evolve(record, obstacle=obstacle))
        text = f"{record.label} is redeemable, but {obstacle}."
        self._journal.alert(Alert(AlertCode.CANNOT_REDEEM, text, now, subject=obstacle))

    def _put(self, record: Redemption) -> None:
        self.redemptions[record.market_id] = record
        self._journal.publish(record)


def _is_settling(position: Position) -> bool:
    return bool(position.unsettled or position.selling)


def _is_payable(position: Position) -> bool:
    """False while all that is left of the position waits for a trade to settle."""
    return position.sellable > 0 or not _is_settling(position)


def _owners_winning_shares(market: Market, balances: Mapping[str, int], ours: Mapping[str, int]) -> dict[str, int]:
    """By token, the wallet's shares beyond ours, where they pay at least a cent."""
    winning = {}
    for token_id, balance in balances.items():
        shares = max(balance - ours.get(token_id, 0), 0)
        if _value(market, token_id, shares) >= CENT:
            winning[token_id] = shares
    return winning


def _risk_to_owners_shares(market: Market, record: Redemption, asked: Redeem | None) -> str:
    """How an attempt now could redeem the owner's shares unasked, or "" if it could not."""
    if not record.outside:
        return ""
    if market.version == "v1":  # its redemption burns all that the wallet holds
        return (
            f"it would also redeem {plain(sum(record.outside.values()))} shares that are not the engine's. "
            "`pm-engine redeem --with-outside` allows that"
        )
    if record.attempts and asked is None:  # someone else may have redeemed ours since, which the balance cannot show
        return "a second try could take shares that are not the engine's. `pm-engine redeem` tries"
    return ""


def _too_soon_to_retry(record: Redemption, now: float) -> bool:
    if not record.attempts:
        return False
    return now - record.at < backoff_seconds(FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS, record.attempts)


def _value(market: Market, token_id: str, shares: int) -> int:
    """What these shares pay, in a resolved market."""
    assert market.payouts
    return worth(shares, micros(market.payouts[market.token_ids.index(token_id)]))
