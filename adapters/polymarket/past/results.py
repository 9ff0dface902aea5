"""Asks the Data API how and when markets resolved, for the closed ones whose Gamma rows do not say."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from pm_engine.adapters.polymarket.data_api import DataApi
from pm_engine.engine.amounts import MICRO
from pm_engine.engine.records.markets import full_condition_id

IDS_A_REQUEST = 20


class _Resolution(msgspec.Struct):
    status: str
    condition_id: str | None = None
    payouts: tuple[float, float] | None = None  # in millionths
    resolved_at: datetime | None = None

    def as_gamma_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self.payouts:
            fields["outcomePrices"] = [payout / MICRO for payout in self.payouts]
            fields["umaResolutionStatus"] = fields["resolutionStatus"] = "resolved"  # of v1, and of v2
        if self.resolved_at:
            fields["closedTime"] = self.resolved_at.replace(tzinfo=self.resolved_at.tzinfo or UTC).isoformat()
        return fields


class _Resolutions(msgspec.Struct):
    data: list[_Resolution] | None


async def read_results(api: DataApi, market_ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    """For each of the markets that has resolved, the fields in which its Gamma row would say so."""
    results = {}
    for first in range(0, len(market_ids), IDS_A_REQUEST):
        query = {"condition_id": ",".join(market_ids[first : first + IDS_A_REQUEST])}
        page = await api.http.json("GET", f"{api.url}/v2/resolutions", _Resolutions, params=query)
        for row in page.data or ():
            if row.condition_id and row.status.lower() == "resolved":
                results[full_condition_id(row.condition_id)] = row.as_gamma_fields()
    return results
