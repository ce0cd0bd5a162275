"""The default httpx transport: aiohttp's connection pool and parser, and nothing else of it."""

import ssl
from collections.abc import AsyncIterator
from functools import cache
from typing import Any

import aiohttp
import httpx
from aiohttp.abc import AbstractResolver
from yarl import URL

_LONGEST_HEADER = 256 * 1024  # as much as browsers take for all headers together
_MOST_HEADERS = 2000


class Connector(aiohttp.TCPConnector):
    """aiohttp limits the connections in use but not the idle ones, of which a crawl of many hosts
    leaves thousands. This closes the idlest before it opens one too many."""

    def __init__(self, resolver: AbstractResolver, most_sockets: int) -> None:
        super().__init__(limit=0, resolver=resolver, ttl_dns_cache=300, dns_cache_max_size=4096)
        self._most_sockets = most_sockets

    async def _create_connection(self, *arguments: Any, **options: Any) -> Any:
        idle = self._conns
        excess = len(self._acquired) + sum(map(len, idle.values())) - self._most_sockets
        while excess > 0 and idle:
            for protocol, _ in idle.pop(next(iter(idle))):
                protocol.abort()
                excess -= 1
        return await super()._create_connection(*arguments, **options)


def open_session(resolver: AbstractResolver, most_sockets: int) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=Connector(resolver, most_sockets),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
        max_headers=_MOST_HEADERS,
    )
    # By itself it would send a request again on a dropped connection, behind the limiter's back.
    session._retry_connection = False
    return session


class AiohttpTransport(httpx.AsyncBaseTransport):
    def __init__(
        self, session: aiohttp.ClientSession, tls: ssl.SSLContext | bool, proxy: str | None
    ) -> None:
        self._session, self._tls = session, tls
        self._proxy = URL(proxy) if proxy else None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            response = await self._session.request(
                request.method,
                URL(request.extensions.get("url") or str(request.url), encoded=True),
                headers=[(name.decode(), value.decode()) for name, value in request.headers.raw],
                data=request.content or None,
                skip_auto_headers=None if request.method == "GET" else ["Content-Type"],
                allow_redirects=False,
                ssl=self._tls,
                proxy=self._proxy,
                timeout=_timeout(request.extensions.get("timeout", {}).get("connect")),
            )
        except aiohttp.ClientHttpProxyError as error:
            raise httpx.ProxyError(f"{error.status} {error.message}") from None
        except aiohttp.ConnectionTimeoutError as error:
            raise httpx.ConnectTimeout("") from error
        except aiohttp.ClientConnectorError as error:
            raise httpx.ConnectError(str(error.strerror or "")) from error
        except aiohttp.ClientError as error:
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
        except aiohttp.ClientError as error:
            raise httpx.ReadError("the body was cut short") from error
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        self._response.close()  # after a whole body, the connection is back in the pool already


@cache
def _timeout(connect: float | None) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, connect=connect, ceil_threshold=float("inf"))
