"""What the store gives for the view of one strategy."""

import json
import sqlite3
from contextlib import closing

from pm_engine.adapters.store import codec, overview
from pm_engine.adapters.store.folder import database_in
from pm_engine.adapters.store.sqlite import open_store
from pm_engine.engine.records.ledger import Fill
from pm_engine.engine.records.orders import Side
from pm_engine.engine.records.reports import TradeStatus
from pm_engine.engine.records.strategy_status import StrategySample

NAME = "o'brien\" or 1"


def fill(strategy, number, *, maker=False, settlement=TradeStatus.CONFIRMED):
    lineage = dict.fromkeys(("signal_id", "event_id", "market_id", "token_id", "label", "order_id"), strategy)
    terms = {"side": Side.BUY, "price": 1, "shares": 1, "cash": 100, "fee": 3, "maker": maker}
    return Fill(
        **lineage, **terms, strategy=strategy, revision=0, trade_id=str(number), settlement=settlement, at=number
    )


def past(folder, records, name, since=0):
    with open_store(folder, "paper", durable=False):
        pass
    with closing(sqlite3.connect(database_in(folder))) as connection, connection:  # which asks for no fill's order
        for record in records:
            connection.execute(*codec.to_statement(record))
    return {key: json.loads(bytes(raw)) for key, raw in overview.Overview(folder).strategy(name, since).items()}


def test_a_busy_strategy_hides_no_fill_of_a_quiet_one_and_a_failed_fill_is_in_no_total(tmp_path):
    own = [fill(NAME, 1), fill(NAME, 2, maker=True), fill(NAME, 3, settlement=TradeStatus.FAILED)]
    found = past(tmp_path, [*own, *(fill("busy", 10 + n) for n in range(overview.LATEST_ROWS))], NAME)
    assert [each["trade_id"] for each in found["fill"]] == ["1", "2", "3"]
    assert found["totals"] == {"fills": 2, "fees": 6, "traded": 200, "as_maker": 100}


def test_the_curve_is_its_own_and_begins_with_the_profit_that_held_then(tmp_path):
    samples = [StrategySample(NAME, 10, -5), StrategySample(NAME, 40, 7), StrategySample("other", 25, 99)]
    curve = past(tmp_path, [*samples, StrategySample("other", 50, 98)], NAME, since=20)["curve"]
    assert (curve[0], curve[-1], {profit for _, profit in curve}) == ([20, -5], [40, 7], {-5, 7})
