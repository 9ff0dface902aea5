"""Turns the price and size that were asked for into those that the venue takes."""

import math
from collections.abc import Mapping
from functools import cache
from itertools import takewhile

from pm_engine.engine.amounts import CENT, LARGEST, MICRO, ceil_to, dollars, floor_to, micros, plain, worth
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.orders import OrderSpec, OrderType, Side
from pm_engine.engine.records.refusals import Reason, Refusal
from pm_engine.engine.util.structs import Struct, replace

MIN_MARKETABLE_BUY = MICRO  # one dollar


class Terms(Struct, frozen=True):
    price: int
    shares: int
    cash: int
    max_fee: int = 0


class RawTerms(Struct, frozen=True, kw_only=True):
    """An order's form before rounding. Its size is in shares, or for a buy in cash."""

    side: Side
    order_type: OrderType
    post_only: bool
    price: int
    shares: int | None
    cash: int | None = None

    def as_asked(self) -> Terms:
        if self.shares is None:
            cash = self.cash or 0
            shares = cash * MICRO // self.price if 0 < self.price < MICRO else 0
            return Terms(self.price, min(max(shares, 0), LARGEST * MICRO), cash)
        return Terms(self.price, self.shares, worth(self.shares, min(max(self.price, 0), MICRO)))


def fit_terms(
    raw_terms: RawTerms, market: Market, tick: int, ask: int | None = None, asks: Mapping[float, float] | None = None
) -> Terms | Refusal:
    """The terms that the venue would take, or the reason why it would take none.

    `ask` is the best one, if it is known. A buy that reaches it takes, whatever its type.
    `asks` are the sizes by price that the strategy saw. An immediate buy of so many shares is sized from them.
    """
    price = onto_tick(raw_terms.price, tick, raw_terms.side)
    if not (0 < raw_terms.price < MICRO and tick <= price <= MICRO - tick):
        bounds = f"{plain(tick)} to {plain(MICRO - tick)}"
        return Refusal(Reason.BAD_PRICE, f"{plain(raw_terms.price)} is outside this market's {bounds}")
    asked = replace(raw_terms, price=price).as_asked()

    if raw_terms.side is Side.BUY and not raw_terms.order_type.rests:
        # The venue spends all of such an order's cash, at whatever prices it finds up to the limit.
        if raw_terms.shares is None:
            cash = floor_to(asked.cash, CENT)
            shares = _shares_at_limit(cash, price, tick)
        else:
            shares = floor_to(raw_terms.shares, _share_step(tick))
            cash = floor_to(_cost_of_taking(shares, price, asks or {}), CENT)
        if cash < MIN_MARKETABLE_BUY:
            return Refusal(Reason.TOO_SMALL, f"an immediate buy must spend at least $1, not {dollars(cash)}")
        return Terms(price, shares, cash, market.fees.most_on_cash(cash, tick, price))

    shares = floor_to(asked.shares, CENT)
    least = least_shares(market, raw_terms.order_type)
    if shares < least:
        return Refusal(Reason.TOO_SMALL, f"{plain(shares)} shares is under the minimum of {plain(least)}")
    cash = worth(shares, price)
    crosses = ask is not None and price >= ask and not raw_terms.post_only
    if raw_terms.side is Side.BUY and crosses and cash < MIN_MARKETABLE_BUY:
        return Refusal(Reason.TOO_SMALL, f"a buy that meets the ask must spend at least $1, not {dollars(cash)}")
    fee = market.fees.most(price, shares, maker=raw_terms.post_only) if raw_terms.side is Side.BUY else 0
    return Terms(price, shares, cash, fee)


def least_shares(market: Market, order_type: OrderType) -> int:
    """The smallest order that the venue takes. The market's minimum binds only an order that rests."""
    return max(micros(market.min_size), CENT) if order_type.rests else CENT


def shares_to_sign(order_spec: OrderSpec, market: Market) -> int:
    """The shares to put in the signed order.

    The venue reads an order's limit as cash / shares, so a buy that expects a better price signs fewer than it wants.
    """
    if order_spec.sized_in_cash and order_spec.shares * order_spec.price > order_spec.cash * MICRO:
        # The book's tick may have become finer than the listed one.
        tick = math.gcd(micros(market.tick), order_spec.price)
        return _shares_at_limit(order_spec.cash, order_spec.price, tick)
    return order_spec.shares


def _shares_at_limit(cash: int, limit: int, tick: int) -> int:
    """The shares that the cash buys at the limit. Rounded down, or cash / shares would fall short of an ask there."""
    return floor_to(cash * MICRO // limit, _share_step(tick))


def _cost_of_taking(shares: int, limit: int, asks: Mapping[float, float]) -> int:
    """What these shares would cost from the asks within the limit.

    Shares beyond those on offer count at the last price reached, or at the limit if no ask is within it.
    """
    levels = ((micros(price), micros(asks[price])) for price in sorted(asks))
    cost = 0
    last_price = limit
    for last_price, size in takewhile(lambda level: level[0] <= limit, levels):
        taken = min(shares, size)
        cost += taken * last_price
        shares -= taken
        if not shares:
            break
    return (cost + shares * last_price) // MICRO


def onto_tick(price: int, tick: int, side: Side) -> int:
    """Round a price to the tick: down for a buy and up for a sell, so that it is never worse than was asked."""
    if side is Side.BUY:
        return min(floor_to(price, tick), MICRO - tick)
    return max(ceil_to(price, tick), tick)


@cache
def _share_step(tick: int) -> int:
    """The step in which shares derived from cash are counted: they have two decimals more than the tick."""
    decimals = len(plain(tick).partition(".")[2])
    return int(10 ** max(4 - decimals, 0))
