"""Answers the requests of one page in the browser, through the crawler."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from cachetools import LRUCache
from playwright import async_api as playwright

from crawler import outcomes
from crawler.browser.cookies import SharedCookies
from crawler.browser.hops import Hops
from crawler.errors import Failure, HttpError, Retry
from crawler.frontier import Attempt, purposes
from crawler.http import urls
from crawler.http.cookie_formats import site_of
from crawler.http.request import Render, Request
from crawler.http.response import Response
from crawler.middleware import Fetch

MOST_REQUESTS = 1000  # of one page
_QUIET = 0.25  # seconds without a request, after which a page counts as built
_MEDIA = ("image", "font", "media")
_STATIC = ("script", "stylesheet")
_VITAL = ("script", "xhr", "fetch")
_USELESS = ("eventsource", "ping")  # a response that never ends, and one that nobody reads
_OURS = ("host", "content-length", "accept-encoding", "connection")
_DEALT_WITH = (
    "content-encoding",
    "content-length",
    "content-disposition",
    "transfer-encoding",
    "set-cookie",
)
_CACHE_BYTES = 16_000_000


class AssetCache(LRUCache[tuple[str, str | None], Response]):
    """Scripts and style sheets by URL and session, since every page of a site asks for them."""

    def __init__(self) -> None:
        super().__init__(_CACHE_BYTES, getsizeof=lambda response: len(response.body) + 1000)

    def keep(self, key: tuple[str, str | None], response: Response) -> None:
        directives = response.headers.get("cache-control", "")
        if "no-" not in directives and "private" not in directives:
            with contextlib.suppress(ValueError):  # it is larger than the whole cache
                self[key] = response


@dataclass
class Traffic:
    page: playwright.Page
    attempt: Attempt
    document: Response
    how: Render
    cookies: SharedCookies
    fetch: Fetch
    assets: AssetCache
    _tasks: set[asyncio.Task[object]] = field(default_factory=set)
    _count: int = 0
    _hops: Hops = field(default_factory=Hops)
    # The response to each frame's next navigation, where that has come already.
    _fetched: dict[playwright.Frame | None, Response] = field(default_factory=dict)
    _missing: Failure | None = None

    @contextlib.asynccontextmanager
    async def flowing(self, seconds: float) -> AsyncIterator[None]:
        """Serve the page. The time limit leaves out what is spent waiting for the crawler."""
        context = self.page.context
        await context.clear_cookies()
        await self.cookies.give(self.document.url)
        self._fetched[self.page.main_frame] = self.document
        await context.route("**/*", self._answer)
        try:
            async with asyncio.timeout(None) as deadline:
                clock = asyncio.create_task(self._count_down(seconds, deadline))
                try:
                    async with self._hops.intercepted(self.page):
                        yield
                finally:
                    clock.cancel()
            await self.cookies.take()
        finally:
            self._count = MOST_REQUESTS
            for task in self._tasks:
                task.cancel()
        if self._missing:  # the page would be handed over with a hole in it
            raise Retry(f"the page's own request {self._missing.request!r} failed: {self._missing}")

    async def quiet(self) -> None:
        """Wait until the page stops asking, or has shown that it never will."""
        for _ in range(20):
            count = self._count
            await asyncio.sleep(_QUIET)
            # A page that is busy, or short of CPU, is not quiet: wait until it answers.
            await self.page.wait_for_selector(":root", state="attached")
            if self._tasks:
                await asyncio.wait(self._tasks)
            elif count == self._count:
                return

    async def _count_down(self, seconds: float, deadline: asyncio.Timeout) -> None:
        while seconds > 0:
            await asyncio.sleep(0.1)
            seconds -= 0 if self._tasks else 0.1
        deadline.reschedule(0)

    async def _answer(self, route: playwright.Route) -> None:
        asked = route.request
        self._count += 1
        kind = asked.resource_type
        unwanted = kind in _USELESS or (kind in _MEDIA and not self.how.media)
        with contextlib.suppress(playwright.Error):  # the page may have moved on
            if document := self._fetched.pop(_navigating(asked), None):
                await _fulfil(route, document)
            elif (
                unwanted
                or self._count > MOST_REQUESTS
                or not asked.url.startswith(urls.WEB_SCHEMES)
            ):
                await route.abort()
            else:
                self._tasks.add(task := asyncio.create_task(self._relay(route)))
                await asyncio.wait([task])
                self._tasks.discard(task)
                if task.cancelled() or task.exception():
                    await route.abort()

    async def _relay(self, route: playwright.Route) -> None:
        asked, page = route.request, self.attempt.request
        key = asked.url, page.session
        if asked.resource_type in _STATIC and key in self.assets:
            await self._pass_on(route, self.assets[key])
            return
        own = site_of(urls.host(asked.url)) == site_of(urls.host(self.document.url))
        await self.cookies.take()
        response = await self._ask(asked, own)
        if own:
            await self.cookies.give(response.url)
        if asked.resource_type in _STATIC and outcomes.of_response(response) is outcomes.SUCCESS:
            self.assets.keep(key, response)
        await self._pass_on(route, response)

    async def _pass_on(self, route: playwright.Route, response: Response) -> None:
        asked = route.request
        has_moved = response.url.partition("#")[0] != asked.url
        if has_moved and (frame := _navigating(asked)):
            # Playwright does not intercept a redirect's next hop, so a script makes the move.
            self._fetched[frame], target = response, json.dumps(response.url)
            script = f"<script>location.replace({target})</script>"
            await route.fulfill(content_type="text/html", body=script)
        elif has_moved and self._hops.can_follow(asked):
            await self._hops.redirect(route, response, _headers_for_browser(response))
        elif _would_leak(asked, response):
            await route.abort()
        else:
            await _fulfil(route, response)

    async def _ask(self, asked: playwright.Request, own: bool) -> Response:
        page, entry = self.attempt.request, self.attempt.entry
        ours = (*_OURS, "cookie") if own else _OURS
        request = Request(
            asked.url,
            method=asked.method,
            headers={k: v for k, v in asked.headers.items() if k not in ours},
            body=asked.post_data_buffer,
            session=page.session,
            proxy=page.proxy or self.attempt.proxy,
            render=False,
        )
        # What a login page asks for is part of the login, and must not wait for it.
        purpose = purposes.LOGIN if entry.purpose is purposes.LOGIN else purposes.ASSET
        try:
            return await self.fetch(request, purpose if own else purposes.FOREIGN_ASSET, entry)
        except Failure as failure:
            is_status = isinstance(failure, HttpError)
            broken = outcomes.of_error(failure).retried if is_status else failure.is_loss
            if (
                broken
                and own
                and (asked.resource_type in _VITAL or _navigating(asked) == self.page.main_frame)
            ):
                self._missing = failure
            if isinstance(failure, HttpError):
                return failure.response
            raise


def _navigating(asked: playwright.Request) -> playwright.Frame | None:
    """The frame that a request loads a document into, if it does."""
    with contextlib.suppress(playwright.Error):  # a pop-up's first request has no frame
        return asked.frame if asked.is_navigation_request() else None
    return None


def _would_leak(asked: playwright.Request, response: Response) -> bool:
    """Whether a redirect has led to an origin that the page may not read.

    The browser sees no redirect, so it cannot check that itself.
    """
    origin = urls.origin(asked.url)
    allowed = ("*", asked.headers.get("origin", origin))
    return (
        urls.origin(response.url) != origin
        and asked.resource_type not in (*_STATIC, *_MEDIA)
        and response.headers.get("access-control-allow-origin") not in allowed
    )


async def _fulfil(route: playwright.Route, response: Response) -> None:
    headers = _headers_for_browser(response)
    await route.fulfill(status=response.status, headers=headers, body=response.body)


def _headers_for_browser(response: Response) -> dict[str, str]:
    headers = {name: value for name, value in response.headers.items() if name not in _DEALT_WITH}
    # Left without this header, Playwright would open every other origin's responses to the page.
    headers.setdefault("access-control-allow-origin", urls.origin(response.url))
    return headers
