"""Redirects by the Fetch standard. Each hop is queued anew, under its own domain's rules."""

import re
from collections.abc import Container
from http import HTTPStatus

from crawler.errors import BadRedirect, RedirectOffTheWeb
from crawler.frontier import Attempt, Redirect
from crawler.http import headers, urls
from crawler.http.request import Request, options_of
from crawler.http.response import Response
from crawler.outcomes import becomes_get, is_temporary

MOST_REDIRECTS = 20
LONGEST_REFRESH = 10  # seconds; a page that waits longer is meant to be read first

_BODY_HEADERS = [
    f"content-{name}" for name in ("type", "length", "encoding", "language", "location")
]
# Any other header may be a credential, and stays with its origin.
_HARMLESS = ("accept", "cache-control", "content-", "range", "referer", "sec-ch-", "user-agent")
_REFRESH = re.compile(r"\s*(\d+)[\d.]*\s*[;,\s]\s*(?:url\s*=\s*)?(['\"]?)(.+)", re.I | re.S | re.A)


def follow(attempt: Attempt, response: Response, handled: Container[int]) -> None:
    """Raise Redirect for the next hop. It returns if the redirect is not to be followed."""
    is_handled = attempt.entry.purpose.stored and response.status in handled
    if (
        (link := location(response)) is not None
        and attempt.request.follow_redirects
        and not is_handled
    ):
        hop = _hop(attempt, link, response.status, _cookies_set_by(response))
        raise Redirect(hop, is_temporary(response.status))


def location(response: Response) -> str | None:
    locations = headers.values(response.headers, b"location")
    return urls.escape_bytes(locations[0]) if locations else None


def follow_refresh(attempt: Attempt, response: Response) -> None:
    """Raise Redirect if the page only sends its reader on. This parses the page."""
    if not response.is_html or attempt.request.save_to:
        return
    contents = [
        tag.attributes.get("content")
        for tag in response.document.tree.tags("meta")
        if tag.attrs.sget("http-equiv").lower() == "refresh"
        and not (tag.parent and tag.parent.tag == "noscript")
    ]
    content = contents[0] if contents else None
    if not contents and b"refresh" in response.wire_headers:
        content = response.headers.get("refresh")
    if (
        not content
        or not attempt.request.follow_redirects
        or not (match := _REFRESH.match(content))
    ):
        return
    link = match[3].partition(match[2])[0] if match[2] else match[3]
    try:
        target = urls.parse(response.urljoin(link))
    except ValueError:
        return
    elsewhere = urls.canonical(target) != urls.canonical(response.url)
    if elsewhere and float(match[1]) <= LONGEST_REFRESH:
        hop = _hop(attempt, target, HTTPStatus.SEE_OTHER, _cookies_set_by(response))
        raise Redirect(hop, is_temporary=True)


def _hop(attempt: Attempt, location: str, status: int, set_cookies: Container[str]) -> Request:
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
    return _redirected(request, url, status, set_cookies)


def _cookies_set_by(response: Response) -> set[str]:
    lines = headers.values(response.headers, b"set-cookie")
    return {line.partition(b"=")[0].strip().decode("latin-1") for line in lines}


def _redirected(request: Request, url: str, status: int, set_cookies: Container[str]) -> Request:
    """Its own cookies go along within their origin, unless the site has just replaced them."""
    is_same_origin = urls.origin(url) == urls.origin(request.url)
    own = options_of(request).get("cookies", {}) if is_same_origin else {}
    cookies = {name: value for name, value in own.items() if name not in set_cookies}
    hop = request.replace(url=url, cookies=cookies or None)
    unwanted = []
    if becomes_get(hop.method, status):
        hop.method, hop.body = "GET", b""
        unwanted += _BODY_HEADERS
    if not is_same_origin:
        unwanted += (name for name in hop.headers if not name.startswith(_HARMLESS))
    for name in unwanted:
        hop.headers.pop(name, None)
    return hop
