"""`report` and `export`, on stores that the real core wrote."""

import csv
import random
import re
import sqlite3
from contextlib import closing
from decimal import Decimal
from html import unescape
from itertools import accumulate

import attrs
import pyarrow.parquet as pq
import pytest

from pm_engine import Buy, Convert, Merge, Sell, Split
from pm_engine.adapters.store import results
from pm_engine.adapters.store.folder import database_in
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.adapters.store.status import read_status
from pm_engine.commands.explain import explanation_of
from pm_engine.commands.export import export_ledger
from pm_engine.engine.amounts import MICRO, parse_micros
from pm_engine.engine.effects import Batch
from pm_engine.engine.events import PhaseEntered
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.ledger import Fill
from pm_engine.engine.records.measures import RunCounters, Sample
from pm_engine.engine.records.phases import Phase, PhaseChange
from pm_engine.engine.records.reports import TradeStatus
from pm_engine.formatting.display import describe_status
from pm_engine.report import write_report
from pm_engine.testing import START, make_event
from tests.kit.cash import CashRig
from tests.kit.process import run
from tests.kit.stage import Stage

T0 = START.timestamp()


class Page:
    def __init__(self, store):
        write_report(store, path := store / "report.html")
        self.html = path.read_text()

    def part(self, name):
        return re.search(rf'<(section|dl) id="{name}">(.*?)</\1>', self.html, re.DOTALL)[2]

    def rows(self, name):
        """By their first cell. An amount is read as its exact millionths."""
        rows = re.findall(r'<tr>\s*<th scope="row">.*?</tr>', self.part(name), re.DOTALL)
        cells = (map(read_cell, re.findall(r"<t[hd]\b.*?</t[hd]>", row, re.DOTALL)) for row in rows)
        return {first: [cell for cell in rest if cell != ""] for first, *rest in cells}

    def headline(self, name):
        return read_cell(re.search(rf"<dt>{name}</dt><dd>(.*?)</dd>", self.html, re.DOTALL)[1])


def read_cell(html):
    amount = re.search(r'<data value="(.*?)"', html)
    return parse_micros(amount[1]) if amount else " ".join(unescape(re.sub(r"<.*?>", "", html)).split())


def saved(stage, folder):
    stage.core.receive(PhaseEntered(Phase.STOPPED), stage.now)
    stage.wait(0)
    with closing(sqlite3.connect(database_in(folder))) as copy:
        stage._store._connection.backup(copy)
    return folder


def stored(folder, *records, mode="paper", lag=0):
    with open_store(folder, mode) as store:
        store._connection.execute("pragma synchronous = off")
        for record in records:
            news = [record] if isinstance(record, PhaseChange | Alert) else []
            store.commit(Batch(rows=[record], published=news, at=getattr(record, "at", T0) + lag))
    return folder


def exported(folder):
    export_ledger(folder, path := folder / "fills.parquet")
    return pq.read_table(path).to_pylist()


def fail_last_fill(stage):
    fill = [news for news in stage.published if isinstance(news, Fill)][-1]
    stage.state.order_manager.report([fill.as_report(TradeStatus.FAILED)], stage.now)
    stage.wait(0)


def assert_both_match_the_ledger(stage, folder):
    page, ledger = Page(saved(stage, folder)), stage.state.ledger
    account, rows = ledger.account, exported(folder)
    totals = [account.realized + ledger.unrealized, account.realized, ledger.unrealized, account.fees]
    for part in ("strategies", "events"):
        assert page.rows(part)["Total"][:5] == [*totals, str(account.fills)]
    assert {name: page.rows("strategies")[name][1] for name in account.realized_by} == account.realized_by
    assert page.headline("Equity") == account.opening_cash + totals[0]
    sums = [sum(row[column] for row in rows) * MICRO for column in ("cash_flow", "fee", "realized")]
    assert sums == [account.cash_flow, account.fees, account.realized]
    assert sum(row["kind"] == "fill" for row in rows) == account.fills
    assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)
    return rows


@pytest.mark.parametrize("seed", range(12))
def test_whatever_is_traded_the_page_and_the_export_sum_to_the_ledger(tmp_path, seed):
    dice = random.Random(seed)
    event = make_event({"a": 0.4, "b": 0.3, "c": 0.3}, fee_rate=0.05)
    stage = Stage(event, names=("one", "two"), paper={"settlement_seconds": 8})
    for _ in range(40):
        market = dice.randrange(3)
        yes, bid = stage.yes(market, strategy=(name := ("one", "two")[market % 2])), dice.randint(30, 60) / 100
        stage.quote(yes, bid, bid + 0.02)
        fills = stage.state.ledger.account.fills
        sale = yes.sellable >= 5 and Sell(yes, price=bid, order_type="FAK")
        stage.do(sale or Buy(yes, price=bid + 0.02, cash=dice.randint(5, 30), order_type="FAK"), by=name)
        if stage.state.ledger.account.fills > fills and dice.random() < 0.3:
            fail_last_fill(stage)  # the paper venue confirms it later all the same
    stage.close(stage.yes(), pays=dice.choice([0, 0.5, 1]))
    stage.wait(seed)
    assert len(assert_both_match_the_ledger(stage, tmp_path)) > 10


