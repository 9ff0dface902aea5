"""A maker whose quotes never fill, with ids and texts as long as the venue's."""

import itertools
from random import Random

import attrs

from pm_engine import Buy, Event, Market, Replace, Strategy
from pm_engine.engine.effects import Batch
from pm_engine.engine.records.order_states import State
from pm_engine.engine.records.orders import Order, OrderSpec, OrderType, Role, Side, Signal
from pm_engine.engine.util.structs import replace
from pm_engine.sim import Script
from tests.kit.live import LiveRig

MARKETS_AN_EVENT = 11
REASON = "the middle or the inventory moved"


@attrs.define
class Requoter(Strategy):
    """Bids for Yes in every market, and replaces each bid at the first tick after it is `every` seconds old."""

    every: float = 0

    def on_tick(self, ctx):
        for yes in ctx.outcomes[::2]:
            if not yes.orders and yes.bid:
                yield Buy(yes, price=0.1, shares=10, post_only=True, reason="a first quote")
            elif yes.orders and (ctx.now - yes.orders[-1].created_at).total_seconds() >= self.every:
                draw = Random(f"{ctx.now} {yes.token_id}")
                price, shares = draw.randint(10, 30) / 100, draw.randint(10, 30)
                yield Replace(yes.orders[-1], price=price, shares=shares, reason=REASON)


async def open_rig(folder, nursery, markets):
    """Weather markets in the simulator, in each of which Yes is bid at 0.38 and offered at 0.40."""
    sizes = [min(MARKETS_AN_EVENT, markets - start) for start in range(0, markets, MARKETS_AN_EVENT)]
    rig = await LiveRig(folder, None).open(nursery, *(Script(markets=size) for size in sizes))
    for market in rig.world.markets:
        rig.outsider.rest(market.yes, "BUY", 0.38, 100)
        rig.outsider.rest(market.yes, "SELL", 0.40, 100)
    return rig


def requotes(markets, start=0.0, seed=0):
    """Without an engine: for ever, a batch with all that one live order stores, from its signal to its cancel."""
    random, replaces = Random(seed), ""
    question = "Will the highest temperature in New York City be between {0}-{0}°F on November 14?"
    listed = [
        Market(id=f"0x{random.getrandbits(256):064x}", question=question.format(n), token_ids=(_token(random), "no"))
        for n in range(markets)
    ]
    rows = [Event(id="861234", markets=tuple(listed))]
    for number in itertools.count():
        market, price, now = random.choice(listed), random.randint(10, 30) * 10**4, start + random.random()
        signal = Signal(
            signal_id=f"1-maker-861234-{1_900_000_000_000 + 25 * number}-{seed}{number}",
            strategy="maker",
            event_id="861234",
            revision=number,
            market_id=market.id,
            token_id=market.token_ids[0],
            label=market.label(market.token_ids[0]),
            role=Role.INITIAL_ENTRY,
            tag="",
            reason=REASON,
            side=Side.BUY,
            order_type=OrderType.GTC,
            post_only=True,
            price=price,
            shares=10**7,
            cash=10 * price,
            max_fee=0,
            created_at=now,
            expires_at=None,
            hook="on_market",
            seen_bid=380_000,
            seen_ask=400_000,
            seen_rank=1,
            replaces=replaces,
        )
        news = [signal, Order(**signal.fields_of(OrderSpec), id=f"0x{random.getrandbits(256):064x}", updated_at=now)]
        for change in (
            {"state": State.PLACED, "rested": True},
            {"cancel_reason": "it is being replaced"},
            {"ending": "cancelled", "claim_is_final": True},
            {"state": State.CANCELLED, "detail": "it is being replaced"},
        ):
            news.append(replace(news[-1], **change, updated_at=news[-1].updated_at + random.random() / 10))
        yield Batch([*rows, *news], news, news[-1].updated_at)
        rows, replaces = [], signal.signal_id


def _token(random):
    return str(random.randrange(10**76, 10**77))
