"""An order's states, and every move between them.

An order is NEW from its admission until the venue answers. It is then PLACED, or PARTIAL once it has a fill, until it
ends as FILLED, CANCELLED or EXPIRED. One that the venue refused, or never received, is REJECTED.

In the two AMBIGUOUS states the order is *unknown*. It counts as open, and keeps its reserve, until there is evidence of
what became of it. No move reopens a closed order, though a late fill can still make it FILLED.
"""

from enum import StrEnum
from functools import cache
from typing import Literal, TypeAlias, assert_never


class State(StrEnum):
    NEW = "NEW"  # stored, and waiting to be sent or for the venue's answer
    AMBIGUOUS_SUBMIT = "AMBIGUOUS_SUBMIT"  # it may or may not have reached the venue
    PLACED = "PLACED"  # the venue has it, and nothing has filled
    PARTIAL = "PARTIAL"  # the venue has it, and some has filled
    AMBIGUOUS_CANCEL = "AMBIGUOUS_CANCEL"  # it may still rest, or have fills that the engine has not seen
    FILLED = "FILLED"  # all of it has traded
    CANCELLED = "CANCELLED"  # what had not filled is cancelled
    REJECTED = "REJECTED"  # the venue turned it down, or never received it
    EXPIRED = "EXPIRED"  # a GTD order whose time ran out


OPEN = frozenset({State.NEW, State.AMBIGUOUS_SUBMIT, State.PLACED, State.PARTIAL, State.AMBIGUOUS_CANCEL})

Ending: TypeAlias = Literal["filled", "cancelled", "expired"]
Move: TypeAlias = Literal["accepted", "rejected", "no_reply", "absent", "part_filled", "cancel_unclear"] | Ending

MEANINGS: dict[Move, str] = {
    "accepted": "The venue says that it has the order",
    "rejected": "The venue turns the order down, or it certainly never left",
    "no_reply": "The venue's answer is lost or unclear, or the engine restarts before it has one",
    "absent": "The venue's open orders and trades show that it never arrived, or the operator says so",
    "part_filled": "Some of it fills",
    "cancel_unclear": "The venue's records leave in doubt whether it still rests, or how much of it filled",
    "filled": "All of it has filled. A fill can be reported after the order's end",
    "cancelled": "The venue confirms that it is cancelled, or the operator says that it is gone",
    "expired": "Its time runs out",
}

_ENDINGS: dict[Move, State] = {"filled": State.FILLED, "cancelled": State.CANCELLED, "expired": State.EXPIRED}


@cache
def after(state: State, move: Move) -> State:
    """The state after a move. Reports come late, twice and out of order, so an unlisted move changes nothing."""
    moves: dict[Move, State]
    match state:
        case State.NEW:
            moves = {
                "accepted": State.PLACED,
                "rejected": State.REJECTED,
                "no_reply": State.AMBIGUOUS_SUBMIT,
                "part_filled": State.PARTIAL,
                **_ENDINGS,
            }
        case State.AMBIGUOUS_SUBMIT:  # a refusal of its repeat says nothing of the first try
            moves = {"accepted": State.PLACED, "absent": State.REJECTED, "part_filled": State.PARTIAL, **_ENDINGS}
        case State.PLACED | State.PARTIAL:
            moves = {"part_filled": State.PARTIAL, "cancel_unclear": State.AMBIGUOUS_CANCEL, **_ENDINGS}
        case State.AMBIGUOUS_CANCEL:
            moves = _ENDINGS
        case State.CANCELLED | State.REJECTED | State.EXPIRED:
            moves = {"filled": State.FILLED}  # a fill can trail the notice that ended its order
        case State.FILLED:
            moves = {}
        case _:
            assert_never(state)
    return moves.get(move, state)
