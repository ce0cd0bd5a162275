"""Reports answers to a domain's health, and waits for its verdict before a request is given up."""

import asyncio
import logging
import time

from crawler.http import urls
from crawler.limits.health import Page, State, Symptom
from crawler.room import Room
from crawler.scheduler import Attempt, Domain, Purpose, Scheduler
from crawler.store.ledger import Ledger

logger = logging.getLogger("crawler")

_LONGEST_DOUBT = 5.0  # seconds without news, after which the canary is sent


class Blame:
    def __init__(self, scheduler: Scheduler, room: Room, ledger: Ledger) -> None:
        self._scheduler, self._room, self._ledger = scheduler, room, ledger

    def succeeded(self, attempt: Attempt, is_page: bool) -> None:
        ticket, domain = attempt.ticket, attempt.domain
        health, before = domain.health, domain.health.state
        domain.answers += 1
        if ticket.purpose is Purpose.CANARY:
            health.canary_answered(attempt.sent)
        else:
            domain.progress_at = time.monotonic()
            canary = _as_canary(attempt) if is_page else None
            if is_page and not canary and not health.spare and ticket.purpose is not Purpose.ROBOTS:
                health.spare = (f"{urls.origin(ticket.url)}/robots.txt", None)
            health.succeeded(attempt.sent, ticket.url, canary)
        if before is not State.WELL or domain.doubts:
            self._changed(domain, before)

    def failed(self, attempt: Attempt, cause: str, symptom: Symptom) -> None:
        domain, now = attempt.domain, time.monotonic()
        before = domain.health.state
        domain.errors += 1
        if attempt.ticket.purpose is Purpose.CANARY:
            domain.health.canary_failed(now, attempt.sent, cause, symptom)
        else:
            domain.health.failed(now, attempt.sent, attempt.ticket.url, cause, symptom)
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
                if not domain.health.has_canary:
                    return False
                domain.health.check(time.monotonic())
                self._scheduler.review(domain, time.monotonic())
        return verdict.result()

    def _changed(self, domain: Domain, before: State) -> None:
        health = domain.health
        self._scheduler.review(domain, time.monotonic())
        if health.state is before:
            return
        if health.state is State.DOWN and health.answered:
            trouble = "a likely block" if health.blocked else "an outage"
            logger.warning(
                "%s: %s (%s). Probing gently for up to %d s.",
                *(domain.name, trouble, health.cause, domain.rule.patience),
            )
            self._ledger.tally(f"met {trouble}")
            if health.blocked:
                domain.limiter.halve()
            if health.landing_of_block:
                self._ledger.note("block", health.landing_of_block, "1")
        elif health.state is State.GIVEN_UP and health.answered:
            logger.warning("%s: given up: %s.", domain.name, health.cause)
        elif health.state is State.WELL and before is State.DOWN:
            logger.info("%s is answering again.", domain.name)


def _as_canary(attempt: Attempt) -> Page | None:
    """The page, if it can be asked for again. Where a redirect led may be a login page, so that
    serves only for want of another."""
    ticket, request = attempt.ticket, attempt.request
    if not ticket.id or request.method != "GET" or request.save_to:
        return None
    return None if ticket.history and attempt.domain.health.canary else (ticket.url, ticket.recipe)
