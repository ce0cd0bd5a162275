"""The spider's `login()` runs before the first request, and once for each burst of 401s."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping

from crawler.downloader import NamedHosts
from crawler.http import urls
from crawler.http.response import Response
from crawler.middleware import Next, Spawn
from crawler.scheduler import Again, Attempt, Purpose

logger = logging.getLogger("crawler")

MOST_LOGINS_FOR_A_REQUEST = 3
# Seconds before a login that has opened nothing is repeated: that is how accounts get locked.
REST = 300.0

# Given the number of the login that has stopped working, returns a later one and its headers.
Renew = Callable[[int], Awaitable[tuple[int, Mapping[str, str]]]]

_EXEMPT = (Purpose.LOGIN, Purpose.MIDDLEWARE, Purpose.ROBOTS, Purpose.FOREIGN_ASSET)


class Login:
    def __init__(self, renew: Renew, hosts: NamedHosts, spawn: Spawn) -> None:
        self._renew, self._hosts, self._spawn = renew, hosts, spawn
        self._number = 0
        self._headers: Mapping[str, str] = {}
        self._rests_until = -math.inf
        self._warned = False
        self._running: asyncio.Future[None] | None = None

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        ticket, url = attempt.ticket, attempt.request.url
        if ticket.purpose in _EXEMPT:
            return await call_next(attempt)
        if self._running or not self._number:
            raise Again(until=self._begin())
        number, host = self._number, urls.host(url)
        withheld = bool(self._headers) and not await self._may_have_headers(attempt, host)
        if not withheld:
            attempt.headers.update(self._headers)
        response = await call_next(attempt)
        current, resting = number == self._number, self._rests_until > time.monotonic()
        if response.status < 300 and current and resting and await self._is_ours(host):
            self._rests_until = -math.inf
        if response.status != 401 or not await self._is_ours(host):
            return response
        if withheld:
            self._warn(url)
        elif ticket.logins < MOST_LOGINS_FOR_A_REQUEST:
            ticket.logins += 1
            if number != self._number:
                raise Again
            if self._running or not resting:
                raise Again(until=self._begin())
        return response

    async def _may_have_headers(self, attempt: Attempt, host: str) -> bool:
        hosts, url = self._hosts, attempt.request.url
        return await hosts.is_named(host) and await hosts.may_carry_secrets(
            url, attempt.domain.name
        )

    async def _is_ours(self, host: str) -> bool:
        """A login's cookies, unlike its headers, reach subdomains too."""
        return any([await self._hosts.is_named(name) for name in urls.parents(host)])

    def _warn(self, url: str) -> None:
        if not self._warned:
            self._warned = True
            logger.warning(
                "%s answers 401, and is not sent the headers of login(). Name that very host in "
                "allowed_domains. For plain http, give it a start URL.",
                urls.origin(url),
            )

    def _begin(self) -> asyncio.Future[None]:
        self._running = self._running or self._spawn(self._log_in())
        return self._running

    async def _log_in(self) -> None:
        first = not self._number
        self._number, self._headers = await self._renew(self._number)
        self._rests_until, self._running = -math.inf if first else time.monotonic() + REST, None
