"""The operator API. Every request needs the token."""

import hmac
import logging
import socket
from pathlib import Path
from typing import Any, cast

import msgspec
import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from adapters.operator.access import ACTS, token_in, url_file_in
from adapters.operator.wire import ActRequest
from engine.ports import Control

LARGEST_REQUEST = 4096


def bind(listen: str, folder: Path) -> socket.socket:
    host, _, port = listen.rpartition(":")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    listener = socket.create_server((host.strip("[]"), int(port)), family=family)
    reachable = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
    url_file_in(folder).write_text(f"http://{reachable}:{listener.getsockname()[1]}")
    return listener


async def serve_operator(listener: socket.socket, folder: Path, control: Control) -> None:
    expected = f"Bearer {token_in(folder)}".encode()

    async def act(request: Request) -> Response:
        if not hmac.compare_digest(request.headers.get("Authorization", "").encode(), expected):
            return _json(401, {"error": "the token is missing or wrong"})
        if not (size := request.headers.get("Content-Length", "")).isdigit() or int(size) > LARGEST_REQUEST:
            return _json(413, {"error": f"a request needs a length, of at most {LARGEST_REQUEST} bytes"})
        try:
            asked = msgspec.json.decode(await request.body(), type=ActRequest)
            instruction = asked.instruction()
        except ValueError as error:
            return _json(400, {"error": str(error)})
        return _json(200, await control.act(instruction, asked.who))

    config = Config()
    config.bind = [f"fd://{listener.dup().detach()}"]
    config.errorlog = logging.getLogger(__name__)  # or Hypercorn would print lines of its own
    config.graceful_timeout = 0
    app = Starlette(routes=[Route(ACTS, act, methods=["POST"])])
    await serve(cast(Any, app), config, shutdown_trigger=trio.sleep_forever)


def _json(status: int, body: object) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")
