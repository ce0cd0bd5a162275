"""A user's own transport, made to behave as the downloader expects of any."""

import contextlib
from collections.abc import AsyncIterator

import httpx

from crawler.errors import Failure
from crawler.http.compression import GZIP_MAGIC, Decoder

_SAMPLE = 4096  # bytes of a body, enough to tell whether it is still compressed


class PluggedTransport(httpx.AsyncBaseTransport):
    def __init__(self, transport: httpx.AsyncBaseTransport, timeout: float) -> None:
        self._transport, self._timeouts = transport, httpx.Timeout(timeout).as_dict()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        # httpx's client always gives all four, and transports rely on that.
        request.extensions["timeout"] = self._timeouts | request.extensions["timeout"]
        response = await self._transport.handle_async_request(request)
        body, headers = _Body(response), response.headers.copy()
        try:
            # Some transports decompress the body and leave the header that says they have not.
            if (coding := headers.get("content-encoding")) and not await body.is_in(coding):
                del headers["content-encoding"]
        except BaseException:
            await body.aclose()
            raise
        return httpx.Response(response.status_code, headers=headers, stream=body)


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: httpx.Response) -> None:
        stream = httpx.ByteStream(response.content) if response.is_closed else response.stream
        assert isinstance(stream, httpx.AsyncByteStream)
        self._response, self._chunks, self._sample = response, aiter(stream), b""

    async def is_in(self, coding: str) -> bool:
        while (
            len(self._sample) < _SAMPLE and (chunk := await anext(self._chunks, None)) is not None
        ):
            self._sample += chunk
        if coding == "gzip":
            return self._sample.startswith(GZIP_MAGIC)
        with contextlib.suppress(Failure):
            decoder = Decoder(coding)
            output = next(decoder.feed(self._sample[:_SAMPLE]), b"")
            if coding == "br" and not output and len(self._sample) < _SAMPLE:
                decoder.finish()  # it has no signature, so a few bytes of anything can pass for it
            return True
        return False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._sample
        async for chunk in self._chunks:
            yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()
