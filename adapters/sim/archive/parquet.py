"""Writes an hour's messages as a Parquet file, in pmxt's second layout or in its successor's `v3` or `v3.1`."""

import hashlib
import io
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pm_engine.adapters.sim.wire import Json, encode, to_text

ROW_GROUP_ROWS = 500  # far fewer than in a real file, so that even a small one has groups for a reader to skip
PMXT_TYPES = ("book", "price_change", "last_trade_price", "tick_size_change")
MIRRORED_TYPES = ("book", "price_change", "best_bid_ask")
V3_ORDER = ("market", "asset_id", "timestamp", "sequence")

Columns = dict[str, tuple[Any, Callable[[Any], object]]]  # each column's type, and what makes a value of that type


@lru_cache(maxsize=4096)
def _decimal(millionths: int) -> Decimal:
    return Decimal(to_text(millionths))


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _hex_bytes(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))


def _token_bytes(token_id: str) -> bytes:
    return int(token_id).to_bytes(32)


def _levels_as_text(levels: list[tuple[int, int]]) -> str:
    return encode([[to_text(price), to_text(size)] for price, size in levels])


def _levels_as_structs(levels: list[tuple[int, int]]) -> list[Json]:
    return [{"price": _decimal(price), "size": _decimal(size)} for price, size in levels]


TEXT = pa.string(), str
TIME = pa.timestamp("ms", "UTC"), _milliseconds
PRICE = pa.decimal128(9, 4), _decimal
SIZE = pa.decimal128(18, 6), _decimal
TOKEN = pa.binary(), _token_bytes
LEVELS = pa.list_(pa.struct({"price": PRICE[0], "size": SIZE[0]})), _levels_as_structs

PMXT_COLUMNS: Columns = {
    "timestamp_received": TIME,
    "timestamp": TIME,
    "market": (pa.binary(66), str.encode),
    "event_type": TEXT,
    "asset_id": TEXT,
    "bids": (pa.string(), _levels_as_text),
    "asks": (pa.string(), _levels_as_text),
    "price": PRICE,
    "size": SIZE,
    "side": TEXT,
    "best_bid": PRICE,
    "best_ask": PRICE,
    "fee_rate_bps": (pa.uint16(), int),
    "transaction_hash": TEXT,
    "old_tick_size": PRICE,
    "new_tick_size": PRICE,
}
V3_COLUMNS: Columns = PMXT_COLUMNS | {
    "timestamp_received": (pa.timestamp("us", "UTC"), lambda seconds: round(seconds * 10**6)),
    "market": (pa.binary(), _hex_bytes),
    "asset_id": TOKEN,
    "bids": LEVELS,
    "asks": LEVELS,
    "transaction_hash": (pa.binary(), _hex_bytes),
    "sequence": (pa.uint64(), int),
    "spread": PRICE,
    "id": TEXT,
    "assets_ids": (pa.list_(pa.binary()), lambda token_ids: list(map(_token_bytes, token_ids))),
    "winning_asset_id": TOKEN,
    "winning_outcome": TEXT,
    "outcomes": (pa.list_(pa.string()), list),
    "question": TEXT,
    "slug": TEXT,
}
V31_COLUMNS: Columns = {
    **{name: column for name, column in V3_COLUMNS.items() if name not in ("timestamp_received", "sequence")},
    "recv_lag_ms": (pa.int32(), _milliseconds),
    "row_ordinal": (pa.uint32(), int),
}


def pmxt_file(messages: list[Json]) -> bytes:
    """Its rows are sorted by market, token and time of receipt."""
    kept = [message for message in messages if message["event_type"] in PMXT_TYPES]
    return _write(PMXT_COLUMNS, [sorted(kept, key=itemgetter("market", "asset_id"))])


def v3_file(messages: list[Json], hour: int) -> tuple[bytes, Json]:
    """The file, and its manifest's `products`. Each type of message has row groups of its own.

    `sequence` counts what the collector received, in all markets, and is not the venue's `seq`.
    """
    numbered = [message | {"sequence": hour * 10**6 + index} for index, message in enumerate(messages)]
    by_type = _by_type(numbered)
    data = _write(V3_COLUMNS, by_type.values())
    metadata = pq.read_metadata(io.BytesIO(data))
    products = {}
    last = -1
    for event_type, rows in by_type.items():
        first = last + 1
        last = first + (len(rows) - 1) // ROW_GROUP_ROWS
        final_chunk = metadata.row_group(last).column(metadata.num_columns - 1)
        start = _start_of(metadata.row_group(first).column(0))
        end = _start_of(final_chunk) + final_chunk.total_compressed_size
        products[event_type] = {
            "byte_range": [start, end],
            "row_groups": [first, last],
            "row_count": len(rows),
            "sha256": hashlib.sha256(data[start:end]).hexdigest(),
            "columns": [name for name in V3_COLUMNS if name in rows[0] and name != "event_type"],
            "order_by": [name for name in V3_ORDER if name in rows[0]],
        }
    return data, products


def v31_file(messages: list[Json]) -> bytes:
    """It keeps the books of one token of each market, the one with the lower id, since the other's mirror them."""
    mirrored = [message for message in messages if message["event_type"] in MIRRORED_TYPES]
    pairs = {(message["market"], int(message["asset_id"])) for message in mirrored}
    kept = {market: str(token_id) for market, token_id in sorted(pairs, reverse=True)}
    rows = [
        message | {"row_ordinal": index, "recv_lag_ms": message["timestamp_received"] - message["timestamp"]}
        for index, message in enumerate(messages)
        if message["event_type"] not in MIRRORED_TYPES or message["asset_id"] == kept[message["market"]]
    ]
    return _write(V31_COLUMNS, _by_type(rows).values())


def _by_type(messages: list[Json]) -> dict[str, list[Json]]:
    ordered = sorted(messages, key=lambda each: (each["event_type"], each["market"], int(each.get("asset_id", 0))))
    return {event_type: list(rows) for event_type, rows in groupby(ordered, key=itemgetter("event_type"))}


def _start_of(chunk: Any) -> int:
    return int(chunk.dictionary_page_offset or chunk.data_page_offset)


def _write(columns: Columns, parts: Iterable[list[Json]]) -> bytes:
    """Each part begins a new row group."""
    schema = pa.schema({name: kind for name, (kind, _) in columns.items()})
    file = io.BytesIO()
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for rows in parts:
            values = {
                name: [convert(row[name]) if name in row else None for row in rows]
                for name, (_, convert) in columns.items()
            }
            writer.write_table(pa.table(values, schema=schema), row_group_size=ROW_GROUP_ROWS)
    return file.getvalue()
