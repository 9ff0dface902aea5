"""Turns a buy or sell into a signal, checked against its market and sized for the venue, and a stop into its rule.

A signal also records the hook that made it and the quote that the hook saw, for `explain`.
"""

from datetime import datetime, timedelta

from pm_engine.engine.amounts import micros, parse_micros
from pm_engine.engine.market_data.book import Book
from pm_engine.engine.records.orders import OrderType, Role, Side, Signal
from pm_engine.engine.records.refusals import Reason, Refusal
from pm_engine.engine.records.stops import StopRule, default_exit_floor
from pm_engine.engine.records.terms import RawTerms, Terms, fit_terms
from pm_engine.engine.strategy.intents import Buy, Exit, Sell, Stop, storable
from pm_engine.engine.strategy.views import EventState
from pm_engine.engine.util.structs import asdict

# The venue wants an expiry three minutes off, and ends the order one minute before it.
MIN_LIFETIME_SECONDS = 120
MAX_LIFETIME_SECONDS = 366 * 86_400


def make_signal(
    intent: Buy | Sell,
    book: Book,
    event_state: EventState,
    *,
    signal_id: str,
    strategy: str,
    hook: str,
    buy_refusal: Refusal | None,
) -> Signal:
    """The signal for an intent. If a check fails, it carries the refusal and the terms as they were asked for.

    `buy_refusal` is why this strategy may not buy here, if it may not.
    """
    now = event_state.shard_state.now
    outcome = intent.outcome
    raw_terms = raw_terms_of(intent)
    lifetime = _seconds_to_live(intent, now)
    ask = None if outcome.ask is None else micros(outcome.ask)
    checked = (
        check_market(raw_terms.side, book, event_state, buy_refusal)
        or _check_lifetime(lifetime)
        or fit_terms(raw_terms, book.market, micros(book.tick), ask, book.asks)
    )
    refusal = checked if isinstance(checked, Refusal) else None
    terms = checked if isinstance(checked, Terms) else raw_terms.as_asked()
    return Signal(
        signal_id=signal_id,
        strategy=strategy,
        event_id=event_state.listing.event.id,
        revision=event_state.revision,
        market_id=book.market.id,
        token_id=book.token_id,
        label=book.market.label(book.token_id),
        role=Role(intent.role),
        tag=storable(intent.tag),
        reason=storable(intent.reason),
        side=raw_terms.side,
        order_type=raw_terms.order_type,
        post_only=raw_terms.post_only,
        **asdict(terms),
        created_at=now,
        expires_at=None if lifetime is None or refusal else now + lifetime,
        hook=hook,
        seen_bid=None if outcome.bid is None else micros(outcome.bid),
        seen_ask=ask,
        seen_rank=outcome.rank,
        refusal=refusal.reason if refusal else None,
        detail=refusal.detail if refusal else "",
    )


def make_stop_rule(intent: Stop | Exit, strategy: str) -> StopRule | None:
    """The rule for an intent, or None if it lifts the stop. An `Exit` is a stop that has already fired."""
    outcome = intent.outcome
    if isinstance(intent, Stop):
        if intent.below is None:
            return None
        below = intent.below
        role = Role.STOP_EXIT
        patience = intent.patience
        latched = ""
    else:
        below = 0
        role = Role(intent.role)
        patience = 0
        latched = storable(intent.reason) or "the strategy asked"
    if intent.floor is not None:
        floor = intent.floor
    elif below:
        floor = below / 2
    else:
        floor = default_exit_floor(outcome.bid, outcome.ask, outcome.cost / max(outcome.held, 0.01))
    return StopRule(
        token_id=outcome.token_id,
        event_id=outcome.event.id,
        strategy=strategy,
        label=outcome.market.label(outcome.token_id),
        below=below,
        role=role,
        order_type=OrderType(intent.order_type),
        slippage=intent.slippage,
        floor=max(float(floor), outcome.tick),
        patience=patience,
        max_fee=intent.max_fee and float(intent.max_fee),
        min_price=intent.min_price or None,
        latched=latched,
    )


def raw_terms_of(intent: Buy | Sell) -> RawTerms:
    if isinstance(intent, Buy):
        side = Side.BUY
        shares = intent.shares
        cash = intent.cash
    else:
        side = Side.SELL
        shares = intent.outcome.sellable if intent.shares is None else intent.shares
        cash = None
    return RawTerms(
        side=side,
        order_type=intent.kind,
        post_only=bool(intent.post_only),
        price=parse_micros(intent.price),
        shares=None if shares is None else parse_micros(shares),
        cash=None if cash is None else parse_micros(cash),
    )


def _seconds_to_live(intent: Buy | Sell, now: float) -> float | None:
    if isinstance(intent.expires, datetime):
        return round(intent.expires.timestamp() - now, 3)  # ctx.now is rounded to microseconds
    if isinstance(intent.expires, timedelta):
        return intent.expires.total_seconds()
    return intent.expires


def _check_lifetime(lifetime: float | None) -> Refusal | None:
    if lifetime is None or MIN_LIFETIME_SECONDS <= lifetime <= MAX_LIFETIME_SECONDS:
        return None
    return Refusal(Reason.BAD_EXPIRY, f"it expires in {lifetime:g} s; the range is {MIN_LIFETIME_SECONDS} s to a year")


def check_market(side: Side, book: Book, event_state: EventState, buy_refusal: Refusal | None) -> Refusal | None:
    """Why the market's state rules out this order, if it does.

    A sell is refused only in a closed market: its limit price protects it, however little we know of the book.
    """
    if book.market.closed:
        return Refusal(Reason.MARKET_CLOSED, "the venue has closed this market")
    if side is Side.SELL:
        return None
    if buy_refusal:
        return buy_refusal
    if not book.market.tradable:
        return Refusal(Reason.NOT_ACCEPTING_ORDERS, "the venue takes no orders in this market")
    if event_state.shard_state.now > event_state.listing.entries_until:
        return Refusal(Reason.EXIT_ONLY, "no recent discovery pass has listed this event")
    if not book.trusted:
        return Refusal(Reason.UNTRUSTED_BOOK, book.trouble or "the book disagrees with the venue's best prices")
    return None
