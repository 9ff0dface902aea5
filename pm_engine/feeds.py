"""Inputs that the engine reads from the venue, on its own sockets. Declare one in a strategy's `inputs`."""

import re
from collections.abc import Iterable
from typing import get_args

from pm_engine.engine.records.feeds import PriceSeries, PriceSource
from pm_engine.engine.strategy import PriceFeed, ScoreFeed, WalletFeed

__all__ = ["price", "scores", "wallets"]

MAX_WALLETS = 100


def price(symbol: str, *, twap: bool = False, source: PriceSource | None = None) -> PriceFeed:
    """A coin's price in dollars, about once a second. Each value is a float, and its reading has the last hour's.

        inputs = {"btc": feeds.price("btc/usd")}

    `source` is "pyth", the default, "binance" or "chainlink". With `twap`, it is Chainlink's average over 60 s, by
    which up/down markets are settled. All of Chainlink's prices need the variable CHAINLINK_API_KEY.
    """
    if not (coin := re.fullmatch(r"([a-z0-9]{1,20}?)(?:[/_-]?usd)?", str(symbol).strip().lower())):
        raise ValueError(f'symbol must be a coin against the dollar, such as "btc/usd", not {symbol!r}')
    if coin[1].endswith(("usdt", "usdc")) and len(coin[1]) > 4:
        raise ValueError(f'the venue names each price against the dollar. Write "{coin[1][:-4]}/usd", not {symbol!r}')
    source = source or ("chainlink" if twap else "pyth")
    if source not in get_args(PriceSource):
        raise ValueError(f"source must be one of {', '.join(get_args(PriceSource))}, not {source!r}")
    if twap and source != "chainlink":
        raise ValueError(f"only chainlink has a TWAP. For {source}, take `average` of the spot price's reading")
    return PriceFeed(PriceSeries(f"{coin[1]}/usd", source, bool(twap)))


def wallets(addresses: str | Iterable[str], *, old_after: float = 30) -> WalletFeed:
    """Other people's fills. `on_input` hears each once, as a `WalletTrade`, even across a restart.

        inputs = {"leaders": feeds.wallets(["0x1111111111111111111111111111111111111111"])}

    An address is the one in the link to a Polymarket profile. A trade is `old` if it is told more than `old_after`
    seconds after it was made.
    """
    given = [addresses] if isinstance(addresses, str) else list(addresses)
    cleaned = [str(address).strip().lower() for address in given]
    for address in cleaned:
        if not re.fullmatch(r"0x[0-9a-f]{40}", address):
            # It is not repeated: it may be a private key that was pasted by mistake.
            place = cleaned.index(address) + 1
            raise ValueError(f"address {place} must be 0x and 40 hex digits, and has {len(address)} characters")
    if not 0 < len(set(cleaned)) <= MAX_WALLETS:
        raise ValueError(f"give from 1 to {MAX_WALLETS} addresses to follow")
    return WalletFeed(frozenset(cleaned), float(old_after))


def scores() -> ScoreFeed:
    """The state of each followed event's game, whenever the venue sends it. Each value is a `Game`.

        inputs = {"game": feeds.scores()}

    Until the venue sends one, `event.game` has the state as of the last listing.
    """
    return ScoreFeed()
