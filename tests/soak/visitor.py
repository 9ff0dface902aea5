"""An operator at the dashboard, and a Prometheus: they read, listen and act over HTTP, and every answer must be 200."""

import ssl
from collections import Counter
from contextlib import asynccontextmanager

import httpx
import trio

from pm_engine.adapters.operator.access import API, KEY_HEADER, command_key_in, token_in, url_file_in

SCRAPE_SECONDS = 15
VISIT_EVERY_SECONDS = 600
VISIT_SECONDS = 60
WHO = "the soak"


class Visitor:
    def __init__(self, data_dir):
        self.totals = Counter()
        self._site = url_file_in(data_dir).read_text()
        self._metrics = (data_dir / "metrics-url").read_text()
        self._http = httpx.AsyncClient(
            base_url=self._site + API,
            headers={"Authorization": f"Bearer {token_in(data_dir)}", KEY_HEADER: command_key_in(data_dir)},
            limits=httpx.Limits(max_keepalive_connections=0),
            timeout=60,
            trust_env=False,
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),  # or it would load certificates that it never uses
        )

    @asynccontextmanager
    async def listening(self):
        """Two devices follow the event stream, and hang up without a word. Each has a name that is never seen again."""
        async with trio.open_nursery() as nursery:
            for _ in range(2):
                self.totals["event streams"] += 1
                nursery.start_soon(self._listen, f"device {self.totals['event streams']}")
            yield
            nursery.cancel_scope.cancel()

    async def keep_watch(self, market, until):
        with trio.move_on_at(until):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._keep_scraping)
                while True:
                    await trio.sleep(VISIT_EVERY_SECONDS - VISIT_SECONDS)
                    async with self.listening():
                        await self.read(market)
                        await trio.sleep(VISIT_SECONDS)

    async def read(self, market):
        """Asks for what each view of the page shows."""
        events = (await self._get("/events")).json()
        await self._get("/ladders", event=[event["id"] for event in events])
        for path in (self._site, "/health", "/curve", "/outside", "/settings", "/run"):
            await self._get(path)
        for path in ("/market", "/market/activity", "/market/prices"):
            await self._get(path, id=market.condition_id)
        for path in ("/strategy/events", "/strategy/past"):
            await self._get(path, name="trader")
        await self._get("/explain", subject=market.condition_id)

    async def act(self, day, market):
        """Drains, pauses, trades by hand in `market`, and changes a parameter."""
        await self._act("halt")
        await trio.sleep(2)
        await self._act("resume")
        await self._act("pause", strategy="trader")
        await self._act("resume", strategy="trader")
        await self._act("buy", token_id=market.yes, shares=5, price=0.30, strategy="trader", id=f"buy-{day}")
        await trio.sleep(2)
        await self._act("cancel", order_id="all")
        changes = {"reader/params/edition": str(day)}
        preview = await self._post("/settings/preview", changes=changes)
        await self._perform("/settings/edit", changes=changes, confirm=preview["confirm"])
        await self._perform("/reload")

    async def scrape(self):
        response = await self._http.get(f"{self._metrics}/metrics")
        assert "pm_engine_" in response.raise_for_status().text
        self.totals["scrapes"] += 1

    async def _listen(self, device):
        cursor = (await self._get("/seed")).json()["cursor"]
        options = {"params": {"device": device}, "headers": {"Last-Event-ID": cursor}}
        async with self._http.stream("GET", "/stream", **options) as response:
            assert response.status_code == 200
            async for line in response.aiter_lines():
                self.totals["events streamed"] += line.startswith("event:")

    async def _keep_scraping(self):
        while True:
            await self.scrape()
            await trio.sleep(SCRAPE_SECONDS)

    async def _get(self, path, **params):
        response = await self._http.get(path, params=params)
        assert response.status_code == 200, (path, response.text)
        self.totals["dashboard reads"] += 1
        return response

    async def _post(self, path, **body):
        response = await self._http.post(path, json={"who": WHO, **body})
        assert response.status_code == 200, (path, response.text)
        return response.json()

    async def _perform(self, path, **body):
        act = await self._post(path, **body)
        assert act["done"], act
        self.totals["acts"] += 1

    async def _act(self, act, **body):
        await self._perform("/acts", act=act, **body)
