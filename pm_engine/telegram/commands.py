"""What each Telegram command answers: a text, or a question about an act."""

from collections.abc import Iterator
from typing import Any

import attrs

from pm_engine.commands.naming import all_named
from pm_engine.engine.amounts import dollars, parse_micros
from pm_engine.engine.records.halts import HaltKind
from pm_engine.engine.records.health import HealthSnapshot
from pm_engine.engine.records.instructions import ExitPosition, Instruction, LiftHalt, SetHalt
from pm_engine.formatting.display import counted, printable, sellable

MOST_POSITIONS = 15
MOST_TROUBLES = 5
ID_CHARS = 8
HELP = """These are the commands.
/status: what the engine is doing, and what it holds
/drain: stop buying
/resume: undo an operator's drain
/exit POSITION: sell a position, named by its id or by words of its name
/exit all: stop buying, and sell every position"""


@attrs.frozen
class Question:
    text: str
    button: str
    instruction: Instruction


def answer(name: str, words: str, health: HealthSnapshot, positions: list[dict[str, Any]]) -> str | Question:
    """`positions` are as `status` lists them."""
    match name, words.lower():
        case "status", _:
            return "\n".join(_status(health, sellable(positions)))
        case "drain", "":
            text = "Stop buying? Resting buys are cancelled. Exits and stops go on, and nothing is sold."
            return Question(text, "Drain", SetHalt(HaltKind.DRAIN))
        case "resume", "":
            text = "Undo the operator's drain? Strategies may then buy again, unless a limit or another halt holds."
            return Question(text, "Resume", LiftHalt(HaltKind.DRAIN, only_own=True))
        case "exit", "all":
            text = f"Set Drain and sell {counted(len(sellable(positions)), 'position')}?"
            return Question(text, "Exit all", ExitPosition(None))
        case "exit", _ if words:
            return _exit(words, sellable(positions))
    return HELP


def _status(health: HealthSnapshot, held: list[dict[str, Any]]) -> Iterator[str]:
    yield health.activity.text
    for trouble in health.troubles[:MOST_TROUBLES]:
        yield printable(f"⚠ {trouble.title}. {trouble.cause}")
    if len(health.troubles) > MOST_TROUBLES:
        yield f"⚠ And {len(health.troubles) - MOST_TROUBLES} more"
    yield ""
    yield f"Profit {dollars(health.realized)} realized and {dollars(health.unrealized)} open"
    yield f"At stake {dollars(health.exposure)} of {dollars(health.limits.max_total)}"
    yield f"Free cash {dollars(health.free_cash)}"
    yield f"{counted(len(held), 'position')} and {counted(health.open_orders, 'open order')}"
    yield from _listed(held)


def _exit(name: str, held: list[dict[str, Any]]) -> str | Question:
    match all_named(held, name):
        case []:
            return "No open position matches that. /status lists them."
        case [one]:
            text = (
                f"Sell {one['shares']} {printable(one['label'])}, last marked at {one['mark']}? "
                "No strategy buys it again until you allow that, on the dashboard or with `pm-engine resume`."
            )
            return Question(text, "Exit", ExitPosition(one["id"]))
        case several:
            return "\n".join([f"{len(several):,} positions match. Name one by its id.", *_listed(several)])


def _listed(positions: list[dict[str, Any]]) -> Iterator[str]:
    """Those that cost the most come first."""
    for each in sorted(positions, key=lambda each: -parse_micros(each["cost"]))[:MOST_POSITIONS]:
        profit = dollars(parse_micros(each["unrealized_pnl"]))
        yield f"\n{each['id'][:ID_CHARS]}  {printable(each['label'])}\n{each['shares']} shares, profit {profit}"
    if len(positions) > MOST_POSITIONS:
        yield f"\nAnd {len(positions) - MOST_POSITIONS:,} smaller."
