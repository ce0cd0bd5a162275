"""Tells each domain's circuit breaker how attempts went, and asks it whose fault a failure was."""

import asyncio
import time
import zlib

from crawler import outcomes
from crawler.budget import MemoryBudget
from crawler.errors import Failure, HttpError
from crawler.events import BreakerChanged, Events
from crawler.frontier import Attempt, Domain, Frontier, purposes
from crawler.frontier.domain import UnjudgedFailure
from crawler.frontier.scheduler import WAIT_TOO_LONG
from crawler.http import urls
from crawler.limits.breaker import BreakerState, Fault, ProbePage, Symptom
from crawler.outcomes import Outcome

_LONGEST_DOUBT = 5.0  # seconds without a verdict, after which a probe is sent


class OutageDetector:
    def __init__(self, frontier: Frontier, page_budget: MemoryBudget, events: Events) -> None:
        self._frontier, self._page_budget, self._events = frontier, page_budget, events

    def succeeded(self, attempt: Attempt, is_page: bool) -> None:
        """Record that the site has responded properly, with a page or otherwise."""
        entry, domain = attempt.entry, attempt.domain
        breaker, before = domain.breaker, domain.breaker.state
        if not (attempt.from_cache or entry.purpose is purposes.ROBOTS):  # a ban may spare that
            domain.limiter.answered(attempt.sent)
        if is_page and (entry.symptom is Symptom.FORBIDDEN or breaker.is_forbidden):
            domain.limiter.limits_by_403 = True
        if is_page and entry.symptom is Symptom.GATE and not entry.logins:
            domain.wrong_pages.limits_by_gate = True
        if entry.purpose is purposes.PROBE:
            breaker.probe_succeeded(attempt.sent, entry.url)
        elif is_page and entry.purpose.for_spider:
            domain.progress_at = domain.page_at = time.monotonic()
            domain.pages += 1
            page = _as_probe_page(attempt)
            if not (page or breaker.fallback_page):
                breaker.fallback_page = ProbePage(f"{urls.origin(entry.url)}/robots.txt", None)
            breaker.succeeded(attempt.sent, attempt.callback, page)
        else:
            domain.progress_at = time.monotonic()
            breaker.succeeded(attempt.sent)
        if before is not BreakerState.CLOSED or domain.unjudged:
            self._review(domain, before)

    def redirected(self, attempt: Attempt) -> None:
        """Record a redirect. One within the domain says nothing yet: its target will."""
        if self._frontier.redirects.moves(attempt.entry):
            self.succeeded(attempt, is_page=False)
        else:
            attempt.domain.breaker.probe_redirected(time.monotonic())

    def failed(self, attempt: Attempt, failure: Failure, outcome: Outcome) -> Fault:
        symptom = outcome.symptom
        assert symptom
        entry, domain, now = attempt.entry, attempt.domain, time.monotonic()
        breaker, before = domain.breaker, domain.breaker.state
        is_wrong_page = symptom in (Symptom.MISSING, Symptom.GATE)
        at_first_url = is_wrong_page and not (entry.history and isinstance(failure, HttpError))
        fault = Fault(
            attempt.sent, now, symptom, failure.as_symptom, attempt.callback, at_first_url
        )
        if symptom is not Symptom.MISSING:
            domain.errors += 1
        elif breaker.has_pages:
            domain.limiter.answered(attempt.sent)
        entry.first_failed = min(entry.first_failed, now)
        if symptom is Symptom.GATE:
            breaker.forget_doubted()
        if entry.purpose is purposes.PROBE:
            breaker.probe_failed(fault)
        elif symptom is not Symptom.MISSING or breaker.has_pages:
            breaker.failed(entry.first_url, fault)
        else:  # with no page to compare it to, a 404 shows no more than that the site is up
            self.succeeded(attempt, is_page=False)
        if outcome.refusals and domain.rule.adaptive:
            domain.join_neighbours(_wording(attempt, outcome)).refused(attempt.sent)
            domain.limiter.shut_out(
                now, attempt.began, breaker.is_site_wide, outcome is outcomes.UNAVAILABLE
            )
        if entry.purpose is purposes.ROBOTS and _is_kept_waiting(attempt):
            breaker.give_up(WAIT_TOO_LONG)
        self._review(domain, before)
        return fault

    async def site_at_fault(self, attempt: Attempt, fault: Fault, needs_probe: bool) -> bool:
        """Wait until other requests or a probe show whether the whole site has failed.

        With `needs_probe`, one is sent even where this is the only failure.
        """
        domain = attempt.domain
        if (known := domain.breaker.site_at_fault(fault)) is not None:
            return known
        verdict: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._page_budget.release(attempt)  # the requests that will tell may need the memory
        domain.unjudged.append(UnjudgedFailure(verdict, fault, needs_probe))
        self._frontier.review(domain)
        while not verdict.done():
            await asyncio.wait([verdict], timeout=_LONGEST_DOUBT + 2 * domain.interval)
            if not verdict.done():
                if not domain.breaker.probe_page(fault):
                    return False
                domain.breaker.start_probing(time.monotonic(), fault)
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
        self._events.emit(
            BreakerChanged(domain.name, state, breaker.trouble, breaker.cause, domain.rule.patience)
        )


def _wording(attempt: Attempt, outcome: Outcome) -> int:
    """A checksum of the kind of refusal, and of the server that has sent it."""
    server = attempt.response.wire_headers.get(b"server", b"") if attempt.response else b""
    return zlib.crc32(outcome.refusals.encode() + server)


def _as_probe_page(attempt: Attempt) -> ProbePage | None:
    """The page, if a probe can ask for it again."""
    entry, request = attempt.entry, attempt.request
    if not entry.purpose.stored or request.method != "GET" or request.save_to:
        return None
    if not entry.history:
        return ProbePage(entry.url, entry.serialized)
    if not entry.began_as_get:  # the result of a form may be there only once
        return ProbePage(entry.url, entry.serialized, is_doubted=True)
    first_target = (*entry.history, entry.url)[1]
    return ProbePage(entry.url, entry.serialized, bool(entry.doubts), (*entry.first, first_target))


def _is_kept_waiting(attempt: Attempt) -> bool:
    """Whether this request's pauses add up to more than `patience`, with no page between them."""
    since, domain = attempt.entry.first_failed, attempt.domain
    return domain.progress_at < since and domain.limiter.paused_until - since > domain.rule.patience
