"""Judges the page that a request's redirects have led to, before the spider sees it.

The signs and the rules are in `crawler.targets`. This reads the page, asks the job what it knows,
and raises unless the page is the request's to have.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from crawler import outcomes
from crawler.downloader.files import PAGE_FOR_A_FILE
from crawler.engine import redirects
from crawler.errors import CatchAll, Failure, Filtered, Gated, SamePage, Skipped
from crawler.frontier import Attempt, Frontier, QueueEntry, Reschedule, purposes
from crawler.frontier.scope import OFF_SITE
from crawler.http import urls
from crawler.http.response import Response
from crawler.limits.backoff import backoff
from crawler.scraper.scraper import Scraper
from crawler.spiders.base import Spider
from crawler.store.batch import Doubt, RedirectTarget
from crawler.store.keys import digest
from crawler.targets import addresses, content
from crawler.targets.verdict import Gate, Verdict

_WAY_OUT = "(`dont_filter` would take that page)"
_NOT_FOUND = f'redirected to a "not found" page {_WAY_OUT}'
_DUPLICATE = "redirected to a page that another request has"


class _Signs(NamedTuple):
    gate: Gate | None
    says_not_found: bool
    is_notice: bool  # looked for only on a start request's first try
    fingerprint: str


@dataclass
class TargetCheck:
    spider: Spider
    frontier: Frontier
    scraper: Scraper

    async def check(self, attempt: Attempt, response: Response) -> None:
        """Raise unless this page, which came by a redirect, is the request's to have."""
        entry = attempt.entry
        if self._is_exempt(attempt) or response.file:
            await self.scraper.read(attempt, response)
        elif addresses.only_tidies(entry.first_url, entry.url):
            await self.scraper.read(attempt, response)  # a refresh may lead further
            if await self._is_duplicate(attempt):
                raise Filtered(_DUPLICATE, entry.url)
        else:
            signs = await self.scraper.examine(attempt, response, _sign_reader(entry))
            await self._check_elsewhere(attempt, signs)

    async def _check_elsewhere(self, attempt: Attempt, signs: _Signs) -> None:
        entry = attempt.entry
        is_way_in = await self._is_way_in(entry)
        if signs.gate and (self._logs_in or not is_way_in):
            raise self._gated(attempt, signs.gate)
        if is_way_in and signs.is_notice:
            entry.restart()  # it may be a rate limit's answer to the page just after robots.txt
            raise Reschedule(backoff(2))
        if is_way_in:
            await self._is_duplicate(attempt)  # it gets its page in any case, but claims it too
        elif attempt.request.save_to:
            if signs.says_not_found or _catch_all_by_url(entry):
                raise Failure(PAGE_FOR_A_FILE, entry.url)
        elif signs.says_not_found:
            raise CatchAll(_NOT_FOUND, entry.url)
        elif failure := await self._judge(attempt, signs.fingerprint):
            raise failure
        elif _may_send_back(entry):
            entry.restart()
            raise Reschedule(backoff(1))

    async def _is_duplicate(self, attempt: Attempt) -> bool:
        """Whether another request has this target, which is not in doubt. If not, it is claimed."""
        if not attempt.entry.purpose.stored or attempt.request.save_to:
            return False
        return await self._ask(attempt) is not Verdict.PAGE

    async def check_refused(self, attempt: Attempt, response: Response) -> None:
        """Raise if a 401 or a 403, which came by a redirect, is a login page or a captcha."""
        entry = attempt.entry
        if await self._is_in_doubt(attempt, entry.url):
            signs = await self.scraper.examine(attempt, response, _sign_reader(entry))
            if signs.gate:
                raise self._gated(attempt, signs.gate)

    async def check_rendered(self, attempt: Attempt, response: Response) -> None:
        """Raise if a script has taken the page to a login page or a captcha."""
        entry = attempt.entry
        if await self._is_in_doubt(attempt, response.url):
            named = addresses.named_gate(response.url, (*entry.history, entry.url))
            look = partial(content.shown_gate, named=named)
            if gate := await self.scraper.examine(attempt, response, look):
                raise self._gated(attempt, gate, response.url)

    async def check_unfetched(self, attempt: Attempt, skip: Skipped) -> Failure:
        """What it means that a redirect has led to a URL which may not be fetched.

        Login pages are often forbidden by robots.txt, or lie on another site.
        """
        entry = attempt.entry
        if not await self._is_in_doubt(attempt, entry.url):
            return skip
        if gate := addresses.named_gate(entry.url, entry.history):
            return self._gated(attempt, gate)
        if skip.cause == OFF_SITE and not addresses.has_return_url(entry.url, entry.history):
            return skip  # many links may well lead out to one page
        return await self._judge(attempt, None) or skip

    def check_probe(self, attempt: Attempt, response: Response) -> None:
        """Raise unless a probe is redirected as its page was before. A new target is a gate."""
        url, expected = attempt.entry.url, attempt.entry.leads_to
        with contextlib.suppress(ValueError):
            target = urls.parse(urls.resolver(url)(redirects.location(response) or ""))
            if expected and addresses.only_tidies(_without_query(expected), _without_query(target)):
                return
            if not addresses.only_tidies(url, target):
                self.frontier.doubts.declare_gate(
                    digest(addresses.without_return_url(target, [url]))
                )
        raise outcomes.http_error(response)

    async def _judge(self, attempt: Attempt, fingerprint: str | None) -> Failure | None:
        """Judge a target by its URL and by what the job knows. One unread has no fingerprint."""
        entry = attempt.entry
        if catch_all := _catch_all_by_url(entry):
            return catch_all
        doubt = _doubt(entry, fingerprint)
        verdict = await self._ask(attempt, doubt, fingerprint)
        if verdict is Verdict.GATE:
            return self._gated(attempt, Gate.COMMON)
        is_unconfirmed = verdict in (Verdict.PAGE, Verdict.CLAIMED)
        if is_unconfirmed and entry.page and entry.page.began_as_get:
            entry.page.doubts += (doubt,)
        if verdict in (Verdict.PAGE, Verdict.CONFIRMED) or not entry.purpose.stored:
            return None  # an awaited request is never a duplicate
        if verdict is Verdict.CATCH_ALL:
            return CatchAll(f"redirected to a page of another callback {_WAY_OUT}", entry.url)
        if verdict is Verdict.CLAIMED:
            entry.shared_target = doubt.names
        return SamePage(_DUPLICATE, entry.url)

    async def _ask(
        self, attempt: Attempt, doubt: Doubt | None = None, fingerprint: str | None = None
    ) -> Verdict:
        """Ask the job about the target. A stored request claims a page that it has read."""
        entry, key_at = attempt.entry, partial(self.frontier.redirects.key_at, attempt.entry)
        claims = entry.purpose.stored and (fingerprint or not doubt)
        path = _without_query(entry.url)
        target = RedirectTarget(
            entry.id if claims else 0,
            key_at(entry.url),
            entry.url,
            entry.serialized,
            doubt,
            f"text {digest(key_at(path), fingerprint)}" if claims and fingerprint else None,
        )
        return await self.frontier.doubts.judge(target)

    def _gated(self, attempt: Attempt, gate: Gate, url: str = "") -> Gated:
        remark = "(login() did not help)" if self._logs_in else _WAY_OUT
        gated = Gated(f"redirected to {gate} {remark}", url or attempt.entry.url)
        if gate is Gate.LOGIN and self._may_be_for_members(attempt):
            gated.or_skipped = Filtered(f"a members' page: {gated.cause}", gated.detail)
        return gated

    @property
    def _logs_in(self) -> bool:
        return hasattr(self.spider, "login")

    def _may_be_for_members(self, attempt: Attempt) -> bool:
        """Whether nobody has chosen this very link, and the crawl is not meant to be logged in."""
        is_unchosen = attempt.entry.depth and attempt.method_name in self.spider._link_callbacks
        return bool(is_unchosen) and not self._logs_in

    async def _is_in_doubt(self, attempt: Attempt, target: str) -> bool:
        entry = attempt.entry
        if self._is_exempt(attempt) or addresses.only_tidies(entry.first_url, target):
            return False
        return self._logs_in or not await self._is_way_in(entry)

    def _is_exempt(self, attempt: Attempt) -> bool:
        """Whether the request gets whatever page its redirects lead to."""
        entry, request = attempt.entry, attempt.request
        is_judged = entry.purpose in (purposes.PAGE, purposes.AWAITED) and entry.began_as_get
        return not is_judged or request.dont_filter

    async def _is_way_in(self, entry: QueueEntry) -> bool:
        """Whether it is a start request that may mean to reach a login or a landing page."""
        if entry.depth:
            return False
        if not entry.purpose.stored:  # start() awaits it
            return not self._logs_in
        return addresses.is_root(entry.first_url) or await self.frontier.doubts.is_lone_start(entry)


