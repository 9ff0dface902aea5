import pytest

from pm_engine.adapters.operator import routes
from pm_engine.adapters.operator.access import link_to, token_in
from pm_engine.lifecycle.control import OperatorControl
from tests.kit.operator import eventually, lose_track_of_an_order
from tests.kit.payloads import event_row, market_row
from tests.kit.rig import BuyOnce

READS = ("seed", "stream", "curve", "events", "ladders", "explain")


async def test_nothing_but_the_page_is_served_without_the_token(operate, log):
    async with operate() as (rig, client):
        token = token_in(rig.file.data_dir)
        for wrong in ("", "Bearer wrong", token):
            client.headers["Authorization"] = wrong
            replies = [await client.get(path, params={"token": token}) for path in READS] + [await client.act("halt")]
            assert {reply.status_code for reply in replies} == {401}
        page = await client.get(client.base_url.join("/"))

        assert rig.status()["halts"] == []
    assert (page.status_code, page.headers["Referrer-Policy"]) == (200, "no-referrer")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert token not in page.text + "".join(log)


def test_the_token_lasts_is_its_owners_alone_and_travels_in_the_fragment(tmp_path):
    token = token_in(tmp_path)
    (tmp_path / "token").chmod(0o644)
    (tmp_path / "operator-url").write_text("http://127.0.0.1:1")

    assert link_to(tmp_path) == f"http://127.0.0.1:1/#token={token}"
    assert (tmp_path / "token").stat().st_mode & 0o077 == 0


async def test_only_known_hosts_and_their_own_pages_are_answered(operate):
    cases = [
        ("localhost:8000", None, 200),  # a tunnel
        ("[::1]:8000", "http://[::1]:8000", 200),
        ("Trader.test", "https://trader.test:8443", 200),
        ("127.0.0.1:1", "https://trader.test", 200),  # a proxy
        ("other.test", None, 403),
        ("localhost.other.test", None, 403),
        ("[", None, 403),
        ("127.0.0.1:1", "http://other.test", 403),
        ("127.0.0.1:1", "http://127.0.0.1:2", 403),
        ("127.0.0.1:1", "null", 403),
    ]
    async with operate(hosts=["trader.test"]) as (_, client):
        for host, origin, status in cases:
            reply = await client.get("events", headers={"Host": host} | ({"Origin": origin} if origin else {}))
            assert reply.status_code == status, (host, origin)


async def test_bad_requests_are_refused_with_a_cause_and_change_nothing(operate):
    async with operate() as (rig, client):
        replies = [
            await client.act("resolve", order_id="0xabcdef"),
            await client.act("resolve", order_id="0xabcdef", outcome="filled"),
            await client.act("exit"),
            await client.act("halt", halt="Nap"),
            await client.post("acts", content=b"\xff{"),
            await client.get("curve?since=soon"),
            await client.get("explain"),
            await client.get("explain", params={"subject": "a " * 1000}),
            await client.get("ladders", params={"event": list(range(25))}),
            await client.act("halt", who="a" * 5000),
        ]
        assert [reply.status_code for reply in replies] == [400] * 9 + [413]
        assert all(reply.json()["error"] for reply in replies)
        assert rig.query("select * from acts") == []


async def test_an_exit_sells_one_position_and_exit_all_drains_and_sells_the_rest(operate):
    async with operate(BuyOnce(), [event_row("a"), event_row("b")]) as (rig, client):
        await eventually(lambda: len(rig.status()["positions"]) == 2)
        await client.act("halt")
        first, second = (position["id"] for position in rig.status()["positions"])

        assert (await client.act("exit", position="p-none")).json()["done"] is False
        assert (await client.act("exit", position=first)).json()["done"] is True
        await eventually(lambda: [position["id"] for position in rig.status()["positions"]] == [second])
        await client.act("exit", position="all")
        await eventually(lambda: not rig.status()["positions"])

        assert rig.query("select what from acts where done") == ["set Drain", f"exit {first}", "exit all"]


async def test_a_resolve_takes_a_confirmation_that_serves_once_for_that_outcome(operate, monkeypatch):
    async with operate(BuyOnce(0.30)) as (rig, client):
        order_id = await lose_track_of_an_order(rig)

        async def resolve(outcome, after=None):
            confirm = after.json()["confirm"] if after else ""
            return await client.act("resolve", order_id=order_id, outcome=outcome, confirm=confirm)

        with monkeypatch.context() as patch:
            patch.setattr(routes, "CONFIRM_WITHIN_SECONDS", 0)
            expired = await resolve("gone")
        refused = [expired, await resolve("gone", expired), await resolve("gone", await resolve("live"))]
        assert ({reply.status_code for reply in refused}, rig.query("select * from acts where who = 'ada'")) == (
            {428},
            [],
        )

        assert (await resolve("gone", refused[-1])).json()["done"]
        assert (await resolve("gone", refused[-1])).status_code == 428
        assert rig.query("select what from acts where who = 'ada'") == [f"resolve {order_id} as gone"]


async def test_ladders_come_in_bucket_order_and_explain_tells_of_their_markets(operate):
    titles = {"b": "10°C", "c": "11°C or higher", "a": "9°C or below"}
    event = event_row("day", *(market_row(name, groupItemTitle=title) for name, title in titles.items()))
    async with operate(None, [event]) as (rig, client):
        await eventually(lambda: rig.state.shard.quote("yesa")[0])
        (ladder,) = await client.read("ladders", event=["day", "unlisted"])
        story = await client.read("explain", subject=ladder["markets"][0]["id"])

        assert await client.read("events") == [{"id": "day", "title": "day", "market_titles": [*titles.values()]}]
    assert [market["title"] for market in ladder["markets"]] == ["9°C or below", "10°C", "11°C or higher"]
    assert ladder["markets"][0]["quotes"][0] == [0.40, 0.42]
    assert (story["found"], story["lines"][0]) == (True, "Will it be a?  (market-a)")


@pytest.mark.parametrize(("broken", "path", "status"), [("events", "events", 500), ("health", "stream", None)])
async def test_a_fault_in_a_request_is_logged_and_the_engine_goes_on(operate, monkeypatch, log, broken, path, status):
    monkeypatch.setattr(OperatorControl, broken, lambda self: 1 / 0)
    async with operate() as (rig, client):
        async with client.stream("GET", path) as reply:
            await eventually(lambda: any("could not answer" in line for line in log))

        assert reply.status_code == (status or 200)
        assert (await client.act("halt")).json()["done"]
        assert rig.status()["phase"] == "running"
