"""Hands a page to the browser once it has been fetched like any other."""

import asyncio
from importlib.util import find_spec

from crawler import outcomes
from crawler.errors import CannotContinue, needs_extra
from crawler.frontier import Attempt
from crawler.http.request import Render
from crawler.http.response import Response
from crawler.middleware import Fetch
from crawler.spiders.base import Spider
from crawler.store.serializer import RequestSerializer
lazy from crawler.browser.browser import Browser


class Renderer:
    def __init__(self, spider: Spider, serializer: RequestSerializer, fetch: Fetch) -> None:
        self._spider, self._serializer, self._fetch = spider, serializer, fetch
        self._browser: Browser | None = None

    def is_wanted(self, attempt: Attempt, response: Response) -> bool:
        """Whether this is a web page that its request or its domain's rule says to render."""
        wanted = attempt.request.render
        if not (attempt.domain.rule.render if wanted is None else wanted):
            return False
        is_page = outcomes.of_response(response) is outcomes.SUCCESS and not attempt.request.save_to
        is_page = is_page and response.is_html and not outcomes.challenge_in(response.wire_headers)
        return is_page and attempt.entry.purpose.for_spider

    async def render(self, attempt: Attempt, response: Response) -> Response:
        if not await asyncio.to_thread(lambda: response.body):  # which decompresses it
            return response
        wanted = attempt.request.render
        how = wanted if isinstance(wanted, Render) else Render()
        hook = self._serializer.method(how.then) if how.then else None
        return await self._get_browser().render(attempt, response, how, hook)

    async def close(self) -> None:
        if self._browser:
            await self._browser.close()

    def _get_browser(self) -> Browser:
        if not self._browser:
            if not find_spec("playwright"):
                raise CannotContinue(f"Rendering {needs_extra('render')}")
            self._browser = Browser(self._spider.settings, self._spider.cookies, self._fetch)
        return self._browser
