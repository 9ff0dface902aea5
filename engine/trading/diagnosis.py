"""Decides whether a strategy trades or why it does not, for the page, `status`, the log and the report alike.

Of several causes, the first of these is given:

1. The strategy itself: it is paused, held back or has failed.
2. Its events: it has none in which it may buy.
3. The engine: a halt, the warm-up, or no books.
4. Its intents: they are admitted, or pass its budget, or are refused.
5. Its hooks: an input has no value, or they skip, yield nothing or are not called.

A running strategy is judged by the last minute. Once the run has ended, it is judged by the whole of it, and the
engine's passing states no longer count.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

import attrs

from pm_engine.engine.amounts import dollars
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.refusals import Reason
from pm_engine.engine.records.strategy_status import SKIPPED, Diagnosis, Standing
from pm_engine.engine.records.terms import MIN_MARKETABLE_BUY
from pm_engine.engine.risk.gate import ENTRY
from pm_engine.engine.strategy.spec import StrategySpec
from pm_engine.engine.trading.following import Reach
from pm_engine.engine.trading.state import TradingState

# These follow from another refusal or an order that is open, so they are never why a strategy does not trade.
ROUTINE = frozenset({Reason.SUPERSEDED, Reason.WITHDRAWN, Reason.OTHER_LEG, Reason.DUPLICATE, Reason.STOPPING})
# The present state tells whether these hold, so a running strategy's past refusals for them are not looked at.
OF_THE_MOMENT = frozenset(
    {
        Reason.PAUSED,
        Reason.STRATEGY_FAILED,
        Reason.HALTED,
        Reason.LOSS_PAUSE,
        Reason.VENUE_RESTRICTED,
        Reason.ACCOUNT_UNKNOWN,
        Reason.WARMING_UP,
        Reason.SHARD_DOWN,
        Reason.STORE_BACKLOG,
    }
)
# The refusals that last until someone changes something, with what to change.
REFUSAL_ADVICE = {
    Reason.BUDGET: "Raise its budget, or make its orders smaller.",
    Reason.MAX_ORDER: "Raise risk.max_order, or make its orders smaller.",
    Reason.MAX_MARKET: "Raise risk.max_market, or have it size its buys by outcome.room.",
    Reason.MAX_TOTAL: "Raise risk.max_total, or wait for positions to close.",
    Reason.NOT_ENOUGH_CASH: "Add cash, or wait for positions to close.",
    Reason.TOO_SMALL: "Make its orders larger.",
    Reason.BAD_PRICE: "Check how it works out its prices.",
    Reason.BAD_EXPIRY: "Check how it works out when its orders expire.",
    Reason.OTHER_OWNER: "An outcome has one strategy at a time, so give them filters that do not overlap.",
    Reason.NOT_APPROVED: "Run `pm-engine approve`.",
    Reason.OPERATOR_EXIT: "`pm-engine resume` lets it buy what you have exited.",
}


@attrs.frozen(kw_only=True)
class Facts:
    """What is known of one strategy, beyond what the engine's state says at once."""

    spec: StrategySpec
    ended: bool  # whether the run has
    funnel: Counter[str]
    judged: Counter[str]  # the part of the funnel that it is judged by
    buys_in: int  # the events in which it may buy now
    failed_in: int  # the events in which it has raised an error, and is not forgiven
    open_orders: int
    open_buys: int
    unknown_orders: int  # of the open ones
    last_error: str
    missing_inputs: Sequence[str]

    @property
    def when(self) -> str:
        return "in this run" if self.ended else "in the last minute"


def diagnose(state: TradingState, facts: Facts, now: float) -> Diagnosis:
    if facts.ended and facts.funnel["admitted"] and not facts.failed_in:
        return Diagnosis(Standing.TRADING, "Traded", "It placed an order or an operation in this run.")
    return (
        _of_strategy(state, facts)
        or _of_events(state, facts)
        or (None if facts.ended else _of_engine(state, now))
        or _of_intents(state, facts)
        or _of_hooks(facts)
    )


