"""Opens every outgoing connection, so that all of them use the same proxy and trust the same certificates."""

import base64
import functools
import os
import socket
import ssl
from collections.abc import Callable
from typing import Any, TypeVar

import h11
import httpcore
import httpx
import trio
from httpcore._backends.trio import TrioStream

from pm_engine.adapters.polymarket.byte_streams import TcpStream, TlsStream
from pm_engine.adapters.polymarket.proxy import ProxyRules
from pm_engine.engine.errors import RefusedError

T = TypeVar("T")
WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
TUNNEL_DEADLINE_SECONDS = 4
DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}


def check_network_variables() -> None:
    """Raises RefusedError if a proxy or certificate variable cannot be used."""
    ProxyRules()
    _tls_context()


def open_transport(limits: httpx.Limits) -> httpx.AsyncBaseTransport:
    """A transport for HTTP. It raises httpx.ProxyError, naming the proxy, only for a request that was not passed on."""
    rules = ProxyRules()
    if rules.any_proxy():
        return _ProxyTransport(rules, limits)
    return httpx.AsyncHTTPTransport(verify=_tls_context(), limits=limits)


async def open_stream(url: httpx.URL) -> trio.abc.Stream:
    """A stream for a WebSocket. Where a proxy applies, a failure is an httpx.ProxyError."""
    proxy = ProxyRules().choose(url)
    host, port = url.raw_host.decode(), _port(url)
    if proxy is None:
        return await _for_websocket(await trio.open_tcp_stream(host, port), url)
    try:
        return await _for_websocket(await _open_tunnel(proxy, host, port), url)
    except (_TunnelError, trio.BrokenResourceError) as error:
        raise _proxy_error(proxy, describe_failure(error)) from None


def can_open_socket(url: httpx.URL) -> bool:
    """False where one socket will not do: for TLS inside a proxy's TLS, and for plain HTTP that a proxy forwards."""
    proxy = ProxyRules().choose(url)
    return proxy is None or (proxy.url.scheme, url.scheme) == ("http", "https")


async def open_socket(url: httpx.URL, deadline: float) -> socket.socket:
    """A non-blocking socket, after its TLS handshake. Where a proxy applies, a failure is an httpx.ProxyError."""
    proxy = ProxyRules().choose(url)
    host, port = url.raw_host.decode(), _port(url)
    try:
        with trio.fail_after(deadline):
            stream = await _open_tunnel(proxy, host, port) if proxy else await trio.open_tcp_stream(host, port)
            assert isinstance(stream, trio.SocketStream)
            sock = socket.socket(fileno=stream.socket.detach())
            sock.setblocking(False)
            return await _secured(sock, host) if url.scheme == "https" else sock
    except (_TunnelError, OSError, trio.TooSlowError) as error:
        if proxy:
            raise _proxy_error(proxy, describe_failure(error)) from None
        raise


async def when_ready(sock: socket.socket, act: Callable[[], T], *, writes: bool = False) -> T:
    """Repeat an act on a non-blocking socket until it does not have to wait. TLS may read to write, or the reverse."""
    await trio.lowlevel.checkpoint()
    while True:
        try:
            return act()
        except WOULD_BLOCK as wait:
            to_write = writes if isinstance(wait, BlockingIOError) else isinstance(wait, ssl.SSLWantWriteError)
        await (trio.lowlevel.wait_writable if to_write else trio.lowlevel.wait_readable)(sock)


