"""Reads whether Polymarket lets this machine and this account open positions."""

import msgspec

from pm_engine.adapters.polymarket.http import Http
from pm_engine.adapters.polymarket.session import Session, raise_if_denied

GEOBLOCK_RULES = "https://docs.polymarket.com/api-reference/geoblock"
# Polymarket restricts these countries on its website alone, yet its geoblock route calls them blocked.
WEBSITE_ONLY = frozenset({"IE", "JP", "KR", "MT", "NL"})


class Region(msgspec.Struct):
    """Where Polymarket takes this machine to be."""

    blocked: bool
    country: str | None = None

    @property
    def may_open_positions(self) -> bool:
        """Through the API."""
        return not self.blocked or self.country in WEBSITE_ONLY


class _BanStatus(msgspec.Struct):
    closed_only: bool


async def read_region(http: Http, geoblock_url: str) -> Region:
    return await http.json("GET", geoblock_url, Region)


async def is_close_only(session: Session) -> bool:
    """Whether the account may only sell what it holds."""
    reply = raise_if_denied(await session.request("GET", "/auth/ban-status/closed-only"))
    return reply.status != 404 and reply.read(_BanStatus).closed_only  # with no record, there is no ban
