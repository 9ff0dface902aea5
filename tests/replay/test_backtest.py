import json
import sqlite3
from contextlib import closing
from operator import itemgetter
from random import Random

import attrs
import pytest

from pm_engine.adapters.history.codec import StoredChange
from pm_engine.adapters.history.tape import FORMAT
from pm_engine.adapters.store.outbox import Outbox
from pm_engine.engine.errors import CorruptHistoryError, RefusedError
from pm_engine.engine.events import EventListed, SocketRead
from pm_engine.report import write_report
from pm_engine.research.plan import plan_of
from tests.kit.tapes import T0, backtest, books, listed, random_walk, write_tape

BY_RANK = """
from pm_engine import Buy, Strategy

class ByRank(Strategy):
    def on_market(self, ctx):
        for yes in ctx.changed:
            if yes.name == "Yes" and yes.rank == 1 and yes.ask and not yes.held and not yes.orders:
                yield Buy(yes, price=yes.ask, shares=10)
"""
SPLITTER = """
from pm_engine import Split, Strategy

class Splitter(Strategy):
    def on_market(self, ctx):
        if (yes := ctx.outcomes[0]).bid and not yes.held and not yes.operations:
            yield Split(yes.market, shares=20)
"""


def resolved(winner):
    event = listed().event
    return EventListed(
        attrs.evolve(event, markets=(attrs.evolve(event.markets[0], closed=True, payouts=winner),)), False
    )


def stored(folder, sql):
    with closing(sqlite3.connect(folder / "pm-engine.db")) as connection:
        return connection.execute(sql).fetchall()


