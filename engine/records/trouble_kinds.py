"""For every code: whether it is a lasting trouble or a past event, how severe it is, and what a person is told.

A lasting one needs a rule in `trading/troubles/` that says when it holds. Tests fail for a code with no row or no rule.
"""

import attrs

from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.troubles import Severity, StateCode, Trouble, TroubleCode


@attrs.frozen
class Lasting:
    """A trouble that is shown for as long as it holds. Its title is in the present tense."""

    severity: Severity
    title: str
    advice: str
    activity: str = ""  # what the engine is said to be doing meanwhile, if "Trading" would mislead


@attrs.frozen
class Past:
    """An event that is over once it has happened. Its title is in the past tense."""

    severity: Severity
    title: str
    advice: str = ""  # one with advice is shown until it is dismissed. The rest are only in the list of alerts


_DOCTOR = "If it lasts, run `pm-engine doctor`."
_BETTER_NODE = "If it lasts, set `rpc_url` to a better node."
_NETWORK = "Check the network and Polymarket's status. The engine connects again by itself."

# The most severe first. That is the order in which troubles are listed, and the first with an activity names it.
# Whoever is woken by a halt needs to know whether stops still sell, and what to type, so its advice says both.
LASTING: dict[TroubleCode, Lasting] = {
    StateCode.HALTED: Lasting(
        "critical",
        "The engine is halted",
        "No order is sent, not even a stop's. To lift it: pm-engine resume LifecycleHalt",
        "Halted",
    ),
    StateCode.KILL_SWITCH: Lasting(
        "critical",
        "The kill switch has tripped",
        "Buying has stopped, and exits go on. To risk max_loss again: pm-engine resume PnlKillSwitch",
        "Not buying",
    ),
    StateCode.ACCESS_DENIED: Lasting(
        "critical",
        "The venue is turning the engine away",
        "Buying has stopped, and exits may fail too. The halt ends by itself once the cause is gone. "
        "Run: pm-engine doctor",
        "Not buying",
    ),
    AlertCode.OTHER_STORE: Lasting(
        "critical",
        "Another store has traded this wallet",
        "If a second engine is running, stop it. If `data_dir` was lost or replaced, "
        "put the right one back or run `pm-engine adopt --all`. Then run `pm-engine resume`.",
        "Not buying",
    ),
    AlertCode.DISK_LOW: Lasting(
        "critical",
        "The store's disk is nearly full",
        "Free some space on it. Buying then resumes by itself.",
        "Not buying",
    ),
    AlertCode.ORDER_NEEDS_OPERATOR: Lasting(
        "critical",
        "The venue's records cannot tell what became of an order",
        "Its money stays reserved. Look it up on Polymarket. If it filled, wait: the fill is booked once the venue "
        "lists the trade. If it did not, resolve it as gone or live (`pm-engine resolve`).",
    ),
    AlertCode.EXIT_BLOCKED: Lasting(
        "critical",
        "An exit is blocked",
        "Remove the cause if you can. `pm-engine exit` overrides a stop's terms, and `--take-back` ends your own exit. "
        "To accept a bid far below the market, sell on Polymarket yourself.",
    ),
    AlertCode.BLIND_EXIT: Lasting(
        "critical", "A stop is selling with no book", "Check the network, and the price on Polymarket."
    ),
    AlertCode.STRATEGY_HELD: Lasting(
        "critical",
        "A strategy is held back",
        "Its stops still work, but none of its hooks run. Change its file and restart, or run `pm-engine resume` to "
        "try it again as it is.",
    ),
    AlertCode.RECONCILE_FAILED: Lasting(
        "error",
        "Nothing trades, not even a stop",
        "Run `pm-engine doctor`, and watch your positions on Polymarket.",
        "Not trading",
    ),
    AlertCode.HEARTBEAT_FAILED: Lasting(
        "error",
        "The venue does not answer",
        f"Orders may not arrive, and the venue may cancel those that rest. {_DOCTOR}",
        "Venue not answering",
    ),
    StateCode.NO_PRICES: Lasting("error", "No prices come from the venue", _NETWORK, "No prices"),
    AlertCode.TRADE_UNREADABLE: Lasting(
        "error",
        "One of the wallet's trades cannot be read",
        "Buying has stopped, and exits go on. Upgrade pm-engine, and report it if that does not help.",
        "Not buying",
    ),
    AlertCode.HISTORY_UNREAD: Lasting("error", "The wallet's earlier trades cannot be read", _DOCTOR, "Not buying"),
    StateCode.ACCOUNT_UNKNOWN: Lasting(
        "error", "The engine gets no news of its orders and fills", _NETWORK, "Not buying"
    ),
    StateCode.SOME_PRICES_MISSING: Lasting("error", "A market feed is down", _NETWORK, "Prices missing"),
    AlertCode.SWEEP_FAILED: Lasting("error", "Our orders cannot be checked with the venue", _DOCTOR),
    AlertCode.CANCEL_STUCK: Lasting(
        "error",
        "An order cannot be cancelled",
        "Check Polymarket's status, and cancel the order on Polymarket yourself.",
    ),
    AlertCode.ORDERS_REFUSED: Lasting(
        "error", "The venue refuses our orders", "Run `pm-engine doctor`. If it finds nothing, upgrade pm-engine."
    ),
    AlertCode.NO_FUNDS: Lasting(
        "error",
        "The venue sees less cash than the engine does",
        "Deposit, cancel buys that you placed by hand, or run `pm-engine approve`.",
    ),
    AlertCode.APPROVAL_MISSING: Lasting(
        "error", "The wallet lacks an approval", "Run `pm-engine approve`. Buying then resumes by itself."
    ),
    AlertCode.HEARTBEAT_SHARED: Lasting(
        "error",
        "Another process uses the engine's API key",
        "Stop the other process. Only one engine may run on a key.",
    ),
    AlertCode.STRATEGY_FAILED: Lasting(
        "error", "A strategy has raised an error", "Its stops go on. Fix the line that raised it, and restart."
    ),
    AlertCode.INPUT_HUNG: Lasting(
        "error",
        "An input hangs",
        "Give its request a timeout, and restart. Meanwhile its strategy reads the last value, or none.",
    ),
    AlertCode.FEED_DOWN: Lasting("error", "A feed is down", _NETWORK),
    AlertCode.FEED_REFUSED: Lasting(
        "error", "A feed is not available", "Correct the cause, and restart. `pm-engine doctor` tests each feed."
    ),
    AlertCode.CANNOT_REDEEM: Lasting(
        "error",
        "Winnings cannot be redeemed",
        "Give the wallet what it lacks, such as gas or an approval. The engine checks again every 30 s.",
    ),
    AlertCode.REDEMPTION_FAILED: Lasting(
        "error",
        "A redemption is failing",
        "Run `pm-engine doctor`, fix what it finds, and then run `pm-engine redeem`.",
    ),
    AlertCode.PAYOUT_MISSING: Lasting(
        "error", "A payout is missing", "Look for the payout in the wallet's history on Polymarket."
    ),
    AlertCode.OPERATION_STUCK: Lasting(
        "error", "A transaction is stuck", "Fix the cause if you can. The engine keeps checking on the transaction."
    ),
    AlertCode.ALERTS_UNDELIVERED: Lasting(
        "error", "Alerts are not being delivered", "Check the destination with `pm-engine doctor`."
    ),
    StateCode.VENUE_RESTRICTED: Lasting(
        "warning",
        "The venue is holding orders back",
        "You need do nothing. Exits wait until it takes orders again, and resting orders may fill.",
        "Venue restricted",
    ),
    StateCode.DRAINED: Lasting(
        "warning", "Drained", "Buying has stopped, and exits go on. To buy again: pm-engine resume", "Drained"
    ),
    StateCode.LOSS_PAUSE: Lasting(
        "warning", "Buying is paused by a loss", "If the loss lasts 30 s, a halt is set. Exits go on.", "Buying paused"
    ),
    StateCode.BOOKS_UNTRUSTED: Lasting(
        "warning", "Most order books are out of date", "If it lasts, check the network.", "Prices missing"
    ),
    StateCode.ORDER_UNKNOWN: Lasting(
        "warning",
        "An order is unknown",
        "You need do nothing yet. The engine is asking the venue, and the order's money stays reserved.",
    ),
    AlertCode.CANCEL_FILL_DIVERGENCE: Lasting(
        "warning",
        "An order's fills are not all listed",
        "You need do nothing yet. The trades usually appear soon, and the order's money stays reserved.",
    ),
    AlertCode.TRADE_UNSETTLED: Lasting(
        "warning",
        "A trade is slow to settle",
        "Wait, and check Polymarket's status. Its shares cannot be sold or paid out until it does.",
    ),
    AlertCode.MARKET_OVER_LIMIT: Lasting(
        "warning",
        "A market is past max_market",
        "Sell some of it, or accept the risk. Meanwhile a buy there is allowed only if it pairs Yes with No.",
    ),
    AlertCode.DISPUTED: Lasting(
        "warning", "A result is disputed", "You need do nothing. The payout will come later, and the result may change."
    ),
    StateCode.AWAITING_AUTO_REDEEM: Lasting(
        "warning",
        "Winnings wait for Polymarket to redeem them",
        "Check that auto-redeem is on for this wallet on Polymarket.",
    ),
    StateCode.RTDS_SILENT: Lasting("warning", "Stops have only one source of trades", _NETWORK),
    AlertCode.INPUT_FAILED: Lasting(
        "warning", "An input is failing", "Fix the function, or its source. Its strategy reads the last value, or none."
    ),
    AlertCode.INPUT_QUIET: Lasting(
        "warning", "A stream is silent", "Check its source. Give its socket a timeout, so that it is started again."
    ),
    AlertCode.HOOKS_BEHIND: Lasting(
        "warning", "Strategies are falling behind", "Make the hooks quicker, follow fewer markets, or use shards."
    ),
    AlertCode.QUOTES_BEHIND: Lasting(
        "warning", "Quotes wait for the rate limit", "Quote fewer markets or levels, or move them less often."
    ),
    AlertCode.DISCOVERY_FAILED: Lasting(
        "warning", "The listings cannot be read", "New markets are missed meanwhile. Try `pm-engine markets`."
    ),
    AlertCode.EMPTY_UNIVERSE: Lasting("warning", "No market matches", "Check `[universe]` with `pm-engine markets`."),
    AlertCode.UNREADABLE_LISTING: Lasting(
        "warning", "Some listings are skipped", "To trade those markets, try a newer pm-engine."
    ),
    AlertCode.CLOCK_OFFSET: Lasting("warning", "This machine's clock is wrong", "Turn on time synchronisation (NTP)."),
    AlertCode.CASH_UNREAD: Lasting("warning", "The wallet's cash cannot be read", _DOCTOR),
    AlertCode.INCOME_UNREAD: Lasting(
        "warning", "Income cannot be read", "If it lasts, check `data_url` and `rpc_url`."
    ),
    AlertCode.HOLDINGS_UNCHECKED: Lasting("warning", "The wallet's shares cannot be checked", _BETTER_NODE),
    AlertCode.SETTLEMENT_UNREAD: Lasting("warning", "Settlement waits for the chain", _BETTER_NODE),
    AlertCode.VERDICTS_UNREAD: Lasting(
        "warning", "Proposed results cannot be read", "Payouts are not affected. If it lasts, check `data_url`."
    ),
    StateCode.ENTRY_BANS: Lasting(
        "warning", "What you exited is not bought again", "`pm-engine resume` allows it again."
    ),
}

