"""Bugs to plant in the real code, to show that the simulation would catch them.

A bug wraps one function and changes its arguments or its result, so it does not depend on the function's text. It also
says what a plan needs to expose it. Many such plans do, so it does not depend on one seed's course.
"""

import copy
import functools
import math
import sys
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import attrs

from pm_engine.adapters.polymarket.account_events import read_trade
from pm_engine.adapters.polymarket.sending.sender import Sender
from pm_engine.adapters.store.sqlite import SqliteStore
from pm_engine.engine.effects import SubmitRequest
from pm_engine.engine.execution.operation_manager import OperationManager
from pm_engine.engine.execution.order_manager import OrderManager
from pm_engine.engine.execution.order_queue import OrderQueue
from pm_engine.engine.execution.unseen_fills import UnseenFills
from pm_engine.engine.journal import Journal
from pm_engine.engine.portfolio import arithmetic
from pm_engine.engine.portfolio.income import IncomeLog
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.portfolio.transactions import WalletTransactions
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.chain import CannotRun, MayStillRun, Ran
from pm_engine.engine.records.orders import Order, OrderSpec, Role, Side, Signal
from pm_engine.engine.records.reports import TradeStatus
from pm_engine.engine.risk.limits import check_limits
from pm_engine.engine.shards.pool import ShardPool
from pm_engine.engine.stops import pricing
from pm_engine.engine.stops.seller import StopSeller
from pm_engine.engine.strategy.instance import Instance
from pm_engine.engine.trading.following import Following
from pm_engine.engine.util.structs import replace
from pm_engine.lifecycle import scheduler
from pm_engine.lifecycle.stream_queue import StreamQueue
from tests.simulation.operation_checks import AT_MOST_ONCE, BOOKED_IF_RUN, INCOME_ONCE
from tests.simulation.plan import End, faultless_plan, with_portfolio, with_quoter

BUGS = {}


@attrs.frozen
class Bug:
    planted: object  # returns a context manager, inside which the bug is in the code
    breaks: tuple[str, ...]  # the invariants that may be the first to break
    needs: dict  # the fields in which its plans differ from a faultless one

    def plan(self, seed):
        plan = faultless_plan(seed)
        if self.needs.get("quoter"):
            plan = with_quoter(attrs.evolve(plan, intents_per_second=1))
        if self.needs.get("operations_per_second"):
            plan = attrs.evolve(plan, intents_per_second=1, wallet=("safe", "eoa", "proxy", "deposit")[seed % 4])
        return attrs.evolve(with_portfolio(plan) if self.needs.get("portfolio") else plan, **self.needs)


def bug_in(target, *breaks, **needs):
    """Registers a function as a bug. It is called in place of `target`, and is given the real one first."""

    def register(wrapper):
        BUGS[wrapper.__name__] = Bug(functools.partial(_wrapped, target, wrapper), breaks, needs)
        return wrapper

    return register


@contextmanager
def _wrapped(target, wrapper):
    """Replaces a method or property in its class, or a function in every module that has imported it."""
    real = target.fget if isinstance(target, property) else target

    def replacement(*args, **kwargs):
        return wrapper(real, *args, **kwargs)

    class_name, _, name = real.__qualname__.rpartition(".")
    if class_name:
        owners = [getattr(sys.modules[real.__module__], class_name)]
    else:
        modules = [module for path, module in sys.modules.items() if path.startswith("pm_engine.")]
        owners = [module for module in modules if vars(module).get(name) is real]
    with ExitStack() as patches:
        for owner in owners:
            new = property(replacement) if isinstance(target, property) else replacement
            patches.enter_context(patch.object(owner, name, new))
        yield


CRASHES = tuple(End("at any time", after, downtime_seconds=3) for after in (0.3, 0.5, 0.7, 0.9))
HAND_MERGES = {
    "operations_per_second": 0.6,
    "faults": ("hand merge",),
    "owner_takes_ours": True,
    "orders": 1000,
    "seconds": 40,
}
STOP_IS_LATE = "a fired stop leaves or is told of"


@bug_in(OrderQueue.expect, "stored before sent")
def an_order_is_sent_before_its_commit(real, queue, legs):
    queue.submit(*legs)


