"""Turns the reply to a submit or a cancel into reports.

An order is reported as rejected only if the reply proves that the venue did not take it, since a rejection frees its
money. Any reply that is unclear or not understood is reported as no reply, and the order is reconciled later.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec

from pm_engine.adapters.polymarket.http import LONGEST_RETRY_AFTER_SECONDS, HttpReply
from pm_engine.adapters.polymarket.session import denial
from pm_engine.engine.amounts import parse_micros, plain
from pm_engine.engine.records.alerts import AlertCode
from pm_engine.engine.records.orders import Order, Side
from pm_engine.engine.records.reports import (
    Denied,
    OrderEnded,
    OrderMoved,
    OrderSeen,
    RateLeft,
    RateLimited,
    Rejection,
    Report,
    Restricted,
    TierNamed,
    VenueNotice,
)

NO_FUNDS = "not enough balance"
UNCLEAR = ("context canceled", "timed out", "deadline exceeded", "match delayed")
# The venue's own failures. One order gets them with a 500, but a batch gets them in the form of a refusal.
SYSTEM_ERRORS = (
    "could not run the execution",
    "could not insert order",
    "error delaying the order",
    "rounding issues",
    "discrepancy greater than allowed",
)
# An immediate order met nothing. These come under a 500 as well as under a 400.
NO_MATCH = ("no matching orders", "no orders found to match", "couldn't be fully filled", "filled or killed")
NEEDS_OPERATOR = ("api key", "not allowed", "version", "signature", "invalid amounts")
EOA_ADVICE = (
    "Unless it has allowlisted it, Polymarket takes no orders from a key's own address. "
    "Deposit on polymarket.com, remove wallet.type, and set a new data_dir"
)
# Refusals that concern every order: their words, what they deny, and what to do.
DENIALS: tuple[tuple[str, Literal["orders", "account"], str], ...] = (
    ("maker address not allowed", "account", EOA_ADVICE),
    ("banned", "account", "Ask Polymarket's support"),
    ("has to be the owner of the api key", "account", "Run `pm-engine doctor`"),
    ("has to be the address of the api key", "account", "Run `pm-engine doctor`"),
    ("closed only", "orders", "The account may only sell. Ask Polymarket's support"),
    ("restricted in your region", "orders", "Run `pm-engine doctor`"),
)
POST_ONLY = "the venue takes only post-only orders"
TRY_AGAIN_AFTER_SECONDS = 5
_HELD_BACK = re.compile(r"balance: (\d+), sum of active orders: (\d+), sum of matched orders: (\d+)")

_TOKENS = re.compile(r"-?[0-9]{1,9}(\.[0-9]{1,9})?")
_BALANCE = re.compile(r"balance: (\d{1,20})\b")
_IN_ORDERS = re.compile(r"sum of (?:active|matched) orders: (\d{1,20})\b")


def after_submit(orders: Sequence[Order], reply: HttpReply, scrub: Callable[[str], str]) -> list[Report]:
    body = _body(reply, scrub)
    error = _error(body)
    if refusal := _request_refusal(reply, body, "orders"):
        cause = Rejection.OTHER if isinstance(refusal, Denied) else Rejection.UNAVAILABLE
        return [refusal, *(OrderMoved(order.id, "rejected", _describe(refusal), cause) for order in orders)]
    if reply.status in (400, 404, 422) and error and (len(orders) == 1 or "duplicated" not in error.lower()):
        return [report for order in orders for report in _refusal(order, error)]
    if reply.status == 500 and len(orders) == 1 and _found_no_match(orders[0], error):
        return [OrderMoved(orders[0].id, "rejected", error, Rejection.LOST_RACE)]
    if reply.status == 500 and _says(error, *UNCLEAR, *SYSTEM_ERRORS):  # understood, though it proves nothing
        return [OrderMoved(order.id, "no_reply", error) for order in orders]
    results = body if isinstance(body, list) else [body]
    if reply.status == 200 and len(results) == len(orders) and all(isinstance(result, dict) for result in results):
        reports: list[Report] = []
        for order, result in zip(orders, results, strict=True):
            reports += _read_result(order, result)
        return reports
    what = f"HTTP {reply.status}" + (f" ({error})" if error else "")
    return [report for order in orders for report in _not_understood(order, what)]


def after_cancel(orders: Sequence[Order], reply: HttpReply, scrub: Callable[[str], str]) -> list[Report]:
    """The reports of a cancel's reply. It says nothing of fills, so a cancelled order still awaits its count."""
    body = _body(reply, scrub)
    if refusal := _request_refusal(reply, body, "cancels"):
        return [refusal]
    answer = body if reply.status == 200 and isinstance(body, dict) else {}
    cancelled = answer.get("canceled")
    others = answer.get("not_canceled")
    done = {order_id_of(str(order_id)) for order_id in cancelled} if isinstance(cancelled, list) else set()
    reasons = {order_id_of(key): str(text) for key, text in others.items()} if isinstance(others, dict) else {}
    reports: list[Report] = []
    for order in orders:
        if order.id in done:
            reports.append(OrderEnded(order.id, "cancelled", None))
        else:
            reason = reasons.get(order.id, f"the cancel got HTTP {reply.status}")
            reports.append(OrderMoved(order.id, "cancel_unclear", reason))
    return reports


