import errno
import os
import resource
import signal
import sqlite3
import stat
import threading
from contextlib import closing

import pytest

from pm_engine.adapters.store.backup import back_up
from pm_engine.adapters.store.folder import database_in
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.engine.effects import Batch
from pm_engine.engine.errors import RefusedError
from pm_engine.engine.records.instructions import Act
from tests.kit import process

INSERT_ACT = "insert into acts (who, what, done, result, at) values ('', '', 1, ?, 0)"


def act(number):
    """A row and its outbox entry, in one transaction."""
    done = Act("a test", f"act {number}", True, "x" * 2000, number)
    return Batch(at=number, rows=[done], published=[done])


def commit(store, numbers):
    for number in numbers:
        store.commit(act(number))


def query(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def data(tmp_path):
    (tmp_path / "pm-engine.toml").write_text('[[strategy]]\nuse = "dip"')
    with open_store(tmp_path / "data", "paper", durable=False) as store:
        commit(store, range(100))
    return tmp_path / "data"


def test_the_copy_of_a_stopped_store_is_the_same_and_private(data, tmp_path):
    back_up(data, copy := tmp_path / "new/folder/copy.db")
    assert (names(copy.parent), stat.S_IMODE(copy.stat().st_mode)) == (["copy.db"], 0o600)
    with closing(sqlite3.connect(copy)) as one, closing(sqlite3.connect(database_in(data))) as other:
        assert list(one.iterdump()) == list(other.iterdump())


def test_each_copy_of_a_busy_store_is_one_commit_and_no_write_has_to_wait(data, tmp_path):
    with closing(sqlite3.connect(database_in(data), timeout=0, check_same_thread=False)) as impatient:
        impatient.execute("pragma synchronous = off")
        done, written = threading.Event(), [100]

        def write(size):
            with impatient:
                impatient.execute(INSERT_ACT, ["x" * size])
                impatient.execute("insert into outbox (at, kind, body) values (0, 'act', '{}')")
            written[0] += 1

        def keep_writing():
            while not done.wait(0.001):
                write(10)
            written.append("never turned away")

        write(20_000_000)  # so that a copy takes several steps
        (writer := threading.Thread(target=keep_writing)).start()
        try:
            for number in range(3):
                before = written[0]
                back_up(data, copy := tmp_path / f"{number}.db")
                [(acts, entries)] = query(copy, "select (select count(*) from acts), count(*) from outbox")
                assert acts == entries >= before
        finally:
            done.set()
            writer.join()
    assert written[-1] == "never turned away"


def test_the_command_names_a_copy_in_a_folder_by_the_time(data, tmp_path):
    result = process.run("backup", "backups/", cwd=tmp_path)
    [copy] = (tmp_path / "backups").glob("pm-engine-????????T??????Z.db")
    assert (result.returncode, copy.name in result.stdout) == (0, True)


@pytest.mark.parametrize(
    ("destination", "message"),
    [
        ("pm-engine.toml", "never overwrites"),
        ("link", "never overwrites"),
        ("data/pm-engine.db", "never overwrites"),
        ("data/pm-engine.db-journal", "store's own folder"),
        ("pm-engine.toml/copy.db", "cannot be written"),
        pytest.param("x" * 300, "cannot be written", id="too long"),
    ],
)
def test_a_bad_destination_is_refused_and_nothing_changes(data, tmp_path, destination, message):
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    before = names(tmp_path), (tmp_path / "pm-engine.toml").read_text(), database_in(data).read_bytes()
    with pytest.raises(RefusedError, match=message):
        back_up(data, tmp_path / destination)
    assert (names(tmp_path), (tmp_path / "pm-engine.toml").read_text(), database_in(data).read_bytes()) == before


def no_hard_links(source, destination):
    """What FAT answers."""
    raise OSError(errno.EPERM, os.strerror(errno.EPERM))


def test_a_disk_without_hard_links_takes_a_backup(data, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "link", no_hard_links)
    back_up(data, copy := tmp_path / "backups/copy.db")
    assert names(copy.parent) == ["copy.db"]
    assert query(copy, "select * from acts") == query(database_in(data), "select * from acts") != []


@pytest.mark.parametrize("link", [os.link, no_hard_links])
def test_a_name_that_is_taken_during_a_backup_is_not_overwritten(data, tmp_path, monkeypatch, link):
    def link_too_late(source, destination):
        destination.write_text("another backup")
        link(source, destination)

    monkeypatch.setattr(os, "link", link_too_late)
    with pytest.raises(RefusedError, match="File exists"):
        back_up(data, copy := tmp_path / "backups/copy.db")
    assert (names(copy.parent), copy.read_text()) == (["copy.db"], "another backup")


def test_a_project_that_has_never_run_has_nothing_to_back_up(tmp_path):
    with pytest.raises(RefusedError, match="Run the engine first"):
        back_up(tmp_path / "data", tmp_path / "backups/copy.db")
    assert names(tmp_path) == []


def test_a_damaged_store_leaves_no_backup_to_trust(data, tmp_path):
    [(page,)] = query(database_in(data), "select rootpage from sqlite_master where name = 'acts'")
    with database_in(data).open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    with pytest.raises(RefusedError, match="is damaged"):
        back_up(data, tmp_path / "backups/copy.db")
    assert names(tmp_path / "backups") == []


def test_a_disk_that_fills_leaves_no_half_copy(data, tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    result = process.run("backup", "backups/copy.db", cwd=tmp_path, preexec_fn=small_disk)
    assert (result.returncode, "room" in result.stderr, names(tmp_path / "backups")) == (1, True, [])
