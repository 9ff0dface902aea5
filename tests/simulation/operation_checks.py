"""The invariants of splits, merges and converts that hold at every instant.

What ran is taken from the simulator's chain. The store says only which operations were admitted, and which of them
each signed transaction was meant to hold.
"""

import json
from collections import Counter, defaultdict

import attrs
import trio

from pm_engine.adapters.sim.chain.evm import from_hex, keccak, to_hex
from pm_engine.adapters.sim.wire import ONE
from pm_engine.engine.records.cash import INCOME_KINDS, CashEntry
from pm_engine.engine.records.operations import BY_HAND, Movement, Operation

AT_MOST_ONCE = "an operation runs at most once"
BOOKED_IF_RUN = "an operation is booked exactly if it ran"
STOP_IS_FREE = "no operation holds up a stop"
INCOME_ONCE = "income is booked once"
WITHDRAWN_FOR_A_STOP = ("its stop is armed", "the position is being left")
STOPS = "select token_id, latched != '', operator != '' and not keep and min_price is null from stops where active"


@attrs.define
class Sent:
    """A signed transaction that has left the machine."""

    nonce: int
    deadline: float | None
    signature: str
    eoa_hash: str
    calls: dict[str, int]  # by operation
    is_over: bool = False  # it has run, or the engine has been seen to give it up


