"""Checks the CLOB's clock and market route, the Data API and the chain, none of which needs a key."""

from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from pm_engine.adapters.polymarket.chain import Chain
from pm_engine.adapters.polymarket.contracts import CHAIN_ID, keccak
from pm_engine.adapters.polymarket.data_api import DataApi
from pm_engine.adapters.polymarket.orders import CLOCK_TOLERANCE_SECONDS
from pm_engine.adapters.polymarket.session import read_venue_time
from pm_engine.adapters.polymarket.transactions import v1_convert_mismatch
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.markets import Market
from pm_engine.formatting.display import counted
from pm_engine.probe.catalog import CatalogSample
from pm_engine.probe.context import Probe
from pm_engine.probe.findings import ProbeFinding, confirmed, contradicted, not_seen

# The public reads ask about an address that nobody has the key to, so that their replies are small and can be saved.
NOBODY = "0x" + keccak(b"pm-engine probe")[12:].hex()
SOME_HOUR = 1_790_000_000, 1_790_003_600  # always the same, so that a replay is asked the same
MARKETS_ASKED_ABOUT = 60
MARKETS_A_REQUEST = 20
MARKETS_TO_VERIFY = 3


class _ClobMarket(msgspec.Struct):
    seconds_delay: float


async def check_clock(probe: Probe) -> None:
    http = probe.recorder()
    with probe.checking("venue-time", "clob_url", http):
        seconds = await read_venue_time(http, probe.file.url("clob_url"))
        # The venue drops the fraction, which is half a second on average.
        probe.clock_offset = offset = seconds + 0.5 - (http.last.sent_at + http.last.received_at) / 2
        probe.public_reads.remove(http)  # a replay keeps the offset, as this time would be long past
        if abs(offset) < CLOCK_TOLERANCE_SECONDS:
            probe.note(confirmed("venue-time", f"This machine's clock is within {CLOCK_TOLERANCE_SECONDS} s of it."))
            return
        skew = f"This machine's clock is {abs(offset):,.0f} s {'behind' if offset > 0 else 'ahead of'} the venue's."
        probe.note(confirmed("venue-time", skew))
        probe.note_problem("clock", f"{skew} The engine makes up for that, but turn on NTP.", matters=False)


async def check_clob_markets(probe: Probe, watched: Sequence[Market]) -> None:
    name = "clob-v2-markets"
    http = probe.recorder()
    if not (market := _one_of_each_version(watched).get("v2")):
        probe.note(not_seen(name, "No v2 market was listed."))
        return
    with probe.checking(name, "clob_url", http):
        row = await http.json("GET", f"{probe.file.url('clob_url')}/markets/{market.id}", _ClobMarket)
        probe.note(confirmed(name, f"It gave a delay of {row.seconds_delay:g} s for {market.slug}."))


async def check_data_api(probe: Probe, watched: Sequence[Market]) -> None:
    http = probe.recorder()
    with probe.checking("data-api", "data_url", http):
        api = DataApi(http, probe.file.url("data_url"))
        await api.holdings(NOBODY)
        routes = "Positions"
        for market in watched[:1]:
            await api.payout_transactions(NOBODY, market.id)
            await api.sales(NOBODY, market.id, market.token_ids[0], *SOME_HOUR)
            await api.verdicts([market.id])
            routes = "Positions, activity, trades and resolutions"
        probe.note(confirmed("data-api", f"{routes} answered, for an empty wallet."))


