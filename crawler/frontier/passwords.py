"""The passwords of start URLs. Each opens its origin for the whole crawl, and is in no request.

The job records only which origins have one. A later run finds the passwords in `start_urls`, or
else runs start() again. Other workers can do only the first, so any other password passes through
the store to them, and is deleted when the last of them leaves.
"""

from collections.abc import Iterable
from urllib.parse import unquote

import can_ada

from crawler.http import urls
from crawler.http.headers import basic_login
from crawler.http.request import Request
from crawler.spiders.base import Spider
from crawler.store.batch import CommitResult, WriteBatch
from crawler.store.keys import LONGEST_KEY, digest
from crawler.store.shared_state import Shared

UNKNOWN = ""


class StartPasswords:
    """`headers` has each Authorization header by its origin and session, or UNKNOWN."""

    def __init__(self, spider: Spider, has_other_workers: bool) -> None:
        self._has_other_workers = has_other_workers
        self.headers: dict[str, str] = {}
        self._unsaved: dict[str, str] = {}
        listed = spider.start_urls if isinstance(spider.start_urls, list | tuple) else ()
        for url in listed:
            if isinstance(url, str) and "@" in url and urls.is_valid(url):
                self.take(Request(url))
        self._listed, self._unsaved = self._unsaved, {}

    def take(self, request: Request) -> Request:
        """A start request without its password, which is kept for its origin.

        A second login for one origin gets a session of its own, so that its links keep to it.
        """
        if "@" not in request.url or not (url := can_ada.parse(request.url)).has_credentials():
            return request
        header, session = basic_login(url.username, url.password).decode(), request.session
        known = self.headers.get(_place(request.url, session), UNKNOWN)
        while known not in (UNKNOWN, header):
            session = f"{session or 'as'} {unquote(url.username) if url.password else 'token'}"
            known = self.headers.get(_place(request.url, session), UNKNOWN)
        place = _place(request.url, session)
        self.headers[place] = self._unsaved[place] = header
        url.username = url.password = ""
        return request.replace(url=url.href, session=session)

    def header_for(self, request: Request) -> str | None:
        """None if no start URL has a password for it."""
        own = self.headers.get(_place(request.url, request.session))
        return self.headers.get(_place(request.url, None)) if own is None else own

    def restore(self, stored: Iterable[Iterable[str]]) -> None:
        for place, header in stored:
            self.headers[place] = self.headers.get(place) or header

    @property
    def any_unknown(self) -> bool:
        return UNKNOWN in self.headers.values()

    # As a participant in each commit

    def prepare(self, batch: WriteBatch, now: float, full: bool) -> None:
        for place, header in self._unsaved.items():
            is_needed = self._has_other_workers and self._listed.get(place) != header
            batch.shared[Shared.PASSWORD, place] = header if is_needed else UNKNOWN
        self._unsaved.clear()

    def apply(self, result: CommitResult, now: float) -> None:
        self.restore(
            (name, value) for kind, name, value in result.shared if kind == Shared.PASSWORD
        )


def _place(url: str, session: str | None) -> str:
    """The name that a password is stored under, which a database must be able to index."""
    place = f"{urls.origin(url)} {session or ''}"
    return place if len(place) <= LONGEST_KEY and place.isprintable() else digest(place)
