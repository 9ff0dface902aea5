"""Inputs past each limit, run by name in a process whose memory and time are capped. Each prints why it was refused."""

import gzip
import itertools
import resource
import struct
import sys
import zlib
from pathlib import Path

import httpx
import trio
import trio.testing
import zstandard

from pm_engine.adapters.history.tape import tapes_in
from pm_engine.adapters.polymarket.account_events import read_user_frames
from pm_engine.adapters.polymarket.frames import read_frames
from pm_engine.adapters.polymarket.gamma import Gamma
from pm_engine.adapters.polymarket.http import Http
from pm_engine.commands.importing import import_files
from pm_engine.config.settings_file import read_settings
from pm_engine.engine.errors import RefusedError, VenueError
from tests.fuzz.onward import ACCEPTED, answered, hear

MB = 2**20
MEMORY, SECONDS = 512 * MB, 10  # on top of what the imports took
URL = "http://127.0.0.1"


def frame(payload):
    [fact] = read_frames([payload])
    raise VenueError(fact.cause)


def socket(first, endless):
    trio.run(hear, itertools.chain([first], itertools.repeat(endless)), [], clock=trio.testing.MockClock())


def endless(data):
    async def body():
        while True:
            yield data

    return body()


async def open_events(http):
    await Gamma(http, URL).open_events()


def listing():
    pages = (httpx.Response(200, json={"events": [{"id": n}], "next_cursor": f"c{n}"}) for n in itertools.count())
    trio.run(open_events, Http(httpx.MockTransport(lambda _: next(pages))))


def reply(chunk, encoding=""):
    answered(lambda http: http.json("GET", URL, list), chunk, headers={"Content-Encoding": encoding})


def user_frame(payload):
    [notice] = read_user_frames([payload], "0x1", str)
    raise VenueError(notice.text)


def settings(text):
    (path := Path("pm-engine.toml")).write_text(text)
    read_settings(path)


def tape():
    """Its first part claims 4 GB, and its 130 kB do unpack to that."""
    stream = zstandard.ZstdCompressor().compressobj()
    start, zeros = (
        stream.compress(part) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) for part in (b"\xff" * 4, bytes(MB))
    )
    with Path("a.open").open("wb") as file:
        fields = struct.pack("<IIdQI", len(data := start + zeros * 4096), zlib.crc32(data), 0, 0, 0)
        file.write(b"pm-engine history 1\n" + fields + zlib.crc32(fields).to_bytes(4) + data)
    tapes_in(Path())


def imported(start, filler, megabytes=300):
    (path := Path("data.gz")).write_bytes(
        gzip.compress(start) + gzip.compress(filler * (MB // len(filler))) * megabytes
    )
    import_files([path], [], Path("history"))


CASES = {
    "frame of values": (lambda: frame(b"[" + b"[]," * 10 * MB + b"0]"), "over 1,048,576 values"),
    "frame of bad items": (lambda: frame(b"[" + b"0," * 1_000_000 + b"0]"), "over 1,000 bad items"),
    "frame of nesting": (lambda: frame(b'{"a":' * 500_000), "not JSON"),
    "message": (lambda: socket(ACCEPTED + b"\x81\x7f" + (2**40).to_bytes(8), bytes(MB)), "larger than 32 MB"),
    "fragments": (lambda: socket(ACCEPTED + b"\x01\x00", b"\x00\x7e\xff\xff" + bytes(65_535)), "exceeds limit"),
    "header": (lambda: socket(b"HTTP/1.1 101 Switching\r\nA: ", b"a" * 2**18), "valid HTTP response"),
    "refusal": (lambda: socket(b"HTTP/1.1 503 Busy\r\n\r\n", b"\n" * 2**18), "valid HTTP response"),
    "reply": (lambda: reply(endless(bytes(MB))), "larger than 64 MB"),
    "reply of values": (lambda: reply(b"[" + b"[]," * 20 * MB + b"0]"), "over 4,194,304 values"),
    "zstd reply": (lambda: reply(endless(zstandard.compress(bytes(MB)) * 1000), "zstd"), "not asked for"),
    "user frame": (lambda: user_frame(b"[" + b"0," * 15 * MB + b"0]"), "Skipped a frame"),
    "listing": (listing, "no end after 2,000 pages"),
    "page": (lambda: answered(open_events, b'{"events": [%s0]}' % (b"0," * 10**6)), "length <= 1000"),
    "settings": (lambda: read_settings(Path("/dev/zero")), "larger than 1 MB"),
    "dotted key": (lambda: settings("a." * 400_000 + "a = 1"), "over 200 dots"),
    "nested setting": (lambda: settings("a = " + "[" * 900_000), "not valid TOML"),
    "tape": (tape, "claims over 128 MB"),
    "JSON value": (lambda: imported(b'{"a": "', b"a"), "no JSON value ends in 32 MB"),
    "JSON nesting": (lambda: imported(b"[", b"[", 1), "too deep"),
    "CSV line": (lambda: imported(b"a", b"["), "longer than 1 MB"),
    "CSV row": (lambda: imported(b'time,token,price\n"', b'a\n","'), "longer than 1 MB"),
}


def cap():
    taken = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    spent = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
    for kind, most in ((resource.RLIMIT_AS, taken + MEMORY), (resource.RLIMIT_CPU, spent + SECONDS)):
        resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        cap()
        try:
            CASES[name][0]()
            print(f"{name}: accepted", flush=True)
        except (RefusedError, VenueError) as error:
            print(f"{name}: {error}", flush=True)
