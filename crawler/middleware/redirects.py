"""Redirects by the Fetch standard. Each hop is queued anew, under its own domain's rules."""

import re

from crawler.errors import Failure, Skipped
from crawler.http import headers, urls
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.limits.backoff import backoff
from crawler.limits.breaker import BreakerState, Symptom
from crawler.middleware import Next
from crawler.middleware.blame import Blame
from crawler.scheduler import Again, Attempt, Purpose

MOST_REDIRECTS = 20
LONGEST_REFRESH = 10  # seconds; a page that waits longer is meant to be read first

_STATUSES = frozenset({301, 302, 303, 307, 308})
_BODY_HEADERS = [
    f"content-{name}" for name in ("type", "length", "encoding", "language", "location")
]
# Any other header may be a credential, and stays with its origin.
_HARMLESS = ("accept", "cache-control", "content-", "range", "referer", "sec-ch-", "user-agent")
_REFRESH = re.compile(r"\s*(\d+)[\d.]*\s*[;,\s]\s*(?:url\s*=\s*)?(['\"]?)(.+)", re.I | re.S | re.A)


class Redirects:
    def __init__(self, blame: Blame, handled: frozenset[int]) -> None:
        self._blame, self._statuses = blame, _STATUSES - handled

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        response = await call_next(attempt)
        status = response.status
        if status not in _STATUSES or not _follows(attempt):
            return response
        locations = headers.values(response.headers, b"location")
        if not locations or (attempt.ticket.id and status not in self._statuses):
            return response
        again = _hop(attempt, urls.escape_bytes(locations[0]), status)
        if attempt.ticket.id and not attempt.ticket.history and attempt.request.method == "GET":
            await self._beware_of_a_block(attempt, again.to.url if again.to else "")
        raise again

    async def _beware_of_a_block(self, attempt: Attempt, target: str) -> None:
        breaker = attempt.domain.breaker
        if breaker.repeats_redirect(target):
            cause = f"redirected to {target.partition('?')[0]}"
            self._blame.failed(attempt, cause, Symptom.REDIRECT)
            if await self._blame.site_at_fault(attempt, insist=False):
                raise Again(backoff(1))
            if breaker.state is BreakerState.GIVEN_UP:
                raise Failure(breaker.cause)


def follow_refresh(attempt: Attempt, response: Response) -> None:
    """Raise Again if the page only sends its reader on. This parses the page."""
    if not response.is_html or response.file:
        return
    contents = [
        tag.attributes.get("content")
        for tag in response.document.tree.tags("meta")
        if tag.attrs.sget("http-equiv").lower() == "refresh"
        and not (tag.parent and tag.parent.tag == "noscript")
    ]
    content = contents[0] if contents else None
    if not contents and headers.values(response.headers, b"refresh"):  # the quick look first
        content = response.headers["refresh"]
    if not content or not _follows(attempt) or not (match := _REFRESH.match(content)):
        return
    link = match[3].partition(match[2])[0] if match[2] else match[3]
    try:
        target = urls.parse(response.urljoin(link))
    except ValueError:
        return
    elsewhere = urls.canonical(target) != urls.canonical(response.url)
    if elsewhere and float(match[1]) <= LONGEST_REFRESH:
        raise _hop(attempt, target, 303)


def _follows(attempt: Attempt) -> bool:
    return attempt.request.follow_redirects and attempt.ticket.purpose is not Purpose.PROBE


def _hop(attempt: Attempt, location: str, status: int) -> Again:
    request = attempt.request
    if len(attempt.ticket.history) >= MOST_REDIRECTS:
        raise Failure(f"more than {MOST_REDIRECTS} redirects", request.url)
    try:
        url = urls.resolver(request.url)(location)
    except ValueError:
        raise Failure("redirect to an invalid URL", location[:200]) from None
    if not url.startswith(urls.WEB_SCHEMES):
        raise Skipped("redirect to something other than http or https", url[:200])
    if len(url) > urls.MAX_URL_LENGTH:
        raise Failure(f"redirect to a URL of over {urls.MAX_URL_LENGTH} characters", url[:200])
    if "#" not in url and "#" in request.url:
        url += "#" + request.url.partition("#")[2]
    return Again(to=_redirected(request, url, status))


def _redirected(request: Request, url: str, status: int) -> Request:
    hop = request.replace(url=url, cookies=None)  # the jar has them now, bound to their origin
    unwanted = []
    if (status == 303 and hop.method != "HEAD") or (status < 303 and hop.method == "POST"):
        hop.method, hop.body = "GET", b""
        unwanted += _BODY_HEADERS
    if urls.origin(url) != urls.origin(request.url):
        unwanted += (name for name in hop.headers if not name.startswith(_HARMLESS))
    for name in unwanted:
        hop.headers.pop(name, None)
    return hop
