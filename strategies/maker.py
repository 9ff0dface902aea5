"""Makes the markets whose liquidity rewards pay most for the capital. Nobody has shown that it makes money.

It bids for both outcomes inside the reward band. Two fills make a pair, which it merges back into cash. One fill leaves
it with a position, so it leans both quotes against that. Those who fill a maker often know more than it does.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

import attrs

from pm_engine import Buy, Context, Event, Intent, Market, Merge, OrderView, Outcome, Quotes, Sell, Skip, Strategy


@attrs.define
class Maker(Strategy):
    markets: int = 8  # how many markets it quotes at a time
    max_size: float = 25
    """The most shares in a quote. It quotes the fewest that earn, and skips a market that needs more."""

    distance: float = 0.5  # how far its quotes are from the midpoint, as a share of the market's `rewards.max_spread`
    max_inventory: float = 2  # the most unpaired shares that it holds in a market, as a multiple of a quote's size
    lean: float = 0.5  # how far both quotes move at `max_inventory`, as a share of `rewards.max_spread`
    min_price: float = 0.10  # it does not quote a market in which either outcome is cheaper than this
    min_depth: float = 3  # the fewest shares that others must have on each side of the band, in quotes' sizes
    jump: float = 0.03  # it stays out of a market whose midpoint has moved this far lately, in dollars a share
    calm_seconds: int = 60  # how long the midpoint must have moved less than `jump`
    wind_down_minutes: float = 120  # this long before the kick-off or the end, it only offers what it holds
    sell_off_minutes: float = 15  # this long before the kick-off or the end, it sells at the bid
    merges_a_day: float = attrs.field(default=70, validator=attrs.validators.ge(1))  # the most merges in a day

    scope = "portfolio"

    _chosen: set[Outcome] = attrs.field(init=False, factory=set)  # here a market's first outcome stands for it
    _midpoints: dict[Outcome, deque[float]] = attrs.field(init=False, factory=dict)  # one a second

    def select(self, events: Sequence[Event], now: datetime) -> list[Event]:
        """A shortlist, by the pool for each dollar that competes for it. The books then decide, in `choose`."""

        def promise(event: Event) -> float:
            markets = [market for market in event.markets if not self.why_unfit(market, now)]
            return max((market.rewards.daily_rate / max(market.liquidity, 1000) for market in markets), default=0)

        return sorted(filter(promise, events), key=promise, reverse=True)[: 3 * self.markets]

    def on_tick(self, ctx: Context) -> Iterator[Intent]:
        firsts = ctx.outcomes[::2]
        self._midpoints = {yes: self._midpoints.get(yes) or deque(maxlen=self.calm_seconds) for yes in firsts}
        for yes, midpoints in self._midpoints.items():
            if yes.midpoint:
                midpoints.append(yes.midpoint)
        yield from self.merge(ctx, firsts)
        if not self._chosen or ctx.now.second % 10 == 0:
            yield from self.choose(ctx, firsts)
            for yes in firsts:
                yield from self.quote(ctx, yes)

    def on_market(self, ctx: Context) -> Iterator[Intent]:
        for yes in dict.fromkeys(map(first_outcome, ctx.changed)):
            yield from self.quote(ctx, yes)

    def on_position(self, ctx: Context, outcome: Outcome) -> Iterator[Intent]:
        return self.quote(ctx, first_outcome(outcome))

    def choose(self, ctx: Context, firsts: Sequence[Outcome]) -> Iterator[Intent]:
        """Rank the markets by what its quotes would earn. One that is quoted already counts half as much again."""
        returns = {}
        for yes in firsts:
            if reason := self.why_not(ctx, yes):
                yield Skip(yes, reason)
            elif self.both_sides(ctx, yes):
                size, no = quote_size(yes.market), yes.complement
                reward = yes.estimate_reward([(self.price(yes), size)], complement_bids=[(self.price(no), size)])
                returns[yes] = reward / size * (1.5 if yes in self._chosen else 1)  # a share a side ties up about $1
        self._chosen = set(sorted(returns, key=returns.__getitem__, reverse=True)[: self.markets])

    def quote(self, ctx: Context, yes: Outcome) -> Iterator[Intent]:
        market, no = yes.market, yes.complement
        if yes in self._chosen and self.why_not(ctx, yes):
            self._chosen.remove(yes)  # until it next chooses, so that a flicker does not bring it straight back
        if yes in self._chosen:
            yield Quotes(market, *self.both_sides(ctx, yes), min_left=1)  # a part of the least size earns nothing
        elif yes.orders or no.orders or yes.held or no.held:
            yield from self.wind_down(ctx, yes if yes.held > no.held else no)

    def both_sides(self, ctx: Context, yes: Outcome) -> list[Buy | Sell]:
        """For each outcome a bid, or else an offer of the other, which stands at the same place in the book."""
        size = quote_size(yes.market)
        wanted: list[Buy | Sell] = []
        for outcome, other in (yes, yes.complement), (yes.complement, yes):
            if outcome.held - other.held + size > self.max_inventory * size:
                continue
            price = self.price(outcome)
            reserved = sum(bid.price * bid.remaining for bid in orders(outcome, "BUY"))
            if price * size <= outcome.room + reserved and not self.would_rather_offer(ctx, other):
                wanted.append(Buy(outcome, price=price, shares=size))
            elif other.sellable >= other.market.min_size:
                wanted.append(Sell(other, price=round(1 - price, 6), shares=min(size, other.sellable)))
        return wanted

    def would_rather_offer(self, ctx: Context, outcome: Outcome) -> bool:
        """An offer needs no merge, and passes a halt that bars bids. One that rests keeps its place."""
        other = outcome.complement
        if other.refusal and other.refusal.reason == "halted" and outcome.held - other.held >= other.market.min_size:
            return True
        no_merge_left = self.next_merge(ctx) > ctx.now
        return outcome.sellable >= quote_size(outcome.market) and (no_merge_left or bool(orders(outcome, "SELL")))

    def price(self, outcome: Outcome) -> float:
        """Inside the band, and never above the best bid, so that its own quotes do not move the midpoint."""
        midpoint, band = outcome.reward_midpoint, outcome.reward_band
        assert midpoint  # `why_not` has seen the book
        assert band
        inventory = (outcome.held - outcome.complement.held) / (self.max_inventory * quote_size(outcome.market))
        price = midpoint - outcome.market.rewards.max_spread * (self.distance + self.lean * inventory)
        step = max(outcome.tick, 0.005)  # to follow every fine tick would only lose its place in the queue
        return min(max(round(math.floor(price / step + 1e-9) * step, 6), band[0]), outcome.bid or 0)

    def wind_down(self, ctx: Context, outcome: Outcome) -> Iterator[Intent]:
        """Offer the unpaired shares at the best ask. Take a fair bid if time is short, or they are too few to rest."""
        market = outcome.market
        shares = math.floor(100 * min(outcome.held - outcome.complement.held, outcome.sellable) + 1e-6) / 100
        minutes = minutes_left(market, ctx.now)
        hurried = minutes < self.sell_off_minutes or shares < market.min_size
        if shares <= 0 or not outcome.ask or self.has_jumped(outcome):
            yield Quotes(market, reason="stepping back")
        elif hurried and outcome.bid and outcome.ask - outcome.bid <= 2 * self.jump:
            yield Quotes(market, reason="selling off")
            if not outcome.orders and shares * outcome.bid >= 1:
                yield Sell(outcome, price=outcome.bid, shares=shares, order_type="FAK", reason="selling off")
        elif shares >= market.min_size and minutes > 1:
            yield Quotes(market, Sell(outcome, price=outcome.ask, shares=shares, reason="winding down"))
        else:
            yield Quotes(market, reason="holding to the result")

    def merge(self, ctx: Context, firsts: Sequence[Outcome]) -> Iterator[Intent]:
        """Merge in the market that has the most pairs, if the day's allowance has a merge left."""
        due = self.next_merge(ctx)
        if due <= ctx.now and (ready := list(filter(self.pairs_to_merge, firsts))):
            ctx.state["next merge"] = due + timedelta(days=1 / self.merges_a_day)
            yield Merge(max(ready, key=self.pairs_to_merge).market)

    def next_merge(self, ctx: Context) -> datetime:
        """Merges are spread evenly over the day, but ten may be saved up."""
        earliest = ctx.now - timedelta(days=9 / self.merges_a_day)
        return max(earliest, ctx.state.get("next merge", earliest))

    def pairs_to_merge(self, yes: Outcome) -> float:
        """Those that no order offers. In a market that it quotes, fewer than half a quote's worth wait for more."""
        no = yes.complement
        if not (yes.held and no.held) or yes.operations or yes.leaving or no.leaving or yes.market.payouts:
            return 0
        pairs = min(each.sellable - sum(offer.remaining for offer in orders(each, "SELL")) for each in (yes, no))
        return pairs if pairs >= (quote_size(yes.market) / 2 if yes in self._chosen else 1) else 0

    def why_not(self, ctx: Context, yes: Outcome) -> str | None:
        """Why it does not quote the market now."""
        if reason := self.why_unfit(yes.market, ctx.now):
            return reason
        if self.has_jumped(yes):
            return "the price has jumped"
        depth = min(yes.reward_depth, yes.complement.reward_depth)
        needed = self.min_depth - 1 if yes in self._chosen else self.min_depth  # the book may lag its own quote
        if not (yes.reward_band and yes.complement.reward_band) or depth < needed * quote_size(yes.market):
            return "the book is thin"
        if not self.min_price <= (yes.midpoint or 0) <= 1 - self.min_price:
            return "the price is near 0 or 1"
        return None

    def why_unfit(self, market: Market, now: datetime) -> str | None:
        """What its listing alone rules a market out for."""
        if not (market.tradable and market.rewards):
            return "it pays no reward"
        if quote_size(market) > self.max_size:
            return "its reward needs too many shares"
        if minutes_left(market, now) < self.wind_down_minutes:
            return "its kick-off or its end is near"
        return None

    def has_jumped(self, outcome: Outcome) -> bool:
        yes = first_outcome(outcome)
        seen = [*self._midpoints.get(yes, ()), *filter(None, [yes.midpoint])]
        return bool(seen) and round(max(seen) - min(seen), 6) >= self.jump


def quote_size(market: Market) -> float:
    return max(market.rewards.min_size, market.min_size)


def minutes_left(market: Market, now: datetime) -> float:
    times = filter(None, (market.clears_at, market.ends_at))
    return min(((time - now).total_seconds() / 60 for time in times), default=math.inf)


def first_outcome(outcome: Outcome) -> Outcome:
    return outcome if outcome.token_id == outcome.market.token_ids[0] else outcome.complement


def orders(outcome: Outcome, side: str) -> list[OrderView]:
    return [order for order in outcome.orders if order.side == side]
