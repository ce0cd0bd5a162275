"""A shop on loopback that costs far less to serve than to crawl.

    with shop(products=1000, hosts=2) as urls: ...

Each host has /aisle/N pages that list products, and /product/N pages with 48 links each.
"""

import asyncio
import json
import random
import subprocess
import sys
import zlib
from contextlib import ExitStack, contextmanager

import uvloop

AISLE = 50  # products
MENU = 40  # links that every page repeats
HOSTS_FOR_A_PROCESS = 5000  # each takes a file descriptor
WORDS = ["solid", "oak", "table", "très", "léger", "防水", "quiet", "motor", "grün", "returned"]


def product(number):
    return {"name": f"Article nº {number}", "price": number % 9000 / 4 + 1}


@contextmanager
def shop(products, hosts=1, kilobytes=40, latency=0.0):
    """Serve it from other processes, and give each host's URL."""
    with ExitStack() as servers:
        urls = []
        for first in range(0, hosts, HOSTS_FOR_A_PROCESS):
            span = [first, min(hosts, first + HOSTS_FOR_A_PROCESS)]
            command = [sys.executable, __file__, json.dumps([products, span, kilobytes, latency])]
            server = servers.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            servers.callback(server.kill)
            urls += json.loads(server.stdout.readline())
        yield urls


class Pages:
    """Only a page's middle differs, so the rest is compressed once."""

    def __init__(self, products, kilobytes):
        self.products, self.aisles = products, -(-products // AISLE)
        rng = random.Random(0)
        menu = "".join(f'<li><a href="/aisle/{n % self.aisles}">Aisle {n}</a>' for n in range(MENU))
        self.top = f"<!doctype html><title>Shop</title><nav><ul>{menu}</ul></nav>".encode()
        self.bottom = b""
        while len(self.top) + len(self.bottom) < kilobytes * 1024:
            text = " ".join(rng.choices(WORDS, k=30))
            review = f'<div class="review"><b>{rng.choice(WORDS)}</b><p>{text}</p></div>'
            self.bottom += review.encode()
        self.deflated_top = deflate(self.top, 6, zlib.Z_FULL_FLUSH)
        self.deflated_bottom = deflate(self.bottom, 6, zlib.Z_FINISH)

    def middle(self, path):
        kind, _, number = path[1:].partition("/")
        n = int(number or 0) if kind in ("", "aisle", "product") else None
        if kind == "product":
            others = ((n * 17 + k * 389) % self.products for k in range(8))
            related = "".join(f'<a href="/product/{other}#reviews">See</a>' for other in others)
            item = product(n)
            return f"<main><h1>{item['name']}</h1><data>{item['price']}</data>{related}</main>"
        if n is not None:
            shown = range(n * AISLE, min((n + 1) * AISLE, self.products))
            further = range(n + 1, min(n + MENU, self.aisles))
            links = [*(f"../product/{each}" for each in shown), *(f"/aisle/{k}" for k in further)]
            return "".join(f'<a href="{link}">See</a>' for link in links)
        return None

    def answer(self, path):
        if path == "/robots.txt":
            body, headers = b"User-agent: *\nDisallow: /basket\n", b"Content-Type: text/plain"
        elif (middle := self.middle(path)) is None:
            return b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
        else:
            body = self.gzipped(middle.encode())
            headers = b"Content-Type: text/html; charset=utf-8\r\nContent-Encoding: gzip"
        return b"HTTP/1.1 200 OK\r\n%b\r\nContent-Length: %d\r\n\r\n%b" % (headers, len(body), body)

    def gzipped(self, middle):
        checksum = zlib.crc32(self.bottom, zlib.crc32(self.top + middle))
        size = len(self.top) + len(middle) + len(self.bottom)
        stream = self.deflated_top + deflate(middle, 0, zlib.Z_FULL_FLUSH) + self.deflated_bottom
        trailer = checksum.to_bytes(4, "little") + size.to_bytes(4, "little")
        return bytes.fromhex("1f8b0800000000000003") + stream + trailer


def deflate(data, level, flush):
    compressor = zlib.compressobj(level, wbits=-15 if level else -9, memLevel=8 if level else 1)
    return compressor.compress(data) + compressor.flush(flush)


async def serve(products, span, kilobytes, latency):
    pages, loop = Pages(products, kilobytes), asyncio.get_running_loop()

    class Visit(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport, self.unread = transport, b""

        def data_received(self, data):
            *requests, self.unread = (self.unread + data).split(b"\r\n\r\n")
            for request in requests:
                path = request.split(None, 2)[1].decode()
                loop.call_later(latency, self.reply, path) if latency else self.reply(path)

        def reply(self, path):
            if not self.transport.is_closing():
                self.transport.write(pages.answer(path))

    addresses = [f"127.0.{n // 250}.{n % 250 + 1}" for n in range(*span)]
    servers = [await loop.create_server(Visit, each, 0, backlog=2048) for each in addresses]
    print(
        json.dumps(["http://{}:{}/".format(*s.sockets[0].getsockname()) for s in servers]),
        flush=True,
    )
    await asyncio.sleep(3600)


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    uvloop.run(serve(*json.loads(sys.argv[1])))
