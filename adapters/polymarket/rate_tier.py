"""Reads the wallet's rate tier. Only integrators' reports describe this route, so nothing in its reply is required."""

from typing import Annotated, Any

import msgspec

from pm_engine.adapters.polymarket.session import Session
from pm_engine.engine.records.rates import STANDARD_TIER, TIERS, RateTier

# A smaller burst would have no room for a batch beside what is kept for stops, and a larger figure is a mistake.
_Rate = Annotated[float, msgspec.Meta(ge=1, le=100_000)]
_Burst = Annotated[int, msgspec.Meta(ge=30, le=100_000)]


class _Details(msgspec.Struct):
    order_rate_per_sec: _Rate
    order_burst: _Burst
    cancel_rate_per_sec: _Rate
    cancel_burst: _Burst


class _Tier(msgspec.Struct):
    tier: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_ -]{0,40}\Z")] | None = None
    tier_details: Any = None


async def read_rate_tier(session: Session) -> RateTier:
    """The figures that the venue gives, or else those published for the tier that it names, or else the lowest."""
    named = (await session.request("GET", "/v1/user/rate-limit-tier")).read(_Tier)
    name = (named.tier or STANDARD_TIER.name).lower()
    try:
        details = msgspec.convert(named.tier_details, _Details, strict=False)
    except msgspec.ValidationError:
        return TIERS.get(name, STANDARD_TIER)
    return RateTier(
        name, details.order_rate_per_sec, details.order_burst, details.cancel_rate_per_sec, details.cancel_burst
    )
