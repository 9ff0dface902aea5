"""Times the import of one tag from an hour of the whole venue, in the archive's layouts, at two sizes."""

import argparse
import json
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from pathlib import Path

from commands import timed
from kit.traffic import Market

HOUR_MILLISECONDS = 3_600_000
START_MILLISECONDS = 1_780_002_000_000
MARKET_ROWS = 2000
GROUP_MARKETS = 500  # so that a row group has a million rows, as the archive's do
TAGGED_SHARE = 0.005


def market_rows(rng: random.Random) -> dict[str, list[object]]:
    """An hour of one market, without its ids: for each token a book, and then the changes that both share."""
    times = sorted(START_MILLISECONDS + rng.randrange(HOUR_MILLISECONDS) for _ in range(MARKET_ROWS // 2 - 1))
    changes = [(at, rng.randrange(30), rng.random() < 0.5, Decimal(rng.randrange(10**6)) / 100) for at in times]
    rows = []
    for leg in (0, 1):
        book = [json.dumps([[str((50 + way * n) / 100), "100"] for n in range(1, 31)]) for way in (-1, 1)]
        rows.append((START_MILLISECONDS, "book", *book, None, None, None, None, None))
        for at, away, is_bid, size in changes:
            cents, side = (49 - away, "BUY") if is_bid != leg else (51 + away, "SELL")
            best = Decimal("0.49"), Decimal("0.51")
            rows.append((at, "price_change", None, None, Decimal(cents) / 100, size + 1, side, *best))
    names = "timestamp", "event_type", "bids", "asks", "price", "size", "side", "best_bid", "best_ask"
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def write_hour(folder: Path, rows: int, layout: str, seed: int) -> None:
    import pyarrow
    import pyarrow.parquet

    rng = random.Random(seed)
    markets = sorted((Market(number, 1, rng) for number in range(rows // MARKET_ROWS)), key=lambda market: market.id)
    tagged = rng.sample(markets, round(len(markets) * TAGGED_SHARE))
    events = [{"id": m.number, "tags": [{"slug": "weather"}], "markets": [m.row()]} for m in tagged]
    (folder / "events.json").write_text(json.dumps(events))
    price, time = pyarrow.decimal128(9, 4), pyarrow.timestamp("ms", "UTC")
    types = {"timestamp": time, "price": price, "size": pyarrow.decimal128(18, 6), "best_bid": price, "best_ask": price}
    patterns = [
        pyarrow.table({name: pyarrow.array(cells, types.get(name)) for name, cells in market_rows(rng).items()})
        for _ in range(50)
    ]

    def table_of(market: Market) -> pyarrow.Table:
        market_id = pyarrow.scalar(market.id.encode(), pyarrow.binary(66))
        token_ids = market.tokens
        if layout == "v3":
            market_id = bytes.fromhex(market.id[2:])
            token_ids = [int(token_id).to_bytes(32) for token_id in market.tokens]
        table = rng.choice(patterns)
        tokens = pyarrow.concat_arrays([pyarrow.repeat(token_id, MARKET_ROWS // 2) for token_id in token_ids])
        table = table.append_column("timestamp_received", table["timestamp"]).append_column("asset_id", tokens)
        return table.append_column("market", pyarrow.repeat(market_id, MARKET_ROWS))

    with pyarrow.parquet.ParquetWriter(
        folder / "hour.parquet", table_of(markets[0]).schema, compression="zstd"
    ) as file:
        for start in range(0, len(markets), GROUP_MARKETS):
            file.write_table(pyarrow.concat_tables(map(table_of, markets[start : start + GROUP_MARKETS])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000, help="of the smaller hour")
    parser.add_argument("--layout", choices=("v2", "v3"), default="v2")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    for rows in (args.rows, 10 * args.rows):
        with tempfile.TemporaryDirectory() as name:
            with ProcessPoolExecutor(1) as pool:  # apart, as a child's peak memory starts from ours
                pool.submit(write_hour, Path(name), rows, args.layout, args.seed).result()
            figures = timed(Path(name), "import hour.parquet --markets events.json --tag weather")
            print(f"{round(rows * TAGGED_SHARE):9,} of {rows:11,} rows: {figures}", flush=True)
