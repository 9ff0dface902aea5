"""A real ClickHouse server, on loopback and in a folder of its own, and a relay that spoils inserts."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.kit.process import until

BINARY = shutil.which("clickhouse-server", path=f"{os.environ['PATH']}:/usr/sbin")
USER, PASSWORD = "shipper", "s3cret/p@ss"
CONFIG = """<yandex>
    <logger><level>warning</level><console>1</console></logger>
    <listen_host>127.0.0.1</listen_host>
    <http_port>{port}</http_port>
    <interserver_http_host>127.0.0.1</interserver_http_host>
    <path>{folder}/</path>
    <users_config>users.xml</users_config>
    <mark_cache_size>16000000</mark_cache_size>
    <timezone>Asia/Tokyo</timezone>
    <merge_tree><!-- no merges: one would hide an event that landed twice -->
        <max_bytes_to_merge_at_max_space_in_pool>1</max_bytes_to_merge_at_max_space_in_pool>
        <max_bytes_to_merge_at_min_space_in_pool>1</max_bytes_to_merge_at_min_space_in_pool>
    </merge_tree>
</yandex>"""
RIGHTS = "<networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>"
USERS = f"""<yandex>
    <profiles><default/></profiles>
    <quotas><default/></quotas>
    <users>
        <default><password/>{RIGHTS}</default>
        <{USER}><password>{PASSWORD}</password>{RIGHTS}</{USER}>
    </users>
</yandex>"""


class Server:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url, self._folder = f"http://127.0.0.1:{self.port}", folder
        self._http = httpx.Client(trust_env=False, timeout=60, headers={"Connection": "close"})
        (folder / "config.xml").write_text(CONFIG.format(port=self.port, folder=folder))
        (folder / "users.xml").write_text(USERS)

    def start(self):
        with (self._folder / "output").open("w") as output:
            command = [BINARY, f"--config-file={self._folder}/config.xml"]
            environment = os.environ | {"CLICKHOUSE_WATCHDOG_ENABLE": "0"}  # or a current release forks
            self._process = subprocess.Popen(command, cwd=self._folder, env=environment, stdout=output, stderr=output)
        until(self._answers)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def post(self, content):
        return self._http.post(self.url, content=content)

    def ask(self, sql):
        """The rows, as lists of text."""
        reply = self.post(sql)
        assert reply.is_success, reply.text
        return [line.split("\t") for line in reply.text.split("\n")[:-1]]

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "output").read_text()
        with suppress(httpx.TransportError):
            return self._http.get(f"{self.url}/ping").is_success


class Relay(BaseHTTPRequestHandler):
    """Each insert meets the next of `faults`. Everything else passes."""

    def do_POST(self):
        relay, content = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        match relay.faults.pop(0) if relay.faults and content.startswith(b"INSERT") else None:
            case "lost reply":
                relay.target.ask(content)
            case "lost request":
                relay.held.append(content)
            case "half lands":
                lines = content.splitlines(keepends=True)
                relay.target.ask(b"".join(lines[: len(lines) // 2 + 1]))
            case "silence":
                relay.held.append(content)
                self.rfile.read()
            case "error in a 200":
                self._reply(200, b"Code: 241. DB::Exception: Memory limit exceeded")
            case "error in a header":
                self._reply(200, b"", {"X-ClickHouse-Exception-Code": "252"})
            case "names the login":
                self._reply(500, f"Code: 497. DB::Exception: {USER} with {PASSWORD}: Not enough privileges".encode())
            case "bad gateway":
                self._reply(502, b"<h1>Bad Gateway</h1>")
            case None:
                reply = relay.target.post(content)
                self._reply(reply.status_code, reply.content)

    def _reply(self, status, body, headers=None):
        with suppress(ConnectionError):
            self.send_response_only(status)
            for header in ((headers or {}) | {"Content-Length": len(body)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)


@contextmanager
def relaying_to(server):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        relay.url, relay.target, relay.faults, relay.held = f"http://127.0.0.1:{relay.server_port}", server, [], []
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        try:
            yield relay
        finally:
            relay.shutdown()
