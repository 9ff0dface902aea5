"""The sports world: a few games on a compressed schedule, whose prices move before the score is told."""

import math
from functools import partial
from random import Random
from statistics import NormalDist

from pm_engine.adapters.sim.game import Game
from pm_engine.adapters.sim.game_rows import Matchup
from pm_engine.adapters.sim.quoter import Quoter
from pm_engine.adapters.sim.rows import set_figures
from pm_engine.adapters.sim.wire import Frame
from pm_engine.adapters.sim.world import World

GAMES = (
    ("nhl", "Harbour Gulls", "Valley Foxes"),
    ("nfl", "Prairie Bison", "Coast Otters"),
    ("nhl", "Summit Owls", "River Herons"),
    ("cricket", "Island Kites", "Delta Cranes"),
)
PERIODS = {"nhl": ("P1", "P2", "P3"), "nfl": ("Q1", "Q2", "Q3", "Q4"), "cricket": ("Live",)}
POINTS = {"nhl": 1, "nfl": 7, "cricket": 6}  # for one score
BETWEEN_STARTS_SECONDS = 20
BETWEEN_SCORES_SECONDS = (20, 50)
SCORE_LAG_SECONDS = (1, 3)  # from the move in the price to the frame
CLOCK_SECONDS = 10  # between the frames of a live game in which only the clock has moved
RESOLUTION_SECONDS = 30  # from the final frame
TAKER_SHARE = 0.25  # of the makers' turns


def sports_world(seed: int = 1, *, now: float, starts_in: float = 60, lasts: float = 240) -> World:
    """Four games that start 20 seconds apart, the first in `starts_in` seconds, and take `lasts` seconds each."""
    if not (0 < starts_in < math.inf and 0 < lasts < math.inf):
        raise ValueError(f"`starts_in` and `lasts` must be above zero, but are {starts_in} and {lasts}")
    world = World([], now)
    for index, (league, home, away) in enumerate(GAMES):
        starts_at = math.ceil(now + starts_in) + index * BETWEEN_STARTS_SECONDS
        game = world.add_game(Matchup(home, away, league, starts_at, seed=seed))
        set_figures(game.market.event, volume=30_000, volume_24h=25_000, liquidity=12_000)
        world.start(_Play(world, game, league, lasts, Random(f"{seed} {game.id}")), now)
    world.advance(now)  # opens the books, and drops the frames of that
    return world


class _Play:
    """The course of one game, and the makers and takers of its market. A tie goes to a last, deciding score."""

    def __init__(self, world: World, game: Game, league: str, lasts: float, rng: Random) -> None:
        self._world = world
        self._timeline = world.backend.timeline
        self._game = game
        self._league = league
        self._lasts = lasts
        self._ends_at = game.starts_at + lasts
        self._rng = rng
        self._quoter = Quoter(game.market.market, rng, half_spread=0.01, shares=(20, 80))
        self._scores = [0, 0]  # how often each team has really scored, which the socket tells a little later
        self._home_share = rng.uniform(0.42, 0.58)  # of all scores
        self._decided = False
        self._timeline.at(game.starts_at, self._tell_clock)
        self._timeline.at(self._ends_at, self._decide)
        self._schedule_score(game.starts_at)

    def act(self, now: float) -> tuple[list[Frame], float | None]:
        if self._game.market.closed:
            return [], None
        frames = self._quoter.take(now, most_shares=120) if self._rng.random() < TAKER_SHARE else []
        noise = 0 if self._decided else self._rng.gauss(0, 0.003)
        return frames + self._quoter.quote(self._chance() + noise, now), self._rng.uniform(0.5, 2)

    def _schedule_score(self, after: float) -> None:
        due = after + self._rng.uniform(*BETWEEN_SCORES_SECONDS)
        if due < self._ends_at - SCORE_LAG_SECONDS[1]:
            self._timeline.at(due, self._score)
            self._schedule_score(due)

    def _score(self) -> None:
        self._scores[self._rng.random() >= self._home_share] += 1
        self._requote()
        home, away = (count * POINTS[self._league] for count in self._scores)
        self._timeline.after(self._rng.uniform(*SCORE_LAG_SECONDS), partial(self._tell, home, away))

    def _decide(self) -> None:
        self._decided = True
        if self._scores[0] == self._scores[1]:
            self._score()
        self._requote()
        self._timeline.after(SCORE_LAG_SECONDS[1], self._finish)

    def _finish(self) -> None:
        if not self._game.ended:
            self._game.finish()
        self._timeline.after(RESOLUTION_SECONDS, self._resolve)

    def _resolve(self) -> None:
        if not self._game.market.payouts:
            self._world.resolve(self._game.market, (1, 0) if self._scores[0] > self._scores[1] else (0, 1))

    def _requote(self) -> None:
        if not self._game.market.closed:
            self._timeline.publish(self._quoter.quote(self._chance(), self._timeline.now))

    def _tell_clock(self) -> None:
        if not self._decided:
            self._tell(*self._game.score)
            self._timeline.after(CLOCK_SECONDS, self._tell_clock)

    def _tell(self, home: int, away: int) -> None:
        if self._game.ended:
            return
        periods = PERIODS[self._league]
        played = min(self._timeline.now - self._game.starts_at, self._lasts * 0.999)
        period, seconds = divmod(played, self._lasts / len(periods))
        elapsed = f"{int(seconds) // 60:02d}:{int(seconds) % 60:02d}"
        self._game.set_score(home, away, period=periods[int(period)], elapsed=elapsed)

    def _chance(self) -> float:
        """Roughly the home team's chance, from its lead and the scores still to come."""
        lead = self._scores[0] - self._scores[1]
        if self._decided:
            return float(lead > 0)
        left = min(self._ends_at - self._timeline.now, self._lasts)
        to_come = 2 * left / sum(BETWEEN_SCORES_SECONDS)
        return 1 - NormalDist(lead + to_come * (2 * self._home_share - 1), math.sqrt(to_come + 0.1)).cdf(0)