@bug_in(
    Order.reserved,
    "within the limits",
    faults=("reply lost", "event lost"),
    fault_rate=0.8,
    rarely_sells=True,
    max_total=15,
)
def an_unknown_orders_reserve_is_freed(real, order):
    return 0 if order.unknown else real(order)


@bug_in(Ledger.book, "each fill once")
def a_fill_is_booked_anew_at_each_status(real, ledger, order, trade, *args):
    return real(ledger, order, replace(trade, trade_id=f"{trade.trade_id} {trade.settlement}"), *args)


@bug_in(Ledger.remember, "each fill once", ends=CRASHES)
def a_restart_forgets_the_settled_fills(real, ledger, orders, fills, *args):
    return real(ledger, orders, [fill for fill in fills if fill.settlement is TradeStatus.MATCHED], *args)


@bug_in(
    OrderManager.next_request,
    "one order for an intent",
    "nothing oversold",
    faults=("request lost",),
    fault_rate=0.2,
)
def an_unknown_sell_is_signed_again(real, manager, now):
    request = real(manager, now)
    if isinstance(request, SubmitRequest):
        for order in request.orders:
            if order.unknown and order.role is Role.TARGET_EXIT:  # the store itself refuses a second stop order
                terms = order.fields_of(OrderSpec) | {"signal_id": f"{order.signal_id}+"}
                manager.admission.place([Signal(**terms, hook="", seen_bid=None, seen_ask=None, seen_rank=None)], now)
    return request


@bug_in(Ledger.orders_on, "one order for an intent", faults=("request late",), fault_rate=0.3, unchecked_share=0.6)
def a_slot_is_free_once_its_cancel_is_asked_for(real, *args):
    return [order for order in real(*args) if not (order.cancel_reason and order.side is Side.BUY)]


@bug_in(Ledger.reserved_shares, "nothing oversold", unchecked_share=0.6)
def shares_on_offer_are_offered_again(real, *args):
    return 0


@bug_in(check_limits, "within the limits", rarely_sells=True, max_total=30)
def max_total_counts_only_what_has_filled(real, limits, buy, alongside, ledger, **kwargs):
    return real(attrs.evolve(limits, max_total=limits.max_total + ledger.reserved), buy, alongside, ledger, **kwargs)


@bug_in(SqliteStore.recover, "no entry passes a halt", ends=CRASHES, halts_before_ends=True)
def a_restart_forgets_the_halts(real, store):
    return attrs.evolve(real(store), halts=[])


@bug_in(arithmetic.failed, "cash and fees agree", faults=("trade failed",), fault_rate=0.3, orders=200)
def a_failed_sale_keeps_its_profit(real, position, fill):
    return replace(real(position, fill), realized=position.realized)


@bug_in(Ledger.book, "fills agree", "within the limits", faults=("trade revived",), fault_rate=0.3)
def a_failed_trade_is_taken_for_final(real, ledger, order, trade, *args):
    fill = ledger.unconfirmed.get((order.id, trade.trade_id))
    if fill and fill.settlement is TradeStatus.FAILED:
        return None
    return real(ledger, order, trade, *args)


@bug_in(read_trade, "fills agree", "within the limits")
def a_fill_against_the_other_outcome_takes_that_outcomes_price(real, row, *args):
    if row["trader_side"] == "TAKER":
        row = row | {"maker_orders": [maker | {"asset_id": row["asset_id"]} for maker in row["maker_orders"]]}
    return real(row, *args)


@bug_in(Ledger.move, "nothing stays reserved or unknown", faults=("request lost",), fault_rate=0.2, orders=30)
def an_order_that_never_arrived_stays_unknown(real, ledger, order, move, *args):
    return order if move == "absent" else real(ledger, order, move, *args)


@bug_in(pricing.prices, "a stop sells near the market", pulls_bids=True, pulled_seconds=(20, 25), orders=200)
def a_stop_takes_any_bid_for_the_market_price(real, rule, market, *, bid, **kwargs):
    market = copy.copy(market)
    market.quoted = min(market.quoted, bid or 1)
    return real(rule, market, bid=bid, **kwargs)


@bug_in(OrderQueue.hurry, STOP_IS_LATE, venue_is_sound=True, maker=True, orders=1000, seconds=30, max_total=160)
def a_stops_cancel_waits_among_the_others(real, *args):
    pass


