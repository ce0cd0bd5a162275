"""A pool of browser pages, and the loading of one."""

import asyncio
import contextlib
import logging
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from playwright import async_api as playwright
lazy import httpx

from crawler import usercode
from crawler.browser.cookies import SharedCookies
from crawler.browser.traffic import AssetCache, Traffic
from crawler.errors import CannotContinue, CloseSpider, Failure, Retry
from crawler.frontier import Attempt, purposes
from crawler.http import urls
from crawler.http.cookies import CookieJars
from crawler.http.request import Render
from crawler.http.response import Response
from crawler.middleware import Fetch
from crawler.settings import Settings

logger = logging.getLogger("crawler")

MOST_PAGES = 4
_USES = 50  # of one page; Playwright's memory grows until it is closed
_LEAVING = 5_000  # milliseconds for a page to unload
_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
# What cannot be intercepted, such as a WebSocket, finds no address at all.
_NO_NETWORK = [
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
]

Hook = Callable[[playwright.Page], Awaitable[None]]


class Browser:
    def __init__(self, settings: Settings, jars: CookieJars, fetch: Fetch) -> None:
        self._settings, self._jars, self._fetch = settings, jars, fetch
        self._driver: playwright.Playwright | None = None
        self._browser: playwright.Browser | None = None
        self._launching = asyncio.Lock()
        self._vacancies = asyncio.Semaphore(MOST_PAGES)
        self._idle: list[tuple[object, playwright.Page, int]] = []  # whose, the page, its uses
        self._assets = AssetCache()

    async def render(
        self, attempt: Attempt, document: Response, how: Render, hook: Hook | None
    ) -> Response:
        rule = attempt.domain.rule
        try:
            async with (
                self._turn(attempt),
                self._page(attempt.request.session, rule.user_agent) as page,
            ):
                cookies = SharedCookies(page.context, self._jars, attempt.request.session)
                traffic = Traffic(page, attempt, document, how, cookies, self._fetch, self._assets)
                async with traffic.flowing(rule.timeout):
                    await page.goto(document.url, wait_until="domcontentloaded")
                    await (
                        page.wait_for_selector(how.wait_for, state="attached")
                        if how.wait_for
                        else traffic.quiet()
                    )
                    if hook:
                        await _call(hook, page)
                        await traffic.quiet()
                    url, html = page.url, await page.content()
        except TimeoutError:
            awaited = f" waiting for {how.wait_for!r}" if how.wait_for else ""
            raise Retry(f"the browser timed out{awaited}") from None
        except playwright.Error as error:
            raise Retry(f"the browser failed: {error.message.splitlines()[0]}") from None
        if len(body := html.encode(errors="replace")) > rule.max_size:
            raise Failure("larger than max_size", "once rendered")
        headers = httpx.Headers(document.headers)
        headers["content-type"] = "text/html; charset=utf-8"
        url = url if url.startswith(urls.WEB_SCHEMES) else document.url
        return Response(url, document.status, headers, body, document.request)

    async def close(self) -> None:
        with contextlib.suppress(Exception):  # it may have died with the same Ctrl-C
            if self._browser:
                await self._browser.close()
        if self._driver:
            await self._driver.stop()

    def _turn(self, attempt: Attempt) -> contextlib.AbstractAsyncContextManager[None]:
        """A place among the open pages. A login takes none: all of them may be waiting for it."""
        return (
            contextlib.nullcontext() if attempt.entry.purpose is purposes.LOGIN else self._vacancies
        )

    @contextlib.asynccontextmanager
    async def _page(self, session: str | None, agent: str) -> AsyncIterator[playwright.Page]:
        """A browser page with a context of its own. It is reused only within a session."""
        browser = await self._launched()
        entry = next((each for each in self._idle if each[0] == (session, agent)), None)
        if entry:
            self._idle.remove(entry)
        else:
            if len(self._idle) >= MOST_PAGES:
                await self._idle.pop(0)[1].context.close()
            context = await browser.new_context(
                user_agent=agent, service_workers="block", accept_downloads=False
            )
            context.set_default_timeout(0)  # one deadline covers everything
            entry = (session, agent), await context.new_page(), 0
        owner, page, uses = entry
        reusable = False
        try:
            yield page
            with contextlib.suppress(playwright.Error):  # it has been read, so nothing is lost
                await page.goto("about:blank", timeout=_LEAVING)
                # Only now: on a page whose script never ends, this would never return.
                await page.context.unroute_all(behavior="ignoreErrors")
                reusable = uses < _USES and len(page.context.pages) == 1
        finally:
            if reusable:
                self._idle.append((owner, page, uses + 1))
            else:
                with contextlib.suppress(playwright.Error):
                    await page.context.close()

    async def _launched(self) -> playwright.Browser:
        async with self._launching:
            if not (self._browser and self._browser.is_connected()):
                self._idle.clear()
                self._driver = self._driver or await playwright.async_playwright().start()
                given = self._settings.browser
                path = next(filter(None, map(shutil.which, [given] if given else _NAMES)), given)
                try:
                    self._browser = await _launch(self._driver, path)
                except playwright.Error as error:
                    raise CannotContinue(
                        "Cannot start Chromium. Install it, or give its path as the setting "
                        f"`browser`. {error.message.splitlines()[0]}"
                    ) from None
            return self._browser


async def _launch(driver: playwright.Playwright, path: str | None) -> playwright.Browser:
    """Start Chromium in its sandbox, unless it cannot have one: as root, or in some containers."""
    launch = partial(
        driver.chromium.launch,
        executable_path=path,
        args=_NO_NETWORK,
        handle_sigint=False,
        handle_sighup=False,
    )
    try:
        return await launch(chromium_sandbox=True)
    except playwright.Error:
        browser = await launch(chromium_sandbox=False)
    logger.info("Chromium cannot have its sandbox here, and runs without.")
    return browser


async def _call(hook: Hook, page: playwright.Page) -> None:
    try:
        await hook(page)
    except playwright.Error, Retry, CloseSpider:
        raise
    except BaseException as error:
        usercode.raise_if_interrupted(error)
        raise usercode.failure_from(error) from error
