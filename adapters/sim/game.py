"""A game's state, which the sports socket tells and its Gamma event follows."""

import math
from functools import partial

from pm_engine.adapters.sim.backend import Backend
from pm_engine.adapters.sim.clob.listing import Listing
from pm_engine.adapters.sim.faults.rules import catching
from pm_engine.adapters.sim.game_rows import Matchup, abbreviation
from pm_engine.adapters.sim.rows import iso
from pm_engine.adapters.sim.wire import Json, encode

FIRST_PERIODS = {"nhl": "P1", "nba": "Q1", "nfl": "Q1", "cricket": "Live"}


class Game:
    """Each call sends one frame with the whole state. None of them moves a price or resolves the market.

    The market's first outcome, `yes`, is the home team.
    """

    def __init__(self, backend: Backend, matchup: Matchup, market: Listing) -> None:
        self.id: int | str = matchup.game_id  # as the sports socket gives it
        self.starts_at: float = matchup.starts_at  # the official start, in seconds since 1970
        self.market: Listing = market  # the market on its winner
        self.score: tuple[int, int] = (0, 0)  # of the home team, and of the away team
        self.ended: bool = False  # whether `finish` has been called
        self._backend = backend
        self._matchup = matchup
        self._period = FIRST_PERIODS.get(matchup.league, "1H")
        self._elapsed = "00:00"

    def start(self) -> None:
        """Play begins. The book is cleared at the official start, whether this comes before it or after."""
        self.set_score(*self.score)

    def set_score(self, home: int, away: int, *, period: str | None = None, elapsed: str | None = None) -> None:
        """The game is live with this score."""
        self._begin()
        self.score = (home, away)
        self._period = period or self._period
        self._elapsed = self._elapsed if elapsed is None else elapsed
        self._publish({})

    def finish(self) -> None:
        """Send the final frame, which is never repeated."""
        self._begin()
        self.ended = True
        self._period = "FT"
        self._elapsed = ""
        self._publish({"finishedTimestamp": iso(self._backend.timeline.now)})

    def _begin(self) -> None:
        self._backend.timeline.catch_up()
        if self.ended:
            raise ValueError(f"game {self.id} has ended, which is final")

    def _publish(self, extras: Json) -> None:
        matchup = self._matchup
        home, away = self.score
        score = f"{away}-{home}" if matchup.league == "nfl" else f"{home}-{away}"
        state = {"score": score, "period": self._period, "live": not self.ended, "ended": self.ended, **extras}
        if isinstance(self.id, str):
            frame = {"metadataGameId": self.id, "leagueAbbreviation": matchup.league, **state}
        else:
            state["elapsed"] = self._elapsed
            frame = {
                "gameId": self.id,
                "leagueAbbreviation": matchup.league,
                "homeTeam": abbreviation(matchup.home).upper(),
                "awayTeam": abbreviation(matchup.away).upper(),
                "status": "Final" if self.ended else "InProgress",
                **state,
            }
        self.market.event |= state
        rules = catching(self._backend.faults.score_rules, frame)
        for _ in range(math.prod(rule.copies for rule in rules)):
            self._backend.timeline.now_or_after(sum(rule.seconds for rule in rules), partial(self._send, frame))

    def _send(self, frame: Json) -> None:
        for connection in self._backend.connections:
            if connection.channel == "sports":
                connection.send(encode(frame))
