"""Makes any `httpx.AsyncBaseTransport` a transport of ours."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

lazy import httpx

from crawler.clock import Deadline
from crawler.downloader.failures import explain
from crawler.downloader.transport import WireRequest, WireResponse
from crawler.errors import CannotContinue, Failure

Trace = Callable[[str, dict[str, Any]], Awaitable[None]]  # httpx's extension of that name


class HttpxTransport:
    def __init__(
        self, transport: httpx.AsyncBaseTransport, proxied: bool, timeout: float | None = None
    ) -> None:
        self._transport, self._proxied, self._timeout = transport, proxied, timeout

    async def send(
        self,
        request: WireRequest,
        connect_timeout: float,
        deadline: Deadline | None = None,
        trace: Trace | None = None,
    ) -> WireResponse:
        # httpx's client always gives all four timeouts, and transports rely on that.
        timeouts = httpx.Timeout(self._timeout, connect=connect_timeout).as_dict()
        method, url, headers, body, _ = request
        extensions = {"url": url, "timeout": timeouts} | ({"trace": trace} if trace else {})
        with _explained(self._proxied):
            sent = httpx.Request(method, url, headers=headers, content=body, extensions=extensions)
            return _HttpxResponse(await self._transport.handle_async_request(sent), self._proxied)

    async def aclose(self) -> None:
        await self._transport.aclose()


class _HttpxResponse:
    def __init__(self, response: httpx.Response, proxied: bool) -> None:
        self.status, self.headers = response.status_code, response.headers.raw
        stream = httpx.ByteStream(response.content) if response.is_closed else response.stream
        assert isinstance(stream, httpx.AsyncByteStream)
        self._response, self._stream, self._proxied = response, stream, proxied

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _explained(self._proxied, in_body=True):
            async for chunk in self._stream:
                yield chunk

    async def aclose(self) -> None:
        with _explained(self._proxied):
            await self._response.aclose()


@contextlib.contextmanager
def _explained(proxied: bool, in_body: bool = False) -> Iterator[None]:
    """Turn any error into a failure: httpx lets those of h2, socksio and ssl through."""
    try:
        yield
    except Failure, CannotContinue:
        raise
    except Exception as error:
        raise explain(error, proxied, in_body) from error
