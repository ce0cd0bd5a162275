"""A spider that fetches what a site's sitemaps list."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time
from typing import Any

from crawler.errors import Failure, HttpError
from crawler.http import urls
from crawler.http.request import Callback, Request
from crawler.http.response import Response, inherited_options
from crawler.spiders.base import Spider
from crawler.spiders.hooks import method_of, start_request
from crawler.spiders.links import Pattern, compile_all
from crawler.spiders.sitemap_reader import Entry, read_sitemap

MAX_DEPTH = 5  # sitemaps and indexes below the one that the crawl started from


class SitemapSpider(Spider):
    """Set `sitemap_urls` to sitemaps, indexes or robots.txt files."""

    sitemap_urls: Sequence[str] = ()
    sitemap_rules: Sequence[tuple[Pattern, Callback]] = [("", "parse")]  # the first match wins
    sitemap_follow: Sequence[Pattern] = [""]  # which of the listed sitemaps to read
    sitemap_alternate_links: bool = False
    sitemap_since: datetime | date | str | None = None  # leave out what has an earlier lastmod
    sitemap_max_size: int = 64 * 2**20  # bytes, decompressed

    def start_requests(self) -> Iterator[Request | str]:
        given = [self.sitemap_urls] if isinstance(self.sitemap_urls, str) else self.sitemap_urls
        for url in given:
            request = start_request(url, self._parse_sitemap)
            if isinstance(request, Request):
                request.errback = self._sitemap_failed
            yield request

    def sitemap_filter(self, entries: Iterable[Entry]) -> Iterable[Entry]:
        """Yield the entries to keep. Each is a dict: "loc", "lastmod", "alternate", ..."""
        return entries

    def sitemap_request(
        self, loc: str, callback: Callback, entry: Entry, *, source: str, response: Response
    ) -> Request:
        """`source` is "robotstxt", "sitemapindex" or "urlset"."""
        return Request(loc, callback, **inherited_options(response))

    def _parse_sitemap(self, response: Response) -> Iterator[Request]:
        kind, entries = read_sitemap(response.iter_body(), self.sitemap_max_size)
        source = "urlset" if kind == "text" else kind
        depth = response.request.meta.get("sitemap_depth", 0)
        if source == "urlset":
            rules = [(re.compile(p), method_of(self, to)) for p, to in self.sitemap_rules]
        elif depth < MAX_DEPTH:
            rules = [(p, self._parse_sitemap) for p in compile_all(self.sitemap_follow)]
        else:
            raise Failure("sitemaps nested too deeply", f"over {MAX_DEPTH} levels")
        if self.sitemap_since:
            entries = _changed_since(entries, _moment(self.sitemap_since, time.min))
        kept = entries if source == "robotstxt" else self.sitemap_filter(entries)
        resolve = urls.parse if kind == "text" else urls.resolver(response.url)
        for url, entry in self._locations(kept, resolve, response):
            for pattern, callback in rules:
                if pattern.search(url):
                    request = self.sitemap_request(
                        url, callback, entry, source=source, response=response
                    )
                    if source != "urlset":
                        request.meta["sitemap_depth"] = depth + 1
                        request.errback = request.errback or self._sitemap_failed
                    yield request
                    break

    def _sitemap_failed(self, failure: Failure) -> None:
        """Make a sitemap that would only be skipped a loss, since all its pages go with it."""
        if isinstance(failure, HttpError) and not failure.is_loss:
            raise Failure(f"sitemap missing (HTTP {failure.response.status})")
        if not failure.is_loss:
            raise Failure(f"sitemap not fetched: {failure.cause}", failure.detail)

    def _locations(
        self, entries: Iterable[Entry], resolve: Callable[[str], str], response: Response
    ) -> Iterator[tuple[str, Entry]]:
        unusable, example, any_usable = 0, "", False
        for entry in entries:
            alternates = entry.get("alternate", ()) if self.sitemap_alternate_links else ()
            for loc in (entry["loc"], *alternates):
                if url := _usable(loc, resolve):
                    any_usable = True
                    yield url, entry
                else:
                    unusable, example = unusable + 1, example or loc[:200]
        if unusable and not any_usable:
            raise Failure("no usable URL in sitemap", f"{unusable:,} such as {example!r}")
        if unusable:
            self.logger.warning(
                "%r lists %d unusable URLs, such as %r", response, unusable, example
            )


def _usable(loc: str, resolve: Callable[[str], str]) -> str | None:
    if not loc or "<" in loc or "\ufffd" in loc:  # broken markup, or broken bytes
        return None
    try:
        url = resolve(loc)
    except ValueError:
        return None
    return url if url.startswith(urls.WEB_SCHEMES) else None


def _changed_since(entries: Iterable[Entry], since: datetime) -> Iterator[Entry]:
    for entry in entries:
        try:
            is_old = _moment(entry.get("lastmod", ""), time.max) < since
        except ValueError:
            is_old = False  # without a date, the page may well be new
        if not is_old:
            yield entry


def _moment(given: Any, time_of_day: time) -> datetime:
    """A bare date is taken at `time_of_day`, and a time without a zone as UTC."""
    if isinstance(given, str):
        is_date = len(given) <= len("2000-01-01")
        given = date.fromisoformat(given) if is_date else datetime.fromisoformat(given)
    moment = given if isinstance(given, datetime) else datetime.combine(given, time_of_day)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
