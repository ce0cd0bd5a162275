"""Chooses a proxy. One that fails is rested, at no cost to the request or the site, and a request
that should have a proxy never goes without."""

import logging
import math
import time
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from crawler.downloader import ProxyFailure
from crawler.errors import Failure, NetworkError
from crawler.http import urls
from crawler.http.response import Response
from crawler.limits.backoff import backoff
from crawler.middleware import Next
from crawler.scheduler import Again, Attempt
from crawler.settings.values import proxy_url

logger = logging.getLogger("crawler")

FIRST_CONTACT = 5.0  # seconds for a proxy that has never worked
_MOST_RECORDS = 10_000


@dataclass
class _Record:
    worked: bool = False
    failures: int = 0
    failing_since: float = math.inf
    failed_at: float = -math.inf
    rests_until: float = -math.inf
    cause: str = ""

    def is_dead(self, patience: float) -> bool:
        limit = patience if self.worked else min(patience, FIRST_CONTACT)
        return self.failed_at - self.failing_since >= limit


class Proxies:
    def __init__(self) -> None:
        self._environment = getproxies_environment()
        self._records: defaultdict[str, _Record] = defaultdict(_Record)
        self._turn = count()

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        proxies = self._candidates(attempt)
        if not proxies:
            return await call_next(attempt)
        if len(self._records) > _MOST_RECORDS + len(proxies):
            self._records.clear()
        proxy = attempt.proxy = self._choose(attempt, proxies)
        try:
            response = await call_next(attempt)
        except ProxyFailure as failure:
            self._rest(proxy, attempt.sent, str(failure))
            raise Again from None
        except NetworkError as failure:
            # It may be the site's fault. But if others have got through, try one of those next.
            if any(self._records[other].worked for other in proxies if other != proxy):
                record = self._records[proxy]
                record.rests_until = time.monotonic() + backoff(4 if not record.worked else 1)
                record.cause = failure.cause
            raise
        self._records[proxy] = _Record(worked=True)
        return response

    def _candidates(self, attempt: Attempt) -> Sequence[str]:
        request, given = attempt.request, attempt.request.proxy
        if not given and (attempt.domain.rule.proxy or not self._environment):
            return attempt.domain.rule.proxy
        if not given and not proxy_bypass_environment(urls.host(request.url), self._environment):
            scheme = request.url.partition(":")[0]
            given = self._environment.get(scheme) or self._environment.get("all")
        try:
            return [proxy_url(given)] if given else []
        except ValueError as error:
            raise Failure(f"no usable proxy: {error}") from None

    def _choose(self, attempt: Attempt, proxies: Sequence[str]) -> str:
        now, session, records = time.monotonic(), attempt.request.session, self._records
        alive = [p for p in proxies if not records[p].is_dead(attempt.domain.rule.patience)]
        if session and alive:
            # The same choice in every run and worker, with nothing to store.
            proxies = [max(alive, key=lambda proxy: zlib.crc32(f"{proxy} {session}".encode()))]
        if awake := [proxy for proxy in proxies if records[proxy].rests_until <= now]:
            return awake[next(self._turn) % len(awake)]
        if alive:
            raise Again(min(records[proxy].rests_until for proxy in proxies) - now)
        raise Failure("no proxy works", f"{_shown(proxies[0])}: {records[proxies[0]].cause}")

    def _rest(self, proxy: str, sent: float, cause: str) -> None:
        record, now = self._records[proxy], time.monotonic()
        if sent < record.failed_at:
            return  # it was on its way when the proxy was rested
        if not record.failures:
            logger.warning("The proxy %s failed (%s), and is rested.", _shown(proxy), cause)
        record.failures += 1
        record.failing_since, record.failed_at = min(record.failing_since, now), now
        record.rests_until, record.cause = now + backoff(record.failures), cause


def _shown(proxy: str) -> str:
    return proxy.rpartition("@")[2]
