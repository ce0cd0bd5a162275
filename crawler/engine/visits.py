"""What becomes of one attempt. Its ticket ends in a named state, or goes back to a queue."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from crawler.errors import CloseSpider, Failure, Retry, Skipped
from crawler.http import urls
from crawler.http.request import Request
from crawler.limits.limiter import Signal
from crawler.middleware import Next
from crawler.middleware.retries import Retries
from crawler.parsing.intake import OFF_SITE
from crawler.parsing.scraper import Scraper
from crawler.room import Room
from crawler.scheduler import Again, Attempt, Purpose, Scheduler, Ticket
from crawler.store.batch import RequestUpdate
from crawler.store.ledger import Ledger
from crawler.store.metadata import Closing
from crawler.store.serializer import RequestSerializer
from crawler.store.states import RequestState

logger = logging.getLogger("crawler")


@dataclass
class Visits:
    scheduler: Scheduler
    ledger: Ledger
    room: Room
    recipes: RequestSerializer
    scraper: Scraper
    retries: Retries
    chain: Next
    _warned: set[str] = field(default_factory=set)

    async def __call__(self, attempt: Attempt) -> None:
        ticket = attempt.ticket
        if ticket.waiter and ticket.purpose is Purpose.SLOT and not ticket.waiter.done():
            ticket.waiter.set_result(attempt)
            self.scheduler.remove(ticket, time.monotonic())
            return
        try:
            if not (ticket.waiter and ticket.waiter.done()):
                await self._visit(attempt)
        except Again as again:
            self._put_back(attempt, again)
        else:
            self.scheduler.remove(ticket, time.monotonic())
        finally:
            self.room.free(attempt)
            if attempt.has_slot:
                self.scheduler.release(attempt, time.monotonic(), Signal.UNSENT)

    async def _visit(self, attempt: Attempt) -> None:
        ticket = attempt.ticket
        try:
            request = ticket.request or self.recipes.deserialize(
                ticket.url, ticket.priority, ticket.recipe
            )
        except Failure as failure:
            self._end(ticket, failure)
            return
        attempt.request = request
        try:
            response = await self.chain(attempt)
        except Failure as failure:
            failure.request = request
            await self._fail(attempt, failure)
        except CloseSpider as closing:  # from a middleware
            self.ledger.pages.closing = Closing(closing.reason, closing.error)
            self._end(ticket, Skipped(f"closed early: {closing.reason}"))
        else:
            if ticket.waiter and not ticket.waiter.done():
                ticket.waiter.set_result(response)

    async def _fail(self, attempt: Attempt, failure: Failure) -> None:
        ticket, scraper = attempt.ticket, self.scraper
        handled = scraper.spider.handle_httpstatus_list
        page = failure.response if getattr(failure.response, "status", 0) in handled else None
        if ticket.purpose is not Purpose.PAGE:
            if (
                page
                and ticket.purpose is Purpose.AWAITED
                and ticket.waiter
                and not ticket.waiter.done()
            ):
                ticket.waiter.set_result(page)
            self._end(ticket, failure)
            return
        try:
            await (scraper.scrape(attempt, page) if page else scraper.fail(attempt, failure))
        except Retry as retry:
            verdict = self.retries.on_request(attempt, retry)
            if isinstance(verdict, Again):
                raise verdict from None
            self._end(ticket, verdict)
        except Failure as unreadable:
            self._end(ticket, unreadable)

    def _end(self, ticket: Ticket, failure: Failure) -> None:
        if ticket.id:
            self.scraper.recorder.end(ticket, failure)
        elif ticket.waiter and not ticket.waiter.done():
            ticket.waiter.set_exception(failure)

    def _put_back(self, attempt: Attempt, again: Again) -> None:
        ticket, scheduler, now = attempt.ticket, self.scheduler, time.monotonic()
        if again.to and (refusal := self._redirect(ticket, again.to)):
            self._end(ticket, refusal)
            scheduler.remove(ticket, now)
            return
        scheduler.start_awaiting(ticket)
        ticket.not_before = time.time() + again.after
        domain = scheduler.settings.domain_of(ticket.host)
        stays = domain == ticket.domain.name
        if ticket.id:
            moved = RequestUpdate(
                ticket.id,
                RequestState.LEASED if stays else RequestState.QUEUED,
                domain,
                ticket.trail(),
            )
            self.ledger.move(moved, ticket.priority)
        if not stays:
            scheduler.remove(ticket, now)
            if not ticket.id:
                scheduler.add(ticket, now)
        elif again.until:
            self._park(ticket, again.until)
        else:
            scheduler.requeue(ticket, now, again.after)

    def _park(self, ticket: Ticket, until: asyncio.Future[None]) -> None:
        def unpark(_: object) -> None:
            ticket.domain.parked -= 1
            self.scheduler.requeue(ticket, time.monotonic())

        ticket.domain.parked += 1
        until.add_done_callback(unpark)

    def _redirect(self, ticket: Ticket, to: Request) -> Failure | None:
        """Returns the reason, if it must not be followed."""
        if not ticket.id:
            ticket.redirect(to.url, None)
            ticket.request = to
            return None
        try:
            ticket.redirect(to.url, self.recipes.serialize(to))
        except (TypeError, ValueError) as error:  # a middleware has put something into meta
            return Failure(str(error))
        if to.dont_filter or to.save_to or self.scraper.intake.is_on_site(ticket.host):
            return None
        if ticket.depth:
            return Skipped(OFF_SITE, f"redirected to {to.url}")
        if ticket.host not in self._warned:
            self._warned.add(ticket.host)
            logger.warning(
                "The start URL %s redirects to %s. That page is fetched, but links to that host "
                "are skipped until you add it to allowed_domains.",
                *(urls.without_password(ticket.first_url), ticket.host),
            )
        return None
