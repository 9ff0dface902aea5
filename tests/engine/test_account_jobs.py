"""The rules that keep the ledger true to a live account, through the core's boundary alone: no task and no socket."""

import attrs
import pytest

from pm_engine import Buy, Strategy
from pm_engine.app.assembly import build_core
from pm_engine.config.settings_file import parse_settings
from pm_engine.engine import events, jobs
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.chain import Ran, SignedTransaction, WalletMoves
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.engine.records.ledger import Disposal
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.reports import OrderTraded, TradeStatus
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.strategy import StrategySpec
from pm_engine.testing import make_event

DOLLAR = 10**6
LIMITS = {"max_order": 50, "max_market": 50, "max_total": 50, "max_loss": 50}


class BuysOnce(Strategy):
    def on_tick(self, ctx):
        yes = ctx.outcomes[0]
        if not (yes.held or yes.orders):
            yield Buy(yes, price=0.40, shares=10)


class LiveCore:
    """A live core with $100 whose queries are answered from `answers`: a value, an error, or a function for either."""

    def __init__(self):
        self.now, self.stored, self.sent, self.event = 1000.0, [], [], make_event()
        self.answers = {
            jobs.AwaitCommit: lambda query: self.commit(),
            jobs.AwaitReconcile: lambda query: self.run(jobs.ReconcileOrders()),
            jobs.GetOpenOrders: jobs.OpenOrders((), 0),
            jobs.GetTrades: (),
            jobs.GetAbsenceEvidence: jobs.AbsenceEvidence({}, {}, 0),
            jobs.GetVenueBalance: 100 * DOLLAR,
            jobs.GetObstacle: "",
            jobs.GetNodeTime: lambda query: self.now,
            jobs.GetActivity: (),
            jobs.GetLeftToVenue: False,
        }
        settings = parse_settings({"mode": "live", "risk": LIMITS})
        self.core = build_core(settings, [StrategySpec("test", BuysOnce)], Recovered(), self.now)
        self.receive(events.PhaseEntered(Phase.STARTING), events.UserFeedChanged(up=True))
        for job in (jobs.ReconcileOrders(), jobs.ReadCash(), jobs.ReadPastTrades()):
            self.run(job)
        books = [BookSnapshot("yes-0", {0.39: 99}, {0.40: 99}), BookSnapshot("no-0", {0.60: 99}, {0.61: 99})]
        self.receive(events.EventListed(self.event), events.DiscoveryEnded(None), events.SocketRead(2, books))
        self.receive(events.PhaseEntered(Phase.RUNNING))

    @property
    def cash(self):
        health = self.core.snapshot.health(self.now)
        return (health.free_cash + health.reserved) / DOLLAR

    def receive(self, *facts):
        for fact in facts:
            self.core.receive(fact, self.now)

    def commit(self):
        batch = self.core.next_commit(self.now)
        self.stored += batch.published
        self.receive(events.Committed(batch))

    def wait(self, seconds):
        self.now += seconds
        while self.core.step(self.now):
            pass
        self.commit()
        while request := self.core.next_request(self.now):
            self.sent += request.orders
            self.receive(events.RequestAnswered(request, ()))

    def run(self, job):
        run, answer = self.core.start(job), None
        while not isinstance(step := run.advance(answer, self.now), jobs.Finished):
            query = step.query if isinstance(step, jobs.Within) else step
            answer = self.answers[type(query)]
            answer = answer(query) if callable(answer) else answer

    def trade(self, status=TradeStatus.CONFIRMED):
        """The fill of the strategy's buy, which costs $4."""
        legs = [(400_000, 10 * DOLLAR)]
        return OrderTraded(order_id=self.sent[0].id, trade_id="a trade", legs=legs, maker=False, settlement=status)


@pytest.fixture
def live():
    return LiveCore()


def test_no_entry_passes_from_a_gap_in_the_user_feed_until_a_reconciliation_that_began_after_it(live):
    def reconnect(query):
        live.now += 1
        live.receive(events.UserFeedChanged(up=True))
        return ()

    live.receive(events.UserFeedChanged(up=False))
    live.answers[jobs.GetTrades] = reconnect
    live.run(jobs.ReconcileOrders())
    live.wait(2)
    assert (live.sent, live.core.snapshot.reconcile_wanted) == ([], True)

    live.answers[jobs.GetTrades] = ()
    live.run(jobs.ReconcileOrders())
    live.wait(1)
    assert (len(live.sent), live.core.snapshot.reconcile_wanted) == (1, False)


