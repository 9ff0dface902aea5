"""Describes a game, and makes its Gamma event: one market on which of two teams wins."""

from datetime import UTC, datetime

import attrs

from pm_engine.adapters.sim.rows import (
    BinaryEvent,
    Rewards,
    Version,
    fee_fields,
    iso,
    made_up_id,
    series_fields,
    start_times,
    tag_row,
)
from pm_engine.adapters.sim.wire import Json

FEE_RATE = 0.05


@attrs.frozen
class Matchup:
    home: str
    away: str
    league: str
    starts_at: float
    version: Version = "v2"
    seconds_delay: int = 1
    seed: int = 0

    @property
    def slug(self) -> str:
        return f"{self.league}-{abbreviation(self.away)}-{abbreviation(self.home)}-{iso(self.starts_at)[:10]}"

    @property
    def game_id(self) -> int | str:
        """Cricket's is a string, which Gamma has only in the event's metadata."""
        number = made_up_id("game", self.seed, self.slug)
        return f"id{number}" if self.league == "cricket" else int(number)

    def row(self, now: float) -> Json:
        start = iso(self.starts_at)
        event_fields = {
            "startTime": start,
            "eventDate": start[:10],
            "teams": [self._team(self.home, "home"), self._team(self.away, "away")],
            **series_fields(self.league),
        }
        market_fields = {
            **start_times(datetime.fromtimestamp(self.starts_at, UTC)),
            "sportsMarketType": "moneyline",
            "clearBookOnStart": True,
            "secondsDelay": self.seconds_delay,
            **fee_fields("sports_fees_v2", FEE_RATE),
        }
        if isinstance(self.game_id, int):
            event_fields["gameId"] = self.game_id
            market_fields["gameId"] = str(self.game_id)
        else:
            event_fields["eventMetadata"] = {"gameId": self.game_id}
        event = BinaryEvent(
            seed=self.seed,
            slug=self.slug,
            title=f"{self.home} vs. {self.away}",
            description="Resolves to the team that wins, or 50-50 after a tie. This market is simulated.",
            outcomes=(self.home, self.away),
            tags=[tag_row(slug) for slug in ("sports", "games", self.league)],
            version=self.version,
            listed_at=now,
            ends_at=self.starts_at + 6 * 3600,
            rewards=Rewards(min_size=500, max_spread=2.5),
        )
        return event.row(event_fields, market_fields)

    def _team(self, name: str, ordering: str) -> Json:
        return {
            "id": int(made_up_id("team", self.league, name)),
            "name": name,
            "league": self.league,
            "abbreviation": abbreviation(name),
            "ordering": ordering,
        }


def abbreviation(team: str) -> str:
    return team.lower().replace(" ", "")[:3]
