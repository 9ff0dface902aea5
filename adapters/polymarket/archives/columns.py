"""Says what each column of a table, or each key of a JSON object, holds. The user's word goes before any name here."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, tzinfo
from typing import Any

import attrs

from pm_engine.adapters.polymarket.archives import cells
from pm_engine.adapters.polymarket.archives.cells import Kind, snake_case

# Each field of a record, and the names under which files hold it. Of two that a file has, the earlier is taken.
NAMES = {
    field: names.split()
    for field, names in {
        "kind": "event_type update_type message_type msg_type tick_type type kind event",
        "time": "timestamp_ms timestamp_us timestamp_ns ts_ms event_ts_ms exchange_ts exchange_timestamp ts_event "
        "timestamp_utc timestamp unix_timestamp unix_time trade_timestamp match_time ts t ts_utc time_utc "
        "datetime_utc datetime date_time time date_utc date",
        "received": "local_timestamp local_timestamp_us timestamp_received received_at received_at_ms received_ts "
        "received_ts_ms recv_ts recv_ts_ms recv_ts_ns recv_ms recv_ns recv_time receive_time ts_recv ts_init_ns "
        "ts_init ts_wall_ns local_ts local_time received captured_at",
        "token": "asset_id token_id clob_token_id token asset yes_token_id yes_token",
        "market": "condition_id market market_id",
        "slug": "market_slug slug window_slug",
        "outcome": "outcome outcome_name",
        "price": "change_price price p mid_price midpoint mid probability",
        "size": "change_size size shares quantity qty",
        "side": "change_side side taker_side trade_side",
        "bid": "best_bid best_bid_price bid_price bid",
        "ask": "best_ask best_ask_price ask_price ask",
        "bid_size": "best_bid_size bid_size",
        "ask_size": "best_ask_size ask_size",
        "bids": "bids bids_json buys",
        "asks": "asks asks_json sells",
        "tick": "new_tick_size tick_size",
        "old_tick": "old_tick_size",
        "epoch": "epoch",
        "seq": "seq",
        "width": "resolution_seconds",
        "lag": "recv_lag_ms",
        "tokens": "assets_ids token_ids",
        "winner": "winning_asset_id winning_token_id",
        "outcomes": "outcomes",
        "question": "question title",
        "index": "outcome_index",
        "transaction": "transaction_hash tx_hash",
        "frame": "data payload frame frames message messages msg raw raw_json raw_payload content body linha_jsonl "
        "history price_changes changes",
    }.items()
}
NAMEABLE = (
    "time", "received", "token", "market", "slug", "outcome", "kind", "price", "size", "side", "bid", "ask",
    "bid_size", "ask_size", "bids", "asks", "frame",
)  # fmt: skip
CHANGE_LISTS = ("price_changes", "changes")  # the second until September 2025
OUTCOMES = ("Yes", "No", "Up", "Down")  # those that may have columns of their own, as in `up_bid`
LISTS = ("bids", "asks", "tokens", "outcomes")  # the fields whose values are no single cell
TEXTS = ("kind", "market", "slug", "outcome", "question", "epoch", "transaction")
_OF_OUTCOME = ("token", "price", "bid", "ask", "bid_size", "ask_size", "bids", "asks")
_FIGURES = ("price", "bid", "ask", "bids", "asks")
_OF_TRADES = {"transaction_hash", "tx_hash", "proxy_wallet", "trade_id", "taker_side", "trade_side", "taker"}
_SITE_EXPORT = ["date_utc", "timestamp_utc"]  # how the venue's website begins the CSV of a chart
_READERS: dict[str, Callable[[Any], Any]] = {
    "kind": cells.read_kind,
    "side": cells.read_side,
    "market": cells.read_market,
    "transaction": cells.read_transaction,
    **dict.fromkeys(("token", "winner"), cells.read_token),
    **dict.fromkeys(("slug", "outcome", "question", "epoch"), cells.read_text),
    **dict.fromkeys(("price", "bid", "ask"), cells.read_price),
    **dict.fromkeys(("size", "bid_size", "ask_size"), cells.read_size),
    **dict.fromkeys(("tick", "old_tick"), cells.read_tick),
    **dict.fromkeys(("width", "lag"), cells.read_duration),
    **dict.fromkeys(("seq", "index"), cells.read_count),
}
_READERS = {field: functools.lru_cache(2**13)(reader) for field, reader in _READERS.items()}  # values repeat


@attrs.frozen(kw_only=True)
class ReadingOptions:
    """What the user says of files that do not say it themselves."""

    columns: Mapping[str, str] = attrs.Factory(dict)  # by field, the name of its column or key. Empty for none
    kind: Kind | None = None
    token: str = ""  # the token, or the market's slug, of records that name neither
    zone: tzinfo | None = None  # of times that state none

    @property
    def fingerprint(self) -> str:
        """Equal for options that read a file alike. Empty if there are none."""
        parts = [sorted(self.columns.items()), self.kind and self.kind.value, self.token, self.zone and str(self.zone)]
        return json.dumps(parts) if any(parts) else ""


@attrs.frozen
class Column:
    field: str
    name: str
    place: int
    read: Callable[[Any], Any]


@attrs.frozen
class Layout:
    """Where the fields of one record are. A row that has columns for each outcome has a layout for each."""

    columns: Mapping[str, Column]  # by field
    kind: Kind | None  # what the columns imply, for a record that states no kind
    fixed: Mapping[str, str] = attrs.Factory(dict)  # the fields that the columns' names give

    @functools.cached_property
    def cells(self) -> list[Column]:
        """The columns that are fields of a record."""
        return [column for column in self.columns.values() if column.field != "frame"]

    @functools.cached_property
    def has_figures(self) -> bool:
        return any(field in self.columns for field in _FIGURES)

    @property
    def kind_is_the_venues(self) -> bool:
        """Whether its kinds are the market channel's. A column such as `type` may mean anything."""
        return "kind" in self.columns and snake_case(self.columns["kind"].name) in ("event_type", "update_type")


