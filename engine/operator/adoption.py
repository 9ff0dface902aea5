"""Brings shares that are in the wallet, but in no position, under a strategy.

The chain says how many there are, and the venue's index what they cost. Nothing is adopted while those two disagree,
or while a trade could still change either. An adoption is one commit, after which the shares are no longer outside.
"""

import hashlib
from collections.abc import Iterable, Sequence

import attrs

from pm_engine.engine.amounts import CENT, MICRO, dollars, micros, plain, worth
from pm_engine.engine.events import AdoptShares, OwnerChosen
from pm_engine.engine.portfolio.holdings import CHAIN_LAG_SECONDS
from pm_engine.engine.records.halts import Cause, HaltKind
from pm_engine.engine.records.instructions import Adopt, AdoptionOffer, fingerprint
from pm_engine.engine.records.ledger import Adoption, IndexedHolding, Position
from pm_engine.engine.records.markets import Event, Market
from pm_engine.engine.records.orders import Lineage, Side, Signal, signal_without_order
from pm_engine.engine.records.reports import TradeStatus
from pm_engine.engine.records.wallet import WalletReading
from pm_engine.engine.trading.listings import follow_as_owner
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.util.structs import replace

GIVE_A_PRICE = "Name it alone and give --price"


class _CannotAdoptError(Exception):
    """Its text says why, and what to do."""


class _NotYetError(_CannotAdoptError):
    """The venue's records usually catch up within seconds."""


def make_offers(
    state: TradingState, asked: Adopt, strategies: Sequence[str], reading: WalletReading
) -> list[AdoptionOffer]:
    """One for each token that was asked for and has outside shares. Shares that have lost are left out."""
    offers = []
    for token_id, balance in reading.balances.items():
        row, event = reading.indexed.get(token_id), reading.events.get(token_id)
        market = event.market_of(token_id) if event else None
        position = state.ledger.positions.get(token_id)
        shares = balance - (position.shares if position else 0)
        if asked.token_id not in (None, token_id) or (market and _payout(market, token_id) == 0):
            continue
        if shares < CENT and not _is_traded_outside(state, token_id):
            continue
        label = market.label(token_id) if market else (row and row.label) or token_id
        offer = AdoptionOffer(token_id=token_id, label=label, shares=max(shares, 0))
        try:
            _check_settled(state, offer, position, reading.at)
            if market is None:
                raise _NotYetError("the venue does not list its market. Try again in a minute")
            if (job := state.payouts.redemptions.get(market.id)) and job.attempts:
                raise _CannotAdoptError("its market is being redeemed. Try again when that is done")
            strategy = _owner(state, token_id, asked, strategies)
            cost, basis = _cost(shares, row, position, asked.price)
            mark = _payout(market, token_id) or (row and row.price) or cost * MICRO // shares
            offers.append(attrs.evolve(offer, strategy=strategy, cost=cost, basis=basis, mark=mark))
        except _CannotAdoptError as obstacle:
            offers.append(attrs.evolve(offer, obstacle=str(obstacle), transient=isinstance(obstacle, _NotYetError)))
    return sorted(offers, key=lambda offer: offer.label)


def adopt(state: TradingState, request: AdoptShares, who: str, now: float) -> tuple[bool, str]:
    """Book the offers that have no obstacle, whose events must be listed. Returns whether all was done, and a text."""
    manager, asked, reading = state.order_manager, request.asked, request.reading
    offers = make_offers(state, asked, request.strategies, reading)
    ready = [offer for offer in offers if not offer.obstacle]
    lines = [f"Not adopted: {offer.label}, as {offer.obstacle}." for offer in offers if offer.obstacle]
    if asked.agreed and asked.agreed != fingerprint(offers):
        return False, "Nothing changed: the wallet is no longer as you were shown. Run `pm-engine adopt` again."
    if asked.token_id and not offers:
        return False, "Nothing changed: the wallet has no outside shares of that outcome, or they have lost."
    with manager.losses.adopting([offer.token_id for offer in ready], now):
        for offer in ready:
            _book(state, offer, reading, who, now)
    done = len(ready) == len(offers)
    if done:
        manager.lift_cause(HaltKind.DRAIN, Cause.OTHER_STORE, f"{who} adopted its shares", now)
    if ready:
        shares, cost = sum(offer.shares for offer in ready), sum(offer.cost for offer in ready)
        lines.insert(0, f"Adopted {plain(shares)} shares at a cost of {dollars(cost)}. Positions: {len(ready):,}.")
        lines += _warnings(state, ready)
    elif done:
        lines.append("The wallet has no outside shares to adopt.")
    lines.append(f"Halts in force: {', '.join(state.gate.halts) or 'none'}.")
    return done, "\n".join(lines)


def _is_traded_outside(state: TradingState, token_id: str) -> bool:
    """Whether a trade that is not the engine's has yet to settle."""
    trades = state.order_manager.holdings.outside_trades
    ended = {trade.trade_id for trade in trades if trade.settlement is not TradeStatus.MATCHED}
    return any(trade.wallet_token == token_id and trade.trade_id not in ended for trade in trades)


