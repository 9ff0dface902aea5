"""What must hold of operations, income and transfers once the faults have stopped."""

from collections import Counter, defaultdict

from pm_engine.adapters.sim.wire import CENT

TRANSFERS = ("deposit", "withdrawal")


class OperationAudit:
    def __init__(self, world, wallet, disk, checker):
        self._world = world
        self._wallet = wallet
        self._disk = disk
        self._checks = checker.operations

    def unfinished(self):
        for operation in self._checks.admitted.values():
            if operation.open:
                yield f"{operation.kind} {operation.id} is {operation.state} {operation.detail}"

    def bookings(self):
        """Each of the engine's transactions is booked whole, and the chain ran what was admitted and no more."""
        checks = self._checks
        ran = defaultdict(Counter)
        amounts = Counter()
        for act in self._wallet.acts:
            if not act.by_hand:
                ran[act.transaction_hash].update(act.shares | {"cash": act.cash})
                if act.kind in ("split", "merge"):
                    amounts[act.kind, act.subject_id] += act.amount
        for operation in checks.admitted.values():
            if operation.kind != "redeem" and operation.calls_done != checks.calls_run[operation.id]:
                yield f"{operation.reason} is {operation.state}, and {checks.calls_run[operation.id]} of its calls ran"
            if operation.kind in ("split", "merge") and operation.state == "DONE":
                market = self._world.backend.chain.assets[operation.token_id].listing
                amounts[operation.kind, market.condition_id] -= operation.shares
        for operation_id, transaction, token_id, shares, cash in self._movements():
            if operation_id in checks.admitted:
                ran[transaction].subtract({token_id: shares, "cash": cash})
        for what, difference in (*amounts.items(), *((key, n) for key in ran for n in ran[key].values())):
            if difference:
                yield f"{what} differs by {difference} from what is booked"

    def convert_fees(self):
        """The cash that was kept back from the engine's converts."""
        converts = [act for act in self._wallet.acts if act.kind == "convert" and not act.by_hand]
        return sum((sum(n < 0 for n in act.shares.values()) - 1) * act.amount - act.cash for act in converts)

    def income(self, account):
        paid = Counter()
        for payment in self._wallet.payments:
            paid[payment.kind.lower()] += payment.amount
        booked = Counter(
            {kind: cash for kind, cash in account["entered"].items() if kind not in (*TRANSFERS, "outside")}
        )
        if booked != paid:
            yield f"{dict(paid)} was paid, and {dict(booked)} is booked"

    def listed_transfers(self):
        made = {(act.transaction_hash, act.kind, act.cash) for act in self._wallet.acts if act.kind in TRANSFERS}
        rows = self._rows("select transaction_hash, kind, cash from cash_entries where transaction_hash != ''")
        booked = sorted(row for row in rows if row[1] in TRANSFERS)
        if booked != sorted(made):
            yield f"{sorted(made)} were made, and {booked} are booked"

    def transfers(self, account, dust):
        """Where the owner has not traded, the kind of all the cash that is not the engine's is known."""
        entered = Counter(account["entered"])
        net = sum(act.cash for act in self._wallet.acts if act.kind in TRANSFERS)
        by_hand = sum(act.cash for act in self._wallet.acts if act.by_hand and act.kind not in TRANSFERS)
        ours = sum(cash for operation_id, *_, cash in self._movements() if operation_id not in self._checks.admitted)
        ours += self._merges_booked_as_payouts()
        rounding = self._owners_parts_under_a_cent()
        by_hand -= rounding
        transferred_dust = entered["deposit"] + entered["withdrawal"] + account["unexplained"] - net - rounding
        outside_dust = entered["outside"] - (by_hand - ours)  # where the venue paid for several remainders at once
        if not 0 <= transferred_dust <= dust:
            yield f"the owner's transfers come to {net}, and the store says {account}"
        if account["unexplained"] != account["rounding"] or not 0 <= outside_dust <= dust - transferred_dust:
            yield f"the owner's operations brought {by_hand}, of which {ours} is the engine's. The store says {account}"

    def _owners_parts_under_a_cent(self):
        """What was left for the owner of an operation that took nearly all its shares from the engine."""
        booked = dict(self._rows("select transaction_hash, sum(cash) from movements group by 1"))
        left = Counter()
        for act in self._wallet.acts:
            if act.by_hand and act.transaction_hash in booked:
                left[act.transaction_hash] += act.cash
        return sum(part for transaction, cash in left.items() if abs(part := cash - booked[transaction]) < CENT)

    def _merges_booked_as_payouts(self):
        """The engine's part of their cash, which is no more than its winning shares there are worth.

        In a resolved market, a merge that the index lists late has the receipt of a redemption.
        """
        booked = self._rows("select transaction_hash from movements")
        owners = Counter(dict(self._rows("select transaction_hash, sum(cash) from cash_entries group by 1")))
        markets = self._world.backend.chain.markets
        merged = Counter()
        for act in self._wallet.acts:
            is_unbooked_merge = act.by_hand and act.kind == "merge" and (act.transaction_hash,) not in booked
            if is_unbooked_merge and markets[act.subject_id].payouts:
                merged[act.subject_id] += act.cash - owners[act.transaction_hash]
        paid = dict(self._rows("select market_id, sum(cash) from disposals where cause = 'redeemed' group by 1"))
        return sum(min(cash, paid.get(market_id, 0)) for market_id, cash in merged.items())

    def _movements(self):
        return self._rows("select signal_id, transaction_hash, token_id, shares, cash from movements")

    def _rows(self, sql):
        return self._disk.execute(sql).fetchall()
