"""Migrates copies of a live store, each in a process that is sent SIGKILL one step later than the last.

    python -m tests.formats.killer DATA OUT WALLET

A step is a call that changes a file, the start or end of a transaction, a change of the format's version, or every
fourth other write. A write that was committed too early still shows, at the next kill. What each kill left is a folder
in OUT.
"""

import itertools
import os
import shutil
import signal
import sqlite3
import sys
from pathlib import Path

import sqlite_utils  # noqa: F401 (imported once here, and not in each child)

from pm_engine.adapters.store.sqlite import open_store

ALWAYS_STEPS = ("begin immediate", "commit", "pragma user_version =")
WRITES = ("insert", "update", "delete", "create", "alter", "drop")


def open_until_killed(folder, wallet, last_step):
    steps, writes = itertools.count(), itertools.count()

    def step():
        if next(steps) == last_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def stepping(function):
        def call(*arguments, **options):
            step()
            return function(*arguments, **options)

        return call

    def trace(sql):
        sql = sql.lower().lstrip()
        if sql.startswith(ALWAYS_STEPS) or (sql.startswith(WRITES) and next(writes) % 4 == 0):
            step()

    def connect(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(trace)
        if not options.get("uri"):
            connection.execute("pragma cache_size = 1")  # so that uncommitted pages reach the file, as in a large store
        return connection

    sqlite3.connect = connect
    for name in ("mkdir", "fsync", "replace", "rmdir"):
        setattr(os, name, stepping(getattr(os, name)))
    with open_store(folder, "live", wallet):
        step()


if __name__ == "__main__":
    data, out, wallet = sys.argv[1:]
    for last_step in itertools.count():
        folder = shutil.copytree(data, Path(out, str(last_step)))
        if not (child := os.fork()):
            open_until_killed(folder, wallet, last_step)
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(code)
