"""httpx's own transport, for HTTP/2 and SOCKS.

Its pool takes time by the square of its size, so each origin gets as many small pools as it needs.
"""

import ssl
from collections.abc import AsyncIterator
from dataclasses import dataclass

import httpx

_STREAMS = 64  # requests on one HTTP/2 connection
_MOST_IDLE = 128


@dataclass(eq=False)
class _Lane:
    transport: httpx.AsyncHTTPTransport
    origin: tuple[object, ...]
    load: int = 0


class HttpxLanes:
    """The connections of all routes, so that the idle ones have one limit."""

    def __init__(self) -> None:
        self._lanes: dict[tuple[object, ...], list[_Lane]] = {}
        self._idle: dict[_Lane, None] = {}

    async def send(self, route: "HttpxTransport", request: httpx.Request) -> httpx.Response:
        while len(self._idle) > _MOST_IDLE:
            await self._close(next(iter(self._idle)))
        origin = (route, request.url.scheme, request.url.netloc)
        lanes = self._lanes.setdefault(origin, [])
        lane = next((lane for lane in lanes if lane.load < route.width), None)
        if lane is None:
            lanes.append(lane := _Lane(route.new_pool(), origin))
        lane.load += 1
        self._idle.pop(lane, None)
        try:
            response = await lane.transport.handle_async_request(request)
        except BaseException:
            self.leave(lane)
            raise
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _Body(response.stream, self, lane)
        return response

    def leave(self, lane: _Lane) -> None:
        lane.load -= 1
        if not lane.load:
            self._idle[lane] = None

    async def aclose(self) -> None:
        for lane in [lane for lanes in self._lanes.values() for lane in lanes]:
            await self._close(lane)

    async def _close(self, lane: _Lane) -> None:
        self._idle.pop(lane, None)
        self._lanes[lane.origin].remove(lane)
        if not self._lanes[lane.origin]:
            del self._lanes[lane.origin]
        await lane.transport.aclose()


class HttpxTransport(httpx.AsyncBaseTransport):
    def __init__(self, lanes: HttpxLanes, tls: ssl.SSLContext, proxy: str | None, http2: bool):
        self._lanes, self._tls, self._proxy, self._http2 = lanes, tls, proxy, http2
        self.width = _STREAMS if http2 else 1

    def new_pool(self) -> httpx.AsyncHTTPTransport:
        proxy = self._proxy and httpx.Proxy(
            self._proxy, ssl_context=self._tls if self._proxy.startswith("https:") else None
        )
        limits = httpx.Limits(max_connections=None, keepalive_expiry=15)
        return httpx.AsyncHTTPTransport(self._tls, http2=self._http2, limits=limits, proxy=proxy)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        return await self._lanes.send(self, request)


class _Body(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, lanes: HttpxLanes, lane: _Lane) -> None:
        self._stream, self._lanes, self._lane = stream, lanes, lane

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self._stream)

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            self._lanes.leave(self._lane)
