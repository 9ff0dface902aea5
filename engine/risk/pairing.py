"""A Yes and a No of one market pay $1 whatever happens, so a buy that makes such pairs lowers the risk there."""

from collections.abc import Sequence

from pm_engine.engine.amounts import CENT, MICRO
from pm_engine.engine.portfolio.ledger import Ledger
from pm_engine.engine.records.markets import Market
from pm_engine.engine.records.orders import Order, OrderSpec, Side, Signal
from pm_engine.engine.records.reports import TradeStatus


def other_token(market: Market, token_id: str) -> str:
    first, second = market.token_ids
    return second if token_id == first else first


def only_pairs(buy: Signal, alongside: Sequence[Signal], market: Market, ledger: Ledger) -> bool:
    """Whether each share of this buy would pair with a settled share that is neither on offer nor paired already."""
    other = other_token(market, buy.token_id)
    opposite = ledger.positions.get(other)
    if opposite is None:
        return False
    offered = ledger.reserved_shares(other)
    offered += sum(leg.shares for leg in alongside if leg.token_id == other and leg.side is Side.SELL)
    buys = [leg for leg in (*alongside, buy) if leg.token_id == buy.token_id and leg.side is Side.BUY]
    most_held = _most_held(buy.token_id, ledger) + sum(_most_shares(leg) for leg in buys)
    return most_held - (opposite.sellable - offered) < CENT


def unpaired_exposure(market: Market, ledger: Ledger) -> int:
    """The cost of the market's shares that are not in pairs."""
    held = [position for token_id in market.token_ids if (position := ledger.positions.get(token_id))]
    pairs = max(min(position.shares for position in held), 0) if len(held) == 2 else 0
    return sum(position.cost - position.average_cost * pairs // MICRO for position in held)


def unpaired_buys(token_id: str, market: Market, ledger: Ledger) -> list[Order]:
    """The open buys of this token, if they would bring more shares than those of the other outcome can pair."""
    own = ledger.positions.get(token_id)
    opposite = ledger.positions.get(other_token(market, token_id))
    buys = [order for order in ledger.orders_on(token_id) if order.side is Side.BUY]
    spare = (opposite.shares if opposite else 0) - (own.shares if own else 0)
    return buys if sum(order.remaining for order in buys) - spare >= CENT else []


def _most_held(token_id: str, ledger: Ledger) -> int:
    """The shares that would be held if every open buy filled, every unsettled sale failed and every failed buy came.

    Those that an operation is taking are left out, as they are of the other outcome's.
    """
    position = ledger.positions.get(token_id)
    shares = position.shares + position.selling - ledger.in_operations(token_id) if position else 0
    for order in ledger.orders_on(token_id):
        if order.side is Side.BUY:
            shares += _most_shares(order) if order.sized_in_cash else order.remaining
    for fill in ledger.unconfirmed.values():
        if fill.token_id == token_id and fill.side is Side.BUY and fill.settlement is TradeStatus.FAILED:
            shares += fill.shares
    return shares


def _most_shares(buy: OrderSpec) -> int:
    """The most shares that a buy is expected to bring.

    An immediate buy spends all its cash, so an ask under its limit brings more, unless it was sized from the book.
    """
    ask = buy.seen_ask if isinstance(buy, Signal) else None
    from_the_book = buy.shares * buy.price > buy.cash * MICRO
    if buy.sized_in_cash and not from_the_book and ask and ask < buy.price:
        return buy.cash * MICRO // ask
    return buy.shares
