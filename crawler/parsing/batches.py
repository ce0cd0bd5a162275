"""Reads a plain `start()`, which may block, without holding up the event loop."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from typing import TypeVar

from crawler.threads import Pool

T = TypeVar("T")

_STILL = 0.05  # seconds without a value, after which a source counts as waiting


async def in_batches(source: Iterable[T], size: int) -> AsyncGenerator[list[T], None]:
    """Read a blocking iterable in a thread. What has arrived is given at once, however little.

    An empty batch says that all has been handed over and the reader is still: it rests after each
    `size` values, or its source keeps it waiting.
    """
    loop, iterator = asyncio.get_running_loop(), iter(source)
    arrived: deque[T] = deque()
    news, abandoned = asyncio.Event(), threading.Event()

    def read_some() -> bool:
        for count, value in enumerate(iterator, 1):
            arrived.append(value)
            if abandoned.is_set():
                return False
            if len(arrived) == 1:
                loop.call_soon_threadsafe(news.set)
            if count == size:
                return True
        return False

    with contextlib.closing(Pool(1, "start")) as pool:
        try:
            while True:
                reading = pool.run(read_some)
                reading.add_done_callback(lambda _: news.set())
                while arrived or not reading.done():
                    if arrived:
                        yield [arrived.popleft() for _ in range(len(arrived))]
                    elif await _is_set_soon(news):
                        news.clear()
                    elif not arrived:
                        yield []
                if not reading.result():
                    return
                yield []
        finally:
            abandoned.set()


async def _is_set_soon(event: asyncio.Event) -> bool:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), _STILL)
    return event.is_set()
