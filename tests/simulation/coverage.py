"""Counts the faults that happened and the recovery paths that the engine took, to show what was never tested."""

from collections import Counter

from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.cash import CashKind
from pm_engine.engine.records.halts import Halt, HaltKind
from pm_engine.engine.records.ledger import Disposal, Fill
from pm_engine.engine.records.operations import BY_HAND
from pm_engine.engine.records.orders import Order
from pm_engine.engine.records.stops import StopRule
from pm_engine.engine.records.wallet import Redemption
from tests.simulation import plan

FAULTS = (
    *plan.FAULTS,
    "request reordered",
    "reply reordered",
    "live order denied",
    "worker dies",
    "bids pulled",
    "slow hook",
    "stream ends or fails",
    *plan.OTHER_ENDS,
    *(f"crash {how}{when}" for when in ("", ", in recovery") for how in plan.CRASHES),
)
INTENTS = ("Buy", "Sell", "Replace", "Quotes", "Together", "Spanning", "maker", "stop", "GTC", "GTD", "FAK", "FOK")
COUNTERS = {  # the engine's own
    "adoptions": "order of an earlier run adopted",
    "reconnects": "socket reconnected",
    "reconcile_failed": "first reading tried again",
    "sweep_failed": "reconciliation tried again",
    "heartbeat_failed": "heartbeat tried again",
    "redemption_failures": "redemption failed",
}
ALERTS = {
    "order_came_back": "order that came back cancelled",
    "holdings_unchecked": "holdings check given up",
    "clock_offset": "venue's time taken",
    "cannot_redeem": "redemption waits for the owner",
}
DISPOSALS = {
    "redeemed": "winner redeemed",
    "it lost": "loser written off",
    "sold outside the engine": "hand sale booked",
}
PATHS = (
    "unknown order found",
    "unknown order found absent",
    "unknown sell repeated",
    "unclear cancel resolved",
    "unsent order dropped",
    "order found gone by reconciliation",
    "fill booked in recovery",
    "fill booked after its order closed",
    "fill reversed",
    "fill booked again on revival",
    "stop fired",
    "stop rested an offer",
    "stop timed",
    "stop timed among 100 cancels",
    "outcome passed to another strategy",
    "event dropped and selected again",
    "stream started again",
    "stop left",
    "exit with terms",
    "operator's own shares",
    "operator traded a strategy's shares",
    "stop left after a restart",
    "redemption tried again",
    "kill switch tripped",
    "access found to be back",
    "within a tenth of max_market",
    "within a tenth of max_total",
    *COUNTERS.values(),
    *ALERTS.values(),
    *DISPOSALS.values(),
)
CHAIN_FAULTS = (
    *plan.CHAIN_FAULTS,
    "hand act in downtime",
    "income in downtime",
    *(f"crash {how}" for how in plan.TRANSACTION_CRASHES),
)
CAUSES = {  # of an operation's going back to the queue, or failing
    "was reverted": "revert proved",
    "of the wallet used its nonce": "nonce proved lost to the owner",
    "engine's transactions took its nonce": "nonce lost to another attempt",
    "moved nothing": "nonce proved spent on nothing",
}
OPERATION_PATHS = (
    "operations batched",
    "transaction sent again",
    "signed anew under one nonce",
    "transaction expired",
    "nonce used up on purpose",
    *CAUSES.values(),
    "operation failed",
    "operation cancelled",
    "operation cancelled by a stop",
    "exit merged its pairs",
    "convert sent in steps",
    "split left under $5 free",
    "hand merge booked",
    "hand convert booked",
    *(f"{kind} entered" for kind in CashKind),
    "quote placed",
)
KINDS_OF_MARKET = ("v1", "v1 neg-risk", "v2", "v2 neg-risk")
OPERATIONS_DONE = tuple(
    f"{kind}, {market}, {wallet}"
    for kind in ("split", "merge", "convert")
    for market in KINDS_OF_MARKET
    for wallet in ("eoa", "proxy", "safe", "deposit")
    if kind != "convert" or "neg-risk" in market
)
SECTIONS = {"Faults": FAULTS, "Recovery paths": PATHS, "Orders by intent and type": INTENTS}
OPERATION_SECTIONS = {
    "Faults of the chain": CHAIN_FAULTS,
    "Paths of operations, cash and quotes": OPERATION_PATHS,
    "Operations done": OPERATIONS_DONE,
}


