"""The slot that the scheduler gave an attempt goes back here, with what the site's answer said."""

import asyncio
import time
from collections.abc import Callable

from crawler.downloader.failures import TIMED_OUT
from crawler.errors import Failure, NetworkError
from crawler.http import urls
from crawler.http.response import Response
from crawler.limits.headers import is_refusal, read_quota, retry_after
from crawler.limits.limiter import Signal
from crawler.middleware import Next
from crawler.scheduler import Attempt, Purpose, Scheduler, Ticket

_FRESH = 0.05  # seconds; a start that is later than this would crowd the next one


class DomainLimits:
    def __init__(self, scheduler: Scheduler, lag: Callable[[], float]) -> None:
        self._scheduler, self._lag = scheduler, lag

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        stale = attempt.domain.interval and time.monotonic() - attempt.sent > _FRESH
        if stale or not attempt.has_slot or self._is_astray(attempt):
            await self._take_another_slot(attempt)
        domain, signal, wait = attempt.domain, Signal.OTHER, None
        domain.last_start = attempt.sent
        try:
            response = await call_next(attempt)
            domain.breaker.has_responded = True
            signal, wait = self._read(attempt, response)
            return response
        except NetworkError as error:
            signal = Signal.TIMEOUT if error.cause == TIMED_OUT else Signal.OTHER
            raise
        finally:
            self._scheduler.release(attempt, time.monotonic(), signal, wait, self._lag())

    def _read(self, attempt: Attempt, response: Response) -> tuple[Signal, float | None]:
        status, headers = response.status, response.headers
        if quota := read_quota(headers, time.time()):
            attempt.domain.limiter.quota(time.monotonic(), quota)
        if 200 <= status < 300:
            is_page = (
                attempt.ticket.purpose not in (Purpose.ROBOTS, Purpose.PROBE) and not response.file
            )
            return Signal.OK if is_page else Signal.OTHER, None
        wait = retry_after(headers, time.time()) if status >= 400 else None
        if is_refusal(status, headers):
            return Signal.REFUSED, wait
        if status >= 500:
            return Signal.UNAVAILABLE if status == 503 else Signal.OTHER, wait
        return Signal.OTHER, None

    def _is_astray(self, attempt: Attempt) -> bool:
        url, domain_of = attempt.request.url, self._scheduler.settings.domain_of
        unmoved = url == attempt.ticket.url and attempt.domain is attempt.ticket.domain
        return not unmoved and domain_of(urls.host(url)) != attempt.domain.name

    async def _take_another_slot(self, attempt: Attempt) -> None:
        """For a request that was held up, or that a middleware sends twice or to another domain."""
        # One sent elsewhere may still reach this site, through a scraping service.
        signal = Signal.OTHER if self._is_astray(attempt) else Signal.UNSENT
        self._scheduler.release(attempt, time.monotonic(), signal)
        waiter: asyncio.Future[Attempt] = asyncio.get_running_loop().create_future()
        ticket = Ticket(attempt.request.url, purpose=Purpose.SLOT, waiter=waiter)
        self._scheduler.add(ticket, time.monotonic())
        granted = await waiter
        if not granted.has_slot:
            raise Failure(granted.domain.breaker.cause)
        attempt.domain, attempt.sent, attempt.has_slot = granted.domain, granted.sent, True


class UnusedSlot:
    """Gives back the slot of an attempt that was skipped, or answered without the site."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        try:
            return await call_next(attempt)
        finally:
            if attempt.has_slot:
                self._scheduler.release(attempt, time.monotonic(), Signal.UNSENT)