def describe_failure(error: BaseException) -> str:
    """Why a connection failed. The libraries wrap the cause in errors that have no text of their own."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            reason = cause.verify_message.partition(",")[0]  # the rest names the host, and some URLs are secret
            return f"its certificate is not trusted ({reason}); SSL_CERT_FILE can name the authorities to trust"
        if isinstance(cause, trio.TooSlowError):
            return "no answer in time"
        if str(cause):
            return str(cause)
        cause = cause.__cause__ or cause.__context__
    return "the connection broke"


class _ProxyTransport(httpx.AsyncBaseTransport):
    def __init__(self, rules: ProxyRules, limits: httpx.Limits) -> None:
        self._rules = rules
        self._limits = limits
        self._tls = _tls_context()
        self._pools: dict[tuple[httpx.Proxy | None, str], httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        proxy = self._rules.choose(request.url)
        scheme = request.url.scheme
        if (proxy, scheme) not in self._pools:
            self._pools[proxy, scheme] = self._new_pool(proxy, scheme)
        pool = self._pools[proxy, scheme]
        if proxy is None:
            return await pool.handle_async_request(request)
        try:
            response = await pool.handle_async_request(request)
        except (_TunnelError, httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise _proxy_error(proxy, describe_failure(error)) from None
        # Inside a tunnel, a 407 would be the server's, and no proof that the request was stopped.
        if scheme == "http" and response.status_code == httpx.codes.PROXY_AUTHENTICATION_REQUIRED:
            await response.aclose()
            raise _proxy_error(proxy, _refusal(response.status_code))
        return response

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    def _new_pool(self, proxy: httpx.Proxy | None, scheme: str) -> httpx.AsyncHTTPTransport:
        if proxy and scheme == "http":  # plain HTTP is handed to the proxy, which forwards it
            tls = self._tls if proxy.url.scheme == "https" else None
            forwarder = httpx.Proxy(proxy.url, auth=proxy.auth, ssl_context=tls)
            return httpx.AsyncHTTPTransport(verify=self._tls, limits=self._limits, proxy=forwarder)
        transport = httpx.AsyncHTTPTransport(verify=self._tls, limits=self._limits)
        if proxy:
            transport._pool._network_backend = _TunnelBackend(proxy)
        return transport


class _TunnelBackend(httpcore.AsyncNetworkBackend):
    """Gives httpx a tunnel in place of a TCP connection.

    httpx's own tunnels will not do. Their errors do not tell whether the request left, and each failed TLS handshake
    takes a place in the pool for good.
    """

    def __init__(self, proxy: httpx.Proxy) -> None:
        self._proxy = proxy

    async def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.AsyncNetworkStream:
        return TrioStream(await _open_tunnel(self._proxy, host, port))


class _TunnelError(Exception):
    """The proxy passed nothing on."""


def _proxy_error(proxy: httpx.Proxy, cause: str) -> httpx.ProxyError:
    return httpx.ProxyError(f"could not connect through the proxy {proxy.url}: {cause}")


async def _open_tunnel(proxy: httpx.Proxy, host: str, port: int) -> trio.abc.Stream:
    try:
        with trio.fail_after(TUNNEL_DEADLINE_SECONDS):
            stream = await _connect_to_proxy(proxy.url)
            try:
                await _ask_for_tunnel(stream, proxy, f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
            except BaseException:
                await trio.aclose_forcefully(stream)
                raise
    except h11.ProtocolError:  # its text quotes the proxy, which may be quoting our credentials
        raise _TunnelError("it hung up, or did not answer in HTTP") from None
    except (OSError, trio.BrokenResourceError, trio.TooSlowError) as error:
        raise _TunnelError from error
    return stream


async def _ask_for_tunnel(stream: trio.abc.Stream, proxy: httpx.Proxy, target: str) -> None:
    headers = [(b"Host", target.encode())]
    if proxy.raw_auth:
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(b":".join(proxy.raw_auth))))
    http = h11.Connection(h11.CLIENT)
    await stream.send_all(http.send(h11.Request(method="CONNECT", target=target, headers=headers)))
    while not isinstance(event := http.next_event(), h11.Response):
        if event is h11.NEED_DATA:
            http.receive_data(bytes(await stream.receive_some()))
    if not httpx.codes.is_success(event.status_code):
        raise _TunnelError(_refusal(event.status_code))


def _refusal(status: int) -> str:
    if status == httpx.codes.PROXY_AUTHENTICATION_REQUIRED:
        return "it answered HTTP 407, so its user or password is missing or wrong"
    return f"it answered HTTP {status}"


async def _connect_to_proxy(url: httpx.URL) -> trio.abc.Stream:
    host = url.raw_host.decode()
    stream = await trio.open_tcp_stream(host, _port(url))
    if url.scheme != "https":
        return stream
    return await _after_handshake(trio.SSLStream(stream, _tls_context(), server_hostname=host, https_compatible=True))


async def _for_websocket(stream: trio.abc.Stream, url: httpx.URL) -> trio.abc.Stream:
    if isinstance(stream, trio.SocketStream):
        stream = TcpStream(stream)
    if url.scheme != "wss":
        return stream
    return await _after_handshake(TlsStream(stream, _tls_context(), url.raw_host.decode()))


async def _after_handshake(secure: "TlsStream | trio.SSLStream[trio.SocketStream]") -> trio.abc.Stream:
    try:
        await secure.do_handshake()
    except BaseException:
        await trio.aclose_forcefully(secure)
        raise
    return secure


async def _secured(sock: socket.socket, host: str) -> ssl.SSLSocket:
    secure = _tls_context().wrap_socket(sock, server_hostname=host, do_handshake_on_connect=False)
    try:
        await when_ready(secure, secure.do_handshake)
    except BaseException:
        secure.close()
        raise
    return secure


def _port(url: httpx.URL) -> int:
    return DEFAULT_PORTS[url.scheme] if url.port is None else url.port


def _tls_context() -> ssl.SSLContext:
    return _load_authorities(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache
def _load_authorities(file: str | None, folder: str | None) -> ssl.SSLContext:
    """A TLS context. httpx reads the two variables itself; here they only key the cache, as loading is slow."""
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise RefusedError(
            f"SSL_CERT_FILE names {file}, from which no certificates can be read ({error.strerror}). "
            "Name a PEM file, or unset it."
        ) from None