def _check_settled(state: TradingState, offer: AdoptionOffer, position: Position | None, read_at: float) -> None:
    """Shares that an order of ours brought must never be adopted as well as booked."""
    manager, token_id = state.order_manager, offer.token_id
    unconfirmed = any(fill.token_id == token_id for fill in state.ledger.unsettled)
    unconfirmed = unconfirmed or bool(state.ledger.operations_on(token_id))
    changed = position is not None and read_at - position.changed_at < CHAIN_LAG_SECONDS
    surely_outside = manager.holdings.outside.shares.get(token_id, 0)
    if unconfirmed or changed or surely_outside != offer.shares or _is_traded_outside(state, token_id):
        raise _NotYetError("a trade in it may not have settled. Try again in a minute")


def _owner(state: TradingState, token_id: str, asked: Adopt, strategies: Sequence[str]) -> str:
    """An outcome has one owner, so shares join the strategy that is in it already."""
    for stake in state.ledger.stakes():
        if stake.token_id == token_id and not (isinstance(stake, Position) and stake.dust):
            if asked.token_id and asked.strategy not in (None, stake.strategy):
                raise _CannotAdoptError(f"{stake.strategy} is already in this outcome, and only it can take them")
            return stake.strategy
    if asked.strategy is None and len(strategies) == 1:
        return strategies[0]
    if asked.strategy is None or asked.strategy not in strategies:
        raise _CannotAdoptError(f"--strategy must name its owner, one of: {', '.join(strategies)}")
    return asked.strategy


def _cost(shares: int, row: IndexedHolding | None, position: Position | None, price: int | None) -> tuple[int, str]:
    """The cost of the outside shares with fees, and its basis. The index knows only the wallet's shares as a whole."""
    own_shares, own_cost = (position.shares, position.cost) if position else (0, 0)
    if price is not None:
        return worth(shares, price), "the price that the operator gave"
    if row is None or abs(row.shares - shares - own_shares) >= CENT:
        listed = plain(row.shares if row else 0)
        raise _NotYetError(
            f"the venue's records show {listed} of the wallet's {plain(shares + own_shares)} shares. "
            f"Try again in a minute. If it lasts: {GIVE_A_PRICE.lower()}"
        )
    if row.cost is None or not row.shares:
        raise _CannotAdoptError(f"the venue has no record of what it cost. {GIVE_A_PRICE}")
    if row.ever_bought is None or row.ever_bought - row.shares >= CENT:
        return row.cost * shares // row.shares, "the venue's average cost for the wallet, which has also sold some"
    if row.cost <= own_cost:
        raise _CannotAdoptError(f"the venue's cost covers only the engine's own shares. {GIVE_A_PRICE}")
    return row.cost - own_cost, "the cost in the venue's records" + (", less the engine's own" if position else "")


def _payout(market: Market, token_id: str) -> int | None:
    return micros(market.payouts[market.token_ids.index(token_id)]) if market.payouts else None


def _book(state: TradingState, offer: AdoptionOffer, reading: WalletReading, who: str, now: float) -> None:
    manager, token_id = state.order_manager, offer.token_id
    event = reading.events[token_id]
    market = event.market_of(token_id)
    assert market
    if position := state.ledger.positions.get(token_id):
        lineage, position_id = replace(position, strategy=offer.strategy).fields_of(Lineage), position.id
    else:
        digest = hashlib.sha256(f"{token_id} {now}".encode()).hexdigest()[:16]
        signal = _signal(f"adopt-{digest}", offer, event, market, who, now)
        state.journal.save(signal)
        lineage, position_id = signal.fields_of(Lineage), f"p-{digest}"
        if manager.admission.cap:
            manager.admission.cap.exempt(position_id)
    adoption = Adoption(
        **lineage, position_id=position_id, shares=offer.shares, cash=offer.cost, basis=offer.basis, who=who, at=now
    )
    state.ledger.adopt(adoption, offer.mark)
    manager.holdings.adopted(token_id)
    follow_as_owner(state, OwnerChosen(offer.strategy, event.id, reading.states), now)


def _signal(signal_id: str, offer: AdoptionOffer, event: Event, market: Market, who: str, now: float) -> Signal:
    lineage = Lineage(
        signal_id=signal_id,
        strategy=offer.strategy,
        event_id=event.id,
        revision=0,
        market_id=market.id,
        token_id=offer.token_id,
        label=offer.label,
    )
    return signal_without_order(lineage, offer.shares, offer.cost, "adopt", f"adopted by {who}", now)


def _warnings(state: TradingState, adopted: Sequence[AdoptionOffer]) -> Iterable[str]:
    manager = state.order_manager
    if (exposure := state.ledger.exposure) > (limit := manager.admission.limits.max_total):
        yield f"{dollars(exposure)} is now at stake, past the max_total of {dollars(limit)}, so no buy will pass."
    offered = {order.token_id for order in manager.holdings.outside.orders if order.side == Side.SELL}
    for offer in adopted:
        if offer.token_id in offered:
            yield f"A sell that is not the engine's holds shares of {offer.label}. Cancel it, or exits will be refused."
    if left := sum(shares >= CENT for shares in manager.holdings.outside.shares.values()):
        yield f"Holdings that are still outside, and count against no limit: {left:,}."
