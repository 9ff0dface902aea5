"""Copies other wallets' trades at a fraction of their size. Nobody has shown that it makes money."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

import attrs
from attrs.validators import ge, gt

from pm_engine import Buy, Context, Event, Exit, Intent, Outcome, Sell, Skip, Strategy, WalletTrade, feeds


@attrs.define
class Copy:
    """What is kept of one outcome. Orders are worked out from `target` and the position, so a restart repeats none."""

    until: datetime  # when the latest trade is too old to follow at its price
    led: dict[str, float] = attrs.Factory(dict)  # the shares that each leader has been seen to hold
    target: float = 0  # the shares to hold
    price: float = 0  # the leaders', for the shares that are still to trade
    buying: bool = True


@attrs.define
class Copier(Strategy):
    leaders: list[str]  # wallet addresses
    ratio: float = attrs.field(default=0.1, validator=gt(0))  # our shares for each of theirs
    tolerance: float = attrs.field(default=0.02, validator=ge(0))  # dollars a share worse than they got
    max_age: float = attrs.field(default=60, validator=gt(0))  # seconds for which a buy is worth copying
    max_spread: float = 0.10  # a leader could buy in a thin book only to sell to those who copy

    scope = "portfolio"

    def inputs(self) -> dict[str, Any]:
        return {"leaders": feeds.wallets(self.leaders, old_after=self.max_age)}

    def select(self, events: Sequence[Event]) -> list[Event]:
        return []  # the engine follows a market when a leader trades in it

    def on_input(self, ctx: Context, name: str, trade: WalletTrade) -> Iterator[Intent]:
        outcome = trade.outcome
        copy: Copy = ctx.state.setdefault(outcome.token_id, Copy(ctx.now))
        led = copy.led.get(trade.wallet, 0)
        until = ctx.now + timedelta(seconds=self.max_age - trade.age)
        if trade.side == "BUY":
            copy.led[trade.wallet] = led + trade.shares
            if trade.old:
                yield Skip(outcome, "the leader's buy is too old")
                return
            owed = max(copy.target - outcome.held, 0) if copy.buying else 0
            if ctx.now > copy.until and owed * copy.price >= 1:  # it was missed, and was not merely too small
                owed = 0
            more = self.ratio * trade.shares
            copy.price = (owed * copy.price + more * trade.price) / (owed + more)
            copy.target = (outcome.held + owed if copy.buying else min(copy.target, outcome.held)) + more
            copy.until, copy.buying = until, True
        elif led:
            sold = min(trade.shares, led)
            arriving = sum(order.remaining for order in outcome.orders if order.side == "BUY")
            ours = outcome.held + arriving if copy.buying else copy.target
            copy.target = round(ours * (1 - sold / sum(copy.led.values())), 2)
            copy.led[trade.wallet] = round(led - sold, 6)
            copy.price, copy.until, copy.buying = trade.price, until, False
        yield from self.work(ctx, outcome, copy)

    def on_tick(self, ctx: Context) -> Iterator[Intent]:
        for token_id, copy in list(ctx.state.items()):
            if outcome := ctx.outcome(token_id):
                yield from self.work(ctx, outcome, copy)
            elif ctx.now > copy.until + timedelta(hours=1):
                del ctx.state[token_id]

    def work(self, ctx: Context, outcome: Outcome, copy: Copy) -> Iterator[Intent]:
        """Take one step towards the target."""
        if outcome.orders or outcome.leaving or not outcome.market.tradable:
            return
        late = ctx.now > copy.until
        if copy.buying and not late and outcome.ask:
            limit = round(copy.price + min(self.tolerance, copy.price / 4), 6)  # two cents are too much on a long shot
            wanted = copy.target - outcome.held
            shares = min(wanted, outcome.room / limit)
            if wanted * outcome.ask < 1.01:  # the venue's least buy is $1, so clips add up
                return
            if (outcome.spread or 1) > self.max_spread:
                yield Skip(outcome, "the book is too thin to leave")
            elif outcome.ask > limit:
                yield Skip(outcome, "the price has moved past the tolerance")
            elif shares * outcome.ask < 1.01:
                yield Skip(outcome, "the limits leave no room")
            else:
                yield Buy(outcome, price=limit, shares=shares, order_type="FAK", reason=f"copy at {copy.price:.3g}")
        elif not copy.buying and (excess := min(outcome.held - copy.target, outcome.sellable)) >= 0.01:
            floor = round(copy.price - self.tolerance, 6)
            if late and (outcome.spread or 1) <= 2 * self.tolerance:  # a tight market: the price has really moved
                floor = outcome.bid or floor
            if late and not copy.target:
                yield Exit(outcome, reason="the leaders have left")
            elif outcome.bid and outcome.bid >= floor:
                yield Sell(outcome, price=max(floor, outcome.tick), shares=excess, order_type="FAK", reason="copy")
