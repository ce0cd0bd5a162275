"""The spider's `login()` runs before the first request, and once for each burst of 401s."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from crawler.downloader import Guard
from crawler.http import urls
from crawler.http.response import Response
from crawler.middleware import Next, Spawn
from crawler.scheduler import Again, Attempt, Purpose

MOST_LOGINS_FOR_A_REQUEST = 3

# Given the number of the login that has stopped working, returns a later one and its headers.
Renew = Callable[[int], Awaitable[tuple[int, Mapping[str, str]]]]

_EXEMPT = (Purpose.LOGIN, Purpose.ROBOTS, Purpose.FOREIGN_ASSET)


class Login:
    def __init__(self, renew: Renew, guard: Guard, spawn: Spawn) -> None:
        self._renew, self._guard, self._spawn = renew, guard, spawn
        self._number = 0
        self._headers: Mapping[str, str] = {}
        self._worth_renewing = True
        self._running: asyncio.Future[None] | None = None

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        ticket, url = attempt.ticket, attempt.request.url
        if ticket.purpose in _EXEMPT:
            return await call_next(attempt)
        if self._running or not self._number:
            raise Again(until=self._begin())
        number, named = self._number, await self._guard.is_named(urls.host(url))
        if named and await self._guard.may_carry_secrets(url, attempt.domain.name):
            attempt.headers.update(self._headers)
        response = await call_next(attempt)
        current = number == self._number
        if response.status != 401:
            self._worth_renewing |= named and current and response.status < 300
        elif named and ticket.logins < MOST_LOGINS_FOR_A_REQUEST:
            ticket.logins += 1
            if not current:
                raise Again
            # A login that has opened nothing is not repeated: that is how accounts get locked.
            if self._worth_renewing or self._running:
                raise Again(until=self._begin())
        return response

    def _begin(self) -> asyncio.Future[None]:
        self._running = self._running or self._spawn(self._log_in())
        return self._running

    async def _log_in(self) -> None:
        first = not self._number
        self._number, self._headers = await self._renew(self._number)
        self._worth_renewing, self._running = first, None
