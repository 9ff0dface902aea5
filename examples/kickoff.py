"""Bids for both sides of a game, and pulls its orders before kick-off and on a score. It is not known to make money.

The venue's scores trail the game by tens of seconds, so a faster trader may take a bid before its score comes.
"""

from datetime import timedelta

import attrs

from pm_engine import Buy, Cancel, Strategy, feeds


@attrs.define
class Kickoff(Strategy):
    shares: float = 10
    margin: float = 0.03  # dollars a share below the midpoint
    before_seconds: float = 60  # the venue clears the book at the official start, but a game may start early
    after_score_seconds: float = 30  # for the market to find its new price

    inputs = {"game": feeds.scores()}

    def select(self, events):
        return [event for event in events if event.game and event.game.starts_at and not event.game.ended]

    def on_input(self, ctx, name, game):
        if game.score != ctx.state.get("score") or game.ended:
            ctx.state["score"] = game.score
            ctx.state["calm_at"] = ctx.now + timedelta(seconds=self.after_score_seconds)
            yield from self.quote(ctx)

    def on_tick(self, ctx):
        yield from self.quote(ctx)

    def may_bid(self, ctx):
        game = ctx.inputs["game"]
        if game.value is None or not (game.value.live or game.value.ended):
            return ctx.now < ctx.event.game.starts_at - timedelta(seconds=self.before_seconds)
        return not game.value.ended and game.age < 120 and ctx.now >= ctx.state.get("calm_at", ctx.now)

    def quote(self, ctx):
        may_bid = self.may_bid(ctx)
        for outcome in ctx.outcomes:
            price = (outcome.midpoint or 0) - self.margin
            wanted = may_bid and price >= 0.05 and not outcome.held
            for order in outcome.orders:
                if not order.cancelling and (not wanted or abs(order.price - price) >= self.margin / 2):
                    yield Cancel(order, reason="the price has moved" if wanted else "the game may move")
            if wanted and not outcome.orders and outcome.room >= price * self.shares:
                yield Buy(outcome, price=price, shares=self.shares, post_only=True)
