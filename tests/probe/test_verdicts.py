"""The verdicts on a sound simulator, and on simulators that each break one assumption."""

import json
import re
from pathlib import Path

import pytest
import trio

from pm_engine.probe.assumptions import ASSUMPTIONS, Needs
from pm_engine.sim import captured, generated, scripted
from tests.kit.rig import wall
from tests.probe.breaks import BREAKS, a_wallet_trades_soon, end_an_event, v2_market
from tests.probe.rig import finding, problems, verdicts


def needing(*needs):
    return {name for name, assumption in ASSUMPTIONS.items() if assumption.needs in needs}


def test_the_manual_and_the_command_list_the_same_assumptions():
    page = (Path(__file__).parents[2] / "docs/venue.md").read_text()
    rows = [line for line in page.splitlines() if line.startswith("| ") and not line.startswith("| Name |")]
    assert [re.match(r"\| `?([^`|]*)", row)[1] for row in rows] == list(ASSUMPTIONS)


def test_each_assumption_that_can_be_contradicted_has_a_simulator_that_does():
    assert {each.assumption for each in BREAKS.values()} == {n for n, a in ASSUMPTIONS.items() if a.consequence}


async def test_with_no_key_a_sound_venue_is_confirmed_by_reading_alone(autojump_clock, rig):
    end_an_event(rig, "v1")
    end_an_event(rig, "v2")
    rig.world.propose(v2_market(rig))
    a_wallet_trades_soon(rig)
    probe = await rig.probe()

    assert verdicts(probe, "confirmed") == needing(Needs.NOTHING) - {"silent-sockets"}
    assert (verdicts(probe, "contradicted"), probe.problems, probe.passed) == (set(), [], True)
    assert "a v1 and a v2 payout" in finding(probe, "chain-reads").observed
    assert {(each.method, each.url.path) for each in rig.requests if each.method != "GET"} == {
        ("POST", "/books"),
        ("POST", "/rpc"),
    }
    assert not any("POLY_ADDRESS" in request.headers for request in rig.requests)


async def test_the_world_of_the_sim_command_passes_with_its_past(autojump_clock, rig, nursery):
    await rig.serve(nursery, generated(events=2, now=wall(), days=3, cities=2))
    probe = await rig.probe()
    assert (verdicts(probe, "contradicted"), probe.passed) == (set(), True)
    assert "a v1 and a v2 payout" in finding(probe, "chain-reads").observed


async def test_a_key_adds_the_account_and_places_nothing(autojump_clock, rig):
    rig.wallet.set_shares(v2_market(rig).yes, 0.02)
    probe = await rig.probe(key=True)
    assert verdicts(probe, "confirmed") >= needing(Needs.KEY)
    assert verdicts(probe, "not seen") >= needing(Needs.TRADE, Needs.MORE)
    assert (probe.passed, rig.wallet.arrivals) == (True, [])


async def test_trading_confirms_the_orders_assumptions(autojump_clock, rig):
    probe = await rig.probe(trade=True)
    assert verdicts(probe, "confirmed") >= needing(Needs.TRADE) - {"eoa-allowlist", "gtd-expiry"}
    assert (verdicts(probe, "contradicted"), probe.passed) == (set(), True)


@pytest.mark.parametrize("name", BREAKS)
async def test_exactly_the_broken_assumption_is_contradicted(autojump_clock, rig, name):
    broken = BREAKS[name]
    broken.stage(rig)
    probe = await rig.probe(key=broken.needs == "key", trade=broken.needs == "trade")

    assert verdicts(probe, "contradicted") == {broken.assumption}
    contradiction = finding(probe, broken.assumption)
    assert contradiction.observed
    assert contradiction.consequence
    assert contradiction.matters == broken.matters
    assert probe.passed == (not broken.matters and "refused" not in problems(probe))
    assert rig.wallet.open_orders == []


async def test_a_shared_counter_is_recognised(autojump_clock, rig):
    BREAKS["a_markets_tokens_share_seq"].stage(rig)
    assert "a market's two tokens share one counter" in finding(await rig.probe(), "seq-step").observed


async def test_one_lost_frame_is_no_contradiction(autojump_clock, rig, nursery):
    await rig.serve(nursery, scripted(now=wall()))
    rig.rewrite_messages("market", lambda message: '"seq": 150' not in json.dumps(message))

    async def bid_on():
        await trio.sleep(0.5)
        for _ in range(300):
            rig.world.outsider.rest(rig.world.markets[0].yes, "BUY", 0.4, 5)

    nursery.start_soon(bid_on)
    probe = await rig.probe()
    assert finding(probe, "seq-step").observed == "The step was +1 in 596, +2 in 2 of 598 changes."
    assert (verdicts(probe, "contradicted"), probe.passed) == (set(), True)


async def test_real_payloads_contradict_nothing_that_matters(autojump_clock, rig, nursery, captures):
    """They date from before the venue had `seq`."""
    streams = ["24-tokens-and-rtds-2026-05-19.txt", "worldcup-top-scorer-2026-06-29.jsonl"]
    await rig.serve(nursery, captured([captures / "market-ws" / name for name in streams], now=wall()))
    probe = await rig.probe(seconds=40, universe={"tags": ["captured"]})
    assert verdicts(probe, "confirmed") >= {"market-frames", "price-changes", "mirrored-books", "rest-books"}
    assert (verdicts(probe, "contradicted"), probe.passed) == ({"book-seq"}, True)

    await rig.serve(nursery, captured([captures / "gamma/weather-events-2026-07-03.ndjson.gz"], now=wall()))
    assert verdicts(await rig.probe(seconds=1), "confirmed") >= {"gamma-rows", "weather-day"}
