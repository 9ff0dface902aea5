"""The routes behind the view of one strategy. Its present figures are in the health snapshot."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pm_engine.adapters.operator.routes import as_json, since_in
from pm_engine.adapters.operator.site import ApiContext

LONGEST_NAME_CHARS = 255


class StrategyRoutes:
    def __init__(self, site: ApiContext) -> None:
        self._site = site

    def all(self) -> list[Route]:
        return [Route("/strategy/events", self.events), Route("/strategy/past", self.past)]

    async def events(self, request: Request) -> Response:
        """Those that it follows, each with its first market."""
        events = (event for event in self._site.control.events(_name_in(request)) if event.markets)
        return as_json(
            [
                {"title": event.title or event.slug, "markets": len(event.markets), "market_id": event.markets[0].id}
                for event in events
            ]
        )

    async def past(self, request: Request) -> Response:
        return as_json(await self._site.off_loop(self._site.stored.strategy, _name_in(request), since_in(request)))


def _name_in(request: Request) -> str:
    if not 0 < len(name := request.query_params.get("name", "")) <= LONGEST_NAME_CHARS:
        raise HTTPException(400, "give a strategy's name")
    return name