def layouts_of(names: Sequence[str], options: ReadingOptions) -> list[Layout]:
    """There is always one at least, though it may have no columns."""
    spelled = [snake_case(name) for name in names]
    places = {name: place for place, name in reversed(list(enumerate(spelled)))}
    shared = _shared_fields(places, options)

    def layout(own: Mapping[str, int], **fixed: str) -> Layout:
        kind = options.kind or _implied_kind(own, places)
        columns = {
            field: Column(field, names[place], place, _reader(field, spelled[place], options.zone))
            for field, place in own.items()
            if field != "transaction" or kind is Kind.TRADE  # an archive of frames has one too, and does not need it
        }
        return Layout(columns, kind, fixed)

    if any(field in options.columns and field in shared for field in _FIGURES):
        return [layout(shared)]
    common = {field: place for field, place in shared.items() if field not in (*_OF_OUTCOME, "outcome", "size", "side")}
    by_outcome = {outcome: _outcome_fields(places, outcome.lower()) for outcome in OUTCOMES}
    by_outcome = {outcome: own for outcome, own in by_outcome.items() if not own.keys().isdisjoint(_FIGURES)}
    if by_outcome and not ("token" in shared and not shared.keys().isdisjoint(_FIGURES)):
        return [layout(common | own, outcome=outcome) for outcome, own in by_outcome.items()]
    if spelled[:2] == _SITE_EXPORT and "price" not in shared and names[2:]:
        return [layout({"time": 1, "price": place}, slug=names[place].strip()) for place in range(2, len(names))]
    return [layout(shared)]


def _shared_fields(places: Mapping[str, int], options: ReadingOptions) -> dict[str, int]:
    named = {field: snake_case(name) for field, name in options.columns.items()}
    fields = {field: places[name] for field, name in named.items() if name and name in places}
    free = {name: place for name, place in places.items() if name not in named.values()}
    if not free.keys().isdisjoint(("slug", "market_slug", "market_id")) and free.keys().isdisjoint(_OF_TRADES):
        free.pop("asset", None)  # the coin of an up/down market. Only the venue's trades call a token so
    for field, names in NAMES.items():
        if field not in fields and named.get(field) != "" and (found := [each for each in names if each in free]):
            fields[field] = free[found[0]]
    stamp = next((name for name in ("ts", "t") if name in free), None)
    if stamp and "event_type" in free and "timestamp" in free and "received" not in named:
        fields.setdefault("received", free[stamp])  # a recorder has added it to the venue's frame
    return fields


def _outcome_fields(places: Mapping[str, int], outcome: str) -> dict[str, int]:
    fields = {}
    for field in _OF_OUTCOME:
        spellings = (each for name in NAMES[field] for each in (f"{outcome}_{name}", f"{name}_{outcome}"))
        if found := next((each for each in spellings if each in places), None):
            fields[field] = places[found]
    return fields


def _implied_kind(fields: Mapping[str, int], names: Mapping[str, int]) -> Kind | None:
    """None if they could be of several kinds. Both trades and changes have a price, a size and a side."""
    if "bids" in fields and "asks" in fields:
        return None if "price" in fields and "side" in fields else Kind.BOOK
    if "price" in fields and "size" in fields:
        return Kind.TRADE if "side" not in fields or not _OF_TRADES.isdisjoint(names) else None
    if "bid" in fields and "ask" in fields:
        return Kind.QUOTE
    return Kind.PRICE if "price" in fields else None


def _reader(field: str, name: str, zone: tzinfo | None) -> Callable[[Any], Any]:
    if field in ("time", "received"):
        zone = UTC if "utc" in name.split("_") else zone
        return functools.partial(cells.read_time, zone=zone) if zone else cells.read_time
    return _READERS.get(field, _unread)


def _unread(value: Any) -> Any:
    """A list is read only in the records that need it."""
    return value
