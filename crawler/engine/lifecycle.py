"""The life of one attempt at a request: download, check, scrape, classify, decide, record."""

from collections.abc import Container
from dataclasses import dataclass

from crawler import outcomes
from crawler.browser import Renderer
from crawler.budget import MemoryBudget
from crawler.downloader import FileStore
from crawler.engine import redirects
from crawler.engine.missing import MissingPages
from crawler.engine.outages import OutageDetector
from crawler.engine.retry import RetryPolicy
from crawler.engine.targets import TargetCheck
from crawler.errors import CloseSpider, Crashed, Failure, Filtered, Skipped, Stuck
from crawler.events import AttemptEnded, Events
from crawler.frontier import Attempt, CallbackOutput, Frontier, Redirect, Reschedule, purposes
from crawler.http.response import Response
from crawler.middleware import Next
from crawler.middleware.slots import Slots
from crawler.outcomes import Decision, Outcome, Result
from crawler.scraper.scraper import Scraper


@dataclass
class Lifecycle:
    frontier: Frontier
    slots: Slots
    middleware: Next  # with the downloader at its end
    renderer: Renderer
    targets: TargetCheck
    files: FileStore
    scraper: Scraper
    retry: RetryPolicy
    outages: OutageDetector
    missing: MissingPages
    page_budget: MemoryBudget
    events: Events
    handled: Container[int]  # the spider's handle_httpstatus_list

    async def process(self, attempt: Attempt) -> None:
        result: Result
        try:
            response = await self._download(attempt)
            await self._check(attempt, response)
            result = await self._scrape(attempt, response)
        except outcomes.ENDINGS as error:
            result = error.with_traceback(None)  # which would keep the page in memory
        if isinstance(result, (Redirect, Skipped)):
            result = await self._check_hop(attempt, result)
        outcome = outcomes.classify(attempt, result, self.handled)
        if outcome.is_wrong_page and attempt.entry.history:  # the site that sent it there answers
            attempt.domain = self.frontier.domain_for(attempt.entry.first_url)
        decision = await self.retry.decide(attempt, outcome, result)
        if isinstance(decision, Failure):
            outcome, decision = await self._offer_to_spider(attempt, outcome, decision)
        self._record(attempt, outcome, decision)

    async def _download(self, attempt: Attempt) -> Response:
        """Get a response through the middleware, and through the browser if it is rendered."""
        try:
            self.frontier.load(attempt)
            if attempt.entry.id in self.frontier.suspects.crashes:
                self.frontier.suspects.check(attempt.entry)
            if attempt.entry.is_abandoned:
                raise Filtered("nobody waits for it any more")
            if not attempt.has_slot:
                raise Failure(attempt.domain.breaker.cause, "not tried: the domain was given up")
            attempt.response = await self.middleware(attempt)
        finally:
            self.slots.release_unused(attempt)
        if self.renderer.is_wanted(attempt, attempt.response):
            attempt.response = await self.renderer.render(attempt, attempt.response)
        return attempt.response

    async def _check(self, attempt: Attempt, response: Response) -> None:
        """Raise unless this is a response for the spider to have."""
        entry, outcome = attempt.entry, outcomes.of_response(response)
        response.history, response.depth = entry.history, entry.depth
        challenge = outcomes.challenge_in(response.wire_headers)
        if challenge and entry.purpose.meets_challenges:
            raise outcomes.challenged(entry.url, challenge)
        if outcome is not outcomes.SUCCESS:
            await self._check_status(attempt, response, outcome)
            return
        if response.url != entry.url and self.renderer.is_wanted(attempt, response):
            await self.targets.check_rendered(attempt, response)
        if entry.history:
            await self.targets.check(attempt, response)
            if (save_to := attempt.request.save_to) and not response.file:  # it had to be judged
                response.file = await self.files.save_page(save_to, entry.first_url, response.body)
        elif not entry.purpose.stored:
            await self.scraper.read(attempt, response)

    async def _check_status(self, attempt: Attempt, response: Response, outcome: Outcome) -> None:
        """Raise for a redirect, and for any other status that the spider does not take."""
        entry = attempt.entry
        if outcome is outcomes.REDIRECT and entry.purpose is purposes.PROBE:
            self.targets.check_probe(attempt, response)
            return
        if outcome is outcomes.REDIRECT:
            redirects.follow(attempt, response, self.handled)
        elif entry.history and outcome in (outcomes.UNAUTHORIZED, outcomes.FORBIDDEN):
            await self.targets.check_refused(attempt, response)
        if outcome.retried or not self._is_handled(attempt, response):
            raise outcomes.http_error(response)

    async def _check_hop(self, attempt: Attempt, result: Redirect | Skipped) -> Result:
        """Take a redirect's hop. If one has led to a URL that may not be fetched, judge that."""
        if isinstance(result, Redirect):
            refusal = self.frontier.redirects.follow(attempt, result)
        else:
            refusal = None if attempt.response else result  # robots.txt, or a private address
        if isinstance(refusal, Skipped) and attempt.entry.history:
            return await self.targets.check_unfetched(attempt, refusal)
        return refusal or result

    async def _scrape(
        self, attempt: Attempt, subject: Response | Failure
    ) -> CallbackOutput | Response | Failure:
        """Run the callback or the errback. A request that is not stored has neither."""
        if not attempt.entry.purpose.stored:
            return subject
        if attempt.entry.id in (suspects := self.frontier.suspects).crashes:
            async with suspects.alone:
                return await self.scraper.handle(attempt, subject)
        return await self.scraper.handle(attempt, subject)

    async def _offer_to_spider(
        self, attempt: Attempt, outcome: Outcome, failure: Failure
    ) -> tuple[Outcome, Decision]:
        """Give a final failure to the callback if it takes that status, or else to the errback.

        What they raise is classified and decided on like any other result. It replaces the
        attempt's outcome only if it speaks against the site, as `Blocked` does.
        """
        request = failure.request = attempt.request
        subject: Response | Failure
        if failure.response and self._is_handled(attempt, failure.response):
            subject = failure.response
        elif request.errback and not isinstance(failure, Filtered | Crashed | Stuck):
            subject = failure
        else:
            return outcome, failure
        try:
            return outcome, await self._scrape(attempt, subject)
        except outcomes.ENDINGS as error:
            raised = outcomes.classify(attempt, error, self.handled)
            decision = await self.retry.decide(attempt, raised, error.with_traceback(None))
            return raised if raised.symptom else outcome, decision

    def _record(self, attempt: Attempt, outcome: Outcome, decision: Decision) -> None:
        if isinstance(decision, Redirect):
            self.outages.redirected(attempt)
        elif outcome.site_is_up:
            self.outages.succeeded(attempt, is_page=outcome is outcomes.SUCCESS)
        match decision:
            case CallbackOutput():
                self.frontier.complete(decision)
            case Response():
                self.frontier.deliver(attempt.entry, decision)
            case Reschedule():
                self.frontier.reschedule(attempt.entry, decision)
            case Failure():
                self.frontier.fail(attempt.entry, decision)
            case CloseSpider():
                self.frontier.close_job(attempt.entry, decision)
        if outcome is outcomes.SUCCESS:
            self.missing.page_came(attempt)
        self.page_budget.release(attempt)
        self.events.emit(AttemptEnded(attempt, outcome, decision))

    def _is_handled(self, attempt: Attempt, response: Response) -> bool:
        return response.status in self.handled and attempt.entry.purpose.handles_statuses
