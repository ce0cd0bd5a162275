"""What is tried again, when, and at whose cost. Only a request's own failures use its retries."""

import time
from collections.abc import Awaitable, Callable

from crawler import outcomes
from crawler.engine.missing import MissingPages
from crawler.engine.outages import OutageDetector
from crawler.errors import Blocked, Failure, Gated, Retry
from crawler.frontier import Attempt, Reschedule, purposes
from crawler.limits.backoff import backoff
from crawler.limits.breaker import RUN, BreakerState, Fault, Symptom
from crawler.outcomes import Decision, Outcome, Result

FREE_REFUSALS = 10  # so that a URL which is always refused still ends
FREE_DOUBTFUL = 2  # for a bare 503 and the like, while those count as refusals
MOST_MISSES = 5  # after which a page is believed to be gone, whatever else is found out
LATE_SAMPLE = 5  # it waits as long as a request that has failed this often

# Gives the next try after a new login, or None if no login would help.
LogInAgain = Callable[[Attempt], Awaitable[Reschedule | None]]


class RetryPolicy:
    def __init__(
        self, outages: OutageDetector, missing: MissingPages, log_in_again: LogInAgain | None
    ) -> None:
        self._outages, self._missing, self._log_in_again = outages, missing, log_in_again

    async def decide(self, attempt: Attempt, outcome: Outcome, result: Result) -> Decision:
        """Turn a failure into another try, if one is due. Any other result stands."""
        if not (isinstance(result, Retry) or (isinstance(result, Failure) and outcome.symptom)):
            return result
        failed_at = time.monotonic()
        decision = await self._after(attempt, outcome, result)
        if isinstance(decision, Reschedule):
            entry = attempt.entry
            entry.last_failed, entry.symptom = failed_at, outcome.symptom
            is_doubted = outcome.is_wrong_page or outcome.symptom is Symptom.MISSING
            if is_doubted or entry.temporary_from:  # it may lead elsewhere next time
                entry.restart()
        return decision

    async def _after(
        self, attempt: Attempt, outcome: Outcome, error: Failure | Retry
    ) -> Reschedule | Failure:
        if isinstance(error, Blocked):
            _slow_down(attempt, outcome)
            failure = Failure("blocked, says the spider", error.reason)
            fault = self._report(attempt, outcome, failure)
            return await self._retry_or_fail(attempt, outcome, failure, fault, error.after)
        if isinstance(error, Retry):
            spent = "the spider asked for more retries than `retries`"
            return _counted_retry(attempt, error.after) or Failure(spent, error.reason)
        if attempt.entry.purpose is purposes.PROBE:
            self._report(attempt, outcome, error)
            return error
        if isinstance(error, Gated):
            return await self._after_gate(attempt, outcome, error)
        if outcome.symptom is Symptom.MISSING:
            return await self._after_missing(attempt, outcome, error)
        fault = self._report(attempt, outcome, error)
        return await self._retry_or_fail(attempt, outcome, error, fault)

    async def _retry_or_fail(
        self,
        attempt: Attempt,
        outcome: Outcome,
        failure: Failure,
        fault: Fault,
        after: float | None = None,
    ) -> Reschedule | Failure:
        """Decide on a failure that may be the whole site's."""
        entry, breaker = attempt.entry, attempt.domain.breaker
        if breaker.state is BreakerState.GIVEN_UP:
            return failure
        if not (outcome.not_processed or attempt.may_repeat):
            failure.cause += _not_resent(attempt)
            return failure
        if breaker.site_at_fault(fault):
            return Reschedule(backoff(1))
        free = _free_retries(attempt, outcome)
        if retry := _free_retry(attempt, fault, free, after):
            return retry
        if _is_retried(attempt, outcome) and (retry := _counted_retry(attempt, after)):
            return retry
        if await self._outages.site_at_fault(attempt, fault, needs_probe=outcome.retried):
            entry.failures = 0
            return Reschedule(backoff(1))
        if retry := _free_retry(attempt, fault, free, after):  # pages may have come meanwhile
            return retry
        if outcome is outcomes.FORBIDDEN:
            attempt.domain.forbidden += 1
        return failure

    async def _after_gate(
        self, attempt: Attempt, outcome: Outcome, gated: Gated
    ) -> Reschedule | Failure:
        """Log in again, or else count a refusal. A scattered members' page is only skipped."""
        if self._log_in_again and (retry := await self._log_in_again(attempt)):
            return retry
        entry, breaker, outages = attempt.entry, attempt.domain.breaker, self._outages
        fault = self._report(attempt, outcome, gated)
        run = attempt.domain.wrong_pages.gates(attempt.callback)
        # Each page of a wiki links to a few such pages, and the queue puts those in a row.
        siblings = run.from_page(entry.referrer)
        run.add(entry.first_url)
        siblings.add(entry.first_url)
        if gated.or_skipped and not siblings.is_long:
            if await outages.site_at_fault(attempt, fault, needs_probe=True):
                return Reschedule(backoff(1))
            if not (siblings.is_long or breaker.state is BreakerState.GIVEN_UP):
                return gated.or_skipped
        # A run is the circuit breaker's business, and a page that is always shut says no more.
        is_news = not (run.is_long or entry.failures or entry.refusals)
        if is_news or attempt.domain.wrong_pages.limits_by_gate:
            _slow_down(attempt, outcome)
        return await self._retry_or_fail(attempt, outcome, gated, fault)

    async def _after_missing(
        self, attempt: Attempt, outcome: Outcome, skip: Failure
    ) -> Reschedule | Failure:
        """Believe that a page is gone only once the site has shown that it still has others."""
        entry, domain, breaker = attempt.entry, attempt.domain, attempt.domain.breaker
        if attempt.from_cache:
            return skip
        fault = self._report(attempt, outcome, skip)
        run = domain.wrong_pages.run_of_missing(attempt.callback, attempt.sent)
        is_vouched = attempt.callback in breaker.probe_pages
        # A single 404 may cut a chain of pages short. But a handful of pages is no evidence.
        is_outage = await self._outages.site_at_fault(attempt, fault, domain.pages >= RUN)
        if breaker.state is BreakerState.GIVEN_UP:
            return Failure(breaker.cause)
        if is_outage:
            self._missing.distrust(domain)
            if attempt.may_repeat:
                return Reschedule(backoff(1))
            return Failure(f"{fault.cause} in an outage{_not_resent(attempt)}")
        entry.misses += 1
        if entry.misses >= MOST_MISSES or not attempt.may_repeat:
            return skip
        may_pass = entry.temporary_from and (outcome.retried_once or entry.shared_target)
        if entry.misses == 1 and (may_pass or domain.wrong_pages.is_unreliable):
            return Reschedule(backoff(1))
        self._missing.add(attempt, run)
        if is_vouched:
            return Reschedule() if self._missing.sample(attempt) else skip
        # No page may ever come to show that a spell is over, so one request waits that out.
        is_sample = domain.wrong_pages.is_first_run(attempt.callback)
        return Reschedule(backoff(LATE_SAMPLE)) if is_sample else skip

    def _report(self, attempt: Attempt, outcome: Outcome, failure: Failure) -> Fault:
        return self._outages.failed(attempt, failure, outcome)


