"""robots.txt by RFC 9309. Nothing goes to an origin until its rules are known."""

import asyncio
import logging
import math
import time
from dataclasses import dataclass

from isal import isal_zlib
from protego import Protego

from crawler.errors import Failure, HttpError, NetworkError, Skipped
from crawler.http import urls
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.middleware import Fetch, Next, Spawn
from crawler.scheduler import FOR_THE_SPIDER, Again, Attempt, Purpose

logger = logging.getLogger("crawler")

FORBIDDEN = "forbidden by robots.txt (the setting is `robots`)"
LONGEST_FILE = 512 * 1024  # what follows is ignored, as the standard allows
_KEEP, _KEEP_FAILURE = 24 * 3600, 60
_MOST_ORIGINS, _MOST_BYTES = 8192, 2_000_000


@dataclass(slots=True)
class _Rules:
    expires: float
    packed: bytes = b""  # the file, compressed; empty if there is none
    delay: float = 0
    failure: Failure | None = None
    proxy: str | None = None  # through which the failure came
    warned: bool = False


class Robots:
    def __init__(self, fetch: Fetch, spawn: Spawn) -> None:
        self._fetch, self._spawn = fetch, spawn
        self._rules: dict[str, _Rules] = {}  # the one used longest ago comes first
        self._parsers: dict[bytes, tuple[Protego, int]] = {}  # likewise; these are far larger
        self._parsed_bytes = 0
        self._reading: dict[str, asyncio.Task[None]] = {}

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        if attempt.domain.rule.robots and attempt.ticket.purpose in FOR_THE_SPIDER:
            await self._check(attempt)
        return await call_next(attempt)

    async def _check(self, attempt: Attempt) -> None:
        request, domain = attempt.request, attempt.domain
        origin = urls.origin(request.url)
        rules = self._rules.get(origin)
        if (
            not rules
            or rules.expires < attempt.sent
            or (rules.failure and rules.proxy != request.proxy)
        ):
            if origin not in self._reading:
                self._reading[origin] = self._spawn(self._read(origin, attempt))
            raise Again(until=self._reading[origin])
        self._rules[origin] = self._rules.pop(origin)
        if rules.failure:
            kind = Skipped if isinstance(rules.failure, Skipped) else Failure
            raise kind(rules.failure.cause, rules.failure.detail)
        domain.obey_crawl_delay(rules.delay)
        parser = rules.packed and await self._parser(rules.packed)
        url = request.url.partition("#")[0]  # with a fragment, protego takes its slow way
        if parser and not parser.can_fetch(url, domain.rule.user_agent):
            if attempt.ticket.depth == 0 and not rules.warned:
                rules.warned = True
                logger.warning(
                    "robots.txt forbids %s, so it is not fetched. If you have permission, set "
                    'robots = false under [domains."%s"].',
                    *(urls.without_password(request.url), domain.name),
                )
            raise Skipped(FORBIDDEN)

    async def _read(self, origin: str, attempt: Attempt) -> None:
        request = Request(f"{origin}/robots.txt", proxy=attempt.request.proxy, render=False)
        try:
            response = await self._fetch(request, Purpose.ROBOTS)
            rules = await self._rules_in(response.body, attempt.domain.rule.user_agent)
        except Failure as failure:
            rules = _after(failure, request)
        finally:
            del self._reading[origin]
        if rules.delay > 10:
            logger.warning("%s asks for %g s between requests (Crawl-delay).", origin, rules.delay)
        attempt.domain.obey_crawl_delay(rules.delay)
        if len(self._rules) >= _MOST_ORIGINS:
            del self._rules[next(iter(self._rules))]
        self._rules[origin] = rules

    async def _rules_in(self, body: bytes, agent: str) -> _Rules:
        if len(body) > LONGEST_FILE:
            body = body[:LONGEST_FILE].rpartition(b"\n")[0]
        packed = isal_zlib.compress(body)
        delay = (await self._parser(packed)).crawl_delay(agent) or 0
        return _Rules(time.monotonic() + _KEEP, packed, delay if 0 < delay < math.inf else 0)

    async def _parser(self, packed: bytes) -> Protego:
        """With many large files, one is parsed again; it is never fetched again."""
        parsers = self._parsers
        if packed not in parsers:
            text = isal_zlib.decompress(packed).decode("utf-8-sig", "replace")
            parser = await asyncio.to_thread(Protego.parse, text)
            if packed not in parsers:
                self._parsed_bytes += len(text)
                while parsers and (
                    self._parsed_bytes > _MOST_BYTES or len(parsers) > _MOST_ORIGINS
                ):
                    self._parsed_bytes -= parsers.pop(next(iter(parsers)))[1]
                parsers[packed] = parser, len(text)
        entry = parsers[packed] = parsers.pop(packed)
        return entry[0]


def _after(failure: Failure, request: Request) -> _Rules:
    """A file that is not there allows everything. One that cannot be reached allows nothing."""
    if isinstance(failure, HttpError):
        missing = failure.response.status < 500 and failure.response.status not in (408, 429)
    else:  # redirects that lead nowhere count as a missing file
        missing = failure.request.url != request.url or "redirect" in failure.cause
        missing = missing and not isinstance(failure, NetworkError)
    if missing:
        return _Rules(time.monotonic() + _KEEP)
    cause = failure.cause + " (asking for robots.txt)" * (not isinstance(failure, Skipped))
    kept = (Skipped if isinstance(failure, Skipped) else Failure)(cause, failure.detail)
    return _Rules(time.monotonic() + _KEEP_FAILURE, failure=kept, proxy=request.proxy)