@bug_in(
    StopSeller.sell,
    STOP_IS_LATE,
    pulls_bids=True,
    pulled_seconds=(150, 150),
    faults=("operator exit",),
    seconds=130,
    intents_per_second=1,
    orders=1000,
)
def a_stop_that_cannot_sell_raises_no_alert(real, *args):
    alert = real(*args)
    return None if alert and alert.code is AlertCode.EXIT_BLOCKED else alert


@bug_in(
    SqliteStore.recover, "every latched stop has left", ends=CRASHES[-1:], pulls_bids=True, faults=("operator exit",)
)
def a_restart_drops_the_latched_stops(real, store):
    recovered = real(store)
    return attrs.evolve(recovered, stops=[stop for stop in recovered.stops if not stop.latched])


@bug_in(StreamQueue.take, "a stream is heard in order", portfolio=True)
def a_burst_of_a_stream_is_handed_over_newest_first(real, *args):
    taken = real(*args)
    return attrs.evolve(taken, values=taken.values[::-1])


@bug_in(Instance.call, "a call's state and orders are stored together", portfolio=True)
def a_calls_state_waits_for_the_next_tick(real, instance, *args):
    with patch.object(instance, "_output_state"):
        real(instance, *args)


@bug_in(Following._stakes_in, "every position is followed, with its stop", portfolio=True, shards=1)
def an_event_that_select_drops_is_left_with_its_positions(real, *args):
    return [stake for stake in real(*args) if isinstance(stake, Order)]


@bug_in(ShardPool.take_reply, "all legs or none", portfolio=True, shards=2, random_strategies=0)
def a_leg_in_an_event_that_was_just_released_vanishes(real, pool, number, reply):
    followed = {event.id for event in pool.events_on(number)}
    output = [item for item in reply.output if not isinstance(item, Signal) or item.event_id in followed]
    real(pool, number, attrs.evolve(reply, output=output))


@bug_in(Sender.fate, AT_MOST_ONCE, operations_per_second=0.6, faults=("submit's reply lost",), fault_rate=0.5)
async def a_split_is_signed_anew_under_a_fresh_nonce_after_a_lost_reply(real, sender, signed, references):
    """As the SDK does. A transaction that has run with no reference to show for it is taken to be lost."""
    fate = await real(sender, signed, references)
    return CannotRun("no reply came") if isinstance(fate, Ran) and not references else fate


@bug_in(Sender.fate, AT_MOST_ONCE, operations_per_second=0.6, faults=("transaction late",), fault_rate=0.5)
async def a_transaction_that_is_slow_is_given_up(real, sender, signed, references):
    fate = await real(sender, signed, references)
    return CannotRun("it was not mined in time") if fate == MayStillRun() else fate


@bug_in(WalletTransactions.is_booked, BOOKED_IF_RUN, **HAND_MERGES)
def a_receipt_is_booked_again_at_each_reading_of_the_index(real, *args):
    return False


@bug_in(OperationManager.book, BOOKED_IF_RUN, "nothing oversold", operations_per_second=0.6)
def a_receipt_is_booked_twice(real, manager, operation, *args, **kwargs):
    return real(manager, real(manager, operation, *args, **kwargs), *args, **kwargs)


@bug_in(IncomeLog.take, INCOME_ONCE, operations_per_second=0.1, faults=("income",), orders=1000, seconds=70)
def income_is_booked_again_at_each_reading(real, *args):
    pass


@bug_in(Journal.commits_needed, "stored before sent", operations_per_second=0.6)
def a_transaction_is_sent_before_its_commit(real, journal):
    return journal.commits


@bug_in(UnseenFills.take, "no fill is quoted for again", quoter=True, faults=("event late",), fault_rate=0.5)
def a_quote_keeps_what_filled_unseen(real, *args):
    real(*args)
    return 0


BUGS["one_slow_hook_follows_another"] = Bug(
    functools.partial(patch.object, scheduler, "SLOW_STEP_SECONDS", math.inf),
    breaks=(STOP_IS_LATE,),
    needs={"venue_is_sound": True, "random_strategies": 3, "slow_hook_seconds": 4, "seconds": 240, "orders": 300},
)
