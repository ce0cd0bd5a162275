"""One pass through the middleware is one attempt. None of it waits in a slot: to try later, a
middleware raises `Again`, and the ticket goes back to the queue.

One that has nothing to do for most requests returns `call_next(attempt)` without awaiting it.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Any, Protocol

from crawler.http.request import Request
from crawler.http.response import Response
from crawler.scheduler import Attempt, Purpose, Ticket

Next = Callable[[Attempt], Awaitable[Response]]
Middleware = Callable[[Next, Attempt], Awaitable[Response]]
# Starts a task that ends with the engine.
Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


class Fetch(Protocol):
    """Sends a request through the queue and the middleware, without storing it."""

    def __call__(
        self, request: Request, purpose: Purpose, parent: Ticket | None = None
    ) -> Awaitable[Response]: ...


def chain(middleware: Sequence[Middleware], last: Next) -> Next:
    for each in reversed(middleware):
        # Python calls a bound method more quickly than it calls an object.
        last = partial(each if inspect.isroutine(each) else each.__call__, last)  # type: ignore[operator]
    return last
