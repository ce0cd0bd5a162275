"""Runs the spider's `login()` before the first request, and once for each burst of 401s or gates.

With several workers one of them runs it, and the others take its headers from the store.
"""

import asyncio
import json
import logging
import math
import time
from collections.abc import Mapping

from crawler import outcomes, usercode
from crawler.downloader import NamedHosts
from crawler.errors import CannotContinue
from crawler.events import AttemptEnded
from crawler.frontier import Attempt, JobState, QueueEntry, Reschedule, purposes
from crawler.http import urls
from crawler.http.request import Request, current_fetch
from crawler.http.response import Response
from crawler.middleware import Fetch, Next, Spawn
from crawler.spiders.base import Spider
from crawler.store.shared_state import Shared

logger = logging.getLogger("crawler")

MOST_LOGINS_FOR_A_REQUEST = 3
# Seconds before a login that has opened nothing is repeated: that is how accounts get locked.
REST = 300.0


class Login:
    def __init__(
        self, spider: Spider, fetch: Fetch, job_state: JobState, hosts: NamedHosts, spawn: Spawn
    ) -> None:
        self._spider, self._fetch, self._job_state = spider, fetch, job_state
        self._hosts, self._spawn = hosts, spawn
        self._number = 0  # of the login in use
        self._headers: Mapping[str, str] = {}
        self._rests_until = -math.inf
        self._warned = False
        self._running: asyncio.Future[None] | None = None

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        entry, url = attempt.entry, attempt.request.url
        if not entry.purpose.logs_in:
            return await call_next(attempt)
        if self._running or not self._number:
            raise Reschedule(until=self._begin())
        number, host = self._number, urls.host(url)
        if not entry.history:
            entry.login = number
        withheld = bool(self._headers) and not await self._may_have_headers(attempt, host)
        if not withheld:
            attempt.headers.update(self._headers)
        response = await call_next(attempt)
        if number == self._number and self._is_resting:
            attempt.tests_login = await self._is_ours(host)
        if outcomes.of_response(response) is outcomes.UNAUTHORIZED and await self._is_ours(host):
            if withheld:
                self._warn(url)
            elif retry := self._try_again(entry, number):
                raise retry
        return response

    async def after_gate(self, attempt: Attempt) -> Reschedule | None:
        """Another try with a later login than the one that met the gate, if that may help."""
        entry = attempt.entry
        if entry.purpose.logs_in and await self._is_ours(urls.host(entry.first_url)):
            return self._try_again(entry, entry.login)
        return None

    def end_rest(self, event: AttemptEnded) -> None:
        """Allow another login once the latest has opened a page."""
        if event.attempt.tests_login and event.outcome is outcomes.SUCCESS:
            self._rests_until = -math.inf

    @property
    def _is_resting(self) -> bool:
        return self._rests_until > time.monotonic()

    def _try_again(self, entry: QueueEntry, refused: int) -> Reschedule | None:
        """Another try for a request that was refused with the login of this number."""
        is_stale = refused != self._number
        may_log_in = self._running or not self._is_resting
        if entry.logins >= MOST_LOGINS_FOR_A_REQUEST or not (is_stale or may_log_in):
            return None
        entry.logins += 1
        return Reschedule() if is_stale else Reschedule(until=self._begin())

    async def _may_have_headers(self, attempt: Attempt, host: str) -> bool:
        hosts, url, domain = self._hosts, attempt.request.url, attempt.domain.name
        return await hosts.is_named(host) and await hosts.may_carry_secrets(url, domain)

    async def _is_ours(self, host: str) -> bool:
        """Whether the host is a named one or lies in one, as far as a login's cookies reach."""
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
        """Start a login unless one is running, and return its task."""
        self._running = self._running or self._spawn(self._renew())
        return self._running

    async def _renew(self) -> None:
        is_first = not self._number
        self._number, self._headers = await self._next_login(stale=self._number)
        self._rests_until = -math.inf if is_first else time.monotonic() + REST
        self._running = None

    async def _next_login(self, stale: int) -> tuple[int, Mapping[str, str]]:
        """The number and the headers of a later login than `stale`: another worker's, or ours."""
        job_state = self._job_state
        if login := await job_state.claim(Shared.LOGIN, "", lambda it: it.get("number", 0) > stale):
            await job_state.commit()  # which also brings that login's cookies
            return login["number"], login["headers"]
        headers = await self._call_spider()
        if job_state.is_shared:
            job_state.put(Shared.LOGIN, "", json.dumps({"number": stale + 1, "headers": headers}))
        await job_state.commit()
        return stale + 1, headers

    async def _call_spider(self) -> dict[str, str]:
        current_fetch.set(self._fetch_for_spider)
        try:
            headers = await self._spider.login()  # type: ignore[attr-defined]
        except BaseException as error:
            usercode.raise_if_interrupted(error)
            reason = self._spider.settings.redact(usercode.one_line(error))
            raise CannotContinue(f"login() failed. {reason}") from error
        if not isinstance(headers, Mapping | None):
            kind = type(headers).__name__
            raise CannotContinue(
                f"login() returned a {kind}. Return a dict of headers, or nothing."
            )
        # A token that was read from a file ends in a line break.
        return {name: _text(value).strip() for name, value in (headers or {}).items()}

    async def _fetch_for_spider(self, request: Request) -> Response:
        self._hosts.add(urls.host(request.url))
        self._job_state.name_host(request.url)
        return await self._fetch(request, purposes.LOGIN)


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
