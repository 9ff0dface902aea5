"""Every kind of connection, through a proxy and with TLS. The URLs name a closed port, which only the proxy can map."""

import os
import time
from contextlib import aclosing
from types import SimpleNamespace

import httpx
import pytest
import trio

from pm_engine.adapters.alerts.posting import DeliveryError, Poster
from pm_engine.adapters.clickhouse import client as clickhouse
from pm_engine.adapters.polymarket import connections
from pm_engine.adapters.polymarket.connections import open_transport
from pm_engine.adapters.polymarket.http import CONNECTIONS, Http, proxy_for
from pm_engine.adapters.polymarket.trio_socket import open_websocket
from pm_engine.adapters.polymarket.warm_http import WarmHttp
from pm_engine.adapters.polymarket.websocket import dial_tcp
from pm_engine.commands.sim import venue_table
from pm_engine.engine.errors import NotSentError, RefusedError, VenueError
from pm_engine.sim import Address, scripted, serve
from tests.kit.live import WALLETS
from tests.kit.network import HOST, PASSWORD, Authority, Proxy, closed_port, port_of, tls_address
from tests.kit.process import run, started
from tests.kit.rig import PRIVATE_KEY

SECRET = PASSWORD[:6]  # the part that reads the same when percent-encoded
A, B = "http://127.0.0.1:1001", "http://127.0.0.1:1002"  # never connected to
LIVE = """mode = "live"
shards = 2
wallet = { type = "eoa" }
risk = { max_order = 25, max_market = 50, max_total = 500, max_loss = 100 }
operator = { listen = "127.0.0.1:0", metrics_listen = "127.0.0.1:0" }
alerts = { webhook = true }
strategy = [{ use = "buyer.py" }]
"""
BUYER = """
from pm_engine import Buy, Strategy

class Buyer(Strategy):
    def on_tick(self, ctx):
        for outcome in ctx.outcomes:
            if outcome.name == "Yes" and outcome.ask and not outcome.held and not outcome.orders:
                yield Buy(outcome, price=outcome.ask, shares=10)
"""


@pytest.fixture
async def net(nursery, tmp_path, monkeypatch):
    world, authority = scripted(now=time.time()), Authority(tmp_path)
    world.strict = False  # it also stands in for a webhook and for ClickHouse
    plain = port_of(await nursery.start(serve, world))
    secure = await authority.serve(nursery, plain)
    monkeypatch.setenv("SSL_CERT_FILE", authority.file)
    with closed_port() as for_plain, closed_port() as for_secure:
        proxy = await Proxy({for_plain: plain, for_secure: secure}).start(nursery)
        yield SimpleNamespace(
            world=world,
            authority=authority,
            proxy=proxy,
            plain=Address.on_port(for_plain),
            secure=tls_address(for_secure),
            direct=tls_address(secure),
            plain_port=plain,
        )


async def read(address):
    async with aclosing(Http()) as http:
        assert await http.json("GET", f"{address.clob_url}/time", float) > 0


async def order(address):
    async with aclosing(WarmHttp(deadline=8)) as http:
        assert await http.json("GET", f"{address.clob_url}/time", float) > 0


async def listen(address):
    async with open_websocket(address.market_ws_url, dial_tcp) as socket:
        await socket.send(b'{"type":"market","assets_ids":[]}')


async def alert(address):
    assert (await Poster(open_transport).post(httpx.URL(f"{address.clob_url}/books"), [])).status in (200, 400)


async def ship(address):
    url = clickhouse.Address.parse(f"{address.clob_url}/nothing", "", "")
    async with aclosing(clickhouse.Client(url, open_transport)) as client:
        try:
            await client.run("select 1")
        except clickhouse.ClickHouseError as error:
            if error.code != "HTTP 404":  # which is the simulator's answer
                raise


FAILURES = {
    read: NotSentError,
    order: NotSentError,
    listen: VenueError,
    alert: DeliveryError,
    ship: clickhouse.ClickHouseError,
}
each_connection = pytest.mark.parametrize("connect", FAILURES)


