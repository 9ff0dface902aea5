"""A live core and its store, against a wallet that is a few lines of arithmetic. It has no task and no socket."""

import sqlite3
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

from pm_engine import Buy, Strategy
from pm_engine.adapters.store.sqlite import SqliteStore
from pm_engine.app.assembly import build_core
from pm_engine.config.settings_file import parse_settings
from pm_engine.engine import events, jobs
from pm_engine.engine.amounts import MICRO, parse_micros, worth
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.chain import Activity
from pm_engine.engine.records.feed import BookSnapshot
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.reports import OrderMoved, OrderTraded, TradeStatus
from pm_engine.engine.records.wallet import IndexedTrade
from pm_engine.engine.strategy import StrategySpec
from pm_engine.testing import START, make_event

LIMITS = {"max_order": 500, "max_market": 5000, "max_total": 5000, "max_loss": 5000}
ROUND_SECONDS = 30


class KilledError(Exception):
    pass


class Told(Strategy):
    """Buys the Yes shares that the test has asked for, and keeps the portfolio for it to read."""

    def __init__(self, rig):
        self.rig = rig

    def on_tick(self, ctx):
        self.rig.portfolio = ctx.portfolio
        while self.rig.wanted:
            yield Buy(ctx.outcomes[0], price=0.40, shares=self.rig.wanted.pop(), tag=str(ctx.now))


