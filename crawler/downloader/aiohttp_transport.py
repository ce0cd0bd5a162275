"""The default transport: aiohttp's connection pool and parser, without its session.

A session would repeat the middleware's work, and would send a request again on a dropped
connection, unseen by the limiter. This is the only file that reaches below aiohttp's public
interface. Its tests check each thing that it assumes; run them before raising the pin.
"""

import asyncio
import select
import ssl
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, HttpResponseParser, RawResponseMessage
from aiohttp.http_parser import HttpResponseParserPy
from yarl import URL
lazy import httpx

from crawler.clock import Deadline
from crawler.downloader.failures import CUT_SHORT, DROPPED, NOT_HTTP, explain
from crawler.downloader.transport import SAFELY_IDLE, WireRequest, WireResponse
from crawler.errors import BadResponse, NetworkError
from crawler.http import headers, urls
from crawler.http.headers import RawHeaders

_LONGEST_HEADER = 256 * 1024  # as much as browsers take for all headers together
_MOST_HEADERS = 2000
_MOST_INTERIM = 8  # reads that are kept while interim responses come
_BUFFER = 2**16
_CONTROL = bytes([*range(9), *range(10, 32), 127])  # none but our own line ends may be sent


class _LenientParser(HttpResponseParserPy):
    """aiohttp's parser in Python, given only the header lines that a browser would heed."""

    lax = True

    def parse_headers(self, lines: list[bytes]) -> Any:
        return super().parse_headers([*headers.as_browsers_heed(lines[:-1]), b""])

    def feed_data(self, data: bytes, *_: Any, **__: Any) -> Any:
        """Read one response and any interim ones before it. What follows is dropped."""
        messages = super().feed_data(data, b"\n")[0]
        while messages and _is_interim(messages[-1][0]) and self._msg_in_flight:
            self.message_consumed()
            messages += super().feed_data(b"", b"\n")[0]
        return messages, False, b""


class _Parser:
    """Reads one response with the quick parser, or from its start with the lenient one."""

    __slots__ = ("_is_head", "_parser", "_protocol", "_unparsed")

    def __init__(self, protocol: _Protocol, is_head: bool) -> None:
        self._protocol, self._is_head = protocol, is_head
        self._parser: Any = self._new(HttpResponseParser)
        self._unparsed: list[bytes] | None = []  # all that has come, until the final head

    def feed_data(self, data: bytes) -> Any:
        if self._unparsed is None:
            return self._parser.feed_data(data)
        self._unparsed.append(data)
        try:
            parsed = self._parser.feed_data(data)
        except HttpProcessingError:
            return self._read_again()
        for head, _ in parsed[0]:
            if "Transfer-Encoding" in head.headers and _hides_chunks(head):
                return self._read_again()
            if head.code >= 200 or len(self._unparsed) > _MOST_INTERIM:
                self._unparsed = None
                break
        return parsed

    def _read_again(self) -> Any:
        data, self._unparsed = b"".join(self._unparsed or ()), None
        self._protocol.force_close()
        self._parser = self._new(partial(_LenientParser, max_msg_queue_size=1))
        return self._parser.feed_data(data)

    def feed_eof(self) -> Any:
        return self._parser.feed_eof()

    def pause_reading(self) -> None:
        self._parser.pause_reading()

    def _new(self, kind: Callable[..., Any]) -> Any:
        return kind(
            self._protocol,
            self._protocol._loop,
            _BUFFER,
            payload_exception=aiohttp.ClientPayloadError,
            response_with_body=not self._is_head,
            read_until_eof=True,
            auto_decompress=False,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
            max_headers=_MOST_HEADERS,
        )


class _Protocol(ResponseHandler):
    """One connection. It mends the ways in which aiohttp's own hands on a wrong body, or none."""

    idle_since: float | None = None
    _has_ended = False  # the peer has closed its side in order

    def expect(self, method: str) -> None:
        """Get ready for the response to a request."""
        self.idle_since, self._skip_payload = None, method == "HEAD"
        self._parser = _Parser(self, self._skip_payload)  # type: ignore[assignment]

    def is_stale(self, is_repeatable: bool) -> bool:
        """Whether it is closed; or, for a request that has one chance, may be about to be."""
        if not (self.transport and self.is_connected()):
            return True
        if is_repeatable or self.idle_since is None:
            return False
        waiting = select.poll()
        waiting.register(self.transport.get_extra_info("socket").fileno(), select.POLLIN)
        return time.monotonic() - self.idle_since > SAFELY_IDLE or bool(waiting.poll(0))

    def data_received(self, data: bytes) -> None:
        if self.idle_since is not None and data:  # it would be taken for the next response
            self.abort()
            return
        super().data_received(data)
        if self._exception:  # a bad chunk, of which the body's reader would never hear
            self._fail_body(self._exception)

    def eof_received(self) -> None:
        self._has_ended = True
        super().eof_received()

    def connection_lost(self, exc: BaseException | None) -> None:
        """Fail a body that a reset has cut. One without a length would pass for whole."""
        if exc and not self._has_ended:
            self._fail_body(exc)
        super().connection_lost(exc)

    def _fail_body(self, error: BaseException) -> None:
        if self._payload and not self._payload.is_eof():
            self._payload.set_exception(error)


