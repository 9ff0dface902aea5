"""Compares the fills that RTDS reported of a few traders with the Data API's rows for the same transactions."""

from collections import defaultdict
from collections.abc import Iterable

from pm_engine.adapters.polymarket.data_api import DataApi
from pm_engine.adapters.polymarket.fill_log import FillRow, read_fill_row
from pm_engine.adapters.polymarket.rtds import read_trade
from pm_engine.adapters.polymarket.wallet_activity import read_activity
from pm_engine.formatting.display import counted
from pm_engine.probe.context import Probe
from pm_engine.probe.findings import confirmed, contradicted, not_seen

NAME = "wallet-fills"
MOST_WALLETS = 5


async def check_wallet_fills(probe: Probe) -> None:
    """Nothing of it is saved, as it names traders."""
    now = probe.network.now()
    by_wallet: dict[str, list[FillRow]] = defaultdict(list)
    for frame in probe.trade_frames:
        trade = read_trade(frame.payload)
        if trade and isinstance(trade.proxy_wallet, str) and (row := read_fill_row(trade, trade.wallet, now)):
            by_wallet[trade.wallet].append(row)
    probe.note(not_seen(NAME, "No fill showed in both sources."))
    http = probe.recorder(public=False)
    with probe.checking(NAME, "data_url"):
        agreements = []
        for wallet in sorted(by_wallet, key=lambda each: -len(by_wallet[each]))[:MOST_WALLETS]:
            start = int(min(row.fill.at for row in by_wallet[wallet])) - 1
            page, _ = await DataApi(http, probe.file.url("data_url")).trade_activity(wallet, start, int(now) + 1, None)
            streamed = _sizes(by_wallet[wallet])
            indexed = _sizes(read_activity(page, wallet, now)[0])
            # RTDS may have been joined or left in the middle of a transaction, and may repeat a frame.
            agreements += [streamed[group] <= indexed[group] for group in streamed.keys() & indexed.keys()]
        if agreements:
            differing = agreements.count(False)
            observed = f"They differ in {differing:,} of {counted(len(agreements), 'trade')}."
            probe.note(contradicted(NAME, observed) if differing else confirmed(NAME, observed))


def _sizes(rows: Iterable[FillRow]) -> dict[str, set[int]]:
    """What the ids of each group's fills are made of."""
    sizes = defaultdict(set)
    for row in rows:
        sizes[row.group].add(row.whole_shares)
    return sizes
