"""robots.txt by RFC 9309. Nothing goes to an origin until its rules are known."""

import asyncio
import logging
import math
import time
from dataclasses import dataclass

from protego import Protego

from crawler.errors import Failure, HttpError, NetworkError, Skipped
from crawler.http import urls
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.middleware import Fetch, Next, Spawn
from crawler.scheduler import Again, Attempt, Purpose

logger = logging.getLogger("crawler")

FORBIDDEN = "forbidden by robots.txt (the setting is `robots`)"
LONGEST_FILE = 512 * 1024  # what follows is ignored, as the standard allows
_KEEP, _KEEP_FAILURE = 24 * 3600, 60
_MOST_ORIGINS, _MOST_BYTES = 8192, 4_000_000
_BOUND = (Purpose.PAGE, Purpose.AWAITED, Purpose.LOGIN)


@dataclass(slots=True)
class _Rules:
    expires: float
    parser: Protego | None = None  # None allows everything
    size: int = 0
    delay: float = 0
    failure: Failure | None = None
    proxy: str | None = None  # through which the failure came
    warned: bool = False


class Robots:
    def __init__(self, fetch: Fetch, spawn: Spawn) -> None:
        self._fetch, self._spawn = fetch, spawn
        self._rules: dict[str, _Rules] = {}  # the one used longest ago comes first
        self._bytes = 0
        self._reading: dict[str, asyncio.Task[None]] = {}

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        if attempt.domain.rule.robots and attempt.ticket.purpose in _BOUND:
            self._check(attempt)
        return await call_next(attempt)

    def _check(self, attempt: Attempt) -> None:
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
        if rules.parser and not rules.parser.can_fetch(request.url, domain.rule.user_agent):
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
            rules = await asyncio.to_thread(_parse, response.body, attempt.domain.rule.user_agent)
        except Failure as failure:
            rules = _after(failure, request)
        finally:
            del self._reading[origin]
        if rules.delay > 10:
            logger.warning("%s asks for %g s between requests (Crawl-delay).", origin, rules.delay)
        attempt.domain.obey_crawl_delay(rules.delay)
        self._keep(origin, rules)

    def _keep(self, origin: str, rules: _Rules) -> None:
        self._bytes += rules.size - self._rules.pop(origin, _Rules(0)).size
        while self._rules and (len(self._rules) >= _MOST_ORIGINS or self._bytes > _MOST_BYTES):
            self._bytes -= self._rules.pop(next(iter(self._rules))).size
        self._rules[origin] = rules


def _parse(body: bytes, agent: str) -> _Rules:
    if len(body) > LONGEST_FILE:
        body = body[:LONGEST_FILE].rpartition(b"\n")[0]
    parser = Protego.parse(body.decode("utf-8-sig", "replace"))
    delay = parser.crawl_delay(agent) or 0
    delay = delay if 0 < delay < math.inf else 0
    forbids = b"disallow" in body.lower()
    return _Rules(time.monotonic() + _KEEP, parser if forbids else None, len(body) * forbids, delay)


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
