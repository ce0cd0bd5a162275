"""Marks a request that may change something in the store, before it leaves.

After a crash it is then lost as "outcome unknown", and is not sent twice.
"""

from collections.abc import Awaitable

from crawler.frontier import Attempt, Frontier
from crawler.http.response import Response
from crawler.middleware import Next


class SendOnce:
    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier

    def __call__(self, call_next: Next, attempt: Attempt) -> Awaitable[Response]:
        if attempt.may_repeat or not attempt.entry.purpose.stored:
            return call_next(attempt)
        return self._mark_and_send(call_next, attempt)

    async def _mark_and_send(self, call_next: Next, attempt: Attempt) -> Response:
        await self._frontier.mark_sending(attempt)
        return await call_next(attempt)
