"""Strategies' notes in `explain`, the export and retention."""

import csv
import json
import sqlite3
from contextlib import closing

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from pm_engine.adapters.store.folder import database_in
from pm_engine.adapters.store.retention import ROWS_A_STEP
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.cli import app
from pm_engine.commands.explain import explanation_of
from pm_engine.engine.effects import Batch
from pm_engine.engine.records.stored import Prune
from pm_engine.engine.records.strategies import Noted
from tests.kit.store import commit_with_upkeep
from tests.kit.tapes import T0, backtest, books, listed, write_tape

BUYER = """
from pm_engine import Buy, Strategy

class Buyer(Strategy):
    def on_market(self, ctx):
        if ctx.outcomes[0].ask == 0.12 and not ctx.state.get("done"):
            ctx.state["done"] = True
            yield Buy(ctx.outcomes[0], price=0.12, shares=10)
"""


def noted(at, token="", event="event", strategy="buyer", **figures):
    about = (
        {"token_id": token, "market_id": f"market-{token[-1]}", "label": f"{token[:-2].title()} · Q?"} if token else {}
    )
    return Noted(strategy=strategy, event_id=event, json=json.dumps(figures), at=T0 + at, **about)


def add(folder, *rows):
    with open_store(folder, "backtest", durable=False) as store:
        commit_with_upkeep(store, Batch(list(rows)))


@pytest.fixture
def store(tmp_path):
    """It holds one order, which was made 30 s in."""
    (tmp_path / "buyer.py").write_text(BUYER)
    write_tape(tmp_path, [(0, listed(2)), (0, books(0.2, 0.22)), (30, books(0.1, 0.12)), (60, books(0.2, 0.22))])
    backtest(tmp_path, "buyer.py", save=tmp_path / "saved")
    return tmp_path / "saved"


def query(folder, sql):
    with closing(sqlite3.connect(database_in(folder))) as connection:
        return connection.execute(sql).fetchone()[0]


def test_explain_gives_what_was_noted_by_an_orders_time_and_a_markets_latest(store):
    add(
        store,
        noted(5, event="", price=64123.25),
        noted(10, "yes-0", fair=0.1),
        noted(20, "no-0", why="a\nb"),
        noted(25, "yes-1", fair=0.2),
        noted(26, "yes-0", strategy="other", fair=0.7),
        noted(30, "yes-0", fair=0.1 + 0.2, sure=True),
        noted(31, "yes-0", fair=0.4),
    )

    def notes_in(subject, verb):
        return [line[19:] for line in explanation_of(store, subject)[1] if verb in line]

    assert notes_in(query(store, "select id from orders"), "noted") == [
        "05  buyer noted: price 64123.25.",
        '20  buyer noted on No: why "a\\nb".',
        "30  buyer noted on Yes: fair 0.3, sure true.",
    ]
    assert notes_in("market-0", "last noted") == [
        "05  buyer last noted: price 64123.25.",
        '20  buyer last noted on No: why "a\\nb".',
        "26  other last noted on Yes: fair 0.7.",
        "31  buyer last noted on Yes: fair 0.4.",
    ]


def test_the_export_has_a_row_for_each_figure_and_no_formula(store, tmp_path):
    add(store, noted(1, "yes-0", fair=-0.5, sure=True, **{"=name": "=1+1"}), noted(2, event="", zip="01", none=None))
    for name in ("notes.csv", "notes.parquet"):
        result = CliRunner().invoke(app, ["export", "--notes", str(tmp_path / name), "--store", str(store)])
        assert "Wrote 5 rows" in result.output
    with (tmp_path / "notes.csv").open(encoding="utf-8", newline="") as file:
        assert [(row["name"], row["value"], row["text"]) for row in csv.DictReader(file)][:3] == [
            ("fair", "-0.5", ""),
            ("sure", "1.0", ""),
            ("'=name", "", "'=1+1"),
        ]
    table = pq.read_table(tmp_path / "notes.parquet", columns=["event", "outcome", "name", "value", "text"])
    assert [tuple(row.values()) for row in table.to_pylist()][2:] == [
        ("A test event", "Yes", "=name", None, "=1+1"),
        (None, None, "zip", None, "01"),
        (None, None, "none", None, None),
    ]


def test_retention_deletes_old_notes_a_step_at_a_time(store):
    add(store, *(noted(second, fair=second) for second in range(1000)))
    with open_store(store, "backtest", durable=False) as opened:
        opened.commit(Batch([Prune(T0 + 900)]))
        opened.upkeep()
        assert query(store, "select count(*) from notes") == 1000 - ROWS_A_STEP
        commit_with_upkeep(opened, Batch())
    assert (query(store, "select count(*) from notes"), query(store, "select min(at) from notes")) == (100, T0 + 900)
