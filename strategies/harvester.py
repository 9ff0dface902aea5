"""Buys No on the unlikely buckets of neg-risk weather events.

Many small wins pay for a rare large loss, or fail to: the defaults are cautious, and nobody has shown that they
make money.
"""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, Literal

import attrs

from pm_engine import (
    Buy,
    Cancel,
    Context,
    Exit,
    Idle,
    Intent,
    Market,
    OrderView,
    Outcome,
    Replace,
    Role,
    Sell,
    Skip,
    Stop,
    Strategy,
)


@attrs.frozen
class Policy:
    """How the orders of one role are placed. The strategy decides only their time, price and size."""

    order_type: Literal["GTC", "GTD", "FAK", "FOK"]  # GTC and GTD rest on the book; FAK and FOK do not
    post_only: bool = False  # whether it must not take liquidity
    seconds: float = 600  # how long a GTD order rests
    max_fee: float | None = None  # as a fraction of the order's cash

    def __attrs_post_init__(self) -> None:
        if self.post_only and not self.rests:
            raise ValueError("post_only needs order_type GTC or GTD")
        if self.seconds < 120:
            raise ValueError("seconds must be at least 120")

    @property
    def rests(self) -> bool:
        return self.order_type in ("GTC", "GTD")

    @property
    def terms(self) -> dict[str, Any]:
        """The keywords for a `Buy` or `Sell`."""
        expires = self.seconds if self.order_type == "GTD" else None
        return {"order_type": self.order_type, "post_only": self.post_only, "expires": expires}

    def fee_too_high(self, outcome: Outcome, price: float) -> bool:
        if self.max_fee is None or (self.post_only and outcome.market.fees.taker_only):
            return False
        return outcome.fee(price, 100) > self.max_fee * price * 100