def _of_strategy(state: TradingState, facts: Facts) -> Diagnosis | None:
    name = facts.spec.name
    resume = f"`pm-engine resume --strategy {name}`"
    if pause := state.gate.pauses.by_name.get(name):
        text = f"It buys nothing, as {pause.cause}. Its sells and stops go on."
        return Diagnosis(Standing.PAUSED, "Paused", text, f"{resume} lets it buy again.", True, Reason.PAUSED)
    if hold := next((hold for hold in state.holds.held if hold.strategy == name), None):
        text = f"None of its hooks run, because {hold.why}. Its stops still work."
        advice = f"Change its file and restart, or try it again as it is with {resume}."
        return Diagnosis(Standing.HELD_BACK, "Held back", text, advice, True)
    if facts.failed_in:
        where = "" if facts.spec.scope == "portfolio" else f" in {facts.failed_in:,} of its events"
        text = f"It raised an error{where}, and may only sell there. {facts.last_error}."
        advice = f"Correct it and restart, or let it buy again as it is with {resume}."
        return Diagnosis(Standing.FAILED, "Failed", text, advice, True, Reason.STRATEGY_FAILED)
    return None


def _of_events(state: TradingState, facts: Facts) -> Diagnosis | None:
    spec = facts.spec
    reach = state.following.reach.get(spec.name, Reach.NOTHING)
    if facts.buys_in or (facts.ended and reach is Reach.CHOSEN):
        return None
    if not state.listings_read and not state.replaying:
        return Diagnosis(Standing.WARMING_UP, "Starting", "The listings have not been read yet.")
    if spec.name in state.inputs.wallet_followers and state.config.on_demand:
        if facts.judged.total():
            return None
        return Diagnosis(Standing.AWAITS_WALLETS, "Waiting", f"No wallet that it follows has traded {facts.when}.")
    see = "`pm-engine markets` lists what the universe has."
    match reach:
        case Reach.NOTHING:
            text = "No event passes the filters of [universe]."
            return Diagnosis(Standing.EMPTY_UNIVERSE, "No events", text, "Widen them, and restart.", True)
        case Reach.UNIVERSE:
            text = f"No event of the universe passes its filter tags = {_listed(spec.tags)}."
            advice = f"Correct its tags or widen [universe], and restart. {see}"
            return Diagnosis(Standing.TAGS_MATCH_NOTHING, "Filter matches nothing", text, advice, True)
        case Reach.TAGS:
            among = "with its tags" if spec.tags else "of the universe"
            text = f"No event {among} passes its filter slug_contains = {_listed(spec.slug_parts)}."
            advice = f"Correct its slug_contains or widen [universe], and restart. {see}"
            return Diagnosis(Standing.SLUGS_MATCH_NOTHING, "Filter matches nothing", text, advice, True)
        case Reach.FILTERS:
            text = "Its select has chosen none of the events that pass its filters."
            advice = f"{facts.last_error}." if facts.last_error else "Check what its select asks of an event."
            return Diagnosis(Standing.SELECTS_NOTHING, "Selects nothing", text, advice, True)
    text = "The events that it took have ended or are no longer chosen. It waits for new ones."
    return Diagnosis(Standing.NO_EVENTS_NOW, "No events now", text)


def _of_engine(state: TradingState, now: float) -> Diagnosis | None:
    refusal = state.gate.check(ENTRY, now) or state.order_manager.admission.check_readiness(now)
    if refusal and refusal.reason is Reason.HALTED:
        advice = "" if state.replaying else f"`pm-engine resume {next(iter(state.gate.halts))}` lifts it."
        return Diagnosis(Standing.HALTED, "Halted", f"{refusal.detail}.", advice, True, refusal.reason)
    if state.phase is not Phase.RUNNING or (refusal and refusal.reason is Reason.WARMING_UP):
        text = "Buys wait until the listings are read and most books are trusted."
        return Diagnosis(Standing.WARMING_UP, "Warming up", text, refusal=Reason.WARMING_UP)
    if refusal:
        text = f"No strategy may buy for now: {refusal.detail}."
        return Diagnosis(Standing.REFUSED, "Buys wait", text, "It ends by itself.", True, refusal.reason)
    trusted, followed = state.shard.coverage
    if followed and not trusted:
        advice = "The engine reconnects by itself. If this lasts, check the network."
        return Diagnosis(Standing.NO_BOOKS, "No prices", "No book can be trusted.", advice, True)
    return None


