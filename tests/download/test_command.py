"""The command as a user types it, and what it makes of its options."""

import json
from pathlib import Path

import pytest
import trio
from click.testing import CliRunner

from pm_engine.cli import app
from pm_engine.config.settings import PRODUCTION
from pm_engine.config.settings_file import SettingsFile, parse_settings
from pm_engine.download.request import URL_KEYS, period_of, selection_of, urls_of
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.universe import UniverseFilter
from pm_engine.sim import past_world, serve
from tests.download.rig import DAY, NOW, TAG, at
from tests.kit.process import run

NO_URLS = dict.fromkeys(URL_KEYS)
NOWHERE = "http://127.0.0.1:0"


def settings(**tables):
    return SettingsFile(Path("pm-engine.toml"), parse_settings(tables))


async def test_from_an_empty_folder_three_commands_give_a_report(tmp_path, nursery):
    address = await nursery.start(serve, past_world(1, now=at("2025-10-21T00:00"), days=8, cities=3))
    urls = ["--gamma-url", address.gamma_url, "--data-url", address.data_url, "--archive-url", address.archive_url]

    async def command(*arguments):
        result = await trio.to_thread.run_sync(lambda: run(*arguments, cwd=tmp_path))
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    said = await command(
        "download", "--tag", TAG, "--slug", "october-15", "--start", "2025-10-15", "--end", "2025-10-16", *urls
    )
    assert "Found 3 events with 33 markets, 33 of them resolved" in said
    result = json.loads(await command("backtest", "--strategy", "harvester", "--report", "backtest.html", "--json"))
    assert result["fills"]
    assert result["notes"][0].startswith("Coarse data")
    await command("sweep", "--strategy", "harvester", "-p", "min_rank=3,5", "--jobs", 1, "--report", "sweep.html")
    assert "Coarse data" in (tmp_path / "backtest.html").read_text()
    assert "min_rank" in (tmp_path / "sweep.html").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--start 2026-07-01", "Give --tag, --slug or --series"),
        ("--tag a", "Give either --start or --days"),
        ("--tag a --days 1 --start 2026-07-01", "Give either --start or --days"),
        ("--tag a --days nan", "--days"),
        ("--tag a --start yesterday", "--start is not a time"),
        ("--tag a --start 2026-07-01 --end 2026-07-01", "--start must be before --end"),
        ("--tag a --start 2999-01-01", "history is complete only to then"),
        ("--tag , --days 1", "--tag takes slugs"),
        ("--tag a --days 1 --archive-url ftp://127.0.0.1", "--archive-url is not a usable URL"),
        ("--tag a --days 1 --config none.toml", "no such file"),
    ],
)
def test_bad_options_are_refused_with_their_cause(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    urls = ["--gamma-url", NOWHERE, "--data-url", NOWHERE, "--archive-url", NOWHERE]
    result = CliRunner().invoke(app, ["download", *urls, *options.split()])
    assert (result.exit_code, cause in result.stderr) == (78, True), result.output
    assert list(tmp_path.iterdir()) == []


def test_a_period_ends_before_the_venues_replies_can_be_stale():
    assert period_of(None, None, 2, NOW) == period_of(None, "2030-01-01", 2, NOW) == (NOW - 360 - 2 * DAY, NOW - 360)
    assert period_of("1970-01-01", "2026-07-02", None, NOW) == (at("2020-01-01"), at("2026-07-02"))


def test_the_settings_select_by_names_alone_and_options_replace_them(capsys):
    file = settings(universe={"tags": ["nba"], "slug_contains": ["lal"], "min_volume_24h": 9, "max_hours_to_end": 1})
    assert selection_of(file, (), (), ()).universe == UniverseFilter(tags=("nba",), slug_parts=("lal",))
    assert "ignores universe.min_volume_24h" in capsys.readouterr().err
    assert selection_of(file, (" NHL, mlb",), (), ()).universe == UniverseFilter(tags=("nhl", "mlb"))


def test_no_url_falls_back_to_the_real_one_beside_another_venue():
    assert urls_of(None, NO_URLS) == tuple(PRODUCTION[key] for key in URL_KEYS)
    assert urls_of(None, NO_URLS | {"archive_url": NOWHERE + "/"})[1:] == (PRODUCTION["data_url"], NOWHERE)
    assert urls_of(settings(venue={"gamma_url": NOWHERE}), NO_URLS | {"data_url": NOWHERE}) == (NOWHERE, NOWHERE, None)
    with pytest.raises(RefusedError, match="Give --data-url"):
        urls_of(None, NO_URLS | {"gamma_url": NOWHERE})
    with pytest.raises(RefusedError, match="Give --gamma-url"):
        urls_of(settings(venue={"clob_url": NOWHERE}), NO_URLS)
