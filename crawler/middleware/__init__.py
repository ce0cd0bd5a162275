"""What is done to a request and its response around the download. engine/assembly.py has the order.

No middleware waits in a slot: to try later it raises `Reschedule`, and the request goes back to the
queue. One that has nothing to do for most requests returns `call_next(attempt)` without awaiting
it.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Any, Protocol

from crawler.frontier import Attempt, Purpose, QueueEntry
from crawler.http.request import Request
from crawler.http.response import Response

Next = Callable[[Attempt], Awaitable[Response]]
Middleware = Callable[[Next, Attempt], Awaitable[Response]]
# Starts a task that ends with the engine.
Spawn = Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]


class Fetch(Protocol):
    """Sends a request through the queue and the middleware, without storing it."""

    def __call__(
        self, request: Request, purpose: Purpose, parent: QueueEntry | None = None
    ) -> Awaitable[Response]: ...


def chain(middleware: Sequence[Middleware], last: Next) -> Next:
    for each in reversed(middleware):
        # Python calls a bound method more quickly than it calls an object.
        last = partial(each if inspect.isroutine(each) else each.__call__, last)  # type: ignore[operator]
    return last
