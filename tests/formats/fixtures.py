"""The projects that past releases wrote, and their answers. docs/formats.md says what each archive holds."""

import csv
import html
import io
import json
import re
import shutil
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

import attrs
from click.testing import CliRunner

from pm_engine.cli import app

RELEASES = Path(__file__).parent / "releases"
STORES, HISTORIES = (sorted(RELEASES.glob(f"*/{kind}-*.tar.xz")) for kind in ("store", "history"))
SHORT_ID = re.compile(r"\b0x[0-9a-f]{62}\b(?!-)")  # not as a part of a signal's id, which stays as it is


def name_of(archive):
    return f"{archive.parent.name}/{archive.name.removesuffix('.tar.xz')}"


@attrs.frozen
class Project:
    folder: Path
    answers: dict  # what the release's own commands said

    @property
    def data(self):
        return self.folder / "data"

    @property
    def mode(self):
        return self.answers["status"]["mode"]

    @property
    def venue(self):
        """What the simulator held at the kill."""
        return json.loads((self.folder / "venue.json").read_text())

    @property
    def wallet(self):
        return self.venue["wallet"] if self.mode == "live" else None

    def run(self, *arguments):
        """The command, in this process. Returns what it printed."""
        with chdir(self.folder):
            result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def stored_bytes(self):
        """The WAL's index is left out: any reader may rebuild it."""
        return {path.name: path.read_bytes() for path in self.data.glob("pm-engine.db*") if path.suffix != ".db-shm"}


def unpack(archive, folder):
    shutil.unpack_archive(archive, folder)
    return Project(folder, json.loads((folder / "answers.json").read_text()))


def unpack_named(name, folder):
    return unpack(RELEASES / f"{name}.tar.xz", folder)


def dump(database):
    """Its format and all its content."""
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute("pragma user_version").fetchone()[0], list(connection.iterdump())


def with_full_ids(answer):
    """An old answer, as it should be now that every condition id has 64 digits."""
    return json.loads(SHORT_ID.sub(r"\g<0>00", json.dumps(answer)))


def as_far_as(old, new):
    """`new` without the keys that `old` lacks, since a later release may say more."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


def assert_says_the_same(old, new):
    assert as_far_as(old, new) == with_full_ids(old)


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def figures(text):
    """The ids, times and amounts in a text or a page, since a later release may word it otherwise."""
    shown = html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", text))
    return re.findall(r"0x[0-9a-f]+|[-\N{MINUS SIGN}]?\$?\d+(?:[-,.:]\d+)*", shown)


def without_later_parts(page, old):
    """The report, less the sections and headline figures that the old one lacks."""
    for part in (r'(?s)(<section id=".*?").*?</section>', r"(?s)(<dt>.*?</dt>).*?</div>"):
        page = re.sub(part, lambda found: found[0] if found[1] in old else "", page)
    return page


def assert_reads_as_the_release_did(project, out):
    """Every command that reads a store. `out` is a folder for the files that they write."""
    answers = project.answers
    assert_says_the_same(answers["status"], json.loads(project.run("status", "--json")))
    project.run("export", out / "export.csv")
    assert_says_the_same(csv_rows(answers["export"]), csv_rows((out / "export.csv").read_text()))
    project.run("report", "--out", out / "report.html")
    assert figures(without_later_parts((out / "report.html").read_text(), answers["report"])) == figures(
        answers["report"]
    )
    for subject, story in answers["explain"].items():
        told = iter(figures(project.run("explain", subject)))  # a later story says more, between the same figures
        assert [figure for figure in figures(story) if figure not in told] == []


def without_later_fields(new, old):
    """`new`, less the fields that `old` lacks, each of which must be empty."""
    if isinstance(new, list):
        return [without_later_fields(*pair) for pair in zip(new, old, strict=True)]
    if not isinstance(new, dict):
        return new
    for value in (new[key] for key in new.keys() - old.keys()):
        assert not any(value.values()) if isinstance(value, dict) else not value or value == "{}"
    return {key: without_later_fields(new[key], old[key]) for key in old}
