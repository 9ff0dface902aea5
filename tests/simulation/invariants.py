"""The invariants that hold at every instant, checked against what leaves the machine and the simulator's records.

The store is read only for what the venue cannot know: whether an order was stored, for which intent, and the halts.
"""

from collections import Counter, defaultdict

import msgspec
import trio

from pm_engine.adapters.sim.clob.records import Arrival
from pm_engine.adapters.sim.clob.records import Order as VenueOrder
from pm_engine.adapters.sim.clob.signed import OrderSubmission
from pm_engine.adapters.sim.wire import CENT, ONE
from pm_engine.engine.execution.held_signals import LONGEST_WAIT_SECONDS
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.instructions import Act
from pm_engine.engine.records.ledger import Fill
from pm_engine.engine.records.orders import Order, is_operator_tag
from pm_engine.engine.records.stops import StopRule
from tests.simulation.operation_checks import OperationChecks
from tests.simulation.portfolio_checks import PortfolioChecks
from tests.simulation.quoting_strategy import QuotingStrategy
from tests.simulation.stop_delays import StopDelays
from tests.simulation.stop_prices import StopPrices

IN_FLIGHT_SECONDS = 8  # for which a buy that has left, and is neither answered nor at the venue, still counts
LEAST_SPLIT_COST_DOLLARS = 0.15  # of one share: under any midpoint, even with the bids pulled
ROUNDING_MICROS = 1000  # each fill's cash and cost are rounded down