@pytest.mark.parametrize("seed", range(6))
def test_changing_later_data_never_changes_an_earlier_decision(tmp_path, seed):
    (tmp_path / "rank.py").write_text(BY_RANK)
    cut, runs = Random(seed).randrange(30, 100), []
    for future in (1, 2):
        later = random_walk(future, cut, 130, cents=(20 * future, 50, 70 // future))
        write_tape(tmp_path, [(0, listed(3)), *random_walk(seed, 0, cut), *later])
        backtest(tmp_path, ["quoter", "dip", "rank.py"][seed % 3], save=(save := tmp_path / str(future)))
        terms = itemgetter("created_at", "token_id", "side", "price", "shares", "refusal")
        signals = [terms(json.loads(entry.body)) for entry in Outbox(save).after(0, 2**30) if entry.kind == "signal"]
        runs.append(sorted(signals + stored(save, "select at, token_id, side, price, shares from fills"), key=str))
    earlier = [[row for row in rows if row[0] < T0 + cut] for rows in runs]
    assert earlier[0] == earlier[1] != []
    assert runs[0] != runs[1]


def test_an_order_meets_the_book_as_it_stands_on_arrival(tmp_path):
    for moved_at, fills in ((0.1, 0), (0.2, 1)):
        write_tape(tmp_path, [(0, listed()), (0, books(0.2, 0.22)), (moved_at, books(0.4, 0.42))])
        assert backtest(tmp_path, "dip")["fills"] == fills


def test_pairs_that_are_left_are_given_at_their_bids_and_at_a_dollar(tmp_path):
    (tmp_path / "splitter.py").write_text(SPLITTER)
    write_tape(tmp_path, [(0, listed()), (0, books(0.2, 0.25)), (30, books(0.3, 0.35))])
    result = backtest(tmp_path, "splitter.py", save=tmp_path / "store")
    assert (result["unrealized_pnl"], result["unrealized_pnl_for_limits"]) == ("-1", "0")
    write_report(tmp_path / "store", tmp_path / "report.html")
    assert "$0.00</data> open by the bids' depth" in (tmp_path / "report.html").read_text()


def test_ranks_come_from_the_books_and_stay_fresh(tmp_path):
    (tmp_path / "rank.py").write_text(BY_RANK)
    entries = [(0, listed(2)), (0, books(0.6, 0.62)), (0, books(0.3, 0.32, 1)), (900, books(0.7, 0.72, 1))]
    write_tape(tmp_path, [*entries, (1000, books(0.2, 0.22))])
    orders = backtest(tmp_path, "rank.py")["orders"]
    assert [(order["token_id"], order["created_at"][11:19]) for order in orders] == [
        ("yes-0", "12:00:01"),
        ("yes-1", "12:16:00"),
    ]


@pytest.mark.parametrize(("payouts", "profit"), [((1, 0), "15"), ((0, 1), "-5"), ((0.5, 0.5), "5")])
def test_a_result_at_the_very_end_or_after_a_gap_is_paid(tmp_path, payouts, profit):
    write_tape(tmp_path, [(0, listed()), (0, books(0.2, 0.25)), (9, books(0.2, 0.25))])
    for at in (10, 90_000):
        write_tape(tmp_path, [(at, resolved(payouts))], "later")
        result = backtest(tmp_path, "dip")
        assert (result["realized_pnl"], result["positions"], bool(result["notes"])) == (profit, [], at > 10)


def test_a_result_that_ends_one_import_waits_for_the_trading_in_the_next(tmp_path):
    write_tape(tmp_path, [(0, listed()), (0, books(0.2, 0.25)), (9, resolved((0, 1)))])
    write_tape(tmp_path, [(10, listed()), (12, books(0.4, 0.45)), (20, resolved((0, 1)))], "later")
    assert backtest(tmp_path, "dip")["realized_pnl"] == "0.6"


def test_books_carry_over_a_seam_but_not_over_a_gap(tmp_path):
    write_tape(tmp_path, [(0, listed()), (0, books(0.2, 0.5))])
    for at, fills in ((30, 1), (3000, 0)):
        write_tape(
            tmp_path,
            [(at, listed()), (at, SocketRead(1, [StoredChange("yes-0", 0.25, 50, "SELL")])), (at + 5, listed())],
            "later",
        )
        assert backtest(tmp_path, "dip")["fills"] == fills


def test_a_level_that_vanished_is_mended_and_counted(tmp_path):
    change = StoredChange("yes-0", 0.6, 50, "BUY", best_bid=0.6, best_ask=1)
    write_tape(tmp_path, [(0, listed()), (0, books(0.4, 0.5)), (1, SocketRead(1, [change]))])
    result = backtest(tmp_path, "dip")
    assert (result["counts"]["books_mended"], result["frames"]) == (1, 3)
    write_tape(tmp_path, [(5, books(0.4, 0.5))], "later")
    assert backtest(tmp_path, "dip", start=T0 + 2)["counts"] == {"frames": 2}


def test_the_universe_is_the_whole_history_unless_the_settings_name_one(tmp_path):
    write_tape(tmp_path, [(0, listed()), (0, books(0.2, 0.25)), (1, listed())])
    assert backtest(tmp_path, "dip")["fills"] == 1
    narrowed = backtest(tmp_path, "dip", universe={"tags": ["sports"]})
    assert (narrowed["fills"], "No market" in narrowed["notes"][0]) == (0, True)


def test_a_range_is_half_open(tmp_path):
    write_tape(
        tmp_path, [(0, listed()), (0, books(0.4, 0.5)), (10, books(0.2, 0.25)), (19, books(0.4, 0.5)), (20, listed())]
    )
    orders = {
        (start, end): len(backtest(tmp_path, "dip", start=T0 + start, end=T0 + end)["orders"]) > 0
        for start, end in [(0, 10), (0, 11), (15, 18), (20, 30)]
    }
    assert orders == {(0, 10): False, (0, 11): True, (15, 18): True, (20, 30): False}
    with pytest.raises(RefusedError, match="covers 2030-01-01T12:00:00Z to 2030-01-01T12:00:20Z"):
        backtest(tmp_path, "dip", start=T0 + 21)


def test_any_damage_is_an_error(tmp_path):
    path = write_tape(tmp_path, [(0, listed(3)), *random_walk(1, 0, 70)])
    whole, rng = path.read_bytes(), Random(1)
    for place in [*range(0, 60, 3), *rng.sample(range(len(whole)), 15), len(whole) - 1]:
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(CorruptHistoryError, match=r"made\.tape"):
                backtest(tmp_path, "dip")
    path.write_bytes(whole.replace(b"history %d" % FORMAT, b"history 9"))
    with pytest.raises(CorruptHistoryError, match="format 9"):
        backtest(tmp_path, "dip")


def test_imports_that_touch_keep_their_order(tmp_path):
    for hour in range(3):
        write_tape(tmp_path, [(hour, SocketRead(2 * hour, [])), (hour + 1, SocketRead(2 * hour + 1, []))], str(hour))
    [stretch] = plan_of(tmp_path / "history").stretches
    assert [read.frames for _, read in stretch.entries(None)] == list(range(6))
