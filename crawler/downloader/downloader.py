"""Sends one request and reads its response, within a deadline and a size."""

from collections.abc import AsyncIterator

import can_ada

from crawler import outcomes
from crawler.budget import MemoryBudget
from crawler.clock import Clock, Deadline
from crawler.downloader.address_filter import AddressFilter
from crawler.downloader.aiohttp_transport import AiohttpTransport
from crawler.downloader.failures import TIMED_OUT
from crawler.downloader.files import FileStore
from crawler.downloader.headers import HeaderBuilder
from crawler.downloader.transport import WireRequest, WireResponse
from crawler.downloader.transports import Transports
from crawler.errors import Failure, ProxyFailure, TimedOut
from crawler.frontier import Attempt
from crawler.http.compression import Decoder
from crawler.http.response import Response, SavedFile

FIRST_CONNECT = 7.0  # seconds for a host that has never responded, so that it is given up soon
_LARGEST_GATE = 1_000_000  # bytes


class Downloader:
    def __init__(
        self,
        header_builder: HeaderBuilder,
        address_filter: AddressFilter,
        transports: Transports,
        files: FileStore,
        page_budget: MemoryBudget,
        clock: Clock,
    ) -> None:
        self._clock = clock
        self._header_builder, self._address_filter = header_builder, address_filter
        self._transports, self._files, self._budget = transports, files, page_budget

    async def __call__(self, attempt: Attempt) -> Response:
        request, rule = attempt.request, attempt.domain.rule
        url = can_ada.parse(request.url)
        lines = await self._header_builder.build(attempt, url)
        transport = self._transports.get(rule, attempt.proxy)
        filters_itself = type(transport) is AiohttpTransport and not attempt.proxy
        await self._address_filter.check(url.hostname.removesuffix("."), filters_itself)
        if request.save_to:
            self._files.name(request.save_to, request.url)  # refuse a bad name before sending
        if "@" in request.url or "#" in request.url:
            url.username = url.password = url.hash = ""
        outgoing = WireRequest(request.method, url.href, lines, request.body, attempt.may_repeat)
        attempt.wire_request = outgoing
        try:
            with Deadline(self._clock, rule.timeout) as deadline:
                incoming = await transport.send(outgoing, _connect_timeout(attempt), deadline)
                try:
                    attempt.wire_response = await self._read(attempt, incoming, deadline)
                    return attempt.wire_response
                finally:
                    await incoming.aclose()
        except TimeoutError as error:
            raise TimedOut(TIMED_OUT) from error

    async def _read(self, attempt: Attempt, incoming: WireResponse, deadline: Deadline) -> Response:
        request, limit = attempt.request, attempt.domain.rule.max_size
        response = Response(request.url, incoming.status, incoming.headers, b"", request)
        outcome = outcomes.of_response(response)
        if outcome is outcomes.PROXY_REFUSED and attempt.proxy and request.url.startswith("http:"):
            raise ProxyFailure("refused", "407: wrong or missing password", sent=False)
        coding, declared = _framing(response)
        if (enough := attempt.entry.purpose.read_up_to) and outcome is outcomes.SUCCESS:
            response.set_wire_body(await _read_start(incoming, coding, enough))
            return response
        has_body = request.method != "HEAD" and outcome is not outcomes.NO_PAGE
        if (
            request.save_to
            and outcome is outcomes.SUCCESS
            and not _may_be_gate(attempt, response, declared)
        ):
            if has_body and declared > (most := attempt.domain.rule.max_file_size):
                raise _too_large("max_file_size", most)
            response.file = await self._save(attempt, incoming, coding, deadline)
            return response
        if has_body and declared > limit:
            raise _too_large("max_size", limit)
        body, size, fits = [], 0, True
        async for chunk in incoming:
            if not fits and attempt.entry.purpose.stored:
                await self._wait_for_memory(attempt, deadline)
            body.append(chunk)
            size += len(chunk)
            if size > limit:
                raise _too_large("max_size", limit)
            fits = self._budget.reserve(attempt, len(chunk))
        self._budget.reserve(attempt, 0)
        response.set_wire_body(b"".join(body), coding, limit)
        return response

    async def _wait_for_memory(self, attempt: Attempt, deadline: Deadline) -> None:
        """Wait for memory with the deadline stopped, since the delay is not the site's."""
        left = deadline.suspend()
        await self._budget.wait(attempt)
        deadline.restart(left)

    async def _save(
        self, attempt: Attempt, incoming: WireResponse, coding: str, deadline: Deadline
    ) -> SavedFile:
        rule = attempt.domain.rule

        async def pieces() -> AsyncIterator[bytes]:
            decoder, size = Decoder(coding), 0
            async for chunk in incoming:
                deadline.suspend()  # for a file, the time limit is on each stall
                for piece in decoder.feed(chunk):
                    size += len(piece)
                    if size > rule.max_file_size:
                        raise _too_large("max_file_size", rule.max_file_size)
                    yield piece
                deadline.restart(rule.timeout)
            deadline.suspend()
            decoder.finish()

        url = attempt.entry.first_url
        return await self._files.save(
            self._files.name(attempt.request.save_to or "", url), url, pieces()
        )


def _framing(response: Response) -> tuple[str, int]:
    """The body's codings, with any of Transfer-Encoding last, and its declared size or 0."""
    lines = response.wire_headers
    codings, length = lines.get(b"content-encoding", b""), lines.get(b"content-length", b"")
    if transfer := lines.get(b"transfer-encoding"):
        length = b""
        if transfer.lower() != b"chunked":
            codings += b", " + transfer
    return codings.decode("latin-1"), int(length[:20]) if length.isdigit() else 0


async def _read_start(incoming: WireResponse, coding: str, size: int) -> bytes:
    """The decompressed body, but only until it is longer than `size`."""
    decoder, body = Decoder(coding), bytearray()
    async for chunk in incoming:
        for piece in decoder.feed(chunk):
            body += piece
            if len(body) > size:
                return bytes(body)
    decoder.finish()
    return bytes(body)


def _too_large(setting: str, limit: int) -> Failure:
    return Failure(f"larger than {setting}", f"over {limit:,} bytes")


def _may_be_gate(attempt: Attempt, response: Response, declared: int) -> bool:
    """Whether what came for a file must be judged first. The lifecycle then saves it."""
    is_page = "html" in response.content_type.lower()
    is_large = declared > _LARGEST_GATE  # a file under the wrong type
    if attempt.entry.history and is_page and not is_large:
        return True
    return outcomes.challenge_in(response.wire_headers) is not None


def _connect_timeout(attempt: Attempt) -> float:
    """Seconds, short of the deadline, so that a connection that never opened is known as such."""
    seconds = attempt.domain.rule.timeout * 0.9
    return seconds if attempt.domain.breaker.has_responded else min(seconds, FIRST_CONNECT)
