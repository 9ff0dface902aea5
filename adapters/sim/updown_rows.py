"""Gamma rows for up/down markets: whether a coin's TWAP ends a window at or above where it began."""

from datetime import UTC, datetime, timedelta

import attrs

from pm_engine.adapters.sim.prices import TWAP_SECONDS
from pm_engine.adapters.sim.rows import BinaryEvent, Rewards, Version, fee_fields, iso, series_fields, tag_row
from pm_engine.adapters.sim.wire import Json

NEW_YORK_OFFSET = timedelta(hours=-5)  # in standard time
NAMES = {
    "btc": "Bitcoin",
    "eth": "Ethereum",
    "sol": "Solana",
    "xrp": "XRP",
    "doge": "Dogecoin",
    "bnb": "BNB",
    "hype": "Hyperliquid",
    "zec": "Zcash",
}


class UpDownSeries:
    """One coin's windows of one length. Their rows share all that they have in common, to save memory."""

    def __init__(self, seed: int, coin: str, seconds: int, version: Version) -> None:
        self.coin = coin
        self.seconds = seconds
        self._duration = f"{seconds // 60}m" if seconds % 3600 else f"{seconds // 3600}h"
        coin_tag = "hype" if coin == "hype" else NAMES[coin].lower()
        tags = ("up-or-down", "crypto-prices", "recurring", "hide-from-new", "crypto", coin_tag, self._duration.upper())
        self._template = BinaryEvent(
            seed=seed,
            slug="",
            title="",
            description=(
                f"Resolves to Up if Chainlink's {TWAP_SECONDS}-second TWAP of {coin.upper()}/USD is at least as high "
                "at the end of the window as at its start, and otherwise to Down. This market is simulated."
            ),
            outcomes=("Up", "Down"),
            tags=[tag_row(slug) for slug in tags],
            version=version,
            listed_at=0,
            ends_at=0,
            rewards=Rewards(min_size=50, max_spread=4.5),
        )
        self._event_fields = series_fields(f"{coin}-up-or-down-{self._duration}", self._duration)
        config_id = f"{coin}-{self._duration}-twap-{TWAP_SECONDS}"
        fee_rate = 0.05 if coin == "btc" and seconds <= 900 else 0.01
        self._market_fields = {
            "cryptoMarketConfigId": config_id,
            "cryptoMarketConfig": {
                "id": config_id,
                "asset": coin,
                "duration": self._duration,
                "twapEnabled": True,
                "twapLookbackSeconds": TWAP_SECONDS,
            },
            "groupItemThreshold": "0",
            "bestBid": 0.49,
            "bestAsk": 0.51,
            **fee_fields("crypto_fees_v2", fee_rate, rebate_rate=0.2),
        }

    def row(self, start: int, listed_at: float) -> Json:
        """As on the venue, `startDate` is the time of listing."""
        end = start + self.seconds
        first, last = (datetime.fromtimestamp(each, UTC) + NEW_YORK_OFFSET for each in (start, end))
        event = attrs.evolve(
            self._template,
            slug=f"{self.coin}-updown-{self._duration}-{start}",
            title=f"{NAMES[self.coin]} Up or Down - {first:%B} {first.day}, {_clock(first)}-{_clock(last)} ET",
            listed_at=listed_at,
            ends_at=end,
        )
        return event.row(
            self._event_fields | {"startTime": iso(start)}, self._market_fields | {"eventStartTime": iso(start)}
        )


def _clock(moment: datetime) -> str:
    return f"{moment:%I:%M%p}".lstrip("0")
