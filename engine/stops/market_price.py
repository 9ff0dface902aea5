"""Estimates the market's price for a stop, from asks and trades.

A low bid is no evidence of a low price, because bids can be pulled for free. Prices are dollars a share.
"""

from collections import deque
from collections.abc import Mapping, Sequence

from pm_engine.engine.stops.evidence import SeenTrade

TRADE_WINDOW_SECONDS = 60  # older trades are ignored
STAND_SECONDS = 2  # for which a sudden fall must last before it is believed
SMALL_ASK_STAND_SECONDS = 10  # the same, if only a small ask shows the fall
SUDDEN_FALL_DOLLARS = 0.10  # a smaller fall is believed at once
NEAR_FALL_DOLLARS = 0.15  # two trades prove a fall of up to this much; a larger one takes three
FALL_PER_POSITION_DOLLARS = 0.30  # the fall that is proved by trades as large as the position
MIN_POSITION_SHARES = 50  # for that rule, a smaller position counts as this large
MAX_POSITION_SHARES = 200  # and a larger one as this large


class DelayedFall:
    """Follows a price, but passes on a sudden fall in full only once it has lasted for `seconds`."""

    def __init__(self, seconds: float, start: float | None) -> None:
        self._seconds = seconds
        self._price = start
        # The earlier prices of the last `seconds`, as (when it ended, price). Only those that are higher than every
        # later one are kept, so the first is the highest.
        self._earlier: deque[tuple[float, float]] = deque()

    @property
    def holding_back(self) -> bool:
        """Whether the latest price is lower than the one that is believed."""
        if not self._earlier:
            return False
        _, highest = self._earlier[0]
        return highest - SUDDEN_FALL_DOLLARS > (self._price or 0)

    @property
    def settling(self) -> bool:
        """Whether it still remembers an earlier price."""
        return bool(self._earlier)

    def follow(self, price: float, now: float) -> float:
        """Take the latest price, and return the one to believe."""
        earlier = self._earlier
        if self._price is not None and price != self._price:
            while earlier and earlier[-1][1] <= self._price:
                earlier.pop()
            earlier.append((now, self._price))
        self._price = price
        while earlier and now - earlier[0][0] >= self._seconds:
            earlier.popleft()
        if not earlier:
            return price
        _, highest = earlier[0]
        return max(price, highest - SUDDEN_FALL_DOLLARS)


class MarketPrice:
    """`quoted` is what other sellers ask, and `traded` what buyers have paid. Neither is above the stop's price."""

    def __init__(self, stop_price: float | None) -> None:
        self.quoted = 1.0
        self.traded = 1.0
        self._stop_price = stop_price
        self._last_quoted: float | None = None
        self._large_ask = DelayedFall(STAND_SECONDS, stop_price)
        self._small_ask = DelayedFall(SMALL_ASK_STAND_SECONDS, stop_price)
        self._trades = DelayedFall(STAND_SECONDS, stop_price)

    @property
    def in_doubt(self) -> bool:
        """Whether asks or trades show a sudden fall that has not yet lasted long enough to be believed."""
        return any(price.holding_back for price in (self._large_ask, self._small_ask, self._trades))

    @property
    def settling(self) -> bool:
        """Whether time alone may yet change the prices."""
        return any(price.settling for price in (self._large_ask, self._small_ask, self._trades))

    def update(
        self,
        bid: float | None,
        asks: Mapping[float, float],
        prints: Sequence[SeenTrade],
        *,
        held: float,
        cost: float,
        min_size: float,
        now: float,
    ) -> None:
        """Set `quoted` and `traded` from other people's best bid and asks, and from recent trades.

        `cost` is that of one share, and `min_size` is the market's: smaller asks and trades are no evidence.
        """
        if self._stop_price:
            ceiling = self._stop_price
        elif asks:
            ceiling = 1.0
        else:  # an exit has no price of its own, so it starts from the last quote or the cost, or from a higher bid
            ceiling = max(bid or 0, self._last_quoted or cost)
        size = min(max(held, MIN_POSITION_SHARES), MAX_POSITION_SHARES)
        # An ask is large if it has as many shares as must trade to prove a sudden fall.
        large_ask = _ask_for(asks, max(size * SUDDEN_FALL_DOLLARS / FALL_PER_POSITION_DOLLARS, min_size))
        small_ask = _ask_for(asks, min_size)
        self.quoted = min(
            self._large_ask.follow(min(large_ask, ceiling), now),
            self._small_ask.follow(min(small_ask, ceiling), now),
        )
        if asks or self._last_quoted is None:
            self._last_quoted = self.quoted
        recent = [seen for seen in prints if seen.shares >= min_size and now - seen.at <= TRADE_WINDOW_SECONDS]
        by_source = []  # each is judged alone, as both may have heard the same trade
        for source in {seen.source for seen in recent}:
            by_source.append(_traded_price([seen for seen in recent if seen.source == source], self.quoted, size))
        traded = max(min(by_source, default=self.quoted), bid or 0)  # a higher bid shows that buyers now pay more
        self.traded = self._trades.follow(min(traded, self.quoted), now)


def _ask_for(asks: Mapping[float, float], shares: float) -> float:
    """The lowest price at or under which this many shares are on offer, or 1."""
    for price in sorted(asks):
        shares -= asks[price]
        if shares <= 0:
            return price
    return 1.0


def _traded_price(prints: Sequence[SeenTrade], quoted: float, size: float) -> float:
    """The price that the latest trades prove, or `quoted` if they prove none below it.

    The further a price is below the quote, the more trades and shares it takes. `size` is the position's, in shares.
    """
    highest = 0.0
    shares = 0.0
    for count, seen in enumerate(reversed(prints), start=1):
        highest = max(highest, seen.price)
        shares += seen.shares
        fall = round(quoted - highest, 6)
        if fall <= 0:
            break
        trades_needed = 2 if fall <= NEAR_FALL_DOLLARS else 3
        shares_needed = size * fall / FALL_PER_POSITION_DOLLARS
        if count >= trades_needed and shares >= shares_needed:
            # The newest trade sets the price, unless it is far below the others that made up the proof.
            latest = prints[-1].price
            return latest if round(highest - latest, 6) <= SUDDEN_FALL_DOLLARS else highest
    return quoted
