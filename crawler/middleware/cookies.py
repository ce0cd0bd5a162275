"""Sends a session's cookies, and keeps those that come back."""

from crawler.errors import Failure
from crawler.frontier import Attempt
from crawler.http import headers
from crawler.http.cookies import CookieJars
from crawler.http.request import options_of
from crawler.http.response import Response
from crawler.middleware import Next


class Cookies:
    def __init__(self, jars: CookieJars) -> None:
        self._jars = jars

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        request, jars = attempt.request, self._jars
        if not attempt.entry.purpose.own_site:  # the browser decides about those
            return await call_next(attempt)
        try:
            for name, value in options_of(request).get("cookies", {}).items():
                jars.set(request.url, name, value, request.session)
        except ValueError as error:
            raise Failure("the request cannot be sent", str(error)) from None
        if jars:
            attempt.cookies = jars.header(request.url, request.session)
        response = await call_next(attempt)
        if b"set-cookie" in response.wire_headers:
            lines = headers.values(response.headers, b"set-cookie")
            jars.receive(request.url, lines, request.session)
        return response
