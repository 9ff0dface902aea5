"""What goes wrong with transactions, the node and the relayer, and what the owner and the venue do to the wallet."""

from contextlib import suppress

import trio
from loguru import logger

from pm_engine.adapters.sim.wire import ONE
from pm_engine.sim import RefusalError

INCOME_KINDS = ("REWARD", "MAKER_REBATE", "TAKER_REBATE", "YIELD")
TIERS = ("standard", "copper", "silver", "elite")


class ChainFaults:
    def __init__(self, plan, world, wallet, machine, checker, coverage, markets):
        """`markets` are those in which the owner may act."""
        self._plan = plan
        self._world = world
        self._wallet = wallet
        self._machine = machine
        self._checker = checker
        self._coverage = coverage
        self._markets = markets
        self._faults = world.faults
        self._rng = plan.rng("chain")
        self._rules = []
        self._acts = {
            "hand split": lambda: wallet.split(self._rng.choice(markets), self._amount()),
            "hand merge": self._merge,
            "hand convert": self._convert,
            "deposit": lambda: wallet.deposit(self._amount()),
            "withdrawal": lambda: wallet.withdraw(self._amount()),
            "income": self._pay,
        }

    async def run(self):
        self._add_rules()
        rng = self._rng
        async with trio.open_nursery() as nursery:
            for fault, switch, value in (
                ("node lags", "node_lag", lambda: rng.uniform(1, rng.choice([12, 12, 90]))),
                ("relayer down", "relayer_down", lambda: True),
                ("rate tier changes", "rate_tier", lambda: rng.choice(TIERS)),
            ):
                if fault in self._plan:
                    nursery.start_soon(self._switch_now_and_then, fault, switch, value)
            if "event resolves" in self._plan:
                nursery.start_soon(self._resolve_event)
            await self._checker.operations.opened.wait()  # what comes before is opening cash
            for fault in self._acts:
                if fault in self._plan:
                    nursery.start_soon(self._repeat, fault)
            if "owner takes the nonce" in self._plan:
                nursery.start_soon(self._take_nonces)

    def stop(self):
        """A node that has no logs goes on without."""
        for fault, rule in self._rules:
            self._coverage.fault(fault, len(rule.caught))
            rule.stop()
        self._faults.relayer_nonce_lag = 0

    def _add_rules(self):
        rng = self._rng
        faults = self._faults
        faults.mining_lag = rng.choice([0, 0, 1, 3])
        faults.revert_spends_nonce = rng.random() < 0.5
        faults.relayer_checks_nonces = rng.random() < 0.6
        faults.adapter_logs_conversions = rng.random() < 0.5
        for fault, kind, effect in (
            ("transaction reverted", faults.transaction, lambda rule: rule.revert()),
            ("transaction dropped", faults.transaction, lambda rule: rule.drop()),
            ("transaction stalled", faults.transaction, lambda rule: rule.stall()),
            ("transaction late", faults.transaction, lambda rule: rule.delay(rng.choice([5, 20, 55, 70, 130]))),
            ("submit lost", faults.submit, lambda rule: rule.lose_request(hang=rng.random() < 0.2)),
            ("submit late", faults.submit, lambda rule: rule.delay_request(rng.choice([3, 8, 70]))),
            ("submit doubled", faults.submit, lambda rule: rule.duplicate()),
            ("submit's reply lost", faults.submit, lambda rule: rule.lose_reply(hang=rng.random() < 0.2)),
        ):
            if fault in self._plan:
                rate = self._plan.fault_rate or rng.uniform(0.05, 0.35)
                self._rules.append((fault, effect(kind(rate=rate, seed=self._plan.seed))))
        if "receipts fail" in self._plan:
            rule = faults.rpc("eth_getTransactionReceipt", rate=0.5, seed=self._plan.seed).answer(502)
            self._rules.append(("receipts fail", rule))
        if "node has no logs" in self._plan:
            faults.node_has_logs = False
            self._coverage.fault("node has no logs")
        if "relayer's nonce is stale" in self._plan:
            faults.relayer_nonce_lag = rng.uniform(2, 60)
            self._coverage.fault("relayer's nonce is stale")

    async def _switch_now_and_then(self, fault, switch, value):
        rng = self._plan.rng(fault)
        normal = getattr(self._faults, switch)
        while True:
            await trio.sleep(rng.uniform(1, 0.7 * self._plan.seconds) + max(self._machine.downtime_left - 5, 0))
            setattr(self._faults, switch, setting := value())
            self._struck(fault, setting)
            try:
                await trio.sleep(rng.uniform(2, 30))
            finally:
                setattr(self._faults, switch, normal)

    async def _repeat(self, fault):
        """A long downtime gets a few acts, and no more."""
        rng = self._plan.rng(fault)
        while True:
            await trio.sleep(rng.uniform(1, 0.6 * self._plan.seconds) + rng.uniform(0, self._machine.downtime_left))
            if self._act(fault) and not self._machine.controls:
                self._coverage.fault("income in downtime" if fault == "income" else "hand act in downtime")

    async def _take_nonces(self):
        """Acts just after the engine has stored a transaction: before that is sent, or while it waits."""
        rng = self._plan.rng("nonces taken")
        while True:
            nonce = await self._checker.operations.next_signed()
            if rng.random() < 0.35:
                await trio.sleep(rng.choice([0, 0, 0.5]))
                acts = ["hand split", "hand merge", "hand convert", "withdrawal"]
                if self._wallet.nonce == nonce and any(map(self._act, rng.sample(acts, len(acts)))):
                    self._struck("owner takes the nonce", nonce)

    async def _resolve_event(self):
        """One outcome wins and the others lose. The winner may be a placeholder, or protocol v2's Other."""
        rng = self._plan.rng("event resolves")
        await trio.sleep(rng.uniform(0.3, 1) * self._plan.seconds)
        if events := self._neg_risk_events(self._world.markets):
            markets = [market for market in rng.choice(events) if not market.payouts]
            winner = rng.choice([*markets, None] if markets and markets[0].is_v2 else markets or [None])
            for market in markets:
                self._world.resolve(market, (1, 0) if market is winner else (0, 1))
            self._struck("event resolves", winner and winner.yes)

    def _act(self, fault):
        """Returns whether it could be done."""
        with suppress(RefusalError):
            if self._acts[fault]() is not False:
                self._struck(fault, self._wallet.payments[-1] if fault == "income" else self._wallet.acts[-1])
                return True
        return False

    def _merge(self):
        if not (markets := [market for market in self._markets if self._usable(market.yes, market.no) >= 0.1]):
            return False
        market = self._rng.choice(markets)
        return self._wallet.merge(market, self._part_of(self._usable(market.yes, market.no)))

    def _convert(self):
        if not (events := self._neg_risk_events(m for m in self._markets if self._usable(m.no) >= 0.1)):
            return False
        markets = self._rng.choice(events)
        markets = self._rng.sample(markets, self._rng.randint(1, len(markets)))
        return self._wallet.convert(markets, self._part_of(self._usable(*(market.no for market in markets))))

    def _pay(self):
        """Sometimes twice alike, as the index's rows have no id."""
        kind = self._rng.choice(INCOME_KINDS)
        amount = self._amount()
        for _ in range(self._rng.choice([1, 1, 2])):
            self._wallet.pay(kind, amount)

    def _usable(self, *token_ids):
        """The shares of each that the owner would use."""
        held = self._wallet.shares
        if self._plan.owner_takes_ours:
            return min(held[token_id] for token_id in token_ids) / ONE
        return min(min(held[each], self._checker.owners_shares(each)) for each in token_ids) / ONE

    def _part_of(self, shares):
        return self._rng.choice([shares, round(shares * self._rng.uniform(0.2, 0.9), 2)])

    def _amount(self):
        """Often a round one, so that a deposit, a payment and a split may be for the same."""
        return self._rng.choice([3, 4, round(self._rng.uniform(0.5, 9), 6)])

    def _neg_risk_events(self, markets):
        events = {}
        for market in markets:
            if market.neg_risk:
                events.setdefault(market.neg_risk_id, []).append(market)
        return list(events.values())

    def _struck(self, fault, detail):
        logger.warning("simulation: {}: {}", fault, detail)
        self._coverage.fault(fault)
