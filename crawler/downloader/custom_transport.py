"""A user's own transport. Some decompress the body, yet leave the header that says otherwise."""

import contextlib
from collections.abc import AsyncIterator

from crawler.clock import Deadline
from crawler.downloader.transport import Transport, WireRequest, WireResponse
from crawler.errors import Failure
from crawler.http.compression import GZIP_MAGIC, Decoder
from crawler.http.headers import by_lower_name

_CODING = b"content-encoding"
_SAMPLE = 4096  # bytes of a body, enough to tell whether it is still compressed


class CustomTransport:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def send(
        self, request: WireRequest, connect_timeout: float, deadline: Deadline | None = None
    ) -> WireResponse:
        response = _SampledResponse(await self._transport.send(request, connect_timeout))
        try:
            coding = by_lower_name(response.headers).get(_CODING)
            if coding and not await response.is_in(coding.decode("latin-1")):
                response.headers = [line for line in response.headers if line[0].lower() != _CODING]
        except BaseException:
            await response.aclose()
            raise
        return response


class _SampledResponse:
    def __init__(self, response: WireResponse) -> None:
        self.status, self.headers = response.status, response.headers
        self._response, self._chunks, self._sample = response, aiter(response), b""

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
