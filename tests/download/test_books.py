"""Full books from the archive: its licences, its sizes and its ranges."""

import io
import sys

import attrs
import httpx
import pyarrow.parquet as pq
import pytest

from pm_engine.adapters.history.codec import encode
from pm_engine.adapters.history.tape import Label, TapeWriter, tapes_in
from pm_engine.adapters.polymarket.past import archive
from pm_engine.commands import download as command
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.events import EventListed
from pm_engine.history import History
from tests.download.rig import HOUR, NOW, at, contents, listings, slug_of
from tests.kit.coarse import listing

IN_JUNE = at("2026-06-20T12:00")
MICRO = 10**6


async def busy_hours(start_venue, now=IN_JUNE, **size):
    """A venue, one of its resolved events, and an hour in which that trades."""
    venue = await start_venue(now=now, **size)
    markets = venue.event_before(now)
    return venue, markets, int(markets[0].closes_at) - 15 * HOUR


def book_tapes(venue):
    return [tape for tape in tapes_in(venue.history) if "-download-" not in tape.name]


@pytest.mark.parametrize(("now", "credit"), [(IN_JUNE, "pmxt, CC BY 4.0"), (at("2026-09-20T12:00"), "NC"), (NOW, "NC")])
async def test_the_books_of_each_layout_are_the_true_ones(start_venue, autojump_clock, capsys, now, credit):
    venue, markets, start = await busy_hours(start_venue, now)
    end = start + HOUR + 1800
    assert await venue.download(start, end, slugs=[slug_of(markets)], books=None, non_commercial=True) == 0

    truth = {each.listing.yes: each.quotes for each in markets}
    history = History(venue.history)
    rows = [(name, row) for name, row in history.quotes(list(truth)) if row.detail == "books"]
    assert len(rows) > 20
    for name, row in rows:
        time = row.at.timestamp()
        assert start <= time <= end
        lately = [quote for quote in truth[name.token_id] if quote.at <= time][-2:]
        assert (round((row.bid or 0) * MICRO), round((row.ask or 1) * MICRO)) in [
            (each.bid or 0, each.ask or MICRO) for each in lately
        ]
    assert len(book_tapes(venue)) == 2
    assert credit in book_tapes(venue)[0].label.sources[0].name
    assert "creativecommons.org/licenses/by" in capsys.readouterr().out
    paid = [time for time, event in listings(venue.history) if any(market.payouts for market in event.markets)]
    assert paid == [pytest.approx(markets[0].closes_at, abs=1)]


@pytest.mark.parametrize("options", [{"books": None}, {"books": True, "yes": True}])
async def test_books_that_forbid_commercial_use_never_come_unasked(start_venue, autojump_clock, capsys, options):
    venue, markets, start = await busy_hours(start_venue, NOW)
    await venue.download(start, start + 60, slugs=[slug_of(markets)], **options)
    assert venue.wire.asked("archive") == []
    assert "CC BY-NC 4.0" in (said := capsys.readouterr().out)
    assert "--non-commercial" in said


@pytest.mark.parametrize(
    ("options", "answer", "fetched"),
    [({}, None, False), ({}, "n", False), ({}, "y", True), ({"yes": True}, None, True), ({"books": True}, None, True)],
)
async def test_large_books_need_a_yes(start_venue, autojump_clock, monkeypatch, capsys, options, answer, fetched):
    venue, markets, start = await busy_hours(start_venue)
    monkeypatch.setattr(command, "UNASKED_BOOK_BYTES", 1000)
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer or "y"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: bool(answer))
    assert await venue.download(start, start + 900, slugs=[slug_of(markets)], **{"books": None} | options) == 0

    assert bool(book_tapes(venue)) == fetched
    said = capsys.readouterr().out
    assert said.index("Books: about") < said.index("Fetched")


async def test_unasked_books_stop_when_the_estimate_proves_far_too_low(
    start_venue, autojump_clock, monkeypatch, capsys
):
    venue, markets, start = await busy_hours(start_venue)
    monkeypatch.setattr(command, "UNASKED_BOOK_BYTES", 1000)
    monkeypatch.setattr("pm_engine.download.books.SAMPLED_HOURS", 1)
    venue.world.past.missing_hours.add(start)
    await venue.download(start + HOUR - 60, start + HOUR + 60, slugs=[slug_of(markets)], books=None)
    assert (book_tapes(venue), "stopped short of 2 kB" in capsys.readouterr().out) == ([], True)


async def test_only_the_row_groups_of_the_wanted_markets_are_fetched(
    start_venue, autojump_clock, monkeypatch, tmp_path
):
    venue, markets, start = await busy_hours(start_venue, cities=6)
    choices = {"slugs": [markets[0].listing.event["slug"]], "books": True}
    await venue.download(start, start + HOUR, **choices, history=tmp_path / "first")
    async with httpx.AsyncClient(transport=venue.wire.transport) as client:
        table = pq.read_table(io.BytesIO((await client.get(venue.wire.asked("archive")[0].url)).content))
    pq.write_table(table, regrouped := io.BytesIO(), row_group_size=20, compression="none")
    file = regrouped.getvalue()
    venue.wire.meddle = lambda request: httpx.Response(200, content=file) if "archive" in request.url.path else None
    await venue.download(start, start + HOUR, **choices, history=tmp_path / "whole")
    served = []

    def serve_range(request):
        if "archive" not in request.url.path:
            return None
        first, last = request.headers["Range"].removeprefix("bytes=").split("-")
        first, last = (int(first), int(last)) if first else (len(file) - int(last), len(file) - 1)
        served.append(part := file[first : last + 1])
        return httpx.Response(206, content=part, headers={"Content-Range": f"bytes {first}-{last}/{len(file)}"})

    venue.wire.meddle = serve_range
    for name, size in {"TAIL_BYTES": 100, "JOIN_WITHIN_BYTES": 1, "BYTES_A_REQUEST": 10_000}.items():
        monkeypatch.setattr(archive, name, size)
    assert await venue.download(start, start + HOUR, **choices) == 0

    footer = len(served[0]) + len(served[1])
    assert 0 < sum(map(len, served)) - footer < (len(file) - footer) / 2
    assert contents(venue.history) == contents(tmp_path / "whole")


