"""Answers the requests of one page in the browser, through the crawler."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from playwright import async_api as playwright

from crawler.errors import Failure, HttpError, Retry, Skipped
from crawler.http import urls
from crawler.http.cookies import Cookie, CookieJars, site_of
from crawler.http.request import Render, Request
from crawler.http.response import Response
from crawler.middleware import Fetch
from crawler.scheduler import Attempt, Purpose

MOST_REQUESTS = 1000  # of one page
_QUIET = 0.25  # seconds without a request, after which a page counts as built
_MEDIA = ("image", "font", "media")
_STATIC = ("script", "stylesheet")
_DATA = ("xhr", "fetch")
_OURS = ("host", "content-length", "accept-encoding", "connection")
_DECODED = ("content-encoding", "content-length", "transfer-encoding", "set-cookie")
_CACHE_BYTES = 16_000_000


class AssetCache:
    """Scripts and style sheets, which every page of a site asks for again."""

    def __init__(self) -> None:
        self.answers: dict[tuple[str, str | None], Response] = {}
        self._bytes = 0

    def keep(self, key: tuple[str, str | None], response: Response) -> None:
        directives = response.headers.get("cache-control", "")
        if key not in self.answers and "no-" not in directives and "private" not in directives:
            self.answers[key] = response
            self._bytes += len(response.body)
            while self._bytes > _CACHE_BYTES:
                self._bytes -= len(self.answers.pop(next(iter(self.answers))).body)


@dataclass
class Traffic:
    page: playwright.Page
    attempt: Attempt
    document: Response
    how: Render
    jars: CookieJars
    fetch: Fetch
    assets: AssetCache
    _tasks: set[asyncio.Task[object]] = field(default_factory=set)
    _count: int = 0
    _given: set[Cookie] = field(default_factory=set)
    _missing: Failure | None = None

    @contextlib.asynccontextmanager
    async def flowing(self, seconds: float) -> AsyncIterator[None]:
        """Serve the page. The time limit leaves out what is spent waiting for the crawler."""
        context = self.page.context
        await context.clear_cookies()
        await self._give_cookies(self.document.url)
        await context.route("**/*", self._answer)
        try:
            async with asyncio.timeout(None) as deadline:
                clock = asyncio.create_task(self._count_down(seconds, deadline))
                try:
                    yield
                finally:
                    clock.cancel()
            await self._take_cookies()
        finally:
            self._count = MOST_REQUESTS
            for task in self._tasks:
                task.cancel()
            await context.unroute_all(behavior="ignoreErrors")
        if self._missing:  # the page would be handed over with a hole in it
            raise Retry(f"the page's own request {self._missing.request!r} failed: {self._missing}")

    async def quiet(self) -> None:
        """Wait until the page stops asking, or has shown that it never will."""
        for _ in range(20):
            count = self._count
            await asyncio.sleep(_QUIET)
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
        unwanted = asked.resource_type in _MEDIA and not self.how.media
        with contextlib.suppress(playwright.Error):  # the page may have moved on
            if self._count == 1:
                await _fulfil(route, self.document)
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
        if asked.resource_type in _STATIC and key in self.assets.answers:
            await _fulfil(route, self.assets.answers[key])
            return
        own = site_of(urls.host(asked.url)) == site_of(urls.host(self.document.url))
        headers = {k: v for k, v in asked.headers.items() if k not in _OURS}
        request = Request(
            asked.url,
            method=asked.method,
            headers=headers,
            body=asked.post_data_buffer,
            session=page.session,
            proxy=page.proxy or self.attempt.proxy,
        )
        await self._take_cookies()
        try:
            purpose = Purpose.ASSET if own else Purpose.FOREIGN_ASSET
            response = await self.fetch(request, purpose, self.attempt.ticket)
        except Failure as failure:
            status = failure.response.status if failure.response else 500
            broken = not isinstance(failure, Skipped) and (status >= 500 or status == 429)
            if broken and own and asked.resource_type in (*_DATA, "script"):
                self._missing = failure
            if not isinstance(failure, HttpError):
                raise
            response = failure.response
        if own:
            await self._give_cookies(asked.url)
        if asked.resource_type in _STATIC and response.status == 200:
            self.assets.keep(key, response)
        await _fulfil(route, response)

    async def _give_cookies(self, url: str) -> None:
        """So that the page's scripts can read them. What is sent always comes from the jar."""
        for cookie in self.jars.matching(url, self.attempt.request.session):
            if not cookie.http_only and (bare := _bare(cookie)) not in self._given:
                self._given.add(bare)
                domain = cookie.domain if cookie.host_only else f".{cookie.domain}"
                with contextlib.suppress(playwright.Error):  # one that Chromium will not have
                    await self.page.context.add_cookies(
                        [{"name": cookie.name, "value": cookie.value, "domain": domain,
                          "path": cookie.path, "secure": cookie.secure}]
                    )  # fmt: skip

    async def _take_cookies(self) -> None:
        """Those that the page's scripts have set."""
        for found in await self.page.context.cookies():
            domain, until = found["domain"], found["expires"]
            cookie = Cookie(domain.lstrip("."), found["path"], found["name"], found["value"])
            if cookie not in self._given:
                self._given.add(cookie)
                cookie = cookie._replace(
                    host_only=not domain.startswith("."),
                    secure=found["secure"],
                    expires=until if until > 0 else math.inf,
                )
                self.jars.put(cookie, self.attempt.request.session)


def _bare(cookie: Cookie) -> Cookie:
    return Cookie(*cookie[:4])


async def _fulfil(route: playwright.Route, response: Response) -> None:
    headers = {name: value for name, value in response.headers.items() if name not in _DECODED}
    # Left without this header, Playwright would open every other origin's answers to the page.
    headers.setdefault("access-control-allow-origin", urls.origin(response.url))
    await route.fulfill(status=response.status, headers=headers, body=response.body)
