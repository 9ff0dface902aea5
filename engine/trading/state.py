"""The parts of one engine, and the few facts that belong to none of them."""

import math
from collections import Counter

from pm_engine.engine.config import CoreConfig
from pm_engine.engine.effects import Lane
from pm_engine.engine.execution.operation_manager import OperationManager
from pm_engine.engine.execution.order_manager import OrderManager
from pm_engine.engine.journal import Journal
from pm_engine.engine.market_data.universe import Universe
from pm_engine.engine.paper.rewards import RewardTally
from pm_engine.engine.portfolio.backlog import WorkBudget
from pm_engine.engine.portfolio.cash_entries import CashReconciler, set_paper_cash
from pm_engine.engine.portfolio.payouts import PayoutManager
from pm_engine.engine.portfolio.transactions import WalletTransactions
from pm_engine.engine.ports import Signer
from pm_engine.engine.records.health import Feed, Timings
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.risk import AccountTotals
from pm_engine.engine.records.stops import StopRule
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.shards.port import ShardPort
from pm_engine.engine.strategy.running_hook import blank_mark
from pm_engine.engine.strategy.selector import Selector
from pm_engine.engine.trading.following import Following
from pm_engine.engine.trading.funnel_window import FunnelWindow
from pm_engine.engine.trading.holds import HeldStrategies
from pm_engine.engine.trading.input_health import InputHealth
from pm_engine.engine.trading.inputs import InputRouter
from pm_engine.engine.trading.leases import Leases
from pm_engine.engine.trading.outages import FeedOutages
from pm_engine.engine.trading.pnl_sampler import PnlSampler
from pm_engine.engine.trading.wallet_fills import WalletFills


class TradingState:
    def __init__(self, config: CoreConfig, shard: ShardPort, recovered: Recovered, signer: Signer, now: float) -> None:
        self.config, self.shard = config, shard
        self.journal = journal = Journal()
        self.universe = universe = Universe(config.listing_max_age_seconds)
        work = WorkBudget(config.rows_a_cycle, journal, {cursor.name: cursor for cursor in recovered.cursors})
        self.order_manager = OrderManager(
            journal,
            universe,
            recovered,
            books=shard,
            live=config.live,
            work=work,
            limits=config.limits,
            strategies=[spec.name for spec in config.strategies],
            signer=signer,
            tier=config.rate_tier,
            now=now,
        )
        self.ledger, self.gate = self.order_manager.ledger, self.order_manager.gate
        paper_seconds = None if config.live else config.paper_chain_seconds
        self.operations = OperationManager(journal, universe, self.order_manager, paper_seconds)
        self.transactions = WalletTransactions(journal, recovered, config.transactions_per_day)
        self.payouts = PayoutManager(journal, self.ledger, universe, work, recovered.redemptions, live=config.live)
        self.order_manager.on_redeemed = self.payouts.announced
        self.cash: CashReconciler | None = None  # live, once the opening cash has been read
        if config.paper_cash is None:
            self.cash = CashReconciler.restored(journal, self.ledger, recovered)
        else:
            set_paper_cash(self.ledger, config.paper_cash, now)
        self.rewards = RewardTally(journal, recovered.reward_estimate)
        self.pnl_sampler = PnlSampler(journal, self.ledger, shard, [spec.name for spec in config.strategies], now)
        self.holds = HeldStrategies(journal, recovered.holds)
        self.inputs = InputRouter(config.strategies, shard)
        mark = config.mark or blank_mark()
        self.following = Following(
            specs=config.strategies,
            universe_filter=config.universe,
            universe=universe,
            ledger=self.ledger,
            held=self.order_manager.admission.held,
            shard=shard,
            journal=journal,
            inputs=self.inputs,
            selectors={spec.name: Selector(spec, mark) for spec in config.strategies if spec.selects},
        )
        self.leases = Leases(self.following, config.on_demand)
        self.wallet_fills = WalletFills(self.following, self.leases, self.holds, recovered.fills_told, now)
        self.outages = FeedOutages(journal)
        self.input_health = InputHealth(self.following, self.wallet_fills, self.outages)

        self.stops: dict[str, StopRule] = {}  # by token, as they were last stored
        self.phase = Phase.STARTING
        self.started_at = now
        self.replaying = False  # a history is played, so nobody watches the counters or the timings
        self.relisting = False  # the replay lists each tradable event again before its listing can lapse
        self.changes = 0  # rises with every event and output that could give a tick something to do
        self.clock_offset = 0.0  # seconds: the venue's time less ours. Only live trading measures it
        self.announced: dict[str, None] = {}  # new markets that wait to be looked up
        self.listings_read = False  # whether any whole reading has ended
        self.listings_read_at = now  # when the last one did, or else the start
        self.account_shown = AccountTotals()  # what the shards were last told
        self.in_flight: Counter[Lane] = Counter()  # requests that wait for the venue's answer
        self.rtds_up = False
        self.evidence_gaps: Counter[Feed] = Counter()  # the shards count those of the market feed
        self.delivery_failures: Counter[str] = Counter()  # by each destination of alerts that has been tried
        self.slow_hook_at = -math.inf  # when the last one ended
        self.counts: Counter[str] = Counter()
        self.funnel_window = FunnelWindow(now)
        self.timings = Timings()
        self.deepest_queues: dict[str, int] = {}

    @property
    def warm(self) -> bool:
        return self.order_manager.warmup.ready

    def note_stop(self, rule: StopRule) -> None:
        self.operations.note_stop(rule)
        if rule.active:
            self.stops[rule.token_id] = rule
        else:
            self.stops.pop(rule.token_id, None)

    def is_leaving(self, token_id: str) -> bool:
        """Whether a stop that has fired, or an exit, is selling this outcome."""
        return token_id in self.stops and bool(self.stops[token_id].latched)

    def events_at_stake(self) -> set[str]:
        """Those in which there is an order, a position or a signal that waits."""
        return {stake.event_id for stake in (*self.ledger.stakes(), *self.order_manager.admission.held.signals)}

    def queue_depths(self) -> dict[str, int]:
        return {
            "rows": len(self.journal.pending.rows),
            "requests": self.order_manager.order_queue.waiting,
            "hooks": self.shard.waiting_hooks,
        }

    def note_queue_depths(self) -> None:
        if self.replaying:
            return
        for queue, depth in self.queue_depths().items():
            if depth > self.deepest_queues.get(queue, 0):
                self.deepest_queues[queue] = depth
