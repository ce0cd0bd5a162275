"""Tells each domain's circuit breaker how attempts went, and asks it whose fault a failure was."""

import asyncio
import time

from crawler.budget import MemoryBudget
from crawler.events import BreakerChanged, Events
from crawler.frontier import Attempt, Domain, Frontier, JobState, purposes
from crawler.frontier.domain import UnjudgedFailure
from crawler.frontier.scheduler import WAIT_TOO_LONG
from crawler.http import urls
from crawler.limits.breaker import BreakerState, ProbePage, Symptom
from crawler.store.shared_state import Shared

_LONGEST_DOUBT = 5.0  # seconds without a verdict, after which a probe is sent


class OutageDetector:
    def __init__(
        self, frontier: Frontier, job_state: JobState, page_budget: MemoryBudget, events: Events
    ) -> None:
        self._frontier, self._job_state = frontier, job_state
        self._page_budget, self._events = page_budget, events

    def succeeded(self, attempt: Attempt, is_page: bool) -> None:
        """Record that the site has responded properly, with a page or otherwise."""
        entry, domain = attempt.entry, attempt.domain
        breaker, before = domain.breaker, domain.breaker.state
        if entry.purpose is purposes.PROBE:
            breaker.probe_succeeded(attempt.sent)
        else:
            domain.progress_at = time.monotonic()
            page = _as_probe_page(attempt) if is_page else None
            needs_fallback = is_page and not (page or breaker.fallback_page)
            if needs_fallback and entry.purpose is not purposes.ROBOTS:
                breaker.fallback_page = (f"{urls.origin(entry.url)}/robots.txt", None)
            breaker.succeeded(attempt.sent, entry.url, page)
        if before is not BreakerState.CLOSED or domain.unjudged:
            self._review(domain, before)

    def failed(self, attempt: Attempt, cause: str, symptom: Symptom) -> None:
        entry, domain, now = attempt.entry, attempt.domain, time.monotonic()
        breaker, before = domain.breaker, domain.breaker.state
        domain.errors += 1
        entry.first_failed = min(entry.first_failed, now)
        if entry.purpose is purposes.PROBE:
            breaker.probe_failed(now, attempt.sent, cause, symptom)
        else:
            breaker.failed(now, attempt.sent, entry.url, cause, symptom)
        if entry.purpose is purposes.ROBOTS and _is_kept_waiting(attempt):
            breaker.give_up(WAIT_TOO_LONG)
        self._review(domain, before)

    async def site_at_fault(self, attempt: Attempt, needs_probe: bool) -> bool:
        """Wait until other requests or a probe show whether the whole site has failed.

        With `needs_probe`, one is sent even where this is the only failure.
        """
        domain = attempt.domain
        verdict: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._page_budget.release(attempt)  # the requests that will tell may need the memory
        domain.unjudged.append(UnjudgedFailure(verdict, attempt.sent, needs_probe))
        self._frontier.review(domain)
        while not verdict.done():
            await asyncio.wait([verdict], timeout=_LONGEST_DOUBT)
            if not verdict.done():
                if not domain.breaker.has_probe_page:
                    return False
                domain.breaker.start_probing(time.monotonic())
                self._frontier.review(domain)
        return verdict.result()

    def _review(self, domain: Domain, before: BreakerState) -> None:
        """Act on a change of the breaker's state. A probe that soon succeeds is no news."""
        breaker = domain.breaker
        self._frontier.review(domain)
        state = breaker.state
        is_probe_only = {before, state} <= {BreakerState.CLOSED, BreakerState.PROBING}
        if state is before or is_probe_only or not breaker.has_responded:
            return
        if state is BreakerState.OPEN and breaker.blocked:
            domain.limiter.halve()
            if breaker.block_page:
                self._job_state.put(Shared.BLOCK_PAGE, breaker.block_page, "1")
        self._events.emit(
            BreakerChanged(domain.name, state, breaker.trouble, breaker.cause, domain.rule.patience)
        )


def _as_probe_page(attempt: Attempt) -> ProbePage | None:
    """The page, if a probe can ask for it again.

    Where a redirect led may be a login page, so that serves only for want of another.
    """
    entry, request = attempt.entry, attempt.request
    if not entry.purpose.stored or request.method != "GET" or request.save_to:
        return None
    if entry.history and attempt.domain.breaker.probe_page:
        return None
    return entry.url, entry.serialized


def _is_kept_waiting(attempt: Attempt) -> bool:
    """Whether this request's pauses add up to more than `patience`, with no page between them."""
    since, domain = attempt.entry.first_failed, attempt.domain
    return domain.progress_at < since and domain.limiter.paused_until - since > domain.rule.patience
