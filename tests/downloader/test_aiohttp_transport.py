"""Each thing that the default transport assumes of aiohttp's internals."""

import asyncio
import contextlib
import gzip
import os
import socket
import ssl
import time

import pytest
from aiohttp import ThreadedResolver

from crawler import Failure, NetworkError
from crawler.downloader import aiohttp_transport
from crawler.downloader.aiohttp_transport import AiohttpTransport, Connector
from crawler.downloader.transport import WireRequest
from crawler.errors import ProxyFailure
from tests.site import Hangup, reply, status

OPENING = b"HTTP/1.1 200 OK\r\n"


class Client:
    def __init__(self, transport):
        self.transport = transport

    def send(self, url, method="GET", body=b"", connect_timeout=20):
        lines = [(b"Host", b"x"), (b"Content-Length", b"%d" % len(body))]
        return self.transport.send(
            WireRequest(method, url, lines, body, method != "POST"), connect_timeout
        )

    async def read(self, url, **options):
        async with contextlib.aclosing(await self.send(url, **options)) as response:
            return response, b"".join([chunk async for chunk in response])


def with_client(work, proxy=None, resolver=ThreadedResolver):
    async def main():
        async with asyncio.timeout(20), Connector(resolver(), most_sockets=3) as pool:
            return await work(Client(AiohttpTransport(pool, ssl.create_default_context, proxy)))

    return asyncio.run(main())


def read(*urls, proxy=None, **options):
    """The last response, and its body."""

    async def in_turn(client):
        return [await client.read(url, **options) for url in urls][-1]

    return with_client(in_turn, proxy)


def connections(site):
    return [visit.connection for visit in site.log]


def test_one_route_serves_an_origin_and_a_released_connection_is_reused(serve):
    site = serve({...: "ok"})
    read(site / "a", site / "b")
    assert (site.paths, connections(site)) == (["/a", "/b"], [1, 1])


def test_a_reset_after_an_orderly_end_leaves_the_body_whole():
    """TLS replies to the site's goodbye, and a site that has gone resets that reply."""

    async def ended(client):
        with socket.create_server(("127.0.0.1", 0)) as server:
            server.setblocking(False)
            url = f"http://127.0.0.1:{server.getsockname()[1]}/"
            sending = asyncio.create_task(client.send(url))
            with (await asyncio.get_running_loop().sock_accept(server))[0] as site:
                await asyncio.get_running_loop().sock_recv(site, 1000)
                site.send(OPENING + b"\r\nwhole")
                async with contextlib.aclosing(await sending) as response:
                    protocol = response._connection.protocol
                    transport = protocol.transport
                    protocol.eof_received()
                    protocol.connection_lost(ConnectionResetError())
                    transport.abort()
                    return b"".join([chunk async for chunk in response])

    assert with_client(ended) == b"whole"


def test_the_idlest_connections_make_way(serve):
    sites = [serve({...: "ok"}) for _ in range(4)]
    read(*(site / "" for site in [*sites, sites[3], sites[0]]))
    assert connections(sites[3]) + connections(sites[0]) == [1, 1, 1, 2]


def test_connections_in_use_count_and_an_evicted_one_is_closed_first(serve):
    def unfinished(visit):
        return reply("part", content_length=99)

    def sockets_to(site):
        found = 0
        for descriptor in map(int, os.listdir("/dev/fd")):
            with contextlib.suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, 1) as end:
                if end.getpeername() == (site.host, site.port):
                    found += 1
        return found

    idle, busy = serve({...: "ok"}), serve({...: unfinished})

    async def fill(client):
        await client.read(idle / "")
        responses, counts = [], []
        for _ in range(3):
            responses.append(await client.send(busy / ""))
            counts.append(sockets_to(idle))
        for response in responses:
            await response.aclose()
        return counts

    assert with_client(fill) == [1, 1, 0]