PAST: dict[AlertCode, Past] = {
    AlertCode.RUN_DIED: Past(
        "error", "The last run did not shut down cleanly", "Read the end of that run's log for the cause."
    ),
    AlertCode.HOLDINGS_MISMATCH: Past(
        "error",
        "The wallet's shares differed from the ledger's",
        "If you traded on Polymarket yourself, this is expected. "
        "Otherwise run `pm-engine halt` and read the wallet's history: the key may have leaked.",
    ),
    AlertCode.OPERATION_FAILED: Past("error", "A split, merge or convert failed", "Run `pm-engine doctor`."),
    AlertCode.API_KEY_REPLACED: Past(
        "error", "The API key was replaced", "Cancel on Polymarket any order that is not listed as open here."
    ),
    AlertCode.SHARD_DIED: Past(
        "error", "A worker process ended", "Read the log just before it, and check free memory."
    ),
    AlertCode.RELOAD_FAILED: Past(
        "error", "A reload was refused", "Correct the settings file, or the next start is refused too."
    ),
    AlertCode.DRAIN_DEADLINE: Past("error", "A shutdown left orders open"),
    AlertCode.API_KEY_SHARED: Past(
        "warning",
        "Something else used the API key",
        "If that was you, do nothing. Otherwise read the wallet's history on Polymarket.",
    ),
    AlertCode.ANSWER_NOT_UNDERSTOOD: Past(
        "warning",
        "The engine did not understand an answer of the venue",
        "If it repeats, run `pm-engine drain` and upgrade pm-engine.",
    ),
    AlertCode.UNREADABLE_FRAME: Past(
        "warning", "The engine did not understand a message of the market feed", "If it repeats, upgrade pm-engine."
    ),
    AlertCode.SEQUENCE_RULE: Past("warning", "Book updates came out of sequence", "If it repeats, upgrade pm-engine."),
    AlertCode.SLOW_HOOK: Past("warning", "A hook held up trading", "Do slow work in an `Input`, which has a thread."),
    AlertCode.TRADE_FAILED: Past("warning", "A fill failed and was reversed", "If it repeats, run `pm-engine doctor`."),
    AlertCode.ORDER_CAME_BACK: Past(
        "warning",
        "A finished order was still open at the venue",
        "Check on Polymarket that the engine has now cancelled it.",
    ),
    AlertCode.HISTORY_GAP: Past("warning", "The recording was interrupted", "Check the free space on its disk."),
    AlertCode.TOO_SMALL_TO_SELL: Past("warning", "A remainder was too small to sell"),
    AlertCode.UNMETERED_WORK: Past("warning", "A large batch of records held up trading"),
}

KINDS: dict[str, Lasting | Past] = {code: kind for kinds in (LASTING, PAST) for code, kind in kinds.items()}

HALT_CODES = {
    HaltKind.LIFECYCLE: StateCode.HALTED,
    HaltKind.KILL_SWITCH: StateCode.KILL_SWITCH,
    HaltKind.EXCHANGE_ACCESS: StateCode.ACCESS_DENIED,
    HaltKind.DRAIN: StateCode.DRAINED,
}


def trouble(code: TroubleCode, cause: str, since: float | None, subject: str = "") -> Trouble:
    kind = LASTING[code]
    return Trouble(
        code=code,
        subject=subject,
        severity=kind.severity,
        since=since,
        title=kind.title,
        cause=cause,
        advice=kind.advice,
    )
