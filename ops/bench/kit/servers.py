"""An HTTP server and a WebSocket server on loopback, each with a thread for a connection."""

import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import h11
import msgspec
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode
from websockets.sync.server import ServerConnection, serve

HOST = "127.0.0.1"


class Request(NamedTuple):
    method: str
    path: str
    query: dict[str, list[str]]
    body: bytes
    arrived_at: float  # when its last byte was read, by time.monotonic
    connected_at: float  # when its connection was accepted


def wire(frame: object) -> bytes:
    """A value as a WebSocket frame of JSON."""
    return Frame(Opcode.TEXT, msgspec.json.encode(frame)).serialize(mask=False)


def send(connection: ServerConnection, frames: bytes) -> None:
    """Write frames that `wire` made. Framing them here, one at a time, could not keep up with a flood."""
    with connection.protocol_mutex:
        connection.socket.sendall(frames)


def send_at_once(floods: Mapping[ServerConnection, bytes]) -> None:
    """Start writing to each socket, as fast as its client reads."""
    for connection, frames in floods.items():
        threading.Thread(target=send, args=[connection, frames], daemon=True).start()


def messages(connection: ServerConnection) -> Iterator[dict[str, object]]:
    """What a client says until it leaves, but for its PINGs, which are answered."""
    with suppress(ConnectionClosed):
        for text in connection:
            if text == "PING":
                connection.send("PONG")
            else:
                yield msgspec.json.decode(text)


@contextmanager
def serving_websockets(converse: Callable[[ServerConnection], None]) -> Iterator[int]:
    """Yields the port."""
    with serve(converse, HOST, 0, ping_interval=None, compression=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.socket.getsockname()[1]


@contextmanager
def serving_http(answer: Callable[[Request], tuple[int, object]]) -> Iterator[int]:
    """Yields the port. `answer` gives a status, and a value to send as JSON."""

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

        def finish_request(self, client: socket.socket, _: object) -> None:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(OSError, h11.RemoteProtocolError):
                _answer_requests(client, answer)

    with Server((HOST, 0), socketserver.BaseRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _answer_requests(client: socket.socket, answer: Callable[[Request], tuple[int, object]]) -> None:
    connection = h11.Connection(h11.SERVER)
    connected_at = time.monotonic()
    while True:
        match connection.next_event():
            case h11.NEED_DATA:
                received = client.recv(2**16)
                arrived_at = time.monotonic()
                connection.receive_data(received)
            case h11.Request(method=method, target=target):
                url = urlsplit(target.decode())
                body = b""
            case h11.Data(data=data):
                body += data
            case h11.EndOfMessage():
                status, value = answer(
                    Request(method.decode(), url.path, parse_qs(url.query), body, arrived_at, connected_at)
                )
                content = msgspec.json.encode(value)
                headers = [("Content-Type", "application/json"), ("Content-Length", str(len(content)))]
                parts = h11.Response(status_code=status, headers=headers), h11.Data(content), h11.EndOfMessage()
                client.sendall(b"".join(map(connection.send, parts)))
                if connection.our_state is h11.MUST_CLOSE:
                    return
                connection.start_next_cycle()
            case _:
                return
