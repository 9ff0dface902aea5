"""The leaders' world: three wallets that buy in clips and later sell, in and outside the weather markets."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random

from pm_engine.adapters.sim.chain.evm import checksummed
from pm_engine.adapters.sim.clob.listing import Asset, Listing
from pm_engine.adapters.sim.leader import Leader
from pm_engine.adapters.sim.quoter import Quoter
from pm_engine.adapters.sim.rest import RefusalError
from pm_engine.adapters.sim.rows import BinaryEvent, fee_fields, set_figures, tag_row
from pm_engine.adapters.sim.traders import Drift
from pm_engine.adapters.sim.weather import generated
from pm_engine.adapters.sim.wire import CENT, ONE, Frame, Side, digest, opposite
from pm_engine.adapters.sim.world import World

LEADERS = tuple(checksummed("0x" + digest("leader", index)[:40]) for index in range(3))
"""The addresses of the three wallets that trade in `leaders_world`."""

LEADER_DOLLARS = 1_000_000
DATA_API_LAG_SECONDS = 3.5
MAKER_SHARE = 0.3  # of the leaders' clips
OTHER_MARKET_SHARE = 0.3  # of their positions, after the first
SMALL_CLIP_SHARE = 0.3
# The markets outside the weather: tag, question, and liquidity in dollars. The last is thin.
OTHER_MARKETS = (
    ("politics", "Will the harbour bill pass this month?", 40_000),
    ("economy", "Will the central bank cut its rate?", 90_000),
    ("pop-culture", "Will the sequel be announced this week?", 15),
)
THIN_DOLLARS = 100


def leaders_world(seed: int = 1, *, now: float) -> World:
    """Two weather events and three other markets, in which the `LEADERS` trade from the first second on."""
    world = generated(seed, events=2, now=now)
    world.faults.data_api_lag = DATA_API_LAG_SECONDS
    weather = list(world.markets)
    others = [_open(world, seed, *terms) for terms in OTHER_MARKETS]
    world.advance(now)  # drops the announcements of the markets that are there from the start
    for index, address in enumerate(LEADERS):
        leader = world.leader(address)
        leader.set_cash(LEADER_DOLLARS)
        world.start(_Habits(world, leader, weather, others, Random(f"{seed} {address}")), now + 1 + index)
    return world


def _open(world: World, seed: int, tag: str, question: str, liquidity: int) -> Listing:
    event = BinaryEvent(
        seed=seed,
        slug=question.lower().rstrip("?").replace(" ", "-"),
        title=question,
        description="This market is simulated.",
        tags=[tag_row(tag)],
        version="v2",
        listed_at=world.now,
        ends_at=world.now + 7 * 86_400,
    ).row({}, fee_fields(f"{tag}_fees", 0.01))
    set_figures(event, volume=8 * liquidity, volume_24h=liquidity, liquidity=liquidity)
    (market,) = world.add_event(event)
    rng = Random(event["id"])
    if liquidity < THIN_DOLLARS:
        quoter = Quoter(market.market, rng, half_spread=0.08, levels=1, shares=(8, 15))
    else:
        quoter = Quoter(market.market, rng, shares=(200, 900))
    makers = _Makers(market, quoter, rng, world.now)
    _, pause = makers.act(world.now)
    world.start(makers, world.now + (pause or 0))
    return market


class _Makers:
    """Quote around a chance that drifts slowly."""

    def __init__(self, market: Listing, quoter: Quoter, rng: Random, now: float) -> None:
        self._market = market
        self._quoter = quoter
        self._rng = rng
        self._chance = rng.uniform(0.3, 0.7)
        self._drift = Drift(rng, deviation=0.02, now=now)

    def act(self, now: float) -> tuple[list[Frame], float | None]:
        if self._market.closed:
            return [], None
        return self._quoter.quote(self._chance + self._drift.at(now), now), self._rng.uniform(2, 5)


class _Habits:
    """One leader's trading. Each step of its plan gives the seconds until the next."""

    def __init__(
        self, world: World, leader: Leader, weather: list[Listing], others: list[Listing], rng: Random
    ) -> None:
        self._outsider = world.outsider
        self._leader = leader
        self._weather = weather
        self._others = others
        self._rng = rng
        self._plan = self._trade()

    def act(self, now: float) -> tuple[list[Frame], float | None]:
        return [], next(self._plan)

    def _trade(self) -> Iterator[float]:
        """Buy one outcome in clips, wait, and sell some or all of what it holds there."""
        rng = self._rng
        markets = self._weather
        while True:
            assets = [asset for market in markets if not market.closed for asset in market.assets]
            if assets := [asset for asset in assets if 15 * CENT < asset.price < 85 * CENT]:
                asset = rng.choice(assets)
                for _ in range(rng.randint(2, 5)):
                    is_small = rng.random() < SMALL_CLIP_SHARE
                    self._clip(asset, "BUY", rng.randint(200, 490) / 100 if is_small else rng.randint(10, 60))
                    yield rng.uniform(1, 4)
                yield rng.uniform(3, 8)
                held = self._leader.shares[asset.id] // CENT
                self._clip(asset, "SELL", int(held * rng.choice((0.25, 0.5, 1, 1))) / 100)
            yield rng.uniform(1, 4)
            markets = self._others if rng.random() < OTHER_MARKET_SHARE else self._weather

    def _clip(self, asset: Asset, side: Side, shares: float) -> None:
        """Take the best price, or join the best on its own side and be filled there by a sweep.

        A clip that the exchange refuses, such as a marketable buy of under $1, is skipped.
        """
        if not shares or asset.listing.closed:
            return
        as_maker = self._rng.random() < MAKER_SHARE
        if not (price := _best(asset, side if as_maker else opposite(side))):
            return
        with suppress(RefusalError):
            if not as_maker:
                self._leader.take(asset.id, side, price / ONE, shares)
                return
            order = self._leader.rest(asset.id, side, price / ONE, shares)
            queue = asset.listing.market.book.size_at(asset.token.side(side), asset.token.price(price))
            self._outsider.take(asset.id, opposite(side), price / ONE, queue / ONE)
            self._leader.cancel(order)


def _best(asset: Asset, side: Side) -> int | None:
    price = asset.token.price(asset.listing.market.book.best(asset.token.side(side)))
    return price if 0 < price < ONE else None
