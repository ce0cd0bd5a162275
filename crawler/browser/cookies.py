"""Keeps what a page's scripts see of cookies in step with the jar. What is sent always comes from
the jar, so the browser never gets an HttpOnly cookie."""

import asyncio
import contextlib
import math

from playwright import async_api as playwright

from crawler.http.cookie_formats import Cookie
from crawler.http.cookies import CookieJars

_Place = tuple[str, str, str]  # domain, path, name


class SharedCookies:
    def __init__(
        self, context: playwright.BrowserContext, jars: CookieJars, session: str | None
    ) -> None:
        self._context, self._jars, self._session = context, jars, session
        self._known: dict[_Place, Cookie] = {}  # what the browser held when last asked
        self._turn = asyncio.Lock()

    async def give(self, url: str) -> None:
        async with self._turn:
            for cookie in self._jars.matching(url, self._session):
                known = self._known.get(cookie[:3])
                readable = not cookie.http_only and (cookie.name + cookie.value).isprintable()
                if readable and not (known and known.value == cookie.value):
                    with contextlib.suppress(playwright.Error):  # one that Chromium will not have
                        await self._add(cookie)
                        self._known[cookie[:3]] = cookie

    async def take(self) -> None:
        """What the page's scripts have set, changed or deleted."""
        async with self._turn:
            before, self._known = self._known, await self._read()
            for place in before.keys() - self._known.keys():
                self._jars.put(before[place]._replace(expires=0), self._session, by_script=True)
            for place, cookie in self._known.items():
                if place not in before or before[place].value != cookie.value:
                    self._jars.put(cookie, self._session, by_script=True)

    async def _add(self, cookie: Cookie) -> None:
        domain = cookie.domain if cookie.host_only else f".{cookie.domain}"
        await self._context.add_cookies(
            [
                {
                    "name": cookie.name,
                    "value": cookie.value,
                    "domain": domain,
                    "path": cookie.path,
                    "secure": cookie.secure,
                }
            ]
        )

    async def _read(self) -> dict[_Place, Cookie]:
        cookies = (
            Cookie(
                found["domain"].lstrip("."),
                found["path"],
                found["name"],
                found["value"],
                host_only=not found["domain"].startswith("."),
                secure=found["secure"],
                expires=found["expires"] if found["expires"] > 0 else math.inf,
            )
            for found in await self._context.cookies()
        )
        return {cookie[:3]: cookie for cookie in cookies}
