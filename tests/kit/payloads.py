"""Gamma rows and market frames, shaped as the venue sends them."""

import json

from pm_engine.adapters.polymarket.frames import read_frames


def market_row(name, **fields):
    return {
        "id": name,
        "conditionId": f"0x{name}",
        "question": f"Will it be {name}?",
        "slug": f"market-{name}",
        "outcomes": '["Yes", "No"]',
        "outcomePrices": '["0.4", "0.6"]',
        "clobTokenIds": json.dumps([f"yes{name}", f"no{name}"]),
        "active": True,
        "closed": False,
        "acceptingOrders": True,
        "enableOrderBook": True,
        "orderPriceMinTickSize": 0.01,
        "orderMinSize": 5,
        **fields,
    }


def event_row(name, *markets, **fields):
    markets = markets or [market_row(name)]
    return {"id": name, "slug": f"event-{name}", "title": name, "negRisk": True, "markets": list(markets), **fields}


def book(token, bids, asks, **fields):
    sides = {
        side: [{"price": str(price), "size": str(size)} for price, size in levels.items()]
        for side, levels in (("bids", bids), ("asks", asks))
    }
    return {"event_type": "book", "asset_id": token, **sides, **fields}


def change(token, side, price, size, best=None, **fields):
    stated = {"best_bid": str(best[0]), "best_ask": str(best[1])} if best else {}
    entry = {"asset_id": token, "side": side, "price": str(price), "size": str(size), **stated, **fields}
    return {"event_type": "price_change", "price_changes": [entry]}


def facts(*frames):
    return read_frames([frame if isinstance(frame, bytes) else json.dumps(frame).encode() for frame in frames])


FILL_WALLET = "0x" + "ab" * 20
FILL_AT = 1_893_499_200
_FILL = {"side": "BUY", "price": 0.4, "size": 10, "timestamp": FILL_AT, "outcome": "Yes", "title": "Rain?"}


def rtds_fill(**fields):
    ids = {"asset": "123", "conditionId": "0x" + "1c" * 31 + "00", "transactionHash": "0x" + "ab" * 32}
    return {"topic": "activity", "payload": _FILL | ids | {"proxyWallet": "0x" + "aB" * 20} | fields}


def activity_row(**fields):
    ids = {"token_id": "123", "condition_id": "0x" + "1c" * 31 + "00", "transaction_hash": "0x" + "ab" * 32}
    return _FILL | ids | {"type": "TRADE", "proxy_wallet": FILL_WALLET} | fields


def price_point(at, price="60000.5"):
    return {"timestamp": at * 1000, "value": 60000.5, "full_accuracy_value": price}


def price_frame(channel="price.crypto", **payload):
    return {"v": 1, "channel": channel, "seq": 1, "payload": {"symbol": "btcusd", "source": "pyth"} | payload}
