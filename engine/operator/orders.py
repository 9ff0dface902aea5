"""The operator's own orders. Each is a signal like a strategy's, and passes the same admission.

An outcome has one owner. So an order joins the strategy that is in its outcome already, or the one that it names, and
counts against that one's budget. Any other belongs to `OPERATOR`, which a shard serves as a strategy with no code: its
shares have no stop, no strategy can trade them, and they are paid out like any others.

The signal is made here and not in a shard, so that the order and its act are stored in one commit.
"""

from collections.abc import Iterator

from pm_engine.engine.amounts import CENT, FINEST_TICK, micros, plain
from pm_engine.engine.operator.price_check import check_price
from pm_engine.engine.records.instructions import CancelOrders, OrderPreview, PlaceOrder
from pm_engine.engine.records.markets import Listing, Market
from pm_engine.engine.records.orders import (
    OPERATOR,
    STOP,
    Order,
    OrderType,
    Role,
    Side,
    Signal,
    is_operator_tag,
    operator_tag,
)
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.refusals import Reason, Refusal
from pm_engine.engine.records.terms import RawTerms, Terms, fit_terms
from pm_engine.engine.trading.account import show_account
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.util.structs import asdict

NOT_LISTED = "no open market with that token can be found"


def preview(state: TradingState, asked: PlaceOrder, now: float) -> OrderPreview | None:
    """The order as it would be placed now, or None if its market is not listed."""
    if (signal := _signal(state, asked, "", now)) is None:
        return None
    admission = state.order_manager.admission
    refusal = Refusal(signal.refusal, signal.detail) if signal.refusal else admission.check(signal, [], now)
    position = state.ledger.positions.get(asked.token_id)
    return OrderPreview(
        token_id=signal.token_id,
        label=signal.label,
        strategy=signal.strategy,
        side=signal.side,
        order_type=signal.order_type,
        price=signal.price,
        shares=signal.shares,
        cash=signal.cash,
        fee=state.universe.market(signal.event_id, signal.market_id).fees.charge(signal.price, signal.shares),
        quote=state.shard.quote(signal.token_id),
        held=position.shares if position else 0,
        refusal=refusal,
        notes=[] if refusal else list(_notes(state, signal)),
    )


def place(state: TradingState, asked: PlaceOrder, who: str, now: float) -> tuple[bool, str]:
    if (signal := _signal(state, asked, who, now)) is None:
        return False, f"Nothing changed: {NOT_LISTED}."
    manager = state.order_manager
    for refused in manager.admission.decide([signal], now):
        if refused.signal_id == signal.signal_id:
            signal = refused
        else:  # it had been held, and its strategy has yet to be told
            manager.refused.append(refused)
    if signal.refusal:
        return False, f"Refused ({signal.refusal}): {signal.detail}."
    show_account(state, now)
    return True, f"Ordered {signal.describe()} {signal.label}"


def open_orders(state: TradingState, start: str | None) -> list[Order]:
    """Those whose ids start so, or all."""
    return [order for order in state.ledger.open_orders.values() if order.id.startswith((start or "").lower())]


def cancel(state: TradingState, asked: CancelOrders, who: str, now: float) -> tuple[bool, str]:
    """Only the ledger's orders can be named, so an outside order is never touched."""
    manager, reason = state.order_manager, f"{who} asked"
    start, orders = asked.order_id, open_orders(state, asked.order_id)
    if asked.order_id is None:
        manager.cancel_where(lambda _: True, reason, now)
    elif len(orders) > 1:
        return False, f"Nothing changed: {len(orders)} orders start with {start}. Give more of the id."
    elif not orders:
        return False, f"Nothing changed: {start} is finished, or is not an order of the engine's."
    else:
        manager.cancel(orders[0], reason, now)
    lines = [f"Cancelling {_what(orders)}." if orders else "The engine has no open order."]
    lines += _may_come_back(state, orders)
    if asked.order_id is None and state.config.live:
        lines.append("Any that you placed on Polymarket yourself stay.")
    return True, " ".join(lines)


def _what(orders: list[Order]) -> str:
    return f"{orders[0].describe()} {orders[0].label}" if len(orders) == 1 else f"{len(orders):,} orders"


def _may_come_back(state: TradingState, orders: list[Order]) -> Iterator[str]:
    stops = [order for order in orders if order.role.urgency == STOP and state.is_leaving(order.token_id)]
    placed = [order for order in orders if not is_operator_tag(order.tag) and order not in stops]
    if names := sorted({order.strategy for order in placed if not state.gate.check_halts(order.side)}):
        yield (
            f"{', '.join(names)} may place such an order again at once. "
            "To prevent that, Drain stops new buys, and Halt stops all new orders."
        )
    if stops and not state.gate.check_halts(Side.SELL):
        yield "A stop or an exit that is selling will offer its shares again. Your own exit can be taken back."


