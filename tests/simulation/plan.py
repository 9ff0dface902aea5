"""The faults, crashes, markets and limits of one run. Each seed draws only a few faults, so that none hides another."""

from random import Random

import attrs

from pm_engine.sim import Script

# Each fault, and the share of seeds that have it.
FAULTS = {
    "request lost": 0.3,
    "request late": 0.3,
    "request doubled": 0.3,
    "reply lost": 0.4,
    "reply late": 0.3,
    "reply garbled": 0.15,
    "connection refused": 0.15,
    "event lost": 0.35,
    "event late": 0.3,
    "event doubled": 0.3,
    "event reordered": 0.3,
    "socket dropped": 0.3,
    "feed silent": 0.15,
    "listings lag": 0.3,
    "listings lag past the limit": 0.04,
    "trade slow": 0.2,
    "trade failed": 0.3,
    "trade revived": 0.25,
    "order removed by the venue": 0.15,
    "venue restart": 0.12,
    "venue takes only cancels": 0.08,
    "rate limit": 0.12,
    "access denied": 0.04,
    "stale balance": 0.08,
    "venue's clock jumps": 0.12,
    "our clock jumps": 0.12,
    "hand buy": 0.08,
    "hand sale": 0.06,
    "hand order": 0.08,
    "market resolves": 0.15,
    "transaction fails": 0.3,
    "operator halt": 0.35,
    "operator exit": 0.15,
    "slow disk": 0.15,
}
# The same, of the seeds that have operations.
CHAIN_FAULTS = {
    "transaction reverted": 0.3,
    "transaction dropped": 0.15,
    "transaction stalled": 0.12,
    "transaction late": 0.2,
    "submit lost": 0.2,
    "submit late": 0.1,
    "submit doubled": 0.2,
    "submit's reply lost": 0.4,
    "receipts fail": 0.12,
    "node lags": 0.25,
    "node has no logs": 0.25,
    "relayer down": 0.15,
    "relayer's nonce is stale": 0.25,
    "owner takes the nonce": 0.2,
    "hand split": 0.2,
    "hand merge": 0.25,
    "hand convert": 0.25,
    "deposit": 0.1,
    "withdrawal": 0.08,
    "income": 0.4,
    "event resolves": 0.12,
    "rate tier changes": 0.2,
}
CASH_FAULTS = ("income", "deposit", "withdrawal", "hand split", "hand merge", "hand convert", "owner takes the nonce")
# Each step of a transaction at which the engine can crash, with the commit or the request that makes it.
TRANSACTION_CRASHES = {
    "before a signature is stored": ("before a commit", "signature"),
    "after a signature is stored": ("after a commit", "signature"),
    "before a submit": ("before a send", "transaction"),
    "after a submit": ("after a send", "transaction"),
    "after a submit's reply": ("after a reply", "transaction"),
    "before a receipt is booked": ("before a commit", "receipt"),
    "after a receipt is booked": ("after a commit", "receipt"),
}
CRASHES = ("before a commit", "after a commit", "before a send", "after a send", "after a reply", "at any time")
OTHER_ENDS = ("full disk", "clean shutdown")
OPERATOR_FAULTS = ("operator halt", "operator exit")
MAKER_DOLLARS = 30
PORTFOLIO_EVENTS = 12
SEEDS_A_BLOCK = 5_000  # blocks of seeds take turns: the first has no operations, and the second has


@attrs.frozen
class End:
    """How one run of the engine ends."""

    how: str
    after: float  # the share of the fault period that passes first; 0 is during recovery
    downtime_seconds: float


