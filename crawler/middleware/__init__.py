"""One pass through the middleware is one attempt. None of it waits in a slot: to try later, a
middleware raises `Again`, and the ticket goes back to the queue."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from crawler.http.request import Request
from crawler.http.response import Response
from crawler.scheduler import Attempt, Purpose

Next = Callable[[Attempt], Awaitable[Response]]
Middleware = Callable[[Next, Attempt], Awaitable[Response]]
Fetch = Callable[[Request, Purpose], Awaitable[Response]]  # through the queue, without storing


def chain(middleware: Sequence[Middleware], last: Next) -> Next:
    for each in reversed(middleware):
        last = partial(each.__call__, last)  # type: ignore[operator]
    return last
