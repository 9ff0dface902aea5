"""What the built-in feeds carry: prices of coins, and other wallets' fills. A game's state is in `markets.py`."""

from typing import Literal, NamedTuple, TypeAlias

import attrs

from pm_engine.engine.records.orders import Side

PriceSource: TypeAlias = Literal["chainlink", "pyth", "binance"]
TWAP_SECONDS = 60  # the average that the venue streams, and that settles up/down markets


@attrs.frozen(order=True)
class PriceSeries:
    """One coin's price from one source."""

    symbol: str  # such as "btc/usd"
    source: PriceSource
    twap: bool = False  # the average over TWAP_SECONDS, in place of the spot price

    def __str__(self) -> str:
        return f"{self.symbol} {'TWAP' if self.twap else 'spot'} from {self.source}"


class PricePoint(NamedTuple):
    at: float  # by the source's clock
    price: float


@attrs.frozen(kw_only=True)
class WalletFill:
    """One fill of a followed wallet."""

    id: str  # the same whichever source tells of the fill, and however often
    wallet: str  # in lower case
    market_id: str
    token_id: str
    side: Side  # the wallet's own
    price: float
    shares: float
    at: float  # the time of its block
    label: str = ""  # the outcome and the question, as the source gave them


@attrs.frozen
class FillTold:
    """A strategy has been told of this fill, or it was passed over. It is stored so that it is never told again."""

    strategy: str
    fill_id: str
    at: float  # the fill's own
    # Where it was told, so that a restart follows that market again. They are empty if it was passed over.
    market_id: str = ""
    token_id: str = ""


@attrs.frozen
class FillsToldUpTo:
    """A strategy has been told of every fill before this time, so the store can forget which they were."""

    strategy: str
    at: float


@attrs.frozen
class PassedOver:
    """A followed wallet's fill of which a strategy was not told, and why."""

    strategy: str
    wallet: str
    market_id: str
    label: str
    reason: str
    at: float