class OperationChecks:
    def __init__(self, plan, world, wallet, disk, coverage, broken):
        self.admitted = {}  # as last stored, by id
        self.calls_run = Counter()  # by operation
        self.opened = trio.Event()  # the opening cash is stored
        self._plan = plan
        self._world = world
        self._wallet = wallet
        self._disk = disk
        self._coverage = coverage
        self._broken = broken
        self._sent = {}  # by the request's body
        self._of_intent = {}
        self._moved = defaultdict(Counter)  # by transaction and then token
        self._booked = defaultdict(Counter)
        self._income = {}  # by entry
        self._signed = trio.Event()
        self._stops_before = {}

    async def next_signed(self):
        """Waits until a transaction is stored, and returns its nonce."""
        await self._signed.wait()
        return self._pending()[-1]["attempts"][0]["signed"]["nonce"] if self._pending() else None

    def sent(self, content):
        """Returns the operations that a request carries."""
        message = json.loads(content)
        body = message["params"][0] if "params" in message else content.decode()
        for attempt in (attempt for pending in self._pending() for attempt in pending["attempts"]):
            signed = attempt["signed"]
            payload = json.loads(signed["payload"])
            if payload["body"] == body and not self._disk.in_transaction:
                self._coverage.path("transaction sent again", body in self._sent)
                if body not in self._sent:
                    rivals = [each for each in self._sent.values() if each.nonce == signed["nonce"]]
                    self._coverage.path("signed anew under one nonce", any(not each.is_over for each in rivals))
                    self._coverage.path("nonce used up on purpose", not attempt["calls"])
                    eoa_hash = to_hex(keccak(from_hex(body))) if "params" in message else ""
                    self._sent[body] = Sent(
                        signed["nonce"], signed["deadline"], payload["signature"], eoa_hash, attempt["calls"]
                    )
                return [self.admitted[operation_id] for operation_id in attempt["calls"]]
        self._broken("stored before sent", "a transaction left that is not in the store")
        return []

    def ran(self, acts):
        """Takes in the acts of one transaction, as it is mined."""
        transaction = acts[0].transaction_hash
        for act in acts:
            self._moved[transaction].update(act.shares)
        if acts[0].by_hand:
            return
        if (sent := self._sent_as(transaction)) is None:
            self._broken("stored before sent", f"{transaction} ran, and came by an unknown way")
            return
        sent.is_over = True
        self._coverage.path("operations batched", len(sent.calls) > 1)
        for operation_id, calls in sent.calls.items():
            operation = self.admitted[operation_id]
            self.calls_run[operation_id] += calls
            if self.calls_run[operation_id] > self.calls_in(operation):
                self._broken(AT_MOST_ONCE, f"{operation.reason} ran again in {transaction}")
            elif operation.state != "SIGNED":
                self._broken(BOOKED_IF_RUN, f"{operation.reason} ran in {transaction}, though {operation.state}")

    def stored(self, records):
        if not self.opened.is_set() and self._disk.execute("select 1 from meta where key = 'income_cursor'").fetchone():
            self.opened.set()
        stops = {token_id: (fired, merges) for token_id, fired, merges in self._disk.execute(STOPS)}
        for record in records:
            if isinstance(record, Operation) and not record.refusal and record.hook != BY_HAND:
                self._operation_stored(record, stops)
            elif isinstance(record, Movement):
                self._movement_stored(record)
            elif isinstance(record, CashEntry):
                self._entry_stored(record)
            if isinstance(record, Operation):
                self._coverage.operation(record, self._plan.wallet, self._kind_of_market(record))
        self._stops_before = stops

    def calls_in(self, operation):
        if operation.kind == "convert" and self._market_of(operation).is_v2 and len(operation.market_ids) > 1:
            return len(operation.market_ids) + 1
        return 1

    def signed_shares(self, token_id):
        """Those that operations hold which cannot be called back."""
        return sum(each.reserved_shares.get(token_id, 0) for each in self.admitted.values() if each.state == "SIGNED")

    def _operation_stored(self, operation, stops):
        before = self.admitted.get(operation.id)
        self.admitted[operation.id] = operation
        if operation.state == "SIGNED":
            self._signed.set()
            self._signed = trio.Event()
        if operation.kind == "redeem":
            return
        if operation.hook != "stop" and self._of_intent.setdefault(operation.reason, operation.id) != operation.id:
            self._broken(AT_MOST_ONCE, f"{operation.reason} became two operations")
        if operation.kind == "split" and operation.shares > self._plan.max_order * ONE:
            self._broken("within the limits", f"{operation.reason} spends {operation.shares}, past max_order")
        if operation.calls_done > self.calls_run[operation.id]:
            self._broken(BOOKED_IF_RUN, f"{operation.reason} has {operation.calls_done} calls booked, and fewer ran")
        if operation.state != "SIGNED":
            self._check_given_up(operation)
        newly_signed = before and (before.state, operation.state) == ("QUEUED", "SIGNED") and not operation.calls_done
        # A stop counts only if it stood through the whole commit, as the order within one is not known.
        if newly_signed and (tokens := _held_up(operation, stops) & _held_up(operation, self._stops_before)):
            self._broken(STOP_IS_FREE, f"{operation.reason} was signed after the stop of {min(tokens)} had fired")
        self._coverage.path("operation cancelled by a stop", operation.detail in WITHDRAWN_FOR_A_STOP)
        self._coverage.path("exit merged its pairs", (operation.hook, operation.state) == ("stop", "DONE"))

    def _check_given_up(self, operation):
        """An operation that is no longer signed must be in no transaction that can still run."""
        for sent in self._sent.values():
            if operation.id in sent.calls and not sent.is_over:
                sent.is_over = True
                expired = sent.deadline is not None and sent.deadline < self._world.now
                self._coverage.path("transaction expired", expired and sent.nonce >= self._wallet.nonce)
                if sent.nonce >= self._wallet.nonce and not expired:
                    self._broken(AT_MOST_ONCE, f"{operation.reason} is {operation.state}, and can still run")

    def _movement_stored(self, movement):
        booked = self._booked[movement.transaction]
        booked[movement.token_id] += movement.shares
        moved = self._moved[movement.transaction][movement.token_id]
        operation = self.admitted.get(movement.signal_id)
        # Within a batch, one operation's shares may cancel out another's.
        alone = not operation or len(getattr(self._sent_as(movement.transaction), "calls", ())) <= 1
        if alone and not min(moved, 0) <= booked[movement.token_id] <= max(moved, 0):
            detail = f"{movement.transaction} moved {moved} of {movement.token_id}, not {booked[movement.token_id]}"
            self._broken(BOOKED_IF_RUN, detail)

    def _entry_stored(self, entry):
        self._coverage.entry(entry)
        if entry.kind in INCOME_KINDS:
            self._income[entry.id] = entry.transaction, entry.kind.upper(), entry.cash
            paid = Counter((each.transaction_hash, each.kind, each.amount) for each in self._wallet.payments)
            if unpaid := Counter(self._income.values()) - paid:
                self._broken(INCOME_ONCE, f"{list(unpaid)} is booked more often than it was paid")

    def _sent_as(self, transaction):
        if not (mined := self._world.backend.miner.by_hash.get(transaction)):
            return None
        data = mined.outer_call.data.hex() if mined.outer_call else ""
        return next((s for s in self._sent.values() if s.eoa_hash == transaction or s.signature[:64] in data), None)

    def _pending(self):
        row = self._disk.execute("select value from meta where key = 'transactions'").fetchone()
        return json.loads(row[0])["pending"] if row else []

    def _market_of(self, operation):
        return self._world.backend.chain.assets[operation.token_id].listing

    def _kind_of_market(self, operation):
        market = self._market_of(operation)
        return ("v2" if market.is_v2 else "v1") + (" neg-risk" if market.neg_risk else "")


def _held_up(operation, stops):
    """The tokens of the fired stops whose shares it takes. An operator's exit of both outcomes wants a merge."""
    terms = {token_id: stops.get(token_id, (False, False)) for token_id in operation.reserved_shares}
    if operation.kind == "merge" and all(merges for _, merges in terms.values()):
        return set()
    return {token_id for token_id, (fired, _) in terms.items() if fired}
