"""NautilusTrader's side of the comparison, for a Python that has it. It runs in a folder with events.json.

    peer.py live URLS_AS_JSON
    peer.py backtest STRATEGY

The peer is given its fastest set-up that we know: it logs only errors, caches no past trades, and analyses nothing
after a backtest. Its strategies keep their own books, because a book that is read from its cache is copied.
"""

import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cues import CANCEL_CUE, ORDER_CUE, RESTING_PRICE, TAKEN_SHARES, limit_for, shares_for
from nautilus_trader import model
from nautilus_trader.adapters import polymarket
from nautilus_trader.backtest import BacktestEngine, BacktestEngineConfig
from nautilus_trader.common import CacheConfig, Environment, LoggerConfig, LogLevel
from nautilus_trader.live import LiveNode
from nautilus_trader.model import BookAction, InstrumentId, OrderBookDelta, OrderSide, Price, Quantity
from nautilus_trader.trading import Strategy

Json = dict[str, Any]
PRICE_DIGITS = 2
SIZE_DIGITS = 6
LAST_FLAG = 128  # on the last delta of a frame
SNAPSHOT_FLAG = 32
SIDES = {"BUY": OrderSide.BUY, "SELL": OrderSide.SELL}
ERRORS_ONLY = LoggerConfig(stdout_level=LogLevel.ERROR)
SMALL_CACHE = CacheConfig(tick_capacity=1)  # by default, each instrument sets room aside for 10,000 trades
INSTRUMENT_IDS = {
    token: InstrumentId.from_str(f"{market['conditionId']}-{token}.POLYMARKET")
    for event in json.loads(Path("events.json").read_text())
    for market in event["markets"]
    for token in json.loads(market["clobTokenIds"])
}


class BookKeeper(Strategy):
    def __init__(self) -> None:
        super().__init__()
        self.books = {each: model.OrderBook(each, model.BookType.L2_MBP) for each in INSTRUMENT_IDS.values()}
        self.sent: list[tuple[InstrumentId, float, int]] = []  # with the price and shares of each order
        self.filled = 0.0

    def on_start(self) -> None:
        for instrument_id in self.books:
            self.subscribe_book_deltas(instrument_id, model.BookType.L2_MBP, managed=False)
            self.subscribe_trades(instrument_id)

    def on_order_filled(self, fill: model.OrderFilled) -> None:
        self.filled += fill.last_qty.as_double()

    def buy(self, instrument_id: InstrumentId, price: float, shares: int, lasts: model.TimeInForce) -> Any:
        terms = Quantity(shares, SIZE_DIGITS), Price(price, PRICE_DIGITS)
        order = self.order_factory.limit(instrument_id, OrderSide.BUY, *terms, time_in_force=lasts)
        self.submit_order(order)
        self.sent.append((instrument_id, price, shares))
        return order.client_order_id


class Cued(BookKeeper):
    def __init__(self) -> None:
        super().__init__()
        self.resting: dict[InstrumentId, model.ClientOrderId] = {}

    def on_book_deltas(self, deltas: model.OrderBookDeltas) -> None:
        instrument_id = deltas.instrument_id
        book = self.books[instrument_id]
        book.apply_deltas(deltas)
        bid_size = book.best_bid_size()
        if bid_size is None or (size := bid_size.as_double()) < CANCEL_CUE:
            return
        if size < ORDER_CUE:
            if instrument_id in self.resting:
                self.cancel_order(self.resting.pop(instrument_id))
        elif instrument_id not in self.resting:
            shares = shares_for(book.best_ask_size().as_double())
            self.resting[instrument_id] = self.buy(instrument_id, RESTING_PRICE, shares, model.TimeInForce.GTC)


class Taker(BookKeeper):
    def on_book_deltas(self, deltas: model.OrderBookDeltas) -> None:
        self.books[deltas.instrument_id].apply_deltas(deltas)

    def on_trade(self, trade: model.TradeTick) -> None:
        ask = self.books[trade.instrument_id].best_ask_price().as_double()
        self.buy(trade.instrument_id, limit_for(ask), TAKEN_SHARES, model.TimeInForce.IOC)


def run_live(urls: dict[str, str]) -> None:
    """Every URL that the two clients have is set, since one that is left out would be Polymarket's own."""
    instruments = polymarket.PolymarketInstrumentProviderConfig(load_ids=list(INSTRUMENT_IDS.values()))
    data = polymarket.PolymarketDataClientConfig(
        instrument_config=instruments,
        base_url_http=urls["clob_url"],
        base_url_ws=urls["market_ws_url"],
        base_url_gamma=urls["gamma_url"],
        base_url_data_api=urls["data_url"],
        base_url_rtds=urls["rtds_url"],
    )
    execution = polymarket.PolymarketExecutionClientConfig(
        instrument_config=instruments,
        base_url_http=urls["clob_url"],
        base_url_ws=urls["user_ws_url"],
        base_url_data_api=urls["data_url"],
        private_key=os.environ["POLYMARKET_PRIVATE_KEY"],
        api_key=os.environ["POLYMARKET_API_KEY"],
        api_secret=os.environ["POLYMARKET_API_SECRET"],
        passphrase=os.environ["POLYMARKET_API_PASSPHRASE"],
    )
    builder = LiveNode.builder("PEER", model.TraderId("PEER-1"), Environment.LIVE).with_logging(ERRORS_ONLY)
    builder = builder.with_cache_config(SMALL_CACHE)
    builder = builder.add_data_client(None, polymarket.PolymarketDataClientFactory(), data)
    node = builder.add_exec_client(None, polymarket.PolymarketExecutionClientFactory(), execution).build()
    node.add_strategy(Cued())
    node.run()