def rate_reports(reply: HttpReply, what: Literal["orders", "cancels"]) -> list[Report]:
    """What the reply's headers say of the rate limit. Any of them may be missing, and one that is odd is ignored."""
    reports: list[Report] = []
    if tier := reply.headers.get("Poly-RateLimit-Tier", "").strip().lower():
        reports.append(TierNamed(tier))
    if _TOKENS.fullmatch(remaining := reply.headers.get("Poly-RateLimit-Remaining", "").strip()):
        reports.append(RateLeft(what, float(remaining)))
    if reply.headers.get("Poly-RateLimit-Warning", "").strip().lower() == "true":  # it was over, and let through
        reports.append(RateLeft(what, 0))
    return reports


def order_id_of(text: str) -> str:
    return "0x" + text.lower().removeprefix("0x")


def _read_result(order: Order, result: dict[str, Any]) -> list[Report]:
    """The reports of one order's part of a reply with HTTP 200."""
    status = str(result.get("status") or "").lower()
    error = _error(result)
    taken = status in ("live", "matched", "delayed")
    if status in ("canceled", "cancelled") and order_id_of(str(result.get("orderID"))) == order.id:
        return [OrderEnded(order.id, "cancelled", None, error or "the venue cancelled it at once")]  # it may have fills
    if error and not taken:  # `success` is true on refusals too
        return _refusal(order, error)
    if status == "unmatched":  # sources differ on whether it rests
        return [OrderMoved(order.id, "no_reply", "the venue answered unmatched")]
    if error or not taken or result.get("success") is not True or order_id_of(str(result.get("orderID"))) != order.id:
        return _not_understood(order, f"status {status!r}, error {error!r} and id {str(result.get('orderID'))[:12]!r}")
    try:
        matched = parse_micros(result.get("takingAmount" if order.side is Side.BUY else "makingAmount") or 0)
    except ValueError:
        matched = 0
    if status == "matched" and not order.order_type.rests:
        return [OrderEnded(order.id, "filled", matched or None, "nothing more was on offer at that price")]
    return [OrderSeen(order.id, matched if status == "matched" else 0, resting=status != "delayed")]


