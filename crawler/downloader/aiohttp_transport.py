"""The default httpx transport: aiohttp's connection pool and parser, and nothing else of it."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from functools import cache
from typing import Any

import aiohttp
import httpx
from aiohttp.abc import AbstractResolver
from aiohttp.http import HttpProcessingError
from yarl import URL

_LONGEST_HEADER = 256 * 1024  # as much as browsers take for all headers together
_MOST_HEADERS = 2000
_BUFFER = 2**16


class Connector(aiohttp.TCPConnector):
    """aiohttp limits the connections in use but not the idle ones, of which a crawl of many hosts
    leaves thousands. This closes the idlest before it opens one too many."""

    def __init__(self, resolver: AbstractResolver, most_sockets: int) -> None:
        super().__init__(limit=0, resolver=resolver, ttl_dns_cache=300, dns_cache_max_size=4096)
        self._most_sockets = most_sockets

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
        self._pool, self._tls = pool, tls
        self._proxy = URL(proxy) if proxy else None
        self._loop = asyncio.get_running_loop()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        outgoing = aiohttp.ClientRequest(
            request.method,
            URL(request.extensions.get("url") or str(request.url), encoded=True),
            headers=[(name.decode(), value.decode()) for name, value in request.headers.raw],
            data=request.content or None,
            skip_auto_headers=None if request.method == "GET" else ["Content-Type"],
            loop=self._loop,
            ssl=self._tls,
            proxy=self._proxy,
        )
        timeout = _timeout(request.extensions.get("timeout", {}).get("connect"))
        try:
            connection = await self._pool.connect(outgoing, [], timeout)
        except aiohttp.ClientHttpProxyError as error:
            raise httpx.ProxyError(f"{error.status} {error.message}") from None
        except TimeoutError as error:
            raise httpx.ConnectTimeout("") from error
        except (aiohttp.ClientError, OSError) as error:
            raise httpx.ConnectError(getattr(error, "strerror", None) or "") from error
        try:
            assert connection.protocol is not None
            connection.protocol.set_response_params(
                skip_payload=request.method == "HEAD",
                read_until_eof=True,
                auto_decompress=False,
                read_bufsize=_BUFFER,
                max_line_size=_LONGEST_HEADER,
                max_field_size=_LONGEST_HEADER,
                max_headers=_MOST_HEADERS,
            )
            response = await (await outgoing.send(connection)).start(connection)
        except BaseException as error:
            (outgoing.response or connection).close()
            if not isinstance(error, aiohttp.ClientError | OSError):
                raise
            raise httpx.RemoteProtocolError(str(getattr(error, "message", error))[:200]) from error
        return httpx.Response(response.status, headers=response.raw_headers, stream=_Body(response))


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._response.content.readany()
        except (aiohttp.ClientError, HttpProcessingError) as error:
            raise httpx.ReadError("the body was cut short") from error
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        self._response.close()  # after a whole body, the connection is back in the pool already


@cache
def _timeout(connect: float | None) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, connect=connect, ceil_threshold=float("inf"))
