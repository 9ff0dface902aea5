"""The web application: the page, which holds no data and is open, and the API, which needs the token."""

import logging
from functools import partial
from pathlib import Path
from typing import Any, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState
from loguru import logger
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.routing import Mount, Route, Router
from starlette.types import Message, Receive, Scope, Send

from pm_engine.adapters.operator import chart_library, guard
from pm_engine.adapters.operator.access import API
from pm_engine.adapters.operator.markets import MarketRoutes
from pm_engine.adapters.operator.routes import Routes, as_json
from pm_engine.adapters.operator.server import ConnectionHandler
from pm_engine.adapters.operator.settings_routes import SettingsRoutes
from pm_engine.adapters.operator.site import ApiContext
from pm_engine.adapters.operator.strategies import StrategyRoutes

PAGE = Path(__file__).with_name("page")
TYPES = {".html": "text/html", ".js": "text/javascript", ".svg": "image/svg+xml"}


def http_handler(site: ApiContext) -> ConnectionHandler:
    """Returns a function that serves HTTP on one connection, with Hypercorn."""
    config = Config()
    config.errorlog = logging.getLogger(__name__)  # or Hypercorn would print lines of its own
    config.include_server_header = False
    app = ASGIWrapper(cast(Any, _AsgiApp(site)))  # Hypercorn's annotations admit neither this app nor a plain stream

    async def handle(stream: trio.SocketStream) -> None:
        await TCPServer(app, config, WorkerContext(None), ConnectionState({}), cast(Any, stream)).run()

    return handle


class _AsgiApp:
    def __init__(self, site: ApiContext) -> None:
        self._site = site
        groups = (Routes(site), MarketRoutes(site), StrategyRoutes(site), SettingsRoutes(site))
        api = Mount(API, routes=[route for group in groups for route in group.all()])
        library = Route("/plotly.js", partial(chart_library.serve, site))
        self._router = Router([api, library, *_page_routes()], redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        begun = False

        async def send_guarded(message: Message) -> None:
            nonlocal begun
            if message["type"] == "http.response.start":
                begun = True
                sent = MutableHeaders(scope=message)
                for name, value in guard.HEADERS.items():
                    sent.setdefault(name, value)
            await send(message)

        try:
            guard.check_host_and_origin(headers := Headers(scope=scope), self._site.hosts)
            if scope["path"].startswith(API):
                guard.check_token(headers, self._site.token)
            return await self._router(scope, receive, send_guarded)
        except ClientDisconnect:
            return None
        except HTTPException as refusal:
            reply = as_json({"error": refusal.detail}, refusal.status_code)
        except Exception:
            logger.exception("The operator API could not answer a request. Trading goes on")
            reply = as_json({"error": "the engine could not answer. Its log says why"}, 500)
        if not begun:
            await reply(scope, receive, send_guarded)
        return None


def _page_routes() -> list[Route]:
    """The page's files. They are read once, so that the page matches the running engine even after an upgrade.

    The style sheets are joined into one, with those of `base/` first, so that the others can override them.
    """
    files = sorted(PAGE.rglob("*.*"), key=lambda path: (path.parent.name != "base", path))
    styles = b"\n".join(path.read_bytes() for path in files if path.suffix == ".css")
    served = {"page.css": Response(styles, media_type="text/css")}
    for path in files:
        if path.suffix in TYPES:
            address = path.relative_to(PAGE).as_posix().removesuffix("index.html")
            served[address] = Response(path.read_bytes(), media_type=TYPES[path.suffix])
    return [Route(f"/{address}", response, methods=["GET"]) for address, response in served.items()]
