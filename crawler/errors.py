"""Every exception that users raise or catch, and the subclasses that the engine tells apart.

UsageError          wrong command, settings or input; nothing was fetched
CannotContinue      the crawl had to stop (a full disk); it can be resumed
Failure             a request ended without a page; errbacks and `await Request` get it
    HttpError       the site responded with a status that the spider does not handle
    NetworkError    no whole response arrived
    Gated           a login page, a captcha or the like came in place of the page
    Skipped         not fetched, on purpose
DropItem            raised by a pipeline
CloseSpider         raised by a callback
Retry               raised by a callback or a middleware
    Blocked
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self
lazy from difflib import get_close_matches

if TYPE_CHECKING:
    from crawler.http.request import Request
    from crawler.http.response import Response


class UsageError(Exception):
    """Wrong usage. The message names the cause and the fix, and is shown without a traceback."""


class CannotContinue(Exception):
    """The crawl must stop. The message names what to put right before resuming."""


class InternalError(CannotContinue):
    """A fault in crawler's own code, which no site or spider is to be blamed for."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(f"a fault in crawler itself, {type(error).__name__}: {error}")
        self.__cause__ = error


class Failure(Exception):
    """A request has no page. Failures are grouped by `cause`; `detail` is about this one."""

    is_loss = True  # or else the request counts as skipped
    request: Request
    response: Response | None = None

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(f"{cause}: {detail}" if detail else cause)
        self.cause = cause
        self.detail = detail

    @property
    def as_symptom(self) -> str:
        """The cause as it is named where a whole site fails in this way: without remarks."""
        return self.cause.partition(" (")[0]

    # Errbacks written for Scrapy read `failure.value` and call `failure.check`.
    @property
    def value(self) -> Self:
        return self

    def check(self, *kinds: type[BaseException]) -> type[BaseException] | None:
        return next((kind for kind in kinds if isinstance(self, kind)), None)


class HttpError(Failure):
    response: Response

    def __init__(self, response: Response, broken_link: bool = False) -> None:
        cause = f"HTTP {response.status}"
        super().__init__(f"{cause} (broken link)" if broken_link else cause)
        self.response, self.is_loss = response, not broken_link


class Gated(Failure):
    """A gate has come in place of the page. `detail` is the gate's URL."""

    or_skipped: Skipped | None = None  # what it is instead, if the pages around it are open

    @property
    def as_symptom(self) -> str:
        return f"{super().as_symptom}, {self.detail.partition('?')[0]}"


class NetworkError(Failure):
    """No whole response came. `sent` is false only if the server cannot have seen the request."""

    def __init__(self, cause: str, detail: str = "", *, sent: bool = True) -> None:
        super().__init__(cause, detail)
        self.sent = sent


class TimedOut(NetworkError):
    """The request was sent, and no whole response came in time."""


class BadResponse(NetworkError):
    """The site has begun to respond, and so has not hung up on us, but no whole response came."""


class ConnectionRefused(NetworkError):
    """The host is there, and takes no connection from us."""


class BadCertificate(NetworkError):
    pass


class ProxyFailure(NetworkError):
    """The proxy failed, which says nothing about the site."""


class Stuck(Failure):
    """User code has made no progress for `callback_timeout`, and was given up."""


class Crashed(Failure):
    """The page has killed the process again and again. No errback hears of it."""


class Skipped(Failure):
    is_loss = False


class Filtered(Skipped):
    """Left out as a link would be, as a duplicate or off-site. No errback hears of it."""


class SamePage(Filtered):
    """A redirect that did more than tidy the URL has led to a page that another request has."""


class CatchAll(Skipped):
    """A redirect has led to where the site sends requests for pages that it no longer has."""


class BadRedirect(Failure):
    """A redirect that cannot be followed."""


class RedirectOffTheWeb(BadRedirect, Skipped):
    """A redirect to something other than http or https."""


class DropItem(Exception):
    """Leave this item out. It is kept in the job with the reason, and is not a loss."""


class CloseSpider(Exception):
    """Finish the job now. With `error`, the crawl counts as failed."""

    def __init__(self, reason: str = "cancelled", error: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.error = error


class Retry(Exception):
    """Fetch this page again, `after` so many seconds or after the usual backoff."""

    def __init__(self, reason: str = "", after: float | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.after = None if after is None else float(after)


class Blocked(Retry):
    """This page is a refusal in disguise, such as a captcha: slow down and try it again."""


def needs_extra(extra: str) -> str:
    """The end of a sentence, about a feature whose library is not installed."""
    return f"needs the {extra} extra. In crawler's checkout, run: pip install '.[{extra}]'"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the nearest choice; or nothing."""
    near = get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""
