"""Keeps the universe, the shards and the payouts in step as events are listed, resolved and released."""

import math
from collections.abc import Iterable, Sequence

from pm_engine.engine.events import EventListed, ListingsUnchanged, OwnerChosen
from pm_engine.engine.market_data.seen_markets import seen_markets
from pm_engine.engine.records.alerts import Alert, AlertCode
from pm_engine.engine.records.markets import Listing, Market
from pm_engine.engine.records.orders import Lineage, Order
from pm_engine.engine.records.stored import Recovered
from pm_engine.engine.shard_messages import RenewListing
from pm_engine.engine.trading.state import TradingState
from pm_engine.engine.trading.unlisted import follow_unlisted


def take_listing(state: TradingState, listed: EventListed, now: float) -> None:
    following = state.following
    event_id = listed.event.id
    before = state.universe.listings.get(event_id)
    listing = state.universe.update(listed.event, now, enterable=listed.enterable)
    if listed.outside:
        following.outside.add(event_id)
    elif listed.enterable:
        following.select_due |= before is None or event_id in following.outside
        following.outside.discard(event_id)
    if before and before.event.game and before.event.game.id != (listing.event.game and listing.event.game.id):
        state.inputs.forget_event(before.event)
    state.inputs.note_event(listing.event)
    if not following.in_universe(listing.event, now):
        state.leases.left_universe(event_id, now)
    _relist(state, before, listing, now)
    state.wallet_fills.serve((market.id for market in listing.event.markets), now, warm=state.warm)


def end_discovery(state: TradingState, found: Iterable[str] | None, now: float) -> None:
    """A whole reading has ended. `found` is None if it listed nothing, which proves nothing."""
    state.order_manager.warmup.discovered = True
    state.listings_read = True
    state.listings_read_at = now
    if found is not None:
        _release_unlisted(state, found, now)
    state.following.select(state.holds.names, now)


def renew_listings(state: TradingState, unchanged: ListingsUnchanged, now: float) -> None:
    for event_id in unchanged.found:
        listing = state.universe.renew(event_id, unchanged.until)
        if event_id in state.following.followed:
            state.shard.receive(RenewListing(event_id, listing.fresh_until, listing.entries_until), now)
    if state.following.select(state.holds.names, now):
        state.changes += 1


def listings_due(state: TradingState, read_at: float) -> float:
    """When an unchanged listing could next have another effect than it had at that time."""
    universe_filter = state.config.universe
    events = (listing.event for listing in state.universe.listings.values())
    return min((universe_filter.next_change(event, read_at) for event in events), default=math.inf)


def next_lapse(state: TradingState, now: float) -> float:
    """When a listing next goes out of date, which takes its ranks from an `on_tick` that is idle."""
    listings = (each for each in state.universe.listings.values() if not (state.relisting and each.event.tradable))
    return min((each.fresh_until for each in listings if each.fresh_until >= now), default=math.inf)


def restore_orders(state: TradingState, stored: Recovered, now: float) -> None:
    """Take in stored orders and their events, so that reports of them can be booked."""
    state.ledger.remember(stored.orders, stored.fills, now)
    state.following.note_stored_states(stored.states)
    for event in stored.events:
        if (listing := state.universe.listings.get(event.id)) is None:
            listing = state.universe.restore(event)
            state.following.outside.add(event.id)
            state.inputs.note_event(listing.event)
        follow(state, listing, now, finished=[order for order in stored.orders if order.event_id == event.id])


def follow_as_owner(state: TradingState, chosen: OwnerChosen, now: float) -> None:
    state.following.note_stored_states(each for each in chosen.states if each.event_id == chosen.event_id)
    follow(state, state.universe.listings[chosen.event_id], now, owners=[chosen.strategy])


def close_market(state: TradingState, market_id: str, payouts: tuple[float, float] | None, now: float) -> Market | None:
    """The socket or the chain says that a market is over. Returns it as it now stands, if it is followed."""
    universe = state.universe
    if (event_id := universe.event_of(market_id)) is None:
        return None
    before = universe.listings[event_id]
    if (listing := universe.close_market(event_id, market_id, payouts)) is not before:
        _relist(state, before, listing, now)
    return universe.market(event_id, market_id)


def follow(
    state: TradingState, listing: Listing, now: float, finished: Sequence[Order] = (), owners: Sequence[str] = ()
) -> None:
    """Show a listing to the shards. `finished` are orders in it that the ledger may not count as open."""
    event, ledger = listing.event, state.ledger
    follow_unlisted(state, event.id, now)
    markets = (*event.markets, *state.universe.unlisted(event.id))
    token_ids = [token_id for market in markets for token_id in market.token_ids]
    stakes: list[Lineage] = [*finished, *filter(None, map(ledger.positions.get, token_ids))]
    has_money = stakes or any(market.id in ledger.market_exposure for market in event.markets)
    if has_money and state.universe.take_unsaved(event.id):
        state.journal.save(event)  # so that a restart can manage it with Gamma down
    if stakes:
        for market in event.markets:
            state.payouts.notice(market)
    state.following.update(event.id, now, owners)


def _release_unlisted(state: TradingState, found: Iterable[str], now: float) -> None:
    """Release the events that a whole reading did not find. One with a lease stays, and one with money for exits."""
    at_stake = state.events_at_stake()
    for event_id in state.universe.absent_from(set(found)):
        state.following.outside.add(event_id)
        state.leases.left_universe(event_id, now)
        if event_id in state.following.leases:
            state.following.update(event_id, now)
        elif event_id in at_stake:
            follow(state, state.universe.bar_entries(event_id), now)
        else:
            state.following.release(event_id, now)


def _relist(state: TradingState, before: Listing | None, listing: Listing, now: float) -> None:
    if not before or before.event is not listing.event:
        shown_to = ", ".join(spec.name for spec in state.config.strategies if spec.wants(listing.event))
        for seen in seen_markets(before.event if before else None, listing.event, shown_to, now):
            state.journal.save(seen)
            state.payouts.look_now(seen.id)
            if seen.state == "disputed" and seen.id in state.ledger.market_exposure:
                text = f"The result of {seen.question} is disputed, so its payout will take longer."
                state.journal.alert(Alert(AlertCode.DISPUTED, text, now, subject=seen.id))
    follow(state, listing, now)
