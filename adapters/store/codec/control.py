"""What governs a run: its phase, halts, pauses and loss limits, with its alerts and the operator's acts."""

import json

from pm_engine.adapters.layout import AsJson, AsText, Choice, Each, Layout
from pm_engine.engine.records.alerts import Alert
from pm_engine.engine.records.halts import Cause, EntryBan, Halt, HaltCause, HaltKind, Pause, Pauses
from pm_engine.engine.records.instructions import Act
from pm_engine.engine.records.phases import Phase, PhaseChange
from pm_engine.engine.records.risk import Baseline, RiskState, SoundMarks
from pm_engine.engine.records.strategies import StrategyHold, StrategyHolds

PHASE = Choice(
    Phase,
    {
        "starting": Phase.STARTING,
        "bootstrapping": Phase.BOOTSTRAPPING,
        "running": Phase.RUNNING,
        "draining": Phase.DRAINING,
        "stopped": Phase.STOPPED,
    },
)
HALT_KIND = Choice(
    HaltKind,
    {
        "LifecycleHalt": HaltKind.LIFECYCLE,
        "PnlKillSwitch": HaltKind.KILL_SWITCH,
        "Drain": HaltKind.DRAIN,
        "ExchangeAccess": HaltKind.EXCHANGE_ACCESS,
    },
)
CAUSE = Choice(
    Cause,
    {
        "operator": Cause.OPERATOR,
        "max_loss": Cause.MAX_LOSS,
        "max_drawdown": Cause.MAX_DRAWDOWN,
        "max_daily_loss": Cause.MAX_DAILY_LOSS,
        "position_limit": Cause.POSITION_LIMIT,
        "restored": Cause.RESTORED,
        "other_store": Cause.OTHER_STORE,
        "low_disk": Cause.LOW_DISK,
        "requests_denied": Cause.REQUESTS_DENIED,
        "orders_denied": Cause.ORDERS_DENIED,
        "account_denied": Cause.ACCOUNT_DENIED,
    },
)
ENTRY_BAN = Layout(
    EntryBan, {"token_id": "token_id", "label": "label", "active": "active", "cause": "cause", "at": "at"}
)
HALT = Layout(Halt, {"kind": ("kind", HALT_KIND), "active": "active", "cause": "cause", "at": "at"})
HALT_CAUSE = Layout(
    HaltCause, {"kind": ("kind", HALT_KIND), "cause": ("cause", CAUSE), "active": "active", "text": "text", "at": "at"}
)
PAUSE = Layout(Pause, {"strategy": "strategy", "cause": "cause", "at": "at"})
PAUSES = Layout(Pauses, {"paused": ("paused", Each(PAUSE))})
HOLD = Layout(StrategyHold, {"strategy": "strategy", "fingerprint": "fingerprint", "why": "why"})
HOLDS = Layout(StrategyHolds, {"held": ("held", Each(HOLD)), "suspect": "suspect", "deaths": "deaths"})
BASELINE = Layout(Baseline, {"level": "level", "doubt": "doubt", "dip": "dip", "doubted": "doubted"})
RISK = Layout(
    RiskState,
    {
        "start": ("start", BASELINE),
        "peak": ("peak", BASELINE),
        "day_start": ("day_start", BASELINE),
        "day": "day",
        "breach_seconds": "breach_seconds",
        "clear_seconds": "clear_seconds",
        "adopted_marks": "adopted_marks",
    },
)
SOUND_MARKS = Layout(SoundMarks, {"marks": "marks", "proven": "proven"})
PHASE_CHANGE = Layout(PhaseChange, {"phase": ("phase", PHASE), "at": "at"})
ALERT = Layout(Alert, {"code": ("code", AsText()), "text": "text", "at": "at", "subject": "subject"})
ACT = Layout(
    Act,
    {
        "who": "who",
        "what": "what",
        "done": "done",
        "result": "result",
        "at": "at",
        "subjects": ("subjects", AsJson(json.dumps, lambda text: tuple(json.loads(text)))),
        "request_id": "request_id",
    },
)
