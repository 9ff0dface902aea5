"""The troubles that can be read from the engine's state, whatever alerts were raised."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from pm_engine.engine.amounts import dollars, plain
from pm_engine.engine.execution.reconciler import SLOW_TRADE_SECONDS
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.halts import Cause, HaltKind
from pm_engine.engine.records.health import Feed
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.trouble_kinds import HALT_CODES, trouble
from pm_engine.engine.records.troubles import StateCode, Trouble, TroubleCode
from pm_engine.engine.records.wallet import Redemption
from pm_engine.engine.risk.pairing import unpaired_exposure
from pm_engine.engine.trading.state import TradingState

PRICES_GRACE_SECONDS = 4  # a market socket that connects again within this time is not shown as down
FEED_GRACE_SECONDS = 10  # nor is any other feed within this
RESTRICTION_GRACE_SECONDS = 5  # after one lapses, for the next order to find out whether it goes on
MOST_NAMED = 5  # in one cause
GRAVE_DRAINS = {Cause.OTHER_STORE: AlertCode.OTHER_STORE, Cause.LOW_DISK: AlertCode.DISK_LOW}


def _halts(state: TradingState, now: float) -> Iterator[Trouble]:
    for kind, halt in state.gate.halts.items():
        grave = (GRAVE_DRAINS[cause] for cause in state.gate.causes(kind) if cause in GRAVE_DRAINS)
        code: TroubleCode = next(grave, None) or HALT_CODES[kind]
        yield trouble(code, f"{kind} is set: {halt.cause}.", halt.at, kind)


def _bars_to_orders(state: TradingState, now: float) -> Iterator[Trouble]:
    if loss := state.gate.loss_pause:
        yield trouble(StateCode.LOSS_PAUSE, f"At the quotes of the moment, {loss}.", None)
    if restriction := state.gate.latest_restriction(now - RESTRICTION_GRACE_SECONDS):
        yield trouble(StateCode.VENUE_RESTRICTED, f"Orders are not taken, as {restriction.detail}.", None)
    if bans := state.order_manager.admission.bans.all:
        yield trouble(StateCode.ENTRY_BANS, _some_of([ban.label for ban in bans]), min(ban.at for ban in bans))


def _prices(state: TradingState, now: float) -> Iterator[Trouble]:
    if state.phase is not Phase.RUNNING:
        return
    status = state.shard.status()
    trusted, books, since = status.trusted_books, status.followed_books, status.counters.outage_since
    untrusted = f"{books - trusted:,} of {books:,} books cannot be trusted."
    cause = f"{untrusted} Nothing is bought in them, and their stops rely on REST."
    if since is not None:
        if now - since >= PRICES_GRACE_SECONDS:
            yield trouble(StateCode.SOME_PRICES_MISSING if trusted else StateCode.NO_PRICES, cause, since)
    elif state.warm and trusted < books / 2 and now - state.started_at > FEED_GRACE_SECONDS:
        yield trouble(StateCode.BOOKS_UNTRUSTED, cause, None)


def _feeds(state: TradingState, now: float) -> Iterator[Trouble]:
    """The market feed is left to `_prices`, which need not wait for the next check of the feeds."""
    for name, since in state.outages.since.items():
        if name == Feed.MARKET or now - since < FEED_GRACE_SECONDS:
            continue
        cause = state.outages.describe(name, now)
        if name == Feed.USER:
            if now > state.gate.account_known_until:
                yield trouble(StateCode.ACCOUNT_UNKNOWN, cause, since)
        elif name == Feed.RTDS:
            yield trouble(StateCode.RTDS_SILENT, cause, since)
        elif cause:  # one without is refused, and that alert says why
            yield trouble(AlertCode.FEED_DOWN, cause, since, name)


def _unknown_orders(state: TradingState, now: float) -> Iterator[Trouble]:
    reconciler = state.order_manager.reconciler
    for order in state.ledger.open_orders.values():
        if order.unknown:
            code: TroubleCode = StateCode.ORDER_UNKNOWN if order.fills_known else AlertCode.CANCEL_FILL_DIVERGENCE
            if reconciler.needs_operator(order):
                code = AlertCode.ORDER_NEEDS_OPERATOR
            why = reconciler.doubt_about(order) or f"no clear answer came ({order.detail})"
            since = order.created_at if order.state is State.AMBIGUOUS_SUBMIT else order.updated_at
            yield trouble(code, f"{_sentence(why)} The order: {order.describe()} {order.label}", since, order.id)


def _exits_under_halt(state: TradingState, now: float) -> Iterator[Trouble]:
    """A stop says that it is stuck only after a minute, but under this halt that is certain from the start."""
    if halt := state.gate.halts.get(HaltKind.LIFECYCLE):
        for token_id in sorted(state.operations.leaving):
            if (position := state.ledger.positions.get(token_id)) and not position.dust:
                cause = f"{position.label} is not sold while {halt.kind} is set."
                yield trouble(AlertCode.EXIT_BLOCKED, cause, None, token_id)


def _slow_trades(state: TradingState, now: float) -> Iterator[Trouble]:
    for fill in state.ledger.unsettled:
        if now - fill.at >= SLOW_TRADE_SECONDS:
            cause = f"A {fill.side} of {plain(fill.shares)} {fill.label} is matched, but not confirmed."
            yield trouble(AlertCode.TRADE_UNSETTLED, cause, fill.at, fill.trade_id)


def _held_markets(state: TradingState, now: float) -> Iterator[Trouble]:
    ledger, limit = state.ledger, state.order_manager.admission.limits.max_market
    for position in ledger.positions.values():
        if position.dust:
            continue
        market = state.universe.market(position.event_id, position.market_id)
        if market.state == "disputed":
            yield trouble(AlertCode.DISPUTED, f"The result of {market.question} is disputed.", None, market.id)
        if position.cost > limit and not market.closed and (at_risk := unpaired_exposure(market, ledger)) > limit:
            cause = f"{dollars(at_risk)} is unpaired in {market.question}, and max_market is {dollars(limit)}."
            yield trouble(AlertCode.MARKET_OVER_LIMIT, cause, None, market.id)


def _redemptions(state: TradingState, now: float) -> Iterator[Trouble]:
    by_obstacle = defaultdict[str, list[Redemption]](list)
    for record in state.payouts.redemptions.values():
        if record.obstacle:
            by_obstacle[record.obstacle].append(record)
        elif state.payouts.has_failed(record, state.started_at):
            cause = f"{record.label} is not redeemed yet: an attempt has failed. The engine keeps trying."
            yield trouble(AlertCode.REDEMPTION_FAILED, cause, None, record.market_id)
    for obstacle, records in by_obstacle.items():
        waits = all(state.payouts.waits_for_venue(record.market_id, now) for record in records)
        cause = f"{_sentence(obstacle)} Waiting: {_some_of([record.label for record in records])}"
        code: TroubleCode = StateCode.AWAITING_AUTO_REDEEM if waits else AlertCode.CANNOT_REDEEM
        yield trouble(code, cause, min(record.at for record in records), records[0].market_id)


def _strategies(state: TradingState, now: float) -> Iterator[Trouble]:
    for hold in state.holds.held:
        cause = f"{hold.strategy} is held back, because {hold.why}."
        yield trouble(AlertCode.STRATEGY_HELD, cause, None, hold.strategy)
    for name, selector in state.following.selectors.items():
        if alert := selector.failure:
            yield trouble(alert.code, alert.text, alert.at, name)
    for name, alert in state.shard.status().counters.failures.items():
        yield trouble(alert.code, alert.text, alert.at, name)


def _inputs(state: TradingState, now: float) -> Iterator[Trouble]:
    for (strategy, name), failure in state.input_health.failing().items():
        if strategy not in state.holds.names:
            yield trouble(failure.code, failure.text, failure.since, f"{strategy} {name}")


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _some_of(labels: list[str]) -> str:
    rest = len(labels) - MOST_NAMED
    return "; ".join(labels[:MOST_NAMED]) + (f"; and {rest:,} more" if rest > 0 else "")


# Each reader, and the codes for which it is the rule.
READERS: dict[Callable[[TradingState, float], Iterator[Trouble]], tuple[TroubleCode, ...]] = {
    _halts: (*HALT_CODES.values(), *GRAVE_DRAINS.values()),
    _bars_to_orders: (StateCode.LOSS_PAUSE, StateCode.VENUE_RESTRICTED, StateCode.ENTRY_BANS),
    _prices: (StateCode.NO_PRICES, StateCode.SOME_PRICES_MISSING, StateCode.BOOKS_UNTRUSTED),
    _feeds: (StateCode.ACCOUNT_UNKNOWN, StateCode.RTDS_SILENT, AlertCode.FEED_DOWN),
    _unknown_orders: (StateCode.ORDER_UNKNOWN, AlertCode.CANCEL_FILL_DIVERGENCE, AlertCode.ORDER_NEEDS_OPERATOR),
    _exits_under_halt: (AlertCode.EXIT_BLOCKED,),
    _slow_trades: (AlertCode.TRADE_UNSETTLED,),
    _held_markets: (AlertCode.DISPUTED, AlertCode.MARKET_OVER_LIMIT),
    _redemptions: (AlertCode.CANNOT_REDEEM, StateCode.AWAITING_AUTO_REDEEM, AlertCode.REDEMPTION_FAILED),
    _strategies: (AlertCode.STRATEGY_HELD, AlertCode.STRATEGY_FAILED),
    _inputs: (AlertCode.INPUT_FAILED, AlertCode.INPUT_HUNG, AlertCode.INPUT_QUIET),
}
