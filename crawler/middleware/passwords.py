"""Sends a start URL's password with every request to that origin."""

from collections.abc import Awaitable, Callable

from crawler.errors import Failure
from crawler.frontier import Attempt, Reschedule
from crawler.frontier.passwords import UNKNOWN, StartPasswords
from crawler.http import urls
from crawler.http.response import Response
from crawler.middleware import Next

_WAIT = 0.2  # seconds


class Passwords:
    """`has_started` says whether start() has ended, and all that it has given is known here."""

    def __init__(
        self, passwords: StartPasswords, has_started: Callable[[], Awaitable[bool]]
    ) -> None:
        self._passwords, self._has_started = passwords, has_started

    def __call__(self, call_next: Next, attempt: Attempt) -> Awaitable[Response]:
        if self._passwords.headers and attempt.entry.purpose.own_site:
            return self._send(call_next, attempt)
        return call_next(attempt)

    async def _send(self, call_next: Next, attempt: Attempt) -> Response:
        request = attempt.request
        header = self._passwords.header_for(request)
        if header == UNKNOWN:
            if not await self._has_started() or self._passwords.header_for(request) != UNKNOWN:
                raise Reschedule(_WAIT)
            raise Failure("its start URL had a password, and this run has not been given it")
        if header and "@" not in urls.before_path(request.url):  # a URL's own password wins
            attempt.headers.setdefault("Authorization", header)
        return await call_next(attempt)
