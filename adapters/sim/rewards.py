"""The rewards world: a fixed number of markets with reward pools, each replaced by a new one when it ends."""

import itertools
import math
from functools import partial
from random import Random

from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.game import Game
from pm_engine.adapters.sim.game_rows import Matchup
from pm_engine.adapters.sim.quoter import Quoter
from pm_engine.adapters.sim.reward_market import Pace, RewardMarket
from pm_engine.adapters.sim.rows import BinaryEvent, Rewards, Version, fee_fields, set_figures, tag_row
from pm_engine.adapters.sim.world import World

HOUR_SECONDS = 3600
LIFE_SECONDS = (6 * HOUR_SECONDS, 72 * HOUR_SECONDS)  # the least and the most from a listing to its end
GAME_LEAD_SECONDS = (HOUR_SECONDS, 6 * HOUR_SECONDS)  # and from a game's listing to its kick-off
GAME_SECONDS = 1800
FIRST_KICK_OFF_SECONDS = 120  # these three make each kind of event happen in the first minutes
FIRST_END_SECONDS = 300
FIRST_JUMP_SECONDS = 75
MINING_SECONDS = 2
DATA_API_LAG_SECONDS = 3.5

# Of every 25 slots, the one with the first jump, the thin book, the game and the first end.
SLOT_CYCLE = 25
JUMP_SLOT, THIN_SLOT, GAME_SLOT, ENDING_SLOT = 2, 3, 4, 5

POOLS = (10, 25, 50, 100, 200)  # dollars a day
# The other makers: their least distance from the fair price, and the least and the most shares at each level.
COMPETITION = ((0.02, (60, 150)), (0.015, (150, 500)), (0.01, (500, 2000)))
THIN_BOOK = (0.06, (5, 15))
HOME_TEAMS = ("Harbour Gulls", "Ridge Wolves", "Delta Herons", "Summit Bears", "Prairie Hawks")
AWAY_TEAMS = (
    "Valley Foxes",
    "Lakeside Otters",
    "Canyon Rams",
    "Forest Lynx",
    "Island Seals",
    "Mesa Owls",
    "Tundra Elk",
)


def rewards_world(
    seed: int = 1,
    *,
    now: float,
    markets: int = 50,
    quote_seconds: float = 5,
    take_seconds: float = 90,
    drift: float = 0.2,
    plain: bool = False,
    keep: float = HOUR_SECONDS,
) -> World:
    """Prices move every `quote_seconds`, by about `drift` cents in a minute. A market has a taker every `take_seconds`.

    A `plain` world has no jump, thin book, game, ending or opening rush of takers. Ended markets that no wallet has
    used, and finished orders that never filled, are forgotten after `keep` seconds.
    """
    if markets < 1 or not (0 < quote_seconds < math.inf and take_seconds > 0 and drift >= 0 and keep > 0):
        raise ValueError("`markets`, `quote_seconds`, `take_seconds` and `keep` must be above zero, `drift` at least 0")
    world = World([], now)
    world.faults.mining_lag = MINING_SECONDS
    world.faults.data_api_lag = DATA_API_LAG_SECONDS
    lister = Lister(world, seed, Pace(quote_seconds, take_seconds, drift / 100, plain), keep)
    for slot in range(markets):
        lister.fill(slot, opening=True)
    if keep < math.inf:
        _forget_orders(world, keep)
    world.advance(now)  # drops the frames of the markets that are there from the start
    return world


def _forget_orders(world: World, keep: float) -> None:
    timeline = world.backend.timeline
    world.backend.exchange.forget_unfilled(before=timeline.now - keep)
    timeline.after(keep / 4, partial(_forget_orders, world, keep))


class Lister:
    """Keeps one open market in each slot. A slot's number decides the kind of its markets."""

    def __init__(self, world: World, seed: int, pace: Pace, keep: float) -> None:
        self._world = world
        self._timeline = world.backend.timeline
        self._seed = seed
        self._pace = pace
        self._keep = keep
        self._numbers = itertools.count(1)

    def fill(self, slot: int, *, opening: bool = False) -> None:
        number = next(self._numbers)
        rng = Random(f"rewards {self._seed} {number}")
        now = self._timeline.now
        kind = None if self._pace.plain else slot % SLOT_CYCLE
        version: Version = "v2" if slot % 2 else "v1"
        rewards = Rewards(rng.choice((20, 20, 50)), rng.choice((3.5, 4.5)), rng.choice(POOLS))
        game = None
        if kind == GAME_SLOT:
            kick_off = now + (FIRST_KICK_OFF_SECONDS if opening else rng.uniform(*GAME_LEAD_SECONDS))
            ends_at = kick_off + GAME_SECONDS
            game = self._list_game(number, version, rewards, int(kick_off))
            market = game.market
        else:
            life = FIRST_END_SECONDS if opening and kind == ENDING_SLOT else rng.uniform(*LIFE_SECONDS)
            ends_at = now + (365 * 24 * HOUR_SECONDS if self._pace.plain else life)
            market = self._list_question(number, version, rewards, ends_at)

        half_spread, shares = THIN_BOOK if kind == THIN_SLOT else rng.choice(COMPETITION)
        levels = 1 if kind == THIN_SLOT else 3
        volume = rng.randrange(5_000, 200_000)
        set_figures(market.event, volume, volume_24h=volume // 4, liquidity=levels * sum(shares) // 2)
        quoter = Quoter(market.market, rng, half_spread, levels, shares)
        flow = RewardMarket(self._world, market, quoter, rng, self._pace, partial(self._replace, slot, market, game))
        flow.start(ends_at, game, rush=opening and not self._pace.plain)
        if opening and kind == JUMP_SLOT:
            self._timeline.after(FIRST_JUMP_SECONDS, flow.jump)

    def _list_question(self, number: int, version: Version, rewards: Rewards, ends_at: float) -> Listing:
        event = BinaryEvent(
            seed=self._seed,
            slug=f"will-proposal-{number}-pass",
            title=f"Will proposal {number} pass?",
            description="Resolves to Yes if the proposal passes by its end date. This market is simulated.",
            tags=[tag_row("rewards"), tag_row("politics")],
            version=version,
            listed_at=self._timeline.now,
            ends_at=ends_at,
            rewards=rewards,
        )
        (market,) = self._world.add_event(event.row({}, fee_fields("politics_fees", 0.01)))
        return market

    def _list_game(self, number: int, version: Version, rewards: Rewards, kick_off: int) -> Game:
        home = HOME_TEAMS[number % len(HOME_TEAMS)]
        away = AWAY_TEAMS[number % len(AWAY_TEAMS)]
        matchup = Matchup(home, away, "nhl", kick_off, version, seed=self._seed << 32 | number)
        event = matchup.row(self._timeline.now)
        event["tags"].append(tag_row("rewards"))
        (row,) = event["markets"]
        row |= rewards.fields(row["conditionId"], self._timeline.now)
        (market,) = self._world.add_event(event)
        self._world.games.append(game := Game(self._world.backend, matchup, market))
        return game

    def _replace(self, slot: int, market: Listing, game: Game | None) -> None:
        self.fill(slot)
        if self._keep < math.inf:
            self._timeline.after(self._keep, partial(self._forget, market, game))

    def _forget(self, market: Listing, game: Game | None) -> None:
        if game:
            self._world.games.remove(game)
        if not market.used_by_wallet:
            self._world.remove_event(market.event)
