"""What is tried again, when, and at whose cost. Only a request's own failures use its retries."""

import time

from crawler import outcomes
from crawler.engine.outages import OutageDetector
from crawler.errors import Blocked, Failure, Retry
from crawler.frontier import Attempt, Reschedule, purposes
from crawler.limits.backoff import backoff
from crawler.limits.breaker import BreakerState, Symptom
from crawler.middleware.send_once import may_repeat
from crawler.outcomes import Decision, Outcome, Result

FREE_REFUSALS = 10  # so that a URL which is always refused still ends
FREE_503S = 2


class RetryPolicy:
    def __init__(self, outages: OutageDetector) -> None:
        self._outages = outages

    async def decide(self, attempt: Attempt, outcome: Outcome, result: Result) -> Decision:
        """Turn a failure into another try, if one is due. Any other result stands."""
        after = None
        if isinstance(result, Retry):
            after = result.after
            attempt.entry.restart()  # the wrong page may be where a redirect led
        if isinstance(result, Blocked):
            attempt.domain.limiter.refused(time.monotonic(), attempt.sent)
            result = Failure("blocked, says the spider", result.reason)
        if outcome.symptom and isinstance(result, Failure):
            self._outages.failed(attempt, result.cause, outcome.symptom)
            failed_at = time.monotonic()
            if retry := await self._after_failure(attempt, outcome, result, after):
                attempt.entry.last_failed = failed_at
            return retry or result
        if isinstance(result, Retry):
            spent = "the spider asked for more retries than `retries`"
            return _counted_retry(attempt, after) or Failure(spent, result.reason)
        return result

    async def _after_failure(
        self, attempt: Attempt, outcome: Outcome, failure: Failure, after: float | None
    ) -> Reschedule | None:
        """The next try after a failure that may be the whole site's, or None if it is final."""
        entry, breaker = attempt.entry, attempt.domain.breaker
        if entry.purpose is purposes.PROBE or breaker.state is BreakerState.GIVEN_UP:
            return None
        if not (outcome.not_processed or may_repeat(attempt)):
            failure.cause += f" (a {attempt.request.method} is sent again only if `idempotent`)"
            return None
        if breaker.site_at_fault(attempt.sent):
            return Reschedule(backoff(1))
        free = _free_retries(attempt, outcome)
        if retry := _free_retry(attempt, free, after):
            return retry
        if outcome.retried and (retry := _counted_retry(attempt, after)):
            return retry
        if await self._outages.site_at_fault(attempt, needs_probe=outcome.retried):
            entry.failures = 0
            return Reschedule(backoff(1))
        return _free_retry(attempt, free, after)  # pages may have come meanwhile


def _free_retries(attempt: Attempt, outcome: Outcome) -> int:
    """How many tries after this outcome may cost none of `retries`."""
    if outcome.symptom in (Symptom.REFUSAL, Symptom.CAPTCHA):
        return FREE_REFUSALS
    return FREE_503S if outcome is outcomes.UNAVAILABLE and attempt.domain.limiter.refusing else 0


def _free_retry(attempt: Attempt, most: int, after: float | None) -> Reschedule | None:
    """Another try at no cost, if other pages have got through since this one last failed."""
    entry = attempt.entry
    if attempt.domain.progress_at <= entry.last_failed or entry.refusals >= most:
        return None
    entry.refusals += 1
    return Reschedule(backoff(entry.refusals) if after is None else after)


def _counted_retry(attempt: Attempt, after: float | None) -> Reschedule | None:
    """Another try, if the request has any of its `retries` left."""
    entry = attempt.entry
    if entry.failures >= max(attempt.domain.rule.retries, entry.purpose.least_retries):
        return None
    entry.failures += 1
    return Reschedule(backoff(entry.failures) if after is None else after, uses_retry=True)