def operated():
    stage = Stage(attrs.evolve(make_event({"a": 0.4, "b": 0.3, "c": 0.3}), convert_fee=10_000))
    stage.do(Buy(stage.no(0), price=0.60, shares=40), Split(stage.yes(1).market, shares=50, reason="for stock"))
    stage.wait(3)
    stage.ask(Merge(stage.yes(1).market, shares=10), Convert(stage.no(0), stage.no(1)))
    stage.wait(6)
    stage.ask(Split(stage.yes(2).market, shares=7), Merge(stage.yes(0).market, shares=5))
    return stage


def test_operations_are_rows_of_the_export_and_a_column_of_the_page(tmp_path):
    rows = assert_both_match_the_ledger(operated(), tmp_path)
    converted = [(row["side"], row["shares"], row["cash_flow"]) for row in rows if row["kind"] == "convert"]
    assert converted == [("SELL", 40, 24), ("SELL", 40, Decimal("23.6")), ("BUY", Decimal("39.6"), -8)]
    assert {row["reason"] for row in rows if row["kind"] == "split"} == {"for stock"}
    assert Page(tmp_path).rows("strategies")["puppet"][-2] == parse_micros(-50 + 10 + 39.6)


def test_status_and_explain_tell_of_operations_and_their_refusals(tmp_path):
    stage = operated()
    status = read_status(saved(stage, tmp_path), "paper", 0)
    assert (status["reserved"], [each["state"] for each in status["operations"]]) == ("7", [*["DONE"] * 3, "SIGNED"])
    assert re.search(
        r"puppet +convert +40 +\$39.60 +\$0.00 +DONE +No · Will it be a\? and 1 more",
        "\n".join(describe_status(status)),
    )

    def told(subject):
        return "\n".join(explanation_of(tmp_path, subject)[1])

    assert "puppet.on_trade asked for it: for stock" in told(stage.operations[0].id)
    assert "The split brought 50 shares of Yes · Will it be b?, at a cost of $20.50" in told(stage.operations[0].id)
    assert "refused by not_enough_shares" in told("market-0")
    assert "The convert brought 39.6 shares, at a cost of $8.00" in told(status["positions"][-1]["id"])


def test_cost_left_in_a_closed_position_is_a_row_of_its_own(tmp_path):
    stage = Stage(paper={"settlement_seconds": 20})
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    stage.wait(20)
    stage.do(Sell(stage.yes(), price=0.40))
    fail_last_fill(stage)
    stage.do(Sell(stage.yes(), price=0.40))  # both sales will confirm
    stage.wait(10)
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    stage.wait(30)

    last = assert_both_match_the_ledger(stage, tmp_path)[-1]
    assert (last["kind"], last["realized"]) == ("adjustment", Decimal("-4.2"))


def test_a_failed_fill_is_listed_but_counts_for_nothing(tmp_path):
    stage = Stage(fee_rate=0.05, paper={"settlement_seconds": 600})
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    fail_last_fill(stage)
    stage.wait(15)

    page, (row,) = Page(saved(stage, tmp_path)), exported(tmp_path)
    assert (page.headline("Fills"), page.headline("Fees"), page.headline("Fill rate")) == ("0", 0, "0.0%")
    assert page.rows("moves") == {}
    assert [row[key] for key in ("kind", "shares", "cash", "fee", "cash_flow")] == ["failed_fill", 10, 0, 0, 0]


def test_a_fill_and_its_payout_are_exported_with_their_lineage(tmp_path):
    stage = Stage(fee_rate=0.05)
    stage.do(Buy(stage.yes(), price=0.45, shares=10, tag="first", reason="it looks cheap"))
    stage.close(stage.yes(), pays=1)
    stage.wait(5)

    fill, payout = assert_both_match_the_ledger(stage, tmp_path)
    amounts = {"price": "0.42", "limit_price": "0.45", "seen_bid": "0.4", "seen_ask": "0.42", "cash_flow": "-4.3218"}
    names = {"strategy": "puppet", "event": "A test event", "market": "Will it be 20°C?", "outcome": "Yes"}
    why = {"role": "initial_entry", "tag": "first", "hook": "on_trade", "reason": "it looks cheap"}
    assert {key: fill[key] for key in amounts} == {key: Decimal(amount) for key, amount in amounts.items()}
    assert fill.items() >= (names | why | {"order_id": stage.last.id, "maker": False}).items()
    paid = {"kind": "disposal", "reason": "redeemed", "cash": 10, "position_id": fill["position_id"], "order_id": None}
    assert payout.items() >= (names | paid).items()


