"""Compares the condition ids of v2 markets in Gamma, on the market channel and in REST books."""

import re
from collections.abc import Iterable

import msgspec

from pm_engine.adapters.polymarket.gamma import Gamma
from pm_engine.probe.catalog import CatalogSample
from pm_engine.probe.context import Probe
from pm_engine.probe.findings import ProbeFinding, confirmed, contradicted, not_seen
from pm_engine.probe.listening import Watch
from pm_engine.probe.recording import decode_each

NAME = "condition-ids"
FULL_ID = re.compile(r"0x[0-9a-fA-F]{64}")


class _BookIds(msgspec.Struct):
    market: str = ""
    asset_id: str = ""


async def check_id_lookup(probe: Probe, watch: Watch) -> None:
    """The engine looks a newly announced market up in Gamma by its id. Only a failure to find one is noted."""
    http = probe.recorder()
    for market in [market for market in watch.markets if market.version == "v2"][:1]:
        with probe.checking(NAME, "gamma_url", http):
            _, known = await Gamma(http, probe.file.url("gamma_url")).events_of_markets([market.id])
            if market.id not in known:
                observed = f"Gamma does not find {market.slug} by either form of its id."
                consequence = "The engine finds a new market only at its next reading of all the listings."
                probe.note(contradicted(NAME, observed, matters=False, consequence=consequence))


def judge_ids(probe: Probe, catalog: CatalogSample, watch: Watch) -> ProbeFinding:
    market_of = {token: market for market in watch.markets if market.version == "v2" for token in market.token_ids}
    if not market_of:
        return not_seen(NAME, "No v2 market was listed.")
    for market in market_of.values():
        if not FULL_ID.fullmatch(market.id):
            return contradicted(NAME, f"Gamma gives {market.slug} the id {market.id}.")
    sources = {
        "the market channel": _books_in(frame.payload for frame in probe.market_frames if b'"bids"' in frame.payload),
        "REST books": _books_in(round_trip.body for round_trip in watch.rest.round_trips),
    }
    agreeing = []
    for source, books in sources.items():
        pairs = [(book.market, market_of[book.asset_id].id) for book in books if book.asset_id in market_of]
        for theirs, ours in pairs:
            if theirs != ours:
                return contradicted(NAME, f"The market {ours} is called {theirs[:100] or 'nothing'} in {source}.")
        if pairs:
            agreeing.append(source)
    if not agreeing:
        return not_seen(NAME, "No book of a v2 market came.")
    listed = [catalog.raw_markets[market.id] for market in market_of.values() if market.id in catalog.raw_markets]
    digits = " or ".join(sorted({str(len(row.condition_id or "") - len("0x")) for row in listed})) or "62 or 64"
    return confirmed(NAME, f"They have {digits} in Gamma, and 64 in {' and '.join(agreeing)}.")


def _books_in(payloads: Iterable[bytes]) -> list[_BookIds]:
    return [book for payload in payloads for book in decode_each(payload, _BookIds)]
