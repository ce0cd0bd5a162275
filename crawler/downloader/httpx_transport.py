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
    # httpx leaves a broken-off HTTP/2 stream open. Its data uses up the connection's window, and
    # a connection that has died in silence would be used for ever.
    spoilt: bool = False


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
        lane = next((each for each in lanes if each.load < route.width and not each.spoilt), None)
        if lane is None:
            lanes.append(lane := _Lane(route.new_pool(), origin))
        lane.load += 1
        self._idle.pop(lane, None)
        try:
            response = await lane.transport.handle_async_request(request)
        except BaseException:
            await self.leave(lane, whole=False)
            raise
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _Body(response.stream, self, lane)
        return response

    async def leave(self, lane: _Lane, whole: bool) -> None:
        lane.load -= 1
        lane.spoilt |= not whole
        if lane.load:
            return
        if lane.spoilt:
            await self._close(lane)
        else:
            self._idle[lane] = None

    async def aclose(self) -> None:
        for lane in [lane for lanes in self._lanes.values() for lane in lanes]:
            await lane.transport.aclose()

    async def _close(self, lane: _Lane) -> None:
        self._idle.pop(lane, None)
        self._lanes[lane.origin].remove(lane)
        if not self._lanes[lane.origin]:
            del self._lanes[lane.origin]
        await lane.transport.aclose()


class HttpxTransport(httpx.AsyncBaseTransport):
    def __init__(
        self, lanes: HttpxLanes, tls: ssl.SSLContext, proxy: httpx.Proxy | None, http2: bool
    ) -> None:
        self._lanes, self._tls, self._proxy, self._http2 = lanes, tls, proxy, http2
        self.width = _STREAMS if http2 else 1

    def new_pool(self) -> httpx.AsyncHTTPTransport:
        limits = httpx.Limits(max_connections=None, keepalive_expiry=15)
        return httpx.AsyncHTTPTransport(
            self._tls, http2=self._http2, limits=limits, proxy=self._proxy
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        return await self._lanes.send(self, request)


class _Body(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream, lanes: HttpxLanes, lane: _Lane) -> None:
        self._stream, self._lanes, self._lane = stream, lanes, lane
        self._whole = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            yield chunk
        self._whole = True

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            await self._lanes.leave(self._lane, self._whole)
