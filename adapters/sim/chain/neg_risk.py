"""A neg-risk event as its contracts know it: its markets by index, and in protocol v2 its synthetic Other."""

import attrs

from pm_engine.adapters.sim.chain.ids import condition_at, condition_count, id_text
from pm_engine.adapters.sim.clob.listing import Listing, ResolutionStep
from pm_engine.adapters.sim.market import Market
from pm_engine.adapters.sim.wire import CENT, ONE


@attrs.define
class NegRiskEvent:
    id: int
    fee_bips: int
    markets: dict[int, Listing] = attrs.Factory(dict)
    other: Listing | None = None  # the synthetic Other, which has no Gamma row and no book

    def add(self, index: int, market: Listing) -> None:
        self.markets[index] = market
        if market.is_v2 and not self.other and (count := condition_count(self.id)):
            condition = condition_at(self.id, count)
            tokens = Market(id_text(condition), [str(condition), str(condition | 1)], CENT, market.listed_at)
            tokens.closed = True
            row = {"version": "v2", "negRisk": True, "outcomePrices": '["0", "1"]'}
            self.other = Listing(market.event, row, tokens, market.listed_at)

    def resolve_other(self, now: float) -> Listing | None:
        """Return the synthetic Other if its result has just come to follow from those of the real markets."""
        if not self.other or self.other.payouts:
            return None
        paid = [market.payouts[0] for market in self.markets.values() if market.payouts]
        if ONE not in paid and len(paid) < condition_count(self.id):
            return None
        yes = max(0, ONE - sum(paid))
        self.other.payouts = (yes, ONE - yes)
        self.other.row["outcomePrices"] = f'["{yes / ONE:g}", "{1 - yes / ONE:g}"]'
        self.other.resolution_steps.append(ResolutionStep("resolved", now))
        return self.other
