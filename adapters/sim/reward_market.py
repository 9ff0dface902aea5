"""One market of the rewards world: its fair price, its takers and its end.

The fair price is a random walk with no trend. It also follows each taker part of the way, so a maker who is filled
close to it loses on average. After a jump, a taker sweeps every quote that is left on the wrong side.
"""

import math
from collections.abc import Callable
from functools import partial
from random import Random

import attrs

from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.game import Game
from pm_engine.adapters.sim.matching import Order
from pm_engine.adapters.sim.quoter import Quoter
from pm_engine.adapters.sim.wire import CENT, ONE, Side
from pm_engine.adapters.sim.world import World

FIRST_CHANCES = (0.2, 0.8)
CHANCE_BOUNDS = (0.03, 0.97)  # a market whose chance leaves them is decided, and ends
PLAIN_CHANCE_BOUNDS = (0.15, 0.85)  # a plain world's chances stay inside these
TAKER_REACH = (0.01, 0.045)  # how far from the fair price a taker will trade
TAKER_SHARES = (20, 150)
IMPACT = 0.4  # of its reach: how far the fair price follows a taker
JUMP_SIZES = (0.04, 0.12)
JUMP_SECONDS = 4 * 3600  # the mean time between jumps
IN_PLAY_JUMP_SECONDS = 120
SWEEP_MICROS = 5000 * ONE
RUSH_SECONDS = 60  # for this long after the world opens, takers come often and for each outcome in turn
RUSH_PAUSE_SECONDS = (3, 8)
RESOLUTION_SECONDS = 60  # from the close


@attrs.frozen
class Pace:
    quote_seconds: float
    take_seconds: float
    drift: float  # the deviation of a minute's move at even odds, in dollars
    plain: bool


class RewardMarket:
    def __init__(
        self, world: World, market: Listing, quoter: Quoter, rng: Random, pace: Pace, on_end: Callable[[], None]
    ) -> None:
        self._world = world
        self._timeline = world.backend.timeline
        self._market = market
        self._quoter = quoter
        self._rng = rng
        self._pace = pace
        self._on_end = on_end
        self._chance = rng.uniform(*FIRST_CHANCES)
        self._ends_at = math.inf
        self._game: Game | None = None

    def start(self, ends_at: float, game: Game | None, *, rush: bool) -> None:
        self._ends_at = ends_at
        self._game = game
        self._requote()
        self._timeline.after(self._rng.uniform(0, self._pace.quote_seconds), self._take_turn)
        self._schedule_taker()
        if game:
            self._timeline.at(game.starts_at, partial(self._kick_off, game))
        if rush:
            self._schedule_rush(self._timeline.now + RUSH_SECONDS, self._rng.randrange(2))

    def jump(self) -> None:
        if self._market.closed:
            return
        room = min(self._chance, 1 - self._chance)
        move = min(self._rng.uniform(*JUMP_SIZES), room) * self._rng.choice((-1, 1))
        self._chance += move
        self._requote()
        self._sell(outcome=int(move > 0), reach=0, size=SWEEP_MICROS)

    def _take_turn(self) -> None:
        pace = self._pace
        decided = not CHANCE_BOUNDS[0] <= self._chance <= CHANCE_BOUNDS[1]
        if self._market.closed or decided or self._timeline.now >= self._ends_at:
            self._end()
            return
        self._move(self._rng.gauss(0, pace.drift * math.sqrt(pace.quote_seconds / 60)))
        in_play = self._game and self._timeline.now >= self._game.starts_at
        jump_chance = pace.quote_seconds / (IN_PLAY_JUMP_SECONDS if in_play else JUMP_SECONDS)
        if not pace.plain and self._rng.random() < jump_chance:
            self.jump()
        else:
            self._requote()
        self._timeline.after(pace.quote_seconds, self._take_turn)

    def _move(self, at_even_odds: float) -> None:
        """A price moves less as it nears 0 or 1."""
        self._chance += at_even_odds * 4 * self._chance * (1 - self._chance)
        least, most = PLAIN_CHANCE_BOUNDS if self._pace.plain else (0, 1)
        self._chance = min(max(self._chance, least), most)

    def _schedule_taker(self) -> None:
        if self._pace.take_seconds < math.inf:
            self._timeline.after(self._rng.expovariate(1 / self._pace.take_seconds), self._take)

    def _take(self) -> None:
        if self._market.closed:
            return
        outcome = self._rng.randrange(2)
        reach = self._rng.uniform(*TAKER_REACH)
        self._sell(outcome, reach, self._rng.randint(*TAKER_SHARES) * ONE)
        self._move(IMPACT * reach * (1 if outcome else -1))
        self._requote()
        self._schedule_taker()

    def _schedule_rush(self, until: float, outcome: int) -> None:
        due = self._timeline.now + self._rng.uniform(*RUSH_PAUSE_SECONDS)
        if due < until:
            self._timeline.at(due, partial(self._rush, until, outcome))

    def _rush(self, until: float, outcome: int) -> None:
        """These takers know nothing. Each clears the best bid and some more, so a maker in the queue is reached too."""
        if self._market.closed:
            return
        side: Side = "SELL" if outcome else "BUY"
        book = self._market.market.book
        size = book.size_at(side, book.best(side)) + self._rng.randint(*TAKER_SHARES) * ONE
        self._sell(outcome, TAKER_REACH[1], size)
        self._requote()
        self._schedule_rush(until, 1 - outcome)

    def _sell(self, outcome: int, reach: float, size: int) -> None:
        """Hit the bids for an outcome, down to `reach` under its fair price."""
        market = self._market.market
        token = market.tokens[outcome]
        fair = 1 - self._chance if outcome else self._chance
        limit = min(max(math.ceil((fair - reach) * 100), 1), 99) * CENT
        order = Order(token.side("SELL"), token.price(limit), size)
        self._timeline.publish(market.place(token, order, self._timeline.now, rest=False))

    def _requote(self) -> None:
        if frames := self._quoter.quote(self._chance, self._timeline.now):
            self._timeline.publish(frames)

    def _kick_off(self, game: Game) -> None:
        if not game.ended:
            game.start()
            self.jump()

    def _end(self) -> None:
        yes_wins = self._rng.random() < self._chance
        if self._game and not self._game.ended:
            self._game.set_score(int(yes_wins), int(not yes_wins))
            self._game.finish()
        if not self._market.closed:
            self._world.close(self._market)
        self._timeline.after(RESOLUTION_SECONDS, partial(self._resolve, yes_wins))
        self._on_end()

    def _resolve(self, yes_wins: bool) -> None:
        if not self._market.payouts:  # unless a test got there first
            self._world.resolve(self._market, (1, 0) if yes_wins else (0, 1))
