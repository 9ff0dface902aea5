import sys

import httpx
import pytest
import trio

from pm_engine import Buy, Note
from pm_engine.adapters.operator import quote_log
from pm_engine.adapters.operator.quote_log import QuoteLog
from tests.kit.operator import eventually
from tests.kit.payloads import event_row, market_row
from tests.kit.public_venue import PublicVenue
from tests.kit.rig import URLS, BuyOnce, Rig, wall


class Noting(BuyOnce):
    def on_market(self, ctx):
        yield Note(mood="calm", odd=float("nan"))
        yield from super().on_market(ctx)


@pytest.mark.parametrize("shards", [1, 2])
async def test_a_market_has_its_book_rank_rules_and_our_records(operate, shards):
    event = event_row(
        "e", market_row("a", description="By the gauge."), market_row("b", outcomePrices='["0.7", "0.3"]')
    )
    async with operate(Noting(), [event], shards=shards) as (rig, client):
        await eventually(
            lambda: rig.query("select count(*) from fills") == [2] and rig.controls.quotes(["yesa"])["yesa"][0]
        )
        market = await client.read("market", id="0xa")
        activity = await client.read("market/activity", id="0xa")
        refusals = [
            await client.get("market", params=query) for query in ({"id": "0xc"}, {"id": "0xa", "seconds": "²"})
        ]

    assert (market["rank"], market["ranked"], market["rules"], market["followers"]) == (2, 2, "By the gauge.", ["test"])
    assert [(outcome["name"], outcome["book"]) for outcome in market["outcomes"]] == [
        ("Yes", {"bids": [[0.40, 100]], "asks": [[0.42, 100]]}),
        ("No", {"bids": [[0.58, 100]], "asks": [[0.60, 100]]}),
    ]
    for kind in ("positions", "orders", "fills"):
        assert [record["token_id"] for record in activity[kind]] == ["yesa"]
    assert [(note["name"], note["text"], note["points"][0][1]) for note in activity["notes"]] == [
        ("mood", "calm", None),
        ("odd", None, None),
    ]
    assert [reply.status_code for reply in refusals] == [404, 400]


async def test_after_a_restart_a_market_that_is_gone_has_its_result_and_the_venues_prices(operate):
    event = event_row("e", market_row("a", outcomes='["Up", "Down"]', description="By the gauge."))
    asked = []

    class BuyUp(BuyOnce):
        def on_market(self, ctx):
            yield from (Buy(each, price=0.42, shares=10) for each in ctx.changed if each.name == "Up" and not each.held)

    async with operate(BuyUp(), [event]) as (rig, _):
        await eventually(lambda: rig.query("select count(*) from fills") != [0])
        event["markets"][0] |= {"closed": True, "outcomePrices": '["0", "1"]', "umaResolutionStatus": "resolved"}
        rig.venue.publish(
            "yesa",
            {
                "event_type": "market_resolved",
                "market": "0xa",
                "winning_asset_id": "noa",
                "assets_ids": ["yesa", "noa"],
            },
        )
        await eventually(lambda: rig.query("select count(*) from disposals") == [1])
        (closed_at,) = rig.query("select at from markets")

    async with operate(None, [], venue=URLS | {"data_url": "http://127.0.0.1/data"}) as (rig, client):

        async def answer(request):
            asked.append(dict(request.url.params))
            point = {"timestamp": int(closed_at) - 600, "price": 0.41, "resolution_seconds": 60}
            return httpx.Response(200, json={"data": [point], "pagination": {}})

        rig.venue.price_history = answer
        market = await client.read("market", id="0xa")
        activity = await client.read("market/activity", id="0xa")
        prices = [await client.read("market/prices", id="0xa") for _ in range(3)]

    assert (market["state"], market["payouts"], market["rules"]) == ("resolved", [0, 1], "By the gauge.")
    assert [(outcome["name"], outcome["book"]) for outcome in market["outcomes"]] == [("Up", None), ("Down", None)]
    assert (activity["end"], len(activity["disposals"])) == (pytest.approx(closed_at, abs=1), 1)
    assert prices == [{"prices": [[int(closed_at) - 540, 0.41]]}] * 3
    assert [(query["token_id"], query["bucket_seconds"], int(query["end"])) for query in asked] == [
        ("yesa", "60", activity["end"])
    ]


async def test_the_log_of_quotes_keeps_its_size_and_prefers_what_is_viewed_or_held(
    tmp_path, nursery, autojump_clock, monkeypatch
):
    class BuyLast(BuyOnce):
        def on_market(self, ctx):
            yield from (buy for buy in super().on_market(ctx) if buy.outcome.token_id == "yese")

    monkeypatch.setattr(quote_log, "MOST_MARKETS", 3)
    monkeypatch.setattr(quote_log, "MOST_CHANGES", 4)
    venue = PublicVenue(nursery, [event_row(name) for name in "abcde"])
    async with Rig(tmp_path, venue).engine(BuyLast()) as rig:
        await trio.sleep(10)
        nursery.start_soon((log := QuoteLog(rig.controls)).run)
        assert [quote[1:] for quote in log.view("yesd")] == [(0.40, 0.42)]
        for cents in range(30, 37):
            for name in "abcde":
                venue.quote(f"yes{name}", cents / 100, 0.5)
            await trio.sleep(2)

        for token in ("yesd", "yese", "yesa"):
            assert [bid for _, bid, _ in log.view(token)] == [0.33, 0.34, 0.35, 0.36]
        assert log.view("yesc") == [(round(wall()), 0.36, 0.5)]
        assert len(log._changes) == len(log._latest) == 3


async def test_the_chart_library_is_compressed_and_cached_and_its_package_is_not_imported(operate):
    imported = "plotly" in sys.modules  # by another test's library
    async with operate() as (_, client):
        url = client.base_url.join("/plotly.js")
        first = await client.get(url)
        again = await client.get(url, headers={"If-None-Match": first.headers["ETag"]})
        plain = await client.get(url, headers={"Accept-Encoding": "identity"})

    assert (first.headers["Cache-Control"], again.status_code) == ("no-cache", 304)
    assert "script-src 'self';" in first.headers["Content-Security-Policy"]
    assert first.num_bytes_downloaded * 2 < plain.num_bytes_downloaded
    assert (first.content == plain.content, "plotly.js" in first.text[:100], "plotly" in sys.modules) == (
        True,
        True,
        imported,
    )