def _signal(state: TradingState, asked: PlaceOrder, who: str, now: float) -> Signal | None:
    """If a check that comes before admission fails, it carries the refusal and the terms as they were asked for."""
    token_id, side = asked.token_id, asked.side
    listing = state.universe.listing_of(token_id)
    if listing is None or (market := listing.event.market_of(token_id)) is None:
        return None
    best_bid, best_ask, _, ask_size = state.shard.quote(token_id)
    bid, ask = (None if price is None else micros(price) for price in (best_bid, best_ask))
    taken = ask if side is Side.BUY else bid
    raw_terms = RawTerms(
        side=side,
        order_type=OrderType.GTC if asked.price and not asked.immediate else OrderType.FAK,
        post_only=False,
        price=asked.price or taken or 0,
        shares=asked.shares or (_free_shares(state, token_id) if side is Side.SELL else None),
        cash=asked.cash,
    )
    tick = _tick(market, bid, ask)
    owner = asked.strategy or state.order_manager.admission.owner_of(token_id) or OPERATOR
    checked = (
        _check_engine(state, owner)
        or _check_market(state, side, listing, market, token_id, now)
        or _check_quote(asked, bid, ask)
        or fit_terms(raw_terms, market, tick, ask, {best_ask: ask_size} if best_ask and ask_size else {})
    )
    if isinstance(checked, Terms) and not asked.force_price:
        checked = check_price(side, checked.price, bid, ask, tick) or checked
    entry = Role.DCA if token_id in state.ledger.positions else Role.INITIAL_ENTRY
    signal = Signal(
        signal_id=f"operator-{asked.request_id}",
        strategy=owner if owner in state.order_manager.admission.priorities else OPERATOR,
        event_id=listing.event.id,
        revision=0,
        market_id=market.id,
        token_id=token_id,
        label=market.label(token_id),
        role=entry if side is Side.BUY else Role.TARGET_EXIT,
        tag=operator_tag(asked.request_id),
        reason=f"{who} asked",
        side=side,
        order_type=raw_terms.order_type,
        post_only=False,
        **asdict(checked if isinstance(checked, Terms) else raw_terms.as_asked()),
        created_at=now,
        expires_at=None,
        hook="operator",
        seen_bid=bid,
        seen_ask=ask,
        seen_rank=None,
    )
    return signal if isinstance(checked, Terms) else signal.refused(checked)


def _free_shares(state: TradingState, token_id: str) -> int:
    """What a sale with no size offers. If none is free, it asks for all, and admission says what holds them."""
    position = state.ledger.positions.get(token_id)
    free = position.sellable - state.ledger.reserved_shares(token_id) if position else 0
    return free if free >= CENT or position is None else position.shares


def _tick(market: Market, bid: int | None, ask: int | None) -> int:
    """The listed tick, or a finer one if the quotes show that it has changed since the listing."""
    tick = micros(market.tick)
    while tick > FINEST_TICK and any(price % tick for price in (bid, ask) if price):
        tick = max(tick // 10, FINEST_TICK)
    return tick


def _check_engine(state: TradingState, owner: str) -> Refusal | None:
    if state.phase in (Phase.STARTING, Phase.BOOTSTRAPPING):
        return Refusal(Reason.WARMING_UP, "the engine is still starting")
    if owner not in (owners := state.order_manager.admission.priorities):
        names = ", ".join(name for name in owners if name != OPERATOR) or "none"
        return Refusal(Reason.OTHER_OWNER, f"no strategy called {owner} is running. The strategies are: {names}")
    return None


def _check_market(
    state: TradingState, side: Side, listing: Listing, market: Market, token_id: str, now: float
) -> Refusal | None:
    if market.closed:
        return Refusal(Reason.MARKET_CLOSED, "the venue has closed this market")
    if state.is_leaving(token_id):
        return Refusal(Reason.LEAVING, "a stop or an exit is selling this position")
    if side is Side.SELL:
        position = state.ledger.positions.get(token_id)
        return None if position else Refusal(Reason.NOT_ENOUGH_SHARES, "the engine holds none of this outcome")
    if not market.tradable:
        return Refusal(Reason.NOT_ACCEPTING_ORDERS, "the venue takes no orders in this market")
    if now > listing.entries_until:
        return Refusal(Reason.EXIT_ONLY, "the venue's listing of this event could not be read lately")
    return None


def _check_quote(asked: PlaceOrder, bid: int | None, ask: int | None) -> Refusal | None:
    if asked.side is Side.BUY and bid is None and ask is None:
        return Refusal(Reason.UNTRUSTED_BOOK, "its book is empty, or cannot be trusted just now")
    if asked.price is None and (ask if asked.side is Side.BUY else bid) is None:
        wanted = "ask" if asked.side is Side.BUY else "bid"
        return Refusal(Reason.BAD_PRICE, f"there is no {wanted} to take. Give a price, and the order rests")
    return None


def _notes(state: TradingState, signal: Signal) -> Iterator[str]:
    """What the operator should know before agreeing."""
    bid, ask, bid_size, ask_size = state.shard.quote(signal.token_id)
    buying = signal.side is Side.BUY
    best, size = (ask, ask_size) if buying else (bid, bid_size)
    meets = best is not None and (signal.price >= micros(best) if buying else signal.price <= micros(best))
    rest = "rests until it fills, is cancelled or the engine stops" if signal.order_type.rests else "is cancelled"
    if not meets:
        yield f"Nothing would fill at this price now, so the order {rest}."
    elif size and micros(size) < signal.shares:
        yield f"The best price is for only {plain(micros(size))} shares. What does not fill at once {rest}."
    else:
        yield f"It should fill at once. What does not {rest}."
    if buying and signal.strategy == OPERATOR:
        yield "The shares are yours: no strategy trades this outcome meanwhile, and no stop guards it."
    elif buying:
        yield f"The shares go to {signal.strategy}, under its budget and its stop. It may sell them at once."
    elif signal.strategy != OPERATOR:
        yield f"They are shares of {signal.strategy}, which may buy them again. To prevent that, use exit."
