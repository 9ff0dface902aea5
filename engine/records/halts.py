"""Halts, pauses and bans: what keeps orders from being placed."""

from enum import StrEnum, auto

import attrs


class HaltKind(StrEnum):
    LIFECYCLE = "LifecycleHalt"
    KILL_SWITCH = "PnlKillSwitch"
    DRAIN = "Drain"
    EXCHANGE_ACCESS = "ExchangeAccess"


class Cause(StrEnum):
    """Why a halt is in force."""

    OPERATOR = auto()
    MAX_LOSS = auto()
    MAX_DRAWDOWN = auto()
    MAX_DAILY_LOSS = auto()
    POSITION_LIMIT = auto()
    RESTORED = auto()  # the store came from a backup
    OTHER_STORE = auto()  # another store has traded the wallet
    LOW_DISK = auto()
    REQUESTS_DENIED = auto()
    ORDERS_DENIED = auto()
    ACCOUNT_DENIED = auto()


@attrs.frozen
class HaltCause:
    """One cause of a halt, as it begins or ends. Decisions rest on these, and never on a `Halt`'s text."""

    kind: HaltKind
    cause: Cause
    active: bool
    text: str
    at: float


@attrs.frozen
class Halt:
    """A halt being set or lifted, or its causes changing. `cause` is their text, for a person."""

    kind: HaltKind
    active: bool
    cause: str
    at: float


@attrs.frozen
class Pause:
    """The operator's bar on one strategy's buys and splits."""

    strategy: str
    cause: str
    at: float


@attrs.frozen
class Pauses:
    paused: tuple[Pause, ...] = ()


@attrs.frozen
class EntryBan:
    """A ban on buying one outcome, being set by an operator's exit or lifted."""

    token_id: str
    label: str
    active: bool
    cause: str
    at: float
