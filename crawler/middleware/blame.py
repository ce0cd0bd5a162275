"""Reports answers to a domain's breaker, and waits for its verdict before a request is given up."""

import asyncio
import logging
import time

from crawler.http import urls
from crawler.limits.breaker import BreakerState, ProbePage, Symptom
from crawler.room import Room
from crawler.scheduler import Attempt, Domain, Purpose, Scheduler
from crawler.store.ledger import Ledger
from crawler.store.shared_state import Shared

logger = logging.getLogger("crawler")

_LONGEST_DOUBT = 5.0  # seconds without news, after which the canary is sent


class Blame:
    def __init__(self, scheduler: Scheduler, room: Room, ledger: Ledger) -> None:
        self._scheduler, self._room, self._ledger = scheduler, room, ledger

    def succeeded(self, attempt: Attempt, is_page: bool) -> None:
        ticket, domain = attempt.ticket, attempt.domain
        breaker, before = domain.breaker, domain.breaker.state
        domain.answers += 1
        if ticket.purpose is Purpose.PROBE:
            breaker.probe_succeeded(attempt.sent)
        else:
            domain.progress_at = time.monotonic()
            canary = _as_canary(attempt) if is_page else None
            if (
                is_page
                and not canary
                and not breaker.fallback_page
                and ticket.purpose is not Purpose.ROBOTS
            ):
                breaker.fallback_page = (f"{urls.origin(ticket.url)}/robots.txt", None)
            breaker.succeeded(attempt.sent, ticket.url, canary)
        if before is not BreakerState.CLOSED or domain.doubts:
            self._changed(domain, before)

    def failed(self, attempt: Attempt, cause: str, symptom: Symptom) -> None:
        domain, now = attempt.domain, time.monotonic()
        before = domain.breaker.state
        domain.errors += 1
        if attempt.ticket.purpose is Purpose.PROBE:
            domain.breaker.probe_failed(now, attempt.sent, cause, symptom)
        else:
            domain.breaker.failed(now, attempt.sent, attempt.ticket.url, cause, symptom)
        self._changed(domain, before)

    async def site_at_fault(self, attempt: Attempt, insist: bool) -> bool:
        """With `insist`, the canary is sent even where this is the only failure."""
        domain = attempt.domain
        verdict: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._room.free(attempt)
        domain.doubts.append((verdict, attempt.sent, insist))
        self._scheduler.review(domain, time.monotonic())
        while not verdict.done():
            if not (await asyncio.wait([verdict], timeout=_LONGEST_DOUBT))[0]:
                if not domain.breaker.has_probe_page:
                    return False
                domain.breaker.start_probing(time.monotonic())
                self._scheduler.review(domain, time.monotonic())
        return verdict.result()

    def _changed(self, domain: Domain, before: BreakerState) -> None:
        breaker = domain.breaker
        self._scheduler.review(domain, time.monotonic())
        if breaker.state is before:
            return
        if breaker.state is BreakerState.OPEN and breaker.has_responded:
            trouble = "a likely block" if breaker.blocked else "an outage"
            logger.warning(
                "%s: %s (%s). Probing gently for up to %d s.",
                *(domain.name, trouble, breaker.cause, domain.rule.patience),
            )
            self._ledger.tally(f"met {trouble}")
            if breaker.blocked:
                domain.limiter.halve()
            if breaker.block_page:
                self._ledger.note(Shared.BLOCK_PAGE, breaker.block_page, "1")
        elif breaker.state is BreakerState.GIVEN_UP and breaker.has_responded:
            logger.warning("%s: given up: %s.", domain.name, breaker.cause)
        elif breaker.state is BreakerState.CLOSED and before is BreakerState.OPEN:
            logger.info("%s is answering again.", domain.name)


def _as_canary(attempt: Attempt) -> ProbePage | None:
    """The page, if it can be asked for again. Where a redirect led may be a login page, so that
    serves only for want of another."""
    ticket, request = attempt.ticket, attempt.request
    if not ticket.id or request.method != "GET" or request.save_to:
        return None
    return (
        None
        if ticket.history and attempt.domain.breaker.probe_page
        else (ticket.url, ticket.recipe)
    )
