"""The default httpx transport: aiohttp's connection pool and parser, and nothing else of it."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from functools import cache, lru_cache
from typing import Any

import aiohttp
import httpx
from aiohttp.abc import AbstractResolver
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from yarl import URL

from crawler.http import headers, urls

_LONGEST_HEADER = 256 * 1024  # as much as browsers take for all headers together
_MOST_HEADERS = 2000
_BUFFER = 2**16
_CONTROL = bytes([*range(9), *range(10, 32), 127])  # none but our own line ends may be sent


class Connector(aiohttp.TCPConnector):
    """aiohttp limits the connections in use but not the idle ones, of which a crawl of many hosts
    leaves thousands. This closes the idlest before it opens one too many."""

    def __init__(self, resolver: AbstractResolver, most_sockets: int) -> None:
        super().__init__(limit=0, resolver=resolver, ttl_dns_cache=300, dns_cache_max_size=4096)
        self._most_sockets = most_sockets
        self.route = lru_cache(maxsize=2048)(_route)

    async def _create_connection(self, *arguments: Any, **options: Any) -> Any:
        idle = self._conns
        excess = len(self._acquired) + sum(map(len, idle.values())) - self._most_sockets
        if excess > 0 and idle:
            key, protocols = next(iter(idle.items()))
            protocol, _ = protocols.popleft()
            if not protocols:
                del idle[key]
            closed = protocol.closed
            protocol.abort()
            if closed:  # its descriptor is free only then
                await asyncio.gather(closed, return_exceptions=True)
        return await super()._create_connection(*arguments, **options)


class AiohttpTransport(httpx.AsyncBaseTransport):
    """It uses no ClientSession. That would cost time for what the middleware does already, and
    would send a request again on a dropped connection, behind the limiter's back."""

    def __init__(self, pool: Connector, tls: ssl.SSLContext | bool, proxy: str | None) -> None:
        self._pool, self._tls, self._proxy = pool, tls, proxy

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.extensions.get("url") or urls.parse(str(request.url))
        origin = urls.before_path(url)
        route = self._pool.route(origin, self._tls, self._proxy)
        timeout = _timeout(request.extensions.get("timeout", {}).get("connect"))
        try:
            connection = await self._pool.connect(route, [], timeout)
        except aiohttp.ClientHttpProxyError as error:
            raise httpx.ProxyError(f"{error.status} {error.message}") from None
        except TimeoutError as error:
            raise httpx.ConnectTimeout("") from error
        except (aiohttp.ClientError, OSError) as error:
            raise httpx.ConnectError(getattr(error, "strerror", None) or "") from error
        try:
            target, lines = url[len(origin) :], request.headers.raw
            if self._proxy and url.startswith("http:"):  # no tunnel: the proxy reads this request
                target = url
                if login := route.headers.get("Proxy-Authorization"):
                    lines = [line for line in lines if line[0].lower() != b"proxy-authorization"]
                    lines.append((b"Proxy-Authorization", login.encode()))
            return await _exchange(connection, request, _head(request.method, target, lines))
        except BaseException as error:
            _close(connection)
            if not isinstance(error, aiohttp.ClientError | HttpProcessingError | OSError):
                raise
            raise httpx.RemoteProtocolError(str(getattr(error, "message", error))[:200]) from error


def _route(origin: str, tls: ssl.SSLContext | bool, proxy: str | None) -> aiohttp.ClientRequest:
    """The pool learns where to connect from a request. One for each origin will do."""
    url, via = URL(origin, encoded=True), URL(proxy) if proxy else None
    return aiohttp.ClientRequest("GET", url, loop=asyncio.get_running_loop(), ssl=tls, proxy=via)


def _head(method: str, target: str, lines: list[tuple[bytes, bytes]]) -> bytes:
    start = f"{method} {target} HTTP/1.1".encode()
    head = b"\r\n".join([start, *map(b": ".join, lines), b"\r\n"])
    controls = len(head) - len(head.translate(None, _CONTROL))
    if controls > 2 * (len(lines) + 2) or not headers.TOKEN.fullmatch(method):
        raise httpx.LocalProtocolError("a control character in the method or a header")
    return head


async def _exchange(connection: Connection, request: httpx.Request, head: bytes) -> httpx.Response:
    protocol = connection.protocol
    if protocol is None or protocol.transport is None or protocol.transport.is_closing():
        raise aiohttp.ServerDisconnectedError
    protocol.set_response_params(
        skip_payload=request.method == "HEAD",
        read_until_eof=True,
        auto_decompress=False,
        read_bufsize=_BUFFER,
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
        max_headers=_MOST_HEADERS,
    )
    protocol.transport.write(head + request.content)
    answer, content = await protocol.read()
    while 100 <= answer.code < 200 and answer.code != 101:  # such as 103 Early Hints
        answer, content = await protocol.read()
    return httpx.Response(
        answer.code, headers=headers.from_raw(answer.raw_headers), stream=_Body(connection, content)
    )


class _Body(httpx.AsyncByteStream):
    def __init__(self, connection: Connection, content: aiohttp.StreamReader) -> None:
        self._connection, self._content = connection, content

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._content.readany()
        except (aiohttp.ClientError, HttpProcessingError) as error:
            raise httpx.ReadError("the body was cut short") from error
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        protocol = self._connection.protocol
        if protocol is not None and protocol.writing_paused:  # answered before it read all
            _close(self._connection)
        self._connection.release()  # which closes one whose answer has not been read to its end


def _close(connection: Connection) -> None:
    """At once: a plain close would wait for ever to send the rest of a body that nobody reads."""
    if connection.protocol is not None:
        connection.protocol.abort()
    connection.close()


@cache
def _timeout(connect: float | None) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, connect=connect, ceil_threshold=float("inf"))