async def test_only_missing_hours_are_fetched_and_a_late_one_is_added(start_venue, autojump_clock, capsys):
    venue, markets, start = await busy_hours(start_venue)
    choices = {"slugs": [slug_of(markets)], "books": True}
    venue.world.past.missing_hours.add(start + HOUR)
    assert await venue.download(start + 2700, start + HOUR + 900, **choices) == 0
    assert "The archive lacks 1 hour" in capsys.readouterr().out

    venue.world.past.missing_hours.clear()
    await venue.download(start + 2700, start + HOUR + 900, **choices)
    assert len({request.url for request in venue.wire.asked("archive")}) == 1
    await venue.download(start + 2700, start + HOUR + 900, **choices)
    assert venue.wire.asked("archive") == []

    before = contents(venue.history)
    book_tapes(venue)[0].path.unlink()
    await venue.download(start + 2700, start + HOUR + 900, **choices)
    assert contents(venue.history) == before


@pytest.mark.parametrize("recorded_own", [True, False])
async def test_books_are_left_out_only_for_markets_that_another_tape_holds(start_venue, autojump_clock, recorded_own):
    venue, markets, start = await busy_hours(start_venue)
    venue.history.mkdir()
    market_ids = tuple(each.listing.condition_id for each in markets)
    recorded = [listing(number).event.markets[0] for number in range(len(markets))]
    if recorded_own:
        recorded = [attrs.evolve(market, id=own) for market, own in zip(recorded, market_ids, strict=True)]
    listed = encode(start + 300, EventListed(attrs.evolve(listing().event, markets=tuple(recorded))))
    for label in (
        Label(kind="recorded", start=start),
        Label(kind="imported", start=start + 300, market_ids=market_ids),
    ):
        with (venue.history / f"{label.kind}.tape").open("wb") as file:
            writer = TapeWriter(file, label)
            writer.append([listed], label.start + 300, 0)
            writer.finish()
    await venue.download(start, start + 600, slugs=[slug_of(markets)], books=True)
    assert (venue.wire.asked("archive") == []) == recorded_own


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (httpx.Response(200, content=b"<html>"), "no Parquet file"),
        (httpx.Response(200, content=b"PAR1nonsense\x08\0\0\0PAR1"), "its footer cannot be read"),
        (httpx.Response(403), "HTTP 403"),
    ],
)
async def test_a_broken_archive_costs_no_prices(start_venue, autojump_clock, capsys, reply, cause):
    venue, markets, start = await busy_hours(start_venue)
    venue.wire.meddle = lambda request: reply if "archive" in request.url.path else None
    assert await venue.download(start, start + 300, slugs=[slug_of(markets)], books=True) == 1
    assert cause in capsys.readouterr().err
    assert len(tapes_in(venue.history)) == 1


async def test_a_file_that_changes_between_two_ranges_is_not_used(start_venue, autojump_clock, monkeypatch, capsys):
    venue, markets, start = await busy_hours(start_venue)
    monkeypatch.setattr(archive, "TAIL_BYTES", 100)

    def new_version(request, reply):
        reply.headers["ETag"] = str(len(venue.wire.requests))
        return reply

    venue.wire.alter = new_version
    assert await venue.download(start, start + 300, slugs=[slug_of(markets)], books=True) == 1
    assert "the file changed while it was read" in capsys.readouterr().err


async def test_a_manifest_chooses_categories_and_cannot_name_another_place(start_venue, autojump_clock, capsys):
    venue, markets, start = await busy_hours(start_venue, NOW)
    choices = {"slugs": [slug_of(markets)], "books": True, "non_commercial": True, "dry_run": True}
    files = [{"file": f"{name}.parquet", "category": name, "role": "lean"} for name in ("sports", "weather")]
    manifest = {"files": [*files, {"file": "sources.parquet", "category": "weather", "role": "provenance"}]}
    venue.wire.meddle = lambda request: httpx.Response(200, json=manifest) if ".json" in request.url.path else None

    async def asked():
        await venue.download(start, start + 60, **choices)
        return [request.url.path.rpartition("/")[2] for request in venue.wire.asked("v3.1")][1:]

    assert await asked() == ["weather.parquet"]
    files[1]["category"] = "climate"
    assert await asked() == ["sports.parquet", "weather.parquet"]
    files[0]["file"] = "../../elsewhere.parquet"
    assert await asked() == []
    assert "names a file that is not beside it" in capsys.readouterr().err


async def test_without_pyarrow_books_are_left_out_or_refused(start_venue, autojump_clock, monkeypatch, capsys):
    venue, markets, start = await busy_hours(start_venue)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert await venue.download(start, start + 300, slugs=[slug_of(markets)], books=None) == 0
    assert "pip install '.[parquet]'" in capsys.readouterr().out
    with pytest.raises(RefusedError, match="--books needs an extra"):
        await venue.download(start, start + 300, books=True)