async def failure_of(connect, address):
    with pytest.raises(FAILURES[connect]) as caught:
        await connect(address)
    assert SECRET not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("variables", "secure", "plain"),
    [
        ({}, None, None),
        ({"HTTPS_PROXY": A}, A, None),
        ({"http_proxy": A}, None, A),
        ({"ALL_PROXY": A, "https_proxy": B}, B, A),
        ({"HTTPS_PROXY": A, "https_proxy": B}, B, None),
        ({"all_proxy": "user:password@127.0.0.1:1001"}, A, A),
        ({"ALL_PROXY": A, "NO_PROXY": "other.test, example.test"}, None, None),
        ({"ALL_PROXY": A, "no_proxy": ".example.test"}, None, None),
        ({"ALL_PROXY": A, "NO_PROXY": "ample.test,localhost,::1,10.0.0.0/8"}, A, A),
        ({"ALL_PROXY": "socks5://127.0.0.1:1001", "NO_PROXY": "*"}, None, None),
    ],
)
def test_the_variables_choose_the_same_proxy_for_http_and_for_websockets(monkeypatch, variables, secure, plain):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    chosen = [proxy_for(f"{scheme}://clob.example.test/path") for scheme in ("https", "wss", "http", "ws")]
    assert chosen == [secure, secure, plain, plain]


@pytest.mark.parametrize(
    ("variable", "value", "says"),
    [
        ("ALL_PROXY", f"socks5://user:{SECRET}@127.0.0.1:1001", "names a SOCKS proxy"),
        ("HTTPS_PROXY", f"http://user:{SECRET}/x@127.0.0.1:1001", "percent-encoded"),
        ("HTTPS_PROXY", f"http://user:1/{SECRET}@127.0.0.1:1001", "percent-encoded"),
        ("HTTPS_PROXY", f"http://user:1#{SECRET}@127.0.0.1:1001", "percent-encoded"),
        ("HTTP_PROXY", f"ftp://user:{SECRET}@127.0.0.1", "is not a proxy's URL"),
        ("HTTP_PROXY", "http://127.0.0.1:99999", "is not a proxy's URL"),
        ("HTTP_PROXY", "http://two..dots", "is not a proxy's URL"),
        ("NO_PROXY", "fd00::/8", "cannot be read"),
        ("SSL_CERT_FILE", "missing.pem", "no certificates can be read"),
        ("SSL_CERT_FILE", __file__, "no certificates can be read"),
    ],
)
def test_a_variable_that_cannot_be_used_is_refused_by_name(monkeypatch, variable, value, says):
    monkeypatch.setenv(variable, value)
    with pytest.raises(RefusedError, match=f"{variable} .*{says}") as caught:
        Http()
    assert SECRET not in str(caught.value)


@each_connection
async def test_it_goes_through_the_proxy_unless_exempt(net, nursery, monkeypatch, connect):
    monkeypatch.setenv("HTTPS_PROXY", net.proxy.url)
    monkeypatch.setenv("http_proxy", net.proxy.url)
    await connect(net.secure)
    await connect(net.plain)
    assert net.proxy.methods[0] == "CONNECT"

    behind_tls = await net.authority.serve(nursery, net.proxy.port)
    for variable in ("HTTPS_PROXY", "http_proxy"):
        monkeypatch.setenv(variable, str(httpx.URL(net.proxy.url).copy_with(scheme="https", port=behind_tls)))
    await connect(net.secure)
    await connect(net.plain)

    monkeypatch.setenv("NO_PROXY", HOST)
    await connect(net.direct)
    assert len(net.proxy.methods) == 4


@each_connection
async def test_a_proxy_that_passes_nothing_on_is_named_and_the_request_counts_as_not_sent(net, monkeypatch, connect):
    monkeypatch.setenv("ALL_PROXY", net.proxy.url.replace("trader", "stranger"))
    for address in (net.secure, net.plain):
        assert f"the proxy {net.proxy.name}: it answered HTTP 407" in await failure_of(connect, address)

    monkeypatch.setenv("ALL_PROXY", net.proxy.url)
    for net.proxy.answer, says in [
        (f"HTTP/1.1 403 No, {PASSWORD}\r\n\r\n".encode(), "it answered HTTP 403"),
        (f"{PASSWORD}\r\n\r\n".encode(), "it hung up, or did not answer in HTTP"),
        (b"", "it hung up"),
        (b"HTTP/1.1 200 OK\r\n\r\n", ""),
    ]:
        assert f"the proxy {net.proxy.name}: {says}" in await failure_of(connect, net.secure)

    with closed_port() as port:
        monkeypatch.setenv("ALL_PROXY", str(httpx.URL(net.proxy.url).copy_with(port=port)))
        for address in (net.secure, net.plain):
            assert f"the proxy http://{HOST}:{port}: " in await failure_of(connect, address)

    monkeypatch.setenv("ALL_PROXY", net.proxy.url)
    monkeypatch.setattr(connections, "TUNNEL_DEADLINE_SECONDS", 0.05)
    net.proxy.answer = "silence"
    assert f"the proxy {net.proxy.name}: no answer in time" in await failure_of(connect, net.secure)