def run_backtest(strategy: BookKeeper) -> None:
    """Prints the seconds of the loading and of the run, and what was traded."""
    usdc = model.Currency.from_str("USDC")
    engine = BacktestEngine(BacktestEngineConfig(logging=ERRORS_ONLY, cache=SMALL_CACHE, run_analysis=False))
    engine.add_venue(
        venue=model.Venue("POLYMARKET"),
        oms_type=model.OmsType.NETTING,
        account_type=model.AccountType.CASH,
        book_type=model.BookType.L2_MBP,
        starting_balances=[model.Money(10**7, usdc)],
        fee_model=polymarket.PolymarketFeeModel(),
    )
    for token, instrument_id in INSTRUMENT_IDS.items():
        engine.add_instrument(binary_option(token, instrument_id, usdc))
    engine.add_strategy(strategy)
    began = time.perf_counter()
    load(engine, Path("frames.jsonl"))
    loaded = time.perf_counter()
    engine.run()
    seconds = {"load_seconds": loaded - began, "run_seconds": time.perf_counter() - loaded}
    tokens = {instrument_id: token for token, instrument_id in INSTRUMENT_IDS.items()}
    orders = [(tokens[instrument_id], price, shares) for instrument_id, price, shares in strategy.sent]
    print(json.dumps({**seconds, "orders": orders, "filled": strategy.filled}))


def binary_option(token: str, instrument_id: InstrumentId, currency: model.Currency) -> model.BinaryOption:
    return model.BinaryOption(
        instrument_id=instrument_id,
        raw_symbol=model.Symbol(token),
        asset_class=model.AssetClass.ALTERNATIVE,
        currency=currency,
        price_precision=PRICE_DIGITS,
        price_increment=Price(10**-PRICE_DIGITS, PRICE_DIGITS),
        size_precision=SIZE_DIGITS,
        size_increment=Quantity(10**-SIZE_DIGITS, SIZE_DIGITS),
        activation_ns=0,
        expiration_ns=2**62,
        ts_event=0,
        ts_init=0,
    )


def load(engine: BacktestEngine, capture: Path) -> None:
    """The engine takes one kind of data of one instrument at a time, and is quickest if it sorts only once."""
    series = defaultdict(list)
    with capture.open() as lines:
        for line in lines:
            for data in data_of(json.loads(line)["data"]):
                series[type(data), data.instrument_id].append(data)
    for data in series.values():
        engine.add_data(data, sort=False)
    engine.sort_data()


def data_of(frame: Json) -> Iterator[model.OrderBookDeltas | model.TradeTick]:
    at = int(frame["timestamp"]) * 1_000_000
    match frame["event_type"]:
        case "price_change":
            for change in frame["price_changes"]:
                instrument_id = INSTRUMENT_IDS[change["asset_id"]]
                action = BookAction.DELETE if change["size"] == "0" else BookAction.UPDATE
                delta = OrderBookDelta(instrument_id, action, level_of(change["side"], change), LAST_FLAG, 0, at, at)
                yield model.OrderBookDeltas(instrument_id, [delta])
        case "book":
            instrument_id = INSTRUMENT_IDS[frame["asset_id"]]
            levels = [level_of("BUY", bid) for bid in frame["bids"]] + [level_of("SELL", ask) for ask in frame["asks"]]
            deltas = [OrderBookDelta.clear(instrument_id, 0, at, at)]
            for level in levels:
                flags = SNAPSHOT_FLAG | LAST_FLAG if level is levels[-1] else SNAPSHOT_FLAG
                deltas.append(OrderBookDelta(instrument_id, BookAction.ADD, level, flags, 0, at, at))
            yield model.OrderBookDeltas(instrument_id, deltas)
        case "last_trade_price":
            terms = Price(float(frame["price"]), PRICE_DIGITS), Quantity(float(frame["size"]), SIZE_DIGITS)
            trade_id = model.TradeId(frame["timestamp"])
            yield model.TradeTick(INSTRUMENT_IDS[frame["asset_id"]], *terms, model.AggressorSide.BUY, trade_id, at, at)


def level_of(side: str, level: Json) -> model.BookOrder:
    price = Price(float(level["price"]), PRICE_DIGITS)
    return model.BookOrder(SIDES[side], price, Quantity(float(level["size"]), SIZE_DIGITS), 0)


if __name__ == "__main__":
    job, argument = sys.argv[1:]
    if job == "live":
        run_live(json.loads(argument))
    else:
        run_backtest({"Cued": Cued, "Taker": Taker}[argument]())
