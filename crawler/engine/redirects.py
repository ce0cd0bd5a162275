"""Redirects by the Fetch standard. Each hop is queued anew, under its own domain's rules."""

import re
from collections.abc import Container
from http import HTTPStatus

from crawler.engine.outages import OutageDetector
from crawler.errors import BadRedirect, Failure, RedirectOffTheWeb
from crawler.frontier import Attempt, Reschedule, purposes
from crawler.http import headers, urls
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.limits.backoff import backoff
from crawler.limits.breaker import BreakerState, Symptom
from crawler.outcomes import becomes_get

MOST_REDIRECTS = 20
LONGEST_REFRESH = 10  # seconds; a page that waits longer is meant to be read first

_BODY_HEADERS = [
    f"content-{name}" for name in ("type", "length", "encoding", "language", "location")
]
# Any other header may be a credential, and stays with its origin.
_HARMLESS = ("accept", "cache-control", "content-", "range", "referer", "sec-ch-", "user-agent")
_REFRESH = re.compile(r"\s*(\d+)[\d.]*\s*[;,\s]\s*(?:url\s*=\s*)?(['\"]?)(.+)", re.I | re.S | re.A)


class Redirects:
    def __init__(self, outages: OutageDetector, handled: Container[int]) -> None:
        self._outages, self._handled = outages, handled

    async def follow(self, attempt: Attempt, response: Response) -> None:
        """Raise Reschedule for the next hop. It returns if the redirect is not to be followed."""
        entry, request = attempt.entry, attempt.request
        locations = headers.values(response.headers, b"location")
        is_handled = entry.purpose.stored and response.status in self._handled
        if is_handled or not (locations and _follows(attempt)):
            return
        hop = _hop(attempt, urls.escape_bytes(locations[0]), response.status)
        if entry.purpose.stored and not entry.history and request.method == "GET":
            await self._check_for_block(attempt, hop.url)
        raise Reschedule(to=hop)

    async def _check_for_block(self, attempt: Attempt, target: str) -> None:
        """Raise if the site is sending every request to this one target."""
        breaker = attempt.domain.breaker
        if breaker.repeats_redirect(target):
            cause = f"redirected to {target.partition('?')[0]}"
            self._outages.failed(attempt, cause, Symptom.REDIRECT)
            if await self._outages.site_at_fault(attempt, needs_probe=False):
                raise Reschedule(backoff(1))
            if breaker.state is BreakerState.GIVEN_UP:
                raise Failure(breaker.cause)


def follow_refresh(attempt: Attempt, response: Response) -> None:
    """Raise Reschedule if the page only sends its reader on. This parses the page."""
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
        raise Reschedule(to=_hop(attempt, target, HTTPStatus.SEE_OTHER))


def _follows(attempt: Attempt) -> bool:
    return attempt.request.follow_redirects and attempt.entry.purpose is not purposes.PROBE


def _hop(attempt: Attempt, location: str, status: int) -> Request:
    """The request for where a redirect leads. Raises BadRedirect if it cannot be made."""
    request = attempt.request
    if len(attempt.entry.history) >= MOST_REDIRECTS:
        raise BadRedirect(f"more than {MOST_REDIRECTS} redirects", request.url)
    try:
        url = urls.resolver(request.url)(location)
    except ValueError:
        raise BadRedirect("redirect to an invalid URL", location[:200]) from None
    if not url.startswith(urls.WEB_SCHEMES):
        raise RedirectOffTheWeb("redirect to something other than http or https", url[:200])
    if len(url) > urls.MAX_URL_LENGTH:
        raise BadRedirect(f"redirect to a URL of over {urls.MAX_URL_LENGTH} characters", url[:200])
    if "#" not in url and "#" in request.url:
        url += "#" + request.url.partition("#")[2]
    return _redirected(request, url, status)


def _redirected(request: Request, url: str, status: int) -> Request:
    hop = request.replace(url=url, cookies=None)  # the jar has them now, bound to their origin
    unwanted = []
    if becomes_get(hop.method, status):
        hop.method, hop.body = "GET", b""
        unwanted += _BODY_HEADERS
    if urls.origin(url) != urls.origin(request.url):
        unwanted += (name for name in hop.headers if not name.startswith(_HARMLESS))
    for name in unwanted:
        hop.headers.pop(name, None)
    return hop
