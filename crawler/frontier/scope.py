"""Which requests belong to the crawl: allowed_domains, `max_depth` and the length of a URL."""

import logging
from functools import lru_cache

from crawler.errors import Filtered
from crawler.frontier.entry import QueueEntry
from crawler.http import urls
from crawler.http.request import Request
from crawler.settings import Settings
from crawler.store.batch import TOO_DEEP

logger = logging.getLogger("crawler")

OFF_SITE = "off-site (not in allowed_domains)"


class Scope:
    def __init__(self, settings: Settings, allowed: frozenset[str]) -> None:
        self._settings, self._allowed = settings, allowed
        self._locate = lru_cache(maxsize=4096)(self._find_domain)
        self._warned: set[str] = set()
        self.limits_depth = settings.max_depth is not None

    def check(self, request: Request, depth: int) -> tuple[str, str | None]:
        """A new request's domain, and the cause if it is to be skipped. Any thread may call it."""
        domain, on_site = self._locate(urls.host(request.url))
        deepest = self._settings.max_depth
        if len(request.url) > urls.MAX_URL_LENGTH:
            return domain, f"URL of over {urls.MAX_URL_LENGTH} characters"
        if not (on_site or request.dont_filter or depth == 0):
            return domain, OFF_SITE
        if deepest is not None and depth > deepest:
            return domain, TOO_DEEP
        return domain, None

    def check_redirect(self, entry: QueueEntry, hop: Request) -> Filtered | None:
        """The reason not to follow a redirect, if there is one. A start URL's is followed."""
        _, on_site = self._locate(entry.host)
        if on_site or hop.dont_filter or hop.save_to:
            return None
        if entry.depth:
            return Filtered(OFF_SITE, f"redirected to {hop.url}")
        if entry.host not in self._warned:
            self._warned.add(entry.host)
            logger.warning(
                "The start URL %s redirects to %s. That page is fetched, but links to that host "
                "are skipped until you add it to allowed_domains.",
                urls.without_password(entry.first_url),
                entry.host,
            )
        return None

    def _find_domain(self, host: str) -> tuple[str, bool]:
        """The domain whose limits apply to a host, and whether the host is allowed."""
        on_site = not self._allowed or not self._allowed.isdisjoint(urls.parents(host))
        return self._settings.domain_of(host), on_site
