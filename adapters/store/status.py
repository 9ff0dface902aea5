"""Reads the committed state, whether or not an engine is running. It imports little, to answer quickly."""

import json
import sqlite3
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pm_engine.adapters.store.folder import engine_runs_in, reading
from pm_engine.engine.amounts import CENT, micros, plain, worth

LATEST_ORDERS = 50
LATEST_ALERTS = 5
LATEST_OPERATIONS = 20
LATEST_CASH_ENTRIES = 5
INCOME_KINDS = ("reward", "maker_rebate", "taker_rebate", "yield")

SHOWN_ORDERS = f"""rowid in (select rowid from orders where open
    union all select * from (select rowid from orders where not open order by rowid desc limit {LATEST_ORDERS}))"""
SHOWN_OPERATIONS = f"""rowid in (select rowid from operations where open union all select * from (
    select rowid from operations where not refused order by rowid desc limit {LATEST_OPERATIONS}))"""
SHOWN_ALERTS = f"seq in (select seq from outbox where kind = 'alert' order by seq desc limit {LATEST_ALERTS})"
UNREAD_TABLES = ("signals", "fills", "disposals", "events", "strategy_states", "skips", "samples", "markouts")
# Of the tables that grow with history. These conditions are put to a store of any format.
ROWS_NEEDED = {
    "orders": SHOWN_ORDERS,
    "operations": SHOWN_OPERATIONS,
    "outbox": SHOWN_ALERTS,
    "positions": "rowid in (select rowid from positions where closed_at is null)",
    "stops": "active",
    **dict.fromkeys(UNREAD_TABLES, "false"),
    **dict.fromkeys(("packs", "packed_markets", "packed_orders", "packed_entries"), "false"),
    **dict.fromkeys(("notes", "fills_told", "movements", "booked_transactions", "strategy_samples"), "false"),
}

QUERIES = {
    "meta": "select key, value from meta",
    "halts": "select * from halts where active order by at",
    "entry_bans": "select * from entry_bans where active order by at",
    "positions": """select positions.*, markets.state as market, json_extract(body, '$.obstacle') as obstacle
        from positions left join markets on markets.id = positions.market_id left join redemptions using (market_id)
        where closed_at is null and shares != 0 order by opened_at""",
    "stops": "select * from stops where active",
    "orders": f"select * from orders where {SHOWN_ORDERS} order by rowid",
    "operations": f"select open, body from operations where {SHOWN_OPERATIONS} order by rowid",
    "cash_entries": f"select * from cash_entries where cash != 0 order by id desc limit {LATEST_CASH_ENTRIES}",
    "alerts": f"select body from outbox where {SHOWN_ALERTS} order by seq desc",
}


def read_status(folder: Path, mode: str, opening_cash: int) -> dict[str, Any]:
    """The report of `pm-engine status`. `mode` and `opening_cash` are used only if there is no store yet."""
    with reading(folder, ROWS_NEEDED) as connection:
        rows = {name: connection.execute(sql).fetchall() if connection else [] for name, sql in QUERIES.items()}
    meta = {row["key"]: json.loads(row["value"]) for row in rows["meta"]}
    mode = meta.get("mode", mode)
    operations = [{**json.loads(row["body"]), "open": bool(row["open"])} for row in rows["operations"]]
    splitting = sum(each["shares"] for each in operations if each["open"] and each["kind"] == "split")
    account = meta.get("account", {})
    run_counters = meta.get("vitals", {})
    leftovers = meta.get("leftovers", {}).get("shares", {})
    stops = {(row["token_id"], row["strategy"]): _stop(row) for row in rows["stops"]}
    for_limits = run_counters.get("open_profit_for_limits")
    paused = {pause["strategy"]: pause["cause"] for pause in meta.get("pauses", {}).get("paused", ())}
    phase = meta.get("phasechange", {}).get("phase", "stopped")
    died = False
    if not engine_runs_in(folder):
        phase, died = "stopped", phase != "stopped" and mode != "backtest"
    elif phase == "stopped":  # that of the last run: this one has stored none yet
        phase = "starting"
    return {
        "mode": mode,
        "phase": phase,
        "died": died,
        "halts": [halt["kind"] for halt in rows["halts"]],
        "halt_causes": {halt["kind"]: halt["cause"] for halt in rows["halts"]},
        "entry_bans": [{key: ban[key] for key in ("token_id", "label", "cause")} for ban in rows["entry_bans"]],
        "paused": paused,
        **_cash({"opening_cash": opening_cash} | account),
        "cash_entries": [_cash_entry(row) for row in reversed(rows["cash_entries"])],
        "estimated_rewards": None if mode == "live" else plain(_estimated_rewards(meta)),
        "reserved": plain(sum(order["reserved"] for order in rows["orders"]) + splitting),
        "realized_pnl": plain(account.get("realized", 0)),
        "unrealized_pnl": plain(sum(map(_unrealized, rows["positions"]))),
        "unrealized_pnl_for_limits": None if for_limits is None else plain(for_limits),
        "fees": plain(account.get("fees", 0)),
        "fills": account.get("fills", 0),
        "strategies": _strategies(account.get("realized_by", {}), rows["positions"]),
        "strategy_status": {
            each["name"]: _strategy_status(each, paused) for each in run_counters.get("strategies", ())
        },
        "positions": [
            _position(row, leftovers, stops.get((row["token_id"], row["strategy"]))) for row in rows["positions"]
        ],
        "orders": [_order(row) for row in rows["orders"]],
        "operations": list(map(_operation, operations)),
        **(_outside(meta["outside"]) if "outside" in meta else {}),
        "books": {"trusted": run_counters.get("trusted_books", 0), "followed": run_counters.get("books", 0)},
        "quotes": run_counters.get("quotes"),
        "funnel": run_counters.get("funnel", {}),
        "counts": run_counters.get("counts", {}),
        "alerts": [_alert(json.loads(row["body"])) for row in reversed(rows["alerts"])],
    }