def test_price_moves_are_signed_by_side_and_weighted_by_shares_and_fill_rates_count_parts(tmp_path):
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=30))
    stage.do(Sell(stage.yes(), price=0.40, shares=10))
    stage.do(Buy(stage.yes(), price=0.41, shares=40))
    stage.trade(stage.yes(), "SELL", 0.41, 10)
    stage.do(Buy(stage.yes(), price=0.10, shares=20, tag="far"))
    stage.quote(stage.yes(), 0.49, 0.51)
    stage.wait(70)

    page = Page(saved(stage, tmp_path))
    moves = page.rows("moves")
    assert moves["Taker"][1:] == ["+3.50¢ 2 fills", "n/a"]  # (30 * 8 - 10 * 10) / 40
    assert moves["Maker"][1:] == ["+9.00¢ 1 fill", "n/a"]
    assert page.rows("fill-rate") == {"GTC resting": ["4", "3", "75.0%", "50.0%"]}


def test_of_very_many_fills_only_the_price_moves_rest_on_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "MOST_FILLS_FOLLOWED", 3)
    stage = Stage()
    for _ in range(5):
        stage.do(Buy(stage.yes(), price=0.42, shares=10))
    stage.wait(70)
    page = Page(saved(stage, tmp_path))
    assert (page.rows("moves")["Taker"][1].endswith("1.00¢ 3 fills"), page.rows("events")["Total"][4]) == (True, "5")


def test_names_stay_text_and_the_page_loads_nothing(tmp_path):
    name = '=1+1"><script src="//127.0.0.1/x">{{ 7 }}'
    stage = Stage(attrs.evolve(make_event(question=name), title=name), names=(name,))
    stage.do(Buy(stage.yes(), price=0.42, shares=10, reason=name), by=name)

    page = Page(saved(stage, tmp_path))
    assert list(page.rows("events")) == list(page.rows("strategies")) == [name, "Total"]
    assert not re.search(r'<script|<link|src="|href=|url\(|@import', page.html)
    export_ledger(tmp_path, tmp_path / "fills.csv")
    (row,) = csv.DictReader((tmp_path / "fills.csv").read_text().splitlines())
    assert {row[key] for key in ("strategy", "event", "market", "reason")} == {f"'{name}"}


@pytest.mark.parametrize("seed", range(3))
def test_a_long_curve_is_thinned_but_keeps_its_extremes(tmp_path, seed):
    dice = random.Random(seed)
    profits = [dice.randint(-MICRO, MICRO) for _ in range(30_000)]
    profits[dice.randrange(15_000)], profits[dice.randrange(15_000, 30_000)] = dice.sample([60 * MICRO, -10 * MICRO], 2)
    with open_store(tmp_path, "backtest") as store:
        samples = [Sample(T0 + n, 5, profit - 5, 2, n % 2) for n, profit in enumerate(profits)]
        store.commit(Batch(rows=samples, published=[], at=T0))

    page, path = Page(tmp_path), [0, *profits, 0]
    assert page.headline("Worst drawdown") == max(p - at for p, at in zip(accumulate(path, max), path, strict=True))
    heights = [float(y) for y in re.findall(r"V([\d.]+)", re.search(r'class="line" d="(.*?)"', page.html)[1])]
    assert (min(heights), max(heights)) == (0, 100)
    assert len(page.html) < 200_000
    assert "in 14,999 spans" in page.part("gaps")


def test_a_long_ranking_keeps_its_ends_and_sums_the_rest(tmp_path):
    names = [f"s{n}" for n in range(60)]
    stage = Stage(make_event(dict.fromkeys(names, 0.01)), names=names)
    for n, name in enumerate(names):
        stage.do(Buy(stage.yes(n, strategy=name), price=0.42, shares=10 + n), by=name)

    *rows, (_, total) = Page(saved(stage, tmp_path)).rows("strategies").items()
    assert [name for name, _ in rows] == [*names[:25], "10 others", *names[35:]]
    assert sum(cells[0] for _, cells in rows) == total[0] == stage.state.ledger.unrealized