class CashRig:
    """Amounts are dollars where a test gives them, and millionths where they are read."""

    def __init__(self, **risk):
        self.now = START.timestamp()
        self.cash, self.shares = 1000 * MICRO, Counter()
        self.rows, self.trades, self.indexed_trades = [], [], []  # each with the time from which it is listed
        self.down = set()  # the queries that fail
        self.before_query = lambda: None
        self.wanted = []
        self._numbers = count(1)
        self._settings = parse_settings({"mode": "live", "risk": LIMITS | risk})
        self.connection = sqlite3.connect(":memory:", isolation_level=None)
        self.store = SqliteStore(self.connection, Path(":memory:"), "live")

    # The wallet

    def pay(self, *dollars, kind="reward", lag=0):
        """One transaction, with a row for each amount."""
        transaction = f"0x{next(self._numbers):064x}"
        for cash in map(parse_micros, dollars):
            self.cash += cash
            row = Activity(kind=kind, transaction=transaction, cash=cash, market_id="", at=int(self.now))
            self.rows.append((self.now + lag, row))

    def transfer(self, dollars, *, lag=None):
        """With no `lag`, the index never lists it."""
        cash = parse_micros(dollars)
        self.cash += cash
        if lag is not None:
            kind, transaction = "deposit" if cash > 0 else "withdrawal", f"0x{next(self._numbers):064x}"
            row = Activity(kind=kind, transaction=transaction, cash=abs(cash), market_id="", at=int(self.now))
            self.rows.append((self.now + lag, row))

    def trade(self, side, price, shares, *, token_id="other", fee=0, order_id=None, lag=0):
        """By hand, unless it is of an order of the engine's."""
        price, shares, sign = parse_micros(price), parse_micros(shares), 1 if side == "BUY" else -1
        self.cash -= sign * worth(shares, price) + parse_micros(fee)
        self.shares[token_id] += sign * shares
        transaction = f"0x{next(self._numbers):064x}"
        row = IndexedTrade(transaction=transaction, token_id=token_id, side=Side(side), price=price, shares=shares)
        self.indexed_trades.append((self.now + lag, row))
        if order_id:  # the venue lists only the trades of our API key
            trade = OrderTraded(
                order_id=order_id,
                trade_id=transaction,
                legs=[(price, shares)],
                maker=True,
                settlement=TradeStatus.CONFIRMED,
                wallet_token=token_id,
                transaction=transaction,
                at=self.now,
            )
            self.trades.append((self.now + lag, trade))

    # The engine

    def start(self):
        """Whatever the last run had not committed is lost."""
        specs = [StrategySpec("test", lambda: Told(self))]
        self.core = build_core(self._settings, specs, self.store.recover(), self.now)
        self.receive(events.PhaseEntered(Phase.STARTING), events.UserFeedChanged(up=True))
        for job in (jobs.ReconcileOrders(), jobs.ReadCash(), jobs.ReadPastTrades()):
            self.run(job)
        self.receive(events.EventListed(make_event()), events.DiscoveryEnded(None))
        self.quote(0.39)
        self.receive(events.PhaseEntered(Phase.RUNNING))
        self.commit()
        return self

    def quote(self, bid):
        ask, deep = round(bid + 0.01, 2), 10_000
        yes = BookSnapshot("yes-0", {bid: deep}, {ask: deep})
        no = BookSnapshot("no-0", {round(1 - ask, 2): deep}, {round(1 - bid, 2): deep})
        self.receive(events.SocketRead(2, [yes, no]))

    def buy(self, shares, lag=0):
        """The engine buys at 0.40. It hears of the fill only from the list of trades."""
        self.wanted.append(shares)
        self.run(jobs.ReconcileOrders())
        self.tick()
        while request := self.core.next_request(self.now):
            self.receive(events.RequestAnswered(request, [OrderMoved(o.id, "accepted") for o in request.orders]))
            for order in request.orders:
                self.trade("BUY", 0.40, shares, token_id="yes-0", order_id=order.id, lag=lag)
        self.commit()

    def wait(self, seconds):
        """Run the jobs as the tasks do."""
        for _ in range(seconds // ROUND_SECONDS):
            self.now += ROUND_SECONDS - 1
            self.tick()
            for job in (jobs.ReconcileOrders(), jobs.CheckCash(), jobs.ExplainCash()):
                with suppress(VenueError):
                    self.run(job)
            self.commit()

    def tick(self):
        self.now += 1
        while self.core.step(self.now):
            pass
        self.commit()

    def receive(self, *facts):
        for fact in facts:
            self.core.receive(fact, self.now)

    def commit(self):
        batch = self.core.next_commit(self.now)
        self.store.commit(batch)
        self.receive(events.Committed(batch))

    def run(self, job):
        run, answer = self.core.start(job), None
        while not isinstance(step := run.advance(answer, self.now), jobs.Finished):
            query = step.query if isinstance(step, jobs.Within) else step
            self.before_query()
            answer = VenueError("no answer") if type(query) in self.down else self._answer(query)

    @property
    def health(self):
        return self.core.snapshot.health(self.now)

    @property
    def entries(self):
        """The kind and dollars of each stored entry that still stands."""
        rows = self.connection.execute("select kind, cash from cash_entries where cash != 0 order by id")
        return [(kind, cash / MICRO) for kind, cash in rows]

    def _answer(self, query):
        match query:
            case jobs.AwaitCommit():
                return self.commit()
            case jobs.AwaitReconcile():
                return self.run(jobs.ReconcileOrders())
            case jobs.LoadOrders(order_ids):
                return self.store.load(order_ids, ())
            case jobs.GetOpenOrders():
                return jobs.OpenOrders((), 0)
            case jobs.GetAbsenceEvidence():
                return jobs.AbsenceEvidence({}, {}, 0)
            case jobs.GetTrades(since):
                return [trade for listed, trade in self.trades if since <= listed <= self.now]
            case jobs.GetIndexedTrades(since):
                return [trade for listed, trade in self.indexed_trades if since <= listed <= self.now]
            case jobs.GetActivity(since):
                return [row for listed, row in self.rows if listed <= self.now and row.at >= since]
            case jobs.GetVenueBalance(token_id):
                return self.shares[token_id] if token_id else self.cash
            case jobs.GetNodeTime():
                return self.now
            case jobs.GetChainBalances(token_ids):
                return {token_id: self.shares[token_id] for token_id in token_ids}
        raise AssertionError(f"nothing answers {query}")
