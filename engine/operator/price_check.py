"""Catches a price that is likely mistyped, or a book so thin that its best price is a bad one."""

from pm_engine.engine.amounts import CENT, plain
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.refusals import Reason, Refusal

MOST_PAST_QUOTE = 3 * CENT  # as a stop's slippage
QUOTE_PARTS = 4  # a cheap outcome is allowed only one part in so many of its quote
MOST_PAST_MIDDLE = 10 * CENT


def check_price(side: Side, price: int, bid: int | None, ask: int | None, tick: int) -> Refusal | None:
    """Refuses a limit that gives away much more than it takes to trade. One that asks for a better price passes."""
    sign, word = (1, "above") if side is Side.BUY else (-1, "below")
    quote, name = (ask, "best ask") if side is Side.BUY else (bid, "best bid")
    known = [each for each in (bid, ask) if each is not None]
    if not known:
        return _refusal(f"there is no quote to check {plain(price)} against")
    if quote is not None and sign * (price - quote) > max(min(MOST_PAST_QUOTE, quote // QUOTE_PARTS), tick):
        return _refusal(f"{plain(price)} is far {word} the {name}, {plain(quote)}")
    if sign * (price - sum(known) // len(known)) > MOST_PAST_MIDDLE:
        bid_text, ask_text = ("none" if each is None else plain(each) for each in (bid, ask))
        return _refusal(f"{plain(price)} is far {word} the market, whose bid is {bid_text} and ask {ask_text}")
    return None


def _refusal(cause: str) -> Refusal:
    return Refusal(Reason.BAD_PRICE, f"{cause}. Correct the price, or force it")
