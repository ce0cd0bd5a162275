"""Send one request and read its answer, within a deadline and a size."""

import asyncio
from collections.abc import AsyncIterator
from functools import cached_property

import can_ada
import httpx

from crawler.downloader.aiohttp_transport import AiohttpTransport
from crawler.downloader.failures import ProxyFailure, explain
from crawler.downloader.files import Files
from crawler.downloader.guard import Guard
from crawler.downloader.headers import HeaderBuilder
from crawler.downloader.transports import Transports
from crawler.errors import CannotContinue, Failure
from crawler.http import headers
from crawler.http.compression import Decoder
from crawler.http.response import Response, SavedFile
from crawler.room import Room
from crawler.scheduler import Attempt, Purpose
from crawler.settings import Settings

FIRST_CONNECT = 7.0  # seconds for a host that has never answered, so that it is given up soon


class _Outgoing(httpx.Request):
    """Its URL is parsed only on demand: httpx is slow at that, and aiohttp takes the text."""

    def __init__(
        self, method: str, url: str, lines: httpx.Headers, body: bytes, connect_timeout: float
    ) -> None:
        self.method, self.headers = method, lines
        self.stream, self._content = httpx.ByteStream(body), body
        self.extensions = {"url": url, "timeout": {"connect": connect_timeout}}

    @cached_property
    def url(self) -> httpx.URL:  # type: ignore[override]
        return httpx.URL(self.extensions["url"])


class Downloader:
    def __init__(
        self, settings: Settings, guard: Guard, files: Files, room: Room, transports: Transports
    ) -> None:
        self._guard, self._files, self._room = guard, files, room
        self._transports = transports
        self._headers = HeaderBuilder(settings, guard)

    async def __call__(self, attempt: Attempt) -> Response:
        request, rule = attempt.request, attempt.domain.rule
        url = can_ada.parse(request.url)
        lines = await self._headers.build(attempt, url)
        transport = self._transports.get(rule, attempt.proxy)
        hooked = type(transport) is AiohttpTransport and not attempt.proxy
        await self._guard.check(url.hostname.removesuffix("."), hooked)
        if request.save_to:
            self._files.name(request.save_to, request.url)  # refuse a bad name before sending
        url.username = url.password = url.hash = ""
        # Under the deadline, so that a connection that never opened is known as such.
        connect = rule.timeout * 0.9
        connect = connect if attempt.domain.breaker.has_responded else min(connect, FIRST_CONNECT)
        try:
            outgoing = _Outgoing(request.method, url.href, lines, request.body, connect)
            async with asyncio.timeout(rule.timeout) as deadline:
                answer = await transport.handle_async_request(outgoing)
                assert isinstance(answer.stream, httpx.AsyncByteStream)
                try:
                    return await self._read(attempt, answer, aiter(answer.stream), deadline)
                finally:
                    await answer.stream.aclose()
        except (Failure, CannotContinue):
            raise
        except Exception as error:  # a user's transport may raise anything
            raise explain(error, proxied=bool(attempt.proxy)) from error

    async def _read(
        self,
        attempt: Attempt,
        answer: httpx.Response,
        chunks: AsyncIterator[bytes],
        deadline: asyncio.Timeout,
    ) -> Response:
        request, status, limit = attempt.request, answer.status_code, attempt.domain.rule.max_size
        if status == 407 and attempt.proxy and request.url.startswith("http:"):
            raise ProxyFailure("refused", "407: wrong or missing password", sent=False)
        coding = headers.text(answer.headers, b"content-encoding")
        if request.save_to and 200 <= status < 300:
            response = Response(request.url, status, answer.headers, b"", request)
            response.file = await self._save(attempt, chunks, coding, deadline)
            return response
        body, size, fits = [], 0, True
        async for chunk in chunks:
            if not fits and attempt.ticket.purpose is Purpose.PAGE:
                await self._wait_for_room(attempt, deadline)
            body.append(chunk)
            size += len(chunk)
            if size > limit:
                raise Failure("larger than max_size", f"over {limit:,} bytes")
            fits = self._room.take(attempt, len(chunk))
        self._room.take(attempt, 0)
        whole = b"".join(body)
        return Response(
            request.url, status, answer.headers, whole, request, coding=coding, max_size=limit
        )

    async def _wait_for_room(self, attempt: Attempt, deadline: asyncio.Timeout) -> None:
        """Our own wait is not the site's, so the deadline stands still."""
        now = asyncio.get_running_loop().time
        left = (deadline.when() or 0) - now()
        deadline.reschedule(None)
        await self._room.wait(attempt)
        deadline.reschedule(now() + left)

    async def _save(
        self, attempt: Attempt, chunks: AsyncIterator[bytes], coding: str, deadline: asyncio.Timeout
    ) -> SavedFile:
        rule, now = attempt.domain.rule, asyncio.get_running_loop().time

        async def pieces() -> AsyncIterator[bytes]:
            decoder, size = Decoder(coding), 0
            async for chunk in chunks:
                deadline.reschedule(None)  # for a file, the time limit is on each stall
                for piece in decoder.feed(chunk):
                    size += len(piece)
                    if size > rule.max_file_size:
                        raise Failure(
                            "larger than max_file_size", f"over {rule.max_file_size:,} bytes"
                        )
                    yield piece
                deadline.reschedule(now() + rule.timeout)
            deadline.reschedule(None)
            decoder.finish()

        url = attempt.ticket.first_url
        return await self._files.save(
            self._files.name(attempt.request.save_to or "", url), url, pieces()
        )
