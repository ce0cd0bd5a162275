"""The two ends of a fetch: asking for a request that is not stored, and handing over an answer."""

import asyncio
import logging
import time
from dataclasses import dataclass

from crawler.errors import HttpError, Skipped
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.middleware import Next
from crawler.parsing.scraper import Scraper
from crawler.room import Room
from crawler.scheduler import Again, Attempt, Purpose, Scheduler, Ticket
from crawler.store.batch import RedirectTarget
from crawler.store.ledger import Ledger
from crawler.store.serializer import key_of

logger = logging.getLogger("crawler")

_WAITS = (0.02, 0.1, 0.2, 0.5, 1, 2)  # for a request that was redirected to the same page


@dataclass
class Fetcher:
    scheduler: Scheduler
    room: Room

    async def __call__(
        self, request: Request, purpose: Purpose, parent: Ticket | None = None
    ) -> Response:
        waiter: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
        ticket = Ticket(request.url, purpose=purpose, request=request, waiter=waiter)
        if parent and parent.host:
            ticket.depth, ticket.referrer = parent.depth + 1, parent.url
            ticket.awaited_in = parent.domain
        self.scheduler.add(ticket, time.monotonic())
        self.scheduler.start_awaiting(ticket)
        self.room.awaited += 1
        try:
            return await waiter
        finally:
            self.room.awaited -= 1
            self.scheduler.stop_awaiting(ticket, time.monotonic())
            ticket.awaited_in = None  # a page that has given up leaves its ticket in the queue


@dataclass
class Delivery:
    """A middleware inside the retries, so that a cut body or a captcha is tried again too."""

    scraper: Scraper
    ledger: Ledger

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        response = await call_next(attempt)
        ticket = attempt.ticket
        response.history, response.depth = ticket.history, ticket.depth
        logger.debug("%r", response)
        if not 200 <= response.status < 300:
            raise HttpError(response)
        if response.file:
            self.ledger.tally("files saved")
        if ticket.history or not ticket.id:
            await self.scraper.read(attempt, response)
        if ticket.history and ticket.id and await self._is_duplicate(attempt):
            duplicate = Skipped("redirected to a page that another request has", ticket.url)
            self.scraper.recorder.end(ticket, duplicate)
        elif ticket.id:
            await self.scraper.scrape(attempt, response)
        return response

    async def _is_duplicate(self, attempt: Attempt) -> bool:
        """Judged where the redirects end: many pages may pass through one that sets a cookie."""
        ticket, request = attempt.ticket, attempt.request
        if not ticket.began_as_get or request.dont_filter or request.save_to:
            return False
        landing = RedirectTarget(ticket.id, key_of(request), ticket.url, ticket.recipe)
        for wait in _WAITS:
            if (verdict := await self.ledger.is_duplicate(landing)) is not None:
                return verdict
            await asyncio.sleep(wait)
        raise Again(_WAITS[-1])  # the other request may need the room that this one holds
