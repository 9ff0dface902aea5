"""Buys a set of outcomes when it costs less than it is sure to pay, and frees the capital as soon as it can.

    Set                                        Pays at least             It is then
    the Yes and the No of one market           $1                        merged
    the No of k markets of a neg-risk event    $(k - 1), less the fee    converted. Any Yes that this brings is sold
    the Yes of every market, if exhaustive     $1                        held until resolution

A set of Yes cannot be turned into cash. Protocol v1 has no call for it, and that of v2 also takes the Yes of the
event's unlisted Other, which is not for sale. A cheap pair is rare, as one book serves both outcomes of a market.

The venue fills each leg by itself, so one can fill while another is killed. The set is then completed if that
still costs no more than it pays, and otherwise sold off. An example of the API, not of an edge.
"""

from collections.abc import Iterator
from typing import NamedTuple

import attrs

from pm_engine import (
    Buy,
    Context,
    Convert,
    Exit,
    Idle,
    Intent,
    Merge,
    OperationView,
    Outcome,
    Sell,
    Skip,
    Strategy,
    Together,
)


class Set(NamedTuple):
    """One share of each leg."""

    kind: str  # "pair", "no" or "yes"
    legs: list[Outcome]
    pays: float


@attrs.define
class Basket(Strategy):
    """It has one kind of set at a time in an event. That is broken while some legs are held and others are missing.

    `ctx.state` keeps "kind", "legs" and "pays" of the last set that it set out to buy, and "sets", how many;
    "broken_at", since when the set has been broken; and "broke", that it gave up and sold, after which it buys no more
    in this event.
    """

    min_edge: float = 0.02  # the least profit on a set after fees, in dollars
    max_sets: float = 25  # the most sets that it buys at once. With 25, no leg passes the default `max_order`
    repair_seconds: float = 10  # how long a broken set may wait for its missing legs

    def on_market(self, ctx: Context) -> Iterator[Intent]:
        if (
            ctx.state.get("broke")
            or self.sets_held(ctx)
            or any(each.orders or each.operations for each in ctx.outcomes)
        ):
            return
        best = max(self.sets_on_offer(ctx), key=self.edge)
        sets = min(self.max_sets, *(leg.ask_size or 0 for leg in best.legs))
        if self.edge(best) < self.min_edge:
            yield Skip(best.legs[0], self.why_no_yeses(ctx) or "the set costs too much")
        elif any((leg.ask or 0) * sets < 1 for leg in best.legs):
            yield Skip(best.legs[0], "a leg would be under the venue's $1")
        elif any(leg.held >= sets / 2 for leg in best.legs):
            yield Skip(best.legs[0], "shares of an earlier set are left")
        else:
            # A leg that gets cheaper on the way brings more shares than "sets".
            ctx.state.update(kind=best.kind, legs=[leg.token_id for leg in best.legs], pays=best.pays, sets=sets)
            yield Together(*(self.buy(leg, sets, "the set costs less than it pays") for leg in best.legs))

    def on_tick(self, ctx: Context) -> Iterator[Intent]:
        yield from self.manage(ctx)
        if "broken_at" not in ctx.state or ctx.state.get("broke"):  # only a repair depends on the time
            yield Idle()

    def manage(self, ctx: Context) -> Iterator[Intent]:
        """Cash in a whole set, and complete a broken one. Between sets, sell what is left over."""
        bought = self.last_set(ctx)
        sets = self.sets_held(ctx)
        if any(leg.orders or leg.operations for leg in bought.legs):
            return
        if missing := [leg for leg in bought.legs if leg.held < sets / 2]:  # each leg is all or nothing
            yield from self.repair(ctx, bought, missing, sets)
            return
        ctx.state.pop("broken_at", None)
        if bought.kind == "yes":
            return
        if not sets:
            leftovers = (each for each in ctx.outcomes if each.sellable and not (each.orders or each.leaving))
            yield from (
                Sell(each, price=each.bid, order_type="FAK", reason="left over") for each in leftovers if each.bid
            )
        elif all(leg.sellable == leg.held and not leg.market.payouts for leg in bought.legs):
            yield Merge(bought.legs[0].market) if bought.kind == "pair" else Convert(*bought.legs)

    def repair(self, ctx: Context, broken: Set, missing: list[Outcome], sets: float) -> Iterator[Intent]:
        """Complete it, or sell it off once it has been broken for too long."""
        broken_for = ctx.now.timestamp() - ctx.state.setdefault("broken_at", ctx.now.timestamp())
        cost = sum(self.price_of(leg) if leg in missing else leg.cost / leg.held for leg in broken.legs)
        if ctx.state.get("broke") or broken_for >= self.repair_seconds:
            ctx.state["broke"] = True
            yield from (Exit(leg, reason="the set could not be completed") for leg in broken.legs if leg.held)
        elif cost <= broken.pays and not (broken.kind == "yes" and self.why_no_yeses(ctx)):
            yield Together(*(self.buy(leg, sets, "it completes the set") for leg in missing))

    def on_operation(self, ctx: Context, operation: OperationView) -> None:
        if operation.state == "DONE":  # whatever is still held is left over
            ctx.state["legs"] = []

    def last_set(self, ctx: Context) -> Set:
        """With none on record, any Yes that it holds counts as part of a set of those."""
        if ctx.state.get("kind", "yes") == "yes":
            return self.yeses(ctx)
        legs = [outcome for outcome in ctx.outcomes if outcome.token_id in ctx.state["legs"]]
        return Set(ctx.state["kind"], [] if any(leg.market.payouts for leg in legs) else legs, ctx.state["pays"])

    def sets_held(self, ctx: Context) -> float:
        """How many of the last set it has, whole or broken."""
        most = max((leg.held for leg in self.last_set(ctx).legs), default=0)
        sets: float = ctx.state.get("sets", self.max_sets)
        is_left_over = ctx.state.get("kind", "yes") != "yes" and most < sets / 2
        return 0 if is_left_over else min(most, sets)

    def sets_on_offer(self, ctx: Context) -> Iterator[Set]:
        for outcome in ctx.outcomes[::2]:
            yield Set("pair", [outcome, outcome.complement], 1)
        if not self.why_no_yeses(ctx):
            yield self.yeses(ctx)
        if not ctx.event.why_not_convertible():
            each_pays = 1 - ctx.event.convert_fee / 1e6
            nos = (each for each in ctx.outcomes if each.token_id == each.market.no_token)
            legs = sorted((no for no in nos if self.price_of(no) < each_pays), key=self.price_of)[: Together.MOST]
            if len(legs) > 1:
                yield Set("no", legs, (len(legs) - 1) * each_pays)

    def yeses(self, ctx: Context) -> Set:
        return Set("yes", [each for each in ctx.outcomes if each.name == "Yes" and not each.market.closed], 1)

    def why_no_yeses(self, ctx: Context) -> str | None:
        """Why not to buy the set of Yes, at whatever price. A market that has resolved No is not needed."""
        if not ctx.event.exhaustive:
            return ctx.event.why_not_exhaustive()
        could_win = [outcome for outcome in ctx.outcomes if outcome.name == "Yes" and not self.lost(outcome)]
        if len(ctx.outcomes) != 2 * sum(outcome.name == "Yes" for outcome in ctx.outcomes):
            return "a market has no Yes"
        if not all(yes.market.tradable for yes in could_win):
            return "a market that could win takes no orders"
        if not 2 <= len(could_win) <= Together.MOST:
            return f"a set must have from 2 to {Together.MOST} legs"
        return None

    def lost(self, outcome: Outcome) -> bool:
        """Whether the outcome's market has resolved, and it pays nothing."""
        market = outcome.market
        return market.payouts is not None and not market.payouts[market.token_ids.index(outcome.token_id)]

    def edge(self, offered: Set) -> float:
        return round(offered.pays - sum(map(self.price_of, offered.legs)), 6)

    def price_of(self, leg: Outcome) -> float:
        """What a share of this leg costs at the ask, fee included."""
        return leg.ask + leg.fee(leg.ask, 100) / 100 if leg.ask and leg.market.tradable else float("inf")

    def buy(self, leg: Outcome, sets: float, reason: str) -> Buy:
        return Buy(leg, price=leg.ask or 0, shares=sets, order_type="FOK", reason=reason)