def test_gaps_are_downtime_after_a_stop_or_a_kill_and_books_broken_while_running(tmp_path):
    def phases(*names, at):
        return [PhaseChange(Phase(name), T0 + at) for name in names]

    def broken(books, at):
        return Sample(T0 + at, 0, 0, 8, books)

    first = [*phases("starting", "running", at=0), broken(1, 10), broken(3, 15), broken(0, 20), broken(2, 50)]
    second = [*phases("starting", "running", at=120), broken(0, 121), Alert("code", "text", T0 + 180)]
    third = [*phases("starting", at=3780), broken(8, 3790), *phases("running", at=3795)]
    stop = [*phases("draining", "stopped", at=59), *phases("stopped", at=60)]
    page = Page(stored(tmp_path, *first, *stop, *second, *third))
    assert page.rows("gaps") == {
        "2030-01-01 12:00:10": ["10 s", "Up to 3 of 8 books missing or untrusted"],
        "2030-01-01 12:00:50": ["10 s", "Up to 2 of 8 books missing or untrusted"],
        "2030-01-01 12:01:00": ["1 min", "Stopped"],
        "2030-01-01 12:03:00": ["1 h", "Killed at or after this time"],
        "2030-01-01 13:03:10": ["5 s", "Up to 8 of 8 books missing or untrusted"],
    }


def test_feeds_that_close_with_a_stop_are_no_gap(tmp_path):
    records = PhaseChange(Phase.RUNNING, T0), Sample(T0 + 60, 0, 0, 8, 8), PhaseChange(Phase.STOPPED, T0 + 60)
    assert Page(stored(tmp_path, *records, lag=0.01)).rows("gaps") == {}


@pytest.mark.parametrize(
    ("mode", "counts", "scope"), [("live", {}, "latest run"), ("backtest", {"books_mended": 7}, "whole backtest")]
)
def test_the_funnel_and_the_mended_books_are_shown_with_what_they_cover(tmp_path, mode, counts, scope):
    run_counters = RunCounters(2, 2, {"evaluations": 1200, "skipped: <too dear>": 9, "max_order": 4}, counts, {})
    page = Page(stored(tmp_path, PhaseChange(Phase.RUNNING, T0), run_counters, mode=mode))
    shown = {"evaluations": ["1,200"], "admitted": ["0"], "<too dear>": ["9"], "max order": ["4"]}
    assert page.rows("funnel").items() >= shown.items()
    assert page.rows("feed")["books mended"] == [str(counts.get("books_mended", 0))]
    assert scope in page.part("funnel")


def test_the_commands_read_the_settings_store_before_it_exists_and_while_it_is_in_use(tmp_path):
    (tmp_path / "pm-engine.toml").write_text('[[strategy]]\nuse = "dip"')
    assert run("report", cwd=tmp_path).stdout == "Wrote report.html\n"
    assert run("export", "fills.csv", cwd=tmp_path).stdout == "Wrote 0 rows to fills.csv\n"
    assert "No results yet" in (tmp_path / "report.html").read_text()

    (folder := tmp_path / "data").mkdir()  # so neither command made it
    stage = Stage()
    stage.do(Buy(stage.yes(), price=0.42, shares=10))
    with open_store(saved(stage, folder), "paper"):
        assert run("report", cwd=tmp_path).returncode == 0
        assert run("export", "fills.csv", "--store", ".", cwd=folder).stdout == "Wrote 1 row to fills.csv\n"
    assert "A test event" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("report --store typo", "holds no pm-engine.db"),
        ("report --store . --out pm-engine.db", "must end in .html"),
        ("report --store .", "cannot be opened"),
        ("export fills.csv --store .", "cannot be opened"),
    ],
)
def test_mistakes_are_refused_and_write_nothing(tmp_path, arguments, cause):
    database_in(tmp_path).write_text("not a database " * 100)
    result = run(*arguments.split(), cwd=tmp_path)
    assert (result.returncode, cause in result.stderr) == (78, True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["not a database " * 100]


def test_income_and_transfers_lead_from_the_opening_cash_to_the_equity(tmp_path):
    rig = CashRig().start()
    rig.buy(100)
    rig.wait(60)
    rig.pay(30, lag=900)
    rig.wait(720)
    rig.transfer(-200)
    rig.wait(1440)
    with closing(sqlite3.connect(database_in(tmp_path))) as copy:
        rig.connection.backup(copy)

    assert {name: amount / MICRO for name, (amount,) in Page(tmp_path).rows("income").items()} == {
        "Trading profit": -1,
        "Reward income": 30,
        "Profit with income": 29,
        "Opening cash": 1000,
        "Withdrawals": -200,
        "Equity": 829,
    }
    assert "<time>2030-01-01 12:23:31 UTC" in Page(tmp_path).html  # when the withdrawal was entered, not first seen
    rows = [(row["kind"], row["cash_flow"], row["realized"], row["transaction_hash"]) for row in exported(tmp_path)]
    assert rows == [
        ("fill", -40, 0, None),
        ("reward", 30, 0, rig.rows[0][1].transaction),
        ("withdrawal", -200, 0, None),
    ]