async def check_proposals(probe: Probe, catalog: CatalogSample) -> None:
    """Asks about the unresolved v2 markets that ended first, as those are the likeliest to have a proposal."""
    name = "v2-proposals"
    http = probe.recorder()
    never = datetime.max.replace(tzinfo=UTC)
    unresolved = [market for market in catalog.markets if market.version == "v2" and not market.payouts]
    markets = sorted(unresolved, key=lambda market: (not market.verdict, market.ends_at or never))[:MARKETS_ASKED_ABOUT]
    if not markets:
        probe.note(not_seen(name, "No v2 market was listed."))
        return
    with probe.checking(name, "data_url"):
        api = DataApi(http, probe.file.url("data_url"))
        verdicts: dict[str, str] = {}
        try:
            for start in range(0, len(markets), MARKETS_A_REQUEST):
                verdicts |= await api.verdicts([market.id for market in markets[start : start + MARKETS_A_REQUEST]])
        except VenueError as error:
            if not http.was_answered:
                raise
            probe.note(contradicted("data-api", f"The engine cannot use the answer: {error}."))
            probe.note(not_seen(name, "The engine cannot read /v2/resolutions."))
            return
        proposed = [market for market in markets if verdicts.get(market.id)]
        if on_gamma := [market for market in markets if market.verdict]:
            observed = f"Gamma says that {on_gamma[0].slug} is {on_gamma[0].verdict}."
            probe.note(contradicted(name, observed, consequence="None, as the engine reads both."))
        elif proposed:
            probe.note(confirmed(name, f"It shows one for {counted(len(proposed), 'market')}, and Gamma for none."))
        else:
            probe.note(not_seen(name, f"None of {counted(len(markets), 'v2 market')} has a proposal now."))


async def check_chain(probe: Probe, watched: Sequence[Market], resolved: Sequence[Market]) -> None:
    http = probe.recorder()
    with probe.checking("chain-reads", "rpc_url", http):
        chain = Chain(http, probe.file.url("rpc_url"))
        if int.from_bytes(await chain.ask("eth_chainId")) != CHAIN_ID:
            probe.note_problem("rpc_url", "venue.rpc_url is not a Polygon node. Point it at one.")
            probe.note(not_seen("chain-reads", "The node is of another chain."))
        else:
            probe.note(await _judge_contracts(chain, watched, resolved))


async def check_convert_ids(probe: Probe, catalog: CatalogSample) -> None:
    name = "convert-ids"
    http = probe.recorder()
    listed = [event for event in catalog.events.values() if event.neg_risk and event.complete and event.markets]
    v1_events = [event for event in listed if event.markets[0].version == "v1"]
    if not v1_events:
        probe.note(not_seen(name, "No v1 neg-risk event was listed."))
    elif not (event := next((each for each in v1_events if not each.why_not_convertible()), None)):
        probe.note(contradicted(name, f"None of {counted(len(v1_events), 'v1 neg-risk event')} lists those ids."))
    else:
        with probe.checking(name, "rpc_url", http):
            markets = event.markets[-MARKETS_TO_VERIFY:]
            if mismatch := await v1_convert_mismatch(Chain(http, probe.file.url("rpc_url")), event, markets):
                probe.note(contradicted(name, f"In {event.slug}, {mismatch}."))
            else:
                observed = f"The chain agrees on the fee and on {counted(len(markets), 'market')} of {event.slug}."
                probe.note(confirmed(name, observed))


async def _judge_contracts(chain: Chain, watched: Sequence[Market], resolved: Sequence[Market]) -> ProbeFinding:
    name = "chain-reads"
    await chain.cash(NOBODY)
    # Gamma may lag behind the chain, so take the markets that are the furthest from being decided.
    undecided = sorted(watched, key=lambda market: abs((market.no_price or 0) - 0.5))
    unresolved = _one_of_each_version([market for market in undecided if market.state == "open"])
    if not unresolved:
        return not_seen(name, "The node answers for cash, but there was no market to ask about.")
    await chain.balances(NOBODY, [market.token_ids[0] for market in unresolved.values()])
    finished = _one_of_each_version(resolved)
    for market in (*unresolved.values(), *finished.values()):
        if (payouts := await chain.payouts(market)) != market.payouts:
            on_chain = payouts or "no payout"
            on_gamma = market.payouts or "none"
            return contradicted(name, f"For {market.slug}, the chain gives {on_chain} and Gamma {on_gamma}.")
    payout = f"a {' and a '.join(finished)} payout as Gamma gives it" if finished else "no payout for an open market"
    return confirmed(name, f"They gave cash, {' and '.join(unresolved)} shares, and {payout}.")


def _one_of_each_version(markets: Sequence[Market]) -> dict[str, Market]:
    """The first market of each protocol version."""
    first: dict[str, Market] = {}
    for market in sorted(markets, key=lambda market: market.version):
        first.setdefault(market.version, market)
    return first
