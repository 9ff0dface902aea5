"""Sends an operator's command to the running engine, through its API."""

from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx
import msgspec

from pm_engine.adapters.operator.access import (
    ACTS,
    API,
    HEALTH,
    KEY_HEADER,
    OFFERS,
    OUTCOMES,
    PREVIEW,
    command_key_in,
    token_in,
    url_file_in,
)
from pm_engine.adapters.operator.settings_wire import ReloadRequest, RestartRequest, RunState
from pm_engine.adapters.operator.wire import CONFIRM_FIRST, ActRequest
from pm_engine.engine.errors import VenueError
from pm_engine.engine.records.instructions import (
    Act,
    Adopt,
    AdoptionOffer,
    Instruction,
    NamedOutcome,
    OrderPreview,
    PlaceOrder,
)

T = TypeVar("T")
DEADLINE_SECONDS = 60
HEALTH_DEADLINE_SECONDS = 3
UNSURE = "It may or may not have been done. See `pm-engine status` before you try again."


class NoAnswerError(VenueError):
    """The engine may or may not have done what was asked."""


class _Error(msgspec.Struct):
    error: str


class _Offers(msgspec.Struct):
    offers: list[AdoptionOffer]


def ask_for_offers(folder: Path, asked: Adopt, who: str) -> list[AdoptionOffer]:
    return _read(_post(folder, OFFERS, ActRequest.of(asked, who)), _Offers).offers


def ask_for_outcomes(folder: Path, name: str, *, held: bool) -> list[NamedOutcome]:
    route = f"{OUTCOMES}?{httpx.QueryParams(name=name, held=held)}"
    return _read(_request(folder, "GET", route, b"", DEADLINE_SECONDS), list[NamedOutcome])


def ask_for_preview(folder: Path, asked: PlaceOrder, who: str) -> OrderPreview:
    return _read(_post(folder, PREVIEW, ActRequest.of(asked, who)), OrderPreview)


def ask_engine(folder: Path, instruction: Instruction | Adopt, who: str) -> Act:
    reply = _post(folder, ACTS, asked := ActRequest.of(instruction, who))
    if reply.status_code == CONFIRM_FIRST:  # whoever types an order's id and its outcome means it
        reply = _post(folder, ACTS, msgspec.structs.replace(asked, confirm=reply.json()["confirm"]))
    return _read(reply, Act)


def ask_for_health(folder: Path) -> dict[str, Any]:
    """The running engine's `HealthSnapshot`, as JSON. The deadline is short, as the engine may be stuck."""
    return _read(_request(folder, "GET", HEALTH, b"", HEALTH_DEADLINE_SECONDS), dict[str, Any])


def ask_to_reload(folder: Path, who: str) -> Act:
    return _read(_post(folder, f"{API}/reload", ReloadRequest(who)), Act)


def ask_to_restart(folder: Path, who: str, position_limit: int | None) -> Act:
    return _read(_post(folder, f"{API}/restart", RestartRequest(who, position_limit)), Act)


def ask_for_run_state(folder: Path) -> RunState:
    return _read(_request(folder, "GET", f"{API}/run", b"", DEADLINE_SECONDS), RunState)


def _read(reply: httpx.Response, shape: type[T]) -> T:
    if not reply.is_success:
        raise VenueError(f"the engine refused: {_cause_in(reply)}")
    return msgspec.json.decode(reply.content, type=shape)


def _cause_in(reply: httpx.Response) -> str:
    with suppress(msgspec.MsgspecError):  # something else may have taken the engine's port
        return msgspec.json.decode(reply.content, type=_Error).error
    return reply.text[:200] or f"HTTP {reply.status_code}"


def _post(folder: Path, route: str, asked: msgspec.Struct) -> httpx.Response:
    try:
        reply = _request(folder, "POST", route, msgspec.json.encode(asked), DEADLINE_SECONDS)
    except VenueError as error:
        raise NoAnswerError(f"{error}. {UNSURE}") from None
    if reply.status_code == httpx.codes.INTERNAL_SERVER_ERROR:  # it may have failed, or stopped, after it had acted
        raise NoAnswerError(f"the request failed inside the engine ({_cause_in(reply)}). {UNSURE}")
    return reply


def _request(folder: Path, method: str, route: str, body: bytes, seconds: float) -> httpx.Response:
    try:
        return httpx.request(
            method,
            url_file_in(folder).read_text() + route,
            content=body,
            headers={"Authorization": f"Bearer {token_in(folder)}", KEY_HEADER: command_key_in(folder)},
            timeout=seconds,
            trust_env=False,  # a proxy must never see the token
        )
    except (OSError, httpx.HTTPError) as error:
        raise VenueError(f"the engine did not answer ({error})") from None
