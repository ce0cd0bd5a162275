"""The default transport: aiohttp's connection pool and parser, without its session.

A session would repeat the middleware's work, and would send a request again on a dropped
connection, unseen by the limiter. This is the only file that reaches below aiohttp's public
interface. Its tests check each thing that it assumes; run them before raising the pin.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import aiohttp
import httpx
from aiohttp.abc import AbstractResolver
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from yarl import URL

from crawler.downloader.failures import explain
from crawler.downloader.transport import WireRequest, WireResponse
from crawler.http import headers, urls
from crawler.http.headers import RawHeaders

_LONGEST_HEADER = 256 * 1024  # as much as browsers take for all headers together
_MOST_HEADERS = 2000
_BUFFER = 2**16
_CONTROL = bytes([*range(9), *range(10, 32), 127])  # none but our own line ends may be sent


class _Protocol(ResponseHandler):
    """One connection. It mends two ways in which aiohttp's own hands on a wrong body."""

    is_idle = False
    _has_ended = False  # the peer has closed its side in order

    def data_received(self, data: bytes) -> None:
        if self.is_idle and data:  # it would be taken for the response to the next request
            self.abort()
        else:
            super().data_received(data)

    def eof_received(self) -> None:
        self._has_ended = True
        super().eof_received()

    def connection_lost(self, exc: BaseException | None) -> None:
        """Fail a body that a reset has cut. One without a length would pass for whole."""
        if exc and not self._has_ended and self._payload and not self._payload.is_eof():
            self._payload.set_exception(exc)
        super().connection_lost(exc)


class Connector(aiohttp.TCPConnector):
    """A pool that closes its idlest connection before it opens one too many.

    aiohttp limits only the connections in use, and a crawl of many hosts leaves thousands idle.
    """

    def __init__(self, resolver: AbstractResolver, most_sockets: int) -> None:
        super().__init__(limit=0, resolver=resolver, ttl_dns_cache=300, dns_cache_max_size=4096)
        self._factory = partial(_Protocol, loop=self._loop)  # type: ignore[assignment]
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


class AiohttpTransport:
    def __init__(self, pool: Connector, tls: ssl.SSLContext | bool, proxy: str | None) -> None:
        self._pool, self._tls, self._proxy = pool, tls, proxy

    async def send(self, request: WireRequest, connect_timeout: float) -> WireResponse:
        try:
            return await self._send(request, connect_timeout)
        except httpx.TransportError as error:
            raise explain(error, proxied=bool(self._proxy)) from error

    async def _send(self, request: WireRequest, connect_timeout: float) -> WireResponse:
        """Raises httpx's errors, so that `explain` has one set to know."""
        method, url, lines, body = request
        origin = urls.before_path(url)
        try:
            route = self._pool.route(origin, self._tls, self._proxy)
            connection = await self._pool.connect(route, [], _timeout(connect_timeout))
        except aiohttp.ClientHttpProxyError as error:
            raise httpx.ProxyError(f"{error.status} {error.message}") from None
        except TimeoutError as error:
            raise httpx.ConnectTimeout("") from error
        except (aiohttp.ClientError, OSError) as error:
            raise httpx.ConnectError(getattr(error, "strerror", None) or "") from error
        except ValueError as error:  # a host name that IDNA or TLS does not take
            raise httpx.LocalProtocolError("") from error
        try:
            target = url[len(origin) :]
            if self._proxy and url.startswith("http:"):  # no tunnel: the proxy reads this request
                target = url
                if login := route.headers.get("Proxy-Authorization"):
                    lines = [line for line in lines if line[0].lower() != b"proxy-authorization"]
                    lines.append((b"Proxy-Authorization", login.encode()))
            return await _exchange(connection, _head(method, target, lines) + body, method)
        except BaseException:
            _close(connection)
            raise


def _route(origin: str, tls: ssl.SSLContext | bool, proxy: str | None) -> aiohttp.ClientRequest:
    """A request that only tells the pool where to connect. One serves a whole origin."""
    url, via = URL(origin, encoded=True), URL(proxy) if proxy else None
    return aiohttp.ClientRequest("GET", url, loop=asyncio.get_running_loop(), ssl=tls, proxy=via)


def _head(method: str, target: str, lines: RawHeaders) -> bytes:
    start = f"{method} {target} HTTP/1.1".encode()
    head = b"\r\n".join([start, *map(b": ".join, lines), b"\r\n"])
    controls = len(head) - len(head.translate(None, _CONTROL))
    if controls > 2 * (len(lines) + 2) or not headers.TOKEN.fullmatch(method):
        raise httpx.LocalProtocolError("a control character in the method or a header")
    return head


async def _exchange(connection: Connection, data: bytes, method: str) -> WireResponse:
    protocol = connection.protocol
    if not (isinstance(protocol, _Protocol) and protocol.transport and protocol.is_connected()):
        raise httpx.RemoteProtocolError("Server disconnected")
    protocol.is_idle = False
    protocol.set_response_params(
        skip_payload=method == "HEAD",
        read_until_eof=True,
        auto_decompress=False,
        read_bufsize=_BUFFER,
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
        max_headers=_MOST_HEADERS,
    )
    try:
        protocol.transport.write(data)
        head, content = await protocol.read()
        while 100 <= head.code < 200 and head.code != 101:  # such as 103 Early Hints
            head, content = await protocol.read()
    except (aiohttp.ClientError, HttpProcessingError, OSError) as error:
        raise httpx.RemoteProtocolError(str(getattr(error, "message", error))[:200]) from error
    return _AiohttpResponse(head.code, list(head.raw_headers), connection, content)


@dataclass(slots=True)
class _AiohttpResponse:
    status: int
    headers: RawHeaders
    _connection: Connection
    _content: aiohttp.StreamReader

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._content.readany()
        except Exception as error:  # after some bad chunks it is a plain RuntimeError
            raise explain(httpx.ReadError("the body was cut short"), proxied=False) from error
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        protocol = self._connection.protocol
        if isinstance(protocol, _Protocol):
            protocol.is_idle = True
            if protocol.writing_paused:  # the site did not read all we sent
                _close(self._connection)
        self._connection.release()  # which closes one whose response has not been read to its end


def _close(connection: Connection) -> None:
    """Close at once: a plain close would wait for ever to send a body that nobody reads."""
    if connection.protocol is not None:
        connection.protocol.abort()
    connection.close()


@cache
def _timeout(connect: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, connect=connect, ceil_threshold=float("inf"))