class Connector(aiohttp.TCPConnector):
    """A pool that closes its idlest connection before it opens one too many.

    aiohttp limits only the connections in use, and a crawl of many hosts leaves thousands idle.
    """

    def __init__(self, resolver: AbstractResolver, most_sockets: int) -> None:
        super().__init__(limit=0, resolver=resolver, ttl_dns_cache=300, dns_cache_max_size=4096)
        self._factory = partial(_Protocol, loop=self._loop)  # type: ignore[assignment]
        self._most_sockets = most_sockets
        self.route = lru_cache(maxsize=2048)(_route)

    def forget_address(self, route: aiohttp.ClientRequest) -> None:
        """Look the name up again next time, in case the host has moved."""
        url = route.proxy or route.url
        self.clear_dns_cache(url.raw_host, url.port)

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
    """`tls` is called only where it is needed, since making a context takes 20 ms."""

    def __init__(
        self, pool: Connector, tls: Callable[[], ssl.SSLContext], proxy: str | None
    ) -> None:
        self._pool, self._tls, self._proxy = pool, tls, proxy

    async def send(
        self, request: WireRequest, connect_timeout: float, deadline: Deadline | None = None
    ) -> WireResponse:
        try:
            return await self._send(request, connect_timeout)
        except httpx.TransportError as error:
            raise explain(error, proxied=bool(self._proxy)) from error

    async def _send(self, request: WireRequest, connect_timeout: float) -> WireResponse:
        """Raises httpx's errors, so that `explain` has one set to know."""
        method, url, lines, body, is_repeatable = request
        origin = urls.before_path(url)
        try:
            route = self._pool.route(origin, self._tls, self._proxy)
            while True:
                connection = await self._pool.connect(route, [], _timeout(connect_timeout))
                protocol = connection.protocol
                assert isinstance(protocol, _Protocol)
                if not protocol.is_stale(is_repeatable):
                    break
                _close(connection)
                if protocol.idle_since is None:  # a new one, which the site has closed at once
                    raise NetworkError(DROPPED, sent=False)
        except aiohttp.ClientHttpProxyError as error:
            raise httpx.ProxyError(f"{error.status} {error.message}") from None
        except TimeoutError as error:
            self._pool.forget_address(route)
            raise httpx.ConnectTimeout("") from error
        except (aiohttp.ClientError, OSError) as error:
            self._pool.forget_address(route)
            raise httpx.ConnectError(getattr(error, "strerror", None) or "") from error
        except ValueError as error:  # a host name that IDNA or TLS does not take
            raise httpx.LocalProtocolError("") from error
        try:
            target = url[len(origin) :]
            if self._proxy and url.startswith("http:"):  # no tunnel: the proxy reads this request
                target = url
                if login := route.proxy_headers and route.proxy_headers.get("Proxy-Authorization"):
                    lines = [line for line in lines if line[0].lower() != b"proxy-authorization"]
                    lines.append((b"Proxy-Authorization", login.encode()))
            protocol.expect(method)
            return await _exchange(connection, protocol, _head(method, target, lines) + body)
        except BaseException:
            _close(connection)
            raise


def _route(
    origin: str, tls: Callable[[], ssl.SSLContext], proxy: str | None
) -> aiohttp.ClientRequest:
    """A request that only tells the pool where to connect. One serves a whole origin."""
    url, via, login = URL(origin, encoded=True), URL(proxy) if proxy else None, {}
    if via and (via.user or via.password):  # aiohttp would encode it as Latin-1
        login["Proxy-Authorization"] = headers.basic_login(via.raw_user, via.raw_password).decode()
        via = via.with_user(None)
    is_secure = "https" in (url.scheme, via and via.scheme)
    return aiohttp.ClientRequest(
        "GET",
        url,
        loop=asyncio.get_running_loop(),
        ssl=tls() if is_secure else True,
        proxy=via,
        proxy_headers=login,
    )


def _head(method: str, target: str, lines: RawHeaders) -> bytes:
    start = f"{method} {target} HTTP/1.1".encode()
    head = b"\r\n".join([start, *map(b": ".join, lines), b"\r\n"])
    controls = len(head) - len(head.translate(None, _CONTROL))
    if controls > 2 * (len(lines) + 2) or not headers.TOKEN.fullmatch(method):
        raise httpx.LocalProtocolError("a control character in the method or a header")
    return head


async def _exchange(connection: Connection, protocol: _Protocol, data: bytes) -> WireResponse:
    assert protocol.transport
    try:
        protocol.transport.write(data)
        head, content = await protocol.read()
        while _is_interim(head):
            head, content = await protocol.read()
    except HttpProcessingError as error:
        raise BadResponse(NOT_HTTP, " ".join(error.message.split())[:200]) from error
    except (aiohttp.ClientError, OSError) as error:
        raise httpx.RemoteProtocolError(str(getattr(error, "message", error))[:200]) from error
    return _AiohttpResponse(head.code, list(head.raw_headers), connection, content)


def _hides_chunks(head: RawResponseMessage) -> bool:
    """Whether chunks are named, but not last. The quick parser then hands them on as the body."""
    return not head.chunked and "chunked" in str(head.headers.getall("Transfer-Encoding")).lower()


def _is_interim(head: RawResponseMessage) -> bool:
    """Whether another response follows, as after 103 Early Hints."""
    return 100 <= head.code < 200 and head.code != 101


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
        except HttpProcessingError as error:
            raise BadResponse(NOT_HTTP, "a bad chunk") from error
        except Exception as error:  # after some bad chunks it is a plain RuntimeError
            raise BadResponse(CUT_SHORT) from error
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        protocol = self._connection.protocol
        if isinstance(protocol, _Protocol):
            protocol.idle_since = time.monotonic()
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