def test_a_connection_whose_response_was_not_read_is_not_reused(serve):
    site = serve({"/long": reply("part", content_length=99), "/next": "ok"})

    async def leave_early(client):
        await (await client.send(site / "long")).aclose()
        return await client.read(site / "next")

    assert with_client(leave_early)[1] == b"ok" and connections(site) == [1, 2]


def test_a_connection_is_not_reused_when_the_site_responds_before_it_has_read_the_body():
    heads, writers = [], []

    async def refuse_at_once(reader, writer):
        writers.append(writer)
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    async def post_and_get(client):
        server = await asyncio.start_server(refuse_at_once, "127.0.0.1", 0)
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        posted = await client.read(url, method="POST", body=bytes(50_000_000))
        results = [posted, await client.read(url)]
        for each in (server, *writers):
            each.close()
        return [response.status for response, _ in results]

    assert with_client(post_and_get) == [413, 413]
    assert [head.split()[0] for head in heads] == [b"POST", b"GET"]


def test_a_request_is_not_sent_again_on_a_dropped_connection(serve):
    site = serve({"/": ["ok", Hangup()]})
    with pytest.raises(NetworkError, match="connection dropped"):
        read(site / "", site / "")
    assert len(site.log) == 2


def test_headers_come_in_their_order_case_and_bytes(serve):
    lines = [(b"b", b"1"), (b"A", b"caf\xe9"), (b"B", b"2"), (b"Content-Length", b"0")]
    raw = OPENING + b"".join(b"%s: %s\r\n" % line for line in lines) + b"\r\n"
    assert read(serve({"/": raw}) / "")[0].headers == lines


PACKED = gzip.compress(b"ok")


@pytest.mark.parametrize(
    ("method", "raw", "body"),
    [
        ("HEAD", reply("", content_length=99), b""),
        ("GET", Hangup(OPENING + b"\r\nok"), b"ok"),
        ("GET", reply(PACKED, content_encoding="gzip"), PACKED),
        ("GET", reply("ok", x_long="a" * 200_000), b"ok"),
        ("GET", reply("ok", 200, *["Link: a"] * 1900), b"ok"),
        ("GET", b"HTTP/1.1 103 Early Hints\r\n\r\n" * 2 + reply("ok"), b"ok"),
    ],
    ids=["no body", "until closed", "compressed", "long header", "many headers", "interim"],
)
def test_the_parser_takes_its_settings(serve, method, raw, body):
    response, received = read(serve({"/": raw}) / "", method=method)
    assert (response.status, received) == (200, body)


CHUNKED = OPENING + b"Transfer-Encoding: chunked\r\n"
LARGE = b"ok" * 500_000


def in_chunks(body, line):
    return CHUNKED + b"%b\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (line, len(body), body)


def in_two(first, second):
    yield first
    time.sleep(0.05)
    yield second