@pytest.mark.parametrize("connect", [read, order])
async def test_a_reply_that_is_lost_inside_the_tunnel_does_not_count_as_not_sent(net, monkeypatch, connect):
    monkeypatch.setenv("HTTPS_PROXY", net.proxy.url)
    net.world.faults.request("GET", "/time").lose_reply()
    with pytest.raises(VenueError) as caught:
        await connect(net.secure)
    assert not isinstance(caught.value, NotSentError)


async def test_failed_handshakes_use_up_no_connections_and_a_tunnel_is_kept(net, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", net.proxy.url)
    async with aclosing(Http()) as http:
        net.proxy.answer = b"HTTP/1.1 200 OK\r\n\r\n"
        for _ in range(CONNECTIONS):
            with pytest.raises(NotSentError):
                await http.request("GET", f"{net.secure.clob_url}/time")
        net.proxy.answer = None
        for _ in range(3):
            assert (await http.request("GET", f"{net.secure.clob_url}/time")).status == 200
    assert len(net.proxy.methods) == CONNECTIONS + 1


@each_connection
async def test_it_trusts_only_a_known_authority_and_the_right_name(net, nursery, monkeypatch, connect):
    await connect(net.direct)
    misnamed = tls_address(await net.authority.serve(nursery, net.plain_port, name="other.test"))
    assert "certificate is not trusted" in await failure_of(connect, misnamed)

    monkeypatch.delenv("SSL_CERT_FILE")
    assert "certificate is not trusted" in await failure_of(connect, net.direct)
    monkeypatch.setenv("HTTPS_PROXY", net.proxy.url)
    assert f"{net.proxy.name}: its certificate is not trusted" in await failure_of(connect, net.secure)


async def test_a_live_engine_with_shards_works_through_the_proxy_and_its_operator_does_not_use_it(net, tmp_path):
    net.world.wallet(WALLETS.eoa).set_approved(False)
    net.world.wallet(WALLETS.eoa).set_allowlisted(True)
    net.world.outsider.rest(net.world.markets[0].yes, "SELL", 0.40, 10)
    (tmp_path / "pm-engine.toml").write_text(LIVE + venue_table(net.secure))
    (tmp_path / "buyer.py").write_text(BUYER)
    variables = {"POLYMARKET_PRIVATE_KEY": PRIVATE_KEY, "ALERT_WEBHOOK_URL": f"{net.secure.clob_url}/hook"}
    options = {"cwd": tmp_path, "env": os.environ | variables | {"ALL_PROXY": net.proxy.url}}

    def use():
        assert "Granted." in run("approve", "--yes", **options).stdout
        with started("run", **options) as engine:
            engine.shows(" fill ")
            assert run("drain", **options).returncode == 0
            engine.process.terminate()
            assert engine.exit_code() == 0
        return engine.output

    output = await trio.to_thread.run_sync(use)
    assert "connect" not in output
    assert set(net.proxy.methods) == {"CONNECT"}
    assert SECRET not in output
    assert not [path for path in (tmp_path / "data").iterdir() if SECRET.encode() in path.read_bytes()]


def test_run_refuses_a_socks_proxy_before_it_writes_anything_and_the_demo_uses_no_proxy(tmp_path):
    with closed_port() as port:
        (tmp_path / "pm-engine.toml").write_text('strategy = [{ use = "dip" }]\n' + venue_table(Address.on_port(port)))
        options = {"cwd": tmp_path, "env": os.environ | {"ALL_PROXY": f"socks5://{HOST}:{port}"}}
        refused, demo = run("run", **options), run("demo", "--for", 1, **options)
    assert (refused.returncode, "SOCKS" in refused.stderr, (tmp_path / "data").exists()) == (78, True, False)
    assert (demo.returncode, "proxy" in demo.stderr) == (0, False)