@attrs.define
class Harvester(Strategy):
    """Enters each bucket at most once, may average in, and leaves by its target, a stop, a rise in rank or resolution.

    Prices, drops and gains are in dollars a share. The manual's page on the built-ins explains each default.

    For each outcome, `ctx.state` keeps "entry", the cost of a share when it was first held; "averaged", how many times
    it has averaged in; and "held_before", the shares held when the latest such buy was sent.
    """

    anchor: Literal["day_end", "day_start", "end_date"] = "day_end"  # what the entry window counts back from
    opens_hours: float = 45  # entries begin this long before the anchor
    closes_hours: float = 18  # entries end this long before the anchor
    min_rank: int = 4  # the best rank that it enters; the favourite is 1
    min_price: float = 0.85  # the least to pay for No
    max_price: float = 0.97  # the most to pay for No
    max_spread: float = 0.03  # the widest book that it enters
    cash: float = 10  # dollars for each buy
    max_per_event: int = 2  # the most buckets that it enters in one event, those sold included
    reprice_seconds: float = 30  # how long a resting entry waits before it follows the bid up
    dca_drop: float = 0.04  # the fall below the first entry at which it buys again
    dca_times: int = 1  # how often it may buy again
    dca_calm_seconds: float = 30  # how long the bid must make no new low before it buys again
    target_price: float = 0.99  # the price at which it takes its gain
    target_gain: float | None = None  # if set, it also sells this far above its cost
    stop_drop: float = 0.20  # how far below the first entry its stop is
    slippage: float = 0.03  # how far under the market a stop or a rank exit sells
    exit_rank: int = 2  # it leaves once the bucket has this rank or a better one
    initial_entry: Policy = Policy("FAK", max_fee=0.01)  # how its first buy of a bucket is placed
    dca: Policy = Policy("FAK", max_fee=0.01)  # how a later buy is placed
    target_exit: Policy = Policy("GTC")  # how its sell at the target is placed
    stop_exit: Policy = Policy("FAK")  # how its stop sells
    rank_exit: Policy = Policy("FAK")  # how it sells when the bucket's rank has risen
    # For each outcome that is cheap enough to average in: its lowest bid while so, and when that was first seen.
    _lows: dict[str, tuple[float, datetime]] = attrs.field(init=False, factory=dict)

    def __attrs_post_init__(self) -> None:
        if self.stop_exit.rests or self.rank_exit.rests:
            raise ValueError("stop_exit and rank_exit must be FAK or FOK, or they would not follow a falling price")
        if not 0 < self.stop_drop < self.min_price <= self.max_price < self.target_price < 1:
            raise ValueError("these must rise from 0 to 1: stop_drop, min_price, max_price, target_price")
        if self.exit_rank >= self.min_rank or self.closes_hours >= self.opens_hours:
            raise ValueError("exit_rank must be below min_rank, and closes_hours below opens_hours")

    def on_market(self, ctx: Context) -> Iterator[Intent]:
        for outcome in sorted(ctx.changed, key=lambda outcome: -(outcome.rank or 0)):  # the least likely first
            if outcome.name != "No":
                continue
            if outcome.held or outcome.orders:
                yield from self.manage(ctx, outcome)
            else:
                yield from self.enter(ctx, outcome)

    def on_tick(self, ctx: Context) -> Iterator[Intent]:
        if not ctx.state:  # it has never tried to buy in this event
            yield Idle()
            return
        staked = [outcome for outcome in ctx.outcomes if outcome.held or outcome.orders]
        for outcome in staked:
            yield from self.manage(ctx, outcome)
        moments = (moment for outcome in staked for moment in self.moments(outcome))
        yield Idle(until=min((moment for moment in moments if moment >= ctx.now), default=None))

    def on_position(self, ctx: Context, outcome: Outcome) -> Iterator[Intent]:
        if outcome.held:
            yield from self.manage(ctx, outcome)

    def moments(self, no: Outcome) -> Iterator[datetime]:
        """The times at which the clock alone can change what `manage` does."""
        if anchor := self.anchor_of(no.market):
            yield anchor - timedelta(hours=self.opens_hours)
            yield anchor - timedelta(hours=self.closes_hours)
        if no.token_id in self._lows:
            yield self._lows[no.token_id][1] + timedelta(seconds=self.dca_calm_seconds)
        for order in no.orders:
            yield order.created_at + timedelta(seconds=self.reprice_seconds)

    def enter(self, ctx: Context, no: Outcome) -> Iterator[Intent]:
        price = self.buy_price(no, self.initial_entry)
        if self.entered(ctx, no):
            yield Skip(no, "already traded once")
        elif reason := self.why_not_buy(ctx, no, self.initial_entry):
            yield Skip(no, reason)
        elif not price or not self.min_price <= price <= self.max_price:
            yield Skip(no, "price out of range")
        elif self.count_traded(ctx) >= self.max_per_event:
            yield Skip(no, "enough in this event")
        else:
            self.memory(ctx, no)  # so that on_tick looks at this event from now on
            yield Buy(no, price=price, cash=self.cash, reason=f"rank {no.rank} is unlikely", **self.initial_entry.terms)

    def manage(self, ctx: Context, no: Outcome) -> Iterator[Intent]:
        """Keep up an outcome that it holds or has an order in: the entry, the stop, averaging in and the target."""
        if no.market.closed or no.leaving:
            return
        for order in no.orders:
            if order.role == Role.INITIAL_ENTRY and order.resting and not order.cancelling:
                yield from self.reprice_entry(ctx, order)
        if not no.held:
            return
        entry_price = self.memory(ctx, no).setdefault("entry", round(no.cost / no.held, 4))
        if no.rank is not None and no.rank <= self.exit_rank:
            yield Exit(no, role=Role.RANK_EXIT, reason=f"it rose to rank {no.rank}", **self.exit_terms(self.rank_exit))
            return
        yield Stop(no, below=max(round(entry_price - self.stop_drop, 4), no.tick), **self.exit_terms(self.stop_exit))
        yield from self.average_in(ctx, no, entry_price)
        yield from self.keep_target(no)

    def reprice_entry(self, ctx: Context, order: OrderView) -> Iterator[Intent]:
        """Move a resting entry up to the best bid, or cancel it if it would no longer enter."""
        no = order.outcome
        price = self.buy_price(no, self.initial_entry)
        if reason := self.why_not_buy(ctx, no, self.initial_entry):
            yield Cancel(order, reason=reason)
        elif price and price < self.min_price:
            yield Cancel(order, reason="price out of range")
        elif price and price > order.price and (ctx.now - order.created_at).total_seconds() >= self.reprice_seconds:
            if price <= self.max_price and order.remaining >= no.market.min_size:
                yield Replace(order, price=price, shares=order.remaining * order.price / price)  # for the same cash
            else:
                yield Cancel(order, reason="the price ran away")

    def average_in(self, ctx: Context, no: Outcome, entry_price: float) -> Iterator[Intent]:
        """Buy again, where it would still enter and once the fall is over. A resting order is never repriced."""
        times = self.times_averaged(ctx, no)
        price = self.buy_price(no, self.dca) or 0
        bids = [order for order in no.orders if order.side == "BUY"]
        if times >= self.dca_times and not bids:
            return
        above_stop = (no.bid or 0) > round(entry_price - self.stop_drop, 4)
        would_enter = above_stop and price >= self.min_price and not self.why_not_buy(ctx, no, self.dca)
        if not would_enter:
            yield from (Cancel(order, reason="it would not enter now") for order in bids if order.role == Role.DCA)
        next_buy_price = min(round(entry_price - self.dca_drop * (times + 1), 4), self.max_price)
        if not would_enter or price > next_buy_price:
            self._lows.pop(no.token_id, None)
        elif self.seconds_since_low(ctx, no) >= self.dca_calm_seconds and not bids:
            self.memory(ctx, no)["held_before"] = no.held
            yield Buy(
                no, price=price, cash=self.cash, role=Role.DCA, reason="cheaper, and still unlikely", **self.dca.terms
            )

    def seconds_since_low(self, ctx: Context, no: Outcome) -> float:
        """Note the bid, and return how long it is since the bid made a new low."""
        bid = no.bid or 0
        if no.token_id not in self._lows or bid < self._lows[no.token_id][0]:
            self._lows[no.token_id] = bid, ctx.now
        _, low_at = self._lows[no.token_id]
        return (ctx.now - low_at).total_seconds()

    def times_averaged(self, ctx: Context, no: Outcome) -> int:
        """How many times it has averaged in.

        A buy counts once more shares are held than before it, so a fill that came while the engine was down counts too.
        """
        memory = self.memory(ctx, no)
        if (before := memory.pop("held_before", None)) is not None:
            if no.held > before:
                memory["averaged"] = memory.get("averaged", 0) + 1
            else:
                memory["held_before"] = no.held
        return int(memory.get("averaged", 0))

    def keep_target(self, no: Outcome) -> Iterator[Intent]:
        """Keep one sell of every sellable share at the target. One that cannot rest waits for the bid to reach it."""
        policy = self.target_exit
        price = min(self.target_price, 1 - no.tick)
        if self.target_gain is not None:
            price = min(price, no.cost / no.held + self.target_gain)
        if policy.post_only and no.bid:
            price = max(price, no.bid + no.tick)
        price = round(math.ceil(round(price / no.tick, 6)) * no.tick, 6)  # up to the tick, as the order will be
        targets = [order for order in no.orders if order.role == Role.TARGET_EXIT]
        if policy.rests and no.sellable < no.market.min_size:
            return
        if not policy.rests and (not no.sellable or (no.bid or 0) < price):
            return
        if price >= 1 or policy.fee_too_high(no, price):
            return
        if not targets:
            yield Sell(no, price=price, reason="the target", **policy.terms)
        elif len(targets) == 1 and (order := targets[0]).state in ("PLACED", "PARTIAL") and not order.cancelling:
            outdated = no.sellable - order.remaining >= 0.01 or abs(order.price - price) > no.tick / 2
            if outdated:
                yield Replace(order, price=price, shares=no.sellable, reason="the position changed")

    def why_not_buy(self, ctx: Context, no: Outcome, policy: Policy) -> str | None:
        """Why not to buy this now, at whatever price."""
        if (anchor := self.anchor_of(no.market)) is None or no.market.bucket is None:
            return "not a weather bucket"
        if not timedelta(hours=self.closes_hours) <= anchor - ctx.now <= timedelta(hours=self.opens_hours):
            return "outside the entry window"
        if no.rank is None:
            return no.why_unranked
        if no.rank < self.min_rank:
            return "too likely"
        if no.spread is None or no.spread > self.max_spread:
            return "spread too wide"
        if no.ask and policy.fee_too_high(no, no.ask):
            return "fee too high"
        return None

    def anchor_of(self, market: Market) -> datetime | None:
        """The time from which the entry window counts back.

        `starts_at` is midnight at the weather station. The listed end date is only noon UTC of that day.
        """
        if self.anchor == "end_date":
            return market.ends_at
        if self.anchor == "day_end" and market.starts_at:
            return market.starts_at + timedelta(days=1)
        return market.starts_at

    def buy_price(self, no: Outcome, policy: Policy) -> float | None:
        """A resting buy joins the best bid, and any other takes the best ask."""
        return no.bid if policy.rests else no.ask

    def exit_terms(self, policy: Policy) -> dict[str, Any]:
        """The keywords for a `Stop` or `Exit`."""
        return {"order_type": policy.order_type, "max_fee": policy.max_fee, "slippage": self.slippage}

    def count_traded(self, ctx: Context) -> int:
        """The outcomes of the event in which it has shares or an order, or has ever had shares."""
        return sum(1 for outcome in ctx.outcomes if outcome.held or outcome.orders or self.entered(ctx, outcome))

    def entered(self, ctx: Context, outcome: Outcome) -> bool:
        """Whether it has ever held this outcome."""
        return "entry" in ctx.state.get(outcome.token_id, {})

    def memory(self, ctx: Context, outcome: Outcome) -> dict[str, Any]:
        """This outcome's part of `ctx.state`, which is made if it is missing."""
        kept: dict[str, Any] = ctx.state.setdefault(outcome.token_id, {})
        return kept