def _of_intents(state: TradingState, facts: Facts) -> Diagnosis | None:
    name, admission = facts.spec.name, state.order_manager.admission
    if facts.judged["admitted"]:
        return Diagnosis(Standing.TRADING, "Trading", f"It has placed an order or an operation {facts.when}.")
    details = admission.funnels.details.get(name, {})
    reason = _main_refusal(details, facts)
    budget, exposure = admission.limits.budgets.get(name), state.ledger.strategy_exposure[name]
    has_no_room = budget is not None and budget - exposure <= MIN_MARKETABLE_BUY and not facts.open_buys
    if budget is not None and (reason is Reason.BUDGET or has_no_room):
        left = f"{dollars(max(budget - exposure, 0))} of its budget of {dollars(budget)} is left"
        text = f"Only {left}, {'so its buys are refused' if reason is Reason.BUDGET else 'too little to buy with'}."
        advice = "Raise its budget, or wait for its positions to close." if exposure else REFUSAL_ADVICE[Reason.BUDGET]
        return Diagnosis(Standing.BUDGET, "At its budget", text, advice, True, Reason.BUDGET)
    if reason:
        text = f"Its intents are refused for {reason}: {details[reason]}."
        return Diagnosis(Standing.REFUSED, "Refused", text, REFUSAL_ADVICE.get(reason, ""), True, reason)
    if facts.unknown_orders:
        text = "It has an order of which the engine cannot tell yet whether it rests, has filled or is gone."
        return Diagnosis(Standing.RESTING, "Order unknown", text, "The engine keeps asking the venue.")
    if facts.open_orders:
        return Diagnosis(Standing.RESTING, "Orders resting", "It has open orders, which wait to be filled.")
    return None


def _main_refusal(details: Mapping[Reason, str], facts: Facts) -> Reason | None:
    """The commonest. A lasting one stands however long ago it was, if the strategy has never got an order through."""
    ignored = ROUTINE if facts.ended else ROUTINE | OF_THE_MOMENT
    reasons = [reason for reason in details if reason not in ignored and facts.judged[reason]]
    if not reasons and not facts.funnel["admitted"]:
        reasons = [reason for reason in details if reason in REFUSAL_ADVICE]
    # A refusal during the warm-up says less than any other, however many there were.
    return max(reasons, key=lambda r: (r not in OF_THE_MOMENT, facts.judged[r], facts.funnel[r]), default=None)


def _of_hooks(facts: Facts) -> Diagnosis:
    if facts.missing_inputs and facts.buys_in:  # an event's values go with it
        text = f"No value has come for its input {' or '.join(facts.missing_inputs)}."
        return Diagnosis(Standing.INPUT_MISSING, "Input missing", text, "Check where that comes from.", True)
    skips = Counter({line: count for line, count in facts.judged.items() if line.startswith(SKIPPED)})
    for line, _ in skips.most_common(1):
        text = f"It has passed over what it saw {facts.when}, most often for this: {line.removeprefix(SKIPPED)}."
        return Diagnosis(Standing.SKIPS, "Passing over", text, "That is its own choice. Its parameters may change it.")
    if facts.judged["evaluations"] or not facts.funnel["evaluations"]:
        advice = "If you expected an order, have it yield Skip(outcome, reason) to say why there is none."
        return Diagnosis(Standing.YIELDS_NOTHING, "Yields nothing", f"It has asked for no order {facts.when}.", advice)
    return Diagnosis(Standing.NOT_CALLED, "Quiet markets", "No best price in its events has moved in the last minute.")


def _listed(texts: Sequence[str]) -> str:
    """As the settings file would have them."""
    return json.dumps(list(texts), ensure_ascii=False)