class Coverage:
    def __init__(self):
        self.counts = Counter()
        self._states = {}
        self._settlements = {}
        self._latched_in_run = {}
        self._run = 0

    def fault(self, name, times=1):
        assert name in FAULTS or name in CHAIN_FAULTS, name
        self.counts[name] += times

    def path(self, name, times=1):
        assert name in PATHS or name in OPERATION_PATHS, name
        self.counts[name] += times

    def crash(self, how, *, recovering):
        self.fault(f"crash {how}, in recovery" if recovering and how in plan.CRASHES else f"crash {how}")
        self.counts["crashes"] += 1

    def counted(self, counts):
        """A run has ended with these counters."""
        self._run += 1
        for counter, name in COUNTERS.items():
            self.path(name, counts.get(counter, 0))

    def sent(self, reason, role, *, repeat):
        if repeat:
            self.path("unknown sell repeated", role in ("target_exit", "stop_exit"))
        elif reason == "Quotes":
            self.path("quote placed")
        else:
            intent = reason.partition(" #")[0]
            self.counts[intent if intent in INTENTS else "stop"] += 1

    def operation(self, operation, wallet, kind_of_market):
        if operation.kind == "redeem" or operation.refusal:
            return
        if operation.hook == BY_HAND:
            self.path(f"hand {operation.kind} booked")
        elif operation.state == "DONE":
            self.counts.update(("operations", f"{operation.kind}, {kind_of_market}, {wallet}"))
            self.path("convert sent in steps", len(operation.transactions) > 1)
        elif not operation.open:
            self.path(f"operation {operation.state.lower()}")
        for words, name in CAUSES.items():
            self.path(name, words in operation.detail)

    def entry(self, entry):
        self.path(f"{entry.kind} entered", not entry.correction)

    def order_arrived(self, arrival, *, overtaken):
        self.counts.update(("orders", arrival.order_type))
        self.fault("request reordered", overtaken)

    def trade_settled(self, trade):
        if trade.status == "FAILED":
            self.fault("trade failed")
        elif trade.stages[-2].status == "FAILED":
            self.fault("trade revived")

    def stored(self, records, *, recovering):
        for record in records:
            match record:
                case Order():
                    self._order(record)
                case Fill():
                    self._fill(record, recovering)
                case StopRule() if record.latched:
                    self._stop(record)
                case Alert(code) if code in ALERTS:
                    self.path(ALERTS[code])
                case Disposal(cause=cause) if cause in DISPOSALS:
                    self.path(DISPOSALS[cause])
                case Redemption(done=True) if record.attempts > 1:
                    self.path("redemption tried again")
                case Halt(HaltKind.KILL_SWITCH, True) if "asked" not in record.cause:
                    self.path("kill switch tripped")
                case Halt(HaltKind.EXCHANGE_ACCESS, False) if "asked" not in record.cause:
                    self.path("access found to be back")

    def _order(self, order):
        before, self._states[order.id] = self._states.get(order.id), order
        if not before:
            self.path("stop rested an offer", order.role == "stop_exit" and order.order_type.rests)
            return
        if not before.open and order.filled > before.filled:
            self.path("fill booked after its order closed")
        if before.state is order.state:
            return
        if before.state == "AMBIGUOUS_SUBMIT":
            self.path("unknown order found absent" if order.state == "REJECTED" else "unknown order found")
        elif before.state == "AMBIGUOUS_CANCEL":
            self.path("unclear cancel resolved")
        elif order.detail.startswith("not sent"):
            self.path("unsent order dropped")
        elif order.detail == "the venue no longer lists it":
            self.path("order found gone by reconciliation")

    def _fill(self, fill, recovering):
        key = fill.order_id, fill.trade_id
        before, self._settlements[key] = self._settlements.get(key), fill.settlement
        self.path("fill booked in recovery", recovering and not before)
        self.path("fill reversed", fill.settlement == "FAILED")
        self.path("fill booked again on revival", before == "FAILED")

    def _stop(self, rule):
        if rule.active:
            self.path("stop fired", rule.below > 0 and rule.token_id not in self._latched_in_run)
            self._latched_in_run.setdefault(rule.token_id, self._run)
        else:
            restarted = self._latched_in_run.pop(rule.token_id, self._run) < self._run
            self.path("stop left after a restart" if restarted else "stop left")


def unreached(counts):
    """Each kind of seed must reach all that it is meant for."""
    sections = {}
    if counts["seeds without"]:
        sections |= SECTIONS
    if counts["seeds with operations"]:
        sections |= OPERATION_SECTIONS
    return [name for names in sections.values() for name in names if not counts[name]]


def report(counts):
    for title, names in (SECTIONS | OPERATION_SECTIONS if counts["seeds with operations"] else SECTIONS).items():
        yield f"\n{title}"
        yield from (f"  {name:<44}{counts[name]:>10,}" for name in names)