def test_a_reconciliation_that_fails_raises_its_error(live):
    live.answers[jobs.GetTrades] = VenueError("no answer")
    with pytest.raises(VenueError, match="no answer"):
        live.run(jobs.ReconcileOrders())


def test_a_deposit_is_booked_and_a_fill_that_was_not_heard_of_is_not_taken_for_a_withdrawal(live):
    live.wait(1)
    live.answers |= {jobs.GetVenueBalance: 96 * DOLLAR, jobs.GetTrades: [live.trade()]}
    live.run(jobs.CheckCash())
    assert live.cash == 96
    live.answers[jobs.GetVenueBalance] = 121 * DOLLAR
    live.run(jobs.CheckCash())
    assert live.cash == 121


def test_a_balance_is_read_again_if_a_fill_settled_while_it_was_being_read(live):
    def stale_at_first(query):
        live.receive(events.VenueReported([live.trade()]))
        return balances.pop(0) * DOLLAR

    live.wait(1)
    balances, live.answers[jobs.GetVenueBalance] = [100, 96], stale_at_first
    live.run(jobs.ReadCash())
    assert (live.cash, balances) == (96, [])


@pytest.mark.parametrize("answer", ["0xabc", VenueError("the answer was lost")])
def test_a_redemption_is_stored_before_it_is_sent_and_booked_only_from_its_receipt(live, answer):
    def send(query):
        attempts.append([record.state for record in live.stored if isinstance(record, Operation)])
        live.answers[jobs.GetChainBalances] = {"yes-0": 0, "no-0": 0}
        return answer

    live.wait(1)
    live.receive(events.VenueReported([live.trade()]))
    closed = attrs.evolve(live.event.markets[0], closed=True)
    live.receive(events.EventListed(attrs.evolve(live.event, markets=(closed,))))
    attempts = []
    live.answers |= {jobs.GetPayouts: (1.0, 0.0), jobs.SendTransaction: send, jobs.GetReceipts: {}}
    live.answers[jobs.SignCalls] = SignedTransaction(id="signed", nonce=0, payload="")
    live.answers[jobs.GetFate] = Ran("signed", WalletMoves(transaction="0xabc", at=0, cash=10 * DOLLAR, shares={}))
    live.answers[jobs.GetChainBalances] = {"yes-0": 10 * DOLLAR, "no-0": 0}
    for _ in range(3):
        live.wait(5)
        live.run(jobs.CheckPayouts())
        live.run(jobs.AdvanceTransactions(batches=False))
    assert (attempts, live.cash, live.core.snapshot.positions_awaiting_payout) == ([["QUEUED", "SIGNED"]], 96, 1)

    live.answers |= {jobs.GetReceipts: {"0xabc": 10 * DOLLAR}, jobs.GetVenueBalance: 106 * DOLLAR}
    for _ in range(2):
        live.wait(5)
        live.run(jobs.CheckPayouts())
    assert ([record.cash for record in live.stored if isinstance(record, Disposal)], live.cash) == ([10 * DOLLAR], 106)


@pytest.mark.parametrize(("venue_shares", "written_down"), [(10, []), (4, [6 * DOLLAR])])
def test_missing_shares_are_written_down_only_if_the_venue_agrees_with_the_chain(live, venue_shares, written_down):
    live.wait(1)
    live.receive(events.VenueReported([live.trade()]))
    live.answers |= {jobs.GetPayouts: None, jobs.GetSales: [(390_000, 6 * DOLLAR)]}
    live.answers[jobs.GetChainBalances] = lambda query: {"yes-0": 4 * DOLLAR}
    live.answers[jobs.GetVenueBalance] = lambda query: venue_shares * DOLLAR if query.token_id else 96 * DOLLAR
    for _ in range(10):
        live.wait(20)
        live.run(jobs.ReconcileOrders())
        live.run(jobs.CheckHoldings(thorough=False))
    live.commit()
    assert [record.shares for record in live.stored if isinstance(record, Disposal)] == written_down