@pytest.mark.parametrize("body", [b"ok", LARGE], ids=["small", "large"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda body: reply(body) + b"<!-- cached -->",
        lambda body: reply(body, connection="close") + b"\r\n<!-- cached -->\r\n",
        lambda body: reply(body, 200, f"content-length: {len(body)}"),
        lambda body: reply(body, content_length=f"{len(body)}, {len(body)}"),
        lambda body: (
            CHUNKED + b"Content-Length: 1\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
        ),
        lambda body: reply(body, 200, "Bad Name: 1", ": 2", "no colon", "caf\xe9: 3", "X : 4"),
        lambda body: b"HTTP/1.1 103 -\r\n\r\n" + reply(body, 200, "(a): 1"),
        lambda body: lambda visit: in_two(b"HTTP/1.1 103 -\r\n\r\n", reply(body, 200, "(a): 1")),
        lambda body: in_chunks(body, b"Transfer-Encoding: identity"),
        lambda body: in_chunks(body, b"Transfer-Encoding: chunked"),
    ],
    ids=[
        "after",
        "after close",
        "twice",
        "listed",
        "beside chunks",
        "bad names",
        "interim",
        "interim apart",
        "chunks not last",
        "chunks twice",
    ],
)
def test_what_browsers_read_is_read_and_spoils_no_later_response(serve, spoil, body):
    site = serve({"/": spoil(body), "/next": "next"})

    async def both(client):
        return [(await client.read(site / path))[1] for path in ("", "next")]

    assert with_client(both) == [body, b"next"]


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"SSH-2.0-OpenSSH\r\n\r\n", "not valid HTTP"),
        (reply("ok", x_long="a" * 300_000), "not valid HTTP"),
        (reply("ok", 200, "Content-Length: 1"), "not valid HTTP"),
        (CHUNKED + b"\r\n3\r\ncut\r\nzz\r\n", "not valid HTTP"),
        (CHUNKED + b"\r\n%x\r\n%b\r\nzz\r\n" % (len(LARGE), LARGE), "not valid HTTP"),
        (Hangup(OPENING + b"Content-Length: 9\r\n\r\ncut"), "cut short"),
        (Hangup(reply("cut", 200, "Content-Length: 9", content_length=9)), "cut short"),
        (Hangup(reply("cut", content_length=9, transfer_encoding="identity")), "cut short"),
        (Hangup(CHUNKED + b"\r\n3\r\ncut\r\n"), "cut short"),
    ],
    ids=[
        "SSH",
        "long",
        "two lengths",
        "chunk",
        "late chunk",
        "cut",
        "cut, odd",
        "identity",
        "cut chunks",
    ],
)
def test_what_cannot_be_read_fails_at_once_with_its_cause(serve, raw, cause):
    with pytest.raises(NetworkError, match=cause):
        read(serve({"/": raw}) / "")


def test_a_post_gets_no_connection_that_may_be_closing(serve, monkeypatch):
    site = serve({"/closing": Hangup(reply("ok")), ...: "ok"})

    async def posts(client):
        await client.read(site / "")
        await client.read(site / "closing", method="POST")
        time.sleep(0.2)  # the loop has yet to see the end
        await client.read(site / "", method="POST")
        monkeypatch.setattr(aiohttp_transport, "SAFELY_IDLE", 0)
        await client.read(site / "")
        await client.read(site / "", method="POST")

    monkeypatch.setattr(aiohttp_transport, "SAFELY_IDLE", 60)
    with_client(posts)
    assert connections(site) == [1, 1, 2, 2, 3]


def test_a_name_is_looked_up_again_when_its_address_refuses(serve):
    site, addresses = serve({"/": "ok"}, "127.0.0.2"), ["127.0.0.2", "127.0.0.3"]

    class Moving(ThreadedResolver):
        async def resolve(self, host, port=0, family=socket.AF_INET):
            return await super().resolve(addresses.pop(), port, family)

    async def twice(client):
        with pytest.raises(NetworkError, match="connection refused"):
            await client.read(url := f"http://shop.test:{site.port}/")
        return (await client.read(url))[1]

    assert with_client(twice, resolver=Moving) == b"ok"


def test_the_route_holds_the_password_of_a_plain_proxy(serve):
    proxy = serve({...: "ok"})
    read("http://shop.test/a", proxy=proxy.url.replace("//", "//me:secret@"))
    [visit] = proxy.log
    assert visit.path == "http://shop.test/a"
    assert visit.headers["proxy-authorization"] == "Basic bWU6c2VjcmV0"


def test_a_refused_tunnel_gives_its_status(serve):
    with pytest.raises(ProxyFailure, match="407"):
        read("https://shop.test/", proxy=serve({...: status(407)}).url)


def test_connecting_keeps_to_its_timeout():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Failure) as raised:
        read(f"https://127.0.0.1:{silent.getsockname()[1]}/", connect_timeout=0.05)
    assert (raised.value.cause, raised.value.sent) == ("timed out connecting", False)