def _catch_all_by_url(entry: QueueEntry) -> CatchAll | None:
    if addresses.is_home_page(entry.url, entry.history):
        return CatchAll(f"redirected to the home page {_WAY_OUT}", entry.url)
    if addresses.says_not_found(entry.url, entry.history):
        return CatchAll(_NOT_FOUND, entry.url)
    return None


def _is_first_try(entry: QueueEntry) -> bool:
    """Whether it was redirected temporarily, and has not yet gone back to its own URL."""
    return bool(entry.temporary_from) and not entry.restarts


def _may_send_back(entry: QueueEntry) -> bool:
    """Whether a first try has come to a page that keeps the way back, as a waiting room does."""
    return _is_first_try(entry) and addresses.has_return_url(entry.url, entry.history)


def _without_query(url: str) -> str:
    return url.partition("#")[0].partition("?")[0]


def _sign_reader(entry: QueueEntry) -> Callable[[Response], _Signs]:
    named = addresses.named_gate(entry.url, entry.history)
    may_be_notice = not entry.depth and _is_first_try(entry)
    return lambda page: _Signs(
        content.shown_gate(page, named),
        content.says_not_found(page),
        may_be_notice and content.is_notice(page),
        content.fingerprint(page),
    )


def _doubt(entry: QueueEntry, fingerprint: str | None) -> Doubt:
    names = [digest(addresses.without_return_url(entry.url, entry.history))]
    if fingerprint:
        names.append(digest(_without_query(entry.url), fingerprint))
    source = entry.temporary_from and digest(urls.canonical(entry.temporary_from))
    return Doubt(tuple(names), holds=bool(source), source=source)
