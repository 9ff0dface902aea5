"""All that can be read of a core from the outside. It is a view: it changes nothing, and always shows the present."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import attrs

from pm_engine.engine.account.sync import AccountSync
from pm_engine.engine.market_data.verdicts import markets_to_ask_about, with_verdicts
from pm_engine.engine.operator.adoption import make_offers
from pm_engine.engine.operator.naming import outcomes_named
from pm_engine.engine.operator.orders import preview
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.feed import BestQuotes, BookSnapshot
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.health import HealthSnapshot
from pm_engine.engine.records.instructions import Adopt, AdoptionOffer, NamedOutcome, OrderPreview, PlaceOrder
from pm_engine.engine.records.ledger import Position
from pm_engine.engine.records.market_view import ListedMarket
from pm_engine.engine.records.markets import Event, Market, Verdict
from pm_engine.engine.records.measures import RunCounters
from pm_engine.engine.records.orders import Order
from pm_engine.engine.records.phases import Phase
from pm_engine.engine.records.risk import Limits
from pm_engine.engine.records.universe import UniverseFilter
from pm_engine.engine.records.wallet import Outside, WalletReading
from pm_engine.engine.strategy.inputs import AnyInput
from pm_engine.engine.strategy.spec import StrategySpec
from pm_engine.engine.trading.health import health, run_counters
from pm_engine.engine.trading.listings import listings_due
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.trading.ticker import Ticker


@attrs.frozen
class Snapshot:
    _state: TradingState
    _sync: AccountSync
    _ticker: Ticker

    # The run

    @property
    def phase(self) -> Phase:
        return self._state.phase

    @property
    def started_at(self) -> float:
        return self._state.started_at

    @property
    def ticked_at(self) -> float:
        return self._ticker.ticked_at

    @property
    def halts(self) -> Collection[HaltKind]:
        return self._state.gate.halts.keys()

    @property
    def limits(self) -> Limits:
        return self._state.order_manager.admission.limits

    @property
    def positions_left(self) -> int | None:
        """How many more may be opened, while a position limit is being counted."""
        return cap.left if (cap := self._state.order_manager.admission.cap) else None

    @property
    def owners(self) -> dict[str, str]:
        """By token, the strategy that has money in it."""
        stakes = (stake for stake in self._state.ledger.stakes() if not (isinstance(stake, Position) and stake.dust))
        return {stake.token_id: stake.strategy for stake in stakes}

    @property
    def strategies(self) -> Sequence[StrategySpec]:
        return self._state.config.strategies

    @property
    def inputs(self) -> Mapping[str, Mapping[str, AnyInput]]:
        """What each strategy declares, but for those held back. A reload that changes one's gives it a new mapping."""
        declared = self._state.inputs.declared
        held_back = self._state.holds.names
        return {strategy: inputs for strategy, inputs in declared.items() if strategy not in held_back}

    def counters(self) -> RunCounters:
        return run_counters(self._state, self._ticker.ticked_at)

    def health(self, now: float) -> HealthSnapshot:
        return health(self._state, now)

    def is_raised(self, code: AlertCode) -> bool:
        return any(raised == code for raised, _ in self._state.journal.raised)

    @property
    def changes(self) -> int:
        """A count that stands still for as long as only time passes."""
        return self._state.changes

    @property
    def idle_until(self) -> float:
        """The time before which a tick would at most call `on_tick`, if nothing happens meanwhile."""
        return self._ticker.idle_until()

    # Effects that wait

    @property
    def commit_waiting(self) -> bool:
        return bool(self._state.journal.pending.rows)

    @property
    def commits(self) -> int:
        return self._state.journal.commits

    @property
    def commits_needed(self) -> int:
        """The count of commits at which all that has been decided so far is stored."""
        return self._state.journal.commits_needed

    @property
    def request_due(self) -> float:
        """When `next_request` next has one."""
        return self._state.order_manager.order_queue.due

    @property
    def has_announcements(self) -> bool:
        return bool(self._state.announced)

    @property
    def at_rest(self) -> bool:
        """Whether nothing is under way: no order, unsettled trade, commit, shard's answer or transaction.

        A transaction that is stuck does not count.
        """
        state = self._state
        quiet = state.journal.idle and state.shard.caught_up
        transactions = state.transactions
        quiet = quiet and all(transactions.is_stuck(each, self._ticker.ticked_at) for each in transactions.pending)
        return quiet and not state.ledger.unsettled and not state.order_manager.in_flight()

    def orders_in_flight(self) -> list[Order]:
        """Those that a shutdown waits for: all but the exits that are meant to stay."""
        return self._state.order_manager.in_flight()

    # Markets

    @property
    def discovered(self) -> bool:
        """Whether the listings have been read since the start, or since the last halt was lifted."""
        return self._state.order_manager.warmup.discovered

    @property
    def closure_suspected(self) -> bool:
        """Whether the venue has turned an order down since the last closure check, as it would in a closed market."""
        return self._state.order_manager.listing_in_doubt

    @property
    def has_stops(self) -> bool:
        return self._state.shard.has_stops

    @property
    def universe(self) -> UniverseFilter:
        return self._state.config.universe

    def events(self) -> list[Event]:
        """All that are listed, whether or not they are followed."""
        return [listing.event for listing in self._state.universe.listings.values()]

    def event(self, event_id: str) -> Event | None:
        return listing.event if (listing := self._state.universe.listings.get(event_id)) else None

    def follows(self, token_id: str) -> bool:
        return self._state.universe.event_of(token_id) is not None

    def event_of(self, token_id: str) -> Event | None:
        return listing.event if (listing := self._state.universe.listing_of(token_id)) else None

    def may_enter(self, event_id: str, now: float) -> bool:
        """Whether the event is listed, and lately enough for a buy."""
        listing = self._state.universe.listings.get(event_id)
        return listing is not None and now <= listing.entries_until

    def outcomes_named(self, name: str, *, held: bool) -> list[NamedOutcome]:
        return outcomes_named(self._state, name, held=held)

    def events_of(self, strategy: str) -> list[Event]:
        return self._state.following.events_of(strategy)

    def followed_events(self) -> list[Event]:
        """Of all those that are listed, the ones that some strategy follows."""
        return [followed.event for followed in self._state.following.followed.values()]

    @property
    def follows_wallets(self) -> bool:
        return bool(self._state.inputs.wallet_feeds)

    @property
    def selects(self) -> bool:
        """Whether a strategy chooses its events at each reading of the listings."""
        return bool(self._state.following.selectors)

    def listings_due(self, read_at: float) -> float:
        return listings_due(self._state, read_at)

    @property
    def follows_midway(self) -> bool:
        """Whether an event may come to be followed some time after it was listed."""
        state = self._state
        return bool(state.following.selectors) or self.follows_wallets or state.config.universe.has_figures

    def lists_game(self, game_id: str) -> bool:
        return game_id in self._state.inputs.events_of_game

    @property
    def wallets_since(self) -> float:
        """The time from which fills of the followed wallets may be missing."""
        return self._state.wallet_fills.since

    @property
    def markets_to_look_up(self) -> Collection[str]:
        """Those in which a followed wallet has traded, and of which there is no recent listing."""
        return self._state.wallet_fills.to_look_up

    def events_at_stake(self) -> set[str]:
        return self._state.events_at_stake()

    def quote(self, token_id: str) -> BestQuotes:
        return self._state.shard.quote(token_id)

    @property
    def asked_books(self) -> Mapping[str, BookSnapshot] | None:
        """The answer to the last `BooksAsked`, by token. None until it has come."""
        return self._state.shard.asked_books

    def market(self, market_id: str) -> ListedMarket | None:
        """None unless it is listed. It may be named by a token's id."""
        if not (listing := self._state.universe.listing_of(market_id)):
            return None
        market = next(each for each in listing.event.markets if market_id in (each.id, *each.token_ids))
        followers = (spec.name for spec in self.strategies)
        following, event = self._state.following, listing.event
        return ListedMarket(
            event, market, tuple(name for name in followers if following.has(name, event.id, market.yes_token))
        )

    def open_markets(self) -> Iterator[Market]:
        """Those in which we have money, and then all that are followed, so that some come twice."""
        state = self._state
        for market_id in state.ledger.market_exposure:
            if (event_id := state.universe.event_of(market_id)) and (
                market := state.universe.market(event_id, market_id)
            ).tradable:
                yield market
        for followed in state.following.followed.values():
            yield from (market for market in followed.event.markets if market.tradable)

    def markets_needing_verdicts(self, events: Iterable[Event], now: float) -> list[str]:
        return markets_to_ask_about(events, self._state.ledger.market_exposure, now)

    def with_verdicts(self, event: Event, verdicts: Mapping[str, Verdict]) -> Event:
        return with_verdicts(event, verdicts, self._state.universe)

    # The account

    @property
    def user_feed_tried(self) -> bool:
        return self._sync.feed_tried

    @property
    def reconcile_wanted(self) -> bool:
        return self._sync.reconcile_wanted

    @property
    def reconcile_began_at(self) -> float:
        return self._sync.reconcile_began_at

    @property
    def hints_at_other_store(self) -> bool:
        return self._sync.hints_at_other_store

    @property
    def orders_in_doubt(self) -> bool:
        """Whether something is unresolved that another reconciliation could decide."""
        return self._state.order_manager.reconciler.urgent

    @property
    def holdings_in_doubt(self) -> bool:
        return self._state.order_manager.holdings.in_doubt

    @property
    def past_trades_unread(self) -> bool:
        return self._state.order_manager.other_store.state.history_unread

    @property
    def positions_awaiting_payout(self) -> int:
        return len(self._state.payouts.backlog)

    @property
    def checking_payouts(self) -> bool:
        return self._state.payouts.looking

    @property
    def sending_redemption(self) -> bool:
        return any(operation.kind == "redeem" for operation in self._state.ledger.operations.values())

    @property
    def unfinished_operations(self) -> int:
        return len(self._state.ledger.operations)

    def heartbeat_wanted(self, now: float) -> bool:
        return self._sync.heartbeat_wanted(now)

    def order(self, order_id: str) -> Order | None:
        """One that is open, or has ended lately."""
        return self._state.ledger.order(order_id)

    def order_preview(self, asked: PlaceOrder, now: float) -> OrderPreview | None:
        return preview(self._state, asked, now)

    @property
    def outside(self) -> Outside:
        return self._state.order_manager.holdings.outside

    def adoption_offers(self, asked: Adopt, strategies: Sequence[str], reading: WalletReading) -> list[AdoptionOffer]:
        return make_offers(self._state, asked, strategies, reading)
