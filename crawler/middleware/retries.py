"""What is tried again, when, and at whose cost. Only a request's own failures use its retries."""

import time

from crawler.downloader.failures import BAD_CERTIFICATE
from crawler.errors import Blocked, Failure, HttpError, NetworkError, Retry
from crawler.http.response import Response
from crawler.limits.backoff import backoff
from crawler.limits.breaker import BreakerState, Symptom
from crawler.limits.headers import is_refusal
from crawler.middleware import Next
from crawler.middleware.blame import Blame
from crawler.middleware.send_once import may_repeat
from crawler.scheduler import Again, Attempt, Purpose
from crawler.store.ledger import Ledger

FREE_REFUSALS = 10  # so that a URL which is always refused still ends
FREE_503S = 2
ROBOTS_RETRIES = 4  # at least: a whole site waits for that one file


class Retries:
    def __init__(self, blame: Blame, ledger: Ledger, handled: frozenset[int]) -> None:
        self._blame, self._ledger, self._handled = blame, ledger, handled

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        breaker = attempt.domain.breaker
        if breaker.state is BreakerState.GIVEN_UP and not attempt.has_slot:
            raise Failure(breaker.cause, "not tried: the domain was given up")
        try:
            response = await call_next(attempt)
        except Blocked as blocked:
            attempt.domain.limiter.refused(time.monotonic(), attempt.sent)
            failure = Failure("blocked, says the spider", blocked.reason)
            attempt.ticket.restart()  # the captcha may be where a redirect led
            await self._judge(attempt, failure, Symptom.CAPTCHA, blocked.after)
            raise failure from blocked
        except Retry as retry:
            self._blame.succeeded(attempt, is_page=False)
            raise self.on_request(attempt, retry) from retry
        except Failure as failure:
            if symptom := self._symptom(attempt, failure):
                await self._judge(attempt, failure, symptom)
            elif isinstance(failure, HttpError):
                self._blame.succeeded(attempt, is_page=False)
            raise
        self._blame.succeeded(attempt, is_page=True)
        return response

    def on_request(self, attempt: Attempt, retry: Retry) -> Again | Failure:
        """What becomes of a user's `raise Retry`."""
        again = self._charge(attempt, retry.after)
        return again or Failure("the spider asked for more retries than `retries`", retry.reason)

    async def _judge(
        self, attempt: Attempt, failure: Failure, symptom: Symptom, after: float | None = None
    ) -> None:
        """Raises Again, or returns where the failure is final."""
        ticket, domain = attempt.ticket, attempt.domain
        self._blame.failed(attempt, failure.cause, symptom)
        if ticket.purpose is Purpose.PROBE or domain.breaker.state is BreakerState.GIVEN_UP:
            return
        refused = symptom in (Symptom.REFUSAL, Symptom.CAPTCHA)
        status = getattr(failure.response, "status", 0)
        not_acted_on = (
            status == 429 or symptom is Symptom.CAPTCHA or not getattr(failure, "sent", True)
        )
        if not (not_acted_on or may_repeat(attempt)):
            failure.cause += f" (a {attempt.request.method} is sent again only if `idempotent`)"
            return
        if refused:
            self._ledger.tally("refusals")
        if domain.breaker.site_at_fault(attempt.sent):
            raise Again(backoff(1))
        overloaded = status == 503 and domain.limiter.refusing
        free = FREE_REFUSALS if refused else FREE_503S * overloaded
        last_refusal, ticket.refused_at = ticket.refused_at, time.monotonic()
        _excuse(attempt, last_refusal, free, after)
        passing = symptom is not Symptom.FORBIDDEN and failure.cause != BAD_CERTIFICATE
        if passing and (again := self._charge(attempt, after)):
            raise again
        if await self._blame.site_at_fault(attempt, insist=passing):
            ticket.failures = 0
            raise Again(backoff(1))
        _excuse(attempt, last_refusal, free, after)  # the verdict may have come with progress

    def _charge(self, attempt: Attempt, after: float | None) -> Again | None:
        ticket, retries = attempt.ticket, attempt.domain.rule.retries
        if ticket.purpose is Purpose.ROBOTS:
            retries = max(retries, ROBOTS_RETRIES)
        if ticket.failures >= retries:
            return None
        ticket.failures += 1
        self._ledger.tally("retries")
        return Again(backoff(ticket.failures) if after is None else after)

    def _symptom(self, attempt: Attempt, failure: Failure) -> Symptom | None:
        """None where the failure says nothing against the site, and trying again is no use."""
        purpose = attempt.ticket.purpose
        if not isinstance(failure, HttpError):
            of_site = isinstance(failure, NetworkError) or purpose is Purpose.PROBE
            return Symptom.ERROR if of_site else None
        status = failure.response.status
        if is_refusal(status, failure.response.headers):
            return Symptom.REFUSAL
        if status == 408 or status >= 500:
            return Symptom.ERROR
        if status == 403 and status not in self._handled and purpose is not Purpose.ROBOTS:
            return Symptom.FORBIDDEN
        return Symptom.REDIRECT if purpose is Purpose.PROBE and status < 400 else None


def _excuse(attempt: Attempt, last_refusal: float, free: int, after: float | None) -> None:
    """A refusal costs no retry if other pages have got through since the last one."""
    ticket = attempt.ticket
    if attempt.domain.progress_at > last_refusal and ticket.refusals < free:
        ticket.refusals += 1
        raise Again(backoff(ticket.refusals) if after is None else after)
