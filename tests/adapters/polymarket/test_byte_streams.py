import random
import socket
import ssl
import struct

import pytest
import trio
import trio.testing
import trustme

from pm_engine.adapters.polymarket.byte_streams import TcpStream, TlsStream

HOST = "127.0.0.1"
VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


async def tcp_pair():
    listener = (await trio.open_tcp_listeners(0, host=HOST))[0]
    async with listener:
        client = await trio.testing.open_stream_to_socket_listener(listener)
        return TcpStream(client), await listener.accept()


async def tls_pair(authority, version=ssl.TLSVersion.TLSv1_3):
    """Our stream, a server's, and the stream under the server's."""
    theirs = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    theirs.maximum_version = version
    authority.issue_cert(HOST).configure_cert(theirs)
    ours = ssl.create_default_context()
    authority.configure_trust(ours)
    near, far = trio.testing.memory_stream_pair()
    client, server = TlsStream(near, ours, HOST), trio.SSLStream(far, theirs, server_side=True)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(client.do_handshake)
        nursery.start_soon(server.do_handshake)
    return client, server, far


async def test_the_tcp_stream_keeps_trios_contract():
    await trio.testing.check_two_way_stream(tcp_pair, None)


async def test_a_reset_is_a_broken_stream():
    client, server = await tcp_pair()
    server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    await server.aclose()
    async with client:
        with pytest.raises(trio.BrokenResourceError, match="reset"):
            await client.receive_some()


@pytest.mark.parametrize("version", VERSIONS)
async def test_one_read_gives_every_record_that_has_come(authority, version):
    client, server, _ = await tls_pair(authority, version)
    for number in range(100):
        await server.send_all(b"%02d" % number)
    assert await client.receive_some(2**16) == b"".join(b"%02d" % number for number in range(100))
    await client.send_all(b"PING")
    assert await server.receive_some() == b"PING"


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("seed", range(4))
async def test_all_comes_in_order_however_the_records_are_cut(authority, version, seed, autojump_clock):
    rng = random.Random(seed)
    client, server, _ = await tls_pair(authority, version)
    for _ in range(12):
        sent = [rng.randbytes(rng.choice([1, 600, 2**14, 2**14 + 1, 40_000])) for _ in range(rng.randint(1, 3))]
        for each in sent:
            await server.send_all(each)
        received = b""
        with trio.fail_after(1):  # nothing that has come may wait for more to follow
            while len(received) < sum(map(len, sent)):
                received += await client.receive_some(rng.choice([97, 5000, 2**18]))
        assert received == b"".join(sent)


@pytest.mark.parametrize("politely", [True, False])
async def test_the_end_comes_after_the_last_record(authority, politely):
    client, server, far = await tls_pair(authority)
    await server.send_all(b"last")
    await (server if politely else far).aclose()
    assert [await client.receive_some() for _ in range(3)] == [b"last", b"", b""]


async def test_a_damaged_record_breaks_the_stream_after_the_sound_ones(authority):
    client, server, far = await tls_pair(authority)
    held = far.send_stream
    deliver, held.send_all_hook = held.send_all_hook, None
    await server.send_all(b"sound")
    await server.send_all(b"damaged")
    data = held.get_data_nowait()
    data[-1] ^= 1
    held.send_all_hook = deliver
    await held.send_all(data)
    assert await client.receive_some() == b"sound"
    with pytest.raises(trio.BrokenResourceError):
        await client.receive_some()
