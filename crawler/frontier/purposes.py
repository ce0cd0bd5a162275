"""Why a request is made, and what follows from that. Only pages are stored."""

from dataclasses import dataclass

from crawler.http import robots_txt


@dataclass(frozen=True, eq=False)
class Purpose:
    name: str
    stored: bool = False  # it is a row of the job; any other goes ahead of those
    for_spider: bool = False  # robots.txt applies, a refresh is followed, and it may be rendered
    handles_statuses: bool = False  # handle_httpstatus_list applies
    logs_in: bool = False  # it waits for login(), and carries its headers
    cached: bool = False
    timed: bool = True  # its latency tells the limiter about the site
    own_site: bool = True  # it carries the job's cookies and the domain's secrets
    trusted: bool = False  # the user's code chose the URL, so secrets go even over plain http
    meets_challenges: bool = True  # a firewall's challenge fails it, as any gate would
    least_retries: int = 0
    read_up_to: int | None = None  # bytes; the rest of a page is left unread, whatever its size


PAGE = Purpose(
    "page", stored=True, for_spider=True, handles_statuses=True, logs_in=True, cached=True
)
# Awaited by a callback, a pipeline or start().
AWAITED = Purpose("awaited", for_spider=True, handles_statuses=True, logs_in=True, cached=True)
LOGIN = Purpose("login", for_spider=True, trusted=True)
# Awaited by a user's middleware, which robots.txt itself passes through.
MIDDLEWARE = Purpose("middleware", trusted=True)
# A whole site waits for this one file, so it is tried for longer.
ROBOTS = Purpose(
    "robots.txt",
    cached=True,
    timed=False,
    meets_challenges=False,
    least_retries=4,
    read_up_to=robots_txt.LONGEST_FILE,
)
# A circuit breaker asks again for a page that has worked. It follows no redirect, nor retries.
PROBE = Purpose("probe", logs_in=True, timed=False)
# Asked for by a page in the browser, from its own site or from another.
ASSET = Purpose("asset", logs_in=True, cached=True, meets_challenges=False)
FOREIGN_ASSET = Purpose("foreign asset", cached=True, own_site=False, meets_challenges=False)
# Nothing to send: an attempt that is under way needs another slot.
SLOT = Purpose("slot")
