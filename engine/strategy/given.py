"""Turns a plain value that a person gives for an input, in a test or a file, into the market event that carries it."""

import json
import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypeAlias, assert_never

import attrs

from pm_engine.engine.events import GameRead, InputRead, PricesRead, WalletsRead
from pm_engine.engine.records.feeds import PricePoint, WalletFill
from pm_engine.engine.records.markets import Event, Game, Market, full_condition_id
from pm_engine.engine.records.orders import Side
from pm_engine.engine.strategy.inputs import AnyInput, Input, PriceFeed, ScoreFeed, Stream, WalletFeed

ValueRead: TypeAlias = InputRead | PricesRead | WalletsRead | GameRead

FILL_FIELDS = ("wallet", "event", "market", "token", "outcome", "side", "price", "shares", "id")
GAME_FIELDS = tuple(attrs.fields_dict(Game))


def given_value(
    strategy: str,
    name: str,
    declared: AnyInput,
    value: Any,
    at: float,
    *,
    event: Event | None = None,
    fill_id: str = "",
) -> ValueRead:
    """Raises a ValueError that says what is wrong with the value.

    Input, Stream   anything that JSON can hold: for `event`, or without one for all events
    feeds.price     a number
    feeds.wallets   a mapping with side, price and shares, and either a token or the name of an outcome of `event`.
                    If they are not the only ones, also the market and the wallet. Its id is `fill_id` by default
    feeds.scores    a `Game`, or a mapping of its fields, for `event`
    """
    match declared:
        case Input() | Stream():
            return InputRead(strategy, name, event.id if event else None, _json_of(value), at)
        case PriceFeed(series):
            return PricesRead(series, [PricePoint(at, given_price(value))])
        case WalletFeed():
            return WalletsRead([_fill_of(declared, _fields_of(value, FILL_FIELDS), at, event, fill_id)])
        case ScoreFeed():
            return GameRead(_game_of(value, event))
        case _:
            assert_never(declared)


def given_price(value: Any) -> float:
    return _positive(value, "a price")


def _json_of(value: Any) -> str:
    try:
        return json.dumps(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"JSON cannot hold the value: {error}") from None


def _positive(value: Any, name: str) -> float:
    """Text is taken too, as exchanges send their numbers so."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if isinstance(value, bool) or not 0 < number < math.inf:
        raise ValueError(f"{name} must be a number above 0, not {value!r}")
    return number


def _fields_of(value: Any, known: Sequence[str]) -> dict[str, Any]:
    """Those that are not None."""
    if not isinstance(value, Mapping):
        raise ValueError(f"the value must have named fields, of these: {', '.join(known)}")
    if unknown := [key for key in value if key not in known]:
        raise ValueError(f"the value cannot have the field {unknown[0]!r}, only these: {', '.join(known)}")
    return {key: each for key, each in value.items() if each is not None}


def _fill_of(feed: WalletFeed, fields: dict[str, Any], at: float, event: Event | None, default_id: str) -> WalletFill:
    text = {key: str(fields.get(key, "")).strip() for key in FILL_FIELDS}
    wallet, side = text["wallet"].lower(), text["side"].upper()
    if not wallet and len(feed.addresses) == 1:
        (wallet,) = feed.addresses
    if not wallet:
        raise ValueError("wallet is missing. It is needed unless the input follows exactly one address")
    if wallet not in feed.addresses:
        raise ValueError("wallet must be one of the addresses that the input follows")
    if side not in (Side.BUY, Side.SELL):
        raise ValueError(f"side must be BUY or SELL, not {text['side']!r}")
    price, shares = _positive(fields.get("price"), "price"), _positive(fields.get("shares"), "shares")
    if price >= 1:
        raise ValueError(f"price must be dollars a share, below 1, not {price:g}")
    if event is None:
        raise ValueError("a wallet's fill needs its token, or its outcome and the slug of its market or event")
    market = _market_of(event, text["market"], text["token"])
    token_id = _token_of(market, text["outcome"], text["token"])
    return WalletFill(
        id=text["id"] or default_id or f"{wallet} {token_id} {side} {price} {shares} {at}",
        wallet=wallet,
        market_id=market.id,
        token_id=token_id,
        side=Side(side),
        price=price,
        shares=shares,
        at=at,
        label=market.label(token_id),
    )


def _market_of(event: Event, slug_or_id: str, token_id: str) -> Market:
    markets = [
        market
        for market in event.markets
        if (not token_id or token_id in market.token_ids)
        and (not slug_or_id or slug_or_id == market.slug or full_condition_id(slug_or_id) == market.id)
    ]
    if not markets:
        raise ValueError(f"the event {event.slug} has no such market or token")
    if len(markets) > 1:
        raise ValueError(f"the event {event.slug} has {len(markets)} markets, so give the market's slug or the token")
    return markets[0]


def _token_of(market: Market, outcome: str, given_token_id: str) -> str:
    if given_token_id and not outcome:
        return given_token_id
    for name, token_id in zip(market.outcome_names, market.token_ids, strict=True):
        if name.casefold() == outcome.casefold():
            if given_token_id not in ("", token_id):
                raise ValueError(f"the token is not that of the outcome {name}")
            return token_id
    raise ValueError(f"outcome must be {' or '.join(market.outcome_names)}, not {outcome!r}")


def _game_of(value: Any, event: Event | None) -> Game:
    """The feed names a game by its id, so that is the listing's. Its score is not taken, as it may be the final one."""
    if event is None:
        raise ValueError("a game's state needs its event")
    if (listed := event.game) is None:
        raise ValueError(f"the event {event.slug} has no game")
    if isinstance(value, Game):
        return attrs.evolve(value, id=listed.id)
    fields = {key: _game_field(key, each) for key, each in _fields_of(value, GAME_FIELDS).items() if key != "id"}
    unplayed = Game(id=listed.id, league=listed.league, home=listed.home, away=listed.away, starts_at=listed.starts_at)
    return attrs.evolve(unplayed, **fields)


def _game_field(key: str, value: Any) -> Any:
    if key in ("live", "ended"):
        if value not in (True, False):
            raise ValueError(f"{key} must be true or false, not {value!r}")
        return bool(value)
    if key == "starts_at":
        if (time := datetime.fromisoformat(str(value))).tzinfo is None:
            raise ValueError("starts_at has no time zone")
        return time
    return str(value)