def _refusal(order: Order, error: str) -> list[Report]:
    """The reports of one order's error text. Not every error proves that the order was refused."""
    text = error.lower()
    if "duplicated" in text:  # an earlier copy arrived
        return [OrderSeen(order.id)]
    if _says(error, *UNCLEAR, *SYSTEM_ERRORS):
        return [OrderMoved(order.id, "no_reply", error)]
    if "post-only mode" in text:  # a batch is told so order by order, and not for how long
        unavailable = OrderMoved(order.id, "rejected", POST_ONLY, Rejection.UNAVAILABLE)
        return [Restricted("post_only", TRY_AGAIN_AFTER_SECONDS, POST_ONLY), unavailable]
    if _found_no_match(order, error) or "crosses book" in text:
        return [OrderMoved(order.id, "rejected", error, Rejection.LOST_RACE)]
    if "lower than the minimum" in text:
        return [OrderMoved(order.id, "rejected", error, Rejection.TOO_SMALL)]
    if "allowance is not enough" in text:
        advice = "The venue refuses orders for want of an approval. Run `pm-engine approve`."
        return [OrderMoved(order.id, "rejected", error), VenueNotice(AlertCode.APPROVAL_MISSING, advice)]
    if NO_FUNDS in text and order.side is Side.SELL:
        return [OrderMoved(order.id, "rejected", error, balance=_free_shares(text))]
    if NO_FUNDS in text:
        if amounts := _HELD_BACK.search(text):
            balance, active, matched = map(int, amounts.groups())
            error = f"{NO_FUNDS}: the venue deems ${plain(balance - active - matched)} of ${plain(balance)} free"
        return [
            OrderMoved(order.id, "rejected", error),
            VenueNotice(
                AlertCode.NO_FUNDS, f"The venue refuses buys for lack of funds. {error}. Run `pm-engine doctor`."
            ),
        ]
    rejected = OrderMoved(order.id, "rejected", error)
    for words, scope, advice in DENIALS:
        if words in text:
            cause = f"{error.rstrip('.')}. {advice}"
            return [
                Denied(f"the venue says: {cause}", scope),
                rejected,
                VenueNotice(AlertCode.ORDERS_REFUSED, f"{cause}."),
            ]
    if _says(error, *NEEDS_OPERATOR):
        return [rejected, VenueNotice(AlertCode.ORDERS_REFUSED, f"{error}. Run `pm-engine doctor`.")]
    return [rejected]


def _free_shares(text: str) -> int | None:
    """What a refusal for want of shares says could be sold. Not every form of it lists what orders hold."""
    if (balance := _BALANCE.search(text)) is None:
        return None
    return max(int(balance[1]) - sum(map(int, _IN_ORDERS.findall(text))), 0)


def _found_no_match(order: Order, error: str) -> bool:
    """Whether an immediate order found nothing to match. For an order that can rest, these words prove nothing."""
    return not order.order_type.rests and _says(error, *NO_MATCH) and not _says(error, *UNCLEAR)


def _says(error: str, *phrases: str) -> bool:
    return any(phrase in error.lower() for phrase in phrases)


def _not_understood(order: Order, what: str) -> list[Report]:
    text = (
        f"An order was answered with {what}, which does not say whether it was placed. "
        "Its money stays reserved while the engine finds out."
    )
    return [OrderMoved(order.id, "no_reply", what), VenueNotice(AlertCode.ANSWER_NOT_UNDERSTOOD, text)]


def _request_refusal(reply: HttpReply, body: Any, what: Any) -> Denied | RateLimited | Restricted | None:
    """Why the whole request was turned away before any order in it was looked at. None if it was not."""
    hint = body.get("retry_after_seconds") if isinstance(body, dict) else None
    wait = reply.retry_after
    if not wait and isinstance(hint, int | float) and hint > 0:
        wait = min(hint, LONGEST_RETRY_AFTER_SECONDS)
    text = f"{body.get('code', '')} {_error(body)}".lower() if isinstance(body, dict) else ""
    if cause := denial(reply):
        return Denied(cause, "orders" if what == "orders" else "requests")
    if reply.status == 429:
        return RateLimited(what, wait or 1)
    if reply.status == 425:
        return Restricted("nothing", wait or TRY_AGAIN_AFTER_SECONDS, "the venue's matching engine is restarting")
    if reply.status == 503 and ("post_only" in text or "post-only" in text):
        return Restricted("post_only", wait or TRY_AGAIN_AFTER_SECONDS, POST_ONLY)
    if reply.status == 503 and ("cancel-only" in text or "disabled" in text):
        allows: Any = "cancels" if what == "orders" else "nothing"
        return Restricted(allows, wait or TRY_AGAIN_AFTER_SECONDS, "the venue has disabled trading")
    return None


def _describe(refusal: Denied | RateLimited | Restricted) -> str:
    return "the venue's rate limit" if isinstance(refusal, RateLimited) else refusal.detail


def _body(reply: HttpReply, scrub: Callable[[str], str]) -> Any:
    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return [clean(item) for item in value]
        return scrub(value) if isinstance(value, str) else value

    try:
        return clean(msgspec.json.decode(reply.body))
    except (ValueError, RecursionError):
        return None


def _error(body: Any) -> str:
    return str(body.get("error") or body.get("errorMsg") or "") if isinstance(body, dict) else ""
