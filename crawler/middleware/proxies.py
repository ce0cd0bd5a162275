"""Chooses a proxy. A request that should have one never goes without.

A proxy that fails is rested, at no cost to the request or the site.
"""

import contextlib
import hashlib
import logging
import math
import time
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from itertools import count
from urllib import request as urllib
from urllib.parse import quote, unquote_to_bytes

import can_ada
from cachetools import LRUCache

from crawler import outcomes
from crawler.errors import Failure, NetworkError, ProxyFailure
from crawler.frontier import Attempt, JobState, Reschedule
from crawler.http.response import Response
from crawler.limits.backoff import backoff
from crawler.middleware import Next
from crawler.settings import Settings
from crawler.settings.values import proxy_url
from crawler.store.shared_state import Shared

logger = logging.getLogger("crawler")

FIRST_CONTACT = 5.0  # seconds for a proxy that has never worked
_MOST_RECORDS = 10_000  # besides those of the proxies in the settings


@dataclass
class _Record:
    worked: bool = False
    doubted: bool = False  # its last request failed, by whoever's fault
    failures: int = 0
    failing_since: float = math.inf
    failed_at: float = -math.inf
    rests_until: float = -math.inf
    cause: str = ""

    def is_dead(self, patience: float) -> bool:
        limit = patience if self.worked else min(patience, FIRST_CONTACT)
        return self.failed_at - self.failing_since >= limit


class _Records(LRUCache[str, _Record]):
    def __missing__(self, proxy: str) -> _Record:
        record = self[proxy] = _Record()
        return record


class Proxies:
    def __init__(self, settings: Settings, job_state: JobState) -> None:
        self._job_state = job_state
        self._environment = urllib.getproxies_environment()
        listed = sum(len(rule.proxy) for rule in settings.domains.values())
        self._records = _Records(listed + _MOST_RECORDS)
        self._turn = count()

    def __call__(self, call_next: Next, attempt: Attempt) -> Awaitable[Response]:
        proxies = self._candidates(attempt)
        return self._through(proxies, call_next, attempt) if proxies else call_next(attempt)

    async def _through(self, proxies: Sequence[str], call_next: Next, attempt: Attempt) -> Response:
        proxy = self._choose(attempt, proxies)
        attempt.proxy = _escaped(proxy)
        try:
            response = await call_next(attempt)
            if not self._records[proxy].worked and _refuses_password(response):
                raise ProxyFailure("refused", "401: wrong password", sent=False)
        except NetworkError as failure:
            at_fault = isinstance(failure, ProxyFailure) or self._is_odd_one(
                attempt, proxy, proxies
            )
            self._records[proxy].doubted = True
            if at_fault:
                self._rest(proxy, attempt.sent, str(failure))
                if attempt.may_repeat or not failure.sent:
                    raise Reschedule from None
            raise
        self._records[proxy] = _Record(worked=True)
        return response

    def _candidates(self, attempt: Attempt) -> Sequence[str]:
        request, listed = attempt.request, attempt.domain.rule.proxy
        if not request.proxy and (listed or not self._environment):
            return listed
        try:
            given = request.proxy or self._from_environment(request.url)
            proxy = proxy_url(given) if given else None
        except ValueError as error:
            raise Failure(f"no usable proxy: {error}") from None
        if request.proxy and "@" in request.proxy:  # it is deleted once nothing is left to send
            self._job_state.put(Shared.JOB, "proxy", "1")
        # A request is stored, so it may name one of the settings' proxies without the password.
        same = (each for each in listed if _shown(each) == (proxy or "").rstrip("/"))
        return [next(same, proxy)] if proxy else []

    def _from_environment(self, url: str) -> str | None:
        target, variables = can_ada.parse(url), self._environment
        if urllib.proxy_bypass_environment(target.host, variables):  # type: ignore[attr-defined]
            return None
        if _is_in_network(target.hostname, variables.get("no", "")):
            return None
        return variables.get(target.protocol.removesuffix(":")) or variables.get("all")

    def _is_odd_one(self, attempt: Attempt, proxy: str, proxies: Sequence[str]) -> bool:
        """Whether a timeout or a dropped connection is the proxy's fault rather than the site's.

        It is if the proxy has not worked since its last one, and another proxy is not in doubt.
        """
        record = self._records[proxy]
        if record.worked and (attempt.request.session or not record.doubted):
            return False
        return any(not self._records[other].doubted for other in proxies if other != proxy)

    def _choose(self, attempt: Attempt, proxies: Sequence[str]) -> str:
        now, session, records = time.monotonic(), attempt.request.session, self._records
        alive = [p for p in proxies if not records[p].is_dead(attempt.domain.rule.patience)]
        if session and alive:
            # The same choice in every run and worker, with nothing to store.
            proxies = [max(alive, key=lambda proxy: _draw(proxy, session))]
        if awake := [proxy for proxy in proxies if records[proxy].rests_until <= now]:
            return awake[next(self._turn) % len(awake)]
        if alive:
            raise Reschedule(min(records[proxy].rests_until for proxy in proxies) - now)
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


def _is_in_network(host: str, no_proxy: str) -> bool:
    """Whether the host is an address in a listed network, such as 10.0.0.0/8. As in curl."""
    for entry in no_proxy.replace(",", " ").split():
        with contextlib.suppress(ValueError):
            if ip_address(host.strip("[]")) in ip_network(entry, strict=False):
                return True
    return False


def _draw(proxy: str, session: str) -> bytes:
    return hashlib.blake2b(f"{proxy} {session}".encode(), digest_size=8).digest()


def _refuses_password(response: Response) -> bool:
    """Whether this is tinyproxy's refusal, which is a 401 where the standard has 407."""
    is_unauthorized = outcomes.of_response(response) is outcomes.UNAUTHORIZED
    return is_unauthorized and response.headers.get("server", "").startswith("tinyproxy")


def _escaped(proxy: str) -> str:
    """The URL with its login escaped. People paste passwords with "@", "/" or "#" in them."""
    scheme, _, rest = proxy.partition("://")
    login, at, address = rest.rpartition("@")
    parts = (
        quote(unquote_to_bytes(part.encode(errors="surrogateescape")), safe="")
        for part in login.split(":", 1)
    )
    return f"{scheme}://{':'.join(parts)}{at}{address}"


def _shown(proxy: str) -> str:
    scheme, _, rest = proxy.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].rstrip('/')}"