@attrs.frozen
class Plan:
    seed: int
    faults: tuple[str, ...]
    ends: tuple[End, ...]
    scripts: tuple[Script, ...]
    orders: int  # the faults last until this many have arrived
    seconds: int  # or until the engine has run for this long
    intents_per_second: int  # in each event
    max_order: int  # dollars, as are the three below
    max_market: int
    max_total: int
    max_loss: int
    by_budget: bool  # the strategy's budget stands in for max_total
    heartbeat: bool
    wallet: str
    rarely_sells: bool  # or takes, so that the strategy stays close to the limits
    unchecked_share: float  # of its orders, which it asks for without looking at those that are open
    halts_before_ends: bool
    leaves_orders: bool  # resting, when the faults stop
    pulls_bids: bool  # now and then the deep bid gives way to a very low one
    shards: int  # with more than one, the workers lag and die
    random_strategies: int = 1  # which compete for the same outcomes
    maker: bool = False  # one more strategy, with hundreds of orders
    portfolio: bool = False  # one more, which spans the events that it selects and hears a stream
    slow_hook_seconds: float = 0
    venue_is_sound: bool = False  # no venue or machine faults, so only the strategies can delay a stop
    fault_rate: float | None = None  # if set, the share of order requests, events or trades that each fault hits
    pulled_seconds: tuple[float, float] = (3, 25)  # the range of time for which bids stay pulled
    agreement_seconds: float = 600  # after the faults stop, for the store to agree with the venue
    operations_per_second: float = 0  # in each event. With any, the random strategies split, merge and convert
    quoter: bool = False  # one more strategy, which keeps `Quotes` in the last event, and has that to itself
    owner_takes_ours: bool = False  # whether a merge or convert by hand may use the engine's shares
    operator_trades: bool = False  # by hand, with orders, cancels and exits that have terms
    cash: int = 10_000  # dollars, at the start

    def __contains__(self, fault):
        assert fault in FAULTS or fault in CHAIN_FAULTS, fault
        return fault in self.faults

    @property
    def has_chain_faults(self):
        return any(fault in CHAIN_FAULTS or fault == "transaction fails" for fault in self.faults)

    def rng(self, purpose):
        """A separate random stream for each purpose, so that a change to one part leaves the others' draws alone."""
        return Random(f"{self.seed} {purpose}")


def plan_of(seed):
    rng = Random(f"{seed} plan")
    slow = rng.random() < 0.05  # so that the engine's longer timers run out while the faults last
    style = Random(f"{seed} temper")
    rarely_sells = style.random() < 0.15
    plan = Plan(
        seed=seed,
        faults=tuple(fault for fault, share in FAULTS.items() if rng.random() < share),
        ends=tuple(_ends(rng)),
        scripts=tuple(_script(rng, version) for version in ("v1", "v2")),
        orders=rng.randint(110, 180),
        seconds=90 if slow else 18,
        intents_per_second=3 if slow else 16,
        max_order=rng.choice([4, 5]),
        max_market=rng.choice([15, 25, 40]),
        max_total=rng.choice([30, 40, 50] if rarely_sells else [60, 90, 130]),
        max_loss=rng.choice([5, 1000, 1000, 1000, 1000]),
        by_budget=rng.random() < 0.2,
        heartbeat=rng.random() < 0.7,
        wallet=rng.choice(["eoa", "eoa", "proxy", "safe", "deposit"]),
        rarely_sells=rarely_sells,
        unchecked_share=style.choice([0.1, 0.15, 0.15, 0.6]),
        halts_before_ends=style.random() < 0.08,
        leaves_orders=rng.random() < 0.5,
        pulls_bids=Random(f"{seed} bids").random() < 0.2,
        shards=2 if seed % 10 == 9 else 1,
        operator_trades=Random(f"{seed} operator trades").random() < 0.3,
    )
    if seed // SEEDS_A_BLOCK % 2:
        return with_operations(plan)
    if seed % 9 >= 7:
        return with_portfolio(plan)
    return _with_difficult_strategies(plan) if plan.rng("difficult").random() < 0.15 else plan


def faultless_plan(seed):
    """A short plan with one ordinary strategy and no fault, to which a test adds what it needs."""
    return Plan(
        seed=seed,
        faults=(),
        ends=(),
        scripts=(Script(markets=3, version="v1"), Script(markets=3, version="v2", fee_rate=0.01)),
        orders=110,
        seconds=18,
        intents_per_second=16,
        max_order=5,
        max_market=40,
        max_total=130,
        max_loss=1000,
        by_budget=False,
        heartbeat=False,
        wallet="eoa",
        rarely_sells=False,
        unchecked_share=0.15,
        halts_before_ends=False,
        leaves_orders=False,
        pulls_bids=False,
        shards=1,
        agreement_seconds=150,
    )