class InvariantChecker:
    def __init__(self, plan, world, wallet, disk, coverage, broken, *, fair):
        self.ours = {}  # each order that has left the machine, by id: its place in that sequence, and its slot
        self.leaving = set()  # the tokens whose stop has latched, and for which no buy has left since
        self._taken_back = set()  # the tokens of which the operator has ever taken an exit back
        self.operator_halts = {}  # those that the engine confirmed, and since when
        self.lifting = set()
        self.fills = defaultdict(list)  # of the engine's orders, with their trades, by token
        self.sold_by_hand = Counter()
        self.bought_by_hand = Counter()
        self.portfolio = PortfolioChecks(plan, disk, coverage, broken)
        self.operations = OperationChecks(plan, world, wallet, disk, coverage, broken)
        self.operated = Counter()  # the net shares that the engine's splits, merges and converts have brought, by token
        self.operated_by_hand = Counter()
        self.taken_by_hand = Counter()  # the shares that the owner's merges and converts took, beyond the owner's own
        self.converted_by_hand = Counter()  # the Yes that such a convert brought, of which the engine gets a part
        self._owners_converts = []  # the moves of each convert by hand that took none of the engine's shares
        last_event = [market for market in world.markets if market.event is world.markets[-1].event]
        self.quoted = [asset.id for market in last_event for asset in market.assets] if plan.quoter else []
        self.quoter = QuotingStrategy(plan, {token_id: fair[token_id] for token_id in self.quoted})
        self._assets = world.backend.chain.assets
        self._acts_seen = 0
        self._brought = defaultdict(list)  # by token, the least price and the shares of each operation's
        self._plan = plan
        self._wallet = wallet
        self._disk = disk
        self._coverage = coverage
        self._broken = broken
        self._stop_prices = StopPrices(fair, broken)
        self._exchange = world.backend.exchange
        self._stop_delays = StopDelays(plan, self._assets, disk, coverage, broken, self.operations)
        self._strategy_of = {}  # by order
        self._last_owner = {}  # by token
        self._account = self._exchange.accounts[wallet.address]
        self._order_of_intent = {}
        self._exits = {}  # the operator's that have terms, by token
        self._arrived = set()
        self._latest_arrival = 0
        self._buys_in_flight = {}  # the market and cash of each such buy, and when it left
        self._pairing = set()  # the buys that left with settled shares of the other outcome to pair with
        self.stored_halts = {}
        self._cost = {}
        self._booked = {}
        # A venue that denies a live order, or hides it for too long, makes the engine free its money too soon.
        # Then the limits are not promised. The store must still agree with the venue in the end.
        self.venue_was_truthful = "listings lag past the limit" not in plan
        wallet.watch(self._on_venue_record)
        miner = world.backend.miner
        check_balances = miner.on_acts
        miner.on_acts = lambda address: (self._on_acts(world.backend.chain[wallet.address]), check_balances(address))

    def sent(self, body):
        """Returns the ids of the orders that leave for the first time."""
        submissions = msgspec.json.decode(body, type=OrderSubmission | list[OrderSubmission])
        first_time = []
        for submission in submissions if isinstance(submissions, list) else [submissions]:
            order_id = submission.order.id(self._exchange.assets[submission.order.token_id].exchange)
            if order_id not in self.ours:
                first_time.append(order_id)
            self._sent(submission.order, order_id)
        self._check_limits()
        return first_time

    def answered(self, order_ids, *, turned_away):
        """Notes a reply. If the network doubled the submit, the venue may have taken one copy and refused the other."""
        for order_id in order_ids:
            self._buys_in_flight.pop(order_id, None)
        if turned_away and any(order_id in self._exchange.orders for order_id in order_ids):
            self._coverage.fault("live order denied")
            self.venue_was_truthful = False

    def revived(self, token_id, side):
        """The shares of the engine's trades that failed, and then confirmed after all."""
        fills = (fill for trade, fill in self.fills[token_id] if trade.status == "CONFIRMED" and len(trade.stages) > 2)
        return sum(fill.shares for fill in fills if fill.order.side == side)

    def owners_shares(self, token_id):
        """Those that are surely the owner's: from splits and converts by hand, less any that were sold."""
        if self.converted_by_hand[token_id]:
            return 0
        return max(self.operated_by_hand[token_id] + self.taken_by_hand[token_id] - self.sold_by_hand[token_id], 0)

    def transacting(self, content):
        for operation in self.operations.sent(content):
            self._check_halts(f"{operation.kind} {operation.id}", is_entry=operation.kind == "split")

    def stored(self, records):
        now = trio.current_time()
        active = self._disk.execute("select kind from halts where active")
        self.stored_halts = {kind: self.stored_halts.get(kind, now) for (kind,) in active}
        self._stop_prices.stored(records, self.stored_halts)
        self._stop_delays.stored(records, self.stored_halts)
        self.operations.stored(records)
        if self._plan.portfolio:
            self.portfolio.stored(records)
        new_stops = {record.token_id for record in records if isinstance(record, StopRule)}
        for record in records:
            if isinstance(record, Order):
                if record.state == "NEW" and not record.cancel_reason and record.token_id not in new_stops:
                    self._check_exit_terms(record)
                order = self._exchange.orders.get(record.id)
                if record.filled > (filled := order.filled if order else 0):
                    self._broken("each fill once", f"{record.id} has {filled} filled, and {record.filled} booked")
            elif isinstance(record, Alert) and record.code in ("other_store", "api_key_shared", "heartbeat_shared"):
                self._broken("no other store is seen", record.text)
            elif isinstance(record, Fill):
                self._fill_stored(record)
            elif isinstance(record, StopRule):
                self._stop_stored(record)
            elif isinstance(record, Act) and record.what.startswith("take back"):
                self.leaving.difference_update(record.subjects)
                self._taken_back.update(record.subjects)

    def _stop_stored(self, rule):
        if rule.active and rule.operator and rule.has_strict_terms:
            self._exits[rule.token_id] = rule
            self.leaving.discard(rule.token_id)
            self._coverage.path("exit with terms")
            return
        self._exits.pop(rule.token_id, None)
        if rule.latched and rule.active:
            self.leaving.add(rule.token_id)
        elif rule.operator and rule.token_id in self._taken_back and self._plan.shards > 1:
            self.leaving.discard(rule.token_id)  # a worker that lags starts the exit after that, and then ends it

    def _check_exit_terms(self, order):
        """With shards, an order of the stop before may cross with the exit."""
        if not (rule := self._exits.get(order.token_id)) or order.role != "stop_exit" or self._plan.shards > 1:
            return
        held = "select sum(shares) from positions where token_id = ? and closed_at is null"
        left = (self._disk.execute(held, [order.token_id]).fetchone()[0] or 0) - order.shares
        if order.price < round((rule.min_price or 0) * ONE) or left < round(rule.keep * ONE) - self._sold_lately(order):
            self._broken("an exit keeps its terms", f"{order.describe()} leaves {left} under {rule}")

    def _sold_lately(self, order):
        """The shares that went by other ways since the order was sized, before any cancel that it waited for."""
        gone = """select ifnull(sum(shares), 0) from (
            select token_id, shares, at from fills where side = 'SELL' or settlement = 'FAILED'
            union all select token_id, shares, at from disposals
            union all select token_id, -shares, at from movements where shares < 0) where token_id = ? and at >= ?"""
        return self._disk.execute(gone, [order.token_id, order.created_at - LONGEST_WAIT_SECONDS]).fetchone()[0]

    def _fill_stored(self, fill):
        """A confirmation is final, so a second one is a second booking."""
        if self._booked.get(key := (fill.order_id, fill.trade_id)) == "CONFIRMED":
            self._broken("each fill once", f"trade {fill.trade_id} was booked again as {fill.settlement}")
        self._booked[key] = fill.settlement

    def _sent(self, signed, order_id):
        row = self._disk.execute("select reason, role, tag, strategy from orders where id = ?", [order_id]).fetchone()
        if not row or self._disk.in_transaction:
            self._broken("stored before sent", f"{order_id} left, and is not in the store")
            return
        reason, role, tag, strategy = row
        self._check_owner(order_id, signed.token_id, strategy)
        if "#" in reason and self._order_of_intent.setdefault(reason, order_id) != order_id:
            self._broken("one order for an intent", f"{reason} became {self._order_of_intent[reason]} and {order_id}")
        if is_operator_tag(tag) and self._order_of_intent.setdefault(tag, order_id) != order_id:
            self._broken("one order for an intent", f"{tag} became {self._order_of_intent[tag]} and {order_id}")
        self._coverage.sent(reason, role, repeat=order_id in self.ours)
        self.ours.setdefault(order_id, (len(self.ours), (signed.token_id, role, tag)))
        self._check_halts(f"{signed.side} {order_id}", is_entry=signed.side == "BUY")
        if role == "stop_exit":
            self._stop_delays.sold(signed.token_id)
            limit = int(signed.taker_amount) / int(signed.maker_amount)
            self._stop_prices.sold(order_id, signed.token_id, limit, reason)
        if signed.side == "BUY":
            self.leaving.discard(signed.token_id)
            self._stop_prices.bought(signed.token_id)
            market = self._exchange.assets[signed.token_id].listing.condition_id
            if self._only_pairs(signed):
                self._pairing.add(order_id)
            self._buys_in_flight[order_id] = market, int(signed.maker_amount), trio.current_time()
            if int(signed.maker_amount) > self._plan.max_order * ONE:
                self._broken("within the limits", f"{order_id} spends {signed.maker_amount}, past max_order")

    def _check_halts(self, what, *, is_entry):
        for kind, since in (self.stored_halts | self.operator_halts).items():
            if (is_entry or kind == HaltKind.LIFECYCLE) and since < trio.current_time() and kind not in self.lifting:
                self._broken("no entry passes a halt", f"{what} left under {kind}")

    def _check_owner(self, order_id, token_id, strategy):
        """An outcome belongs to one strategy for as long as that one has shares or an order in it."""
        self._strategy_of[order_id] = strategy
        self._coverage.path("outcome passed to another strategy", self._last_owner.get(token_id, strategy) != strategy)
        self._last_owner[token_id] = strategy
        holding = "select strategy from positions where token_id = ? and closed_at is null and shares >= ?"
        owners = {owner for (owner,) in self._disk.execute(holding, [token_id, CENT])}
        owners |= {self._strategy_of[o.id] for o in (*self._open("BUY"), *self._open("SELL")) if o.token_id == token_id}
        if self.venue_was_truthful and owners - {strategy}:
            self._broken("one owner for an outcome", f"{order_id} of {strategy} left beside {sorted(owners)}")

    def _only_pairs(self, buy):
        """Whether the store holds enough settled shares of the other outcome, beyond those paired already.

        Shares that an operation is taking need no pair.
        """
        asset = self._exchange.assets[buy.token_id]
        (other,) = (each.id for each in asset.listing.assets if each is not asset)
        settled = "select ifnull(sum(shares - unsettled), 0) from positions where token_id = ? and closed_at is null"
        theirs, own = (self._disk.execute(settled, [token_id]).fetchone()[0] for token_id in (other, asset.id))
        own -= sum(each.reserved_shares.get(asset.id, 0) for each in self.operations.admitted.values() if each.open)
        return own + int(buy.taker_amount) - theirs < CENT

    def _on_venue_record(self, record):
        if isinstance(record, Arrival):
            self._check_arrival(record)
        elif isinstance(record, VenueOrder):
            if record.id in self.ours:
                self._check_slot(record)
                self._check_quote(record)
                self._check_limits()
        else:
            self._trade_changed(record)

    def _check_arrival(self, arrival):
        """Checks an order before the venue does, which would refuse an oversell or let it take the owner's shares."""
        if arrival.order_id not in self.ours:
            self._broken("stored before sent", f"{arrival.order_id} arrived by an unknown way")
        elif arrival.order_id not in self._arrived:
            self._arrived.add(arrival.order_id)
            self._buys_in_flight.pop(arrival.order_id, None)
            self._coverage.order_arrived(arrival, overtaken=self.ours[arrival.order_id][0] < self._latest_arrival)
            self._latest_arrival = max(self._latest_arrival, self.ours[arrival.order_id][0])
            if (
                arrival.side == "SELL"
                and self.venue_was_truthful
                and arrival.maker_amount > (free := self._free_shares(arrival.token_id))
            ):
                self._broken("nothing oversold", f"{arrival.order_id} sells {arrival.maker_amount}, of {free} free")

    def _free_shares(self, token_id):
        """The shares that may be sold. A sale that once failed gave its own back, even if it confirmed later."""
        shares = self.operated[token_id] + self.converted_by_hand[token_id]
        for trade, fill in self.fills[token_id]:
            if fill.order.side == "BUY":
                if trade.status == "CONFIRMED":
                    shares += fill.shares
            elif all(stage.status != "FAILED" for stage in trade.stages):
                shares -= fill.shares
        return shares - sum(order.reserve for order in self._open("SELL") if order.token_id == token_id)

    def _on_acts(self, holdings):
        """Takes in a transaction that has just been mined, whoever sent it."""
        acts = holdings.acts[self._acts_seen :]
        self._acts_seen += len(acts)
        self.operations.ran(acts)
        moved = Counter()
        for act in acts:
            moved.update(act.shares)
            for token_id, shares in act.shares.items():
                if shares > 0 and not act.by_hand:
                    self._brought[token_id].append((LEAST_SPLIT_COST_DOLLARS if act.kind == "split" else 0, shares))
        if acts[0].by_hand:
            self._note_by_hand(moved, is_convert=acts[0].kind == "convert")
        else:
            self.operated.update(moved)
            self._check_reserves(acts, moved, holdings.cash)
        for token_id, shares in moved.items():
            self._note_cost(self._assets[token_id])
            if shares > 0:  # a stop that has ended does not cover them
                self.leaving.discard(token_id)
        self._check_limits()

    def _note_by_hand(self, moved, *, is_convert):
        taken = Counter({token_id: shares - self.owners_shares(token_id) for token_id, shares in (-moved).items()})
        self.taken_by_hand += +taken
        self.operated_by_hand.update(moved)
        if is_convert and (+taken or any(self.taken_by_hand[token_id] for token_id in moved)):
            self.converted_by_hand += +moved
        elif is_convert:
            self._owners_converts.append(moved)
            self._doubt_converts()

    def _doubt_converts(self):
        """A No that the owner has both converted and sold: the engine cannot tell which of the two took its shares."""
        for moved in list(self._owners_converts):
            if any(self.sold_by_hand[token_id] for token_id in -moved):
                self._owners_converts.remove(moved)
                self.converted_by_hand += +moved

    def _check_reserves(self, acts, moved, cash):
        """An operation uses nothing that is the owner's, or that an order holds."""
        if not self.venue_was_truthful:
            return
        transaction = acts[0].transaction_hash
        for token_id in -moved:
            if (free := self._free_shares(token_id)) < 0:
                self._broken("nothing oversold", f"{transaction} took {-free} of {token_id} that were not free")
        # The engine cannot foresee what the owner spends, nor that a sale will fail.
        trades = [trade for fills in self.fills.values() for trade, _ in fills]
        failed = any(stage.status == "FAILED" for trade in trades for stage in trade.stages)
        spent_by_hand = self.bought_by_hand or any(act.by_hand and act.cash < 0 for act in self._wallet.acts)
        if sum(act.cash for act in acts) < 0 and not (failed or spent_by_hand):
            free = cash + self._wallet.pending_cash - sum(order.reserve for order in self._open("BUY"))
            self._coverage.path("split left under $5 free", free < 5 * ONE)
            if free < -ROUNDING_MICROS:
                self._broken("within the limits", f"{transaction} spent {-free} that buys had reserved")

    def _check_quote(self, order):
        token_id = order.token_id
        if token_id in self.quoted and order.side == "BUY" and self.venue_was_truthful:
            taken = self.sold_by_hand[token_id] - self.operated[token_id]  # the operator's exit merges
            excess = self.quoter.excess(token_id, self.fills[token_id], self._open("BUY"), taken)
            if excess:
                self._broken("no fill is quoted for again", f"{order.id} bids for {excess} more than was wanted")

    def _check_slot(self, order):
        """A strategy that asks again, or replaces an order, never has the old and the new one live together."""
        if not self.venue_was_truthful:
            return
        for other in self._open(order.side):
            if other is not order and self.ours[other.id][1] == self.ours[order.id][1]:
                self._broken("one order for an intent", f"{order.id} was placed while {other.id} was live")

    def _trade_changed(self, trade):
        fills = trade.fills_of(self._wallet.address)
        if len(trade.stages) == 1:
            for fill in fills:
                self._note_match(trade, fill)
        for fill in fills:
            self._note_cost(fill.order.asset)
        if len(trade.stages) > 1:  # a match is checked with its order, once that is done
            self._coverage.trade_settled(trade)
            self._check_limits()

    def _note_match(self, trade, fill):
        if fill.order.id in self.ours:
            self.fills[fill.order.token_id].append((trade, fill))
        else:
            by_hand = self.bought_by_hand if fill.order.side == "BUY" else self.sold_by_hand
            by_hand[fill.order.token_id] += fill.shares
            self._doubt_converts()

    def _note_cost(self, asset):
        """Toward max_market, what an operation brought counts as nothing."""
        brought = self._brought[asset.id]
        costless = [(0, shares) for _, shares in brought]
        self._cost[asset] = self._least_cost(asset.id, (), brought), self._least_cost(asset.id, self._pairing, costless)

    def _least_cost(self, token_id, uncounted, brought):
        """A lower bound on the position's cost: that of its cheapest shares. The true cost depends on fill order."""
        fills = [fill for trade, fill in self.fills[token_id] if trade.status != "FAILED"]
        held = sum(fill.share_change for fill in fills) - self.sold_by_hand[token_id]
        held += self.operated[token_id] - self.taken_by_hand[token_id]
        cost = 0
        buys = [fill for fill in fills if fill.order.side == "BUY"]
        lots = [(0 if f.order.id in uncounted else -f.cash_change / f.shares, f.shares) for f in buys]
        for price, shares in sorted([*lots, *brought, (0, self.converted_by_hand[token_id])]):
            cost += price * max(min(shares, held), 0)
            held -= shares
        return cost

    def _check_limits(self):
        """Every buy counts toward max_total. Toward max_market, those that only made pairs do not."""
        total = 0
        in_market = defaultdict(float)
        for asset, (cost, unpaired_cost) in self._cost.items():
            if not asset.listing.payouts:
                total += cost
                in_market[asset.listing.condition_id] += unpaired_cost
        buys = [(order.id, order.asset.listing.condition_id, order.reserve) for order in self._open("BUY")]
        for order_id, (market, cash, left_at) in self._buys_in_flight.items():
            if trio.current_time() - left_at < IN_FLIGHT_SECONDS:
                buys.append((order_id, market, cash))
        for order_id, market, cash in buys:
            total += cash
            in_market[market] += 0 if order_id in self._pairing else cash
        for name, amount in ("max_market", max(in_market.values(), default=0)), ("max_total", total):
            if self.venue_was_truthful and amount > getattr(self._plan, name) * ONE + ROUNDING_MICROS:
                self._broken("within the limits", f"${amount / ONE:.2f} is at stake, past {name}")
            elif amount > getattr(self._plan, name) * (ONE - 10 * CENT):
                self._coverage.path(f"within a tenth of {name}")

    def _open(self, side):
        return [order for order in self._account.unfinished.values() if order.side == side and order.id in self.ours]
