"""What each status and each error means. No other file compares a status with a number."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from functools import partial

from crawler.errors import (
    BadCertificate,
    BadResponse,
    Blocked,
    CatchAll,
    CloseSpider,
    ConnectionRefused,
    Failure,
    Gated,
    HttpError,
    NetworkError,
    Retry,
    SamePage,
    TimedOut,
)
from crawler.frontier import Attempt, CallbackOutput, Reschedule, purposes
from crawler.http.response import Response
from crawler.limits.breaker import Symptom
from crawler.limits.headers import retry_after
from crawler.limits.limiter import Signal

# What is to become of a request: it is done, is tried again, has failed, or closes the job.
Decision = CallbackOutput | Response | Reschedule | Failure | CloseSpider
# What an attempt has given or raised.
Result = Decision | Retry
# What a step may raise to end an attempt. Anything else stops the crawl.
ENDINGS = (Failure, Retry, Reschedule, CloseSpider)


@dataclass(frozen=True, eq=False)
class Outcome:
    name: str
    signal: Signal = Signal.OTHER  # for the limiter
    symptom: Symptom | None = None  # for the circuit breaker, if the whole site may be at fault
    refusals: str = ""  # if a limit or a ban may show as this: what the live view calls them
    site_is_up: bool = False  # it counts as a success for the circuit breaker
    retried: bool = False
    not_processed: bool = False  # the site did not act on it, so even a POST may go again
    cached: bool = False
    is_wrong_page: bool = False  # another try begins at the first URL, and the cache forgets it
    retried_once: bool = False  # after a temporary redirect, it is believed only the second time

    @property
    def is_refusal(self) -> bool:
        return self.symptom in (Symptom.REFUSAL, Symptom.GATE, Symptom.CAPTCHA)


# Statuses
SUCCESS = Outcome("success", Signal.OK, site_is_up=True, cached=True)
REDIRECT = Outcome("redirect", site_is_up=True, cached=True)
NO_PAGE = Outcome("no page", site_is_up=True)
UNAUTHORIZED = Outcome("unauthorized", site_is_up=True)
FORBIDDEN = Outcome("forbidden", Signal.FORBIDDEN, Symptom.FORBIDDEN, "403s")
NOT_FOUND = Outcome("not found", symptom=Symptom.MISSING, retried_once=True)
PROXY_REFUSED = Outcome("proxy refused", site_is_up=True)
CLIENT_ERROR = Outcome("client error", site_is_up=True)
TOO_MANY = Outcome(
    "too many", Signal.REFUSED, Symptom.REFUSAL, "429s", retried=True, not_processed=True
)
COME_BACK_LATER = Outcome(
    "come back later", Signal.REFUSED, Symptom.REFUSAL, "Retry-Afters", retried=True
)
UNAVAILABLE = Outcome("unavailable", Signal.DOUBTFUL, Symptom.ERROR, "503s", retried=True)
SERVER_ERROR = Outcome("server error", symptom=Symptom.ERROR, retried=True)

# Errors
TIMEOUT = Outcome("timeout", Signal.TIMEOUT, Symptom.ERROR, retried=True)
DROPPED = Outcome("connection dropped", Signal.DOUBTFUL, Symptom.ERROR, "hang-ups", retried=True)
BAD_RESPONSE = Outcome("bad response", symptom=Symptom.ERROR, retried=True)
UNREACHABLE = Outcome("unreachable", symptom=Symptom.ERROR, retried=True, not_processed=True)
CONNECTION_REFUSED = replace(UNREACHABLE, name="connection refused", refusals="hang-ups")
UNTRUSTED = Outcome("bad certificate", symptom=Symptom.ERROR, not_processed=True)
OTHER = Outcome("other")  # it says nothing about the site, as when robots.txt forbids a page

# Wrong pages
_wrong = partial(Outcome, is_wrong_page=True)
GATE = _wrong("gate", symptom=Symptom.GATE, refusals="gates", retried=True, not_processed=True)
CAPTCHA = _wrong(
    "blocked", symptom=Symptom.CAPTCHA, refusals="captchas", retried=True, not_processed=True
)
RETRY_ASKED = _wrong("retry asked", site_is_up=True, retried=True)
CATCH_ALL = _wrong("catch-all", symptom=Symptom.MISSING, retried_once=True)
SAME_PAGE = Outcome("same page", symptom=Symptom.MISSING)
PROBE_REDIRECTED = Outcome("probe redirected", symptom=Symptom.GATE, refusals="gates")

# The headers by which a challenge names itself, whatever its status.
_CHALLENGES = frozenset({b"cf-mitigated", b"x-amzn-waf-action"})

# Later lines override earlier ones. A status above 599 is a server error too.
_BY_STATUS = {
    **dict.fromkeys(range(400), NO_PAGE),
    **dict.fromkeys(range(200, 300), SUCCESS),
    **dict.fromkeys([301, 302, 303, 307, 308], REDIRECT),
    **dict.fromkeys(range(400, 500), CLIENT_ERROR),
    401: UNAUTHORIZED,
    403: FORBIDDEN,
    404: NOT_FOUND,
    407: PROXY_REFUSED,
    408: SERVER_ERROR,
    410: NOT_FOUND,
    429: TOO_MANY,
    503: UNAVAILABLE,
}


def of_response(response: Response) -> Outcome:
    outcome = _BY_STATUS.get(response.status, SERVER_ERROR)
    if outcome is not FORBIDDEN and outcome is not UNAVAILABLE:
        return outcome
    return outcome if retry_after(response.headers, 0) is None else COME_BACK_LATER


def challenge_in(names: Iterable[bytes]) -> str | None:
    """The one among a response's lower-case header names that marks a firewall's challenge."""
    found = _CHALLENGES.intersection(names)
    return min(found).decode() if found else None


def of_error(error: BaseException) -> Outcome:
    match error:
        case HttpError():
            return of_response(error.response)
        case TimedOut():
            return TIMEOUT
        case BadCertificate():
            return UNTRUSTED
        case BadResponse() if error.sent:
            return BAD_RESPONSE
        case ConnectionRefused():
            return CONNECTION_REFUSED
        case NetworkError():
            return DROPPED if error.sent else UNREACHABLE
        case Gated():
            return GATE
        case CatchAll():
            return CATCH_ALL
        case SamePage():
            return SAME_PAGE
        case Blocked():
            return CAPTCHA
        case Retry():
            return RETRY_ASKED
    return OTHER


def classify(attempt: Attempt, result: Result, handled: Container[int]) -> Outcome:
    """What an attempt's result means. `handled` has the statuses that the spider takes."""
    response, purpose = attempt.response, attempt.entry.purpose
    if isinstance(result, BaseException):
        outcome = of_error(result)
    else:
        outcome = of_response(response) if response else OTHER
    if purpose is purposes.PROBE and isinstance(result, Failure):  # that page has worked before
        return _of_failed_probe(attempt, outcome)
    if outcome is FORBIDDEN and response:
        is_expected = response.status in handled or purpose is purposes.ROBOTS
        return CLIENT_ERROR if is_expected else FORBIDDEN
    if outcome is NOT_FOUND and not (purpose.stored and isinstance(result, Failure)):
        return CLIENT_ERROR  # the code that asked for it gets the 404
    return outcome


def _of_failed_probe(attempt: Attempt, outcome: Outcome) -> Outcome:
    fallback = attempt.domain.breaker.fallback_page
    if outcome is NOT_FOUND and fallback and attempt.entry.url == fallback.url:
        return CLIENT_ERROR  # robots.txt, which need not exist
    if outcome is REDIRECT or outcome is NO_PAGE:
        return PROBE_REDIRECTED
    return BAD_RESPONSE if outcome is OTHER else outcome


def http_error(response: Response) -> HttpError:
    """The failure for a status that the spider does not take. A broken link is no loss."""
    return HttpError(response, broken_link=of_response(response) is NOT_FOUND)


def is_temporary(status: int) -> bool:
    """Whether a redirect holds only for now."""
    return status not in (301, 308)


def challenged(url: str, header: str) -> Gated:
    return Gated(f"a firewall's challenge ({header})", url)


def becomes_get(method: str, status: int) -> bool:
    """Whether a redirect turns a request into a GET without a body, by the Fetch standard."""
    return method != "HEAD" if status == 303 else status in (301, 302) and method == "POST"
