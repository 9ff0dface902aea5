"""The CLOB's public reads: books, the venue's clock, and the terms that a client needs to sign."""

from collections.abc import Callable

import msgspec

from pm_engine.adapters.sim.clob.exchange import Exchange
from pm_engine.adapters.sim.clob.listing import Asset, Listing
from pm_engine.adapters.sim.rest import RefusalError, Request, Routes
from pm_engine.adapters.sim.timeline import Timeline
from pm_engine.adapters.sim.wire import ONE, Json

BASE_FEE_BPS = 1000  # what the venue reports for any market with fees, whatever their rate


class BookRequest(msgspec.Struct):
    token_id: str


class MarketReads:
    def __init__(self, exchange: Exchange, book: Callable[[str], Json | None], timeline: Timeline) -> None:
        self._exchange = exchange
        self._book_of = book
        self.routes: Routes = {
            "GET /ok": lambda _: "OK",
            "GET /version": lambda _: {"version": 2},
            "GET /time": lambda _: int(timeline.clock),
            "GET /book": self._book,
            "POST /books": self._books,
            "GET /tick-size": lambda request: {"minimum_tick_size": float(self._book(request)["tick_size"])},
            "GET /neg-risk": lambda request: {"neg_risk": self._book(request)["neg_risk"]},
            "GET /fee-rate": lambda request: {"base_fee": _base_fee(self._by_token(request.parameter("token_id")))},
            "GET /markets-by-token/*": lambda request: _ids(self._by_token(request.last_segment)),
            "GET /clob-markets/*": lambda request: _in_brief(self._by_condition(request.last_segment)),
            "GET /markets/*": lambda request: _in_full(self._by_condition(request.last_segment)),
        }

    def _book(self, request: Request) -> Json:
        if not (token_id := request.parameter("token_id")):
            raise RefusalError("Invalid token id")
        if not (book := self._book_of(token_id)):
            raise RefusalError("No orderbook exists for the requested token id", 404)
        return book

    def _books(self, request: Request) -> list[Json]:
        return [book for each in request.decode(list[BookRequest]) if (book := self._book_of(each.token_id))]

    def _by_token(self, token_id: str) -> Listing:
        if token_id not in self._exchange.assets:
            raise RefusalError("market not found", 404)
        return self._exchange.assets[token_id].listing

    def _by_condition(self, condition_id: str) -> Listing:
        if not (listing := self._exchange.listings.get(condition_id.lower())):
            raise RefusalError("market not found", 404)
        return listing


def _base_fee(listing: Listing) -> int:
    return BASE_FEE_BPS if listing.fee_schedule.get("rate") else 0


def _ids(listing: Listing) -> Json:
    return {"condition_id": listing.condition_id, "primary_token_id": listing.yes, "secondary_token_id": listing.no}


def _in_brief(listing: Listing) -> Json:
    schedule = listing.fee_schedule
    optional = {
        "itode": listing.taker_hold > 0,
        "nr": listing.neg_risk,
        "v": listing.is_v2 and "v2",
        "mbf": _base_fee(listing),
        "tbf": _base_fee(listing),
        "fd": schedule.get("rate") and {"r": schedule["rate"], "e": schedule.get("exponent", 0), "to": True},
    }
    return {
        "c": listing.condition_id,
        "t": [{"t": asset.id, "o": asset.outcome} for asset in listing.assets],
        "mos": listing.min_size / ONE,
        "mts": listing.market.tick / ONE,
        "ao": not listing.closed,
    } | {key: value for key, value in optional.items() if value}


def _in_full(listing: Listing) -> Json:
    row = listing.row
    return {
        "condition_id": listing.condition_id,
        "question": row.get("question"),
        "market_slug": row.get("slug"),
        "end_date_iso": row.get("endDate"),
        "active": True,
        "closed": listing.closed,
        "archived": False,
        "accepting_orders": not listing.closed,
        "enable_order_book": not listing.closed,
        "minimum_order_size": listing.min_size / ONE,
        "minimum_tick_size": listing.market.tick / ONE,
        "seconds_delay": listing.seconds_delay,
        "maker_base_fee": _base_fee(listing),
        "taker_base_fee": _base_fee(listing),
        "neg_risk": listing.neg_risk,
        "neg_risk_market_id": row.get("negRiskMarketID", ""),
        "is_50_50_outcome": listing.payouts == (ONE // 2, ONE // 2),
        "tokens": [_token(asset) for asset in listing.assets],
    }


def _token(asset: Asset) -> Json:
    return {"token_id": asset.id, "outcome": asset.outcome, "price": asset.price / ONE, "winner": asset.payout == ONE}
