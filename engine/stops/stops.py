"""Every stop of a shard, and the states that a stop goes through.

    State      Entered when                                               Stored
    watching   a strategy with an order or shares yields `Stop`           yes
    armed      the best bid is at or below the stop, or there is none     no; a higher bid disarms it
    fired      it is armed and trades confirm the fall (`evidence.py`),   yes, with the reason in `rule.latched`
               or the ask too has been that low for `patience` seconds.
               An `Exit` starts here, and so does the operator's
    removed    no shares, order or unsettled sale are left, or the        yes
               strategy lifts it before it has fired

An armed stop cancels the merges and converts of its shares that are not yet signed. A fired one also cancels the
strategy's splits and orders on its outcome, and sells until the position is gone (`seller.py`). The operator's exits of
both outcomes of a market merge its pairs instead (`pairs.py`).

What must hold:

- An outcome has at most one stop.
- A fired stop stays fired, whatever the price or the strategy does, and across a restart. Only the operator's exit can
  change its terms.
- The operator's exit sets the strategy's stop aside, which comes back unchanged when the exit is taken back or has sold
  its size. While an exit sells only a part, that stop still watches, and takes over if it fires.
- Stops are served straight from market events and ticks, so no backlog of hooks delays one.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

import attrs

from pm_engine.engine.amounts import MICRO
from pm_engine.engine.market_data.book import Book
from pm_engine.engine.records.feed import BookSnapshot, Print
from pm_engine.engine.records.operations import Operation
from pm_engine.engine.records.orders import STOP
from pm_engine.engine.records.shard_output import ShardOutput
from pm_engine.engine.records.stops import STOP_HOOK, StopConditions, StopProgress, StopRule, exit_over
from pm_engine.engine.stops.active_stop import ActiveStop
from pm_engine.engine.stops.evidence import MAX_PRINT_DELAY_SECONDS, TradeSource
from pm_engine.engine.stops.pairs import PairMerger
from pm_engine.engine.stops.seller import StopSeller
from pm_engine.engine.strategy.instance import OutcomeBinding
from pm_engine.engine.strategy.views import hinders_stop, is_stop_offer
from pm_engine.engine.util.timed import NEVER, NEXT_TICK


class Stops:
    def __init__(
        self,
        output: list[ShardOutput],
        bids_of: Callable[[Book], Mapping[float, float]],
        on_exit_ended: Callable[[OutcomeBinding], None],
    ) -> None:
        self.active_stops: dict[str, ActiveStop] = {}  # by token
        self.running = False  # no stop arms, fires or sells until the engine is running
        self.late_trades = 0
        self._output = output
        self._bids_of = bids_of
        self._on_exit_ended = on_exit_ended
        self.conditions = StopConditions()  # as of the latest tick
        # By token and strategy, the stops for outcomes in which another strategy already has one. Only one strategy
        # can own an outcome, so each is tried again every tick, until admission has refused one of their buys.
        self._contested: dict[tuple[str, str], tuple[OutcomeBinding, StopRule]] = {}
        self._mergers: dict[str, PairMerger] = {}  # by market
        self._rtds_span: tuple[float, float] | None = None  # the span for which it has been heard without a break

    def restore(self, binding: OutcomeBinding, rule: StopRule, now: float) -> ActiveStop:
        """Put a rule in force without storing it, as for one that was read from the store."""
        stop = self.active_stops.get(rule.token_id)
        if stop is None:
            stop = ActiveStop(binding, rule, self._bids_of)
            self.active_stops[rule.token_id] = stop
            binding.book.watchers += 1
        if rule.below != stop.rule.below:
            stop.forget_market_price()
        stop.binding = binding
        stop.rule = rule
        binding.state.stop = rule
        if rule.latched:
            stop.seller = StopSeller(binding, now)
        if rule.keep and rule.set_aside:
            stop.set_aside = ActiveStop(binding, rule.set_aside, self._bids_of)
        return stop

    def set(self, binding: OutcomeBinding, rule: StopRule | None, now: float) -> None:
        """Set or move a strategy's stop, or lift it with None.

        It does nothing if the stop has fired, or if the strategy has no shares, order or unsettled sale in the outcome.
        """
        if stop := self._put(binding, rule, now):
            self._serve(stop, now)

    def take_over(self, exits: Sequence[tuple[OutcomeBinding, StopRule]], now: float) -> None:
        """Start the operator's exits. All are in force before the first sells, so that it knows of its pairs."""
        started = []
        for binding, rule in exits:
            if (standing := exit_over(binding.state.stop, rule)) is not binding.state.stop:
                self._give_way(binding, "the exit has new terms")
                started.append(self._put(binding, standing, now))
        for stop in filter(None, started):
            self._serve(stop, now)

    def end_exit(self, binding: OutcomeBinding, now: float) -> None:
        """End the operator's exit, if there is one, and bring back the stop that it set aside."""
        if (rule := binding.state.stop) and rule.operator:
            self._replace(binding, rule.set_aside, "the exit has ended", now)
            self._on_exit_ended(binding)

    def remove(self, token_id: str) -> None:
        if stop := self.active_stops.pop(token_id, None):
            stop.binding.state.stop = None
            stop.binding.book.watchers -= 1
            self._mergers.pop(stop.binding.book.market.id, None)
            self._output.append(attrs.evolve(stop.rule, active=False))

    def forget(self, binding: OutcomeBinding) -> None:
        """The strategy has left the outcome. Its stop ends, as no order or position will be shown to it again."""
        token_id = binding.book.token_id
        self._contested.pop((token_id, binding.instance.name), None)
        if binding.state.stop:
            self.remove(token_id)

    def book_moved(self, book: Book, now: float) -> None:
        if stop := self.active_stops.get(book.token_id):
            self._serve(stop, now)

    def printed(self, trade: Print, book: Book, source: TradeSource, now: float) -> None:
        """Give a public trade to the stops of both of its market's outcomes, unless it came too late."""
        for token_id in book.market.token_ids:
            if stop := self.active_stops.get(token_id):
                happened_at = self._time_of(trade, now)
                if now - happened_at > MAX_PRINT_DELAY_SECONDS:
                    self.late_trades += 1
                    return
                stop.record_trade(trade, source, happened_at, now)
                self._serve(stop, now)

    def orders_changed(self, token_ids: Iterable[str], now: float) -> None:
        """Serve these tokens' fired stops: an order that ended, or shares that settled, may let one sell at once."""
        for token_id in dict.fromkeys(token_ids):
            if (stop := self.active_stops.get(token_id)) and stop.seller:
                self._serve(stop, now)

    def operation_changed(self, operation: Operation) -> None:
        if operation.hook == STOP_HOOK and not operation.open and (merger := self._mergers.get(operation.market_id)):
            merger.ended(operation)

    def rtds_heard(self, now: float | None) -> None:
        """Note a frame from RTDS, or a gap with None. Coverage starts at a frame, as a subscription proves nothing."""
        if now is None:
            self._rtds_span = None
        else:
            since = self._rtds_span[0] if self._rtds_span else now
            self._rtds_span = since, now

    def tokens_without_book(self) -> list[str]:
        """The tokens that have a stop and no trusted book, so that their books must be read over REST."""
        books = (stop.binding.book for stop in self.active_stops.values())
        return [book.token_id for book in books if not book.trusted and not book.market.closed]

    def read_over_rest(self, books: Iterable[BookSnapshot], now: float) -> None:
        for book in books:
            if stop := self.active_stops.get(book.token_id):
                stop.read_over_rest(book, now)

    def tick(self, now: float) -> None:
        for token_id, stop in list(self.active_stops.items()):
            if not _has_exposure(stop.binding):
                self.remove(token_id)
            elif stop.rule.keep and stop.has_sold_its_size:
                self.end_exit(stop.binding, now)
            else:
                self._count_second(stop, now)
                self._serve(stop, now)
        for binding, rule in list(self._contested.values()):
            self.set(binding, rule, now)

    def due(self, ticked_at: float) -> float:
        if any(merger.pairs for merger in self._mergers.values()):
            return NEXT_TICK
        return min((stop.due(ticked_at) for stop in self.active_stops.values()), default=NEVER)

    def skip_tick(self, at: float) -> None:
        for stop in self.active_stops.values():
            stop.skip_tick(at)

    def _put(self, binding: OutcomeBinding, rule: StopRule | None, now: float) -> ActiveStop | None:
        """As `set`, but it only returns the stop that is now in force, which has yet to be served."""
        old = binding.state.stop
        self._contested.pop((binding.book.token_id, binding.instance.name), None)
        if rule == old or (old and old.latched):
            return None
        if rule is None:
            self.remove(binding.book.token_id)
            return None
        if not _has_exposure(binding):
            return None
        rival = self.active_stops.get(rule.token_id)
        if rival and rival.binding is not binding:
            if not binding.state.position and _has_exposure(rival.binding):
                self._contested[rule.token_id, rule.strategy] = binding, rule
                return None
            self.remove(rule.token_id)
        self._output.append(rule)
        return self.restore(binding, rule, now)

    def _replace(self, binding: OutcomeBinding, rule: StopRule | None, reason: str, now: float) -> None:
        """As `set`, but a fired stop gives way too."""
        self._give_way(binding, reason)
        self.set(binding, rule, now)

    def _give_way(self, binding: OutcomeBinding, reason: str) -> None:
        """End a fired stop, and cancel any sell in a stop's role, as the next has other terms."""
        for order in binding.outcome.orders:
            if order.role.urgency == STOP:
                binding.instance.proposer.cancel(binding, order.signal_id, reason)
        if binding.outcome.leaving:
            self.remove(binding.book.token_id)

    def _time_of(self, trade: Print, now: float) -> float:
        """When a trade happened, by our clock, so that a clock ahead of the venue's does not make it seem late."""
        if not trade.at:
            return now
        seconds_ahead = max(-self.conditions.clock_offset, 0)
        return min(trade.at + seconds_ahead, now)

    def _count_second(self, stop: ActiveStop, now: float) -> None:
        """Add a second to a fired stop's wait, if buyers could have had its shares.

        Ticks are counted, not clock time, so that downtime, a stall or a jump of the clock adds nothing.
        """
        if not (stop.seller and self.running):
            return
        view = stop.view_market(self._other_outcome_stop(stop), now)
        if view is None:
            stop.forget_market_price()
        if stop.seller.tick(stop.rule, view, self.conditions, now):
            stop.rule = attrs.evolve(stop.rule, waited=stop.rule.waited + 1)
            stop.binding.state.stop = stop.rule
            self._output.append(StopProgress(stop.rule))

    def _other_outcome_stop(self, stop: ActiveStop) -> ActiveStop | None:
        return self.active_stops.get(stop.binding.book.twin.token_id)

    def _serve(self, stop: ActiveStop, now: float) -> None:
        """Fire the stop if it is due. If it has fired, cancel the orders that hinder it, and let it sell."""
        binding = stop.binding
        if not self.running:
            return
        binding.instance.shard_state.now = now  # the seller's signals take their time from there
        if (own := stop.set_aside) and (cause := own.rule.latched or own.why_fire(self._coverage(binding, now), now)):
            self._replace(binding, attrs.evolve(own.rule, latched=cause), "the stop has fired", now)
            return
        if not stop.rule.latched:
            if not binding.state.position:
                return
            cause = stop.why_fire(self._coverage(binding, now), now)
            if not cause:
                if stop.armed and not binding.book.market.closed:
                    operations = binding.state.operations.values()
                    taking = [each for each in operations if stop.rule.token_id in each.reserved_shares]
                    binding.instance.proposer.withdraw(taking, "its stop is armed")
                return
            fired = attrs.evolve(stop.rule, latched=cause)
            self.restore(binding, fired, now)
            self._output.append(fired)
        for order in binding.outcome.orders:
            if hinders_stop(order) and not is_stop_offer(order):
                binding.instance.proposer.cancel(binding, order.signal_id, "the position is being left")
        merger = self._merger_of(stop, now)
        hindering = [each for each in binding.state.operations.values() if not (merger and each.kind == "merge")]
        binding.instance.proposer.withdraw(hindering, "the position is being left")
        assert stop.seller
        stop.seller.paired = merger.pairs / MICRO if merger else 0
        view = stop.view_market(self._other_outcome_stop(stop), now)
        if alert := stop.seller.sell(stop.rule, view, self.conditions, now):
            self._output.append(alert)
        if merger:
            merger.merge(stop.rule.latched, self.conditions, now)

    def _merger_of(self, stop: ActiveStop, now: float) -> PairMerger | None:
        """That of its market, if the operator is exiting both outcomes and one strategy has them."""
        other = self._other_outcome_stop(stop)
        if other and stop.rule.may_merge and other.rule.may_merge and stop.binding.instance is other.binding.instance:
            return self._mergers.setdefault(stop.binding.book.market.id, PairMerger((stop.binding, other.binding), now))
        return None

    def _coverage(self, binding: OutcomeBinding, now: float) -> dict[TradeSource, tuple[float, float]]:
        """For each source of trades that is being heard, the span for which it has had no gap."""
        coverage: dict[TradeSource, tuple[float, float]] = {}
        if self._rtds_span:
            coverage["RTDS"] = self._rtds_span
        books = [binding.instance.bindings[token_id].book for token_id in binding.book.market.token_ids]
        if not any(book.trouble for book in books):
            coverage["the market channel"] = max(book.restored_at for book in books), now
        return coverage


def _has_exposure(binding: OutcomeBinding) -> bool:
    """Whether the strategy has shares, an order, an operation, or a sale that could yet fail and bring shares back."""
    return bool(binding.state.position or binding.state.selling or binding.state.orders or binding.state.operations)