def _slow_down(attempt: Attempt, outcome: Outcome) -> None:
    """Tell the limiter of a refusal that came in the shape of a page."""
    attempt.domain.limiter.failures_name = outcome.refusals
    attempt.domain.limiter.refused(time.monotonic(), attempt.began, attempt.sent)


def _not_resent(attempt: Attempt) -> str:
    return f" (a {attempt.request.method} is sent again only if `idempotent`)"


def _is_retried(attempt: Attempt, outcome: Outcome) -> bool:
    """Whether it may use a retry. A 403 does, in case it is a rate limit's.

    Once several pages have stayed forbidden and none has come later, it gets only one.
    """
    entry, domain = attempt.entry, attempt.domain
    if outcome is not outcomes.FORBIDDEN or not entry.purpose.for_spider:
        return outcome.retried
    return domain.limiter.limits_by_403 or domain.forbidden < RUN or not entry.failures


def _free_retries(attempt: Attempt, outcome: Outcome) -> int:
    """How many tries after this outcome may cost none of `retries`."""
    if outcome.is_refusal:
        return FREE_REFUSALS
    return FREE_DOUBTFUL if outcome.refusals and attempt.domain.limiter.refusing else 0


def _free_retry(
    attempt: Attempt, fault: Fault, most: int, after: float | None
) -> Reschedule | None:
    """Another try at no cost, if other requests have got through since this one last failed.

    A redirect does not count where it may have been the way to a gate.
    """
    entry, domain = attempt.entry, attempt.domain
    is_gate = fault.symptom in (Symptom.GATE, Symptom.CAPTCHA)
    progress_at = domain.page_at if is_gate else domain.progress_at
    if progress_at <= entry.last_failed or entry.refusals >= most:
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
