"""robots.txt by RFC 9309. Nothing goes to an origin until its rules are known."""

import asyncio
import json
import logging
import math
import time
from base64 import b64decode, b64encode
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache
from isal import isal_zlib
from protego import Protego

from crawler import outcomes
from crawler.errors import BadRedirect, Failure, HttpError, NetworkError, Skipped
from crawler.frontier import Attempt, JobState, Reschedule, purposes
from crawler.http import robots_txt, urls
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.middleware import Fetch, Next, Spawn
from crawler.store.keys import digest
from crawler.store.shared_state import Shared
from crawler.store.worker import Claim

logger = logging.getLogger("crawler")

FORBIDDEN = "forbidden by robots.txt (the setting is `robots`)"
_KEEP, _KEEP_FAILURE = 24 * 3600, 60  # seconds
_MOST_ORIGINS, _MOST_BYTES = 8192, 2_000_000


@dataclass(slots=True)
class _Rules:
    packed: bytes = b""  # the file, compressed; empty if there is none
    delay: float = 0
    failure: Failure | None = None
    proxy: str | None = None  # through which the failure came
    # Counted from their first use, or a longer pause of the domain would outlast them each time.
    expires: float = math.inf
    warned: bool = False


class _Parsed(NamedTuple):
    parser: Protego
    size: int


class Robots:
    def __init__(self, fetch: Fetch, job_state: JobState, spawn: Spawn) -> None:
        self._fetch, self._job_state, self._spawn = fetch, job_state, spawn
        self._rules: LRUCache[str, _Rules] = LRUCache(_MOST_ORIGINS)
        self._parsed: LRUCache[bytes, _Parsed] = LRUCache(_MOST_BYTES, lambda parsed: parsed.size)
        self._reading: dict[str, asyncio.Task[None]] = {}

    def __call__(self, call_next: Next, attempt: Attempt) -> Awaitable[Response]:
        if attempt.domain.rule.robots and attempt.entry.purpose.for_spider:
            rules = self._rules_for(attempt)
            attempt.domain.obey_crawl_delay(rules.delay)
            if rules.packed or rules.failure:
                return self._check_and_send(call_next, attempt, rules)
        return call_next(attempt)

    def _rules_for(self, attempt: Attempt) -> _Rules:
        """The origin's rules. If they must be read first, the request is put back until then."""
        url = attempt.request.url
        origin = urls.origin(url) if "@" in url else urls.before_path(url)  # which is quicker
        rules = self._rules.get(origin)
        if (
            not rules
            or rules.expires < attempt.sent
            or (rules.failure and rules.proxy != attempt.request.proxy)
        ):
            if origin not in self._reading:
                self._reading[origin] = self._spawn(self._read(origin, attempt))
            raise Reschedule(until=self._reading[origin])
        if rules.expires == math.inf:
            rules.expires = attempt.sent + (_KEEP_FAILURE if rules.failure else _KEEP)
        return rules

    async def _check_and_send(self, call_next: Next, attempt: Attempt, rules: _Rules) -> Response:
        request, domain = attempt.request, attempt.domain
        if failure := rules.failure:
            if isinstance(failure, Skipped):
                raise Skipped(failure.cause, failure.detail)
            raise Failure(f"{failure.cause} (asking for robots.txt)", failure.detail)
        url = request.url.partition("#")[0]  # with a fragment, protego takes its slow way
        if not (await self._parser(rules.packed)).can_fetch(url, robots_txt.OURS):
            if attempt.entry.depth == 0 and not rules.warned:
                rules.warned = True
                logger.warning(
                    "robots.txt forbids %s, so it is not fetched. If you have permission, set "
                    'robots = false under [domains."%s"].',
                    urls.without_password(request.url),
                    domain.name,
                )
            raise Skipped(FORBIDDEN)
        return await call_next(attempt)

    async def _read(self, origin: str, attempt: Attempt) -> None:
        try:
            rules = await self._read_once_for_the_job(origin, attempt)
        finally:
            del self._reading[origin]
        if rules.delay > 10:
            logger.warning("%s asks for %g s between requests (Crawl-delay).", origin, rules.delay)
        attempt.domain.obey_crawl_delay(rules.delay)
        self._rules[origin] = rules

    async def _read_once_for_the_job(self, origin: str, attempt: Attempt) -> _Rules:
        """The rules that another worker has read; or else read them, and share them."""
        job_state, name = self._job_state, digest(origin, attempt.domain.rule.user_agent)
        if shared := await job_state.claim(Shared.ROBOTS, name, _is_fresh):
            expires = shared["until"] - time.time() + time.monotonic()
            return _Rules(b64decode(shared["packed"]), shared["delay"], expires=expires)
        request = Request(f"{origin}/robots.txt", proxy=attempt.request.proxy, render=False)
        try:
            response = await self._fetch(request, purposes.ROBOTS)
            rules = await self._rules_in(response.body, attempt.domain.rule.user_agent)
        except Failure as failure:
            rules = _rules_after(failure, request)
        if job_state.is_shared:
            until, packed = time.time() + _KEEP, b64encode(rules.packed).decode()
            shared = (
                {} if rules.failure else {"until": until, "packed": packed, "delay": rules.delay}
            )
            job_state.put(Shared.ROBOTS, name, json.dumps(shared))
        return rules

    async def _rules_in(self, body: bytes, agent: str) -> _Rules:
        packed = isal_zlib.compress(robots_txt.for_agent(body, agent))
        delay = (await self._parser(packed)).crawl_delay(robots_txt.OURS) or 0
        return _Rules(packed, delay if 0 < delay < math.inf else 0)

    async def _parser(self, packed: bytes) -> Protego:
        """The parsed file. With many large ones it is parsed again, but never fetched again."""
        if (parsed := self._parsed.get(packed)) is None:
            text = isal_zlib.decompress(packed).decode("utf-8", "replace")
            size = min(max(len(text), _MOST_BYTES // _MOST_ORIGINS), _MOST_BYTES)
            parsed = _Parsed(await asyncio.to_thread(Protego.parse, text), size)
            self._parsed[packed] = parsed
        return parsed.parser


def _is_fresh(shared: Claim) -> bool:
    return bool(shared.get("until", 0) > time.time() + _KEEP_FAILURE)


def _rules_after(failure: Failure, request: Request) -> _Rules:
    """Rules that allow everything if the file is not there, and nothing if it cannot be reached.

    Redirects that lead nowhere count as a missing file.
    """
    if isinstance(failure, HttpError):
        is_missing = not outcomes.of_error(failure).retried
    else:
        was_redirected = isinstance(failure, BadRedirect) or failure.request.url != request.url
        is_missing = was_redirected and not isinstance(failure, NetworkError)
    if is_missing:
        return _Rules()
    kind = Skipped if isinstance(failure, Skipped) else Failure  # a copy, which holds no response
    return _Rules(failure=kind(failure.cause, failure.detail), proxy=request.proxy)
