"""Troubles: what is wrong with a running engine now. Each is there for as long as its cause is."""

from enum import StrEnum, auto
from typing import Literal, TypeAlias

import attrs

from pm_engine.engine.records.alerts import Alert, AlertCode

Severity: TypeAlias = Literal["critical", "error", "warning"]


class StateCode(StrEnum):
    """The troubles that raise no alert of their own. The values are public, as those of `AlertCode` are."""

    HALTED = auto()
    KILL_SWITCH = auto()
    ACCESS_DENIED = auto()
    DRAINED = auto()
    LOSS_PAUSE = auto()
    ENTRY_BANS = auto()
    VENUE_RESTRICTED = auto()
    NO_PRICES = auto()
    SOME_PRICES_MISSING = auto()
    BOOKS_UNTRUSTED = auto()
    ACCOUNT_UNKNOWN = auto()
    RTDS_SILENT = auto()
    ORDER_UNKNOWN = auto()
    AWAITING_AUTO_REDEEM = auto()


TroubleCode: TypeAlias = AlertCode | StateCode


@attrs.frozen(kw_only=True)
class Trouble:
    code: TroubleCode
    subject: str  # which one it is about, such as an order's id, a token or a kind of halt. It may be empty
    severity: Severity
    since: float | None  # None if that is not known
    title: str
    cause: str
    advice: str
    more: int = 0  # how many further troubles with this code are left out of the list


@attrs.frozen
class Activity:
    """What the engine is doing, in a few words."""

    text: str
    severity: Severity | None = None  # None while it trades as it should


@attrs.define
class RaisedAlert:
    """An alert of a lasting trouble, from when it is first raised until its cause has gone."""

    latest: Alert
    since: float
    times: int = 1


InputKind: TypeAlias = Literal["fetch", "stream", "price", "wallets", "scores"]


@attrs.frozen(kw_only=True)
class InputStatus:
    """How one input of one strategy stands."""

    strategy: str
    name: str
    kind: InputKind
    value_at: float | None  # when its newest value came, or None if none has
    errors: int = 0  # in this run
    last_error: str = ""
    down_since: float | None = None  # None unless it is failing or silent now, in any of its events