def _cash(account: dict[str, Any]) -> dict[str, Any]:
    """The cash, and the parts that add up to it."""
    entered = Counter(account.get("entered", {}))
    flow = account.get("cash_flow", 0)
    unexplained = account.get("unexplained", 0)
    rounding = account.get("rounding", 0)
    return {
        "cash": plain(account["opening_cash"] + entered.total() + flow + unexplained),
        "opening_cash": plain(account["opening_cash"]),
        "deposits": plain(entered["deposit"]),
        "withdrawals": plain(-entered["withdrawal"]),
        "income": plain(sum(entered[kind] for kind in INCOME_KINDS)),
        "income_by_kind": {kind: plain(entered[kind]) for kind in INCOME_KINDS},
        "trading_flow": plain(flow),
        "outside_flow": plain(entered["outside"]),
        "unexplained": plain(unexplained - rounding),
        "rounding": plain(rounding),
    }


def _cash_entry(row: sqlite3.Row) -> dict[str, Any]:
    return {
        **{key: row[key] for key in ("id", "kind", "transaction_hash", "correction")},
        "cash": plain(row["cash"]),
        "at": _time(row["at"]),
    }


def _estimated_rewards(meta: dict[str, Any]) -> int:
    estimate = meta.get("reward_estimate", {})
    return int(estimate.get("earlier_days", 0) + estimate.get("today", 0))


def _strategies(realized: dict[str, int], positions: list[sqlite3.Row]) -> dict[str, dict[str, str]]:
    return {
        name: {
            "realized_pnl": plain(amount),
            "unrealized_pnl": plain(sum(_unrealized(row) for row in positions if row["strategy"] == name)),
            "cost": plain(sum(row["cost"] for row in positions if row["strategy"] == name)),
        }
        for name, amount in realized.items()
    }


def _strategy_status(stored: dict[str, Any], paused: dict[str, str]) -> dict[str, Any]:
    """As the engine last stored it, but for the pause, which a command may have changed since."""
    return {
        **stored["diagnosis"],
        "paused": stored["name"] in paused,
        "exposure": plain(stored["exposure"]),
        "budget": stored["budget"] and plain(stored["budget"]),
        **{key: stored[key] for key in ("events", "funnel", "last_minute", "hooks", "errors", "last_error")},
    }


def _unrealized(position: sqlite3.Row) -> int:
    return worth(position["shares"], position["mark"]) - int(position["cost"])


def _stop(row: sqlite3.Row) -> dict[str, Any]:
    """`leaving` says why it has fired, or who asked for the exit. An exit has no price to fire at."""
    return {"below": plain(micros(row["below"])) if row["below"] else None, "leaving": row["latched"] or None}


def _position(row: sqlite3.Row, leftovers: dict[str, int], stop: dict[str, Any] | None) -> dict[str, Any]:
    return {
        **{key: row[key] for key in ("id", "token_id", "strategy", "label", "market")},
        "redeemable": row["market"] == "resolved" and row["mark"] > 0,
        "too_small_to_sell": 0 < row["shares"] <= leftovers.get(row["id"], CENT - 1),
        "stop": stop,
        "obstacle": row["obstacle"] or None,
        **{key: plain(row[key]) for key in ("shares", "cost", "mark")},
        "sellable": plain(row["shares"] - row["unsettled"]),
        "unrealized_pnl": plain(_unrealized(row)),
    }


def _order(row: sqlite3.Row) -> dict[str, Any]:
    texts = ("id", "token_id", "strategy", "label", "side", "order_type", "role", "state", "reason", "detail")
    return {
        **{key: row[key] for key in texts},
        **{key: plain(row[key]) for key in ("price", "shares", "filled")},
        "open": bool(row["open"]),
        "created_at": _time(row["created_at"]),
    }


def _operation(stored: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": stored["signal_id"],
        **{key: stored[key] for key in ("kind", "strategy", "label", "state", "open", "detail", "transactions")},
        **{key: plain(stored[key]) for key in ("shares", "cash", "fee", "realized")},
        "by_hand": stored["hook"] == "by hand",
        "created_at": _time(stored["created_at"]),
    }


def _outside(outside: dict[str, Any]) -> dict[str, Any]:
    amounts = ("price", "shares", "matched")
    labels = outside.get("labels", {})
    return {
        "holdings_check": outside["check"],
        "outside_shares": {token_id: plain(shares) for token_id, shares in outside["shares"].items()},
        "outside_labels": labels,
        "outside_orders": [
            {
                **{key: order[key] for key in ("order_id", "token_id", "side")},
                **{key: plain(order[key]) for key in amounts},
                "label": labels.get(order["token_id"]),
            }
            for order in outside["orders"]
        ],
    }


def _alert(alert: dict[str, Any]) -> dict[str, str]:
    return {"at": _time(alert["at"]), "code": alert["code"], "text": alert["text"]}


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