def with_portfolio(plan):
    """Many small events, so that the strategy has no money in some of those that it drops."""
    rng = plan.rng("portfolio plan")
    scripts = tuple(attrs.evolve(_script(rng, rng.choice(("v1", "v2"))), markets=1) for _ in range(PORTFOLIO_EVENTS))
    return attrs.evolve(
        plan,
        portfolio=True,
        scripts=scripts,
        random_strategies=rng.choice([0, 0, 1]),
        intents_per_second=rng.choice([2, 4]),
        seconds=max(plan.seconds, 30),
        shards=rng.choice([1, 2]),
    )


def with_operations(plan):
    """Fewer orders over a longer time, as a transaction counts as stuck only after a minute."""
    rng = plan.rng("operations plan")
    events = tuple(_script_for_operations(rng, version) for version in ("v1", "v2"))
    slow = rng.random() < 0.15
    plan = attrs.evolve(
        plan,
        scripts=events,
        random_strategies=rng.choice([1] * 7 + [2]),
        operations_per_second=0.2 if slow else 0.6,
        intents_per_second=1,
        orders=200,
        seconds=100 if slow else 22,
        wallet=rng.choice(["eoa", "proxy", "safe", "deposit"]),
        owner_takes_ours=rng.random() < 0.5,
        cash=rng.choice([25, 10_000, 10_000]),
    )
    if not slow and rng.random() < 0.2:
        plan = with_quoter(plan)
    if rng.random() < 0.06:
        return _with_sound_venue(plan)
    faults = [fault for fault, share in CHAIN_FAULTS.items() if rng.random() < share]
    if plan.quoter and "rate limit" not in plan and rng.random() < 0.5:
        faults.append("rate limit")
    ends = (
        attrs.evolve(end, how=rng.choice(list(TRANSACTION_CRASHES))) if end.after and rng.random() < 0.7 else end
        for end in plan.ends
    )
    return attrs.evolve(plan, faults=(*plan.faults, *faults), ends=tuple(ends))


def with_quoter(plan):
    script = Script(markets=2, version=plan.rng("quoter plan").choice(("v1", "v2")))
    return attrs.evolve(plan, quoter=True, scripts=(*plan.scripts, script), max_total=plan.max_total + MAKER_DOLLARS)


def _script_for_operations(rng, version):
    neg_risk = rng.random() < 0.7
    return attrs.evolve(
        _script(rng, version),
        markets=3 if neg_risk else 2,
        neg_risk=neg_risk,
        placeholders=rng.choice([0, 0, 1]) if neg_risk else 0,
        convert_fee_bips=rng.choice([0, 37, 200]) if neg_risk and version == "v1" else 0,
        reverse_rows=rng.random() < 0.3,
    )


def _with_difficult_strategies(plan):
    rng = plan.rng("strategies")
    plan = attrs.evolve(plan, random_strategies=rng.choice([1, 3]), slow_hook_seconds=rng.choice([0, 1, 2, 4]))
    if plan.slow_hook_seconds:
        plan = attrs.evolve(plan, seconds=max(plan.seconds, 60))
    if rng.random() < 0.2:
        plan = attrs.evolve(plan, maker=True, orders=1000, seconds=30, max_total=plan.max_total + MAKER_DOLLARS)
    if rng.random() < 0.4:
        plan = _with_sound_venue(plan)
    return plan


def _with_sound_venue(plan):
    faults = tuple(fault for fault in plan.faults if fault in OPERATOR_FAULTS)
    return attrs.evolve(plan, venue_is_sound=True, faults=faults, ends=(), pulls_bids=False, shards=1)


def _ends(rng):
    def downtime():
        return rng.choice([0, 0, 0.5, 3, 12, 40, 40, 1000])

    for after in sorted(rng.uniform(0.05, 1) for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 3]))):
        yield End(rng.choice(OTHER_ENDS if rng.random() < 0.12 else CRASHES), after, downtime())
        while rng.random() < 0.25:
            yield End(rng.choice(CRASHES), 0, downtime())


def _script(rng, version):
    return Script(
        markets=3,
        version=version,
        neg_risk=rng.random() < 0.3,
        fee_rate=rng.choice([0, 0.01, 0.05]),
        seconds_delay=rng.choice([0, 0, 0, 1, 3]),
    )
