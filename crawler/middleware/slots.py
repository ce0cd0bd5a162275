"""Gives each attempt's slot back to the frontier, with what the response says of the site's load.

An attempt comes with a slot. It is given back as soon as the response is read, or the attempt waits
for another request, or ends without being sent. Nothing else gives one back.
"""

import asyncio
import time

from crawler import outcomes
from crawler.clock import Clock
from crawler.errors import Failure, NetworkError
from crawler.frontier import Attempt, Frontier, Reschedule, purposes
from crawler.http import urls
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.limits.headers import read_quota, retry_after
from crawler.limits.limiter import Signal
from crawler.middleware import Next
from crawler.outcomes import Outcome
from crawler.settings import Settings

_FRESH = 0.05  # seconds; a start that is later than this would crowd the next one


class Slots:
    def __init__(self, frontier: Frontier, settings: Settings, clock: Clock) -> None:
        self._frontier, self._settings, self._clock = frontier, settings, clock

    def release_unused(self, attempt: Attempt) -> None:
        """Call it as a download ends, which may have sent nothing."""
        if attempt.has_slot:
            self._release(attempt)

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        """The innermost middleware: it sends the request in a slot of the right domain."""
        is_stale = attempt.domain.interval and time.monotonic() - attempt.sent > _FRESH
        if is_stale or not attempt.has_slot or self._is_for_another_domain(attempt):
            await self._replace_slot(attempt)
        attempt.domain.last_start = attempt.sent
        signal, wait = Signal.OTHER, None
        try:
            response = await call_next(attempt)
            signal, wait = _read(attempt, response)
            if signal is Signal.OK and self._clock.has_stalled(attempt.sent):
                signal = Signal.OTHER  # its latency is ours
            return response
        except Failure as failure:
            outcome = outcomes.of_error(failure)
            is_ours = isinstance(failure, NetworkError) and self._clock.has_stalled(attempt.sent)
            if is_ours and (outcome.not_processed or attempt.may_repeat):
                raise Reschedule from None
            signal = _signal(attempt, outcome)
            raise
        finally:
            self._release(attempt, signal, wait)

    async def fetch(self, attempt: Attempt, request: Request) -> Response:
        """Fetch what a user's middleware awaits, which may need this attempt's very slot."""
        self._release(attempt)
        return await self._frontier.fetch(request, purposes.MIDDLEWARE)

    def _release(
        self, attempt: Attempt, signal: Signal = Signal.UNSENT, wait: float | None = None
    ) -> None:
        if attempt.has_slot:
            self._frontier.release_slot(attempt, signal, wait, self._clock.lag)

    def _is_for_another_domain(self, attempt: Attempt) -> bool:
        url, entry = attempt.request.url, attempt.entry
        if url == entry.url and attempt.domain is entry.domain:
            return False
        return self._settings.domain_of(urls.host(url)) != attempt.domain.name

    async def _replace_slot(self, attempt: Attempt) -> None:
        """Wait for a new slot: the request was held up, or is sent twice or to another domain."""
        # One sent elsewhere may still reach this site, through a scraping service.
        self._release(
            attempt, Signal.OTHER if self._is_for_another_domain(attempt) else Signal.UNSENT
        )
        granting = self._frontier.acquire_slot(attempt.request.url)
        try:
            granted = await granting
        except asyncio.CancelledError:  # as by a timeout in a user's middleware
            if granting.done() and not granting.cancelled():
                self._release(granting.result())
            raise
        if not granted.has_slot:
            raise Failure(granted.domain.breaker.cause)
        attempt.domain, attempt.sent, attempt.has_slot = granted.domain, granted.sent, True


def _read(attempt: Attempt, response: Response) -> tuple[Signal, float | None]:
    """Pass a response's quota to the limiter, and return its signal and its Retry-After."""
    outcome, domain = outcomes.of_response(response), attempt.domain
    domain.breaker.has_responded = True
    may_have_quota = b"limit" in b" ".join(response.wire_headers)
    wait = retry_after(response.headers, time.time()) if outcome.retried else None
    # A Retry-After outranks a quota, whose period may end long after the wait.
    if may_have_quota and wait is None and (quota := read_quota(response.headers, time.time())):
        domain.limiter.quota(time.monotonic(), quota)
    if outcome is not outcomes.SUCCESS:
        return _signal(attempt, outcome), wait
    return Signal.OTHER if response.file or not attempt.entry.purpose.timed else Signal.OK, None


def _signal(attempt: Attempt, outcome: Outcome) -> Signal:
    attempt.domain.limiter.failures_name = outcome.refusals
    return outcome.signal
