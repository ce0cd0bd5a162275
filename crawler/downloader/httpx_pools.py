"""Sends through httpx's own transport, for HTTP/2 and SOCKS.

Its connection pool takes time by the square of its size, so each origin gets as many small pools as
it needs.
"""

import asyncio
import math
import ssl
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

lazy import httpx

from crawler.clock import Deadline
from crawler.downloader.failures import explain
from crawler.downloader.httpx_transport import HttpxTransport
from crawler.downloader.transport import SAFELY_IDLE, WireRequest, WireResponse
from crawler.errors import NetworkError
from crawler.http import urls

_STREAMS = 64  # requests on one HTTP/2 connection
_MOST_IDLE = 128


@dataclass(eq=False)
class _ConnectionPool:
    transport: HttpxTransport
    key: tuple[PooledTransport, str]  # and the origin
    load: int = 0
    used_at: float = math.inf  # when a response last ended
    # Set once a response was not read to its end. httpx leaves such an HTTP/2 stream open, where it
    # uses up the connection's window; and a connection that died in silence would be used for ever.
    broken: bool = False


class ConnectionPools:
    """The pools of all transports and origins, so that the idle ones have one limit."""

    def __init__(self) -> None:
        self._pools: dict[tuple[PooledTransport, str], list[_ConnectionPool]] = {}
        self._idle: dict[_ConnectionPool, None] = {}  # the idlest first

    async def acquire(
        self, owner: PooledTransport, origin: str, is_repeatable: bool
    ) -> _ConnectionPool:
        """A pool with room. A request that has one chance gets a connection that will not close.

        Over HTTP/2 that is a new one: after a GOAWAY, httpx drops the responses that are still due.
        """
        while len(self._idle) > _MOST_IDLE:
            await self._close(next(iter(self._idle)))
        pools = self._pools.setdefault((owner, origin), [])
        usable = (p for p in pools if p.load < owner.streams and not p.broken)
        if not is_repeatable:
            since = time.monotonic() - SAFELY_IDLE if owner.streams == 1 else math.inf
            usable = (p for p in usable if p.used_at > since)
        if (pool := next(usable, None)) is None:
            pools.append(pool := _ConnectionPool(owner.new_transport(), (owner, origin)))
            pool.broken = not is_repeatable and owner.streams > 1  # so that no other joins it
        pool.load += 1
        self._idle.pop(pool, None)
        return pool

    async def release(self, pool: _ConnectionPool, whole: bool) -> None:
        pool.load, pool.used_at = pool.load - 1, time.monotonic()
        pool.broken |= not whole
        if pool.load:
            return
        if pool.broken:
            await self._close(pool)
        else:
            self._idle[pool] = None

    async def aclose(self) -> None:
        for pool in [pool for pools in self._pools.values() for pool in pools]:
            await pool.transport.aclose()

    async def _close(self, pool: _ConnectionPool) -> None:
        self._idle.pop(pool, None)
        self._pools[pool.key].remove(pool)
        if not self._pools[pool.key]:
            del self._pools[pool.key]
        await pool.transport.aclose()


class PooledTransport:
    def __init__(
        self, pools: ConnectionPools, tls: ssl.SSLContext, proxy: httpx.Proxy | None, http2: bool
    ) -> None:
        self._pools, self._tls, self._proxy, self._http2 = pools, tls, proxy, http2
        self.streams = _STREAMS if http2 else 1

    def new_transport(self) -> HttpxTransport:
        limits = httpx.Limits(max_connections=None, keepalive_expiry=15)
        transport = httpx.AsyncHTTPTransport(
            self._tls, http2=self._http2, limits=limits, proxy=self._proxy
        )
        return HttpxTransport(transport, proxied=self._proxy is not None)

    async def send(
        self, request: WireRequest, connect_timeout: float, deadline: Deadline | None = None
    ) -> WireResponse:
        pool = await self._pools.acquire(self, urls.before_path(request.url), request.is_repeatable)
        try:
            response = await self._send_in(pool, request, connect_timeout, deadline)
        except BaseException:
            await self._pools.release(pool, whole=False)
            raise
        return _PooledResponse(response, self._pools, pool)

    async def _send_in(
        self,
        pool: _ConnectionPool,
        request: WireRequest,
        connect_timeout: float,
        deadline: Deadline | None,
    ) -> WireResponse:
        """Time each stage by itself: connecting, no wait for a stream, and then the exchange.

        httpx gives a SOCKS proxy for ever, and does not say whether a failed request had left.
        """
        seconds, has_left = deadline.suspend() if deadline else 0, False

        async def trace(event: str, details: dict[str, Any]) -> None:
            nonlocal has_left
            if event.endswith("connect_tcp.started"):
                connecting.reschedule(asyncio.get_running_loop().time() + connect_timeout)
            elif event.endswith("send_request_headers.started"):
                if details["request"].method == b"CONNECT":
                    return
                has_left = True
                connecting.reschedule(None)
                if deadline:
                    deadline.restart(seconds)

        try:
            async with asyncio.timeout(None) as connecting:
                return await pool.transport.send(request, connect_timeout, trace=trace)
        except TimeoutError as error:
            raise explain(httpx.ConnectTimeout(""), self._proxy is not None) from error
        except NetworkError as failure:
            failure.sent &= has_left
            raise


class _PooledResponse:
    def __init__(
        self, response: WireResponse, pools: ConnectionPools, pool: _ConnectionPool
    ) -> None:
        self.status, self.headers = response.status, response.headers
        self._response, self._pools, self._pool = response, pools, pool
        self._whole = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._response:
            yield chunk
        self._whole = True

    async def aclose(self) -> None:
        try:
            await self._response.aclose()
        finally:
            await self._pools.release(self._pool, self._whole)
