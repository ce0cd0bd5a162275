"""Lets the browser follow a script's or a style sheet's redirect, so that it knows the final URL.

Playwright does not intercept a redirect's next hop, so that is answered through Chromium's own
protocol, which sees each request before Playwright does.
"""

import base64
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

from playwright import async_api as playwright

from crawler.http.response import Response

_PATTERNS = [{"urlPattern": "*", "resourceType": kind} for kind in ("Script", "Stylesheet")]


class Hops:
    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._targets: dict[str, tuple[Response, Mapping[str, str]]] = {}

    @contextlib.asynccontextmanager
    async def intercepted(self, page: playwright.Page) -> AsyncIterator[None]:
        self._session = await page.context.new_cdp_session(page)
        self._session.on("Fetch.requestPaused", self._answer)
        await self._session.send("Fetch.enable", {"patterns": _PATTERNS})
        yield  # after an error the page is closed, and the session with it
        await self._session.detach()

    def can_follow(self, asked: playwright.Request) -> bool:
        """Whether its next hop would be seen. That of a frame in another process would not."""
        return asked.url in self._seen

    async def redirect(
        self, route: playwright.Route, response: Response, headers: Mapping[str, str]
    ) -> None:
        """Send a request on to where it has ended, and keep the response for that hop."""
        url = response.url.partition("#")[0]
        self._targets[url] = response, headers
        allowed = route.request.headers.get("origin", "*")
        await route.fulfill(
            status=302, headers={"location": url, "access-control-allow-origin": allowed}
        )

    async def _answer(self, event: dict[str, Any]) -> None:
        url, reply = event["request"]["url"], {"requestId": event["requestId"]}
        with contextlib.suppress(playwright.Error):  # the page may have moved on
            if url in self._targets:
                response, headers = self._targets[url]
                reply |= {
                    "responseCode": response.status,
                    "responseHeaders": [{"name": k, "value": v} for k, v in headers.items()],
                    "body": base64.b64encode(response.body).decode(),
                }
                await self._session.send("Fetch.fulfillRequest", reply)
            else:
                self._seen.add(url)
                await self._session.send("Fetch.continueRequest", reply)
