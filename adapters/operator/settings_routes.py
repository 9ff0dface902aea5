"""The routes that reload, restart and edit the settings."""

from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pm_engine.adapters.operator import guard
from pm_engine.adapters.operator.routes import as_json, read_json
from pm_engine.adapters.operator.settings_wire import EditRequest, ReloadRequest, RestartRequest
from pm_engine.adapters.operator.site import ApiContext
from pm_engine.engine.errors import RefusedError


class SettingsRoutes:
    def __init__(self, site: ApiContext) -> None:
        self._site = site
        self._control = site.settings

    def all(self) -> list[Route]:
        return [
            Route("/settings", self.view),
            Route("/run", self.run_state),
            *(Route(f"/{post.__name__}", post, methods=["POST"]) for post in (self.reload, self.restart)),
            *(Route(f"/settings/{post.__name__}", post, methods=["POST"]) for post in (self.preview, self.edit)),
        ]

    async def view(self, request: Request) -> Response:
        return as_json(await self._control.view(trusted=self._is_trusted(request)))

    async def run_state(self, request: Request) -> Response:
        return as_json(self._control.run_state())

    async def preview(self, request: Request) -> Response:
        asked = await read_json(request, EditRequest)
        try:
            return as_json(await self._control.preview(asked.changes, trusted=self._is_trusted(request)))
        except RefusedError as error:
            raise HTTPException(400, str(error)) from None

    async def edit(self, request: Request) -> Response:
        asked = await read_json(request, EditRequest)
        trusted = self._is_trusted(request)
        return as_json(await self._control.edit(asked.changes, asked.confirm, asked.who, trusted=trusted))

    async def reload(self, request: Request) -> Response:
        asked = await read_json(request, ReloadRequest)
        return as_json(await self._control.reload(asked.who))

    async def restart(self, request: Request) -> Response:
        asked = await read_json(request, RestartRequest)
        act = await self._control.restart(asked.who, asked.position_limit, trusted=self._is_trusted(request))
        reply = as_json(act)
        if act.done:
            reply.background = BackgroundTask(self._control.restart_answered)
        return reply

    def _is_trusted(self, request: Request) -> bool:
        return guard.is_trusted(request.headers, self._site)
