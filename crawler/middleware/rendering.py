"""Hands a page to the browser once it has been fetched like any other."""

import asyncio
from collections.abc import Awaitable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from crawler.errors import CannotContinue, needs_extra
from crawler.http.request import Render
from crawler.http.response import Response
from crawler.middleware import Fetch, Next
from crawler.scheduler import FOR_THE_SPIDER, Attempt
from crawler.spiders.base import Spider
from crawler.store.serializer import RequestSerializer

if TYPE_CHECKING:
    from crawler.browser.browser import Browser


class Rendering:
    def __init__(self, spider: Spider, recipes: RequestSerializer, fetch: Fetch) -> None:
        self._spider, self._recipes, self._fetch = spider, recipes, fetch
        self._browser: Browser | None = None

    def __call__(self, call_next: Next, attempt: Attempt) -> Awaitable[Response]:
        wanted = attempt.request.render
        if attempt.domain.rule.render if wanted is None else wanted:
            return self._render(call_next, attempt)
        return call_next(attempt)

    async def close(self) -> None:
        if self._browser:
            await self._browser.close()

    async def _render(self, call_next: Next, attempt: Attempt) -> Response:
        response, wanted = await call_next(attempt), attempt.request.render
        is_page = 200 <= response.status < 300 and response.is_html and not response.file
        if not is_page or attempt.ticket.purpose not in FOR_THE_SPIDER:
            return response
        if not await asyncio.to_thread(lambda: response.body):  # which decompresses it
            return response
        how = wanted if isinstance(wanted, Render) else Render()
        hook = self._recipes.method(how.then) if how.then else None
        return await self._get_browser().render(attempt, response, how, hook)

    def _get_browser(self) -> "Browser":
        if not self._browser:
            if not find_spec("playwright"):
                raise CannotContinue(f"Rendering {needs_extra('render')}")
            from crawler.browser.browser import Browser

            self._browser = Browser(self._spider.settings, self._spider.cookies, self._fetch)
        return self._browser
