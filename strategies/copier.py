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

    buy_until: datetime  # when the latest buy is too old to copy
    sell_until: datetime  # when the latest sale is too old to follow at its price
    led: dict[str, float] = attrs.Factory(dict)  # the shares that each leader has been seen to hold
    sold_at: dict[str, datetime] = attrs.Factory(dict)  # each leader's latest sale
    target: float = 0  # the shares to hold
    buy_price: float = 0  # the leaders', for the shares that are still to buy
    sell_price: float = 0  # the leaders', while shares above the target are to be sold


@attrs.define
class Copier(Strategy):
    leaders: list[str]  # the addresses of the wallets to copy
    ratio: float = attrs.field(default=0.1, validator=gt(0))  # the shares that it buys for each share of a leader's
    tolerance: float = attrs.field(default=0.02, validator=ge(0))
    """The most that its price may be worse than theirs, in dollars a share."""

    max_age: float = attrs.field(default=60, validator=gt(0))  # seconds for which a buy is worth copying
    max_spread: float = 0.10  # the widest book that it buys in: a leader could buy in a thin one to sell to copiers

    scope = "portfolio"

    def inputs(self) -> dict[str, Any]:
        return {"leaders": feeds.wallets(self.leaders, old_after=self.max_age)}

    def select(self, events: Sequence[Event]) -> list[Event]:
        return []  # the engine follows a market when a leader trades in it

    def on_input(self, ctx: Context, name: str, trade: WalletTrade) -> Iterator[Intent]:
        outcome, wallet = trade.outcome, trade.wallet
        copy: Copy = ctx.state.setdefault(outcome.token_id, Copy(ctx.now, ctx.now))
        led, sold_at = copy.led.get(wallet, 0), copy.sold_at.get(wallet, trade.at)
        until = ctx.now + timedelta(seconds=self.max_age - trade.age)
        if trade.side == "SELL":
            copy.sold_at[wallet] = max(sold_at, trade.at)
            if sold := min(trade.shares, led):
                ours = outcome.held + sum(order.remaining for order in outcome.orders if order.side == "BUY")
                ours = min(ours, copy.target) if copy.sell_price else ours
                copy.target = round(ours * (1 - sold / sum(copy.led.values())), 2)
                copy.led[wallet], copy.sell_price, copy.sell_until = round(led - sold, 6), trade.price, until
        elif trade.at < sold_at:  # the trade feed missed it, and it was read later
            yield Skip(outcome, "the leader has sold since")
        elif trade.old:
            copy.led[wallet] = led + trade.shares
            yield Skip(outcome, "the leader's buy is too old")
        else:
            if not outcome.orders and outcome.held - copy.target < 0.01:  # its sales have been followed
                copy.sell_price = 0
            owed, more = max(copy.target - outcome.held, 0), self.ratio * trade.shares
            if ctx.now > copy.buy_until and owed * copy.buy_price >= 1:  # it was missed, and was not merely too small
                owed = 0
            copy.buy_price = (owed * copy.buy_price + more * trade.price) / (owed + more)
            copy.target = (min(copy.target, outcome.held) if copy.sell_price else outcome.held) + owed + more
            copy.led[wallet], copy.buy_until = led + trade.shares, until
        yield from self.work(ctx, outcome, copy)

    def on_tick(self, ctx: Context) -> Iterator[Intent]:
        for token_id, copy in list(ctx.state.items()):
            if outcome := ctx.outcome(token_id):
                yield from self.work(ctx, outcome, copy)
            elif ctx.now > max(copy.buy_until, copy.sell_until) + timedelta(hours=1):
                del ctx.state[token_id]

    def work(self, ctx: Context, outcome: Outcome, copy: Copy) -> Iterator[Intent]:
        """Take one step towards the target."""
        if outcome.orders or outcome.leaving or not outcome.market.tradable:
            return
        wanted, ask = copy.target - outcome.held, outcome.ask
        if ask and wanted * ask >= 1.01 and ctx.now <= copy.buy_until:  # the venue's least buy is $1, so clips add up
            limit = round(copy.buy_price + min(self.tolerance, copy.buy_price / 4), 6)  # less on a long shot
            if (outcome.spread or 1) > self.max_spread:
                yield Skip(outcome, "the book is too thin to leave")
            elif ask > limit:
                yield Skip(outcome, "the price has moved past the tolerance")
            elif (shares := min(wanted, outcome.room / limit)) * ask < 1.01:
                yield Skip(outcome, "the limits leave no room")
            else:
                yield Buy(outcome, price=limit, shares=shares, order_type="FAK", reason=f"copy at {copy.buy_price:.3g}")
        elif copy.sell_price and (excess := min(-wanted, outcome.sellable)) >= 0.01:
            floor, late = round(copy.sell_price - self.tolerance, 6), ctx.now > copy.sell_until
            if late and (outcome.spread or 1) <= 2 * self.tolerance:  # a tight market: the price has really moved
                floor = outcome.bid or floor
            if late and not copy.target:
                yield Exit(outcome, reason="the leaders have left")
            elif outcome.bid and outcome.bid >= floor:
                yield Sell(outcome, price=max(floor, outcome.tick), shares=excess, order_type="FAK", reason="copy")
