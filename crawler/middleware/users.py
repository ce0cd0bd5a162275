"""Users' own middleware, which deals in requests and never sees a ticket."""

import time
from collections.abc import Awaitable, Callable

from crawler import usercode
from crawler.errors import CannotContinue, CloseSpider, Failure, Retry
from crawler.http.request import Request, current_fetch
from crawler.http.response import Response
from crawler.limits.limiter import Signal
from crawler.middleware import Fetch, Next
from crawler.scheduler import Again, Attempt, Purpose, Scheduler

Own = Callable[[Request, Callable[[Request], Awaitable[Response]]], Awaitable[Response]]


class UsersMiddleware:
    def __init__(self, own: Own, scheduler: Scheduler, fetch: Fetch) -> None:
        self._own, self._scheduler, self._fetch = own, scheduler, fetch

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        original = attempt.request

        async def send(request: Request) -> Response:
            attempt.request = request
            return await call_next(attempt)

        async def fetch(request: Request) -> Response:
            # The request that it awaits may need this very slot.
            self._scheduler.release(attempt, time.monotonic(), Signal.UNSENT)
            return await self._fetch(request, Purpose.MIDDLEWARE)

        token = current_fetch.set(fetch)
        try:
            # A copy, so that what it adds (a signature, a token) is not stored with a redirect.
            response = await self._own(original.replace(), send)
            if not isinstance(response, Response):
                raise TypeError(f"A middleware must return a Response, not {response!r:.50}.")
        except (Again, Failure, Retry, CloseSpider, CannotContinue):
            raise
        except Exception as error:
            raise usercode.failure_from(error) from error
        finally:
            current_fetch.reset(token)
            sent, attempt.request = attempt.request, original
        original.meta.update(sent.meta)
        response.request = original
        return response
